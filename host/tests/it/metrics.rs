//! `dovetrace metrics`, as Debian's Prometheus and promtool take it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::link::rig::{Rig, Running, wait_until};
use crate::program::{dovetrace, json, refusal, root, succeed};

struct Server {
    program: Running,
    address: String,
}

impl Server {
    fn start(rig: &Rig, arguments: &[&str]) -> Self {
        let mut command = dovetrace();
        command.current_dir(rig.file("")).args(["metrics", "--listen", "127.0.0.1:0"]);
        Self::listening(rig.spawn(command.args(arguments)), "serving: http://")
    }

    /// A program that says its address after these words.
    fn listening(mut program: Running, words: &str) -> Self {
        program.wait_to_say(&format!("{words}127.0.0.1:"));
        let address = || {
            let said = program.said();
            let rest = said.split_once(words)?.1;
            Some(rest[..rest.find(['/', '\n'])?].to_string())
        };
        wait_until("the port", || address().is_some());
        Self { address: address().unwrap(), program }
    }

    /// The answer's head and body.
    fn ask(&self, request: &str) -> (String, String) {
        let (mut link, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        link.write_all(request.as_bytes()).unwrap();
        link.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head.into(), body.into())
    }

    fn scrape(&self) -> String {
        self.ask("GET /metrics HTTP/1.1\r\n\r\n").1
    }

    /// The sum of a metric's samples that have these labels, if there are any.
    fn sum(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let (text, start) = (self.scrape(), format!("dovetrace_{name}{{"));
        let samples = text.lines().filter(|line| line.starts_with(&start));
        let samples = samples.filter(|line| labels.iter().all(|label| line.contains(label)));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|a, b| a + b)
    }

    /// What Prometheus gives for an expression.
    fn query(&self, expression: &str) -> Vec<Value> {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let (_, body) = self.ask(&format!("GET /api/v1/query?query={encoded} HTTP/1.0\r\n\r\n"));
        let answer: Value = serde_json::from_str(&body).unwrap();
        answer["data"]["result"]
            .as_array()
            .unwrap_or_else(|| panic!("{expression}: {body}"))
            .clone()
    }
}

