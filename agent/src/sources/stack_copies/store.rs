//! The distinct stacks that mode switches had. Each is sent once on a channel, however often it
//! occurs.

use core::cell::Cell;

use dovetrace_shared::least::least_by;

use crate::fault::Result;
use crate::memory::Arena;
use crate::system::clock::SECOND;

/// How many stacks it holds.
pub const SLOTS: usize = 128;
/// The room for one, as the body of a frame.
pub const COPY_BYTES: usize = 6 << 10;
/// Stale return addresses, and numbers that look like addresses, give one chain of calls many
/// stacks. At most this many with the same instruction and stack pointer are held,
const MAX_VARIANTS: usize = 32;
/// and one makes room for another only after it has not occurred for this long.
const VARIANT_REST_NS: u64 = 60 * SECOND;
/// The same for any stack that was sent. Both bound what a storm of mode switches adds to the link.
const REST_NS: u64 = 10 * SECOND;

/// What is known of one stack.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    /// Its hash, or 0 in a free slot.
    pub id: u64,
    /// A hash of its instruction and stack pointer.
    pub top: u64,
    /// When it last occurred.
    pub seen_ns: u64,
    /// Whose it is, and the checksum of that thread's mappings then.
    pub thread: u32,
    pub mappings: u32,
    pub length: u16,
    /// Whether the host needs it. In a watch, it does not need the stack of a harmless mode switch.
    pub is_wanted: bool,
    pub is_sent: bool,
}

/// The stacks, which their source fills while the channel sends them.
#[derive(Clone, Copy, Default)]
pub struct StackCopies<'a> {
    slots: &'a [Cell<Slot>],
    bodies: &'a [Cell<u8>],
}

impl<'a> StackCopies<'a> {
    /// The most that it takes of an arena.
    pub(super) const BYTES: usize = SLOTS * (size_of::<Slot>() + COPY_BYTES);

    pub(super) fn new(arena: &mut Arena<'a>) -> Result<Self> {
        let bodies = Cell::from_mut(arena.bytes(SLOTS * COPY_BYTES)?).as_slice_of_cells();
        Ok(Self { slots: arena.defaults(SLOTS)?, bodies })
    }

    fn find(&self, id: u64) -> Option<&Cell<Slot>> {
        self.slots.iter().find(|slot| slot.get().id == id)
    }

    /// Notes that a stack has occurred, and says whether it is held.
    pub(super) fn touch(&self, id: u64, seen_ns: u64) -> bool {
        self.find(id).map(|slot| slot.update(|it| Slot { seen_ns, ..it })).is_some()
    }

    /// The slot that a new stack with this top can take.
    pub(super) fn vacancy(&self, top: u64, at_ns: u64) -> Option<usize> {
        let slots = || self.slots.iter().map(Cell::get).enumerate();
        let is_crowded = slots().filter(|(_, it)| it.top == top).count() >= MAX_VARIANTS;
        let may_go = |it: &Slot| {
            (!it.is_wanted || it.is_sent && it.seen_ns + REST_NS < at_ns)
                && (!is_crowded || it.top == top && it.seen_ns + VARIANT_REST_NS < at_ns)
        };
        let spare = slots().filter(|(_, it)| may_go(it));
        Some(least_by(spare, |(_, it)| u64::from(it.is_wanted) << 63 | it.seen_ns)?.0)
    }

    pub(super) fn fill(&self, index: usize, slot: Slot, body: &[u8]) {
        self.slots[index].set(Slot { length: body.len() as u16, ..slot });
        self.bodies[index * COPY_BYTES..].iter().zip(body).for_each(|(to, &byte)| to.set(byte));
    }

    /// Notes that the host needs a stack.
    pub fn want(&self, id: u64) {
        if let Some(slot) = self.find(id).filter(|_| id != 0) {
            slot.update(|it| Slot { is_wanted: true, ..it });
        }
    }

    /// All are to be sent again, on a new channel.
    pub fn send_again(&self) {
        self.slots.iter().for_each(|slot| slot.update(|it| Slot { is_sent: false, ..it }));
    }

    fn unsent(&self) -> Option<usize> {
        self.slots.iter().position(|it| it.get().is_wanted && !it.get().is_sent)
    }

    /// Whether the host needs a stack that it lacks.
    pub fn has_unsent(&self) -> bool {
        self.unsent().is_some()
    }

    /// Copies the body of a stack that the host needs and lacks to `out`. It counts as sent.
    pub fn take(&self, out: &mut [u8; COPY_BYTES]) -> Option<Slot> {
        let index = self.unsent()?;
        self.slots[index].update(|it| Slot { is_sent: true, ..it });
        out.iter_mut().zip(&self.bodies[index * COPY_BYTES..]).for_each(|(to, it)| *to = it.get());
        Some(self.slots[index].get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copies() -> StackCopies<'static> {
        StackCopies::new(&mut Arena::map(StackCopies::BYTES + 64).unwrap()).unwrap()
    }

    fn offer(copies: StackCopies<'_>, id: u64, top: u64, seen_ns: u64, is_wanted: bool) -> bool {
        let slot = Slot { id, top, seen_ns, is_wanted, ..Slot::default() };
        copies.vacancy(top, seen_ns).map(|at| copies.fill(at, slot, &id.to_le_bytes())).is_some()
    }

    fn sent(copies: StackCopies<'_>) -> Vec<u64> {
        let mut body = [0; COPY_BYTES];
        let next = || copies.take(&mut body).inspect(|it| assert_eq!(body[0], it.id as u8));
        core::iter::from_fn(next).map(|slot| slot.id).collect()
    }

    #[test]
    fn a_storm_of_variants_is_cut_short_and_leaves_room_for_another_site() {
        let (copies, mut count) = (copies(), 0);
        for id in 1..=10_000 {
            offer(copies, id, 5, id * SECOND / 1000, true);
            count += sent(copies).len();
        }
        assert_eq!(count, MAX_VARIANTS);
        assert!(offer(copies, 20_000, 6, 11 * SECOND, true));
        assert!(offer(copies, 20_001, 5, 61 * SECOND, true));
    }

    #[test]
    fn a_wanted_stack_outlasts_any_number_of_others_and_comes_once_on_each_channel() {
        let copies = copies();
        offer(copies, 1, 1, 1, false);
        copies.want(1);
        assert_eq!(sent(copies), [1]);
        assert!((2..1000).all(|id| offer(copies, id, id, id, false)));
        assert!(copies.touch(1, 1000) && sent(copies).is_empty());
        copies.send_again();
        assert_eq!(sent(copies), [1]);
    }
}
