//! Gangway serves Dremio's user RPC protocol from an embedded DataFusion.
//!
//! `docs/architecture.md` maps the modules and says what each must not know.

pub mod auth;
pub mod catalog;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod config;
pub mod door;
pub mod engine;
pub mod error;
pub mod flight;
pub mod functions;
pub mod memory;
pub mod names;
pub mod rpc;
pub mod server;
pub mod session;
pub mod sql;
pub mod state;
pub mod storage;
pub mod telemetry;
pub mod tls;
pub mod types;
pub mod work;
