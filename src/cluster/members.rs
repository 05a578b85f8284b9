//! The coordinator's list of workers, kept true by DNS and by health checks.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use datafusion_distributed::grpc::BoxCloneSyncChannel;
use hyper::HeaderMap;
use itertools::Itertools;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::dialer::{PINGS_PER_TIMEOUT, get};
use super::{Dialer, Peer, Profile, STATUS_PATH};
use crate::config::WorkerName;

/// How long a starting coordinator waits to hear from its workers.
const FIRST_CHECK: Duration = Duration::from_millis(500);

#[derive(Debug, Clone)]
pub struct Member {
    pub peer: Peer,
    /// Or why it cannot be used.
    pub health: Result<Profile, String>,
}

#[derive(Default)]
struct Roll {
    /// `None` until the first check has ended.
    peers: BTreeMap<Peer, Option<Result<Profile, String>>>,
    names_tried: usize,
}

pub struct Members {
    pub dialer: Arc<Dialer>,
    roll: watch::Sender<Roll>,
}

impl Members {
    /// Follows `names` until the runtime ends.
    pub async fn start(names: &[WorkerName], dialer: Arc<Dialer>) -> Arc<Self> {
        let roll = watch::Sender::default();
        let this = Arc::new(Self { dialer, roll });
        let names = names.iter().unique().collect_vec();
        for name in &names {
            tokio::spawn(Arc::clone(&this).follow(WorkerName::clone(name)));
        }
        let mut roll = this.roll.subscribe();
        let has_heard = |roll: &Roll| {
            roll.names_tried == names.len() && roll.peers.values().all(Option::is_some)
        };
        let _ = timeout(FIRST_CHECK, roll.wait_for(has_heard)).await;
        this
    }

    /// By address, and each process once.
    pub fn all(&self) -> Vec<Member> {
        let roll = self.roll.borrow();
        let members = roll.peers.iter().map(|(peer, health)| Member {
            peer: peer.clone(),
            health: (health.clone()).unwrap_or_else(|| Err("it has not answered yet".to_owned())),
        });
        let process = |it: &Member| {
            it.health
                .as_ref()
                .map(|it| it.id)
                .map_err(|_| it.peer.address)
        };
        members.unique_by(process).collect()
    }

    /// Those that take new queries.
    pub fn ready(&self) -> impl Iterator<Item = (Peer, Profile)> + use<> {
        let members = self.all().into_iter();
        members.filter_map(|it| Some((it.peer, it.health.ok().filter(|it| !it.is_draining)?)))
    }

    /// The largest part of any worker's memory that `query` held at the last health check.
    pub fn largest_share(&self, query: Uuid) -> f64 {
        let roll = self.roll.borrow();
        let profiles = roll.peers.values().flatten().flatten();
        let shares = profiles.flat_map(|profile| &profile.shares);
        let own = shares.filter(|(id, _)| *id == query.as_u128());
        own.map(|(_, share)| *share).fold(0.0, f64::max)
    }

    /// Keeps queries off a worker until its next good health check.
    pub fn suspect(&self, worker: SocketAddr, cause: &str) {
        let peers = self.roll.borrow().peers.keys().cloned().collect_vec();
        for peer in peers.iter().filter(|peer| peer.address == worker) {
            self.record(peer, Err(cause.to_owned()));
        }
    }

    fn pause(&self) -> Duration {
        self.dialer.timeout / PINGS_PER_TIMEOUT
    }

    /// Checks on each address that `name` has. While DNS fails, those that it had stay.
    async fn follow(self: Arc<Self>, name: WorkerName) {
        let mut checks = HashMap::<Peer, AbortOnDropHandle<()>>::new();
        let (mut is_first, mut did_resolve) = (true, true);
        loop {
            let found = tokio::net::lookup_host((&name.host[..], name.port)).await;
            if let (true, Err(error)) = (did_resolve, &found) {
                tracing::warn!(name = name.host, %error, "cannot look up the workers");
            }
            did_resolve = found.is_ok();
            if let Ok(addresses) = found {
                let tls_name = self.dialer.has_tls().then(|| name.host.clone());
                let peers = addresses.map(|address| Peer {
                    address,
                    tls_name: tls_name.clone(),
                });
                self.check_only(&peers.collect_vec(), &mut checks);
            }
            if std::mem::take(&mut is_first) {
                self.roll.send_modify(|roll| roll.names_tried += 1);
            }
            sleep(self.pause()).await;
        }
    }

    fn check_only(
        self: &Arc<Self>,
        peers: &[Peer],
        checks: &mut HashMap<Peer, AbortOnDropHandle<()>>,
    ) {
        self.roll.send_modify(|roll| {
            for (gone, _) in checks.extract_if(|peer, _| !peers.contains(peer)) {
                tracing::info!(worker = %gone, "a worker has left DNS");
                roll.peers.remove(&gone);
            }
            for peer in peers {
                roll.peers.entry(peer.clone()).or_default();
            }
        });
        for peer in peers {
            let check = || tokio::spawn(Arc::clone(self).keep_checking(peer.clone()));
            checks
                .entry(peer.clone())
                .or_insert_with(|| AbortOnDropHandle::new(check()));
        }
    }

    async fn keep_checking(self: Arc<Self>, peer: Peer) {
        let channel = self.dialer.channel(&peer, HeaderMap::new());
        loop {
            let limit = self.dialer.timeout;
            let answer = timeout(limit, ask(channel.clone())).await;
            let silence = |_| Err(format!("it gave no answer in {limit:?}"));
            self.record(&peer, answer.unwrap_or_else(silence));
            sleep(self.pause()).await;
        }
    }

    fn record(&self, peer: &Peer, health: Result<Profile, String>) {
        self.roll.send_modify(|roll| {
            let Some(known) = roll.peers.get_mut(peer) else {
                return;
            };
            if known.as_ref().map(Result::is_ok) != Some(health.is_ok()) {
                match &health {
                    Ok(_) => tracing::info!(worker = %peer, "a worker is up"),
                    Err(cause) => tracing::warn!(worker = %peer, cause, "a worker is down"),
                }
            }
            *known = Some(health);
        });
    }
}

async fn ask(channel: BoxCloneSyncChannel) -> Result<Profile, String> {
    let profile = get(channel, STATUS_PATH).await?;
    serde_json::from_slice(&profile).map_err(|error| error.to_string())
}
