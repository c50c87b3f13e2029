//! The time in each function, from function_graph's durations and from the I-pipe tracer's points.

use rustc_hash::FxHashMap;

use super::Measure;
use super::figure::{Detail, Figure, nanos};
use crate::cores::measurements::{Call, IpipePoint};
use crate::stream::Event;

/// The deepest that calls nest, well over the kernel's own limit.
const MAX_DEPTH: usize = 256;
/// The most tasks whose open calls are kept while they have no CPU.
const MAX_TASKS: usize = 4096;

#[derive(Debug, Default)]
struct Frame {
    function: u64,
    /// The time of the calls inside it.
    inner_ns: u64,
    /// Whether its task was switched out in this function itself, rather than in a traced callee.
    was_switched: bool,
}

/// One CPU's task, and that task's open calls.
#[derive(Debug, Default)]
struct Running {
    pid: i32,
    frames: Vec<Frame>,
    /// With `tracing_thresh` only returns are recorded, the inner ones first. These are the depth
    /// and the duration of those that no outer one has followed yet.
    returns: Vec<(i64, u64)>,
}

#[derive(Debug, Default)]
pub struct Calls {
    running: FxHashMap<u32, Running>,
    waiting: FxHashMap<i32, Vec<Frame>>,
    has_entries: bool,
}

impl Calls {
    /// Gives a call's time, if it has no traced call inside it and is printed with its return.
    pub fn enter(&mut self, event: &Event<'_>, call: &Call) -> Option<Figure> {
        self.has_entries = true;
        let (frames, function) =
            (&mut self.task(event).frames, event.record.unsigned(call.function));
        if frames.len() < MAX_DEPTH {
            frames.push(Frame { function, ..Frame::default() });
        }
        (event.record.unsigned(call.is_leaf) == 1).then(|| self.leave(event, call))?
    }

    /// Gives a call's own time, unless a part of what it called is unseen.
    pub fn leave(&mut self, event: &Event<'_>, call: &Call) -> Option<Figure> {
        let (record, has_entries) = (event.record, self.has_entries);
        let between_ns =
            record.unsigned(call.returned_ns).saturating_sub(record.unsigned(call.called_ns));
        let ns = record.unsigned(call.duration_ns).max(between_ns);
        let (task, function) = (self.task(event), record.unsigned(call.function));
        if !has_entries {
            let depth = record.signed(call.depth);
            let inner = std::iter::from_fn(|| task.returns.pop_if(|(deeper, _)| *deeper > depth));
            let own_ns = inner.fold(ns, |own_ns, (_, ns)| own_ns.saturating_sub(ns));
            match task.returns.last_mut().filter(|(same, _)| *same == depth) {
                Some((_, sum_ns)) => *sum_ns = sum_ns.saturating_add(ns),
                None => {
                    task.returns.extend((task.returns.len() < MAX_DEPTH).then_some((depth, ns)))
                }
            }
            return (function != 0)
                .then(|| in_function("function_graph", event, own_ns, [function, 0], false));
        }
        // A return is printed without its name where that is the latest call's.
        let open =
            task.frames.iter().rposition(|frame| function == 0 || frame.function == function);
        let is_whole = open.is_some_and(|at| at + 1 == task.frames.len());
        let frame = task.frames.drain(open.unwrap_or(0)..).next();
        let caller = task.frames.last_mut().map_or(0, |outer| {
            outer.inner_ns = outer.inner_ns.saturating_add(ns);
            outer.function
        });
        let Frame { function, inner_ns, .. } = frame.filter(|it| is_whole && !it.was_switched)?;
        let own_ns = ns.checked_sub(inner_ns).filter(|&own_ns| own_ns > 0)?;
        Some(in_function("function_graph", event, own_ns, [function, caller], false))
    }

    /// Events are missing, and with them calls.
    pub fn lose(&mut self) {
        *self = Self { has_entries: self.has_entries, ..Self::default() };
    }

    fn task(&mut self, event: &Event<'_>) -> &mut Running {
        let pid = event.record.pid();
        let task =
            self.running.entry(event.cpu).or_insert_with(|| Running { pid, ..Running::default() });
        if task.pid != pid {
            let frames = self.waiting.remove(&pid).unwrap_or_default();
            let mut left = std::mem::replace(task, Running { pid, frames, returns: Vec::new() });
            left.frames.last_mut().into_iter().for_each(|frame| frame.was_switched = true);
            // Every CPU's idle task has pid 0.
            if left.pid > 0 && !left.frames.is_empty() && self.waiting.len() < MAX_TASKS {
                self.waiting.insert(left.pid, left.frames);
            }
        }
        task
    }
}

/// The I-pipe tracer marks only where a function is entered, so a step runs from there to the next point.
#[derive(Debug, Default)]
pub struct Points {
    /// The latest step, if its length was not printed.
    open: Option<Figure>,
}

impl Points {
    /// Gives a step once its length is known.
    pub fn take(&mut self, event: &Event<'_>, point: &IpipePoint) -> Option<Figure> {
        let record = event.record;
        let ended = self
            .open
            .take()
            .map(|step| Figure { ns: nanos(event.at_ns.saturating_sub(step.at_ns), 1), ..step });
        // After `end`, the CPU has gone on to code that the line does not name.
        if record.text(point.kind) == b"end" {
            return ended;
        }
        let functions = [point.function, point.caller].map(|field| record.unsigned(field));
        let is_masked = !record.text(point.masked).is_empty();
        let step =
            in_function("ipipe", event, record.unsigned(point.delay_ns), functions, is_masked);
        if step.ns > 0 {
            return Some(step);
        }
        self.open = Some(step);
        ended
    }
}

/// The value that a trace was frozen with, if it can be a latency. `latency -f` passes nanoseconds.
pub fn freeze_ns(event: &Event<'_>, point: &IpipePoint) -> Option<i64> {
    let record = Some(event.record).filter(|record| record.text(point.kind) == b"freeze")?;
    let digits = str::from_utf8(record.text(point.value)).ok()?.strip_prefix("0x")?;
    i64::from_str_radix(digits, 16).ok().filter(|ns| (1000..1_000_000_000).contains(ns))
}

fn in_function(
    tool: &'static str,
    event: &Event<'_>,
    ns: u64,
    [address, caller]: [u64; 2],
    is_masked: bool,
) -> Figure {
    let detail = Detail::Function { address, caller, is_masked };
    Figure { detail, ..Figure::of_task(tool, Measure::Function, nanos(ns, 1), event) }
}
