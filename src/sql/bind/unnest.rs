//! UNNEST, a table of the elements of lists to its left.

use arrow::datatypes::DataType;
use datafusion::common::NullHandling;
use datafusion::functions::core::expr_fn::{get_field, greatest};
use datafusion::functions_nested::expr_fn::{array_length, gen_series};
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan, lit};
use itertools::Itertools;

use super::scope::{Clause, Definitions, Env, Relation, Visible};
use super::{Binder, plans};
use crate::error::Result;
use crate::functions::operators::cast;
use crate::sql::ast::{self, Alias, ExprKind, Join, JoinCondition, Unnest};

impl<'a> Binder<'a> {
    pub(super) fn join_elements(
        &mut self,
        definitions: &Definitions<'a>,
        left: Relation,
        join: &'a Join,
        unnest: &'a Unnest,
    ) -> Result<Relation> {
        let is_true = |test: &ast::Expr| matches!(&test.kind, ExprKind::Literal(value) if *value == true.into());
        let (empty, test) = match (join.kind, &join.condition) {
            (JoinType::Inner, JoinCondition::None) => (NullHandling::Drop, None),
            (JoinType::Inner, JoinCondition::On(test)) => (NullHandling::Drop, Some(test)),
            (JoinType::Left, JoinCondition::On(test)) if is_true(test) => {
                (NullHandling::PreserveAndExpandEmpty, None)
            }
            _ => {
                let what = "Joining UNNEST other than by an inner join or by LEFT JOIN ... ON TRUE";
                return Err(self.unsupported(join.table.at, what));
            }
        };
        let joined = self.unnest(left, unnest, join.table.alias.as_ref(), empty)?;
        let scope = joined.scope();
        let test = test
            .map(|test| self.condition(Env::new(&scope, definitions, Clause::Plain("ON")), test))
            .transpose()?;
        Ok(Relation {
            plan: plans::filter(joined.plan, test)?,
            columns: joined.columns,
        })
    }

    /// Repeats each row of `left` for each position in its lists.
    pub(super) fn unnest(
        &mut self,
        left: Relation,
        unnest: &'a Unnest,
        alias: Option<&Alias>,
        empty: NullHandling,
    ) -> Result<Relation> {
        let (scope, definitions) = (left.scope(), Definitions::default());
        let env = Env::new(&scope, &definitions, Clause::Plain("UNNEST"));
        let mut lists = self.exprs(env, &unnest.lists)?;
        lists
            .iter()
            .zip(&unnest.lists)
            .try_for_each(|(list, written)| self.check_list(env, list, "UNNEST", written.at))?;
        let mut labels = (0..lists.len()).map(plans::unnamed).collect_vec();
        if unnest.ordinality {
            let lengths = lists
                .iter()
                .map(|list| cast(array_length(list.clone()), DataType::Int64));
            lists.push(gen_series(
                lit(1_i64),
                greatest(lengths.collect()),
                lit(1_i64),
            ));
            labels.push("ORDINALITY".to_owned());
        }
        let named = lists
            .into_iter()
            .map(|list| (self.fresh_name("element"), list))
            .collect_vec();
        let mut own = labels
            .iter()
            .zip(&named)
            .map(|(label, (name, _))| Visible::new(label, plans::column(name)))
            .collect_vec();
        let plan = self.located(unnest.lists[0].at, plans::unnest(left.plan, named, empty))?;
        if alias.is_none_or(|alias| alias.columns.len() != own.len()) {
            own = own
                .into_iter()
                .flat_map(|column| members(column, &plan))
                .collect();
        }
        // As in Dremio, the alias of a lone unnamed column also names that column.
        if let ([only], Some(alias)) = (own.as_mut_slice(), alias)
            && matches!(only.value, Expr::Column(_))
        {
            only.name.clone_from(&alias.name.text);
        }
        self.apply_alias(&mut own, alias)?;
        Ok(Relation {
            plan,
            columns: [left.columns, own].concat(),
        })
    }
}

/// A struct's members as columns, or else the one column.
fn members(column: Visible, plan: &LogicalPlan) -> Vec<Visible> {
    let Ok(DataType::Struct(fields)) = column.value.get_type(plan.schema()) else {
        return vec![column];
    };
    let names = fields.iter().map(|field| field.name().as_str());
    names
        .map(|name| Visible::new(name, get_field(column.value.clone(), name)))
        .collect()
}
