//! Where a source is, and the root that is there now.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::Caches;
use super::identity::Identity;
use super::root::Root;
use crate::config::SourceConfig;
use crate::error::Result;

pub struct Site {
    pub config: SourceConfig,
    /// Shared, so that statements and cached plans hold no descriptor of their own.
    root: Mutex<(Identity, Root)>,
}

impl Site {
    pub fn open(name: &str, config: SourceConfig, caches: &Arc<Caches>) -> Result<Self> {
        let root = open_root(name, &config, caches).map_err(|error| {
            let place = config.path.display();
            error.kind.error(format!("{} (at {place})", error.message))
        })?;
        let root = Mutex::new(root);
        Ok(Self { config, root })
    }

    /// The folder that is at its path now, which may have been swapped for another.
    pub fn root(&self) -> Result<(Identity, Root)> {
        let now = Identity::of_folder(&self.config.path);
        let mut held = self.root.lock();
        if !now.is_some_and(|now| now.is_same_node(&held.0)) {
            *held = open_root(held.1.name(), &self.config, &held.1.caches)?;
        }
        Ok(held.clone())
    }
}

fn open_root(name: &str, config: &SourceConfig, caches: &Arc<Caches>) -> Result<(Identity, Root)> {
    let root = Root::open(name, config, caches)?;
    Ok((root.identity("")?, root))
}
