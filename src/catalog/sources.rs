//! The folders that are served, and who may see each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{information_schema, samples, system, views};
use crate::config::{CsvReading, List, SourceConfig};
use crate::error::{ErrorKind, Result};
use crate::names;
use crate::session::User;
use crate::storage::{self, Caches, CsvOptions, Draft, Entry, Identity, Listing, Root, Site, Stop};

const SCRATCH: &str = "$scratch";

pub(super) struct Source {
    pub name: String,
    site: Site,
}

impl Source {
    pub fn config(&self) -> &SourceConfig {
        &self.site.config
    }

    pub fn admits(&self, user: &User) -> bool {
        let users = self.config().users.as_ref();
        user.is_admin
            || users.is_none_or(|users| users.0.iter().any(|it| names::same(it, &user.name)))
    }

    pub fn csv_options(&self, reading: CsvReading) -> CsvOptions {
        let mut options = match reading {
            CsvReading::Typed => CsvOptions::typed(),
            CsvReading::Dremio => CsvOptions::dremio(),
        };
        options.date_order = self.config().date_order;
        options.decimal_mark = self.config().decimal_mark;
        options
    }
}

/// A file or folder of a source.
#[derive(Clone)]
pub(super) struct Place {
    pub source: Arc<Source>,
    pub root: Root,
    pub path: String,
    /// Its identity, if the listing that led here told it.
    pub listed_as: Option<Identity>,
}

impl Place {
    pub fn enter(&self, entry: &Entry) -> Self {
        Self {
            source: Arc::clone(&self.source),
            root: self.root.clone(),
            path: storage::join(&self.path, &entry.name),
            listed_as: entry.identity,
        }
    }

    /// The listing rule: whether this folder is one table rather than a schema.
    pub fn is_listed_as_table(&self, listing: &Listing, stop: &Stop) -> bool {
        let is_in = |patterns: &List| patterns.0.iter().any(|it| matches(it, &self.path));
        if self.path.is_empty() || is_in(&self.source.config().schemas) {
            return false;
        }
        is_in(&self.source.config().tables)
            || listing.looks_like_dataset()
            || self
                .root
                .refuse_table_format(&self.path, listing, stop)
                .is_err()
    }
}

/// In `pattern`, a `*` between slashes stands for any one name.
fn matches(pattern: &str, path: &str) -> bool {
    let (wanted, parts) = (pattern.trim_matches('/').split('/'), path.split('/'));
    wanted.clone().count() == parts.clone().count()
        && wanted
            .zip(parts)
            .all(|(wanted, part)| wanted == "*" || names::same(wanted, part))
}

pub(super) struct Sources {
    all: Vec<Arc<Source>>,
    state_dir: PathBuf,
    state: Identity,
    caches: Arc<Caches>,
}

impl Sources {
    pub fn open(
        configured: &BTreeMap<String, SourceConfig>,
        state_dir: &Path,
        caches: Arc<Caches>,
    ) -> Result<Self> {
        let scratch = state_dir.join("scratch");
        storage::create_folder(&scratch)
            .map_err(|error| storage::unwritable(scratch.display(), error))?;
        let built_in = |path, writable| SourceConfig {
            path,
            writable,
            ..SourceConfig::default()
        };
        let state = Site::open(SCRATCH, built_in(state_dir.to_owned(), false), &caches)?;
        let mut sources = Self {
            all: Vec::new(),
            state_dir: state_dir.to_owned(),
            state: state.root()?.0,
            caches,
        };
        sources.add(SCRATCH, built_in(scratch, true))?;
        if configured.is_empty() {
            sources.add(samples::NAME, built_in(samples::unpack(state_dir)?, false))?;
        }
        for (name, config) in configured {
            sources.add(name, config.clone())?;
        }
        Ok(sources)
    }

    pub fn reopen(&self, configured: &BTreeMap<String, SourceConfig>) -> Result<Self> {
        Self::open(configured, &self.state_dir, Arc::clone(&self.caches))
    }

    fn add(&mut self, name: &str, config: SourceConfig) -> Result<()> {
        let refusal = |cause: &str| {
            ErrorKind::Validation.error(format!("A source cannot be called {name}: {cause}"))
        };
        if self.is_taken(name) {
            return Err(refusal("that name is taken, and names ignore case"));
        }
        if name.starts_with(views::HOME_PREFIX) || name.contains('/') {
            return Err(refusal("it must not start with @ or hold a slash"));
        }
        let site = Site::open(name, config, &self.caches)?;
        if site.config.writable {
            Draft::sweep(&site.root()?.1);
        }
        let name = name.to_owned();
        self.all.push(Arc::new(Source { name, site }));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Source>> {
        self.all
            .iter()
            .find(|source| names::same(&source.name, name))
    }

    /// Whether a source or a system schema has this name, whoever may see it.
    pub fn is_taken(&self, name: &str) -> bool {
        let system = [information_schema::NAME, system::NAME];
        self.get(name).is_some() || system.iter().any(|it| names::same(it, name))
    }

    pub fn seen_by(&self, user: &User) -> impl Iterator<Item = &Arc<Source>> {
        self.all.iter().filter(move |source| source.admits(user))
    }

    /// The source's folder as `user` sees it. The state folder, and any source
    /// that is closed to them, look empty should they lie inside it.
    pub fn enter(&self, source: &Arc<Source>, user: &User) -> Result<Place> {
        let (own, root) = source.site.root()?;
        let mut private = vec![self.state];
        for closed in self.all.iter().filter(|other| !other.admits(user)) {
            let folder = Identity::of_folder(&closed.config().path);
            private.extend(folder.filter(|folder| !folder.is_same_node(&own)));
        }
        Ok(Place {
            source: Arc::clone(source),
            root: root.hiding(private),
            path: String::new(),
            listed_as: None,
        })
    }
}
