//! Finds a user address in the programs and libraries that ran on the board.

mod elf;
mod exidx;
mod registers;
mod sysroot;
mod tables;
mod unwind;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use elf::Elf;
pub use elf::{Place, ProgramError};
use sysroot::Sysroot;
pub use unwind::syscall_of;

use crate::stream::{Catalog, Mapping};

/// What this machine has of a file that was mapped on the board.
#[derive(Default)]
pub struct Image {
    /// Its build id on the board.
    pub build_id: Option<Vec<u8>>,
    /// The file itself first, then its debugging information.
    pub files: Vec<Arc<Elf>>,
    /// Whether the user named one of them.
    pub is_named: bool,
    /// If there is none: a file that was offered for it, and is of another build.
    pub refused: Option<PathBuf>,
}

/// An address in a process, and the file that it lies in.
pub struct Located<'c> {
    address: u64,
    pub mapping: Option<&'c Mapping>,
    pub image: Arc<Image>,
}

impl Located<'_> {
    /// Whether it is known to be an address of code.
    fn is_code(&self) -> bool {
        self.mapping.is_some() || !self.image.files.is_empty()
    }

    /// Each of its files, with the address that it was linked for.
    fn files(&self) -> impl Iterator<Item = (&Elf, u64)> {
        let linked = match self.mapping {
            Some(mapping) => {
                self.image.files.first().and_then(|it| it.linked(self.address, mapping))
            }
            None => Some(self.address),
        };
        self.image.files.iter().filter_map(move |elf| Some((&**elf, linked?)))
    }

    /// Its function, then each that this was inlined into.
    pub fn places(&self) -> Vec<Place> {
        let found = self.files().map(|(elf, linked)| elf.places(linked));
        let worth = |it: &Vec<Place>| it.first().map(|place| place.line.is_some());
        found.reduce(|a, b| if worth(&b) > worth(&a) { b } else { a }).unwrap_or_default()
    }

    /// The name of its file.
    pub fn file_name(&self) -> Option<String> {
        let given = || self.image.files.first().map(|elf| elf.name());
        self.mapping.map(|mapping| file_name(mapping).into()).or_else(given)
    }

    /// A file and an offset in it, else the bare address.
    pub fn offset(&self) -> String {
        let address = self.address;
        self.mapping.map_or(format!("{address:#x}"), |mapping| {
            let offset = (address - mapping.start).wrapping_add(mapping.offset);
            format!("{}+{offset:#x}", file_name(mapping))
        })
    }
}

fn path_of(mapping: &Mapping) -> &str {
    mapping.path.trim_end_matches(" (deleted)")
}

fn file_name(mapping: &Mapping) -> &str {
    path_of(mapping).rsplit('/').next().unwrap_or_default()
}

fn process_of(pid: i32, catalog: &Catalog) -> i32 {
    catalog.processes.get(&pid).copied().unwrap_or(pid)
}

fn mapping_of(pid: i32, address: u64, catalog: &Catalog) -> Option<&Mapping> {
    let mappings = catalog.mappings.get(&process_of(pid, catalog))?;
    mappings.iter().rfind(|mapping| (mapping.start..mapping.end).contains(&address))
}

/// Whether an address can be code. Without frame pointers, the kernel takes data for a caller.
pub(super) fn may_be_code(pid: i32, address: u64, catalog: &Catalog) -> bool {
    !catalog.mappings.contains_key(&process_of(pid, catalog))
        || mapping_of(pid, address, catalog).is_some()
}

/// By the path and the build id on the board.
type Images = HashMap<(String, Option<Vec<u8>>), Arc<Image>>;

/// The user's programs and libraries. They must be the very builds that ran on the board, and are
/// used only if so where the recording has build ids.
#[derive(Clone, Default)]
pub struct Programs {
    named: Vec<Arc<Elf>>,
    sysroots: Arc<Vec<Sysroot>>,
    images: Arc<Mutex<Images>>,
}

impl fmt::Debug for Programs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.named.iter().map(|elf| &elf.path)).finish()
    }
}

impl Programs {
    /// Opens ELF files.
    pub fn open(paths: &[PathBuf]) -> Result<Self, ProgramError> {
        Self::with_sysroots(paths, &[])
    }

    /// The same, and looks for all others in these folders.
    pub(crate) fn with_sysroots(
        paths: &[PathBuf],
        roots: &[PathBuf],
    ) -> Result<Self, ProgramError> {
        let named = paths.iter().map(|path| Elf::open(path).map(Arc::new));
        let sysroots = roots.iter().map(|root| Sysroot::open(root)).collect::<Result<_, _>>()?;
        let (named, sysroots) = (named.collect::<Result<_, _>>()?, Arc::new(sysroots));
        Ok(Self { named, sysroots, images: Arc::default() })
    }

