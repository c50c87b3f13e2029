//! All that the tracker knows of one thread, as several small state machines.

use super::cycles::Cycles;
use super::findings::{Cause, Class, Pace, Thread};
use super::mode_switches::ModeSwitches;
use super::pace::{Key, Pacing};
use super::priority::Priority;
use super::signal::{Channel, Stage, Timeout};
use super::standstill::Standstill;
use super::state::{Scheduling, State, Wait};
use super::trail::Trail;
use super::wakeup::{Latencies, Runnable};
use super::who::{Blamed, Rank, Task};
use super::{Ns, Rules};

#[derive(Clone, Debug, Default)]
pub struct Tracked {
    /// What is reported of it. Its times are brought up to date by [`as_of`](Self::as_of).
    pub info: Thread,
    pub priority: Priority,
    pub scheduling: Scheduling,
    pub runnable: Option<Runnable>,
    pub latencies: Latencies,
    pub pacing: Pacing,
    pub cycles: Cycles,
    pub trail: Trail,
    pub mode_switches: ModeSwitches,
    pub standstill: Standstill,
    /// The thread that woke it last, if one did.
    pub woken_by: Option<i32>,
    /// Whether its wake-ups are followed by an exit from a system call, once that is known.
    pub has_sysexit: Option<bool>,
    /// Whether it is followed only because another thread has waited for it.
    pub is_muted: bool,
    /// Whether the core is about to take it off its CPU for want of budget.
    pub is_out_of_budget: bool,
    /// Whether `CLOCK_REALTIME` may have been set since its cycle was due, so that it only looks
    /// late.
    pub is_in_doubt: bool,
    /// Whether it has taken a signal that ends it. What it does from then on is the kernel's exit
    /// path.
    pub is_dying: bool,
    /// Whether it is the producer or the consumer of a [`Link`](super::link::Link).
    pub is_linked: bool,
    /// When its latest wait ended.
    pub released_at: Ns,
    /// Its threshold and its deadline, until its name changes.
    limits: Option<(u64, Option<u64>)>,
}

impl Tracked {
    pub fn stage(&self) -> Stage {
        if self.info.class.is_out_of_band() { Stage::OutOfBand } else { Stage::InBand }
    }

    /// Itself as a culprit, at its own priority.
    pub fn task(&self) -> Task {
        let (pid, priority) = (self.info.pid, self.priority.own());
        match self.stage() {
            Stage::OutOfBand => Task::out_of_band(pid, priority),
            Stage::InBand => Task::in_band(pid, self.info.name.padded(), Some(priority)),
        }
    }

    /// Its rank now, and the one that it has while its budget lasts.
    pub fn ranks(&self) -> (Rank, Rank) {
        let rank = if self.stage() == Stage::InBand { Rank::in_band } else { Rank::out_of_band };
        let effective = self.priority.effective();
        (rank(effective), rank(effective.max(self.priority.own())))
    }

    pub fn set_name(&mut self, name: &[u8]) {
        if !name.is_empty() && self.info.name.set(name) {
            self.limits = None;
        }
    }

    /// Brings the priority that is reported up to date. A demoted loop keeps the one that it had.
    pub fn show_priority(&mut self) {
        if self.priority.own() > 0 || !self.pacing.is_settled() {
            self.info.priority = self.priority.own();
        }
    }

    /// Whether it had a real-time priority, and has none now.
    pub fn is_demoted(&self) -> bool {
        self.info.priority > 0 && self.priority.own() == 0
    }

    /// Whether it is an application's real-time thread, whose standstill is a fault.
    pub fn can_stop(&self) -> bool {
        self.info.class != Class::Ordinary && !self.info.is_kernel && !self.info.is_weak
    }

    /// Its threshold and its deadline.
    pub fn limits(&mut self, rules: &Rules) -> (u64, Option<u64>) {
        self.limits.unwrap_or_else(|| self.look_up_limits(rules))
    }

    #[cold]
    fn look_up_limits(&mut self, rules: &Rules) -> (u64, Option<u64>) {
        let name = &self.info.name;
        *self.limits.insert((rules.threshold_ns(name), rules.deadline.of(name)))
    }

    /// Whether it has run for longer than `ns` in all.
    pub fn has_run(&self, ns: Ns, at: Ns) -> bool {
        self.scheduling.times(at).0 > ns as u64
    }

    /// The key of an out-of-band wait, if its event says enough to give one.
    pub fn key_of(&self, wait: &Wait) -> Option<Key> {
        match (wait.channel, wait.timeout) {
            (Channel::At(number) | Channel::Kind(number), _) => Some(Key::Channel(number)),
            (Channel::Mutex | Channel::Unnamed, _) => None,
            (_, Timeout::Date(date)) => Some(self.pacing.key_of_date(date)),
            (_, Timeout::Delay) => Some(Key::Nap),
            (_, Timeout::None) => {
                (wait.blocked.delay || wait.blocked.period).then_some(Key::Period)
            }
        }
    }

    /// Whether its current wait is most likely the one that paces it. In-band, only the wait's end
    /// tells for sure.
    pub fn seems_at_pace(&self, wait: &Wait, now: Ns) -> bool {
        let is_due_soon = |due: Ns| now <= due + self.pacing.span().unwrap_or(0);
        match (self.key_of(wait), self.pacing.pace()) {
            _ if self.scheduling.lock().is_some() => false,
            (Some(key), _) => self.pacing.is_pace(key),
            (None, Pace::Timer | Pace::Delay) if self.stage() == Stage::InBand => {
                self.scheduling.armed().is_some_and(|armed| armed.due.is_none_or(is_due_soon))
            }
            (None, _) => wait.channel == Channel::None || self.pacing.is_by_source(),
        }
    }

    pub fn run(&mut self, cpu: usize, at: Ns) {
        self.scheduling.runs_on(cpu);
        self.scheduling.enter(State::Running, at);
        self.trail.push(at, Blamed::plain(Cause::OwnCode));
    }

    /// What is reported of it, with its times up to `at`.
    pub fn as_of(&self, at: Ns) -> Thread {
        let (running_ns, waiting_ns) = self.scheduling.times(at);
        let out_of_band_ns = if self.stage() == Stage::OutOfBand { running_ns } else { 0 };
        // In-band time is counted at each switch, which a thread that never sleeps may not have.
        let is_open =
            self.stage() == Stage::InBand && matches!(self.scheduling.state(), State::Running);
        let open_ns = if is_open { (at - self.scheduling.since()).max(0) as u64 } else { 0 };
        let (last_ns, stop) = (at as u64, self.standstill.stop(at));
        let in_band_ns = self.info.in_band_ns + open_ns;
        Thread { out_of_band_ns, in_band_ns, waiting_ns, last_ns, stop, ..self.info }
    }
}
