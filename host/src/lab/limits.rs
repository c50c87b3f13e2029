//! Fixed limits on threads: what the agent is told of them, and whether a run kept them.

use dovetrace_shared::glob;
use dovetrace_shared::track::{DEFAULT_THRESHOLD_NS, Limit, Rules};

use super::call_sites::forbidden;
use super::file::{LimitTable, Text, WorkloadTable};
use super::{LimitCheck, Outcome, Reason, phase_limits};
use crate::analysis::regression::{
    Digest, Fault, Site, ThreadDigest, is_kernel_thread, without_pids,
};
use crate::board;
use crate::config::nanos;
use crate::text::{counted, micros, some_of};

/// A workload's limits on one board.
#[derive(Clone, Debug)]
pub(super) struct Limits {
    /// Patterns of thread names: the profile's, then ever narrower ones. For each limit the last
    /// that sets it holds.
    tables: Vec<(String, LimitTable)>,
    threshold_ns: u64,
    warm_up_ns: u64,
}

impl Limits {
    pub fn new(
        workload: &WorkloadTable,
        mut own: Vec<(Text, LimitTable)>,
        profile: board::Limits,
    ) -> Self {
        let (max, deadline) = (profile.max, profile.deadline);
        let shared = ("*".into(), LimitTable { max, deadline, ..LimitTable::default() });
        let literal = |pattern: &str| pattern.chars().filter(|c| !"*?".contains(*c)).count();
        own.sort_by_key(|(it, _)| (!it.get_ref().contains(['*', '?']), literal(it.get_ref())));
        let own = own.into_iter().map(|(pattern, table)| (pattern.into_inner(), table));
        let threshold = workload.threshold.or(profile.threshold);
        Self {
            tables: [shared].into_iter().chain(own).collect(),
            threshold_ns: threshold.map_or(DEFAULT_THRESHOLD_NS, nanos),
            warm_up_ns: workload.warm_up.as_ref().map_or(0, |time| nanos(time.get_ref().0)),
        }
    }

    /// What the agent counts as late. A wake-up over its maximum always is, so it has a culprit.
    pub fn rules(&self) -> Rules {
        let limit = |pick: &dyn Fn(&LimitTable) -> Option<u64>| {
            let named = self.tables[1..].iter();
            let named =
                named.filter_map(|(name, table)| Some((name.as_str().into(), pick(table)?)));
            Limit { all_ns: pick(&self.tables[0].1), named_ns: named.collect() }
        };
        let mut threshold = limit(&|table| Some(nanos(table.max?).min(self.threshold_ns)));
        threshold.all_ns.get_or_insert(self.threshold_ns);
        let deadline = limit(&|table| table.deadline.map(nanos));
        Rules { threshold, deadline, warm_up_ns: self.warm_up_ns }
    }

    /// Whether a thread has limits by its name, and not as one of all.
    pub fn names(&self, name: &str) -> bool {
        self.tables.iter().any(|(pattern, _)| pattern != "*" && applies(pattern, name))
    }

    /// Checks each limit on each thread, and gives the reasons against a pass. `renamed` has
    /// threads' figures under their earlier names, each with the final name; of those, only the
    /// `chosen` names count, if there are any.
    pub fn check<'a>(
        &self,
        digest: &Digest,
        renamed: impl Iterator<Item = (ThreadDigest, &'a str)>,
        chosen: &[String],
    ) -> (Vec<LimitCheck>, Vec<Reason>) {
        let (mut checks, mut reasons) = (Vec::new(), Vec::new());
        for (name, thread) in digest.by_name().into_iter().filter(|(_, it)| it.is_at_work()) {
            let mut own = self.check_thread(&name, &thread);
            let breaches = own.iter().filter(|check| check.verdict == Outcome::Fail);
            reasons.extend(breaches.map(|check| (Outcome::Fail, self.breach(check, &thread))));
            if own.iter().any(|check| check.verdict == Outcome::NoVerdict) {
                let hidden = counted(thread.hidden, "wake-up");
                let doubt = format!("{name}: {hidden} may lie in lost events, and break a limit");
                reasons.push((Outcome::NoVerdict, doubt));
            }
            // Limits given for all threads are not meant for a main thread that only starts the
            // others and waits.
            let is_meant =
                thread.wakeups > 1 || thread.polling.is_some() || self.names(&thread.name);
            own.retain_mut(|check| {
                let why = blindness(fault_of(check), &thread, digest)
                    .or_else(|| self.strays(check, &thread));
                let Some(why) = why.filter(|_| check.verdict != Outcome::Fail) else { return true };
                let reason = (Outcome::NoVerdict, format!("{name} has limits, but {why}"));
                reasons.extend((is_meant && !reasons.contains(&reason)).then_some(reason));
                check.verdict = Outcome::NoVerdict;
                is_meant
            });
            checks.extend(own);
        }
        let (final_checks, mut failed_names) = (checks.len(), Vec::new());
        let is_chosen = |it: &ThreadDigest| {
            chosen.is_empty() || chosen.iter().any(|name| applies(name, &it.name))
        };
        for (thread, last_name) in renamed.filter(|(it, _)| is_chosen(it)) {
            let names = [without_pids(last_name, thread.pid), last_name.into()];
            for check in self.check_thread(&without_pids(&thread.name, thread.pid), &thread) {
                let is_same = |it: &LimitCheck| {
                    names.contains(&it.thread)
                        && it.what == check.what
                        && it.verdict == Outcome::Fail
                };
                if check.verdict == Outcome::Fail && !checks[..final_checks].iter().any(is_same) {
                    let facts = self.breach(&check, &thread);
                    reasons.push((
                        Outcome::Fail,
                        format!("{facts}, before it was renamed {last_name}"),
                    ));
                    failed_names.push(thread.name.clone());
                    checks.push(check);
                }
            }
        }
        let unbroken = self.tables[1..]
            .iter()
            .filter(|(pattern, _)| !failed_names.iter().any(|name| applies(pattern, name)));
        for (pattern, _) in unbroken {
            if !digest.threads.iter().any(|it| it.is_at_work() && applies(pattern, &it.name)) {
                let why = format!("{pattern} has limits, but no thread of that name woke up");
                reasons.push((Outcome::NoVerdict, why));
            }
        }
        let (of_phases, breaches) = phase_limits::check(&self.tables, digest);
        ([checks, of_phases].concat(), [reasons, breaches].concat())
    }

