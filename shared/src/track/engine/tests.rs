//! The whole tracker, on signals alone. A script's times are in units of any length.

use super::*;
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
}

impl Script {
    fn new(unit: Ns) -> Self {
        let mut rules = Rules::default();
        (rules.threshold.all_ns, rules.deadline.all_ns) =
            (Some(50 * unit as u64), Some(600 * unit as u64));
        let setup = Setup { rules, mono_clock: true, ..Setup::default() };
        let engine = Engine::new(&mut Heap, Capacity { cpus: 1, threads: 8 }, setup).unwrap();
        Self { engine, log: Log::default(), unit, current: 0 }
    }

    fn emit(&mut self, at: Ns, signal: Signal<'_>) -> &mut Self {
        let origin = Origin { core: Some(CORE), pid: self.current, ..Origin::default() };
        self.engine.signal((0, (at * self.unit) as u64), origin, &signal, &mut self.log);
        self
    }

    fn switch(&mut self, at: Ns, blocked: Blocked, next: i32) -> &mut Self {
        let peer = |pid: i32| Peer { pid, priority: pid as i16, ..Peer::default() };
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
