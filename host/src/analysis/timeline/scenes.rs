//! Chooses the findings that get a scene, and gives each scene its spans and events.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use dovetrace_shared::track::findings::{Cause, Class, Cycle, Finding};
use dovetrace_shared::track::{Activity, Span};
use rustc_hash::FxHashMap;

use super::scene::{MAX_LANE_SPANS, Stored};
use super::{Group, Life, Measure, Rank, Scene, Subject};
use crate::stream::{Catalog, Event, Gap};

/// How many scenes are kept in all. Each cause and culprit has an equal claim to them.
const MAX_SCENES: usize = 400;
/// How many of the latest events, and of the latest gaps, a new scene can draw on.
const RECENT_EVENTS: usize = 16_384;
const RECENT_GAPS: usize = 256;

/// The order in which scenes are evicted, the least first: by the thread's class, then the scene's
/// place in its group, then its rank.
type Worth = (Class, Reverse<usize>, Rank);

/// The scenes of each thread's faults, of its worst wake-ups and cycles, and of a usual one.
#[derive(Debug, Default)]
pub struct Scenes {
    /// By a serial number.
    scenes: FxHashMap<u64, Scene>,
    made: u64,
    /// Each group's scenes, the highest rank first.
    groups: FxHashMap<Group, Vec<(Rank, u64)>>,
    /// The scene that would give way first, and its group, if known since the last change.
    least: Option<(Worth, Group)>,
    /// How many of a thread's wake-ups that stand out, and are on time, get one.
    per_thread: usize,
    /// The end and the serial number of each scene since the last restart. `longest_ns` is the
    /// length of the longest.
    open: BTreeSet<(u64, u64)>,
    longest_ns: u64,
    /// The latest spans, events and gaps. A finding is reported after the time that it covers, so
    /// its scene starts out from these.
    spans: Vec<VecDeque<Span>>,
    events: VecDeque<Stored>,
    gaps: VecDeque<Gap>,
    /// The core's own part in the latest wake-up: the least margin of a scene.
    path_ns: u64,
    /// The scenes that have taken new tasks since they were last named.
    unnamed: BTreeSet<u64>,
}

impl Scenes {
    pub(super) fn new(per_thread: usize) -> Self {
        Self { per_thread, ..Self::default() }
    }

    /// The scenes that tell of any CPU, by owner and due instant.
    pub fn by_finding(&self) -> FxHashMap<((Life, Subject), u64), &Scene> {
        let mut shown: Vec<_> = self.scenes.values().filter(|it| !it.lanes.is_empty()).collect();
        // A cycle can have an earlier scene from before it ended.
        shown.sort_by_key(|scene| scene.to_ns);
        shown.into_iter().map(|it| ((it.measure.owner, it.measure.due_ns), it)).collect()
    }

    /// A thread's usual cycle; its usual wake-up if it has no cycles.
    pub fn usual(&self, life: Life) -> Option<&Scene> {
        [Subject::UsualCycle, Subject::UsualWakeup].into_iter().find_map(|subject| {
            let mut scenes =
                self.groups.get(&(life, subject, 0))?.iter().map(|it| &self.scenes[&it.1]);
            scenes.find(|scene| scene.lanes.contains_key(&scene.measure.cpu))
        })
    }

    pub(super) fn add(&mut self, measure: Measure, finding: &Finding, is_watched: bool) {
        let (mut quota, mut lead_ns) = (if measure.is_fault { MAX_SCENES } else { 1 }, 0);
        match finding {
            Finding::Wakeup(it) => {
                let path = it.segments.iter().find(|segment| segment.cause == Cause::Core);
                self.path_ns = path.map_or(self.path_ns, |segment| segment.ns.unsigned_abs());
                lead_ns = it.interrupt_ns.map_or(0, |at_ns| it.due_ns.saturating_sub(at_ns));
                quota = quota.max(if it.stands_out { self.per_thread } else { 0 });
                if !is_watched {
                    let shares = it.segments.iter().map(|it| (it.cause, it.ns, it.usual_ns));
                    self.add_usual(measure, Subject::UsualWakeup, shares);
                }
            }
            Finding::Cycle(it) if is_watched => self.add_previous(measure, it),
            Finding::Cycle(it) if !it.unfinished => {
                let shares = it.parts.iter().map(|it| (it.cause, it.ns, it.usual_ns));
                self.add_usual(measure, Subject::UsualCycle, shares);
            }
            _ => {}
        }
        if self.admit(measure.group(), measure.rank(), quota) {
            self.open(measure, measure.rank(), lead_ns, Vec::new());
        }
    }

    pub(super) fn add_chain(&mut self, measure: Measure) {
        let quota = if measure.is_fault { MAX_SCENES } else { 1 };
        if self.admit(measure.group(), measure.rank(), quota) {
            self.open(measure, measure.rank(), 0, Vec::new());
        }
    }

