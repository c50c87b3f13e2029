//! The whole tracker, on signals alone. A script's times are in units of any length.

use super::*;
use crate::track::LIMIT_NS;
use crate::track::findings::*;
use crate::track::signal::*;

const CORE: Traits = Traits { id: CoreId(9), one_lock: false };
const PERIOD: Ns = 1000;

struct Heap;

impl Memory for Heap {
    type Table<T: 'static> = Vec<T>;

    fn table<T: Default + 'static>(&mut self, len: usize) -> Option<Vec<T>> {
        Some(core::iter::repeat_with(T::default).take(len).collect())
    }
}

#[derive(Default)]
struct Log(Vec<(i32, Finding)>);

impl Observer for Log {
    fn finding(&mut self, thread: &Thread, finding: &Finding) {
        self.0.push((thread.pid, finding.clone()));
    }
}

/// One CPU under an out-of-band core. A thread's pid is its priority, and its timer's address.
struct Script {
    engine: Engine<Heap>,
    log: Log,
    unit: Ns,
    current: i32,
    /// The last priority that a thread was given instead.
    changed: (i32, i16),
}

impl Script {
    fn new(unit: Ns) -> Self {
        let mut rules = Rules::default();
        (rules.threshold.all_ns, rules.deadline.all_ns) =
            (Some(50 * unit as u64), Some(600 * unit as u64));
        let setup = Setup { rules, mono_clock: true, ..Setup::default() };
        let engine = Engine::new(&mut Heap, Capacity { cpus: 1, threads: 8 }, setup).unwrap();
        Self { engine, log: Log::default(), unit, current: 0, changed: (0, 0) }
    }

    fn emit(&mut self, at: Ns, signal: Signal<'_>) -> &mut Self {
        if let Signal::Priority { task, .. } = signal {
            self.changed = (task.pid, task.priority);
        }
        let origin = Origin { core: Some(&CORE), pid: self.current, ..Origin::default() };
        let mut intake = self.engine.intake(0, &mut self.log).unwrap();
        intake.set_origin(origin);
        intake.signal((at * self.unit) as u64, &signal);
        self
    }

    fn switch(&mut self, at: Ns, blocked: Blocked, next: i32) -> &mut Self {
        let priority = |pid| if pid == self.changed.0 { self.changed.1 } else { pid as i16 };
        let peer = |pid| Peer { pid, priority: priority(pid), ..Peer::default() };
        let switch =
            Switch { prev: peer(self.current), next: peer(next), blocked, ..Switch::default() };
        self.emit(at, Signal::Switch(switch)).current = next;
        self
    }

    fn run(&mut self, at: Ns, pid: i32) -> &mut Self {
        self.switch(at, Blocked::default(), pid)
    }

    /// The current thread sleeps until `date`, and `next` gets the CPU.
    fn sleep(&mut self, at: Ns, date: Ns, next: i32) -> &mut Self {
        let (pid, date) = (self.current, date * self.unit);
        let blocked = Blocked { delay: true, ..Blocked::default() };
        self.emit(
            at,
            Signal::Suspend { pid, blocked, timeout: Timeout::Date(date), channel: Channel::None },
        );
        self.emit(at, Signal::TimerStart(TimerStart::at(pid as u64, Base::Monotonic, date)));
        self.switch(at + 1, blocked, next)
    }

    /// The current thread waits for an object.
    fn pend(&mut self, at: Ns, channel: u64, next: i32) -> &mut Self {
        let (pid, blocked) = (self.current, Blocked { resource: true, ..Blocked::default() });
        self.emit(
            at,
            Signal::Suspend { pid, blocked, timeout: Timeout::None, channel: Channel::At(channel) },
        );
        self.switch(at + 1, blocked, next)
    }

    fn post(&mut self, at: Ns, pid: i32) -> &mut Self {
        let lifted = Blocked { resource: true, ..Blocked::default() };
        self.emit(at, Signal::Resume { pid, name: b"", lifted })
    }

