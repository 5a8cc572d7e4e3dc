//! A map whose changes can be taken back, for what holds only within one body.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub struct Scoped<K, V> {
    entries: FxHashMap<K, V>,
    undo: Vec<(K, Option<V>)>,
}

impl<K, V> Default for Scoped<K, V> {
    fn default() -> Self {
        Scoped { entries: FxHashMap::default(), undo: Vec::new() }
    }
}

impl<K: Clone + Eq + Hash, V: Copy + PartialEq> Scoped<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        self.entries.get(key).copied()
    }

    pub fn set(&mut self, key: K, value: Option<V>) {
        let before = self.replace(key.clone(), value);
        if before != value {
            self.undo.push((key, before));
        }
    }

    fn replace(&mut self, key: K, value: Option<V>) -> Option<V> {
        match value {
            Some(value) => self.entries.insert(key, value),
            None => self.entries.remove(&key),
        }
    }

    pub fn mark(&self) -> usize {
        self.undo.len()
    }

    pub fn restore(&mut self, mark: usize) {
        for (key, before) in self.undo.split_off(mark).into_iter().rev() {
            self.replace(key, before);
        }
    }
}
