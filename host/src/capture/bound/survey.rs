//! Chooses what a watch's capture can best do without. Whatever is not known here stays.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;

use dovetrace_shared::wire::tagged::{self, Body, Why, Window};
use dovetrace_shared::wire::{Class, Frame, Message};

use super::copy::{Dropped, each_frame};
use crate::capture::sums::timer_of;
use crate::capture::undecoded::Missing;
use crate::capture::watch::{Series, series_of, series_of_chain, series_of_interrupt};

/// Earlier rounds of sums, from which charts are drawn, get the room divided by this.
const HISTORY_PART: u64 = 4;

/// What a frame is.
#[derive(Clone, Copy)]
enum Role {
    /// It stays.
    Fixed,
    /// A heartbeat, which the next summary replaces.
    Heartbeat,
    /// A channel's first message, with whether another recording begins there.
    Begin { is_new: bool },
    /// Sums of one kind, for one thread or CPU. A later round's replace them.
    Sums(SumsOf, u64),
    /// The end of a round, this long after the first recording began.
    Summary { after_ns: u64 },
    /// A finding, or a part of a window: by its place among the [`Parcel`]s.
    Parcel(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SumsOf {
    Thread,
    Buckets,
    Phase(u8),
    PhaseBuckets(u8),
    Handler,
    Chain,
    ChainBuckets,
    Cpu,
    Irqs,
    Events,
    All,
}

/// A finding or a window. It stays or goes as a whole.
struct Parcel {
    recording: u64,
    content: Content,
    bytes: u64,
}

#[derive(Clone, Copy)]
enum Content {
    /// With the series among which it is ranked.
    Finding {
        list: Series,
        at_ns: u64,
        ns: i64,
    },
    Window {
        window: Window,
        is_whole: bool,
    },
}

#[derive(Default)]
struct Survey {
    /// Each frame's role and size.
    frames: Vec<(Role, u64)>,
    parcels: Vec<Parcel>,
    recording: Option<u64>,
    open_window: Option<usize>,
    /// The lengths of earlier recordings, and of this one so far.
    earlier_ns: u64,
    own_ns: u64,
}

/// Says of each frame in the first `length` bytes whether to leave it out, so that the rest takes
/// about `room` bytes, and counts the windows that this costs.
pub fn choose(file: &File, length: u64, room: u64) -> io::Result<(Vec<bool>, Dropped)> {
    let mut survey = Survey::default();
    each_frame(file, 0..length, |frame| {
        survey.add(&frame);
        Ok(())
    })?;
    let mut is_left_out = survey.replaced_sums(room / HISTORY_PART);
    let fixed = survey.frames.iter().zip(&is_left_out).map(|(&(role, bytes), &is_left_out)| {
        if is_left_out || matches!(role, Role::Parcel(_)) { 0 } else { bytes }
    });
    let (is_lesser, dropped) = survey.lesser_parcels(room.saturating_sub(fixed.sum()));
    for (&(role, _), is_left_out) in survey.frames.iter().zip(&mut is_left_out) {
        *is_left_out |= matches!(role, Role::Parcel(place) if is_lesser[place]);
    }
    Ok((is_left_out, dropped))
}

impl Survey {
    fn add(&mut self, frame: &Frame<'_>) {
        let role = match tagged::Message::read(frame.body) {
            _ if frame.header.class == Class::Note => Role::Fixed,
            Body { v1: Some(message @ Message::Begin(_)), .. } => self.role_of(message),
            Body { tagged: Some(message), is_lacking: false, .. } => self.role_of_tagged(message),
            Body { v1: Some(message), is_lacking: false, .. } => self.role_of(message),
            _ => {
                self.open_window.take_if(|_| Missing::of(frame.body) == Missing::Window);
                Role::Fixed
            }
        };
        let bytes = frame.raw.len() as u64 + 1;
        if let Role::Parcel(place) = role {
            self.parcels[place].bytes += bytes;
        }
        self.frames.push((role, bytes));
    }

    fn role_of(&mut self, message: Message<'_>) -> Role {
        let of_cpus = |kind, cpus: BTreeSet<u32>| match cpus.first() {
            Some(&cpu) if cpus.len() == 1 => Role::Sums(kind, cpu.into()),
            _ => Role::Fixed,
        };
        match message {
            Message::Begin(begin) => {
                let is_new = self.recording.replace(begin.recording) != Some(begin.recording);
                if is_new {
                    self.earlier_ns =
                        self.earlier_ns.saturating_add(std::mem::take(&mut self.own_ns));
                }
                self.open_window = None;
                Role::Begin { is_new }
            }
            Message::Mark { .. } => Role::Heartbeat,
            Message::ThreadSums(stats) => Role::Sums(SumsOf::Thread, stats.thread.serial),
            Message::Buckets { serial, .. } => Role::Sums(SumsOf::Buckets, serial),
            Message::CpuSums(list) => of_cpus(SumsOf::Cpu, list.iter().map(|it| it.cpu).collect()),
            Message::IrqSums(list) => of_cpus(SumsOf::Irqs, list.iter().map(|it| it.cpu).collect()),
            Message::EventSums(list) => {
                of_cpus(SumsOf::Events, list.iter().map(|it| it.0).collect())
            }
            Message::Summary { from_ns, to_ns, .. } => {
                self.own_ns = to_ns.saturating_sub(from_ns);
                Role::Summary { after_ns: self.earlier_ns.saturating_add(self.own_ns) }
            }
            Message::Finding(thread, finding) => {
                self.role_of_tagged(tagged::Message::Finding(((&thread).into(), (&finding).into())))
            }
            Message::Window(window) => self.role_of_tagged(tagged::Message::Window(window.into())),
            Message::WindowEvents(_) => self.open_window.map_or(Role::Fixed, Role::Parcel),
            Message::WindowEnd => {
                let Some(place) = self.open_window.take() else { return Role::Fixed };
                if let Content::Window { is_whole, .. } = &mut self.parcels[place].content {
                    *is_whole = true;
                }
                Role::Parcel(place)
            }
            _ => Role::Fixed,
        }
    }

    fn role_of_tagged(&mut self, message: tagged::Message) -> Role {
        match message {
            tagged::Message::Hello(_) => Role::Fixed,
            tagged::Message::Sums(sums) => Role::Sums(SumsOf::Thread, sums.thread.serial),
            tagged::Message::Handler(handler) => Role::Sums(SumsOf::Handler, timer_of(&handler)),
            tagged::Message::Chain(sums) => Role::Sums(SumsOf::Chain, sums.id.into()),
            tagged::Message::ChainBuckets(it) => Role::Sums(SumsOf::ChainBuckets, it.id.into()),
            tagged::Message::ChainCycle(cycle) => {
                let (list, ns) = (series_of_chain(&cycle), cycle.end_to_end_ns());
                self.begin_parcel(Content::Finding { list, at_ns: cycle.due_ns, ns })
            }
            tagged::Message::Phase(it) => Role::Sums(SumsOf::Phase(it.number), it.serial),
            tagged::Message::PhaseBuckets(it) => {
                Role::Sums(SumsOf::PhaseBuckets(it.number), it.serial)
            }
            tagged::Message::Overall(_) => Role::Sums(SumsOf::All, 0),
            tagged::Message::Finding((thread, finding)) => {
                let (list, (at_ns, ns)) = (series_of(&thread, &finding), finding.extent_ns());
                self.begin_parcel(Content::Finding { list, at_ns, ns })
            }
            tagged::Message::LateInterrupt(late) => {
                let (list, ns) = (series_of_interrupt(&late), late.late_ns as i64);
                self.begin_parcel(Content::Finding { list, at_ns: late.due_ns, ns })
            }
            tagged::Message::Window(window) => {
                self.open_window = Some(self.parcels.len());
                self.begin_parcel(Content::Window { window, is_whole: false })
            }
        }
    }

    fn begin_parcel(&mut self, content: Content) -> Role {
        self.parcels.push(Parcel { recording: self.recording.unwrap_or(0), content, bytes: 0 });
        Role::Parcel(self.parcels.len() - 1)
    }

    /// Marks the rounds of sums to drop, evenly over time, so that the rest takes about `room`
    /// bytes. A dropped round's sums for a thread still stay if no newer ones come by the next
    /// round that is kept.
    fn replaced_sums(&self, room: u64) -> Vec<bool> {
        let (mut rounds, mut bytes) = (0u64, 1);
        for &(role, size) in &self.frames {
            rounds += u64::from(matches!(role, Role::Summary { .. }));
            bytes += if matches!(role, Role::Sums(..) | Role::Summary { .. }) { size } else { 0 };
        }
        let wanted = (rounds.saturating_mul(room) / bytes).max(1);
        let step_ns = if bytes <= room {
            1
        } else {
            (self.earlier_ns.saturating_add(self.own_ns) / wanted).max(1)
        };
        // The walk is backwards. `step` is the time step of the last round kept, and `latest` has,
        // for each kind of sums since then, the round with its newest copy.
        let (mut step, mut latest, mut round) = (None, std::collections::HashMap::new(), 0);
        let goes = self.frames.iter().rev().map(|&(role, _)| match role {
            Role::Summary { after_ns } => {
                let own_step = after_ns.div_ceil(step_ns);
                let stays = step.replace(own_step) != Some(own_step);
                round += 1;
                if stays {
                    latest.clear();
                }
                !stays
            }
            Role::Sums(kind, owner) if step.is_some() => {
                *latest.entry((kind, owner)).or_insert(round) != round
            }
            Role::Heartbeat => step.is_some(),
            Role::Begin { is_new: true } => {
                step = None;
                false
            }
            _ => false,
        });
        let mut goes: Vec<_> = goes.collect();
        goes.reverse();
        goes
    }

    /// Marks the parcels that do not fit in `room` bytes, and counts the windows among them.
    fn lesser_parcels(&self, mut room: u64) -> (Vec<bool>, Dropped) {
        let (mut is_lesser, mut dropped) = (vec![true; self.parcels.len()], Dropped::default());
        for (rank, place) in self.ranked() {
            let Parcel { recording, content, bytes } = self.parcels[place];
            is_lesser[place] = rank > 0 && bytes > room;
            room = room.saturating_sub(bytes);
            let is_window = matches!(content, Content::Window { .. });
            dropped.count(recording, u64::from(is_window && is_lesser[place]));
        }
        (is_lesser, dropped)
    }

    /// The parcels that are no repeats, the most wanted first: each thread's worst of each kind,
    /// then each one's second worst, and so on. A window ranks with the worst finding in it.
    fn ranked(&self) -> Vec<(usize, usize)> {
        let (mut findings, mut windows) = (BTreeMap::new(), BTreeMap::new());
        for (place, &Parcel { recording, content, .. }) in self.parcels.iter().enumerate() {
            match content {
                Content::Finding { list, at_ns, ns } => {
                    findings.entry((recording, list, Reverse(ns), at_ns)).or_insert(place);
                }
                // One that the link cut off comes again.
                Content::Window { window, is_whole } if self.open_window != Some(place) => {
                    let key = (recording, window.at_ns, window.why as u8, window.from_ns);
                    let known = windows.entry(key).or_insert((place, window, is_whole));
                    *known = if known.2 { *known } else { (place, window, is_whole) };
                }
                Content::Window { .. } => {}
            }
        }
        let mut ranked: Vec<_> = self.open_window.map(|place| (0, place)).into_iter().collect();
        let (mut ranks_at, mut before, mut rank) = (BTreeMap::new(), None, 0);
        for ((recording, list, _, at_ns), place) in findings {
            let is_same_list = before.replace((recording, list)) == Some((recording, list));
            rank = if is_same_list { rank + 1 } else { 0 };
            ranks_at.entry((recording, at_ns)).and_modify(|it| *it = rank.min(*it)).or_insert(rank);
            ranked.push((rank, place));
        }
        for ((recording, ..), (place, Window { from_ns, to_ns, at_ns, why, .. }, _)) in windows {
            let inside =
                ranks_at.range((recording, from_ns.min(at_ns))..=(recording, to_ns.max(at_ns)));
            let rank = match why {
                Why::Request | Why::Trigger => 1,
                _ => inside.map(|(_, &rank)| rank).min().unwrap_or(usize::MAX),
            };
            ranked.push((rank, place));
        }
        ranked.sort_unstable();
        ranked
    }
}
