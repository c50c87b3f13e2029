//! The marks in tracefs's top-level buffer: `xnftrace_printf()` and the usual `trace_marker` reach
//! no instance.
//!
//! Reading consumes them, and their stamps must be on the `mono` clock. So the agent borrows that
//! buffer only if no one traces there, and gives it up as soon as someone does.

use std::os::fd::{AsRawFd, OwnedFd};

use dovetrace_shared::kernel::Page;
use nix::fcntl::OFlag;

use crate::fault::{Fault, Result, fault};
use crate::rings::{Batch, Content, Encoding, Loss, Sieve, Source};
use crate::system::text::{contains, leading_number};
use crate::tracefs::Tracefs;

/// The least buffer for each CPU, in KiB: about 10,000 marks. An unused one has 7.
const BUFFER_KB: u64 = 512;
/// What the functions that write marks have in their names.
const WRITERS: [&str; 2] = ["tracing_mark_write", "ftrace_puts"];

/// What the agent has changed.
struct Loan {
    clock: heapless::String<32>,
    was_on: bool,
    /// The size that it is to have again, if it was made larger.
    buffer_kb: Option<u64>,
    /// Keeps other agents out.
    _lock: OwnedFd,
}

/// The top-level buffer.
pub struct TopLevel<'a> {
    tracefs: &'a Tracefs<'a>,
    /// The format id of a mark.
    print_id: u16,
    loan: Option<Loan>,
    has_checked: bool,
    has_marks: bool,
}

impl<'a> TopLevel<'a> {
    /// Borrows it, if it is free.
    pub fn open(tracefs: &'a Tracefs<'a>, print_id: u16) -> Self {
        let mut top = Self { tracefs, print_id, loan: None, has_checked: false, has_marks: false };
        top.borrow();
        top
    }

    fn borrow(&mut self) -> Option<()> {
        let (root, mut text) = (&self.tracefs.root, [0; 8 << 10]);
        let oldest = root.text(format_args!("trace"), &mut text)?.rsplit_once('\n')?.0;
        let mut has_others = false;
        for line in oldest.split('\n').filter(|it| !it.starts_with('#') && contains(it, ": ")) {
            let is_mark = WRITERS.iter().any(|writer| contains(line, writer));
            *if is_mark { &mut self.has_marks } else { &mut has_others } = true;
        }
        let was_on = self.reads("tracing_on", "1");
        let page_kb = root.read(format_args!("buffer_subbuf_size_kb"), &mut text);
        let has_other_pages = page_kb
            .is_ok_and(|kb| leading_number(kb, 10).0 << 10 != self.tracefs.layout.page_size.into());
        // A stopped buffer with marks in it is someone's saved trace.
        if has_others || has_other_pages || self.has_marks && !was_on || !self.is_idle() {
            return None;
        }
        let _lock = root.open(format_args!("tracing_on"), OFlag::O_RDONLY).ok()?;
        // SAFETY: this touches no memory.
        (unsafe { libc::flock(_lock.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } == 0)
            .then_some(())?;
        let clocks = root.text(format_args!("trace_clock"), &mut text)?;
        let clock = clocks.split_once('[')?.1.split_once(']')?.0.try_into().ok()?;
        // Until its first use it reads `7 (expanded: 1408)`, and no write brings that back.
        let sizes = root.text(format_args!("buffer_size_kb"), &mut text)?;
        let kb = |text: &str| leading_number(text.as_bytes(), 10).0;
        let buffer_kb = sizes.rsplit(' ').next().map(kb);
        let buffer_kb = buffer_kb.filter(|_| (1..BUFFER_KB).contains(&kb(sizes)));
        self.loan = Some(Loan { clock, was_on, buffer_kb, _lock });
        self.resize(buffer_kb.map(|_| BUFFER_KB));
        // This empties it too.
        self.set("trace_clock", "mono");
        self.set("tracing_on", "1");
        Some(())
    }

    fn reads(&self, file: &str, word: &str) -> bool {
        let mut text = [0; 128];
        self.tracefs
            .root
            .text(format_args!("{file}"), &mut text)
            .is_some_and(|it| contains(it, word))
    }

    /// A failure shows when the settings are next checked.
    fn set(&self, file: &str, value: &str) {
        let _ = self.tracefs.root.set(format_args!("{file}"), format_args!("{value}"));
    }

    fn resize(&self, kb: Option<u64>) {
        if let Some(kb) = kb {
            let _ = self.tracefs.root.set(format_args!("buffer_size_kb"), format_args!("{kb}"));
        }
    }

    fn is_idle(&self) -> bool {
        self.reads("current_tracer", "nop") && self.reads("events/enable", "0")
    }

    fn is_untouched(&self) -> bool {
        self.is_idle() && self.reads("trace_clock", "[mono]") && self.reads("tracing_on", "1")
    }

    /// Someone else uses it. Setting the clock back would empty it under them.
    fn give_up(&mut self) {
        let buffer_kb = self.loan.take().and_then(|loan| loan.buffer_kb);
        self.resize(buffer_kb.filter(|&kb| kb > BUFFER_KB));
    }
}

impl Drop for TopLevel<'_> {
    fn drop(&mut self) {
        let Some(loan) = self.loan.as_ref().filter(|_| self.is_untouched()) else {
            return self.give_up();
        };
        self.set("tracing_on", if loan.was_on { "1" } else { "0" });
        self.set("trace_clock", &loan.clock);
        self.resize(loan.buffer_kb);
    }
}

impl Source for TopLevel<'_> {
    fn content(&self) -> Content {
        Content { encoding: Encoding::TracePage, sieve: Sieve::EVENTS, is_bulk: true }
    }

    fn serves(&self, _: u32) -> bool {
        true
    }

    fn switch(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, cpu: u32, room: &mut [u8]) -> Option<Batch> {
        self.loan.as_ref()?;
        if !core::mem::replace(&mut self.has_checked, true) && !self.is_untouched() {
            self.give_up();
            return None;
        }
        // The pipe is opened for each read, as no one can change `current_tracer` while it is open.
        let path = format_args!("per_cpu/cpu{cpu}/trace_pipe_raw");
        let pipe = self.tracefs.root.open(path, OFlag::O_NONBLOCK).ok()?;
        let length = nix::unistd::read(&pipe, room).ok()?;
        let page = Page::parse(&room[..length], self.tracefs.layout).ok()?;
        let (stamp, start) = (page.stamp(), self.tracefs.layout.header_size());
        let records = start..start + page.rest().len();
        let loss = page.missed().map_or(Loss::default(), |missed| match missed.count {
            Some(kernel) => Loss { kernel, ..Loss::default() },
            None => Loss::UNCOUNTED,
        });
        // `trace_printk()` needs no event to be enabled.
        if page.into_iter().any(|(_, record)| record.id() != self.print_id) {
            self.give_up();
            return None;
        }
        self.has_marks |= !records.is_empty();
        Some(Batch { stamp, records, loss })
    }

    fn end_round(&mut self) {
        self.has_checked = false;
    }

    fn take_warning(&mut self) -> Option<Fault> {
        (self.loan.is_none() && core::mem::take(&mut self.has_marks)).then(|| {
            fault!(
                "marks in tracefs's top-level buffer (trace_marker, xnftrace_printf) are not taken \
                 while another tracer has that buffer: `trace-cmd reset` frees it for the next \
                 recording"
            )
        })
    }
}
