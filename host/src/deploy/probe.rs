//! Builds the probe for a board's kernel, copies it and loads it.

use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::kernel::{Kernel, MODULE};
use super::program::family;
use super::shell::{Shell, digest};
use crate::board::Profile;
use crate::link::SPARE_FOLDERS;

/// Loads the probe, in place of any that is loaded, and gives its path on the board.
pub(crate) fn deploy_probe(
    profile: &Profile,
    folder: &Path,
    progress: &mut dyn FnMut(&str),
) -> anyhow::Result<String> {
    let kernel = Kernel::open(folder)?;
    let mut shell = Shell::open(profile.link.login().context(super::NO_LOGIN)?)?;
    check_same_kernel(&mut shell, &kernel)
        .with_context(|| format!("{} is not the kernel that the board runs", folder.display()))?;
    progress(&format!("building the probe for {}", kernel.release));
    let module = kernel.build_probe()?;

    let paths = SPARE_FOLDERS.map(|folder| format!("{folder}/{MODULE}"));
    let path = super::first_usable(&mut shell, &paths, "true")?
        .with_context(|| format!("the board lets no file be written at {}", paths.join(" or ")))?;
    progress(&format!("copying the probe to {path}"));
    shell.install(&path, "600", &module)?;
    shell.run("! grep -qs '^dovetrace_probe ' /proc/modules || rmmod dovetrace_probe").context(
        "the probe that is loaded cannot be replaced: end the recording that uses it, or reboot",
    )?;
    shell.run(&format!("insmod {path} || {{ dmesg | tail -n 3; false; }}")).context(
        "the board's kernel refuses the probe: it was built from another folder, or loads only \
         signed modules",
    )?;
    Ok(path)
}

/// The kernel checks a module's release, but not the options that move its structures' members.
fn check_same_kernel(shell: &mut Shell, kernel: &Kernel) -> anyhow::Result<()> {
    let text = shell.run(
        "echo \"release=$(uname -r)\"; echo \"machine=$(uname -m)\"; [ ! -r /proc/config.gz ] || \
         echo \"config=$(gunzip < /proc/config.gz | grep '=y$' | sha256sum)\"",
    )?;
    let value = |key| text.lines().find_map(|line| line.trim().strip_prefix(key));
    let (Some(release), Some(machine)) = (value("release="), value("machine=")) else {
        bail!("the board says: {text}");
    };
    let built = &kernel.release;
    ensure!(release == built, "it is Linux {built}, and the board runs {release}");
    if let Some(built) = kernel.family().filter(|&built| built != family(machine)) {
        bail!("it is built for {built}, and the board is {machine}");
    }
    ensure!(
        value("config=").is_none_or(|sum| sum.starts_with(&digest(kernel.built_in().as_bytes()))),
        "both are Linux {release}, but its .config differs from the board's /proc/config.gz"
    );
    Ok(())
}
