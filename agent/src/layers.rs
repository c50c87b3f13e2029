//! Tests that imports run one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each module may use only those before it.
const LAYERS: [&str; 19] = [
    "system",
    "fault",
    "log",
    "memory",
    "plan",
    "flags",
    "rings",
    "probe",
    "tracefs",
    "setup",
    "sources",
    "recording",
    "link",
    "metadata",
    "mode",
    "stream",
    "watch",
    "serve",
    "main",
];

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    paths.filter(|path| path.extension() == Some("rs".as_ref())).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().to_owned()
}

/// The modules that a file names after a prefix, as in `prefix::a::b` and `prefix::{a, b::c}`.
fn named(file: &Path, prefix: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap();
    let paths = text.split(prefix).skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    paths.map(|path| path.trim_start().chars().take_while(|&c| is_word(c)).collect()).collect()
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

#[test]
fn a_module_uses_only_the_layers_below_it() {
    let layer = |name: &str| LAYERS.iter().position(|&layer| layer == name);
    for file in files(&root()).iter().filter(|file| !file.ends_with("layers.rs")) {
        let top = file.strip_prefix(root()).unwrap().iter().next().unwrap();
        let own = layer(&stem(top.as_ref())).unwrap_or_else(|| panic!("{top:?} has no layer"));
        for used in named(file, "crate::") {
            assert!(layer(&used).is_none_or(|used| used <= own), "{file:?} uses {used}");
        }
    }
}

#[test]
fn the_files_of_a_folder_use_each_other_in_no_circle() {
    let siblings = |file: &Path| {
        let names = named(file, "super::").into_iter();
        names.map(|name| file.with_file_name(name + ".rs")).collect::<Vec<_>>()
    };
    let mut left: BTreeMap<_, _> =
        files(&root()).into_iter().map(|file| (file.clone(), siblings(&file))).collect();
    while let Some(free) =
        left.iter().find(|(_, used)| !used.iter().any(|file| left.contains_key(file)))
    {
        let free = free.0.clone();
        left.remove(&free);
    }
    assert!(left.is_empty(), "{:?}", left.keys());
}
