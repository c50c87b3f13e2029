//! What follows a heading: the event's name and details, and the frames of a stack.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::heading::Style;
use super::lines::without_end;
use super::values::{hex, is_digits};
use super::{graph, ipipe};

const MAX_NAME_SIZE: usize = 128;

/// ftrace's own events, and how each one's text starts. A function can have an offset, a module
/// and an address after its name.
const UNLABELLED: [(&str, &str); 8] = [
    ("function", r"^[A-Za-z_0<][\w.$+/>]*( \[\w+\])?( <[0-9a-f]+>)?( <-|$)"),
    ("wakeup", r"^[0-9]+: *[0-9]+:\S +\+ "),
    ("context_switch", r"^[0-9]+: *[0-9]+:\S +==> "),
    ("print", r"^[^ =]+( \[\w+\])?( <[0-9a-f]+>)?:( |$)"),
    ("timerlat", r"^#[0-9]+ +context "),
    ("hwlat", r"^#[0-9]+ +inner/outer"),
    ("osnoise", r"^[0-9]+ +[0-9]+ +[0-9]+\.[0-9]{5} "),
    ("raw_data", r"^# [0-9a-f]+ buf:"),
];
static PATTERNS: LazyLock<[Regex; UNLABELLED.len()]> =
    LazyLock::new(|| UNLABELLED.map(|(_, form)| Regex::new(form).expect("a valid pattern")));

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body<'a> {
    /// Only perf prints it.
    pub system: &'a str,
    pub name: Cow<'a, str>,
    pub details: &'a str,
    /// Whether trace-cmd could not follow the event's print format, and gave its fields instead.
    pub is_unparsed: bool,
}

impl<'a> Body<'a> {
    pub fn new(name: impl Into<Cow<'a, str>>, details: &'a str) -> Self {
        Self { system: "", name: name.into(), details, is_unparsed: false }
    }

    pub fn parse(text: &'a str, style: Style) -> Option<Self> {
        let mut text = without_end(text).trim_start();
        match style {
            Style::Graph { has_stamp } => return graph::body(text, has_stamp),
            Style::Ipipe => return ipipe::body(text),
            Style::Plain | Style::Latency | Style::Perf => {}
        }
        // perf's period, or the difference that `trace-cmd report --ts-diff` adds.
        if let Some((word, rest)) = text.split_once(' ')
            && (word.starts_with("(+") || (style == Style::Perf && is_digits(word)))
        {
            text = rest.trim_start();
        }
        let (word, details) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        // perf's notes about tasks and mappings are no events, and many have no stamp.
        if word.starts_with("PERF_RECORD_") {
            return (word == "PERF_RECORD_LOST").then(|| Self::new(word, text));
        }
        // With the options `sym-offset` and `sym-addr`, more stands before its colon.
        if word.starts_with("tracing_mark_write") || word.ends_with("_ftrace_puts:") {
            return Some(Self::new("print", text));
        }
        let Some(label) = word.strip_suffix(':').filter(|label| !is_digits(label)) else {
            return Self::unlabelled(word, text);
        };
        let (system, name) = match label.split_once(':') {
            // What follows a sampled event's name, such as `cycles:ppp`, says how it was sampled.
            Some((name, how)) if how.len() <= 4 && how.chars().all(|c| "ukhpPH".contains(c)) => {
                ("", name)
            }
            Some(both) => both,
            None => ("", label),
        };
        let details = details.trim_start();
        let fields = details.strip_prefix("[FAILED TO PARSE]").map(str::trim_start);
        let (details, is_unparsed) = (fields.unwrap_or(details), fields.is_some());
        let labelled =
            is_name(name).then(|| Self { system, name: name.into(), details, is_unparsed });
        labelled.or_else(|| Self::unlabelled(word, text))
    }

    /// The events that the kernel prints without their names.
    fn unlabelled(word: &'a str, text: &'a str) -> Option<Self> {
        let (after, call) = (text[word.len()..].trim_start(), word.strip_prefix("sys_"));
        let name: Cow<'_, str> = match (text, call) {
            ("<stack trace>", _) => "kernel_stack".into(),
            ("<user stack trace>", _) => "user_stack".into(),
            _ if after.starts_with("<-") => "function".into(),
            (_, Some(call)) if after.starts_with("-> ") => format!("sys_exit_{call}").into(),
            (_, Some(call)) if call.contains('(') => {
                format!("sys_enter_{}", call.split_once('(')?.0).into()
            }
            _ => UNLABELLED[PATTERNS.iter().position(|form| form.is_match(text))?].0.into(),
        };
        Some(Self::new(name, text)).filter(|body| is_name(&body.name))
    }

    /// What follows a heading of ftrace's is an event, even in a form that is not known.
    pub fn unknown(text: &'a str, style: Style) -> Option<Self> {
        let text = without_end(text).trim_start();
        let is_event = matches!(style, Style::Plain | Style::Latency) && !text.is_empty();
        is_event.then(|| Self::new("unnamed", text))
    }
}

fn is_name(name: &str) -> bool {
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte);
    (1..=MAX_NAME_SIZE).contains(&name.len()) && name.bytes().all(is_part)
}

/// One line of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// A function, with or without offset and module, or an address.
    pub place: &'a str,
    /// Whether perf says that it is in user space.
    pub is_user: bool,
}

impl<'a> Frame<'a> {
    pub fn parse(line: &'a str, style: Style) -> Option<Self> {
        let line = without_end(line);
        let (place, note) =
            line.strip_suffix(')').and_then(|l| l.rsplit_once(" (")).unwrap_or((line, ""));
        if style != Style::Perf {
            // Whatever a log puts before each line may stand before the arrow.
            let place = place
                .strip_prefix("=> ")
                .or_else(|| Some(place.rsplit_once(" => ")?.1))?
                .trim_start();
            return Some(Self { place, is_user: false });
        }
        let (address, function) = place.split_once(' ').filter(|_| !note.is_empty())?;
        let is_user = hex(address)? >> 63 == 0 && !note.contains("kernel") && !note.contains(".ko");
        Some(Self { place: if function == "[unknown]" { address } else { function }, is_user })
    }
}
