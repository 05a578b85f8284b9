//! A prepared statement's handle, and the values that are bound to it.
//!
//! The server keeps nothing: binding gives the client a new handle, which holds
//! the values too.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use arrow::ipc::root_as_message;
use arrow_flight::FlightData;
use arrow_flight::utils::flight_data_to_arrow_batch;
use bytes::Bytes;
use prost::Message;

use super::{Caller, decode, unsupported};
use crate::error::{ErrorKind, Result};
use crate::work::{Parameter, Request};

/// Each row of a batch of parameters is a statement of its own.
const MAX_VALUES: usize = 1_000_000;

#[derive(Clone, Message)]
pub(super) struct Handle {
    /// The handle that `work` made.
    #[prost(bytes = "bytes", tag = "1")]
    pub statement: Bytes,
    /// A schema and its batches, as the client sent them.
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<FlightData>,
}

impl Handle {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        decode(bytes, "The prepared statement's handle")
    }

    /// Puts the values in `messages`, if there are any, in the place of its own.
    pub fn bind(self, mut messages: Vec<FlightData>) -> Self {
        messages.retain(|message| !message.data_header.is_empty());
        messages
            .iter_mut()
            .for_each(|message| message.flight_descriptor = None);
        let values = if messages.is_empty() {
            self.values
        } else {
            messages
        };
        Self { values, ..self }
    }

    /// The values for each run. A statement without parameters runs once.
    pub async fn runs(&self, caller: &Caller) -> Result<Vec<Vec<Parameter>>> {
        if self.values.is_empty() {
            return Ok(vec![Vec::new()]);
        }
        let messages = self.values.clone();
        caller
            .flight
            .shared
            .worker
            .browse(async move |_| rows(&messages))
            .await
    }

    pub fn request(&self, caller: &Caller, values: Vec<Parameter>) -> Result<Request> {
        Request::prepared(caller.login.session.context(), &self.statement, values)
    }
}

/// Takes a schema, then batches.
fn rows(messages: &[FlightData]) -> Result<Vec<Vec<Parameter>>> {
    let Some((schema, batches)) = messages.split_first() else {
        return Ok(Vec::new());
    };
    let schema = Arc::new(Schema::try_from(schema)?);
    if schema.fields().is_empty() {
        return Ok(vec![Vec::new()]);
    }
    let mut types = schema.fields().iter().map(|field| field.data_type());
    if let Some(other) = types.find(|own| !is_plain(own)) {
        return Err(unsupported(&format!("A parameter of type {other}")));
    }
    let mut rows = Vec::new();
    for message in batches {
        // A few compressed bytes can claim any size.
        let header = root_as_message(&message.data_header)
            .ok()
            .and_then(|it| it.header_as_record_batch());
        if header.is_some_and(|batch| batch.compression().is_some()) {
            return Err(unsupported("A compressed batch of parameters"));
        }
        let batch = flight_data_to_arrow_batch(message, Arc::clone(&schema), &HashMap::new())?;
        let total = batch.num_rows().saturating_add(rows.len());
        if total.saturating_mul(batch.num_columns()) > MAX_VALUES {
            return Err(ErrorKind::Resource
                .error(format!("At most {MAX_VALUES} values can be bound at once")));
        }
        for row in 0..batch.num_rows() {
            rows.push(values(&batch, row)?);
        }
    }
    Ok(rows)
}

fn values(batch: &RecordBatch, row: usize) -> Result<Vec<Parameter>> {
    let values = batch.columns().iter().map(|column| {
        let value = Parameter::try_from_array(column, row)?;
        // A null fits any place, as it does on the user port.
        Ok(if value.is_null() {
            Parameter::Null
        } else {
            value
        })
    });
    values.collect()
}

/// The others can stand for far more bytes than were sent.
fn is_plain(data_type: &DataType) -> bool {
    !data_type.is_nested()
        && !matches!(
            data_type,
            DataType::Dictionary(..) | DataType::RunEndEncoded(..)
        )
}
