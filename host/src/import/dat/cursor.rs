//! One CPU's records, one at a time, and the gaps between them.

use std::ops::Range;

use dovetrace_shared::kernel::{Page, Record};

use super::Error;
use super::clock::Clock;
use super::input::Input;
use super::loss::{Overwritten, Stats};
use super::pages::{Pages, Step};
use crate::stream::{Catalog, Flow, Gap, Loss};

pub struct Cursor<'a> {
    /// The gaps just before the record, or at the end, for the caller to take.
    pub gaps: Vec<Gap>,
    pages: Pages,
    clock: &'a Clock,
    stats: Stats,
    overwritten: Overwritten,
    /// Places in the pages' bytes: of the record, and of the page's data after it.
    record: Range<usize>,
    rest: Range<usize>,
    stamp: u64,
    at_ns: Option<u64>,
    /// What was lost since the record.
    lost: Option<Loss>,
    is_damaged: bool,
    is_cut: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(
        pages: Pages,
        stats: Stats,
        clock: &'a Clock,
        input: &mut Input<'_>,
    ) -> Result<Self, Error> {
        let overwritten = Overwritten::survey(stats, &pages, input)?;
        Ok(Self {
            gaps: Vec::new(),
            pages,
            clock,
            stats,
            overwritten,
            record: 0..0,
            rest: 0..0,
            stamp: 0,
            at_ns: None,
            lost: overwritten.before_first_page(),
            is_damaged: false,
            is_cut: false,
        })
    }

    pub fn cpu(&self) -> u32 {
        self.pages.cpu
    }

    /// Gives `take` the record, whose stamp is `at_ns`, and moves on over those that follow it in its
    /// page before `until_ns`, giving each.
    #[inline(always)]
    pub fn run(
        &mut self,
        (mut at_ns, until_ns): (u64, u64),
        mut take: impl FnMut(u64, Record<'_>) -> Flow,
    ) -> Flow {
        let (bytes, abi) = (&self.pages.bytes, self.pages.layout.abi);
        let mut record = Record { bytes: &bytes[self.record.clone()], abi };
        let mut page = Page::resume(&bytes[self.rest.clone()], self.stamp, abi);
        loop {
            (self.rest.start, self.stamp) = (self.rest.end - page.rest().len(), page.stamp());
            self.at_ns = Some(at_ns);
            take(at_ns, record)?;
            let Some((stamp, next)) = page.next() else { return Flow::Continue(()) };
            (at_ns, record) = (self.clock.ns(self.pages.cpu, stamp), next);
            if at_ns >= until_ns {
                return Flow::Continue(());
            }
        }
    }

    /// Moves to the next record, and gives its stamp.
    pub fn advance(&mut self, input: &mut Input<'_>) -> Result<Option<u64>, Error> {
        loop {
            let rest = &self.pages.bytes[self.rest.clone()];
            let mut page = Page::resume(rest, self.stamp, self.pages.layout.abi);
            if let Some((stamp, record)) = page.next() {
                self.rest.start = self.rest.end - page.rest().len();
                self.record = self.rest.start - record.bytes.len()..self.rest.start;
                self.stamp = stamp;
                let at_ns = self.clock.ns(self.pages.cpu, stamp);
                if self.lost.is_some() {
                    self.close_gap(at_ns);
                }
                self.at_ns = Some(at_ns);
                return Ok(self.at_ns);
            }
            if page.is_damaged() {
                self.note_damage();
            }
            if !self.turn_page(input)? {
                return Ok(None);
            }
        }
    }

    #[cold]
    fn turn_page(&mut self, input: &mut Input<'_>) -> Result<bool, Error> {
        self.rest = 0..0;
        match self.pages.step(input)? {
            Step::Page(place) => self.open_page(place),
            Step::Damage => self.note_damage(),
            Step::Cut => {
                self.is_cut = true;
                self.lose(Loss::UNCOUNTED);
            }
            Step::End => {
                if self.stats.dropped > 0 {
                    self.lose(Loss::in_kernel(self.stats.dropped));
                }
                let end_ns = self.clock.ns(self.cpu(), self.stats.now);
                self.close_gap(end_ns.max(self.at_ns.unwrap_or(0)));
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn open_page(&mut self, place: Range<usize>) {
        let (layout, bytes) = (self.pages.layout, &self.pages.bytes[place.clone()]);
        let start = place.start + layout.header_size();
        match Page::parse(bytes, layout) {
            // The kernel stamps every page, so zeroes have taken the place of this one's header.
            Ok(page) if page.stamp() == 0 && page.rest().is_empty() && page.missed().is_none() => {
                self.note_damage();
            }
            Ok(page) => {
                (self.stamp, self.rest) = (page.stamp(), start..start + page.rest().len());
                if let Some(mark) = page.missed() {
                    self.lose(self.overwritten.at(mark));
                }
            }
            // The records before the cut in a file's last page are whole.
            Err(_) if bytes.len() < layout.page_size as usize => {
                self.is_cut = true;
                if start < place.end {
                    (self.stamp, self.rest) = (layout.abi.unsigned(&bytes[..8]), start..place.end);
                }
            }
            Err(_) => self.note_damage(),
        }
    }

    fn note_damage(&mut self) {
        self.is_damaged |= !self.is_cut;
        self.lose(Loss::UNCOUNTED);
    }

    fn lose(&mut self, loss: Loss) {
        self.lost = Some(self.lost.unwrap_or_default().plus(loss));
    }

    #[cold]
    fn close_gap(&mut self, to_ns: u64) {
        let (cpu, from_ns) = (self.cpu(), self.at_ns);
        self.gaps.extend(self.lost.take().map(|loss| Gap { cpu, from_ns, to_ns, loss }));
    }
}

/// Adds to `catalog` what no gap has told.
pub fn settle(cursors: &[Cursor<'_>], catalog: &mut Catalog) {
    for cursor in cursors.iter().filter(|cursor| cursor.overwritten.unplaced().kernel > 0) {
        let loss = catalog.loss.entry(cursor.cpu()).or_default();
        *loss = loss.plus(cursor.overwritten.unplaced());
    }
    let mut warn = |fault: &str, has_it: fn(&&Cursor<'_>) -> bool| {
        let cpus: Vec<_> = cursors.iter().filter(has_it).map(|one| one.cpu().to_string()).collect();
        if !cpus.is_empty() {
            let cpus = cpus.join(", ");
            catalog.warnings.push(format!("the file is {fault}: events are missing on CPU {cpus}"));
        }
    };
    warn("cut short", |cursor| cursor.is_cut);
    warn("damaged", |cursor| cursor.is_damaged);
}
