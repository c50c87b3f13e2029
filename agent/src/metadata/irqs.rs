//! Interrupts' names. A driver may request its interrupt at any time, so a name is read when the
//! number first occurs: from /proc/irq, which unlike /proc/interrupts takes no interrupt's lock.

use dovetrace_shared::wire::Message;

use super::files::send_lines;
use crate::link::{Channel, Closed};
use crate::recording::Keys;
use crate::system::file::Folder;
use crate::system::text::leading_number;

/// The names of an interrupt's handlers, each of which has a folder.
fn handlers(number: i32) -> heapless::String<128> {
    let mut names = heapless::String::new();
    let _ = Folder::CURRENT.list(format_args!("/proc/irq/{number}"), &mut |name| {
        if Folder::CURRENT.has(format_args!("/proc/irq/{number}/{name}/")) {
            let comma = if names.is_empty() { "" } else { ", " };
            let _ = names.push_str(comma).and_then(|()| names.push_str(name));
        }
    });
    names
}

/// Sends the names that these interrupts have now.
pub fn send_irqs(channel: &mut Channel<'_>, numbers: &Keys) -> Result<(), Closed> {
    numbers.iter().map(|&key| key as i32).try_for_each(|number| match handlers(number).as_bytes() {
        [] => Ok(()),
        name => channel.send(&Message::Irq { number, name }),
    })
}

/// Sends the names that /proc/irq lacks: those of handlers that are older than procfs, as the
/// timer's is.
pub fn send_early_irqs(channel: &mut Channel<'_>) -> Result<(), Closed> {
    send_lines(&Folder::CURRENT, format_args!("/proc/interrupts"), &mut |line| {
        let early = irq(line).filter(|&(number, _)| handlers(number).is_empty());
        early.map_or(Ok(()), |(number, name)| channel.send(&Message::Irq { number, name }))
    })
}

/// Reads a line of `/proc/interrupts`. The handlers' names come last, after two spaces. A line with
/// no handler ends in padding, in a number, or in the flow's name: `-edge`, after `oob` on Dovetail.
fn irq(line: &[u8]) -> Option<(i32, &[u8])> {
    let (number, [b':', rest @ ..]) = leading_number(line.trim_ascii_start(), 10) else {
        return None;
    };
    let name = &rest[rest.windows(2).rposition(|pair| pair == b"  ")? + 2..];
    let after_hwirq = leading_number(name, 10).1.trim_ascii_start();
    let flow = after_hwirq.strip_prefix(b"oob").unwrap_or(after_hwirq);
    let is_named = !(name.ends_with(b" ") || flow.is_empty() || flow.starts_with(b"-"));
    is_named.then_some((number as i32, name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::text::valid_text;

    #[test]
    fn an_interrupt_is_named_by_its_handlers_alone() {
        let timer = "Out-of-band LAPIC timer interrupt";
        for (line, expected) in [
            ("   4:    1    0   IO-APIC    4    -edge      ttyS0", Some((4, "ttyS0"))),
            ("   8: 2707    0   IO-APIC    8 oob-edge      enc-irq", Some((8, "enc-irq"))),
            (&format!("4355:    28    46     SIPIC    3 oob  {timer}"), Some((4355, timer))),
            (" 11:   9   3   GICv2  30 Level     arch_timer", Some((11, "arch_timer"))),
            (" 12:   9   3   GICv2  31 Level     4803c000.i2c", Some((12, "4803c000.i2c"))),
            ("   8:    1    0   IO-APIC    8    -edge    ", None),
            ("   8:    1    0   IO-APIC    8 oob-edge    ", None),
            ("   9:    1    0   IO-APIC    9 oob-fasteoi ", None),
            ("   9:    1    0   IO-APIC    9-fasteoi_nmi", None),
            ("4355:    1    0     SIPIC    3 oob", None),
            (" 11:   9   3   GICv2  30 Level   ", None),
            (" NMI:    0    0   Non-maskable interrupts", None),
        ] {
            let found = irq(line.as_bytes()).map(|(number, name)| (number, valid_text(name)));
            assert_eq!(found, expected, "{line}");
        }
    }
}
