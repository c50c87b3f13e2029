// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * A driver with a fault. Writing N to its parameter `mask_us` masks interrupts in the writer's CPU
 * for N microseconds. With `smi` set, an emulated PC's firmware is entered meanwhile.
 */
#include <linux/delay.h>
#include <linux/io.h>
#include <linux/module.h>

#ifndef CONFIG_IRQ_PIPELINE
#define hard_local_irq_disable() raw_local_irq_disable()
#define hard_local_irq_enable() raw_local_irq_enable()
#endif

#define APM_COMMAND_PORT 0xb2

static bool smi;
module_param(smi, bool, 0600);

static noinline void planted_masked_stretch(unsigned int us)
{
	hard_local_irq_disable();
#ifdef CONFIG_X86
	if (smi)
		outb(0, APM_COMMAND_PORT);
#endif
	while (us--)
		udelay(1);
	hard_local_irq_enable();
	/* An x86 takes the interrupt one instruction later. */
	asm volatile("nop; nop");
}

static int set_mask_us(const char *text, const struct kernel_param *unused)
{
	unsigned int us;
	int error = kstrtouint(text, 0, &us);

	if (!error)
		planted_masked_stretch(us);
	return error;
}

module_param_call(mask_us, set_mask_us, NULL, NULL, 0200);
MODULE_DESCRIPTION("Masks interrupts on request");
MODULE_LICENSE("Dual MIT/GPL");
