//! The command line, read without a heap.

use core::ops::RangeInclusive;

use dovetrace_shared::track::chains::{ChainRule, ChainRules, MAX_NAMED_CHAINS, MAX_STAGES};
use dovetrace_shared::track::{Limit, MAX_NAMED_LIMITS};
use dovetrace_shared::wire::{Settings, Watch};

use crate::fault::{Result, fault};
use crate::plan::Plan;
use crate::system::clock::{MILLISECOND, SECOND};
use crate::system::text;

/// What `--help` prints.
pub const HELP: &str = include_str!("help.txt");

/// A replay's speed is counted in these parts of its own pace.
pub const SPEED_UNIT: u64 = 1_000_000;

/// How many living threads a watch sums up where the user does not say.
const THREADS: usize = 64;
/// The bound of a watch's file where the user sets none.
const WATCH_FILE_KB: u64 = 16 << 10;

/// Where the agent's frames go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way<'a> {
    Serial(&'a str),
    Tcp(&'a str),
    Unix(&'a str),
    Stdio,
    File(&'a str),
}

/// The flags of a run. `help.txt` describes each.
#[derive(Debug)]
pub struct Flags<'a> {
    pub way: Way<'a>,
    pub baud: u32,
    pub key_file: Option<&'a str>,
    pub replay: Option<&'a str>,
    pub replay_speed: Option<u64>,
    pub ring_kb: Option<usize>,
    pub threads: usize,
    /// `None` is `auto`.
    pub probe: Option<bool>,
    /// In bytes.
    pub max_size: Option<u64>,
    /// What the agent records of its own accord, and the defaults for what a host leaves open.
    pub plan: Plan,
}

/// What the command line asks for.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "there is no heap to box on")]
pub enum Command<'a> {
    Help,
    Version,
    Run(Flags<'a>),
}

/// Reads the arguments after the program's name.
pub fn parse<'a>(mut arguments: impl Iterator<Item = &'a str>) -> Result<Command<'a>> {
    let mut given = Given::default();
    while let Some(argument) = arguments.next() {
        match argument {
            "-h" | "--help" => return Ok(Command::Help),
            "-V" | "--version" => return Ok(Command::Version),
            "--stdio" => given.choose(Way::Stdio)?,
            "--watch" => given.watching = true,
            "--no-user-stacks" => given.no_user_stacks = true,
            _ => match argument.split_once('=') {
                Some((flag, value)) => given.take(flag, Some(value))?,
                None => given.take(argument, arguments.next())?,
            },
        }
    }
    given.check().map(Command::Run)
}

#[derive(Default)]
struct Given<'a> {
    way: Option<Way<'a>>,
    baud: Option<u32>,
    key_file: Option<&'a str>,
    replay: Option<&'a str>,
    replay_speed: Option<u64>,
    ring_kb: Option<usize>,
    threads: Option<usize>,
    max_size_kb: Option<u64>,
    probe: Option<bool>,
    settings: Settings<'a>,
    no_user_stacks: bool,
    watching: bool,
    watch: Watch,
    chains: ChainRules,
}

impl<'a> Given<'a> {
    fn choose(&mut self, way: Way<'a>) -> Result<()> {
        match self.way.replace(way) {
            None => Ok(()),
            Some(_) => Err(fault!("give only one of {WAYS}")),
        }
    }

