//! The pages, as a browser shows them.

pub mod browser;

use std::ffi::OsStr;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use crate::program::{data, dovetrace, json, refusal, replay, succeed};
use browser::{Seen, drive};

pub const PHONE: u32 = 360;
const DESKTOP: u32 = 1200;

fn page(dir: &TempDir, file: impl AsRef<OsStr>, flags: &[&str]) -> PathBuf {
    let page = dir.path().join("page.html");
    succeed(dovetrace().arg("html").arg(file).args(flags).arg("-o").arg(&page));
    page
}

fn number(shown: &str) -> f64 {
    shown.split(' ').next().unwrap().replace(',', "").parse().expect(shown)
}

#[track_caller]
pub fn assert_micros(shown: &str, ns: &Value) {
    assert!((number(shown) * 1e3 - ns.as_f64().unwrap()).abs() < 50.1, "{shown} µs is not {ns} ns");
}

#[track_caller]
pub fn assert_count(shown: &str, count: &Value) {
    assert_eq!(number(shown), count.as_f64().unwrap());
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|entry| entry["name"] == name).expect(name)
}

#[test]
fn without_scripts_a_recordings_page_has_the_figures_of_the_json() {
    let (dir, file) = (tempfile::tempdir().unwrap(), data("preempt.dat"));
    let queries = [
        "#verdict h1",
        "#threads tbody tr",
        "#thread-0 [id^=wakeup] summary",
        "#thread-0 .cycle:first-child tbody tr",
        "#thread-0 .costs tbody tr",
        "#cpu-1 .counts > :first-child tbody tr",
        "#thread-0 .cycle:first-child .plot .culprit i",
        "#thread-0 .cycle:first-child .plot :is(.start, .end)",
    ];
    let seen = Seen::open(&page(&dir, &file, &[]), DESKTOP, &queries);
    let (latency, report) = (json("latency", &file, &[]), json("report", &file, &[]));
    let servo = named(&latency["threads"], "servo");

    assert!(seen.texts(0)[0].starts_with("servo: 5 of 501 wake-ups late"), "{:?}", seen.texts(0));
    assert_eq!(seen.rows(1).len(), latency["threads"].as_array().unwrap().len());
    for row in seen.rows(1).iter().filter(|row| row[10] != "0") {
        let thread = named(&latency["threads"], &row[0]);
        assert_count(&row[10], &thread["wakeups"]);
        for (shown, figure) in row[6..].iter().zip(["max", "p99", "mean", "min"]) {
            assert_micros(shown, &thread["latency_ns"][figure]);
        }
        for (column, total) in [(1, "late"), (2, "overruns"), (4, "mode_switches")] {
            assert_count(&row[column], &thread["totals"][total]);
        }
    }
    assert_eq!(seen.texts(2).len(), 5);
    for (rank, summary) in seen.texts(2).iter().enumerate() {
        assert_micros(summary, &servo["worst"][rank]["latency_ns"]);
        assert!(summary.contains("preempted: planner"), "{summary}");
        let link = format!("#wakeup-{}-{}", servo["pid"], servo["worst"][rank]["due_ns"]);
        assert!(seen.links().contains(&link), "no dot leads to {link}");
    }
    let segments = servo["worst"][0]["segments"].as_array().unwrap();
    assert_eq!(seen.rows(3).len(), segments.len());
    for (row, segment) in seen.rows(3).iter().zip(segments) {
        assert_eq!(row[0], segment["cause"]);
        assert_micros(&row[2], &segment["ns"]);
    }
    assert_eq!(seen.rows(4)[0][..3], ["preempted", "planner", "5"]);
    let events = report["cpus"][1]["events"].as_object().unwrap();
    assert_eq!(seen.rows(5).len(), events.len());
    seen.rows(5).iter().for_each(|row| assert_count(&row[1], &events[&row[0]]));

    // On the timeline the planner has the CPU for nearly all the time between the two ends.
    assert_eq!(seen.texts(6), ["planner"]);
    let ((left, width), ends) = (seen.places(6)[0], seen.places(7));
    let covered = (left + width).min(ends[1].0) - left.max(ends[0].0);
    assert!(covered > 0.9 * (ends[1].0 - ends[0].0) && covered > 500.0, "{covered} of {ends:?}");
}

#[test]
fn pages_answer_clicks_keys_and_touches_and_a_watch_s_reads_on_a_phone() {
    let dir = tempfile::tempdir().unwrap();
    let (source, capture) = (replay(dir.path(), "preempt.dat"), dir.path().join("watch.dvt"));
    succeed(dovetrace().args(["record", &source, "--watch", "-o"]).arg(&capture));
    drive("recording.mjs", dir.path());

    let queries = ["#thread-0 [id^=wakeup] .names .culprit", "#thread-0 .chart path.stroke.first"];
    let seen = Seen::open(&page(&dir, &capture, &[]), PHONE, &queries);
    assert_eq!(seen.texts(0), ["planner"; 5]);
    let means = seen.places(1);
    assert!(means.len() == 2 && means.iter().all(|&(_, width)| width > 200.0), "{means:?}");
    assert!(seen.text().contains("Windows with events"), "{}", seen.text());
}

