//! What a stream holds beside events, as comment lines.

use crate::stream::{Gap, Item};
use crate::text::{inert, instant};

/// A line that starts with `#`, safe for a terminal and without its end; `None` for an item that
/// has no place among events.
pub fn comment(item: Item<'_>) -> Option<String> {
    let text = match item {
        Item::Gap(gap) => lost(gap),
        Item::Window(window) => {
            let (from, to) = (instant(window.from_ns), instant(window.to_ns));
            format!("window from {from} to {to}, about {}: {}", instant(window.at_ns), window.why)
        }
        Item::Console(at_ns, text) => format!("console at {}: {text}", instant(at_ns)),
        Item::Restart => "the recording starts anew".into(),
        _ => return None,
    };
    Some(format!("# {}", inert(&text)))
}

/// It starts as the kernel's own line does, so that the text can be read again.
fn lost(gap: &Gap) -> String {
    let count = gap
        .loss
        .total()
        .filter(|&count| count > 0)
        .map_or(String::new(), |count| format!("{count} "));
    let places = [
        (gap.loss.kernel, " in the kernel"),
        (gap.loss.agent, " in the agent"),
        (gap.loss.link, " on the link"),
    ];
    let places: Vec<_> = places.iter().filter(|place| place.0 > 0).map(|place| place.1).collect();
    let when = match gap.from_ns {
        Some(from_ns) if gap.to_ns > from_ns => {
            format!("from {} to {}", instant(from_ns), instant(gap.to_ns))
        }
        Some(from_ns) => format!("after {}", instant(from_ns)),
        None if gap.to_ns == 0 => "throughout".into(),
        None => format!("before {}", instant(gap.to_ns)),
    };
    format!("CPU:{} [LOST {count}EVENTS]{} {when}", gap.cpu, places.join(" and"))
}
