//! A run of inner joins as tables and conditions, which can be joined in any
//! order. The pair with the smallest result goes first, again and again.

use std::collections::HashSet;

use datafusion::common::NullEquality;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};
use itertools::Itertools;

use super::estimate::{Values, pairs};
use super::{JoinRows, Part};

/// A set of the graph's tables, one bit for each.
type Tables = u32;

pub(super) struct Graph<'a> {
    parts: Vec<(Tables, Part)>,
    /// Lists of expressions that must all be equal, each on a table of its own.
    classes: Vec<Vec<Key>>,
    filters: Vec<(Tables, Expr)>,
    /// Semi and anti joins that stood above the inner ones, innermost first.
    tests: Vec<&'a Join>,
    /// The topmost inner join.
    top: &'a Join,
}

struct Key {
    table: Tables,
    expr: Expr,
    values: Values,
}

/// What a tree of joins is made of.
#[derive(Default)]
struct Pieces<'a> {
    tables: Vec<&'a LogicalPlan>,
    joins: Vec<&'a Join>,
}

impl<'a> Pieces<'a> {
    fn add(&mut self, join: &'a Join) {
        self.joins.push(join);
        for input in [&join.left, &join.right] {
            let has_room = self.joins.len() + 1 < Tables::BITS as usize;
            match join_beneath(input).filter(|join| has_room && is_inner(join)) {
                Some(join) => self.add(join),
                None => self.tables.push(input),
            }
        }
    }

    /// The projections that were skipped may have hidden columns of one name.
    fn has_namesakes(&self) -> bool {
        let (mut qualified, mut bare) = (HashSet::new(), HashSet::new());
        let mut columns = self.tables.iter().flat_map(|table| table.schema().iter());
        let repeats = columns.any(|(table, field)| match table {
            Some(table) => !qualified.insert((table, field.name())),
            None => !bare.insert(field.name()),
        });
        repeats || qualified.iter().any(|(_, name)| bare.contains(name))
    }
}

fn is_inner(join: &Join) -> bool {
    join.join_type == JoinType::Inner
        && (join.null_equality == NullEquality::NullEqualsNothing || join.on.is_empty())
}

/// Looks through the projections that only pick columns.
fn join_beneath(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Join(join) => Some(join),
        LogicalPlan::Projection(picks) if picks.expr.iter().all(|it| it.try_as_col().is_some()) => {
            join_beneath(&picks.input)
        }
        _ => None,
    }
}

