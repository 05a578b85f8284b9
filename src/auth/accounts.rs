//! The accounts in the state folder, and the first admin's password file.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use argon2::password_hash::SaltString;
use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use rand::distr::{Alphanumeric, SampleString};
use serde::{Deserialize, Serialize};

use crate::session::User;
use crate::{names, state, storage};

const FORMAT: u32 = 1;
const ACCOUNTS_FILE: &str = "accounts.json";
const FIRST_PASSWORD_FILE: &str = "admin-password";
const MAX_NAME_BYTES: usize = 128;
pub const FIRST_ADMIN: &str = "admin";

#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    #[error("the user {0:?} already exists")]
    Exists(String),
    #[error("there is no user {0:?}")]
    Missing(String),
    #[error("a user name has 1 to {MAX_NAME_BYTES} bytes, and no control characters")]
    BadName,
    #[error("the password may not be empty")]
    EmptyPassword,
    #[error("{path} has format {0}, and this release reads format {FORMAT}; upgrade Gangway", path = .1.display())]
    NewerFormat(u32, PathBuf),
    #[error("cannot use {path}: {0}", path = .1.display())]
    File(io::Error, PathBuf),
    #[error("cannot hash the password: {0}")]
    Hash(#[from] argon2::password_hash::Error),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Account {
    /// Argon2id, as a PHC string, which carries its own salt and costs.
    pub(super) hash: String,
    admin: bool,
}

type Users = BTreeMap<String, Account>;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    users: T,
}

/// Each call reads the file again, so changes reach a running server.
#[derive(Debug, Clone)]
pub struct Accounts {
    folder: PathBuf,
}

impl Accounts {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            folder: state_dir.to_owned(),
        }
    }

    pub fn list(&self) -> Result<Vec<User>, AccountError> {
        let users = self.read()?.into_iter();
        Ok(users
            .map(|(name, account)| User {
                name,
                is_admin: account.admin,
            })
            .collect())
    }

    pub fn add(&self, name: &str, password: &str, admin: bool) -> Result<(), AccountError> {
        check_name(name)?;
        let hash = hash(password)?;
        self.change(|users| match spelling(users, name) {
            Ok(known) => Err(AccountError::Exists(known)),
            Err(_) => {
                users.insert(name.to_owned(), Account { hash, admin });
                Ok(())
            }
        })
    }

    pub fn set_password(&self, name: &str, password: &str) -> Result<(), AccountError> {
        let hash = hash(password)?;
        self.change(|users| {
            users
                .entry(spelling(users, name)?)
                .and_modify(|account| account.hash = hash);
            Ok(())
        })?;
        self.forget_first_password(name)
    }

    pub fn remove(&self, name: &str) -> Result<(), AccountError> {
        self.change(|users| {
            users.remove(&spelling(users, name)?);
            Ok(())
        })?;
        self.forget_first_password(name)
    }

    /// With no account yet, makes an admin and returns its random password.
    pub fn ensure_first_admin(&self) -> Result<Option<String>, AccountError> {
        if !self.read()?.is_empty() {
            return Ok(None);
        }
        let password = Alphanumeric.sample_string(&mut rand::rng(), 24);
        // The password is stored first: a crash in between must not leave an
        // account that nobody can log in to.
        self.write(FIRST_PASSWORD_FILE, format!("{password}\n").as_bytes())?;
        self.add(FIRST_ADMIN, &password, true)?;
        Ok(Some(password))
    }

    pub fn first_password_file(&self) -> PathBuf {
        self.folder.join(FIRST_PASSWORD_FILE)
    }

    pub(super) fn find(&self, name: &str) -> Result<Option<(User, Account)>, AccountError> {
        let found = self
            .read()?
            .into_iter()
            .find(|(known, _)| names::same(known, name));
        Ok(found.map(|(name, account)| {
            (
                User {
                    name,
                    is_admin: account.admin,
                },
                account,
            )
        }))
    }

    pub(super) fn hashes(&self) -> Result<HashSet<String>, AccountError> {
        Ok(self
            .read()?
            .into_values()
            .map(|account| account.hash)
            .collect())
    }

    fn forget_first_password(&self, name: &str) -> Result<(), AccountError> {
        let path = self.first_password_file();
        if names::same(name, FIRST_ADMIN) && path.exists() {
            fs::remove_file(&path).map_err(|error| AccountError::File(error, path))?;
        }
        Ok(())
    }

    fn read(&self) -> Result<Users, AccountError> {
        let path = self.folder.join(ACCOUNTS_FILE);
        let failed = |error: io::Error| AccountError::File(error, path.clone());
        let json = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Users::new()),
            read => read.map_err(failed)?,
        };
        let stored: Stored<Option<serde_json::Value>> =
            serde_json::from_slice(&json).map_err(|error| failed(error.into()))?;
        if stored.format > FORMAT {
            return Err(AccountError::NewerFormat(stored.format, path));
        }
        serde_json::from_value(stored.users.unwrap_or_default())
            .map_err(|error| failed(error.into()))
    }

    fn change(
        &self,
        edit: impl FnOnce(&mut Users) -> Result<(), AccountError>,
    ) -> Result<(), AccountError> {
        let failed = |error| AccountError::File(error, self.folder.clone());
        state::create(&self.folder).map_err(failed)?;
        let lock = File::create(self.folder.join("accounts.lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        storage::sweep_drafts(&self.folder).map_err(failed)?;
        let mut users = self.read()?;
        edit(&mut users)?;
        let json = serde_json::to_vec_pretty(&Stored {
            format: FORMAT,
            users,
        });
        self.write(ACCOUNTS_FILE, &json.map_err(|error| failed(error.into()))?)
    }

    fn write(&self, file: &str, contents: &[u8]) -> Result<(), AccountError> {
        let path = self.folder.join(file);
        storage::replace_file(&path, contents).map_err(|error| AccountError::File(error, path))
    }
}

/// The stored spelling of `name`.
fn spelling(users: &Users, name: &str) -> Result<String, AccountError> {
    let known = users.keys().find(|known| names::same(known, name));
    known
        .cloned()
        .ok_or_else(|| AccountError::Missing(name.to_owned()))
}

pub(super) fn check_name(name: &str) -> Result<(), AccountError> {
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len());
    (fits && !name.contains(char::is_control))
        .then_some(())
        .ok_or(AccountError::BadName)
}

pub(super) fn hash(password: &str) -> Result<String, AccountError> {
    if password.is_empty() {
        return Err(AccountError::EmptyPassword);
    }
    let salt = SaltString::encode_b64(&rand::random::<[u8; 16]>())?;
    Ok(Argon2::default()
        .hash_password(password.as_bytes(), &salt)?
        .to_string())
}

pub(super) fn verify(password: &str, hash: &str) -> bool {
    PasswordHash::new(hash).is_ok_and(|hash| {
        Argon2::default()
            .verify_password(password.as_bytes(), &hash)
            .is_ok()
    })
}

/// Fails, and takes as long as [`verify`].
pub(super) fn verify_nobody() -> bool {
    let _ = std::hint::black_box(hash("any password"));
    false
}
