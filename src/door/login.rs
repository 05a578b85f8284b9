//! Checks a login, and the properties that come with it.

use tokio::time::{Instant, timeout_at};

use super::{Arrival, Shared};
use crate::auth::Pass;
use crate::names::{self, Quoting};
use crate::session::Context;

/// Its text quotes nothing of the client's: it is logged, and has to stay short.
#[derive(Debug, Clone, Copy)]
pub enum Refusal {
    /// Other credentials would help.
    Denied(&'static str),
    /// The client speaks another version of the protocol.
    Version(&'static str),
    Other(&'static str),
}

impl Refusal {
    pub fn reason(self) -> &'static str {
        let (Self::Denied(reason) | Self::Version(reason) | Self::Other(reason)) = self;
        reason
    }
}

impl Shared {
    pub async fn log_in(
        &self,
        from: &Arrival,
        name: &str,
        password: &str,
        by: Instant,
    ) -> Result<Pass, Refusal> {
        let check = self.authenticator.log_in(from.address.ip(), name, password);
        match timeout_at(by, check).await {
            Ok(Ok(Some(pass))) => Ok(pass),
            Ok(Ok(None)) => Err(Refusal::Denied("The user name or password is wrong")),
            Ok(Err(error)) => {
                tracing::error!("cannot check a login: {error}");
                Err(Refusal::Other(
                    "The server cannot read its accounts; its log has the cause",
                ))
            }
            Err(_) => Err(Refusal::Other("Too many logins are waiting; try again")),
        }
    }
}

/// Changes the settings that `property` has a value for, or none of them.
pub fn apply_properties<'a>(
    context: &mut Context,
    property: impl Fn(&str) -> Option<&'a str>,
) -> Result<(), Refusal> {
    if property("impersonation_target").is_some() {
        return Err(Refusal::Denied(
            "impersonation_target is not supported; log in as that user instead",
        ));
    }
    if let Some(quoting) = property("quoting").or(property("quoting_identifiers")) {
        let unknown = Refusal::Other("quoting must be DOUBLE_QUOTE, BACK_TICK or BRACKET");
        context.quoting = Quoting::parse(quoting).ok_or(unknown)?;
    }
    if let Some(schema) = property("schema") {
        context.default_schema = names::split_path(schema);
    }
    Ok(())
}

/// Takes the user's name, or the refusal.
pub fn record_login(verdict: Result<&str, &Refusal>, client: &str) {
    match verdict {
        Ok(user) => tracing::info!(user, client, "logged in"),
        // The name stays out: it is often a password typed in the wrong box.
        Err(refusal) => tracing::warn!(reason = refusal.reason(), "login refused"),
    }
    let result = if verdict.is_ok() {
        "accepted"
    } else {
        "refused"
    };
    metrics::counter!("logins_total", "result" => result).increment(1);
}
