//! The part of a watch that never pauses: every event goes through the tracker, host or no host.

use core::ops::ControlFlow;

use dovetrace_shared::codec::Encoder;
use dovetrace_shared::cores::Binding;
use dovetrace_shared::track::Capacity;
use dovetrace_shared::track::engine::{self, Engine};
use dovetrace_shared::wire::{self, HEARTBEAT_MS};

use super::store::Store;
use super::threads::Threads;
use super::windows::{MAX_WINDOW_BYTES, Windows};
use crate::fault::{Result, fault};
use crate::flags::Flags;
use crate::memory::Arena;
use crate::metadata::facts;
use crate::recording::Recording;
use crate::rings::{DRAIN_MS, Event, Left, Loss, Sink, Stretch};
use crate::system::clock::{self, MILLISECOND};
use crate::tracefs::Tracefs;
use crate::tracefs::formats::{self, BINDINGS_BYTES};
use crate::tracefs::selection::MAX_EVENTS;

/// The bytes for windows, for findings, and for the sums of threads that have exited.
const STORE_BYTES: [usize; 3] = [256 << 10, 208 << 10, 96 << 10];
/// A bounded file has room for the stores this many times, so that it is seldom written anew.
const STORES_PER_FILE: u64 = 3;
/// How long it works off a backlog before the link gets a turn.
const TURN_NS: u64 = 20 * MILLISECOND;

/// Takes the events.
pub struct Meter<'a, 'r> {
    /// Measures them.
    pub tracker: Engine<Arena<'a>>,
    /// Sums up what it finds.
    pub threads: Threads<'a>,
    /// How many events each CPU had of each place in the selection.
    pub counts: &'a mut [u64],
    /// For each CPU with a loss that the host has not heard of, when that ended.
    pub losses_ns: &'a mut [Option<u64>],
    bindings: &'a [Option<Binding>],
    recording: &'a Recording<'r>,
}

