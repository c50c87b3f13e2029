//! How strongly counts say that something has become more frequent.

/// The factors of growth that are weighed against no growth at all.
const GROWTHS: [f64; 5] = [1.5, 2.0, 4.0, 16.0, 1000.0];

/// How many of a run's wake-ups were of some kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Share {
    pub hits: u64,
    pub of: u64,
}

impl Share {
    pub fn rate(self) -> f64 {
        self.hits as f64 / self.of.max(1) as f64
    }

    fn total(shares: &[Self]) -> Self {
        shares.iter().fold(Self::default(), |sum, share| Self {
            hits: sum.hits.saturating_add(share.hits),
            of: sum.of.saturating_add(share.of),
        })
    }
}

/// One kind of wake-up, counted on both sides.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    pub new: Share,
    pub base: Share,
    /// The highest rate in any one run of the base.
    highest_rate: f64,
    /// How many times more the count varies from night to night than chance alone would have it.
    dispersion: f64,
}

impl Tally {
    /// `nights` are the runs that show the night-to-night spread.
    pub fn new(new: Share, base: &[Share], nights: &[Share]) -> Self {
        let highest_rate = base.iter().map(|share| share.rate()).fold(0.0, f64::max);
        Self { new, base: Share::total(base), highest_rate, dispersion: dispersion(nights) }
    }

    /// The logarithm of how much likelier the counts are with growth than without.
    ///
    /// Without growth, each hit belongs to the new run with a fixed chance. This ratio is then a
    /// martingale as hits are added, so by Ville's inequality it ever reaches `k` with a chance
    /// of at most `1/k`. That holds for all levels of a tail at once, whatever its shape.
    pub fn log_odds(&self) -> f64 {
        let (new, base) = (self.new.hits as f64, self.base.hits as f64);
        let logs = GROWTHS.map(|growth| {
            let scale = 1.0 + (growth - 1.0) * self.new_fraction();
            (new * growth.ln() - (new + base) * scale.ln()) / self.dispersion
        });
        let top = logs.into_iter().fold(f64::MIN, f64::max);
        top + (logs.iter().map(|log| (log - top).exp()).sum::<f64>() / logs.len() as f64).ln()
    }

    /// The chance that all the new run's hits would fall into it, had they been dealt at random.
    pub fn chance_of_all(&self) -> f64 {
        self.new_fraction().powf(self.new.hits as f64)
    }

    /// The new run's hits beyond what the base's rate would give it.
    pub fn excess(&self) -> f64 {
        self.new.hits as f64 - self.base.rate() * self.new.of as f64
    }

    /// That excess in standard deviations.
    pub fn deviations(&self) -> f64 {
        let hits = self.new.hits as f64 + self.base.hits as f64;
        let variance = hits * self.new.of as f64 / self.base.of.max(1) as f64 * self.dispersion;
        self.excess() / variance.sqrt().max(1.0)
    }

    /// Whether the new run's rate is `factor` times that of every run in the base. A rate that
    /// wanders may go as far beyond the highest as that is beyond the mean.
    pub fn grew_by(&self, factor: f64) -> bool {
        let wanders = self.dispersion > 1.0 && self.base.hits > 0;
        let room = if wanders { self.highest_rate / self.base.rate() } else { 1.0 };
        self.new.hits > 0 && self.new.rate() >= factor * room * self.highest_rate
    }

    fn new_fraction(&self) -> f64 {
        let (new, base) = (self.new.of.max(1) as f64, self.base.of.max(1) as f64);
        new / (new + base)
    }
}

/// Pearson's chi-squared for each degree of freedom, less what chance can add to it. What is left is
/// enlarged, because a few nights tend to understate their spread.
fn dispersion(nights: &[Share]) -> f64 {
    let rate = Share::total(nights).rate();
    if nights.len() < 2 || rate == 0.0 {
        return 1.0;
    }
    let term = |night: &Share| {
        let expected = rate * night.of.max(1) as f64;
        (night.hits as f64 - expected).powi(2) / expected
    };
    let freedom = (nights.len() - 1) as f64;
    let observed = nights.iter().map(term).sum::<f64>() / freedom;
    ((observed - 3.0 * (2.0 / freedom).sqrt()) * (1.0 + 6.0 / freedom)).max(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn odds(new: u64, nights: &[u64]) -> f64 {
        let share = |hits| Share { hits, of: 10_000 };
        let nights: Vec<_> = nights.iter().copied().map(share).collect();
        Tally::new(share(new), &nights, &nights).log_odds().exp()
    }

    #[test]
    fn the_odds_average_one_when_hits_are_dealt_at_random() {
        let ways = [1.0, 6.0, 15.0, 20.0, 15.0, 6.0, 1.0];
        let mean: f64 =
            (0..).zip(ways).map(|(new, ways)| odds(new, &[6 - new]) * ways / 64.0).sum();
        assert!((mean - 1.0).abs() < 1e-9, "{mean}");
    }

    #[test]
    fn a_count_that_wanders_between_nights_weighs_less() {
        assert!(odds(200, &[100, 100, 100]) > 1e5);
        assert!(odds(200, &[40, 160, 100]) < 10.0);
    }
}
