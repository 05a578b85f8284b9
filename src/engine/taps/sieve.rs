//! Drops rows that a join would drop, as soon as they are read.
//!
//! A hash join reads all of its left side first. The integer keys seen there
//! become a bitmap, which sifts the scans on its right, beneath any other joins
//! and aggregates. The bitmap lets a few extra rows through, and never too few.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::JoinType;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;

use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion_distributed::{BroadcastExec, NetworkBoundaryExt};
use futures::stream::{once, try_unfold};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::keys::{is_integer_key, with_keys};
use super::{Batches, Plan, Tap, TapExec, tap};

/// With more keys than this, the bitmap is too slow to pay.
const MAX_KEYS: usize = 1 << 20;
const BITS_PER_KEY: usize = 64;
const MIN_BITS: usize = 1 << 18;
/// The most batches that go unsifted after one that was not worth sifting.
const MAX_REST: u32 = 64;

pub(super) fn sift_join_inputs(plan: Plan) -> Result<Plan> {
    let rewritten = plan.transform_up(|node| {
        let Some(join) = node
            .downcast_ref::<HashJoinExec>()
            .filter(|join| *join.partition_mode() == PartitionMode::CollectLeft)
        else {
            return Ok(Transformed::no(node));
        };
        let (mut left, mut right) = (Arc::clone(join.left()), Arc::clone(join.right()));
        for (column, other) in integer_keys(join) {
            let (sender, keys) = watch::channel(None);
            left = tap(left, Gather { column, sender });
            let add_sieve = |node, spot| tap(node, Sieve(spot, keys.clone()));
            right = sift(right, Spot::at(other), &add_sieve)?;
        }
        replace_children_if_necessary(node, vec![left, right]).map(Transformed::yes)
    });
    Ok(rewritten?.data)
}

/// The columns on the left and on the right by which `join` drops rows of its right side.
pub(super) fn integer_keys(join: &HashJoinExec) -> Vec<(usize, usize)> {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, RightSemi};
    let can_sift = matches!(
        join.join_type(),
        Inner | Left | LeftSemi | LeftAnti | LeftMark | RightSemi
    ) && join.null_equality() == NullEquality::NullEqualsNothing;
    let keys = join.on().iter().filter(|_| can_sift);
    keys.filter_map(|(own, other)| index(own).zip(index(other)))
        .filter(|(own, _)| is_integer_key(join.left().schema().field(*own).data_type()))
        .collect()
}

fn index(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// Where a sieve stands.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Spot {
    column: usize,
    may_rest: bool,
    /// Whether the network lies between it and its join.
    pub is_far: bool,
}

impl Spot {
    pub fn at(column: usize) -> Self {
        Self {
            column,
            may_rest: true,
            is_far: false,
        }
    }
}

/// Calls `add_sieve` for the deepest nodes that the column of `spot` comes from.
pub(super) fn sift(
    node: Plan,
    spot: Spot,
    add_sieve: &impl Fn(Plan, Spot) -> Plan,
) -> Result<Plan> {
    let sources = sources(&node, spot.column);
    if sources.is_empty() {
        return Ok(add_sieve(node, spot));
    }
    let mut inputs: Vec<_> = node.children().into_iter().cloned().collect();
    for (input, column) in sources {
        let beneath = Spot {
            column,
            // A group that lost only some of its rows could fail a later division.
            may_rest: spot.may_rest && !node.is::<AggregateExec>(),
            is_far: spot.is_far || node.is_network_boundary(),
        };
        inputs[input] = sift(Arc::clone(&inputs[input]), beneath, add_sieve)?;
    }
    replace_children_if_necessary(node, inputs)
}

/// The inputs and their columns where dropping a value drops just the rows of
/// `node` that have it in `column`.
fn sources(node: &Plan, column: usize) -> Vec<(usize, usize)> {
    let only = |column: Option<usize>| column.map(|column| (0, column)).into_iter().collect();
    if node.fetch().is_some() {
        Vec::new()
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        only(Some(
            filter
                .projection()
                .as_ref()
                .map_or(column, |kept| kept[column]),
        ))
    } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        only(index(&projection.expr()[column].expr))
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let groups = aggregate.group_expr();
        let is_plain = groups.is_single() && aggregate.limit_options().is_none();
        only(
            groups
                .expr()
                .get(column)
                .filter(|_| is_plain)
                .and_then(|(key, _)| index(key)),
        )
    } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        join_sources(
            join,
            join.projection.as_ref().map_or(column, |kept| kept[column]),
        )
    } else if node.is::<RepartitionExec>()
        || node.is::<CoalescePartitionsExec>()
        || node.is::<UnionExec>()
        || node.is::<BroadcastExec>()
        || node.is_network_boundary()
        || node.is::<TapExec>()
    {
        (0..node.children().len())
            .map(|input| (input, column))
            .collect()
    } else {
        Vec::new()
    }
}

