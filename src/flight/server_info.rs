//! What the server tells Flight SQL clients that it can do, and the types that it has.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, Schema, TimeUnit};
use arrow_flight::sql::metadata::{
    SqlInfoData, SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder,
};
use arrow_flight::sql::{
    Nullable, Searchable, SqlInfo, SqlNullOrdering, SqlSupportedCaseSensitivity,
    SqlSupportedTransaction, SqlSupportsConvert, XdbcDataType,
};

use crate::config::Identity;
use crate::error::Result;
use crate::session::Context;
use crate::types::{self, SqlType};
use crate::{door, functions, sql};

const SUPPORTED: &[SqlInfo] = &[
    SqlInfo::FlightSqlServerSql,
    SqlInfo::FlightSqlServerCancel,
    SqlInfo::SqlDdlTable,
    SqlInfo::SqlAllTablesAreSelectable,
    SqlInfo::SqlSupportsColumnAliasing,
    SqlInfo::SqlNullPlusNullIsNull,
    SqlInfo::SqlSupportsTableCorrelationNames,
    SqlInfo::SqlSupportsExpressionsInOrderBy,
    SqlInfo::SqlSupportsOrderByUnrelated,
    SqlInfo::SqlSupportsLikeEscapeClause,
    SqlInfo::SqlCatalogAtStart,
    SqlInfo::SqlCorrelatedSubqueriesSupported,
    SqlInfo::SqlMaxRowSizeIncludesBlobs,
    SqlInfo::SqlBatchUpdatesSupported,
];

const UNSUPPORTED: &[SqlInfo] = &[
    SqlInfo::FlightSqlServerReadOnly,
    SqlInfo::FlightSqlServerSubstrait,
    SqlInfo::FlightSqlServerBulkIngestion,
    SqlInfo::SqlDdlCatalog,
    SqlInfo::SqlDdlSchema,
    SqlInfo::SqlSupportsDifferentTableCorrelationNames,
    SqlInfo::SqlSupportsNonNullableColumns,
    SqlInfo::SqlSupportsIntegrityEnhancementFacility,
    SqlInfo::SqlSelectForUpdateSupported,
    SqlInfo::SqlStoredProceduresSupported,
    SqlInfo::SqlTransactionsSupported,
    SqlInfo::SqlDataDefinitionCausesTransactionCommit,
    SqlInfo::SqlDataDefinitionsInTransactionsIgnored,
    SqlInfo::SqlSavepointsSupported,
    SqlInfo::SqlNamedParametersSupported,
    SqlInfo::SqlLocatorsUpdateCopy,
    SqlInfo::SqlStoredFunctionsUsingCallSyntaxSupported,
];

/// Each is an enumeration's value, or has a bit for each of its values.
const CHOICES: &[(SqlInfo, i32)] = &[
    (
        SqlInfo::FlightSqlServerTransaction,
        SqlSupportedTransaction::None as i32,
    ),
    (SqlInfo::SqlIdentifierCase, CASE_INSENSITIVE),
    (SqlInfo::SqlQuotedIdentifierCase, CASE_INSENSITIVE),
    (
        SqlInfo::SqlNullOrdering,
        SqlNullOrdering::SqlNullsSortedHigh as i32,
    ),
    (SqlInfo::SqlSupportedGroupBy, 0b11),
    // ODBC's minimum grammar, and entry-level SQL-92.
    (SqlInfo::SqlSupportedGrammar, 0b1),
    (SqlInfo::SqlAnsi92SupportedLevel, 0b1),
    // Limited and full.
    (SqlInfo::SqlOuterJoinsSupportLevel, 0b110),
    (SqlInfo::SqlSchemasSupportedActions, 0),
    (SqlInfo::SqlCatalogsSupportedActions, 0),
    (SqlInfo::SqlSupportedPositionedCommands, 0),
    (SqlInfo::SqlSupportedSubqueries, 0b1111),
    (SqlInfo::SqlSupportedUnions, 0b11),
    (SqlInfo::SqlSupportedTransactionsIsolationLevels, 0b1),
    // Forward only, and read only.
    (SqlInfo::SqlSupportedResultSetTypes, 0b10),
    (
        SqlInfo::SqlSupportedConcurrenciesForResultSetForwardOnly,
        0b10,
    ),
];

const CASE_INSENSITIVE: i32 = SqlSupportedCaseSensitivity::SqlCaseSensitivityCaseInsensitive as i32;

