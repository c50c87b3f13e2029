//! `dovetrace report`, and the counts behind it.

mod names;

use dovetrace::analysis::counts::{CountsAnalysis, MAX_TASKS, OTHER_PID};
use dovetrace::output::report::{self, Separator};
use dovetrace::stream::{EventFormat, Feed, Gap, Item, Loss, Summary, Window};
use dovetrace_shared::kernel::{Abi, Record};
use serde_json::json;

use crate::program::{data, dovetrace, json, refusal, succeed};

fn report(file: &str, flags: &[&str]) -> String {
    succeed(dovetrace().arg("report").arg(data(file)).args(flags))
}

#[test]
fn json_has_each_cpus_events_and_tasks() {
    let report = json("report", data("relax.dat"), &[]);
    assert_eq!((&report["schema"], &report["lost"]), (&json!(1), &json!(0)));
    for (cpu, total) in report["cpus"].as_array().unwrap().iter().zip([602, 14_388]) {
        let events = cpu["events"].as_object().unwrap().values();
        let tasks = cpu["tasks"].as_array().unwrap().iter().map(|task| &task["count"]);
        assert_eq!(cpu["total"], total);
        assert_eq!(events.map(|count| count.as_u64().unwrap()).sum::<u64>(), total);
        assert_eq!(tasks.map(|count| count.as_u64().unwrap()).sum::<u64>(), total);
    }
    assert_eq!(report["cpus"][1]["events"]["cobalt_switch_context"], 1026);
    assert_eq!(report["cpus"][1]["mode_switches"], 12);
}

#[test]
fn text_calls_out_mode_switches_and_ranks_events() {
    let text = report("relax.dat", &["--cpu", "1"]);
    assert!(text.contains("Events report cpu1\nTotal count of all events: 14,388\n"), "{text}");
    assert!(text.contains("! Mode switches: 12 (10 by servo, 2 by workload)"), "{text}");
    let first = text.lines().skip_while(|line| !line.ends_with("Per second")).nth(1).unwrap();
    let cells: Vec<_> = first.split_whitespace().collect();
    assert_eq!(cells, ["cobalt_trace_pid", "2,558", "17.8%", "2,164.3"]);
    assert!(!text.contains("cpu0"));
}

#[test]
fn the_separator_can_be_a_dot_or_none() {
    for (separator, row) in [("dot", "2.558 | 17,8% | 2.164,3"), ("none", "2558 | 17.8% | 2164.3")]
    {
        let text = report("relax.dat", &["--format", "markdown", "--separator", separator]);
        assert!(text.contains(&format!("| cobalt_trace_pid | {row} |")), "{text}");
    }
}

#[test]
fn every_format_says_where_events_were_lost() {
    let in_words = "Lost: 12,234 (12,234 in the kernel, 0 in the agent, 0 on the link)";
    assert!(report("lost.dat", &[]).contains(in_words));
    assert!(report("lost.dat", &["--format", "markdown"]).contains(in_words));
    let csv = report("lost.dat", &["--format", "csv"]);
    for row in ["1,lost,kernel,,12234,", "1,lost,agent,,0,", "1,lost,link,,0,"] {
        assert!(csv.lines().any(|line| line.starts_with(row)), "{csv}");
    }
    let cpu = &json("report", data("lost.dat"), &[])["cpus"][1];
    assert_eq!((&cpu["lost"], &cpu["loss"]["kernel"]), (&json!(12_234), &json!(12_234)));
}

#[test]
fn a_cpu_that_does_not_exist_is_an_error() {
    let message = refusal(dovetrace().arg("report").arg(data("lost.dat")).args(["--cpu", "2"]));
    assert!(message.contains("no CPU 2; its last is 1"), "{message}");
}

/// A stream made by hand.
#[derive(Default)]
struct Stream {
    feed: Feed,
    analysis: CountsAnalysis,
}

impl Stream {
    fn format(&mut self, id: u16, name: &str) {
        let text = format!("name: {name}\nID: {id}\nformat:\n\nprint fmt: \"\"\n");
        self.feed.catalog.formats.insert(EventFormat::parse("s", &text, Abi::LITTLE_64).unwrap());
    }

    fn event(&mut self, cpu: u32, at_ns: u64, id: u16, pid: i32) {
        let bytes = &[u32::from(id).to_le_bytes(), pid.to_le_bytes()].concat();
        let record = Record { bytes, abi: Abi::LITTLE_64 };
        assert!(self.feed.event(cpu, at_ns, record, &mut self.analysis).is_continue());
    }

    fn item(&mut self, item: Item<'_>) {
        assert!(self.feed.item(item, &mut self.analysis).is_continue());
    }

