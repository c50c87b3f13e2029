//! Messages that wait for a host, in fixed memory: the worst are sent first and dropped last.
//!
//! What has arrived stays while there is room, for the next host or the next file.

use dovetrace_shared::least::least_by;
use dovetrace_shared::wire::tagged::{self, Dialect};
use dovetrace_shared::wire::{Message, TooLong};

use crate::fault::Result;
use crate::memory::{Arena, List};

/// How much something matters: first by its tier, and then by how long it lasted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(pub Tier, pub i64);

/// The tiers, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// It broke no limit.
    Healthy,
    /// It broke one.
    Notable,
    /// It is among its thread's worst, or an application asked for it.
    Worst,
    /// The user asked for it.
    Requested,
}

/// What stands before a message in a parcel: the lengths of its form in version 1 and of the tagged
/// one. The agent keeps both, as it cannot read them back and does not know its next host.
type Lengths = [[u8; 2]; 2];

/// One or more messages as a frame holds them, each after its [`Lengths`].
pub struct Parcel<'a> {
    bytes: &'a mut [u8],
    length: usize,
}

impl<'a> Parcel<'a> {
    /// An empty parcel in `bytes`.
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { bytes, length: 0 }
    }

    /// Adds a message, and says whether it fitted.
    pub fn add(&mut self, message: &Message<'_>) -> bool {
        self.add_written(|room| Ok([message.write(room)?, 0]))
    }

    /// The same for a tagged one.
    pub fn add_tagged(&mut self, message: &tagged::Message) -> bool {
        self.add_written(|room| Dialect::Both.write_forms(message, room))
    }

    fn add_written(&mut self, write: impl Fn(&mut [u8]) -> Result<[usize; 2], TooLong>) -> bool {
        let rest = &mut self.bytes[self.length..];
        let Some((head, room)) = rest.split_at_mut_checked(size_of::<Lengths>()) else {
            return false;
        };
        let Ok([v1, tagged]) = write(room) else { return false };
        let lengths: Lengths = [(v1 as u16).to_ne_bytes(), (tagged as u16).to_ne_bytes()];
        head.copy_from_slice(lengths.as_flattened());
        self.length += head.len() + v1 + tagged;
        true
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    /// This many of its bytes are sent. It stays until all are.
    Sending(u32),
    /// It has arrived once the host has this many messages.
    Sent(u64),
    Arrived,
    Removed,
}

#[derive(Clone, Copy)]
struct Item {
    id: u64,
    rank: Rank,
    start: u32,
    length: u32,
    state: State,
    /// Whether any host has had it.
    delivered: bool,
}

/// The store.
pub struct Store<'a> {
    bytes: List<'a, u8>,
    /// In the order of their bytes, and of their ids.
    items: List<'a, Item>,
    /// Where a finding is written before there is a place for it.
    draft: &'a mut [u8],
    next_id: u64,
    /// Parcels up to this rank are turned away at once, until something has arrived.
    floor: Option<Rank>,
    /// The bytes that no host has had.
    undelivered: usize,
    /// How many parcels were dropped before any host got them.
    pub dropped: u64,
    /// How many were evicted after a host had got them.
    pub forgotten: u64,
}

impl<'a> Store<'a> {
    /// A parcel is taken to have at least this many bytes.
    const SMALLEST: usize = 128;
    /// Room for a finding in both versions, in which every culprit has the longest name.
    const FINDING_BYTES: usize = 3 << 10;

    /// The most that a store of `capacity` bytes takes of an arena.
    pub const fn bytes(capacity: usize) -> usize {
        capacity + capacity / Self::SMALLEST * size_of::<Item>() + Self::FINDING_BYTES
    }

    /// An empty store.
    pub fn new(arena: &mut Arena<'a>, capacity: usize) -> Result<Self> {
        let (bytes, items) = (arena.list(capacity)?, arena.list(capacity / Self::SMALLEST)?);
        let draft = arena.bytes(Self::FINDING_BYTES)?;
        Ok(Self {
            bytes,
            items,
            draft,
            next_id: 0,
            floor: None,
            undelivered: 0,
            dropped: 0,
            forgotten: 0,
        })
    }

    fn capacity(&self) -> usize {
        self.bytes.len() + self.bytes.spare()
    }

    /// Whether a parcel of this rank is worth making. One that is not counts as dropped.
    pub fn wants(&mut self, rank: Rank) -> bool {
        let wanted = Some(rank) > self.floor;
        self.dropped += u64::from(!wanted);
        wanted
    }

    /// Whether more could soon be dropped, if the link does not catch up.
    pub fn is_backed_up(&self) -> bool {
        self.undelivered > self.capacity() / 8
    }

