//! End-to-end times along chains of threads.

use serde_json::{Value, json};

use super::applications::three_ways;
use super::pipeline::{Post, Thread};
use super::script::{Script, date};
use super::{analyse, list, micros, number};
use crate::link::rig::Rig;
use crate::program::{data, dovetrace, refusal, succeed};

const NAMED: &str = "--chain=sensor,controller,actuator=300us";

#[track_caller]
fn only_chain(result: &Value) -> &Value {
    let [chain] = list(&result["chains"]) else { panic!("{}", result["chains"]) };
    chain
}

#[test]
fn a_pipeline_is_within_five_microseconds_of_its_key_and_blames_the_slow_stage() {
    for (recording, flags, misses) in
        [("apps/pipeline", &[NAMED][..], 5), ("apps/pipeline-1cpu", &[], 0)]
    {
        let key = std::fs::read_to_string(data(&format!("{recording}.csv"))).unwrap();
        let row = |line: &str| line.split(',').skip(3).flat_map(str::parse).collect::<Vec<i64>>();
        let rows: Vec<_> = key.lines().skip(1).map(row).collect();
        for result in three_ways(recording, flags) {
            let chain = only_chain(&result);
            assert_eq!(chain["threads"], json!(["sensor", "controller", "actuator"]));
            assert_eq!(
                [&chain["count"], &chain["unmeasured"], &chain["deadline_misses"]],
                [299, 0, misses]
            );
            assert!(list(&chain["worst"]).len() >= 10);
            for (rank, cycle) in list(&chain["worst"]).iter().enumerate() {
                let (due_ns, ns) = (number(&cycle["due_ns"]), number(&cycle["end_to_end_ns"]));
                let row = rows.iter().find(|row| row[0].abs_diff(due_ns) < 5000).unwrap();
                assert!(ns.abs_diff(row[2] - row[0]) < 5000, "{recording}: {cycle}");
                assert_eq!(
                    list(&cycle["stages"]).iter().map(|it| number(&it["ns"])).sum::<i64>(),
                    ns
                );
                assert!(
                    rank >= 5 || [&cycle["cause"], &cycle["culprit"]] == ["own-code", "controller"]
                );
            }
            let text = result["verdict"]["text"].as_str().unwrap();
            assert_eq!(
                text.starts_with("sensor → controller → actuator: 5 of 299"),
                misses > 0,
                "{text}"
            );
        }
    }
}

#[test]
fn a_watch_has_the_figures_of_a_stream_on_evl_too() {
    let [_, stream, watch] = three_ways("evl/crosscpu", &["--chain=planner,servo=1ms"]);
    let figures = |result| {
        let paths = ["/count", "/end_to_end_ns/mean", "/end_to_end_ns/max", "/stages", "/worst/0"];
        paths.map(|path| only_chain(result).pointer(path).unwrap())
    };
    assert_eq!(figures(&watch), figures(&stream));
    assert_eq!(only_chain(&watch)["count"], 499);
}

#[test]
fn a_named_chain_may_begin_or_end_in_the_middle_and_leave_stages_out() {
    let flags = ["--chain=sensor,act*", "--chain=controller,actuator", "--chain=sensor,controller"];
    let result = analyse(&data("apps/pipeline-1cpu.dat"), &flags);
    let outline = |it: &Value| (list(&it["threads"]).len(), micros(&it["end_to_end_ns"]["p50"]));
    let found: Vec<_> = list(&result["chains"]).iter().map(outline).collect();
    assert_eq!(found, [(2, 136), (3, 129), (2, 95)]);
}

