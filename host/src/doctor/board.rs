//! The facts and files that an agent sent, read as the checks need them.

use std::collections::BTreeSet;
use std::io::Read;

use dovetrace_shared::cores;
use dovetrace_shared::wire::facts;

use crate::cores::{DESCRIPTIONS, Description};
use crate::stream::{Facts, MAX_CPUS};

/// The longest kernel configuration, unpacked. Debian's has 270 kB.
const MAX_CONFIG: u64 = 4 << 20;

pub type Cpus = BTreeSet<u32>;

pub struct Board<'a> {
    pub facts: &'a Facts,
    /// The online CPUs, or all possible ones if sysfs does not tell.
    pub online: Cpus,
    /// The CPUs that run real-time threads: those named, else the isolated ones, else the core's if
    /// it leaves some out. Empty if nothing tells.
    pub real_time: Cpus,
    config: Option<String>,
}

impl<'a> Board<'a> {
    pub fn new(facts: &'a Facts, real_time_cpus: &str) -> Self {
        let mut board =
            Self { facts, online: Cpus::new(), real_time: Cpus::new(), config: config(facts) };
        let online = board.file("/sys/devices/system/cpu/online").map(cpu_list);
        board.online =
            online.filter(|cpus| !cpus.is_empty()).unwrap_or_else(|| (0..facts.cpus).collect());
        let named = [real_time_cpus, board.fact(facts::REAL_TIME_CPUS).unwrap_or_default()];
        let cores = board.core_cpus().filter(|cpus| *cpus != board.online);
        let mut lists = named.map(cpu_list).into_iter().chain(board.isolated()).chain(cores);
        board.real_time = lists.find(|cpus| !cpus.is_empty()).unwrap_or_default();
        board
    }

    pub fn isolated(&self) -> Option<Cpus> {
        self.file("/sys/devices/system/cpu/isolated").map(|list| &cpu_list(list) & &self.online)
    }

    /// The out-of-band core that the kernel has, whether it has started or not.
    pub fn core(&self) -> Option<&'static Description> {
        let is_built = |it: &&Description| self.has_option(it.option) == Some(true);
        self.facts
            .core()
            .and_then(Description::of)
            .or_else(|| DESCRIPTIONS.into_iter().find(is_built))
    }

    /// The CPUs that the core runs threads on. A mask is one word long: further ones count as in.
    pub fn core_cpus(&self) -> Option<Cpus> {
        let (files, text) = cores::files().find_map(|it| Some((it, self.file(it.cpus)?)))?;
        if !files.cpus_are_a_mask {
            return Some(&cpu_list(text) & &self.online);
        }
        let mask = u64::from_str_radix(text, 16).ok()?;
        let is_in = |cpu: &u32| mask.checked_shr(*cpu).is_none_or(|bits| bits & 1 == 1);
        Some(self.online.iter().copied().filter(is_in).collect())
    }

    /// The first two numbers of the kernel's release.
    pub fn release(&self) -> Option<(u32, u32)> {
        let mut numbers = self.facts.kernel.as_ref()?.split(|c: char| !c.is_ascii_digit());
        numbers.next()?.parse().ok().zip(numbers.next()?.parse().ok())
    }

    pub fn fact(&self, key: &str) -> Option<&'a str> {
        self.facts.other.get(key).map(String::as_str)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.fact(key)?.parse().ok()
    }

    pub fn event_cost_ns(&self) -> Option<u64> {
        self.number(facts::EVENT_COST_NS)
    }

    pub fn file(&self, path: &str) -> Option<&'a str> {
        str::from_utf8(self.facts.files.get(path)?).ok().map(str::trim)
    }

    /// The numbers that stand between `before` and `after` in the paths of files.
    pub fn numbered(&self, before: &str, after: &str) -> BTreeSet<u32> {
        let number = |path: &String| path.strip_prefix(before)?.strip_suffix(after)?.parse().ok();
        self.facts.files.keys().filter_map(number).collect()
    }

    /// Whether the kernel was built with an option, if its configuration is known.
    pub fn has_option(&self, name: &str) -> Option<bool> {
        let line = format!("CONFIG_{name}=y");
        Some(self.config.as_ref()?.lines().any(|found| found == line))
    }

    /// Whether the kernel's command line has this word.
    pub fn has_parameter(&self, word: &str) -> bool {
        self.facts
            .cmdline
            .iter()
            .flat_map(|line| line.split_whitespace())
            .any(|found| found == word)
    }

    /// The real-time CPUs, or all if none are known.
    pub fn critical_cpus(&self) -> Cpus {
        if self.real_time.is_empty() { self.online.clone() } else { self.real_time.clone() }
    }
}

fn config(known: &Facts) -> Option<String> {
    let Some(packed) = known.files.get("/proc/config.gz") else {
        return known
            .files
            .get(facts::BOOT_CONFIG)
            .map(|text| String::from_utf8_lossy(text).into());
    };
    let mut text = String::new();
    flate2::read::GzDecoder::new(&packed[..]).take(MAX_CONFIG).read_to_string(&mut text).ok()?;
    Some(text)
}

/// The CPUs in a list such as `1,4-7`.
pub fn cpu_list(text: &str) -> Cpus {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse().ok()?..=last.trim().parse::<u32>().ok()?.min(MAX_CPUS))
    };
    text.split(',').take(MAX_CPUS as usize).filter_map(range).flatten().collect()
}

/// CPUs as the kernel takes them: `1,2`.
pub fn listed(cpus: &Cpus) -> String {
    cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}
