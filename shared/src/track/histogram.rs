//! Latencies in buckets whose width grows with their value.

/// A way to number buckets: each doubling of the value has the same count of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    /// The narrowest buckets are `1 << unit_bits` nanoseconds wide.
    unit_bits: u32,
    /// Each doubling has `1 << split_bits` buckets.
    split_bits: u32,
}

impl Scale {
    /// [`Histogram`]'s: a bucket's middle is within 16 ns or 1.6% of all in it.
    pub const COARSE: Self = Self { unit_bits: 5, split_bits: 5 };
    /// For the host, where memory allows: within 0.05%. Its buckets never straddle coarse ones.
    pub const FINE: Self = Self { unit_bits: 0, split_bits: 10 };

    /// The bucket that holds `ns`. Buckets are ordered as their values, negative ones too.
    #[inline]
    pub const fn bucket(self, ns: i64) -> i32 {
        let units = (if ns < 0 { !ns } else { ns }) as u64 >> self.unit_bits;
        let shift = (u64::BITS - units.leading_zeros()).saturating_sub(self.split_bits + 1);
        let bucket = ((shift << self.split_bits) as u64 + (units >> shift)) as i32;
        if ns < 0 { !bucket } else { bucket }
    }

    /// The least and the greatest value in a bucket.
    pub fn bounds(self, bucket: i32) -> (i64, i64) {
        if bucket < 0 {
            let (low, high) = self.bounds(!bucket);
            return (!high, !low);
        }
        let bucket = bucket.min(self.bucket(i64::MAX));
        let shift = (bucket as u32 >> self.split_bits).saturating_sub(1);
        let units = i64::from(bucket) - i64::from(shift << self.split_bits);
        let low = units << (shift + self.unit_bits);
        (low, low | ((1 << (shift + self.unit_bits)) - 1))
    }
}

const LOWEST: i32 = Scale::COARSE.bucket(-(1 << 17));
const HIGHEST: i32 = Scale::COARSE.bucket((1 << 32) - 1);

/// Counts on the coarse scale from -131 µs to 4.3 s, in 8 KiB. The end buckets take the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Histogram([u64; (HIGHEST - LOWEST + 1) as usize]);

impl Default for Histogram {
    fn default() -> Self {
        Self([0; (HIGHEST - LOWEST + 1) as usize])
    }
}

impl Histogram {
    /// Counts one latency.
    pub fn add(&mut self, ns: i64) {
        self.0[(Scale::COARSE.bucket(ns).clamp(LOWEST, HIGHEST) - LOWEST) as usize] += 1;
    }

    /// Each bucket that is not empty, with its count, lowest first.
    pub fn buckets(&self) -> impl Iterator<Item = (i32, u64)> + Clone + '_ {
        (LOWEST..).zip(self.0.iter().copied()).filter(|&(_, count)| count > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_holds_its_value_within_the_stated_precision() {
        let powers = (0..63).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) / 3]);
        for ns in powers.chain([i64::MAX]).flat_map(|ns: i64| [ns, !ns]) {
            for (scale, floor, share) in [(Scale::COARSE, 16, 64), (Scale::FINE, 0, 2048)] {
                let (low, high) = scale.bounds(scale.bucket(ns));
                assert!((low..=high).contains(&ns), "{ns} is not in {low}..={high}");
                assert!((high - low) / 2 <= (ns / share).abs().max(floor));
            }
        }
    }

    #[test]
    fn values_beyond_the_range_are_still_counted() {
        let mut histogram = Histogram::default();
        [i64::MIN, 40, 63, i64::MAX].into_iter().for_each(|ns| histogram.add(ns));
        assert_eq!(histogram.buckets().collect::<Vec<_>>(), [(LOWEST, 1), (1, 2), (HIGHEST, 1)]);
    }
}
