//! Bytes from a link, as they are and as the messages of whole frames.

#![no_main]

use dovetrace_fuzz::{frame, pieces};
use dovetrace_shared::wire::{Class, Header, Message, Piece, Splitter};

fn read_lists(message: &Message<'_>) -> usize {
    match message {
        Message::Events { sync: Some(tallies), .. } | Message::End { tallies, .. } => {
            tallies.iter().count()
        }
        Message::Buckets { counts, .. } => counts.iter().count(),
        Message::CpuSums(sums) => sums.iter().count(),
        Message::IrqSums(sums) => sums.iter().count(),
        Message::EventSums(sums) => sums.iter().count(),
        _ => 0,
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bodies: Vec<_> =
        pieces(input).map(|(_, body)| body).filter(|body| body.len() < 900).collect();
    let header = Header::plain(Class::Kept, 1);
    let frames = bodies.iter().flat_map(|body| frame(header, body));
    let wire: Vec<u8> = input.iter().copied().chain(frames).collect();
    let (mut splitter, mut found) = (Splitter::<1024>::new(), Vec::new());
    for mut portion in wire.chunks(1 + input.len() % 97) {
        while let Some(piece) = splitter.next(&mut portion) {
            if let Piece::Frame(frame) = piece {
                assert!(
                    frame.parse().map_or(0, |message| read_lists(&message)) <= frame.body.len()
                );
                found.push(frame.body.to_vec());
            }
        }
    }
    // Whatever came before them, whole frames arrive.
    assert!(found[found.len() - bodies.len()..] == bodies);
});
