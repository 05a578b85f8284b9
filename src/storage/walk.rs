//! Finds every file of a folder that is read as one table.

use super::blocking::Stop;
use super::file::{Identity, PinnedFile, unreadable};
use super::format::{FileKind, is_foreign};
use super::listing::{EntryKind, Listing};
use super::root::{Root, join};
use crate::error::{ErrorKind, Result};

const MAX_DEPTH: usize = 64;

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
    pub fn refuse_table_format(&self, folder: &str, listing: &Listing) -> Result<()> {
        let is_iceberg = || {
            let entries = self.dir.read_dir(join(folder, "metadata")).into_iter();
            let mut names = entries.flatten().flatten().map(|entry| entry.file_name());
            names.any(|name| name.to_string_lossy().contains(".metadata.json"))
        };
        let format = if listing.has("_delta_log") {
            "a Delta Lake"
        } else if listing.has(".hoodie") {
            "a Hudi"
        } else if listing.has("metadata") && is_iceberg() {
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
        let mut paths = Vec::new();
        self.collect(folder, &Ancestors::default(), &mut paths, stop)?;
        let kind = match wanted {
            Some(kind) => kind,
            None => self.only_kind(folder, &paths)?,
        };
        // When no extension says `wanted`, the user knows better than the names.
        if paths.iter().any(|path| FileKind::of(path) == Some(kind)) {
            paths.retain(|path| FileKind::of(path) == Some(kind));
        }
        let pinned = paths.into_iter().map(|path| {
            stop.check()?;
            self.pin(path)
        });
        Ok((kind, pinned.collect::<Result<_>>()?))
    }

    fn only_kind(&self, folder: &str, paths: &[String]) -> Result<FileKind> {
        if let Some(path) = paths.iter().find(|path| is_foreign(path)) {
            let cause = "only Parquet, CSV and JSON are read, the last two also in gzip or zstd";
            return Err(unreadable(&self.label(path), cause));
        }
        let label = self.label(folder);
        let mut known = paths.iter().filter_map(|it| Some((it, FileKind::of(it)?)));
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
        paths: &mut Vec<String>,
        stop: &Stop,
    ) -> Result<()> {
        if ancestors.is_too_deep() {
            let cause = format!("it is more than {MAX_DEPTH} folders deep");
            return Err(unreadable(&self.label(folder), cause));
        }
        let listing = self.list_blocking(folder, stop)?;
        self.refuse_table_format(folder, &listing)?;
        let Some(ancestors) = ancestors.enter(&listing) else {
            return Ok(());
        };
        for entry in listing.visible() {
            let path = join(folder, &entry.name);
            match entry.kind {
                EntryKind::File => paths.push(path),
                EntryKind::Folder => self.collect(&path, &ancestors, paths, stop)?,
                EntryKind::Refused => return Err(self.refusal(&path)),
            }
        }
        Ok(())
    }
}
