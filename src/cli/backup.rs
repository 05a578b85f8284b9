//! `gangway backup`: a copy of the state folder that a server can start on.

use std::path::PathBuf;

use super::{Failure, StateArgs};
use crate::state;

#[derive(clap::Args)]
#[command(after_help = "To restore, start the server with the copy as its --state-dir.")]
pub struct Args {
    /// The folder to make
    destination: PathBuf,
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let (from, to) = (args.state.folder()?, args.destination);
    state::back_up(&from, &to).map_err(|error| {
        format!(
            "cannot copy {} to {}: {error}",
            from.display(),
            to.display()
        )
        .into()
    })
}