    /// Keeps, as a thread's usual wake-up or cycle, the one whose shares are nearest to their usual
    /// lengths.
    fn add_usual(
        &mut self,
        measure: Measure,
        subject: Subject,
        shares: impl Iterator<Item = (Cause, i64, i64)> + Clone,
    ) {
        let offs = shares.clone().map(|(_, ns, usual_ns)| ns.saturating_sub(usual_ns));
        let rank =
            (measure.class, false, -offs.map(i64::saturating_abs).fold(0, i64::saturating_add));
        let measure = Measure { owner: (measure.owner.0, subject), blame: 0, ..measure };
        if self.admit(measure.group(), rank, 1) {
            self.open(measure, rank, 0, shares.map(|(cause, ns, _)| (cause, ns)).collect());
        }
    }

    /// A watch sends no account of a usual cycle, but a long one's window has the cycle before.
    fn add_previous(&mut self, measure: Measure, cycle: &Cycle) {
        let Some((period_ns, jitter_ns)) = cycle.period_ns.zip(cycle.jitter_ns) else { return };
        let latency = cycle.part(Cause::Latency);
        let was_usual = latency.ns.saturating_sub(jitter_ns) / 2 <= latency.usual_ns.abs();
        let previous = Measure {
            owner: (measure.owner.0, Subject::UsualCycle),
            due_ns: cycle.due_ns.saturating_sub(period_ns),
            length_ns: cycle.parts.iter().map(|it| it.usual_ns).fold(0, i64::saturating_add),
            blame: 0,
            ..measure
        };
        // Several are kept, since the link may drop the window that has a scene's events.
        if was_usual && self.admit(previous.group(), measure.rank(), self.per_thread) {
            self.open(previous, measure.rank(), 0, Vec::new());
        }
    }

    /// Makes room for a scene of this rank, unless all that could give way are worth more.
    fn admit(&mut self, group: Group, rank: Rank, quota: usize) -> bool {
        let own = self.groups.get(&group).map_or(&[][..], Vec::as_slice);
        let worth = |size: usize, rank: Rank| (rank.0, Reverse(size), rank);
        let loser = if own.len() >= quota {
            own.last().filter(|least| least.0 < rank).map(|_| group)
        } else if self.scenes.len() < MAX_SCENES {
            return true;
        } else {
            let place = own.partition_point(|kept| kept.0 >= rank) + 1;
            self.least = self.least.or_else(|| {
                let leasts = self.groups.iter().filter_map(|(&group, scenes)| {
                    let &(rank, number) = scenes.last()?;
                    Some((worth(scenes.len(), rank), Reverse(number), group))
                });
                leasts.min_by_key(|&(worth, age, _)| (worth, age)).map(|it| (it.0, it.2))
            });
            self.least.filter(|least| least.0 < worth(place, rank)).map(|least| least.1)
        };
        loser.inspect(|&group| self.drop_least(group)).is_some()
    }

    /// Drops the scenes of the threads' findings after this many restarts.
    pub(super) fn forget(&mut self, restarts: u32) {
        let is_dropped =
            |&(life, subject, _): &Group| life.0 == restarts && subject != Subject::Chain;
        while let Some(group) = self.groups.keys().copied().find(is_dropped) {
            self.drop_least(group);
        }
    }

    fn drop_least(&mut self, group: Group) {
        self.least = None;
        let mut scenes = self.groups.remove(&group).unwrap_or_default();
        if let Some((number, scene)) = scenes.pop().and_then(|it| self.scenes.remove_entry(&it.1)) {
            self.open.remove(&(scene.to_ns, number));
            self.unnamed.remove(&number);
        }
        self.groups.extend((!scenes.is_empty()).then_some((group, scenes)));
    }

    fn open(&mut self, measure: Measure, rank: Rank, lead_ns: u64, shares: Vec<(Cause, i64)>) {
        let margin_ns = (measure.length_ns.unsigned_abs() / 8).max(lead_ns).max(self.path_ns);
        let mut scene = Scene::new(measure, margin_ns.max(1), shares);
        for span in self.spans.iter().flatten() {
            scene.take_span(span, self.spans.len());
        }
        self.gaps.iter().for_each(|gap| scene.take_gap(gap));
        let since = self.events.iter().rposition(|event| event.at_ns < scene.from_ns);
        scene.is_cut = since.is_none() && self.events.len() == RECENT_EVENTS;
        self.events.range(since.unwrap_or(0)..).for_each(|event| scene.take_event(event));

        (self.made, self.least) = (self.made + 1, None);
        self.longest_ns = self.longest_ns.max(scene.to_ns - scene.from_ns);
        self.open.insert((scene.to_ns, self.made));
        self.unnamed.insert(self.made);
        self.scenes.insert(self.made, scene);
        let group = self.groups.entry(measure.group()).or_default();
        group.insert(group.partition_point(|kept| kept.0 >= rank), (rank, self.made));
    }

