//! Decides where a query runs, and follows one that runs on workers.

use std::borrow::Cow;
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytesize::ByteSize;
use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::config::SessionConfig;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_distributed::{
    DistributedExec, DistributedExt, NetworkBoundaryExt, RouteTasksEvent, RouteTasksEventResponse,
};
use futures::{StreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use url::Url;
use uuid::Uuid;

use super::functions::Functions;
use super::parcel::{Manner, Packer};
use super::{Plan, connected, for_each_scan, split, task};
use crate::cluster::{Fault, Links, Members, Peer, Profile, Sealed, seal};
use crate::engine::compiled::Compiled;
use crate::engine::{Run, planner, taps};
use crate::names;

/// A scan gets another partition for each this much of `cluster.min_scan_bytes`.
const PARTITIONS_PER_MIN_SCAN: u64 = 8;

pub(in crate::engine) struct Coordinator {
    members: Arc<Members>,
    functions: Arc<Functions>,
    min_scan_bytes: u64,
}

/// The workers that one statement has lost, and does not use again.
#[derive(Debug, Default)]
pub struct Losses {
    workers: Mutex<Vec<SocketAddr>>,
    is_fresh: AtomicBool,
}

impl Losses {
    /// Whether one was lost since the last call, so that a new attempt may succeed.
    pub fn take_fresh(&self) -> bool {
        self.is_fresh.swap(false, Relaxed)
    }
}

impl Coordinator {
    pub fn new(members: Arc<Members>, state: &SessionState, min_scan_bytes: ByteSize) -> Self {
        Self {
            members,
            functions: Functions::new(state),
            min_scan_bytes: min_scan_bytes.as_u64(),
        }
    }

    /// Fails with the reason for which the query stays here.
    pub async fn stage(
        &self,
        compiled: &Compiled,
        run: &Run,
        is_analyzed: bool,
    ) -> Result<Staged, Cow<'static, str>> {
        if compiled.is_constant() || (compiled.is_small() && self.min_scan_bytes > 0) {
            return Err("it reads few rows".into());
        }
        let staged = Box::pin(self.plan(compiled, run, is_analyzed)).await;
        staged.map_err(|error| match error {
            DataFusionError::NotImplemented(reason) => reason.into(),
            other => {
                tracing::debug!(error = %other, "cannot distribute a query");
                "the library cannot split or encode its plan".into()
            }
        })
    }

    async fn plan(&self, compiled: &Compiled, run: &Run, is_analyzed: bool) -> Result<Staged> {
        if compiled.has_subquery()? {
            return not_impl_err!("the library cannot share a scalar subquery's value");
        }
        let workers = self.workers_for(compiled, &run.losses)?;
        let threads = workers.iter().map(|(_, profile)| profile.threads).min();
        let partition_bytes = (self.min_scan_bytes / PARTITIONS_PER_MIN_SCAN).max(1) as usize;
        let state =
            compiled.state_for_workers(workers.len(), threads.unwrap_or(1), partition_bytes);
        let operators = compiled.bare_operators(&state).await?;
        if scanned_bytes(&operators)? < self.min_scan_bytes {
            return not_impl_err!("its files are smaller than cluster.min_scan_bytes");
        }
        let workers = workers.into_iter().map(|(peer, _)| peer).collect_vec();
        let links = Links::new(&self.members.dialer, Uuid::new_v4(), None);
        let manner = Manner {
            batch_rows: state.config().batch_size() as u64,
            spills_early: compiled.is_spilling(),
            is_analyzed,
        };
        let functions = Arc::clone(&self.functions);
        let urls = workers.iter().map(Peer::url).collect_vec();
        let config = connected(state.config().clone(), &links)?
            .with_distributed_max_tasks_per_stage(workers.len())?
            .with_distributed_file_scan_config_bytes_per_partition(partition_bytes)?
            .with_distributed_user_codec(Packer { functions, manner })
            .with_distributed_route_tasks_handler(move |event: RouteTasksEvent| {
                Some(route(&event, &urls))
            });
        let head = split::into_stages(operators, &config, &self.functions).await?;
        Ok(Staged {
            head: equip_head(head, &state, run)?,
            members: Arc::clone(&self.members),
            workers,
            config,
            links,
        })
    }

    fn workers_for(&self, compiled: &Compiled, losses: &Losses) -> Result<Vec<(Peer, Profile)>> {
        let lost = losses.workers.lock().clone();
        let ready = self.members.ready();
        let mut workers = ready
            .filter(|(peer, _)| !lost.contains(&peer.address))
            .collect_vec();
        if workers.is_empty() {
            return not_impl_err!("no worker is up");
        }
        for source in compiled.sources()? {
            workers.retain(|(_, profile)| profile.sources.contains(&names::fold(&source)));
            if workers.is_empty() {
                return not_impl_err!("no worker has the source {source}");
            }
        }
        Ok(workers)
    }
}

