//! What every CPU did around each of the worst wake-ups and cycles.

use std::collections::{BTreeMap, VecDeque};

use dovetrace_shared::track::{Activity, Span};
use rustc_hash::FxHashMap;

use super::{Life, Measure, Rank, Subject};
use crate::analysis::timing::irq_name;
use crate::stream::Catalog;

/// How many scenes are kept in all: those that broke a limit, then the longest.
const MAX_SCENES: usize = 256;
/// How many of one CPU's spans a scene holds.
const MAX_LANE_SPANS: usize = 1024;
/// How many the CPUs other than the thread's own share.
const MAX_OTHER_SPANS: usize = 8 * MAX_LANE_SPANS;

/// A stretch of time around a wake-up or a cycle.
#[derive(Clone, Debug)]
pub struct Scene {
    /// Its start, a little before the due instant.
    pub from_ns: u64,
    /// Its end.
    pub to_ns: u64,
    /// Each CPU's spans in order. Time that none covers was not recorded, or not kept.
    pub lanes: BTreeMap<u32, Vec<Span>>,
    owner: (Life, Subject),
    cpu: u32,
    due_ns: u64,
    rank: Rank,
    /// Whether spans can still belong to it: not after a restart.
    open: bool,
    /// Pids are reused, so names are taken while they hold.
    tasks: FxHashMap<i32, String>,
    irqs: FxHashMap<i32, String>,
}

impl Scene {
    /// What to call an activity in it.
    pub fn label(&self, activity: Activity) -> String {
        match activity {
            Activity::Unknown => "unknown".into(),
            Activity::Idle => "idle".into(),
            Activity::InBand(pid) | Activity::OutOfBand(pid) => {
                self.tasks.get(&pid).cloned().unwrap_or_else(|| format!("pid {pid}"))
            }
            Activity::Irq(irq) => {
                self.irqs.get(&irq).cloned().unwrap_or_else(|| format!("IRQ {irq}"))
            }
        }
    }

    /// Keeps `span` if it belongs here, and says whether it did. The board has `cpus`.
    fn take(&mut self, span: &Span, cpus: usize) -> bool {
        if !self.open || span.to_ns <= self.from_ns || span.from_ns >= self.to_ns {
            return false;
        }
        let lane = self.lanes.entry(span.cpu).or_default();
        let has_share = span.cpu == self.cpu || lane.len() < MAX_OTHER_SPANS / cpus;
        let room = has_share && lane.len() < MAX_LANE_SPANS;
        if room {
            lane.insert(lane.partition_point(|kept| kept.from_ns <= span.from_ns), *span);
        }
        room
    }

    fn name(&mut self, catalog: &Catalog) {
        for span in self.lanes.values().flatten() {
            let (names, key, name) = match span.activity {
                Activity::InBand(pid) | Activity::OutOfBand(pid) => {
                    (&mut self.tasks, pid, catalog.names.task(pid))
                }
                Activity::Irq(irq) => (&mut self.irqs, irq, irq_name(irq, catalog)),
                Activity::Unknown | Activity::Idle => continue,
            };
            if let Some(name) = name {
                names.entry(key).or_insert_with(|| name.into());
            }
        }
    }
}

/// The scenes of each thread's worst wake-ups and cycles.
#[derive(Debug, Default)]
pub struct Scenes {
    scenes: Vec<Scene>,
    per_thread: usize,
    /// Each CPU's latest spans: a finding comes only when its stretch is over.
    recent: Vec<VecDeque<Span>>,
    /// For the threads that have all their scenes, the rank that a new one must pass.
    floors: FxHashMap<(Life, Subject), Rank>,
    /// No scene wants a span that starts from here on.
    wanted_until_ns: u64,
    /// The scenes that have taken spans since they were last named.
    unnamed: Vec<usize>,
}

impl Scenes {
    pub(super) fn new(per_thread: usize) -> Self {
        Self { per_thread, ..Self::default() }
    }

    /// The scene of what was due at `due_ns` for a thread, if any CPU's part is known.
    pub fn find(&self, life: Life, subject: Subject, due_ns: u64) -> Option<&Scene> {
        let shown = self.scenes.iter().filter(|scene| !scene.lanes.is_empty());
        let own = shown.filter(|scene| scene.owner == (life, subject) && scene.due_ns == due_ns);
        // A cycle can have an earlier scene from before it ended.
        own.max_by_key(|scene| scene.to_ns)
    }

