//! Postcard into a slice.

use postcard::ser_flavors::Flavor;
use serde::Serialize;

use super::TooLong;

/// Writes `value` to the start of `out`, and gives its length.
pub(super) fn write(value: &impl Serialize, out: &mut [u8]) -> Result<usize, TooLong> {
    postcard::serialize_with_flavor(value, Filling { out, length: 0 }).map_err(|_| TooLong)
}

/// Postcard's own flavour would be compiled into the agent once for each field, with a way out for
/// each. This one counts on past the slice's end, and fails only when it is finalised.
struct Filling<'a> {
    out: &'a mut [u8],
    length: usize,
}

impl Filling<'_> {
    #[inline(never)]
    fn put(&mut self, bytes: &[u8]) {
        if let Some(room) = self.out.get_mut(self.length..self.length + bytes.len()) {
            room.copy_from_slice(bytes);
        }
        self.length += bytes.len();
    }
}

impl Flavor for Filling<'_> {
    type Output = usize;

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.put(bytes);
        Ok(())
    }

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<usize> {
        let fits = self.length <= self.out.len();
        fits.then_some(self.length).ok_or(postcard::Error::SerializeBufferFull)
    }
}
