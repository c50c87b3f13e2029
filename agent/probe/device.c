// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* /dev/dovetrace-probe: one reader at a time sets the rings and the hooks up, and maps the rings. */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/log2.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/smp.h>
#include <linux/tracepoint.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "probe.h"

#define KINDS 64
#define HAS_CORE (IS_ENABLED(CONFIG_XENOMAI) || IS_ENABLED(CONFIG_EVL))

static_assert(sizeof(struct probe_record) == 128 && sizeof(struct probe_ring) == 128);
static_assert(PID_MAX_LIMIT <= 1 << KIND_SHIFT);

static const struct hook *const hook_tables[] = {
	late_hooks,
	linux_hooks,
#ifdef CONFIG_IRQ_PIPELINE
	dovetail_hooks,
#endif
#ifdef CONFIG_XENOMAI
	cobalt_hooks,
#endif
#ifdef CONFIG_EVL
	evl_hooks,
#endif
};

DEFINE_PER_CPU(struct probe_cpu, probe_cpu);

/* A ring of one record that no one reads, where all CPUs write while the probe is switched off. */
static u64 sink[(sizeof(struct probe_ring) + sizeof(struct probe_record)) / sizeof(u64)];

/* By kind, the hooks whose tracepoints this kernel has. */
static struct {
	struct tracepoint *tracepoint;
	void *function;
} hooks[KINDS];
static u64 known_kinds;

/* Guards the rest. */
static DEFINE_MUTEX(lock);
static bool is_open, is_pinned;
static u64 hooked_kinds;
static void *rings;
static size_t ring_bytes;

static void switch_rings(bool on)
{
	int cpu;

	for_each_possible_cpu(cpu)
		smp_store_release(&per_cpu(probe_cpu, cpu).ring,
				  (struct probe_ring *)(on ? rings + cpu * ring_bytes : sink));
}

static void do_nothing(void *unused)
{
}

/*
 * RCU does not cover the out-of-band stage. But a CPU takes an in-band interrupt only when it is
 * not using a ring, and when no out-of-band thread can run there.
 */
static void wait_for_hooks(void)
{
	tracepoint_synchronize_unregister();
	on_each_cpu(do_nothing, NULL, true);
}

/* A thread that was preempted in a hook, with interrupts on, returns to the module's code. */
static void pin_if_needed(void)
{
	bool pin = HAS_CORE && core_may_be_in_hook();

	/* After this, a thread that was resumed during the search has left its hook. */
	if (HAS_CORE)
		on_each_cpu(do_nothing, NULL, true);
	if (pin && !is_pinned)
		__module_get(THIS_MODULE);
	else if (!pin && is_pinned)
		module_put(THIS_MODULE);
	is_pinned = pin;
}

static void tear_down(void)
{
	int kind;

	switch_rings(false);
	for (kind = 0; kind < KINDS; kind++)
		if (hooked_kinds & BIT_ULL(kind))
			tracepoint_probe_unregister(hooks[kind].tracepoint, hooks[kind].function, NULL);
	hooked_kinds = 0;
	wait_for_hooks();
	pin_if_needed();
	vfree(rings);
	rings = NULL;
}

static int set_up(const struct probe_setup *setup)
{
	u64 bytes = sizeof(struct probe_ring) + (u64)setup->records * sizeof(struct probe_record);
	u64 most = min_t(u64, (u64)totalram_pages() * PAGE_SIZE / 4, INT_MAX);
	u64 window_cycles, scale;
	int cpu, kind, error;

	if (rings)
		return -EBUSY;
	if (!is_power_of_2(setup->records) || setup->kinds & ~known_kinds || setup->unused)
		return -EINVAL;
	if (bytes * nr_cpu_ids > most)
		return -ENOMEM;
	ring_bytes = bytes;
	rings = vmalloc_user(ring_bytes * nr_cpu_ids);
	if (!rings)
		return -ENOMEM;

	clock_measure(&window_cycles, &scale);
	late_irq_reset();
	for_each_possible_cpu(cpu) {
		struct probe_ring *ring = rings + cpu * ring_bytes;

		ring->mask = setup->records - 1;
		ring->window_cycles = window_cycles;
		ring->scale = scale;
	}
	for (kind = 0; kind < KINDS; kind++) {
		if (!(setup->kinds & BIT_ULL(kind)))
			continue;
		error = tracepoint_probe_register(hooks[kind].tracepoint, hooks[kind].function, NULL);
		if (error) {
			tear_down();
			return error;
		}
		hooked_kinds |= BIT_ULL(kind);
	}
	return 0;
}

