//! Keeps a filter from being pushed down through too many layers of expressions.
//!
//! The optimizer replaces each column in a filter with its definition. Over a
//! chain of views that each use a column twice, the filter doubles at every step.

use std::collections::HashMap;

use datafusion::logical_expr::Expr;

use super::plans;
use crate::functions::fence;

/// The most parts that a column may gain when the columns it reads are written out.
const MOST_INHERITED: usize = 100;

/// By label, the size of each computed column once it is written out.
#[derive(Default)]
pub(super) struct Fences(HashMap<String, usize>);

impl Fences {
    /// Notes a select list, and fences the values that have grown too large.
    pub fn guard(&mut self, values: Vec<Expr>, labels: &[String]) -> Vec<Expr> {
        let sizes: Vec<_> = values.iter().map(|value| self.size(value)).collect();
        let columns =
            itertools::izip!(values, sizes, labels).map(|(value, (own, inherited), label)| {
                let is_fenced = own > 1 && inherited > MOST_INHERITED;
                self.0
                    .insert(label.clone(), if is_fenced { 1 } else { own + inherited });
                match is_fenced {
                    true => fence().call(vec![value]),
                    false => value,
                }
            });
        columns.collect()
    }

    /// The parts of `value` itself, and those that its columns add.
    fn size(&self, value: &Expr) -> (usize, usize) {
        if let Expr::Column(column) = value {
            return (1, self.0.get(&column.name).map_or(0, |size| size - 1));
        }
        let mut total = (1, 0);
        plans::each_child(value, |child| {
            let (own, inherited) = self.size(child);
            total = (total.0 + own, total.1 + inherited);
        });
        total
    }
}
