//! The start of an event's line: task, CPU, flags and stamp.
//!
//! It is read backwards from the stamp, as a task's name can hold anything.

use std::ops::Range;

use dovetrace_shared::kernel::Record;

use super::values::{hex, is_digits, scaled};

/// The pid of a line that names no task, as perf has it.
pub const UNKNOWN_PID: i32 = -1;
/// A heading ends within this many bytes, even after a log's prefix.
const MAX_SIZE: usize = 256;
/// What stands before the flags byte in `trace-cmd report -R`.
const RAW_FLAGS: &str = "-0x";

/// Who printed a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// tracefs or trace-cmd.
    Plain,
    /// The same in the latency format, which cuts names to eight characters.
    Latency,
    Perf,
    /// function_graph, which cuts names to seven characters, and by default prints no stamps.
    Graph {
        has_stamp: bool,
    },
    /// The I-pipe's own tracer.
    Ipipe,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heading {
    pub style: Style,
    /// Places in the line.
    pub task: Range<usize>,
    pub flags: Range<usize>,
    pub end: usize,
    pub pid: i32,
    pub process: Option<i32>,
    /// perf leaves it out of a recording of one program.
    pub cpu: Option<u32>,
    pub at_ns: u64,
    /// Whether the stamp is a bare count, as on the clocks `counter` and `x86-tsc`.
    pub is_count: bool,
}

impl Heading {
    pub fn parse(line: &str) -> Option<Self> {
        let start = &line.as_bytes()[..line.len().min(MAX_SIZE)];
        let ends_word =
            |&at: &usize| line.as_bytes().get(at + 1).is_none_or(u8::is_ascii_whitespace);
        memchr::memchr_iter(b':', start).filter(ends_word).find_map(|at| Self::before(&line[..at]))
    }

    /// The latency format with the option `verbose`, which has the stamp in hexadecimal:
    /// `sh 112 3 1 00000002 000003d1 [001a80e0] 1736.928ms (+0.003ms)`.
    fn verbose(text: &str) -> Option<Self> {
        let mut rest = text;
        let [_, _, stamp, _, _, _, cpu, pid] = [(); 8].map(|()| {
            let word;
            (rest, word) = last_word(rest);
            word
        });
        let name = rest.trim_end();
        Some(Self {
            style: Style::Plain,
            task: name.len() - name.trim_start().len()..name.len(),
            flags: 0..0,
            end: text.len() + 1,
            pid: pid.parse().ok()?,
            process: None,
            cpu: Some(cpu.parse().ok()?),
            at_ns: hex(stamp.strip_prefix('[')?.strip_suffix(']')?)?.checked_mul(1000)?,
            is_count: false,
        })
    }

    fn before(text: &str) -> Option<Self> {
        if text.ends_with("ms)") {
            return Self::verbose(text);
        }
        let stamped = text.trim_end_matches(['+', '!', '#', '*', '@', '$']).trim_ascii_end();
        // trace-cmd leaves no space before a long bare count.
        let (rest, stamp) =
            stamped.split_at(stamped.rfind([' ', '\t', ']']).map_or(0, |at| at + 1));
        let (at_ns, is_count) = match stamp.strip_suffix("us") {
            Some(micros) => (micros.parse::<u64>().ok()?.checked_mul(1000)?, false),
            None if is_digits(stamp) => (stamp.parse().ok()?, true),
            None => (scaled(stamp, 9)?, false),
        };
        let (end, task, flags) = (text.len() + 1, 0..0, 0..0);
        let bare = Self {
            style: Style::Plain,
            task,
            flags,
            end,
            pid: 0,
            process: None,
            cpu: None,
            at_ns,
            is_count,
        };
        let Some((rest, cpu, flags, style)) = context(rest) else {
            let is_precise = matches!(stamp.split_once('.')?.1.len(), 6 | 9);
            return bare.with_task(rest).filter(|found| is_precise && found.style == Style::Perf);
        };
        let (rest, process) = process(rest.trim_end());
        Self { style, flags, process, cpu: Some(cpu), ..bare }.with_task(rest)
    }

    /// Reads `name-pid`, or perf's `name pid` or `name process/pid`.
    fn with_task(mut self, text: &str) -> Option<Self> {
        let (rest, word) = last_word(text);
        let (process, pid) = word.split_once('/').unwrap_or(("", word));
        let name = if let Ok(pid @ -1..) = pid.parse()
            && (process.is_empty() || process.parse::<i32>().is_ok())
        {
            (self.style, self.pid, self.process) = (Style::Perf, pid, process.parse().ok());
            rest.trim_end()
        } else {
            let (name, pid) = text.trim_end().rsplit_once('-')?;
            self.pid = pid.parse().ok()?;
            name
        };
        // Padding parts the name from what stands before it, such as an instance or a log's stamp.
        let is_parting = |pair: &[u8]| matches!(pair, [b' ' | b']', b' ']);
        let own = name[name.as_bytes().windows(2).rposition(is_parting).map_or(0, |at| at + 2)..]
            .trim_start();
        self.task = name.len() - own.len()..name.len();
        Some(self)
    }
}

