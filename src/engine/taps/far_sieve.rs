//! Sieves whose keys come from another stage, so that the rows which a join
//! would drop never cross the network.
//!
//! Each task that feeds a join's left side offers the keys that it sent. A join
//! reads its right side only after all of its left, so they are there by then.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use bytes::Bytes;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion_distributed::{NetworkBoundaryExt, NetworkBroadcastExec, NetworkShuffleExec};
use futures::future::try_join_all;
use futures::stream::try_unfold;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::keys::with_keys;
use super::sieve::{Bitmap, Spot, integer_keys, sift, sifted};
use super::{Batches, Plan, Portable, Tap, tap};
use crate::cluster::{Links, Peer};

/// With more keys than this, sending them to each task costs more than it saves.
const MAX_KEYS: usize = 1 << 18;
/// The offer of a task that had too many. No list of keys has this length.
const TOO_MANY: &[u8] = &[0];

/// `place` says which workers run the stage beneath a network operator.
pub(in crate::engine) fn sift_across_stages(
    plan: Plan,
    place: impl Fn(&Plan) -> Result<Vec<Peer>>,
) -> Result<Plan> {
    let mut last_id = 0;
    let rewritten = plan.transform_up(|node| {
        let join = node.downcast_ref::<HashJoinExec>();
        let Some((join, feeder)) = join.and_then(|join| Some((join, feeder(join.left())?))) else {
            return Ok(Transformed::no(node));
        };
        let workers = place(feeder)?;
        let (mut left, mut right) = (Arc::clone(join.left()), Arc::clone(join.right()));
        for (column, other) in integer_keys(join) {
            last_id += 1;
            let add_sieve = |node: Plan, spot: Spot| {
                // One in the join's own stage is added there. A small table needs none.
                if !spot.is_far || node.output_partitioning().partition_count() == 1 {
                    return node;
                }
                let (id, workers) = (last_id, workers.clone());
                FarSieve { id, workers, spot }.on(node)
            };
            let sieved = sift(Arc::clone(&right), Spot::at(other), &add_sieve)?;
            if !Arc::ptr_eq(&sieved, &right) {
                let (id, max_keys) = (last_id, MAX_KEYS / workers.len());
                (left, right) = (
                    offering(
                        left,
                        Offer {
                            id,
                            column,
                            max_keys,
                        },
                    )?,
                    sieved,
                );
            }
        }
        replace_children_if_necessary(node, vec![left, right]).map(Transformed::yes)
    });
    Ok(rewritten?.data)
}

/// The network operator through which a join gets every row of a stage.
fn feeder(left: &Plan) -> Option<&Plan> {
    if left.is::<CoalescePartitionsExec>() && left.fetch().is_none() {
        return Some(left.children()[0]).filter(|it| it.is::<NetworkBroadcastExec>());
    }
    left.is::<NetworkShuffleExec>().then_some(left)
}

/// Puts `offer` beneath the operator that deals out the rows of the feeding stage.
fn offering(node: Plan, offer: Offer) -> Result<Plan> {
    let mut input = Arc::clone(node.children()[0]);
    input = match node.is_network_boundary() {
        true => {
            let rows = offer.on(Arc::clone(input.children()[0]));
            replace_children_if_necessary(input, vec![rows])?
        }
        false => offering(input, offer)?,
    };
    replace_children_if_necessary(node, vec![input])
}

fn links_of(task: &TaskContext) -> Result<Arc<Links>> {
    let links = task.session_config().get_extension();
    links.ok_or_else(|| internal_datafusion_err!("a stage has no links"))
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(in crate::engine) struct Offer {
    id: u32,
    column: usize,
    max_keys: usize,
}

impl Offer {
    pub(super) fn on(self, input: Plan) -> Plan {
        let gathered = Gathered {
            keys: Vec::new(),
            open_partitions: input.output_partitioning().partition_count(),
        };
        tap(input, Offering(self, Arc::new(Mutex::new(gathered))))
    }
}

#[derive(Debug)]
struct Offering(Offer, Arc<Mutex<Gathered>>);

#[derive(Debug)]
struct Gathered {
    /// It stops growing once it is past the most that is offered.
    keys: Vec<i64>,
    open_partitions: usize,
}

impl Gathered {
    fn add(&mut self, column: &ArrayRef, max_keys: usize) {
        if self.keys.len() <= max_keys {
            with_keys!(column, |keys| self
                .keys
                .extend(keys.iter().map(|&key| widen(key))));
        }
    }

    /// The offer, once the last partition has ended.
    fn close_partition(&mut self, max_keys: usize) -> Option<Bytes> {
        self.open_partitions -= 1;
        let keys = (self.open_partitions == 0).then(|| std::mem::take(&mut self.keys))?;
        Some(match keys.len() > max_keys {
            true => Bytes::from_static(TOO_MANY),
            false => keys.into_iter().flat_map(i64::to_le_bytes).collect(),
        })
    }
}

fn widen(key: impl Into<i64>) -> i64 {
    key.into()
}

impl Tap for Offering {
    fn name(&self) -> &'static str {
        "OfferKeysExec"
    }

    fn portable(&self) -> Option<Portable> {
        Some(Portable::Offer(self.0))
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        task: &Arc<TaskContext>,
    ) -> Batches {
        let (offer, start) = (self.0, (batches, Arc::clone(&self.1), Arc::clone(task)));
        let batches = try_unfold(start, move |(mut batches, gathered, task)| async move {
            let Some(batch) = batches.try_next().await? else {
                if let Some(keys) = gathered.lock().close_partition(offer.max_keys) {
                    links_of(&task)?.offer(offer.id, keys);
                }
                return Ok(None);
            };
            gathered
                .lock()
                .add(batch.column(offer.column), offer.max_keys);
            Ok(Some((batch, (batches, gathered, task))))
        });
        batches.fuse().boxed()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::engine) struct FarSieve {
    id: u32,
    /// Each has one offer of this id.
    workers: Vec<Peer>,
    spot: Spot,
}

impl FarSieve {
    pub(super) fn on(self, input: Plan) -> Plan {
        tap(input, FarSifting(Arc::new((self, OnceCell::new()))))
    }

    /// Every task gets the same, so that no group loses only some of its rows.
    async fn bitmap(&self, task: &TaskContext) -> Result<Arc<Bitmap>> {
        let links = links_of(task)?;
        let offers = self
            .workers
            .iter()
            .map(|worker| links.take_up(worker, self.id));
        let offers = try_join_all(offers).await?;
        if offers.iter().any(|offer| offer == TOO_MANY) {
            return Ok(Arc::default());
        }
        let keys = offers.iter().flat_map(|offer| offer.as_chunks().0);
        let keys = Int64Array::from_iter_values(keys.map(|&key| i64::from_le_bytes(key)));
        Ok(Arc::new(Bitmap::of(&[Arc::new(keys)])))
    }
}

#[derive(Debug)]
struct FarSifting(Arc<(FarSieve, OnceCell<Arc<Bitmap>>)>);

impl Tap for FarSifting {
    fn name(&self) -> &'static str {
        "FarSieveExec"
    }

    fn portable(&self) -> Option<Portable> {
        Some(Portable::Sieve(self.0.0.clone()))
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        task: &Arc<TaskContext>,
    ) -> Batches {
        let (shared, task) = (Arc::clone(&self.0), Arc::clone(task));
        sifted(batches, self.0.0.spot, async move {
            let (sieve, bitmap) = &*shared;
            bitmap
                .get_or_try_init(|| sieve.bitmap(&task))
                .await
                .cloned()
        })
    }
}
