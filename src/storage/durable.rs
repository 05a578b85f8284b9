//! Changes to the state folder that are whole or absent after a crash.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::error::{Error, ErrorKind};

const DRAFT_PREFIX: &str = ".gangway-draft-";

pub fn unwritable(place: impl fmt::Display, cause: impl fmt::Display) -> Error {
    ErrorKind::DataWrite.error(format!("Cannot write to {place}: {cause}"))
}

/// Replaces the file at `path` with one that only its owner can read.
pub fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .tempfile_in(parent(path)?)?;
    // The lock tells `sweep_drafts` that the writer is alive.
    draft.as_file().lock()?;
    draft.write_all(contents)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    sync_parent(path)
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)?;
    sync_parent(path)
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(path)?;
    sync_parent(path)
}

/// Removes what calls of [`replace_file`] left in `folder` when they were killed.
pub fn sweep_drafts(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_draft = entry
            .file_name()
            .to_string_lossy()
            .starts_with(DRAFT_PREFIX);
        if is_draft && File::open(entry.path()).is_ok_and(|draft| draft.try_lock().is_ok()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn parent(path: &Path) -> io::Result<&Path> {
    match path.parent().ok_or(io::ErrorKind::InvalidInput)? {
        folder if folder.as_os_str().is_empty() => Ok(Path::new(".")),
        folder => Ok(folder),
    }
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path)?)?.sync_all()
}
