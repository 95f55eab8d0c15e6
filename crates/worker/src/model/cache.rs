//! A cache that is bounded by the size of what it holds.

use std::hash::Hash;

use lru::LruCache;

pub struct Cache<K, V> {
    entries: LruCache<K, Entry<V>>,
    /// The sum of the entries' weights.
    weight: usize,
    limit: usize,
}

struct Entry<V> {
    value: V,
    weight: usize,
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
        self.entries.get(key).map(|entry| entry.value.clone())
    }

    /// Makes room by dropping what was used longest ago. The new entry stays even if it is over the
    /// limit alone.
    pub fn put(&mut self, key: K, value: V, weight: usize) {
        self.weight += weight;
        if let Some(replaced) = self.entries.put(key, Entry { value, weight }) {
            self.weight -= replaced.weight;
        }
        while self.weight > self.limit
            && self.entries.len() > 1
            && let Some((_, oldest)) = self.entries.pop_lru()
        {
            self.weight -= oldest.weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_exactly_as_much_as_fits() {
        let mut cache = Cache::new(3);
        for key in 0..6 {
            cache.put(key, (), 1);
        }
        let kept: Vec<_> = (0..6).filter(|key| cache.get(key).is_some()).collect();
        assert_eq!(kept, [3, 4, 5]);
    }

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
