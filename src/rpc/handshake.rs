//! Reads a client's first message, and words the reply.
//!
//! The batch format, the dialect and the driver's quirks are three separate
//! signals: Dremio's old ODBC driver pairs Drill's format with Dremio's SQL.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use uuid::Uuid;

use super::RPC_VERSION;
use super::batch::Format;
use super::proto::{
    BitToUserHandshake, HandshakeStatus, RecordBatchFormat, RecordBatchType, RpcEndpointInfos,
    RpcType, UserToBitHandshake,
};
use crate::auth::Pass;
use crate::config::Identity;
use crate::door::{self, Arrival, Refusal, Shared};
use crate::names::Quoting;
use crate::session::{Context, Family};

const SUPPORTED_METHODS: [RpcType; 10] = [
    RpcType::RunQuery,
    RpcType::CancelQuery,
    RpcType::ResumePausedQuery,
    RpcType::GetCatalogs,
    RpcType::GetSchemas,
    RpcType::GetTables,
    RpcType::GetColumns,
    RpcType::CreatePreparedStatement,
    RpcType::CreatePreparedStatementArrow,
    RpcType::GetServerMeta,
];

/// The clients that need a treatment of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Driver {
    DremioJdbc,
    DrillJdbc,
    /// Drill's C++ client, and the ODBC drivers built on it.
    Native,
    Other,
}

impl Driver {
    fn named(name: &str) -> Self {
        let lower = name.to_lowercase();
        match name {
            "Dremio JDBC Driver" | "Dremio-to-Dremio" => Self::DremioJdbc,
            "Apache Drill JDBC Driver" => Self::DrillJdbc,
            _ if lower.contains("c++") || lower.contains("odbc") => Self::Native,
            _ => Self::Other,
        }
    }
}

/// What a client said of itself.
#[derive(Debug, Clone)]
pub(super) struct Peer {
    /// Its product name and version, as it gave them.
    pub name: String,
    pub driver: Driver,
    pub format: Format,
    pub complex_types: bool,
    /// It pings, so its silence means that it is gone.
    pub pings: bool,
    pub parameter_zone: Option<Tz>,
}

pub(super) struct Welcome {
    pub peer: Arc<Peer>,
    pub context: Context,
    pub pass: Pass,
}

pub(super) async fn check(
    hello: &UserToBitHandshake,
    arrival: &Arrival,
    shared: &Shared,
) -> Result<Welcome, Refusal> {
    if hello.rpc_version() != RPC_VERSION {
        return Err(Refusal::Version(
            "This server speaks version 5 of the protocol, and the client does not",
        ));
    }
    let password = property(hello, "password").unwrap_or_default();
    let pass = shared
        .log_in(arrival, user_name(hello), password, arrival.handshake_by)
        .await?;
    let (peer, context) = settings(hello, Context::new(pass.user.clone()))?;
    Ok(Welcome {
        peer: Arc::new(peer),
        context,
        pass,
    })
}

fn user_name(hello: &UserToBitHandshake) -> &str {
    hello
        .credentials
        .as_ref()
        .map_or("", |credentials| credentials.user_name())
}

/// Keys ignore case, the last one wins, and an empty value is no value.
fn property<'a>(hello: &'a UserToBitHandshake, key: &str) -> Option<&'a str> {
    let mut properties = hello.properties.as_ref()?.properties.iter();
    let found = properties.rfind(|property| property.key.eq_ignore_ascii_case(key))?;
    Some(found.value.as_str()).filter(|value| !value.is_empty())
}

fn settings(hello: &UserToBitHandshake, mut context: Context) -> Result<(Peer, Context), Refusal> {
    let client = hello.client_infos.clone().unwrap_or_default();
    if !client.name().to_lowercase().contains("dremio") {
        (context.family, context.quoting) = (Family::Drill, Quoting::BackTick);
    }
    door::apply_properties(&mut context, |key| property(hello, key))?;
    context.complex_types = hello.support_complex_types();
    let parameter_zone = property(hello, "parameter_time_zone")
        .map(str::parse)
        .transpose();
    let peer = Peer {
        name: format!("{} {}", client.name(), client.version())
            .trim()
            .to_owned(),
        driver: Driver::named(client.name()),
        format: choose_format(hello, &client)?,
        complex_types: context.complex_types,
        pings: hello.support_timeout(),
        parameter_zone: parameter_zone.map_err(|_| {
            Refusal::Other("parameter_time_zone must be a zone such as Asia/Tokyo, UTC or +09:00")
        })?,
    };
    Ok((peer, context))
}

