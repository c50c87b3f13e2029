//! A kernel's build folder, and the probe built against it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

macro_rules! sources {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../probe/", $name)))),*] };
}

/// The probe's source, so that it always suits this release's agent.
const SOURCES: &[(&str, &str)] = sources!(
    "Kbuild",
    "clock.c",
    "cobalt.c",
    "device.c",
    "dovetail.c",
    "evl.c",
    "late.c",
    "layout.h",
    "linux.c",
    "probe.h"
);
/// The file that kbuild makes of it.
pub const MODULE: &str = "dovetrace_probe.ko";

/// For each architecture: its option, kbuild's name for it, and its processor family.
const ARCHITECTURES: [(&str, &str, &str); 5] = [
    ("CONFIG_X86_64=y", "x86", "x86_64"),
    ("CONFIG_X86_32=y", "x86", "i386"),
    ("CONFIG_ARM64=y", "arm64", "aarch64"),
    ("CONFIG_ARM=y", "arm", "arm"),
    ("CONFIG_RISCV=y", "riscv", "riscv64"),
];

/// A folder that modules can be built against.
pub struct Kernel {
    folder: PathBuf,
    config: String,
    /// As `uname -r` has it.
    pub release: String,
}

impl Kernel {
    /// Reads a build folder, or a distribution's headers.
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let read = |file| {
            fs::read_to_string(folder.join(file)).with_context(|| {
                format!(
                    "{} is not the build folder of a kernel that has been built: cannot read {file}",
                    folder.display()
                )
            })
        };
        let (config, header) = (read(".config")?, read("include/generated/utsrelease.h")?);
        let release = header.split('"').nth(1).unwrap_or_default().into();
        let kernel = Self { folder: folder.into(), config, release };
        for option in ["CONFIG_MODULES=y", "CONFIG_TRACEPOINTS=y"] {
            ensure!(kernel.has(option), "the probe needs a kernel with {option}");
        }
        Ok(kernel)
    }

    fn has(&self, line: &str) -> bool {
        self.config.lines().any(|it| it == line)
    }

    /// The lines of its configuration that build something in.
    pub fn built_in(&self) -> String {
        self.config.lines().filter(|line| line.ends_with("=y")).flat_map(|it| [it, "\n"]).collect()
    }

    fn architecture(&self) -> Option<(&'static str, &'static str)> {
        let found = ARCHITECTURES.iter().find(|(option, ..)| self.has(option));
        found.map(|&(_, name, family)| (name, family))
    }

    /// Its processor family, named as in [`super::program::family`].
    pub fn family(&self) -> Option<&'static str> {
        Some(self.architecture()?.1)
    }

    /// The prefix of the gcc that built it.
    fn cross_prefix(&self) -> Option<&str> {
        let key = "CONFIG_CC_VERSION_TEXT=\"";
        let version = self.config.lines().find_map(|line| line.strip_prefix(key))?;
        Some(version.split(' ').next()?.rsplit_once("gcc")?.0)
    }

    /// Builds the probe. `ARCH` and `CROSS_COMPILE` in the environment overrule the kernel's own.
    pub fn build_probe(&self) -> anyhow::Result<Vec<u8>> {
        let work = tempfile::tempdir()?;
        for (name, text) in SOURCES {
            fs::write(work.path().join(name), text)?;
        }
        let mut make = Command::new("make");
        make.arg("-C").arg(&self.folder).arg(format!("M={}", work.path().display()));
        // Debugging information would take minutes on a serial line.
        make.args(["-s", "KCFLAGS=-g0", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"]);
        let is_foreign = self.family() != Some(super::program::family(std::env::consts::ARCH));
        for (name, value) in [
            ("ARCH", self.architecture().map(|(name, _)| name)),
            ("CROSS_COMPILE", self.cross_prefix().filter(|_| is_foreign)),
        ] {
            make.envs(value.filter(|_| std::env::var_os(name).is_none()).map(|it| (name, it)));
        }
        let output = make.stdin(Stdio::null()).output().context("cannot run make")?;
        ensure!(
            output.status.success(),
            "cannot build the probe against {}; CROSS_COMPILE chooses the compiler\n{}",
            self.folder.display(),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(fs::read(work.path().join(MODULE))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_source_file_of_the_probe_is_carried() {
        let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("probe")).unwrap();
        for name in folder.map(|file| file.unwrap().file_name().into_string().unwrap()) {
            let is_source = name.ends_with(".c") && !name.contains(".mod") || name.ends_with(".h");
            assert!(!is_source || SOURCES.iter().any(|&(known, _)| known == name), "{name}");
        }
    }

    #[test]
    fn the_configuration_tells_the_architecture_and_the_compiler() {
        let config = "CONFIG_CC_VERSION_TEXT=\"arm-poky-linux-gnueabi-gcc-13 (GCC) 13.2\"\n\
                      CONFIG_ARM=y\nCONFIG_E1000=m\n";
        let kernel = Kernel { folder: "".into(), config: config.into(), release: "".into() };
        assert_eq!(kernel.architecture(), Some(("arm", "arm")));
        assert_eq!(kernel.cross_prefix(), Some("arm-poky-linux-gnueabi-"));
        assert_eq!(kernel.built_in(), "CONFIG_ARM=y\n");
    }
}
