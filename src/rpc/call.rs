//! Pairs each request that has a status in its reply with that reply, and maps
//! ids and errors to their messages.

use prost::Message;
use uuid::Uuid;

use super::proto::{self, ErrorType, RequestStatus, RpcType};
use crate::error::{Error, ErrorKind, Result};

pub trait Call: Message + Default + 'static {
    const REQUEST: RpcType;
    const RESPONSE: RpcType;
    type Reply: Message + Default;
    type Answer: Send + 'static;

    fn reply(answer: Result<Self::Answer>) -> Self::Reply;
    fn answer(reply: Self::Reply) -> Result<Self::Answer>;
}

macro_rules! calls {
    ($($request:ident as $request_type:ident => $reply:ident as $reply_type:ident { $field:ident: $answer:ty })*) => {$(
        impl Call for proto::$request {
            const REQUEST: RpcType = RpcType::$request_type;
            const RESPONSE: RpcType = RpcType::$reply_type;
            type Reply = proto::$reply;
            type Answer = $answer;

            fn reply(answer: Result<Self::Answer>) -> Self::Reply {
                let id = Uuid::new_v4();
                let (status, $field, error) = match answer {
                    Ok(answer) => (RequestStatus::Ok, answer, None),
                    Err(error) => (RequestStatus::Failed, Default::default(), Some(remote_error(&error, id))),
                };
                proto::$reply { status: Some(status.into()), $field, error, query_id: Some(id.into()) }
            }

            fn answer(reply: Self::Reply) -> Result<Self::Answer> {
                match reply.status() {
                    RequestStatus::Ok => Ok(reply.$field),
                    _ => Err(reply.error.unwrap_or_default().into()),
                }
            }
        }
    )*};
}

calls! {
    GetCatalogsReq as GetCatalogs => GetCatalogsResp as Catalogs { catalogs: Vec<proto::CatalogMetadata> }
    GetSchemasReq as GetSchemas => GetSchemasResp as Schemas { schemas: Vec<proto::SchemaMetadata> }
    GetTablesReq as GetTables => GetTablesResp as Tables { tables: Vec<proto::TableMetadata> }
    GetColumnsReq as GetColumns => GetColumnsResp as Columns { columns: Vec<proto::ColumnMetadata> }
    GetServerMetaReq as GetServerMeta => GetServerMetaResp as ServerMeta { server_meta: Option<proto::ServerMeta> }
    CreatePreparedStatementReq as CreatePreparedStatement
        => CreatePreparedStatementResp as PreparedStatement { prepared_statement: Option<proto::PreparedStatement> }
    CreatePreparedStatementArrowReq as CreatePreparedStatementArrow
        => CreatePreparedStatementArrowResp as PreparedStatementArrow { prepared_statement: Option<proto::PreparedStatementArrow> }
}

impl From<Uuid> for proto::QueryId {
    fn from(id: Uuid) -> Self {
        let (high, low) = id.as_u64_pair();
        Self {
            part1: Some(high.cast_signed()),
            part2: Some(low.cast_signed()),
        }
    }
}

impl From<proto::QueryId> for Uuid {
    fn from(id: proto::QueryId) -> Self {
        Self::from_u64_pair(id.part1().cast_unsigned(), id.part2().cast_unsigned())
    }
}

const ERROR_TYPES: [(ErrorKind, ErrorType); 11] = [
    (ErrorKind::Connection, ErrorType::Connection),
    (ErrorKind::DataRead, ErrorType::DataRead),
    (ErrorKind::DataWrite, ErrorType::DataWrite),
    (ErrorKind::Function, ErrorType::Function),
    (ErrorKind::Parse, ErrorType::Parse),
    (ErrorKind::Permission, ErrorType::Permission),
    (ErrorKind::Plan, ErrorType::Plan),
    (ErrorKind::Resource, ErrorType::Resource),
    (ErrorKind::System, ErrorType::System),
    (ErrorKind::Unsupported, ErrorType::UnsupportedOperation),
    (ErrorKind::Validation, ErrorType::Validation),
];

/// `id` is the failed query's, by which the log and `sys.jobs` know it.
pub(super) fn remote_error(error: &Error, id: Uuid) -> proto::RemoteError {
    let error_type = ERROR_TYPES.iter().find(|(kind, _)| *kind == error.kind);
    proto::RemoteError {
        error_id: Some(id.to_string()),
        error_type: error_type.map(|&(_, error_type)| error_type.into()),
        message: Some(format!("{error}\n\n[Error Id: {id}]")),
        original_message: Some(error.message.clone()),
    }
}

impl From<proto::RemoteError> for Error {
    fn from(remote: proto::RemoteError) -> Self {
        let known = ERROR_TYPES
            .iter()
            .find(|(_, known)| *known == remote.error_type());
        let kind = known.map_or(ErrorKind::System, |&(kind, _)| kind);
        kind.error(
            remote
                .original_message
                .or(remote.message)
                .unwrap_or_default(),
        )
    }
}
