//! Picks or builds the agent that suits a board.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};

use super::elf;

/// The processor family of a `uname -m` or of a Rust target.
pub fn family(name: &str) -> &str {
    match name.split('-').next().unwrap_or(name) {
        "i586" | "i686" => "i386",
        arm if arm.starts_with("arm") => "arm",
        riscv if riscv.starts_with("riscv64") => "riscv64",
        other => other,
    }
}

/// The Rust target for a board whose `uname -m` is `machine`. The profile's holds where it fits:
/// a Raspberry Pi 4, for one, may run a 32-bit kernel.
pub fn target<'a>(machine: &str, of_profile: Option<&'a str>) -> anyhow::Result<&'a str> {
    let usual = match machine {
        "x86_64" => Some("x86_64-unknown-linux-gnu"),
        "aarch64" => Some("aarch64-unknown-linux-gnu"),
        "armv7l" | "armv8l" => Some("armv7-unknown-linux-gnueabihf"),
        _ => None,
    };
    let fitting = of_profile.filter(|target| family(target) == family(machine));
    fitting.or(usual).or(of_profile).with_context(|| {
        format!("no Rust target is known for a {machine} board: set `target` in its profile")
    })
}

/// An agent for `target`: the release archive's, else a static one built from the source that this
/// program was built from, else the one installed beside this program.
pub fn find(target: &str, progress: &mut dyn FnMut(&str)) -> anyhow::Result<PathBuf> {
    let this = std::env::current_exe()?;
    let released = this.with_file_name("../lib/dovetrace").join(target).join("dovetrace-agent");
    if released.exists() {
        return Ok(released);
    }
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    if checkout.join("scripts/cross-build").exists() {
        progress(&format!(
            "building the agent for {target}, which takes a minute or more the first time"
        ));
        return build(&checkout, target);
    }
    let suits =
        |file: &PathBuf| std::fs::read(file).is_ok_and(|it| elf::family(&it) == family(target));
    if let Some(installed) = crate::link::local_agent().filter(suits) {
        return Ok(installed);
    }
    bail!(
        "there is no agent for {target} here, and no source to build one from. Use the release \
         archive, or run `scripts/cross-build --static {target}` in a checkout and pass the \
         result as --agent"
    )
}

fn build(checkout: &Path, target: &str) -> anyhow::Result<PathBuf> {
    let mut script = Command::new(checkout.join("scripts/cross-build"));
    let output = script.args(["--static", target]).stdin(Stdio::null()).output()?;
    ensure!(
        output.status.success(),
        "cannot build the agent for {target}; --agent takes one built elsewhere\n{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_board_decides_where_its_profile_does_not_fit() {
        let musl = "aarch64-unknown-linux-musl";
        assert_eq!(target("aarch64", Some(musl)).unwrap(), musl);
        assert_eq!(target("armv7l", Some(musl)).unwrap(), "armv7-unknown-linux-gnueabihf");
        assert!(target("armv6l", None).unwrap_err().to_string().contains("`target`"));
    }
}
