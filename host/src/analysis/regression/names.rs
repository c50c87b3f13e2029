//! Which names stand for the same thread in different runs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use dovetrace_shared::glob;
use regex::{Captures, Regex};

use super::{Digest, ThreadDigest};

/// A process starts its threads at once, so its pid lies at most this far below theirs.
const PID_REACH: i64 = 64;
/// Numbers from here up are taken for pids wherever they lie.
const LIKELY_PID: i64 = 100;

/// `name` with `*` for each number in it that may be a pid: `sampling-1732` gives `sampling-*`.
/// `pid` is the thread's own, or 0.
pub fn without_pids(name: &str, pid: i32) -> String {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b0x[0-9a-f]+|[0-9]+").expect("a valid pattern"));
    let replace = |found: &Captures<'_>| {
        let near = i64::from(pid) - PID_REACH..=i64::from(pid);
        let is_pid = |number| number >= LIKELY_PID || number >= 10 && near.contains(&number);
        let whole = found[0].len() == name.len();
        if !whole && found[0].parse().is_ok_and(is_pid) { "*".into() } else { found[0].to_owned() }
    };
    NUMBER.replace_all(name, replace).into_owned()
}

impl Digest {
    /// Its threads by a name that holds from night to night: without pids, unless that would make
    /// two names one. Threads of one name are pooled.
    pub(crate) fn by_name(&self) -> BTreeMap<String, ThreadDigest> {
        let mut stems = BTreeMap::<String, BTreeMap<&str, Vec<&ThreadDigest>>>::new();
        for thread in &self.threads {
            let names = stems.entry(without_pids(&thread.name, thread.pid)).or_default();
            names.entry(&thread.name).or_default().push(thread);
        }
        let mut threads = BTreeMap::new();
        for (stem, names) in &stems {
            for (&name, same) in names {
                let name = if names.len() == 1 { stem } else { name };
                threads.extend(ThreadDigest::pooled(same.clone()).map(|it| (name.to_owned(), it)));
            }
        }
        threads
    }
}

impl ThreadDigest {
    /// Whether `pattern` matches its name or is its pid.
    pub(super) fn goes_by(&self, pattern: &str) -> bool {
        glob::matches(pattern.as_bytes(), self.name.as_bytes()) || pattern.parse() == Ok(self.pid)
    }
}

/// For each name, the threads that go by it in each of `runs`; only those of `patterns`, if there
/// are any. A name that every run has is kept whole, so that `axis-100` and `axis-200` stay apart.
/// The others lose their pids.
pub(super) fn matched<'a>(
    runs: &[&'a Digest],
    patterns: &[String],
) -> BTreeMap<String, Vec<Vec<&'a ThreadDigest>>> {
    let chosen =
        |it: &&ThreadDigest| patterns.is_empty() || patterns.iter().any(|name| it.goes_by(name));
    let mut runs_with = BTreeMap::<&str, Vec<usize>>::new();
    for (index, run) in runs.iter().enumerate() {
        for thread in &run.threads {
            let indices = runs_with.entry(&thread.name).or_default();
            indices.extend((indices.last() != Some(&index)).then_some(index));
        }
    }
    let mut groups = BTreeMap::<String, Vec<Vec<&ThreadDigest>>>::new();
    for (index, run) in runs.iter().enumerate() {
        for thread in run.threads.iter().filter(chosen) {
            let everywhere = runs_with[thread.name.as_str()].len() == runs.len();
            let name = if everywhere {
                thread.name.clone()
            } else {
                without_pids(&thread.name, thread.pid)
            };
            groups.entry(name).or_insert_with(|| vec![Vec::new(); runs.len()])[index].push(thread);
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_be_a_pid_is_ignored() {
        for (name, pid, expected) in [
            ("sampling-1732", 1734, "sampling-*"),
            ("sampling-87", 89, "sampling-*"),
            ("task[4021]-2", 9000, "task[*]-2"),
            ("axis-2", 40, "axis-2"),
            ("axis-12", 900, "axis-12"),
            ("4355", 0, "4355"),
            ("0xffffffff81cb9360", 0, "0xffffffff81cb9360"),
        ] {
            assert_eq!(without_pids(name, pid), expected);
        }
    }
}