#[test]
fn the_verdict_names_the_gravest_finding_and_never_hides_loss() {
    let cases: [(&str, &[&str], &str); 5] = [
        ("overrun.dat", &[], "servo: 5 overruns"),
        ("relax.dat", &[], "servo: 7 mode switches"),
        ("arm64-bus.dat", &["--deadline", "motion=150us"], "motion: 20 deadline misses"),
        ("preempt.dat", &["--threshold", "1ms"], "wake-ups was late"),
        ("lost.dat", &["--threshold", "1ms"], "There is no verdict"),
    ];
    for (file, flags, expected) in cases {
        let page = succeed(dovetrace().arg("html").arg(data(file)).args(flags));
        let headline = page.split_once("<h1>").unwrap().1.split_once("</h1>").unwrap().0;
        assert!(headline.contains(expected), "{file}: {headline}");
    }
}

#[test]
fn a_page_from_standard_input_is_the_same_small_page() {
    let file = data("night-3-regressed.dat");
    let by_name = succeed(dovetrace().arg("html").arg(&file));
    let piped = succeed(dovetrace().args(["html", "-"]).stdin(std::fs::File::open(&file).unwrap()));
    // The script's data has the name too, packed.
    let [by_name_body, piped_body] =
        [&by_name, &piped].map(|page| page.split_once("</main>").unwrap().0);
    assert!(by_name_body.replace("night-3-regressed.dat", "standard input") == piped_body);
    assert!(piped.len() < 400_000, "{} bytes", piped.len());
}

#[test]
fn the_longest_cycle_shows_who_ran_while_the_thread_waited() {
    let page = succeed(dovetrace().arg("html").arg(data("mutex.dat")));
    let cycle = page.split_once(" longest cycle · ").unwrap().1.split_once("</details>").unwrap().0;
    assert!(cycle.contains(r#"<div class="culprit">logger</div>"#), "{cycle}");
}

#[test]
fn a_page_says_that_its_recording_was_cut_short() {
    let dir = tempfile::tempdir().unwrap();
    let (source, capture) = (replay(dir.path(), "preempt.dat"), dir.path().join("cut.dvt"));
    succeed(dovetrace().args(["record", &source, "-o"]).arg(&capture));
    let whole = std::fs::read(&capture).unwrap();
    std::fs::write(&capture, &whole[..whole.len() * 3 / 4]).unwrap();
    let page = succeed(dovetrace().arg("html").arg(&capture));
    assert!(page.split_once("</section>").unwrap().0.contains("Warning: "));
}

#[test]
fn a_page_never_takes_the_place_of_its_recording() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::copy(data("lost.dat"), dir.path().join("a.dat")).unwrap();
    refusal(dovetrace().current_dir(&dir).args(["html", "a.dat", "-o", "./a.dat"]));
    assert_eq!(json("report", dir.path().join("a.dat"), &[])["lost"], 12_234);
}

#[test]
fn a_comparisons_page_has_the_figures_of_the_json() {
    let dir = tempfile::tempdir().unwrap();
    let page = dir.path().join("compare.html");
    let mut compare = dovetrace();
    compare.arg("compare").args([data("night-1.dat"), data("night-3-regressed.dat")]);
    let output = compare.args(["--format", "json", "--html"]).arg(&page).output().unwrap();
    let comparison: Value = serde_json::from_slice(&output.stdout).unwrap();
    let queries = ["#verdict", "#threads tbody tr", "#thread-0 path.area"];
    let seen = Seen::open(&page, PHONE, &queries);
    let verdict = &seen.texts(0)[0];
    assert!(verdict.contains("REGRESSION\n\nnight-3-regressed.dat is worse than night-1.dat"));
    assert!(verdict.contains("flasher"), "{verdict}");
    let row = &seen.rows(1)[0];
    let thread = named(&comparison["threads"], &row[0]);
    for (index, side) in ["base", "new"].into_iter().enumerate() {
        let shown = |column: usize| row[column].split(" → ").take(index + 1).last().unwrap();
        assert_count(shown(7), &thread[side]["wakeups"]);
        assert_micros(shown(6), &thread[side]["latency_ns"]["p99"]);
        assert_micros(shown(5), &thread[side]["latency_ns"]["max"]);
        assert_count(shown(2), &thread[side]["totals"]["late"]);
    }
    let [(_, base), (_, new)] = seen.places(2)[..] else { panic!("{:?}", seen.places(2)) };
    assert!(new > base, "the new distribution reaches further");
}
