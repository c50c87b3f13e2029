//! What one CPU is doing: its task in each stage, and the handlers on top of that.

use super::clock::Due;
use super::history::{Choice, History, Work};
use super::irqs::{Expected, Irqs};
use super::namesakes::Shot;
use super::signal::{Level, Stage};
use super::spans::Spans;
use super::timers::Timing;
use super::usual::Speed;
use super::who::{Task, Who};
use super::{Ns, TICK};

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
    /// The events that told of its entry. With none, only a timer's expiry gave it away.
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
    /// The handler that ran longest, unless that is the core's own.
    pub by: Who,
}

#[derive(Clone, Debug, Default)]
pub struct Cpu {
    history: History,
    spans: Spans,
    irqs: Irqs,
    /// The out-of-band thread that runs, if any, and the in-band task that runs or would.
    thread: Option<Task>,
    in_band_task: Task,
    /// Whether that task runs deferred timers.
    runs_timers: bool,
    out_of_band: Handling,
    in_band: Handling,
    softirq: Option<u8>,
    /// The timer that a task runs after its interrupt, and that task. It can be interrupted and preempted.
    deferred: Option<(Task, Firing)>,
    /// The in-band interrupt whose handler returned last, and when.
    returned: Option<(Irq, Ns)>,
    /// Whether something is open whose end may not be recorded.
    loose: bool,
    /// The number of the interrupt that timers expire in.
    tick: Option<i32>,
    /// When the core's next tick was asked for.
    shot: Option<Ns>,
    /// The same with its timer's name, if the core tells that. It stands until the next.
    named_shot: Option<Shot>,
    /// Its latest event of any kind, once there is one.
    last_event: Option<Ns>,
    /// Its latest signal before the current one, and the current one.
    signals: [Ns; 2],
    /// No event is missing from here on.
    whole_from: Ns,
    /// Since when handlers have run without a break, and the longest of them with its time.
    busy: Option<(Ns, Work, Ns)>,
    interruption: Option<Interruption>,
    /// Its time in-band when the in-band task last changed.
    in_band_at_switch: u64,
}

