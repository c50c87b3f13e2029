//! A made-up Cobalt board: events in a real kernel's formats, written as pages for `--replay`.

use std::collections::HashMap;
use std::fs;

use dovetrace_shared::kernel::{Abi, Format, Place, Record};

use crate::link::rig::Rig;

const HEADER: usize = 16;
const TIME_EXTEND: u32 = 30;
const MISSED_AND_STORED: u64 = 3 << 30;

/// A Cobalt thread.
#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub pid: u64,
    pub name: &'a str,
    pub cpu: u32,
}

enum Entry {
    Event(Vec<u8>),
    Overwritten(u64),
}

/// What the board does.
pub struct Script {
    rig: Rig,
    formats: HashMap<&'static str, String>,
    entries: Vec<(u32, u64, Entry)>,
}

impl Script {
    pub fn new() -> Self {
        Self { rig: Rig::new("preempt.dat"), formats: HashMap::new(), entries: Vec::new() }
    }

    /// An event on a thread's CPU. Text fields get the thread's name, or beside pid 0 the root's.
    pub fn event(&mut self, of: Thread, at_ns: u64, event: &'static str, fields: &[(&str, u64)]) {
        let read = || {
            let system = if event.starts_with("irq") { "irq" } else { "cobalt_core" };
            fs::read_to_string(self.rig.file(&format!("tracefs/events/{system}/{event}/format")))
        };
        let text = self.formats.entry(event).or_insert_with(|| read().unwrap());
        let format = Format::parse(text, Abi::LITTLE_64).unwrap();
        let declared: Vec<_> = format.fields().flatten().collect();
        let end = declared.iter().map(|field| field.field.offset + field.field.size).max();
        let mut bytes = vec![0; end.unwrap().into()];
        let common = [
            ("common_type", format.id.into()),
            ("common_flags", Record::OUT_OF_BAND.into()),
            ("common_pid", of.pid),
        ];
        let given = |name: &str| {
            fields.iter().chain(&common).find(|field| field.0 == name).map(|field| field.1)
        };
        for field in declared {
            let mut value = given(field.name).unwrap_or(0);
            if field.field.place == Place::Dynamic {
                let is_root = given(&field.name.replace("name", "pid")) == Some(0);
                let name = if is_root { "ROOT" } else { of.name };
                value = (name.len() as u64 + 1) << 16 | bytes.len() as u64;
                bytes.extend(name.bytes().chain([0]));
            }
            let size = usize::from(field.field.size);
            bytes[field.field.offset.into()..][..size]
                .copy_from_slice(&value.to_le_bytes()[..size]);
        }
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        self.entries.push((of.cpu, at_ns, Entry::Event(bytes)));
    }

    /// A thread sleeps from 20 µs before `due_ns`, and runs `latency_ns` after it.
    pub fn wakeup(&mut self, thread: Thread, due_ns: u64, latency_ns: u64) {
        let (pid, timer, linux) = (thread.pid, 0x1000 + thread.pid, ("common_pid", 0));
        let (sleeps_ns, runs_ns) = (due_ns - 20_000, due_ns + latency_ns);
        let (absolute, delayed) = (1, 4);
        let suspend = [("pid", pid), ("mask", delayed), ("timeout_mode", absolute)];
        let start = [("timer", timer), ("value", due_ns), ("mode", absolute)];
        let leave =
            [("prev_pid", pid), ("prev_prio", 50), ("prev_state", delayed), ("next_pid", 0)];
        let resume = [linux, ("pid", pid), ("mask", delayed)];
        let arrive = [linux, ("prev_pid", 0), ("next_pid", pid), ("next_prio", 50)];
        self.event(thread, sleeps_ns, "cobalt_thread_suspend", &suspend);
        self.event(thread, sleeps_ns + 100, "cobalt_timer_start", &start);
        self.event(thread, sleeps_ns + 200, "cobalt_switch_context", &leave);
        self.event(thread, runs_ns - 800, "irq_pipeline_entry", &[linux, ("irq", 7)]);
        self.event(thread, runs_ns - 600, "cobalt_timer_expire", &[linux, ("timer", timer)]);
        self.event(thread, runs_ns - 400, "cobalt_thread_resume", &resume);
        self.event(thread, runs_ns - 200, "irq_pipeline_exit", &[linux, ("irq", 7)]);
        self.event(thread, runs_ns, "cobalt_switch_context", &arrive);
    }

    pub fn exit(&mut self, thread: Thread, at_ns: u64) {
        self.event(thread, at_ns, "cobalt_shadow_unmap", &[]);
    }

    /// The kernel overwrote this many of a CPU's events before `at_ns`.
    pub fn overwritten(&mut self, cpu: u32, at_ns: u64, count: u64) {
        self.entries.push((cpu, at_ns, Entry::Overwritten(count)));
    }

    /// Lays it out as the tracefs of a board with this many CPUs, and pages of this size.
    pub fn finish(mut self, cpus: u32, page_size: usize) -> Rig {
        let header_page = self.rig.file("tracefs/events/header_page");
        let text = fs::read_to_string(&header_page).unwrap();
        fs::write(header_page, text.replace("4080", &(page_size - HEADER).to_string())).unwrap();
        fs::remove_dir_all(self.rig.file("tracefs/per_cpu")).unwrap();
        self.entries.sort_by_key(|&(_, at_ns, _)| at_ns);
        for cpu in 0..cpus {
            let own = self.entries.iter().filter(|entry| entry.0 == cpu);
            let folder = self.rig.file(&format!("tracefs/per_cpu/cpu{cpu}"));
            fs::create_dir_all(&folder).unwrap();
            let pages = pages(own.map(|(_, at_ns, entry)| (*at_ns, entry)), page_size);
            fs::write(folder.join("trace_pipe_raw"), pages).unwrap();
        }
        self.rig
    }
}

fn pages<'a>(entries: impl Iterator<Item = (u64, &'a Entry)>, page_size: usize) -> Vec<u8> {
    // Each page's stamp, the count of events lost before it, and its data.
    let mut pages: Vec<(u64, u64, Vec<u8>)> = Vec::new();
    let mut last_ns = 0;
    for (at_ns, entry) in entries {
        let is_full = pages.last().is_none_or(|(.., data)| data.len() + 256 > page_size);
        match entry {
            Entry::Overwritten(count) => pages.push((at_ns, *count, Vec::new())),
            Entry::Event(_) if is_full => pages.push((at_ns, 0, Vec::new())),
            Entry::Event(_) => {}
        }
        let (stamp, _, data) = pages.last_mut().unwrap();
        let delta = at_ns - last_ns.max(*stamp);
        if let Entry::Event(bytes) = entry {
            let words =
                [TIME_EXTEND | (delta as u32) << 5, (delta >> 27) as u32, bytes.len() as u32 / 4];
            data.extend(words.map(u32::to_le_bytes).as_flattened().iter().chain(bytes));
        }
        last_ns = at_ns;
    }
    let laid_out = pages.into_iter().flat_map(|(stamp, lost, data)| {
        let commit = data.len() as u64 | if lost > 0 { MISSED_AND_STORED } else { 0 };
        let [stamp, commit, lost] = [stamp, commit, lost].map(u64::to_le_bytes);
        let mut page = [&stamp[..], &commit, &data, &lost].concat();
        page.resize(page_size, 0);
        page
    });
    laid_out.collect()
}
