//! What one CPU is doing: its task in each stage, and the handlers on top of that.

mod all;
mod interrupts;
mod spans;
mod switches;
mod ticks;
mod times;

pub use all::Cpus;
use spans::Spans;
use times::Times;

use super::clock::Due;
use super::history::{History, Stint, Work};
use super::irqs::{Expected, Irqs};
use super::namesakes::Shot;
use super::signal::{Level, Stage};
use super::timers::{Timer, Timing};
use super::usual::Speed;
use super::who::{Task, Who};
use super::{CpuUsage, IrqUsage, Ns, TICK, blank};

/// Kinds of event that have turned out to be recorded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    pub pipeline: bool,
    pub handler_exit: bool,
    pub softirq_exit: bool,
    pub hrtimer_exit: bool,
    pub timer_start: bool,
    pub next_tick: bool,
    pub waking: bool,
    pub need_resched: bool,
    pub delivery: bool,
    /// For each stage: an exit from a system call, and a wake-up that went by without one.
    pub sysexit: [bool; 2],
    pub no_sysexit: [bool; 2],
}

/// An interrupt that is being handled.
#[derive(Clone, Copy, Debug)]
pub struct Irq {
    pub number: i32,
    /// When it was entered, if that is known.
    pub entry: Option<Ns>,
    /// When it was due, if it is a device's with a steady beat.
    pub expected: Option<Expected>,
    /// The level of its entry's event, or none if it is inferred from a timer's expiry.
    level: Option<Level>,
    /// Interrupts chained inside it that have not ended.
    nested: u8,
}

impl Irq {
    fn implied(entry: Option<Ns>) -> Self {
        Self { number: TICK, entry, expected: None, level: None, nested: 0 }
    }
}

/// A timer whose handler runs.
#[derive(Clone, Copy, Debug)]
pub struct Firing {
    pub address: u64,
    pub work: Work,
    pub at: Ns,
    pub due: Due,
    pub timing: Timing,
    /// The task that armed it, if that was recorded.
    pub starter: Option<i32>,
    /// Whether its date had passed when it was armed, so that it releases nothing.
    pub was_past: bool,
    /// Whether it may only look late, because its clock was set.
    pub is_doubtful: bool,
}

impl Firing {
    /// The handler of the timer at `address` begins.
    pub fn new(address: u64, timer: &Timer, work: Work, at: Ns, due: Due) -> Self {
        let (timing, starter) = (timer.timing(), timer.starter());
        Self { address, work, at, due, timing, starter, was_past: false, is_doubtful: false }
    }
}

/// One stage's interrupt context.
#[derive(Clone, Copy, Debug, Default)]
pub struct Handling {
    pub irq: Option<Irq>,
    pub firing: Option<Firing>,
}

/// A stretch for which handlers ran on top of a thread.
#[derive(Clone, Copy, Debug)]
pub struct Interruption {
    pub pid: i32,
    pub from: Ns,
    pub to: Ns,
    /// The handler that ran longest.
    longest: Work,
}

impl Interruption {
    /// The handler that ran longest, unless that is the core's own.
    pub fn by(&self) -> Who {
        let is_own = matches!(self.longest, Work::Timer { trivial: true, .. });
        self.longest.handler().filter(|_| !is_own).unwrap_or_default()
    }
}

