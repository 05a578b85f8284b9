//! What the server tells JDBC's capability getters. Tests run each claim.

use super::ingestor::{Caller, Serve};
use super::proto::{
    ConvertSupport, CorrelationNamesSupport, DateTimeLiteralsSupport, GetServerMetaReq,
    GroupBySupport, IdentifierCasing, MinorType, NullCollation, OrderBySupport, OuterJoinSupport,
    ServerMeta, SubQuerySupport, UnionSupport,
};
use crate::error::Result;
use crate::{door, functions, sql};

impl Serve for GetServerMetaReq {
    async fn serve(self, caller: Caller) -> Result<Option<ServerMeta>> {
        let names = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        let text = |text: &str| Some(text.to_owned());
        let literals = DateTimeLiteralsSupport::Date as i32
            ..=DateTimeLiteralsSupport::IntervalMinuteToSecond as i32;
        Ok(Some(ServerMeta {
            // Tables that a user may not read are not listed to them.
            all_tables_selectable: Some(true),
            blob_included_in_max_row_size: Some(true),
            catalog_at_start: Some(true),
            catalog_separator: text("."),
            catalog_term: text("catalog"),
            column_aliasing_supported: Some(true),
            convert_support: conversions(),
            correlation_names_support: Some(CorrelationNamesSupport::Any.into()),
            date_time_functions: names(functions::JDBC_DATE_TIME_FUNCTIONS),
            date_time_literals_support: literals.collect(),
            group_by_support: Some(GroupBySupport::Unrelated.into()),
            identifier_casing: Some(IdentifierCasing::StoresMixed.into()),
            identifier_quote_string: Some(caller.context.quoting.opening().to_string()),
            like_escape_clause_supported: Some(true),
            max_statement_length: sql::MAX_STATEMENT_BYTES.try_into().ok(),
            null_collation: Some(NullCollation::High.into()),
            null_plus_non_null_equals_null: Some(true),
            numeric_functions: names(functions::JDBC_NUMERIC_FUNCTIONS),
            order_by_support: vec![
                OrderBySupport::Unrelated.into(),
                OrderBySupport::Expression.into(),
            ],
            outer_join_support: (OuterJoinSupport::Left as i32
                ..=OuterJoinSupport::AllComparisonOps as i32)
                .collect(),
            quoted_identifier_casing: Some(IdentifierCasing::StoresMixed.into()),
            read_only: Some(false),
            schema_term: text("schema"),
            search_escape_string: text("\\"),
            select_for_update_supported: Some(false),
            sql_keywords: names(sql::KEYWORDS),
            string_functions: names(functions::JDBC_STRING_FUNCTIONS),
            // The drivers read IN_INSERT for subqueries in `IN`.
            subquery_support: (SubQuerySupport::Correlated as i32
                ..=SubQuerySupport::InQuantified as i32)
                .collect(),
            system_functions: names(functions::JDBC_SYSTEM_FUNCTIONS),
            table_term: text("table"),
            transaction_supported: Some(false),
            union_support: vec![UnionSupport::Union.into(), UnionSupport::UnionAll.into()],
            current_schema: Some(caller.context.default_schema.join(".")),
        }))
    }
}

fn conversions() -> Vec<ConvertSupport> {
    use MinorType::*;
    let numbers = [Int, Bigint, Decimal, Float4, Float8];
    let pairs = door::conversions(numbers, [Bit, Date, Time, Timestamp, Varbinary, Varchar]);
    let support = |(from, to): (MinorType, MinorType)| ConvertSupport {
        from: from.into(),
        to: to.into(),
    };
    pairs.into_iter().map(support).collect()
}
