//! What a name in an expression stands for.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, lit};
use itertools::Itertools;

use super::Binder;
use super::scope::{Env, Scope, dotted};
use crate::error::{Error, Result};
use crate::names;
use crate::sql::ast;
use crate::sql::text::suggestion;

impl<'a> Binder<'a> {
    /// A column of this query or of one around it, else an alias. The parts
    /// after it are members of a struct.
    pub(super) fn name(&mut self, env: Env<'_, 'a>, parts: &[String], at: usize) -> Result<Expr> {
        let aliased = self.aliased_items(env, &parts[0]);
        let prefers_alias = env.aliases_first && parts.len() == 1 && !aliased.is_empty();
        let column = if prefers_alias {
            None
        } else {
            self.column(env.scope, parts, at)?
        };
        let (mut value, members) = match (column, aliased.as_slice()) {
            (Some(found), _) => found,
            (None, [item]) => (
                self.item_value(
                    Env {
                        aliases_first: false,
                        ..env
                    },
                    item,
                )?,
                &parts[1..],
            ),
            (None, []) => return Err(self.not_found(env, parts, at)),
            (None, _) => return Err(self.ambiguous(&parts[0], at)),
        };
        for member in members {
            self.deepen(at)?;
            value = self.function(env, "item", vec![value, lit(member)], at)?;
        }
        Ok(value)
    }

    pub(super) fn item_value(&mut self, env: Env<'_, 'a>, item: &'a ast::Expr) -> Result<Expr> {
        self.open_items.push(item);
        let value = self.expr(env, item);
        self.open_items.pop();
        value
    }

    fn aliased_items(&self, env: Env<'_, 'a>, alias: &str) -> Vec<&'a ast::Expr> {
        let items = env
            .definitions
            .items
            .get(&names::fold(alias))
            .into_iter()
            .flatten()
            .copied();
        items
            .filter(|item| {
                !self
                    .open_items
                    .iter()
                    .any(|open| std::ptr::eq(*open, *item))
            })
            .take(2)
            .collect()
    }

    fn column<'p>(
        &self,
        own: &Arc<Scope>,
        parts: &'p [String],
        at: usize,
    ) -> Result<Option<(Expr, &'p [String])>> {
        for (level, scope) in [own].into_iter().chain(self.outer.iter().rev()).enumerate() {
            for length in (0..parts.len()).rev() {
                let Some(position) =
                    self.position(scope, &dotted(&parts[..length]), &parts[length], at)?
                else {
                    continue;
                };
                let value = scope.columns[position].value.clone();
                let value = if level == 0 {
                    value
                } else {
                    from_outside(value, scope.schema())?
                };
                return Ok(Some((value, &parts[length + 1..])));
            }
        }
        Ok(None)
    }

    fn position(
        &self,
        scope: &Scope,
        qualifier: &str,
        name: &str,
        at: usize,
    ) -> Result<Option<usize>> {
        scope
            .find(qualifier, name)
            .at_most_one()
            .map_err(|_| self.ambiguous(name, at))
    }

    /// The position of a column that only `scope` may supply.
    pub(super) fn own_column(&self, scope: &Scope, name: &ast::Name) -> Result<usize> {
        self.position(scope, "", &name.text, name.at)?
            .ok_or_else(|| {
                let hint = suggestion(
                    &name.text,
                    scope.columns.iter().map(|column| column.name.as_str()),
                );
                self.invalid(name.at, format!("Column '{}' not found{hint}", name.text))
            })
    }

    pub(super) fn ambiguous(&self, name: &str, at: usize) -> Error {
        self.invalid(at, format!("Column '{name}' is ambiguous"))
    }

    fn not_found(&self, env: Env, parts: &[String], at: usize) -> Error {
        let visible = || {
            self.outer
                .iter()
                .chain([env.scope])
                .flat_map(|scope| &scope.columns)
        };
        let (name, path) = (&parts[parts.len() - 1], &parts[..parts.len() - 1]);
        let qualifier = dotted(path);
        let mut candidates = visible()
            .filter(|column| column.is_in(&qualifier))
            .map(|column| column.name.as_str())
            .peekable();
        let message = if path.is_empty() {
            let aliases = env
                .definitions
                .items
                .keys()
                .map(String::as_str)
                .filter(|alias| !names::same(alias, name));
            format!(
                "Column '{name}' not found in any table{}",
                suggestion(name, aliases.chain(candidates))
            )
        } else if candidates.peek().is_some() {
            format!(
                "Column '{name}' not found in table '{}'{}",
                path.join("."),
                suggestion(name, candidates)
            )
        } else {
            return self.unknown_table(env.scope, path, at);
        };
        self.invalid(at, message)
    }

    pub(super) fn unknown_table(&self, scope: &Arc<Scope>, path: &[String], at: usize) -> Error {
        let tables = self
            .outer
            .iter()
            .chain([scope])
            .flat_map(|scope| &scope.columns);
        let tables = tables
            .filter_map(|column| column.table.as_deref()?.rsplit('.').next())
            .dedup();
        let name = path.join(".");
        self.invalid(
            at,
            format!("Table '{name}' not found{}", suggestion(&name, tables)),
        )
    }
}

/// `value`, a function of the columns of `schema`, as a subquery refers to it.
pub(super) fn from_outside(value: Expr, schema: &DFSchema) -> Result<Expr> {
    let rewritten = value.transform_up(|part| match part {
        Expr::Column(column) => {
            let field = Arc::clone(schema.qualified_field_from_column(&column)?.1);
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(rewritten?.data)
}
