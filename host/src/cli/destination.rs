//! The `-o` that several commands take.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use anyhow::Context;

use crate::disk;

/// Where a result goes: a file, or else standard output.
pub struct Destination<'a>(Option<&'a Path>);

impl<'a> Destination<'a> {
    pub const STDOUT: Self = Self(None);

    /// `-` is standard output too. A path that is one of the `inputs`, or a capture that is being
    /// recorded, is refused.
    pub fn new(
        path: Option<&'a Path>,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> anyhow::Result<Self> {
        let path = path.filter(|&path| path != "-");
        if let Some(path) = path {
            disk::ensure_apart(path, inputs)?;
            disk::ensure_unlocked(path)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Self(path))
    }

    /// Writes what `fill` gives. A plain file is replaced only by a whole result.
    pub fn write(self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
        let fill = |out: &mut dyn Write| {
            let mut out = BufWriter::new(out);
            fill(&mut out).and_then(|()| out.flush())
        };
        let Some(path) = self.0 else {
            return match fill(&mut io::stdout().lock()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
                outcome => outcome.context("standard output"),
            };
        };
        let outcome = match path.symlink_metadata() {
            Ok(old) if !old.is_file() => File::create(path).and_then(|mut file| fill(&mut file)),
            _ => disk::replace(path, fill),
        };
        outcome.with_context(|| format!("cannot write {}", path.display()))
    }
}
