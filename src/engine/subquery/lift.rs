//! Lifts a subquery's references to its host out of the subquery's plan.
//!
//! A condition such as `inner.k = host.k` rises through the plan, and becomes a
//! key of each aggregate, window and limit that it passes. Any other use of the
//! host is met by joining in the *domain*: the distinct values that the host
//! has for the columns used. That leaves equalities again.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, Join, JoinType, Limit, LogicalPlan, LogicalPlanBuilder, Operator,
    SortExpr, Union, binary_expr, cast, lit, when,
};
use itertools::Itertools;

use super::unsupported;
use crate::engine::multisets::row_number;
use crate::engine::rewrite::{
    self, Names, aggregate, columns, extend, map_expressions, or_defaults, project, refresh,
    replace_columns,
};

/// For one row of the host, the original plan's rows are those of `plan` that
/// meet `conditions`. These use only columns that were added for them.
pub(super) struct Lifted {
    pub(super) plan: LogicalPlan,
    pub(super) conditions: Vec<Expr>,
    /// The order that a limit above would count in.
    order: Vec<SortExpr>,
}

impl Lifted {
    fn new(plan: LogicalPlan, conditions: Vec<Expr>) -> Self {
        Self {
            plan,
            conditions,
            order: Vec::new(),
        }
    }

    /// The added columns that the conditions use.
    pub(super) fn carried(&self) -> Vec<Expr> {
        let used = self.conditions.iter().flat_map(Expr::column_refs);
        used.sorted().dedup().cloned().map(Expr::Column).collect()
    }

    /// Aggregates the rows of each key. The conditions must be [`Lifter::keyed`].
    pub(super) fn group(self, mut groups: Vec<Expr>, functions: Vec<Expr>) -> Result<Self> {
        groups.extend(self.carried());
        Ok(Self::new(
            aggregate(self.plan, groups, functions)?,
            self.conditions,
        ))
    }

    fn map_columns(mut self, replace: impl Fn(&Column) -> Option<Expr>) -> Result<Self> {
        let sort_keys = self.order.iter_mut().map(|sort| &mut sort.expr);
        for expr in self.conditions.iter_mut().chain(sort_keys) {
            *expr = replace_columns(std::mem::take(expr), &replace)?;
        }
        Ok(self)
    }
}

pub(super) struct Lifter<'a> {
    host: &'a LogicalPlan,
    /// The subquery's references to the host, and not to queries further out.
    references: Vec<Expr>,
    names: &'a Names,
}

impl<'a> Lifter<'a> {
    pub(super) fn new(subquery: &LogicalPlan, host: &'a LogicalPlan, names: &'a Names) -> Self {
        Self {
            host,
            references: references(subquery, host.schema()),
            names,
        }
    }

