//! One task as it travels to its worker: its operators, its tables, and how to run it.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::catalog::TableProvider;
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf::Schema;
use prost::Message;

use super::Plan;
use super::codec::{Codec, garbled};
use super::functions::Functions;
use crate::cluster::Sealed;
use crate::storage::FileTable;

#[derive(Message)]
pub(super) struct Parcel {
    #[prost(bytes = "bytes", tag = 1)]
    pub operators: Bytes,
    #[prost(message, repeated, tag = 2)]
    pub tables: Vec<Table>,
    #[prost(message, required, tag = 3)]
    pub schema: Schema,
    #[prost(uint64, tag = 4)]
    pub partitions: u64,
    #[prost(message, required, tag = 5)]
    pub manner: Manner,
}

#[derive(Message)]
pub(super) struct Table {
    /// JSON of its `TableFiles`.
    #[prost(bytes, tag = 1)]
    pub files: Vec<u8>,
    /// Operators know columns by position, so the worker must find the same ones.
    #[prost(message, required, tag = 2)]
    pub schema: Schema,
}

#[derive(Clone, Copy, Message)]
pub(super) struct Manner {
    #[prost(uint64, tag = 1)]
    pub batch_rows: u64,
    /// Whether an attempt before this one ran out of memory.
    #[prost(bool, tag = 2)]
    pub spills_early: bool,
    #[prost(bool, tag = 3)]
    pub is_analyzed: bool,
}

pub(super) fn columns_of(table: &FileTable) -> Result<Schema> {
    Ok(Schema::try_from(table.schema())?)
}

/// The coordinator's side of the library's codec: it packs a sealed plan.
#[derive(Debug)]
pub(super) struct Packer {
    pub functions: Arc<Functions>,
    pub manner: Manner,
}

impl PhysicalExtensionCodec for Packer {
    fn try_encode(
        &self,
        node: Plan,
        out: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let sealed = node.downcast_ref::<Sealed>();
        let plan = &sealed.ok_or_else(|| garbled("it is not sealed"))?.content;
        let codec = Codec::new(&self.functions, Vec::new());
        let operators = codec.encode(Arc::clone(plan))?;
        let tables = codec.into_tables().into_iter().map(|table| {
            Ok(Table {
                files: serde_json::to_vec(table.description()).map_err(garbled)?,
                schema: columns_of(&table)?,
            })
        });
        let parcel = Parcel {
            operators,
            tables: tables.collect::<Result<_>>()?,
            schema: Schema::try_from(plan.schema())?,
            partitions: plan.output_partitioning().partition_count() as u64,
            manner: self.manner,
        };
        parcel.encode(out).map_err(garbled)
    }

    fn try_decode(
        &self,
        _: &[u8],
        _: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        not_impl_err!("a coordinator takes no tasks")
    }
}
