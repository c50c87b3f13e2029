//! A search that takes less code than the standard library's.

/// As `Iterator::min_by_key`, which compiles the adapters before it twice: once for the first item.
pub fn least_by<T, K: Ord>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Option<T> {
    let mut least = None;
    for item in items {
        let key = key(&item);
        if least.as_ref().is_none_or(|(least, _)| key < *least) {
            least = Some((key, item));
        }
    }
    least.map(|(_, item)| item)
}

#[cfg(test)]
mod tests {
    #[test]
    fn of_several_that_are_least_it_gives_the_first() {
        let items = [(3, 'a'), (1, 'b'), (1, 'c'), (2, 'd')];
        assert_eq!(super::least_by(items.into_iter(), |it| it.0), Some((1, 'b')));
        assert_eq!(super::least_by(0..0, |&it| it), None);
    }
}
