//! Whether a recording is of a virtual machine, whose CPUs run only when the hypervisor lets them.

use super::IrqTime;
use super::names::is_among;
use crate::stream::Catalog;

/// The interrupts of paravirtual devices.
const IRQS: [&str; 7] =
    ["virtio*", "xen*-*", "xenbus", "Hyper-V*", "hyperv*", "vmw_*", "vboxguest"];
/// Events that only a guest emits.
const EVENTS: [&str; 4] = ["xen_mc_*", "xen_mmu_*", "hyperv_*", "vmbus_*"];
/// The programs and kernel threads that serve a hypervisor from inside.
const TASKS: [&str; 6] =
    ["qemu-ga", "vmtoolsd", "VBoxService", "xenwatch", "hv_balloon", "hv_kvp*"];

/// The name in a recording that shows it to be a guest's.
pub fn sign<'a>(
    irqs: &'a [IrqTime],
    mut events: impl Iterator<Item = &'a str>,
    catalog: &'a Catalog,
) -> Option<&'a str> {
    // An interrupt's thread is called `irq/27-virtio0`.
    let is_guests = |name: &&str| {
        let device = name.strip_prefix("irq/").and_then(|rest| rest.split_once('-'));
        is_among(&TASKS, name) || device.is_some_and(|(_, device)| is_among(&IRQS, device))
    };
    let by_irq = irqs.iter().filter_map(|irq| irq.name.as_deref()).find(|it| is_among(&IRQS, it));
    by_irq
        .or_else(|| events.find(|name| is_among(&EVENTS, name)))
        .or_else(|| catalog.names.tasks().map(|(_, name)| name).filter(is_guests).min())
}
