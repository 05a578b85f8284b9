//! What a plan was made from, so that it can be reused until that changes.

use std::sync::Arc;

use datafusion::catalog::TableProvider;

use crate::catalog::{Catalog, Dataset};
use crate::session::{Context, OptionValue};
use crate::storage::{FileTable, TableFiles};

/// Each question that planning put to the catalog, with its answer.
#[derive(Default)]
pub struct Reads(pub(super) Vec<Read>);

pub(super) struct Read {
    pub default_schema: Vec<String>,
    pub path: Vec<String>,
    pub options: Vec<(String, OptionValue)>,
    pub answer: Dataset,
}

impl Reads {
    /// A system table holds the rows of the moment that it was looked up.
    pub(super) fn can_be_rechecked(&self) -> bool {
        self.0.iter().all(|read| match &read.answer {
            Dataset::Table(provider) => files(provider).is_some(),
            Dataset::View(_) => true,
        })
    }

    pub(super) async fn are_current(&self, catalog: &Catalog, context: &Context) -> bool {
        for read in &self.0 {
            let context = Context {
                default_schema: read.default_schema.clone(),
                ..context.clone()
            };
            let same = match (
                &read.answer,
                catalog.resolve(&context, &read.path, &read.options).await,
            ) {
                (Dataset::Table(then), Ok(Dataset::Table(now))) => files(then) == files(&now),
                (Dataset::View(then), Ok(Dataset::View(now))) => *then == now,
                _ => false,
            };
            if !same {
                return false;
            }
        }
        true
    }
}

fn files(provider: &Arc<dyn TableProvider>) -> Option<&TableFiles> {
    provider
        .downcast_ref::<FileTable>()
        .map(FileTable::description)
}
