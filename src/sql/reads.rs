//! What a plan was made from, so that it can be reused until that changes.

use crate::catalog::{Catalog, Dataset};
use crate::session::{Context, OptionValue};
use crate::storage::FileTable;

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
            Dataset::Table(provider) => provider.is::<FileTable>(),
            Dataset::View(_) => true,
        })
    }

    pub(super) async fn are_current(&self, catalog: &Catalog, context: &Context) -> bool {
        for read in &self.0 {
            let context = Context {
                default_schema: read.default_schema.clone(),
                ..context.clone()
            };
            if !catalog
                .still_resolves_to(&context, &read.path, &read.options, &read.answer)
                .await
            {
                return false;
            }
        }
        true
    }
}
