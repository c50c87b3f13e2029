//! An event that further lines can still add to: the rest of its text, or its stack.

use super::MAX_EVENT_SIZE;
use super::body::{Body, Frame};
use super::heading::{Heading, Style};
use super::lines::Line;
use super::wrap::{Edge, Wrap};

/// The most lines that one event is wrapped into.
const MAX_PARTS: usize = 32;
/// The most frames kept of a stack.
const MAX_FRAMES: usize = 1024;

pub struct Open {
    /// Its first line's.
    pub number: u64,
    pub text: String,
    pub heading: Heading,
    edge: Edge,
    parts: usize,
    frames: Vec<String>,
}

impl Open {
    pub fn new(line: &Line, heading: Heading) -> Self {
        let (number, text, edge) = (line.number, line.text().into(), Edge::of(line));
        Self { number, text, heading, edge, parts: 1, frames: Vec::new() }
    }

    pub fn cpu(&self) -> u32 {
        self.heading.cpu.unwrap_or(0)
    }

    pub fn body(&self) -> Option<Body<'_>> {
        Body::parse(&self.text[self.heading.end..], self.heading.style)
    }

    /// Adds `line`, if it belongs here.
    pub fn extend(
        &mut self,
        line: &Line,
        wrap: Wrap,
        is_whole: impl FnOnce(&Body<'_>) -> bool,
    ) -> bool {
        if line.whole.len() >= MAX_EVENT_SIZE {
            return false;
        }
        if Frame::parse(line.text(), self.heading.style).is_some() && self.takes_frames() {
            self.frames.extend((self.frames.len() < MAX_FRAMES).then(|| line.text().into()));
            return true;
        }
        let is_full =
            self.parts == MAX_PARTS || self.text.len() + line.whole.len() >= MAX_EVENT_SIZE;
        if is_full || !self.frames.is_empty() {
            return false;
        }
        let is_whole = || self.body().is_some_and(|body| is_whole(&body));
        let Some((space, rest)) = wrap.joint(self.edge, line, is_whole) else { return false };
        if !space.is_empty() {
            self.text.truncate(self.text.trim_end().len());
        }
        self.text.extend([space, rest]);
        (self.edge, self.parts) = (self.edge.after(line), self.parts + 1);
        true
    }

    fn takes_frames(&self) -> bool {
        self.heading.style == Style::Perf
            || self.body().is_some_and(|body| body.name.ends_with("_stack"))
    }

    /// Its stack's kernel or user frames. A sample without a stack has one, in its own line.
    pub fn places<'a>(&'a self, body: &Body<'a>, is_user: bool) -> Vec<&'a str> {
        let style = self.heading.style;
        let own = (style == Style::Perf && body.system.is_empty()).then_some(body.details);
        let lines = own.into_iter().chain(self.frames.iter().map(String::as_str));
        let frames = lines.filter_map(|line| Frame::parse(line, style));
        frames.filter(|frame| frame.is_user == is_user).map(|frame| frame.place).collect()
    }
}