    /// Keeps a parcel, in place of lesser ones if need be, and gives its id.
    pub fn keep(&mut self, rank: Rank, parcel: &Parcel<'_>) -> Option<u64> {
        let fits = |store: &Self| store.items.spare() > 0 && store.bytes.spare() >= parcel.length;
        if !fits(self) {
            self.make_room(rank, parcel.length);
        }
        if !fits(self) {
            (self.floor, self.dropped) = (self.floor.max(Some(rank)), self.dropped + 1);
            return None;
        }
        let (id, start, length) = (self.next_id, self.bytes.len() as u32, parcel.length as u32);
        self.bytes.extend(&parcel.bytes[..parcel.length]);
        self.items.push(Item { id, rank, start, length, state: State::Waiting, delivered: false });
        (self.next_id, self.undelivered) = (id + 1, self.undelivered + weight(parcel.length));
        Some(id)
    }

    /// The same for one finding.
    pub fn keep_message(&mut self, rank: Rank, message: &tagged::Message) -> Option<u64> {
        let mut parcel = Parcel::new(core::mem::take(&mut self.draft));
        parcel.add_tagged(message);
        let id = self.keep(rank, &parcel);
        self.draft = parcel.bytes;
        id
    }

    /// Frees a little more than is needed, so that the bytes are seldom moved. What has been
    /// delivered goes first, but for the worst of it, which may take half the store.
    fn make_room(&mut self, rank: Rank, length: usize) {
        let capacity = self.capacity();
        let kept = self.items.iter().filter(|item| item.state != State::Removed);
        let mut used: usize = kept.map(|item| weight(item.length as usize)).sum();
        while used + weight(length) > capacity - capacity / 16 {
            let delivered_only = used - self.undelivered > capacity / 2;
            let may_go = |item: &Item| match item.state {
                State::Sending(_) | State::Removed => false,
                _ if delivered_only => item.delivered,
                _ => item.rank < rank,
            };
            let items = self.items.iter().enumerate().filter(|(_, item)| may_go(item));
            let Some((index, &item)) = least_by(items, |(_, item)| item.rank) else {
                break;
            };
            // One that is on its way will arrive, unless the link breaks just now.
            let is_lost = !item.delivered && item.state == State::Waiting;
            *if is_lost { &mut self.dropped } else { &mut self.forgotten } += 1;
            used -= weight(item.length as usize);
            self.remove_at(index);
        }
        self.compact();
    }

    fn compact(&mut self) {
        let (mut count, mut end) = (0, 0);
        for index in 0..self.items.len() {
            let item = self.items[index];
            if item.state != State::Removed {
                self.bytes.copy_within(
                    item.start as usize..(item.start + item.length) as usize,
                    end as usize,
                );
                self.items[count] = Item { start: end, ..item };
                (count, end) = (count + 1, end + item.length);
            }
        }
        self.items.truncate(count);
        self.bytes.truncate(end as usize);
    }

    fn remove_at(&mut self, index: usize) {
        let item = &mut self.items[index];
        item.state = State::Removed;
        if !item.delivered {
            self.undelivered -= weight(item.length as usize);
        }
    }

    /// Moves a parcel that is still there to another tier, or with none removes it.
    pub fn demote(&mut self, id: u64, tier: Option<Tier>) {
        let Ok(index) = self.items.binary_search_by_key(&id, |item| item.id) else { return };
        match (tier, self.items[index].state) {
            (Some(tier), _) => self.items[index].rank.0 = tier,
            (None, State::Removed | State::Sending(_)) => {}
            (None, _) => self.remove_at(index),
        }
        self.floor = None;
    }

    /// Begins sending the worst parcel that waits, if it is at least of this tier, and gives its id.
    pub fn begin(&mut self, least: Tier) -> Option<u64> {
        let waiting = self.items.iter_mut().filter(|item| item.state == State::Waiting);
        let item =
            waiting.rev().max_by_key(|item| item.rank).filter(|item| item.rank.0 >= least)?;
        item.state = State::Sending(0);
        Some(item.id)
    }

    /// The next message of a parcel that was [begun](Self::begin): empty if the dialect has no form
    /// of it. Past its last, `sent` is how many messages the channel has carried.
    pub fn next_message(&mut self, id: u64, dialect: Dialect, sent: u64) -> Option<&[u8]> {
        let index = self.items.binary_search_by_key(&id, |item| item.id).ok()?;
        let item = &mut self.items[index];
        let State::Sending(done) = item.state else { return None };
        let rest = &self.bytes[(item.start + done) as usize..(item.start + item.length) as usize];
        let Some((&[a, b, c, d], rest)) = rest.split_first_chunk() else {
            item.state = State::Sent(sent);
            return None;
        };
        let v1 = usize::from(u16::from_ne_bytes([a, b]));
        let length = v1 + usize::from(u16::from_ne_bytes([c, d]));
        item.state = State::Sending(done + (size_of::<Lengths>() + length) as u32);
        Some(dialect.choose(&rest[..length], v1))
    }

