//! Splits a wake-up's latency into segments, by what the CPUs were doing.

use super::cpu::Cpu;
use super::history::{Mark, Piece, Task, Work};
use super::step::Shared;
use super::{Cause, Culprit, Ns, Segment, Wakeup};

/// A step of the core's own path takes less than this, even when traced.
pub const SHORT_NS: Ns = 8_000;
/// A silence this long on the core's own path is not the core's.
pub const STALL_NS: Ns = 20_000;
/// A silence this long on that path may be a wait for the core's lock.
pub const SPIN_NS: Ns = 5_000;

/// Which part of its way a wake-up is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leg {
    /// It is due, and its interrupt has not arrived.
    Overdue,
    /// It is due, its timer has not expired, and the interrupt's arrival was not recorded.
    Unrecorded,
    /// It is under way.
    Released,
    /// The same, up to the switch to the thread.
    Arriving,
}

/// What a wake-up's time is looked up in.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub cpus: &'a [Cpu],
    /// The CPU that the wake-up is on.
    pub index: usize,
    /// Whether the pipeline's interrupts are being recorded.
    interrupts_seen: bool,
}

impl<'a> Scene<'a> {
    pub fn new(cpus: &'a [Cpu], index: usize, shared: &Shared) -> Self {
        Self { cpus, index, interrupts_seen: shared.seen.core_irq }
    }
}

/// A wake-up being measured.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub wakeup: Wakeup,
    pub pid: i32,
    pub cobalt: bool,
    /// Its segments reach up to here.
    pub until: Ns,
    /// When the handler of its own timer began.
    pub own_handler: Option<Ns>,
    /// Who woke it, and from which CPU, until another has heard of it.
    pub waker: Option<(Culprit, usize)>,
}

impl Account {
    /// Carries the segments on to `to`.
    pub fn charge(&mut self, scene: Scene<'_>, to: Ns, mut leg: Leg) {
        if to <= self.until {
            return;
        }
        for piece in scene.cpus[scene.index].history.between(self.until, to) {
            // What is older than the history.
            self.add(Cause::Unknown, Culprit::Nobody, piece.from - self.until);
            let as_task;
            let mut mark = piece.mark;
            if self.cobalt && mark.work.is_in_band() {
                as_task = Mark { work: Work::Task, ..*mark };
                mark = &as_task;
            }
            // Any timer interrupt since it was due has handed a deferred timer to its thread.
            if matches!((leg, mark.work), (Leg::Unrecorded, Work::Hrtimer { .. }))
                && mark.from == piece.from
            {
                leg = Leg::Released;
            }
            let piece = Piece { mark, ..piece };
            self.charge_piece(scene, piece, leg, leg == Leg::Arriving && piece.to == to);
            self.until = piece.to;
        }
        self.add(Cause::Unknown, Culprit::Nobody, to - self.until);
        self.until = to;
    }

    fn charge_piece(&mut self, scene: Scene<'_>, piece: Piece<'_>, leg: Leg, last: bool) {
        let (mark, ns) = (piece.mark, piece.to - piece.from);
        let remote = self.waker.as_ref().filter(|(_, cpu)| *cpu != scene.index).map(|it| it.0);
        match mark.work {
            // It was held up on its own way to sleep.
            Work::Locked if mark.task.pid() == Some(self.pid) => self.charge_path(scene, piece),
            Work::Task | Work::Locked if matches!(leg, Leg::Overdue | Leg::Unrecorded) => {
                self.charge_overdue(scene, piece, leg);
            }
            Work::Task | Work::Locked => {
                let rival = match mark.task {
                    Task::Unknown => return self.add(Cause::Unknown, Culprit::Nobody, ns),
                    Task::OutOfBand { pid } => pid != self.pid,
                    Task::InBand { pid, .. } => !self.cobalt && pid != self.pid,
                    Task::Idle { .. } => false,
                };
                // The moment before a switch is the scheduler's, on whichever task it runs.
                match remote {
                    _ if rival && !(ns <= SHORT_NS && (last || remote.is_some())) => {
                        self.add(Cause::Preempted, mark.task.culprit(), ns);
                    }
                    Some(waker) => self.add(Cause::CrossCpu, waker, ns),
                    None => self.charge_path(scene, piece),
                }
            }
            Work::Irq { number } | Work::LinuxIrq { number } => {
                // Any interrupt makes the CPU look at its run queue.
                self.waker.take_if(|_| remote.is_some());
                if let Some(waker) = remote.filter(|_| ns <= SHORT_NS) {
                    self.add(Cause::CrossCpu, waker, ns);
                } else if remote.is_some() || scene.cpus[scene.index].is_tick(number) {
                    self.charge_path(scene, piece);
                } else {
                    let rest = ns - self.charge_long_hold(scene, piece);
                    self.add(Cause::IrqHandler, mark.culprit(), rest);
                }
            }
            Work::Timer { trivial: true, .. } => self.charge_path(scene, piece),
            _ if self.own_handler == Some(mark.from) && mark.silence < STALL_NS => {
                self.add(Cause::Core, Culprit::Nobody, ns);
            }
            _ => self.add(Cause::IrqHandler, mark.culprit(), ns),
        }
    }

