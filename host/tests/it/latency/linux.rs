//! The same analysis on plain Linux and PREEMPT_RT.

use serde_json::json;

use super::script::{IDLE, SERVO, Script, TIMER, date};
use super::{late, list, micros, thread};

const WAKING: &str = "sched_waking: comm=servo pid=100 prio=49 target_cpu=001";

impl Script {
    /// On CPU 1, Linux goes from one task, which it leaves in a state, to another.
    fn linux_switch(&mut self, us: i64, from: &str, state: &str, to: &str) -> &mut Self {
        let side = |side: &str, task: &str| {
            let (name, pid) = task.rsplit_once('-').unwrap();
            let priority = if task == SERVO { 49 } else { 120 };
            format!("{side}_comm={name} {side}_pid={pid} {side}_prio={priority}")
        };
        let (prev, next) = (side("prev", from), side("next", to));
        self.events(us, 1, from, &[&format!("sched_switch: {prev} prev_state={state} ==> {next}")])
    }

    /// `servo` sleeps until 1,000 µs, and `task` gets the CPU.
    fn nanosleep(task: &str) -> Self {
        let (mut script, due) = (Self::on_mono_clock(), date(1000));
        let start = format!(
            "hrtimer_start: hrtimer={TIMER} function=hrtimer_wakeup expires={due} softexpires={due} mode=ABS"
        );
        script.events(0, 1, SERVO, &[&start]).linux_switch(2, SERVO, "S", task);
        script
    }

    fn release(&mut self, us: i64, task: &str) -> &mut Self {
        self.expire(us, task, TIMER, "hrtimer_wakeup", &[WAKING])
    }
}

#[test]
fn each_cause_is_found() {
    let mut masked = Script::nanosleep("flasher-7");
    masked.release(1300, "flasher-7").linux_switch(1305, "flasher-7", "R", SERVO);
    assert_eq!(late(&masked.servo()), ["305 irq-late flasher"]);

    let mut preempted = Script::nanosleep("planner-7");
    preempted.release(1000, "planner-7").linux_switch(1600, "planner-7", "S", SERVO);
    assert_eq!(late(&preempted.servo()), ["600 preempted planner"]);

    let mut handled = Script::nanosleep(IDLE);
    handled.events(990, 1, IDLE, &["irq_handler_entry: irq=24 name=eth0"]);
    handled.events(1200, 1, IDLE, &["irq_handler_exit: irq=24 ret=handled"]);
    handled.release(1201, IDLE).linux_switch(1206, IDLE, "R", SERVO);
    assert_eq!(late(&handled.servo()), ["206 irq-handler eth0"]);

    let mut healthy = Script::nanosleep(IDLE);
    let servo = healthy.release(1001, IDLE).linux_switch(1006, IDLE, "R", SERVO).servo();
    assert_eq!((micros(&servo["latency_ns"]["max"]), late(&servo).len()), (6, 0));
    assert_eq!((&servo["class"], &servo["priority"]), (&json!("linux-rt"), &json!(50)));
}

#[test]
fn a_timer_interrupt_on_top_of_the_thread_for_deferred_timers_is_still_an_interrupt() {
    let mut script = Script::nanosleep("ksoftirqd/1-29");
    script.release(1300, "ksoftirqd/1-29").with_flags(3, "d.H1.");
    script.linux_switch(1305, "ksoftirqd/1-29", "R", SERVO);
    assert_eq!(late(&script.servo()), ["305 irq-late ksoftirqd/1"]);
}

#[test]
fn a_deferred_timer_is_late_by_whoever_kept_its_thread_from_running() {
    let (hog, ktimers) = ("planner-7", "ktimers/1-28");
    let late_after = |ticks: i64| {
        let (mut script, end_us) = (Script::nanosleep(hog), 1000 + ticks * 1000);
        for us in (1100..end_us).step_by(1000) {
            script.expire(us, hog, "ffff88807d01fd10", "tick_sched_timer", &[]);
        }
        script.linux_switch(end_us, hog, "S", ktimers);
        script.release(end_us + 1, ktimers).with_flags(3, "..s1.");
        late(&script.linux_switch(end_us + 6, ktimers, "S", SERVO).servo())
    };
    assert_eq!(late_after(5), ["5006 preempted planner"]);
    // Most of this is older than the CPU's history.
    assert_eq!(late_after(50), ["50006 unknown -"]);
}