    /// A timer expires, and wakes the thread whose it is if there is one.
    fn tick(&mut self, at: Ns, timer: i32) -> &mut Self {
        self.emit(at, Signal::IrqEntry { level: Level::Pipeline, number: 3 });
        self.emit(
            at + 1,
            Signal::TimerExpiry(TimerExpiry { address: timer as u64, ..Default::default() }),
        );
        if timer < 100 {
            let lifted = Blocked { delay: true, ..Blocked::default() };
            self.emit(at + 2, Signal::Resume { pid: timer, name: b"", lifted });
        }
        self.emit(at + 3, Signal::IrqExit(Level::Pipeline))
    }

    /// Thread 50 has done ten healthy cycles, and sleeps until 11,000.
    fn looping(unit: Ns) -> Self {
        let mut script = Self::new(unit);
        script.run(10, 50).sleep(20, PERIOD, 0);
        for due in (1..=10).map(|cycle| cycle * PERIOD) {
            script.tick(due, 50).run(due + 4, 50).sleep(due + 100, due + PERIOD, 0);
        }
        script
    }

    fn last<T>(&self, pick: impl Fn(&Finding) -> Option<T>) -> T {
        self.log.0.iter().rev().filter(|(pid, _)| *pid == 50).find_map(|(_, it)| pick(it)).unwrap()
    }

    fn wakeup(&self) -> Wakeup {
        self.last(|finding| if let Finding::Wakeup(it) = finding { Some(it.clone()) } else { None })
    }

    fn cycle(&self) -> Cycle {
        self.last(|finding| if let Finding::Cycle(it) = finding { Some(it.clone()) } else { None })
    }

    fn stop(&self) -> Option<Stop> {
        self.engine.threads().find(|thread| thread.pid == 50)?.stop
    }
}

fn pid(culprit: Culprit) -> Option<i32> {
    if let Culprit::Task { pid, .. } = culprit { Some(pid) } else { None }
}

/// From a board whose path takes 40 ns to one where it takes 400 µs.
const UNITS: [Ns; 3] = [10, 1000, 100_000];

#[test]
fn a_more_urgent_thread_is_the_culprit_on_a_board_of_any_speed() {
    for unit in UNITS {
        let mut script = Script::looping(unit);
        assert!(!script.wakeup().late && script.wakeup().longest().cause == Cause::Core);
        script.run(10_900, 80).tick(11_000, 50).pend(11_300, 7, 50).sleep(11_400, 12_000, 0);
        let (wakeup, longest) = (script.wakeup(), script.wakeup().longest());
        assert_eq!((longest.cause, pid(longest.culprit)), (Cause::Preempted, Some(80)));
        assert!(wakeup.late && wakeup.stands_out && wakeup.latency_ns == 301 * unit);
    }
}

#[test]
fn an_idle_cpu_is_a_stall_unless_a_timer_shows_that_the_scheduler_passed_the_thread_over() {
    for unit in UNITS {
        let (mut stalled, mut throttled) = (Script::looping(unit), Script::looping(unit));
        stalled.tick(11_000, 50).run(11_404, 50).sleep(11_500, 12_000, 0);
        assert_eq!(stalled.wakeup().longest().cause, Cause::Unknown);
        assert!(stalled.wakeup().stall.unexplained_ns > 0);
        throttled.tick(11_000, 50).tick(11_400, 700).run(11_404, 50).sleep(11_500, 12_000, 0);
        let longest = throttled.wakeup().longest();
        assert!(matches!(longest.culprit, Culprit::Timer { address: 700, .. }));
        assert_eq!((longest.cause, throttled.wakeup().stall), (Cause::Throttled, Stall::default()));
    }
}

#[test]
fn a_wait_for_a_holder_that_a_third_thread_preempts_is_an_inversion() {
    let mut script = Script::looping(1000);
    script.run(10_800, 10).run(10_900, 30).tick(11_000, 50).run(11_004, 50);
    script.emit(11_010, Signal::Lock(7)).pend(11_011, 7, 30).pend(11_600, 8, 10);
    script.post(11_650, 50).run(11_652, 50).sleep(11_700, 12_000, 10);
    let Part { cause, culprit, root, .. } = script.cycle().longest();
    assert_eq!((cause, pid(culprit)), (Cause::Lock, Some(10)));
    assert_eq!((root.cause, pid(root.culprit), root.inversion), (Cause::Preempted, Some(30), true));
}