    /// A task had the CPU after the timer was due.
    fn charge_overdue(&mut self, scene: Scene<'_>, piece: Piece<'_>, leg: Leg) {
        let ns = piece.to - piece.from - self.charge_long_hold(scene, piece);
        match (piece.mark.task, leg) {
            (task @ Task::OutOfBand { .. }, _) if !self.cobalt => {
                self.add(Cause::Preempted, task.culprit(), ns)
            }
            (task, Leg::Overdue) => self.add(Cause::IrqLate, task.culprit(), ns),
            _ if ns <= SHORT_NS => self.add(Cause::Core, Culprit::Nobody, ns),
            _ => self.add(Cause::Unknown, Culprit::Nobody, ns),
        }
    }

    /// The core's own path, less any wait for its lock and any silence that nothing explains.
    fn charge_path(&mut self, scene: Scene<'_>, piece: Piece<'_>) {
        let mut ns = piece.to - piece.from;
        let mut silence = piece.mark.silence.min(ns);
        if self.cobalt && silence >= SPIN_NS && !matches!(piece.mark.work, Work::Timer { .. }) {
            for hold in holds(scene, piece) {
                let waited = (hold.to - hold.from).min(silence);
                self.add(Cause::CoreLock, hold.mark.culprit(), waited);
                (ns, silence) = (ns - waited, silence - waited);
            }
        }
        if silence >= STALL_NS {
            self.add(Cause::Unknown, Culprit::Nobody, silence);
            ns -= silence;
            let in_core = piece.mark.work != Work::Task;
            let before_switch =
                self.cobalt && scene.interrupts_seen && piece.mark.task.pid() != Some(self.pid);
            if (in_core || before_switch)
                && scene.cpus.iter().all(|cpu| cpu.whole_from <= piece.from)
            {
                self.wakeup.stall.unexplained_ns += silence as u64;
            }
        }
        self.add(Cause::Core, Culprit::Nobody, ns);
    }

    /// Outside the core's own path, a CPU need not want the lock. It did if it stayed silent for
    /// a long handler on another CPU, and went on just as that ended. Gives the time charged.
    fn charge_long_hold(&mut self, scene: Scene<'_>, piece: Piece<'_>) -> Ns {
        if !self.cobalt || piece.mark.silence < STALL_NS {
            return 0;
        }
        let explains = |hold: &Piece<'_>| {
            matches!(hold.mark.work, Work::Timer { trivial: false, .. })
                && hold.to - hold.from >= STALL_NS
                && (piece.to - STALL_NS..=piece.to + SPIN_NS).contains(&hold.end)
        };
        let Some(hold) = holds(scene, piece).find(explains) else { return 0 };
        self.add(Cause::CoreLock, hold.mark.culprit(), hold.to - hold.from);
        hold.to - hold.from
    }

    #[inline(always)]
    fn add(&mut self, cause: Cause, culprit: Culprit, ns: Ns) {
        if ns > 0 {
            self.lengthen(cause, culprit, ns);
        }
    }

    #[inline(never)]
    fn lengthen(&mut self, cause: Cause, culprit: Culprit, ns: Ns) {
        let segments = &mut self.wakeup.segments;
        if let Some(same) = segments.iter_mut().find(|s| s.cause == cause && s.culprit == culprit) {
            same.ns += ns;
        } else if let Err(mut extra) = segments.push(Segment { cause, culprit, ns }) {
            self.make_room(&mut extra);
        }
    }

    /// Pools the shortest segments as unknown, until `extra` has a place or is pooled itself.
    #[cold]
    fn make_room(&mut self, extra: &mut Segment) {
        let segments = &mut self.wakeup.segments;
        let named =
            segments.iter().enumerate().filter(|(_, segment)| segment.cause != Cause::Unknown);
        let Some((index, &shortest)) = named.min_by_key(|(_, segment)| segment.ns) else { return };
        if extra.cause == Cause::Unknown || shortest.ns < extra.ns {
            segments.remove(index);
            self.add(extra.cause, extra.culprit, extra.ns);
            *extra = shortest;
        }
        self.add(Cause::Unknown, Culprit::Nobody, extra.ns);
    }
}

/// The stretches of `piece` in which another CPU held the core's lock.
fn holds<'a>(scene: Scene<'a>, piece: Piece<'_>) -> impl Iterator<Item = Piece<'a>> + use<'a> {
    let (from, to) = (piece.from, piece.to);
    let others = scene.cpus.iter().enumerate().filter(move |&(index, _)| index != scene.index);
    others.flat_map(move |(_, cpu)| {
        // A handler whose end is not recorded may be long over.
        let sure = |hold: &Piece<'_>| hold.end != Ns::MAX || !cpu.loose;
        let locked = |hold: &Piece<'_>| matches!(hold.mark.work, Work::Timer { .. } | Work::Locked);
        cpu.history.between(from, to).filter(locked).filter(sure)
    })
}
