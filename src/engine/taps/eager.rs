//! Makes a filter's plain comparisons of whole batches, before its other tests.
//!
//! Once few rows are left, the engine copies them out before each further term
//! of an AND. That costs more than a comparison of all the rows.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{and_kleene, or_kleene};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, conjunction, split_conjunction};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

use super::{Plan, Tap, tap};
use crate::engine::typing::is_comparison;

type Predicate = Arc<dyn PhysicalExpr>;

pub(super) fn compare_eagerly(plan: Plan) -> Result<Plan> {
    let rewritten = plan.transform_up(|node| {
        let Some(filter) = node.downcast_ref::<FilterExec>() else {
            return Ok(Transformed::no(node));
        };
        let terms = split_conjunction(filter.predicate()).into_iter().cloned();
        let (plain, others): (Vec<_>, Vec<_>) = terms.partition(is_plain);
        if plain.len() < 2 {
            return Ok(Transformed::no(node));
        }
        let first = Arc::new(AllOf(plain)) as Predicate;
        let filter = FilterExecBuilder::from(filter)
            .with_predicate(conjunction([first].into_iter().chain(others)));
        let known = Known(Arc::clone(node.properties()));
        Ok(Transformed::yes(tap(Arc::new(filter.build()?), known)))
    });
    Ok(rewritten?.data)
}

/// The operators above rely on what the old condition told of the rows.
#[derive(Debug)]
struct Known(Arc<PlanProperties>);

impl Tap for Known {
    fn name(&self) -> &'static str {
        "KeepPropertiesExec"
    }

    fn properties(&self, _: &Plan) -> Arc<PlanProperties> {
        Arc::clone(&self.0)
    }
}

fn is_plain(term: &Predicate) -> bool {
    let Some(binary) = term.downcast_ref::<BinaryExpr>() else {
        return false;
    };
    let sides = [binary.left(), binary.right()];
    match *binary.op() {
        Operator::And | Operator::Or => sides.into_iter().all(is_plain),
        other => {
            is_comparison(other)
                && sides
                    .iter()
                    .all(|side| side.is::<Column>() || side.is::<Literal>())
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct AllOf(Vec<Predicate>);

fn test(term: &Predicate, batch: &RecordBatch) -> Result<BooleanArray> {
    let (binary, join): (_, fn(&BooleanArray, &BooleanArray) -> _) =
        match term.downcast_ref::<BinaryExpr>() {
            Some(binary) if *binary.op() == Operator::And => (binary, and_kleene),
            Some(binary) if *binary.op() == Operator::Or => (binary, or_kleene),
            _ => {
                let verdicts = term.evaluate(batch)?.into_array(batch.num_rows())?;
                return Ok(verdicts.as_boolean().clone());
            }
        };
    Ok(join(
        &test(binary.left(), batch)?,
        &test(binary.right(), batch)?,
    )?)
}

impl PhysicalExpr for AllOf {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let mut passing = test(&self.0[0], batch)?;
        for term in &self.0[1..] {
            if passing.null_count() == 0 && !passing.has_true() {
                break;
            }
            passing = and_kleene(&passing, &test(term, batch)?)?;
        }
        Ok(ColumnarValue::Array(Arc::new(passing)))
    }

    fn children(&self) -> Vec<&Predicate> {
        self.0.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, terms: Vec<Predicate>) -> Result<Predicate> {
        Ok(Arc::new(Self(terms)))
    }

    fn fmt_sql(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl fmt::Display for AllOf {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = itertools::Itertools::format(self.0.iter(), ", ");
        write!(formatter, "all_of({terms})")
    }
}