#[test]
fn an_open_cycle_misses_its_deadline_and_then_stops_until_it_goes_on() {
    let mut script = Script::looping(1000);
    script.tick(11_000, 50).run(11_004, 50).pend(11_050, 7, 0);
    script.engine.review(11_700_000, &mut script.log);
    let cycle = script.cycle();
    assert!(cycle.unfinished && cycle.broke.missed_deadline && script.stop().is_none());
    script.engine.review(40_000_000, &mut script.log);
    assert_eq!(script.stop().map(|it| (it.kind, it.channel)), Some((StopKind::Blocked, 7)));

    script.run(41_000, 10).post(41_010, 50).run(41_012, 50).sleep(41_020, 42_000, 10);
    let mut sums = crate::track::sums::Sums::default();
    script.log.0.iter().filter(|(pid, _)| *pid == 50).for_each(|(_, it)| sums.count(it));
    assert_eq!((sums.deadline_misses, sums.overruns, script.stop()), (1, 1, None));
}

#[test]
fn a_thread_that_does_not_come_back_to_its_wait_has_run_away() {
    let mut script = Script::looping(1000);
    script.tick(11_000, 50).run(11_004, 50).tick(90_000, 700);
    script.engine.finish(&mut script.log);
    assert_eq!(script.stop().map(|it| (it.kind, it.at_ns)), Some((StopKind::Runaway, 11_000_000)));
}

#[test]
fn a_consumer_with_nothing_to_do_has_not_stopped() {
    let mut script = Script::new(1000);
    script.run(10, 50).pend(20, 7, 10);
    for at in (1..30).map(|cycle| cycle * PERIOD) {
        script.post(at, 50).run(at + 2, 50).pend(at + 50, 7, 10);
    }
    script.tick(900_000, 700);
    script.engine.finish(&mut script.log);
    assert_eq!((script.cycle().period_ns, script.stop()), (Some(1_000_000), None));
}

#[test]
fn a_sporadic_thread_is_throttled_while_it_is_held_and_while_its_priority_is_low() {
    let budget = |script: &mut Script, at, signal| {
        script.emit(at, Signal::IrqEntry { level: Level::Pipeline, number: 3 });
        script
            .emit(at + 1, Signal::TimerExpiry(TimerExpiry { address: 700, ..Default::default() }));
        script.emit(at + 2, signal).emit(at + 3, Signal::IrqExit(Level::Pipeline));
    };
    let held = Blocked { held: true, ..Blocked::default() };
    let hold =
        Signal::Suspend { pid: 50, blocked: held, timeout: Timeout::None, channel: Channel::None };
    let set = |priority| Signal::Priority {
        task: Peer { pid: 50, priority, ..Peer::default() },
        was: None,
    };
    let release = Signal::Resume { pid: 50, name: b"", lifted: held };
    for (spend, state, next, renew) in
        [(hold, held, 0, release), (set(5), Blocked::default(), 30, set(50))]
    {
        let mut script = Script::looping(1000);
        script.tick(11_000, 50).run(11_004, 50);
        budget(&mut script, 11_050, spend);
        script.switch(11_054, state, next);
        budget(&mut script, 11_800, renew);
        script.run(11_804, 50).sleep(11_850, 12_000, next);
        assert_eq!(script.cycle().longest().cause, Cause::Throttled, "{spend:?}");
        assert_eq!(script.engine.threads().find(|it| it.pid == 50).unwrap().priority, 50);
    }
}

