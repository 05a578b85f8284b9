//! Turns a stage's operators into bytes and back. DataFusion and the library
//! encode their own nodes, and this adds our scans, taps and functions.

use std::sync::Arc;

use datafusion::common::{internal_datafusion_err, not_impl_err};
use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion_distributed::DistributedCodec;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_proto_converter, physical_plan_to_bytes_with_proto_converter,
};
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalExprNode;
use parking_lot::Mutex;
use prost::Message;

use super::casts::KeepingFields;
use super::functions::Functions;
use super::{Plan, as_scan};
use crate::engine::taps::Portable;
use crate::storage::{FileTable, Slice};

/// The first byte of each of our nodes.
const LIBRARY: u8 = 0;
const SCAN: u8 = 1;
const TAP: u8 = 2;

#[derive(Message)]
struct Scan {
    /// A position among the stage's tables.
    #[prost(uint64, tag = 1)]
    table: u64,
    /// JSON: the slices of files that each partition reads.
    #[prost(bytes, tag = 2)]
    partitions: Vec<u8>,
    #[prost(message, repeated, tag = 3)]
    columns: Vec<PhysicalExprNode>,
    #[prost(string, repeated, tag = 4)]
    names: Vec<String>,
    #[prost(message, optional, tag = 5)]
    pruning: Option<PhysicalExprNode>,
    #[prost(uint64, optional, tag = 6)]
    limit: Option<u64>,
    #[prost(bool, tag = 7)]
    preserves_order: bool,
}

#[derive(Debug)]
pub(super) struct Codec {
    functions: Arc<Functions>,
    /// Encoding gathers them, and decoding is given them.
    tables: Mutex<Vec<Arc<FileTable>>>,
}

impl Codec {
    pub fn new(functions: &Arc<Functions>, tables: Vec<Arc<FileTable>>) -> Self {
        Self {
            functions: Arc::clone(functions),
            tables: Mutex::new(tables),
        }
    }

    pub fn into_tables(self) -> Vec<Arc<FileTable>> {
        self.tables.into_inner()
    }

    pub fn encode(&self, plan: Plan) -> Result<bytes::Bytes> {
        physical_plan_to_bytes_with_proto_converter(plan, self, &KeepingFields)
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Plan> {
        physical_plan_from_bytes_with_proto_converter(
            bytes,
            &self.functions.decoding,
            self,
            &KeepingFields,
        )
    }

    fn encode_scan(
        &self,
        scan: &FileScanConfig,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Scan> {
        let (table, partitions) = FileTable::slices_of(scan)?;
        let (source, expression) = (&scan.file_source, |it: &_| {
            converter.physical_expr_to_proto(it, self)
        });
        let columns = || {
            source
                .projection()
                .into_iter()
                .flat_map(ProjectionExprs::iter)
        };
        let mut tables = self.tables.lock();
        tables.push(table);
        Ok(Scan {
            table: tables.len() as u64 - 1,
            partitions: serde_json::to_vec(&partitions).map_err(garbled)?,
            columns: columns()
                .map(|it| expression(&it.expr))
                .collect::<Result<_>>()?,
            names: columns().map(|it| it.alias.clone()).collect(),
            pruning: source.filter().as_ref().map(expression).transpose()?,
            limit: scan.limit.map(|rows| rows as u64),
            preserves_order: scan.preserve_order,
        })
    }

    fn decode_scan(
        &self,
        scan: Scan,
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let table = self.tables.lock().get(scan.table as usize).cloned();
        let table = table.ok_or_else(|| garbled("a scan has no table"))?;
        let partitions: Vec<Vec<Slice>> =
            serde_json::from_slice(&scan.partitions).map_err(garbled)?;
        let whole = table.scan_of(&partitions, task.session_config())?;
        let mut source = Arc::clone(&whole.file_source);
        let schema = Arc::clone(source.table_schema().table_schema());
        let context = PhysicalPlanDecodeContext::new(task, self);
        let expression = |it| converter.proto_to_physical_expr(it, &schema, &context);
        if let Some(pruning) = &scan.pruning {
            let options = task.session_config().options();
            let pushed = source.try_pushdown_filters(vec![expression(pruning)?], options)?;
            source = pushed.updated_node.unwrap_or(source);
        }
        let columns = scan.columns.iter().zip(scan.names);
        let columns = columns.map(|(it, name)| Ok(ProjectionExpr::new(expression(it)?, name)));
        let columns = ProjectionExprs::new(columns.collect::<Result<Vec<_>>>()?);
        let source = source.try_pushdown_projection(&columns)?;
        let config = FileScanConfigBuilder::from(whole)
            .with_source(source.ok_or_else(|| garbled("a scan cannot pick columns"))?)
            .with_limit(scan.limit.map(|rows| rows as usize))
            .with_preserve_order(scan.preserves_order);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

pub(super) fn garbled(cause: impl std::fmt::Display) -> DataFusionError {
    internal_datafusion_err!("a stage is garbled: {cause}")
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        if let Some(scan) = as_scan(&node) {
            out.push(SCAN);
            return self
                .encode_scan(scan, converter)?
                .encode(out)
                .map_err(garbled);
        }
        if let Some(tap) = Portable::of(&node) {
            out.push(TAP);
            return serde_json::to_writer(out, &tap).map_err(garbled);
        }
        out.push(LIBRARY);
        DistributedCodec.try_encode(node, out, converter)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match (bytes, inputs) {
            ([LIBRARY, node @ ..], _) => DistributedCodec.try_decode(node, inputs, task, converter),
            ([SCAN, scan @ ..], []) => {
                self.decode_scan(Scan::decode(scan).map_err(garbled)?, task, converter)
            }
            ([TAP, tap @ ..], [input]) => {
                let tap: Portable = serde_json::from_slice(tap).map_err(garbled)?;
                Ok(tap.on(Arc::clone(input)))
            }
            _ => not_impl_err!("a stage holds an unknown operator"),
        }
    }

    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        out.push(self.functions.scalars.number(function.name(), function)?);
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, number: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.functions.scalars.find(name, number)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, out: &mut Vec<u8>) -> Result<()> {
        out.push(
            self.functions
                .aggregates
                .number(function.name(), function)?,
        );
        Ok(())
    }

    fn try_decode_udaf(&self, name: &str, number: &[u8]) -> Result<Arc<AggregateUDF>> {
        self.functions.aggregates.find(name, number)
    }
}
