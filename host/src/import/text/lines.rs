//! A text's lines, without what mail programs and terminals add to them.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use quoted_printable::ParseMode;

use super::heading::Heading;
use super::{MAX_EVENT_SIZE, MAX_LINE_SIZE, graph, ipipe};
use crate::import::{Error, within};

const ESCAPE: u8 = 0x1b;
const ENCODING_HEADER: &[u8] = b"Content-Transfer-Encoding:";

#[derive(Clone)]
pub struct Line {
    /// Counted from 1.
    pub number: u64,
    pub whole: String,
    /// Where it starts after quotation marks and a log's stamps.
    start: usize,
    pub heading: Option<Heading>,
}

impl Line {
    fn new(number: u64, mut whole: String) -> Self {
        let is_short = whole.len() <= MAX_EVENT_SIZE;
        if !is_short {
            whole = whole[..whole.ceil_char_boundary(MAX_EVENT_SIZE)].into();
        }
        let start = whole.len() - unprefixed(&whole).len();
        let heading = Some(&whole[start..]).filter(|_| is_short).and_then(|text| {
            let usual = (!text.starts_with("# ")).then(|| Heading::parse(text)).flatten();
            usual.or_else(|| graph::heading(text)).or_else(|| ipipe::heading(text))
        });
        Self { number, whole, start, heading }
    }

    /// What its author wrote, with any spaces at its end.
    pub fn text(&self) -> &str {
        &self.whole[self.start..]
    }

    pub fn is_blank(&self) -> bool {
        self.text().trim_end().is_empty()
    }

    pub fn is_prefixed(&self) -> bool {
        self.after_prefix().len() < self.whole.len()
    }

    /// Its [`text`](Self::text) with the spaces before it, but for one that ends a prefix.
    pub fn after_prefix(&self) -> &str {
        match self.whole[..self.start].trim_end().len() {
            0 => &self.whole,
            end => self.whole[end..].strip_prefix(' ').unwrap_or(&self.whole[end..]),
        }
    }

    pub fn width(&self) -> usize {
        self.whole.chars().count()
    }
}

/// `text` without the spaces at its end, or the `\n\` that ends each line in a page of systrace's.
pub fn without_end(text: &str) -> &str {
    let text = text.trim_end();
    text.strip_suffix("\\n\\").map_or(text, str::trim_end)
}

fn unprefixed(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches([' ', '\t', '>', '\0']);
        let is_stamp = |(inside, _): &(&str, &str)| {
            inside.contains([':', '.'])
                && inside.trim_start().starts_with(|c: char| c.is_ascii_digit())
        };
        match text.strip_prefix('[').and_then(|rest| rest.split_once(']')).filter(is_stamp) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

pub struct Lines<'a> {
    input: BufReader<DecodeReaderBytes<&'a mut dyn Read, Vec<u8>>>,
    ahead: VecDeque<Line>,
    count: u64,
    after_return: bool,
    skips_blanks: bool,
    is_quoted_printable: bool,
}

impl<'a> Lines<'a> {
    pub fn new(input: &'a mut dyn Read) -> Self {
        let input =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Self {
            input: BufReader::new(input),
            ahead: VecDeque::new(),
            count: 0,
            after_return: false,
            skips_blanks: false,
            is_quoted_printable: false,
        }
    }

    pub fn next(&mut self) -> Result<Option<Line>, Error> {
        self.ahead.pop_front().map_or_else(|| self.read(), |line| Ok(Some(line)))
    }

    /// Passes over blank lines from here on.
    pub fn skip_blanks(&mut self) {
        self.skips_blanks = true;
        self.ahead.retain(|line| !line.is_blank());
    }

    /// The next `count` lines, or as many as are left.
    pub fn peek(&mut self, count: usize) -> Result<&[Line], Error> {
        while self.ahead.len() < count {
            let Some(line) = self.read()? else { break };
            self.ahead.push_back(line);
        }
        Ok(self.ahead.make_contiguous())
    }

    fn read(&mut self) -> Result<Option<Line>, Error> {
        loop {
            let number = self.count + 1;
            let Some(bytes) = self.read_decoded()? else { return Ok(None) };
            let line = Line::new(number, plain_text(bytes));
            if !(self.skips_blanks && line.is_blank()) {
                return Ok(Some(line));
            }
        }
    }

    /// A saved mail's header says whether it is quoted-printable, where a last `=` joins two lines.
    fn read_decoded(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let Some(mut bytes) = self.read_bytes()? else { return Ok(None) };
        if let Some((name, encoding)) = bytes.split_at_checked(ENCODING_HEADER.len())
            && name.eq_ignore_ascii_case(ENCODING_HEADER)
        {
            self.is_quoted_printable =
                encoding.trim_ascii().eq_ignore_ascii_case(b"quoted-printable");
        }
        if !self.is_quoted_printable {
            return Ok(Some(bytes));
        }
        while bytes.len() <= MAX_EVENT_SIZE && bytes.pop_if(|last| *last == b'=').is_some() {
            let Some(more) = self.read_bytes()?.filter(|more| !more.is_empty()) else { break };
            bytes.extend(more);
        }
        Ok(Some(quoted_printable::decode(&bytes, ParseMode::Robust).unwrap_or(bytes)))
    }

    /// A line ends with LF, CR or both; each terminal on the way can add another CR.
    fn read_bytes(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let mut line = Vec::new();
        loop {
            let bytes = self.input.fill_buf()?;
            if bytes.is_empty() {
                return Ok((!line.is_empty()).then_some(line));
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            line.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            within(line.len() as u64, MAX_LINE_SIZE, "bytes in a line of text")?;
            let (used, ending) = end.map_or((bytes.len(), None), |at| (at + 1, Some(bytes[at])));
            self.input.consume(used);
            let follows_return = std::mem::replace(&mut self.after_return, ending == Some(b'\r'));
            if ending.is_some() && !(follows_return && line.is_empty()) {
                self.count += 1;
                return Ok(Some(line));
            }
        }
    }
}

/// A line without a terminal's escapes, and with the characters that HTML spells otherwise.
fn plain_text(mut bytes: Vec<u8>) -> String {
    let is_marked = memchr::memchr2(ESCAPE, b'&', &bytes).is_some();
    if is_marked && bytes.contains(&ESCAPE) {
        bytes = strip_ansi_escapes::strip(String::from_utf8_lossy(&bytes).replace('\t', " "));
    }
    let text = match String::from_utf8(bytes) {
        Ok(text) if text.is_ascii() => text,
        Ok(text) => text.replace('\u{a0}', " "),
        Err(error) => String::from_utf8_lossy(error.as_bytes()).into_owned(),
    };
    if is_marked { text.replace("&lt;", "<").replace("&gt;", ">") } else { text }
}
