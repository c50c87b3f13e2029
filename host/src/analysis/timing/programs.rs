//! Finds a user address in the programs and libraries that the user gave.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use addr2line::Loader;
use object::{Object, ObjectKind, ObjectSegment, ObjectSymbol, ReadCache};

use crate::stream::{Catalog, Mapping};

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

struct Program {
    /// Its file's name, by which a mapping on the board is known to be of it.
    name: OsString,
    /// Whether it is loaded at the addresses that it was linked for.
    is_fixed: bool,
    /// Each segment's offset in the file, address and size.
    segments: Vec<(u64, u64, u64)>,
    /// Each symbol's size, by its address.
    sizes: BTreeMap<u64, u64>,
    loader: Mutex<Loader>,
}

impl Program {
    fn open(path: &Path) -> Result<Self, ProgramError> {
        let unreadable =
            |why: &dyn fmt::Display| ProgramError::Contents(path.into(), why.to_string());
        let file = File::open(path).map_err(|error| ProgramError::Open(path.into(), error))?;
        let contents = ReadCache::new(file);
        let elf = object::File::parse(&contents).map_err(|error| unreadable(&error))?;
        let segments =
            elf.segments().map(|part| (part.file_range().0, part.address(), part.size()));
        let symbols = elf.symbols().chain(elf.dynamic_symbols()).filter(|it| it.size() > 0);
        Ok(Self {
            name: path.file_name().unwrap_or_default().into(),
            is_fixed: elf.kind() == ObjectKind::Executable,
            segments: segments.collect(),
            // The lowest bit of an Arm function's address marks Thumb code.
            sizes: symbols.map(|symbol| (symbol.address() & !1, symbol.size())).collect(),
            loader: Loader::new(path).map_err(|error| unreadable(&error))?.into(),
        })
    }

    /// The address that it was linked for, of one in a process.
    fn linked(&self, address: u64, mapping: Option<&Mapping>) -> Option<u64> {
        let mut segments = self.segments.iter();
        let Some(mapping) = mapping else {
            let is_inside = segments.any(|&(_, start, size)| address.wrapping_sub(start) < size);
            return (self.is_fixed && is_inside).then_some(address);
        };
        let offset = (address - mapping.start).checked_add(mapping.offset)?;
        let &(from, start, _) =
            segments.find(|(from, _, size)| offset.wrapping_sub(*from) < *size)?;
        self.is_file_of(mapping).then(|| start.wrapping_add(offset - from))
    }

    /// `servo.debug` and `libaxis.so.1.2` may stand for `servo` and `libaxis.so.1`.
    fn is_file_of(&self, mapping: &Mapping) -> bool {
        let (ours, theirs) = (self.name.to_string_lossy(), file_name(mapping));
        let extends = |long: &str, short: &str| {
            long.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        extends(&ours, theirs) || extends(theirs, &ours)
    }

    /// The symbol that an address lies in, and its size. The nearest need not be it: a stripped
    /// program keeps only those that it exports.
    fn symbol(&self, linked: u64) -> Option<(String, u64)> {
        let loader = self.loader.lock().ok()?;
        let symbol = loader.find_symbol_info(linked)?;
        let size = *self.sizes.get(&(symbol.address() & !1))?;
        let name = || addr2line::demangle_auto(symbol.name().into(), None).into();
        (linked - symbol.address() < size).then(|| (name(), size))
    }

    fn place(&self, linked: u64) -> Option<Place> {
        let loader = self.loader.lock().ok()?;
        let frame = loader.find_frames(linked).ok().and_then(|mut frames| frames.next().ok()?);
        let (function, location) = frame.map(|found| (found.function, found.location)).unzip();
        let function = function.flatten().and_then(|name| Some(name.demangle().ok()?.into_owned()));
        let line = location.flatten().and_then(|at| Some((at.file?.to_owned(), at.line?)));
        drop(loader);
        Some(Place { function: function.or_else(|| Some(self.symbol(linked)?.0))?, line })
    }
}

fn file_name(mapping: &Mapping) -> &str {
    mapping.path.rsplit('/').next().unwrap_or_default().trim_end_matches(" (deleted)")
}

fn mapping_of(pid: i32, address: u64, catalog: &Catalog) -> Option<&Mapping> {
    let mappings = catalog.mappings.get(catalog.processes.get(&pid).unwrap_or(&pid))?;
    mappings.iter().rfind(|mapping| (mapping.start..mapping.end).contains(&address))
}

/// Whether an address can be code. Without frame pointers, the kernel takes data for a caller.
pub(super) fn may_be_code(pid: i32, address: u64, catalog: &Catalog) -> bool {
    let process = catalog.processes.get(&pid).unwrap_or(&pid);
    !catalog.mappings.contains_key(process) || mapping_of(pid, address, catalog).is_some()
}

/// The user's programs and libraries. They must be the very builds that ran on the board.
#[derive(Clone, Default)]
pub struct Programs(Vec<Arc<Program>>);

impl fmt::Debug for Programs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|program| &program.name)).finish()
    }
}

impl Programs {
    /// Opens ELF files.
    pub fn open(paths: &[PathBuf]) -> Result<Self, ProgramError> {
        paths
            .iter()
            .map(|path| Program::open(path).map(Arc::new))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Whether the user gave none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where an address in a thread's process lies. A position-independent program's is found
    /// only if the recording has that process's mappings.
    pub fn place(&self, pid: i32, address: u64, catalog: &Catalog) -> Option<Place> {
        let mapping = mapping_of(pid, address, catalog);
        self.0.iter().find_map(|program| program.place(program.linked(address, mapping)?))
    }

    /// The name of the file that an address lies in, and the name and size of its symbol there.
    pub fn symbol(
        &self,
        pid: i32,
        address: u64,
        catalog: &Catalog,
    ) -> Option<(String, Option<(String, u64)>)> {
        let mapping = mapping_of(pid, address, catalog);
        let found = self.0.iter().find_map(|program| {
            Some((&program.name, program.symbol(program.linked(address, mapping)?)?))
        });
        let (given, symbol) = found.unzip();
        let file = mapping.map(|mapping| file_name(mapping).into());
        Some((file.or_else(|| Some(given?.to_string_lossy().into()))?, symbol))
    }

    /// Its [place](Self::place) as text; else a file and an offset in it; else the bare address.
    pub fn describe(&self, pid: i32, address: u64, is_return: bool, catalog: &Catalog) -> String {
        // A return address may already lie in the line after the call.
        let place = self.place(pid, address.saturating_sub(is_return.into()), catalog);
        match (place, mapping_of(pid, address, catalog)) {
            (Some(place), _) => place.to_string(),
            (None, Some(mapping)) => {
                let offset = (address - mapping.start).wrapping_add(mapping.offset);
                format!("{}+{offset:#x}", file_name(mapping))
            }
            (None, None) => format!("{address:#x}"),
        }
    }
}
