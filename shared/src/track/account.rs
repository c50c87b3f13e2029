//! Splits the time for which a thread was due or runnable, by what the CPUs were doing.

use super::Ns;
use super::cpu::Cpu;
use super::findings::Cause;
use super::history::{Choice, Piece, Stint, Work};
use super::signal::Stage;
use super::tally::Tally;
use super::usual::Speed;
use super::who::{Blamed, Kind, Rank, Task, Who};

/// The causes of one account, with their times.
pub type Shares = Tally<Blamed, { super::findings::MAX_SEGMENTS }>;

/// Where a thread is between its due instant and its switch to a CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leg {
    /// It is due, and its interrupt arrives within the board's usual path time.
    Prompt,
    /// It is due, and its interrupt arrives later than that.
    Overdue,
    /// It is due, its timer has not expired, and the interrupt's arrival was not recorded.
    Unrecorded,
    /// It is due, and this task (such as `ktimers`) has yet to run its timer.
    Deferred(Task),
    /// The handler that wakes it runs, or it is returning from its system call.
    Waking,
    /// It is runnable.
    Runnable,
}

/// The CPUs' histories, and what is needed to read them.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub cpus: &'a [Cpu],
    /// The CPU that the thread waits for.
    pub index: usize,
    pub speed: &'a Speed,
    /// Whether the pipeline's interrupts are being recorded.
    pub sees_pipeline: bool,
    /// Whether the core has one lock for all CPUs.
    pub one_lock: bool,
}

/// One cause of an account. It is `below` if a less urgent task had the CPU: such time becomes
/// `Throttled` if the thread turns out to have been out of budget.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Share {
    blamed: Blamed,
    below: bool,
}

/// The evidence that a runnable thread is throttled.
#[derive(Clone, Copy, Debug, Default)]
struct Throttle {
    /// The CPU that it has waited for, and whether that has changed.
    cpu: Option<usize>,
    has_moved: bool,
    /// Whether a less urgent task has run there, and whether the scheduler chose that.
    was_below: bool,
    passed_over: bool,
    /// The last timer to expire, which may have renewed the budget. It is cleared if a less urgent
    /// task then runs for long.
    timer: Who,
}

#[derive(Clone, Debug)]
/// One runnable thread's time, by cause and culprit.
pub struct Account {
    pid: i32,
    /// The thread's current rank, and the higher one that a sporadic thread has while it has
    /// budget.
    rank: Rank,
    full_rank: Rank,
    /// Time is charged up to this instant.
    until: Ns,
    shares: Tally<Share, { super::findings::MAX_SEGMENTS }>,
    /// When the handler of its own timer began.
    own_handler: Option<Ns>,
    /// Who woke it, and on which CPU. It is cleared once the thread's own CPU has taken an
    /// interrupt or switched to it.
    waker: Option<(Who, usize)>,
    throttle: Throttle,
    /// Silences in which no code should have run: those that always count as a stall, and those
    /// that do only if the thread was not throttled.
    unexplained: [Ns; 2],
    is_contended: bool,
}

impl Account {
    /// The account of a thread from `from` on.
    #[inline(always)]
    pub fn new(pid: i32, (rank, full_rank): (Rank, Rank), from: Ns) -> Self {
        Self {
            pid,
            rank,
            full_rank,
            until: from,
            shares: Tally::default(),
            own_handler: None,
            waker: None,
            throttle: Throttle::default(),
            unexplained: [0; 2],
            is_contended: false,
        }
    }

    /// `waker` wakes the thread on `cpu`. If it is a timer, its handler began at `own_handler`.
    pub fn released(&mut self, waker: Who, cpu: usize, own_handler: Option<Ns>) {
        (self.waker, self.own_handler) = (Some((waker, cpu)), own_handler);
    }

    /// The thread has a CPU. What follows is on its way back to user space.
    pub fn switched_to(&mut self) {
        self.waker = None;
    }

    /// The thread's priority changes.
    pub fn set_rank(&mut self, ranks: (Rank, Rank)) {
        (self.rank, self.full_rank) = ranks;
    }

