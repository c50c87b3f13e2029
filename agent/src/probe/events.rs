//! The formats of the events that do not come from tracefs. The probe's records appear under their
//! tracepoints' names and fields. Marks and stack copies get formats in the same way.

use core::fmt::{self, Write};

use dovetrace_shared::cores::marks;
use dovetrace_shared::kernel::Record;

use self::Type::*;
use super::ring::Raw;
use crate::system::text::contains;

/// The format id of `late_irq`. The agent's own ids are near the top of the range, as the kernel
/// counts up from 1. The 63 below this one are for probe events that tracefs lacks.
pub const LATE_IRQ_ID: u16 = u16::MAX - 1;
/// The format id of the event that refers to the copy of a stack.
pub const STACK_COPY_ID: u16 = u16::MAX - 100;
/// The format id of a mark of `dovetrace.h`.
pub const MARK_ID: u16 = LATE_IRQ_ID - 256;

/// An event's format.
pub type FormatText = heapless::String<1536>;

const LAZY_COUNT: &str = "common_preempt_lazy_count";

/// The fields that start each of a kernel's records.
#[derive(Clone, Copy, Default)]
pub struct Common {
    /// PREEMPT_RT had one more, until Linux 6.6.
    counts_lazily: bool,
}

impl Common {
    /// Finds them in the text of any of the kernel's formats.
    pub fn of(format: &str) -> Self {
        Self { counts_lazily: contains(format, LAZY_COUNT) }
    }

    /// Where an event's own fields start.
    pub fn size(self) -> usize {
        Record::COMMON_SIZE * (1 + usize::from(self.counts_lazily))
    }
}

/// A field's type.
#[derive(Clone, Copy)]
enum Type {
    U8,
    U16,
    I32,
    U32,
    I64,
    U64,
    /// This many characters.
    Text(u8),
}

impl Type {
    /// Its name in C, its size, and whether it has a sign.
    fn in_c(self) -> (&'static str, u8, bool) {
        match self {
            U8 => ("unsigned char", 1, false),
            U16 => ("unsigned short", 2, false),
            I32 => ("int", 4, true),
            U32 => ("unsigned int", 4, false),
            I64 => ("s64", 8, true),
            U64 => ("u64", 8, false),
            Text(size) => ("char", size, false),
        }
    }
}

/// One kind of record.
pub struct Event {
    /// Its number in `enum probe_kind`.
    pub kind: u32,
    /// Its subsystem and its name.
    pub name: (&'static str, &'static str),
    /// The flags that it always has.
    pub flags: u8,
    /// The first members of its structure, which has no padding between them.
    fields: &'static [(Type, &'static str)],
    print: &'static str,
}

/// A mark of `dovetrace.h`. It is not the probe's, but needs a format as those do.
pub static MARK: Event = Event {
    kind: 0,
    name: marks::STORED,
    flags: 0,
    fields: &[(Text(1), "kind"), (Text(31), "name")],
    print: r#""kind=%.1s name=%s", REC->kind, REC->name"#,
};

const fn event(
    kind: u32,
    name: (&'static str, &'static str),
    flags: u8,
    fields: &'static [(Type, &'static str)],
    print: &'static str,
) -> Event {
    Event { kind, name, flags, fields, print }
}

