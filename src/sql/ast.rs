//! A statement as it was written. Each `at` is a byte offset into its text.

use std::ops::Range;

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::{NullTreatment, SetQuantifier};
use datafusion::logical_expr::{JoinType, Operator, WindowFrameUnits};
use datafusion::scalar::ScalarValue;

use super::Command;
use crate::session::OptionValue;

/// What a statement's queries refer to by index.
#[derive(Debug, Default)]
pub struct References {
    pub tables: Vec<TableName>,
    pub with_queries: Vec<WithQuery>,
    pub parameters: usize,
}

#[derive(Debug)]
pub enum Statement {
    Query(Query),
    /// One that needs no planning.
    Command(Box<Command>),
    Explain {
        query: Query,
        analyze: bool,
    },
    Describe {
        query: Query,
        column: Option<Name>,
    },
    ShowSchemas {
        like: Option<String>,
    },
    ShowTables {
        schema: Vec<String>,
        like: Option<String>,
        only_views: bool,
    },
    ShowCreateView {
        path: Vec<String>,
    },
    CreateView {
        path: Vec<String>,
        columns: Vec<Name>,
        query: Query,
        or_replace: bool,
    },
    CreateTable {
        path: Vec<String>,
        columns: Vec<Name>,
        query: Query,
        if_not_exists: bool,
    },
    Insert {
        table: usize,
        columns: Vec<Name>,
        query: Query,
    },
}

#[derive(Debug, Clone)]
pub struct Name {
    pub text: String,
    pub at: usize,
}

#[derive(Debug)]
pub struct TableName {
    pub path: Vec<String>,
    pub options: Vec<(String, OptionValue)>,
    pub at: usize,
}

#[derive(Debug)]
pub struct WithQuery {
    pub alias: Alias,
    pub query: Query,
}

#[derive(Debug)]
pub struct Query {
    /// The `WITH` queries that it defines.
    pub with: Vec<usize>,
    pub body: Body,
    pub order_by: Vec<SortKey>,
    pub offset: Option<Box<Expr>>,
    pub limit: Option<Box<Expr>>,
    pub span: Range<usize>,
}

#[derive(Debug)]
pub enum Body {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    Nested(Box<Query>),
    /// Applied from left to right.
    Set(Box<Body>, Vec<SetStep>),
}

#[derive(Debug)]
pub struct SetStep {
    pub operator: SetOperator,
    pub all: bool,
    pub operand: Body,
    pub at: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Debug, Default)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<SelectItem>,
    pub from: Option<Table>,
    pub filter: Option<Expr>,
    pub group_by: Vec<Grouping>,
    pub having: Option<Expr>,
    pub windows: Vec<(Name, Window)>,
    pub qualify: Option<Expr>,
}

#[derive(Debug)]
pub enum SelectItem {
    Star { qualifier: Vec<String>, at: usize },
    Value(Aliased),
}

#[derive(Debug)]
pub struct Aliased {
    pub value: Expr,
    pub alias: Option<String>,
}

#[derive(Debug)]
pub enum Grouping {
    Keys(Vec<Expr>),
    Rollup(Vec<Vec<Expr>>),
    Cube(Vec<Vec<Expr>>),
    Sets(Vec<Grouping>),
}

#[derive(Debug)]
pub struct SortKey {
    pub value: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug)]
pub struct Table {
    pub kind: TableKind,
    pub alias: Option<Alias>,
    pub at: usize,
}

#[derive(Debug, Clone)]
pub struct Alias {
    pub name: Name,
    pub columns: Vec<Name>,
}

#[derive(Debug)]
pub enum TableKind {
    Named(usize),
    With(usize),
    Derived {
        query: Box<Query>,
        lateral: bool,
    },
    Series(Vec<Expr>),
    Unnest(Unnest),
    /// Applied from left to right.
    Joined(Box<Table>, Vec<Join>),
    Pivot(Box<Table>, Pivot),
    Unpivot(Box<Table>, Unpivot),
}

#[derive(Debug)]
pub struct Unnest {
    pub lists: Vec<Expr>,
    pub ordinality: bool,
}

#[derive(Debug)]
pub struct Join {
    pub kind: JoinType,
    pub table: Table,
    pub condition: JoinCondition,
}

#[derive(Debug)]
pub enum JoinCondition {
    None,
    On(Expr),
    Using(Vec<Name>),
    Natural,
}

#[derive(Debug)]
pub struct Pivot {
    pub aggregates: Vec<Aliased>,
    pub axes: Vec<Expr>,
    /// Each has a value for each axis, and a label.
    pub points: Vec<(Vec<Expr>, String)>,
}

