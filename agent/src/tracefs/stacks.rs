//! Stacks, by the ways that do not harm a Dovetail kernel.

use dovetrace_shared::cores;
use dovetrace_shared::kernel::Record;

use super::Tracefs;
use super::instance::Instance;
use super::selection::{SYS_ENTER, Selection, names};
use crate::fault::{Context, Result, fault};
use crate::plan;
use crate::system::text::leading_number;

/// Fires out-of-band, but after the interrupt's entry code has told RCU.
const PIPELINE_ENTRY: &str = "irq_pipeline_entry";

impl Selection<'_> {
    /// The chosen events that a list of patterns names.
    fn named<'s>(&'s self, list: &'s str) -> impl Iterator<Item = (&'s str, &'s str)> {
        self.chosen().take_while(|_| !list.is_empty()).filter(|&event| names(list, event))
    }

    /// Refuses stacks at events that do not exist, or where they would do harm.
    pub fn check_stacks(&self, list: &str) -> Result<()> {
        if let Some(item) = plan::items(list).find(|item| self.named(item).next().is_none()) {
            return Err(fault!("cannot record stacks at `{item}`: the kernel has no such event"));
        }
        let mut harmful = self.named(list).filter_map(|(_, event)| {
            let safe = cores::by_event(event)?.in_band_event?;
            (event != safe).then_some((event, safe))
        });
        harmful.next().map_or(Ok(()), |(event, safe)| {
            Err(fault!(
                "stacks at {event} are refused: in an out-of-band thread the kernel loses the \
                 stack and raises a warning. Use {PIPELINE_ENTRY} or {safe}"
            ))
        })
    }

    /// Has the kernel record its stack at these events.
    pub fn record_stacks(
        &self,
        list: &str,
        tracefs: &Tracefs<'_>,
        at: &Instance<'_>,
    ) -> Result<()> {
        let names = nix::sys::utsname::uname();
        let version = names.map_or((u64::MAX, 0), |it| version(it.release().as_encoded_bytes()));
        if !list.is_empty() && version < (5, 10) {
            return Err(fault!(
                "stacks at events need Linux 5.10: before it, the kernel writes them to its \
                 top-level buffer and not to the agent's. Use --sample"
            ));
        }
        let dovetail = tracefs.has_dovetail();
        let old_flag = if version < (5, 17) { Record::OLD_OUT_OF_BAND } else { 0 };
        let out_of_band = Record::OUT_OF_BAND | old_flag;
        for (system, event) in self.named(list) {
            let path = format_args!("events/{system}/{event}/trigger");
            // Any event can fire in an out-of-band thread, a driver's or `tlb_flush` for one.
            let written = if dovetail && event != PIPELINE_ENTRY {
                at.folder.set(path, format_args!("stacktrace if !(common_flags & {out_of_band})"))
            } else {
                at.folder.set(path, format_args!("stacktrace"))
            };
            written.cannot(format_args!("record stacks at {event} (CONFIG_STACKTRACE)"))?;
        }
        Ok(())
    }

    /// Has the kernel record system calls from each mode switch up to the next task switch. On x86
    /// nothing else tells a call's number: the kernel overwrites its register on entry. Where this
    /// fails, the host says which event to ask for.
    pub fn record_syscalls_after_switches(&self, tracefs: &Tracefs<'_>, at: &Instance<'_>) {
        let is_x86 = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
        if !is_x86 || self.chosen().any(|event| event == SYS_ENTER) {
            return;
        }
        let triggers =
            [("disable", ("sched", "sched_switch")), ("enable", tracefs.in_band_event())];
        let _ = triggers.iter().try_for_each(|(verb, (system, event))| {
            let path = format_args!("events/{system}/{event}/trigger");
            at.folder.set(path, format_args!("{verb}_event:{}:{}", SYS_ENTER.0, SYS_ENTER.1))
        });
    }
}

/// The first two numbers of a kernel's release.
fn version(release: &[u8]) -> (u64, u64) {
    let (major, rest) = leading_number(release, 10);
    (major, leading_number(rest.get(1..).unwrap_or_default(), 10).0)
}

impl Tracefs<'_> {
    /// The subsystem and the name of the event that fires in-band, just after a mode switch.
    pub fn in_band_event(&self) -> (&'static str, &'static str) {
        let core = self.core();
        (core.system, core.in_band_event.unwrap_or_default())
    }
}

impl<'a> Instance<'a> {
    /// An instance that records the user's stack at each mode switch. `userstacktrace` with any
    /// out-of-band event faults inside the tracepoint and hangs the board: this one holds none.
    pub fn for_mode_switches(tracefs: &'a Tracefs<'a>) -> Result<Self> {
        let instance = Self::create(tracefs, "-relax")?;
        instance.resize(64);
        let enabled = instance.option("userstacktrace");
        let (system, event) = tracefs.in_band_event();
        let enabled = enabled.and_then(|()| instance.enable(system, event));
        enabled.cannot(format_args!("record the user's stack at mode switches"))?;
        Ok(instance)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_release_gives_its_version() {
        let releases = ["4.19.232-cip", "5.10.199", "6.1-rc1"];
        let versions = releases.map(|release| super::version(release.as_bytes()));
        assert_eq!(versions, [(4, 19), (5, 10), (6, 1)]);
    }
}
