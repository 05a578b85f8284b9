//! `gangway user`: accounts. A running server sees each change.

use std::io::{self, IsTerminal, Write};

use super::{Failure, StateArgs};
use crate::auth::Accounts;

#[derive(clap::Args)]
#[command(
    after_help = "A new password is asked for on a terminal, and is otherwise the first line of stdin."
)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    state: StateArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add an account
    Add {
        name: String,
        /// Let it see and stop everyone's queries
        #[arg(long)]
        admin: bool,
    },
    /// Change an account's password, and end its connections
    Passwd { name: String },
    /// Remove an account, and end its connections
    Remove { name: String },
    /// List the accounts
    List,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let accounts = Accounts::new(&args.state.folder()?);
    match args.action {
        Action::Add { name, admin } => accounts.add(&name, &new_password()?, admin)?,
        Action::Passwd { name } => accounts.set_password(&name, &new_password()?)?,
        Action::Remove { name } => accounts.remove(&name)?,
        Action::List => {
            for user in accounts.list()? {
                writeln!(
                    io::stdout(),
                    "{}\t{}",
                    user.name,
                    if user.is_admin { "admin" } else { "user" }
                )?;
            }
        }
    }
    Ok(())
}

fn new_password() -> Result<String, Failure> {
    if !io::stdin().is_terminal() {
        let line = io::stdin().lines().next();
        return Ok(
            line.ok_or("no password was given; write it to stdin, or run this on a terminal")??
        );
    }
    let password = rpassword::prompt_password("New password: ")?;
    match rpassword::prompt_password("Again: ")? == password {
        true => Ok(password),
        false => Err("the two passwords differ".into()),
    }
}
