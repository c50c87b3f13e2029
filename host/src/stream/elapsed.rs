//! How long a stream is. Stamps start anew at a reboot, so its first and last do not tell.

use super::{Catalog, Item};

/// Extends `extent`, a first and a last instant, to include `at_ns`.
#[inline]
pub(super) fn widen(extent: &mut Option<(u64, u64)>, at_ns: u64) {
    match extent {
        Some((_, last)) if at_ns >= *last => *last = at_ns,
        Some((first, _)) => *first = at_ns.min(*first),
        None => *extent = Some((at_ns, at_ns)),
    }
}

/// Adds up the lengths of a stream's recordings, without the pauses between them.
#[derive(Debug, Default)]
pub struct Elapsed {
    /// The first instant of the first recording, once that has ended.
    start_ns: Option<u64>,
    /// The lengths of those that have ended, if any has.
    earlier_ns: Option<u64>,
    /// The first and the latest event since then.
    events: Option<(u64, u64)>,
    /// What a watching agent's latest summary covers.
    watched: Option<(u64, u64)>,
}

impl Elapsed {
    #[inline]
    pub fn event(&mut self, at_ns: u64) {
        widen(&mut self.events, at_ns);
    }

    pub fn item(&mut self, item: Item<'_>) {
        match item {
            Item::Sample(sample) => self.event(sample.at_ns),
            Item::Summary(summary) => self.watched = Some((summary.from_ns, summary.to_ns)),
            Item::Restart => {
                let start_ns = self.start_ns.or(self.extent().map(|(first, _)| first));
                *self = Self { start_ns, earlier_ns: Some(self.sum_ns()), ..Self::default() };
            }
            _ => {}
        }
    }

    /// The first instant covered, on the first recording's clock.
    pub fn start_ns(&self, catalog: &Catalog) -> u64 {
        self.start_ns.or(catalog.extent_ns.map(|(first, _)| first)).unwrap_or(0)
    }

    pub fn duration_ns(&self, catalog: &Catalog) -> u64 {
        match (self.earlier_ns, self.watched) {
            // The catalog also covers records that have no format.
            (None, None) => self.sum_ns().max(catalog.duration_ns()),
            _ => self.sum_ns(),
        }
    }

    fn extent(&self) -> Option<(u64, u64)> {
        self.watched.or(self.events)
    }

    fn sum_ns(&self) -> u64 {
        let own_ns = self.extent().map_or(0, |(first, last)| last.saturating_sub(first));
        own_ns.saturating_add(self.earlier_ns.unwrap_or(0))
    }
}
