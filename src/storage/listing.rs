//! The entries of one folder, and what their names alone say about it.

use std::collections::HashMap;

use super::format::{FileKind, is_part_name, stem};
use super::identity::Identity;
use super::write::Marker;
use crate::names;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
    /// A device, a pipe, or a link that is broken or leads out of the source.
    Refused,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    pub kind: EntryKind,
    /// A bucket's listing tells this, and a folder's does not.
    pub identity: Option<Identity>,
    is_link: bool,
    is_data_file: bool,
    stem_length: usize,
    is_stem_shared: bool,
}

impl Entry {
    pub(super) fn new(name: String, kind: EntryKind, is_link: bool) -> Self {
        Self {
            kind,
            identity: None,
            is_link,
            is_data_file: kind == EntryKind::File && FileKind::of(&name).is_some(),
            stem_length: match kind {
                EntryKind::Folder => name.len(),
                _ => stem(&name).len(),
            },
            is_stem_shared: false,
            name,
        }
    }

    pub(super) fn known_as(self, identity: Identity) -> Self {
        let identity = Some(identity);
        Self { identity, ..self }
    }

    /// Hadoop's rule, which keeps markers and unfinished output out of tables.
    pub fn is_hidden(&self) -> bool {
        self.name.starts_with('.') || (self.name.starts_with('_') && !self.name.contains('='))
    }

    pub fn is_folder(&self) -> bool {
        self.kind == EntryKind::Folder
    }

    pub fn is_data_file(&self) -> bool {
        self.is_data_file
    }

    /// The name without a data file's extensions.
    fn stem(&self) -> &str {
        &self.name[..self.stem_length]
    }

    /// A file is shown without its extension, unless two would share a name.
    pub fn shown_name(&self) -> &str {
        if self.is_stem_shared {
            &self.name
        } else {
            self.stem()
        }
    }
}

#[derive(Debug)]
pub struct Listing {
    pub(super) identity: Identity,
    /// Sorted by name.
    entries: Vec<Entry>,
    /// Positions in `entries`, by folded stem.
    by_stem: HashMap<String, Vec<usize>>,
    has_links: bool,
}

impl Listing {
    pub(super) fn new(identity: Identity, mut entries: Vec<Entry>) -> Self {
        entries.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        let mut by_stem = HashMap::<_, Vec<_>>::with_capacity(entries.len());
        for (position, entry) in entries.iter().enumerate() {
            let key = names::fold(entry.stem());
            by_stem.entry(key).or_default().push(position);
        }
        let mut listing = Self {
            identity,
            has_links: entries.iter().any(|entry| entry.is_link),
            entries,
            by_stem,
        };
        for position in 0..listing.entries.len() {
            let stem = listing.entries[position].stem();
            let is_shared = listing.called(stem).nth(1).is_some();
            listing.entries[position].is_stem_shared = is_shared;
        }
        listing
    }

    pub(super) fn has_links(&self) -> bool {
        self.has_links
    }

    pub(super) fn memory_size(&self) -> usize {
        let entries = self.entries.iter().map(|entry| 192 + 2 * entry.name.len());
        256 + entries.sum::<usize>()
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn visible(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.is_hidden())
    }

    pub fn has(&self, name: &str) -> bool {
        let found = self
            .entries
            .binary_search_by(|it| it.name.as_str().cmp(name));
        found.is_ok()
    }

    /// The entries that `name` means equally well. An exact match beats one
    /// that ignores case, and a whole name beats one without its extension.
    pub fn find(&self, name: &str) -> Vec<&Entry> {
        if name.starts_with('.') {
            return Vec::new();
        }
        let rank = |entry: &Entry| {
            let matches = [
                entry.name == name,
                entry.stem() == name,
                names::same(&entry.name, name),
                names::same(entry.stem(), name),
            ];
            matches.iter().position(|matched| *matched)
        };
        let ranked: Vec<_> = self
            .called(name)
            .filter_map(|it| Some((rank(it)?, it)))
            .collect();
        let best = ranked.iter().map(|(rank, _)| *rank).min();
        let best = ranked.into_iter().filter(|(rank, _)| Some(*rank) == best);
        best.map(|(_, entry)| entry).collect()
    }

    /// The entries whose name or stem is `name`, in any case.
    fn called<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Entry> {
        let bare = Some(stem(name)).filter(|bare| *bare != name);
        let stems = [name].into_iter().chain(bare);
        let positions = stems.filter_map(|stem| self.by_stem.get(&names::fold(stem)));
        let entries = positions.flatten().map(|position| &self.entries[*position]);
        entries.filter(move |it| names::same(&it.name, name) || names::same(it.stem(), name))
    }

    /// Whether the folder holds the pieces of one table rather than many tables.
    pub fn looks_like_dataset(&self) -> bool {
        let is_numbered = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_digit() || "-_".contains(c))
        };
        let is_piece = |entry: &Entry| match entry.kind {
            EntryKind::Folder => is_numbered(&entry.name),
            _ => is_part_name(entry.stem()),
        };
        let content = || {
            self.visible()
                .filter(|it| it.is_folder() || it.is_data_file())
        };
        self.has("_SUCCESS")
            || self.has(Marker::FILE_NAME)
            || content().any(|entry| entry.is_folder() && entry.name.contains('='))
            || (content().next().is_some() && content().all(is_piece))
    }
}
