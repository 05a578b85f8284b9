//! Turns a parsed query into a logical plan: resolves its names, checks its
//! types and writes out its views.
//!
//! Every relation gets a qualifier that is unique in the statement, so the
//! engine never has to choose between two columns of one name.

mod call;
mod coerce;
mod expr;
mod fence;
mod group;
mod insert;
mod interval;
mod join;
mod name;
mod pivot;
mod plans;
mod predicate;
mod query;
mod scope;
mod select;
mod table;
mod unnest;
mod window;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::TableReference;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::scalar::ScalarValue;

use self::fence::Fences;
use self::scope::Scope;
use super::ast::{self, Name, Query};
use super::limits::{MAX_DEPTH, MAX_PLAN_PARTS, RELATION_PARTS};
use super::load::Source;
use crate::engine::{Engine, subquery_of};
use crate::error::{Error, ErrorKind, Result};
use crate::session::Context;

/// What planning knows of a statement's parameters.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    /// The statement is only being prepared.
    Unknown,
    /// The plan is to serve all values of the same types as these.
    Like(&'a [ScalarValue]),
    Given(&'a [ScalarValue]),
}

pub(super) struct Binder<'a> {
    engine: &'a Engine,
    context: &'a Context,
    /// The statement, or the view that is being written out.
    source: Source<'a>,
    values: Values<'a>,
    /// Whether a plan that was to serve all values holds one.
    pub has_read_values: bool,
    parameter_types: Vec<DataType>,
    /// The queries around this one, innermost last.
    outer: Vec<Arc<Scope>>,
    /// For each `WITH` query, how many of `outer` were around its definition.
    with_levels: HashMap<usize, usize>,
    /// The select items being bound. An alias is not visible within its own item.
    open_items: Vec<&'a ast::Expr>,
    fences: Fences,
    names_made: usize,
    depth: usize,
    parts: usize,
}

impl<'a> Binder<'a> {
    pub fn new(
        engine: &'a Engine,
        context: &'a Context,
        source: Source<'a>,
        values: Values<'a>,
    ) -> Self {
        Self {
            engine,
            context,
            source,
            values,
            has_read_values: false,
            parameter_types: vec![DataType::Utf8; source.references.parameters],
            outer: Vec::new(),
            with_levels: HashMap::new(),
            open_items: Vec::new(),
            fences: Fences::default(),
            names_made: 0,
            depth: 0,
            parts: 0,
        }
    }

    /// Plans a whole statement's query. `labels`, if any, rename its columns.
    pub fn plan(&mut self, query: &'a Query, labels: &[Name]) -> Result<LogicalPlan> {
        let plan = self.query(query)?;
        let plan = self.relabel(plan, labels)?;
        self.finish(plan)
    }

    pub fn parameter_types(self) -> Vec<DataType> {
        self.parameter_types
    }

    fn finish(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if matches!(self.values, Values::Unknown) {
            self.collect_parameter_types(&plan)?;
        }
        self.engine.resolve_types(plan)
    }

    /// A qualifier for a new relation, which `hint` makes legible in plans.
    fn qualifier(&mut self, hint: &str) -> TableReference {
        TableReference::bare(self.fresh_name(hint))
    }

    fn fresh_name(&mut self, hint: &str) -> String {
        self.names_made += 1;
        format!("{hint}#{}", self.names_made)
    }

    /// Binds one level further down.
    fn nested<T>(&mut self, at: usize, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.deepen(at)?;
        let bound = bind(self);
        self.depth = depth;
        bound
    }

    /// Lasts until the enclosing [`Self::nested`] ends.
    fn deepen(&mut self, at: usize) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.source.text.too_deep(at));
        }
        self.spend(1, at)
    }

    fn spend(&mut self, parts: usize, at: usize) -> Result<()> {
        self.parts += parts;
        if self.parts > MAX_PLAN_PARTS {
            let message = format!(
                "The statement has more than {MAX_PLAN_PARTS} parts once its views, WITH queries and aliases are written out"
            );
            return Err(self.invalid(at, message));
        }
        Ok(())
    }

    /// Binds something that the engine will repeat, and pays for both.
    fn twice<T>(&mut self, at: usize, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.parts;
        let bound = bind(self)?;
        self.spend(self.parts - before, at).map(|()| bound)
    }

    /// Clones an expression that the plan needs again, and pays for it.
    fn copy(&mut self, expr: &Expr, at: usize) -> Result<Expr> {
        let mut parts = 0;
        expr.apply(|part| {
            parts += if subquery_of(part).is_some() {
                RELATION_PARTS
            } else {
                1
            };
            Ok(TreeNodeRecursion::Continue)
        })?;
        self.spend(parts, at).map(|()| expr.clone())
    }

    fn invalid(&self, at: usize, message: impl Display) -> Error {
        self.source.text.error(ErrorKind::Validation, at, message)
    }

    fn unsupported(&self, at: usize, what: impl Display) -> Error {
        self.source.text.error(
            ErrorKind::Unsupported,
            at,
            format_args!("{what} is not supported"),
        )
    }

    fn located<T>(&self, at: usize, result: Result<T, impl Into<Error>>) -> Result<T> {
        result.map_err(|error| self.source.text.locate(at, error))
    }
}
