//! Remembers slow results that several threads ask for: pulled charts, evaluated templates and the trees of old
//! commits.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

pub struct Memo<K, V> {
    slots: Mutex<HashMap<K, Arc<OnceLock<V>>>>,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new() -> Self {
        Self {
            slots: Mutex::default(),
        }
    }

    /// Calls `compute` at most once for each key. Threads that ask for the same key wait for it, and others do not.
    pub fn get_or_compute(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = slots.entry(key).or_default().clone();
        drop(slots);
        slot.get_or_init(compute).clone()
    }
}
