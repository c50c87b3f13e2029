//! A recording gives the same results whether it is read or replayed through the agent.

use crate::link::rig::Rig;
use crate::program::json;

#[test]
fn the_report_and_the_latencies_are_the_same() {
    for name in ["nklock", "mutex", "relax-syscalls", "lost", "attached", "armv7-preempt"] {
        let rig = Rig::new(&format!("{name}.dat"));
        rig.record(&format!("exec:{}", rig.agent_script()), &["--events", "all"]).ends_with(0);
        for command in ["report", "latency"] {
            let [read, replayed] = [&rig.original, &rig.capture()].map(|file| {
                let mut result = json(command, file, &[]);
                // These rest on what each kind of file tells of how it was recorded.
                for key in ["recording", "notes", "record_next"] {
                    result.as_object_mut().unwrap().remove(key);
                }
                result
            });
            assert!(read["cpus"].as_array().is_some_and(|cpus| !cpus.is_empty()));
            assert!(read == replayed, "{command} of {name}:\n{read}\n{replayed}");
        }
    }
}