    fn take(&mut self, flag: &str, value: Option<&'a str>) -> Result<()> {
        let text = || value.ok_or_else(|| fault!("{flag} needs a value"));
        let number = |range: RangeInclusive<u32>| {
            let found = text::number(text()?).and_then(|number| u32::try_from(number).ok());
            let found = found.filter(|number| range.contains(number));
            let (low, high) = range.into_inner();
            found.ok_or_else(|| fault!("{flag} takes a number from {low} to {high}"))
        };
        let settings = &mut self.settings;
        match flag {
            "--serial" => self.choose(Way::Serial(text()?))?,
            "--listen" => self.choose(Way::Tcp(text()?))?,
            "--unix" => self.choose(Way::Unix(text()?))?,
            "--output" => self.choose(Way::File(text()?))?,
            "--baud" => self.baud = Some(number(1..=4_000_000)?),
            "--key-file" => self.key_file = Some(text()?),
            "--replay" => self.replay = Some(text()?),
            "--replay-speed" => {
                let speed = decimal(text()?, SPEED_UNIT).filter(|&speed| speed > 0);
                let wrong = || fault!("{flag} takes a number above 0, such as 0.5 or 10");
                self.replay_speed = Some(speed.ok_or_else(wrong)?);
            }
            "--ring-kb" => self.ring_kb = Some(number(32..=1 << 18)? as usize),
            "--threads" => self.threads = Some(number(1..=4096)? as usize),
            "--max-size-kb" => self.max_size_kb = Some(number(256..=u32::MAX)?.into()),
            "--buffer-kb" => settings.buffer_kb = Some(number(1..=crate::plan::MAX_BUFFER_KB)?),
            "--sample" => settings.sample_hz = Some(number(1..=crate::plan::MAX_SAMPLE_HZ)?),
            "--probe" => {
                self.probe = match text()? {
                    "auto" => None,
                    word @ ("on" | "off") => Some(word == "on"),
                    word => return Err(fault!("{flag} takes auto, on or off, not `{word}`")),
                }
            }
            "--rt-cpus" => settings.real_time_cpus = text()?,
            "--events" => settings.events = text()?,
            "--stacks" => settings.stacks = text()?,
            "--duration" => settings.duration_ns = Some(time_ns(flag, text()?)?),
            "--window" => self.watch.window_ns = Some(time_ns(flag, text()?)?),
            "--warm-up" => self.watch.rules.warm_up_ns = time_ns(flag, text()?)?,
            "--threshold" => add_limit(&mut self.watch.rules.threshold, flag, text()?)?,
            "--deadline" => add_limit(&mut self.watch.rules.deadline, flag, text()?)?,
            "--chain" => add_chain(&mut self.chains, flag, text()?)?,
            _ => return Err(fault!("`{flag}` is not a flag; --help lists them")),
        }
        Ok(())
    }

    fn check(mut self) -> Result<Flags<'a>> {
        let way = self.way.ok_or_else(|| fault!("give one of {WAYS}; --help says more"))?;
        let to_file = matches!(way, Way::File(_));
        let Settings { events, stacks, duration_ns, sample_hz, .. } = self.settings;
        let chooses = !events.is_empty() || !stacks.is_empty() || sample_hz.is_some();
        for (wrong, why) in [
            (self.baud.is_some() && !matches!(way, Way::Serial(_)), "--baud needs --serial"),
            (self.replay_speed.is_some() && self.replay.is_none(), "--replay-speed needs --replay"),
            (self.max_size_kb.is_some() && !to_file, "--max-size-kb needs --output"),
            (
                (self.watch != Watch::default() || !self.chains.is_empty()) && !self.watching,
                "--threshold, --deadline, --chain, --warm-up and --window need --watch",
            ),
            (
                (chooses || duration_ns.is_some()) && !to_file && !self.watching,
                "--events, --stacks, --sample and --duration need --output or --watch: \
                 otherwise the host chooses",
            ),
        ] {
            if wrong {
                return Err(fault!("{why}"));
            }
        }
        self.settings.watch = self.watching.then_some(self.watch);
        self.settings.user_stacks = !self.no_user_stacks;
        let mut plan = Plan::new(&self.settings)?;
        plan.extras.chains = self.chains;
        Ok(Flags {
            way,
            baud: self.baud.unwrap_or(115_200),
            key_file: self.key_file,
            replay: self.replay,
            replay_speed: self.replay_speed,
            ring_kb: self.ring_kb,
            probe: self.probe,
            threads: self.threads.unwrap_or(THREADS),
            max_size: self
                .max_size_kb
                .or((to_file && self.watching).then_some(WATCH_FILE_KB))
                .map(|kb| kb << 10),
            plan,
        })
    }
}

const WAYS: &str = "--serial, --listen, --unix, --stdio and --output";