    /// A timer has taken the thread off the run queue, as its budget is spent.
    pub fn out_of_budget(&mut self) {
        self.throttle.passed_over = true;
    }

    pub fn until(&self) -> Ns {
        self.until
    }

    /// Whether anything but the core's own path was in the thread's way.
    pub fn is_contended(&self) -> bool {
        self.is_contended || self.throttle.passed_over
    }

    fn is_throttled(&self) -> bool {
        self.throttle.passed_over && !self.throttle.has_moved
    }

    pub fn shares(&self) -> Shares {
        let mut shares = Shares::default();
        self.add_shares_to(&mut shares);
        shares
    }

    /// The same with no copy.
    pub fn add_shares_to(&self, shares: &mut Shares) {
        for &(Share { blamed, below }, ns) in self.shares.iter() {
            let blamed = match below {
                true if self.is_throttled() => {
                    Blamed { cause: Cause::Throttled, who: self.throttle.timer }
                }
                // It did not wait for that CPU after all.
                true if self.throttle.has_moved => Blamed::UNKNOWN,
                _ => blamed,
            };
            shares.add(blamed, ns);
        }
    }

    pub fn unexplained(&self) -> Ns {
        self.unexplained[0] + if self.throttle.passed_over { 0 } else { self.unexplained[1] }
    }

    fn stage(&self) -> Stage {
        if self.rank.is_out_of_band() { Stage::OutOfBand } else { Stage::InBand }
    }

    /// Charges the time up to `to`, by the history of the thread's CPU.
    pub fn charge(&mut self, machine: Machine<'_>, to: Ns, mut leg: Leg) {
        if to <= self.until {
            return;
        }
        if leg == Leg::Runnable {
            let before = self.throttle.cpu.replace(machine.index);
            self.throttle.has_moved |= before.is_some_and(|cpu| cpu != machine.index);
        }
        for piece in machine.cpus[machine.index].history().between(self.until, to) {
            // What is older than the history.
            self.add(Blamed::UNKNOWN, piece.from - self.until);
            let as_task;
            let mut stint = piece.stint;
            if self.rank.is_out_of_band() && stint.work.is_in_band() {
                as_task = Stint { work: Work::Task, ..*stint };
                stint = &as_task;
            }
            let piece = Piece { stint, ..piece };
            // Any timer interrupt since it was due has handed a deferred timer to its thread.
            if matches!((leg, stint.work), (Leg::Unrecorded | Leg::Deferred(_), Work::Hrtimer(_)))
                && stint.from == piece.from
            {
                leg = Leg::Waking;
            }
            if leg == Leg::Runnable {
                self.weigh_choice(machine, piece);
            }
            match stint.work {
                // The thread itself was still in the scheduler, on its way to sleep.
                Work::Locked if stint.task.pid() == Some(self.pid) => {
                    self.charge_path(machine, piece, false);
                }
                Work::Task | Work::Locked if matches!(leg, Leg::Waking | Leg::Runnable) => {
                    self.charge_task(machine, piece, leg);
                }
                Work::Task | Work::Locked => self.charge_overdue(machine, piece, leg),
                _ => self.charge_handler(machine, piece),
            }
            self.until = piece.to;
        }
        self.add(Blamed::UNKNOWN, to - self.until);
        self.until = to;
    }

    fn is_below(&self, task: &Task) -> bool {
        task.pid() != Some(self.pid) && task.rank().is_some_and(|rank| rank < self.full_rank)
    }

