//! What one CPU is doing, and where its time has gone.

use super::clock::Due;
use super::history::{History, Task, Work};
use super::signal::Level;
use super::{Activity, CpuUsage, IrqUsage, Ns, Observer, Span, Spread, TICK};

/// How many interrupts' times each CPU keeps.
const MAX_IRQS_PER_CPU: usize = 32;

/// An interrupt that is being handled.
#[derive(Clone, Copy, Debug)]
pub struct Irq {
    pub number: i32,
    /// When it was entered, if that is known.
    pub entry: Option<Ns>,
    /// The events that told of its entry. With none, only a timer's expiry gave it away.
    pub level: Option<Level>,
    /// Interrupts chained inside it that have not ended.
    pub nested: u8,
}

/// A timer whose handler runs.
#[derive(Clone, Copy, Debug)]
pub struct Firing {
    pub address: u64,
    pub work: Work,
    pub at: Ns,
    pub due: Due,
    /// Whether its date had passed when it was started, so that it releases nothing.
    pub swallowed: bool,
}

/// One stage's interrupt context.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stage {
    pub irq: Option<Irq>,
    pub firing: Option<Firing>,
}

#[derive(Clone, Copy, Debug, Default)]
struct IrqTimes {
    number: i32,
    pipeline: Spread,
    linux: Spread,
}