    pub(super) fn add(&mut self, measure: Measure) {
        let (Measure { owner, cpu, due_ns, length_ns, .. }, rank) = (measure, measure.rank());
        if self.floors.get(&owner).is_some_and(|&floor| rank <= floor) {
            return;
        }
        let Some(place) = self.place(owner, rank) else { return };
        let margin_ns = (length_ns.unsigned_abs() / 8).max(measure.lead_ns).max(1);
        let ran_ns = due_ns.saturating_add_signed(length_ns);
        let mut scene = Scene {
            from_ns: due_ns.min(ran_ns).saturating_sub(margin_ns),
            to_ns: due_ns.max(ran_ns).saturating_add(margin_ns),
            lanes: BTreeMap::new(),
            owner,
            cpu,
            due_ns,
            rank,
            open: true,
            tasks: FxHashMap::default(),
            irqs: FxHashMap::default(),
        };
        for span in self.recent.iter().flatten() {
            scene.take(span, self.recent.len());
        }
        self.wanted_until_ns = self.wanted_until_ns.max(scene.to_ns);
        self.put(place, scene);
    }

    /// Where a scene of this rank would go: a new place, or that of a lower one.
    fn place(&self, owner: (Life, Subject), rank: Rank) -> Option<usize> {
        let has_all = self.floors.contains_key(&owner);
        if !has_all && self.scenes.len() < MAX_SCENES {
            return Some(self.scenes.len());
        }
        let rivals = self.scenes.iter().enumerate().filter(|(_, s)| !has_all || s.owner == owner);
        // Of equal ones the latest goes, as in the lists of the worst.
        let (place, least) = rivals.min_by_key(|(_, scene)| (scene.rank, !scene.due_ns))?;
        (least.rank < rank).then_some(place)
    }

    fn put(&mut self, place: usize, scene: Scene) {
        let owner = scene.owner;
        match self.scenes.get_mut(place) {
            Some(old) => drop(self.floors.remove(&std::mem::replace(old, scene).owner)),
            None => self.scenes.push(scene),
        }
        let own = self.scenes.iter().filter(|scene| scene.owner == owner).map(|s| s.rank);
        if own.clone().count() >= self.per_thread {
            self.floors.extend(own.min().map(|floor| (owner, floor)));
        }
        note(&mut self.unnamed, place);
    }

    pub(super) fn span(&mut self, span: &Span) {
        if span.activity == Activity::Unknown {
            return;
        }
        let cpu = span.cpu as usize;
        if self.recent.len() <= cpu {
            self.recent.resize_with(cpu + 1, VecDeque::new);
        }
        if self.recent[cpu].len() == MAX_LANE_SPANS {
            self.recent[cpu].pop_front();
        }
        self.recent[cpu].push_back(*span);
        if span.from_ns < self.wanted_until_ns {
            for (place, scene) in self.scenes.iter_mut().enumerate() {
                if scene.take(span, self.recent.len()) {
                    note(&mut self.unnamed, place);
                }
            }
        }
    }

    /// Names the tasks and interrupts that scenes have taken since the last call.
    #[inline]
    pub(super) fn name(&mut self, catalog: &Catalog) {
        while let Some(place) = self.unnamed.pop() {
            self.scenes[place].name(catalog);
        }
    }

    /// The stream has ended or restarted: no scene so far gets more spans or names.
    pub(super) fn settle(&mut self, catalog: &Catalog) {
        for scene in self.scenes.iter_mut().filter(|scene| scene.open) {
            scene.name(catalog);
            scene.open = false;
        }
        self.unnamed.clear();
        self.recent.clear();
        self.wanted_until_ns = 0;
    }
}

fn note(places: &mut Vec<usize>, place: usize) {
    if !places.contains(&place) {
        places.push(place);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_cpus_share_a_scene_and_the_thread_s_own_is_whole() {
        let mut scenes = Scenes::new(1);
        for (cpu, at_ns) in (0..64).flat_map(|cpu| (0..1000).map(move |at_ns| (cpu, at_ns))) {
            let task = Activity::Idle;
            scenes.span(&Span { cpu, from_ns: at_ns, to_ns: at_ns + 1, task, activity: task });
        }
        let (owner, class) = (((0, 1), Subject::Wakeup), Default::default());
        scenes.add(Measure {
            owner,
            class,
            cpu: 63,
            due_ns: 0,
            length_ns: 1000,
            is_fault: true,
            lead_ns: 0,
        });
        let lanes = &scenes.find((0, 1), Subject::Wakeup, 0).unwrap().lanes;
        assert_eq!([0, 62, 63].map(|cpu| lanes[&cpu].len()), [128, 128, 1000]);
    }
}
