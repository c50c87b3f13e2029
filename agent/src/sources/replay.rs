//! Pages from a folder that is laid out as tracefs.

use super::pipes::Pipes;
use crate::fault::Result;
use crate::memory::Arena;
use crate::rings::{Batch, Content, Encoding, Loss, Sieve, Source};
use crate::system::file::Folder;
use crate::tracefs::Tracefs;

/// A replay.
pub struct Replay<'a> {
    folder: &'a Folder,
    pipes: Pipes<'a>,
}

impl<'a> Replay<'a> {
    /// Opens its files.
    pub fn open(arena: &mut Arena<'a>, tracefs: &'a Tracefs<'_>) -> Result<Self> {
        let mut pipes = Pipes::new(arena, tracefs)?;
        pipes.open(&tracefs.root)?;
        Ok(Self { folder: &tracefs.root, pipes })
    }
}

impl Source for Replay<'_> {
    fn content(&self) -> Content {
        Content { encoding: Encoding::TracePage, sieve: Sieve::EVENTS, is_bulk: true }
    }

    fn serves(&self, cpu: u32) -> bool {
        self.pipes.has(cpu)
    }

    fn switch(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, cpu: u32, room: &mut [u8]) -> Option<Batch> {
        self.pipes.read(self.folder, cpu, room)
    }

    fn last_loss(&mut self, cpu: u32) -> Loss {
        self.pipes.last_loss(self.folder, cpu)
    }
}