    /// Calls `take` for the open scenes that may overlap a stretch.
    fn offer(&mut self, (from_ns, to_ns): (u64, u64), mut take: impl FnMut(&mut Scene) -> bool) {
        let last_ns = to_ns.max(from_ns).saturating_add(self.longest_ns);
        for (_, number) in self.open.range((from_ns, 0)..=(last_ns, u64::MAX)) {
            if self.scenes.get_mut(number).is_some_and(&mut take) {
                self.unnamed.insert(*number);
            }
        }
    }

    pub(super) fn span(&mut self, span: &Span) {
        if span.activity == Activity::Unknown {
            return;
        }
        let cpus = self.spans.len().max(span.cpu as usize + 1);
        self.spans.resize_with(cpus, VecDeque::new);
        let recent = &mut self.spans[span.cpu as usize];
        if recent.len() == MAX_LANE_SPANS {
            recent.pop_front();
        }
        recent.push_back(*span);
        self.offer((span.from_ns, span.to_ns), |scene| scene.take_span(span, cpus));
    }

    pub(super) fn gap(&mut self, gap: &Gap) {
        if self.gaps.len() == RECENT_GAPS {
            self.gaps.pop_front();
        }
        self.gaps.push_back(*gap);
        self.offer((gap.from_ns.unwrap_or(0), gap.to_ns), |scene| {
            scene.take_gap(gap);
            false
        });
    }

    pub(super) fn event(&mut self, event: &Event<'_>) {
        let is_full = self.events.len() == RECENT_EVENTS;
        let spare = self.events.pop_front_if(|_| is_full).map(|oldest| oldest.bytes);
        let stored = Stored::new(event, spare.unwrap_or_default());
        if self.open.last().is_some_and(|&(to_ns, _)| event.at_ns <= to_ns) {
            self.offer((event.at_ns, event.at_ns), |scene| {
                scene.take_event(&stored);
                false
            });
        }
        self.events.push_back(stored);
    }

    /// Names the tasks that scenes have taken since the last call.
    #[inline]
    pub(super) fn name(&mut self, catalog: &Catalog) {
        while let Some(number) = self.unnamed.pop_first() {
            self.scenes.entry(number).and_modify(|scene| scene.name(catalog));
        }
    }

    /// The stream has ended or restarted: no scene so far gets more spans, events or names.
    pub(super) fn settle(&mut self, catalog: &Catalog) {
        self.name(catalog);
        let mut shared = None;
        for (_, number) in std::mem::take(&mut self.open) {
            let catalog = shared.get_or_insert_with(|| Arc::new(catalog.clone()));
            self.scenes.entry(number).and_modify(|scene| scene.catalog = Some(catalog.clone()));
        }
        (self.spans, self.events, self.gaps, self.longest_ns) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::track::findings::Wakeup;

    use super::*;

    fn idle(scenes: &mut Scenes, cpu: u32, from_ns: u64, to_ns: u64) {
        scenes.span(&Span { cpu, from_ns, to_ns, task: Activity::Idle, activity: Activity::Idle });
    }

    fn add(scenes: &mut Scenes, measure: Measure) {
        scenes.add(measure, &Finding::Wakeup(Wakeup::default()), true);
    }

    #[test]
    fn many_cpus_share_a_scene_and_the_thread_s_own_is_whole() {
        let mut scenes = Scenes::new(1);
        for (cpu, at_ns) in (0..64).flat_map(|cpu| (0..1000).map(move |at_ns| (cpu, at_ns))) {
            idle(&mut scenes, cpu, at_ns, at_ns + 1);
        }
        add(&mut scenes, Measure { cpu: 63, ..Measure::example(1, 0, 1000, 1) });
        let lanes = &scenes.by_finding()[&(((0, 1), Subject::Wakeup), 0)].lanes;
        assert_eq!([0, 62, 63].map(|cpu| lanes[&cpu].len()), [128, 128, 1000]);
    }

    #[test]
    fn a_rare_culprit_keeps_its_scene_beside_the_worst_of_a_common_one() {
        let mut scenes = Scenes::new(1);
        idle(&mut scenes, 0, 0, 10_000);
        for due_ns in 0..2000 {
            let (length_ns, blame) = if due_ns % 900 == 0 { (1, 3) } else { (due_ns as i64, 1) };
            add(&mut scenes, Measure::example(1, due_ns, length_ns, blame));
        }
        let kept = scenes.by_finding();
        let has = |due_ns| kept.contains_key(&(((0, 1), Subject::Wakeup), due_ns));
        assert_eq!(kept.len(), MAX_SCENES);
        assert_eq!([0, 900, 1800, 1999, 1000].map(has), [true, true, true, true, false]);
    }
}
