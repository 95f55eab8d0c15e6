//! A cache that is bounded by the size of what it holds.

use std::hash::Hash;

use lru::LruCache;

pub struct Cache<K, V> {
    entries: LruCache<K, (V, usize)>,
    weight: usize,
    limit: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(limit: usize) -> Self {
        Self {
            entries: LruCache::unbounded(),
            weight: 0,
            limit,
        }
    }

    pub fn get(&mut self, key: &K) -> Option<V> {
        self.entries.get(key).map(|(value, _)| value.clone())
    }

    /// Makes room by dropping what was used longest ago. The new entry stays even if it is over the
    /// limit alone.
    pub fn put(&mut self, key: K, value: V, weight: usize) {
        self.weight += weight;
        self.weight -= self
            .entries
            .put(key, (value, weight))
            .map_or(0, |(_, replaced)| replaced);
        while self.weight > self.limit && self.entries.len() > 1 {
            self.weight -= self
                .entries
                .pop_lru()
                .map_or(0, |(_, (_, dropped))| dropped);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_make_room() {
        let mut cache = Cache::new(10);
        for (key, weight) in [('a', 9), ('a', 4), ('b', 4)] {
            cache.put(key, (), weight);
        }
        cache.get(&'a');
        cache.put('c', (), 4);
        assert_eq!(
            ['a', 'b', 'c'].map(|key| cache.get(&key).is_some()),
            [true, false, true]
        );
        cache.put('d', (), 99);
        assert_eq!(
            ['a', 'c', 'd'].map(|key| cache.get(&key).is_some()),
            [false, false, true]
        );
    }
}
