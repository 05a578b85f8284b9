//! One query's connections from one node to the workers.
//!
//! No two queries share a connection, so a stalled or cancelled one cannot
//! disturb another, and closing them tells each worker that the query is over.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::internal_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, MaybeEncoded, ProducerHead, SetPlanRequest, TaskKey, Worker,
    WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use hyper::HeaderMap;
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use url::Url;
use uuid::Uuid;

use super::dialer::get;
use super::{Dialer, Fault, OFFER_PATH, Peer, QUERY_HEADER, WORKER_HEADER, seal};

/// The library forgets a task that nobody has asked about for ten minutes,
/// which one at the end of a long query may have to wait.
const REMIND_EVERY: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Links(Arc<Shared>);

struct Shared {
    dialer: Arc<Dialer>,
    query: Uuid,
    /// On a worker, itself: batches between its own tasks need no socket.
    own: Option<(Peer, Worker)>,
    channels: Mutex<HashMap<Peer, BoxCloneSyncChannel>>,
    offers: Mutex<HashMap<u32, Arc<SetOnce<Bytes>>>>,
    broken: SetOnce<Fault>,
    reports: Mutex<Vec<Report>>,
}

/// What a worker measured of a task that has ended.
pub struct Report {
    pub task: TaskKey,
    pub worker: SocketAddr,
    pub metrics: Vec<MetricsSet>,
}

impl Links {
    pub fn new(dialer: &Arc<Dialer>, query: Uuid, own: Option<(Peer, Worker)>) -> Self {
        Self(Arc::new(Shared {
            dialer: Arc::clone(dialer),
            query,
            own,
            channels: Mutex::default(),
            offers: Mutex::default(),
            broken: SetOnce::new(),
            reports: Mutex::default(),
        }))
    }

    /// Resolves once a worker has refused a task, or has gone. The library
    /// would say so only after the last row.
    pub async fn broken(&self) -> Fault {
        self.0.broken.wait().await.clone()
    }

    pub fn take_reports(&self) -> Vec<Report> {
        std::mem::take(&mut self.0.reports.lock())
    }

    /// Leaves a few bytes on this worker for the query's other tasks.
    pub fn offer(&self, id: u32, bytes: Bytes) {
        let _ = self.slot(id).set(bytes);
    }

    pub(super) fn slot(&self, id: u32) -> Arc<SetOnce<Bytes>> {
        Arc::clone(self.0.offers.lock().entry(id).or_default())
    }

    /// Waits until `worker` has made the offer.
    pub async fn take_up(&self, worker: &Peer, id: u32) -> Result<Bytes> {
        if self.0.own.as_ref().is_some_and(|own| own.0 == *worker) {
            return Ok(self.slot(id).wait().await.clone());
        }
        let offer = get(self.channel(worker), &format!("{OFFER_PATH}{id}")).await;
        let worker = worker.address;
        Ok(offer.map_err(|cause| Fault::Lost { worker, cause })?)
    }

    fn client(&self, peer: &Peer) -> Box<dyn WorkerChannel> {
        create_worker_client(self.channel(peer))
    }

    fn channel(&self, peer: &Peer) -> BoxCloneSyncChannel {
        let mut channels = self.0.channels.lock();
        let channel = channels.entry(peer.clone()).or_insert_with(|| {
            let mut headers = HeaderMap::new();
            for (name, value) in [
                (QUERY_HEADER, self.0.query.to_string()),
                (WORKER_HEADER, peer.url().into()),
            ] {
                headers.insert(name, value.try_into().expect("both are ASCII"));
            }
            self.0.dialer.channel(peer, headers)
        });
        channel.clone()
    }
}

#[async_trait]
impl ChannelResolver for Links {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let peer = Peer::from_url(url);
        Ok(Box::new(Link {
            links: self.clone(),
            peer: peer.ok_or_else(|| internal_datafusion_err!("{url} is no worker's URL"))?,
        }))
    }
}

#[derive(Clone)]
struct Link {
    links: Links,
    peer: Peer,
}

impl Link {
    fn blame(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let worker = self.peer.address;
        move |error| Fault::of_call(&error, worker).into()
    }

    fn break_off(&self, error: DataFusionError) -> DataFusionError {
        let fault = Fault::of_call(&error, self.peer.address);
        let _ = self.links.0.broken.set(fault.clone());
        fault.into()
    }

    /// Offers the task again, with no plan. The worker refuses, and keeps the first.
    async fn keep_reminding(self, task_key: TaskKey, task: Arc<TaskContext>) {
        loop {
            tokio::time::sleep(REMIND_EVERY).await;
            let reminder = SetPlanRequest {
                task_key,
                task_count: 0,
                plan: MaybeEncoded::Encoded(Vec::new()),
                work_unit_feed_declarations: Vec::new(),
                target_worker_url: self.peer.url(),
                query_start_time_ns: 0,
            };
            let (nothing, unused) = (stream::empty().boxed(), ExecutionPlanMetricsSet::new());
            let mut client = self.links.client(&self.peer);
            let _ = client
                .coordinator_channel(HeaderMap::new(), reminder, nothing, unused, &task)
                .await;
        }
    }
}

#[async_trait]
impl WorkerChannel for Link {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        mut request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        task: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        // The library's own codec would send each function by its name alone.
        if let MaybeEncoded::Decoded(plan) = &mut request.plan {
            *plan = seal(Arc::clone(plan));
        }
        let (key, this) = (request.task_key, self.clone());
        let mut client = self.links.client(&self.peer);
        let replies = client.coordinator_channel(headers, request, messages, metrics, task);
        let replies = replies.await.map_err(|error| self.break_off(error))?;
        let replies = replies.map(move |reply| {
            if let Ok(WorkerToCoordinatorMsg::TaskMetrics(measured)) = &reply {
                this.links.0.reports.lock().push(Report {
                    task: key,
                    worker: this.peer.address,
                    metrics: measured.pre_order_plan_metrics.clone(),
                });
            }
            reply.map_err(|error| this.break_off(error))
        });
        let reminders = self.clone().keep_reminding(key, Arc::clone(task));
        Ok(replies.take_until(reminders).boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        task: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let own = self.links.0.own.as_ref().filter(|own| own.0 == self.peer);
        let mut streams = Vec::new();
        // Partitions that shared a call would share its buffer. One that a merge
        // is not reading yet could fill it, and starve the one that it waits for.
        for partition in request.target_partition_start..request.target_partition_end {
            let request = ExecuteTaskRequest {
                task_key: request.task_key,
                target_partition_start: partition,
                target_partition_end: partition + 1,
                // The sealed plan has its own.
                producer_head: ProducerHead::None,
            };
            let opened = match own {
                Some((_, worker)) => (worker.execute_task(request).await)
                    .map(|(streams, _)| streams.into_iter().map(StreamExt::boxed).collect()),
                None => {
                    let mut client = self.links.client(&self.peer);
                    (client.execute_task(headers.clone(), request, metrics.clone(), task)).await
                }
            };
            let opened = opened.map_err(self.blame())?.into_iter();
            streams.extend(opened.map(|stream| stream.map_err(self.blame()).boxed()));
        }
        Ok(streams)
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.links.client(&self.peer).get_worker_info(request).await
    }
}
