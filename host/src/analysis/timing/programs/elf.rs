//! One ELF file on this machine: its symbols, its lines and its unwind tables.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::{fmt, io};

use addr2line::Loader;
use object::{Object, ObjectKind, ObjectSegment, ObjectSymbol, ReadCache};

use super::tables::Tables;
use crate::stream::Mapping;

/// The least size of a page, to which a mapping's start is aligned.
const PAGE: u64 = 4096;

/// A file that cannot serve to look addresses up.
#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    /// It cannot be opened.
    #[error("{}: {}", .0.display(), .1)]
    Open(PathBuf, io::Error),
    /// It is no ELF file, or a damaged one.
    #[error("{}: cannot be read as an ELF program or library: {}", .0.display(), .1)]
    Contents(PathBuf, String),
}

/// A place in a program's source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The function, demangled.
    pub function: String,
    /// The file and line, if the program has debugging information.
    pub line: Option<(String, u32)>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.function)?;
        self.line.iter().try_for_each(|(file, line)| write!(f, " at {file}:{line}"))
    }
}

struct Segment {
    offset: u64,
    file_size: u64,
    address: u64,
    size: u64,
    is_code: bool,
}

/// A program, a library, or the debugging information that was split off one.
pub struct Elf {
    pub path: PathBuf,
    pub build_id: Option<Vec<u8>>,
    /// Whether it is loaded at the addresses that it was linked for.
    is_fixed: bool,
    /// Whether the C library is linked in statically, as far as its sections tell.
    pub is_static: bool,
    pub has_lines: bool,
    segments: Vec<Segment>,
    /// Each symbol's size, by its address.
    sizes: BTreeMap<u64, u64>,
    loader: Mutex<Loader>,
    tables: OnceLock<Tables>,
}

/// A file's GNU build id, if it is an ELF file that has one.
pub fn build_id_of(path: &Path) -> Option<Vec<u8>> {
    // Opening a named pipe would block.
    let contents = ReadCache::new(path.is_file().then(|| File::open(path))?.ok()?);
    Some(object::File::parse(&contents).ok()?.build_id().ok()??.into())
}

/// A build id as `readelf` prints it.
pub fn digits(build_id: &[u8]) -> String {
    build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self, ProgramError> {
        let unreadable =
            |why: &dyn fmt::Display| ProgramError::Contents(path.into(), why.to_string());
        let file = File::open(path).map_err(|error| ProgramError::Open(path.into(), error))?;
        let contents = ReadCache::new(file);
        let elf = object::File::parse(&contents).map_err(|error| unreadable(&error))?;
        let segments = elf.segments().map(|part| Segment {
            offset: part.file_range().0,
            file_size: part.file_range().1,
            address: part.address(),
            size: part.size(),
            is_code: part.permissions().executable(),
        });
        let symbols = elf.symbols().chain(elf.dynamic_symbols()).filter(|it| it.size() > 0);
        let has = |section| elf.section_by_name(section).is_some();
        Ok(Self {
            path: path.into(),
            build_id: elf.build_id().ok().flatten().map(Into::into),
            is_fixed: elf.kind() == ObjectKind::Executable,
            is_static: !has(".interp") && elf.entry() != 0 && !has(".gnu.version_r"),
            has_lines: has(".debug_line"),
            segments: segments.collect(),
            // The lowest bit of an Arm function's address marks Thumb code.
            sizes: symbols.map(|symbol| (symbol.address() & !1, symbol.size())).collect(),
            loader: Loader::new(path).map_err(|error| unreadable(&error))?.into(),
            tables: OnceLock::new(),
        })
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// `servo.debug` and `libaxis.so.1.2` may stand for `servo` and `libaxis.so.1`.
    pub fn is_named_like(&self, theirs: &str) -> bool {
        let extends = |long: &str, short: &str| {
            long.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let ours = self.name();
        extends(&ours, theirs) || extends(theirs, &ours)
    }

    /// Whether it has its instructions, which a file of debugging information has not.
    pub fn has_code(&self) -> bool {
        self.segments.iter().any(|it| it.is_code && it.file_size == it.size)
    }

    /// Whether an address lies in it wherever it runs.
    pub fn is_fixed_at(&self, address: u64) -> bool {
        self.is_fixed && self.segments.iter().any(|it| address.wrapping_sub(it.address) < it.size)
    }

    /// Converts a run-time `address` inside `mapping` to the link-time address that symbols and
    /// DWARF use.
    pub fn linked(&self, address: u64, mapping: &Mapping) -> Option<u64> {
        if !self.has_code() {
            // Its offsets are not those of the file that ran.
            let code = self.segments.iter().find(|it| it.is_code)?;
            return (code.address & !(PAGE - 1)).checked_add(address - mapping.start);
        }
        let offset = (address - mapping.start).checked_add(mapping.offset)?;
        let part = self.segments.iter().find(|it| offset.wrapping_sub(it.offset) < it.file_size)?;
        Some(part.address.wrapping_add(offset - part.offset))
    }

    /// The symbol that an address lies in, and its size. The nearest need not be it: a stripped
    /// program keeps only those that it exports.
    pub fn symbol(&self, linked: u64) -> Option<(String, u64)> {
        let loader = self.loader.lock().ok()?;
        let symbol = loader.find_symbol_info(linked)?;
        let size = *self.sizes.get(&(symbol.address() & !1))?;
        let name = || addr2line::demangle_auto(symbol.name().into(), None).into();
        (linked - symbol.address() < size).then(|| (name(), size))
    }

    /// The function that an address lies in, then each that it was inlined into.
    pub fn places(&self, linked: u64) -> Vec<Place> {
        let mut found = Vec::new();
        if let Ok(loader) = self.loader.lock()
            && let Ok(mut frames) = loader.find_frames(linked)
        {
            while let Ok(Some(frame)) = frames.next() {
                let function = frame.function.and_then(|it| Some(it.demangle().ok()?.into_owned()));
                let line = frame.location.and_then(|at| Some((at.file?.to_owned(), at.line?)));
                found.push((function, line));
            }
        }
        if found.is_empty() {
            found.push((None, None));
        }
        let named = |(function, line): (Option<String>, _)| {
            Some(Place { function: function.or_else(|| Some(self.symbol(linked)?.0))?, line })
        };
        found.into_iter().filter_map(named).collect()
    }

    /// Its unwind tables, which are read on their first use.
    pub fn tables(&self) -> &Tables {
        self.tables.get_or_init(|| Tables::read(&self.path).unwrap_or_default())
    }
}
