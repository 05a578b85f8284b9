//! Compiles `proto/` without needing `protoc`, and gives the source code a digest.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files =
        ["handshake", "metadata", "query", "server_meta"].map(|name| format!("{name}.proto"));
    prost_build::compile_fds(protox::compile(files, ["proto"])?)?;

    let mut digest = DefaultHasher::new();
    for path in ["src", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={path}");
        absorb(Path::new(path), &mut digest)?;
    }
    println!(
        "cargo::rustc-env=SOURCE_DIGEST={:08x}",
        digest.finish() as u32
    );
    Ok(())
}

fn absorb(path: &Path, digest: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|bytes| digest.write(&bytes));
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    // Editors leave files of their own.
    paths.retain(|path| path.is_dir() || path.extension().is_some_and(|it| it == "rs"));
    paths.sort();
    paths.iter().try_for_each(|path| absorb(path, digest))
}