    /// Whether the user gave none.
    pub fn is_empty(&self) -> bool {
        self.named.is_empty() && self.sysroots.is_empty()
    }

    /// Finds the file that an address in a thread's process lies in.
    pub(super) fn locate<'c>(&self, pid: i32, address: u64, catalog: &'c Catalog) -> Located<'c> {
        let Some(mapping) = mapping_of(pid, address, catalog) else {
            let files = self.named.iter().filter(|elf| elf.is_fixed_at(address)).cloned().collect();
            let image = Arc::new(Image { files, is_named: true, ..Image::default() });
            return Located { address, mapping: None, image };
        };
        let build_id = catalog.symbols.user.build_id(process_of(pid, catalog), mapping);
        let mut images = self.images.lock().unwrap_or_else(PoisonError::into_inner);
        let image = images.entry((mapping.path.clone(), build_id.map(Into::into)));
        let image = image.or_insert_with(|| Arc::new(self.find(mapping, build_id))).clone();
        Located { address, mapping: Some(mapping), image }
    }

    /// A file is known by its build id. Only one that had none on the board goes by its name.
    fn find(&self, mapping: &Mapping, build_id: Option<&[u8]>) -> Image {
        let (path, name) = (path_of(mapping), file_name(mapping));
        let fits = |elf: &&Arc<Elf>| match build_id {
            Some(_) => elf.build_id.as_deref() == build_id,
            None => elf.is_named_like(name),
        };
        let mut files: Vec<_> = self.named.iter().filter(fits).cloned().collect();
        let is_named = !files.is_empty();
        let in_place =
            || self.sysroots.iter().map(|it| it.place_of(path)).filter(|it| it.is_file());
        match build_id {
            Some(id) => {
                let host = Sysroot::of_host();
                let roots = self.sysroots.iter().chain([&host]);
                complete(&mut files, roots.flat_map(|root| root.with_build_id(path, id)));
            }
            None if is_named => {}
            None => complete(&mut files, in_place().take(1)),
        }
        files.sort_by_key(|elf| !elf.has_code());
        let namesakes = self.named.iter().filter(|elf| elf.is_named_like(name));
        let mut offered = namesakes.map(|elf| elf.path.clone()).chain(in_place());
        let refused =
            offered.next().filter(|_| build_id.is_some() && !is_named && files.is_empty());
        Image { build_id: build_id.map(Into::into), files, is_named, refused }
    }

    /// Where an address in a thread's process lies. A position-independent program's is found
    /// only if the recording has that process's mappings.
    pub fn place(&self, pid: i32, address: u64, catalog: &Catalog) -> Option<Place> {
        self.locate(pid, address, catalog).places().into_iter().next()
    }

    /// The name of the file that an address lies in, and the name and size of its symbol there.
    pub fn symbol(
        &self,
        pid: i32,
        address: u64,
        catalog: &Catalog,
    ) -> Option<(String, Option<(String, u64)>)> {
        let located = self.locate(pid, address, catalog);
        let symbol = located.files().find_map(|(elf, linked)| elf.symbol(linked));
        let file = located.file_name().filter(|_| located.mapping.is_some() || symbol.is_some());
        Some((file?, symbol))
    }

    /// Its [place](Self::place) as text; else a file and an offset in it; else the bare address.
    pub fn describe(&self, pid: i32, address: u64, is_return: bool, catalog: &Catalog) -> String {
        // A return address may already lie in the line after the call.
        let place = self.place(pid, address.saturating_sub(is_return.into()), catalog);
        place.map_or_else(|| self.locate(pid, address, catalog).offset(), |it| it.to_string())
    }

    /// A sentence on each file that was needed so far and refused.
    pub(crate) fn refusals(&self) -> Vec<String> {
        let images = self.images.lock().unwrap_or_else(PoisonError::into_inner);
        let refusal = |((path, _), image): (&(String, _), &Arc<Image>)| {
            Some(format!(
                "{} is refused: it is another build than the board's {path}, whose build id is {}.",
                image.refused.as_deref().map(Path::display)?,
                elf::digits(image.build_id.as_ref()?),
            ))
        };
        let mut sentences: Vec<_> = images.iter().filter_map(refusal).collect();
        sentences.sort();
        sentences
    }
}

/// Adds those of `candidates` that have the instructions or the lines which `files` lack.
fn complete(files: &mut Vec<Arc<Elf>>, mut candidates: impl Iterator<Item = PathBuf>) {
    loop {
        let has_code = files.iter().any(|elf| elf.has_code());
        let has_lines = files.iter().any(|elf| elf.has_lines);
        let Some(path) = (!has_code || !has_lines).then(|| candidates.next()).flatten() else {
            return;
        };
        let adds = |elf: &Elf| !has_code && elf.has_code() || !has_lines && elf.has_lines;
        files.extend(Elf::open(&path).ok().filter(adds).map(Arc::new));
    }
}