fn scanned_bytes(operators: &Plan) -> Result<u64> {
    let mut bytes = 0;
    for_each_scan(operators, |scan| {
        let files = scan.file_groups.iter().flat_map(|group| group.iter());
        bytes += files.map(|file| file.effective_size()).sum::<u64>();
    })?;
    Ok(bytes)
}

/// Each part of a table goes to the same worker each time, whose cache has it.
fn route(event: &RouteTasksEvent, workers: &[Url]) -> Result<RouteTasksEventResponse> {
    let mut start = None;
    for_each_scan(event.plan, |scan| {
        let file = scan
            .file_groups
            .iter()
            .flat_map(|group| group.iter())
            .next();
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        start = file.map(|file| hasher.hash_one(file.path()));
    })?;
    let start = start.unwrap_or_else(rand::random) as usize % workers.len();
    let urls = workers.iter().cycle().skip(start).take(event.task_count);
    Ok(RouteTasksEventResponse::new(urls.cloned().collect()))
}

/// Adds our taps to the coordinator's own stage, and to none beneath it.
fn equip_head(head: Plan, state: &SessionState, run: &Run) -> Result<Plan> {
    let head = head.transform_down(|node| {
        Ok(match node.is_network_boundary() {
            true => Transformed::new(seal(node), true, TreeNodeRecursion::Jump),
            false => Transformed::no(node),
        })
    });
    let head = taps::equip(head?.data, Some(&planner::rules(state)))?;
    let head = taps::hold_scans(taps::guard_broadcasts(head)?, &run.held)?;
    let head = head.transform_up(|node| {
        Ok(match node.downcast_ref::<Sealed>() {
            Some(sealed) => Transformed::yes(Arc::clone(&sealed.content)),
            None => Transformed::no(node),
        })
    });
    Ok(head?.data)
}

/// A query that is ready to run on workers, once.
pub(in crate::engine) struct Staged {
    head: Plan,
    workers: Vec<Peer>,
    members: Arc<Members>,
    config: SessionConfig,
    links: Links,
}

impl Staged {
    pub fn start(&self, compiled: &Compiled, run: &Run) -> Result<SendableRecordBatchStream> {
        metrics::counter!("distributed_queries_total").increment(1);
        // With metrics, each task's call stays open both ways until the query ends.
        let root = DistributedExec::new(Arc::clone(&self.head)).with_metrics_collection(true);
        let batches = compiled.run_with(self.config.clone(), Arc::new(root), &run.memory)?;
        let schema = batches.schema();
        let batches = stream::try_unfold(
            (batches, self.links.clone()),
            |(mut batches, links)| async move {
                let next = tokio::select! {
                    biased;
                    next = batches.next() => next.transpose()?,
                    fault = links.broken() => return Err(fault.into()),
                };
                Ok(next.map(|batch| (batch, (batches, links))))
            },
        );
        let (members, losses) = (Arc::clone(&self.members), Arc::clone(&run.losses));
        let batches =
            batches.map(move |batch| batch.map_err(|error| explain(error, &members, &losses)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    /// The plan, and after an analyzed run, what each task measured.
    pub fn describe(&self) -> String {
        let mut text = format!(
            "Runs on the workers {}\n{}",
            self.workers.iter().join(", "),
            displayable(&*self.head).indent(false)
        );
        let mut reports = self.links.take_reports();
        reports.sort_by_key(|report| (report.task.stage_id, report.task.task_number));
        for report in reports {
            let (stage, number) = (report.task.stage_id, report.task.task_number);
            let measured = task::analysis(&report.metrics).unwrap_or("It was not needed\n");
            let _ = write!(
                text,
                "\nStage {stage}, task {number}, on {}\n{measured}",
                report.worker
            );
        }
        text
    }
}

/// Gives a worker's error back its kind, and notes a worker that was lost.
fn explain(error: DataFusionError, members: &Members, losses: &Losses) -> DataFusionError {
    let fault = Fault::within(&error);
    if let Some(Fault::Lost { worker, cause }) = &fault {
        metrics::counter!("workers_lost_total").increment(1);
        members.suspect(*worker, cause);
        losses.workers.lock().push(*worker);
        losses.is_fresh.store(true, Relaxed);
    }
    fault.map_or(error, Fault::unpack)
}