#[test]
fn any_signals_in_any_order_give_findings_that_add_up() {
    let mut findings = 0;
    for seed in 0..300_u64 {
        let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
        let mut below = |bound: u64| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            (state >> 24) % bound
        };
        let setup =
            Setup { mono_clock: seed % 2 == 0, ordinary_tasks: seed % 3 == 0, ..Setup::default() };
        let mut engine = Engine::new(&mut Heap, Capacity { cpus: 2, threads: 4 }, setup).unwrap();
        let (mut log, mut at) = (Log::default(), 0);
        for _ in 0..1500 {
            let bits = if below(50) == 0 { seed % 55 } else { 12 };
            at += below(1 << bits);
            let (pid, cpu, kind) = (below(7) as i32, below(2) as u32, below(27));
            let now = at.min(LIMIT_NS as u64) as Ns;
            let date =
                [now - 900, now + 5000, LIMIT_NS - now, -LIMIT_NS][below(4) as usize].min(LIMIT_NS);
            let mut flag = || below(3) == 0;
            let (resource, delay, held) = (flag(), flag(), flag() && flag());
            let blocked = Blocked {
                resource,
                uninterruptible: flag() && flag(),
                delay,
                held,
                period: flag() && flag(),
                in_band: flag() && flag(),
                dead: flag() && flag(),
            };
            let (one, other) = (flag(), flag());
            let mut peer = |pid| Peer { pid, priority: below(3) as i16, ..Peer::default() };
            let (task, next) = (peer(pid), peer((pid + 1 + cpu as i32) % 7));
            let (address, level) =
                (below(3), [Level::Pipeline, Level::InBandHandler][usize::from(one)]);
            let base = [Base::Relative, Base::Monotonic, Base::Wall][below(3) as usize];
            let start = TimerStart {
                interval: Ns::from(one) * date.max(0),
                ..TimerStart::at(address, base, date)
            };
            let signal = match kind {
                0 | 1 => Signal::IrqEntry { level, number: pid % 2 },
                2 | 3 => Signal::IrqExit(level),
                4 | 5 => Signal::TimerStart(start),
                6 | 7 => Signal::TimerExpiry(TimerExpiry {
                    address,
                    now: one.then_some(date),
                    ..Default::default()
                }),
                8 => Signal::TimerDone,
                9..=14 => Signal::Switch(Switch {
                    prev: task,
                    next,
                    blocked,
                    is_weak: one,
                    may_yield_budget: other,
                }),
                15 => Signal::Suspend {
                    pid,
                    blocked,
                    timeout: Timeout::Date(date),
                    channel: Channel::At(address),
                },
                16 | 17 => Signal::Resume { pid, name: b"", lifted: blocked },
                18 | 19 => Signal::Wake { task, first: true },
                20 => Signal::Priority { task, was: one.then_some(0) },
                21 => [Signal::Lock(address), Signal::Unlock(address)][usize::from(one)],
                22 => Signal::Sysexit,
                23 => [Signal::SwitchInBand(Reason::Signal), Signal::SwitchedOutOfBand]
                    [usize::from(one)],
                24 if one && other => {
                    [Signal::Exit(pid), Signal::Watchdog, Signal::Fork(pid)][address as usize]
                }
                25 if one && other => {
                    engine.gap(cpu, at, &mut log);
                    continue;
                }
                _ => {
                    engine.review(at, &mut log);
                    continue;
                }
            };
            let core = (seed % 4 > 1 && below(4) > 0).then_some(&Traits { one_lock: true, ..CORE });
            let origin = Origin { core, pid: below(7) as i32, ..Origin::default() };
            if let Some(mut intake) = engine.intake(cpu, &mut log) {
                intake.set_origin(origin);
                intake.signal(at, &signal);
            }
        }
        engine.finish(&mut log);
        for (_, finding) in &log.0 {
            let (sum, whole) = match finding {
                Finding::Wakeup(it) => (it.segments.iter().map(|it| it.ns).sum(), it.latency_ns),
                Finding::Cycle(it) => {
                    (it.parts.iter().map(|it| it.ns).sum::<Ns>(), it.response_ns as Ns)
                }
                _ => continue,
            };
            assert_eq!(sum, whole, "seed {seed}: {finding:?}");
            findings += 1;
        }
    }
    assert!(findings > 1000, "{findings}");
}

#[test]
fn no_file_of_the_tracker_names_a_core() {
    let mut folders = vec![std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/track")];
    let names: Vec<_> = crate::cores::OUT_OF_BAND.iter().map(|core| core.name).collect();
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let Ok(text) = std::fs::read_to_string(&path) else {
                folders.push(path);
                continue;
            };
            assert!(!names.iter().any(|name| text.to_lowercase().contains(name)), "{path:?}");
        }
    }
}
