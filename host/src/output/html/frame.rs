//! What every page is made of: the frame, the verdict, figures, tables and bars.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::packed::Packed;
use crate::text::{grouped, inert, micros};

const STYLE: &str = concat!(
    include_str!("style/page.css"),
    include_str!("style/charts.css"),
    include_str!("style/explorer.css"),
);
const SCRIPT: &str = concat!(
    include_str!("script/data.js"),
    include_str!("script/elements.js"),
    include_str!("script/timeline.js"),
    include_str!("script/events.js"),
    include_str!("script/account.js"),
    include_str!("script/list.js"),
    include_str!("script/charts.js"),
    include_str!("script/explorer.js"),
    include_str!("script/threads.js"),
    include_str!("script/main.js"),
);
/// A table with more columns than this is laid out as cards in a narrow window.
const NARROW_COLUMNS: usize = 5;
/// The most tiles in a row.
const WIDE_TILES: usize = 7;
/// Should a name ever get through as markup, it can still run and fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// How something stands. It is said in words too, never by colour alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Good,
    Unsure,
    Bad,
    Plain,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Unsure => "unsure",
            Self::Bad => "bad",
            Self::Plain => "plain",
        }
    }

    /// Bad if there is any.
    pub fn of_count(count: u64) -> Self {
        if count > 0 { Self::Bad } else { Self::Plain }
    }
}

/// A whole page of some `kind` about `subject`.
pub fn page(kind: &str, subject: &str, body: Markup) -> String {
    framed(kind, subject, body, None)
}

/// The same with the script, and its data.
pub(super) fn scripted_page(kind: &str, subject: &str, body: Markup, data: &Packed) -> String {
    framed(kind, subject, body, Some(data))
}

fn framed(kind: &str, subject: &str, body: Markup, data: Option<&Packed>) -> String {
    let hash = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    let policy = format!("{POLICY}; script-src 'sha256-{hash}'");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy);
                link rel="icon" href="data:,";
                title { (inert(subject)) " · dovetrace " (kind) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header { span { b { "dovetrace" } " " (kind) } span { (inert(subject)) } }
                main { (body) }
                footer { "Made by dovetrace " (env!("CARGO_PKG_VERSION")) "." }
                @if let Some(data) = data { (data) script type="module" { (PreEscaped(SCRIPT)) } }
            }
        }
    };
    page.into_string()
}

/// The box that opens a page: the verdict in a word, one headline, and what backs it.
pub fn verdict((tone, word): (Tone, &str), headline: &str, grounds: Markup) -> Markup {
    html! { section #verdict .(tone.class()) { p.word { (word) } h1 { (inert(headline)) } (grounds) } }
}

/// What the reader must know to trust a verdict.
pub fn caveats(caveats: &[String]) -> Markup {
    html! { @if !caveats.is_empty() { div.caveats { (sentences(caveats)) } } }
}

/// One paragraph, or a list if there are several.
pub fn sentences(sentences: &[String]) -> Markup {
    html! {
        @match sentences {
            [] => {}
            [only] => p { (inert(only)) },
            _ => ul { @for sentence in sentences { li { (inert(sentence)) } } },
        }
    }
}

/// Large figures, each with its label, in rows of nearly the same length.
pub fn tiles(tiles: &[(&str, String, Tone)]) -> Markup {
    let columns = tiles.len().div_ceil(tiles.len().div_ceil(WIDE_TILES).max(1));
    html! {
        dl.tiles style=(format!("--columns:{columns}")) {
            @for (label, value, tone) in tiles {
                div { dt { (label) } dd.(tone.class()) { (value) } }
            }
        }
    }
}

/// Labels and their values, one a line.
pub fn facts(facts: &[(&str, String)]) -> Markup {
    html! { dl.facts { @for (label, value) in facts { dt { (inert(label)) } dd { (inert(value)) } } } }
}

/// A table. Its cells are set to the right, but for those of class `l`: a head that starts with
/// `<` gets that class.
pub fn table(heads: &[&str], rows: Markup) -> Markup {
    // In a narrow window rows become cards with no header row, so the style sheet puts each heading
    // beside its cell.
    let label =
        |(column, head): (usize, &&str)| format!("--h{column}:'{}';", head.trim_start_matches('<'));
    let labels = (heads.len() > NARROW_COLUMNS)
        .then(|| heads.iter().enumerate().map(label).collect::<String>());
    html! {
        div.wide {
            table.cards[labels.is_some()] style=[labels] {
                thead { tr { @for head in heads {
                    @match head.strip_prefix('<') {
                        Some(head) => th.l { (head) },
                        None => th { (head) },
                    }
                } } }
                tbody { (rows) }
            }
        }
    }
}

/// A cell of text from a board or a file.
pub fn text_cell(text: &str) -> Markup {
    html! { td.l { (inert(text)) } }
}

/// A cell with microseconds.
pub fn micros_cell(ns: i64) -> Markup {
    html! { td { (micros(ns)) } }
}

/// A cell with a count of things that should not happen.
pub fn fault_cell(count: u64) -> Markup {
    html! { td.bad[count > 0].nil[count == 0] { (grouped(count)) } }
}

/// A cell with a bar of parts laid end to end, each with its class and its share of the width.
pub fn bar_cell(parts: &[(&str, f64)]) -> Markup {
    html! {
        td.bar { div {
            @for (class, share) in parts.iter().filter(|(_, share)| *share > 0.0) {
                i.(class) style=(format!("width:{:.1}%", 100.0 * share.min(1.0))) {}
            }
        } }
    }
}

/// A colour's sample and what it stands for.
pub fn key(class: &str, meaning: &str) -> Markup {
    html! { span.key { i.(class) {} (inert(meaning)) } }
}

/// Says that a list was cut short, if it was.
pub fn more(shown: usize, all: u64, noun: &str) -> Markup {
    html! {
        @if all > shown as u64 {
            p.note { "The worst " (shown) " of " (grouped(all)) " " (noun) "." }
        }
    }
}
