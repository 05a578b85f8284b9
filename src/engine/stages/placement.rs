//! Which workers run a stage's tasks.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion_distributed::{
    NetworkBoundaryExt, RouteTasksEvent, RouteTasksEventResponse, RouteTasksHandler,
};

use super::{Plan, for_each_scan};
use crate::cluster::Peer;

/// It gives the same answer while a query is planned as when it starts.
#[derive(Clone)]
pub(super) struct Placement {
    pub workers: Arc<[Peer]>,
    /// Where the stages that read no file begin. It differs between queries.
    chance: u64,
}

impl Placement {
    pub fn new(workers: Arc<[Peer]>) -> Self {
        let chance = rand::random();
        Self { workers, chance }
    }

    /// For the stage that a network operator reads.
    pub fn beneath(&self, boundary: &Plan) -> Result<Vec<Peer>> {
        let stage = boundary.as_network_boundary().map(|it| it.input_stage());
        let found = stage.and_then(|it| Some((it.local_plan()?, it.task_count())));
        let (plan, tasks) = found.ok_or_else(|| internal_datafusion_err!("there is no stage"))?;
        self.of(plan, tasks)
    }

    /// Each part of a table goes to the same worker each time, whose cache has it.
    fn of(&self, stage: &Plan, tasks: usize) -> Result<Vec<Peer>> {
        let mut start = self.chance;
        for_each_scan(stage, |scan| {
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            let mut files = scan.file_groups.iter().flat_map(|group| group.iter());
            start = files
                .next()
                .map_or(start, |file| hasher.hash_one(file.path()));
        })?;
        let workers = self.workers.iter().cycle();
        let workers = workers.skip(start as usize % self.workers.len());
        Ok(workers.take(tasks).cloned().collect())
    }
}

impl RouteTasksHandler for Placement {
    fn handle(&self, event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
        let workers = self.of(event.plan, event.task_count);
        Some(workers.map(|it| RouteTasksEventResponse::new(it.iter().map(Peer::url).collect())))
    }
}
