//! Detects an agent that sends frames but makes no progress, and limits the wait for one that was
//! asked to end.
//!
//! A heartbeat shows only that the agent's loop turns. What shows that it reads the kernel's buffers
//! is the stream's time, which goes on with the clock even on an idle board.

use std::time::{Duration, Instant};

/// How long a stream's time can stand still, and a watch's while rounds of sums keep coming.
const STANDSTILL: Duration = Duration::from_secs(5);
const STALE_ROUNDS: u32 = 3;
/// How long a watch can go without a round of sums: three times the agent's longest pause.
const ROUND_LIMIT: Duration = Duration::from_secs(30);
/// The limits after an agent is asked to end, in this order: for one that is frozen; for any sign
/// that it has heard; for a stream's events to stop; and for its last names and windows, for which
/// it reads all of kallsyms.
const FROZEN_LIMIT: Duration = Duration::from_secs(2);
const ANSWER_LIMIT: Duration = Duration::from_secs(8);
const STOP_LIMIT: Duration = Duration::from_secs(15);
const END_LIMIT: Duration = Duration::from_secs(60);
/// How long a stream that has fallen behind can go on catching up, at most.
const BACKLOG_LIMIT: Duration = Duration::from_secs(600);
/// In bytes: what can be queued ahead of a message on a serial line, and what a watching agent can
/// have stored.
const QUEUE: u32 = 32 << 10;
pub const WATCH_STORES: u32 = 512 << 10;

/// What a frame has shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// Up to when the stream or the sums are complete.
    pub now_ns: u64,
    /// How many rounds of sums have come.
    pub rounds: u64,
    pub is_watch: bool,
    /// A replay's time is its recording's, and can stand still.
    pub is_replay: bool,
    /// Whether the frame had anything but a heartbeat.
    pub has_content: bool,
}

/// One session's headway.
pub struct Headway {
    /// The bytes that a serial line carries in a second.
    capacity: Option<u64>,
    latest: Reading,
    heard: Instant,
    /// When the stream's time last went on, and the rounds of sums that have come since.
    advanced: Instant,
    stale_rounds: u32,
    /// When a stream last brought anything: names can hold its events up.
    busy: Instant,
    /// The first of the stream's times, and when that came.
    origin: Option<(u64, Instant)>,
    /// When the agent was asked to end, and the last time at which the stream was still catching up
    /// with that instant.
    ending: Option<(Instant, Instant)>,
}

impl Headway {
    pub fn new(capacity: Option<u64>, now: Instant) -> Self {
        let (latest, stale_rounds, origin, ending) = Default::default();
        Self {
            capacity,
            latest,
            heard: now,
            advanced: now,
            stale_rounds,
            busy: now,
            origin,
            ending,
        }
    }

    pub fn note(&mut self, reading: Reading, now: Instant) {
        let before = std::mem::replace(&mut self.latest, reading);
        // A silent link is reported elsewhere, and must not count as a frozen agent.
        let was_silent = now - std::mem::replace(&mut self.heard, now) > STANDSTILL / 2;
        if reading.now_ns != before.now_ns || was_silent && self.ending.is_none() {
            (self.advanced, self.stale_rounds) = (now, 0);
        } else {
            self.stale_rounds += u32::from(reading.rounds > before.rounds);
        }
        if reading.has_content && !reading.is_watch {
            self.busy = now;
        }
        if self.origin.is_none() || before.now_ns == 0 || reading.now_ns < before.now_ns {
            self.origin = Some((reading.now_ns, now));
        }
        if let Some(((first_ns, first), (asked, behind))) = self.origin.zip(self.ending.as_mut())
            && !reading.is_watch
            && (reading.is_replay
                || Duration::from_nanos(reading.now_ns - first_ns) < *asked - first)
        {
            *behind = self.advanced.clamp(*asked, *asked + BACKLOG_LIMIT);
        }
    }

    /// Notes that the agent was asked to end. Only the first call counts.
    pub fn ask_to_end(&mut self, now: Instant) {
        self.ending.get_or_insert((now, now));
    }

    /// Whether the agent is heard and gets nowhere.
    pub fn is_frozen(&self) -> bool {
        let still_since = self.advanced.max(self.busy);
        let limit = match (self.latest.is_watch, self.ending) {
            _ if self.latest.is_replay => return false,
            (true, _) if self.stale_rounds >= STALE_ROUNDS => STANDSTILL,
            // Its time stands still for good once it has stopped tracing.
            (_, Some((asked, _))) if self.advanced > asked => return false,
            (true, None) => ROUND_LIMIT + self.on_the_line(WATCH_STORES),
            (true, Some((asked, _))) => {
                let answer = (asked - still_since) + ANSWER_LIMIT + self.on_the_line(QUEUE);
                answer.min(ROUND_LIMIT + self.on_the_line(WATCH_STORES))
            }
            (false, _) => STANDSTILL + self.on_the_line(QUEUE),
        };
        self.heard - still_since > limit
    }

    /// Why an agent that is to end should be waited for no longer, if so.
    pub fn overdue(&self, now: Instant) -> Option<&'static str> {
        let (asked, behind) = self.ending?;
        let slack = self.on_the_line(WATCH_STORES);
        if self.is_frozen() && now - asked > FROZEN_LIMIT {
            Some("its progress has frozen")
        } else if !self.latest.is_watch && self.advanced - behind > STOP_LIMIT + slack {
            Some("it does not stop tracing")
        } else {
            (now - behind > END_LIMIT + slack).then_some("it does not come to an end")
        }
    }

    /// The time that a serial line takes for this many bytes.
    pub fn on_the_line(&self, bytes: u32) -> Duration {
        self.capacity.map_or(Duration::ZERO, |rate| Duration::from_secs(1) * bytes / rate as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In which second an agent that is to end after 20 s is given up, and why. It sends a frame
    /// each second, with the stream's time in seconds that `time` gives.
    fn given_up(is_watch: bool, time: impl Fn(u64) -> u64) -> (u64, &'static str) {
        let start = Instant::now();
        let mut headway = Headway::new(None, start);
        let step = |second| {
            let now = start + Duration::from_secs(second);
            if second >= 20 {
                headway.ask_to_end(now);
            }
            let now_ns = (100 + time(second)) * 1_000_000_000;
            headway.note(Reading { now_ns, rounds: second, is_watch, ..Reading::default() }, now);
            Some((second, headway.overdue(now)?))
        };
        (0..10_000).find_map(step).unwrap()
    }

    #[test]
    fn no_agent_is_waited_for_without_end_and_a_backlog_has_its_time() {
        for is_watch in [false, true] {
            assert_eq!(given_up(is_watch, |s| s.min(3)), (23, "its progress has frozen"));
            assert_eq!(given_up(is_watch, |s| s.min(19)), (25, "its progress has frozen"));
        }
        assert_eq!(given_up(false, |s| s), (36, "it does not stop tracing"));
        assert_eq!(given_up(true, |s| s), (81, "it does not come to an end"));
        assert_eq!(given_up(false, |s| (s / 4).min(20)), (137, "it does not come to an end"));
    }
}
