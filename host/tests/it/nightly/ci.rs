//! The jobs for LAVA and GitLab, and the results that they read.

use std::process::Command;

use serde_json::Value;

use super::{BOARD, Lab};
use crate::board::path_from_script;
use crate::program::{root, succeed};

/// Debian's, which has the modules that LAVA needs.
const PYTHON: &str = "/usr/bin/python3";

#[test]
fn lava_accepts_the_job_and_reads_the_results() {
    let workload = "[workload.w]\nduration = '5min'\nlimits.servo = { max = '100us', overruns = 0 }\n\
        limits.'<LAVA_SIGNAL_TESTRAISE x>'.max = '1s'";
    let lab = Lab::new(&["preempt"], &format!("{BOARD}{workload}"));
    let ended = lab.run(&["--label", "night=preempt", "--format", "lava"]);
    ended.is(1, "planner");
    std::fs::write(lab.file("output"), ended.text + "<LAVA_TEST_RUNNER EXIT>\n").unwrap();

    let lava =
        path_from_script("debian-unpack", &["lava", "amd64", "lava-common", "lava-dispatcher"]);
    let mut python = Command::new(PYTHON);
    python.env("PYTHONPATH", lava.join("usr/lib/python3/dist-packages"));
    python.args(["host/tests/it/nightly/lava.py", "examples/nightly/lava-job.yaml"]);
    python.current_dir(root()).stdin(std::fs::File::open(lab.file("output")).unwrap());
    let results: Vec<Value> = serde_json::from_str(&succeed(&mut python)).unwrap();

    let case =
        |name: &str| results.iter().find(|it| it["case"] == format!("rig.w.{name}")).unwrap();
    let verdicts =
        ["verdict", "servo.max", "servo.overruns", "servo.p99"].map(|it| &case(it)["result"]);
    assert_eq!(verdicts, ["fail", "fail", "pass", "pass"]);
    let (max, ours) = (case("servo.max"), lab.result(0)["limits"][0]["measured"].as_f64().unwrap());
    assert_eq!([&max["units"], &max["set"]], ["us", "rig.w"]);
    assert_eq!(max["measurement"], ours / 1000.0);
    assert!((608_000.0..614_000.0).contains(&ours), "{ours}");
}

#[test]
fn the_gitlab_job_s_commands_leave_what_it_caches_and_reports() {
    let as_json =
        "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1])), sys.stdout)";
    let file = root().join("examples/nightly/gitlab-ci.yml");
    let jobs = succeed(Command::new(PYTHON).args(["-c", as_json]).arg(file));
    let jobs: Value = serde_json::from_str(&jobs).unwrap();

    let tables = format!("labels.night = 'relax'\n{BOARD}[workload.w]\nduration = '5min'");
    let lab = Lab::new(&["relax"], &tables);
    for job in ["latency", "latency-accept"] {
        let script = format!(
            "dovetrace() {{ \"$0\" \"$@\"; }}; {}",
            jobs[job]["script"][0].as_str().unwrap()
        );
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_dovetrace")]).current_dir(lab.0.path());
        succeed(shell.env("CI_COMMIT_SHORT_SHA", "1f3a"));
    }
    assert_eq!(lab.result(0)["labels"]["commit"], "1f3a");
    for path in
        [&jobs[".latency"]["cache"]["paths"][0], &jobs["latency"]["artifacts"]["reports"]["junit"]]
    {
        assert!(lab.file(path.as_str().unwrap()).exists(), "{path}");
    }
}
