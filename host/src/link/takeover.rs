//! Saves an unattended watch before something takes its place.
//!
//! An agent does not say that it is watching, and forgets a watch as it starts anything else. So a
//! session first asks to join: an idle agent then starts what was asked, and a watching one says
//! that it was joined. What it holds goes into a file of its own, and a second channel replaces it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use dovetrace_shared::track::Rules;
use dovetrace_shared::wire::{IfWatching, Watch, tagged};

use super::conversation::Order;
use super::{
    Controls, Discard, Ending, Error, Outcome, Session, Settings, Target, Update, identify_within,
};
use crate::capture::{Keeping, Writer};
use crate::stream::{Catalog, Consumer};

/// How long an agent that may not be there is looked for.
const GLANCE: Duration = Duration::from_secs(3);
/// With no window for this long, a watch has sent those that it held.
const DRAINED: Duration = Duration::from_secs(3);

/// What a channel does about a watch that it may have joined.
#[derive(Clone, Debug, Default)]
pub(super) enum Takeover {
    /// Nothing, or nothing more.
    #[default]
    None,
    /// It is not known yet whether a watch was joined. If so it is saved in `path`, unless it runs
    /// with the rules in `accepts` and can be kept.
    Undecided { path: PathBuf, accepts: Option<Box<Rules>> },
    /// The watch is being saved in `path`. `windows` is how many have arrived, and when the last
    /// one did.
    Saving { path: PathBuf, windows: (u64, Instant) },
}

impl Takeover {
    pub fn is_undecided(&self) -> bool {
        matches!(self, Self::Undecided { .. })
    }

    /// Whether the channel with these facts belongs to a watch that is not the session's. An agent
    /// says that it was joined before it sends anything that a consumer takes.
    pub fn is_foreign(&self, catalog: &Catalog) -> bool {
        match self {
            Self::None => false,
            Self::Undecided { accepts, .. } => {
                catalog.facts.is_joined()
                    && (accepts.is_none() || accepts.as_deref() != catalog.facts.watch.as_ref())
            }
            Self::Saving { .. } => true,
        }
    }

    /// Whether a watch that is being saved has no more windows waiting, with this many in hand.
    pub fn is_drained(&mut self, count: u64) -> bool {
        let Self::Saving { windows, .. } = self else { return false };
        if windows.0 != count {
            *windows = (count, Instant::now());
        }
        windows.1.elapsed() > DRAINED
    }
}

/// One channel's destination.
#[derive(Default)]
pub(super) struct Destination {
    pub writer: Option<Writer>,
    pub takeover: Takeover,
}

impl Session {
    /// [Runs](Self::run), with a say in how the capture is kept, and with further settings.
    pub(crate) fn run_with(
        &self,
        keeping: Keeping,
        extras: tagged::Settings,
        controls: &Controls,
        to: &mut dyn Consumer,
        updates: &mut dyn FnMut(Update<'_>),
    ) -> Result<Outcome, Error> {
        let settings = self.settings.over(&self.target);
        let writer = || {
            let open = |path: &PathBuf| {
                let writer = Writer::new(path, keeping);
                writer.map_err(|reason| Error::Capture { path: path.clone(), reason })
            };
            self.capture.as_ref().map(open).transpose()
        };
        if settings.if_watching != IfWatching::Join {
            let (path, accepts) = (spare_path(self.capture.as_deref()), acceptable(&settings));
            let accepts = accepts.filter(|_| extras == tagged::Settings::default());
            let takeover = Takeover::Undecided { path, accepts };
            let joining = Settings { if_watching: IfWatching::Join, ..settings.clone() };
            let mut destination = Destination { writer: writer()?, takeover };
            let order = Order { job: joining.job(), extras: extras.clone() };
            let outcome = self.perform(order, &mut destination, controls, to, updates)?;
            let Takeover::Saving { path, .. } = destination.takeover else { return Ok(outcome) };
            confirm(&path, &outcome, updates)?;
            if controls.is_stopped() {
                return Err(Error::Usage("stopped: the earlier watch goes on".into()));
            }
        }
        let mut destination = Destination { writer: writer()?, ..Destination::default() };
        self.perform(Order { job: settings.job(), extras }, &mut destination, controls, to, updates)
    }
}

/// Saves what an agent holds, if it is there and watches unattended, before it is restarted.
pub(crate) fn save_watch(
    target: &Target,
    updates: &mut dyn FnMut(Update<'_>),
) -> Result<(), Error> {
    // An agent that is serving a host refuses this, and that host already has its data.
    if identify_within(target, GLANCE).is_err() {
        return Ok(());
    }
    let mut session = Session::new(target.clone());
    let (controls, mut destination) = (Controls::default(), Destination::default());
    session.settings.watch = Some(Watch::default());
    session.settings.if_watching = IfWatching::Join;
    session.settings.duration = Some(Duration::ZERO);
    destination.takeover = Takeover::Undecided { path: spare_path(None), accepts: None };
    let job = session.settings.job();
    let outcome = session.perform(job.into(), &mut destination, &controls, &mut Discard, updates);
    match destination.takeover {
        Takeover::Saving { path, .. } => confirm(&path, &outcome?, updates),
        _ => Ok(()),
    }
}

fn confirm(path: &Path, saved: &Outcome, updates: &mut dyn FnMut(Update<'_>)) -> Result<(), Error> {
    let path = path.display();
    if !matches!(saved.ending, Ending::Stopped | Ending::Finished) {
        let why =
            format!("the earlier watch goes on, as only a part of it came: that is in {path}");
        return Err(Error::Unreachable(why));
    }
    updates(Update::Notice(format!("what the earlier watch held is saved in {path}")));
    Ok(())
}

/// The rules that a running watch must have to be kept in place of the one asked for. None if the
/// settings ask for more than rules.
fn acceptable(settings: &Settings) -> Option<Box<Rules>> {
    let Settings { events, stacks, sample_hz, if_watching, watch, .. } = settings;
    let is_plain = events.is_empty() && stacks.is_empty() && sample_hz.is_none();
    let may_join = is_plain && *if_watching == IfWatching::JoinIfAlike;
    watch.clone().filter(|it| may_join && it.window_ns.is_none()).map(|it| it.rules.into())
}

/// A name that no file has, beside the capture or else in the current folder.
fn spare_path(capture: Option<&Path>) -> PathBuf {
    let is_plain = |path: &&Path| !path.starts_with("/dev") || path.starts_with("/dev/shm");
    let folder = capture.filter(is_plain).and_then(Path::parent).unwrap_or(Path::new(""));
    let time =
        humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace([':', '-'], "");
    let mut path = folder.join(format!("watch-{time}.dvt"));
    for count in 2.. {
        if path.symlink_metadata().is_err() {
            break;
        }
        path = folder.join(format!("watch-{time}-{count}.dvt"));
    }
    path
}
