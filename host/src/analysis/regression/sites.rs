//! Which functions switch mode that did not in the base.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{ThreadDigest, Verdict};
use crate::analysis::timing::{CallSite, Word};
use crate::text::{counted, some_of};

/// A thread's mode switches from one line of its own code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub function: String,
    /// The function with its file and line.
    pub place: String,
    pub reason: String,
    pub syscall: Option<String>,
    pub count: u64,
}

impl Site {
    /// `None` unless its function is known: an address means nothing in another build.
    pub fn of(site: &CallSite) -> Option<Self> {
        Some(Self {
            function: site.function.clone().filter(|_| site.own_code)?,
            place: site.place.clone()?,
            reason: site.reason.name().into(),
            syscall: site.syscall.clone(),
            count: site.count,
        })
    }

    /// What identifies it across builds. The line is left out since lines move, and the system call
    /// since one `malloc` can make several kinds.
    fn key(&self) -> (&str, &str) {
        (&self.function, &self.reason)
    }

    /// Its count, its place and its cause.
    pub fn account(&self) -> String {
        let call = self.syscall.as_ref().map(|call| format!(" {call}")).unwrap_or_default();
        let switches = counted(self.count, "mode switch");
        format!("{switches} in {} ({}{call})", self.place, self.reason)
    }
}

impl ThreadDigest {
    /// Its mode switches that were not traced to a function of its own.
    pub(crate) fn unplaced_switches(&self) -> u64 {
        let placed = self.call_sites.iter().map(|site| site.count).fold(0, u64::saturating_add);
        self.totals.mode_switches.saturating_sub(placed)
    }
}

/// Sentences on the call sites that are new, and on those that are gone. Against a base with no
/// known call site, only the count of mode switches is judged, and not here.
pub(super) fn changes(base: &[ThreadDigest], new: &ThreadDigest) -> Vec<(Verdict, String)> {
    let before: BTreeSet<_> = base.iter().flat_map(|run| &run.call_sites).map(Site::key).collect();
    let now: BTreeSet<_> = new.call_sites.iter().map(Site::key).collect();
    let mut reasons = Vec::new();
    let added = new.call_sites.iter().filter(|site| !before.contains(&site.key()));
    let added: Vec<_> = added.map(Site::account).collect();
    if !added.is_empty() && !before.is_empty() {
        let sites = some_of(&added);
        reasons.push(match base.iter().all(|run| run.unplaced_switches() == 0) {
            true => (Verdict::Regression, format!("{sites}, where the base had none")),
            false => {
                (Verdict::Pass, format!("{sites} may be new: not all of the base's have a place"))
            }
        });
    }
    let mut gone: Vec<_> = before.difference(&now).map(|&(function, _)| function).collect();
    gone.retain(|function| now.iter().all(|(still, _)| still != function));
    gone.dedup();
    if !gone.is_empty() && new.unplaced_switches() == 0 {
        reasons.push((Verdict::Pass, format!("no more mode switches in {}", some_of(&gone))));
    }
    reasons
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(sites: &[(&str, u32)], unplaced: u64) -> ThreadDigest {
        let site = |&(function, line): &(&str, u32)| Site {
            function: function.into(),
            place: format!("{function} at axis.c:{line}"),
            reason: "syscall".into(),
            syscall: Some("write".into()),
            count: 5,
        };
        let mut run =
            ThreadDigest { call_sites: sites.iter().map(site).collect(), ..Default::default() };
        run.totals.mode_switches = 5 * sites.len() as u64 + unplaced;
        run
    }

    #[test]
    fn only_a_function_that_surely_did_not_switch_before_is_a_regression() {
        let base = [run(&[("log", 4)], 0)];
        assert_eq!(changes(&base, &run(&[("log", 9)], 0)), []);
        let moved = run(&[("plan", 5)], 0);
        let new = "5 mode switches in plan at axis.c:5 (syscall write), where the base had none";
        let gone = "no more mode switches in log";
        let expected = [(Verdict::Regression, new.into()), (Verdict::Pass, gone.into())];
        assert_eq!(changes(&base, &moved), expected);
        assert_eq!(changes(&[run(&[("log", 4)], 1)], &moved)[0].0, Verdict::Pass);
        assert_eq!(changes(&[run(&[], 5)], &moved), []);
        assert_eq!(changes(&base, &run(&[], 5)), []);
    }
}
