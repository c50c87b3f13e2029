//! Writes trace text to order. Times are microseconds from the start.

use serde_json::Value;
use tempfile::NamedTempFile;

/// What the monotonic clock reads at the start.
const START_US: i64 = 100_000_000;
pub const IDLE: &str = "<idle>-0";
pub const SERVO: &str = "servo-100";
pub const TIMER: &str = "ffffc900004096b8";

/// The monotonic clock's nanoseconds at an instant.
pub fn date(us: i64) -> i64 {
    (START_US + us) * 1000
}

#[derive(Default)]
pub struct Script {
    /// What the trace's clock is ahead of the monotonic one at the start, and how fast it gains.
    pub offset_ns: i64,
    pub gain_ppm: i64,
    pub lines: Vec<(i64, String)>,
}

impl Script {
    /// Events one microsecond apart.
    pub fn events(&mut self, us: i64, cpu: u32, task: &str, events: &[&str]) -> &mut Self {
        for (us, event) in (us..).zip(events) {
            let ns = date(us) + self.offset_ns + us * self.gain_ppm / 1000;
            let is_core = event.starts_with("cobalt_") || event.starts_with("irq_pipeline");
            let flags = if is_core { "*.~1." } else { "d.h1." };
            let stamp = format!("{}.{:09}", ns / 1_000_000_000, ns % 1_000_000_000);
            self.lines.push((us, format!("{task:>20} [{cpu:03}] {flags} {stamp}: {event}\n")));
        }
        self
    }

    /// Gives the last events other flags.
    pub fn with_flags(&mut self, events: usize, flags: &str) -> &mut Self {
        for (_, line) in self.lines.iter_mut().rev().take(events) {
            let at = line.find("] ").unwrap() + 2;
            line.replace_range(at..at + 5, flags);
        }
        self
    }

    /// One that starts with an event that shows its stamps to be on the monotonic clock.
    pub fn on_mono_clock() -> Self {
        let mut script = Self::default();
        script.expire(-500, IDLE, "ffff88807d01fd10", "tick_sched_timer", &[]);
        script
    }

    /// On CPU 1, a Linux timer expires, with events inside its handler.
    pub fn expire(
        &mut self,
        us: i64,
        task: &str,
        timer: &str,
        function: &str,
        inside: &[&str],
    ) -> &mut Self {
        let entry =
            format!("hrtimer_expire_entry: hrtimer={timer} function={function} now={}", date(us));
        let exit = format!("hrtimer_expire_exit: hrtimer={timer}");
        self.events(us + 1, 1, task, &[&[entry.as_str()], inside, &[&exit]].concat())
    }

    /// On CPU 1, Cobalt goes from one thread, which it leaves in a state, to another.
    pub fn switch(&mut self, us: i64, from: &str, state: u32, to: &str) -> &mut Self {
        let side = |side: &str, task: &str| match task.rsplit_once('-').unwrap() {
            (_, "0") => format!("{side}_name=ROOT/1 {side}_pid=0 {side}_prio=-1"),
            (name, pid) => format!("{side}_name={name} {side}_pid={pid} {side}_prio=50"),
        };
        let (prev, next) = (side("prev", from), side("next", to));
        let event = format!("cobalt_switch_context: {prev} prev_state={state:#x} ==> {next}");
        self.events(us, 1, from, &[&event])
    }

    /// `servo` starts its timer.
    pub fn start_timer(&mut self, us: i64, value: i64, interval_us: i64, mode: &str) -> &mut Self {
        let interval = interval_us * 1000;
        let start = format!(
            "cobalt_timer_start: timer={TIMER}(timerfd_handler) value={value} interval={interval} mode={mode}"
        );
        self.events(us, 1, SERVO, &[&start])
    }

    /// `servo` waits on an object, as it does on a timerfd.
    pub fn wait(&mut self, us: i64) -> &mut Self {
        let suspend = "cobalt_thread_suspend: pid=100 mask=0x2 timeout=0 timeout_mode=0 wchan=ffffc90000408b40";
        self.events(us, 1, SERVO, &[suspend]).switch(us + 1, SERVO, 0x48042, IDLE)
    }

    /// The timer's interrupt comes in on top of `task`, and releases `servo`.
    pub fn tick(&mut self, us: i64, task: &str) -> &mut Self {
        let expire = format!("cobalt_timer_expire: timer={TIMER}");
        let (entry, exit) = ("irq_pipeline_entry: irq=4355", "irq_pipeline_exit: irq=4355");
        self.events(us, 1, task, &[entry, &expire, RESUME, exit])
    }

    /// The same on an idle CPU, and `servo` runs 4 µs after the interrupt's entry.
    pub fn wake(&mut self, us: i64) -> &mut Self {
        self.tick(us, IDLE).switch(us + 4, IDLE, 0x18008, SERVO)
    }

    pub fn file(&self) -> NamedTempFile {
        let mut lines = self.lines.clone();
        lines.sort_by_key(|&(us, _)| us);
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, lines.into_iter().map(|(_, line)| line).collect::<String>()).unwrap();
        file
    }

    pub fn analyse(&self, flags: &[&str]) -> Value {
        super::analyse(self.file().path(), flags)
    }

    pub fn servo(&self) -> Value {
        super::thread(&self.analyse(&[]), "servo")
    }
}

pub const RESUME: &str = "cobalt_thread_resume: name=servo pid=100 mask=0x2";
