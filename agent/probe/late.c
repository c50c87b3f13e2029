// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Why a timer interrupt came late: its registers point at the code that unmasked it. */
#include <linux/ptrace.h>
#include <linux/stacktrace.h>
#include <linux/timekeeping.h>
#include <trace/events/power.h>
#include <asm/irq_regs.h>
#ifdef CONFIG_X86
#include <asm/msr.h>
#include <asm/unwind.h>
#endif

#include "probe.h"

/* Unwinding adds latency, so it is done only if the delay is this many times its cost. */
#define STACK_WORTH 4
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

	/* Probe for the MSR here: reading a missing one faults, which no hook may do. */
	counts_smis = read_smis(&count);
	late_threshold_ns = UINT_MAX;
	for_each_possible_cpu(cpu) {
		per_cpu(probe_cpu, cpu).idle_state = -1;
		per_cpu(probe_cpu, cpu).smis_ns = 0;
		per_cpu(probe_cpu, cpu).stack_cost_ns = 0;
	}
}

void late_irq_prepare(u64 now_ns)
{
	struct probe_cpu *cpu = raw_cpu_ptr(&probe_cpu);

	if (counts_smis && now_ns - cpu->smis_ns >= SMI_REST_NS && read_smis(&cpu->smis))
		cpu->smis_ns = now_ns;
}

/* Writes the callers of the interrupted function from stack[1] on, and returns the next place. */
static unsigned int unwind(struct pt_regs *regs, __u64 *stack)
{
	unsigned int depth = 1;
#ifdef CONFIG_X86
	struct unwind_state state;

	for (unwind_start(&state, current, regs, NULL); !unwind_done(&state) && depth < STACK_FRAMES;
	     unwind_next_frame(&state))
		stack[depth++] = unwind_get_return_address(&state);
#elif defined(CONFIG_STACKTRACE)
	/* A module can only start from here, so the interrupt's own frames come first. */
	unsigned long frames[STACK_FRAMES + 26];
	unsigned int count = stack_trace_save(frames, ARRAY_SIZE(frames), 0), at = 0;

	while (at < count && frames[at] != instruction_pointer(regs))
		at++;
	while (++at < count && depth < STACK_FRAMES)
		stack[depth++] = frames[at];
#endif
	return depth;
}

static void record_stack(struct probe_ring *ring, struct pt_regs *regs, u64 now_ns)
{
	struct probe_record *record = ring_begin(ring, KIND_STACK);
	struct probe_cpu *cpu = raw_cpu_ptr(&probe_cpu);
	unsigned int depth = unwind(regs, record->stack);

	record->stack[0] = instruction_pointer(regs);
	if (depth < STACK_FRAMES)
		record->stack[depth] = 0;
	record->ns = now_ns;
	ring_publish(ring);
	cpu->stack_cost_ns = min_not_zero(cpu->stack_cost_ns, ktime_get_mono_fast_ns() - now_ns);
}

void late_irq_record(struct probe_ring *ring, u64 now_ns, u64 due_ns, s64 late_ns)
{
	struct probe_cpu *cpu = raw_cpu_ptr(&probe_cpu);
	struct pt_regs *regs = get_irq_regs();
	struct probe_record *record;
	u32 smis;

	/* One interrupt can expire several timers. */
	if (!regs || due_ns <= cpu->late_irq_ns)
		return;
	cpu->late_irq_ns = now_ns;

	record = ring_begin(ring, KIND_LATE_IRQ);
	record->ns = now_ns;
	record->late_irq.ip = instruction_pointer(regs);
	record->late_irq.user = !!user_mode(regs);
	record->late_irq.late_ns = late_ns;
	record->late_irq.idle_state = is_idle_task(current) ? cpu->idle_state : -1;
	record->late_irq.smis = -1;
	record->late_irq.smi_span_ns = 0;
	if (cpu->smis_ns && cpu->smis_ns <= due_ns && read_smis(&smis)) {
		record->late_irq.smis = smis - cpu->smis;
		record->late_irq.smi_span_ns = now_ns - cpu->smis_ns;
		cpu->smis = smis;
		cpu->smis_ns = now_ns;
	}
	ring_publish(ring);

	if (!user_mode(regs) && late_ns > STACK_WORTH * cpu->stack_cost_ns)
		record_stack(ring, regs, now_ns);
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
