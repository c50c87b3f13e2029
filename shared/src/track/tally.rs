//! Time by whatever it went to, in fixed memory.

use heapless::VecView;

use super::Ns;
use crate::least::least_by;

/// Up to `N` keys with their times, in the order of their first appearance. When there are more, the
/// shortest are pooled under the default key, so the total stays right.
#[derive(Clone, Debug)]
pub struct Tally<K, const N: usize>(heapless::Vec<(K, Ns), N>);

impl<K, const N: usize> Default for Tally<K, N> {
    fn default() -> Self {
        Self(heapless::Vec::new())
    }
}

impl<K, const N: usize> core::ops::Deref for Tally<K, N> {
    type Target = [(K, Ns)];

    fn deref(&self) -> &[(K, Ns)] {
        &self.0
    }
}

impl<K: Copy + Default + PartialEq, const N: usize> Tally<K, N> {
    pub fn add(&mut self, key: K, ns: Ns) {
        if ns > 0 {
            add(&mut self.0, &key, ns);
        }
    }

    /// The key with the most time; of two with as much, the first.
    pub fn longest(&self) -> (K, Ns) {
        self.iter().rev().max_by_key(|(_, ns)| *ns).copied().unwrap_or_default()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

fn add<K: Copy + Default + PartialEq>(times: &mut VecView<(K, Ns)>, key: &K, ns: Ns) {
    if let Some((_, known)) = times.iter_mut().find(|(known, _)| known == key) {
        *known = known.saturating_add(ns);
    } else if times.push((*key, ns)).is_err() {
        make_room(times, key, ns);
    }
}

#[cold]
fn make_room<K: Copy + Default + PartialEq>(times: &mut VecView<(K, Ns)>, key: &K, ns: Ns) {
    let pool = &K::default();
    let named = times.iter().enumerate().filter(|(_, (key, _))| key != pool);
    let Some((index, &(_, shortest))) = least_by(named, |(_, (_, ns))| *ns) else {
        return;
    };
    if key == pool || shortest < ns {
        times.remove(index);
        add(times, key, ns);
        add(times, pool, shortest);
    } else {
        add(times, pool, ns);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_longest_keep_their_keys_and_nothing_is_lost() {
        let mut tally = super::Tally::<u8, 3>::default();
        for (key, ns) in [(1, 5), (2, 50), (3, 1), (4, 70), (5, 2), (2, 30)] {
            tally.add(key, ns);
        }
        assert_eq!(tally.iter().copied().collect::<Vec<_>>(), [(2, 80), (4, 70), (0, 8)]);
        assert_eq!(tally.longest(), (2, 80));
    }
}
