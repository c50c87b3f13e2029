//! The output of `latency`, `latmus` and cyclictest on either side. cyclictest's files are from the
//! emulated board; the others are written here as those programs' sources print them.

use std::fmt::Write;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::compare;
use crate::program::{data, dovetrace, refusal};

/// Microseconds, each with how many wake-ups took that.
type Cells<'a> = &'a [(u64, u64)];

const HEALTHY: Cells = &[(9, 29_000), (10, 900), (14, 100)];
const SLOW: Cells = &[(9, 28_960), (10, 900), (14, 100), (84, 40)];

fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn texts(base: &str, new: &str) -> (i32, Value) {
    let (status, text) = compare(file(base).path(), file(new).path(), &["--format", "json"]);
    (status, serde_json::from_str(&text).unwrap())
}

fn saved(name: &str) -> String {
    std::fs::read_to_string(data(&format!("tools/{name}"))).unwrap()
}

fn worst(cells: Cells) -> f64 {
    cells.last().unwrap().0 as f64 + 0.4
}

/// The table that both print, for 30 seconds that are all alike.
fn table(mode: &str, cells: Cells, histogram: &str) -> String {
    let figures = format!("{:11.3}|{:11.3}|{:11.3}|{:8}|{:6}|", 9.1, 9.6, worst(cells), 0, 0);
    let second = format!("RTD|{figures}{:11.3}|{:11.3}\n", 9.1, worst(cells));
    let title = format!("RTT|  00:00:01  ({mode}, 1000 us period, priority 99)");
    format!("{title}\n{}{histogram}RTS|{figures}    00:00:30/00:00:30\n", second.repeat(30))
}

fn rows(cells: Cells, row: impl Fn(u64, u64) -> String) -> String {
    cells.iter().map(|&(us, count)| row(us, count) + "\n").collect()
}

pub fn latency_h(cells: Cells) -> String {
    let avg = rows(cells, |us, count| format!("HSD|    avg| {us:3} -{:3} | {count:8}", us + 1));
    table("periodic user-mode task", cells, &format!("HSD|    min|   9 - 10 |       30\n{avg}"))
}

fn latency_g(cells: Cells) -> String {
    let mut text = "# 00:00:30 (periodic user-mode task, 1000 us period, priority 99)\n\
                    # ----lat min|----lat avg|----lat max|-overrun|---msw|\n"
        .to_owned();
    writeln!(text, "#       9.100|      9.600|{:11.3}|       0|     0|\n9 1", worst(cells))
        .unwrap();
    text + &rows(cells, |us, count| format!("{us}.5 {}", count + 1))
        + &format!("{} 1\n", cells.last().unwrap().0 + 1)
}

fn latmus_g(cells: Cells) -> String {
    let head = "# Linux version 6.6.0-evl (me@here)\n# context: user\n# min latency: 9.100\n# avg latency: 9.600";
    let cells_text = rows(cells, |us, count| format!("{us} {count}"));
    format!("{head}\n# max latency: {:.3}\n# sample count: 30000\n{cells_text}", worst(cells))
}

fn cyclictest_v(cells: Cells) -> String {
    rows(cells, |us, count| vec![format!("{:8}:{:8}:{us:8}", 0, 1); count as usize / 2].join("\n"))
}

#[test]
fn each_histogram_passes_against_itself_and_shows_a_slow_tail() {
    type Form = fn(Cells) -> String;
    let forms: [(Form, _, _); 4] = [
        (latency_h, "sampling-*", 1),
        (latency_g, "sampling-*", 1),
        (latmus_g, "timer-responder:*", 1),
        (cyclictest_v, "cyclictest", 2),
    ];
    for (form, name, share) in forms {
        let quoted: String = form(HEALTHY).lines().map(|line| format!("> {line}\r\n")).collect();
        assert_eq!(texts(&form(HEALTHY), &quoted).0, 0, "{name}");
        let (status, result) = texts(&form(HEALTHY), &form(SLOW));
        let thread = &result["threads"][0];
        let found =
            json!([status, thread["name"], thread["new"]["wakeups"], thread["tail"]["new"]]);
        assert_eq!(found, json!([1, name, 30_000 / share, 40 / share]));
    }
}