    fn check_thread(&self, name: &str, thread: &ThreadDigest) -> Vec<LimitCheck> {
        let tables = self.tables.iter().rev().filter(|(it, _)| applies(it, &thread.name));
        let last = |pick: fn(&LimitTable) -> Option<i64>| tables.clone().find_map(|it| pick(&it.1));
        let misses = |it: &LimitTable| it.deadline.map(|_| it.deadline_misses.unwrap_or(0).into());
        let totals = thread.totals;
        // For a thread that never sleeps, a preemption is what a late wake-up is to others.
        let max_ns =
            thread.polling.iter().map(|it| it.longest_ns).fold(thread.latency_ns.max, i64::max);
        let allowed = self.allowed_sites(thread);
        let switches = allowed.map_or(totals.mode_switches, |allowed| {
            forbidden(allowed, thread).map(|site| site.count).fold(0, u64::saturating_add)
        });
        let limits = [
            (Fault::Late, last(|it| Some(nanos(it.max?) as i64)), max_ns),
            (Fault::DeadlineMiss, last(misses), totals.deadline_misses as i64),
            (Fault::Overrun, last(|it| it.overruns.map(Into::into)), totals.overruns as i64),
            (
                Fault::ModeSwitch,
                last(|it| it.mode_switches.map(Into::into)).or(allowed.map(|_| 0)),
                switches as i64,
            ),
        ];
        let check = |(what, limit, measured): (Fault, Option<i64>, i64)| {
            let room = if what == Fault::Late { 0 } else { limit?.abs_diff(measured) };
            let verdict = match measured > limit? {
                true => Outcome::Fail,
                false if thread.hidden > room => Outcome::NoVerdict,
                false => Outcome::Pass,
            };
            Some(LimitCheck {
                thread: name.into(),
                what: Some(what),
                phase: None,
                limit: limit?,
                measured,
                verdict,
            })
        };
        limits.into_iter().filter_map(check).collect()
    }

    /// Patterns for the call sites whose mode switches do not count, if a thread has any.
    fn allowed_sites(&self, thread: &ThreadDigest) -> Option<&[String]> {
        let tables = self.tables.iter().rev().filter(|(it, _)| applies(it, &thread.name));
        tables.map(|(_, table)| table.call_sites.as_slice()).find(|sites| !sites.is_empty())
    }

    /// Says so if mode switches with no known call site could break a limit.
    fn strays(&self, check: &LimitCheck, thread: &ThreadDigest) -> Option<String> {
        self.allowed_sites(thread).filter(|_| check.what == Some(Fault::ModeSwitch))?;
        let count = thread.unplaced_switches();
        (count > check.limit.abs_diff(check.measured)).then(|| {
            format!(
                "no call site is known for {}: see `elf` and `sysroot`",
                counted(count, "mode switch")
            )
        })
    }

    /// A broken limit, with the call sites that are not allowed, or else the worst case's account.
    fn breach(&self, check: &LimitCheck, thread: &ThreadDigest) -> String {
        match self.allowed_sites(thread).filter(|_| check.what == Some(Fault::ModeSwitch)) {
            Some(allowed) => {
                let sites: Vec<_> = forbidden(allowed, thread).map(Site::account).collect();
                format!("{}, outside its `call_sites`: {}", excess(check), some_of(&sites))
            }
            None => thread.explain(fault_of(check), excess(check)),
        }
    }
}

/// Why a run could not have shown that a thread broke a limit, if so.
fn blindness(what: Fault, thread: &ThreadDigest, run: &Digest) -> Option<String> {
    match what {
        Fault::Late if thread.wakeups == 0 && thread.polling.is_none() => {
            Some("it never woke up".into())
        }
        Fault::DeadlineMiss | Fault::Overrun if thread.response_ns.is_none() => {
            Some("it has no cycle that could be too long".into())
        }
        Fault::ModeSwitch => run
            .unrecorded_mode_switch_event()
            .map(|event| format!("`events` leaves out {event}, so no mode switch is seen")),
        _ => None,
    }
}

/// `*` means the workload's threads. The kernel's own have limits only by their names.
pub(super) fn applies(pattern: &str, name: &str) -> bool {
    glob::matches(pattern.as_bytes(), name.as_bytes())
        && (pattern != "*" || !is_kernel_thread(name))
}

fn fault_of(check: &LimitCheck) -> Fault {
    check.what.expect("`check_thread` checks no phases")
}

/// By how much a limit was broken.
fn excess(check: &LimitCheck) -> String {
    let LimitCheck { thread: name, limit, measured, .. } = check;
    let fault = fault_of(check);
    let (measured, limit) = match fault {
        Fault::Late => (format!("a latency of {} µs", micros(*measured)), micros(*limit) + " µs"),
        _ => (counted(measured.unsigned_abs(), fault.noun()), limit.to_string()),
    };
    format!("{name}: {measured}, over the limit of {limit}")
}
