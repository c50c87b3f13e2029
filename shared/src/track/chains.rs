//! Chains of threads that wake each other in turn: what a user names, what the tracker reports of
//! each input's way through one, and the sums of that.

use super::findings::{Part, Release};
use super::{Name, Spread};
use crate::glob;

/// The most threads in one chain.
pub const MAX_STAGES: usize = 8;
/// How many chains can be named.
pub const MAX_NAMED_CHAINS: usize = 8;
/// A chain that nobody has named is reported once this many inputs have gone into it.
const STEADY_INPUTS: u64 = 10;

/// A chain that the user has named.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChainRule {
    /// Patterns for its threads, in order. Threads between the first and the last may be left out.
    pub threads: heapless::Vec<Name, MAX_STAGES>,
    /// A longer end-to-end time misses its deadline.
    pub deadline_ns: Option<u64>,
}

/// The named chains. Their numbers count from 1.
pub type ChainRules = heapless::Vec<ChainRule, MAX_NAMED_CHAINS>;

impl ChainRule {
    /// From patterns between commas, unless one is empty or too long, or they are too few or many.
    pub fn new(threads: &str, deadline_ns: Option<u64>) -> Option<Self> {
        let mut rule = Self { deadline_ns, ..Self::default() };
        for name in threads.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
            (1..=Name::MAX_LEN).contains(&name.len()).then_some(())?;
            rule.threads.push(Name::new(name)).ok()?;
        }
        (rule.threads.len() > 1).then_some(rule)
    }

    /// The index in `names` of the rule's first thread, if the rule matches and ends at the last
    /// name.
    pub fn start_in<'a, I>(&self, names: I) -> Option<usize>
    where
        I: DoubleEndedIterator<Item = &'a Name> + ExactSizeIterator,
    {
        let fits = |pattern: &Name, name: &Name| glob::matches(pattern.as_bytes(), name.as_bytes());
        let (mut names, mut patterns) = (names.enumerate().rev(), self.threads.iter().rev());
        let (end, last) = names.next()?;
        fits(patterns.next()?, last).then_some(())?;
        patterns.try_fold(end, |_, pattern| Some(names.find(|it| fits(pattern, it.1))?.0))
    }
}

/// One thread's share of an end-to-end time: from its due instant until it woke the next thread, or
/// for the last until the end of its cycle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stage {
    /// Its thread id.
    pub pid: i32,
    /// Its name.
    pub name: Name,
    /// Where it began to run.
    pub cpu: u32,
    /// How long it took. Only the first can be negative, if its timer fired early.
    pub ns: i64,
    /// How long it usually takes, once that is known.
    pub usual_ns: Option<i64>,
    /// The part of its cycle that is furthest over its usual length.
    pub part: Part,
}

/// One input's way through a chain.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChainCycle {
    /// The number of the rule that names the chain, or 0.
    pub rule: u8,
    /// When the first thread was due.
    pub due_ns: u64,
    /// Whether that was inferred.
    pub estimated: bool,
    /// What released that thread.
    pub release: Release,
    /// Its threads, whose times add up to the end-to-end time.
    pub stages: heapless::Vec<Stage, MAX_STAGES>,
    /// 0 if its times are exact. Otherwise inputs were queued and cannot be matched to outputs, and
    /// this is how many the report covers. Its times are then valid only if it missed the deadline,
    /// as lower bounds.
    pub unmeasured: u32,
    /// Whether it took longer than the rule allows.
    pub missed_deadline: bool,
}

impl ChainCycle {
    /// From the first thread's due instant to the end of the last one's cycle.
    pub fn end_to_end_ns(&self) -> i64 {
        self.stages.iter().fold(0, |sum, stage| sum.saturating_add(stage.ns))
    }

    /// Whether its times are exact, or are lower bounds that miss the deadline.
    pub fn has_times(&self) -> bool {
        self.unmeasured == 0 || self.missed_deadline
    }
}

/// One stage's times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StageSums {
    /// Its thread's name.
    pub name: Name,
    /// Its shares of the end-to-end times that were measured.
    pub time: Spread,
}

