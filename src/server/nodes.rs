//! `sys.nodes`: the coordinator, and each worker that it knows of.

use std::net::SocketAddr;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Int32, Timestamp, Utf8};
use arrow::datatypes::TimeUnit;
use datafusion::scalar::ScalarValue;

use crate::catalog::SystemTable;
use crate::catalog::rows::batch_of;
use crate::cluster::{Members, Profile};
use crate::config::Config;
use crate::error::Result;
use crate::session::Context;

pub(super) struct NodesTable {
    own: Profile,
    address: SocketAddr,
    workers: Option<Arc<Members>>,
}

impl NodesTable {
    pub fn new(
        config: &Config,
        user_address: Option<SocketAddr>,
        workers: Option<Arc<Members>>,
    ) -> Self {
        Self {
            own: Profile::of_this_process(config.query.threads.get()),
            address: user_address.unwrap_or(SocketAddr::new(config.bind, config.port)),
            workers,
        }
    }
}

impl SystemTable for NodesTable {
    fn name(&self) -> &'static str {
        "nodes"
    }

    fn rows(&self, _: &Context) -> Result<RecordBatch> {
        let columns = [
            ("hostname", Utf8),
            ("ip_address", Utf8),
            ("user_port", Int32),
            ("current", Boolean),
            ("is_coordinator", Boolean),
            ("is_executor", Boolean),
            ("configured_max_width", Int32),
            ("version", Utf8),
            ("started_ts", Timestamp(TimeUnit::Millisecond, None)),
            ("fabric_port", Int32),
            ("status", Utf8),
        ];
        let workers = self.workers.iter().flat_map(|workers| workers.all());
        let workers = workers.map(|it| row(it.peer.address, it.health.as_ref(), false));
        batch_of(
            columns,
            [row(self.address, Ok(&self.own), true)]
                .into_iter()
                .chain(workers),
        )
    }
}

fn row(
    address: SocketAddr,
    health: Result<&Profile, &String>,
    is_coordinator: bool,
) -> [ScalarValue; 11] {
    let status = match health {
        Ok(profile) if profile.is_draining => "draining".to_owned(),
        Ok(_) => "up".to_owned(),
        Err(cause) => format!("down: {cause}"),
    };
    let (profile, port) = (health.ok(), Some(address.port()));
    [
        profile.and_then(|it| it.hostname.as_deref()).into(),
        address.ip().to_string().into(),
        port.filter(|_| is_coordinator).into(),
        is_coordinator.into(),
        is_coordinator.into(),
        true.into(),
        profile.map(|it| it.threads as u64).into(),
        profile.map(|_| env!("CARGO_PKG_VERSION")).into(),
        profile.map(|it| it.started_millis).into(),
        port.filter(|_| !is_coordinator).into(),
        status.into(),
    ]
}
