//! The offset between two clocks, from samples that can only come late.

use super::Ns;

/// After this many late samples in a row, the estimate is taken to be wrong, and starts anew.
pub const PATIENCE: u8 = 12;

/// A slowly drifting offset, estimated as the straight line that lies just below all samples. In
/// its methods, `noise` is the scatter of the samples that are on time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offset {
    /// Three samples on the line, as instant and offset: the one that the slope is measured from,
    /// the one that will replace it, and the latest.
    points: Option<[(Ns, Ns); 3]>,
    slope: Option<f64>,
    /// How many samples in a row were clearly above the line.
    above: u8,
}

impl Offset {
    /// NTP slews a clock by at most half of this.
    const MAX_DRIFT: f64 = 1e-3;
    /// The slope is measured over at least this many times the noise, which keeps its error under
    /// 200 ppm.
    const BASELINE: Ns = 5_000;
    /// Drift changes with temperature, so the slope's first sample is replaced after this many
    /// times the noise.
    const MEMORY: Ns = 250 * Self::BASELINE;
    /// A sample this many times the noise above the line shows that the clock was set.
    const STEP: Ns = 12_500;

    /// An offset that is known from one sample.
    pub fn new(at: Ns, sample: Ns) -> Self {
        Self { points: Some([(at, sample); 3]), slope: None, above: 0 }
    }

    pub fn at(&self, at: Ns) -> Option<Ns> {
        let [.., (last_at, last)] = self.points?;
        Some(last + self.drift(at - last_at))
    }

    /// How far the offset moves in `ns`.
    pub fn drift(&self, ns: Ns) -> Ns {
        self.slope.map_or(0, |slope| (slope * ns as f64) as Ns)
    }

    /// Whether drift cannot have carried the offset far from the estimate.
    pub fn is_fresh(&self, at: Ns, noise: Ns) -> bool {
        self.points.is_some_and(|[(base_at, _), _, (last_at, _)]| {
            at - last_at < (Self::BASELINE * noise).max(last_at - base_at)
        })
    }

    /// Whether the offset has not drifted.
    pub fn is_level(&self, noise: Ns) -> bool {
        self.points.is_some_and(|[(_, base), _, (_, last)]| (last - base).abs() <= noise)
    }

    pub fn observe(&mut self, at: Ns, sample: Ns, noise: Ns) {
        let (point, restart) = ((at, sample), Self::new(at, sample));
        let Some([mut base, mut middle, (last_at, last)]) = self.points else {
            return *self = restart;
        };
        let elapsed = (at - last_at) as f64;
        let excess = (sample - last).saturating_sub(self.drift(at - last_at));
        let doubt = match self.slope {
            Some(_) => 2e-5 + noise as f64 / (last_at - base.0).max(1) as f64,
            None => Self::MAX_DRIFT / 2.0,
        };
        if excess > ((doubt * elapsed) as Ns).saturating_add(noise / 12) {
            self.above = if excess > 2 * noise { self.above + 1 } else { 0 };
            if self.above > PATIENCE || excess > Self::STEP * noise {
                *self = restart;
            }
            return;
        }
        if excess < -((Self::MAX_DRIFT * elapsed) as Ns + noise) {
            return *self = restart;
        }
        if at - middle.0 > Self::MEMORY * noise {
            (base, middle) = (middle, point);
        }
        let baseline = at - base.0;
        if baseline > Self::BASELINE * noise {
            let slope = (sample - base.1) as f64 / baseline as f64;
            self.slope = Some(slope.clamp(-Self::MAX_DRIFT, Self::MAX_DRIFT));
        }
        (self.points, self.above) = (Some([base, middle, point]), 0);
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Up to 2 µs of scatter, and 400 µs on every 37th.
    pub fn lateness(cycle: i64) -> Ns {
        cycle * 7919 % 2000 + if cycle % 37 == 20 { 400_000 } else { 0 }
    }

    #[test]
    fn an_offset_follows_drift_either_way_and_ignores_late_samples() {
        for ppm in [-200, -30, 0, 30, 200] {
            let mut offset = Offset::default();
            for cycle in 0..20_000 {
                let (at, truth) = (cycle * 2_000_000, 116_000_000 + cycle * 2 * ppm);
                offset.observe(at, truth + lateness(cycle), 4_000);
                let error = offset.at(at).unwrap() - truth;
                assert!(error.abs() < 4_000, "{error} ns off in cycle {cycle} at {ppm} ppm");
            }
        }
    }
}