/// Everything counted about the chains whose threads have the same names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChainSums {
    /// Tells it from a watch's other chains.
    pub id: u32,
    /// The number of the rule that names it, or 0.
    pub rule: u8,
    /// That rule's deadline.
    pub deadline_ns: Option<u64>,
    /// What last released its first thread.
    pub release: Release,
    /// Its threads.
    pub stages: heapless::Vec<StageSums, MAX_STAGES>,
    /// The end-to-end times that were measured.
    pub end_to_end: Spread,
    /// The inputs whose times were not.
    pub unmeasured: u64,
    /// Inputs of either kind that missed the deadline.
    pub deadline_misses: u64,
    /// When its latest input was due.
    pub last_ns: u64,
    /// The longest time from one input to the next.
    pub longest_pause_ns: u64,
}

impl ChainSums {
    fn new(rule: u8, rules: &[ChainRule], names: &mut dyn Iterator<Item = &Name>) -> Self {
        let named = rules.get(usize::from(rule).wrapping_sub(1));
        let deadline_ns = named.and_then(|rule| rule.deadline_ns);
        let mut sums = Self { rule, deadline_ns, ..Self::default() };
        names.for_each(|&name| _ = sums.stages.push(StageSums { name, time: Spread::default() }));
        sums
    }

    /// Empty sums for each rule, so that a rule that never matches is reported too.
    pub fn of_rules(rules: &[ChainRule]) -> impl Iterator<Item = Self> {
        (1..).zip(rules).map(|(number, rule)| Self::new(number, rules, &mut rule.threads.iter()))
    }

    /// Empty sums for a cycle's chain.
    pub fn of_cycle(cycle: &ChainCycle, rules: &[ChainRule]) -> Self {
        Self::new(cycle.rule, rules, &mut cycle.stages.iter().map(|stage| &stage.name))
    }

    /// Whether a cycle is one of this chain's.
    pub fn takes(&self, cycle: &ChainCycle) -> bool {
        let names = self.stages.iter().map(|stage| &stage.name);
        self.rule == cycle.rule && names.eq(cycle.stages.iter().map(|stage| &stage.name))
    }

    /// How many inputs it has counted, measured or not.
    pub fn inputs(&self) -> u64 {
        self.end_to_end.count.saturating_add(self.unmeasured)
    }

    /// Whether to report it: it is named, or has run too often to be part of an application's
    /// start-up.
    pub fn is_of_note(&self) -> bool {
        self.rule > 0 || self.inputs() >= STEADY_INPUTS
    }

    /// Counts one of its cycles.
    pub fn count(&mut self, cycle: &ChainCycle) {
        if self.inputs() > 0 {
            let pause_ns = cycle.due_ns.saturating_sub(self.last_ns);
            self.longest_pause_ns = self.longest_pause_ns.max(pause_ns);
        }
        (self.release, self.last_ns) = (cycle.release, self.last_ns.max(cycle.due_ns));
        self.unmeasured += u64::from(cycle.unmeasured);
        self.deadline_misses += u64::from(cycle.missed_deadline);
        if cycle.unmeasured == 0 {
            self.end_to_end.add(cycle.end_to_end_ns());
            self.stages.iter_mut().zip(&cycle.stages).for_each(|(sums, it)| sums.time.add(it.ns));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_names_the_ends_of_a_chain_and_any_threads_between_them() {
        let names = ["irq/9", "sensor", "filter", "axis-1"].map(Name::from);
        let start = |rule| ChainRule::new(rule, None).unwrap().start_in(names.iter());
        assert_eq!(start("sensor, filter, axis-1"), Some(1));
        assert_eq!(start("irq/*,axis-?"), Some(0));
        assert_eq!(start("sensor,filter"), None);
        assert_eq!(start("filter,sensor,axis-1"), None);
    }

    #[test]
    fn a_rule_has_from_two_to_eight_names() {
        for wrong in ["", "a", "a,", "a,,b", "a,b,c,d,e,f,g,h,i", &format!("a,{}", "b".repeat(33))]
        {
            assert_eq!(ChainRule::new(wrong, None), None, "{wrong}");
        }
    }
}