impl Cpu {
    pub fn new(number: u32, wants_spans: bool) -> Self {
        Self { spans: Spans::new(number, wants_spans), ..Self::default() }
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn spans(&self) -> &Spans {
        &self.spans
    }

    pub fn spans_mut(&mut self) -> &mut Spans {
        &mut self.spans
    }

    pub fn irqs(&self) -> &Irqs {
        &self.irqs
    }

    pub fn last_event(&self) -> Option<Ns> {
        self.last_event
    }

    /// When its previous signal came.
    pub fn last_signal(&self) -> Ns {
        self.signals[0]
    }

    pub fn whole_from(&self) -> Ns {
        self.whole_from
    }

    pub fn task(&self) -> Task {
        self.thread.unwrap_or(self.in_band_task)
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

    pub fn firing(&self, stage: Stage) -> Option<&Firing> {
        match stage {
            Stage::OutOfBand => self.out_of_band.firing.as_ref(),
            Stage::InBand if self.in_band.irq.is_some() => self.in_band.firing.as_ref(),
            Stage::InBand => self
                .deferred
                .as_ref()
                .filter(|(task, _)| *task == self.in_band_task)
                .map(|(_, it)| it),
        }
    }

    /// Whether half of its history has been replaced since this last said so.
    pub fn turned_over(&mut self) -> bool {
        self.history.turned_over()
    }

    /// The handlers that have just given the CPU back to a thread.
    pub fn take_interruption(&mut self) -> Option<Interruption> {
        self.interruption.take()
    }

    /// Notes an event of any kind.
    pub fn touch(&mut self, at: Ns, speed: &Speed) {
        match self.last_event.replace(at) {
            Some(last) => self.history.current_mut().fall_silent(at - last, speed.unusual()),
            None => self.spans.begin(at),
        }
    }

    /// Notes that the event is a signal.
    pub fn signal(&mut self, at: Ns) {
        self.signals = [self.signals[1], at];
    }

    /// Takes the task that an event found, where no switch told of it.
    pub fn found(&mut self, pid: i32) {
        if self.thread.is_none() && self.in_band_task.pid() != Some(pid) {
            (self.in_band_task, self.runs_timers) = (Task::in_band(pid, &[], None), false);
            self.history.current_mut().task = self.in_band_task;
        }
    }

    /// An interrupt is entered on top of `pid`. Gives when it was due, if it has a steady beat.
    pub fn enter_irq(
        &mut self,
        (level, number): (Level, i32),
        (at, pid): (Ns, i32),
        seen: &mut Seen,
        speed: &Speed,
    ) -> Option<Expected> {
        match (level, &mut self.out_of_band.irq) {
            (Level::Pipeline, Some(outer))
                if outer.level == Some(level) && outer.number != number =>
            {
                (outer.number, outer.nested) = (number, outer.nested.saturating_add(1));
                outer.expected = None;
                self.mark(at);
                return None;
            }
            // A handler's events inside the pipeline's, which text without flags takes for in-band.
            (Level::OutOfBandHandler | Level::InBandHandler, Some(outer))
                if outer.level.is_some() =>
            {
                self.irqs.is_a_devices(number, false);
                return None;
            }
            (Level::InBandHandler, _) => self.loose |= !seen.handler_exit,
            _ => self.leave_pipeline(at),
        }
        self.found(pid);
        // Behind the pipeline, an in-band handler runs whenever its stage gets to it.
        let has_arrived = level != Level::InBandHandler || !seen.pipeline;
        let expected = (has_arrived && !self.is_tick(number))
            .then(|| self.expect(level, number, at, speed))
            .flatten();
        let (entry, level) = (Some(at), Some(level));
        let irq = Irq { number, entry, expected, level, nested: 0 };
        if level == Some(Level::InBandHandler) {
            self.in_band = Handling { irq: Some(irq), firing: None };
        } else {
            (self.out_of_band.irq, seen.pipeline) = (Some(irq), true);
        }
        self.mark(at);
        expected
    }

    fn expect(&mut self, level: Level, number: i32, at: Ns, speed: &Speed) -> Option<Expected> {
        if level != Level::Pipeline {
            self.irqs.is_a_devices(number, false);
        }
        let expected = self.irqs.arrive(number, at, speed.noise())?;
        // If the CPU went back to a task, or switched, well after that, interrupts were on and the
        // device itself was late.
        let mut since = self.history.between(expected.due, at);
        let was_open = since.any(|piece| {
            let is_task = piece.mark.work == Work::Task;
            is_task && piece.from > expected.due && piece.ns() > speed.stall()
        });
        (!was_open).then_some(expected)
    }

    pub fn exit_irq(&mut self, level: Level, at: Ns, seen: &mut Seen) {
        seen.handler_exit |= level != Level::Pipeline;
        let handling = match &mut self.out_of_band.irq {
            Some(irq) if irq.level.is_some_and(|outer| outer != level) => return,
            Some(irq) if irq.nested > 0 => return irq.nested -= 1,
            None if level == Level::InBandHandler => {
                self.returned = self.in_band.irq.map(|irq| (irq, at));
                &mut self.in_band
            }
            _ => &mut self.out_of_band,
        };
        handling.firing = None;
        let Some(irq) = handling.irq.take() else { return };
        if let (Some(entry), Some(level)) = (irq.entry, irq.level) {
            self.irqs.count(irq.number, level, at - entry);
        }
        self.mark(at);
    }

    /// This soft interrupt runs from now on.
    pub fn softirq(&mut self, vector: Option<u8>, at: Ns, seen: &mut Seen) {
        seen.softirq_exit |= vector.is_none();
        self.softirq = vector;
        self.loose |= !seen.softirq_exit;
        self.mark(at);
    }

    /// The state is kept after it is left: the interrupt that ended it is traced later.
    pub fn idle(&mut self, state: Option<u8>, at: Ns) {
        let idle = Task::Idle { state };
        if state.is_some() && self.task() != idle {
            (self.in_band_task, self.thread) = (idle, None);
            self.mark(at);
        }
    }

    /// After a long silence, ends the handlers whose exit is not recorded at their last signal.
    pub fn lapse(&mut self, at: Ns, seen: &Seen) {
        let before = self.work();
        if self.out_of_band.irq.is_some_and(|irq| irq.level.is_none()) {
            self.out_of_band = Handling::default();
        }
        self.in_band.firing.take_if(|_| !seen.hrtimer_exit);
        self.deferred.take_if(|_| !seen.hrtimer_exit);
        let has_exit = |irq: &Irq| irq.level.map_or(seen.hrtimer_exit, |_| seen.handler_exit);
        self.in_band.irq.take_if(|irq| !has_exit(irq));
        self.softirq.take_if(|_| !seen.softirq_exit);
        self.loose = false;
        if self.work() != before {
            self.mark_since_last_signal(at);
        }
    }

    /// The CPU is evidently outside the pipeline: any exit that is missing came after the last signal.
    pub fn leave_pipeline(&mut self, at: Ns) {
        if self.out_of_band.irq.is_some() {
            self.out_of_band = Handling::default();
            self.mark_since_last_signal(at);
        }
    }

    /// An out-of-band timer expires on top of `pid`. Gives its interrupt's number, and when that was
    /// due or else entered, if this is the timer that the interrupt was for.
    pub fn begin_tick(&mut self, at: Ns, pid: i32) -> (i32, Option<Ns>) {
        if self.out_of_band.irq.is_none() {
            self.found(pid);
            self.loose = true;
        }
        let irq = *self.out_of_band.irq.get_or_insert(Irq::implied(None));
        self.tick = Some(irq.number);
        let is_first = self.out_of_band.firing.is_none();
        let began = is_first.then(|| self.shot.take().filter(|&shot| shot <= at).or(irq.entry));
        (irq.number, began.flatten())
    }

    /// An in-band timer expires on top of `pid`, whose interrupt read the clock at `read_at`. A
    /// `deferred` one runs after its interrupt is over, which the event may not tell.
    pub fn begin_hrtimer(
        &mut self,
        (at, pid): (Ns, i32),
        read_at: Ns,
        deferred: Option<bool>,
        seen: &Seen,
    ) {
        self.found(pid);
        self.loose |= !seen.hrtimer_exit;
        match self.in_band.irq {
            None if !deferred.unwrap_or(self.runs_timers || self.softirq.is_some()) => {
                // The clock is the first thing that the timer interrupt reads.
                self.in_band.irq = Some(Irq::implied(Some(read_at)));
                let began = read_at.max(self.last_signal());
                self.mark(began);
                self.history.current_mut().silence = at - began;
            }
            Some(irq) if !seen.pipeline => self.tick = Some(irq.number),
            _ => {}
        }
    }

    /// A timer's handler begins. The scheduler of its stage has `kept` the current task, or not.
    pub fn fire(&mut self, stage: Stage, firing: Firing, kept: bool) {
        match stage {
            Stage::OutOfBand => self.out_of_band.firing = Some(firing),
            Stage::InBand if self.in_band.irq.is_some() => self.in_band.firing = Some(firing),
            Stage::InBand => self.deferred = Some((self.in_band_task, firing)),
        }
        self.mark(firing.at);
        self.history.current_mut().choice = kept.then_some(Choice::Kept(stage));
    }

    /// An in-band timer's handler ends.
    pub fn end_hrtimer(&mut self, at: Ns, seen: &mut Seen) {
        seen.hrtimer_exit = true;
        if self.in_band.firing.take().is_none() {
            self.deferred = None;
        }
        self.in_band.irq.take_if(|irq| irq.level.is_none());
        self.mark(at);
    }

    /// The core asks for its next tick at the end of one, and whenever its first timer changes.
    pub fn next_tick(&mut self, at: Ns, delay: Ns, named: Option<Shot>) {
        (self.shot, self.named_shot) = (Some(at + delay), named);
        if self.out_of_band.firing.take().is_some() {
            self.out_of_band.irq.take_if(|irq| irq.level.is_none());
            self.mark(at);
        }
    }

    /// What the hardware was set for, if a tick at `at` can be that one.
    pub fn named_shot(&mut self, at: Ns) -> Option<&mut Shot> {
        self.named_shot.as_mut().filter(|shot| shot.at <= at)
    }

    /// What wakes a thread of `stage` now, and who. It is the thread's own timer if `timeout`; the
    /// event's flags may say that it is `in_hardirq`.
    pub fn waker(&mut self, stage: Stage, timeout: bool, in_hardirq: bool) -> (Handling, Who) {
        if let (true, Work::Timer { trivial, .. }) = (timeout, &mut self.history.current_mut().work)
        {
            *trivial = true;
        }
        let mut who = self.history.current().who();
        // An in-band handler can wake an out-of-band thread too, unless one has preempted it.
        let handling = match self.returned {
            _ if self.out_of_band.irq.is_some() => self.out_of_band,
            _ if self.thread.is_some() => Handling::default(),
            _ if stage == Stage::OutOfBand => Handling { firing: None, ..self.in_band },
            // An interrupt's thread is woken just after its primary handler has returned.
            Some((irq, at)) if in_hardirq && at == self.last_signal() && self.busy.is_none() => {
                who = Who::Irq(irq.number);
                Handling { irq: Some(irq), firing: None }
            }
            _ => Handling { firing: self.firing(Stage::InBand).copied(), ..self.in_band },
        };
        if let Handling { irq: Some(irq), firing: None } = handling {
            self.irqs.is_a_devices(irq.number, true);
        }
        (handling, who)
    }

    /// The core goes from `prev` to `next`, where either is none for the in-band stage. `prev` has
    /// held the core's lock since `locked_at`, if that is worth a mark.
    pub fn switch_out_of_band(
        &mut self,
        at: Ns,
        prev: Option<Task>,
        next: Option<Task>,
        locked_at: Option<Ns>,
    ) {
        self.leave_pipeline(at);
        if let Some(prev) = prev.filter(|&prev| self.thread != Some(prev)) {
            self.history.identify(prev);
            if self.in_band_task == prev {
                self.in_band_task = Task::Unknown;
            }
        }
        if let Some(from) = locked_at.filter(|&from| from >= self.history.current().from) {
            self.history.split(from, Work::Locked);
        }
        self.thread = next;
        self.mark(at);
        self.history.current_mut().choice = Some(Choice::Picked(Stage::OutOfBand));
    }

    /// The in-band scheduler goes from `prev` to `next`. Gives how long `prev` has run in-band.
    pub fn switch_in_band(&mut self, at: Ns, prev: Task, next: Task, runs_timers: bool) -> u64 {
        self.leave_pipeline(at);
        if self.in_band_task.pid() != prev.pid() {
            self.history.current_mut().task = prev;
        } else if self.in_band_task.rank().is_none() {
            self.history.identify(prev);
        }
        (self.thread, self.in_band_task, self.runs_timers) = (None, next, runs_timers);
        (self.in_band, self.softirq) = (Handling::default(), None);
        self.mark(at);
        self.history.current_mut().choice = Some(Choice::Picked(Stage::InBand));
        let in_band_ns = self.spans.usage().in_band_ns;
        in_band_ns - core::mem::replace(&mut self.in_band_at_switch, in_band_ns)
    }

    /// The in-band task with this pid gets another name, if it is the current one.
    pub fn rename(&mut self, pid: i32, name: &[u8], at: Ns) {
        if let Task::InBand { pid: own, priority, .. } = self.in_band_task
            && own == pid
        {
            self.in_band_task = Task::in_band(pid, name, priority);
            self.mark(at);
        }
    }

    /// The thread with this pid gets another priority, if it is the current one of its stage.
    pub fn reprioritise(&mut self, pid: i32, to: i16, at: Ns) {
        match (&mut self.thread, &mut self.in_band_task) {
            (Some(Task::OutOfBand { pid: own, priority }), _) if *own == pid => *priority = to,
            (_, Task::InBand { pid: own, priority, .. }) if *own == pid => *priority = Some(to),
            _ => return,
        }
        self.mark(at);
    }

    /// Forgets what it was doing: events are missing from its last one until `until`.
    pub fn lose(&mut self, until: Ns) {
        (self.out_of_band, self.in_band, self.softirq, self.loose) = Default::default();
        (self.thread, self.in_band_task, self.shot, self.busy, self.returned) = Default::default();
        (self.deferred, self.whole_from) = (None, self.whole_from.max(until));
        self.named_shot = None;
        self.irqs.lose();
        if let Some(last) = self.last_event {
            self.mark(last);
            self.in_band_at_switch = self.spans.usage().in_band_ns;
        }
    }

    /// What runs on top of the task, and the interrupt that it is part of.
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

    /// Marks in the history what the CPU does from `at` on.
    fn mark(&mut self, at: Ns) {
        let (task, (work, irq), ended) = (self.task(), self.work(), self.history.current());
        let at = at.max(ended.from);
        if let Some((from, longest, longest_ns)) = &mut self.busy {
            if at - ended.from > *longest_ns {
                (*longest, *longest_ns) = (ended.work, at - ended.from);
            }
            if work == Work::Task || task.pid() != ended.task.pid() {
                let is_own = matches!(longest, Work::Timer { trivial: true, .. });
                let by = longest.handler().filter(|_| !is_own).unwrap_or_default();
                let pid = ended.task.pid().filter(|&pid| pid != 0);
                self.interruption = pid.map(|pid| Interruption { pid, from: *from, to: at, by });
                self.busy = None;
            }
        }
        if work != Work::Task && self.busy.is_none() {
            self.busy = Some((at, work, 0));
        }
        self.history.push(at, task, work);
        self.spans.change(at, task.activity(), irq);
    }

    fn mark_since_last_signal(&mut self, at: Ns) {
        let (since, ended) = (self.signals[0], self.history.current_mut());
        ended.silence = ended.silence.min(since - ended.from);
        self.mark(since);
        self.history.current_mut().silence = at - since;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn works(cpu: &Cpu, to: Ns) -> Vec<(Ns, Work)> {
        cpu.history().between(10, to).map(|piece| (piece.from, piece.mark.work)).collect()
    }

    fn enter(cpu: &mut Cpu, level: Level, number: i32, at: Ns, seen: &mut Seen) {
        cpu.signal(at);
        cpu.enter_irq((level, number), (at, 7), seen, &Speed::new(80));
    }

    #[test]
    fn a_handler_inside_the_pipeline_is_one_interrupt_and_interrupts_its_task() {
        let (mut cpu, mut seen) = (Cpu::new(0, false), Seen::default());
        enter(&mut cpu, Level::Pipeline, 8, 10, &mut seen);
        enter(&mut cpu, Level::OutOfBandHandler, 8, 11, &mut seen);
        cpu.exit_irq(Level::OutOfBandHandler, 40, &mut seen);
        cpu.exit_irq(Level::Pipeline, 41, &mut seen);
        assert_eq!(works(&cpu, 50), [(10, Work::Irq(8)), (41, Work::Task)]);
        let Interruption { pid, from, to, by } = cpu.take_interruption().unwrap();
        assert_eq!((pid, from, to, by), (7, 10, 41, Who::Irq(8)));
        assert_eq!(cpu.irqs().usage(0).map(|irq| irq.handler.sum_ns).collect::<Vec<_>>(), [31]);
    }

    #[test]
    fn a_handler_whose_exit_is_not_recorded_ends_at_its_last_signal() {
        let (mut cpu, mut seen) = (Cpu::new(0, false), Seen::default());
        enter(&mut cpu, Level::InBandHandler, 24, 10, &mut seen);
        [12, 500].into_iter().for_each(|at| cpu.signal(at));
        assert!(cpu.is_loose());
        cpu.lapse(500, &seen);
        assert_eq!(works(&cpu, 500), [(10, Work::InBandIrq(24)), (12, Work::Task)]);
    }

    #[test]
    fn an_interrupts_thread_is_woken_by_the_interrupt_whose_handler_has_just_returned() {
        let (mut cpu, mut seen) = (Cpu::new(0, false), Seen::default());
        enter(&mut cpu, Level::InBandHandler, 45, 10, &mut seen);
        cpu.signal(20);
        cpu.exit_irq(Level::InBandHandler, 20, &mut seen);
        cpu.signal(21);
        let (handling, who) = cpu.waker(Stage::InBand, false, true);
        assert_eq!((handling.irq.unwrap().entry, who), (Some(10), Who::Irq(45)));
        assert_eq!(cpu.waker(Stage::InBand, false, false).1.thread(), Some(7));
    }
}
