//! What a statement asks for, once it is planned.

use datafusion::logical_expr::LogicalPlan;

use crate::catalog::View;
use crate::session::OptionValue;

/// The field names of every plan here are the labels that the user sees.
#[derive(Debug, Clone)]
pub enum Statement {
    /// Queries, `SHOW` and `DESCRIBE`.
    Query(Box<LogicalPlan>),
    Command(Box<Command>),
}

impl From<LogicalPlan> for Statement {
    fn from(plan: LogicalPlan) -> Self {
        Self::Query(Box::new(plan))
    }
}

impl From<Command> for Statement {
    fn from(command: Command) -> Self {
        Self::Command(Box::new(command))
    }
}

/// Paths are as typed; the catalog resolves them when the command runs.
#[derive(Debug, Clone)]
pub enum Command {
    /// An empty path clears the default schema.
    Use(Vec<String>),
    Set {
        name: String,
        value: OptionValue,
    },
    Reset(String),
    ResetAll,
    Explain {
        plan: LogicalPlan,
        analyze: bool,
    },
    Job {
        action: JobAction,
        id: String,
    },
    Refresh(Vec<String>),
    CreateView {
        path: Vec<String>,
        view: View,
        plan: LogicalPlan,
        or_replace: bool,
    },
    DropView {
        path: Vec<String>,
        if_exists: bool,
    },
    CreateTable {
        path: Vec<String>,
        rows: LogicalPlan,
        if_not_exists: bool,
    },
    /// `rows` has the table's columns and types, in order.
    Insert {
        path: Vec<String>,
        rows: LogicalPlan,
    },
    DropTable {
        path: Vec<String>,
        if_exists: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobAction {
    Cancel,
    Pause,
    Resume,
}