impl<'a> Graph<'a> {
    /// `None` unless `top` is an inner join, or tests the rows of one.
    pub(super) fn of(mut top: &'a Join, rows: &mut JoinRows) -> Result<Option<Self>> {
        let mut tests = Vec::new();
        while matches!(top.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
            && let Some(beneath) = join_beneath(&top.left)
        {
            tests.insert(0, std::mem::replace(&mut top, beneath));
        }
        if !is_inner(top) {
            return Ok(None);
        }
        let mut pieces = Pieces::default();
        pieces.add(top);
        let table_count = pieces.tables.len();
        pieces.tables.extend(tests.iter().map(|test| &*test.right));
        if pieces.has_namesakes() {
            return Ok(None);
        }
        let parts = pieces.tables[..table_count].iter().enumerate();
        let parts = parts.map(|(bit, &table)| Ok((1 << bit, Part::arranged(table.clone(), rows)?)));
        let mut graph = Self {
            parts: parts.collect::<Result<_>>()?,
            classes: Vec::new(),
            filters: Vec::new(),
            tests,
            top,
        };
        for join in pieces.joins {
            for (left, right) in &join.on {
                graph.add_equality(left, right);
            }
            for condition in join.filter.iter().flat_map(split_conjunction) {
                graph.add_filter(condition.clone());
            }
        }
        Ok(Some(graph))
    }

    fn tables_of(&self, expr: &Expr) -> Tables {
        let columns = expr.column_refs();
        let used = self.parts.iter().filter(|(_, part)| {
            columns
                .iter()
                .any(|column| part.plan.schema().has_column(column))
        });
        used.fold(0, |all, (tables, _)| all | tables)
    }

    fn add_filter(&mut self, condition: Expr) {
        self.filters.push((self.tables_of(&condition), condition));
    }

    fn key(&self, expr: &Expr) -> Key {
        let table = self.tables_of(expr);
        let part = self
            .parts
            .iter()
            .find(|(own, _)| own & table != 0)
            .unwrap_or(&self.parts[0]);
        let values = part.1.estimate.values(expr, part.1.plan.schema());
        Key {
            table,
            expr: expr.clone(),
            values,
        }
    }

    /// `a = b` and `b = c` make one class, so that `a` can be joined to `c`.
    fn add_equality(&mut self, left: &Expr, right: &Expr) {
        let pair = vec![self.key(left), self.key(right)];
        let is_in_pair = |key: &Key| key.expr == *left || key.expr == *right;
        let is_linked = |class: &Vec<Key>| class.iter().any(is_in_pair);
        let linked = self
            .classes
            .iter()
            .filter(|class| is_linked(class))
            .flatten();
        let mut tables = linked
            .filter(|key| !is_in_pair(key))
            .chain(&pair)
            .map(|key| key.table);
        if !(tables.clone().all(Tables::is_power_of_two) && tables.all_unique()) {
            return self.classes.push(pair);
        }
        let linked = self
            .classes
            .extract_if(.., |class| is_linked(class))
            .flatten();
        let class = linked.filter(|key| !is_in_pair(key)).chain(pair).collect();
        self.classes.push(class);
    }

    /// Of equal keys, the one from the largest table is the best to filter by.
    fn keys(&self, left: Tables, right: Tables) -> impl Iterator<Item = (&Key, &Key)> {
        fn best(class: &[Key], tables: Tables) -> Option<&Key> {
            let within = class
                .iter()
                .filter(|key| key.table != 0 && key.table & !tables == 0);
            within.max_by(|a, b| a.values.table_rows.total_cmp(&b.values.table_rows))
        }
        let classes = self.classes.iter();
        classes.filter_map(move |class| best(class, left).zip(best(class, right)))
    }

    /// Joins without a key come last, since they compare every pair of rows.
    fn cost(&self, [left, right]: [usize; 2]) -> (bool, f64) {
        let ((own, left), (other, right)) = (&self.parts[left], &self.parts[right]);
        let keys = self
            .keys(*own, *other)
            .map(|(a, b)| (a.values, b.values))
            .collect_vec();
        let has_filter = self
            .filters
            .iter()
            .any(|(used, _)| used & !(own | other) == 0);
        let rows = pairs(left.estimate.rows, right.estimate.rows, &keys, has_filter);
        (keys.is_empty(), rows)
    }

    pub(super) fn join_all(mut self, rows: &mut JoinRows) -> Result<Part> {
        let mut late = Vec::new();
        for test in std::mem::take(&mut self.tests) {
            let other = Part::arranged(LogicalPlan::clone(&test.right), rows)?;
            match self.table_to_test_early(test, &other) {
                Some(position) => {
                    let (table, part) = self.parts.remove(position);
                    self.parts
                        .insert(position, (table, Part::join(part, other, test, rows)?));
                }
                None => late.push((test, other)),
            }
        }
        while let Some(pair) = self.cheapest_pair() {
            self.join_pair(pair, rows)?;
        }
        let (_, joined) = self.parts.swap_remove(0);
        late.into_iter().try_fold(joined, |joined, (test, other)| {
            Part::join(joined, other, test, rows)
        })
    }

    /// A test of one table goes before the joins, unless its other side is the
    /// larger one: that is cheaper to read once the joins have left few keys.
    fn table_to_test_early(&self, test: &Join, other: &Part) -> Option<usize> {
        let exprs = test.on.iter().map(|(left, _)| left).chain(&test.filter);
        let used = exprs.fold(0, |all, expr| all | self.tables_of(expr));
        let position = self.parts.iter().position(|(table, _)| *table == used)?;
        let is_worth_it = !test.on.is_empty()
            && other.estimate.rows <= self.parts[position].1.estimate.rows
            && test.join_type == JoinType::LeftSemi;
        is_worth_it.then_some(position)
    }

    fn cheapest_pair(&self) -> Option<[usize; 2]> {
        let pairs = (0..self.parts.len())
            .array_combinations()
            .map(|pair| (self.cost(pair), pair));
        let cheapest = pairs.min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        cheapest.map(|(_, pair)| pair)
    }

    fn join_pair(&mut self, [first, second]: [usize; 2], rows: &mut JoinRows) -> Result<()> {
        let ((other, right), (own, left)) = (self.parts.remove(second), self.parts.remove(first));
        let both = own | other;
        let on = self
            .keys(own, other)
            .map(|(a, b)| (a.expr.clone(), b.expr.clone()))
            .collect_vec();
        let is_complete = |class: &mut Vec<Key>| class.iter().all(|key| key.table & !both == 0);
        // An equality whose sides each use several tables may not have been a key.
        let is_key =
            |key: &Key| key.table != 0 && (key.table & !own == 0 || key.table & !other == 0);
        let leftovers = self
            .classes
            .extract_if(.., is_complete)
            .filter_map(|class| {
                let [a, b] = <[Key; 2]>::try_from(class).ok()?;
                let was_key =
                    is_key(&a) && is_key(&b) && (a.table & own == 0) != (b.table & own == 0);
                (!was_key).then(|| a.expr.eq(b.expr))
            });
        let filters = self.filters.extract_if(.., |(used, _)| *used & !both == 0);
        let like = Join {
            on,
            filter: conjunction(leftovers.chain(filters.map(|(_, filter)| filter))),
            null_equality: NullEquality::NullEqualsNothing,
            ..self.top.clone()
        };
        self.parts
            .push((both, Part::join(left, right, &like, rows)?));
        Ok(())
    }
}