fn captures(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_replay_gives_the_figures_of_latency_and_leaves_its_worst_cycles() {
    let (rig, stuck) = (Rig::new("preempt.dat"), Rig::new("apps/stuck.dat"));
    let sources = [("rig", &rig), ("a \"b\"\\\n", &stuck)]
        .map(|(name, rig)| format!("{name}=exec:{}", rig.agent_script()));
    let absent = format!("gone=unix:{}", rig.path("absent"));
    let mut server =
        Server::start(&rig, &[&sources[0], &sources[1], &absent, "--deadline", "servo=500us"]);
    server.program.wait_to_say("rig: the replay has ended");
    server.program.wait_to_say("\\n: the replay has ended");

    let servo = [r#"board="rig""#, r#"thread="servo""#];
    let of_servo = |name, label| server.sum(name, &[servo[0], servo[1], label]);
    assert_eq!(of_servo("latency_seconds_count", ""), Some(501.0));
    assert_eq!(of_servo("latency_seconds_bucket", r#"le="0.0005""#), Some(496.0));
    assert_eq!(of_servo("late_wakeups_total", ""), Some(5.0));
    assert_eq!(of_servo("late_wakeups_total", r#"cause="preempted",culprit="planner""#), Some(5.0));
    assert_eq!(of_servo("deadline_misses_total", ""), Some(5.0));
    assert_eq!(server.sum("deadline_misses_total", &[r#"thread="planner""#]), None);
    assert_eq!(server.sum("stops_total", &[servo[0]]), Some(0.0));
    assert!(server.sum("stops_total", &[r#"board="a \"b\"\\\\n""#, "blocked"]) >= Some(1.0));
    let of_gone: Vec<_> =
        server.scrape().lines().filter(|it| it.contains("gone")).map(String::from).collect();
    assert_eq!(of_gone, [r#"dovetrace_up{board="gone"} 0"#]);

    let [capture] = &captures(&rig.file("dovetrace-captures/rig"))[..] else { panic!() };
    let thread = &json("latency", capture, &["--thread", "servo"])["threads"][0];
    assert_eq!(thread["worst"][0]["culprit"], "planner");
    let max_ns = thread["latency_ns"]["max"].as_f64().unwrap();
    assert_eq!(of_servo("max_latency_seconds", ""), Some(max_ns / 1e9));

    let _silent = TcpStream::connect(&server.address).unwrap();
    for (request, status) in
        [("GET / HTTP/1.1", "404"), ("PUT /metrics HTTP/1.1", "405"), ("\0", "400")]
    {
        assert!(server.ask(&format!("{request}\r\n\r\n")).0.contains(status));
    }
    server.program.signal(Signal::SIGTERM);
    server.program.ends_with(0);
}

#[test]
fn it_joins_a_watch_leaves_it_running_and_follows_the_next_agent() {
    let rig = Rig::new("night-3-regressed.dat");
    let source = format!("unix:{}", rig.path("socket"));
    let flags =
        ["--unix", &rig.path("socket"), "--replay-speed", "0.02", "--watch", "--threshold", "70us"];
    let agent = rig.agent(&flags);
    let wakeups = |server: &Server| server.sum("latency_seconds_count", &[]).unwrap_or(0.0);

    let first = Server::start(&rig, &[&source, "--threshold", "1ms"]);
    wait_until("wake-ups", || wakeups(&first) > 10.0);
    let before = wakeups(&first);
    first.program.signal(Signal::SIGTERM);
    assert!(first.program.ends_with(0).contains("joined a watch"));

    let second = Server::start(&rig, &[&source]);
    wait_until("sums", || wakeups(&second) > 0.0);
    assert!(wakeups(&second) >= before);
    assert_eq!(second.sum("threshold_seconds", &["servo"]), Some(70e-6));

    drop(agent);
    wait_until("the board to be missed", || second.sum("up", &[]) == Some(0.0));
    let before = wakeups(&second);
    let _agent = rig.agent(&flags);
    wait_until("the next watch", || wakeups(&second) > before);
    assert_eq!((second.sum("up", &[]), second.sum("restarts_total", &[])), (Some(1.0), Some(1.0)));
}

#[test]
fn bad_usage_is_refused_before_anything_is_made() {
    let folder = tempfile::tempdir().unwrap();
    let refused =
        |flags: &[&str]| refusal(dovetrace().current_dir(&folder).arg("metrics").args(flags));
    assert!(refused(&["a=unix:/one", "a=unix:/two"]).contains("a is given twice"));
    assert!(refused(&["unix:/one", "--listen", "7421"]).contains("cannot listen on 7421"));
    assert!(refused(&["no-such-board"]).contains("no-such-board"));
    assert!(captures(folder.path()).is_empty());
}

#[test]
fn prometheus_scrapes_it_fires_the_alerts_and_answers_the_dashboard() {
    let arch = succeed(Command::new("dpkg").arg("--print-architecture"));
    let mut unpack = Command::new(root().join("scripts/debian-unpack"));
    unpack.args(["prometheus", arch.trim(), "prometheus"]);
    let programs = Path::new(succeed(&mut unpack).trim()).join("usr/bin");
    let example =
        |name| std::fs::read_to_string(root().join("examples/metrics").join(name)).unwrap();

    let (rig, stuck) = (Rig::new("preempt.dat"), Rig::new("apps/stuck.dat"));
    let sources = [("rig", &rig), ("stuck", &stuck)]
        .map(|(name, rig)| format!("{name}=exec:{}", rig.agent_script()));
    let mut server = Server::start(&rig, &[&sources[0], &sources[1], "--deadline", "500us"]);
    server.program.wait_to_say("rig: the replay has ended");
    server.program.wait_to_say("stuck: the replay has ended");
    std::fs::write(rig.file("scrape"), server.scrape()).unwrap();
    let scrape = std::fs::File::open(rig.file("scrape")).unwrap();
    succeed(Command::new(programs.join("promtool")).args(["check", "metrics"]).stdin(scrape));

    let config = example("prometheus.yml").replace("127.0.0.1:7421", &server.address);
    std::fs::write(rig.file("prometheus.yml"), config.replace("15s", "2s")).unwrap();
    std::fs::write(rig.file("alerts.yml"), example("alerts.yml")).unwrap();
    succeed(Command::new(programs.join("promtool")).args([
        "check",
        "config",
        &rig.path("prometheus.yml"),
    ]));
    let mut prometheus = Command::new(programs.join("prometheus"));
    prometheus.current_dir(rig.file("")).args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]);
    let mut prometheus = Server::listening(rig.spawn(&mut prometheus), "\"Listening on\" address=");
    prometheus.program.wait_to_say("Server is ready");

    let alerts = [
        r#"alertname="LateWakeups",board="rig",thread="servo",culprit="planner""#,
        r#"alertname="DeadlineMissed",board="rig",thread="servo""#,
        r#"alertname="RealTimeLoopHadAStop",board="stuck""#,
        r#"alertname="BoardDown",board="rig""#,
    ];
    for labels in alerts {
        wait_until(labels, || !prometheus.query(&format!("ALERTS{{{labels}}}")).is_empty());
    }
    assert!(
        prometheus
            .query(r#"ALERTS{alertname=~"ModeSwitches|.*Stop.*|EventsLost",board="rig"}"#)
            .is_empty()
    );

    let dashboard: Value = serde_json::from_str(&example("dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let expression = target["expr"].as_str().unwrap().replace("$__rate_interval", "5m");
        let expression = expression.replace("$board", ".*").replace("$thread", ".*");
        wait_until(&expression, || !prometheus.query(&expression).is_empty());
    }
}
