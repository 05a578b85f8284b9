//! The user RPC protocol: frames, the handshake, and the calls that follow it.

pub mod batch;

/// The messages of `proto/`.
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/gangway.rpc.rs"));
}
