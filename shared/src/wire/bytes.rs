//! Postcard into a slice.

use postcard::ser_flavors::Flavor;
use serde::Serialize;

use super::TooLong;

/// Writes `value` to the start of `out`, and gives its length.
pub(super) fn write(value: &impl Serialize, out: &mut [u8]) -> Result<usize, TooLong> {
    postcard::serialize_with_flavor(value, Filling { out, length: 0 }).map_err(|_| TooLong)
}

/// As postcard's own flavour, which would be compiled into the agent once for each field.
struct Filling<'a> {
    out: &'a mut [u8],
    length: usize,
}

impl Flavor for Filling<'_> {
    type Output = usize;

    #[inline(never)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        let room = self.out.get_mut(self.length..self.length + bytes.len());
        room.ok_or(postcard::Error::SerializeBufferFull)?.copy_from_slice(bytes);
        self.length += bytes.len();
        Ok(())
    }

    #[inline(never)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<usize> {
        Ok(self.length)
    }
}