pub(super) fn capabilities(identity: &Identity, context: &Context) -> Result<SqlInfoData> {
    let mut info = SqlInfoDataBuilder::new();
    SUPPORTED.iter().for_each(|&name| info.append(name, true));
    UNSUPPORTED
        .iter()
        .for_each(|&name| info.append(name, false));
    CHOICES
        .iter()
        .for_each(|&(name, choice)| info.append(name, choice));
    // These are limits, where 0 stands for none.
    for number in
        SqlInfo::SqlMaxBinaryLiteralLength as u32..=SqlInfo::SqlDefaultTransactionIsolation as u32
    {
        if number != SqlInfo::SqlMaxRowSizeIncludesBlobs as u32 {
            info.append(number, 0_i64);
        }
    }
    info.append(
        SqlInfo::SqlMaxStatementLength,
        sql::MAX_STATEMENT_BYTES as i64,
    );
    for (name, text) in [
        (SqlInfo::FlightSqlServerName, identity.name.as_str()),
        (SqlInfo::FlightSqlServerVersion, &identity.version_text()),
        (SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION),
        (
            SqlInfo::SqlIdentifierQuoteChar,
            &context.quoting.opening().to_string(),
        ),
        (SqlInfo::SqlSearchStringEscape, "\\"),
        (SqlInfo::SqlExtraNameCharacters, ""),
        (SqlInfo::SqlCatalogTerm, "catalog"),
        (SqlInfo::SqlSchemaTerm, "schema"),
        (SqlInfo::SqlProcedureTerm, "procedure"),
    ] {
        info.append(name, text);
    }
    for (name, words) in [
        (SqlInfo::SqlKeywords, sql::KEYWORDS),
        (
            SqlInfo::SqlNumericFunctions,
            functions::JDBC_NUMERIC_FUNCTIONS,
        ),
        (
            SqlInfo::SqlStringFunctions,
            functions::JDBC_STRING_FUNCTIONS,
        ),
        (
            SqlInfo::SqlSystemFunctions,
            functions::JDBC_SYSTEM_FUNCTIONS,
        ),
        (
            SqlInfo::SqlDatetimeFunctions,
            functions::JDBC_DATE_TIME_FUNCTIONS,
        ),
    ] {
        info.append(name, words);
    }
    info.append(SqlInfo::SqlSupportsConvert, conversions());
    Ok(info.build()?)
}

/// `arrow-flight` gives the members of its map other names than Java's reader looks for.
pub(super) fn capabilities_schema() -> Schema {
    fn renamed(field: &FieldRef) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Union(members, mode) => DataType::Union(
                members
                    .iter()
                    .map(|(id, member)| (id, renamed(member)))
                    .collect(),
                *mode,
            ),
            DataType::Map(..) => types::map_of(DataType::Int32, types::list_of(DataType::Int32)),
            other => other.clone(),
        };
        Field::clone(field).with_data_type(data_type).into()
    }
    Schema::new(
        SqlInfoDataBuilder::schema()
            .fields()
            .iter()
            .map(renamed)
            .collect::<Vec<_>>(),
    )
}

fn conversions() -> BTreeMap<i32, Vec<i32>> {
    use SqlSupportsConvert::*;
    let numbers = [
        SqlConvertInteger,
        SqlConvertBigint,
        SqlConvertDecimal,
        SqlConvertReal,
        SqlConvertFloat,
    ];
    let others = [
        SqlConvertBit,
        SqlConvertDate,
        SqlConvertTime,
        SqlConvertTimestamp,
        SqlConvertVarbinary,
        SqlConvertVarchar,
    ];
    let mut targets = BTreeMap::<_, Vec<_>>::new();
    for (from, to) in door::conversions(numbers, others) {
        targets.entry(from.into()).or_default().push(to.into());
    }
    targets
}

pub(super) fn types() -> Result<XdbcTypeInfoData> {
    use XdbcDataType::*;
    let millis = TimeUnit::Millisecond;
    let known = [
        (DataType::Boolean, XdbcBit, None),
        (DataType::Int32, XdbcInteger, None),
        (DataType::Int64, XdbcBigint, None),
        (DataType::Float32, XdbcFloat, None),
        (DataType::Float64, XdbcDouble, None),
        (DataType::Decimal128(38, 0), XdbcDecimal, None),
        (DataType::Utf8, XdbcVarchar, Some("'")),
        (DataType::Binary, XdbcVarbinary, Some("X'")),
        (DataType::Date64, XdbcDate, Some("DATE '")),
        (DataType::Time32(millis), XdbcTime, Some("TIME '")),
        (
            DataType::Timestamp(millis, None),
            XdbcTimestamp,
            Some("TIMESTAMP '"),
        ),
        (
            DataType::Interval(IntervalUnit::YearMonth),
            XdbcInterval,
            None,
        ),
        (
            DataType::Interval(IntervalUnit::DayTime),
            XdbcInterval,
            None,
        ),
    ];
    let mut types = XdbcTypeInfoDataBuilder::new();
    for (data_type, code, literal_prefix) in known {
        let (sql_type, is_decimal) = (SqlType::of(&data_type), code == XdbcDecimal);
        let scale = sql_type.numeric_scale.or(sql_type.datetime_precision);
        types.append(XdbcTypeInfo {
            type_name: sql_type.name.to_owned(),
            data_type: code,
            sql_data_type: code,
            column_size: sql_type.column_size,
            literal_prefix: literal_prefix.map(str::to_owned),
            literal_suffix: literal_prefix.map(|_| "'".to_owned()),
            create_params: is_decimal.then(|| vec!["precision".to_owned(), "scale".to_owned()]),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: code == XdbcVarchar,
            searchable: Searchable::Full,
            unsigned_attribute: sql_type.signed.then_some(false),
            minimum_scale: scale,
            maximum_scale: if is_decimal {
                sql_type.column_size
            } else {
                scale
            },
            num_prec_radix: sql_type.numeric_precision_radix,
            interval_precision: sql_type.interval_precision,
            ..XdbcTypeInfo::default()
        });
    }
    Ok(types.build()?)
}
