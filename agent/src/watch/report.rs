//! Tells one host, or one file, what a watch has found: its sums at intervals, and in between its
//! findings and windows, the worst first.

use core::cell::{RefCell, RefMut};

use dovetrace_shared::track::phases::MAX_PHASES;
use dovetrace_shared::wire::tagged::{self, Dialect, Why};
use dovetrace_shared::wire::{List, Message, SAMPLE_ID};

use super::store::Tier;
use super::watcher::{Meter, Watcher};
use crate::link::{Channel, Closed};
use crate::metadata::Glossary;
use crate::recording::{Recording, TALLY_BYTES};
use crate::system::clock::{self, SECOND};
use crate::system::signals;

/// The shortest and the longest time from one round of sums to the next. A file has the longest.
const SUMS_NS: u64 = SECOND;
const SLOW_SUMS_NS: u64 = 10 * SECOND;
/// The interval is chosen so that the sums take this many bytes a second, an eighth of 115200 baud.
/// On a serial line it can be longer than the longest above.
const SUMS_PER_SECOND: u64 = 1440;
/// At the end, what the link has not taken after this long is counted and not sent.
const LAST_CALL_NS: u64 = 10 * SECOND;
/// How many parcels each store sends in its turn. A window has the bytes of several findings.
const TURNS: [usize; 3] = [2, 8, 1];
const EXITED: usize = 0;
const WINDOWS: usize = 2;
/// How many kinds of event are counted in one burst of messages.
const PLACES_PER_BURST: usize = 512;
const SHORT_WINDOWS: &str = "some windows are shorter than asked, as the agent had no room for \
    their events: give it more --ring-kb, or choose fewer events or a shorter --window";

/// One channel's report.
pub struct Report<'s, 'a, 'r, 'g> {
    channel: Channel<'s>,
    recording: &'s Recording<'r>,
    watcher: &'s RefCell<Watcher<'a, 'r>>,
    glossary: &'s mut Glossary<'g>,
    /// For each store, how many parcels went to an earlier file and are gone, so that this file
    /// lacks them.
    forgone: [u64; 3],
    has_warned: bool,
}

impl<'s, 'a, 'r, 'g> Report<'s, 'a, 'r, 'g> {
    /// A report that has told nothing. The channel's work meanwhile is the watcher's.
    pub fn new(
        channel: Channel<'s>,
        recording: &'s Recording<'r>,
        watcher: &'s RefCell<Watcher<'a, 'r>>,
        glossary: &'s mut Glossary<'g>,
    ) -> Self {
        Self { channel, recording, watcher, glossary, forgone: [0; 3], has_warned: false }
    }

    /// Reports up to the watch's end, or until the host has had enough. Says whether the watch
    /// goes on, as one that `outlasts` its hosts does.
    pub fn run(&mut self, outlasts: bool) -> Result<bool, Closed> {
        self.rejoin();
        self.channel.preface()?;
        let is_file = self.channel.link.output.is_some();
        let (mut summed_ns, mut interval_ns, mut finish_ns) = (0, 0, None);
        let mut goes_on = true;
        loop {
            self.watcher().is_rewritten = self.is_replacing();
            let wait_ms = (self.channel.meanwhile)();
            if core::mem::take(&mut self.channel.link.wishes.window) {
                let (watcher, now_ns) = (&mut self.watcher(), self.recording.rings().now_ns());
                watcher.meter.threads.ask(now_ns, Why::Request, Tier::Requested);
                watcher.cut_windows();
            }
            if self.channel.link.wishes.finish && finish_ns.is_none() {
                finish_ns = Some(self.recording.rings().now_ns());
                goes_on =
                    (outlasts || self.channel.link.wishes.keep_watching) && !signals::told_to_end();
                if !goes_on {
                    self.recording.stop();
                }
            }
            if self.watcher().is_over || goes_on && finish_ns.is_some_and(|ns| self.has_passed(ns))
            {
                self.finish()?;
                return Ok(outlasts || goes_on && !self.watcher().is_over);
            }
            if clock::now_ns() - summed_ns >= interval_ns {
                let paced_ns = self.send_sums(false)? * SECOND / SUMS_PER_SECOND;
                let least_ns = if is_file { SLOW_SUMS_NS } else { SUMS_NS };
                let most_ns = if self.channel.link.is_thin() { u64::MAX } else { SLOW_SUMS_NS };
                (summed_ns, interval_ns) = (clock::now_ns(), paced_ns.max(least_ns).min(most_ns));
                self.channel.sync(false)?;
            }
            let sent = self.send_parcels(Tier::Healthy, Tier::Healthy)?;
            let is_busy = self.glossary.advance(&mut self.channel, self.recording)?;
            if is_file && sent[WINDOWS] {
                interval_ns = SUMS_NS;
                self.channel.sync(false)?;
            }
            if !is_busy && sent == [false; 3] && self.is_replacing() {
                self.channel.sync(true)?;
            }
            self.channel.log()?;
            self.channel.pump(if is_busy || sent.contains(&true) { 0 } else { wait_ms })?;
        }
    }