fn choose_format(hello: &UserToBitHandshake, client: &RpcEndpointInfos) -> Result<Format, Refusal> {
    let is_java = matches!(
        client.name(),
        "Apache Drill JDBC Driver" | "Apache Drill Java client"
    );
    let drill = Format::Drill {
        var_decimal: is_java && (client.major_version(), client.minor_version()) >= (1, 14),
    };
    if hello.record_batch_type() == RecordBatchType::Drill {
        return Ok(drill);
    }
    match hello.supported_record_batch_formats().max() {
        Some(RecordBatchFormat::Dremio230) => Ok(Format::Dremio23),
        Some(RecordBatchFormat::Dremio14) => Ok(Format::Dremio14),
        Some(RecordBatchFormat::Dremio09) | None => Ok(Format::Dremio09),
        Some(RecordBatchFormat::Drill10) => Ok(drill),
        Some(RecordBatchFormat::Unknown) => {
            Err(Refusal::Other("The client offers no known batch format"))
        }
    }
}

pub(super) fn reply(identity: &Identity, verdict: Result<Format, &Refusal>) -> BitToUserHandshake {
    let [major, minor, patch] = identity.version;
    let mut reply = BitToUserHandshake {
        rpc_version: Some(RPC_VERSION),
        server_infos: Some(RpcEndpointInfos {
            name: Some(identity.name.clone()),
            version: Some(identity.version_text()),
            major_version: Some(major),
            minor_version: Some(minor),
            patch_version: Some(patch),
            application: Some(env!("CARGO_PKG_NAME").to_owned()),
            build_number: Some(0),
            version_qualifier: Some(env!("CARGO_PKG_VERSION").to_owned()),
        }),
        supported_methods: SUPPORTED_METHODS.map(i32::from).to_vec(),
        ..Default::default()
    };
    match verdict {
        Ok(format) => {
            reply.set_status(HandshakeStatus::Success);
            reply.set_record_batch_format(format.into());
        }
        Err(refusal) => {
            reply.set_status(match refusal {
                Refusal::Denied(_) => HandshakeStatus::AuthFailed,
                Refusal::Version(_) => HandshakeStatus::RpcVersionMismatch,
                Refusal::Other(_) => HandshakeStatus::UnknownFailure,
            });
            reply.error_id = Some(Uuid::new_v4().to_string());
            reply.error_message = Some(refusal.reason().to_owned());
        }
    }
    reply
}

impl From<Format> for RecordBatchFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Dremio23 => Self::Dremio230,
            Format::Dremio14 => Self::Dremio14,
            Format::Dremio09 => Self::Dremio09,
            Format::Drill { .. } => Self::Drill10,
        }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn the_newest_format_that_both_know_is_chosen() {
        let drill = |var_decimal| Some(Format::Drill { var_decimal });
        let cases: &[(&str, _, _, &[_], _)] = &[
            (
                "Dremio JDBC Driver",
                0,
                1,
                &[4, 3, 2],
                Some(Format::Dremio23),
            ),
            (
                "Dremio JDBC Driver",
                0,
                1,
                &[2, 9, 3],
                Some(Format::Dremio14),
            ),
            ("Dremio JDBC Driver", 0, 1, &[], Some(Format::Dremio09)),
            ("Dremio JDBC Driver", 0, 1, &[0], None),
            ("Dremio ODBC Driver", 22, 0, &[4], drill(false)),
            ("Apache Drill JDBC Driver", 22, 0, &[], drill(true)),
            ("Apache Drill JDBC Driver", 13, 0, &[], drill(false)),
            ("Apache Drill C++ Client", 22, 0, &[], drill(false)),
        ];
        for &(name, minor, batch_type, formats, expected) in cases {
            let client = RpcEndpointInfos {
                name: Some(name.to_owned()),
                major_version: Some(1),
                minor_version: Some(minor),
                ..Default::default()
            };
            let hello = UserToBitHandshake {
                record_batch_type: Some(batch_type),
                supported_record_batch_formats: formats.to_vec(),
                ..Default::default()
            };
            assert_eq!(
                choose_format(&hello, &client).ok(),
                expected,
                "{name} {formats:?}"
            );
        }
    }

    #[test]
    fn the_longest_reply_fits_the_buffer_of_the_native_client() {
        let identity =
            Identity::try_from(format!("{} {2}.{2}.{1}", "x".repeat(128), 1, u32::MAX)).unwrap();
        let refusal = Refusal::Other(&*"x".repeat(200).leak());
        assert!(reply(&identity, Err(&refusal)).encoded_len() < 1000);
    }
}
