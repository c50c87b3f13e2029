//! Watch mode: the agent measures every wake-up itself, and sends sums, findings, and the events
//! only of windows around what matters. A watch outlives its hosts.

mod chains;
mod phases;
mod referred;
mod report;
mod store;
mod threads;
mod watcher;
mod windows;
mod worst;

use core::cell::RefCell;

use dovetrace_shared::wire::{IfWatching, Watch, facts as key};

use report::Report;
pub use watcher::Watcher;

use crate::fault::Result;
use crate::link::{Channel, Closed, Order};
use crate::memory::Arena;
use crate::metadata::examine::{self, Survey};
use crate::metadata::{Glossary, facts};
use crate::mode::Means;
use crate::plan::Plan;
use crate::recording::Recording;

/// Runs a watch, and reports to one host after another. A watch from the agent's `own` flags goes
/// on until a host asks to restart it. The order that ends a watch is left in the link for the
/// caller.
pub fn run<'a>(
    arena: &mut Arena<'a>,
    (recording, watch): (&'a Recording<'_>, &'a Watch),
    glossary: &mut Glossary<'_>,
    Means { flags, link, encoder, memory }: Means<'a>,
    own: bool,
) -> Result<()> {
    let watcher = &RefCell::new(Watcher::new(arena, recording, watch, flags, encoder)?);
    let meanwhile = &|| watcher.borrow_mut().work();
    let (setup, is_file) = (recording.setup, link.output.is_some());
    let (mut is_open, mut joined) = (is_file || !own, false);
    loop {
        if core::mem::take(&mut is_open) {
            let mut channel = Channel { link, meanwhile };
            watcher.borrow_mut().is_attended = true;
            let outcome = facts::of_recording(&mut channel, recording, memory)
                .and_then(|()| {
                    if joined { channel.fact(key::JOINED, format_args!("yes")) } else { Ok(()) }
                })
                .and_then(|()| {
                    Report::new(channel, recording, watcher, glossary).run(own && !is_file)
                });
            watcher.borrow_mut().is_attended = false;
            match outcome {
                Ok(false) | Err(Closed::AgentEnds) => return Ok(()),
                Ok(true) | Err(Closed::HostLeft) => {}
                Err(Closed::Failed(fault)) => return Err(fault),
                Err(Closed::FileFull) => {
                    link.replace_file()?;
                    is_open = true;
                    continue;
                }
            }
        }
        if !link.wait_for_order(true, meanwhile) {
            return Ok(());
        }
        let is_examined = matches!(link.order(), Some(Order::Examine));
        if let Some(Order::Record(plan, wish)) = link.order() {
            if !joins(plan, *wish, setup.plan, own) {
                return Ok(());
            }
            (is_open, joined) = (true, true);
            glossary.withholds_stacks = !plan.user_stacks;
        }
        link.take_order();
        if !is_open {
            let survey = &mut |channel: &mut Channel<'_>| {
                examine::send_setup(channel, setup, recording.buffer_kb)
            };
            let survey = is_examined.then_some(survey as Survey<'_>);
            let _ = examine::answer(link, meanwhile, Some(setup.tracefs), memory, survey);
        }
    }
}

/// Whether a host that asks for a plan joins the watch that is running.
fn joins(asked: &Plan, wish: IfWatching, running: &Plan, own: bool) -> bool {
    match wish {
        IfWatching::Join => true,
        IfWatching::JoinIfAlike => own || asked.is_like(running),
        IfWatching::Restart => false,
    }
}
