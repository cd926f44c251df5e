# SPDX-License-Identifier: GPL-2.0
"""Ways to break the driver, each with the selftests that must then fail.

In a mutation's new text, MUTANT is a C expression that is true when that mutation is chosen, and
OLD stands for the text that it replaces.
"""
from dataclasses import dataclass

DRIVER = "drivers/perf/arm_brbe.c"
PROBE = "drivers/perf/arm_brbe_probe.c"
FILTER = "drivers/perf/arm_brbe_filter.c"
HISTORY = "drivers/perf/arm_brbe_history.h"
STACK = "drivers/perf/arm_brbe_stack.c"
SNAPSHOT = "drivers/perf/arm_brbe_snapshot.c"
SIGNAL = "arch/arm64/kernel/signal.c"
LATE_INTERRUPT = "brbe-irq-delay=40"


@dataclass(frozen=True)
class Mutation:
    name: str
    path: str
    old: str
    new: str
    program: str
    tests: str
    cpu: str = ""
    mode: str = "vhe"


MUTATIONS = (
    # One or more for each reason to drop history
    Mutation("kernel history is joined across a switch", HISTORY,
             "\tfilter = brbe_filter_user_part(filter);\n", "if (!MUTANT) OLD",
             "brbe_gaps", "switch_of_kernel_event_beside_user_event"),
    Mutation("records are kept across the event's own freeze", DRIVER,
             "\tif (brbe_must_restart(cpu))\n",
             "if (MUTANT && cpu->sampled) cpu->frozen = false;\nOLD",
             "brbe_gaps", "overflow_own", LATE_INTERRUPT),
    Mutation("records are kept across another event's freeze", DRIVER,
             "\tif (brbe_must_restart(cpu))\n",
             "if (MUTANT && !cpu->sampled && brbe_must_restart(cpu))"
             " write_sysreg_s(brbe_filter_brbfcr(cpu->filter), SYS_BRBFCR_EL1); else OLD",
             "brbe_gaps", "overflow_other", LATE_INTERRUPT),
    Mutation("a frozen buffer is saved as history", DRIVER,
             "\t\tif (!cpu->frozen) {\n", "if (MUTANT || !cpu->frozen) {\n",
             "brbe_gaps", "overflow_before_switch", "brbe-irq-delay=5000"),
    Mutation("kernel records are joined across a pause", DRIVER,
             "\t\tunbroken = brbe_filter_user_part(unbroken);\n", "if (!MUTANT) OLD",
             "brbe_gaps", "pause_of_kernel_event"),
    Mutation("history is joined to a buffer that wrapped", STACK,
             "history && brbe_follows_history(snapshot)",
             "((MUTANT && history && snapshot->nr == BRBE_MAX_RECORDS) || (OLD))",
             "brbe_gaps", "wrap_by_user_branches wrap_by_kernel_branches"),
    Mutation("history is joined to a buffer that emptied itself", STACK,
             "history && brbe_follows_history(snapshot)",
             "((MUTANT && history && snapshot->nr < BRBE_MAX_RECORDS) || (OLD))",
             "brbe_gaps", "hardware_empties_buffer", "brbe-self-empty=300"),
    Mutation("records are kept while the event is off", DRIVER,
             "\t\tcpu->filter = filter;\n\t\tbrbe_buffer_start_empty(cpu);\n",
             "cpu->filter = filter; if (MUTANT && !cpu->history_filter)"
             " { cpu->frozen = false; brbe_buffer_start(cpu); }"
             " else brbe_buffer_start_empty(cpu);\n",
             "brbe_gaps", "disabled rotation"),
    Mutation("history is kept across a slice with no callback", DRIVER,
             "task_ctx->switches == switches", "(MUTANT || OLD)",
             "brbe_gaps", "disabled_for_whole_slices bound_to_one_cpu"),
    Mutation("history is kept while nothing is recorded", DRIVER,
             "unrecorded. */\n", "OLD if (!MUTANT)\n",
             "brbe_gaps", "disabled_while_asleep_beside_hv_event", mode="nvhe"),
    Mutation("records of a narrower filter are kept", DRIVER,
             "!brbe_filter_covers(unbroken, filter)", "!MUTANT && OLD",
             "brbe_gaps", "disabled_beside_narrower_filter disabled_beside_kernel_event"),
    Mutation("history of a narrower filter is joined", DRIVER,
             "brbe_seam(cpu->history_filter,",
             "brbe_seam(MUTANT ? cpu->filter : cpu->history_filter,",
             "brbe_gaps", "bound_beside_narrower_filter"),
    Mutation("records outlive exec", "arch/arm64/kernel/process.c",
             "\tbrbe_user_pc_moved();\n", "if (!MUTANT) OLD",
             "brbe_gaps", "exec exec_cpu_wide"),
    Mutation("records outlive signal delivery", SIGNAL,
             "\trseq_signal_deliver(ksig, regs);\n", "OLD if (!MUTANT)\n",
             "brbe_gaps", "signals signals_cpu_wide"),
    Mutation("records outlive sigreturn", SIGNAL,
             "\tbrbe_user_pc_moved();\n\n\tif (restore_sigframe(", "if (!MUTANT) OLD",
             "brbe_gaps", "signals signals_cpu_wide"),
    Mutation("records are kept when a CPU loses its state", DRIVER,
             "\tif (cpu->filter)\n\t\tbrbe_buffer_start_empty(cpu);\n",
             "if (MUTANT && cpu->filter) { cpu->frozen = false; brbe_buffer_start(cpu); } else OLD",
             "brbe_power", "deep_idle_cpu_wide_both_levels suspend_cpu_wide_both_levels",
             "brbe-lose-state=on"),
    Mutation("kernel records are joined across a snapshot", SNAPSHOT,
             "\t\t\tbrbe_mark_gap();\n", "if (!MUTANT) OLD",
             "brbe_snapshot", "no_hidden_gap"),
    Mutation("kernel records are joined across a kprobe", SNAPSHOT,
             "(brbe_held, false);\n", "OLD if (!MUTANT)\n",
             "brbe_snapshot", "no_hidden_gap_at_kprobe"),

    # The rest of the contract
    Mutation("no history is kept", PROBE,
             "\t\tevent->attach_state |= PERF_ATTACH_TASK_DATA;\n", "if (!MUTANT) OLD",
             "brbe_history", "switch_every_8_branches switch_every_8_branches_threads migration"),
    Mutation("a switch leaves the last task's records", DRIVER,
             "\tif (sched_in) {\n", "if (MUTANT) return;\nOLD",
             "brbe_isolation", "cpu_wide cpu_wide_counting_kernel 32_bit_task_cpu_wide"),
    Mutation("every event sees the kernel", STACK,
             "\tif (filter & BRBE_KERNEL)\n\t\tmap |=",
             "if (MUTANT || filter & BRBE_KERNEL) map |=",
             "brbe_isolation", "unprivileged_beside_root paranoid_lowered"),
    Mutation("a kernel event sees where a system call came from", STACK,
             "(s64)record->source >= 0", "!MUTANT && OLD",
             "brbe_fields", "kernel_only_half_records_beside_user"),
    Mutation("the filter is left to the hardware", STACK,
             "brbe_branch_map(query->filter)",
             "brbe_branch_map(query->filter | (MUTANT ? BRBE_BRANCHES : 0))",
             "brbe_filters", "call_user_beside_any cond_user_beside_any every_filter_at_once"),
    Mutation("cycles sit on the cycle counter", "drivers/perf/arm_pmuv3.c",
             "!(hwc->flags & ARMPMU_EVT_FREEZE) &&",
             "(MUTANT || !(hwc->flags & ARMPMU_EVT_FREEZE)) &&",
             "brbe_filters", "cycles_overflow_freezes"),
    Mutation("cycle counts are not decoded", STACK,
             "count <= BRBE_COUNT_EXACT_MAX", "OLD || (MUTANT && !(info & BRBINFx_EL1_CCU))",
             "brbe_fields", "cycles_1000 cycles_20000 cycles_100000_saturate"),
    Mutation("filtered records take their cycles with them", STACK,
             "\t\t\tb->cycles += brbe_cycles(record->info);\n", "if (!MUTANT) OLD",
             "brbe_fields", "cycles_of_filtered_records"),
    Mutation("types are always saved", STACK,
             "sample_type & PERF_SAMPLE_BRANCH_TYPE_SAVE", "MUTANT || OLD",
             "brbe_fields", "plain_after_typed priv"),
    Mutation("call_stack is accepted", FILTER,
             "(sample_type & ~BRBE_SAMPLE_SUPPORTED)", "(!MUTANT && OLD)",
             "brbe_open", "refuses_call_stack_with_any refuses_in_tx"),
)
