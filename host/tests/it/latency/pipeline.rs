//! Writes the trace of threads that feed each other through queues. Times are microseconds.

use super::script::{IDLE, Script, date};

/// From a wake-up to the switch.
const LATENCY: i64 = 4;

/// A message in a queue.
#[derive(Clone, Copy)]
pub struct Post {
    pub at: i64,
    /// When the first thread was due.
    pub due: i64,
    by: Thread,
}

/// A thread with a CPU of its own.
#[derive(Clone, Copy)]
pub struct Thread {
    pub name: &'static str,
    pub cpu: u32,
    pub is_cobalt: bool,
}

impl Thread {
    fn pid(self) -> u32 {
        100 + self.cpu
    }

    fn task(self) -> String {
        format!("{}-{}", self.name, self.pid())
    }

    fn emit(self, script: &mut Script, at: i64, task: &str, event: &str) {
        script.events(at, self.cpu, task, &[event]).with_flags(1, "d..2.");
    }

    fn wakeup_event(self, mask: u32) -> String {
        let (name, pid) = (self.name, self.pid());
        match self.is_cobalt {
            true => format!("cobalt_thread_resume: name={name} pid={pid} mask={mask:#x}"),
            false => format!("sched_waking: comm={name} pid={pid} prio=49 target_cpu={}", self.cpu),
        }
    }

    fn switch(self, script: &mut Script, at: i64, is_to_run: bool) {
        let side = |side: &str, is_own: bool| {
            let (name, pid) = if is_own { (self.name, self.pid()) } else { ("idle", 0) };
            let (key, priorities) =
                if self.is_cobalt { ("name", [-1, 50]) } else { ("comm", [120, 49]) };
            let priority = priorities[usize::from(is_own)];
            format!("{side}_{key}={name} {side}_pid={pid} {side}_prio={priority}")
        };
        let (event, states) = match self.is_cobalt {
            true => ("cobalt_switch_context", ["0x48042", "0x18008"]),
            false => ("sched_switch", ["S", "R"]),
        };
        let (prev, next) = (side("prev", !is_to_run), side("next", is_to_run));
        let event =
            format!("{event}: {prev} prev_state={} ==> {next}", states[usize::from(is_to_run)]);
        self.emit(script, at, &if is_to_run { IDLE.into() } else { self.task() }, &event);
    }

    fn block(self, script: &mut Script, at: i64) {
        let pid = self.pid();
        if self.is_cobalt {
            let wait =
                format!("pid={pid} mask=0x2 timeout=0 timeout_mode=0 wchan=ffffc900004{pid}00");
            self.emit(script, at, &self.task(), &format!("cobalt_thread_suspend: {wait}"));
        }
        self.switch(script, at, false);
    }

    /// It is due at each of these instants, and posts 20 µs later.
    pub fn produce(self, script: &mut Script, dues: impl Iterator<Item = i64>) -> Vec<Post> {
        let timer = format!("ffffc900005{}00", self.pid());
        let cycle = |due| {
            let value = date(due);
            let (start, expiry) = match self.is_cobalt {
                true => (
                    format!(
                        "cobalt_timer_start: timer={timer}(t) value={value} interval=0 mode=0x1"
                    ),
                    format!("cobalt_timer_expire: timer={timer}"),
                ),
                false => {
                    let timer = format!("hrtimer={timer} function=hrtimer_wakeup");
                    let dates = format!("expires={value} softexpires={value} mode=ABS");
                    (
                        format!("hrtimer_start: {timer} {dates}"),
                        format!("hrtimer_expire_entry: {timer} now={value}"),
                    )
                }
            };
            (due, start, expiry)
        };
        let (mut posts, mut done) = (Vec::new(), -100);
        self.switch(script, done - 10, true);
        for (due, start, expiry) in dues.map(cycle) {
            self.emit(script, done, &self.task(), &start);
            self.block(script, done);
            script.events(due, self.cpu, IDLE, &[&expiry, &self.wakeup_event(2)]);
            self.switch(script, due + LATENCY, true);
            posts.push(Post { at: due + 20, due, by: self });
            done = due + 25;
        }
        self.block(script, done);
        posts
    }

    /// It works on each message for as long as `work` says for its number, and then posts. Only a
    /// message that finds it waiting leaves an event.
    pub fn consume(
        self,
        script: &mut Script,
        posts: &[Post],
        work: impl Fn(usize) -> i64,
    ) -> Vec<Post> {
        let (mut outputs, mut done) = (Vec::new(), -100);
        self.switch(script, done - 10, true);
        for (number, post) in posts.iter().enumerate() {
            if post.at > done + 1 {
                self.block(script, done + 1);
                post.by.emit(script, post.at, &post.by.task(), &self.wakeup_event(2));
                done = post.at + LATENCY;
                self.switch(script, done, true);
            }
            done += work(number);
            outputs.push(Post { at: done, by: self, ..*post });
        }
        self.block(script, done + 1);
        outputs
    }
}
