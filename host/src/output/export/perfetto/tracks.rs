//! Tracks, and the slices on them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use prost::Message;

use super::proto::{self, DebugAnnotation, Trace, TracePacket, TrackDescriptor, TrackEvent, Value};
use crate::analysis::timing::MAX_THREADS;
use crate::output::export::boots::Boots;
use crate::output::export::spool::Spool;
use crate::stream::Flow;
use crate::text::inert;

/// The most chains of threads that get tracks. Each has a temporary file.
pub const MAX_CHAINS: usize = 128;

/// Whose tracks they are. Groups are shown in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Board,
    /// A chain of threads, by its place among them.
    Chain(usize),
    Cpu(u32),
    /// A thread, by the number of restarts before it and its serial number.
    Thread(u32, u64),
}

/// What a track of a group shows. Tracks are shown in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row {
    Windows,
    Console,
    Lost,
    Interrupts,
    LateInterrupts,
    OutOfBand,
    Linux,
    Releases,
    Events,
    /// One of several, for slices that overlap.
    EndToEnd(u8),
    Unmeasured,
    Wakeups,
    Runs,
    LongCycles,
    Phases,
    SlowPhases,
    LockWaits,
    InBand,
    Preemptions,
    Stops,
}

impl Row {
    fn is_of_threads(self) -> bool {
        self == Self::Releases || self >= Self::Wakeups
    }

    /// The track's name, and its slices' category.
    fn name(self) -> &'static str {
        match self {
            Self::Windows => "windows",
            Self::Console => "console",
            Self::Lost => "lost",
            Self::Interrupts => "interrupts",
            Self::LateInterrupts => "late interrupts",
            Self::Preemptions => "preemptions",
            Self::Stops => "stops",
            Self::OutOfBand => "out-of-band",
            Self::Linux => "linux",
            Self::Releases => "releases",
            Self::Events => "events",
            Self::EndToEnd(_) => "end to end",
            Self::Unmeasured => "unmeasured",
            Self::Wakeups => "wake-ups",
            Self::Runs => "runs",
            Self::LongCycles => "long cycles",
            Self::Phases => "phases",
            Self::SlowPhases => "slow phases",
            Self::LockWaits => "lock waits",
            Self::InBand => "in-band",
        }
    }
}

/// A slice's name and details.
pub struct Label(TrackEvent);

impl Label {
    pub fn new(name: &str) -> Self {
        Self(TrackEvent { name: inert(name).into(), ..TrackEvent::default() })
    }

    fn with(mut self, name: &str, value: Value) -> Self {
        self.0.debug_annotations.push(DebugAnnotation { name: name.into(), value: Some(value) });
        self
    }

    pub fn flag(self, name: &str, flag: bool) -> Self {
        self.with(name, Value::Bool(flag))
    }

    pub fn number(self, name: &str, number: impl TryInto<i64>) -> Self {
        self.with(name, Value::Int(number.try_into().unwrap_or(i64::MAX)))
    }

    pub fn text(self, name: &str, text: &str) -> Self {
        self.with(name, Value::Text(inert(text).into()))
    }
}

pub struct Tracks {
    /// The slices of the CPUs and the board, and those that are [about threads](Row::is_of_threads).
    spools: [Spool; 2],
    /// Each chain's slices, unless it is left out after all.
    chains: BTreeMap<Group, Spool>,
    pub boots: Boots,
    uuids: BTreeMap<(Group, Row), u64>,
    /// The threads' latest names.
    names: BTreeMap<Group, String>,
    last_uuid: u64,
    /// Where the second spool's slices start to count.
    first_of_threads: u64,
    flows: u64,
}

impl Tracks {
    pub fn new() -> io::Result<Self> {
        let (boots, chains, uuids, names) = Default::default();
        let spools = [Spool::new()?, Spool::new()?];
        Ok(Self {
            spools,
            chains,
            boots,
            uuids,
            names,
            last_uuid: 0,
            first_of_threads: 0,
            flows: 0,
        })
    }

    /// Whether it is worth going on.
    pub fn flow(&self) -> Flow {
        self.spools.iter().chain(self.chains.values()).try_for_each(Spool::flow)
    }

    pub fn close(&mut self) -> io::Result<()> {
        self.spools.iter_mut().chain(self.chains.values_mut()).try_for_each(Spool::close)
    }

