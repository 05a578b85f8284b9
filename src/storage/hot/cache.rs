//! Which decoded columns are kept, within the memory that queries leave free.
//!
//! A column displaces only those that went unused since it was last asked for.
//! So a scan that comes once flushes nothing, one that is too large keeps a
//! steady part of itself, and a new working set moves in on its second use.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Edition;
use super::packed::{self, Packed};

/// What an entry costs beside its values.
const ENTRY_BYTES: usize = 512;
/// How many misses are remembered before all are forgotten.
const MAX_MISSES: usize = 200_000;
/// Columns of files that are gone would otherwise stay until the cache is full.
const MAX_IDLE: Duration = Duration::from_secs(3600);

/// One column of one piece, in batches.
pub(super) struct Chunk(pub Vec<Packed>);

/// It names the file by its path, so that a new edition takes the old one's place.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub file: Arc<str>,
    pub piece: usize,
    pub column: usize,
}

/// The edition of a file, and the way in which a column of it was read.
type Version = (Edition, u64);

pub(super) enum Lookup {
    Hit(Arc<Chunk>),
    Fill(Claim),
    Miss,
}

/// The default one keeps nothing.
#[derive(Default)]
pub struct ColumnCache {
    memory_limit: usize,
    /// What it may hold now.
    room: AtomicUsize,
    /// Entries and claims. It changes only under the lock.
    used: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: HashMap<Key, Entry>,
    by_last_use: BTreeMap<u64, Key>,
    claimed: HashSet<Key>,
    /// When each column that is not kept was last asked for.
    misses: HashMap<Key, u64>,
    /// Counts lookups.
    clock: u64,
}

struct Entry {
    version: Version,
    chunk: Arc<Chunk>,
    bytes: usize,
    last_use: u64,
    idle_since: Instant,
}

impl State {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }
}

impl ColumnCache {
    /// It takes up to half of `memory_limit`, while queries do not need it.
    pub fn new(memory_limit: usize) -> Self {
        let cache = Self {
            memory_limit,
            ..Self::default()
        };
        cache.give_way(0);
        cache
    }

    pub(super) fn capacity(&self) -> usize {
        self.memory_limit / 2
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Keeps within what is left of the limit while queries hold `query_bytes`.
    pub fn give_way(&self, query_bytes: usize) {
        let room = self
            .capacity()
            .min(self.memory_limit.saturating_sub(query_bytes));
        self.room.store(room, Relaxed);
        if self.used() > room {
            self.evict_while(&mut self.state.lock(), |_| self.used() > room);
        }
    }

    /// With `is_wary`, a column is not kept the first time that it is asked for.
    pub(super) fn look_up(
        self: &Arc<Self>,
        key: Key,
        version: Version,
        bytes: usize,
        is_wary: bool,
    ) -> Lookup {
        let state = &mut *self.state.lock();
        let (now, instant) = (state.tick(), Instant::now());
        match state.entries.get_mut(&key) {
            Some(entry) if entry.version == version => {
                state.by_last_use.remove(&entry.last_use);
                state.by_last_use.insert(now, key);
                (entry.last_use, entry.idle_since) = (now, instant);
                return Lookup::Hit(Arc::clone(&entry.chunk));
            }
            Some(_) => self.remove(state, &key),
            None => {}
        }
        let (room, last_miss) = (self.room.load(Relaxed), state.misses.remove(&key));
        let is_welcome = bytes <= room / 4 && (last_miss.is_some() || !is_wary);
        if is_welcome && !state.claimed.contains(&key) {
            let fits = || self.used() + bytes <= room;
            self.evict_while(state, |oldest| {
                instant - oldest.idle_since > MAX_IDLE
                    || (!fits() && Some(oldest.last_use) < last_miss)
            });
            if fits() {
                self.used.fetch_add(bytes, Relaxed);
                state.claimed.insert(key.clone());
                let cache = Arc::clone(self);
                return Lookup::Fill(Claim {
                    cache,
                    key,
                    version,
                    bytes,
                });
            }
        }
        if state.misses.len() >= MAX_MISSES {
            state.misses.clear();
        }
        state.misses.insert(key, now);
        Lookup::Miss
    }

    fn evict_while(&self, state: &mut State, should_go: impl Fn(&Entry) -> bool) {
        while let Some((_, key)) = state.by_last_use.first_key_value()
            && state.entries.get(key).is_some_and(&should_go)
        {
            self.remove(state, &key.clone());
        }
    }

    fn remove(&self, state: &mut State, key: &Key) {
        if let Some(entry) = state.entries.remove(key) {
            state.by_last_use.remove(&entry.last_use);
            self.used.fetch_sub(entry.bytes, Relaxed);
        }
    }
}

impl fmt::Debug for ColumnCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes of cached columns", self.used())
    }
}

