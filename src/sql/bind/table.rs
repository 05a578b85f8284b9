//! The tables of a FROM clause.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::NullHandling;
use datafusion::datasource::provider_as_source;
use datafusion::functions_table::generate_series::GenerateSeriesFunc;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SubqueryAlias, lit};

use super::coerce::whole_number;
use super::scope::{Definitions, Relation, Visible, name_table};
use super::{Binder, plans};
use crate::error::Result;
use crate::sql::ast::{self, Alias, Table, TableKind};
use crate::sql::limits::RELATION_PARTS;
use crate::sql::load::{Loaded, LoadedView};

impl<'a> Binder<'a> {
    pub(super) fn table(
        &mut self,
        definitions: &Definitions<'a>,
        table: &'a Table,
    ) -> Result<Relation> {
        let at = table.at;
        let mut relation = match &table.kind {
            TableKind::Named(index) => self.named_table(*index)?,
            TableKind::With(index) => self.with_query(*index)?,
            TableKind::Derived { query, .. } => {
                let plan = self.query(query)?;
                self.derived(plan, "subquery")?
            }
            TableKind::Series(bounds) => self.series(bounds, at)?,
            TableKind::Unnest(unnest) => {
                return self.unnest(
                    Relation::new(plans::one_row()),
                    unnest,
                    table.alias.as_ref(),
                    NullHandling::Drop,
                );
            }
            TableKind::Joined(first, joins) => self.joins(definitions, first, joins)?,
            TableKind::Pivot(input, pivot) => {
                self.nested(at, |binder| binder.pivot(input, pivot, at))?
            }
            TableKind::Unpivot(input, unpivot) => {
                self.nested(at, |binder| binder.unpivot(input, unpivot, at))?
            }
        };
        self.spend(RELATION_PARTS + relation.columns.len() / 8, at)?;
        self.apply_alias(&mut relation.columns, table.alias.as_ref())
            .map(|()| relation)
    }

    pub(super) fn apply_alias(&self, columns: &mut [Visible], alias: Option<&Alias>) -> Result<()> {
        let Some(alias) = alias else { return Ok(()) };
        name_table(columns, std::slice::from_ref(&alias.name.text));
        if !alias.columns.is_empty() {
            self.check_labels(&alias.columns, columns.len())?;
        }
        columns
            .iter_mut()
            .zip(&alias.columns)
            .for_each(|(column, label)| column.name.clone_from(&label.text));
        Ok(())
    }

    /// The result of a query, as a table of another.
    pub(super) fn derived(&mut self, plan: LogicalPlan, hint: &str) -> Result<Relation> {
        let aliased = SubqueryAlias::try_new(Arc::new(plan), self.qualifier(hint))?;
        Ok(Relation::new(LogicalPlan::SubqueryAlias(aliased)))
    }

    fn scan(&mut self, provider: Arc<dyn TableProvider>, hint: &str) -> Result<Relation> {
        let scan =
            LogicalPlanBuilder::scan(self.qualifier(hint), provider_as_source(provider), None)?;
        Ok(Relation::new(scan.build()?))
    }

    fn named_table(&mut self, index: usize) -> Result<Relation> {
        let path = &self.source.references.tables[index].path;
        let hint = &path[path.len() - 1];
        let mut relation = match &self.source.datasets[index] {
            Loaded::Table(provider) => self.scan(Arc::clone(provider), hint)?,
            Loaded::View(view) => {
                let plan = self.view(view)?;
                self.derived(plan, hint)?
            }
        };
        name_table(
            &mut relation.columns,
            &[self.source.default_schema, path].concat(),
        );
        Ok(relation)
    }

    /// A view sees nothing of the query that uses it.
    fn view(&mut self, view: &'a LoadedView) -> Result<LogicalPlan> {
        let source = std::mem::replace(&mut self.source, view.source());
        let around = (
            std::mem::take(&mut self.outer),
            std::mem::take(&mut self.with_levels),
        );
        let plan = self.query(&view.query);
        (self.source, (self.outer, self.with_levels)) = (source, around);
        plan
    }

    /// It is written out at each use, and sees only the queries around its definition.
    fn with_query(&mut self, index: usize) -> Result<Relation> {
        let with = &self.source.references.with_queries[index];
        let hidden = self.outer.split_off(self.with_levels[&index]);
        let plan = self.query(&with.query)?;
        self.outer.extend(hidden);
        let mut relation = self.derived(plan, &with.alias.name.text)?;
        self.apply_alias(&mut relation.columns, Some(&with.alias))
            .map(|()| relation)
    }

    fn series(&mut self, written: &'a [ast::Expr], at: usize) -> Result<Relation> {
        let bounds = written
            .iter()
            .map(|bound| whole_number(&self.constant(bound)).map(lit));
        let bounds: Option<Vec<Expr>> = bounds.collect();
        let bounds = bounds.filter(|bounds| (2..=3).contains(&bounds.len()));
        let bounds = bounds.ok_or_else(|| {
            self.invalid(
                at,
                "GENERATE_SERIES takes a start, an end and optionally a step, all whole numbers",
            )
        })?;
        let provider = GenerateSeriesFunc {}
            .call_with_args(TableFunctionArgs::new(&bounds, self.engine.state()));
        let provider = self.located(at, provider)?;
        self.scan(provider, "series")
    }
}
