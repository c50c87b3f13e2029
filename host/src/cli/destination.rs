//! The `-o` that several commands take.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::disk;

/// Where a result goes: a file, or else standard output.
pub struct Destination<'a>(Option<&'a Path>);

impl<'a> Destination<'a> {
    pub const STDOUT: Self = Self(None);

    /// `-` is standard output too. A path that is one of the `inputs` is refused.
    pub fn new(
        path: Option<&'a Path>,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> anyhow::Result<Self> {
        let path = path.filter(|&path| path != "-");
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let existing = path.and_then(identity);
        for input in inputs {
            let input = input.as_ref();
            let is_same = existing.is_some() && existing == identity(input);
            ensure!(!is_same, "the result would overwrite {}", input.display());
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
