//! A watch's windows: all are counted, and the first are listed.

use super::{Latency, Watch};
use crate::stream::{Facts, Window};
use crate::text::grouped;

/// The most that a result lists.
const MAX_LISTED: usize = 65_536;
/// The key of their count among a result's other facts: [`Watch`] can take no new field.
const COUNT: &str = "windows";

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
            latency.recording.other.insert(COUNT.into(), self.count.to_string());
            let [count, listed] = [self.count, windows.len() as u64].map(grouped);
            latency
                .notes
                .push(format!("Of the {count} windows, the JSON lists the first {listed}."));
        }
        latency.watch = Some(Watch { windows, dropped_windows });
    }
}

/// Dates and sorts the windows of one recording.
fn settle(windows: &mut [Window], facts: &Facts) {
    windows.iter_mut().for_each(|window| window.redate(facts));
    windows.sort_by_key(|window| window.at_ns);
}

impl Latency {
    /// How many windows a watch has, listed or not.
    pub(crate) fn window_count(&self) -> u64 {
        let listed = self.watch.as_ref().map_or(0, |watch| watch.windows.len() as u64);
        self.recording.other.get(COUNT).and_then(|count| count.parse().ok()).unwrap_or(listed)
    }
}
