//! The README, the pages under `docs/` and the man pages say what the product does.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::program::{agent, dovetrace, root, succeed};

/// Each page, with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let listed = ["docs", "docs/maintainers"].map(|it| fs::read_dir(root().join(it)).unwrap());
    let docs = listed.into_iter().flatten().map(|entry| entry.unwrap().path());
    let top = ["README.md", "CONTRIBUTING.md"].map(|name| root().join(name));
    let paths = docs.filter(|path| path.is_file()).chain(top);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Runs each `$ ` line of a `console` block, in a folder that has the checkout's test data.
/// In the lines under it, `...` stands for any lines and `[..]` for any text.
#[test]
fn console_examples_print_what_they_show() {
    let programs = agent().parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut examples = 0;
    for (page, text) in pages() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(root().join("host"), folder.path().join("host")).unwrap();
        let blocks = text.split("```console").skip(1).flat_map(|rest| rest.split("```").next());
        for example in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
            let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
            let mut shell = Command::new("sh");
            shell.args(["-c", command]).current_dir(&folder).env("PATH", &path);
            let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
            println!("{}: {command}", page.display());
            snapbox::assert_data_eq!(printed.trim_end(), shown.trim_end());
            examples += 1;
        }
    }
    assert!(examples >= 6, "only {examples} examples were found");
}

/// The examples that need a board: clap refuses a wrong flag or value before it gets to `--help`.
#[test]
fn other_examples_use_flags_that_exist() {
    let mut examples = 0;
    for (_, text) in pages() {
        let mut is_fenced = false;
        for line in text.lines() {
            is_fenced ^= line.starts_with("```");
            let code = Some(line).filter(|line| is_fenced || line.starts_with("    "));
            let Some(rest) = code.and_then(|code| code.trim().strip_prefix("dovetrace ")) else {
                continue;
            };
            let words = shlex::split(rest.trim_end_matches('\\')).unwrap().into_iter();
            let words = words.take_while(|word| !word.starts_with(['|', '>', '&', '[']));
            succeed(dovetrace().args(words).arg("--help"));
            examples += 1;
        }
    }
    assert!(examples >= 15, "only {examples} examples were found");
}

fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = |c: char| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_');
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(|c| !kept(c), "")
            .replace(' ', "-")
    };
    fs::read_to_string(page).unwrap().lines().filter(|it| it.starts_with('#')).map(anchor).collect()
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    for (page, text) in pages() {
        let name = page.strip_prefix(root()).unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(&format!("({name})")), "{name}");
        let links = text.split("](").skip(1).flat_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{name}: {link}");
            assert!(
                anchor.is_empty() || anchors(&target).contains(&anchor.into()),
                "{name}: {link}"
            );
        }
    }
}

#[test]
fn the_manual_has_a_page_for_each_command_and_completions() {
    let share = tempfile::tempdir().unwrap();
    succeed(dovetrace().arg("manual").arg(share.path()));
    let read = |name| fs::read_to_string(share.path().join(name)).unwrap();
    assert!(read("man/man1/dovetrace-deploy.1").contains(r"\-\-service"));
    assert!(read("bash-completion/completions/dovetrace.bash").contains("--service"));
}
