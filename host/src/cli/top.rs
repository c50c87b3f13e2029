//! `dovetrace top`.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::rules::RuleArgs;
use super::{Status, input, show};
use crate::analysis::latency::Options;
use crate::analysis::timeline::{Pulse, RunAnalysis};
use crate::output::top::{Input, Origin, Terminal, View, plain};

/// Watch threads, CPUs and the worst cycles, live or in a recording
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A source as for `record`, or a capture, a trace.dat or trace text
    #[arg(value_name = "SOURCE|FILE")]
    source: String,
    #[command(flatten)]
    rules: RuleArgs,
}

enum Message {
    Input(Input),
    Signal,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let options = Options { rules: args.rules.rules()?, ..Options::default() };
    let mut analysis = RunAnalysis::new(options);
    let catalog = input::read(Path::new(&args.source), &mut analysis)?;
    let pulse = Pulse::of_run(&analysis.finish(&catalog), &catalog);
    let origin = Origin { name: args.source, notices: catalog.warnings, ..Origin::default() };
    if !std::io::stdout().is_terminal() {
        show(plain(&pulse, &origin))?;
        return Ok(Status::Success);
    }
    let (sender, messages) = mailbox()?;
    let mut view = View::new(origin);
    view.show(pulse);
    let mut terminal = Terminal::open(move |input| sender.send(Message::Input(input)).is_ok())?;
    loop {
        terminal.draw(&mut view)?;
        match messages.recv()? {
            Message::Input(Input::Resized) => {}
            Message::Input(Input::Key(key)) if view.press(key).is_continue() => {}
            _ => return Ok(Status::Success),
        }
    }
}

fn mailbox() -> anyhow::Result<(SyncSender<Message>, Receiver<Message>)> {
    let (sender, messages) = mpsc::sync_channel(64);
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT])?;
    let to = sender.clone();
    std::thread::spawn(move || {
        signals.forever().try_for_each(|_| to.send(Message::Signal)).is_ok()
    });
    Ok((sender, messages))
}
