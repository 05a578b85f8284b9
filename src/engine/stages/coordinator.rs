//! Decides where a query runs, and follows one that runs on workers.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use bytesize::ByteSize;
use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::config::SessionConfig;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_distributed::{DistributedExec, DistributedExt, NetworkBoundaryExt};
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::attempts::Attempts;
use super::functions::Functions;
use super::parcel::{Manner, Packer};
use super::placement::Placement;
use super::{Plan, connected, fidelity, for_each_scan, split, task};
use crate::cluster::{Fault, Links, Members, Peer, Profile, Sealed, seal};
use crate::engine::compiled::Compiled;
use crate::engine::{Run, planner, taps};
use crate::error::ErrorKind;
use crate::names;

/// A scan gets another partition for each this much of `cluster.min_scan_bytes`.
const PARTITIONS_PER_MIN_SCAN: u64 = 8;

pub(in crate::engine) struct Coordinator {
    members: Arc<Members>,
    functions: Arc<Functions>,
    min_scan_bytes: u64,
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
        let workers = self.workers_for(compiled, &run.attempts)?;
        let threads = workers.iter().map(|(_, profile)| profile.threads).min();
        let partition_bytes = (self.min_scan_bytes / PARTITIONS_PER_MIN_SCAN).max(1) as usize;
        let broadcasts =
            !run.attempts.shuns_broadcasts() && compiled.favours_broadcasts(workers.len())?;
        let state = compiled.state_for_workers(threads.unwrap_or(1), partition_bytes, broadcasts);
        let operators = compiled.bare_operators(&state).await?;
        if scanned_bytes(&operators)? < self.min_scan_bytes {
            return not_impl_err!("its files are smaller than cluster.min_scan_bytes");
        }
        let placement = Placement::new(workers.into_iter().map(|(peer, _)| peer).collect());
        let links = Links::new(
            &self.members.dialer,
            run.attempts.begin(&self.members),
            None,
        );
        let manner = Manner {
            batch_rows: state.config().batch_size() as u64,
            spills_early: compiled.is_spilling(),
            is_analyzed,
        };
        let functions = Arc::clone(&self.functions);
        let config = connected(state.config().clone(), &links)?
            .with_distributed_max_tasks_per_stage(placement.workers.len())?
            .with_distributed_file_scan_config_bytes_per_partition(partition_bytes)?
            .with_distributed_user_codec(Packer { functions, manner })
            .with_distributed_route_tasks_handler(placement.clone());
        let mut head = split::into_stages(operators, &config, state.runtime_env()).await?;
        if planner::rules(&state).join_sieves {
            head = taps::sift_across_stages(head, |boundary| placement.beneath(boundary))?;
        }
        fidelity::check_stages(&head, &self.functions)?;
        Ok(Staged {
            head: equip_head(head, &state, run)?,
            members: Arc::clone(&self.members),
            workers: placement.workers,
            config,
            links,
            broadcasts,
        })
    }

    fn workers_for(
        &self,
        compiled: &Compiled,
        attempts: &Attempts,
    ) -> Result<Vec<(Peer, Profile)>> {
        let ready = self.members.ready();
        let mut workers = ready
            .filter(|(peer, _)| !attempts.has_lost(peer.address))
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
    workers: Arc<[Peer]>,
    members: Arc<Members>,
    config: SessionConfig,
    links: Links,
    broadcasts: bool,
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
        let broadcasts = self.broadcasts;
        let (members, attempts) = (Arc::clone(&self.members), Arc::clone(&run.attempts));
        let batches = batches.map(move |batch| {
            batch.map_err(|error| learn_from(error, broadcasts, &members, &attempts))
        });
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

/// Gives a worker's error back its kind, and notes what the next attempt should avoid.
fn learn_from(
    error: DataFusionError,
    broadcasts: bool,
    members: &Members,
    attempts: &Attempts,
) -> DataFusionError {
    let fault = Fault::within(&error);
    match &fault {
        Some(Fault::Lost { worker, cause }) => {
            metrics::counter!("workers_lost_total").increment(1);
            members.suspect(*worker, cause);
            attempts.lose(*worker);
        }
        // Not as the engine's own error, at which it would go straight to spilling.
        Some(Fault::OutOfMemory(message)) if broadcasts => {
            attempts.shun_broadcasts();
            return ErrorKind::Resource.error(message).into();
        }
        _ => {}
    }
    fault.map_or(error, Fault::unpack)
}
