//! Where a board's captures go: one for each session, of which the latest are kept.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use sha2::{Digest, Sha256};

use crate::disk;

/// How many captures of one board are kept.
const KEPT: usize = 8;
const PREFIX: &str = "watch-";
const SUFFIX: &str = ".dvt";
/// The most characters of a board's name in its folder's.
const MAX_NAME: usize = 48;

/// One board's folder.
pub struct Captures {
    folder: PathBuf,
    /// The most bytes in each capture.
    pub max_size: u64,
}

impl Captures {
    /// Makes the folder of the board with this name, under `root`.
    pub fn new(root: &Path, board: &str, max_size: u64) -> anyhow::Result<Self> {
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let plain = |c| Some(c).filter(is_plain).unwrap_or('_');
        let mut name: String = board.chars().take(MAX_NAME).map(plain).collect();
        if name != board {
            name += &format!("-{:.8x}", Sha256::digest(board));
        }
        let folder = root.join(name);
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(Self { folder, max_size })
    }

    /// The path for a session that begins now. Names sort by time.
    pub fn next_path(&self) -> PathBuf {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        self.folder.join(format!("{PREFIX}{}{SUFFIX}", time.replace([':', '-'], "")))
    }

    /// Removes all but the latest.
    pub fn prune(&self) -> anyhow::Result<()> {
        let mut names = disk::names_in(&self.folder)?;
        names.retain(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX));
        names.sort();
        for name in names.iter().rev().skip(KEPT) {
            let path = self.folder.join(name);
            std::fs::remove_file(&path)
                .with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_stay_and_so_does_any_other_file() {
        let root = tempfile::tempdir().unwrap();
        let [captures, other] =
            ["tcp:../rig:1", "tcp:../rig/1"].map(|it| Captures::new(root.path(), it, 0).unwrap());
        assert!(captures.folder != other.folder && captures.folder.parent() == Some(root.path()));
        let names = (10..20).map(|day| format!("watch-202601{day}.dvt")).chain(["mine.dvt".into()]);
        names.for_each(|name| std::fs::write(captures.folder.join(name), "").unwrap());
        captures.prune().unwrap();
        let mut left = disk::names_in(&captures.folder).unwrap();
        left.sort();
        assert_eq!((left.len(), &*left[0], &*left[1]), (9, "mine.dvt", "watch-20260112.dvt"));
    }
}
