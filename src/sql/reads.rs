//! What a plan was made from, so that it can be reused until that changes.

use std::future::ready;

use futures::{StreamExt, stream};

use crate::catalog::{Catalog, Dataset};
use crate::session::{Context, OptionValue};
use crate::storage::FileTable;

pub(super) const LOOKUPS_AT_ONCE: usize = 8;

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
        let checks = self.0.iter().map(|read| read.is_current(catalog, context));
        let checks = stream::iter(checks.collect::<Vec<_>>());
        checks.buffer_unordered(LOOKUPS_AT_ONCE).all(ready).await
    }
}

impl Read {
    async fn is_current(&self, catalog: &Catalog, context: &Context) -> bool {
        let context = Context {
            default_schema: self.default_schema.clone(),
            ..context.clone()
        };
        catalog
            .still_resolves_to(&context, &self.path, &self.options, &self.answer)
            .await
    }
}