#[test]
fn a_thread_that_is_released_keeps_its_culprit_however_long_it_waits() {
    let mut script = Script::nanosleep("planner-7");
    script.release(1000, "planner-7");
    for us in (1100..90_000).step_by(1000) {
        script.expire(us, "planner-7", "ffff88807d01fd10", "tick_sched_timer", &[]);
    }
    let servo = script.linux_switch(91_000, "planner-7", "S", SERVO).servo();
    assert_eq!(late(&servo), ["90000 preempted planner"]);
}

#[test]
fn a_wait_for_a_boosted_holder_is_a_lock_wait_and_no_wakeup() {
    let mut script = Script::nanosleep("logger-7");
    script.release(1000, "logger-7").linux_switch(1005, "logger-7", "R", SERVO);
    script.events(1010, 1, SERVO, &["sched_pi_setprio: comm=logger pid=7 oldprio=120 newprio=49"]);
    script.linux_switch(1012, SERVO, "S", "logger-7");
    script.events(
        1300,
        1,
        "logger-7",
        &["sched_pi_setprio: comm=logger pid=7 oldprio=49 newprio=120", WAKING],
    );
    let servo = script.linux_switch(1304, "logger-7", "R", SERVO).servo();
    let wait = &servo["lock_waits"][0];
    assert_eq!((&servo["wakeups"], &wait["holder"]), (&json!(1), &json!("logger")));
    assert_eq!((micros(&wait["wait_ns"]), &wait["boosted_to"]), (294, &json!(50)));
}

#[test]
fn ordinary_tasks_are_shown_on_request_or_where_there_are_no_others() {
    let with_make = |mut script: Script| {
        script.events(2000, 1, IDLE, &["sched_waking: comm=make pid=8 prio=120 target_cpu=001"]);
        script.linux_switch(2007, IDLE, "R", "make-8");
        script
    };
    assert_eq!(thread(&with_make(Script::default()).analyse(&[]), "make")["class"], "linux");

    let mut script = Script::nanosleep(IDLE);
    script
        .release(1001, IDLE)
        .linux_switch(1006, IDLE, "R", SERVO)
        .linux_switch(1100, SERVO, "S", IDLE);
    let script = with_make(script);
    let names = |flags: &[&str]| -> Vec<_> {
        list(&script.analyse(flags)["threads"]).iter().map(|it| it["name"].clone()).collect()
    };
    assert_eq!(names(&[]), ["servo"]);
    assert_eq!(names(&["--thread", "8"]), ["make"]);
    assert_eq!(names(&["--thread", "*"]), ["make", "servo"]);
}

#[test]
fn a_timer_paces_a_thread_whoever_starts_it() {
    let cycles = |starter: &str| {
        let mut script = Script::on_mono_clock();
        for us in [1000, 2000, 3000] {
            let due = date(us);
            let start = format!(
                "hrtimer_start: hrtimer={TIMER} function=f expires={due} softexpires={due} mode=ABS"
            );
            script.events(us - 900, 1, starter, &[&start]).linux_switch(us - 890, SERVO, "S", IDLE);
            script.release(us, IDLE).linux_switch(us + 5, IDLE, "R", SERVO);
        }
        let servo = script.servo();
        [servo["wakeups"].clone(), servo["cycles"].clone()]
    };
    assert_eq!(cycles(SERVO), [3, 2]);
    assert_eq!(cycles(IDLE), [3, 2]);
}

#[test]
fn the_kernels_own_threads_and_boosted_tasks_are_not_the_users_real_time_threads() {
    let mut script = Script::nanosleep(IDLE);
    script.events(100, 1, IDLE, &["sched_waking: comm=ktimers/1 pid=23 prio=98 target_cpu=001"]);
    script.linux_switch(700, IDLE, "R", "ktimers/1-23").linux_switch(
        710,
        "ktimers/1-23",
        "S",
        IDLE,
    );
    script.events(720, 0, "ls-9", &["sched_pi_setprio: comm=sh pid=8 oldprio=120 newprio=49"]);
    script.events(730, 1, IDLE, &["sched_waking: comm=sh pid=8 prio=49 target_cpu=001"]);
    script.linux_switch(735, IDLE, "R", "sh-8").linux_switch(740, "sh-8", "S", IDLE);
    let result = script.release(1001, IDLE).linux_switch(1006, IDLE, "R", SERVO).analyse(&[]);
    assert_eq!(
        list(&result["threads"]).iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["servo"]
    );
}
