//! A text's lines, without what mail programs and terminals add to them.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::heading::Heading;
use super::{MAX_EVENT_SIZE, MAX_LINE_SIZE};
use crate::import::{Error, within};

const ESCAPE: u8 = 0x1b;

pub struct Line {
    /// Counted from 1.
    pub number: u64,
    pub whole: String,
    /// Where it starts after quotation marks and a log's stamps.
    start: usize,
    pub heading: Option<Heading>,
}

impl Line {
    fn new(number: u64, whole: String) -> Self {
        let start = whole.len() - unprefixed(&whole).len();
        let may_be_event = whole.len() <= MAX_EVENT_SIZE && !whole[start..].starts_with('#');
        let heading = may_be_event.then(|| Heading::parse(&whole[start..])).flatten();
        Self { number, whole, start, heading }
    }

    /// What its author wrote, with any spaces at its end.
    pub fn text(&self) -> &str {
        &self.whole[self.start..]
    }

    pub fn width(&self) -> usize {
        self.whole.chars().count()
    }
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
}

impl<'a> Lines<'a> {
    pub fn new(input: &'a mut dyn Read) -> Self {
        let input =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Self { input: BufReader::new(input), ahead: VecDeque::new(), count: 0, after_return: false }
    }

    pub fn next(&mut self) -> Result<Option<Line>, Error> {
        self.ahead.pop_front().map_or_else(|| self.read(), |line| Ok(Some(line)))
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
        let Some(mut bytes) = self.read_bytes()? else { return Ok(None) };
        if bytes.contains(&ESCAPE) {
            bytes = strip_ansi_escapes::strip(String::from_utf8_lossy(&bytes).replace('\t', " "));
        }
        let text = match String::from_utf8(bytes) {
            Ok(text) if text.is_ascii() => text,
            // Mail in HTML keeps columns apart with no-break spaces.
            Ok(text) => text.replace('\u{a0}', " "),
            Err(error) => String::from_utf8_lossy(error.as_bytes()).into_owned(),
        };
        self.count += 1;
        Ok(Some(Line::new(self.count, text)))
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
                return Ok(Some(line));
            }
        }
    }
}
