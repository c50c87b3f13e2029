//! User addresses, against a program that tells where it was loaded.

use std::path::{Path, PathBuf};
use std::process::Command;

use dovetrace::analysis::latency::Programs;
use dovetrace::stream::{Catalog, Mapping};

use super::script::{SERVO, Script};
use super::thread;
use crate::program::{data, dovetrace, succeed};

const SOURCE: &str = r#"#include <stdio.h>
void touch_cold_page(void) {}
int main(void) {
    printf("%lx\n", (unsigned long)touch_cold_page);
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;) putchar(c);
}
"#;

/// Builds and runs it. Gives its file, the function's address and its executable mappings.
fn run(folder: &Path, flags: &[&str]) -> (PathBuf, u64, Vec<Mapping>) {
    std::fs::write(folder.join("axis.c"), SOURCE).unwrap();
    succeed(Command::new("gcc").current_dir(folder).args(["axis.c", "-o", "axis"]).args(flags));
    let output = succeed(&mut Command::new(folder.join("axis")));
    let hex = |text: &str| u64::from_str_radix(text, 16).unwrap();
    let mapping = |line: &str| {
        let cells: Vec<_> = line.split_whitespace().collect();
        let (start, end) = cells[0].split_once('-')?;
        let path = (*cells.get(5).filter(|_| cells[1].contains('x'))?).into();
        Some(Mapping { start: hex(start), end: hex(end), offset: hex(cells[2]), path })
    };
    let address = hex(output.lines().next().unwrap());
    (folder.join("axis"), address, output.lines().filter_map(mapping).collect())
}

#[test]
fn a_position_independent_program_is_found_by_its_mappings() {
    let folder = tempfile::tempdir().unwrap();
    let (file, address, mappings) = run(folder.path(), &["-g", "-fPIE", "-pie"]);
    let programs = Programs::open(&[file]).unwrap();
    let mut catalog = Catalog::default();
    assert_eq!(programs.describe(101, address, false, &catalog), format!("{address:#x}"));

    let library = mappings.iter().find(|it| it.path.contains("libc")).unwrap().clone();
    catalog.processes.insert(101, 100);
    catalog.mappings.insert(100, mappings);
    let place = programs.describe(101, address, false, &catalog);
    assert!(place.starts_with("touch_cold_page at ") && place.ends_with("axis.c:2"), "{place}");
    let elsewhere = programs.describe(101, library.start + 16, false, &catalog);
    assert_eq!(elsewhere, format!("libc.so.6+{:#x}", library.offset + 16));
}

#[test]
fn a_fault_is_placed_in_a_fixed_program_that_has_only_symbols() {
    let folder = tempfile::tempdir().unwrap();
    let (file, address, _) = run(folder.path(), &["-no-pie"]);
    let fault = format!("cobalt_thread_fault: ip={address:#x} type=0xe");
    let mut script = Script::default();
    script.events(0, 1, SERVO, &[&fault, "cobalt_shadow_gorelax: reason=fault"]);
    let servo = thread(&script.analyse(&["--elf", file.to_str().unwrap()]), "servo");
    assert_eq!(servo["mode_switches"][0]["place"][0], "touch_cold_page");
}

#[test]
fn a_function_that_has_no_symbol_is_not_given_its_neighbours_name() {
    let folder = tempfile::tempdir().unwrap();
    let (file, address, _) = run(folder.path(), &["-no-pie"]);
    succeed(Command::new("objcopy").arg("--strip-symbol=touch_cold_page").arg(&file));
    let place = Programs::open(&[file]).unwrap().describe(101, address, false, &Catalog::default());
    assert_eq!(place, format!("{address:#x}"));
}

#[test]
fn a_file_that_is_no_program_is_refused_by_name() {
    let (recording, key) = (data("relax.dat"), data("relax.csv"));
    let output = dovetrace().arg("latency").arg(recording).arg("--elf").arg(key).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("relax.csv: cannot be read as an ELF")
    );
}