/// A number such as `1.5`, times `unit`. Reading it as a float would link 20 KiB of tables.
fn decimal(text: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let whole: u64 =
        if whole.is_empty() && !fraction.is_empty() { 0 } else { text::number(whole)? };
    let (mut sum, mut place) = (whole.checked_mul(unit)?, unit);
    for digit in fraction.chars() {
        place /= 10;
        sum = sum.checked_add(place * u64::from(digit.to_digit(10)?))?;
    }
    Some(sum)
}

fn time_ns(flag: &str, text: &str) -> Result<u64> {
    let number = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit = match text.strip_prefix(number).unwrap_or_default().trim_ascii() {
        "ns" => Some(1),
        "us" | "µs" => Some(1000),
        "ms" => Some(MILLISECOND),
        "s" => Some(SECOND),
        "m" | "min" => Some(60 * SECOND),
        "h" => Some(3600 * SECOND),
        "d" => Some(86_400 * SECOND),
        _ => None,
    };
    let time = unit.and_then(|unit| decimal(number, unit));
    time.ok_or_else(|| fault!("{flag} takes a time such as 50us, 1.5ms or 8h, not `{text}`"))
}

fn add_limit(limit: &mut Limit, flag: &str, text: &str) -> Result<()> {
    let Some((thread, time)) = text.rsplit_once('=') else {
        limit.all_ns = Some(time_ns(flag, text)?);
        return Ok(());
    };
    let added = limit.named_ns.push((thread.into(), time_ns(flag, time)?));
    added.map_err(|_| fault!("{flag} can name {MAX_NAMED_LIMITS} threads; use a pattern"))
}

fn add_chain(chains: &mut ChainRules, flag: &str, text: &str) -> Result<()> {
    let (threads, time) = text.rsplit_once('=').unzip();
    let deadline_ns = time.map(|time| time_ns(flag, time)).transpose()?;
    let rule = ChainRule::new(threads.unwrap_or(text), deadline_ns);
    rule.and_then(|rule| chains.push(rule).ok()).ok_or_else(|| {
        fault!(
            "{flag} takes 2 to {MAX_STAGES} threads between commas, up to {MAX_NAMED_CHAINS} times"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(line: &str) -> Result<Flags<'_>> {
        parse(line.split(' ')).map(|command| match command {
            Command::Run(flags) => flags,
            other => panic!("{other:?}"),
        })
    }

    #[test]
    fn times_and_speeds_take_fractions() {
        let line = "--output=x --watch --threshold=a=b=1.5ms --deadline 2us --duration 8h \
                    --replay r --replay-speed .25";
        let Flags { way, replay_speed, plan, .. } = flags(line).unwrap();
        let rules = plan.watch.unwrap().rules;
        assert_eq!((way, replay_speed), (Way::File("x"), Some(SPEED_UNIT / 4)));
        assert_eq!(rules.threshold.named_ns, [("a=b".into(), 1_500_000)]);
        assert_eq!((rules.deadline.all_ns, plan.duration_ns), (Some(2000), Some(28_800 * SECOND)));
    }

    #[test]
    fn each_mistake_is_named() {
        for (line, words) in [
            ("--watch", "give one of"),
            ("--stdio --unix x", "only one of"),
            ("--stdio --baud 9600", "needs --serial"),
            ("--stdio --events all", "the host chooses"),
            ("--output x --threshold 5us", "need --watch"),
            ("--output x --duration 10", "such as 50us"),
            ("--output x --duration 999999999d", "such as 50us"),
            ("--stdio --replay x --replay-speed 0", "above 0"),
            ("--stdio --rt-cpus x", "list of CPUs"),
            ("--stdio --probe yes", "auto, on or off"),
            ("--output x --chain a,b", "need --watch"),
            ("--output x --watch --chain a=1ms", "2 to 8 threads"),
            ("--serial", "needs a value"),
            ("--verbose", "not a flag"),
        ] {
            let said = flags(line).unwrap_err().words();
            assert!(said.contains(words), "{line}: {said}");
        }
    }
}