impl Sink for Meter<'_, '_> {
    fn events(&mut self, cpu: u32, events: &mut Stretch<'_>) {
        let bindings = self.bindings;
        let counts = &mut self.counts[cpu as usize * bindings.len()..][..bindings.len()];
        while let Some(intake) = &mut self.tracker.intake(cpu, &mut self.threads) {
            events.each(|Event { at_ns, place, record }| {
                counts[place] += 1;
                match &bindings[place] {
                    Some(binding) => binding.feed(intake, at_ns, &record),
                    None => intake.other_event(at_ns),
                }
                if intake.has_room() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            if intake.has_room() {
                return;
            }
        }
    }

    fn gap(&mut self, cpu: u32, loss: Loss, to_ns: u64) -> ControlFlow<()> {
        self.recording.seen().lose(cpu, loss);
        self.losses_ns[cpu as usize] = Some(to_ns);
        self.tracker.gap(cpu, to_ns, &mut self.threads);
        ControlFlow::Continue(())
    }
}

/// A watch.
pub struct Watcher<'a, 'r> {
    /// Its sums and findings.
    pub meter: Meter<'a, 'r>,
    /// Its windows.
    pub windows: Windows<'a>,
    /// Whether a channel is open to it.
    pub is_attended: bool,
    /// Whether all that it holds is being written to a new file, which has room for little more.
    pub is_rewritten: bool,
    /// Whether its recording is over.
    pub is_over: bool,
    /// Up to when the tracker has looked for open cycles and stops.
    reviewed_ns: u64,
}

fn capacity(tracefs: &Tracefs<'_>, flags: &Flags<'_>) -> Capacity {
    // The tracker also follows threads that have no findings yet.
    Capacity { cpus: tracefs.cpus, threads: 2 * flags.threads }
}

impl<'a, 'r> Watcher<'a, 'r> {
    /// The most that it takes of an arena.
    pub fn bytes(tracefs: &Tracefs<'_>, flags: &Flags<'_>) -> usize {
        Engine::<Arena<'_>>::bytes(capacity(tracefs, flags))
            + Threads::bytes(flags.threads)
            + BINDINGS_BYTES
            + STORE_BYTES.map(Store::bytes).iter().sum::<usize>()
            + MAX_WINDOW_BYTES
            + tracefs.cpus * (MAX_EVENTS * size_of::<u64>() + size_of::<Option<u64>>())
    }

    /// A watch that has seen nothing.
    pub fn new(
        arena: &mut Arena<'a>,
        recording: &'a Recording<'r>,
        watch: &'a wire::Watch,
        flags: &Flags<'_>,
        encoder: &'a mut Encoder,
    ) -> Result<Self> {
        let (tracefs, selection) = (recording.setup.tracefs, &recording.setup.selection);
        let chains = &recording.setup.plan.extras.chains;
        let setup = engine::Setup {
            rules: watch.rules.clone(),
            chains: chains.clone(),
            mono_clock: tracefs.clock().is_some_and(|clock| clock == "mono"),
            gravity_ns: tracefs.live.then(facts::gravity_ns).flatten(),
            ..engine::Setup::default()
        };
        let mut tracker = Engine::new(arena, capacity(tracefs, flags), setup);
        if tracefs.live && !tracefs.core().ipipe_events.is_empty() && !tracefs.has_dovetail() {
            tracker.iter_mut().for_each(Engine::assume_own_clock);
        }
        let total = STORE_BYTES.iter().sum::<usize>() as u64;
        let share = flags.max_size.map_or(total, |bound| total.min(bound / STORES_PER_FILE));
        let sizes = STORE_BYTES.map(|bytes| (bytes as u64 * share / total) as usize);
        let [windows, findings, exited] = sizes.map(|bytes| Store::new(arena, bytes));
        let meter = Meter {
            tracker: tracker.ok_or_else(|| fault!("there is no memory for the tracker"))?,
            threads: Threads::new(arena, flags.threads, watch, chains, [findings?, exited?])?,
            counts: arena.defaults(tracefs.cpus * selection.places())?,
            losses_ns: arena.defaults(tracefs.cpus)?,
            bindings: formats::bindings(arena, tracefs, selection)?,
            recording,
        };
        let windows = Windows::new(arena, windows?, sizes[0] / 4, encoder)?;
        Ok(Self {
            meter,
            windows,
            is_attended: false,
            is_rewritten: false,
            is_over: false,
            reviewed_ns: 0,
        })
    }

    /// The last sums of exited threads, the findings, and the windows.
    pub fn stores(&mut self) -> [&mut Store<'a>; 3] {
        let threads = &mut self.meter.threads;
        [&mut threads.exited, &mut threads.findings, &mut self.windows.store]
    }

    /// Takes the events that have come, and says in how many milliseconds there are more.
    pub fn work(&mut self) -> u64 {
        let recording = self.meter.recording;
        let waits_for_link = self.is_attended && recording.rings().can_wait();
        let until_ns = clock::now_ns() + TURN_NS;
        while !self.is_over {
            if waits_for_link
                && (self.is_rewritten || self.stores().iter().any(|it| it.is_backed_up()))
            {
                return DRAIN_MS;
            }
            let left = recording.merge(&mut self.meter);
            self.is_over = left == Left::Nothing;
            let covered_ns = recording.rings().covered_ns();
            if core::mem::replace(&mut self.reviewed_ns, covered_ns) < covered_ns {
                self.meter.tracker.review(covered_ns, &mut self.meter.threads);
            }
            if self.is_over {
                self.meter.tracker.finish(&mut self.meter.threads);
            }
            self.cut_windows();
            self.meter.threads.referred.note(recording);
            match left {
                Left::More if clock::now_ns() < until_ns => {}
                Left::More | Left::Nothing => return 0,
                Left::NothingYet => return DRAIN_MS,
            }
        }
        HEARTBEAT_MS
    }

    /// Cuts the windows whose end has passed.
    pub fn cut_windows(&mut self) {
        let recording = self.meter.recording;
        let by_ns = if self.is_over { u64::MAX } else { recording.rings().merged_ns() };
        self.windows.cut_ended(recording, &mut self.meter.threads.requests, by_ns);
    }
}