fn join_sources(join: &HashJoinExec, column: usize) -> Vec<(usize, usize)> {
    use JoinType::{Inner, Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi};
    let left_width = join.left().schema().fields().len();
    let (side, column) = match (join.join_type(), column.checked_sub(left_width)) {
        (RightSemi | RightAnti, _) => (1, column),
        (Inner | Left | LeftSemi | LeftAnti, None) => (0, column),
        (Inner | Right, Some(column)) => (1, column),
        _ => return Vec::new(),
    };
    // A key on the left passes its values on to the right through its own sieve.
    let needs_partner = side == 1 && matches!(join.join_type(), Inner | RightSemi);
    let mut keys = join
        .on()
        .iter()
        .filter(|(_, right)| needs_partner && index(right) == Some(column));
    let partner = keys
        .find_map(|(left, _)| index(left))
        .map(|column| (0, column));
    [(side, column)].into_iter().chain(partner).collect()
}

/// `None` until the left side has been read.
type Keys = watch::Receiver<Option<Arc<Bitmap>>>;

/// One bit for each value of a key's low bits. With no words it passes everything.
#[derive(Debug, Default)]
pub(super) struct Bitmap(Vec<u64>);

impl Bitmap {
    pub fn of(columns: &[ArrayRef]) -> Self {
        let count: usize = columns.iter().map(|column| column.len()).sum();
        if count > MAX_KEYS {
            return Self::default();
        }
        let bits = (count * BITS_PER_KEY).next_power_of_two().max(MIN_BITS);
        let mut words = vec![0; bits / 64];
        for column in columns {
            with_keys!(column, |keys| for &key in keys {
                let bit = key as usize & (bits - 1);
                words[bit / 64] |= 1 << (bit % 64);
            });
        }
        Self(words)
    }

    fn may_hold(&self, column: &ArrayRef) -> BooleanArray {
        let words = self.0.as_slice();
        let last = words.len() - 1;
        let has = |key: usize| (words[(key / 64) & last] >> (key % 64)) & 1 != 0;
        let held = with_keys!(column, |keys| {
            BooleanBuffer::collect_bool(keys.len(), |row| has(keys[row] as usize))
        });
        BooleanArray::new(held, column.nulls().cloned())
    }
}

#[derive(Debug)]
struct Gather {
    column: usize,
    sender: watch::Sender<Option<Arc<Bitmap>>>,
}

impl Tap for Gather {
    fn name(&self) -> &'static str {
        "GatherKeysExec"
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        _: &Arc<TaskContext>,
    ) -> Batches {
        let column = self.column;
        let start = (batches, Vec::new(), self.sender.clone());
        let batches = try_unfold(start, move |(mut batches, mut seen, sender)| async move {
            let Some(batch) = batches.try_next().await? else {
                sender.send_replace(Some(Arc::new(Bitmap::of(&seen))));
                return Ok(None);
            };
            seen.push(Arc::clone(batch.column(column)));
            Ok(Some((batch, (batches, seen, sender))))
        });
        batches.boxed()
    }
}

#[derive(Debug)]
struct Sieve(Spot, Keys);

impl Tap for Sieve {
    fn name(&self) -> &'static str {
        "SieveExec"
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        _: &Arc<TaskContext>,
    ) -> Batches {
        let mut keys = self.1.clone();
        sifted(batches, self.0, async move {
            let ready = keys.wait_for(Option::is_some).await;
            Ok(ready.ok().and_then(|it| it.clone()).unwrap_or_default())
        })
    }
}

/// Reads no batch before it has the bitmap.
pub(super) fn sifted(
    batches: SendableRecordBatchStream,
    Spot {
        column, may_rest, ..
    }: Spot,
    bitmap: impl Future<Output = Result<Arc<Bitmap>>> + Send + 'static,
) -> Batches {
    let sifted = async move {
        let bitmap = bitmap.await?;
        if bitmap.0.is_empty() {
            return Result::<_>::Ok(batches.boxed());
        }
        let mut sifting = Sifting {
            bitmap,
            column,
            may_rest,
            rest: 0,
            next_rest: 1,
        };
        let kept = batches.filter_map(move |batch| {
            std::future::ready(batch.and_then(|batch| sifting.apply(batch)).transpose())
        });
        Ok(kept.boxed())
    };
    once(sifted).try_flatten().boxed()
}

struct Sifting {
    bitmap: Arc<Bitmap>,
    column: usize,
    may_rest: bool,
    /// The batches to let through before trying again.
    rest: u32,
    next_rest: u32,
}

impl Sifting {
    fn apply(&mut self, batch: RecordBatch) -> Result<Option<RecordBatch>> {
        if self.rest > 0 {
            self.rest -= 1;
            return Ok(Some(batch));
        }
        let kept = self.bitmap.may_hold(batch.column(self.column));
        let count = kept.true_count();
        // Copying most of a batch costs more than the rest of it would.
        if self.may_rest && count * 2 > batch.num_rows() {
            (self.rest, self.next_rest) = (self.next_rest, MAX_REST.min(self.next_rest * 2));
            return Ok(Some(batch));
        }
        self.next_rest = 1;
        Ok((count > 0)
            .then(|| filter_record_batch(&batch, &kept))
            .transpose()?)
    }
}