/// Its small fields come first, where short offsets reach them.
#[derive(Clone, Debug, Default)]
#[repr(C)]
pub struct Cpu {
    number: u32,
    /// The out-of-band thread that runs, if any, and the in-band task that runs or would.
    thread: Option<Task>,
    in_band_task: Task,
    /// Whether that task runs deferred timers.
    runs_timers: bool,
    out_of_band: Handling,
    in_band: Handling,
    softirq: Option<u8>,
    /// A timer that a task runs after the interrupt, and that task, which can be interrupted and
    /// preempted.
    deferred: Option<Firing>,
    deferred_by: Task,
    /// The in-band interrupt whose handler returned last, and when.
    returned: Option<(Irq, Ns)>,
    /// Whether a handler runs whose exit may not be among the recorded events.
    loose: bool,
    /// The number of the interrupt that timers expire in.
    tick: Option<i32>,
    /// The instant that the core has set the hardware timer for.
    shot: Option<Ns>,
    /// The same with its timer's name, if the core tells that. It stands until the next.
    named_shot: Option<Shot>,
    /// Its latest event of any kind, once there is one.
    last_event: Option<Ns>,
    /// Its latest signal before the current one, and the current one.
    signals: [Ns; 2],
    /// Its latest signal from an interrupt that had a reschedule pending.
    resched_in_irq: Ns,
    /// When it last left an idle state, unless it is in one.
    left_idle: Option<Ns>,
    /// No event is missing from here on.
    whole_from: Ns,
    /// Since when handlers have run without a break, and the longest of them with its time.
    busy: Option<(Ns, Work, Ns)>,
    interruption: Option<Interruption>,
    /// See [`has_news`](Self::has_news).
    has_news: bool,
    /// Its time in-band when the in-band task last changed.
    in_band_at_switch: u64,
    history: History,
    times: Times,
    /// Its spans, if anyone wants them.
    spans: Option<Spans>,
    irqs: Irqs,
}

impl Cpu {
    pub fn new(number: u32, wants_spans: bool) -> Self {
        let mut cpu: Self = blank();
        (cpu.number, cpu.spans) = (number, wants_spans.then(|| Spans::new(number)));
        cpu.has_news = wants_spans;
        cpu
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn spans_mut(&mut self) -> Option<&mut Spans> {
        self.spans.as_mut()
    }

    pub fn usage_until(&self, at: Ns) -> CpuUsage {
        self.times.usage_until(self.number, at)
    }

    pub fn irqs(&self) -> impl Iterator<Item = IrqUsage> + '_ {
        self.irqs.usage(self.number)
    }

    pub fn last_event(&self) -> Option<Ns> {
        self.last_event
    }

    /// When its previous signal came.
    pub fn last_signal(&self) -> Ns {
        self.signals[0]
    }

    pub fn left_idle(&self) -> Option<Ns> {
        self.left_idle
    }

    pub fn whole_from(&self) -> Ns {
        self.whole_from
    }

    pub fn task(&self) -> Task {
        *self.thread.as_ref().unwrap_or(&self.in_band_task)
    }

    pub fn is_tick(&self, number: i32) -> bool {
        number == TICK || self.tick == Some(number)
    }

    /// Whether a handler that the history shows as running may be long over.
    pub fn is_loose(&self) -> bool {
        self.loose
    }

    pub fn is_in_handler(&self) -> bool {
        self.busy.is_some()
    }

    #[inline(always)]
    pub fn firing(&self, stage: Stage) -> Option<&Firing> {
        match stage {
            Stage::OutOfBand => self.out_of_band.firing.as_ref(),
            Stage::InBand if self.in_band.irq.is_some() => self.in_band.firing.as_ref(),
            Stage::InBand if self.deferred.is_some() && self.deferred_by == self.in_band_task => {
                self.deferred.as_ref()
            }
            Stage::InBand => None,
        }
    }

    /// Takes its news. Says whether half of its history has been overwritten since it last said so.
    pub fn take_news(&mut self) -> bool {
        self.has_news = self.spans.is_some();
        self.history.turned_over()
    }

    /// Whether a signal has left anything to follow up: spans, an interruption, or a history that
    /// is about to be overwritten.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// The handlers that have just given the CPU back to a thread.
    pub fn take_interruption(&mut self) -> Option<Interruption> {
        self.interruption.take()
    }

    /// Notes an event of any kind.
    #[inline(always)]
    pub fn touch(&mut self, at: Ns, speed: &Speed) {
        match &mut self.last_event {
            Some(last) => {
                let ns = at - core::mem::replace(last, at);
                self.history.current_mut().fall_silent(ns, speed.unusual());
            }
            None => self.begin(at),
        }
    }