    /// The host has this many messages.
    pub fn acknowledge(&mut self, messages: u64) {
        if self.undelivered == 0 {
            return;
        }
        for item in self.items.iter_mut() {
            if matches!(item.state, State::Sent(sent) if sent <= messages) {
                if !core::mem::replace(&mut item.delivered, true) {
                    self.undelivered -= weight(item.length as usize);
                }
                (item.state, self.floor) = (State::Arrived, None);
            }
        }
    }

    /// All is to be sent again, on a new channel.
    pub fn send_again(&mut self) {
        let kept = self.items.iter_mut().filter(|item| item.state != State::Removed);
        kept.for_each(|item| item.state = State::Waiting);
    }

    /// How many parcels wait.
    pub fn waiting(&self) -> u64 {
        self.items.iter().filter(|item| item.state == State::Waiting).count() as u64
    }
}

/// What a parcel counts for, so that the table of items is never full before the bytes are.
fn weight(length: usize) -> usize {
    length.max(Store::SMALLEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keep(store: &mut Store<'_>, tier: Tier, ns: u8) -> Option<u64> {
        let mut bytes = [0; 256];
        let mut parcel = Parcel::new(&mut bytes);
        assert!(parcel.add(&Message::WindowEvents(&[ns; 200])) && parcel.add(&Message::WindowEnd));
        let rank = Rank(tier, ns.into());
        store.wants(rank).then(|| store.keep(rank, &parcel))?
    }

    fn deliver(store: &mut Store<'_>) -> Vec<u8> {
        let mut found = Vec::new();
        while let Some(id) = store.begin(Tier::Healthy) {
            found.push(store.next_message(id, Dialect::Both, 0).unwrap()[100]);
            assert_eq!(store.next_message(id, Dialect::Both, 0).map(<[u8]>::len), Some(1));
            assert_eq!(store.next_message(id, Dialect::Both, 1), None);
        }
        store.acknowledge(1);
        found
    }

    fn store() -> Store<'static> {
        Store::new(&mut Arena::map(Store::bytes(1200) + 8).unwrap(), 1200).unwrap()
    }

    #[test]
    fn the_worst_are_kept_and_go_first_and_the_rest_are_counted() {
        let mut store = store();
        keep(&mut store, Tier::Worst, 0);
        (1..=100).for_each(|step| _ = keep(&mut store, Tier::Notable, (step * 37 % 101) as u8));
        assert_eq!(deliver(&mut store), [0, 100, 99, 98, 97]);
        assert_eq!((store.dropped, store.forgotten), (96, 0));
    }

    #[test]
    fn a_link_that_keeps_up_gets_all_and_the_next_host_still_gets_the_worst() {
        let mut store = store();
        for ns in (1..=100).rev() {
            keep(&mut store, Tier::Notable, ns);
            assert_eq!(deliver(&mut store), [ns]);
        }
        store.send_again();
        assert_eq!((&deliver(&mut store)[..2], store.dropped), (&[100, 99][..], 0));
    }

    #[test]
    fn each_host_gets_a_stored_message_as_if_it_were_written_in_its_dialect() {
        use dovetrace_shared::track::findings::{Finding, Thread, Wakeup};

        let wakeup = Finding::Wakeup(Wakeup { latency_ns: 7, ..Wakeup::default() });
        let messages = [
            tagged::Message::Finding((Thread::default(), wakeup)),
            tagged::Message::LateInterrupt(Default::default()),
        ];
        let (mut store, mut bytes, out) = (store(), [0; 256], &mut [0; 256]);
        let mut parcel = Parcel::new(&mut bytes);
        assert!(messages.iter().all(|it| parcel.add_tagged(it)) && parcel.add(&Message::WindowEnd));
        store.keep(Rank(Tier::Worst, 0), &parcel).unwrap();
        for dialect in [Dialect::Version1, Dialect::Tagged, Dialect::Both] {
            store.send_again();
            let id = store.begin(Tier::Healthy).unwrap();
            for message in &messages {
                let length = dialect.write(message, out).unwrap();
                assert_eq!(store.next_message(id, dialect, 0), Some(&out[..length]));
            }
            let length = Message::WindowEnd.write(out).unwrap();
            assert_eq!(store.next_message(id, dialect, 0), Some(&out[..length]));
        }
    }

    #[test]
    fn a_parcel_that_is_being_sent_stays_whole() {
        let mut store = store();
        let removed = keep(&mut store, Tier::Healthy, 1).unwrap();
        keep(&mut store, Tier::Healthy, 2);
        store.demote(removed, None);
        let id = store.begin(Tier::Healthy).unwrap();
        (3..50).for_each(|ns| _ = keep(&mut store, Tier::Worst, ns));
        assert_eq!(store.next_message(id, Dialect::Both, 0).unwrap()[100], 2);
    }
}
