//! Compiles `proto/` without needing `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files =
        ["handshake", "metadata", "query", "server_meta"].map(|name| format!("{name}.proto"));
    prost_build::compile_fds(protox::compile(files, ["proto"])?)?;
    Ok(())
}