impl IrqTimes {
    #[inline(always)]
    fn of(&mut self, level: Level) -> &mut Spread {
        if level == Level::Linux { &mut self.linux } else { &mut self.pipeline }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cpu {
    pub history: History,
    /// The Cobalt thread that runs, or 0 for Linux.
    pub thread: i32,
    /// The Linux task that runs, or would.
    pub linux: Task,
    pub core: Stage,
    pub in_band: Stage,
    pub softirq: Option<u8>,
    /// Whether something is open whose end may not be recorded.
    pub loose: bool,
    /// The number of the interrupt that timers expire in.
    pub tick: Option<i32>,
    /// When the core's next tick was asked for.
    pub shot: Option<Ns>,
    /// When the current task last gave up a mutex.
    pub unlocked_at: Option<Ns>,
    /// Its latest event of any kind, once there is one.
    pub last_event: Option<Ns>,
    /// Its latest event that the tracker reads, before the one that it is reading, and that one.
    pub last_signal: Ns,
    pub this_signal: Ns,
    /// No event is missing from here on.
    pub whole_from: Ns,
    /// The longest time in one handler since the last switch, and that handler.
    pub longest_work: (Ns, Work),
    /// `usage.in_band_ns` when the Linux task last changed.
    pub in_band_at_switch: u64,
    pub usage: CpuUsage,
    /// Whether no one wants to hear of its spans.
    pub mute: bool,
    /// When the current span began, its task, and the interrupt on top of that.
    span: (Ns, Activity, Option<i32>),
    irqs: heapless::Vec<IrqTimes, MAX_IRQS_PER_CPU>,
}

impl Cpu {
    /// Notes an event of any kind.
    #[inline(always)]
    pub fn touch(&mut self, at: Ns) {
        match self.last_event.replace(at) {
            Some(last) => self.history.current_mut().fall_silent(at - last),
            None => self.span.0 = at,
        }
    }

    #[inline(always)]
    pub fn task(&self) -> Task {
        if self.thread > 0 { Task::OutOfBand { pid: self.thread } } else { self.linux }
    }

    /// What runs on top of the task, and the interrupt that it is part of.
    #[inline(always)]
    fn work(&self) -> (Work, Option<i32>) {
        if let Some(Irq { number, .. }) = self.core.irq {
            return (
                self.core.firing.map_or(Work::Irq { number }, |firing| firing.work),
                Some(number),
            );
        }
        let number = self.in_band.irq.map(|irq| irq.number);
        match (&self.in_band.firing, number, self.softirq) {
            _ if self.thread > 0 => (Work::Task, None),
            (Some(firing), ..) => (firing.work, number),
            (_, Some(irq), _) => (Work::LinuxIrq { number: irq }, number),
            (.., Some(vector)) => (Work::Softirq { vector }, None),
            _ => (Work::Task, None),
        }
    }

    /// Marks in the history what the CPU does from `at` on.
    #[inline(always)]
    pub fn mark(&mut self, at: Ns, observer: &mut dyn Observer) {
        self.mark_as(at, self.task(), self.work(), observer);
    }

    /// The same, where the task, the work on top of it and its interrupt are known.
    #[inline(always)]
    pub fn mark_as(
        &mut self,
        at: Ns,
        task: Task,
        (work, irq): (Work, Option<i32>),
        observer: &mut dyn Observer,
    ) {
        let ended = self.history.current();
        let at = at.max(ended.from);
        if !matches!(ended.work, Work::Task) && at - ended.from > self.longest_work.0 {
            self.longest_work = (at - ended.from, ended.work);
        }
        self.history.push(at, task, work);
        let activity = task.activity();
        if irq != self.span.2 || activity != self.span.1 {
            self.end_span(at, observer);
            self.span = (at, activity, irq);
        }
    }

    /// Reports the current span up to `at`.
    #[inline(always)]
    pub fn end_span(&mut self, at: Ns, observer: &mut dyn Observer) {
        if at > self.span.0 {
            spend(&mut self.usage, self.span, at);
            if !self.mute {
                self.tell_span(at, observer);
            }
            self.span.0 = at;
        }
    }

    fn tell_span(&self, to: Ns, observer: &mut dyn Observer) {
        let (from, task, irq) = self.span;
        let (from_ns, to_ns, activity) = (from as u64, to as u64, irq.map_or(task, Activity::Irq));
        observer.span(&Span { cpu: self.usage.cpu, from_ns, to_ns, task, activity });
    }

    pub fn usage_until(&self, at: Ns) -> CpuUsage {
        let mut usage = self.usage;
        spend(&mut usage, self.span, at.max(self.span.0));
        usage
    }

    /// Takes the task that an interrupt found, where no switch told of it.
    #[inline(always)]
    pub fn found(&mut self, pid: i32) {
        if self.thread == 0 && self.linux.pid() != Some(pid) {
            self.linux = Task::linux(pid, &[]);
            self.history.current_mut().task = self.linux;
        }
    }

    /// Gives the time in-band since the Linux task last changed.
    #[inline(always)]
    pub fn linux_task_ends(&mut self) -> u64 {
        self.usage.in_band_ns
            - core::mem::replace(&mut self.in_band_at_switch, self.usage.in_band_ns)
    }

    pub fn is_tick(&self, number: i32) -> bool {
        number == TICK || self.tick == Some(number)
    }

    /// Counts an interrupt whose entry and exit were both recorded.
    #[inline(always)]
    pub fn count(&mut self, irq: Irq, exit: Ns) {
        let (Some(entry), Some(level), number) = (irq.entry, irq.level, irq.number) else { return };
        for times in &mut self.irqs[..] {
            if times.number == number {
                return times.of(level).add(exit - entry);
            }
        }
        self.count_first(number, level, exit - entry);
    }

    #[cold]
    fn count_first(&mut self, number: i32, level: Level, ns: Ns) {
        let mut times = IrqTimes { number, ..IrqTimes::default() };
        times.of(level).add(ns);
        let _ = self.irqs.push(times);
    }

    /// The pipeline only logs an in-band interrupt: its handler's time is that of Linux.
    pub fn irqs(&self) -> impl Iterator<Item = IrqUsage> + '_ {
        self.irqs.iter().map(|times| IrqUsage {
            cpu: self.usage.cpu,
            number: times.number,
            handler: if times.linux.count > 0 { times.linux } else { times.pipeline },
        })
    }

    /// Forgets what it was doing: events are missing from its last one until `until`.
    pub fn lose(&mut self, until: Ns, observer: &mut dyn Observer) {
        (self.core, self.in_band, self.softirq, self.loose) = Default::default();
        (self.thread, self.linux, self.shot, self.unlocked_at) = Default::default();
        self.whole_from = self.whole_from.max(until);
        if let Some(last) = self.last_event {
            self.mark(last, observer);
            self.in_band_at_switch = self.usage.in_band_ns;
        }
    }
}

/// Counts a span that lasts until `to`.
#[inline(always)]
fn spend(usage: &mut CpuUsage, (from, task, irq): (Ns, Activity, Option<i32>), to: Ns) {
    let ns = (to - from) as u64;
    match task {
        Activity::InBand(_) => usage.in_band_ns += ns,
        Activity::Idle => usage.idle_ns += ns,
        Activity::OutOfBand(_) => usage.out_of_band_ns += ns,
        Activity::Unknown | Activity::Irq(_) => usage.unknown_ns += ns,
    }
    if irq.is_some() {
        usage.irq_ns += ns;
    }
}
