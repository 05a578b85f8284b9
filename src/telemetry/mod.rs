//! Logs on stderr, and the HTTP port with metrics and health checks.

mod endpoint;

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

pub use self::endpoint::{Endpoint, READY_PATH};
use crate::config::{ConfigError, LogConfig, LogFormat};

/// Text from clients is logged only in fields, which both formats escape.
pub fn start_logging(config: &LogConfig) -> Result<(), ConfigError> {
    let filter = EnvFilter::builder().parse(&config.level);
    let filter = filter.map_err(|error| ConfigError::Invalid(format!("log.level: {error}")))?;
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    match config.format {
        LogFormat::Text => logs
            .with_target(false)
            .with_ansi(io::stderr().is_terminal())
            .init(),
        LogFormat::Json => logs
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .init(),
    }
    std::panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string);
        tracing::error!(location, cause = panic.payload_as_str(), "panicked");
    }));
    Ok(())
}