    pub(super) fn lift(&self, node: &LogicalPlan) -> Result<Lifted> {
        if references(node, self.host.schema()).is_empty() {
            return Ok(Lifted::new(node.clone(), Vec::new()));
        }
        match node {
            LogicalPlan::Filter(filter) => self.restrict(
                self.lift(&filter.input)?,
                split_conjunction_owned(filter.predicate.clone()),
            ),
            LogicalPlan::Projection(_) => {
                let (mut lifted, node) = self.lift_input(node)?;
                let sort_keys = lifted.order.iter().map(|sort| sort.expr.clone());
                let exprs = node
                    .expressions()
                    .into_iter()
                    .chain(lifted.carried())
                    .chain(sort_keys);
                lifted.plan = project(lifted.plan.clone(), exprs)?;
                Ok(lifted)
            }
            LogicalPlan::SubqueryAlias(alias) => {
                let mut lifted = self.lift(&alias.input)?;
                lifted.plan = LogicalPlanBuilder::from(lifted.plan)
                    .alias(alias.alias.clone())?
                    .build()?;
                lifted.map_columns(|column| {
                    Some(Column::new(Some(alias.alias.clone()), &column.name).into())
                })
            }
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
                let (mut lifted, node) = self.lift_input(node)?;
                let mut added = Vec::new();
                let keys = sort.expr.iter().zip(node.expressions());
                lifted.order = keys
                    .map(|(sort, key)| sort.with_expr(self.names.define("order", key, &mut added)))
                    .collect();
                lifted.plan = extend(lifted.plan, added)?;
                Ok(lifted)
            }
            LogicalPlan::Limit(limit) => self.lift_limit(limit),
            LogicalPlan::Distinct(Distinct::All(input)) => self
                .keyed(self.lift(input)?)?
                .group(columns(input), Vec::new()),
            LogicalPlan::Aggregate(own) => self.lift_aggregate(node, own),
            LogicalPlan::Window(_) => self.lift_window(node),
            LogicalPlan::Join(join) => self.lift_join(node, join),
            LogicalPlan::Union(union) => self.lift_union(node, union),
            LogicalPlan::Unnest(unnest) => {
                let lifted = self.lift(&unnest.input)?;
                let plan = node
                    .clone()
                    .map_children(|_| Ok(Transformed::yes(lifted.plan.clone())))?;
                Ok(Lifted::new(refresh(plan.data)?, lifted.conditions))
            }
            _ => unsupported("A correlated column in this part of a subquery"),
        }
    }

    /// For a subquery that computes `value` from an aggregate without GROUP BY:
    /// the aggregate for each key, and `value` on those columns. That holds for
    /// a key without rows too, if its columns are taken as null.
    pub(super) fn lift_total(
        &self,
        node: &LogicalPlan,
        value: Expr,
    ) -> Result<Option<(Lifted, Expr)>> {
        let through = |exprs: &[Expr]| {
            replace_columns(value.clone(), |column| {
                Some(
                    exprs[node.schema().maybe_index_of_column(column)?]
                        .clone()
                        .unalias(),
                )
            })
        };
        match node {
            LogicalPlan::Projection(projection) => {
                self.lift_total(&projection.input, through(&projection.expr)?)
            }
            LogicalPlan::Aggregate(total) if total.group_expr.is_empty() => {
                let (lifted, node) = self.lift_input(node)?;
                let lifted = self.keyed(lifted)?.group(Vec::new(), node.expressions())?;
                Ok(Some((lifted, through(&or_defaults(total)?)?)))
            }
            _ => Ok(None),
        }
    }

    /// Makes every condition an equality of a column, or else one of the host alone.
    pub(super) fn keyed(&self, lifted: Lifted) -> Result<Lifted> {
        let is_key = |condition: &Expr| match condition {
            Expr::BinaryExpr(equality)
                if is_equality(equality.op) && matches!(*equality.left, Expr::Column(_)) =>
            {
                !equality.right.any_column_refs()
            }
            _ => !condition.any_column_refs(),
        };
        if lifted.conditions.iter().all(is_key) {
            return Ok(lifted);
        }
        Ok(self.bind(lifted)?.0)
    }

    pub(super) fn as_seen_by_host(&self, expr: Expr) -> Result<Expr> {
        let own = self
            .references
            .iter()
            .filter_map(referenced)
            .cloned()
            .map(Expr::Column);
        Ok(self.substitute(expr, &own.collect::<Vec<_>>())?.data)
    }

    fn position(&self, expr: &Expr) -> Option<usize> {
        let column = referenced(expr)?;
        self.references
            .iter()
            .position(|own| referenced(own) == Some(column))
    }

    fn uses_host(&self, expr: &Expr) -> bool {
        expr.exists(|part| Ok(self.position(part).is_some()))
            .unwrap_or(true)
    }

    /// Puts `keys` in the place of the references to the host.
    fn substitute(&self, expr: Expr, keys: &[Expr]) -> Result<Transformed<Expr>> {
        expr.transform_up(|part| {
            Ok(match self.position(&part) {
                Some(position) => Transformed::yes(keys[position].clone()),
                None => Transformed::no(part),
            })
        })
    }

    /// Rows that carry, in `keys`, the host's values that they belong to.
    fn with_keys(&self, plan: LogicalPlan, keys: &[Expr]) -> Lifted {
        Lifted::new(plan, not_distinct(keys, &self.references))
    }

    /// Joins in the domain, and gives its columns.
    fn bind(&self, lifted: Lifted) -> Result<(Lifted, Vec<Expr>)> {
        let (domain, keys) = self.domain()?;
        let conditions = self.substitute_all(lifted.conditions, &keys)?;
        let mut bound = self.with_keys(
            rewrite::join(lifted.plan, JoinType::Inner, domain, conditions)?,
            &keys,
        );
        bound.order = lifted.order;
        Ok((bound, keys))
    }

    fn substitute_all(&self, exprs: Vec<Expr>, keys: &[Expr]) -> Result<Vec<Expr>> {
        exprs
            .into_iter()
            .map(|expr| Ok(self.substitute(expr, keys)?.data))
            .collect()
    }

    fn domain(&self) -> Result<(LogicalPlan, Vec<Expr>)> {
        let mut exprs = Vec::new();
        let used = self.references.iter().filter_map(referenced).cloned();
        let keys: Vec<_> = used
            .map(|column| self.names.define("domain", column.into(), &mut exprs))
            .collect();
        Ok((
            aggregate(project(self.host.clone(), exprs)?, keys.clone(), Vec::new())?,
            keys,
        ))
    }

    /// Lifts a node's one input, and frees the node's own expressions of the host.
    fn lift_input(&self, node: &LogicalPlan) -> Result<(Lifted, LogicalPlan)> {
        let lifted = self.lift(node.inputs()[0])?;
        if !node.expressions().iter().any(|expr| self.uses_host(expr)) {
            return Ok((lifted, node.clone()));
        }
        let (bound, keys) = self.bind(lifted)?;
        Ok((
            bound,
            map_expressions(node.clone(), |expr| self.substitute(expr, &keys))?.data,
        ))
    }

    fn restrict(&self, mut lifted: Lifted, conditions: Vec<Expr>) -> Result<Lifted> {
        let (correlated, local): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|own| self.uses_host(own));
        let mut added = Vec::new();
        for condition in correlated {
            let mut carry = |expr: &Expr| self.names.define("key", expr.clone(), &mut added);
            let is_inner = |side: &Expr| side.any_column_refs() && !self.uses_host(side);
            let equality = match &condition {
                Expr::BinaryExpr(both) if is_equality(both.op) => {
                    [(&both.left, &both.right), (&both.right, &both.left)]
                        .into_iter()
                        .find(|(inner, outer)| is_inner(inner) && !outer.any_column_refs())
                        .map(|(inner, outer)| {
                            binary_expr(carry(inner), both.op, Expr::clone(outer))
                        })
                }
                _ => None,
            };
            lifted.conditions.push(match equality {
                Some(equality) => equality,
                None => replace_columns(condition, |column| Some(carry(&column.clone().into())))?,
            });
        }
        lifted.plan = extend(rewrite::filter(lifted.plan, local)?, added)?;
        Ok(lifted)
    }

    fn lift_limit(&self, limit: &Limit) -> Result<Lifted> {
        let lifted = self.keyed(self.lift(&limit.input)?)?;
        let mut added = Vec::new();
        let rank = self.names.define(
            "rank",
            row_number(lifted.carried(), lifted.order),
            &mut added,
        );
        let skip = limit.skip.as_deref().cloned().unwrap_or(lit(0_i64));
        let position = cast(rank, DataType::Int64) - skip;
        let within = limit
            .fetch
            .as_deref()
            .map(|fetch| position.clone().lt_eq(fetch.clone()));
        let ranked = LogicalPlanBuilder::from(lifted.plan)
            .window(added)?
            .build()?;
        let kept = rewrite::filter(ranked, within.into_iter().chain([position.gt(lit(0_i64))]))?;
        Ok(Lifted::new(kept, lifted.conditions))
    }

    fn lift_aggregate(&self, node: &LogicalPlan, own: &Aggregate) -> Result<Lifted> {
        if matches!(own.group_expr.first(), Some(Expr::GroupingSet(_))) {
            return unsupported("ROLLUP, CUBE or GROUPING SETS in a correlated subquery");
        }
        let (lifted, rewritten) = self.lift_input(node)?;
        let mut groups = rewritten.expressions();
        let functions = groups.split_off(own.group_expr.len());
        let grouped = self.keyed(lifted)?.group(groups, functions)?;
        if !own.group_expr.is_empty() {
            return Ok(grouped);
        }
        // Without GROUP BY there is a row even for a key that has no input.
        let (domain, keys) = self.domain()?;
        let conditions = self.substitute_all(grouped.conditions, &keys)?;
        let joined = rewrite::join(domain, JoinType::Left, grouped.plan, conditions)?;
        Ok(self.with_keys(
            project(joined, or_defaults(own)?.into_iter().chain(keys.clone()))?,
            &keys,
        ))
    }

    fn lift_window(&self, node: &LogicalPlan) -> Result<Lifted> {
        let (lifted, node) = self.lift_input(node)?;
        let lifted = self.keyed(lifted)?;
        let node = map_expressions(node, |expr| {
            expr.transform_up(|mut part| {
                if let Expr::WindowFunction(call) = &mut part {
                    call.params.partition_by.extend(lifted.carried());
                }
                Ok(Transformed::yes(part))
            })
        })?;
        let plan = LogicalPlanBuilder::from(lifted.plan)
            .window(node.data.expressions())?
            .build()?;
        Ok(Lifted::new(plan, lifted.conditions))
    }

    fn lift_join(&self, node: &LogicalPlan, join: &Join) -> Result<Lifted> {
        let operator = match join.null_equality {
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
            NullEquality::NullEqualsNothing => Operator::Eq,
        };
        let equalities = join
            .on
            .iter()
            .map(|(left, right)| binary_expr(left.clone(), operator, right.clone()));
        let on: Vec<_> = equalities
            .chain(
                join.filter
                    .clone()
                    .into_iter()
                    .flat_map(split_conjunction_owned),
            )
            .collect();
        let (left, right) = (self.lift(&join.left)?, self.lift(&join.right)?);
        if join.join_type == JoinType::Inner {
            let plan = rewrite::join(left.plan, JoinType::Inner, right.plan, [])?;
            return self.restrict(
                Lifted::new(plan, [left.conditions, right.conditions].concat()),
                on,
            );
        }
        let keeps_left = !matches!(join.join_type, JoinType::Right | JoinType::Full);
        if keeps_left && right.conditions.is_empty() && !on.iter().any(|own| self.uses_host(own)) {
            return Ok(Lifted::new(
                rewrite::join(left.plan, join.join_type, right.plan, on)?,
                left.conditions,
            ));
        }
        let ((left, left_keys), (mut right, mut right_keys)) =
            (self.bind(left)?, self.bind(right)?);
        if join.join_type == JoinType::LeftMark
            && let Some((Some(table), _)) = node.schema().iter().last()
        {
            right.plan = LogicalPlanBuilder::from(right.plan)
                .alias(table.clone())?
                .build()?;
            for key in &mut right_keys {
                let name = key.schema_name().to_string();
                *key = Column::new(Some(table.clone()), name).into();
            }
        }
        let on = [
            self.substitute_all(on, &left_keys)?,
            not_distinct(&left_keys, &right_keys),
        ]
        .concat();
        let plan = rewrite::join(left.plan, join.join_type, right.plan, on)?;
        if keeps_left {
            return Ok(self.with_keys(plan, &left_keys));
        }
        let mut added = Vec::new();
        let either = |(left, right): (Expr, Expr)| {
            let key = when(left.clone().is_null(), right).otherwise(left)?;
            Ok(self.names.define("key", key, &mut added))
        };
        let keys = left_keys
            .into_iter()
            .zip(right_keys)
            .map(either)
            .collect::<Result<Vec<_>>>()?;
        Ok(self.with_keys(extend(plan, added)?, &keys))
    }

    fn lift_union(&self, node: &LogicalPlan, union: &Union) -> Result<Lifted> {
        let key_names: Vec<_> = self
            .references
            .iter()
            .map(|_| self.names.fresh("key"))
            .collect();
        let inputs = union.inputs.iter().map(|input| {
            let (bound, keys) = self.bind(self.lift(input)?)?;
            let keys = keys
                .into_iter()
                .zip(&key_names)
                .map(|(key, name)| key.alias(name));
            Ok(Arc::new(project(
                bound.plan,
                columns(input).into_iter().chain(keys),
            )?))
        });
        let plan = Union::try_new_with_loose_types(inputs.collect::<Result<_>>()?)?;
        let plan = LogicalPlan::Union(plan);
        let keys = columns(&plan).split_off(node.schema().fields().len());
        Ok(self.with_keys(plan, &keys))
    }
}

fn is_equality(operator: Operator) -> bool {
    matches!(operator, Operator::Eq | Operator::IsNotDistinctFrom)
}

pub(super) fn not_distinct(left: &[Expr], right: &[Expr]) -> Vec<Expr> {
    let pairs = left.iter().cloned().zip(right.iter().cloned());
    pairs
        .map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right))
        .collect()
}

pub(super) fn referenced(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::OuterReferenceColumn(_, column) => Some(column),
        _ => None,
    }
}

/// The distinct references to enclosing queries in a plan whose own subqueries
/// are joins already.
fn outer_references(plan: &LogicalPlan) -> Vec<Expr> {
    let mut found: Vec<Expr> = Vec::new();
    let mut visit = |part: &Expr| {
        if referenced(part).is_some()
            && !found.iter().any(|own| referenced(own) == referenced(part))
        {
            found.push(part.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    // The visitor cannot fail.
    let _ = plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut visit)));
    found
}

pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    !outer_references(plan).is_empty()
}

pub(super) fn references(plan: &LogicalPlan, host: &DFSchema) -> Vec<Expr> {
    let mut found = outer_references(plan);
    found.retain(|expr| referenced(expr).is_some_and(|column| host.has_column(column)));
    found
}