#[derive(Debug)]
pub struct Unpivot {
    pub include_nulls: bool,
    pub measures: Vec<Name>,
    pub axes: Vec<Name>,
    /// Each has a column for each measure, and a value for each axis.
    pub points: Vec<(Vec<Name>, Vec<Expr>)>,
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub at: usize,
}

#[derive(Debug)]
pub enum ExprKind {
    Literal(ScalarValue),
    /// With the last unit of its qualifier.
    Interval(ScalarValue, &'static str),
    Parameter(usize),
    Name(Vec<String>),
    /// A function that is written without brackets, such as `CURRENT_DATE`.
    Niladic(String),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    Binary(Box<Expr>, Operator, Box<Expr>),
    /// A whole chain of AND or of OR.
    Chain(Operator, Vec<Expr>),
    /// `IS NULL`, `IS TRUE` or `IS FALSE`.
    Is(Box<Expr>, Option<bool>),
    Between {
        value: Box<Expr>,
        bounds: Box<[Expr; 2]>,
        symmetric: bool,
    },
    /// Also `IN`, which is `= ANY`.
    Quantified {
        value: Box<Expr>,
        operator: Operator,
        quantifier: SetQuantifier,
        set: Set,
    },
    Like(Box<Like>),
    Exists(Box<Query>),
    Subquery(Box<Query>),
    Case(Box<Case>),
    Cast(Box<Expr>, Type),
    Row(Vec<Expr>),
    Call(Box<Call>),
}

#[derive(Debug)]
pub enum Set {
    List(Vec<Expr>),
    Query(Box<Query>),
}

#[derive(Debug)]
pub struct Like {
    pub function: &'static str,
    pub value: Expr,
    pub negated: bool,
    pub quantifier: SetQuantifier,
    pub patterns: Vec<Expr>,
    pub escape: Option<Expr>,
}

#[derive(Debug)]
pub struct Case {
    pub subject: Option<Expr>,
    pub branches: Vec<(Vec<Expr>, Expr)>,
    pub otherwise: Option<Expr>,
}

#[derive(Debug)]
pub struct Type {
    pub data_type: DataType,
    /// The most characters of text.
    pub length: Option<i64>,
    /// The last unit of an interval.
    pub unit: Option<&'static str>,
}

#[derive(Debug, Default)]
pub struct Call {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    pub order_by: Vec<SortKey>,
    pub filter: Option<Expr>,
    pub nulls: Option<NullTreatment>,
    pub over: Option<Window>,
}

#[derive(Debug, Default)]
pub struct Window {
    pub base: Option<Name>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Option<Frame>,
}

#[derive(Debug)]
pub struct Frame {
    pub units: WindowFrameUnits,
    pub start: Bound,
    pub end: Bound,
    pub at: usize,
}

/// No distance means UNBOUNDED.
#[derive(Debug)]
pub enum Bound {
    Preceding(Option<Expr>),
    CurrentRow,
    Following(Option<Expr>),
}

impl ExprKind {
    pub fn at(self, at: usize) -> Expr {
        Expr { kind: self, at }
    }

    pub fn call(name: &str, arguments: Vec<Expr>) -> Self {
        Self::Call(Box::new(Call {
            name: name.to_owned(),
            arguments,
            ..Call::default()
        }))
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Literal(ScalarValue::Utf8(Some(text.into())))
    }
}

impl Call {
    /// Whether it has none of the clauses of aggregates and windows.
    pub fn is_plain(&self) -> bool {
        !self.distinct
            && self.order_by.is_empty()
            && self.filter.is_none()
            && self.nulls.is_none()
            && self.over.is_none()
    }
}

impl Body {
    /// `SELECT * FROM table`.
    pub fn all_of(table: Table) -> Self {
        let items = vec![SelectItem::Star {
            qualifier: Vec::new(),
            at: table.at,
        }];
        Self::Select(Box::new(Select {
            items,
            from: Some(table),
            ..Select::default()
        }))
    }

    pub fn into_query(self, span: Range<usize>) -> Query {
        Query {
            with: Vec::new(),
            body: self,
            order_by: Vec::new(),
            offset: None,
            limit: None,
            span,
        }
    }
}

impl TableKind {
    pub fn at(self, at: usize) -> Table {
        Table {
            kind: self,
            alias: None,
            at,
        }
    }
}

impl From<DataType> for Type {
    fn from(data_type: DataType) -> Self {
        Self {
            data_type,
            length: None,
            unit: None,
        }
    }
}
