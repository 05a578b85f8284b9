//! Starts statements. Each runs once, from the call that asks for its ticket.
//!
//! A command is carried out before that call returns, since clients need not
//! read its reply. A heavy query is planned, and waits until it is read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};
use uuid::Uuid;

use super::Caller;
use super::delivery::{BatchEncoder, Parcel};
use crate::auth::Pass;
use crate::door::Window;
use crate::error::{ErrorKind, Result};
use crate::work::{Event, Outcome, Request, Results};

/// Dropping it cancels the statement.
pub(super) struct Started {
    pub schema: SchemaRef,
    /// A command's reply, or a quick query's.
    first: Option<Event<Parcel>>,
    results: Results<Parcel>,
    wanted: CancellationToken,
    _revocation: AbortOnDropHandle<()>,
}

impl Caller {
    /// Returns once the statement's columns are known.
    pub(super) async fn start(&self, request: Request) -> Result<Started, Status> {
        let shared = &self.flight.shared;
        let (planned, mut schema) = watch::channel(None);
        let wanted = CancellationToken::new();
        let encoder = BatchEncoder {
            window: Window::new(Arc::clone(&shared.budget)),
            planned,
            wanted: wanted.clone(),
        };
        let mut results = shared
            .worker
            .submit(Arc::clone(&self.login.session), request, encoder);
        let (worker, pass, id) = (
            Arc::clone(&shared.worker),
            self.login.pass.clone(),
            results.id(),
        );
        let revocation = AbortOnDropHandle::new(tokio::spawn(async move {
            pass.revoked().await;
            worker.fail(id, &ErrorKind::Permission.error(Pass::REVOKED));
        }));
        let announced = async { schema.wait_for(Option::is_some).await.ok()?.clone() };
        let (schema, first) = tokio::select! {
            biased;
            Some(schema) = announced => (schema, None),
            event = results.next() => match &event {
                Event::Batch(parcel) | Event::End(Some(parcel), _) => (Arc::clone(&parcel.schema), Some(event)),
                Event::End(None, outcome) => return Err(status(outcome)),
            },
        };
        Ok(Started {
            schema,
            first,
            results,
            wanted,
            _revocation: revocation,
        })
    }

    /// Runs a statement to its end, and gives the number of rows that it changed.
    pub(super) async fn update(&self, mut request: Request) -> Result<u64, Status> {
        request.counts_updates = true;
        let (mut parcels, mut changed) = (self.start(request).await?.parcels(), 0);
        while let Some(parcel) = parcels.next().await {
            changed += parcel?.update_count.unwrap_or(0);
        }
        Ok(changed)
    }
}

impl Started {
    pub fn id(&self) -> Uuid {
        self.results.id()
    }

    pub fn parcels(self) -> BoxStream<'static, Result<Parcel, Status>> {
        self.wanted.cancel();
        let events = stream::unfold(Some(self), async |this| {
            let mut this = this?;
            let event = match this.first.take() {
                Some(first) => first,
                None => this.results.next().await,
            };
            Some(match event {
                Event::Batch(parcel) => ([Some(Ok(parcel)), None], Some(this)),
                Event::End(last, Outcome::Completed) => ([last.map(Ok), None], None),
                Event::End(last, outcome) => ([last.map(Ok), Some(Err(status(&outcome)))], None),
            })
        });
        events
            .flat_map(|items| stream::iter(items.into_iter().flatten()))
            .boxed()
    }
}

fn status(outcome: &Outcome) -> Status {
    let status = outcome
        .error()
        .cloned()
        .map_or_else(|| Status::ok(""), Status::from);
    match outcome {
        Outcome::Canceled(_) => Status::new(Code::Cancelled, status.message()),
        _ => status,
    }
}
