//! Which frames of a kernel stack are there only because the stack was taken.

use dovetrace_shared::glob;

/// A tracepoint's probe, as its caller sees it.
const PROBES: &str = "trace_event_raw_event_* __traceiter_* perf_trace_* ftrace_syscall_e*";
/// What a probe calls on its way to the unwinder. How many of these show depends on the kernel.
const UNWINDING: &str = "*trace_stack* stack_trace_* save_stack_trace* __save_stack_trace \
    arch_stack_walk stacktrace_* event_triggers_* trace_event_buffer_* trace_buffer_* \
    *trace_call ftrace_call ftrace_*caller ftrace_ops_* trace_function";
/// Where Dovetail's `irq_pipeline_entry` is. All from there out to the vector is the way in.
const PIPELINE: &str = "generic_pipeline_irq* *_irq_pipeline_entry";
/// The way from a vector to a handler, which does no work of its own.
const WAY_IN: &str = "*handle_irq* handle_*_irq* *handle_domain_irq* __handle_irq_* \
    handle_arch_irq* *sysvec_* smp_*_interrupt *common_interrupt do_IRQ arch_pipeline_entry \
    call_on_irq_stack call_with_stack do_interrupt_handler *el[01]*_interrupt *el[01]*_irq_* \
    handle_riscv_irq riscv_intc_irq do_irq";
/// The outermost frames of an interrupt, on x86, arm64, Arm and RISC-V.
const VECTORS: &str = "asm_sysvec_* asm_common_interrupt asm_spurious_interrupt \
    common_interrupt apic_timer_interrupt reschedule_interrupt call_function*_interrupt \
    ret_from_intr el1h_64_irq el0t_64_irq el0t_32_irq el1_irq el0_irq el0_irq_naked \
    __irq_svc __irq_usr handle_exception ret_from_exception";

/// The part of a kernel stack that is worth showing. Its names come innermost first.
///
/// The tracer's own frames go. So does the entry of an interrupt that has done nothing yet, which
/// leaves the code that it interrupted: nothing at all if that was user code.
pub fn trim<T: AsRef<str>>(names: &[T]) -> &[T] {
    &names[interrupt_entry(names).unwrap_or_else(|| tracer(names))..]
}

/// The code that an interrupt found running, from a stack taken anywhere inside that interrupt.
/// Nothing if it was user code, or if the stack does not show the interrupt's entry.
pub fn interrupted<T: AsRef<str>>(names: &[T]) -> &[T] {
    let vector = names.iter().position(is(VECTORS)).unwrap_or(names.len());
    &names[vector + names[vector..].iter().take_while(|&name| is(VECTORS)(name)).count()..]
}

/// How many frames there are up to the interrupted code, if the stack was taken at an entry.
pub(super) fn interrupt_entry<T: AsRef<str>>(names: &[T]) -> Option<usize> {
    let (own, vector) = (tracer(names), names.iter().position(is(VECTORS))?);
    let is_entry = names[..vector].iter().take(own + 1).any(is(PIPELINE))
        || names.get(own..vector)?.iter().all(is(WAY_IN));
    is_entry.then(|| vector + names[vector..].iter().take_while(|&name| is(VECTORS)(name)).count())
}

/// How many frames lie inside a tracepoint, if a sample fell there.
pub(super) fn inside_probe<T: AsRef<str>>(names: &[T]) -> Option<usize> {
    let context = names.iter().position(is(VECTORS)).unwrap_or(names.len());
    names[..context].iter().rposition(is(PROBES)).map(|at| at + 1)
}

fn tracer<T: AsRef<str>>(names: &[T]) -> usize {
    names.iter().take_while(|&name| is(PROBES)(name) || is(UNWINDING)(name)).count()
}

/// Whether a function fits any of the patterns.
pub fn is_any(patterns: &'static str, name: &str) -> bool {
    is(patterns)(&name)
}

/// A test for any of the patterns, which ignores a suffix such as the compiler's `.isra.0`.
fn is<T: AsRef<str>>(patterns: &'static str) -> impl Fn(&T) -> bool {
    move |name| {
        let name = name.as_ref().split(['.', '+']).next().unwrap_or_default();
        patterns.split(' ').any(|pattern| glob::matches(pattern.as_bytes(), name.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_precedes_the_bar_is_cut() {
        for stack in [
            "trace_event_raw_event_irq_pipeline_entry generic_pipeline_irq_desc arch_handle_irq \
             arch_pipeline_entry sysvec_apic_timer_interrupt asm_sysvec_apic_timer_interrupt \
             | plant_write vfs_write",
            "generic_pipeline_irq_desc some_chip_dispatch el1_interrupt el1h_64_irq_handler \
             el1h_64_irq | cpu_do_idle",
            "trace_event_raw_event_irq_pipeline_entry gic_handle_irq __irq_usr |",
            "__handle_irq_event_percpu handle_irq_event handle_fasteoi_irq __common_interrupt \
             common_interrupt asm_common_interrupt | native_safe_halt",
            "__ftrace_trace_stack.isra.0 trace_event_raw_event_sched_switch \
             __traceiter_sched_switch | __schedule schedule",
            "__traceiter_sched_waking | try_to_wake_up hrtimer_interrupt \
             sysvec_apic_timer_interrupt asm_sysvec_apic_timer_interrupt default_idle",
            "| 0xffffffff81000000",
            "|",
        ] {
            let (cut, kept) = stack.split_once('|').unwrap();
            let names: Vec<_> = cut.split_whitespace().chain(kept.split_whitespace()).collect();
            assert_eq!(super::trim(&names).join(" "), kept.trim());
        }
    }
}
