//! A few small tables, served when no source is configured.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::storage::{self, unwritable};

pub(super) const NAME: &str = "samples";

const FILES: [(&str, &str); 3] = [
    ("missions.json", include_str!("samples/missions.json")),
    ("moons.csv", include_str!("samples/moons.csv")),
    ("planets.csv", include_str!("samples/planets.csv")),
];

/// Puts the files in the state folder, to be read as any others are.
pub(super) fn unpack(state_dir: &Path) -> Result<PathBuf> {
    let folder = state_dir.join(NAME);
    let write = || {
        storage::create_folder(&folder)?;
        FILES
            .iter()
            .try_for_each(|(name, text)| fs::write(folder.join(name), text))
    };
    write().map_err(|error| unwritable(folder.display(), error))?;
    Ok(folder)
}
