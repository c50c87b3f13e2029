//! One CPU's pages, a few at a time.

use std::io::{self, Read};
use std::ops::Range;

use dovetrace_shared::kernel::PageLayout;

use super::Error;
use super::input::Input;

/// How much of an uncompressed file is read at once.
const READ_SIZE: usize = 32 << 10;
/// After this many chunks that cannot be decompressed, the rest of a CPU's are not tried.
const MAX_BAD_CHUNKS: u32 = 16;

/// Where one CPU's pages lie in the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub cpu: u32,
    pub offset: u64,
    pub size: u64,
    pub is_compressed: bool,
    /// Whether more is known to have followed.
    pub is_cut: bool,
}

/// What comes next in a CPU's data.
pub enum Step {
    /// A page, at this place in [`Pages::bytes`]. A file's last may lack its end.
    Page(Range<usize>),
    /// Pages that cannot be decompressed.
    Damage,
    /// The file ends too early.
    Cut,
    End,
}

#[derive(Clone, Debug)]
pub struct Pages {
    pub cpu: u32,
    pub layout: PageLayout,
    pub bytes: Vec<u8>,
    extent: Extent,
    /// Where the next page starts in `bytes`.
    at: usize,
    /// How many compressed chunks are left, once that is read.
    chunks: Option<u64>,
    chunk_limit: usize,
    bad_chunks: u32,
}

impl Pages {
    pub fn new(extent: Extent, layout: PageLayout, chunk_limit: usize) -> Self {
        Self {
            cpu: extent.cpu,
            layout,
            bytes: Vec::new(),
            extent,
            at: 0,
            chunks: None,
            chunk_limit,
            bad_chunks: 0,
        }
    }

    pub fn step(&mut self, input: &mut Input<'_>) -> Result<Step, Error> {
        while self.at == self.bytes.len() {
            if self.extent.size == 0 || self.chunks == Some(0) || self.bad_chunks == MAX_BAD_CHUNKS
            {
                return Ok(if std::mem::take(&mut self.extent.is_cut) {
                    Step::Cut
                } else {
                    Step::End
                });
            }
            self.at = 0;
            let result =
                if self.extent.is_compressed { self.expand(input) } else { self.load(input) };
            if result.is_err() {
                self.bytes.clear();
            }
            match result {
                Err(Error::CutShort) => (self.extent.size, self.extent.is_cut) = (0, true),
                Err(Error::Damaged(_)) => {
                    self.bad_chunks += 1;
                    return Ok(Step::Damage);
                }
                result => result?,
            }
        }
        let start = self.at;
        self.at = self.bytes.len().min(start + self.layout.page_size as usize);
        Ok(Step::Page(start..self.at))
    }

    /// All that is whole of the data, as one run of bytes.
    pub fn joined<'a, 'b>(self, input: &'a mut Input<'b>) -> impl Read + use<'a, 'b> {
        Joined { pages: self, input, unread: 0..0 }
    }

    fn load(&mut self, input: &mut Input<'_>) -> Result<(), Error> {
        let wanted = READ_SIZE.next_multiple_of(self.layout.page_size as usize) as u64;
        input.seek(self.extent.offset)?;
        self.bytes.clear();
        let wanted = wanted.min(self.extent.size);
        self.bytes.reserve_exact(wanted as usize);
        let mut part = input.file.bytes.by_ref().take(wanted);
        let size = part.read_to_end(&mut self.bytes)? as u64;
        self.extent.offset += size;
        self.extent.size -= size;
        if size == 0 { Err(Error::CutShort) } else { Ok(()) }
    }

    /// The count of chunks says where they end: trace-cmd's size leaves that count itself out.
    fn expand(&mut self, input: &mut Input<'_>) -> Result<(), Error> {
        input.seek(self.extent.offset)?;
        let Some(left) = self.chunks else {
            self.chunks = Some(input.file.number::<4>()?.min(self.extent.size / 8));
            self.extent.offset += 4;
            self.bytes.clear();
            return Ok(());
        };
        self.chunks = Some(left - 1);
        let result = input.block(self.chunk_limit, &mut self.bytes);
        self.extent.offset = input.position()?;
        result
    }
}

struct Joined<'a, 'b> {
    pages: Pages,
    input: &'a mut Input<'b>,
    unread: Range<usize>,
}

impl Read for Joined<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.unread = match self.pages.step(self.input).map_err(io::Error::other)? {
                Step::Page(place) => place,
                Step::End => 0..0,
                Step::Damage | Step::Cut => {
                    return Err(io::Error::other("its text is cut short or damaged"));
                }
            };
        }
        let count = (&self.pages.bytes[self.unread.clone()]).read(buffer)?;
        self.unread.start += count;
        Ok(count)
    }
}
