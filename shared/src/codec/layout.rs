//! What the encoder knows of a format.

use crate::kernel::Format;

/// Which bytes of a format's records are stale, and so need not be sent.
///
/// It is plain data of at most 32 bytes, and all zeroes is [`Layout::OPAQUE`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    stale: [u8; 32],
}

impl Layout {
    /// For a record of unknown format: every byte is kept.
    pub const OPAQUE: Self = Self { stale: [0; 32] };

    /// The layout of a format.
    pub fn of(_format: &Format<'_>) -> Self {
        Self::OPAQUE
    }
}
