//! The names that an expression can see.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};
use itertools::Itertools;
use parking_lot::Mutex;

use super::plans;
use crate::names;
use crate::sql::ast::{self, Name, Select, SelectItem, Window};

/// A column of the FROM clause.
#[derive(Clone)]
pub(super) struct Visible {
    /// Its table's alias or dotted path, folded.
    pub table: Option<Arc<str>>,
    pub name: String,
    pub value: Expr,
    /// USING has merged it with another, so it is reached only through its table.
    pub merged: bool,
}

impl Visible {
    pub fn new(name: &str, value: Expr) -> Self {
        Self {
            table: None,
            name: name.to_owned(),
            value,
            merged: false,
        }
    }

    /// `qualifier` is dotted and folded, and may leave out the start of a path.
    pub fn is_in(&self, qualifier: &str) -> bool {
        if qualifier.is_empty() {
            return !self.merged;
        }
        let start = self
            .table
            .as_ref()
            .and_then(|table| table.strip_suffix(qualifier));
        start.is_some_and(|start| start.is_empty() || start.ends_with('.'))
    }
}

pub(super) fn dotted(path: &[String]) -> String {
    names::fold(&path.join("."))
}

/// Rows, and the names of their columns.
pub(super) struct Relation {
    pub plan: LogicalPlan,
    pub columns: Vec<Visible>,
}

impl Relation {
    pub fn new(plan: LogicalPlan) -> Self {
        let columns = plans::labels(&plan).zip(plans::columns(&plan));
        Self {
            columns: columns
                .map(|(name, value)| Visible::new(name, value))
                .collect(),
            plan,
        }
    }

    pub fn into_scope(self) -> (LogicalPlan, Arc<Scope>) {
        let scope = Scope::new(self.plan.clone(), self.columns);
        (self.plan, scope)
    }

    pub fn scope(&self) -> Arc<Scope> {
        Scope::new(self.plan.clone(), self.columns.clone())
    }
}

pub(super) fn name_table(columns: &mut [Visible], path: &[String]) {
    let table: Arc<str> = dotted(path).into();
    for column in columns {
        column.table = Some(Arc::clone(&table));
    }
}

pub(super) struct Scope {
    pub rows: LogicalPlan,
    pub columns: Vec<Visible>,
    by_name: OnceLock<HashMap<String, Vec<usize>>>,
    /// By their text, with what they cost. One that is written twice must bind
    /// to equal plans, or GROUP BY would not match it with the select list.
    pub subqueries: Mutex<HashMap<String, (Subquery, usize)>>,
}

impl Scope {
    pub fn new(rows: LogicalPlan, columns: Vec<Visible>) -> Arc<Self> {
        Arc::new(Self {
            rows,
            columns,
            by_name: OnceLock::new(),
            subqueries: Mutex::default(),
        })
    }

    pub fn schema(&self) -> &DFSchema {
        self.rows.schema()
    }

    pub fn empty() -> Arc<Self> {
        Relation::new(plans::one_row()).into_scope().1
    }

    /// The positions of the columns that `qualifier.name` could mean.
    pub fn find<'s>(
        &'s self,
        qualifier: &'s str,
        name: &str,
    ) -> impl Iterator<Item = usize> + use<'s> {
        let by_name = self.by_name.get_or_init(|| {
            let folded = self.columns.iter().map(|column| names::fold(&column.name));
            folded.zip(0..).into_group_map()
        });
        let named = by_name
            .get(&names::fold(name))
            .into_iter()
            .flatten()
            .copied();
        named.filter(move |&position| self.columns[position].is_in(qualifier))
    }
}

/// The names that a SELECT gives to its own items and windows.
#[derive(Default)]
pub(super) struct Definitions<'a> {
    /// By folded alias.
    pub items: HashMap<String, Vec<&'a ast::Expr>>,
    pub windows: &'a [(Name, Window)],
}

impl<'a> Definitions<'a> {
    pub fn of(select: &'a Select) -> Self {
        let mut items = HashMap::<_, Vec<_>>::new();
        for item in &select.items {
            if let SelectItem::Value(ast::Aliased {
                value,
                alias: Some(alias),
            }) = item
            {
                items.entry(names::fold(alias)).or_default().push(value);
            }
        }
        Self {
            items,
            windows: &select.windows,
        }
    }
}

/// Where an expression stands, which decides what it may contain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Clause {
    Select,
    Having,
    Qualify,
    OrderBy,
    InWindow,
    /// One that sees single rows, by its name in messages.
    Plain(&'static str),
}

impl Clause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Select => "the select list",
            Self::Having => "HAVING",
            Self::Qualify => "QUALIFY",
            Self::OrderBy => "ORDER BY",
            Self::InWindow => "a window function",
            Self::Plain(name) => name,
        }
    }

    pub fn allows_aggregates(self) -> bool {
        !matches!(self, Self::Plain(_))
    }

    pub fn allows_windows(self) -> bool {
        matches!(self, Self::Select | Self::Qualify | Self::OrderBy)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Env<'e, 'a> {
    pub scope: &'e Arc<Scope>,
    pub definitions: &'e Definitions<'a>,
    pub clause: Clause,
    /// Whether an alias hides a column of the same name, rather than the reverse.
    pub aliases_first: bool,
}

impl<'e, 'a> Env<'e, 'a> {
    pub fn new(scope: &'e Arc<Scope>, definitions: &'e Definitions<'a>, clause: Clause) -> Self {
        Self {
            scope,
            definitions,
            clause,
            aliases_first: matches!(clause, Clause::Having | Clause::OrderBy),
        }
    }

    pub fn within(self, clause: Clause) -> Self {
        Self::new(self.scope, self.definitions, clause)
    }
}