    /// Notes whether the scheduler chose a less urgent task. It does that only if the thread is out
    /// of budget, or outside its time window.
    fn weigh_choice(&mut self, machine: Machine<'_>, piece: Piece<'_>) {
        let Stint { task, work, choice, from, .. } = *piece.stint;
        let (is_below, stage) = (self.is_below(&task), self.stage());
        // A core orders its threads by scheduling class first, so a lower priority proves nothing
        // there.
        let is_comparable = !task.is_out_of_band();
        let is_demoted = self.rank < self.full_rank && task.rank() >= Some(self.rank);
        let throttle = &mut self.throttle;
        throttle.passed_over |= is_below
            && match choice.filter(|_| from == piece.from) {
                _ if is_demoted => true,
                Some(Choice::Picked(by)) => by == stage && is_comparable,
                Some(Choice::Kept(by)) => by == stage && throttle.was_below,
                None => false,
            };
        match work {
            Work::Task => {
                throttle.was_below |= is_below;
                if is_below && piece.ns() > machine.speed.stall() {
                    throttle.timer = Who::Nobody;
                }
            }
            Work::Timer { trivial: false, .. } | Work::Hrtimer(_) if throttle.was_below => {
                throttle.timer = piece.stint.who();
            }
            _ => {}
        }
    }

    /// Who woke the thread from another CPU, while its own CPU has yet to react.
    fn remote(&self, machine: Machine<'_>) -> Option<Who> {
        self.waker.filter(|&(_, cpu)| cpu != machine.index).map(|(who, _)| who)
    }

    /// A task had the CPU after the thread's release.
    fn charge_task(&mut self, machine: Machine<'_>, piece: Piece<'_>, leg: Leg) {
        let (task, remote) = (piece.stint.task, self.remote(machine));
        let asleep = if task.is_idle() { self.charge_idle_exit(machine, piece) } else { 0 };
        let piece = Piece { from: piece.from + asleep, ..piece };
        let ns = piece.ns();
        let is_long = ns > machine.speed.stall();
        // No in-band task keeps an out-of-band thread from its CPU, and the idle task keeps none.
        let can_compete = match task.kind() {
            Kind::Unknown => return self.add(Blamed::UNKNOWN, ns),
            Kind::Idle => false,
            Kind::InBand => !task.is_thread(self.pid) && !self.rank.is_out_of_band(),
            Kind::OutOfBand => !task.is_thread(self.pid),
        };
        let is_below = self.is_below(&task);
        let is_rival = can_compete && (is_long || task.rank().is_some() && !is_below);
        let below = is_below && leg == Leg::Runnable && (is_long || self.throttle.passed_over);
        let blamed = match remote {
            Some(_) if is_rival && ns > machine.speed.unit() => Blamed::on(Cause::Preempted, task),
            // The rescheduling IPI could not get in.
            Some(_) if piece.stint.silence.min(ns) > machine.speed.stall() && !task.is_idle() => {
                let ns = ns - self.charge_long_hold(machine, piece);
                return self.add_share(Blamed::on(Cause::IrqLate, task), below, ns);
            }
            Some(who) => Blamed { cause: Cause::CrossCpu, who },
            None if is_rival => Blamed::on(Cause::Preempted, task),
            None => return self.charge_path(machine, piece, below),
        };
        self.add_share(blamed, below, ns);
    }

    /// Charges the time for which an idle CPU stayed in its idle state, if that is long. Returns
    /// the time charged.
    fn charge_idle_exit(&mut self, machine: Machine<'_>, piece: Piece<'_>) -> Ns {
        let (task, remote) = (piece.stint.task, self.remote(machine));
        let left = machine.cpus[machine.index].left_idle();
        // The interrupt that ends the state can be traced before the exit from it.
        let is_roused = remote.is_some() && task.idle_state().is_some();
        let until =
            left.or(is_roused.then_some(piece.to)).filter(|&at| is_roused || at <= piece.to);
        let ns = until.map_or(0, |at| at.min(piece.to) - piece.from);
        // A core sends its IPI only when the waker's interrupt is over.
        let is_sent =
            !self.rank.is_out_of_band() || remote.is_some_and(|who| who.thread().is_some());
        if ns <= machine.speed.stall() || !is_sent {
            return 0;
        }
        self.add_share(Blamed::on(Cause::IdleExit, task), true, ns);
        ns
    }

