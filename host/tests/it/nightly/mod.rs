//! `dovetrace nightly`. Most boards here are an agent that replays, with a local shell for a login.

mod chains;
mod ci;
mod file;
mod history;
mod imported;
mod labgrid;
mod stops;
mod threads;
mod troubles;
mod virtual_board;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::program::{agent, data, dovetrace, unpack};

/// A board that replays the recording named by the label `night`.
const BOARD: &str = r#"
[board.rig]
source = "exec:./agent --stdio --replay tonight"
login = "exec:sh"
prepare = 'ln -sfn "$DOVETRACE_LABEL_NIGHT" tonight'
"#;

/// [`BOARD`] for one night, on which the jobs are not stopped before a shell's `condition` holds.
/// A replay is over at once, so it is the login that waits, from its second call on.
fn board_awaiting(condition: &str) -> String {
    let wait = format!("until {condition}; do sleep 0.1; done");
    BOARD.replace("exec:sh", &format!("exec:sh && if [ -e swept ]; then {wait}; fi && : >swept"))
}

/// A folder with a lab's file, the agent and some recordings.
struct Lab(TempDir);

/// What a command did.
struct Ended {
    status: i32,
    /// Its standard output, then its standard error.
    text: String,
}

impl Lab {
    fn new(recordings: &[&str], tables: &str) -> Self {
        let lab = Self(tempfile::tempdir().unwrap());
        if !recordings.is_empty() {
            std::os::unix::fs::symlink(agent(), lab.file("agent")).unwrap();
        }
        for name in recordings {
            unpack(&data(&format!("{name}.dat")), &lab.file(name));
        }
        lab.set(tables);
        lab
    }

    fn set(&self, tables: &str) {
        std::fs::write(self.file("lab.toml"), format!("schema = 1\n{tables}")).unwrap();
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.file(name)).unwrap()
    }

    fn command(&self, flags: &[&str]) -> Command {
        let mut command = dovetrace();
        command.arg("nightly").arg(self.file("lab.toml")).args(flags);
        command
    }

    fn run(&self, flags: &[&str]) -> Ended {
        Ended::of(&mut self.command(flags))
    }

    fn night(&self, recording: &str) -> Ended {
        self.run(&["--label", &format!("night={recording}")])
    }

    /// The latest night's run at `index`, as its JSON has it.
    fn result(&self, index: usize) -> Value {
        serde_json::from_str::<Value>(&self.read("results/results.json")).unwrap()["runs"][index]
            .take()
    }
}

impl Ended {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Self { status: output.status.code().unwrap(), text }
    }

    #[track_caller]
    fn is(&self, status: i32, words: &str) {
        let Self { status: found, text } = self;
        assert!(*found == status && text.contains(words), "status {found}:\n{text}");
    }
}

