//! What a record says, in the tracker's terms. No other file reads one.

use super::signal::{Base, Blocked, Level, Peer, Switch, TimerStart};
use super::step::Step;
use super::vocabulary::{Binding, Kind, is_host_timer};
use super::{LIMIT_NS, Ns, Reason, TICK};
use crate::kernel::{Abi, Reader, Record};

impl Step<'_> {
    /// Acts on a record. The commonest kinds read their fields in place, and the others by calls.
    #[inline(always)]
    pub fn read(&mut self, binding: &Binding, record: Record<'_>) {
        let (kind, fields) = (binding.kind, Fields(&binding.fields, record));
        match kind {
            Kind::PipelineEntry | Kind::IpipeEntry | Kind::HandlerEntry | Kind::TickEntry => {
                let number = if kind == Kind::TickEntry { TICK } else { fields.here(0) as i32 };
                self.pid = record.pid();
                self.irq_entry(level(kind, record), number);
            }
            Kind::PipelineExit | Kind::HandlerExit | Kind::TickExit => {
                self.irq_exit(level(kind, record));
            }
            Kind::CoreTimerStart => {
                let (address, name) = (fields.here(0), binding.fields[4].bytes(record));
                if !(is_host_timer(name) && self.host_timer_start(address)) {
                    self.read_other(binding, record.bytes, record.abi);
                }
            }
            Kind::CoreTimerExpire => {
                self.pid = record.pid();
                self.timer_expire(fields.here(0));
            }
            Kind::LinuxSwitch => {
                let (from, to) = (fields.here(0) as i32, fields.here(3) as i32);
                if !self.plain_switch(from, to, binding.fields[4].bytes(record)) {
                    self.read_other(binding, record.bytes, record.abi);
                }
            }
            _ => self.read_other(binding, record.bytes, record.abi),
        }
    }

    #[inline(never)]
    fn read_other(&mut self, binding: &Binding, bytes: &[u8], abi: Abi) {
        let record = Record { bytes, abi };
        let fields = Fields(&binding.fields, record);
        let first = fields.here(0);
        let pid = first as i32;
        self.pid = record.pid();
        match binding.kind {
            Kind::SoftirqEntry => self.softirq(Some(first as u8)),
            Kind::SoftirqExit => self.softirq(None),
            Kind::Idle => self.idle(u8::try_from(first).ok()),
            Kind::CoreTimerStart => self.timer_start(&TimerStart {
                address: first,
                value: fields.time(1),
                interval: fields.time(2).max(0),
                base: [Base::Relative, Base::Monotonic, Base::Wall][fields.bits(3).min(2) as usize],
                name: fields.text(4),
            }),
            Kind::TickShotMicros => self.tick_shot(fields.time(0).clamp(0, LIMIT_NS / 1000) * 1000),
            Kind::TickShotNanos => self.tick_shot(fields.time(0).max(0)),
            Kind::HrtimerStart => self.hrtimer_start(first, fields.time(2), fields.time(1)),
            Kind::HrtimerExpire => {
                let context = record.flags() & (Record::HARDIRQ | Record::SOFTIRQ);
                let deferred = (context != 0).then_some(context & Record::HARDIRQ == 0);
                self.hrtimer_expire(first, fields.time(1), fields.bits(2), deferred);
            }
            Kind::HrtimerDone => self.hrtimer_done(),
            Kind::CoreSwitch => self.core_switch(&Switch {
                prev: fields.peer(0, core_priority),
                next: fields.peer(3, core_priority),
                blocked: core_blocked(fields.bits(6)),
            }),
            Kind::Suspend => {
                self.suspend(
                    pid,
                    core_blocked(fields.bits(1)),
                    fields.bits(2) != 0,
                    fields.bits(3),
                );
            }
            Kind::Resume => match fields.bits(2) {
                DORMANT => self.started(pid),
                mask => self.resume(pid, fields.text(1), core_blocked(mask)),
            },
            Kind::CoreBoost => {
                self.boost(&Peer { pid, name: &[], priority: core_priority(fields.int(1)) });
            }
            Kind::Acquire => self.acquire(first),
            Kind::Release => self.cpu().unlocked_at = Some(self.at),
            Kind::Sysentry => self.sysentry(first & COMPAT_CALLS != 0),
            Kind::Sysexit => self.sysexit(),
            Kind::Map => self.map(pid),
            Kind::Unmap => self.exit(self.pid),
            Kind::Relax => self.relax(match first {
                1 => Reason::Signal,
                2 => Reason::Syscall,
                3 => Reason::Fault,
                _ => Reason::Undefined,
            }),
            Kind::Hardened => self.hardened(),
            Kind::Fault => self.fault(first, fields.bits(1) as u32),
            Kind::Syscall => self.syscall(first as u32),
            Kind::UserStack => {
                let mut callers = record.array(binding.fields[0].field());
                self.user_stack(core::array::from_fn(|_| callers.next().unwrap_or(0)));
            }
            // `xntrace_user_start()` and `xntrace_user_stop()` emit it too, and mark no trouble.
            Kind::Trigger if fields.text(0).starts_with(b"user-st") => {}
            Kind::Trigger => self.observer.trigger(self.index as u32, self.at as u64),
            Kind::LinuxSwitch => self.linux_switch(&Switch {
                prev: fields.peer(0, linux_priority),
                next: fields.peer(3, linux_priority),
                blocked: linux_blocked(fields.bits(6)),
            }),
            Kind::Waking | Kind::Woken => {
                self.waking(&fields.peer(0, linux_priority), binding.kind == Kind::Waking);
            }
            Kind::LinuxBoost => {
                self.linux_priority(&fields.peer(0, linux_priority), linux_priority(fields.int(3)));
            }
            Kind::Exit => self.exit(pid),
            // Since Linux 6.14 the event has no pid, and tells only of the current task.
            Kind::Rename => {
                let has_pid = binding.fields[0].field().size > 0;
                self.rename(if has_pid { pid } else { self.pid }, fields.text(1));
            }
            // `read` has taken the rest.
            _ => {}
        }
    }
}

