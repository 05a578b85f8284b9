//! Finds every file of a folder that is read as one table.

use super::blocking::Stop;
use super::file::{PinnedFile, unreadable};
use super::format::{FileKind, is_foreign};
use super::identity::Identity;
use super::listing::{EntryKind, Listing};
use super::root::{Root, join};
use crate::error::{ErrorKind, Result};

const MAX_DEPTH: usize = 64;

/// A file's path, and its identity if its listing gave that.
type Found = (String, Option<Identity>);

/// The folders above the one in hand, which a link must not lead back into.
#[derive(Default, Clone)]
pub struct Ancestors(Vec<Identity>);

impl Ancestors {
    /// The ancestors of `folder`'s children, unless `folder` is its own ancestor.
    pub fn enter(&self, folder: &Listing) -> Option<Self> {
        let is_cycle = self.0.iter().any(|it| it.is_same_node(&folder.identity));
        (!is_cycle).then(|| Self([&self.0[..], &[folder.identity]].concat()))
    }

    pub fn is_too_deep(&self) -> bool {
        self.0.len() > MAX_DEPTH
    }
}

impl Root {
    /// Fails for a table whose log says which of its files still count.
    pub fn refuse_table_format(&self, folder: &str, listing: &Listing, stop: &Stop) -> Result<()> {
        let is_iceberg = || match self.list_blocking(&join(folder, "metadata"), stop) {
            Ok(files) => Ok(files
                .entries()
                .iter()
                .any(|it| it.name.contains(".metadata.json"))),
            Err(error) if error.kind == ErrorKind::Resource => Err(error),
            Err(_) => Ok(false),
        };
        let format = if listing.has("_delta_log") {
            "a Delta Lake"
        } else if listing.has(".hoodie") {
            "a Hudi"
        } else if listing.has("metadata") && is_iceberg()? {
            "an Iceberg"
        } else {
            return Ok(());
        };
        Err(ErrorKind::Unsupported.error(format!(
            "{} is {format} table, which Gangway does not read: its files may hold deleted rows",
            self.label(folder)
        )))
    }

    /// The data files beneath `folder`, which are all of one kind: `wanted`,
    /// or else the one that their names give.
    pub fn data_files(
        &self,
        folder: &str,
        wanted: Option<FileKind>,
        stop: &Stop,
    ) -> Result<(FileKind, Vec<PinnedFile>)> {
        let mut found = Vec::new();
        self.before_walking(folder, stop)?.collect(
            folder,
            &Ancestors::default(),
            &mut found,
            stop,
        )?;
        let kind = match wanted {
            Some(kind) => kind,
            None => self.only_kind(folder, &found)?,
        };
        // When no extension says `wanted`, the user knows better than the names.
        let is_of_kind = |(path, _): &Found| FileKind::of(path) == Some(kind);
        if found.iter().any(is_of_kind) {
            found.retain(is_of_kind);
        }
        let pinned = found.into_iter().map(|(path, identity)| {
            stop.check()?;
            self.pin(path, identity)
        });
        Ok((kind, pinned.collect::<Result<_>>()?))
    }

    fn only_kind(&self, folder: &str, found: &[Found]) -> Result<FileKind> {
        let paths = || found.iter().map(|(path, _)| path);
        if let Some(path) = paths().find(|path| is_foreign(path)) {
            let cause = "only Parquet, CSV and JSON are read, the last two also in gzip or zstd";
            return Err(unreadable(&self.label(path), cause));
        }
        let label = self.label(folder);
        let mut known = paths().filter_map(|it| Some((it, FileKind::of(it)?)));
        let (first, kind) = known
            .next()
            .ok_or_else(|| unreadable(&label, "it holds no Parquet, CSV or JSON files"))?;
        match known.find(|other| other.1 != kind) {
            None => Ok(kind),
            Some((other, _)) => Err(ErrorKind::DataRead.error(format!(
                "Cannot read {label} as one table: {first} and {other} differ in format. \
                 Choose one, as in TABLE(folder(type => 'parquet'))"
            ))),
        }
    }

    fn collect(
        &self,
        folder: &str,
        ancestors: &Ancestors,
        found: &mut Vec<Found>,
        stop: &Stop,
    ) -> Result<()> {
        if ancestors.is_too_deep() {
            let cause = format!("it is more than {MAX_DEPTH} folders deep");
            return Err(unreadable(&self.label(folder), cause));
        }
        let listing = self.list_blocking(folder, stop)?;
        self.refuse_table_format(folder, &listing, stop)?;
        let Some(ancestors) = ancestors.enter(&listing) else {
            return Ok(());
        };
        for entry in listing.visible() {
            let path = join(folder, &entry.name);
            match entry.kind {
                EntryKind::File => found.push((path, entry.identity)),
                EntryKind::Folder => self.collect(&path, &ancestors, found, stop)?,
                EntryKind::Refused => return Err(self.refusal(&path)),
            }
        }
        Ok(())
    }
}
