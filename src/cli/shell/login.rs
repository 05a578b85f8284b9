//! Finds the name and password to log in with.

use std::net::IpAddr;

use super::Args;
use crate::auth::{FIRST_ADMIN, first_admin_login};
use crate::client::Login;
use crate::error::{ErrorKind, Result};

pub(super) fn of(args: &Args) -> Result<Login> {
    let user = args.user.as_deref().filter(|user| !user.is_empty());
    let user = user.unwrap_or(FIRST_ADMIN);
    let given = std::env::var("GANGWAY_PASSWORD").ok();
    let known = given.filter(|password| !password.is_empty());
    let password = known.or_else(|| first_password(args, user));
    let password = password.map_or_else(|| ask(user), Ok)?;
    let schema = args
        .schema
        .clone()
        .map(|schema| ("schema".to_owned(), schema));
    Ok(Login {
        properties: schema.into_iter().collect(),
        tls_ca: args.tls_ca.clone(),
        ..Login::new(&args.host, args.port, user, &password)
    })
}

/// The password in this machine's state folder is never sent to another.
fn first_password(args: &Args, user: &str) -> Option<String> {
    let (admin, password) = first_admin_login(&args.state_dir)?;
    (admin == user && is_this_machine(&args.host)).then_some(password)
}

fn is_this_machine(host: &str) -> bool {
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

fn ask(user: &str) -> Result<String> {
    rpassword::prompt_password(format!("Password for {user}: ")).map_err(|error| {
        ErrorKind::Permission.error(format!(
            "No password for {user}: set GANGWAY_PASSWORD, since the prompt failed ({error})"
        ))
    })
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::auth::Accounts;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: Args,
    }

    #[test]
    fn the_first_password_is_offered_only_for_its_account_on_this_machine() {
        let state = tempfile::tempdir().unwrap();
        let password = Accounts::new(state.path()).ensure_first_admin().unwrap();
        let offered = |host, user| {
            let state = state.path().to_str().unwrap();
            let command = Command::parse_from(["sql", "--host", host, "--state-dir", state]);
            first_password(&command.args, user)
        };
        assert!(password.is_some());
        for host in ["127.0.0.1", "::1", "localhost"] {
            assert_eq!(offered(host, FIRST_ADMIN), password, "{host}");
            assert_eq!(offered(host, "ana"), None, "{host}");
        }
        for host in ["192.0.2.1", "localhost.example", "127.0.0.1.example"] {
            assert_eq!(offered(host, FIRST_ADMIN), None, "{host}");
        }
    }
}
