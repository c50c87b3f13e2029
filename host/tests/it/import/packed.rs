//! Inputs that are compressed as a whole.

use std::path::Path;
use std::process::Command;

use super::kernel_text;
use crate::program::{data, dovetrace, json, refusal};

const PACKERS: [&str; 3] = ["gzip", "xz", "zstd"];

fn packed(packer: &str, file: &Path) -> Vec<u8> {
    let output = Command::new(packer).args(["-1", "-c"]).arg(file).output().unwrap();
    assert!(output.status.success(), "{packer}");
    output.stdout
}

#[test]
fn every_kind_of_input_is_read_through_each_compressor() {
    let folder = tempfile::tempdir().unwrap();
    let (text, file) = (folder.path().join("text"), folder.path().join("packed"));
    std::fs::write(&text, kernel_text("stacks")).unwrap();
    for plain in [data("stored/watch-locks.dvt"), data("lost.dat"), text] {
        let expected = json("report", &plain, &[]);
        for packer in PACKERS {
            std::fs::write(&file, packed(packer, &plain)).unwrap();
            assert_eq!(json("report", &file, &[]), expected, "{packer} {plain:?}");
        }
    }
}

#[test]
fn one_that_is_cut_short_damaged_or_packed_twice_is_said_to_be() {
    let folder = tempfile::tempdir().unwrap();
    let (text, file) = (folder.path().join("text"), folder.path().join("packed"));
    std::fs::write(&text, kernel_text("armv7-preempt")).unwrap();
    let report = || {
        let mut command = dovetrace();
        command.arg("report").arg(&file);
        command
    };
    for packer in PACKERS {
        let mut bytes = packed(packer, &text);
        std::fs::write(&file, [&bytes, &bytes[..bytes.len() / 2]].concat()).unwrap();
        let output = report().output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && said.contains("file is cut short"), "{packer}: {said}");

        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        std::fs::write(&file, &bytes).unwrap();
        assert!(refusal(&mut report()).contains(&format!("its {packer} data cannot be")));
        std::fs::write(&file, packed("gzip", &file)).unwrap();
        assert!(refusal(&mut report()).contains("compressed twice"));
    }
}