/// The fields of one record, by their places in its binding.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a [Reader; 7], Record<'a>);

impl<'a> Fields<'a> {
    /// As [`bits`](Self::bits), with no call.
    #[inline(always)]
    fn here(self, index: usize) -> u64 {
        self.0[index].unsigned(self.1)
    }

    #[inline(always)]
    fn bits(self, index: usize) -> u64 {
        read_number(&self.0[index], self.1.bytes, self.1.abi)
    }

    #[inline(always)]
    fn int(self, index: usize) -> i32 {
        self.bits(index) as i32
    }

    #[inline(always)]
    fn time(self, index: usize) -> Ns {
        read_time(&self.0[index], self.1.bytes, self.1.abi)
    }

    #[inline(always)]
    fn text(self, index: usize) -> &'a [u8] {
        read_text(&self.0[index], self.1.bytes, self.1.abi)
    }

    /// A task's pid, name and priority, from this place on.
    fn peer(self, at: usize, priority: fn(i32) -> i16) -> Peer<'a> {
        Peer { pid: self.int(at), name: self.text(at + 1), priority: priority(self.int(at + 2)) }
    }
}

/// An out-of-band handler's own events tell of the interrupt if the pipeline's do not.
#[inline(always)]
fn level(kind: Kind, record: Record<'_>) -> Level {
    if matches!(kind, Kind::PipelineEntry | Kind::IpipeEntry | Kind::PipelineExit) {
        return Level::Pipeline;
    }
    let flags = record.flags();
    // The old flag's bit has other meanings now, but Linux's own handlers all count as `HARDIRQ`.
    const OLD: u8 = Record::OLD_OUT_OF_BAND | Record::HARD_IRQS_OFF;
    let is_old = flags & (OLD | Record::HARDIRQ) == OLD;
    if is_old || flags & Record::OUT_OF_BAND != 0 { Level::OutOfBandHandler } else { Level::Linux }
}

#[inline(never)]
fn read_number(field: &Reader, bytes: &[u8], abi: Abi) -> u64 {
    field.unsigned(Record { bytes, abi })
}

#[inline(never)]
fn read_time(field: &Reader, bytes: &[u8], abi: Abi) -> Ns {
    (read_number(field, bytes, abi) as Ns).clamp(-LIMIT_NS, LIMIT_NS)
}

#[inline(never)]
fn read_text<'a>(field: &Reader, bytes: &'a [u8], abi: Abi) -> &'a [u8] {
    field.bytes(Record { bytes, abi })
}

fn core_priority(priority: i32) -> i16 {
    priority.clamp(0, i16::MAX.into()) as i16
}

/// Linux counts down from 99, and gives deadline tasks -1.
fn linux_priority(priority: i32) -> i16 {
    (99 - priority.clamp(-1, 99)) as i16
}

/// What Cobalt adds to a call's number for a 32-bit program on a 64-bit kernel.
const COMPAT_CALLS: u64 = 256;
/// `XNDORMANT`: the thread has not been started.
const DORMANT: u64 = 0x10;

/// Reads Cobalt's thread state bits, `XNSUSP` and its kin.
#[inline]
fn core_blocked(state: u64) -> Blocked {
    let any = |mask: u64| state & mask != 0;
    Blocked {
        resource: any(0x2),
        delay: any(0x4),
        held: any(0x1 | 0x200 | 0x40_0000),
        away: any(DORMANT | 0x80),
        dead: any(0x20),
    }
}

/// Reads a Linux task's state. The bits above the low eight say only that it was preempted.
#[inline]
fn linux_blocked(state: u64) -> Blocked {
    Blocked { resource: state & 0xff != 0, dead: state & 0x30 != 0, ..Blocked::default() }
}
