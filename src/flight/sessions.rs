//! Bearer tokens, and the session that each stands for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::auth::Pass;
use crate::door::{self, Refusal};
use crate::session::{Context, Session};

/// Most clients never log out. Past this, a user's least recently used token ends.
const TOKENS_PER_USER: usize = 5000;

/// The headers that are settings. Any other, such as Dremio's `routing_tag`, is ignored.
const SETTINGS: [&str; 3] = ["schema", "quoting", "impersonation_target"];

pub(super) struct Login {
    pub pass: Pass,
    pub session: Arc<Session>,
    /// Of its token. A lookup by digest tells nothing by the time that it takes.
    digest: blake3::Hash,
    last_use: Mutex<Instant>,
    /// The value that each of [`SETTINGS`] last had.
    headers: Mutex<[Option<String>; 3]>,
}

impl Login {
    /// Clients repeat their headers on each call. Only a new value counts, or it would undo `USE`.
    pub fn follow_headers<'a>(
        &self,
        header: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<(), Refusal> {
        let (mut before, now) = (self.headers.lock(), SETTINGS.map(header));
        let changed = |name: &str| {
            let at = SETTINGS.iter().position(|known| *known == name)?;
            now[at].filter(|value| before[at].as_deref() != Some(value))
        };
        if SETTINGS.into_iter().any(|name| changed(name).is_some()) {
            self.session
                .update(|context| door::apply_properties(context, changed))?;
            *before = now.map(|value| value.map(str::to_owned));
        }
        Ok(())
    }
}

pub(super) struct Sessions {
    timeout: Duration,
    logins: Mutex<Logins>,
}

#[derive(Default)]
struct Logins {
    by_token: HashMap<blake3::Hash, Arc<Login>>,
    by_user: HashMap<String, Vec<Arc<Login>>>,
}

impl Sessions {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            logins: Mutex::default(),
        }
    }

    /// Returns the token too.
    pub fn open(&self, pass: Pass) -> (Arc<Login>, String) {
        let token = hex::encode(rand::random::<[u8; 32]>());
        let login = Arc::new(Login {
            session: Arc::new(Session::new(Context::new(pass.user.clone()))),
            digest: blake3::hash(token.as_bytes()),
            last_use: Mutex::new(Instant::now()),
            headers: Mutex::default(),
            pass,
        });
        let Logins { by_token, by_user } = &mut *self.logins.lock();
        let own = by_user.entry(login.pass.user.name.clone()).or_default();
        if own.len() >= TOKENS_PER_USER
            && let Some(oldest) = (0..own.len()).min_by_key(|&at| *own[at].last_use.lock())
        {
            by_token.remove(&own.swap_remove(oldest).digest);
        }
        own.push(Arc::clone(&login));
        by_token.insert(login.digest, Arc::clone(&login));
        (login, token)
    }

    pub fn find(&self, token: &str) -> Result<Arc<Login>, Refusal> {
        let digest = blake3::hash(token.as_bytes());
        let login = self.logins.lock().by_token.get(&digest).cloned();
        let login = login
            .filter(|login| login.last_use.lock().elapsed() < self.timeout)
            .ok_or(Refusal::Denied(
                "The token is unknown or has expired. Log in again",
            ))?;
        if login.pass.is_revoked() {
            return Err(Refusal::Denied(Pass::REVOKED));
        }
        *login.last_use.lock() = Instant::now();
        Ok(login)
    }

    pub fn close(&self, login: &Login) {
        let Logins { by_token, by_user } = &mut *self.logins.lock();
        by_token.remove(&login.digest);
        if let Some(own) = by_user.get_mut(&login.pass.user.name) {
            own.retain(|other| other.digest != login.digest);
        }
    }
}
