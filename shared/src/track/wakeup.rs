//! A runnable thread until it gets a CPU, and the [`Wakeup`] that is reported then.

use super::Ns;
use super::account::{Account, Shares};
use super::clock::Due;
use super::findings::{Cause, MeasuredTo, Release, Segment, Wakeup};
use super::state::Lock;
use super::usual::Usual;
use super::who::{Blamed, Names, Who};

/// How a thread was released.
#[derive(Clone, Copy, Debug)]
pub struct Released {
    pub by: Release,
    pub waker: Who,
    pub due: Due,
    /// When its interrupt was entered, if that was recorded.
    pub interrupt: Option<Ns>,
    /// When the core's path began.
    pub path_from: Ns,
    /// Whether it begins a cycle.
    pub is_first: bool,
}

impl Released {
    /// Fills in a blank `wakeup` for a thread that ran at `ran`. It is not yet judged.
    pub fn describe(&self, wakeup: &mut Wakeup, ran: Ns, shares: &Shares, names: &dyn Names) {
        (wakeup.due_ns, wakeup.estimated) = (self.due.at as u64, self.due.estimated);
        (wakeup.latency_ns, wakeup.release) = (ran - self.due.at, self.by);
        wakeup.interrupt_ns = self.interrupt.map(|at| at as u64);
        let early = [(Blamed::CORE, wakeup.latency_ns)];
        for (Blamed { cause, who }, ns) in if ran <= self.due.at { &early[..] } else { shares } {
            let (cause, culprit) = (*cause, names.culprit(who));
            let _ = wakeup.segments.push(Segment { cause, culprit, ns: *ns, usual_ns: 0 });
        }
    }
}

/// Why a thread is runnable.
#[derive(Clone, Copy, Debug)]
pub enum Readied {
    Woken(Released),
    /// It is handed a mutex. This has the wait's length and its root cause.
    Handed(Lock, Ns, Blamed),
    /// It has not really waited: its date had passed, or its creator lets it start.
    AtOnce,
    /// It lost its CPU at this instant.
    Preempted(Ns),
}

/// A thread that has yet to run.
#[derive(Clone, Debug)]
pub struct Runnable {
    pub why: Readied,
    pub account: Account,
    /// When it got a CPU. Its wake-up ends there, unless an exit from a system call follows.
    pub switched_at: Option<Ns>,
    /// Set if the wake-up has ended, and is held back in case the thread was woken only to be
    /// killed.
    pub held: Option<MeasuredTo>,
}

/// What one thread's wake-ups usually take: in all, and for each cause that can be usual.
#[derive(Clone, Debug, Default)]
pub struct Latencies {
    total: Usual,
    by_cause: [Usual; Self::CAUSES.len()],
}

impl Latencies {
    const CAUSES: [Cause; 4] = [Cause::Core, Cause::Preempted, Cause::IrqLate, Cause::IrqHandler];

    /// Fills in a wake-up's `usual_ns` and `stands_out` from earlier ones, and learns from it. To
    /// stand out it must be more than `margin` over the usual.
    pub fn compare(&mut self, wakeup: &mut Wakeup, margin: Ns) {
        let excess = |usual: Ns| wakeup.latency_ns - usual > margin.max(usual / 4);
        wakeup.stands_out = self.total.settled().is_some_and(excess);
        self.total.add(wakeup.latency_ns);
        for (cause, usual) in Self::CAUSES.iter().zip(&mut self.by_cause) {
            let (usual_ns, mut sum) = (usual.settled().unwrap_or(0), 0);
            for segment in wakeup.segments.iter_mut().filter(|it| it.cause == *cause && it.ns > 0) {
                segment.usual_ns = (usual_ns - sum).clamp(0, segment.ns);
                sum += segment.ns;
            }
            usual.add(sum);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_stands_out_is_the_excess_even_where_the_usual_cost_is_longer() {
        let mut latencies = Latencies::default();
        let mut measure = |preempted: Ns| {
            let mut shares = Shares::default();
            shares.add(Blamed::CORE, 220);
            shares.add(Blamed::plain(Cause::Preempted), preempted);
            let (by, waker, due) = (Release::Timer, Who::Nobody, Due::default());
            let released =
                Released { by, waker, due, interrupt: None, path_from: 0, is_first: true };
            let mut wakeup = Wakeup::default();
            released.describe(&mut wakeup, 220 + preempted, &shares, &());
            latencies.compare(&mut wakeup, 50);
            wakeup
        };
        assert!((0..8).all(|_| !measure(0).stands_out));
        let planted = measure(100);
        assert_eq!(
            [planted.longest().cause, planted.most_excess().cause],
            [Cause::Core, Cause::Preempted]
        );
        assert!(planted.stands_out);
    }
}
