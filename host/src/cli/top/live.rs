//! `top` on a live source: the session runs on a thread of its own, and never waits for the screen.

use std::io::Write;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use dovetrace_shared::wire::tagged;

use super::display::{Display, Message};
use crate::analysis::timeline::{Monitor, Pulse};
use crate::analysis::timing::Options;
use crate::capture::Keeping;
use crate::cli::progress::{joined, missing_events};
use crate::cli::{show, tell, warn};
use crate::link::{self, Controls, Ending, Progress, Session, Update};
use crate::output::top::{LinkUse, Request, plain, still};

/// Over how long the link's use is measured.
const LINK_INTERVAL: Duration = Duration::from_secs(1);

/// What the session's thread tells.
pub enum News {
    Began,
    Link(LinkUse),
    Notice(String),
    Pulse(Box<Pulse>),
    Ended(Box<Result<Summary, link::Error>>),
}

/// A whole session.
pub struct Summary {
    ending: Ending,
    pulse: Pulse,
    link: LinkUse,
}

pub fn run(
    session: Session,
    extras: tagged::Settings,
    options: Options,
    interval_ns: u64,
    mut display: Display,
) -> anyhow::Result<()> {
    let controls = Controls::default();
    let (steered, to) = (controls.clone(), display.sender.clone());
    std::thread::spawn(move || {
        let ended = trace(&session, extras, &steered, options, interval_ns, &to);
        let _ = to.send(Message::News(News::Ended(Box::new(ended))));
    });
    display.view.origin.link = Some(LinkUse::default());
    let Summary { ending, pulse, link } = follow(&mut display, &controls)?;
    (display.view.origin.link, display.view.origin.ended) = (Some(link), true);
    let lines = plain(&pulse, &display.view.origin);
    display.view.show(pulse);
    // The user did not ask for this end, and may still be reading.
    if ending == Ending::Finished && display.is_open() {
        display.browse();
    }
    display.close();
    show(if display.interactive { still(&display.view) } else { lines })?;
    match ending {
        Ending::Lost(why) => anyhow::bail!("the agent was lost: {why}"),
        _ => Ok(()),
    }
}

/// Shows the session until it has ended, so that its capture is whole whatever else fails.
fn follow(display: &mut Display, controls: &Controls) -> anyhow::Result<Summary> {
    loop {
        match display.next() {
            Err(Request::Window) => controls.request_window(),
            Err(Request::Quit) if controls.is_stopped() => controls.abandon(),
            Err(Request::Quit) => {
                display.close();
                controls.stop();
            }
            // Not before: ssh may have had to ask for a password.
            Ok(News::Began)
                if display.interactive && !display.is_open() && !controls.is_stopped() =>
            {
                if let Err(error) = display.open() {
                    warn(&format!("{error:#}"));
                    display.interactive = false;
                }
            }
            Ok(News::Began) => {}
            Ok(News::Link(link)) => display.view.origin.link = Some(link),
            Ok(News::Notice(text)) => notice(display, text),
            Ok(News::Pulse(pulse)) if display.interactive => display.view.show(*pulse),
            Ok(News::Pulse(pulse)) => {
                let lines = plain(&pulse, &display.view.origin);
                if writeln!(std::io::stdout(), "{lines}").is_err() {
                    controls.stop();
                }
            }
            Ok(News::Ended(ended)) => return Ok((*ended)?),
        }
    }
}

fn notice(display: &mut Display, text: String) {
    if !display.is_open() {
        tell("top", &text);
    }
    display.view.notify(text);
}

fn trace(
    session: &Session,
    extras: tagged::Settings,
    controls: &Controls,
    options: Options,
    interval_ns: u64,
    to: &SyncSender<Message>,
) -> Result<Summary, link::Error> {
    let send = |news| drop(to.try_send(Message::News(news)));
    let mut monitor =
        Monitor::new(options, interval_ns, |pulse| send(News::Pulse(Box::new(pulse))));
    let mut last = Progress::default();
    let outcome =
        session.run_with(Keeping::default(), extras, controls, &mut monitor, &mut |update| {
            match update {
                Update::Began(catalog) => {
                    let joined = joined(&catalog.facts).map(|what| format!("joined {what}"));
                    let notices = missing_events(&catalog.facts).into_iter().chain(joined);
                    notices.for_each(|notice| send(News::Notice(notice)));
                    send(News::Began);
                    // A joined watch sends figures before the first progress update, and the link
                    // must not show as silent meanwhile.
                    send(News::Link(LinkUse { is_silent: false, ..link_use(&last, &last) }));
                }
                Update::Progress(now) if now.elapsed >= last.elapsed + LINK_INTERVAL => {
                    send(News::Link(link_use(&std::mem::replace(&mut last, now), &now)));
                }
                Update::Progress(now) if last.elapsed.is_zero() => {
                    send(News::Link(link_use(&last, &now)))
                }
                Update::Progress(_) => {}
                Update::Notice(text) => send(News::Notice(text)),
                Update::Log(text) => send(News::Notice(format!("agent: {text}"))),
                Update::Console(text) => send(News::Notice(format!("console: {text}"))),
            }
        })?;
    let link = LinkUse { is_silent: false, ..link_use(&Progress::default(), &outcome.progress) };
    Ok(Summary { pulse: monitor.finish(&outcome.catalog), ending: outcome.ending, link })
}

fn link_use(before: &Progress, now: &Progress) -> LinkUse {
    let seconds = now.elapsed.saturating_sub(before.elapsed).as_secs_f64();
    let bytes = now.bytes.saturating_sub(before.bytes) as f64;
    LinkUse {
        rate: if seconds > 0.0 { bytes / seconds } else { 0.0 },
        capacity: now.capacity.map(|capacity| capacity as f64),
        is_silent: !now.is_connected,
    }
}
