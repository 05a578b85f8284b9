//! `gangway health`: a readiness probe for images that have no HTTP client.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use super::Failure;
use crate::config::{Config, Overrides};
use crate::telemetry::READY_PATH;

const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// The server's TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The server's metrics port [default: 9464]
    #[arg(long, value_name = "N")]
    metrics_port: Option<u16>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let config = Config::load(Overrides {
        file: args.config,
        metrics_port: args.metrics_port,
        ..Overrides::default()
    })?;
    let host = match config.bind {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        address => address,
    };
    let address = SocketAddr::new(host, config.metrics_port);
    let status =
        status_line(address).map_err(|error| format!("no answer from {address}: {error}"))?;
    if status.split(' ').nth(1) != Some("200") {
        return Err(format!("{address} is not ready").into());
    }
    Ok(writeln!(io::stdout(), "ready")?)
}

fn status_line(address: SocketAddr) -> io::Result<String> {
    let mut socket = TcpStream::connect_timeout(&address, TIMEOUT)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.write_all(format!("GET {READY_PATH} HTTP/1.0\r\n\r\n").as_bytes())?;
    BufReader::new(socket)
        .lines()
        .next()
        .unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}
