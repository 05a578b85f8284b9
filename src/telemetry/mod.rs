//! Logs on stderr, and the HTTP port with metrics and health checks.

mod endpoint;

use std::io::{self, IsTerminal};

use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Registry, fmt, reload};

pub use self::endpoint::{Endpoint, READY_PATH};
use crate::config::{ConfigError, LogConfig, LogFormat};

/// Changes the level of the process's logs.
#[derive(Clone)]
pub struct LogLevel(reload::Handle<EnvFilter, Registry>);

impl LogLevel {
    pub fn set(&self, config: &LogConfig) -> Result<(), ConfigError> {
        self.0
            .reload(filter(config)?)
            .expect("the subscriber lives as long as the process");
        Ok(())
    }
}

fn filter(config: &LogConfig) -> Result<EnvFilter, ConfigError> {
    let filter = EnvFilter::builder().parse(&config.level);
    filter.map_err(|error| ConfigError::Invalid(format!("log.level: {error}")))
}

/// Text from clients is logged only in fields, which both formats escape.
pub fn start_logging(config: &LogConfig) -> Result<LogLevel, ConfigError> {
    let (filter, level) = reload::Layer::new(filter(config)?);
    let lines = fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false);
    let lines = match config.format {
        LogFormat::Text => lines
            .with_target(false)
            .with_ansi(io::stderr().is_terminal())
            .boxed(),
        LogFormat::Json => lines
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .boxed(),
    };
    tracing_subscriber::registry()
        .with(filter)
        .with(lines)
        .init();
    std::panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string);
        tracing::error!(location, cause = panic.payload_as_str(), "panicked");
    }));
    Ok(LogLevel(level))
}