const fn synch(kind: u32, name: &'static str) -> Event {
    event(kind, (CORE, name), 0, &[(U64, "synch")], r#""synch=%p", REC->synch"#)
}

const fn mutex(kind: u32, name: &'static str) -> Event {
    event(kind, (EVL, name), 0, &[(U64, "mutex")], r#""mutex=%p", REC->mutex"#)
}

const fn wchan(kind: u32, name: &'static str) -> Event {
    const FIELDS: &[(Type, &str)] = &[(Text(32), "name")];
    event(kind, (EVL, name), MASKED, FIELDS, r#""name=%s", REC->name"#)
}

#[rustfmt::skip]
const fn timer_expire(kind: u32, name: (&'static str, &'static str)) -> Event {
    const FIELDS: &[(Type, &str)] = &[(U64, "timer"), (U64, "handler"), (I64, "date"), (U64, "interval"), (Text(32), "name")];
    event(kind, name, MASKED, FIELDS,
        r#""timer=%p name=%s handler=%ps date=%lld interval=%Lu", REC->timer, REC->name, REC->handler, REC->date, REC->interval"#)
}

#[rustfmt::skip]
const fn switch_context(kind: u32, name: (&'static str, &'static str)) -> Event {
    const FIELDS: &[(Type, &str)] = &[(Text(32), "prev_name"), (Text(32), "next_name"), (I32, "prev_pid"), (I32, "prev_prio"), (I32, "next_pid"), (I32, "next_prio"), (U32, "prev_state")];
    event(kind, name, MASKED, FIELDS,
        r#""prev_name=%s prev_pid=%d prev_prio=%d prev_state=0x%x ==> next_name=%s next_pid=%d next_prio=%d", REC->prev_name, REC->prev_pid, REC->prev_prio, REC->prev_state, REC->next_name, REC->next_pid, REC->next_prio"#)
}

const fn sysexit(kind: u32, name: (&'static str, &'static str)) -> Event {
    event(kind, name, 0, &[(I64, "result")], r#""result=%lld", REC->result"#)
}

const fn pipeline(kind: u32, name: &'static str) -> Event {
    event(kind, ("irq", name), MASKED, &[(I32, "irq")], r#""irq=%d", REC->irq"#)
}

const CORE: &str = "cobalt_core";
const EVL: &str = "evl";
const OFF: u8 = Record::IRQS_OFF;
const MASKED: u8 = Record::HARD_IRQS_OFF;

const LATE_IRQ: u32 = 1;
const HRTIMER_EXPIRE: u32 = 6;
const SYS_EXIT: u32 = 10;
const TIMER_EXPIRE: u32 = 21;
const HEAD_SYSEXIT: u32 = 25;
const ROOT_SYSEXIT: u32 = 26;
const EVL_TIMER_EXPIRE: u32 = 41;
const OOB_SYSEXIT: u32 = 45;
const INBAND_SYSEXIT: u32 = 46;
const CORE_SYSEXITS: u64 =
    1 << HEAD_SYSEXIT | 1 << ROOT_SYSEXIT | 1 << OOB_SYSEXIT | 1 << INBAND_SYSEXIT;

#[rustfmt::skip]
static EVENTS: [Event; 36] = [
    event(LATE_IRQ, ("dovetrace", "late_irq"), 0,
        &[(U64, "ip"), (I64, "late_ns"), (I64, "smi_span_ns"), (I32, "smis"), (I32, "idle_state"), (U32, "user")],
        r#""late_ns=%lld ip=%pS user=%u idle_state=%d smis=%d smi_span_ns=%lld", REC->late_ns, (void *)REC->ip, REC->user, REC->idle_state, REC->smis, REC->smi_span_ns"#),
    event(3, ("sched", "sched_switch"), OFF,
        &[(Text(16), "prev_comm"), (Text(16), "next_comm"), (I32, "prev_pid"), (I32, "prev_prio"), (I32, "next_pid"), (I32, "next_prio"), (U32, "prev_state")],
        r#""prev_comm=%s prev_pid=%d prev_prio=%d prev_state=%s%s ==> next_comm=%s next_pid=%d next_prio=%d", REC->prev_comm, REC->prev_pid, REC->prev_prio, REC->prev_state & 0xff ? __print_flags(REC->prev_state & 0xff, "|", { 1, "S" }, { 2, "D" }, { 4, "T" }, { 8, "t" }, { 16, "X" }, { 32, "Z" }, { 64, "P" }, { 128, "I" }) : "R", REC->prev_state & 0x100 ? "+" : "", REC->next_comm, REC->next_pid, REC->next_prio"#),
    event(4, ("sched", "sched_waking"), 0,
        &[(Text(16), "comm"), (I32, "pid"), (I32, "prio"), (I32, "target_cpu")],
        r#""comm=%s pid=%d prio=%d target_cpu=%03d", REC->comm, REC->pid, REC->prio, REC->target_cpu"#),
    event(5, ("timer", "hrtimer_start"), OFF,
        &[(U64, "hrtimer"), (U64, "function"), (I64, "expires"), (I64, "softexpires"), (U32, "mode")],
        r#""hrtimer=%p function=%ps expires=%llu softexpires=%llu mode=%s", REC->hrtimer, REC->function, REC->expires, REC->softexpires, REC->mode & 1 ? "REL" : "ABS""#),
    event(HRTIMER_EXPIRE, ("timer", "hrtimer_expire_entry"), 0,
        &[(U64, "hrtimer"), (U64, "function"), (I64, "now"), (I64, "date")],
        r#""hrtimer=%p function=%ps now=%llu date=%llu", REC->hrtimer, REC->function, REC->now, REC->date"#),
    event(7, ("timer", "hrtimer_expire_exit"), 0, &[(U64, "hrtimer")], r#""hrtimer=%p", REC->hrtimer"#),
    event(8, ("irq", "irq_handler_entry"), 0, &[(I32, "irq"), (Text(64), "name")],
        r#""irq=%d name=%s", REC->irq, REC->name"#),
    event(9, ("irq", "irq_handler_exit"), 0, &[(I32, "irq"), (I32, "ret")],
        r#""irq=%d ret=%s", REC->irq, REC->ret ? "handled" : "unhandled""#),
    event(SYS_EXIT, ("raw_syscalls", "sys_exit"), 0, &[(I64, "ret"), (I64, "id")],
        r#""NR %lld = %lld", REC->id, REC->ret"#),

    pipeline(16, "irq_pipeline_entry"),
    pipeline(17, "irq_pipeline_exit"),

    event(20, (CORE, "cobalt_timer_start"), MASKED,
        &[(U64, "timer"), (U64, "value"), (U64, "interval"), (Text(32), "name"), (U32, "mode")],
        r#""timer=%p(%s) value=%Lu interval=%Lu mode=%s", REC->timer, REC->name, REC->value, REC->interval, __print_symbolic(REC->mode, { 0, "rel" }, { 1, "abs" }, { 2, "rt" })"#),
    timer_expire(TIMER_EXPIRE, (CORE, "cobalt_timer_expire")),
    event(22, (CORE, "cobalt_thread_suspend"), MASKED,
        &[(U64, "timeout"), (U64, "wchan"), (I32, "pid"), (U32, "mask"), (U32, "timeout_mode")],
        r#""pid=%d mask=0x%x timeout=%Lu timeout_mode=%d wchan=%p", REC->pid, REC->mask, REC->timeout, REC->timeout_mode, REC->wchan"#),
    event(23, (CORE, "cobalt_thread_resume"), MASKED, &[(Text(32), "name"), (I32, "pid"), (U32, "mask")],
        r#""name=%s pid=%d mask=0x%x", REC->name, REC->pid, REC->mask"#),
    switch_context(24, (CORE, "cobalt_switch_context")),
    sysexit(HEAD_SYSEXIT, ("cobalt_posix", "cobalt_head_sysexit")),
    sysexit(ROOT_SYSEXIT, ("cobalt_posix", "cobalt_root_sysexit")),
    synch(27, "cobalt_synch_sleepon"),
    synch(28, "cobalt_synch_wakeup"),
    synch(29, "cobalt_synch_wakeup_many"),
    synch(30, "cobalt_synch_flush"),
    synch(31, "cobalt_synch_try_acquire"),
    synch(32, "cobalt_synch_acquire"),
    synch(33, "cobalt_synch_release"),

    event(40, (EVL, "evl_timer_start"), 0,
        &[(U64, "timer"), (I64, "value"), (I64, "interval"), (Text(32), "name")],
        r#""timer=%p name=%s value=%lld interval=%lld", REC->timer, REC->name, REC->value, REC->interval"#),
    timer_expire(EVL_TIMER_EXPIRE, (EVL, "evl_timer_expire")),
    event(42, (EVL, "evl_sleep_on"), MASKED,
        &[(I64, "timeout"), (U64, "wchan"), (I32, "pid"), (U32, "timeout_mode"), (Text(32), "wchan_name"), (Text(16), "clock_name")],
        r#""pid=%d timeout=%lld timeout_mode=%d clock=%s wchan=%s(%p)", REC->pid, REC->timeout, REC->timeout_mode, REC->clock_name, REC->wchan_name, REC->wchan"#),
    event(43, (EVL, "evl_wakeup_thread"), MASKED,
        &[(Text(32), "name"), (I32, "pid"), (I32, "mask"), (I32, "info")],
        r#""name=%s pid=%d mask=%#x info=%#x", REC->name, REC->pid, REC->mask, REC->info"#),
    switch_context(44, (EVL, "evl_switch_context")),
    sysexit(OOB_SYSEXIT, (EVL, "evl_oob_sysexit")),
    sysexit(INBAND_SYSEXIT, (EVL, "evl_inband_sysexit")),
    mutex(47, "evl_mutex_lock"),
    mutex(48, "evl_mutex_unlock"),
    wchan(49, "evl_wake_up"),
    wchan(50, "evl_flush_wait"),
];

/// The event that the agent makes of perf's copy of a stack. It is no kind of the probe's.
pub static STACK_COPY: Event =
    event(0, ("dovetrace", "stack_copy"), 0, &[(U64, "id")], r#""id=%llx", REC->id"#);

impl Event {
    /// The kind of the stack that follows a late interrupt. It has the kernel's own format.
    pub const STACK_KIND: u32 = 2;

    /// The events among these kinds.
    pub fn among(kinds: u64) -> impl Iterator<Item = &'static Self> {
        EVENTS.iter().filter(move |event| kinds >> event.kind & 1 != 0)
    }

    /// Whether it is the evidence of a late interrupt, which comes with the expiries.
    pub fn is_late_irq(&self) -> bool {
        self.kind == LATE_IRQ
    }

    /// Whether it is a timer's expiry.
    pub fn is_expiry(&self) -> bool {
        matches!(self.kind, HRTIMER_EXPIRE | TIMER_EXPIRE | EVL_TIMER_EXPIRE)
    }

    /// Whether it is the system call exit at which wake-ups end, given the probe's `kinds`. Through
    /// tracefs, such an event costs too much to be in the default set.
    pub fn ends_wakeups(&self, kinds: u64) -> bool {
        match kinds & CORE_SYSEXITS {
            0 => self.kind == SYS_EXIT,
            sysexits => sysexits >> self.kind & 1 != 0,
        }
    }

    /// Whether a probe with these kinds makes this event of a default set redundant.
    /// `evl_timer_shot` only gives a timer's name and date, which the probe's expiry has too.
    pub fn is_needless(event: &str, kinds: u64) -> bool {
        event == "evl:evl_timer_shot" && kinds >> EVL_TIMER_EXPIRE & 1 != 0
    }

    /// Whether the probe records only some of these events. If the user asks for it by name, it
    /// comes from tracefs.
    pub fn is_sparse(&self) -> bool {
        self.kind == SYS_EXIT
    }

    /// If a record with these flags is an expiry in a timer's interrupt: how long after its date.
    pub fn delay_ns(record: &Raw, flags: u8) -> Option<i64> {
        let [_, _, now, date, _, _, _, _, shot, ..] = *record.words();
        match record.kind() {
            HRTIMER_EXPIRE if flags & Record::HARDIRQ != 0 => Some(now.wrapping_sub(date) as i64),
            TIMER_EXPIRE | EVL_TIMER_EXPIRE if shot != 0 => {
                Some(record.ns.wrapping_sub(shot) as i64)
            }
            _ => None,
        }
    }

    /// The bytes of its fields.
    pub fn size(&self) -> usize {
        self.fields.iter().map(|(kind, _)| usize::from(kind.in_c().1)).sum()
    }

    /// Its format, as tracefs would give it.
    pub fn format(&self, id: u16, common: Common) -> FormatText {
        let mut text = FormatText::new();
        // A test shows that each fits.
        let _ = self.write_format(id, common, &mut text);
        text
    }

    fn write_format(&self, id: u16, common: Common, out: &mut dyn Write) -> fmt::Result {
        const COMMON: [(Type, &str); 5] = [
            (U16, "common_type"),
            (U8, "common_flags"),
            (U8, "common_preempt_count"),
            (I32, "common_pid"),
            (U8, LAZY_COUNT),
        ];
        write!(out, "name: {}\nID: {id}\nformat:\n", self.name.1)?;
        let shared = &COMMON[..4 + usize::from(common.counts_lazily)];
        for (mut offset, fields) in [(0, shared), (common.size(), self.fields)] {
            for &(kind, name) in fields {
                let (kind, size, signed) = kind.in_c();
                write!(out, "\tfield:{kind} {name}")?;
                if kind == "char" {
                    write!(out, "[{size}]")?;
                }
                writeln!(out, ";\toffset:{offset};\tsize:{size};\tsigned:{};", u8::from(signed))?;
                offset += usize::from(size);
            }
            writeln!(out)?;
        }
        writeln!(out, "print fmt: {}", self.print)
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::kernel::{Abi, Format};

    use super::*;

    const LAYOUT: &str = include_str!("../../probe/layout.h");

    #[test]
    fn the_kinds_are_those_of_the_module() {
        let list = LAYOUT.split("enum probe_kind {").nth(1).unwrap().split("};").next().unwrap();
        let mut kind = 0;
        let kinds = list.split("KIND_").skip(1).map(|entry| {
            let entry = entry.split(',').next().unwrap();
            let (name, number) = entry.split_once(" = ").unwrap_or((entry, ""));
            kind = number.parse().unwrap_or(kind + 1);
            (kind, name.to_lowercase())
        });
        let mut ours: Vec<_> = EVENTS.iter().map(|it| (it.kind, it.name.1.to_owned())).collect();
        ours.insert(1, (Event::STACK_KIND, "stack".into()));
        assert_eq!(kinds.collect::<Vec<_>>(), ours);
    }

    #[test]
    fn wakeups_end_at_the_system_call_exits_of_the_kernels_own_core() {
        let ends = |systems: &[&str]| {
            let there = EVENTS.iter().filter(|event| systems.contains(&event.name.0));
            let kinds = there.fold(0, |kinds, event| kinds | 1 << event.kind);
            let ends = Event::among(kinds).filter(|event| event.ends_wakeups(kinds));
            ends.map(|event| event.name.1).collect::<Vec<_>>()
        };
        assert_eq!(ends(&["raw_syscalls", "sched"]), ["sys_exit"]);
        assert_eq!(ends(&["raw_syscalls", EVL]), ["evl_oob_sysexit", "evl_inband_sysexit"]);
        assert_eq!(
            ends(&["raw_syscalls", CORE, "cobalt_posix"]),
            ["cobalt_head_sysexit", "cobalt_root_sysexit"]
        );
    }

    #[test]
    fn the_probe_leaves_none_of_evls_everyday_events_to_tracefs() {
        let all = EVENTS.iter().fold(0, |kinds, event| kinds | 1 << event.kind);
        for text in dovetrace_shared::cores::evl::CORE.everyday_events {
            let is_hooked = EVENTS.iter().any(|event| text.split_once(':') == Some(event.name));
            assert_ne!(is_hooked, Event::is_needless(text, all), "{text}");
            assert!(!Event::is_needless(text, 0), "{text}");
        }
    }

    #[test]
    fn each_format_parses_and_prints_each_of_its_fields() {
        for event in &EVENTS {
            let text = event.format(7, Common::of(LAZY_COUNT));
            assert!(text.ends_with(&format!("{}\n", event.print)));
            let format = Format::parse(&text, Abi::LITTLE_64).unwrap();
            assert_eq!((format.id, format.name), (7, event.name.1));
            for &(kind, name) in event.fields {
                let (kind, size, _) = kind.in_c();
                let field = format.field(name).unwrap();
                assert!(kind == "char" || field.offset.is_multiple_of(size.into()), "{name}");
                assert!(format.print_format().contains(&format!("REC->{name}")), "{name}");
            }
            assert!(event.size() <= 112);
        }
    }
}
