//! One time axis for a capture in which the board rebooted.

/// The pause shown between two boots.
const PAUSE_NS: u64 = 1_000_000_000;

/// Moves stamps that started anew to after those before.
#[derive(Debug, Default)]
pub struct Boots {
    shift_ns: u64,
    latest_ns: u64,
    restarted: bool,
    moved: bool,
}

impl Boots {
    pub fn restart(&mut self) {
        self.restarted = true;
    }

    /// Where a stamp lies on the axis. An agent's restart leaves the clock running, and so needs
    /// no further shift.
    pub fn place(&mut self, at_ns: u64) -> u64 {
        if std::mem::take(&mut self.restarted)
            && at_ns.saturating_add(self.shift_ns) < self.latest_ns
        {
            (self.shift_ns, self.moved) = (self.latest_ns.saturating_add(PAUSE_NS), true);
        }
        let placed_ns = at_ns.saturating_add(self.shift_ns);
        self.latest_ns = self.latest_ns.max(placed_ns);
        placed_ns
    }

    pub fn warning(&self) -> Option<String> {
        self.moved.then(|| {
            "the board rebooted: each boot's stamps count from the end of the one before".into()
        })
    }
}
