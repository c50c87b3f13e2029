//! The options that change a trace.dat's stamps, applied as trace-cmd applies them.

use super::Error;
use super::input::Reader;

const INTERPOLATE: u64 = 1;

/// One measurement of a guest's clock against its host's.
#[derive(Clone, Copy, Debug, Default)]
struct Correction {
    time: i64,
    offset: i64,
    scaling: u64,
    fraction_bits: u64,
}

/// Turns a page's stamps into nanoseconds.
#[derive(Debug, Default)]
pub struct Clock {
    /// Each CPU's corrections, in the order of their times.
    corrections: Vec<Vec<Correction>>,
    interpolates: bool,
    /// The multiplier and shift that turn cycles into nanoseconds.
    cycles: Option<(u64, u32)>,
    pub offset_ns: i64,
}

impl Clock {
    /// Takes a TSC2NSEC option. Its offset is only for a display that starts at zero.
    pub fn read_cycles(&mut self, option: &mut Reader<&[u8]>) -> Result<(), Error> {
        let (multiplier, shift) = (option.number::<4>()?, option.number::<4>()?);
        self.cycles = (multiplier != 0).then_some((multiplier, shift.min(127) as u32));
        Ok(())
    }

    /// Takes a TIME_SHIFT option.
    pub fn read_corrections(&mut self, option: &mut Reader<&[u8]>) -> Result<(), Error> {
        let _peer = option.number::<8>()?;
        self.interpolates = option.number::<4>()? & INTERPOLATE != 0;
        let mut all = Vec::new();
        for _ in 0..super::contents::cpu_count(option.number::<4>()?)? {
            let count = option.number::<4>()?;
            let mut column =
                || (0..count).map(|_| option.number::<8>()).collect::<Result<Vec<_>, _>>();
            let (times, offsets, scalings) = (column()?, column()?, column()?);
            let rows = times.into_iter().zip(offsets).zip(scalings);
            let correction = |((time, offset), scaling)| Correction {
                time: time as i64,
                offset: offset as i64,
                scaling,
                fraction_bits: 0,
            };
            all.push(rows.map(correction).collect::<Vec<_>>());
        }
        for cpu in &mut all {
            // Older files end before the fractions.
            for correction in cpu.iter_mut() {
                correction.fraction_bits = option.number::<8>().unwrap_or(0).min(63);
            }
            cpu.sort_by_key(|correction| correction.time);
            cpu.dedup_by_key(|correction| correction.time);
        }
        self.corrections = all;
        Ok(())
    }

    /// Whether stamps are no longer those of the clock that recorded them.
    pub fn is_shifted(&self) -> bool {
        self.offset_ns != 0 || self.corrections.iter().any(|cpu| !cpu.is_empty())
    }

    pub fn converts_cycles(&self) -> bool {
        self.cycles.is_some()
    }

    #[inline]
    pub fn ns(&self, cpu: u32, stamp: u64) -> u64 {
        let mut time =
            self.corrections.get(cpu as usize).map_or(stamp, |all| self.correct(all, stamp));
        if let Some((multiplier, shift)) = self.cycles {
            time = ((u128::from(time) * u128::from(multiplier)) >> shift) as u64;
        }
        time.saturating_add_signed(self.offset_ns)
    }

    fn correct(&self, all: &[Correction], stamp: u64) -> u64 {
        if all.len() < 2 {
            return stamp.wrapping_add_signed(all.first().map_or(0, |only| only.offset));
        }
        let after = all.partition_point(|known| known.time <= stamp as i64).clamp(1, all.len() - 1);
        let (from, to) = (all[after - 1], all[after]);
        let mut offset = i128::from(from.offset);
        if self.interpolates {
            let span = i128::from(to.time) - i128::from(from.time);
            let since = i128::from(stamp as i64) - i128::from(from.time);
            let drift = since.saturating_mul(i128::from(to.offset) - offset);
            offset = offset.saturating_add(drift.saturating_add(span / 2) / span);
        }
        let scaled = (u128::from(stamp) * u128::from(from.scaling)) >> from.fraction_bits;
        (scaled as u64).wrapping_add_signed(offset as i64)
    }
}