    /// A task had the CPU after the thread was due, and before its interrupt.
    fn charge_overdue(&mut self, machine: Machine<'_>, piece: Piece<'_>, leg: Leg) {
        let (task, speed) = (piece.stint.task, machine.speed);
        let ns = piece.ns() - self.charge_long_hold(machine, piece);
        let blamed = match leg {
            _ if task.is_out_of_band() && !self.rank.is_out_of_band() => {
                Blamed::on(Cause::Preempted, task)
            }
            Leg::Overdue => Blamed::on(Cause::IrqLate, task),
            // A real-time task has kept the one that runs the timers from running.
            Leg::Deferred(runner)
                if task != runner && task.rank() >= runner.rank().max(Some(Rank::in_band(1))) =>
            {
                Blamed::on(Cause::Preempted, task)
            }
            Leg::Deferred(_) if ns <= speed.stall() => Blamed::CORE,
            _ if ns <= speed.unit() => Blamed::CORE,
            _ => Blamed::UNKNOWN,
        };
        self.add(blamed, ns);
    }

    fn charge_handler(&mut self, machine: Machine<'_>, piece: Piece<'_>) {
        let (stint, ns) = (piece.stint, piece.ns());
        let handler = || Blamed { cause: Cause::IrqHandler, who: stint.who() };
        match stint.work {
            Work::Irq(number) | Work::InBandIrq(number) => {
                // Any interrupt makes the CPU look at its run queue.
                let remote = self.remote(machine);
                self.waker.take_if(|_| remote.is_some());
                if let Some(who) = remote.filter(|_| ns <= machine.speed.unit()) {
                    self.add(Blamed { cause: Cause::CrossCpu, who }, ns);
                } else if remote.is_some() || machine.cpus[machine.index].is_tick(number) {
                    self.charge_path(machine, piece, false);
                } else {
                    let rest = ns - self.charge_long_hold(machine, piece);
                    self.add(handler(), rest);
                }
            }
            Work::Timer { trivial: true, .. } => self.charge_path(machine, piece, false),
            _ if self.own_handler == Some(stint.from) && stint.silence < machine.speed.stall() => {
                self.add(Blamed::CORE, ns);
            }
            _ => self.add(handler(), ns),
        }
    }

    /// Charges time in the tick or the scheduler to the core, except for waits for its lock and for
    /// silences that nothing explains.
    fn charge_path(&mut self, machine: Machine<'_>, piece: Piece<'_>, below: bool) {
        let (stint, mut ns) = (piece.stint, piece.ns());
        let mut silence = stint.silence.min(ns);
        let may_spin = !matches!(stint.work, Work::Timer { .. }) && !self.throttle.passed_over;
        if silence >= machine.speed.noise() && may_spin {
            for hold in self.holds(machine, piece) {
                let waited = hold.ns().min(silence);
                self.add_share(
                    Blamed { cause: Cause::CoreLock, who: hold.stint.who() },
                    below,
                    waited,
                );
                (ns, silence) = (ns - waited, silence - waited);
            }
        }
        if silence >= machine.speed.unusual() {
            self.add_share(Blamed::UNKNOWN, below, silence);
            ns -= silence;
            let before_switch = self.rank.is_out_of_band()
                && machine.sees_pipeline
                && stint.task.pid() != Some(self.pid);
            if (!stint.work.is_task() || before_switch)
                && silence >= machine.speed.stall()
                && machine.cpus.iter().all(|cpu| cpu.whole_from() <= piece.from)
            {
                self.unexplained[usize::from(below)] += silence;
            }
        }
        // A step that takes far longer than the core's whole path is not the core's either, even if
        // it has events.
        let excess = ns - machine.speed.unit();
        if excess >= machine.speed.unusual() {
            self.add_share(Blamed::UNKNOWN, below, excess);
            ns -= excess;
        }
        self.add_share(Blamed::CORE, below, ns);
    }

