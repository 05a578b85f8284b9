//! A Parquet file's footer, read once and made safe to plan with.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use datafusion::common::Statistics;
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use datafusion::error::DataFusionError;
use datafusion::parquet::DecodeResult;
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::{
    FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataBuilder,
    ParquetMetaDataPushDecoder,
};
use datafusion::parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use itertools::Itertools;

use super::{intervals, statistics};
use crate::error::{Error, Result};
use crate::storage::file::OpenFile;
use crate::storage::hot::Edition;

const DAMAGED: &str = "its footer is damaged";
/// One request for this much of an object's end spares two more, for most files.
const TAIL_BYTES: u64 = 256 * 1024;

pub(in crate::storage) struct Footer {
    pub edition: Edition,
    pub metadata: Arc<ParquetMetaData>,
    /// The types that the reader is asked for.
    pub decoded: SchemaRef,
    /// The types that queries see.
    pub columns: SchemaRef,
    pub statistics: Arc<Statistics>,
}

impl Footer {
    pub fn read(file: &OpenFile) -> Result<Self> {
        // The decoder panics on some footers that lack a field.
        let decoded = catch_unwind(AssertUnwindSafe(|| Self::decode(file)));
        decoded.unwrap_or_else(|_| Err(file.error(DAMAGED)))
    }

    fn decode(file: &OpenFile) -> Result<Self> {
        let metadata = statistics::without_misleading(metadata(file)?).map_err(invalid(file))?;
        let about = metadata.file_metadata();
        let stored = parquet_to_arrow_schema(about.schema_descr(), about.key_value_metadata());
        let stored = intervals::with_true_units(stored.map_err(invalid(file))?, file, &metadata)?;
        // As nanoseconds, INT96 would wrap outside the years 1677 to 2262.
        let coercer = Int96Coercer::new(about.schema_descr(), &stored, &TimeUnit::Millisecond);
        let stored = coercer.coerce().unwrap_or(stored);
        let decoded = stored.fields().iter().map(|it| retyped(it, decoded_type));
        let decoded = Schema::new(decoded.collect_vec());
        let columns = decoded.fields().iter().map(|field| {
            let data_type = without_zones(field.data_type());
            Field::new(field.name(), data_type, field.is_nullable())
        });
        let columns = Schema::new(columns.collect_vec());
        Ok(Self {
            edition: Edition::new(),
            statistics: Arc::new(statistics::of_file(&metadata, &decoded, &columns)),
            metadata: Arc::new(metadata),
            decoded: Arc::new(decoded),
            columns: Arc::new(columns),
        })
    }

    pub fn names(&self) -> Vec<&str> {
        let fields = self.columns.fields().iter();
        fields.map(|field| field.name().as_str()).collect()
    }

    pub fn memory_size(&self) -> usize {
        self.metadata.memory_size() + 1024 * self.columns.fields().len()
    }

    /// The footer that the file would have if its columns were called `names`.
    pub fn renamed(&self, names: &[&str]) -> Result<Self> {
        let file = self.metadata.file_metadata();
        let columns = file.schema().get_fields().iter().zip(names);
        let root = columns
            .map(|(column, name)| rename(column, name).map(Arc::new))
            .try_collect()
            .and_then(|all| Type::group_type_builder("schema").with_fields(all).build())
            .map_err(DataFusionError::from)?;
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        let orders = file.column_orders().cloned();
        let file = FileMetaData::new(file.version(), file.num_rows(), None, None, schema, orders);
        let metadata = ParquetMetaDataBuilder::new(file)
            .set_row_groups(self.metadata.row_groups().to_vec())
            .set_column_index(self.metadata.column_index().cloned())
            .set_offset_index(self.metadata.offset_index().cloned());
        let named = |schema: &Schema| {
            let fields = schema.fields().iter().zip(names);
            let fields = fields.map(|(field, name)| Field::clone(field).with_name(*name));
            Arc::new(Schema::new(fields.collect_vec()))
        };
        Ok(Self {
            edition: self.edition,
            metadata: Arc::new(metadata.build()),
            decoded: named(&self.decoded),
            columns: named(&self.columns),
            statistics: Arc::clone(&self.statistics),
        })
    }
}

