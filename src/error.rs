//! The error that reaches users: a kind that clients know, and one message.

use std::any::Any;
use std::{fmt, io};

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Picks the wire error type, the log level and the metric label.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    Connection,
    DataRead,
    DataWrite,
    Function,
    Parse,
    Permission,
    Plan,
    Resource,
    System,
    Unsupported,
    Validation,
}

impl ErrorKind {
    /// The name that Dremio puts before an error's text.
    pub fn name(self) -> &'static str {
        match self {
            Self::Connection => "CONNECTION",
            Self::DataRead => "DATA_READ",
            Self::DataWrite => "DATA_WRITE",
            Self::Function => "FUNCTION",
            Self::Parse => "PARSE",
            Self::Permission => "PERMISSION",
            Self::Plan => "PLAN",
            Self::Resource => "RESOURCE",
            Self::System => "SYSTEM",
            Self::Unsupported => "UNSUPPORTED_OPERATION",
            Self::Validation => "VALIDATION",
        }
    }

    pub fn error(self, message: impl fmt::Display) -> Error {
        Error {
            kind: self,
            message: message.to_string(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{} ERROR: {message}", kind.name())]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub fn of_panic(panic: &(dyn Any + Send)) -> Self {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let cause = owned
            .or(panic.downcast_ref::<&str>().copied())
            .unwrap_or("unknown cause");
        ErrorKind::System.error(format!("Internal error: {cause}"))
    }

    /// Finds the [`Error`] that one of our own operators or functions raised
    /// beneath the engine's wrappers.
    fn beneath(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        let ours = causes(error).find_map(|cause| cause.downcast_ref::<Self>());
        let innermost_io = || causes(error).filter_map(|it| it.downcast_ref()).last();
        ours.cloned().or_else(|| Self::of_spill(innermost_io()?))
    }

    /// Spill files are the only ones that the engine opens by itself.
    fn of_spill(cause: &io::Error) -> Option<Self> {
        cause.raw_os_error()?;
        Some(ErrorKind::Resource.error(format!("Cannot spill to the state folder: {cause}")))
    }
}

/// The error and those beneath it, outermost first.
pub fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        use DataFusionError as Engine;
        if let Some(ours) = Self::beneath(&error) {
            return ours;
        }
        let root = error.find_root();
        let kind = match root {
            Engine::ArrowError(error, _) => return from_arrow(error),
            Engine::SQL(..) => ErrorKind::Parse,
            Engine::Plan(_) | Engine::SchemaError(..) | Engine::Configuration(_) => {
                ErrorKind::Validation
            }
            Engine::NotImplemented(_) => ErrorKind::Unsupported,
            Engine::Execution(_) => ErrorKind::Function,
            Engine::ResourcesExhausted(_) => ErrorKind::Resource,
            Engine::ParquetError(_) | Engine::ObjectStore(_) | Engine::IoError(_) => {
                ErrorKind::DataRead
            }
            _ => ErrorKind::System,
        };
        kind.error(root.message())
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::beneath(&error).unwrap_or_else(|| from_arrow(&error))
    }
}

fn from_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::DivideByZero => ErrorKind::Function.error("Division by zero"),
        ArrowError::CastError(message)
        | ArrowError::ParseError(message)
        | ArrowError::ComputeError(message)
        | ArrowError::InvalidArgumentError(message) => ErrorKind::Function.error(message),
        ArrowError::ArithmeticOverflow(_) => ErrorKind::Function.error(error),
        ArrowError::NotYetImplemented(message) => ErrorKind::Unsupported.error(message),
        ArrowError::CsvError(_)
        | ArrowError::JsonError(_)
        | ArrowError::ParquetError(_)
        | ArrowError::IoError(..) => ErrorKind::DataRead.error(error),
        _ => ErrorKind::System.error(error),
    }
}
