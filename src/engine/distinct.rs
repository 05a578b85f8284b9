//! Turns COUNT, SUM and AVG of DISTINCT values into groupings, which can spill.
//!
//! `COUNT(DISTINCT a), COUNT(DISTINCT b), MAX(c) GROUP BY k` first groups by the
//! sets `(k, a)`, `(k, b)` and `(k)`, and then gathers those rows by `k`.

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, LogicalPlan, grouping_set, lit, when,
};

use super::rewrite::{Names, aggregate, bottom_up, extend, or_defaults, project};

pub(super) fn group_distinct_values(plan: LogicalPlan) -> Result<LogicalPlan> {
    let names = Names::default();
    let rewritten = bottom_up(plan, &mut |node| match &node {
        LogicalPlan::Aggregate(own) if can_regroup(own) => {
            regroup(own, &names).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(rewritten?.data)
}

pub(super) fn can_regroup(aggregate: &Aggregate) -> bool {
    !matches!(aggregate.group_expr.first(), Some(Expr::GroupingSet(_)))
        && aggregate
            .aggr_expr
            .iter()
            .any(|call| of_distinct_values(call).is_some())
}

/// The call, if it is one that skips nulls and ignores order.
fn of_distinct_values(expr: &Expr) -> Option<&AggregateFunction> {
    match expr {
        Expr::Alias(alias) => of_distinct_values(&alias.expr),
        Expr::AggregateFunction(call) => Some(call).filter(|call| {
            call.params.distinct
                && call.params.args.len() == 1
                && matches!(call.func.name(), "count" | "sum" | "avg")
        }),
        _ => None,
    }
}

fn regroup(original: &Aggregate, names: &Names) -> Result<LogicalPlan> {
    let (mut added, mut plain) = (Vec::new(), Vec::new());
    let keys = original.group_expr.iter();
    let keys: Vec<_> = keys
        .map(|key| names.define("group", key.clone().unalias(), &mut added))
        .collect();
    let is_whole_group = names.define("whole", lit(true), &mut added);
    let mut sets = vec![is_whole_group.clone()];
    let mut gathered = Vec::new();
    for expr in &original.aggr_expr {
        gathered.push(match of_distinct_values(expr) {
            Some(call) => {
                let mut call = call.clone();
                let mut value = call.params.args.swap_remove(0);
                if let Some(filter) = call.params.filter.take() {
                    value = when(*filter, value).end()?;
                }
                let value = names.define("distinct", value, &mut added);
                sets.push(value.clone());
                (call.params.args, call.params.distinct) = (vec![value], false);
                Expr::AggregateFunction(call)
            }
            None => {
                let value = names.define("plain", expr.clone().unalias_nested().data, &mut plain);
                first_value(value, Vec::new())
                    .filter(is_whole_group.clone())
                    .build()?
            }
        });
    }
    let sets = sets
        .into_iter()
        .map(|member| [keys.clone(), vec![member]].concat());
    let input = extend(LogicalPlan::clone(&original.input), added)?;
    let by_set = aggregate(input, vec![grouping_set(sets.collect())], plain)?;

    let mut outputs = keys
        .into_iter()
        .chain(gathered)
        .zip(original.schema.iter())
        .map(|(expr, (table, field))| expr.alias_qualified(table.cloned(), field.name()));
    let keys = outputs.by_ref().take(original.group_expr.len()).collect();
    let by_key = aggregate(by_set, keys, outputs.collect())?;
    match original.group_expr.is_empty() {
        true => project(by_key, or_defaults(original)?),
        false => Ok(by_key),
    }
}
