//! Keeps the agent off the real-time CPUs.

use std::sync::Mutex;

use dovetrace_shared::cores;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::file::Folder;
use super::text::{leading_number, number};

/// Reads a list such as `1,4-7`.
pub fn parse_list(text: &str) -> Option<CpuSet> {
    let mut set = CpuSet::new();
    for range in text.trim_ascii().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (number(first)?, number(last)?);
        (first <= last).then_some(())?;
        (first..=last).try_for_each(|cpu| set.set(cpu.try_into().unwrap_or(usize::MAX))).ok()?;
    }
    Some(set)
}

fn parse_mask(text: &str) -> Option<CpuSet> {
    let (mask, _) = leading_number(text.as_bytes(), 16);
    let mut set = CpuSet::new();
    (0..64).filter(|cpu| mask >> cpu & 1 != 0).try_for_each(|cpu| set.set(cpu)).ok()?;
    Some(set)
}

/// The CPUs in a set.
pub fn members(set: &CpuSet) -> impl Iterator<Item = usize> + '_ {
    (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true))
}

/// The CPUs that the agent may run on.
pub fn allowed() -> CpuSet {
    sched_getaffinity(Pid::from_raw(0)).unwrap_or_default()
}

/// Takes `avoided` out of `set`, unless that leaves no CPU.
fn leave(set: &mut CpuSet, avoided: &CpuSet) {
    let mut rest = *set;
    members(avoided).for_each(|cpu| _ = rest.unset(cpu));
    if members(&rest).next().is_some() {
        *set = rest;
    }
}

/// Of the CPUs that the agent was started on, leaves those that the user named, and then those
/// that the kernel or its out-of-band core has set apart.
pub fn leave_real_time(named: Option<&CpuSet>) {
    static AT_START: Mutex<Option<CpuSet>> = Mutex::new(None);
    let Ok(mut set) = AT_START.lock().map(|mut set| *set.get_or_insert_with(allowed)) else {
        return;
    };
    named.inspect(|named| leave(&mut set, named));
    let mut text = [0; 1024];
    let lists = ["/sys/devices/system/cpu/isolated", "/sys/devices/system/cpu/nohz_full"];
    let of_cores = cores::files().map(|files| (files.cpus, files.cpus_are_a_mask));
    for (path, is_mask) in lists.into_iter().map(|path| (path, false)).chain(of_cores) {
        let parse = if is_mask { parse_mask } else { parse_list };
        let apart = Folder::CURRENT.text(format_args!("{path}"), &mut text).and_then(parse);
        apart.inspect(|apart| leave(&mut set, apart));
    }
    let _ = sched_setaffinity(Pid::from_raw(0), &set);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_masks_name_their_cpus() {
        let cpus = |set: Option<CpuSet>| set.map(|set| members(&set).collect::<Vec<_>>());
        assert_eq!(cpus(parse_list("1,4-6\n")), Some(vec![1, 4, 5, 6]));
        assert_eq!(cpus(parse_mask("0000000a\n")), Some(vec![1, 3]));
        for bad in ["", "(null)", "3-1", "0-99999"] {
            assert_eq!(cpus(parse_list(bad)), None, "{bad}");
        }
    }
}