#[test]
fn cyclictests_histogram_and_its_json_give_the_same_figures() {
    for base in ["cyclictest-base.txt", "cyclictest-base.json"] {
        for new in ["cyclictest-slow.txt", "cyclictest-slow.json"] {
            let (status, result) = texts(&saved(base), &saved(new));
            let new = &result["threads"][0]["new"];
            let found = json!([
                status,
                new["wakeups"],
                new["latency_ns"]["max"],
                result["threads"][0]["tail"]["new"]
            ]);
            assert_eq!(found, json!([1, 2000, 1_084_000, 23]), "{result}");
        }
        assert_eq!(texts(&saved("cyclictest-base.txt"), &saved(base)).0, 0);
    }
    let (status, text) =
        compare(data("tools/cyclictest-base.txt"), data("tools/cyclictest-nsecs.json.zst"), &[]);
    assert_eq!(status, 0, "{text}");
}

#[test]
fn a_recording_is_judged_against_a_benchmarks_output() {
    let base = file(&latency_h(&[(9, 29_000), (14, 1000)]));
    assert_eq!(compare(base.path(), data("night-2.dat"), &[]).0, 0);
    let (status, text) = compare(base.path(), data("night-3-regressed.dat"), &[]);
    assert!(
        status == 1 && text.contains("servo: culprit flasher") && text.contains("stand for servo"),
        "{text}"
    );
}

#[test]
fn what_lies_beyond_a_histogram_proves_nothing() {
    // Its last cell holds all from 19 µs up to the worst.
    let short =
        latmus_g(&[(9, 29_500), (19, 500)]).replace("max latency: 19.4", "max latency: 99.4");
    let (status, result) = texts(&short, &latmus_g(SLOW));
    assert!(
        status == 3 && result["reasons"][0].as_str().unwrap().contains("too short"),
        "{result}"
    );
    assert_eq!(texts(&latmus_g(&[(9, 29_500), (19, 500)]), &short).0, 3);
    assert_eq!(texts(&short, &short).0, 0);
}

#[test]
fn without_a_histogram_seconds_are_compared_and_a_summary_never_passes() {
    let [healthy, slow] = [HEALTHY, SLOW].map(|cells| table("user", cells, ""));
    assert_eq!([texts(&healthy, &healthy).0, texts(&healthy, &slow).0], [0, 1]);
    let status = |mean, max| {
        format!(
            "T: 0 (  190) P:70 I:500 C:   9000 Min:      3 Act:    3 Avg:{mean:5} Max:{max:8}\n"
        )
    };
    let against_healthy = |mean, max| texts(&status(4, 20), &status(mean, max)).0;
    assert_eq!(
        [(4, 20), (4, 900), (12, 30)].map(|(mean, max)| against_healthy(mean, max)),
        [3, 3, 1]
    );
}

#[test]
fn output_that_is_unclear_is_refused_or_left_out_with_the_cause() {
    let histogram = saved("cyclictest-slow.txt");
    let without_a_row: Vec<_> = histogram.lines().filter(|it| !it.starts_with("000004")).collect();
    for (text, cause) in [
        (histogram.repeat(2), "several runs"),
        (latency_h(HEALTHY).repeat(2), "several runs"),
        ("003700 000900\n003701 000100".into(), "nanoseconds"),
        (without_a_row.join("\n"), "rows are missing"),
        (saved("cyclictest-slow.json")[..600].into(), "not whole"),
    ] {
        let message = refusal(dovetrace().arg("compare").args([file(&text).path(); 2]));
        assert!(message.contains(cause), "{message}");
    }
    // `-B 5000` is not printed.
    let wide = latency_h(&[(1, 29_900), (2, 100)]).replace("  2.400", " 14.400");
    assert!(texts(&wide, &wide).1["notes"].to_string().contains("`-B`"));
    assert!(refusal(dovetrace().arg("latency").arg(file(&histogram).path())).contains("`compare`"));
}

#[test]
fn a_page_gives_no_duration_that_a_benchmark_has_not_told() {
    let (run, page) = (file(&latmus_g(HEALTHY)), file(""));
    assert_eq!(compare(run.path(), run.path(), &["--html", page.path().to_str().unwrap()]).0, 0);
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("<td>unknown</td>") && !page.contains("<td>0.0 µs</td>"));
}
