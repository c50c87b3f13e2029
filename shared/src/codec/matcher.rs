//! The encoder's search for a record's template. The decoder knows nothing of it, so it can be
//! improved without a change of format.

use super::Layout;
use super::model::Choice;
use super::template::{HEAD_SIZE, HEAD_WORDS, TEMPLATES, Template, Templates};
use super::words::hash;
use crate::kernel::Record;
use crate::least::least_by;

const INDEX_BITS: u32 = 12;
const KINDS: usize = 1 << u8::BITS;
const IDS: usize = 4096;
const SEEN_BITS: u32 = 12;
/// A word becomes loose when it has had this many values never seen before.
const LOOSE_AFTER: u8 = 12;
/// The counts of new values are halved after this many new templates.
const PATIENCE: u32 = 1024;
/// Words stay loose for at most this many batches.
const LIFETIME: u32 = 8192;

/// For each 8 bits, the 8 bytes that they stand for.
const BYTE_MASKS: [u64; 256] = {
    let mut masks = [0; 256];
    let mut bits = 1usize;
    while bits < 256 {
        masks[bits] = masks[bits & (bits - 1)] | 0xff << (8 * bits.trailing_zeros());
        bits += 1;
    }
    masks
};

/// What has been learnt about the records of one format. It outlives sync points.
#[derive(Clone, Copy)]
struct Kind {
    /// A bit for each byte of the loose words.
    loose_bytes: u128,
    loose: u32,
    id: u16,
    /// Its latest template.
    latest: u16,
    /// For each word, how many new values it has had lately.
    novelty: [u8; HEAD_WORDS],
}

impl Kind {
    const NEW: Self = Self { loose_bytes: 0, loose: 0, id: 0, latest: 0, novelty: [0; HEAD_WORDS] };
}

/// All ones in each byte of the head that a record must share with a template.
type Pattern = [u64; HEAD_SIZE / 8];

/// Finds templates, and decides which words are loose.
pub struct Matcher {
    patterns: [Pattern; TEMPLATES],
    /// Templates by a hash of their heads. An entry may be out of date.
    index: [u16; 1 << INDEX_BITS],
    kinds: [Kind; KINDS],
    /// Each id's place among the kinds, which are taken in turn.
    places: [u8; IDS],
    last_place: u8,
    /// Hashes of the values that words have had.
    seen: [u16; 1 << SEEN_BITS],
    /// The template last drafted, with a bit for each byte that counts, and its place in the index.
    draft: (Template, u128, usize),
    drafts: u32,
    batches: u32,
}

impl Matcher {
    pub const NEW: Self = Self {
        patterns: [[0; HEAD_SIZE / 8]; TEMPLATES],
        index: [0; 1 << INDEX_BITS],
        kinds: [Kind::NEW; KINDS],
        places: [0; IDS],
        last_place: 0,
        seen: [0; 1 << SEEN_BITS],
        draft: (Template::EMPTY, 0, 0),
        drafts: 0,
        batches: 0,
    };

    /// Counts a batch. Now and then all words are fixed again, or in a run of days each burst of
    /// new values would leave one more loose.
    pub fn age(&mut self) {
        self.batches = self.batches.wrapping_add(1);
        if self.batches.is_multiple_of(LIFETIME) {
            self.kinds.fill(Kind::NEW);
        }
    }

    /// Whether template `number` can stand for the record.
    #[inline(always)]
    pub fn fits(&self, templates: &Templates, number: u16, bytes: &[u8]) -> bool {
        let template = &templates.slot(number).template;
        if template.length as usize != bytes.len() {
            return false;
        }
        // Records shorter than a chunk come from no kernel: each gets a template of its own.
        let [.., a, b, c, d, e, f, g, h] = *bytes else { return false };
        let pattern = &self.patterns[usize::from(number) % TEMPLATES];
        let (head, chunks, word) =
            (template.head.as_chunks().0, bytes.as_chunks().0, u64::from_le_bytes);
        let mut index = 0;
        while index < chunks.len() && index < pattern.len() {
            if word(chunks[index]) & pattern[index] != word(head[index]) {
                return false;
            }
            index += 1;
        }
        if index < pattern.len() {
            // The pattern leaves out what lies past the record's end.
            let partial = word([a, b, c, d, e, f, g, h]) >> (bytes.len().wrapping_neg() % 8 * 8);
            return partial & pattern[index] == word(head[index]);
        }
        true
    }

