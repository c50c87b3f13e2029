//! Which line of the user's code each mode switch came from, and by which system call.

mod own_code;
mod tally;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dovetrace_shared::track::findings::{self as track, Reason};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::ledger::Book;
use super::names::syscall_name;
use super::programs::{Located, may_be_code, syscall_of};
use super::words::word;
use super::{ModeSwitch, Programs, ThreadLatency, Word};
use crate::stream::Catalog;
use crate::text::{counted, some_of};
use own_code::is_own;
use tally::Origin;
pub use tally::Tally;

/// A thread's mode switches at work that have one place and one reason.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CallSite {
    /// The first frame in the user's own code, else the innermost; `None` if none was recorded.
    pub place: Option<String>,
    #[serde(serialize_with = "word")]
    pub reason: Reason,
    /// The most frequent of `syscalls`.
    pub syscall: Option<String>,
    /// How often it was by each Linux system call. One `fprintf` can make several kinds.
    pub syscalls: BTreeMap<String, u64>,
    pub count: u64,
    /// Whether some of the thread's switches were not traced to its own code, and may be from here.
    pub at_least: bool,
    /// Whether `place` is known to lie in the user's own code.
    pub own_code: bool,
    /// The function of `place`, which outlasts an edit that moves its line.
    pub function: Option<String>,
    /// The libraries' frames inside `place`, innermost first, on its most frequent way.
    pub via: Vec<String>,
    /// The frames outside `place` on that way.
    pub callers: Vec<String>,
    /// The file whose tables would have led on to the user's own code, and is not at hand.
    #[serde(skip)]
    lacking: Option<String>,
}

impl CallSite {
    /// What made the thread leave, as in `system call write`, `system call brk (4), mmap (1)` or `fault`.
    pub fn cause(&self) -> String {
        let calls: Vec<_> =
            self.ranked_syscalls().map(|(name, count)| format!("{name} ({count})")).collect();
        match (self.reason, &self.syscall) {
            (Reason::Syscall, None) => "system call".into(),
            (Reason::Syscall, Some(name)) if calls.len() == 1 => format!("system call {name}"),
            (Reason::Syscall, _) => format!("system call {}", calls.join(", ")),
            (Reason::Undefined, _) => "no reason given".into(),
            (reason, _) => reason.name().into(),
        }
    }

    /// The most frequent first.
    fn ranked_syscalls(&self) -> impl Iterator<Item = (&String, &u64)> {
        let mut calls = Vec::from_iter(&self.syscalls);
        calls.sort_by_key(|&(_, count)| Reverse(count));
        calls.into_iter()
    }
}

/// One mode switch of a thread, with its place and its system call.
pub fn mode_switch(
    pid: i32,
    switch: &track::ModeSwitch,
    programs: &Programs,
    catalog: &Catalog,
) -> ModeSwitch {
    let has_copy = catalog.symbols.user.stack_copy(switch.stack_copy).is_some();
    let stack_copy = if has_copy { switch.stack_copy } else { 0 };
    let origin = Origin::from(&track::ModeSwitch { stack_copy, ..*switch });
    let (site, syscall_number) = name(pid, origin, programs, catalog);
    // Without a copy there are the frame pointers that the kernel followed. They skip the caller of
    // a function that has none, so they are listed here and never taken for a call site.
    let is_caller = |&it: &u64| !has_copy && it != 0 && may_be_code(pid, it, catalog);
    let callers = switch.user_stack.into_iter().skip(1).take_while(is_caller);
    let callers = callers.map(|address| programs.describe(pid, address, true, catalog));
    ModeSwitch {
        cpu: switch.cpu,
        at_ns: switch.at_ns,
        reason: switch.reason,
        phase: switch.phase,
        in_band_ns: switch.in_band_ns,
        syscall: site.syscall,
        syscall_number,
        fault_address: switch.fault.map(|(address, _)| format!("{address:#x}")),
        trap: switch.fault.map(|(_, trap)| trap),
        place: site.place.into_iter().chain(site.callers).chain(callers).collect(),
        via: site.via,
    }
}

/// An origin's site, with no count, and the number of its system call.
fn name(
    pid: i32,
    origin: Origin,
    programs: &Programs,
    catalog: &Catalog,
) -> (CallSite, Option<u32>) {
    let Origin { reason, mut syscall, mut is_compat, stack_copy, address } = origin;
    let is_syscall = reason == Reason::Syscall;
    let copy = catalog.symbols.user.stack_copy(stack_copy);
    if let Some((number, is_32_bit)) = copy.and_then(syscall_of) {
        is_compat = is_32_bit && catalog.facts.pages.is_some_and(|it| it.abi.long_size == 8);
        // The core's own calls have numbers that Linux has no name for.
        let is_linux = |&it: &u32| is_syscall && syscall_name(it, is_compat, catalog).is_some();
        syscall = syscall.or(number.filter(is_linux));
    }
    let mut site = match copy {
        Some(copy) => site_of(&programs.unwind(pid, copy, is_syscall, catalog)),
        None if address == 0 => CallSite::default(),
        // Without a stack copy there is nothing to unwind, so no file is asked for.
        None => CallSite { lacking: None, ..site_of(&[programs.locate(pid, address, catalog)]) },
    };
    site.reason = reason;
    site.syscall = syscall.map(|number| {
        syscall_name(number, is_compat, catalog).map_or(number.to_string(), Into::into)
    });
    (site, syscall)
}

