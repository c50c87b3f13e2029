//! Finds files by their build id in a copy of the board's root file system, or in an SDK.

use std::collections::HashMap;
use std::fs::DirEntry;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::elf::{ProgramError, build_id_of, digits};

/// The most files and folders that are searched.
const MAX_ENTRIES: usize = 1_000_000;

/// A folder that stands for the board's `/`.
pub struct Sysroot {
    root: PathBuf,
    /// Whether files are also looked for in other places than their own.
    is_searched: bool,
    index: OnceLock<HashMap<Vec<u8>, Vec<PathBuf>>>,
}

impl Sysroot {
    pub fn open(root: &Path) -> Result<Self, ProgramError> {
        root.read_dir().map_err(|error| ProgramError::Open(root.into(), error))?;
        Ok(Self { root: root.into(), is_searched: root != "/", index: OnceLock::new() })
    }

    /// This machine's own files, which are the board's if both run one distribution.
    pub fn of_host() -> Self {
        Self { root: "/".into(), is_searched: false, index: OnceLock::new() }
    }

    /// Where the file with this path on the board should be.
    pub fn place_of(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    /// The files that have a build id: the one at its path on the board, the debug file where
    /// distributions keep it, and then any others.
    pub fn with_build_id(&self, path: &str, id: &[u8]) -> impl Iterator<Item = PathBuf> {
        let digits = digits(id);
        let (first, rest) = digits.split_at(digits.len().min(2));
        let debug = self.root.join(format!("usr/lib/debug/.build-id/{first}/{rest}.debug"));
        let usual = [self.place_of(path), debug].into_iter();
        let searched = self.is_searched.then_some(id).into_iter();
        let others = searched.filter_map(|id| self.index.get_or_init(|| self.search()).get(id));
        usual
            .filter(move |it| build_id_of(it).as_deref() == Some(id))
            .chain(others.flatten().cloned())
    }

    /// Symbolic links are not followed: an absolute one leads out to this machine's files.
    fn search(&self) -> HashMap<Vec<u8>, Vec<PathBuf>> {
        let mut index: HashMap<_, Vec<_>> = HashMap::new();
        let (mut folders, mut room) = (vec![self.root.clone()], 0..MAX_ENTRIES);
        while let Some(folder) = folders.pop() {
            for (entry, _) in folder.read_dir().into_iter().flatten().flatten().zip(&mut room) {
                if entry.file_type().is_ok_and(|it| it.is_dir()) {
                    folders.push(entry.path());
                } else if let Some(id) =
                    may_be_program(&entry).then(|| build_id_of(&entry.path())).flatten()
                {
                    index.entry(id).or_default().push(entry.path());
                }
            }
        }
        index.values_mut().for_each(|paths| paths.sort());
        index
    }
}

fn may_be_program(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().into_owned();
    let is_executable = || entry.metadata().is_ok_and(|it| it.permissions().mode() & 0o111 != 0);
    entry.file_type().is_ok_and(|it| it.is_file())
        && (!name.contains('.')
            || [".so", ".debug", ".dbg"].iter().any(|it| name.contains(it))
            || is_executable())
}