/// Room for a column that is being decoded. Dropping it gives the room back.
pub(super) struct Claim {
    cache: Arc<ColumnCache>,
    key: Key,
    version: Version,
    bytes: usize,
}

impl Claim {
    pub fn fill(mut self, chunk: Chunk) {
        let bytes = ENTRY_BYTES + packed::memory_size(&chunk.0);
        let claimed = std::mem::take(&mut self.bytes);
        let cache = &self.cache;
        let state = &mut *cache.state.lock();
        let entry = Entry {
            version: self.version,
            chunk: Arc::new(chunk),
            bytes,
            last_use: state.tick(),
            idle_since: Instant::now(),
        };
        state.by_last_use.insert(entry.last_use, self.key.clone());
        state.entries.insert(self.key.clone(), entry);
        cache.used.store(cache.used() - claimed + bytes, Relaxed);
        // It turned out larger than its claim, or queries have taken the room.
        if cache.used() > cache.room.load(Relaxed) {
            cache.remove(state, &self.key);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = self.cache.state.lock();
        state.claimed.remove(&self.key);
        self.cache.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int8Array};

    use super::*;

    const PIECE_BYTES: usize = 100_000;

    /// It holds ten pieces.
    fn cache() -> Arc<ColumnCache> {
        Arc::new(ColumnCache::new(21 * PIECE_BYTES))
    }

    fn look_up(
        cache: &Arc<ColumnCache>,
        file: &str,
        piece: usize,
        edition: u64,
        is_wary: bool,
    ) -> Lookup {
        let key = Key {
            file: file.into(),
            piece,
            column: 0,
        };
        cache.look_up(key, (Edition(edition), 0), PIECE_BYTES, is_wary)
    }

    /// Returns how many of the pieces were cached.
    fn scan(cache: &Arc<ColumnCache>, file: &str, pieces: usize, edition: u64) -> usize {
        let hits =
            (0..pieces).filter(
                |piece| match look_up(cache, file, *piece, edition, pieces > 10) {
                    Lookup::Hit(_) => true,
                    Lookup::Miss => false,
                    Lookup::Fill(claim) => {
                        let array: ArrayRef = Arc::new(Int8Array::from(vec![0; PIECE_BYTES]));
                        claim.fill(Chunk(vec![Packed::new(&array)]));
                        false
                    }
                },
            );
        let hits = hits.count();
        assert!(cache.used() <= cache.capacity());
        hits
    }

    #[test]
    fn a_scan_that_comes_once_flushes_nothing() {
        let cache = cache();
        assert_eq!(scan(&cache, "hot", 8, 0), 0);
        scan(&cache, "small", 9, 0);
        scan(&cache, "large", 100, 0);
        assert_eq!(scan(&cache, "hot", 8, 0), 8);
    }

    #[test]
    fn a_scan_that_is_too_large_keeps_a_steady_part() {
        let cache = cache();
        let hits = [(); 5].map(|()| scan(&cache, "large", 25, 0));
        assert_eq!(hits, [0, 0, 10, 10, 10]);
    }

    #[test]
    fn a_new_working_set_moves_in_on_its_second_use() {
        let cache = cache();
        scan(&cache, "old", 10, 0);
        assert_eq!([(); 3].map(|()| scan(&cache, "new", 10, 0)), [0, 0, 10]);
    }

    #[test]
    fn a_new_edition_takes_the_place_of_the_old() {
        let cache = cache();
        scan(&cache, "file", 3, 0);
        let used = cache.used();
        assert_eq!(
            [1, 1].map(|edition| scan(&cache, "file", 3, edition)),
            [0, 3]
        );
        assert_eq!(cache.used(), used);
    }

    #[test]
    fn it_gives_way_to_queries_and_comes_back() {
        let cache = cache();
        scan(&cache, "file", 10, 0);
        cache.give_way(18 * PIECE_BYTES);
        assert!((1..=3 * PIECE_BYTES).contains(&cache.used()));
        cache.give_way(0);
        assert_eq!([(); 2].map(|()| scan(&cache, "file", 10, 0)), [2, 10]);
    }

    #[test]
    fn an_abandoned_claim_gives_its_room_back() {
        let cache = cache();
        let claim = look_up(&cache, "file", 0, 0, false);
        assert_eq!(cache.used(), PIECE_BYTES);
        assert!(matches!(look_up(&cache, "file", 0, 0, false), Lookup::Miss));
        drop(claim);
        assert_eq!(cache.used(), 0);
        assert!(matches!(
            look_up(&cache, "file", 0, 0, false),
            Lookup::Fill(_)
        ));
    }
}
