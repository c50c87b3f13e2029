//! The agent's life: one order after another, until it is told to end.

use dovetrace_shared::codec::Encoder;
use dovetrace_shared::wire::HEARTBEAT_MS;

use crate::fault::{Result, fault};
use crate::flags::{Flags, Way};
use crate::link::{Channel, Closed, Link, Order};
use crate::memory::{self, Arena};
use crate::metadata::{Glossary, examine, facts};
use crate::mode::Means;
use crate::plan::Plan;
use crate::recording::Recording;
use crate::setup::Setup;
use crate::sources::Sources;
use crate::system::cpus;
use crate::tracefs::{Tracefs, instance};
use crate::watch::{self, Watcher};
use crate::{log, stream};

/// Tracefs, and the memory to record from it.
struct Board {
    tracefs: Tracefs<'static>,
    arena: Arena<'static>,
    memory: facts::Memory,
}

impl Board {
    /// The board in `place`, which is opened if that has not succeeded yet.
    fn open<'b>(place: &'b mut Option<Self>, flags: &Flags<'static>) -> Result<&'b mut Self> {
        if let Some(board) = place {
            return Ok(board);
        }
        let tracefs = flags.replay.map_or_else(Tracefs::live, Tracefs::replay)?;
        if tracefs.live {
            instance::reclaim(&tracefs);
            cpus::leave_real_time(flags.plan.real_time_cpus.as_ref());
        }
        // Each table may need a few bytes to align it.
        let tables = Glossary::BYTES + Watcher::bytes(&tracefs, flags) + 4096;
        let bytes = Recording::bytes(&tracefs, flags).saturating_add(tables);
        let arena = Arena::map(bytes)?;
        let bytes = bytes + Link::BYTES + size_of::<Encoder>();
        let ring_bytes = Recording::ring_bytes(&tracefs, flags);
        let memory = facts::Memory { bytes, ring_bytes, locked: memory::lock() };
        Ok(place.insert(Self { tracefs, arena, memory }))
    }
}

/// Serves the link until the agent ends.
pub fn run(flags: &Flags<'static>, link: &mut Link, encoder: &mut Encoder) -> Result<()> {
    let is_own = matches!(flags.way, Way::File(_)) || flags.plan.watch.is_some();
    let mut board = None;
    match Board::open(&mut board, flags) {
        Err(fault) if is_own || flags.replay.is_some() => return Err(fault),
        // It stays, to tell a host the same. One that started it hears it from the link.
        Err(fault) if flags.way != Way::Stdio => log::say(format_args!("{fault}")),
        _ => {}
    }
    loop {
        if let (None, true, Some(board)) = (link.order(), is_own, &mut board) {
            record(board, &flags.plan, true, (flags, link, encoder))?;
            if link.order().is_none() {
                return Ok(());
            }
        }
        if !link.wait_for_order(false, &|| HEARTBEAT_MS) {
            return Ok(());
        }
        let board = Board::open(&mut board, flags);
        match &link.take_order() {
            Some(Order::Record(plan, _)) => {
                let means = (flags, &mut *link, &mut *encoder);
                if let Err(fault) = board.and_then(|board| record(board, plan, false, means)) {
                    link.refuse(fault);
                }
            }
            order => _ = answer_idle(link, board, flags, matches!(order, Some(Order::Examine))),
        }
    }
}

/// Records by a plan, which is the agent's `own` or a host's. An order may end it.
fn record(
    board: &mut Board,
    plan: &Plan,
    own: bool,
    (flags, link, encoder): (&Flags<'static>, &mut Link, &mut Encoder),
) -> Result<()> {
    let mut arena = board.arena.lend();
    let setup = Setup::new(&mut arena, &board.tracefs, plan, flags)?;
    let mut arena = arena.lend();
    let mut sources = Sources::open(&mut arena, &setup)?;
    if own {
        setup
            .selection
            .missing()
            .for_each(|event| log::say(format_args!("the kernel has no event {event}")));
    }
    let mut arena = arena.lend();
    let mut glossary = Glossary::new(&mut arena, plan.sample_hz.is_some())?;
    let recording = Recording::start(&mut arena, &setup, &mut sources, flags)?;
    if let Way::File(path) = flags.way {
        link.open_file(path, flags)?;
    }
    let means = Means { flags, link, encoder, memory: board.memory };
    if let Some(watch) = &plan.watch {
        return watch::run(&mut arena.lend(), (&recording, watch), &mut glossary, means, own);
    }
    match stream::run(&recording, &mut glossary, means) {
        Err(Closed::Failed(fault)) => Err(fault),
        _ => Ok(()),
    }
}

fn answer_idle(
    link: &mut Link,
    board: Result<&mut Board>,
    flags: &Flags<'static>,
    examine: bool,
) -> Result<(), Closed> {
    let meanwhile = &|| HEARTBEAT_MS;
    match board {
        Ok(Board { tracefs, arena, memory }) => {
            let survey = &mut |channel: &mut Channel<'_>| {
                let plan = Plan::default();
                examine::send_trial(channel, Setup::new(&mut arena.lend(), tracefs, &plan, flags))
            };
            examine::answer(link, meanwhile, Some(tracefs), *memory, examine.then_some(survey))
        }
        Err(fault) => {
            let survey = &mut |channel: &mut Channel<'_>| {
                examine::send_trial(channel, Err(fault!("{fault}")))
            };
            let memory = facts::Memory { bytes: Link::BYTES, ring_bytes: 0, locked: false };
            examine::answer(link, meanwhile, None, memory, examine.then_some(survey))
        }
    }
}
