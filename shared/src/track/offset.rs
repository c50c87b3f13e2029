//! The offset between two clocks, from samples that can only come late.

use super::Ns;

/// After this many samples in a row above an estimate, the estimate is what is wrong.
pub const PATIENCE: u8 = 12;

/// A slowly drifting offset, as the line under all its samples. Its methods take how far the
/// samples that are on time scatter, as `noise`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offset {
    /// Samples on the line, as instant and offset: the slope's base, its successor, the latest.
    points: Option<[(Ns, Ns); 3]>,
    slope: Option<f64>,
    above: u8,
}

impl Offset {
    /// NTP slews a clock by at most half of this.
    const MAX_DRIFT: f64 = 1e-3;
    /// Over this many times the noise, the noise makes an error of 200 ppm in the slope.
    const BASELINE: Ns = 5_000;
    /// Drift changes with temperature, so the slope forgets what is twice as old as this.
    const MEMORY: Ns = 250 * Self::BASELINE;
    /// A sample that is this many times the noise too high is of a clock that was set.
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

    /// Whether the offset has stood still.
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
