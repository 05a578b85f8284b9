//! A failure on its way from one node to another.
//!
//! The library carries only an error's text, so the text is JSON.

use std::error::Error as StdError;
use std::fmt;
use std::net::SocketAddr;

use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, causes, is_out_of_memory};

/// It travels in a header, and those are limited to 16 KiB.
const MAX_MESSAGE_BYTES: usize = 1500;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Fault {
    /// The query would fail so on any node.
    Failed(Error),
    OutOfMemory(String),
    /// The query may succeed without this worker.
    Lost {
        worker: SocketAddr,
        cause: String,
    },
}

impl Fault {
    /// For an error of the operators on `worker`, or one that reached them.
    pub fn of(error: DataFusionError, worker: SocketAddr) -> Self {
        if let Some(fault) = Self::within(&error) {
            return fault;
        }
        let is_memory = is_out_of_memory(&error);
        let Error { kind, mut message } = error.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        if matches!(
            kind,
            ErrorKind::DataRead | ErrorKind::Resource | ErrorKind::System
        ) {
            message = format!("{message} (on worker {worker})");
        }
        match is_memory {
            true => Self::OutOfMemory(message),
            false => Self::Failed(kind.error(message)),
        }
    }

    /// For an error in calling `worker`. What its operators did not raise is its own fault.
    pub(super) fn of_call(error: &DataFusionError, worker: SocketAddr) -> Self {
        Self::within(error).unwrap_or_else(|| Self::Lost {
            worker,
            cause: innermost(error),
        })
    }

    pub fn within(error: &DataFusionError) -> Option<Self> {
        causes(error).find_map(|cause| serde_json::from_str(&cause.to_string()).ok())
    }

    /// As the coordinator's own operators would have raised it.
    pub fn unpack(self) -> DataFusionError {
        match self {
            Self::Failed(error) => error.into(),
            Self::OutOfMemory(message) => DataFusionError::ResourcesExhausted(message),
            Self::Lost { worker, cause } => ErrorKind::Resource
                .error(format!(
                    "Worker {worker} was lost while the query ran ({cause}). Run the query again"
                ))
                .into(),
        }
    }
}

/// The cause beneath the wrappers of gRPC and HTTP, such as "Connection refused".
pub(super) fn innermost(error: &(dyn StdError + 'static)) -> String {
    let cause = causes(error).last().unwrap_or(error);
    match cause.downcast_ref::<tonic::Status>() {
        Some(status) => status.message().to_owned(),
        None => cause.to_string(),
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl StdError for Fault {}

impl From<Fault> for DataFusionError {
    fn from(fault: Fault) -> Self {
        Self::External(Box::new(fault))
    }
}
