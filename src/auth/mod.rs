//! Accounts, and the check of a user's password.

mod accounts;
mod throttle;

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use moka::sync::Cache;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

pub use self::accounts::{AccountError, Accounts, FIRST_ADMIN};
use self::throttle::Throttle;
use crate::names;
use crate::session::User;

/// Each Argon2 run takes 19 MiB and a core for some milliseconds.
const CONCURRENT_HASHES: usize = 2;
/// In units of the run's own time. A flood of wrong logins gets half a core.
const REST_AFTER_FAILURE: u32 = 3;

/// A login that passed. It lasts as long as the password that was given.
#[derive(Clone)]
pub struct Pass {
    pub user: User,
    revoked: CancellationToken,
}

impl Pass {
    /// Why the queries of a revoked pass fail.
    pub const REVOKED: &str = "The account was removed, or has a new password";

    pub fn is_revoked(&self) -> bool {
        self.revoked.is_cancelled()
    }

    pub async fn revoked(&self) {
        self.revoked.cancelled().await;
    }
}

pub struct Authenticator {
    accounts: Accounts,
    /// The admin that the environment gave, with its password's digest. It is
    /// never stored, and hides a stored account of the same name.
    given_admin: Option<(User, blake3::Hash)>,
    /// Digests of the logins that passed, so that a pool's connections do not
    /// each pay for Argon2. They cover the stored hash, and so lapse with it.
    verified: Cache<blake3::Hash, ()>,
    /// The parent of each account's passes, by its stored hash.
    issued: Mutex<HashMap<String, CancellationToken>>,
    throttle: Throttle,
    digest_key: [u8; 32],
    hashing: Arc<Semaphore>,
}

impl Authenticator {
    pub fn new(
        accounts: Accounts,
        given_admin: Option<(&str, &str)>,
    ) -> Result<Self, AccountError> {
        accounts.list()?;
        let mut this = Self {
            accounts,
            given_admin: None,
            verified: Cache::new(10_000),
            issued: Mutex::default(),
            throttle: Throttle::new(),
            digest_key: rand::random(),
            hashing: Arc::new(Semaphore::new(CONCURRENT_HASHES)),
        };
        if let Some((name, password)) = given_admin {
            accounts::check_name(name)?;
            let admin = User {
                name: name.to_owned(),
                is_admin: true,
            };
            this.given_admin = Some((admin, this.digest("", password)));
        }
        Ok(this)
    }

    /// An unknown user and a wrong password give the same answer, in about the
    /// same time.
    pub async fn log_in(
        &self,
        address: IpAddr,
        name: &str,
        password: &str,
    ) -> Result<Option<Pass>, AccountError> {
        let attempt = self.throttle.attempt(address, name).await;
        Ok(self
            .check(name, password)
            .await?
            .inspect(|_| attempt.pass()))
    }

    async fn check(&self, name: &str, password: &str) -> Result<Option<Pass>, AccountError> {
        let stored = match &self.given_admin {
            Some((admin, digest)) if names::same(&admin.name, name) => {
                // Digests compare in constant time.
                if *digest == self.digest("", password) {
                    return Ok(Some(Pass {
                        user: admin.clone(),
                        revoked: CancellationToken::new(),
                    }));
                }
                None
            }
            _ => self.accounts.find(name)?,
        };
        let Some((user, account)) = stored else {
            self.run_argon2(accounts::verify_nobody).await;
            return Ok(None);
        };
        let digest = self.digest(&account.hash, password);
        if self.verified.get(&digest).is_none() {
            let (password, hash) = (password.to_owned(), account.hash.clone());
            if !self
                .run_argon2(move || accounts::verify(&password, &hash))
                .await
            {
                return Ok(None);
            }
            self.verified.insert(digest, ());
        }
        let revoked = self
            .issued
            .lock()
            .entry(account.hash)
            .or_default()
            .child_token();
        Ok(Some(Pass { user, revoked }))
    }

    /// Who the server's own statements run as.
    pub fn admin(&self) -> User {
        let first = || User {
            name: FIRST_ADMIN.to_owned(),
            is_admin: true,
        };
        self.given_admin
            .as_ref()
            .map_or_else(first, |(admin, _)| admin.clone())
    }

    /// Revokes the passes of users who were removed or given a new password.
    pub fn revoke_lapsed(&self) -> Result<(), AccountError> {
        // Locked first, or a pass for a password set meanwhile would be revoked.
        let mut issued = self.issued.lock();
        if !issued.is_empty() {
            let current = self.accounts.hashes()?;
            issued
                .extract_if(|hash, _| !current.contains(hash))
                .for_each(|(_, passes)| passes.cancel());
        }
        Ok(())
    }

    fn digest(&self, stored_hash: &str, password: &str) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new_keyed(&self.digest_key);
        hasher
            .update(stored_hash.as_bytes())
            .update(&[0])
            .update(password.as_bytes());
        hasher.finalize()
    }

    async fn run_argon2(&self, check: impl FnOnce() -> bool + Send + 'static) -> bool {
        let turn = Arc::clone(&self.hashing).acquire_owned().await;
        let (verdict, checked) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let began = Instant::now();
            let passed = check();
            let _ = verdict.send(passed);
            if !passed {
                std::thread::sleep(began.elapsed() * REST_AFTER_FAILURE);
            }
            drop(turn);
        });
        checked.await.unwrap_or(false)
    }
}

/// The name and password of the admin that the first start made, for as long
/// as that password stands.
pub fn first_admin_login(state_dir: &Path) -> Option<(String, String)> {
    let password = read_password(&Accounts::new(state_dir).first_password_file()).ok()?;
    Some((FIRST_ADMIN.to_owned(), password))
}

/// `GANGWAY_PASSWORD`, or else what is in the file that `GANGWAY_PASSWORD_FILE` names.
pub fn password_from_environment() -> Result<Option<String>, AccountError> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    match (
        variable("GANGWAY_PASSWORD"),
        variable("GANGWAY_PASSWORD_FILE"),
    ) {
        (None, Some(file)) => read_password(file.as_ref()).map(Some),
        (password, _) => Ok(password),
    }
}

fn read_password(file: &Path) -> Result<String, AccountError> {
    let text = std::fs::read_to_string(file)
        .map_err(|error| AccountError::File(error, file.to_owned()))?;
    let password = text.lines().next().filter(|line| !line.is_empty());
    password
        .map(str::to_owned)
        .ok_or(AccountError::EmptyPassword)
}
