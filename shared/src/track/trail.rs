//! The last things that one thread did, from which the root cause of a wait for it is found.

use super::Ns;
use super::findings::Cause;
use super::who::{Blamed, Task, Who};

/// How many changes a trail holds. Time before the oldest is `Unknown`.
const STINTS: usize = 24;
/// Waits are followed through this many threads, which also ends a circle of them.
pub const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Trail {
    /// What it did from each instant on. For a wait, `who` is the thread or handler that ended it.
    stints: [(Ns, Blamed); STINTS],
    /// Where the next one goes, and how many there are.
    next: usize,
    len: usize,
}

impl Trail {
    /// From `from` on it does this, in place of anything later that was noted.
    pub fn push(&mut self, from: Ns, doing: Blamed) {
        while self.len > 0 && self.stint(0).0 >= from {
            (self.next, self.len) = ((self.next + STINTS - 1) % STINTS, self.len - 1);
        }
        self.stints[self.next % STINTS] = (from, doing);
        (self.next, self.len) = ((self.next + 1) % STINTS, STINTS.min(self.len + 1));
    }

    /// Its current wait is ended by `who`.
    pub fn woken_by(&mut self, who: Who) {
        let (_, doing) = &mut self.stints[(self.next + STINTS - 1) % STINTS];
        if matches!(doing.cause, Cause::Waiting | Cause::Lock) {
            doing.who = who;
        }
    }

    fn stint(&self, back: usize) -> &(Ns, Blamed) {
        &self.stints[(self.next + 2 * STINTS - 1 - back) % STINTS]
    }
}

/// Finds a thread's trail by its pid.
pub trait Trails {
    fn trail(&self, pid: i32) -> Option<&Trail>;
}

/// Divides a wait for `task` by what that was doing, and by what the threads were doing that it
/// waited for in turn.
pub fn follow(trails: &dyn Trails, task: Task, stretch: (Ns, Ns), add: &mut dyn FnMut(Blamed, Ns)) {
    descend(trails, task, stretch, MAX_DEPTH, add);
}

fn descend(
    trails: &dyn Trails,
    task: Task,
    (from, mut to): (Ns, Ns),
    depth: usize,
    add: &mut dyn FnMut(Blamed, Ns),
) {
    let trail = task.pid().and_then(|pid| trails.trail(pid));
    for &(since, doing) in trail.iter().flat_map(|it| (0..it.len).map(|back| it.stint(back))) {
        let since = since.max(from);
        if since >= to {
            continue;
        }
        match (doing.cause, doing.who) {
            (Cause::Waiting | Cause::Lock, Who::Task(next)) if depth > 0 && !next.is_idle() => {
                descend(trails, next, (since, to), depth - 1, add);
            }
            (Cause::Waiting, Who::Irq(_) | Who::Softirq(_)) => add(doing, to - since),
            (Cause::OwnCode | Cause::InBand | Cause::Waiting | Cause::Lock, _) => {
                add(Blamed::on(doing.cause, task), to - since);
            }
            _ => add(doing, to - since),
        }
        to = since;
        if to == from {
            return;
        }
    }
    add(Blamed::UNKNOWN, to - from);
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Trails for Vec<Trail> {
        fn trail(&self, pid: i32) -> Option<&Trail> {
            self.get(pid as usize - 1)
        }
    }

    fn task(pid: i32) -> Task {
        Task::out_of_band(pid, 1)
    }

    fn trail(stints: &[(Ns, Blamed)]) -> Trail {
        let mut trail = Trail::default();
        stints.iter().for_each(|&(from, doing)| trail.push(from, doing));
        trail
    }

    fn roots(trails: Vec<Trail>, from: Ns, to: Ns) -> Vec<(Cause, Option<i32>, Ns)> {
        let mut roots = Vec::new();
        let mut add = |root: Blamed, ns| roots.push((root.cause, root.who.thread(), ns));
        follow(&trails, task(1), (from, to), &mut add);
        roots
    }

    #[test]
    fn a_wait_leads_through_a_chain_to_whoever_preempted_its_end() {
        let runs = Blamed::plain(Cause::OwnCode);
        let first = trail(&[(0, Blamed::on(Cause::Lock, task(2))), (95, runs)]);
        let second = trail(&[(0, runs), (20, Blamed::on(Cause::Preempted, task(9))), (90, runs)]);
        let own = |pid, ns| (Cause::OwnCode, Some(pid), ns);
        let expected = [own(1, 5), own(2, 5), (Cause::Preempted, Some(9), 70), own(2, 10)];
        assert_eq!(roots(vec![first, second], 10, 100), expected);
    }

    #[test]
    fn a_circle_of_waits_ends_and_what_is_forgotten_is_unknown() {
        let waits_for = |pid| trail(&[(0, Blamed::on(Cause::Lock, task(pid)))]);
        assert_eq!(roots(vec![waits_for(2), waits_for(1)], 0, 9), [(Cause::Lock, Some(1), 9)]);
        let busy: Vec<_> = (0..100).map(|at| (at, Blamed::plain(Cause::OwnCode))).collect();
        assert_eq!(roots(vec![trail(&busy)], 0, 100).last(), Some(&(Cause::Unknown, None, 76)));
    }
}
