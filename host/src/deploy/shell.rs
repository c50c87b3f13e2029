//! Commands and files through a board's login, with no more on the board than Yocto's busybox.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::link::{self, Login, printf, quote};

/// How long a command may take. It allows one piece of a file at 9600 baud.
const COMMAND_LIMIT: Duration = Duration::from_secs(120);

/// A console has no error correction, so a file crosses it in pieces that are checked one by one.
const CONSOLE_PIECE_BYTES: usize = 16 * 1024;

/// How often a piece is sent that arrives damaged, or during which the link breaks.
const TRIES: usize = 5;

/// A shell on a board.
pub struct Shell(Login);

impl Shell {
    /// Logs in at an `ssh:` or `console:` SOURCE.
    pub fn open(source: &str) -> anyhow::Result<Self> {
        Ok(Self(Login::open(source)?))
    }

    /// Runs a script that must succeed, and gives its output.
    pub fn run(&mut self, script: &str) -> anyhow::Result<String> {
        let output = self.0.run(script, COMMAND_LIMIT)?;
        ensure!(output.status == 0, "the board says: {}", output.text.trim());
        Ok(output.text)
    }

    /// The output of a script that may fail, if it succeeds.
    pub fn ask(&mut self, script: &str) -> anyhow::Result<Option<String>> {
        let output = self.0.run(script, COMMAND_LIMIT)?;
        Ok((output.status == 0).then_some(output.text))
    }

    /// Whether the file at `path` holds exactly `content`.
    pub fn holds(&mut self, path: &str, content: &[u8]) -> anyhow::Result<bool> {
        let sum = self.ask(&format!("sha256sum < {}", quote(path)))?;
        Ok(sum.is_some_and(|sum| sum.contains(&digest(content))))
    }

    /// Writes a file that only root can read, and verifies it. `progress` hears the percentage sent.
    pub fn upload(
        &mut self,
        path: &str,
        content: &[u8],
        progress: &mut dyn FnMut(usize),
    ) -> anyhow::Result<()> {
        let file = quote(path);
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(content)?;
        let compressed = encoder.finish()?;
        let size = if self.0.takes_only_text() { CONSOLE_PIECE_BYTES } else { usize::MAX };
        let clear = format!("rm -f {file} {file}.piece*");
        let mut copy = || {
            self.run(&clear)?;
            let count = compressed.len().div_ceil(size);
            for (index, bytes) in compressed.chunks(size).enumerate() {
                self.send_piece(&format!("{file}.piece{index:05}"), bytes)?;
                progress(100 * (index + 1) / count);
            }
            self.run(&format!(
                "umask 077; cat {file}.piece* | gunzip > {file} && rm {file}.piece*"
            ))?;
            ensure!(self.holds(path, content)?, "the copy differs from the original");
            Ok(())
        };
        let result = copy();
        if result.is_err() {
            let _ = self.ask(&clear);
        }
        result.with_context(|| format!("cannot write {path} on the board"))
    }

    /// Replaces the file at `path` in one step.
    pub fn install(&mut self, path: &str, mode: &str, content: &[u8]) -> anyhow::Result<()> {
        let new = format!("{path}.new");
        self.upload(&new, content, &mut |_| {})?;
        self.run(&format!("chmod {mode} {0} && mv -f {0} {1}", quote(&new), quote(path)))?;
        Ok(())
    }

    fn send_piece(&mut self, file: &str, bytes: &[u8]) -> anyhow::Result<()> {
        let (decode, input) = match self.0.takes_only_text() {
            true => (printf::DECODE, printf::lines(bytes)),
            false => ("cat", bytes.into()),
        };
        let script = format!("umask 077; {decode} > {file} && sha256sum < {file}");
        let mut said = String::new();
        for _ in 0..TRIES {
            said = match self.0.run_with_input(&script, &input, COMMAND_LIMIT) {
                Ok(output) if output.text.contains(&digest(bytes)) => return Ok(()),
                Ok(output) => format!("the board said: {}", output.text.trim()),
                Err(link::Error::Unreachable(why)) if self.0.takes_only_text() => why,
                Err(error) => return Err(error.into()),
            };
        }
        bail!("{TRIES} tries failed; at the last, {said}")
    }
}

/// A SHA-256, as `sha256sum` prints it.
pub fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
