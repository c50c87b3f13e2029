//! The marks that programs store with `dovetrace.h`, as events.
//!
//! A mark does not say which CPU it was made on, as finding that out can take a system call. It
//! counts for the CPU that its thread attached on. Lost marks are reported by an event and not as a
//! [`Loss`], so that a program cannot make the tracker discard the kernel's events.

mod notice;
mod ring;

use dovetrace_shared::kernel::Record;
use dovetrace_shared::least::least_by;

use notice::Notice;
use ring::{Fields, MarkRing};

use crate::fault::{Fault, Result, fault};
use crate::memory::{Arena, List};
use crate::probe::MARK_ID;
use crate::rings::{
    Batch, COMMIT_NS, Content, Encoding, Loss, PlainWriter, Sieve, Source, common_fields,
};
use crate::setup::Setup;
use crate::system::clock;

/// The most threads whose rings are read at one time.
const MAX_THREADS: usize = 256;
/// What it takes of an arena.
pub const BYTES: usize = MAX_THREADS * size_of::<(Notice, MarkRing)>();
/// The same for each CPU.
pub const BYTES_PER_CPU: usize = size_of::<Progress>();

/// How far one CPU's rings have been read.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// The earliest and the latest stamp that a mark which is still to be read can have.
    possible_ns: (u64, u64),
    /// The last look at the rings showed all marks up to this instant.
    complete_ns: u64,
    /// Whether that look was in this round.
    has_looked: bool,
}

/// The rings of all threads that have one.
pub struct Marks<'a> {
    rings: List<'a, (Notice, MarkRing)>,
    cpus: &'a mut [Progress],
    fields_at: usize,
    has_searched: bool,
    warning: Option<Fault>,
}

impl<'a> Marks<'a> {
    /// No ring has been found yet.
    pub fn new(arena: &mut Arena<'a>, setup: &Setup<'_>) -> Result<Self> {
        Ok(Self {
            rings: arena.list(MAX_THREADS)?,
            cpus: arena.defaults(setup.tracefs.cpus)?,
            fields_at: setup.selection.common.size(),
            has_searched: false,
            warning: None,
        })
    }

    /// Takes up the rings that are new.
    fn search(&mut self) {
        Notice::each(&mut |notice| {
            if self.rings.iter().any(|(known, _)| *known == notice) {
                return true;
            }
            let Some(file) = notice.open() else { return notice.holds() };
            let is_added = MarkRing::new(file).is_some_and(|mut ring| {
                ring.cpu = ring.cpu.min(self.cpus.len() as u32 - 1);
                self.rings.push((notice, ring))
            });
            if !is_added {
                self.warning = Some(fault!(
                    "some marks are not taken: the agent reads {MAX_THREADS} threads' rings, and \
                     none of a dovetrace.h that is newer than itself"
                ));
            }
            true
        });
    }

    /// Looks how many marks a CPU's rings have, and lets go of those that will get no more.
    fn look(&mut self, cpu: u32) {
        let complete_ns = clock::now_ns().saturating_sub(COMMIT_NS);
        for place in (0..self.rings.len()).rev() {
            let (notice, ring) = &mut self.rings[place];
            if ring.cpu != cpu {
                continue;
            }
            ring.look();
            if ring.is_drained() && !notice.holds() {
                // It may have marked once more before it went.
                ring.look();
                if ring.is_drained() {
                    let last = self.rings.len() - 1;
                    self.rings.swap(place, last);
                    self.rings.truncate(last);
                }
            }
        }
        let progress = &mut self.cpus[cpu as usize];
        (progress.complete_ns, progress.possible_ns.1) = (complete_ns, clock::now_ns());
    }

    /// Writes the earliest mark of a CPU's rings, if there is one and it fits.
    fn write_next(&mut self, cpu: u32, writer: &mut PlainWriter<'_>) -> Option<()> {
        let progress = &mut self.cpus[cpu as usize];
        let rings = self.rings.iter_mut().filter(|(_, ring)| ring.cpu == cpu);
        let firsts = rings.filter_map(|it| Some((it.1.peek(progress.possible_ns)?, it)));
        let ((at_ns, fields), (notice, ring)) = least_by(firsts, |&((at_ns, _), _)| at_ns)?;
        if at_ns > progress.complete_ns {
            return None;
        }
        let record = writer.push(at_ns, (self.fields_at + size_of::<Fields>()) as u16)?;
        let (common, own) = record.split_at_mut(self.fields_at);
        let head = common_fields(MARK_ID, 0, 0, notice.tid as u32);
        common.fill(0);
        common[..Record::COMMON_SIZE].copy_from_slice(&head);
        own.copy_from_slice(&fields);
        progress.possible_ns.0 = at_ns;
        ring.advance();
        Some(())
    }
}

impl Source for Marks<'_> {
    fn content(&self) -> Content {
        Content { encoding: Encoding::Plain, sieve: Sieve::EVENTS, is_bulk: true }
    }

    fn serves(&self, _: u32) -> bool {
        true
    }

    fn switch(&mut self, on: bool) -> Result<()> {
        if on {
            let now_ns = clock::now_ns();
            self.cpus.fill(Progress { possible_ns: (now_ns, now_ns), ..Progress::default() });
        }
        Ok(())
    }

    /// The rings' heads are read once a round, and the earliest stamp that is accepted then moves
    /// on. So a program that writes false stamps cannot hold the recording up.
    fn read(&mut self, cpu: u32, room: &mut [u8]) -> Option<Batch> {
        if !core::mem::replace(&mut self.has_searched, true) {
            self.search();
        }
        let mut writer = PlainWriter::new(room);
        loop {
            while self.write_next(cpu, &mut writer).is_some() {}
            if let Some((stamp, length)) = writer.written() {
                return Some(Batch { stamp, records: 0..length, loss: Loss::default() });
            }
            let progress = &mut self.cpus[cpu as usize];
            progress.possible_ns.0 = progress.possible_ns.0.max(progress.complete_ns);
            if core::mem::replace(&mut progress.has_looked, true) {
                return None;
            }
            self.look(cpu);
        }
    }

    fn end_round(&mut self) {
        self.has_searched = false;
        self.cpus.iter_mut().for_each(|progress| progress.has_looked = false);
    }

    fn take_warning(&mut self) -> Option<Fault> {
        self.warning.take()
    }
}