fn invalid(file: &OpenFile) -> impl Fn(ParquetError) -> Error {
    |error| file.error(format!("it is not a valid Parquet file ({error})"))
}

fn metadata(file: &OpenFile) -> Result<ParquetMetaData> {
    let mut decoder = ParquetMetaDataPushDecoder::try_new(file.identity.size)
        .map_err(invalid(file))?
        .with_page_index_policy(PageIndexPolicy::Optional);
    if file.is_remote() {
        let tail = file.identity.size.saturating_sub(TAIL_BYTES)..file.identity.size;
        let bytes = file.read(tail.clone())?;
        decoder.push_range(tail, bytes).map_err(invalid(file))?;
    }
    loop {
        match decoder.try_decode().map_err(invalid(file))? {
            DecodeResult::NeedsData(ranges) => {
                for range in ranges {
                    let bytes = file.read(range.clone())?;
                    decoder.push_range(range, bytes).map_err(invalid(file))?;
                }
            }
            DecodeResult::Data(metadata) if has_negative_sizes(&metadata) => {
                return Err(file.error(DAMAGED));
            }
            DecodeResult::Data(metadata) => return Ok(metadata),
            DecodeResult::Finished => return Err(file.error("it has no Parquet footer")),
        }
    }
}

fn has_negative_sizes(metadata: &ParquetMetaData) -> bool {
    metadata.row_groups().iter().any(|group| {
        let chunks = group.columns().iter().flat_map(|chunk| {
            let start = chunk
                .dictionary_page_offset()
                .unwrap_or(chunk.data_page_offset());
            [start, chunk.compressed_size(), chunk.uncompressed_size()]
        });
        chunks.chain([group.num_rows()]).any(i64::is_negative)
    })
}

fn rename(column: &TypePtr, name: &str) -> Result<Type, ParquetError> {
    let info = column.get_basic_info();
    match column.as_ref() {
        Type::GroupType { fields, .. } => Type::group_type_builder(name)
            .with_repetition(info.repetition())
            .with_converted_type(info.converted_type())
            .with_logical_type(info.logical_type_ref().cloned())
            .with_fields(fields.clone())
            .build(),
        primitive @ Type::PrimitiveType { type_length, .. } => {
            Type::primitive_type_builder(name, primitive.get_physical_type())
                .with_repetition(info.repetition())
                .with_converted_type(info.converted_type())
                .with_logical_type(info.logical_type_ref().cloned())
                .with_length(*type_length)
                .with_precision(primitive.get_precision())
                .with_scale(primitive.get_scale())
                .build()
        }
    }
}

fn retyped(field: &FieldRef, change: fn(&DataType) -> DataType) -> FieldRef {
    Arc::new(Field::clone(field).with_data_type(change(field.data_type())))
}

/// How the writer held a column in memory should not decide how we do.
fn decoded_type(stored: &DataType) -> DataType {
    use DataType::*;
    match stored {
        Utf8 | LargeUtf8 => Utf8View,
        Binary | LargeBinary => BinaryView,
        Dictionary(_, values) => decoded_type(values),
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        other => other.clone(),
    }
}

/// Timestamps are UTC, whatever zone the writer would show them in.
fn without_zones(decoded: &DataType) -> DataType {
    use DataType::*;
    match decoded {
        Timestamp(unit, _) => Timestamp(*unit, None),
        List(item) => List(retyped(item, without_zones)),
        LargeList(item) => LargeList(retyped(item, without_zones)),
        FixedSizeList(item, size) => FixedSizeList(retyped(item, without_zones), *size),
        Map(entries, sorted) => Map(retyped(entries, without_zones), *sorted),
        Struct(fields) => Struct(fields.iter().map(|it| retyped(it, without_zones)).collect()),
        other => other.clone(),
    }
}
