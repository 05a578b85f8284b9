//! Tests of the real server, through its sockets. They are one binary, since
//! each binary links DataFusion anew.

#![allow(clippy::unwrap_used)]

mod accounts;
mod catalog;
mod cluster;
mod dialect;
mod engine;
mod faults;
mod files;
mod flight;
mod functions;
mod fuzz;
mod handshake;
mod harness;
mod jobs;
mod lifecycle;
mod metadata;
mod operations;
mod overload;
mod peer;
mod plans;
mod prepared;
mod protocol;
mod replay;
mod rules;
mod s3_server;
mod shell;
mod slt;
mod telemetry;
mod tls;
mod types;
