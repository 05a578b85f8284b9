//! The user RPC protocol: frames, the handshake, and the calls that follow it.

pub mod batch;
mod call;
mod connection;
mod delivery;
pub mod frame;
mod handshake;
mod ingestor;
mod metadata;
mod outbox;
mod parameters;
mod prepare;
mod server_meta;

pub use self::call::Call;
pub use self::connection::serve;

/// The one version that Dremio and Drill have spoken since they parted.
pub const RPC_VERSION: i32 = 5;

/// The messages of `proto/`.
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/gangway.rpc.rs"));
}