#[test]
fn a_chain_that_cannot_be_judged_is_said_and_is_not_fine() {
    let rig = Rig::new("apps/pipeline-1cpu.dat");
    let source = format!("exec:{}", rig.agent_script());
    let flags = ["--watch", "--chain=sensor,valve", "-o"];
    succeed(dovetrace().args(["record", &source]).args(flags).arg(rig.capture()));
    for (file, flag, words) in [
        (data("apps/pipeline-1cpu.dat"), "--chain=actuator,sensor", "No input went through"),
        (rig.capture(), "--chain=sensor,actuator", "the chain sensor → valve"),
        (rig.capture(), NAMED, "cannot be applied afterwards"),
    ] {
        let verdict = analyse(&file, &[flag])["verdict"].take();
        assert_eq!(verdict["status"], "unknown");
        assert!(verdict["text"].as_str().unwrap().contains(words), "{verdict}");
    }
    for (flag, words) in [("--chain=a", "2 to 8 threads"), ("--chain=a,b=300", "with its unit")] {
        assert!(refusal(dovetrace().args(["latency", "-", flag])).contains(words));
    }
}

#[test]
fn top_lists_a_chain_and_its_miss() {
    let text = succeed(dovetrace().arg("top").arg(data("apps/pipeline-1cpu.dat")).arg(NAMED));
    let has_line = |words: &str| text.lines().any(|it| it.split_whitespace().eq(words.split(' ')));
    assert!(has_line("sensor → controller → actuator 299 0 5 135.4 528.7"), "{text}");
    assert!(text.contains("chain missed: own-code (controller)"), "{text}");
}

fn threads(is_cobalt: bool) -> [Thread; 3] {
    [("sensor", 0), ("filter", 1), ("valve", 2)].map(|(name, cpu)| Thread { name, cpu, is_cobalt })
}

fn each_millisecond(count: i64) -> impl Iterator<Item = i64> {
    (1..=count).map(|cycle| cycle * 1000)
}

/// Three stages with these times for each input, and the last one's outputs.
fn pipeline(
    threads: [Thread; 3],
    inputs: i64,
    work: impl Fn(usize) -> [i64; 2],
) -> (Script, Vec<Post>) {
    let mut script = Script::on_mono_clock();
    let posts = threads[0].produce(&mut script, each_millisecond(inputs));
    let posts = threads[1].consume(&mut script, &posts, |number| work(number)[0]);
    let outputs = threads[2].consume(&mut script, &posts, |number| work(number)[1]);
    (script, outputs)
}

/// Checks each time against the outputs. Gives the counts of inputs measured, unmeasured and missed.
#[track_caller]
fn counts(chain: &Value, outputs: &[Post]) -> [i64; 3] {
    for cycle in list(&chain["worst"]) {
        let output =
            outputs.iter().find(|it| date(it.due).abs_diff(number(&cycle["due_ns"])) < 2000);
        let error = micros(&cycle["end_to_end_ns"]) - output.map(|it| it.at + 1 - it.due).unwrap();
        assert!(error.abs() <= 1 || (error < 0 && cycle["at_least"] == true), "{error}: {cycle}");
    }
    ["count", "unmeasured", "deadline_misses"].map(|key| number(&chain[key]))
}

#[test]
fn a_backlog_is_unmeasured_and_a_full_pipeline_is_not() {
    let slow =
        |usual: [i64; 2], once: [i64; 2]| move |number| if number == 20 { once } else { usual };
    for (work, expected, culprit) in [
        // Each stage is still busy as the one before it begins the next input.
        (slow([800, 800], [800, 900]), [40, 0, 0], "valve"),
        // The first input is through before the three that have piled up behind it.
        (slow([50, 10], [3500, 10]), [37, 3, 1], "filter"),
        // The last stage's one cycle has four inputs.
        (slow([50, 10], [50, 3500]), [36, 4, 0], ""),
        (slow([900, 10], [900, 3500]), [36, 4, 1], "valve"),
    ] {
        for is_cobalt in [true, false] {
            let (script, outputs) = pipeline(threads(is_cobalt), 40, work);
            let result = script.analyse(&["--chain=sensor,valve=1800us"]);
            let chain = only_chain(&result);
            assert_eq!(counts(chain, &outputs), expected, "{:?} {is_cobalt}", work(20));
            assert!(culprit.is_empty() || chain["worst"][0]["culprit"] == culprit, "{chain}");
            let text = result["verdict"]["text"].as_str().unwrap();
            assert_eq!(text.contains("cannot be judged"), expected[1] > 0, "{text}");
        }
    }
}

