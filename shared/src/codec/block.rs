//! Blocks: the pieces in which a batch of events travels.

/// The least that a block may be limited to, in bytes.
pub const MIN_BLOCK_SIZE: usize = 64;
/// The longest block.
pub const MAX_BLOCK_SIZE: usize = 8192;

pub(super) const HEADER_SIZE: usize = 2;
const SYNC: u16 = 1 << 15;
/// The most events in a batch.
pub(super) const MAX_EVENTS: u16 = SYNC - 1;

/// A block: the payload of one frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block<'a> {
    /// All of it, as it is sent.
    pub bytes: &'a [u8],
}

impl<'a> Block<'a> {
    /// Whether decoding can start at this block.
    pub fn is_sync(self) -> bool {
        self.header() & SYNC != 0
    }

    /// How many events it completes: none if its batch goes on in the next block.
    pub fn events(self) -> u32 {
        (self.header() & MAX_EVENTS).into()
    }

    fn header(self) -> u16 {
        self.bytes.first_chunk().map_or(0, |&bytes| u16::from_le_bytes(bytes))
    }

    pub(super) fn body(self) -> Option<&'a [u8]> {
        self.bytes.get(HEADER_SIZE..)
    }
}

pub(super) fn header(sync: bool, events: u16) -> [u8; HEADER_SIZE] {
    (events | if sync { SYNC } else { 0 }).to_le_bytes()
}
