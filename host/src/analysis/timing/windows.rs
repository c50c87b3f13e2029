//! A watch's windows: all are counted, and the first are listed.

use super::{Latency, Watch};
use crate::stream::{Facts, Window};
use crate::text::grouped;

/// The most that a result lists.
const MAX_LISTED: usize = 65_536;

#[derive(Debug, Default)]
pub struct Windows {
    listed: Vec<Window>,
    /// How many of those came before the last restart.
    settled: usize,
    count: u64,
}

impl Windows {
    pub fn add(&mut self, window: &Window) {
        self.count += 1;
        self.listed.extend((self.listed.len() < MAX_LISTED).then(|| window.clone()));
    }

    /// The recording with these facts has ended, and stamps may start anew.
    pub fn restart(&mut self, facts: &Facts) {
        settle(&mut self.listed[self.settled..], facts);
        self.settled = self.listed.len();
    }

    /// Enters them in the result of a watch.
    pub fn enter(&self, latency: &mut Latency, dropped_windows: u64, facts: &Facts) {
        if facts.watch.is_none() {
            return;
        }
        let mut windows = self.listed.clone();
        settle(&mut windows[self.settled..], facts);
        if self.count > windows.len() as u64 {
            let [count, listed] = [self.count, windows.len() as u64].map(grouped);
            latency
                .notes
                .push(format!("Of the {count} windows, the JSON lists the first {listed}."));
        }
        latency.window_count = self.count;
        latency.watch = Some(Watch { windows, dropped_windows });
    }
}

/// Dates and sorts the windows of one recording.
fn settle(windows: &mut [Window], facts: &Facts) {
    windows.iter_mut().for_each(|window| window.redate(facts));
    windows.sort_by_key(|window| window.at_ns);
}
