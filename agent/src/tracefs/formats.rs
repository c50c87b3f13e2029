//! What the agent knows of each kind of event. A format is read when its event first occurs.

use dovetrace_shared::codec::Layout;
use dovetrace_shared::cores::Binding;
use dovetrace_shared::kernel::{Field, Format};

use super::Tracefs;
use super::references::{self, References, Referent};
use super::selection::{MAX_EVENTS, Selection};
use crate::fault::Result;
use crate::memory::{Arena, List};
use crate::system::text::valid_text;

/// How much of a format the agent reads for itself. The host gets all of it.
const TEXT_BYTES: usize = 16 << 10;

/// How to pack one kind of event.
#[derive(Default)]
pub struct Packing {
    /// For the codec.
    pub layout: Layout,
    /// What its fields refer to.
    pub references: References,
}

/// The kinds of event of a selection, by their places in it.
pub struct Formats<'a> {
    packings: &'a mut [Option<Packing>],
    /// The places whose formats the host needs, in the order of their first use.
    used: List<'a, u16>,
    text: &'a mut [u8],
}

impl<'a> Formats<'a> {
    /// The most that it takes of an arena.
    pub const BYTES: usize = MAX_EVENTS * (size_of::<Option<Packing>>() + 2) + TEXT_BYTES;

    /// Formats that are all unread.
    pub fn new(arena: &mut Arena<'a>, selection: &Selection<'_>) -> Result<Self> {
        let places = selection.places();
        let (packings, used) = (arena.defaults(places)?, arena.list(places)?);
        Ok(Self { packings, used, text: arena.bytes(TEXT_BYTES)? })
    }

    /// How to pack the event at a place. From now on it counts as used.
    #[inline(always)]
    pub fn packing(&mut self, place: usize, of: (&Tracefs<'_>, &Selection<'_>)) -> &Packing {
        match &mut self.packings[place] {
            Some(known) => known,
            unknown => unknown.insert(learn(place, of, &mut self.used, self.text)),
        }
    }

    /// The place of the format with this index, in the order of first use.
    pub fn used(&self, earlier: usize) -> Option<usize> {
        self.used.get(earlier).map(|&place| place.into())
    }
}

fn learn(
    place: usize,
    (tracefs, selection): (&Tracefs<'_>, &Selection<'_>),
    used: &mut List<'_, u16>,
    text: &mut [u8],
) -> Packing {
    if selection.name(place).0.is_empty() {
        let references = [(Referent::Sample, Field::default())].into_iter().collect();
        return Packing { layout: Layout::OPAQUE, references };
    }
    let Some(format) = read((tracefs, selection), place, text) else {
        return Packing::default();
    };
    used.push(place as u16);
    Packing { layout: Layout::of(&format), references: references::of(&format) }
}

fn read<'t>(
    (tracefs, selection): (&Tracefs<'_>, &Selection<'_>),
    place: usize,
    text: &'t mut [u8],
) -> Option<Format<'t>> {
    let (system, event) = selection.name(place);
    let text = match selection.probed_format(place) {
        Some(own) => {
            text[..own.len()].copy_from_slice(own.as_bytes());
            valid_text(&text[..own.len()])
        }
        None => tracefs.root.text(format_args!("events/{system}/{event}/format"), text)?,
    };
    Format::parse(text, tracefs.layout.abi).ok()
}

/// The most that [`bindings`] takes of an arena.
pub const BINDINGS_BYTES: usize = MAX_EVENTS * size_of::<Option<Binding>>();

/// How the tracker reads the event at each place of a selection, if it does.
pub fn bindings<'a>(
    arena: &mut Arena<'a>,
    tracefs: &Tracefs<'_>,
    selection: &Selection<'_>,
) -> Result<&'a mut [Option<Binding>]> {
    let (bindings, text) = (arena.defaults(selection.places())?, &mut [0; TEXT_BYTES]);
    for (place, binding) in bindings.iter_mut().enumerate() {
        if Binding::reads(selection.name(place).1) {
            *binding = read((tracefs, selection), place, text).as_ref().and_then(Binding::of);
        }
    }
    Ok(bindings)
}
