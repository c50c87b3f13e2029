//! The virtual board's own scripts.

use std::process::Command;

use crate::program::{agent, dovetrace, root, succeed};

#[test]
fn a_script_gives_all_its_output_and_its_status_on_two_counted_cpus() {
    // A library under /tmp, where the board mounts a tmpfs.
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    let build = "echo 'int answer(void) { return 7; }' | gcc -shared -xc - -o libanswer.so && \
                 echo 'int answer(void); int main(void) { return answer(); }' | \
                 gcc -xc - -L. -lanswer -Wl,-rpath,$PWD -o answer";
    succeed(Command::new("sh").args(["-c", build]).current_dir(&dir));
    // A Dovetail kernel can load a module only while its text is protected.
    let script = "dmesg | grep -c 'Write protecting the kernel'; seq 30000; answer";
    std::fs::write(dir.path().join("script"), script).unwrap();

    let options = "--agent none --icount --cpus 2 --speed 4 --time-limit 900 \
                   --dir board --add answer --script script";
    let mut run = Command::new(root().join("boards/virtual/run"));
    let output = run.args(options.split_whitespace()).current_dir(&dir).output().unwrap();
    assert_eq!(output.status.code(), Some(7), "{}", String::from_utf8_lossy(&output.stderr));
    let expected: String = [1].into_iter().chain(1..=30000).map(|n| format!("{n}\n")).collect();
    assert!(output.stdout == expected.as_bytes(), "{} bytes came", output.stdout.len());
}

#[test]
fn the_generators_scorer_tells_wrong_answers_from_right_ones() {
    let mut python = Command::new("/usr/bin/python3");
    succeed(
        python
            .args(["-B", "-m", "unittest", "generator.test_judge"])
            .current_dir(root().join("scripts")),
    );
}

/// Records `SEED:KIND`s on PREEMPT_RT with the default events, and wants every answer right.
fn all_are_right(cpus: &str, speed: &str, runs: &str) {
    let dir = tempfile::tempdir().unwrap();
    let mut bench = Command::new(root().join("scripts/bench-generator"));
    bench.arg(dir.path()).args(["--seeds", runs, "--cpus", cpus, "--speeds", speed]);
    bench.arg("--agent").arg(agent()).arg("--dovetrace").arg(dovetrace().get_program());
    let output = bench.output().unwrap();
    let [score, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let counts = score.lines().find_map(|line| line.strip_prefix("right ")).unwrap_or_default();
    let right: usize = counts.split_whitespace().flat_map(str::parse::<usize>).sum();
    assert!(output.status.success() && right == runs.split(',').count(), "{score}{errors}");
}

#[test]
fn generated_applications_get_their_answers_at_1_ns_an_instruction() {
    all_are_right("2", "1", "220:none,207:lock-chain,211:deadlock,218:deadline-budget");
}

#[test]
fn generated_applications_get_their_answers_at_4_ns_an_instruction() {
    all_are_right("1", "4", "117:none,108:inversion,112:runaway,119:rt-throttling,121:backlog");
}

#[test]
fn generated_applications_get_their_answers_at_16_ns_an_instruction() {
    all_are_right("1", "16", "316:none,301:preemption,304:overrun,315:masked,322:slow-phase");
}