/// Reads `[001]`, `[001] d.h1.` or `1d.h1.`, and the same with raw flags, such as `[001]-0x9`.
fn context(text: &str) -> Option<(&str, u32, Range<usize>, Style)> {
    let bracketed = |word: &str| word.strip_prefix('[')?.strip_suffix(']')?.parse().ok();
    let (rest, word) = last_word(text);
    if let Some(cpu) = bracketed(word) {
        return Some((rest, cpu, 0..0, Style::Plain));
    }
    let (cpu, flags) =
        word.split_at(word.bytes().position(|byte| !matches!(byte, b'0'..=b'9' | b'[' | b']'))?);
    let is_flag = |byte: u8| byte.is_ascii_alphanumeric() || b".*#~".contains(&byte);
    if !(3..=8).contains(&flags.len()) || !flags.trim_start_matches(RAW_FLAGS).bytes().all(is_flag)
    {
        return None;
    }
    let flags = rest.len() + cpu.len()..rest.len() + word.len();
    if cpu.is_empty() {
        let (rest, word) = last_word(rest);
        Some((rest, bracketed(word)?, flags, Style::Plain))
    } else if let Some(cpu) = bracketed(cpu) {
        Some((rest, cpu, flags, Style::Plain))
    } else {
        Some((rest, cpu.parse().ok()?, flags, Style::Latency))
    }
}

/// Reads the `(   98)` or `(-------)` of the option `record-tgid`.
fn process(text: &str) -> (&str, Option<i32>) {
    let split = text.strip_suffix(')').and_then(|text| text.rsplit_once('('));
    split.map_or((text, None), |(rest, process)| (rest, process.trim().parse().ok()))
}

fn last_word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_end();
    text.split_at(text.bytes().rposition(|byte| byte.is_ascii_whitespace()).map_or(0, |at| at + 1))
}

/// The flags byte and preemption count that print as `text`. PREEMPT_RT kernels before 6.7 have
/// two more columns, for lazy preemption.
pub fn flag_bytes(text: &str) -> [u8; 2] {
    if let Some(digits) = text.strip_prefix(RAW_FLAGS) {
        return [u8::from_str_radix(digits, 16).unwrap_or(0), 0];
    }
    let column = |at: usize| text.as_bytes().get(at).copied().unwrap_or(b'.');
    let lazy = usize::from(text.len() > 5);
    let masks = match column(0) {
        b'*' => Record::IRQS_OFF | Record::HARD_IRQS_OFF,
        // trace-cmd knows that bit by the meaning that it has without Dovetail.
        b'#' | b'X' => Record::HARD_IRQS_OFF,
        b'D' => Record::IRQS_OFF | Record::SOFTIRQS_OFF,
        b'd' => Record::IRQS_OFF,
        b'b' => Record::SOFTIRQS_OFF,
        _ => 0,
    };
    let resched = match column(1) {
        b'N' | b'B' => Record::NEED_RESCHED | Record::PREEMPT_RESCHED,
        b'n' | b'b' => Record::NEED_RESCHED,
        b'p' | b'L' => Record::PREEMPT_RESCHED,
        _ => 0,
    };
    let context = match column(2 + lazy) {
        b'~' | b'#' | b'z' => Record::OUT_OF_BAND,
        b'Z' => Record::OUT_OF_BAND | Record::HARDIRQ,
        b'H' => Record::HARDIRQ | Record::SOFTIRQ,
        b'h' => Record::HARDIRQ,
        b's' => Record::SOFTIRQ,
        _ => 0,
    };
    let depth = |at| char::from(column(at)).to_digit(16).unwrap_or(0) as u8;
    [masks | resched | context, depth(3 + lazy) | (depth(4 + 2 * lazy) << 4)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_printers_heading_gives_the_same_task_cpu_and_stamp() {
        for line in [
            "rt: a-1-112     [003] *.~1.     8.500000: x: y",
            "rt: a-1-112     (    98) [003] d..1     8.500000: x: y",
            "rt: a-1-112 (-------) [003] d..h1.. 8.500000: x: y",
            "probe:          rt: a-1-112   [003]     8.500000000: x:   y",
            "rt: a-1-112     3d..2.     8.500000: x: y",
            "rt: a-1-112     3d..2. 8500000us+: x: y",
            "rt: a-1-112   [003]-0x43     8.500000: x: y",
            "rt: a-1-112     3-0x0     8.500000: x: y",
            "rt: a-1-112   [003]8500000000: x: y",
            "May  1 10:00:00 board kernel: [  12.345678] rt: a-1-112 3d..2 8500000us : x: y",
            "rt: a-1     112   3 1 00000002 000003d1 [0081b320] 0.928ms (+0.003ms): x: y",
            "rt: a-1   112 [003]     8.500000: s:x: y",
            "rt: a-1    98/112   [003]     8.500000:",
        ] {
            let found = Heading::parse(line).expect(line);
            let found = (&line[found.task], found.pid, found.cpu, found.at_ns);
            assert_eq!(found, ("rt: a-1", 112, Some(3), 8_500_000_000), "{line}");
        }
        assert_eq!(Heading::parse("On 3 May at 8.30: Ann wrote:"), None);
    }

    #[test]
    fn flags_become_the_kernels_bytes() {
        assert_eq!(flag_bytes("*.~2."), [0x43, 2]);
        assert_eq!(flag_bytes("dNh1"), [0x2d, 1]);
        assert_eq!(flag_bytes("d..h2.1"), [0x09, 0x12]);
        assert_eq!(flag_bytes("-0x43"), [0x43, 0]);
        assert_eq!(flag_bytes(""), [0, 0]);
    }
}
