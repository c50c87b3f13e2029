//! What each kind of event prints after its heading.

use std::io::Write;

use dovetrace_shared::kernel::{Abi, Field, Format, Shape};

use super::print_format::{PrintFormat, write_packed, write_symbol};
use crate::import::text::{FLAGS_FIELD, TEXT_FIELD};
use crate::stream::{Catalog, Event, EventFormat, LAZY_DEPTH_FIELD};

/// The kernel prints ftrace's own events and system calls by code, and the rest by their formats.
#[derive(Debug)]
enum Way {
    Format(PrintFormat),
    Fields,
    Stack {
        is_user: bool,
    },
    /// `trace_printk`, whose arguments are packed and whose format lies in the kernel.
    Packed {
        ip: Field,
        format: Field,
        arguments: Field,
    },
}

#[derive(Debug)]
pub struct Details {
    way: Way,
    /// Whether the event's name is printed before them.
    pub is_named: bool,
    /// For an event read from text: that text, and its flags.
    pub original: Option<Field>,
    pub printed_flags: Option<Field>,
    /// Only older PREEMPT_RT kernels have these.
    pub lazy_depth: Option<Field>,
    pub migration_depth: Option<Field>,
}

impl Details {
    pub fn of(format: &EventFormat, abi: Abi) -> Self {
        let parsed = Format::parse(&format.text, abi).ok();
        let common = |name| parsed?.field(name);
        let original = common(TEXT_FIELD);
        let field = |name| format.field(name).unwrap_or_default();
        let own = own_print_format(format);
        let compiled = || {
            let text =
                own.as_deref().filter(|_| original.is_none()).or(Some(parsed?.print_format()))?;
            PrintFormat::compile(text, &parsed?, abi)
        };
        let way = match format.name.as_str() {
            name @ ("kernel_stack" | "user_stack") => Way::Stack { is_user: name == "user_stack" },
            "bprint" if original.is_none() => {
                Way::Packed { ip: field("ip"), format: field("fmt"), arguments: field("buf") }
            }
            _ => compiled().map_or(Way::Fields, Way::Format),
        };
        let is_named = match way {
            Way::Format(_) => own.is_none(),
            Way::Fields => true,
            Way::Stack { .. } | Way::Packed { .. } => false,
        };
        Self {
            way,
            is_named,
            original,
            printed_flags: common(FLAGS_FIELD),
            lazy_depth: common(LAZY_DEPTH_FIELD),
            migration_depth: common("common_migrate_disable"),
        }
    }

    /// Writes all but a stack's frames, as it is: it can hold anything.
    pub fn write(&self, event: &Event<'_>, catalog: &Catalog, out: &mut Vec<u8>) {
        let record = event.record;
        match &self.way {
            Way::Format(format) => format.write(record, catalog, out),
            Way::Fields => write_fields(event, out),
            Way::Stack { is_user: false } => out.extend_from_slice(b"<stack trace>"),
            Way::Stack { is_user: true } => out.extend_from_slice(b"<user stack trace>"),
            Way::Packed { ip, format, arguments } => {
                write_symbol(record.unsigned(*ip), false, catalog, out);
                out.extend_from_slice(b": ");
                match catalog.strings.get(&record.unsigned(*format)) {
                    Some(format) => {
                        write_packed(format, record.field(*arguments), record.abi, catalog, out)
                    }
                    None => write_fields(event, out),
                }
            }
        }
    }

    /// A stack's addresses, innermost first.
    pub fn frames<'a>(&self, event: &Event<'a>) -> impl Iterator<Item = u64> + 'a {
        matches!(self.way, Way::Stack { .. }).then(|| event.callers()).into_iter().flatten()
    }

    pub fn write_frame(
        &self,
        address: u64,
        event: &Event<'_>,
        catalog: &Catalog,
        out: &mut Vec<u8>,
    ) {
        if matches!(self.way, Way::Stack { is_user: true })
            && catalog.symbols.find(address).is_none()
        {
            let _ = write!(
                out,
                " <{address:0digits$x}>",
                digits = 2 * usize::from(event.record.abi.long_size)
            );
        } else {
            write_symbol(address, false, catalog, out);
        }
    }
}

/// A print format for an event that the kernel prints without its name.
fn own_print_format(format: &EventFormat) -> Option<String> {
    let name = format.name.as_str();
    if let Some(call) = name.strip_prefix("sys_exit_") {
        return Some(format!(r#""sys_{call} -> 0x%lx", REC->ret"#));
    }
    if let Some(call) = name.strip_prefix("sys_enter_") {
        let arguments = format.fields.iter().skip(1).map(|field| &field.name);
        let labels: Vec<_> = arguments.clone().map(|name| format!("{name}: %lx")).collect();
        let values: String = arguments.map(|name| format!(", REC->{name}")).collect();
        return Some(format!(r#""sys_{call}({})"{values}"#, labels.join(", ")));
    }
    Some(String::from(match name {
        "function" => r#""%ps <-%ps", REC->ip, REC->parent_ip"#,
        "print" => r#""%ps: %s", REC->ip, REC->buf"#,
        "bputs" => r#""%ps: %s", REC->ip, REC->str"#,
        _ => return None,
    }))
}

/// Each field as `name=value`.
fn write_fields(event: &Event<'_>, out: &mut Vec<u8>) {
    let record = event.record;
    for (index, named) in event.format.fields.iter().enumerate() {
        let field = named.field;
        let _ = write!(out, "{}{}=", if index == 0 { "" } else { " " }, named.name);
        let is_address = named.c_type.ends_with('*') || named.c_type == "unsigned long";
        let _ = match field.shape {
            Shape::Text => out.write_all(record.text(field)),
            Shape::Number if is_address => write!(out, "{:#x}", record.unsigned(field)),
            Shape::Number if field.signed => write!(out, "{}", record.signed(field)),
            Shape::Number => write!(out, "{}", record.unsigned(field)),
            Shape::Array(_) => {
                let items: Vec<_> = record.array(field).map(|item| format!("{item:#x}")).collect();
                write!(out, "{{{}}}", items.join(","))
            }
        };
    }
}
