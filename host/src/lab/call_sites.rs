//! The call sites at which a lab allows a thread to switch mode.

use dovetrace_shared::glob;

use crate::analysis::regression::{Site, ThreadDigest};

/// Whether a pattern fits a site's function, or the end of its file's path with or without the line.
fn fits(pattern: &str, site: &Site) -> bool {
    let matches = |name: &str| glob::matches(pattern.as_bytes(), name.as_bytes());
    let line = site.place.strip_prefix(&site.function).and_then(|it| it.strip_prefix(" at "));
    let file = line.and_then(|line| line.rsplit_once(':')).map(|(file, _)| file);
    let ends_so = |path: &str| {
        matches(path) || path.match_indices('/').any(|(at, _)| matches(&path[at + 1..]))
    };
    matches(&site.function) || line.into_iter().chain(file).any(ends_so)
}

/// A thread's call sites that none of the patterns allows.
pub(super) fn forbidden<'a>(
    allowed: &'a [String],
    thread: &'a ThreadDigest,
) -> impl Iterator<Item = &'a Site> {
    thread.call_sites.iter().filter(|site| !allowed.iter().any(|pattern| fits(pattern, site)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::regression::Digest;
    use crate::lab::Outcome;
    use crate::lab::file::{WorkloadTable, in_order};
    use crate::lab::limits::Limits;

    #[test]
    fn a_switch_elsewhere_fails_and_one_with_no_site_gives_no_verdict() {
        let text = "duration = '1s'\nlimits.servo.call_sites = 'log'";
        let table: WorkloadTable = toml::from_str(text).unwrap();
        let limits = Limits::new(&table, in_order(table.limits.clone()), Default::default());
        let judged = |functions: &[&str], total| {
            let site = |&name: &&str| {
                let (function, place, reason) = (name.into(), name.into(), "fault".into());
                Site { function, place, reason, syscall: None, count: 2 }
            };
            let (name, call_sites) = ("servo".into(), functions.iter().map(site).collect());
            let mut servo = ThreadDigest { name, call_sites, ..ThreadDigest::default() };
            servo.totals.mode_switches = total;
            let run = Digest { threads: vec![servo], ..Digest::default() };
            let (checks, reasons) = limits.check(&run, [].into_iter(), &[]);
            (checks[0].verdict, reasons.into_iter().map(|(_, why)| why).collect::<String>())
        };
        assert_eq!(judged(&["log"], 2), (Outcome::Pass, String::new()));
        let (outcome, why) = judged(&["log", "plan"], 5);
        assert!(
            outcome == Outcome::Fail && why.ends_with("2 mode switches in plan (fault)"),
            "{why}"
        );
        let (outcome, why) = judged(&["log"], 3);
        assert!(outcome == Outcome::NoVerdict && why.contains("known for 1 mode switch:"), "{why}");
    }

    #[test]
    fn a_site_is_allowed_by_its_function_its_file_or_its_line() {
        let (function, place) = ("Log::put".into(), "Log::put at /src/io/log.cc:41".into());
        let site = Site { function, place, ..Site::default() };
        for pattern in ["Log::put", "Log::*", "log.cc", "io/*.cc", "log.cc:41", "/src/io/*"] {
            assert!(fits(pattern, &site), "{pattern}");
        }
        for pattern in ["put", "g.cc", "log.cc:4", "io", ""] {
            assert!(!fits(pattern, &site), "{pattern}");
        }
    }
}