    fn watcher(&self) -> RefMut<'s, Watcher<'a, 'r>> {
        self.watcher.borrow_mut()
    }

    fn is_replacing(&self) -> bool {
        self.channel.link.output.as_ref().is_some_and(|file| file.is_replacing())
    }

    fn rejoin(&mut self) {
        self.glossary.forget(self.recording);
        let watcher = &mut *self.watcher();
        watcher.stores().iter_mut().for_each(|store| store.send_again());
        watcher.meter.threads.watched.iter_mut().for_each(|it| it.changed = true);
        watcher.meter.threads.chains.send_again();
        if self.channel.link.output.is_some() {
            self.forgone = watcher.stores().map(|store| store.forgotten);
        }
    }

    /// Whether all up to an instant has been measured and cut.
    fn has_passed(&self, ns: u64) -> bool {
        self.recording.rings().merged_ns() >= ns
            && !self.watcher().meter.threads.requests.has_open(ns)
    }

    fn finish(&mut self) -> Result<(), Closed> {
        let may_wait = self.recording.rings().can_wait() && !self.channel.link.wishes.finish;
        let last_call_ns = if may_wait { u64::MAX } else { clock::now_ns() + LAST_CALL_NS };
        // If the link breaks now, the host has at least the figures.
        self.send_sums(false)?;
        loop {
            let is_late = clock::now_ns() > last_call_ns;
            let (findings, windows) = if is_late {
                (Tier::Worst, Tier::Requested)
            } else {
                (Tier::Healthy, Tier::Healthy)
            };
            if self.send_parcels(findings, windows)? == [false; 3] {
                self.glossary.complete(&mut self.channel, self.recording)?;
                self.channel.settle()?;
                // A watch that goes on may have found more meanwhile.
                if self.send_parcels(findings, windows)? == [false; 3] {
                    break;
                }
            }
            // It may also find more for ever, faster than the link takes it.
            if !self.watcher().is_over
                && clock::now_ns() > last_call_ns.saturating_add(LAST_CALL_NS)
            {
                break;
            }
        }
        self.watcher().meter.threads.watched.iter_mut().for_each(|it| it.changed = true);
        self.send_sums(true)?;
        self.channel.end(self.recording.tallies(&mut [0; TALLY_BYTES]))
    }

    /// Gives each store a turn, with findings and windows from these tiers up, and says which sent.
    fn send_parcels(&mut self, findings: Tier, windows: Tier) -> Result<[bool; 3], Closed> {
        let (mut sent, (_, acknowledged)) = ([false; 3], self.channel.progress());
        self.watcher().stores().iter_mut().for_each(|store| store.acknowledge(acknowledged));
        for (index, least) in [Tier::Healthy, findings, windows].into_iter().enumerate() {
            for _ in 0..TURNS[index] {
                if !self.send_parcel(index, least)? {
                    break;
                }
                sent[index] = true;
            }
        }
        Ok(sent)
    }

    /// Sends the worst parcel that waits in a store, and says whether there was one of this tier.
    fn send_parcel(&mut self, store: usize, least: Tier) -> Result<bool, Closed> {
        self.channel.make_room()?;
        let Some(id) = self.watcher().stores()[store].begin(least) else {
            return Ok(false);
        };
        self.glossary.send_formats(&mut self.channel, self.recording)?;
        while self.send_next_message(store, id)? {}
        Ok(true)
    }

    fn send_next_message(&mut self, store: usize, id: u64) -> Result<bool, Closed> {
        self.channel.make_room()?;
        let (mut watcher, (kept, _)) = (self.watcher(), self.channel.progress());
        let message = watcher.stores()[store].next_message(id, self.channel.link.dialect, kept);
        Ok(message.map(|message| self.channel.put_encoded(message)).is_some())
    }

    /// Sends a round of sums, and says about how many bytes it took. In the `last`, what still
    /// waits counts as dropped.
    fn send_sums(&mut self, last: bool) -> Result<u64, Closed> {
        let places = self.recording.setup.selection.places();
        for (index, _) in
            self.watcher().meter.counts.iter().enumerate().filter(|&(_, &count)| count > 0)
        {
            self.recording.seen().use_format(index % places);
        }
        self.glossary.send_formats(&mut self.channel, self.recording)?;
        // A round has the threads that have exited too, as far as they had when it began.
        let exited = self.watcher().meter.threads.exited.waiting();
        (0..exited).try_for_each(|_| self.send_parcel(EXITED, Tier::Healthy).map(drop))?;
        self.channel.make_room()?;
        let before = self.channel.link.bytes();
        let to_ns = self.recording.rings().covered_ns();
        let unplaced = self.send_threads()?;
        self.send_handlers()?;
        self.send_chains()?;
        (0..self.recording.setup.tracefs.cpus as u32).try_for_each(|cpu| self.send_cpu(cpu))?;
        let from_ns = self.recording.rings().start_ns();
        self.channel.make_room()?;
        let (untracked, dropped_windows) = {
            let watcher = &mut *self.watcher();
            let (mut overall, stops) =
                (watcher.meter.tracker.overall(), watcher.meter.threads.stops);
            let chains = &watcher.meter.threads.chains;
            let misses = chains.deadline_misses;
            overall.untracked += watcher.meter.threads.untracked + chains.untracked + unplaced;
            let [exited, _, windows] = watcher.stores();
            overall.untracked += exited.dropped + self.forgone[EXITED];
            self.channel.put_tagged(&tagged::Message::Overall(overall));
            // A reader of version 1 fails any watch with an `untracked` count. That keeps it from
            // passing one with a stop, a chain's missed deadline, or sums that it cannot read.
            let untold = stops + misses + u64::from(self.channel.link.dialect == Dialect::Tagged);
            let unsent = if last { windows.waiting() } else { 0 };
            (overall.untracked + untold, windows.dropped + self.forgone[WINDOWS] + unsent)
        };
        self.channel.put(&Message::Summary {
            from_ns,
            to_ns: to_ns.max(from_ns),
            dropped_windows,
            untracked,
        });
        self.channel.link.complete_ns = to_ns;
        if self.watcher().windows.are_short && !self.has_warned {
            self.has_warned = true;
            self.channel.warn(SHORT_WINDOWS)?;
        }
        Ok(self.channel.link.bytes() - before)
    }

    /// Sends the sums that have changed. Returns how many living threads there was no room to sum
    /// up.
    fn send_threads(&mut self) -> Result<u64, Closed> {
        let (unplaced, places) = {
            let Meter { tracker, threads, .. } = &mut self.watcher().meter;
            (tracker.threads().filter(|it| !threads.update(it)).count(), threads.watched.len())
        };
        for place in 0..places {
            self.channel.make_room()?;
            let mut watcher = self.watcher();
            let threads = &mut watcher.meter.threads;
            let watched = &mut threads.watched[place];
            let serial = watched.sums.thread.serial;
            let is_due = core::mem::take(&mut watched.changed) && serial != 0;
            if is_due {
                self.channel.put_tagged(&tagged::Message::Sums(watched.sums.clone()));
                watched.tell_buckets(&mut |message| self.channel.put(message));
                threads.referred.sums(&watched.sums);
            }
            threads.referred.note(self.recording);
            drop(watcher);
            if is_due {
                self.send_phases(serial)?;
            }
        }
        Ok(unplaced as u64)
    }

    fn send_phases(&mut self, serial: u64) -> Result<(), Closed> {
        for part in 0..=MAX_PHASES {
            self.channel.make_room()?;
            let phases = &self.watcher().meter.threads.phases;
            let put = &mut |message: &_| self.channel.put_tagged(message);
            match part.checked_sub(1) {
                None => phases.tell_sums(serial, put),
                Some(number) => phases.tell_buckets(serial, number, put),
            }
        }
        Ok(())
    }

    fn send_handlers(&mut self) -> Result<(), Closed> {
        for index in 0.. {
            self.channel.make_room()?;
            let Meter { tracker, threads, .. } = &mut self.watcher().meter;
            let Some(handler) = tracker.handlers().nth(index) else { break };
            self.channel.put_tagged(&tagged::Message::Handler(handler));
            threads.referred.culprit(handler.timer);
            threads.referred.note(self.recording);
        }
        Ok(())
    }

    fn send_chains(&mut self) -> Result<(), Closed> {
        for place in 0.. {
            self.channel.make_room()?;
            let chains = &mut self.watcher().meter.threads.chains;
            if !chains.tell(place, &mut |message| self.channel.put_tagged(message)) {
                break;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn send_cpu(&mut self, cpu: u32) -> Result<(), Closed> {
        for irq in self.watcher().meter.tracker.irqs().filter(|irq| irq.cpu == cpu) {
            self.recording.seen().wanted.irqs.note(irq.number as u32 as u64);
        }
        let selection = &self.recording.setup.selection;
        let mut buffer = [0; Channel::PART];
        self.channel.make_room()?;
        {
            let meter = &mut self.watcher().meter;
            if let Some(to_ns) = meter.losses_ns[cpu as usize].take() {
                let tally = self.recording.seen().tallies[cpu as usize];
                self.channel.put(&Message::Gap { tally, to_ns });
            }
            let Some(usage) = meter.tracker.cpus().find(|usage| usage.cpu == cpu) else {
                return Ok(());
            };
            self.channel.put(&Message::CpuSums(List::of([usage], &mut buffer)));
            let mut irqs = meter.tracker.irqs().filter(|irq| irq.cpu == cpu).peekable();
            while irqs.peek().is_some() {
                self.channel.put(&Message::IrqSums(List::take(&mut irqs, &mut buffer)));
            }
        }
        for first in (0..selection.places()).step_by(PLACES_PER_BURST) {
            self.channel.make_room()?;
            let watcher = self.watcher();
            let counts = &watcher.meter.counts[cpu as usize * selection.places()..];
            let places = first..selection.places().min(first + PLACES_PER_BURST);
            let counted =
                places.filter(|&place| counts[place] > 0 && selection.id(place) != SAMPLE_ID);
            let mut counted =
                counted.map(|place| (cpu, selection.id(place), counts[place])).peekable();
            while counted.peek().is_some() {
                self.channel.put(&Message::EventSums(List::take(&mut counted, &mut buffer)));
            }
        }
        Ok(())
    }
}
