//! Guesses how many rows a plan gives, from the row counts and the column
//! bounds that files carry. A wrong guess costs time, never an answer.

use arrow::datatypes::DataType;
use datafusion::common::{ColumnStatistics, DFSchema};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, FetchType, Join, JoinType, LogicalPlan, Operator, TableScan,
};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use crate::engine::scale::{row_count, statistics};
use crate::functions::operators::cast_source;

/// For a table that does not say.
const UNKNOWN_ROWS: f64 = 1e6;
/// The share of rows that equal a constant, where nothing tells.
const EQUAL_SHARE: f64 = 0.1;
/// The share of rows that pass any other test.
const TEST_SHARE: f64 = 0.2;

#[derive(Debug, Clone)]
pub(super) struct Estimate {
    pub(super) rows: f64,
    columns: Vec<Values>,
}

/// What is known of one column.
#[derive(Debug, Clone, Copy)]
pub(super) struct Values {
    /// The rows of the table that it comes from. It also tells tables apart.
    pub(super) table_rows: f64,
    /// How many values it can have in that table, if fewer than the rows.
    domain: Option<f64>,
    /// The most values that filters can have left.
    distinct: f64,
    range: Option<(f64, f64)>,
}

impl Values {
    fn unknown(rows: f64) -> Self {
        Self {
            table_rows: rows,
            domain: None,
            distinct: rows,
            range: None,
        }
    }

    fn of_column(statistics: &ColumnStatistics, data_type: &DataType, rows: f64) -> Self {
        let [low, high] = [&statistics.min_value, &statistics.max_value]
            .map(|bound| bound.get_value().and_then(number));
        let range = low.zip(high);
        let domain = match range {
            Some((low, high)) if data_type.is_integer() || *data_type == DataType::Date32 => {
                Some(high - low + 1.0)
            }
            _ => statistics
                .distinct_count
                .get_value()
                .map(|&count| count as f64),
        };
        let domain = domain.map(|domain| domain.min(rows).max(1.0));
        Self {
            table_rows: rows,
            domain,
            distinct: domain.unwrap_or(rows),
            range,
        }
    }

    fn most(self) -> f64 {
        self.domain.unwrap_or(self.table_rows)
    }

    fn equal_share(self) -> f64 {
        self.domain.map_or(EQUAL_SHARE, f64::recip)
    }
}

fn number(value: &ScalarValue) -> Option<f64> {
    let value = match value.data_type() {
        own if own.is_numeric() => value.cast_to(&DataType::Float64),
        own if own.is_temporal() => value
            .cast_to(&DataType::Int64)
            .ok()?
            .cast_to(&DataType::Float64),
        _ => return None,
    };
    match value {
        Ok(ScalarValue::Float64(number)) => number.filter(|number| number.is_finite()),
        _ => None,
    }
}

