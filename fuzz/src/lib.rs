//! What the fuzz targets and their seeds share: the shapes of their inputs, and the code under test.

mod input;
mod recording;

use std::cell::RefCell;

use dovetrace::analysis::latency::{self, LatencyAnalysis};
use dovetrace::analysis::profile::{self, ProfileAnalysis};
use dovetrace::stream::{Catalog, Consumer};
use dovetrace_shared::codec::{Decoder, Encoder, Layout};
use dovetrace_shared::kernel::{Abi, Record};
use dovetrace_shared::wire::{self, Header};
use serde::ser::{Serialize, SerializeTuple, Serializer};

pub use input::{event_piece, events, piece, pieces, text_and_record};
pub use recording::Recording;

/// Each word size in each byte order.
pub const ABIS: [Abi; 4] = [
    Abi::LITTLE_64,
    Abi { long_size: 4, big_endian: false },
    Abi { long_size: 8, big_endian: true },
    Abi { long_size: 4, big_endian: true },
];

/// Gives what `read` reads to the analyses, and checks that each wake-up's account adds up.
pub fn analyse(read: impl FnOnce(&mut dyn Consumer) -> Option<Catalog>) {
    let mut both = (
        LatencyAnalysis::new(latency::Options::default()),
        ProfileAnalysis::new(profile::Options::default()),
    );
    let Some(catalog) = read(&mut both) else { return };
    let latency = both.0.finish(&catalog);
    // A watching agent's findings come from the file, and say what they like.
    if catalog.facts.watch.is_none() {
        for wakeup in latency.threads.iter().flat_map(|thread| &thread.worst) {
            let sum: i128 = wakeup.segments.iter().map(|segment| i128::from(segment.ns)).sum();
            assert_eq!(sum, wakeup.latency_ns.into());
        }
    }
    dovetrace::output::profile::callgraph(&both.1.finish(&catalog), 0.0);
}

/// What the decoder makes of what the encoder makes of events, each a CPU, a stamp and a record.
pub fn round_trip(
    events: &[(u32, u64, &[u8])],
    abi: Abi,
    layout: &Layout,
) -> Vec<(u32, u64, Vec<u8>)> {
    thread_local!(static ENDS: RefCell<(Encoder, Decoder)> = const { RefCell::new((Encoder::new(), Decoder::new())) });
    ENDS.with_borrow_mut(|(encoder, decoder)| {
        *encoder = const { Encoder::new() };
        let mut decoded = Vec::new();
        for (index, &(cpu, stamp, bytes)) in events.iter().enumerate() {
            encoder.push(cpu, stamp, Record { bytes, abi }, layout).unwrap();
            let is_due = encoder.is_full(128) || index + 1 == events.len();
            while is_due && let Some(block) = encoder.next_block(128) {
                decoder.feed(block).unwrap();
                while let Some(event) = decoder.next_event().unwrap() {
                    decoded.push((event.cpu, event.stamp, event.bytes.to_vec()));
                }
            }
        }
        decoded
    })
}

/// A whole frame around any bytes, or nothing if they are too many.
pub fn frame(header: Header, body: &[u8]) -> Vec<u8> {
    let mut out = vec![0; 4 * body.len() + 128];
    wire::encode(header, &Verbatim(body), &mut out).unwrap_or_default().to_vec()
}

/// Bytes that postcard writes with no length before them.
struct Verbatim<'a>(&'a [u8]);

impl Serialize for Verbatim<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tuple = serializer.serialize_tuple(self.0.len())?;
        self.0.iter().try_for_each(|byte| tuple.serialize_element(byte))?;
        tuple.end()
    }
}