/// A thread's call sites, the most frequent first.
pub fn of_thread(pid: i32, book: &Book, programs: &Programs, catalog: &Catalog) -> Vec<CallSite> {
    let mut counts: Vec<_> = book.sites.with(&book.sums.sites).into_iter().collect();
    counts.sort_by_key(|&(it, count)| (Reverse(count), it.stack_copy, it.address, it.syscall));
    // The agent can miss a system call's number, when a context switch on another CPU ends their
    // recording too soon. Another mode switch with the same stack then supplies it.
    let copied = counts.iter().rev().map(|&(it, _)| it).filter(|it| it.stack_copy != 0);
    let syscalls: FxHashMap<_, _> =
        copied.filter_map(|it| Some(((it.stack_copy, it.reason), it.syscall?))).collect();
    let mut sites = BTreeMap::<_, CallSite>::new();
    for (origin, count) in counts {
        let syscall = origin.syscall.or(syscalls.get(&(origin.stack_copy, origin.reason)).copied());
        let (site, _) = name(pid, Origin { syscall, ..origin }, programs, catalog);
        let syscall = site.syscall.clone();
        let known = sites.entry((site.place.clone(), site.reason.name())).or_insert(site);
        if let Some(calls) = syscall.map(|name| known.syscalls.entry(name).or_default()) {
            *calls = calls.saturating_add(count);
        }
        known.count = known.count.saturating_add(count);
    }
    let mut sites: Vec<_> = sites.into_values().collect();
    let lacks_some = |is_counted: fn(&&CallSite) -> bool| {
        let counts = sites.iter().filter(is_counted).map(|it| it.count);
        counts.fold(0, u64::saturating_add) < book.sums.mode_switches
    };
    let (is_cut, has_strays) = (lacks_some(|_| true), lacks_some(|it| it.own_code));
    for site in &mut sites {
        site.at_least = is_cut || site.own_code && has_strays;
        let usual = site.ranked_syscalls().next().map(|(name, _)| name.clone());
        site.syscall = usual;
    }
    sites.sort_by_key(|site| Reverse(site.count));
    sites
}

/// Splits a chain of frames at the first that is the user's own.
fn site_of(frames: &[Located<'_>]) -> CallSite {
    let mut all = Vec::new();
    for frame in frames {
        let places = frame.places();
        if places.is_empty() {
            all.push((frame.offset(), None, is_own(frame, None)));
        }
        let named = places.into_iter().map(|it| (it.to_string(), is_own(frame, Some(&it)), it));
        all.extend(named.map(|(text, is_own, place)| (text, Some(place.function), is_own)));
    }
    let own = all.iter().position(|&(_, _, is_own)| is_own);
    let function = all.get(own.unwrap_or(0)).and_then(|(_, function, _)| function.clone());
    let mut texts = all.into_iter().map(|(text, ..)| text);
    // Without a file the chain ends in it, be that the user's own or a library.
    let last = frames.last().filter(|_| own.is_none() || function.is_none());
    let lacking = last.filter(|it| it.image.files.is_empty() && it.image.refused.is_none());
    CallSite {
        via: texts.by_ref().take(own.unwrap_or(0)).collect(),
        place: texts.next(),
        callers: texts.collect(),
        own_code: own.is_some(),
        function,
        lacking: lacking.and_then(Located::file_name).filter(|name| !name.starts_with('[')),
        ..CallSite::default()
    }
}

/// What keeps mode switches from being traced to their lines, in sentences.
pub fn notes(threads: &[ThreadLatency], programs: &Programs) -> Vec<String> {
    let sites = || threads.iter().flat_map(|thread| &thread.call_sites);
    let mut lacking: Vec<_> = sites().filter_map(|site| site.lacking.as_deref()).collect();
    lacking.sort_unstable();
    lacking.dedup();
    let count = sites().filter(|it| it.lacking.is_some()).map(|it| it.count);
    let mut notes = programs.refusals();
    notes.extend((!lacking.is_empty()).then(|| {
        format!(
            "To find the line behind {}, give {} with `--sysroot DIR` or `--elf FILE`.",
            counted(count.fold(0, u64::saturating_add), "mode switch"),
            some_of(&lacking),
        )
    }));
    notes
}
