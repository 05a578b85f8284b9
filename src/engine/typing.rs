//! Adds a plan's implicit casts. Dremio's rules come first; the engine's own
//! would turn a double into a decimal, and a timestamp into nanoseconds that
//! end in the year 2262.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, Subquery};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::rewrite::{self, input_schema, map_expressions};
use crate::functions::operators::{cast, comparison_type, union_type};

/// The functions whose result is one of their arguments.
const CHOOSERS: [&str; 6] = ["coalesce", "nvl", "ifnull", "nullif", "greatest", "least"];

type Rule = fn(&DataType, &DataType) -> Option<DataType>;

pub(super) fn resolve(plan: LogicalPlan) -> Result<LogicalPlan> {
    resolve_within(plan, &[])
}

/// `scopes` are the schemas of the enclosing queries, innermost last.
fn resolve_within(plan: LogicalPlan, scopes: &[Arc<DFSchema>]) -> Result<LogicalPlan> {
    let node = plan
        .map_children(|input| resolve_within(input, scopes).map(Transformed::yes))?
        .data;
    if matches!(
        node,
        LogicalPlan::TableScan(_) | LogicalPlan::EmptyRelation(_)
    ) {
        return Ok(node);
    }
    let schema = input_schema(&node);
    let node = node.map_subqueries(|subquery| {
        let scopes = [scopes, &[Arc::clone(&schema)]].concat();
        resolve_within(subquery, &scopes).map(Transformed::yes)
    })?;
    let node = unify_node(node.data, &schema)?;
    let mut engine = TypeCoercionRewriter::new(&schema);
    let node = map_expressions(node, |expr| {
        expr.transform_up(|expr| {
            unify_operands(expr, &schema, scopes)?.transform_data(|expr| engine.f_up(expr))
        })
    })?;
    engine.coerce_plan(node.data)?.recompute_schema()
}

fn unify_node(node: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    Ok(match node {
        LogicalPlan::Filter(mut filter) => {
            if filter
                .predicate
                .get_type(schema)
                .is_ok_and(|own| own.is_null())
            {
                filter.predicate = filter.predicate.cast_to(&DataType::Boolean, schema)?;
            }
            LogicalPlan::Filter(filter)
        }
        LogicalPlan::Join(mut join) => {
            for (left, right) in &mut join.on {
                let types = [
                    left.get_type(join.left.schema())?,
                    right.get_type(join.right.schema())?,
                ];
                if let Some(target) = common_type(&types, comparison_type) {
                    convert(left, &types[0], &target);
                    convert(right, &types[1], &target);
                }
            }
            LogicalPlan::Join(join)
        }
        other => other,
    })
}

fn unify_operands(
    mut expr: Expr,
    schema: &DFSchema,
    scopes: &[Arc<DFSchema>],
) -> Result<Transformed<Expr>> {
    let changed = match &mut expr {
        Expr::OuterReferenceColumn(field, column) => {
            let mut found = scopes
                .iter()
                .rev()
                .map(|scope| scope.qualified_field_from_column(column));
            if let Some((_, current)) = found.find_map(Result::ok) {
                *field = Arc::clone(current);
            }
            false
        }
        Expr::BinaryExpr(binary) if is_comparison(binary.op) => unify(
            [&mut *binary.left, &mut *binary.right],
            comparison_type,
            schema,
        )?,
        Expr::Between(between) => {
            let operands = [&mut between.expr, &mut between.low, &mut between.high];
            unify(
                operands.map(|operand| &mut **operand),
                comparison_type,
                schema,
            )?
        }
        Expr::InList(list) => unify(
            [&mut *list.expr].into_iter().chain(&mut list.list),
            comparison_type,
            schema,
        )?,
        Expr::InSubquery(test) => unify_with_rows(&mut test.expr, &mut test.subquery, schema)?,
        Expr::SetComparison(test) => unify_with_rows(&mut test.expr, &mut test.subquery, schema)?,
        Expr::Case(case) => {
            let (whens, thens): (Vec<_>, Vec<_>) = case
                .when_then_expr
                .iter_mut()
                .map(|(when, then)| (&mut **when, &mut **then))
                .unzip();
            let compared = match case.expr.as_deref_mut() {
                Some(subject) => {
                    unify(whens.into_iter().chain([subject]), comparison_type, schema)?
                }
                None => false,
            };
            unify(
                thens.into_iter().chain(case.else_expr.as_deref_mut()),
                union_type,
                schema,
            )? || compared
        }
        Expr::ScalarFunction(call) if CHOOSERS.contains(&call.func.name()) => {
            unify(&mut call.args, union_type, schema)?
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

pub(super) fn is_comparison(operator: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    matches!(
        operator,
        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
    )
}

/// The type that `rule` gives to the first pair it has a say on, widened by the rest.
fn common_type(types: &[DataType], rule: Rule) -> Option<DataType> {
    let mut types = types.iter().filter(|own| !own.is_null());
    let first = types.next()?;
    types.fold(None, |chosen, next| {
        rule(chosen.as_ref().unwrap_or(first), next).or(chosen)
    })
}

fn unify<'a>(
    operands: impl IntoIterator<Item = &'a mut Expr>,
    rule: Rule,
    schema: &DFSchema,
) -> Result<bool> {
    let operands: Vec<_> = operands.into_iter().collect();
    let types = operands
        .iter()
        .map(|operand| operand.get_type(schema))
        .collect::<Result<Vec<_>>>()?;
    let Some(target) = common_type(&types, rule) else {
        return Ok(false);
    };
    for (operand, own) in operands.into_iter().zip(&types) {
        convert(operand, own, &target);
    }
    Ok(true)
}

fn unify_with_rows(value: &mut Expr, rows: &mut Subquery, schema: &DFSchema) -> Result<bool> {
    let own = value.get_type(schema)?;
    let Some(target) = comparison_type(&own, rows.subquery.schema().field(0).data_type()) else {
        return Ok(false);
    };
    convert(value, &own, &target);
    convert_columns(&mut rows.subquery, &[Some(target)])?;
    Ok(true)
}

fn convert(operand: &mut Expr, own: &DataType, target: &DataType) {
    if own != target {
        *operand = cast(std::mem::take(operand), target.clone());
    }
}

fn convert_columns(plan: &mut Arc<LogicalPlan>, targets: &[Option<DataType>]) -> Result<()> {
    if targets.iter().all(Option::is_none) {
        return Ok(());
    }
    let exprs = plan
        .schema()
        .iter()
        .zip(targets)
        .map(|((table, field), target)| {
            let column = Expr::from((table, field));
            match target {
                Some(target) if target != field.data_type() => {
                    cast(column, target.clone()).alias_qualified(table.cloned(), field.name())
                }
                _ => column,
            }
        });
    *plan = Arc::new(rewrite::project(LogicalPlan::clone(plan), exprs)?);
    Ok(())
}
