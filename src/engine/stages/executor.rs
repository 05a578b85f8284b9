//! A worker's engine: the queries that it has tasks of, and the sources that they may read.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion_distributed::{DistributedExt, Worker, WorkerQueryContext};
use parking_lot::{Mutex, RwLock};
use tokio::sync::SetOnce;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

use super::functions::Functions;
use super::task::{Task, Unpacker, ended};
use crate::cluster::{Dialer, Fault, Host, Lease, Links, Peer, Profile, query_of};
use crate::config::SourceConfig;
use crate::engine::{Engine, QueryMemory};
use crate::error::{ErrorKind, Result};
use crate::names;
use crate::storage::{Caches, Root, Site};

type Queries = Mutex<HashMap<Uuid, Weak<Query>>>;

pub struct Executor {
    pub(super) engine: Arc<Engine>,
    pub(super) functions: Arc<Functions>,
    profile: Profile,
    dialer: Arc<Dialer>,
    service: Worker,
    caches: Arc<Caches>,
    /// By folded name.
    sites: RwLock<BTreeMap<String, Site>>,
    queries: Arc<Queries>,
    live: TaskTracker,
}

impl Executor {
    pub fn new(engine: Arc<Engine>, dialer: Arc<Dialer>, threads: usize) -> Arc<Self> {
        let queries = Arc::<Queries>::default();
        let (known, runtime) = (
            Arc::clone(&queries),
            Arc::clone(engine.state().runtime_env()),
        );
        let session = move |mut task: WorkerQueryContext| {
            let query = query_of(&task.headers).and_then(|id| known.lock().get(&id).cloned());
            let config = task.builder.config().take().unwrap_or_default();
            // The library needs a codec, and none of the functions that it has registered.
            let state = query.map(|query| -> SessionState {
                SessionStateBuilder::new()
                    .with_config(config.with_distributed_user_codec(Unpacker(query)))
                    .with_runtime_env(Arc::clone(&runtime))
                    .build()
            });
            std::future::ready(state.ok_or_else(ended))
        };
        Arc::new(Self {
            functions: Functions::new(engine.state()),
            profile: Profile::of_this_process(threads),
            service: Worker::from_session_builder(session),
            caches: Arc::default(),
            sites: RwLock::default(),
            live: TaskTracker::new(),
            engine,
            dialer,
            queries,
        })
    }

    /// Serves `sources` from the next task on. On failure nothing changes.
    pub fn set_sources(&self, sources: &BTreeMap<String, SourceConfig>) -> Result<()> {
        let sites = sources.iter().map(|(name, config)| {
            Ok((
                names::fold(name),
                Site::open(name, config.clone(), &self.caches)?,
            ))
        });
        *self.sites.write() = sites.collect::<Result<_>>()?;
        Ok(())
    }

    pub(super) fn root(&self, source: &str) -> Result<Root> {
        match self.sites.read().get(&names::fold(source)) {
            Some(site) => Ok(site.root()?.1),
            None => Err(ErrorKind::DataRead.error(format!("There is no source {source}"))),
        }
    }

    pub fn query_count(&self) -> usize {
        self.live.len()
    }

    /// Refuses new queries, and resolves once the others have ended.
    pub async fn drain(&self) {
        self.live.close();
        self.live.wait().await;
    }

    fn running(&self) -> impl Iterator<Item = (Uuid, Arc<Query>)> + use<> {
        let queries = self.queries.lock().clone().into_iter();
        queries.filter_map(|(id, query)| Some((id, query.upgrade()?)))
    }

    pub fn fail_largest(&self, reason: &str) {
        let running = self.running().map(|(_, query)| query);
        let running = running.filter(|query| !query.stopped.initialized());
        if let Some(query) = running.max_by_key(|query| query.memory.bytes()) {
            let error = ErrorKind::Resource.error(format!("{reason}. This query was the largest"));
            let _ = query
                .stopped
                .set(Fault::of(error.into(), query.own.address));
        }
    }
}

impl Host for Executor {
    fn profile(&self) -> Profile {
        let shares = self
            .running()
            .map(|(id, it)| (id.as_u128(), it.memory.share()));
        Profile {
            shares: shares.collect(),
            sources: self.sites.read().keys().cloned().collect(),
            is_draining: self.live.is_closed(),
            ..self.profile.clone()
        }
    }

    fn service(&self) -> Worker {
        self.service.clone()
    }

    fn admit(self: Arc<Self>, id: Uuid, own: Peer) -> Option<Lease> {
        let mut queries = self.queries.lock();
        if let Some(query) = queries.get(&id).and_then(Weak::upgrade) {
            return Some(query);
        }
        let tracked = self.live.token();
        if self.live.is_closed() {
            return None;
        }
        let query = Arc::new(Query {
            links: Links::new(&self.dialer, id, Some((own.clone(), self.service()))),
            memory: self.engine.query_memory(),
            executor: Arc::clone(&self),
            tasks: Mutex::default(),
            stopped: Arc::default(),
            _tracked: tracked,
            own,
        });
        queries.retain(|_, query| query.strong_count() > 0);
        queries.insert(id, Arc::downgrade(&query));
        Some(query)
    }
}

/// What one query has on this worker. The library frees a task only some time
/// after its end, so it gets no more than a weak reference to any of this.
pub(super) struct Query {
    pub executor: Arc<Executor>,
    pub own: Peer,
    pub memory: Arc<QueryMemory>,
    pub links: Links,
    pub tasks: Mutex<Vec<Arc<Task>>>,
    pub stopped: Arc<SetOnce<Fault>>,
    _tracked: TaskTrackerToken,
}

impl AsRef<Links> for Query {
    fn as_ref(&self) -> &Links {
        &self.links
    }
}

impl Drop for Query {
    /// Whoever still reads gets an error, and never a short result.
    fn drop(&mut self) {
        let _ = self.stopped.set(Fault::Lost {
            worker: self.own.address,
            cause: "it lost touch with the coordinator".to_owned(),
        });
    }
}
