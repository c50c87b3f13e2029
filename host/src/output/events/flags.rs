//! The characters that show an event's context.

use dovetrace_shared::cores;
use dovetrace_shared::kernel::Record;

use super::details::Details;
use crate::stream::{Catalog, Event};

#[derive(Debug, Default)]
pub struct Flags {
    /// Two bits mean something else on Dovetail. This is settled when one is first seen.
    is_dovetail: Option<bool>,
}

impl Flags {
    pub fn write(
        &mut self,
        details: &Details,
        event: &Event<'_>,
        catalog: &Catalog,
        out: &mut Vec<u8>,
    ) {
        if let Some(field) = details.printed_flags {
            let end = out.len() + 5;
            out.extend_from_slice(event.record.text(field));
            return out.resize(end.max(out.len()), b' ');
        }
        let (mut flags, depths) = (event.record.flags(), event.record.preempt_count());
        let digit = |depth: u8| b".123456789abcdef"[usize::from(depth)];
        let depth = |field| digit(event.record.unsigned(field).min(15) as u8);
        let preemption = digit(depths & 15);
        let migration = details.migration_depth.map_or(digit(depths >> 4), depth);
        if let Some(field) = details.lazy_depth {
            out.extend_from_slice(&lazy_letters(flags, catalog.facts.has_old_flags()));
            return out.extend_from_slice(&[preemption, depth(field), migration]);
        }
        if flags & Record::OLD_OUT_OF_BAND != 0 && catalog.facts.has_old_flags() {
            flags = (flags & !Record::OLD_OUT_OF_BAND) | Record::OUT_OF_BAND;
        }
        let is_dovetail = flags & (Record::HARD_IRQS_OFF | Record::OUT_OF_BAND) != 0
            && *self.is_dovetail.get_or_insert_with(|| is_dovetail(catalog));
        out.extend_from_slice(&letters(flags, is_dovetail));
        out.extend_from_slice(&[preemption, migration]);
    }
}

/// A recording need not hold any of Dovetail's events, nor all its symbols.
fn is_dovetail(catalog: &Catalog) -> bool {
    let is_its = |name: &str| name.starts_with("irq_pipeline_") || cores::by_event(name).is_some();
    catalog.facts.xenomai.is_some()
        || catalog.formats.iter().any(|format| is_its(&format.name))
        || catalog.symbols.iter().any(|symbol| is_its(symbol.name))
}

fn letters(flags: u8, is_dovetail: bool) -> [u8; 3] {
    let bit = |mask: u8| usize::from(flags & mask != 0);
    let (irqs_off, second) = (bit(Record::IRQS_OFF), bit(Record::HARD_IRQS_OFF));
    let masks = match is_dovetail && second == 1 {
        true => b"#*"[irqs_off],
        false => b".dbD"[irqs_off + 2 * bit(Record::SOFTIRQS_OFF)],
    };
    // Without Dovetail, that bit asks for a lazy reschedule.
    let lazy = if is_dovetail { 0 } else { second };
    let resched =
        b".npNlbLB"[bit(Record::NEED_RESCHED) + 2 * bit(Record::PREEMPT_RESCHED) + 4 * lazy];
    let context = match bit(Record::OUT_OF_BAND) {
        1 if is_dovetail => b'~',
        1 => b"zZ"[bit(Record::HARDIRQ)],
        _ => b".hsH"[bit(Record::HARDIRQ) + 2 * bit(Record::SOFTIRQ)],
    };
    [masks, resched, context]
}

/// A kernel that counts lazy preemption has a column for it, and gives it another flag's bit.
fn lazy_letters(flags: u8, is_old: bool) -> [u8; 4] {
    let lazy = if is_old { Record::SOFTIRQS_OFF } else { Record::PREEMPT_RESCHED };
    let [masks, resched, context] = letters(flags & !lazy, false);
    [masks, resched, if flags & lazy == 0 { b'.' } else { b'L' }, context]
}

#[cfg(test)]
mod tests {
    #[test]
    fn two_bits_are_dovetails_own() {
        let both = |flags| [true, false].map(|is_dovetail| super::letters(flags, is_dovetail));
        assert_eq!(both(0x43), [*b"*.~", *b"dlz"]);
        assert_eq!(both(0x02), [*b"#..", *b".l."]);
        assert_eq!(both(0xbd), [*b"DNH", *b"DNH"]);
    }

    #[test]
    fn lazy_preemption_has_its_own_column() {
        let all = |is_old| [0x01, 0x2d, 0x81].map(|flags| super::lazy_letters(flags, is_old));
        assert_eq!(all(false), [*b"d...", *b"dnLh", *b"D..."]);
        assert_eq!(all(true), [*b"d...", *b"dN.h", *b"d.L."]);
    }
}
