//! A profile, and the ways to sum it up.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::stream::Loss;

/// A function on a stack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Frame {
    /// Its name, or else what is known of its place.
    pub symbol: String,
    /// Its file's name; `[kernel]` or a module's name in brackets; or `[unknown]`.
    pub object: String,
    /// Its length in bytes, if that is known.
    pub size: Option<u64>,
}

impl Frame {
    pub(super) fn stand_in(symbol: &str) -> Self {
        Self { symbol: symbol.into(), object: "[unknown]".into(), size: None }
    }

    pub(super) fn unnamed_in(object: String) -> Self {
        Self { symbol: format!("[{}]", object.trim_matches(['[', ']'])), object, size: None }
    }

    /// Whether it stands for all code in a program or library that has no names.
    pub(crate) fn is_unnamed_file(&self) -> bool {
        self.symbol.starts_with('[') && !self.object.starts_with('[')
    }
}

impl AsRef<str> for Frame {
    fn as_ref(&self) -> &str {
        &self.symbol
    }
}

/// A distinct stack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stack {
    /// Its thread's name.
    pub command: String,
    /// Its places in [`Profile::frames`], innermost first. There is at least one.
    pub frames: Vec<u32>,
    /// How often it was seen.
    pub samples: u64,
}

/// A recording's stacks, counted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// How many stacks passed the filters.
    pub samples: u64,
    /// How many the recording has.
    pub recorded: u64,
    /// The samples by the event that they were taken at; `sample` is the sampling clock.
    pub occasions: BTreeMap<String, u64>,
    /// The recording's loss, which may have held stacks.
    pub loss: Loss,
    /// Every function.
    pub frames: Vec<Frame>,
    /// Every distinct stack, in no order.
    pub stacks: Vec<Stack>,
}

/// How often a function was seen.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct SymbolCount<'a> {
    /// The function.
    #[serde(flatten)]
    pub frame: &'a Frame,
    /// The samples in which it was running.
    pub samples: u64,
    /// Those in which it was anywhere on the stack.
    pub with_callees: u64,
    /// `samples` over its length.
    pub per_byte: Option<f64>,
}

/// The stacks that have a function at some depth, and the same frames inside it.
#[derive(Clone, Debug)]
pub struct Callers<'a> {
    /// The function.
    pub frame: &'a Frame,
    /// How many samples they have.
    pub samples: u64,
    profile: &'a Profile,
    stacks: Vec<&'a Stack>,
    depth: usize,
}

impl<'a> Callers<'a> {
    /// Its callers, most samples first.
    pub fn callers(&self) -> Vec<Callers<'a>> {
        self.profile.split(&self.stacks, self.depth + 1)
    }
}

impl Profile {
    /// Each function's counts, most samples first.
    pub fn symbols(&self) -> Vec<SymbolCount<'_>> {
        let unseen = |frame| SymbolCount { frame, samples: 0, with_callees: 0, per_byte: None };
        let mut counts: Vec<_> = self.frames.iter().map(unseen).collect();
        for stack in &self.stacks {
            counts[stack.frames[0] as usize].samples += stack.samples;
            // A function that recurs counts once.
            for &frame in BTreeSet::from_iter(&stack.frames) {
                counts[frame as usize].with_callees += stack.samples;
            }
        }
        for count in &mut counts {
            count.per_byte = count.frame.size.map(|size| count.samples as f64 / size as f64);
        }
        counts.sort_by_key(|count| (Reverse((count.samples, count.with_callees)), count.frame));
        counts
    }

    /// Each command and function that was running in it, most samples first.
    pub fn call_graph(&self) -> Vec<(&str, Callers<'_>)> {
        let mut commands = BTreeMap::<&str, Vec<_>>::new();
        self.stacks
            .iter()
            .for_each(|stack| commands.entry(&stack.command).or_default().push(stack));
        let roots = commands.into_iter().flat_map(|(command, stacks)| {
            self.split(&stacks, 0).into_iter().map(move |root| (command, root))
        });
        let mut roots: Vec<_> = roots.collect();
        roots.sort_by_key(|(_, root)| Reverse(root.samples));
        roots
    }

    fn split<'a>(&'a self, stacks: &[&'a Stack], depth: usize) -> Vec<Callers<'a>> {
        let mut groups = BTreeMap::<&Frame, Vec<&Stack>>::new();
        for stack in stacks {
            if let Some(&frame) = stack.frames.get(depth) {
                groups.entry(&self.frames[frame as usize]).or_default().push(stack);
            }
        }
        let node = |(frame, stacks): (_, Vec<&'a Stack>)| {
            let samples = stacks.iter().map(|stack| stack.samples).sum();
            Callers { frame, samples, profile: self, stacks, depth }
        };
        let mut nodes: Vec<_> = groups.into_iter().map(node).collect();
        nodes.sort_by_key(|node| Reverse(node.samples));
        nodes
    }
}