impl Estimate {
    /// `inputs` are the estimates of the node's inputs.
    pub(super) fn of(node: &LogicalPlan, inputs: &[Self]) -> Self {
        let width = node.schema().fields().len();
        let mut estimate = match (node, inputs) {
            (LogicalPlan::TableScan(scan), _) => Self::of_scan(scan),
            (LogicalPlan::Values(list), _) => Self::new(list.values.len() as f64),
            (LogicalPlan::Filter(filter), [input]) => input
                .clone()
                .filtered(&filter.predicate, filter.input.schema()),
            (LogicalPlan::Projection(projection), [input]) => {
                let schema = projection.input.schema();
                let columns = projection
                    .expr
                    .iter()
                    .map(|expr| input.values(expr, schema));
                Self {
                    rows: input.rows,
                    columns: columns.collect(),
                }
            }
            (LogicalPlan::Aggregate(aggregate), [input]) => input.grouped(aggregate),
            (LogicalPlan::Join(join), [left, right]) => Self::of_join(join, left, right),
            (LogicalPlan::Limit(limit), [input]) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(Some(most))) => input.with_rows(input.rows.min(most as f64)),
                _ => input.clone(),
            },
            (_, [first, ..]) => first.with_rows(inputs.iter().map(|input| input.rows).sum()),
            (_, []) => Self::new(1.0),
        };
        estimate.rows = estimate.rows.max(1.0);
        estimate
            .columns
            .resize(width, Values::unknown(estimate.rows));
        estimate
    }

    fn new(rows: f64) -> Self {
        Self {
            rows,
            columns: Vec::new(),
        }
    }

    fn with_rows(&self, rows: f64) -> Self {
        Self {
            rows,
            columns: self.columns.clone(),
        }
    }

    fn of_scan(scan: &TableScan) -> Self {
        let Some(statistics) = statistics(scan) else {
            return Self::new(UNKNOWN_ROWS);
        };
        let rows = row_count(&statistics).map_or(UNKNOWN_ROWS, |rows| rows.max(1) as f64);
        let fields = scan.projected_schema.fields().iter().enumerate();
        let columns = fields.map(|(position, field)| {
            let position = scan
                .projection
                .as_ref()
                .map_or(position, |kept| kept[position]);
            match statistics.column_statistics.get(position) {
                Some(column) => Values::of_column(column, field.data_type(), rows),
                None => Values::unknown(rows),
            }
        });
        Self {
            rows,
            columns: columns.collect(),
        }
    }

    pub(super) fn values(&self, expr: &Expr, schema: &DFSchema) -> Values {
        match (expr, cast_source(expr)) {
            (Expr::Alias(alias), _) => self.values(&alias.expr, schema),
            (_, Some(source)) => self.values(source, schema),
            _ => match position(expr, schema) {
                Some(position) => self.columns[position],
                None => Values::unknown(self.rows),
            },
        }
    }

    fn filtered(mut self, predicate: &Expr, schema: &DFSchema) -> Self {
        self.rows = (self.rows * self.narrow(predicate, schema)).max(1.0);
        for column in &mut self.columns {
            column.distinct = column.distinct.min(self.rows);
        }
        self
    }

    /// The share of rows that pass. Ranges shrink to what passes, so that the
    /// two ends of a BETWEEN are not taken as independent.
    fn narrow(&mut self, predicate: &Expr, schema: &DFSchema) -> f64 {
        let conditions = split_conjunction(predicate).into_iter();
        conditions
            .map(|condition| self.narrow_by(condition, schema))
            .product()
    }

    fn narrow_by(&mut self, condition: &Expr, schema: &DFSchema) -> f64 {
        let unless = |negated: bool, share: f64| if negated { 1.0 - share } else { share };
        match condition {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::Or => {
                    let [left, right] = [left, right].map(|side| self.clone().narrow(side, schema));
                    left + right - left * right
                }
                Operator::Eq | Operator::NotEq => unless(
                    *op == Operator::NotEq,
                    self.values(left, schema).equal_share(),
                ),
                _ => self
                    .narrow_range(left, *op, right, schema)
                    .unwrap_or(TEST_SHARE),
            },
            Expr::InList(list) => {
                let share = self.values(&list.expr, schema).equal_share();
                unless(
                    list.negated,
                    (share * list.list.len() as f64).min(1.0 - TEST_SHARE),
                )
            }
            Expr::Like(like) => unless(like.negated, EQUAL_SHARE),
            Expr::Not(inner) => 1.0 - self.clone().narrow(inner, schema),
            Expr::IsNotNull(_) => 1.0,
            _ => TEST_SHARE,
        }
    }

    fn narrow_range(
        &mut self,
        column: &Expr,
        operator: Operator,
        bound: &Expr,
        schema: &DFSchema,
    ) -> Option<f64> {
        let column = &mut self.columns[position(column, schema)?];
        let (low, high) = column.range.filter(|(low, high)| low < high)?;
        let bound = number(bound.as_literal()?)?.clamp(low, high);
        let kept = match operator {
            Operator::Lt | Operator::LtEq => (low, bound),
            Operator::Gt | Operator::GtEq => (bound, high),
            _ => return None,
        };
        column.range = Some(kept);
        let one_value = column.most().recip();
        Some(((kept.1 - kept.0) / (high - low)).max(one_value))
    }

    fn grouped(&self, aggregate: &Aggregate) -> Self {
        if let [Expr::GroupingSet(_)] = aggregate.group_expr.as_slice() {
            return Self::new(self.rows);
        }
        let schema = aggregate.input.schema();
        let keys = aggregate.group_expr.iter();
        let columns = keys.map(|key| self.values(key, schema)).collect_vec();
        let counts = columns.iter().map(|key| (key.table_rows, key.distinct));
        Self {
            rows: combinations(counts).min(self.rows),
            columns,
        }
    }

    fn of_join(join: &Join, left: &Self, right: &Self) -> Self {
        let keys = join.on.iter().map(|(own, other)| {
            (
                left.values(own, join.left.schema()),
                right.values(other, join.right.schema()),
            )
        });
        let keys = keys.collect_vec();
        let pairs = pairs(left.rows, right.rows, &keys, join.filter.is_some());
        let both = |rows| Self {
            rows,
            columns: [&left.columns[..], &right.columns].concat(),
        };
        let most_keys = keys.iter().map(|(own, other)| own.most().max(other.most()));
        let most_keys = most_keys.fold(1.0, f64::max);
        let matched = |kept: &Self, other: &Self| kept.rows * (other.rows / most_keys).min(1.0);
        let unmatched =
            |kept: &Self, other| (kept.rows - matched(kept, other)).max(kept.rows * TEST_SHARE);
        match join.join_type {
            JoinType::Inner => both(pairs),
            JoinType::Left => both(pairs.max(left.rows)),
            JoinType::Right => both(pairs.max(right.rows)),
            JoinType::Full => both(pairs.max(left.rows).max(right.rows)),
            JoinType::LeftSemi => left.with_rows(matched(left, right)),
            JoinType::RightSemi => right.with_rows(matched(right, left)),
            JoinType::LeftAnti => left.with_rows(unmatched(left, right)),
            JoinType::RightAnti => right.with_rows(unmatched(right, left)),
            JoinType::LeftMark => left.clone(),
            JoinType::RightMark => right.clone(),
        }
    }
}

/// The rows of an inner join. Each key is taken to be a foreign key into the
/// smaller of its two tables.
pub(super) fn pairs(left: f64, right: f64, keys: &[(Values, Values)], has_filter: bool) -> f64 {
    let counts = keys.iter().map(|&(own, other)| {
        let parent = if own.table_rows < other.table_rows {
            own
        } else {
            other
        };
        (
            parent.table_rows,
            own.most().min(other.most()).max(parent.distinct),
        )
    });
    let share = if has_filter { TEST_SHARE } else { 1.0 };
    (left * right * share / combinations(counts)).max(1.0)
}

/// How many values some columns have together, given each one's table rows
/// and values. Those of one table have no more than it has rows.
fn combinations(columns: impl Iterator<Item = (f64, f64)>) -> f64 {
    let sorted = columns.sorted_by(|a, b| a.0.total_cmp(&b.0));
    let tables = sorted.coalesce(|a, b| match a.0 == b.0 {
        true => Ok((a.0, a.1 * b.1)),
        false => Err((a, b)),
    });
    tables.map(|(rows, values)| values.min(rows)).product()
}

fn position(expr: &Expr, schema: &DFSchema) -> Option<usize> {
    schema.maybe_index_of_column(expr.try_as_col()?)
}
