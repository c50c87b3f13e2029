//! Finds the frames in a stream of bytes.

use super::frame::{Frame, MAX_FRAME, VERSION, unseal};

/// What stood between two zeroes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// A whole frame.
    Frame(Frame<'a>),
    /// A whole frame of this other version of the wire format.
    OtherVersion(u8),
    /// Console text, noise or a damaged frame.
    Other(&'a [u8]),
}

/// Takes bytes in any portions and gives [`Piece`]s. A frame of over `N` bytes counts as noise.
pub struct Splitter<const N: usize = MAX_FRAME> {
    raw: [u8; N],
    length: usize,
    plain: [u8; N],
}

impl<const N: usize> Default for Splitter<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Splitter<N> {
    /// A splitter that has seen nothing.
    pub const fn new() -> Self {
        Self { raw: [0; N], length: 0, plain: [0; N] }
    }

    /// Takes bytes off the front of `input` up to the next piece. `None` means that all are taken.
    pub fn next<'s>(&'s mut self, input: &mut &[u8]) -> Option<Piece<'s>> {
        loop {
            let room = &input[..input.len().min(N - self.length)];
            let end = room.iter().position(|&byte| byte == 0);
            let taken = end.unwrap_or(room.len());
            self.raw[self.length..][..taken].copy_from_slice(&room[..taken]);
            self.length += taken;
            *input = &input[taken + usize::from(end.is_some())..];
            match end {
                Some(_) if self.length == 0 => {}
                None if self.length < N => return None,
                _ => return Some(self.piece()),
            }
        }
    }

    /// The bytes since the last zero: the start of a frame, or text that no frame has followed.
    pub fn unfinished(&self) -> &[u8] {
        &self.raw[..self.length]
    }

    /// Forgets the [`unfinished`](Self::unfinished) bytes.
    pub fn clear(&mut self) {
        self.length = 0;
    }

    fn piece(&mut self) -> Piece<'_> {
        let raw = &self.raw[..core::mem::take(&mut self.length)];
        match unseal(raw, &mut self.plain) {
            Some((VERSION, rest)) => match postcard::take_from_bytes(rest) {
                Ok((header, body)) => Piece::Frame(Frame { header, body, raw }),
                Err(_) => Piece::Other(raw),
            },
            Some((version, _)) => Piece::OtherVersion(version),
            None => Piece::Other(raw),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::wire::{Class, Header, encode};

    fn frame(message: &[u8]) -> Vec<u8> {
        let header = Header { class: Class::Kept, channel: 7, sequence: u64::MAX, number: 1 << 40 };
        encode(header, &message, &mut [0; 4096]).unwrap().to_vec()
    }

    /// The messages and the other bytes in `wire`.
    fn split(wire: &[u8], portion: usize) -> (Vec<Vec<u8>>, Vec<u8>) {
        let (mut splitter, mut messages, mut other) = (Splitter::<2048>::new(), vec![], vec![]);
        for mut input in wire.chunks(portion) {
            while let Some(piece) = splitter.next(&mut input) {
                match piece {
                    Piece::Frame(frame) => messages.push(frame.parse::<&[u8]>().unwrap().to_vec()),
                    Piece::Other(bytes) => other.extend(bytes),
                    Piece::OtherVersion(version) => panic!("version {version}"),
                }
            }
        }
        (messages, other)
    }

    #[test]
    fn text_between_frames_harms_neither_however_long_it_is() {
        let text = b"[ 1.5] oops\r\n".repeat(500);
        let wire = [frame(b"one"), text.clone(), frame(b"two")].concat();
        assert_eq!(split(&wire, 100), (vec![b"one".to_vec(), b"two".to_vec()], text));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_flipped_byte_costs_its_own_frame_at_most(
            message in prop::collection::vec(any::<u8>(), 0..1000),
            at: prop::sample::Index,
            flip in 1..=255u8,
            portion in 1..300usize,
        ) {
            let mut damaged = frame(&message);
            let at = 1 + at.index(damaged.len() - 2);
            damaged[at] ^= flip;
            let wire = [frame(&message), damaged, frame(b"next")].concat();
            prop_assert_eq!(split(&wire, portion).0, [message, b"next".to_vec()]);
        }
    }
}
