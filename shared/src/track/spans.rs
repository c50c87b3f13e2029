//! Divides one CPU's time into spans, and sums them up.

use super::{Activity, CpuUsage, Ns, Span};

#[derive(Clone, Debug, Default)]
pub struct Spans {
    usage: CpuUsage,
    /// When the current span began, its task, and the interrupt on top of that.
    current: (Ns, Activity, Option<i32>),
    /// The spans that one event has ended, if anyone wants them.
    ended: Option<heapless::Deque<Span, 4>>,
}

impl Spans {
    pub fn new(cpu: u32, are_wanted: bool) -> Self {
        let usage = CpuUsage { cpu, ..CpuUsage::default() };
        Self { usage, ended: are_wanted.then(heapless::Deque::new), ..Self::default() }
    }

    /// The CPU's first event.
    pub fn begin(&mut self, at: Ns) {
        self.current.0 = at;
    }

    /// From `at` on, `task` has the CPU, with `irq` on top of it.
    pub fn change(&mut self, at: Ns, task: Activity, irq: Option<i32>) {
        if (task, irq) != (self.current.1, self.current.2) {
            self.end(at);
            self.current = (at.max(self.current.0), task, irq);
        }
    }

    /// Ends the current span at `at`. One like it follows.
    pub fn end(&mut self, at: Ns) {
        let (from, task, irq) = self.current;
        if at <= from {
            return;
        }
        add(&mut self.usage, (at - from) as u64, task, irq);
        self.current.0 = at;
        if let Some(ended) = &mut self.ended {
            let (from_ns, to_ns, activity) =
                (from as u64, at as u64, irq.map_or(task, Activity::Irq));
            let _ = ended.push_back(Span { cpu: self.usage.cpu, from_ns, to_ns, task, activity });
        }
    }

    pub fn take_ended(&mut self) -> Option<Span> {
        self.ended.as_mut()?.pop_front()
    }

    pub fn usage(&self) -> &CpuUsage {
        &self.usage
    }

    pub fn usage_until(&self, at: Ns) -> CpuUsage {
        let (mut usage, (from, task, irq)) = (self.usage, self.current);
        add(&mut usage, (at - from).max(0) as u64, task, irq);
        usage
    }
}

fn add(usage: &mut CpuUsage, ns: u64, task: Activity, irq: Option<i32>) {
    *match task {
        Activity::InBand(_) => &mut usage.in_band_ns,
        Activity::Idle => &mut usage.idle_ns,
        Activity::OutOfBand(_) => &mut usage.out_of_band_ns,
        Activity::Unknown | Activity::Irq(_) => &mut usage.unknown_ns,
    } += ns;
    if irq.is_some() {
        usage.irq_ns += ns;
    }
}
