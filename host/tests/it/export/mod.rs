//! `export`, checked by the programs that it writes for.

mod perfetto;
pub mod processor;
mod trace_dat;

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::program::{data, dovetrace, refusal, succeed};

/// Exports `file` into `folder`.
fn export(file: &Path, to: &str, folder: &TempDir) -> PathBuf {
    let out = folder.path().join(to);
    succeed(dovetrace().arg("export").arg(file).args(["--to", to, "-o"]).arg(&out));
    out
}

#[test]
fn a_failed_export_leaves_files_as_they_were() {
    let folder = TempDir::new().unwrap();
    let out = folder.path().join("lost.dat");
    std::fs::copy(data("lost.dat"), &out).unwrap();
    for file in [data("absent.dat"), out.clone()] {
        refusal(dovetrace().arg("export").arg(file).args(["--to", "perfetto", "-o"]).arg(&out));
        assert!(std::fs::read(&out).unwrap() == std::fs::read(data("lost.dat")).unwrap());
    }
}

#[test]
fn a_full_disk_is_an_error_that_names_the_file() {
    let mut export = dovetrace();
    export.arg("export").arg(data("lost.dat")).args(["--to", "trace-dat", "-o", "/dev/full"]);
    assert!(refusal(&mut export).contains("cannot write /dev/full"));
}
