//! A thread's base priority, and any other that it has by inheritance or for lack of budget.

/// Why a thread's priority changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Priority inheritance boosts it, or that boost ends.
    Inheritance,
    /// A timer does it: the budget of a sporadic thread is spent or renewed.
    Budget,
    /// The event does not tell.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Priority {
    own: Option<i16>,
    /// Its boosted or lowered priority, while it has one.
    other: Option<i16>,
}

impl Priority {
    pub fn own(&self) -> i16 {
        self.own.or(self.other).unwrap_or(0)
    }

    pub fn effective(&self) -> i16 {
        self.other.or(self.own).unwrap_or(0)
    }

    /// Whether it is known to have no real-time priority of its own.
    pub fn is_none(&self) -> bool {
        self.own == Some(0)
    }

    pub fn is_boosted(&self) -> bool {
        self.other > self.own
    }

    /// Takes the effective priority in an event. That is its own if it has just `woken` up, as it
    /// then holds no lock.
    pub fn observe(&mut self, priority: i16, woken: bool) {
        if self.other.is_none() && (woken || self.own.is_none()) {
            self.own = Some(priority);
        } else if self.own == Some(priority) {
            self.other = None;
        }
    }

    pub fn change(&mut self, to: i16, was: Option<i16>, why: Change) {
        if self.other.is_none() && why == Change::Inheritance {
            self.own = was.or(self.own);
        }
        let is_borrowed = match why {
            Change::Budget if !self.is_boosted() => Some(to) < self.own,
            Change::Unknown if !self.is_boosted() => false,
            _ => self.own.map_or(Some(to) > self.other, |own| to > own),
        };
        self.other = is_borrowed.then_some(to);
        if !is_borrowed {
            self.own = Some(to);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_policy_changes_a_threads_own_priority() {
        let mut priority = Priority::default();
        priority.observe(10, false);
        let mut after = |to, why| {
            priority.change(to, None, why);
            priority.observe(to, true);
            (priority.own(), priority.effective())
        };
        assert_eq!(after(80, Change::Inheritance), (10, 80));
        assert_eq!(after(50, Change::Unknown), (10, 50));
        assert_eq!(after(10, Change::Unknown), (10, 10));
        assert_eq!(after(2, Change::Budget), (10, 2));
        assert_eq!(after(10, Change::Budget), (10, 10));
        assert_eq!(after(30, Change::Unknown), (30, 30));
    }

    #[test]
    fn a_holder_that_is_first_seen_boosted_gets_its_own_priority_when_that_ends() {
        let mut priority = Priority::default();
        priority.change(80, None, Change::Inheritance);
        assert!(priority.is_boosted());
        priority.change(10, None, Change::Unknown);
        assert_eq!((priority.own(), priority.is_boosted()), (10, false));
    }
}
