//! Values that are built once for a key and some constants and shared, and kept between uses up to a bound.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use super::{Counter, bound};
use crate::error::Result;
use crate::{ContextOptions, lock};

const DEFAULT_BYTES: u64 = 32 << 20;

pub(crate) struct MemoryCache<T> {
    /// On the sizes of the values that are kept.
    pub(crate) max_bytes: u64,
    /// Held during a build, so that threads with one key build once. A driver builds one thing at a time anyway.
    building: Mutex<()>,
    table: Mutex<Table<T>>,
    pub(crate) hits: Counter,
    pub(crate) misses: Counter,
}

struct Table<T> {
    /// By the constants. The two parts of a key stay apart, so that a search copies neither.
    entries: BTreeMap<Box<[u64]>, ByBytes<T>>,
    clock: u64,
}

type ByBytes<T> = BTreeMap<Box<[u8]>, Entry<T>>;

struct Entry<T> {
    /// Lets threads share a value that only its users keep alive.
    value: Weak<T>,
    kept: Option<Arc<T>>,
    bytes: u64,
    last_use: u64,
}

impl<T> MemoryCache<T> {
    pub(crate) fn new(options: &ContextOptions) -> Self {
        Self {
            max_bytes: bound(options.memory_cache_bytes, "TINTYPE_CACHE_IN_MEM", DEFAULT_BYTES),
            building: Mutex::default(),
            table: Mutex::new(Table { entries: BTreeMap::new(), clock: 0 }),
            hits: Counter::default(),
            misses: Counter::default(),
        }
    }

    /// A failure is not remembered.
    pub(crate) fn get_or_build(
        &self,
        key: &[u8],
        constants: &[u64],
        bytes: usize,
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(value) = self.find(key, constants) {
            return Ok(value);
        }
        let _one_at_a_time = lock(&self.building);
        if let Some(value) = self.find(key, constants) {
            return Ok(value);
        }
        self.misses.add_one();
        let value = Arc::new(build()?);
        // Dropped here, where they do not hold up the table's other users.
        drop(self.insert(key, constants, bytes as u64, &value));
        Ok(value)
    }

    pub(crate) fn find(&self, key: &[u8], constants: &[u64]) -> Option<Arc<T>> {
        let Table { entries, clock } = &mut *lock(&self.table);
        let entry = entries.get_mut(constants)?.get_mut(key)?;
        let value = entry.value.upgrade()?;
        *clock += 1;
        entry.last_use = *clock;
        self.hits.add_one();
        Some(value)
    }

    /// Gives the values that were evicted to make room.
    fn insert(&self, key: &[u8], constants: &[u64], bytes: u64, value: &Arc<T>) -> Vec<Arc<T>> {
        let Table { entries, clock } = &mut *lock(&self.table);
        entries.values_mut().for_each(|group| group.retain(|_, entry| entry.value.strong_count() > 0));
        entries.retain(|_, group| !group.is_empty());
        *clock += 1;
        let kept = (bytes <= self.max_bytes).then(|| Arc::clone(value));
        let entry = Entry { value: Arc::downgrade(value), kept, bytes, last_use: *clock };
        entries.entry(constants.into()).or_default().insert(key.into(), entry);

        let mut kept: Vec<_> = entries.values_mut().flatten().filter(|(_, entry)| entry.kept.is_some()).collect();
        kept.sort_unstable_by_key(|(_, entry)| entry.last_use);
        let mut bytes = 0;
        let beyond_the_bound = kept.into_iter().rev().skip_while(|(_, entry)| {
            bytes += entry.bytes;
            bytes <= self.max_bytes
        });
        beyond_the_bound.filter_map(|(_, entry)| entry.kept.take()).collect()
    }
}