    fn json(&self) -> serde_json::Value {
        serde_json::to_value(self.analysis.result(&self.feed.catalog)).unwrap()
    }

    fn text(&self) -> String {
        report::text(&self.analysis.result(&self.feed.catalog), Separator::Comma)
    }
}

#[test]
fn an_empty_recording_says_so() {
    assert!(Stream::default().text().starts_with("The recording holds no events."));
}

#[test]
fn a_cpu_with_loss_alone_is_listed_and_a_silent_one_can_be_asked_for() {
    let mut stream = Stream::default();
    let loss = Loss { link: 3, uncounted: true, ..Loss::default() };
    stream.item(Item::Gap(&Gap { cpu: 3, from_ns: None, to_ns: 5, loss }));
    let cpu = &stream.json()["cpus"][0];
    assert_eq!([&cpu["cpu"], &cpu["total"], &cpu["lost"]], [&json!(3), &json!(0), &json!(null)]);
    assert!(stream.text().contains("CPUs with no events: 0-2"));
    assert!(stream.text().contains("! Lost: an unknown number"));
    assert_eq!(stream.analysis.result(&stream.feed.catalog).of_cpu(1).unwrap().cpus[0].total, 0);
}

#[test]
fn ids_pids_and_stamps_start_anew_at_a_restart() {
    let mut stream = Stream::default();
    for (start_ns, event, task) in [(9000, "before", "old"), (100, "after", "new")] {
        stream.format(7, event);
        stream.feed.catalog.names.suggest_task(40, task);
        stream.event(0, start_ns, 7, 40);
        stream.event(0, start_ns + 500, 7, 40);
        stream.item(Item::Restart);
    }
    let report = stream.json();
    assert_eq!(report["duration_ns"], 1000);
    assert_eq!(report["cpus"][0]["events"], json!({"after": 2, "before": 2}));
    let tasks = &report["cpus"][0]["tasks"];
    assert_eq!([&tasks[0]["name"], &tasks[1]["name"]], ["new", "old"]);
}

#[test]
fn a_watch_capture_has_the_agents_counts_and_its_windows() {
    let mut stream = Stream::default();
    stream.format(7, "tick");
    let why = "late".into();
    let window = Window { from_ns: 1000, to_ns: 3000, at_ns: 2000, wall_clock_ns: None, why };
    stream.item(Item::Window(&window));
    stream.event(1, 2000, 7, 40);
    for count in [10, 5 << 32] {
        let events = vec![(1, 7, count)];
        let summary = Summary { to_ns: 9000, events, dropped_windows: 4, ..Summary::default() };
        stream.item(Item::Summary(&summary));
    }
    let report = stream.json();
    assert_eq!(report["cpus"][0]["total"], 5u64 << 32);
    assert_eq!(report["cpus"][0]["tasks"][0]["count"], 1);
    assert_eq!(report["watch"]["dropped_windows"], 4);
    assert!(stream.text().contains("Windows with events: 1, together 2.0 µs\nWhy: late (1)"));
}

#[test]
fn any_id_is_counted() {
    let mut stream = Stream::default();
    for id in [9, u16::MAX, 4096, 4095, 9, u16::MAX, 3] {
        stream.format(id, &format!("e{id}"));
        stream.event(0, 1, id, 40);
    }
    let events = json!({"e3": 1, "e9": 2, "e4095": 1, "e4096": 1, "e65535": 2});
    assert_eq!(stream.json()["cpus"][0]["events"], events);
}

#[test]
fn kinds_of_event_past_the_limit_are_pooled_over_all_restarts() {
    let mut stream = Stream::default();
    for cpus in [0..4, 3..5] {
        let events = cpus.flat_map(|cpu| (0..=u16::MAX).map(move |id| (cpu, id, 1))).collect();
        stream.item(Item::Summary(&Summary { events, ..Summary::default() }));
        stream.item(Item::Restart);
    }
    let cpus = stream.analysis.result(&stream.feed.catalog).cpus;
    let counted = [3, 4].map(|cpu| (cpus[cpu].events.len(), cpus[cpu].total));
    assert_eq!(counted, [(65_536, 131_072), (1, 65_536)]);
}

#[test]
fn tasks_past_the_limit_are_pooled_and_still_counted() {
    let mut stream = Stream::default();
    stream.format(7, "tick");
    (1..=MAX_TASKS as i32 + 9).for_each(|pid| stream.event(0, 1, 7, pid));
    let tasks = &stream.analysis.result(&stream.feed.catalog).cpus[0].tasks;
    assert_eq!((tasks.len(), tasks[0].pid, tasks[0].count), (MAX_TASKS + 1, OTHER_PID, 9));
}