    #[cold]
    fn begin(&mut self, at: Ns) {
        self.last_event = Some(at);
        self.times.begin(at);
        self.spans.iter_mut().for_each(|spans| spans.begin(at));
    }

    /// Notes that the event is a signal.
    pub fn signal(&mut self, at: Ns) {
        self.signals = [self.signals[1], at];
    }

    /// Takes the current task from an event's pid, in case no switch to it was recorded.
    pub fn found(&mut self, pid: i32) {
        if self.thread.is_none() && self.in_band_task.pid() != Some(pid) {
            (self.in_band_task, self.runs_timers) = (Task::in_band(pid, &[], None), false);
            self.history.current_mut().task = self.in_band_task;
        }
    }

    /// Forgets what it was doing: events are missing from its last one until `until`.
    pub fn lose(&mut self, until: Ns) {
        (self.out_of_band, self.in_band, self.softirq, self.loose) = Default::default();
        (self.thread, self.in_band_task, self.shot, self.busy, self.returned) = Default::default();
        (self.deferred, self.whole_from) = (None, self.whole_from.max(until));
        self.named_shot = None;
        self.irqs.lose();
        if let Some(last) = self.last_event {
            self.begin_stint(last);
            self.in_band_at_switch = self.times.in_band_ns();
        }
    }

    /// What runs on top of the task, and the interrupt that it is part of.
    #[inline(always)]
    fn work(&self) -> (Work, Option<i32>) {
        if let Some(Irq { number, .. }) = self.out_of_band.irq {
            let firing = self.out_of_band.firing.as_ref();
            return (firing.map_or(Work::Irq(number), |firing| firing.work), Some(number));
        }
        let number = self.in_band.irq.as_ref().map(|irq| irq.number);
        match (self.firing(Stage::InBand), number, self.softirq) {
            _ if self.thread.is_some() => (Work::Task, None),
            (Some(firing), ..) => (firing.work, number),
            (_, Some(irq), _) => (Work::InBandIrq(irq), number),
            (.., Some(vector)) => (Work::Softirq(vector), None),
            _ => (Work::Task, None),
        }
    }

    /// Begins a stint in the history with what the CPU does from `at` on.
    fn begin_stint(&mut self, at: Ns) {
        let (at, (work, irq)) = (at.max(self.history.current().from), self.work());
        let task = self.thread.as_ref().unwrap_or(&self.in_band_task);
        self.history.push(at, task, work);
        self.times.change(at, task, irq.is_some());
        self.has_news |= self.history.is_turning_over();
        if self.spans.is_some() {
            self.follow_spans(irq);
        } else if !work.is_task() || self.busy.is_some() {
            self.follow_handlers();
        }
    }

    /// A stint has begun, in this interrupt if any, on a CPU whose spans are wanted.
    #[inline(never)]
    fn follow_spans(&mut self, irq: Option<i32>) {
        let Stint { from, task, .. } = self.history.current();
        self.spans.iter_mut().for_each(|spans| spans.change(*from, task, irq));
        self.follow_handlers();
    }

    /// A stint has begun in which a handler runs, or the one before it had one.
    fn follow_handlers(&mut self) {
        let (ended, Stint { from: at, task, work, .. }) = self.history.last_two();
        if let Some((from, longest, longest_ns)) = &mut self.busy {
            if at - ended.from > *longest_ns {
                (*longest, *longest_ns) = (ended.work, at - ended.from);
            }
            let pid = ended.task.pid();
            if !work.is_task() && task.pid() == pid {
                return;
            }
            let interruption = |pid| Interruption { pid, from: *from, to: *at, longest: *longest };
            self.interruption = pid.filter(|&pid| pid != 0).map(interruption);
            self.has_news |= self.interruption.is_some();
        }
        self.busy = (!work.is_task()).then_some((*at, *work, 0));
    }

    fn begin_stint_at_last_signal(&mut self, at: Ns) {
        let (since, ended) = (self.signals[0], self.history.current_mut());
        ended.silence = ended.silence.min(since - ended.from);
        self.begin_stint(since);
        self.history.current_mut().silence = at - since;
    }
}