#[test]
fn a_linux_thread_can_feed_a_cobalt_thread() {
    let ([sensor, ..], [_, filter, valve]) = (threads(false), threads(true));
    let (script, outputs) = pipeline([sensor, filter, valve], 20, |_| [50, 10]);
    assert_eq!(counts(only_chain(&script.analyse(&[])), &outputs), [20, 0, 0]);
}

#[test]
fn a_stage_that_takes_each_fourth_input_may_take_longer_than_a_period() {
    let ([sensor, filter, _], mut script) = (threads(true), Script::on_mono_clock());
    let posts: Vec<_> =
        sensor.produce(&mut script, each_millisecond(80)).into_iter().step_by(4).collect();
    let outputs = filter.consume(&mut script, &posts, |_| 2500);
    // Only the second wake-up shows how many cycles make an input.
    assert_eq!(counts(only_chain(&script.analyse(&[])), &outputs)[0], 19);
}

#[test]
fn a_fan_in_is_measured_only_where_its_inputs_can_be_told_apart() {
    // In-band, a wait for the second producer looks like one for the same queue.
    for (is_cobalt, expected) in
        [(true, [[29, 1, 0], [29, 1, 0]]), (false, [[0, 30, 0], [1, 29, 0]])]
    {
        let ([sensor, filter, valve], mut script) = (threads(is_cobalt), Script::on_mono_clock());
        let mut posts = sensor.produce(&mut script, each_millisecond(30));
        posts.extend(filter.produce(&mut script, each_millisecond(30).map(|due| due + 500)));
        posts.sort_by_key(|post| post.at);
        let outputs =
            valve.consume(&mut script, &posts, |number| if number == 40 { 600 } else { 100 });
        let result = script.analyse(&[]);
        let of = |name: &str| list(&result["chains"]).iter().find(|it| it["threads"][0] == name);
        assert_eq!(["sensor", "filter"].map(|name| counts(of(name).unwrap(), &outputs)), expected);
    }
}

#[test]
fn a_chain_that_falls_silent_has_not_kept_its_deadline() {
    for (inputs, words) in [(600, "kept its deadline"), (570, "when its last input came through")] {
        let ([sensor, filter, _], mut script) = (threads(true), Script::on_mono_clock());
        let posts = sensor.produce(&mut script, each_millisecond(600));
        filter.consume(&mut script, &posts[..inputs], |_| 50);
        let verdict = script.analyse(&["--chain=sensor,filter=1ms"])["verdict"].take();
        assert!(verdict["text"].as_str().unwrap().contains(words), "{verdict}");
        assert_eq!(verdict["status"] == "fine", inputs == 600);
    }
}

#[test]
fn a_slower_stage_is_a_regression_though_no_wake_up_is_later() {
    let file = |slow_us: i64| {
        let work = |number| [if number % 30 == 29 { slow_us } else { 50 }, 10];
        pipeline(threads(true), 300, work).0.file()
    };
    let (base, new) = (file(50), file(450));
    let compare = |new: &tempfile::NamedTempFile| {
        let output = dovetrace().arg("compare").args([base.path(), new.path()]).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    let (status, text) = compare(&new);
    assert!(status == Some(1) && text.contains("valve: 10 of 300 inputs took"), "{text}");
    assert!(text.contains("filter took 454.0 µs against its usual 54.0 µs"), "{text}");
    let (status, text) = compare(&base);
    assert!(status == Some(0) && text.contains("end to end: pass"), "{text}");
}
