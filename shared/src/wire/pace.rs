//! How long event blocks are, and how far apart sync points, on a link of a given quality.

/// Bytes from one sync point to the next. The codec has to learn anew after each, and one damaged
/// byte can cost all events up to the next.
const MIN_INTERVAL: usize = 1 << 10;
const FIRST_INTERVAL: usize = 8 << 10;
const MAX_INTERVAL: usize = 64 << 10;
/// The most on a link that has ever lost a frame.
const WARY_INTERVAL: usize = 16 << 10;
/// The least that a block counts for, so that a trickle of events has its sync points too.
const MIN_BLOCK_COST: usize = 256;

/// Moves sync points apart while frames arrive, and together when they are lost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// 0 before the first block.
    interval: usize,
    since_sync: usize,
    frames_lost: u64,
    /// Whether a frame was lost since the last sync point.
    broken: bool,
}

impl Pace {
    pub(super) const NEW: Self = Self { interval: 0, since_sync: 0, frames_lost: 0, broken: false };

    /// The limit for the next block's length.
    pub fn block_size(&self) -> usize {
        (self.interval / 8).clamp(256, 2048)
    }

    /// Whether the encoder should restart before it takes more events.
    pub fn sync_due(&self) -> bool {
        self.since_sync > 0 && (self.broken || self.since_sync >= self.interval)
    }

    pub(super) fn sent(&mut self, length: usize, is_sync: bool) {
        if is_sync {
            self.interval = match self.interval {
                0 if self.broken => MIN_INTERVAL,
                0 => FIRST_INTERVAL,
                interval if self.broken => (interval / 4).max(MIN_INTERVAL),
                interval if interval < FIRST_INTERVAL => interval + interval / 8,
                _ if self.frames_lost > 0 => WARY_INTERVAL,
                interval => (interval * 2).min(MAX_INTERVAL),
            };
            (self.since_sync, self.broken) = (0, false);
        }
        self.since_sync += length.max(MIN_BLOCK_COST);
    }

    pub(super) fn heard(&mut self, frames_lost: u64) {
        self.broken |= frames_lost > self.frames_lost;
        self.frames_lost = self.frames_lost.max(frames_lost);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes from each of the next `count` sync points to the one after it.
    fn intervals(pace: &mut Pace, count: usize) -> Vec<usize> {
        let interval = |_| {
            let mut bytes = 0;
            while bytes == 0 || !pace.sync_due() {
                pace.sent(256, bytes == 0);
                bytes += 256;
            }
            bytes
        };
        (0..count).map(interval).collect()
    }

    #[test]
    fn sync_points_move_apart_on_a_clean_link_and_stay_closer_after_a_loss() {
        let mut pace = Pace::NEW;
        assert_eq!(intervals(&mut pace, 5), [8, 16, 32, 64, 64].map(|kib| kib << 10));
        for lost in 1..=4 {
            pace.heard(lost);
            assert!(pace.sync_due());
            pace.sent(256, true);
        }
        assert_eq!((pace.interval, pace.block_size()), (MIN_INTERVAL, 256));
        assert_eq!(intervals(&mut pace, 40).iter().max(), Some(&WARY_INTERVAL));
    }
}
