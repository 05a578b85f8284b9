//! The state folder, which holds accounts, views, `$scratch` and spill files.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Makes the folder, for its owner only, unless it exists.
pub fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Keeps other servers out of the folder until the returned file is closed.
pub fn claim(folder: &Path) -> io::Result<File> {
    create(folder)?;
    let lock = File::create(folder.join("server.lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(error),
        Err(TryLockError::WouldBlock) => Err(io::Error::new(
            io::ErrorKind::ResourceBusy,
            "another server is using it; give each server its own --state-dir",
        )),
    }
}

/// Claims the first free `workers/N` beneath `folder`, so that workers need no folders of their own.
pub fn claim_for_worker(folder: &Path) -> io::Result<(PathBuf, File)> {
    let mut number = 0;
    loop {
        let own = folder.join("workers").join(number.to_string());
        match claim(&own) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => number += 1,
            claimed => return Ok((own, claimed?)),
        }
    }
}

/// The spill folder of a claimed state folder, rid of what a killed process left.
pub fn fresh_spill_folder(folder: &Path) -> PathBuf {
    let spill = folder.join("spill");
    for entry in fs::read_dir(&spill).into_iter().flatten().flatten() {
        if entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(b"datafusion-")
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    spill
}

/// What users stored. The rest is made anew at each start.
const STORED: [&str; 4] = ["accounts.json", "admin-password", "views", "scratch"];

/// Makes `to` a state folder with what `from` holds, which may be in use. It has
/// every change that was acknowledged before the call, and no part of any other.
pub fn back_up(from: &Path, to: &Path) -> io::Result<()> {
    fs::read_dir(from)?;
    if to.exists() {
        return Err(io::Error::other("the destination already exists"));
    }
    let to = std::path::absolute(to)?;
    let parent = to.parent().ok_or(io::ErrorKind::InvalidInput)?;
    // Named only once it is whole. It is private to its owner from the start.
    let mut builder = tempfile::Builder::new();
    let draft = builder
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(parent)?;
    STORED
        .iter()
        .try_for_each(|name| copy(&from.join(name), &draft.path().join(name)))?;
    File::open(draft.path())?.sync_all()?;
    fs::rename(draft.path(), &to)?;
    File::open(parent)?.sync_all()
}

/// Files never change in place, and a table comes and goes by one rename. So the
/// copy of a folder is whole if the same folder is still there afterwards.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut original = match File::open(from) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let before = original.metadata()?;
    if before.is_file() {
        let mut file = File::create_new(to)?;
        file.set_permissions(before.permissions())?;
        io::copy(&mut original, &mut file)?;
        return file.sync_all();
    }
    fs::create_dir(to)?;
    let copied = fs::read_dir(from).and_then(|mut entries| {
        entries.try_for_each(|entry| match entry?.file_name() {
            // Drafts of writes are hidden.
            name if name.as_encoded_bytes().starts_with(b".") => Ok(()),
            name => copy(&from.join(&name), &to.join(&name)),
        })
    });
    if fs::metadata(from).is_ok_and(|after| after.ino() == before.ino()) {
        return copied.and_then(|()| File::open(to)?.sync_all());
    }
    fs::remove_dir_all(to)?;
    copy(from, to)
}