static long get_info(void __user *to)
{
	struct probe_info info = {
		.kinds = known_kinds,
		.cpus = nr_cpu_ids,
		.hardirq = HARDIRQ_MASK,
		.softirq = SOFTIRQ_OFFSET,
#ifdef CONFIG_IRQ_PIPELINE
		.out_of_band = STAGE_MASK,
#endif
	};

	return copy_to_user(to, &info, sizeof(info)) ? -EFAULT : 0;
}

static long probe_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	struct probe_setup setup;
	long result = 0;

	switch (request) {
	case PROBE_GET_VERSION:
		return PROBE_VERSION;
	case PROBE_GET_INFO:
		return get_info((void __user *)argument);
	case PROBE_SET_LATE:
		WRITE_ONCE(late_threshold_ns, argument);
		return 0;
	case PROBE_SET_UP:
		if (copy_from_user(&setup, (void __user *)argument, sizeof(setup)))
			return -EFAULT;
		mutex_lock(&lock);
		result = set_up(&setup);
		mutex_unlock(&lock);
		return result;
	case PROBE_SWITCH:
		mutex_lock(&lock);
		if (rings)
			switch_rings(argument);
		else
			result = -EINVAL;
		mutex_unlock(&lock);
		return result;
	default:
		return -ENOTTY;
	}
}

/* The hooks trust what is in a ring, so no mapping may ever become writable. */
static int probe_mmap(struct file *file, struct vm_area_struct *vma)
{
	int result;

	if (vma->vm_flags & VM_WRITE)
		return -EPERM;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
	vm_flags_clear(vma, VM_MAYWRITE);
#else
	vma->vm_flags &= ~VM_MAYWRITE;
#endif
	mutex_lock(&lock);
	result = rings ? remap_vmalloc_range(vma, rings, vma->vm_pgoff) : -EINVAL;
	mutex_unlock(&lock);
	return result;
}

static int probe_open(struct inode *inode, struct file *file)
{
	bool was_open;

	/* Records hold kernel addresses. */
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	mutex_lock(&lock);
	was_open = is_open;
	is_open = true;
	mutex_unlock(&lock);
	return was_open ? -EBUSY : 0;
}

/* Comes after the last mapping has gone, however the reader ends. */
static int probe_release(struct inode *inode, struct file *file)
{
	mutex_lock(&lock);
	if (rings || is_pinned)
		tear_down();
	is_open = false;
	mutex_unlock(&lock);
	return 0;
}

static const struct file_operations probe_operations = {
	.owner = THIS_MODULE,
	.open = probe_open,
	.release = probe_release,
	.mmap = probe_mmap,
	.unlocked_ioctl = probe_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice probe_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "dovetrace-probe",
	.fops = &probe_operations,
	.mode = 0600,
};

/* The tracepoints are not exported, so they are found by name. */
static void __init match_tracepoint(struct tracepoint *tracepoint, void *unused)
{
	const struct hook *hook;
	size_t table;

	for (table = 0; table < ARRAY_SIZE(hook_tables); table++) {
		for (hook = hook_tables[table]; hook->name; hook++) {
			if (strcmp(hook->name, tracepoint->name))
				continue;
			hooks[hook->kind].tracepoint = tracepoint;
			hooks[hook->kind].function = hook->function;
			known_kinds |= BIT_ULL(hook->kind);
		}
	}
}

static int __init probe_init(void)
{
	for_each_kernel_tracepoint(match_tracepoint, NULL);
	switch_rings(false);
	return misc_register(&probe_device);
}

static void __exit probe_exit(void)
{
	misc_deregister(&probe_device);
}

module_init(probe_init);
module_exit(probe_exit);
MODULE_DESCRIPTION("Records the events of real-time wake-ups for dovetrace");
MODULE_LICENSE("Dual MIT/GPL");
