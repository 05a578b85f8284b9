//! Who is asking, and the settings that their statements run under.

mod options;

use std::sync::Arc;

use parking_lot::Mutex;

pub use self::options::{OptionValue, Options};
use crate::names::Quoting;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct User {
    pub name: String,
    pub is_admin: bool,
}

impl User {
    /// Whether this user may see and stop what belongs to `owner`.
    pub fn oversees(&self, owner: &str) -> bool {
        self.is_admin || self.name == owner
    }
}

/// The product that a client believes it is talking to.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    #[default]
    Dremio,
    /// Its date formats are Joda's, and its catalog has another name.
    Drill,
}

impl Family {
    pub fn catalog_name(self) -> &'static str {
        match self {
            Self::Dremio => "DREMIO",
            Self::Drill => "DRILL",
        }
    }
}

/// A session's state at one moment. A statement keeps the one it began with.
#[derive(Debug, Clone, PartialEq)]
pub struct Context {
    pub user: User,
    pub family: Family,
    pub quoting: Quoting,
    pub default_schema: Vec<String>,
    /// Without them, lists, structs and maps are sent as JSON text.
    pub complex_types: bool,
    pub options: Options,
}

impl Context {
    pub fn new(user: User) -> Self {
        Self {
            user,
            family: Family::default(),
            quoting: Quoting::default(),
            default_schema: Vec::new(),
            complex_types: true,
            options: Options::default(),
        }
    }
}

/// The state that outlives a statement. It is not tied to a socket.
#[derive(Debug)]
pub struct Session(Mutex<Arc<Context>>);

impl Session {
    pub fn new(context: Context) -> Self {
        Self(Mutex::new(Arc::new(context)))
    }

    pub fn context(&self) -> Arc<Context> {
        Arc::clone(&self.0.lock())
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Context) -> T) -> T {
        change(Arc::make_mut(&mut self.0.lock()))
    }
}
