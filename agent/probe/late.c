// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Evidence of why a timer's interrupt came late. An interrupt lands where it was unmasked. */
#include <linux/ptrace.h>
#include <linux/stacktrace.h>
#include <trace/events/power.h>
#include <asm/irq_regs.h>
#ifdef CONFIG_X86
#include <asm/msr.h>
#endif

#include "probe.h"

/* Room for the interrupt's own frames as well. */
#define UNWOUND_FRAMES (STACK_FRAMES + 26)
/* Reading the count of system management interrupts can take microseconds under a hypervisor. */
#define SMI_REST_NS NSEC_PER_MSEC

unsigned int late_threshold_ns __read_mostly;
static bool counts_smis __read_mostly;

static bool read_smis(u32 *count)
{
#ifdef CONFIG_X86
	u32 high;

	return !rdmsr_safe(MSR_SMI_COUNT, count, &high);
#else
	return false;
#endif
}

void late_irq_reset(void)
{
	u32 count;
	int cpu;

	/* Where the register is missing this faults, which no hook may do. */
	counts_smis = read_smis(&count);
	late_threshold_ns = UINT_MAX;
	for_each_possible_cpu(cpu) {
		per_cpu(probe_cpu, cpu).idle_state = -1;
		per_cpu(probe_cpu, cpu).smis_ns = 0;
	}
}

void late_irq_prepare(u64 now_ns)
{
	struct probe_cpu *cpu = raw_cpu_ptr(&probe_cpu);

	if (counts_smis && now_ns - cpu->smis_ns >= SMI_REST_NS && read_smis(&cpu->smis))
		cpu->smis_ns = now_ns;
}

static void record_stack(struct probe_ring *ring, u64 ns, unsigned long ip)
{
	struct probe_record *record = ring_begin(ring, KIND_STACK);
	unsigned long frames[UNWOUND_FRAMES];
	unsigned int count = 0, at = 0, depth;

#ifdef CONFIG_STACKTRACE
	count = stack_trace_save(frames, UNWOUND_FRAMES, 0);
#endif
	while (at < count && frames[at] != ip)
		at++;
	record->stack[0] = ip;
	for (depth = 1; depth < STACK_FRAMES; depth++)
		record->stack[depth] = at + depth < count ? frames[at + depth] : 0;
	record->ns = ns;
	ring_publish(ring);
}

void late_irq_record(struct probe_ring *ring, u64 due_ns, s64 late_ns)
{
	struct probe_cpu *cpu = raw_cpu_ptr(&probe_cpu);
	struct pt_regs *regs = get_irq_regs();
	struct probe_record *record;
	u32 smis;

	/* One interrupt can expire several timers. */
	if (!regs || due_ns <= cpu->late_irq_ns)
		return;
	cpu->late_irq_ns = ring_now(ring);

	record = ring_begin(ring, KIND_LATE_IRQ);
	record->ns = cpu->late_irq_ns;
	record->late_irq.ip = instruction_pointer(regs);
	record->late_irq.user = !!user_mode(regs);
	record->late_irq.late_ns = late_ns;
	record->late_irq.idle_state = is_idle_task(current) ? cpu->idle_state : -1;
	record->late_irq.smis = -1;
	record->late_irq.smi_span_ns = 0;
	if (cpu->smis_ns && cpu->smis_ns <= due_ns && read_smis(&smis)) {
		record->late_irq.smis = smis - cpu->smis;
		record->late_irq.smi_span_ns = record->ns - cpu->smis_ns;
		cpu->smis = smis;
		cpu->smis_ns = record->ns;
	}
	ring_publish(ring);

	if (!user_mode(regs))
		record_stack(ring, cpu->late_irq_ns, instruction_pointer(regs));
}

static void on_cpu_idle(void *unused, unsigned int state, unsigned int cpu)
{
	if (state != (unsigned int)PWR_EVENT_EXIT)
		raw_cpu_write(probe_cpu.idle_state, state);
}

const struct hook late_hooks[] = {
	HOOK(KIND_LATE_IRQ, cpu_idle),
	{},
};
