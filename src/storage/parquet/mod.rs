//! Parquet files: their footers, their merged columns and their reader.

mod cached;
mod footer;
mod intervals;
mod pruning;
mod reader;
mod source;
mod statistics;
mod widen;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Statistics;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileSource;
use datafusion::datasource::table_schema::TableSchema;
use itertools::Itertools;

pub(super) use self::footer::Footer;
use self::reader::Part;
use self::source::Source;
use super::columns::ColumnNames;
use super::hot::ColumnCache;
use super::root::Root;
use super::table::{Survey, TableFiles};
use crate::error::{ErrorKind, Result};

pub(super) struct ParquetFiles {
    root: Root,
    table: Arc<TableFiles>,
    footers: Vec<Result<Arc<Footer>>>,
    names: ColumnNames,
    schema: SchemaRef,
}

impl ParquetFiles {
    pub async fn survey(root: &Root, table: &Arc<TableFiles>) -> Result<Self> {
        let opener = root.clone();
        let footers = root.caches.footers.survey(root, table, move |file, _, _| {
            Footer::read(&opener.open_file(file)?)
        });
        let mut files = Self {
            root: root.clone(),
            table: Arc::clone(table),
            footers: footers.await?,
            names: ColumnNames::default(),
            schema: Arc::new(Schema::empty()),
        };
        for footer in files.footers.iter().flatten() {
            files.names.place(&footer.names());
        }
        files.schema = Arc::new(files.merge()?);
        Ok(files)
    }

    /// Where each of a file's columns is in the table.
    fn positions(&self, footer: &Footer) -> Vec<usize> {
        let positions = self.names.find(&footer.names());
        positions.into_iter().flatten().collect()
    }

    fn merge(&self) -> Result<Schema> {
        let mut columns = vec![Vec::new(); self.names.spellings().len()];
        for (file, footer) in self.footers.iter().enumerate() {
            let Ok(footer) = footer else { continue };
            for (own, position) in self.positions(footer).into_iter().enumerate() {
                columns[position].push((file, footer, own));
            }
        }
        let readable = self.footers.iter().flatten().count();
        let fields = self.names.unique().into_iter().zip(columns).map(|(name, column)| {
            let fits_double = || {
                let mut files = column.iter();
                files.all(|(_, it, own)| statistics::fits_double(it, *own))
            };
            let mut field = Field::new(name, DataType::Null, column.len() < readable);
            for (file, footer, own) in &column {
                let own = footer.columns.field(*own);
                let widened = widen::widen(field.data_type(), own.data_type(), &fits_double);
                let Some(widened) = widened else {
                    return Err(ErrorKind::DataRead.error(format!(
                        "Column {} is {} in {} but {} in the files before it, and no type holds both",
                        field.name(),
                        widen::describe(own.data_type()),
                        self.root.label(&self.table.files[*file].path),
                        widen::describe(field.data_type()),
                    )));
                };
                let is_nullable = field.is_nullable() || own.is_nullable();
                field = field.with_data_type(widened).with_nullable(is_nullable);
            }
            Ok(field)
        });
        Ok(Schema::new(fields.collect::<Result<Vec<_>>>()?))
    }
}

impl Survey for ParquetFiles {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn every_file_has(&self, column: &str) -> bool {
        let Some(position) = self.names.called(column).first() else {
            return false;
        };
        let mut footers = self.footers.iter().flatten();
        footers.all(|footer| self.positions(footer).contains(position))
    }

    fn is_readable(&self, file: usize) -> bool {
        self.footers[file].is_ok()
    }

    fn pieces(&self, file: usize) -> usize {
        let footer = self.footers[file].as_ref();
        footer.map_or(0, |it| it.metadata.num_row_groups())
    }

    fn statistics(&self, file: usize) -> Result<Arc<Statistics>> {
        let footer = self.footers[file].clone()?;
        if footer.columns == self.schema {
            return Ok(Arc::clone(&footer.statistics));
        }
        let positions = self.positions(&footer);
        let statistics = statistics::rearrange(&footer.statistics, &positions, &self.schema);
        Ok(Arc::new(statistics))
    }

    fn equip(&self, file: usize, part: PartitionedFile) -> Result<PartitionedFile> {
        let mut footer = self.footers[file].clone()?;
        // The engine's reader matches columns by their exact names.
        let positions = self.positions(&footer).into_iter();
        let names = positions.map(|it| self.schema.field(it).name().as_str());
        let names = names.collect_vec();
        if names != footer.names() {
            footer = Arc::new(footer.renamed(&names)?);
        }
        let part = part.with_arrow_schema(Arc::clone(&footer.decoded));
        Ok(part.with_extension(Part {
            root: self.root.clone(),
            file: self.table.files[file].clone(),
            footer,
        }))
    }

    fn source(&self, schema: TableSchema, cache: Arc<ColumnCache>) -> Arc<dyn FileSource> {
        Arc::new(Source::new(schema, cache))
    }
}