    /// Takes back all that was drawn about threads.
    pub fn erase_threads(&mut self) {
        self.first_of_threads = self.spools[1].length();
        self.names.clear();
        self.uuids.retain(|(_, row), _| !row.is_of_threads());
    }

    /// The group for one more chain, if there is room.
    pub fn add_chain(&mut self) -> Option<Group> {
        let group = (self.chains.len() < MAX_CHAINS).then_some(Group::Chain(self.chains.len()))?;
        self.chains.insert(group, Spool::new().ok()?);
        Some(group)
    }

    /// Takes back all that was drawn about a chain.
    pub fn erase_chain(&mut self, chain: Group) {
        self.chains.remove(&chain);
        self.uuids.retain(|(group, _), _| *group != chain);
    }

    /// Whether a thread has tracks, or can still get them.
    pub fn has_room_for(&self, thread: Group) -> bool {
        self.names.len() < MAX_THREADS || self.names.contains_key(&thread)
    }

    pub fn name(&mut self, thread: Group, name: &str) {
        self.names.insert(thread, inert(name).into());
    }

    /// Slices may come in any order: Perfetto sorts them.
    pub fn slice(&mut self, track: (Group, Row), from_ns: u64, to_ns: u64, label: Label) {
        self.write(track, proto::SLICE_BEGIN, from_ns, label.0);
        self.write(track, proto::SLICE_END, to_ns.max(from_ns), TrackEvent::default());
    }

    pub fn instant(&mut self, track: (Group, Row), at_ns: u64, label: Label) {
        self.write(track, proto::INSTANT, at_ns, label.0);
    }

    /// Joins two slices, not yet written, by an arrow.
    pub fn join(&mut self, from: &mut Label, to: &mut Label) {
        self.flows += 1;
        (from.0.flow_id, to.0.terminating_flow_id) = (Some(self.flows), Some(self.flows));
    }

    fn write(&mut self, track: (Group, Row), kind: i32, at_ns: u64, event: TrackEvent) {
        let track_uuid = *self.uuids.entry(track).or_insert_with(|| {
            self.last_uuid += 1;
            self.last_uuid
        });
        let category = if kind == proto::SLICE_END { "" } else { track.1.name() }.into();
        let track_event = Some(TrackEvent { r#type: kind, track_uuid, category, ..event });
        let timestamp = Some(self.boots.place(at_ns));
        let shared = &mut self.spools[usize::from(track.1.is_of_threads())];
        self.chains.get_mut(&track.0).unwrap_or(shared).append(&encode(TracePacket {
            timestamp,
            track_event,
            ..TracePacket::default()
        }));
    }

    /// Writes the tracks' descriptions and then the slices, once it is closed.
    pub fn write_all(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut describe = |uuid, parent_uuid, name: &str, rank: usize| {
            let (name, child_ordering, sibling_order_rank) =
                (name.into(), proto::EXPLICIT_ORDER, rank as i32);
            let track_descriptor = Some(TrackDescriptor {
                uuid,
                name,
                parent_uuid,
                child_ordering,
                sibling_order_rank,
            });
            out.write_all(&encode(TracePacket { track_descriptor, ..TracePacket::default() }))
        };
        let root = self.last_uuid + 1;
        describe(root, None, "dovetrace", 0)?;
        let (mut last, mut parent) = (None, root);
        for (rank, (&(group, row), &uuid)) in self.uuids.iter().enumerate() {
            if last.replace(group) != Some(group) {
                parent += 1;
                describe(parent, Some(root), &self.group_name(group), rank)?;
            }
            describe(uuid, Some(parent), row.name(), rank)?;
        }
        let chains = self.chains.values().map(|spool| (spool, 0));
        let mut parts = self.spools.iter().zip([0, self.first_of_threads]).chain(chains);
        parts.try_for_each(|(spool, start)| spool.copy(start..spool.length(), out))
    }

    fn group_name(&self, group: Group) -> String {
        match group {
            Group::Board => "board".into(),
            Group::Cpu(cpu) => format!("CPU {cpu}"),
            Group::Chain(_) | Group::Thread(..) => {
                self.names.get(&group).cloned().unwrap_or_default()
            }
        }
    }
}

fn encode(packet: TracePacket) -> Vec<u8> {
    Trace { packet: Some(TracePacket { trusted_packet_sequence_id: 1, ..packet }) }.encode_to_vec()
}
