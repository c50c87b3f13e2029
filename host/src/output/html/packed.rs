//! The script's data: JSON in parts, each compressed so that it is unpacked only when wanted.
//! In base64, no name can end the element that holds it.

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use maud::{Markup, Render, html};
use serde::Serialize;

/// What a part takes in the page beside its data.
const ELEMENT_BYTES: usize = r#"<script type="text/plain"></script>"#.len();

#[derive(Default)]
pub struct Packed {
    parts: Vec<String>,
    bytes: usize,
}

impl Packed {
    /// Gives the part's number.
    pub fn add(&mut self, value: &impl Serialize) -> usize {
        let json = serde_json::to_vec(value).expect("its keys are strings");
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
        let packed = std::io::Write::write_all(&mut encoder, &json).and_then(|()| encoder.finish());
        let part = BASE64_STANDARD.encode(packed.expect("a Vec takes any bytes"));
        self.bytes += part.len() + ELEMENT_BYTES;
        self.parts.push(part);
        self.parts.len() - 1
    }

    /// What all parts take in the page.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Render for Packed {
    fn render(&self) -> Markup {
        html! { div #packed hidden { @for part in &self.parts { script type="text/plain" { (part) } } } }
    }
}
