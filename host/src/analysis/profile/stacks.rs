//! Finds the stacks in a stream.

use crate::stream::{Event, Facts, Sample};

/// The most frames kept of a kernel or a user stack. perf stops at 127.
const MAX_DEPTH: usize = 256;

/// What made the kernel take a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Occasion {
    /// An event that is not in the recording.
    #[default]
    Unknown,
    /// The event with this id.
    Event(u16),
    /// The sampling clock.
    Clock,
}

/// A stack's addresses, innermost first, and its context.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Addresses {
    pub occasion: Occasion,
    pub pid: i32,
    /// Whether it was recorded on the out-of-band stage, which every interrupt enters by.
    pub out_of_band: bool,
    pub kernel: Vec<u64>,
    pub user: Vec<u64>,
}

/// A stack, and where and when it was taken.
#[derive(Debug)]
pub struct Taken {
    pub cpu: u32,
    pub at_ns: u64,
    pub addresses: Addresses,
}

impl Taken {
    pub fn sampled(sample: &Sample) -> Self {
        let [kernel, user] = [&sample.kernel, &sample.user]
            .map(|list| list.iter().take(MAX_DEPTH).copied().collect());
        let addresses = Addresses {
            occasion: Occasion::Clock,
            pid: sample.pid,
            out_of_band: false,
            kernel,
            user,
        };
        Self { cpu: sample.cpu, at_ns: sample.at_ns, addresses }
    }
}

#[derive(Default)]
struct Cpu {
    last: Occasion,
    /// A kernel stack, which the same event's user stack may follow.
    open: Option<Taken>,
}

/// The kernel records a stack as an event of its own, after the one that it belongs to.
#[derive(Default)]
pub struct Gatherer(Vec<Cpu>);

impl Gatherer {
    /// Takes an event, and gives the stack before it once that is whole.
    pub fn event(&mut self, event: &Event<'_>, facts: &Facts) -> Option<Taken> {
        let index = event.cpu as usize;
        self.0.resize_with(self.0.len().max(index + 1), Cpu::default);
        let (cpu, pid) = (&mut self.0[index], event.record.pid());
        let callers = || event.callers().take(MAX_DEPTH).collect();
        let (kernel, user) = match (event.format.name.as_str(), &mut cpu.open) {
            ("kernel_stack", _) => (callers(), Vec::new()),
            ("user_stack", Some(open))
                if open.addresses.pid == pid && open.addresses.user.is_empty() =>
            {
                open.addresses.user = callers();
                return cpu.open.take();
            }
            ("user_stack", _) => (Vec::new(), callers()),
            _ => {
                cpu.last = Occasion::Event(event.format.id);
                return cpu.open.take();
            }
        };
        let out_of_band = event.is_out_of_band(facts);
        let addresses = Addresses { occasion: cpu.last, pid, out_of_band, kernel, user };
        cpu.open.replace(Taken { cpu: event.cpu, at_ns: event.at_ns, addresses })
    }

    /// Gives the stacks that are still open, and forgets the last events.
    pub fn finish(&mut self) -> impl Iterator<Item = Taken> {
        self.0.drain(..).filter_map(|cpu| cpu.open)
    }
}