#[test]
fn a_regression_fails_every_night_until_it_is_accepted() {
    let workload = "[workload.loop]\ncommand = 'sleep 600'\nduration = '5min'";
    let lab = Lab::new(&["night-1", "night-2", "night-3-regressed"], &format!("{BOARD}{workload}"));
    lab.night("night-1").is(0, "no baseline yet");
    lab.night("night-2").is(0, "no regression");
    lab.night("night-3-regressed").is(1, "new culprit flasher");
    lab.night("night-3-regressed").is(1, "baseline runs 1, 2");

    let run = lab.result(0);
    assert_eq!([&run["verdict"], &run["labels"]["night"]], ["fail", "night-3-regressed"]);
    assert_eq!(run["threads"][0]["worst"][0]["culprit"], "flasher");
    let trend: Vec<_> = run["trend"].as_array().unwrap().iter().map(|it| &it["verdict"]).collect();
    assert_eq!(trend, ["pass", "pass", "fail", "fail"]);
    for file in ["junit.xml", "summary.md", "index.html", run["page"].as_str().unwrap()] {
        assert!(lab.read(&format!("results/{file}")).contains("flasher"), "{file}");
    }
    assert!(
        lab.read("results/junit.xml").contains(r#"tests="1" skipped="0" failures="1" errors="0""#)
    );
    let capture = lab.file("results").join(run["capture"].as_str().unwrap());
    assert_eq!(crate::program::json("latency", capture, &[])["threads"][0]["totals"]["late"], 14);

    lab.run(&["--accept"]).is(0, "the baseline is run 4");
    lab.night("night-3-regressed").is(0, "baseline run 4");
    lab.run(&["--pin", "2"]).is(0, "pinned to run 2");
    lab.night("night-3-regressed").is(1, "baseline run 2");
    lab.run(&["--unpin"]).is(0, "the baseline is runs 4, 5");
    lab.run(&["--pin", "99"]).is(2, "there is no run 99");
}

#[test]
fn each_kind_of_limit_is_judged_and_its_breach_explained() {
    let lab = Lab::new(&["preempt", "relax", "mutex", "overrun", "lost", "crosscpu"], "");
    for (index, (recording, limits, status, words)) in [
        ("preempt", "servo.max = '100us'", 1, "planner"),
        ("preempt", "servo.max = '700us'\n'*'.max = '100us'", 0, "servo: max 61"),
        ("relax", "servo.mode_switches = 6", 1, "7 mode switches, over the limit of 6"),
        ("relax", "servo.mode_switches = 7", 0, "mode switches 7 of 7"),
        ("mutex", "'ser*'.deadline = '300us'", 1, "logger"),
        ("overrun", "servo.overruns = 0", 1, "5 overruns"),
        ("relax", "sevro.max = '1ms'", 3, "no thread of that name"),
        ("crosscpu", "consumer.deadline = '1ms'", 0, "consumer: deadline misses 0 of 0"),
        ("crosscpu", "consumer.deadline = '15us'", 1, "deadline misses"),
        ("lost", "servo.max = '1ms'", 3, "may lie in lost events"),
        ("lost", "servo.max = '100us'", 1, "planner"),
    ]
    .into_iter()
    .enumerate()
    {
        let table = format!("workload.w{index}");
        lab.set(&format!("{BOARD}[{table}]\nduration = '5min'\n[{table}.limits]\n{limits}"));
        lab.night(recording).is(status, words);
    }
}

#[test]
fn a_limit_that_the_events_cannot_check_gives_no_verdict() {
    let workload = "[workload.w]\nduration = '5min'\nlimits.servo.mode_switches = 0\n\
        events = 'cobalt_t*,cobalt_switch_context,irq_pipeline_*'";
    let lab = Lab::new(&["relax"], &format!("{BOARD}{workload}"));
    lab.night("relax").is(3, "no mode switch is seen");
}

#[test]
fn the_warm_up_is_left_out() {
    // The last of the five faults comes 0.91 s after the first cycle.
    let workload =
        "[workload.w]\nduration = '5min'\nwarm_up = '1100ms'\nlimits.servo.max = '100us'";
    let lab = Lab::new(&["preempt"], &format!("{BOARD}{workload}"));
    lab.night("preempt").is(3, "a first baseline needs 250 wake-ups");
    assert_eq!(lab.result(0)["limits"][0]["verdict"], "pass");
}

#[test]
fn odd_text_stays_text() {
    let odd = "<b>'$(touch pwned)`|*\u{1b}[2J\u{ffff}";
    let workload = r#"
        [workload.w]
        duration = "5min"
        command = """printf '%s' "it's \\$HOME" >said; sleep 600"""
        limits."<i>|x".max = "1ms""#;
    let lab = Lab::new(&["relax"], &(board_awaiting("[ -s said ]") + workload));
    let ended = lab.run(&["--label", "night=relax", "--label", &format!("note={odd}")]);
    ended.is(3, r"`|*\u{1b}[2J");
    assert_eq!(lab.result(0)["labels"]["note"], odd);
    assert_eq!(lab.read("said"), "it's $HOME");
    assert!(!lab.file("pwned").exists());
    for file in ["junit.xml", "summary.md", "index.html"] {
        let text = lab.read(&format!("results/{file}"));
        assert!(
            !text.contains("<b>'") && !text.contains("<i>|") && !text.contains('\u{1b}'),
            "{file}"
        );
    }
    let parse = "import sys, xml.dom.minidom as dom; dom.parse(sys.argv[1])";
    crate::program::succeed(
        Command::new("python3").args(["-c", parse]).arg(lab.file("results/junit.xml")),
    );
}

#[test]
fn a_phase_has_a_limit_by_its_name_or_a_pattern() {
    for (limits, status, words) in [
        ("2 = '100us'", 1, "motion: phase \"2\" took 453.1 µs, over the limit of 100.0 µs"),
        ("2 = '1ms'\n'*' = '30us'", 0, "PASS"),
        ("solver = '1ms'", 3, "motion has a limit on the phase \"solver\", but marked none such"),
    ] {
        let workload = "[workload.w]\nduration = '5min'\n[workload.w.limits.motion.phases]";
        let lab = Lab::new(&["apps/marks"], &format!("{BOARD}{workload}\n{limits}"));
        lab.night("apps/marks").is(status, words);
    }
}