    /// Looks among all templates, and drafts a new one if none fits.
    pub fn search(
        &mut self,
        templates: &Templates,
        likely: [u16; 2],
        record: Record<'_>,
        layout: &Layout,
    ) -> Choice<'_> {
        let id = record.id();
        let Kind { loose_bytes, latest, .. } = *self.kind(id);
        let live = layout.live_bytes(record);
        let found = self.index[index_of(record.bytes, live & !loose_bytes)];
        if templates.holds(found) && self.fits(templates, found, record.bytes) {
            return Choice::Known(found);
        }
        self.draft(record, live, layout);
        let template = &self.draft.0;
        let candidates =
            [likely[0], likely[1], latest, 0].into_iter().filter(|&n| templates.holds(n));
        let like = least_by(candidates, |&n| distance(&templates.slot(n).template, template));
        Choice::New { like: like.unwrap_or(0), template }
    }

    fn kind(&mut self, id: u16) -> &mut Kind {
        let place = &mut self.places[usize::from(id) % IDS];
        if self.kinds[usize::from(*place)].id != id {
            self.last_place = self.last_place.wrapping_add(1);
            *place = self.last_place;
            self.kinds[usize::from(*place)] = Kind { id, ..Kind::NEW };
        }
        &mut self.kinds[usize::from(*place)]
    }

    fn draft(&mut self, record: Record<'_>, live: u128, layout: &Layout) {
        let template = &mut self.draft.0;
        let length = record.bytes.len().min(HEAD_SIZE);
        (template.length, template.big_endian) = (record.bytes.len() as u32, record.abi.big_endian);
        template.head[..length].copy_from_slice(&record.bytes[..length]);
        keep(&mut template.head, live);
        // The first word names the format, and so the layout.
        let may_be_loose = template.whole_words() & !layout.locator_words() & !1;
        let Kind { loose, loose_bytes, .. } = *self.learn(record.id(), may_be_loose);
        let (template, compared, at) = &mut self.draft;
        template.loose = loose & may_be_loose;
        *compared = live & !bytes_of(template.loose);
        keep(&mut template.head, *compared);
        *at = index_of(record.bytes, live & !loose_bytes);
    }

    /// Counts the draft's values never seen before, and loosens the words that keep having them.
    fn learn(&mut self, id: u16, words: u32) -> &Kind {
        let template = &self.draft.0;
        self.drafts = self.drafts.wrapping_add(1);
        if self.drafts.is_multiple_of(PATIENCE) {
            self.kinds.iter_mut().flat_map(|kind| &mut kind.novelty).for_each(|count| *count /= 2);
        }
        let kind = &mut self.kinds[usize::from(self.places[usize::from(id) % IDS])];
        let fixed = words & !kind.loose;
        for index in (0..template.words()).filter(|index| fixed >> index & 1 == 1) {
            let place = (u32::from(id) << 5 | index as u32).wrapping_mul(0x85eb_ca6b);
            let key = hash(template.word(index) ^ place, SEEN_BITS + 16);
            if core::mem::replace(&mut self.seen[key >> 16], key as u16) != key as u16 {
                kind.novelty[index] += 1;
                if kind.novelty[index] >= LOOSE_AFTER {
                    kind.loose |= 1 << index;
                    kind.loose_bytes = bytes_of(kind.loose);
                }
            }
        }
        kind
    }

    /// Notes the number that the draft was given.
    pub fn adopt(&mut self, id: u16, number: u16) {
        let (_, compared, at) = self.draft;
        let pattern = &mut self.patterns[usize::from(number) % TEMPLATES];
        for (chunk, bits) in pattern.iter_mut().zip(compared.to_le_bytes()) {
            *chunk = BYTE_MASKS[usize::from(bits)];
        }
        self.index[at] = number;
        self.kind(id).latest = number;
    }
}

/// Those of eight bytes whose bits are set in the low byte of `bits`.
fn masked(chunk: [u8; 8], bits: u128) -> u64 {
    u64::from_le_bytes(chunk) & BYTE_MASKS[usize::from(bits as u8)]
}

/// Where a record's template is in the index.
fn index_of(bytes: &[u8], mut compared: u128) -> usize {
    let mix =
        |sum: u64, word: u64| (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let head = bytes.get(..HEAD_SIZE).unwrap_or(bytes);
    let last = head.last_chunk().map_or(0, |&last| masked(last, compared >> (head.len() - 8)));
    let mut sum = mix(bytes.len() as u64, last);
    for &chunk in head.as_chunks().0 {
        (sum, compared) = (mix(sum, masked(chunk, compared)), compared >> 8);
    }
    (sum >> (64 - INDEX_BITS)) as usize
}

/// Zeroes the bytes whose bits are not set.
fn keep(head: &mut [u8; HEAD_SIZE], bytes: u128) {
    let (chunks, bytes) = (head.as_chunks_mut().0, bytes.to_le_bytes());
    for index in 0..bytes.len() {
        chunks[index] = masked(chunks[index], bytes[index].into()).to_le_bytes();
    }
}

/// Four bits for each bit.
fn bytes_of(mut words: u32) -> u128 {
    let mut bytes = 0;
    while words != 0 {
        bytes |= 0xf << (4 * words.trailing_zeros());
        words &= words - 1;
    }
    bytes
}

/// Roughly what it costs to define `new` from `old`.
fn distance(old: &Template, new: &Template) -> usize {
    let pairs = old.head.as_chunks::<4>().0[..new.words()].iter().zip(new.head.as_chunks().0);
    pairs.filter(|(old, new)| old != new).count() + 2 * usize::from(old.loose != new.loose)
}
