//! A Parquet INTERVAL holds months, days and milliseconds. The decoder keeps
//! either the months or the rest, so the values must say which may go.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, Schema};
use bytes::Bytes;
use bytes::buf::Reader;
use datafusion::parquet::arrow::ARROW_SCHEMA_META_KEY;
use datafusion::parquet::basic::ConvertedType;
use datafusion::parquet::column::reader::ColumnReaderImpl;
use datafusion::parquet::data_type::FixedLenByteArrayType;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::reader::{ChunkReader, Length};
use datafusion::parquet::file::serialized_reader::SerializedPageReader;

use crate::error::Result;
use crate::storage::file::OpenFile;
use crate::storage::hot::BATCH_ROWS;

const MONTH_BYTES: usize = 4;

/// `schema`, with each interval in the unit that loses none of its values.
pub(super) fn with_true_units(
    schema: Schema,
    file: &OpenFile,
    metadata: &ParquetMetaData,
) -> Result<Schema> {
    let about = metadata.file_metadata();
    // Arrow writes intervals of one unit, and names it.
    if about
        .key_value_metadata()
        .into_iter()
        .flatten()
        .any(|it| it.key == ARROW_SCHEMA_META_KEY)
    {
        return Ok(schema);
    }
    let mut fields = schema.fields().to_vec();
    let leaves = about.schema_descr().columns().iter().enumerate();
    for (leaf, _) in leaves.filter(|(_, it)| it.converted_type() == ConvertedType::INTERVAL) {
        let field = &mut fields[about.schema_descr().get_column_root_idx(leaf)];
        match parts_in_use(file, metadata, leaf)? {
            (false, _) => {}
            (true, false) if !field.data_type().is_nested() => {
                let months = DataType::Interval(IntervalUnit::YearMonth);
                *field = Arc::new(Field::clone(field).with_data_type(months));
            }
            (true, _) => {
                return Err(file.error(format!(
                    "the intervals of column {} mix months with days, or are nested and have months",
                    field.name()
                )));
            }
        }
    }
    Ok(Schema::new(fields))
}

/// Whether any value has months, and whether any has days or milliseconds.
fn parts_in_use(file: &OpenFile, metadata: &ParquetMetaData, leaf: usize) -> Result<(bool, bool)> {
    let invalid = |error| file.error(error);
    let mut in_use = (false, false);
    for group in metadata.row_groups() {
        let stored = group.column(leaf);
        let (start, length) = stored.byte_range();
        let chunk = Arc::new(Chunk {
            start,
            bytes: file.read(start..start.saturating_add(length))?,
        });
        let pages = SerializedPageReader::new(chunk, stored, group.num_rows() as usize, None)
            .map_err(invalid)?;
        let mut reader = ColumnReaderImpl::<FixedLenByteArrayType>::new(
            stored.column_descr_ptr(),
            Box::new(pages),
        );
        loop {
            let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
            let read = reader.read_records(
                BATCH_ROWS,
                Some(&mut defined),
                Some(&mut repeated),
                &mut values,
            );
            if read.map_err(invalid)?.0 == 0 {
                break;
            }
            for (months, rest) in values
                .iter()
                .filter_map(|it| it.data().split_at_checked(MONTH_BYTES))
            {
                in_use.0 |= months.iter().any(|byte| *byte != 0);
                in_use.1 |= rest.iter().any(|byte| *byte != 0);
            }
        }
    }
    Ok(in_use)
}

/// A column chunk, addressed by its offsets in the file.
struct Chunk {
    start: u64,
    bytes: Bytes,
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl Chunk {
    fn offset(&self, start: u64) -> ParquetResult<u64> {
        let outside = || ParquetError::EOF("a page lies outside its column".to_owned());
        start.checked_sub(self.start).ok_or_else(outside)
    }
}

impl ChunkReader for Chunk {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.bytes.get_read(self.offset(start)?)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.bytes.get_bytes(self.offset(start)?, length)
    }
}