    /// Outside the tick and the scheduler, nothing shows that a CPU spins on the core's lock. It is
    /// taken to have if it was silent during a long timer handler on another CPU, and went on just
    /// as that ended. Returns the time charged.
    fn charge_long_hold(&mut self, machine: Machine<'_>, piece: Piece<'_>) -> Ns {
        let (stall, noise) = (machine.speed.stall(), machine.speed.noise());
        if piece.stint.silence < stall {
            return 0;
        }
        let explains = |hold: &Piece<'_>| {
            matches!(hold.stint.work, Work::Timer { trivial: false, .. })
                && hold.ns() >= stall
                && (piece.to - stall..=piece.to + noise).contains(&hold.end)
        };
        let Some(hold) = self.holds(machine, piece).find(explains) else { return 0 };
        self.add(Blamed { cause: Cause::CoreLock, who: hold.stint.who() }, hold.ns());
        hold.ns()
    }

    /// The stretches of `piece` in which another CPU held a lock that this thread's core needs.
    fn holds<'a>(
        &self,
        machine: Machine<'a>,
        piece: Piece<'_>,
    ) -> impl Iterator<Item = Piece<'a>> + use<'a> {
        let (from, to) = (piece.from, piece.to);
        let cpus = if machine.one_lock && self.rank.is_out_of_band() { machine.cpus } else { &[] };
        let others = cpus.iter().enumerate().filter(move |&(index, _)| index != machine.index);
        others.flat_map(move |(_, cpu)| {
            // A handler whose end is not recorded may be long over.
            let sure = |hold: &Piece<'_>| hold.end != Ns::MAX || !cpu.is_loose();
            let locked =
                |hold: &Piece<'_>| matches!(hold.stint.work, Work::Timer { .. } | Work::Locked);
            cpu.history().between(from, to).filter(locked).filter(sure)
        })
    }

    fn add(&mut self, blamed: Blamed, ns: Ns) {
        self.add_share(blamed, false, ns);
    }

    fn add_share(&mut self, blamed: Blamed, below: bool, ns: Ns) {
        if ns <= 0 {
            return;
        }
        self.is_contended |=
            !below && matches!(blamed.cause, Cause::Preempted | Cause::CrossCpu | Cause::CoreLock);
        self.shares.add(Share { blamed, below }, ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::track::signal::Peer;

    fn task(pid: i32, priority: i16) -> Peer<'static> {
        Peer { pid, name: b"task", priority, ..Peer::default() }
    }

    /// The shares of a thread of priority 50 that is runnable from 100 to 1,000, on a board whose
    /// path takes 10, while its CPU is given to these tasks.
    fn shares(switches: &[(Ns, Peer<'_>)]) -> Vec<(Cause, Option<i32>, Ns)> {
        let (mut cpu, speed, mut prev) = (Cpu::new(0, false), Speed::new(80), task(0, 0));
        for &(at, next) in switches {
            cpu.touch(at, &speed);
            cpu.switch_in_band(at, &prev, &next);
            prev = next;
        }
        cpu.touch(1000, &speed);
        let cpus = &[cpu];
        let machine =
            Machine { cpus, index: 0, speed: &speed, sees_pipeline: false, one_lock: false };
        let mut account = Account::new(1, (Rank::in_band(50), Rank::in_band(50)), 100);
        account.charge(machine, 1000, Leg::Runnable);
        account.shares().iter().map(|(it, ns)| (it.cause, it.who.thread(), *ns)).collect()
    }

    #[test]
    fn each_more_urgent_task_is_charged_its_own_time() {
        let expected = [(Cause::Preempted, Some(2), 200), (Cause::Preempted, Some(3), 700)];
        assert_eq!(shares(&[(50, task(2, 90)), (300, task(3, 60))]), expected);
    }

    #[test]
    fn a_less_urgent_task_is_to_blame_only_for_holding_on_to_the_cpu() {
        assert_eq!(shares(&[(50, task(2, 0))]), [(Cause::Preempted, Some(2), 900)]);
        let passed_over = shares(&[(50, task(2, 0)), (300, task(3, 0))]);
        assert_eq!(passed_over, [(Cause::Throttled, None, 900)]);
    }

    #[test]
    fn silence_on_an_idle_cpu_is_nobodys() {
        assert_eq!(shares(&[(50, task(0, 0))]), [(Cause::Unknown, None, 900)]);
    }
}
