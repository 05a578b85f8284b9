//! Joins.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::logical_expr::{
    Expr, Join as JoinNode, JoinConstraint, JoinType, LogicalPlan, Operator,
};

use super::scope::{Clause, Definitions, Env, Relation, Scope, Visible};
use super::{Binder, plans};
use crate::error::Result;

use crate::names;
use crate::sql::ast::{Join, JoinCondition, Name, Table, TableKind};

impl<'a> Binder<'a> {
    pub(super) fn joins(
        &mut self,
        definitions: &Definitions<'a>,
        first: &'a Table,
        joins: &'a [Join],
    ) -> Result<Relation> {
        self.nested(first.at, |binder| {
            let first = binder.table(definitions, first)?;
            joins.iter().try_fold(first, |left, join| {
                binder.deepen(join.table.at)?;
                match &join.table.kind {
                    TableKind::Unnest(unnest) => {
                        binder.join_elements(definitions, left, join, unnest)
                    }
                    _ => binder.join(definitions, left, join),
                }
            })
        })
    }

    fn join(
        &mut self,
        definitions: &Definitions<'a>,
        left: Relation,
        join: &'a Join,
    ) -> Result<Relation> {
        let right = self.right_side(definitions, &left, &join.table)?;
        self.check_alias(&left, &join.table)?;
        let shared = match &join.condition {
            JoinCondition::Using(names) => self.shared_columns(&left, &right, names)?,
            JoinCondition::Natural => {
                self.shared_columns(&left, &right, &common_names(&left, &right, join.table.at))?
            }
            _ => Vec::new(),
        };
        let mut node = join_node(left.plan, join.kind, right.plan)?;
        let mut columns = left.columns;
        columns.extend(right.columns);
        if let JoinCondition::On(test) = &join.condition {
            let scope = Scope::new(LogicalPlan::Join(node.clone()), columns.clone());
            node.filter =
                Some(self.condition(Env::new(&scope, definitions, Clause::Plain("ON")), test)?);
        } else if !shared.is_empty() || join.kind != JoinType::Inner {
            node.filter = Some(self.merge_columns(&node, &mut columns, &shared, join.table.at)?);
        }
        Ok(Relation {
            plan: LogicalPlan::Join(node),
            columns,
        })
    }

    fn right_side(
        &mut self,
        definitions: &Definitions<'a>,
        left: &Relation,
        table: &'a Table,
    ) -> Result<Relation> {
        let TableKind::Derived {
            query,
            lateral: true,
        } = &table.kind
        else {
            return self.table(definitions, table);
        };
        self.outer.push(left.scope());
        let subquery = plans::subquery(self.query(query)?);
        self.outer.pop();
        let plan = match subquery.outer_ref_columns.is_empty() {
            true => Arc::unwrap_or_clone(subquery.subquery),
            false => LogicalPlan::Subquery(subquery),
        };
        let mut right = self.derived(plan, "lateral")?;
        self.apply_alias(&mut right.columns, table.alias.as_ref())
            .map(|()| right)
    }

    fn check_alias(&self, left: &Relation, table: &Table) -> Result<()> {
        let Some(Name { text, at }) = table.alias.as_ref().map(|alias| &alias.name) else {
            return Ok(());
        };
        let alias = names::fold(text);
        if left
            .columns
            .iter()
            .any(|column| column.table.as_deref() == Some(&alias))
        {
            return Err(self.invalid(*at, format!("Two tables in FROM are called '{text}'")));
        }
        Ok(())
    }

    /// The two positions, among both sides' columns, of each of `names`.
    fn shared_columns(
        &self,
        left: &Relation,
        right: &Relation,
        names: &[Name],
    ) -> Result<Vec<[usize; 2]>> {
        let (left, right) = (left.scope(), right.scope());
        let positions = names.iter().map(|name| {
            Ok([
                self.own_column(&left, name)?,
                left.columns.len() + self.own_column(&right, name)?,
            ])
        });
        positions.collect()
    }

    /// Shows each shared pair as one column, before the rest. Returns the join's condition.
    fn merge_columns(
        &mut self,
        node: &JoinNode,
        columns: &mut Vec<Visible>,
        shared: &[[usize; 2]],
        at: usize,
    ) -> Result<Expr> {
        let (scope, definitions) = (
            Scope::new(LogicalPlan::Join(node.clone()), Vec::new()),
            Definitions::default(),
        );
        let env = Env::new(&scope, &definitions, Clause::Plain("USING"));
        let (mut tests, mut merged) = (Vec::new(), Vec::new());
        for &pair in shared {
            let [left, right] = pair.map(|position| {
                columns[position].merged = true;
                columns[position].value.clone()
            });
            tests.push(self.compare(env, left.clone(), Operator::Eq, right.clone(), at)?);
            let value = match node.join_type {
                JoinType::Full => self.function(env, "coalesce", vec![left, right], at)?,
                JoinType::Right => right,
                _ => left,
            };
            merged.push(Visible::new(&columns[pair[0]].name, value));
        }
        columns.splice(..0, merged);
        Ok(plans::chain(Operator::And, tests))
    }
}

/// A join with no condition yet.
pub(super) fn join_node(left: LogicalPlan, kind: JoinType, right: LogicalPlan) -> Result<JoinNode> {
    let (left, right) = (Arc::new(left), Arc::new(right));
    Ok(JoinNode::try_new(
        left,
        right,
        Vec::new(),
        None,
        kind,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    )?)
}

fn common_names(left: &Relation, right: &Relation, at: usize) -> Vec<Name> {
    let theirs: HashSet<_> = right
        .columns
        .iter()
        .map(|column| names::fold(&column.name))
        .collect();
    let common = left
        .columns
        .iter()
        .filter(|column| !column.merged && theirs.contains(&names::fold(&column.name)));
    common
        .map(|column| Name {
            text: column.name.clone(),
            at,
        })
        .collect()
}
