//! Decodes a stream's blocks, and accounts for every event that is not among them.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;

use dovetrace_shared::codec::{Block, Decoder};
use dovetrace_shared::kernel::Record;
use dovetrace_shared::wire::{List, Tally};

use super::record::{deliver, is_readable};
use crate::stream::{Consumer, Feed, Flow, Gap, Item, Loss, MAX_CPUS};

/// One CPU's account.
#[derive(Clone, Copy, Default)]
struct Account {
    /// How much of the agent's counts has been handed on, as events or as gaps.
    settled: Tally,
    last_ns: Option<u64>,
}

/// The event stream of one recording.
pub struct Events {
    decoder: Box<Decoder>,
    accounts: Vec<Account>,
    next_block: u64,
    /// Whether blocks were lost that no count has covered yet.
    pub is_broken: bool,
    /// Whether formats may have been lost. Events that have none then count as lost too.
    pub lacks_metadata: bool,
    /// Loss on the link that waits for the next event to say when it ended.
    unplaced: BTreeMap<u32, u64>,
    /// Up to when the stream is complete.
    pub now_ns: u64,
    /// How many events were handed on.
    pub count: u64,
}

impl Events {
    pub fn new() -> Self {
        Self {
            decoder: Box::new(Decoder::new()),
            accounts: Vec::new(),
            next_block: 0,
            is_broken: false,
            lacks_metadata: false,
            unplaced: BTreeMap::new(),
            now_ns: 0,
            count: 0,
        }
    }

    /// The recording goes on in a new channel.
    pub fn rejoin(&mut self) {
        self.decoder.lose_sync();
        self.next_block = 0;
    }

    /// Takes a block of the stream.
    pub fn block(
        &mut self,
        index: u64,
        sync: Option<List<'_, Tally>>,
        block: Block<'_>,
        feed: &mut Feed,
        to: &mut dyn Consumer,
    ) -> Flow {
        if index < self.next_block {
            return Continue(());
        }
        if index > self.next_block {
            self.decoder.lose_sync();
        }
        self.next_block = index.saturating_add(1);
        if let Some(tallies) = sync {
            self.count_link_loss(tallies);
        }
        let Some(pages) = feed.catalog.facts.pages else { return Continue(()) };
        self.is_broken |= self.decoder.feed(block).is_err();
        loop {
            let event = match self.decoder.next_event() {
                Ok(Some(event)) => event,
                Ok(None) => return Continue(()),
                Err(_) => {
                    self.is_broken = true;
                    return Continue(());
                }
            };
            let record = Record { bytes: event.bytes, abi: pages.abi };
            let Some(account) = account(&mut self.accounts, event.cpu) else { continue };
            account.settled.sent = account.settled.sent.saturating_add(1);
            if self.lacks_metadata && !is_readable(record, feed) {
                let lost = self.unplaced.entry(event.cpu).or_default();
                *lost = lost.saturating_add(1);
                continue;
            }
            if !self.unplaced.is_empty() {
                place(&mut self.unplaced, &self.accounts, event.stamp, feed, to)?;
            }
            self.accounts[event.cpu as usize].last_ns = Some(event.stamp);
            self.now_ns = event.stamp;
            self.count += 1;
            deliver(event.cpu, event.stamp, record, feed, to)?;
        }
    }

    /// Hands on what a CPU's counts add to its loss on the board.
    pub fn gap(
        &mut self,
        tally: Tally,
        to_ns: u64,
        feed: &mut Feed,
        to: &mut dyn Consumer,
    ) -> Flow {
        let Some(Account { settled, last_ns }) = account(&mut self.accounts, tally.cpu) else {
            return Continue(());
        };
        let loss = Loss {
            kernel: catch_up(&mut settled.kernel_lost, tally.kernel_lost),
            agent: catch_up(&mut settled.agent_lost, tally.agent_lost),
            link: 0,
            uncounted: catch_up(&mut settled.uncounted, tally.uncounted) > 0,
        };
        if loss == Loss::default() {
            return Continue(());
        }
        feed.item(Item::Gap(&Gap { cpu: tally.cpu, from_ns: *last_ns, to_ns, loss }), to)
    }

    /// Settles all accounts with the agent's final counts.
    pub fn end(
        &mut self,
        tallies: List<'_, Tally>,
        feed: &mut Feed,
        to: &mut dyn Consumer,
    ) -> Flow {
        self.count_link_loss(tallies);
        place(&mut self.unplaced, &self.accounts, self.now_ns, feed, to)?;
        tallies.iter().try_for_each(|tally| self.gap(tally, self.now_ns, feed, to))
    }

    /// The stream stops with no final counts. If `is_interrupted`, the board went on without it.
    pub fn cut(&mut self, is_interrupted: bool, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        place(&mut self.unplaced, &self.accounts, self.now_ns, feed, to)?;
        if !std::mem::take(&mut self.is_broken) && !is_interrupted {
            return Continue(());
        }
        self.lose_uncounted(feed, to)
    }

    /// Hands on that every CPU has lost events here, whose number is unknown.
    pub fn lose_uncounted(&self, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        let loss = Loss::UNCOUNTED;
        (0..feed.catalog.facts.cpus.clamp(1, MAX_CPUS)).try_for_each(|cpu| {
            let from_ns = self.accounts.get(cpu as usize).and_then(|account| account.last_ns);
            feed.item(Item::Gap(&Gap { cpu, from_ns, to_ns: self.now_ns, loss }), to)
        })
    }

    fn count_link_loss(&mut self, tallies: List<'_, Tally>) {
        self.is_broken = false;
        for tally in tallies.iter() {
            let Some(account) = account(&mut self.accounts, tally.cpu) else { continue };
            let missing = catch_up(&mut account.settled.sent, tally.sent);
            if missing > 0 {
                let lost = self.unplaced.entry(tally.cpu).or_default();
                *lost = lost.saturating_add(missing);
            }
        }
    }
}

fn account(accounts: &mut Vec<Account>, cpu: u32) -> Option<&mut Account> {
    if accounts.len() <= cpu as usize && cpu < MAX_CPUS {
        accounts.resize(cpu as usize + 1, Account::default());
    }
    accounts.get_mut(cpu as usize)
}

/// Raises `settled` to `total`, and gives by how much.
fn catch_up(settled: &mut u64, total: u64) -> u64 {
    let more = total.saturating_sub(*settled);
    *settled += more;
    more
}

/// Hands on the loss on the link as gaps that end at `to_ns`.
fn place(
    unplaced: &mut BTreeMap<u32, u64>,
    accounts: &[Account],
    to_ns: u64,
    feed: &mut Feed,
    to: &mut dyn Consumer,
) -> Flow {
    std::mem::take(unplaced).into_iter().try_for_each(|(cpu, link)| {
        let (from_ns, loss) = (accounts[cpu as usize].last_ns, Loss { link, ..Loss::default() });
        feed.item(Item::Gap(&Gap { cpu, from_ns, to_ns, loss }), to)
    })
}
