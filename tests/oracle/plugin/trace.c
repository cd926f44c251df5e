// SPDX-License-Identifier: GPL-2.0
/*
 * Works out each branch, exception entry and exception return from the blocks
 * of code that QEMU runs. It uses the opcodes, the PC and the exception
 * registers. It uses nothing of BRBE, and of the PMU only whether it is on.
 *
 * A branch always ends a block, and its target shows when the CPU starts its
 * next one. Under -icount one thread runs all CPUs, so nothing here is locked,
 * and a cycle is one instruction.
 */
#include "trace.h"

#define PSTATE_I	0x80
#define PSTATE_AARCH32	0x10
#define HCR_VM		1
#define HCR_E2H		0x400000000
#define MSR_PMCR	0xd51b9c00
#define PMCR_E		1
#define VECTOR_SIZE	0x80
#define VECTORS_SIZE	0x800
#define PAGE_SIZE	0x1000

enum ending {
	ENDS_PLAIN,
	ENDS_DIRECT,
	ENDS_CONDITIONAL,
	ENDS_INDIRECT,
	ENDS_FIRMWARE,		/* QEMU may answer it by resetting the CPU */
};

/* QEMU shares a block between mappings of a page, so it has no one address. */
struct block {
	unsigned int length;	/* in instructions */
	enum ending ending;
	enum kind kind;
	__s32 offset;		/* of a direct branch's target */
	__u16 in_page;		/* the low bits of its address */
	bool writes_pmcr;	/* which ends a block */
	bool writes_pstate;	/* the level or the interrupt mask; so does that */
	bool notable;		/* it does either, or could be a vector */
};

/* A point in one CPU's time, and the next step of the log. */
struct instant {
	unsigned int cpu;
	__u32 begun;
	__u32 step;
};

/* The interrupts of a CPU or a vCPU. */
struct line {
	struct instant unmasked;	/* when the PMU could last have interrupted */
	struct instant irq_unmasked;	/* @unmasked at the last interrupt */
	__u32 irq;			/* the step of that interrupt */
};

struct cpu {
	unsigned int index;
	__u64 *progress;	/* instructions that @block has begun */
	const struct block *block;
	__u64 pc;		/* of @block */
	__u64 pstate;		/* of @block, without the condition flags */
	__u64 elr_el2;		/* if @block ends in an exception return */
	enum level level;
	__u32 begun;		/* instructions */
	__u32 faulted;		/* those of them that may not count as a cycle */
	bool skimming;		/* in the kernel, with nothing to log until a notable block */
	bool pmu_off;
	__u32 pmcr_written;	/* @begun at that time */
	struct line line;
};

static const char * const reg_names[NR_REGS] = {
	"x0", "x1", "x2", "pc", "cpsr", "HCR_EL2", "VBAR", "VBAR_EL2",
	"ELR_EL1", "ELR_EL2", "SPSR_EL1", "SPSR_EL2", "ESR_EL1", "ESR_EL2", "PMCR_EL0",
};

static struct qemu_plugin_register *regs[NR_REGS];
static struct qemu_plugin_scoreboard *progress;
static GByteArray *reg_value;
static struct cpu cpus[MAX_CPUS];
static struct line guest_line;	/* only one vCPU ever takes interrupts */
static __u32 irq_delay;
static bool tracing;
static bool kernel_wanted;	/* its branches are logged */

__u64 read_reg(enum reg reg)
{
	reg_value->len = 0;
	if (qemu_plugin_read_register(regs[reg], reg_value) == sizeof(__u32))
		return GUINT32_FROM_LE(*(__u32 *)reg_value->data);
	return GUINT64_FROM_LE(*(__u64 *)reg_value->data);
}

__u32 read_opcode(const struct qemu_plugin_insn *insn)
{
	__u32 opcode = 0;

	qemu_plugin_insn_data(insn, &opcode, sizeof(opcode));
	return GUINT32_FROM_LE(opcode);
}

static __s32 branch_offset(__u32 opcode, int low_bit, int bits)
{
	return ((__s32)(opcode << (32 - low_bit - bits)) >> (32 - bits)) * 4;
}

static struct block decode(__u32 opcode)
{
	/* By bits 23:21, which the forms with pointer authentication share. */
	static const enum kind by_register[] = { KIND_BR, KIND_BLR, KIND_RET, 0, KIND_ERET };
	enum kind b_or_bl = opcode >> 31 ? KIND_BL : KIND_B;
	unsigned int opc = opcode >> 21 & 7;

	if ((opcode & 0x7c000000) == 0x14000000)
		return (struct block){ 0, ENDS_DIRECT, b_or_bl, branch_offset(opcode, 0, 26) };
	if ((opcode & 0xff000000) == 0x54000000 ||	/* B.cond, BC.cond */
	    (opcode & 0x7e000000) == 0x34000000)	/* CBZ, CBNZ */
		return (struct block){ 0, ENDS_CONDITIONAL, KIND_COND,
				       branch_offset(opcode, 5, 19) };
	if ((opcode & 0x7e000000) == 0x36000000)	/* TBZ, TBNZ */
		return (struct block){ 0, ENDS_CONDITIONAL, KIND_COND,
				       branch_offset(opcode, 5, 14) };
	if ((opcode & 0xfe1f0000) == 0xd61f0000 && opc != 3 && opc <= 4)
		return (struct block){ 0, ENDS_INDIRECT, by_register[opc] };
	if ((opcode & 0xfffff0ff) == 0xd50330df)
		return (struct block){ 0, ENDS_DIRECT, KIND_ISB, 4 };
	if ((opcode & 0xffe0001e) == 0xd4000002)	/* HVC, SMC */
		return (struct block){ 0, ENDS_FIRMWARE };
	return (struct block){ .ending = ENDS_PLAIN, .writes_pmcr = (opcode & ~31) == MSR_PMCR };
}

static bool writes_pstate(__u32 opcode)
{
	return (opcode & 0xfffff0df) == 0xd50340df ||	/* MSR DAIFSet, DAIFClr */
	       (opcode & ~31) == 0xd51b4220 ||		/* MSR DAIF */
	       decode(opcode).kind == KIND_ERET || decode(opcode).ending == ENDS_FIRMWARE;
}

/* Data processing, less the group that has pointer authentication. */
static bool cannot_fault(__u32 opcode)
{
	return (opcode & 0x1c000000) == 0x10000000 || opcode == 0xd503201f ||
	       ((opcode & 0x0e000000) == 0x0a000000 && (opcode & 0x5fe00000) != 0x5ac00000);
}

static enum kind synchronous_kind(__u64 esr)
{
	switch (esr >> 26 & 0x3f) {
	case 0x11 ... 0x13:
	case 0x15 ... 0x17:
		return KIND_CALL;
	case 0x30 ... 0x33:
	case 0x38:
	case 0x3c:
		return KIND_INST_DEBUG;
	case 0x34 ... 0x35:
		return KIND_DATA_DEBUG;
	case 0x22:
	case 0x26:
		return KIND_ALIGNMENT;
	case 0x0d:
	case 0x20 ... 0x21:
		return KIND_INST_FAULT;
	case 0x1c:
	case 0x24 ... 0x25:
		return KIND_DATA_FAULT;
	default:
		return KIND_TRAP;
	}
}

static enum kind exception_kind(__u64 vector, unsigned int el)
{
	switch (vector / VECTOR_SIZE % 4) {
	case 0:
		return synchronous_kind(read_reg(REG_ESR + el - 1));
	case 3:
		return KIND_SERROR;
	default:
		return KIND_IRQ;
	}
}

static unsigned int el_of(__u64 pstate)
{
	return pstate >> 2 & 3;
}

static enum level level_of(__u64 pstate)
{
	__u64 hcr = read_reg(REG_HCR);

	if (pstate & PSTATE_AARCH32)
		die("cannot follow AArch32 code");
	if (el_of(pstate) == 2)
		return hcr & HCR_E2H ? LEVEL_KERNEL : LEVEL_HYP;
	return (hcr & HCR_VM ? LEVEL_GUEST : 0) | (el_of(pstate) ? LEVEL_KERNEL : LEVEL_USER);
}

bool trace_in_guest(void)
{
	return level_of(read_reg(REG_PSTATE)) & LEVEL_GUEST;
}

static __u32 add_step(struct cpu *cpu, enum kind kind, __u64 from, __u64 to,
		      enum level to_level)
{
	struct step step = {
		.from = from,
		.to = to,
		.least = cpu->begun - cpu->faulted,
		.most = cpu->begun,
		.cpu = cpu->index,
		.kind = kind,
		.from_level = cpu->level,
		.to_level = to_level,
		.optional = kind == KIND_ISB || (kind == KIND_COND && to == from + 4),
	};

	cpu->level = to_level;
	return log_append(&step);
}

/*
 * The CPU left its block for @next, in @pstate. Whatever the last instruction
 * cannot explain is fatal, so the log itself has no hidden gap.
 */
static __always_inline void leave_block(struct cpu *cpu, __u64 next, __u64 pstate)
{
	const struct block *block = cpu->block;
	__u64 last = cpu->pc + 4 * (*cpu->progress - 1);

	cpu->begun += *cpu->progress;

	switch (*cpu->progress == block->length ? block->ending : ENDS_PLAIN) {
	case ENDS_FIRMWARE:
		cpu->level = level_of(pstate);
		return;
	case ENDS_PLAIN:
		if (next == last + 4)
			return;
		if (next != last)
			break;
		cpu->faulted++;
		return;
	case ENDS_CONDITIONAL:
		if (next == last + 4 && block->offset != 4)
			return;
		G_GNUC_FALLTHROUGH;
	case ENDS_DIRECT:
		if (next != last + block->offset)
			break;
		G_GNUC_FALLTHROUGH;
	case ENDS_INDIRECT:
		if (block->kind == KIND_ERET)
			add_step(cpu, KIND_ERET, last, next, level_of(pstate));
		else if (kernel_wanted || (cpu->level & ~LEVEL_GUEST) == LEVEL_USER)
			add_step(cpu, block->kind, last, next, cpu->level);
		return;
	}
	die("lost track of CPU %u, which went from %#llx to %#llx", cpu->index, last, next);
}

/* KVM may resume a guest at the very vector at which it was interrupted. */
static bool took_exception(const struct cpu *cpu, __u64 pc, __u64 pstate)
{
	return pc % VECTOR_SIZE == 0 && el_of(pstate) &&
	       pc - read_reg(REG_VBAR + el_of(pstate) - 1) < VECTORS_SIZE &&
	       !(cpu->block && cpu->block->kind == KIND_ERET && el_of(cpu->pstate) == 2 &&
		 pc == cpu->elr_el2);
}

static void enter_exception(struct cpu *cpu, __u64 vector, __u64 pstate)
{
	unsigned int el = el_of(pstate);
	enum kind kind = exception_kind(vector, el);
	__u64 elr = read_reg(REG_ELR + el - 1);
	__u64 spsr = read_reg(REG_SPSR + el - 1);
	struct line *line;
	__u32 step;

	/* The host's interrupt may come before the first instruction of a guest's vector. */
	if (el_of(spsr) < el && took_exception(cpu, elr, spsr))
		enter_exception(cpu, elr, spsr);
	else if (cpu->block)
		leave_block(cpu, elr, spsr);
	cpu->level = level_of(spsr);
	step = add_step(cpu, kind, elr, vector, level_of(pstate));

	if (kind == KIND_IRQ) {
		line = cpu->level & LEVEL_GUEST ? &guest_line : &cpu->line;
		line->irq = step;
		line->irq_unmasked = line->unmasked;
	}
}

/*
 * To read a register takes longer than to run a block. Unless @next could be a
 * vector, its place in the page tells which way the last instruction went.
 */
static __u64 next_pc(const struct cpu *cpu, const struct block *next)
{
	const struct block *block = cpu->block;

	if (block && block->ending <= ENDS_CONDITIONAL && next->in_page % VECTOR_SIZE) {
		__u64 last = cpu->pc + 4 * (*cpu->progress - 1);
		bool falls = (last + 4) % PAGE_SIZE == next->in_page;
		bool jumps = (last + block->offset) % PAGE_SIZE == next->in_page;

		if (falls != jumps)
			return last + (falls ? 4 : block->offset);
	}
	return read_reg(REG_PC);
}

/*
 * A PMU that is off holds its interrupt back, even a pseudo-NMI. A guest cannot
 * mask the host's interrupts, and masks its own while its PMU is off.
 */
static void note_unmasked(struct cpu *cpu)
{
	struct instant now = { cpu->index, cpu->begun, nr_steps };
	bool unmasked = !(cpu->pstate & PSTATE_I);
	bool guest = cpu->level & LEVEL_GUEST;

	if (guest && unmasked)
		guest_line.unmasked = now;
	if ((guest || (unmasked && cpu->level != LEVEL_HYP)) && !cpu->pmu_off &&
	    cpu->begun - cpu->pmcr_written >= irq_delay)
		cpu->line.unmasked = now;
}

static __attribute__((noinline)) void follow_block(struct cpu *cpu, const struct block *block)
{
	__u64 pc, pstate = cpu->pstate;

	pc = next_pc(cpu, block);
	if (!cpu->block || cpu->block->writes_pstate || pc % VECTOR_SIZE == 0)
		pstate = read_reg(REG_PSTATE);

	if (took_exception(cpu, pc, pstate))
		enter_exception(cpu, pc, pstate);
	else if (cpu->block)
		leave_block(cpu, pc, pstate);
	else
		cpu->level = level_of(pstate);

	if (cpu->block && cpu->block->writes_pmcr) {
		cpu->pmu_off = !(read_reg(REG_PMCR) & PMCR_E);
		cpu->pmcr_written = cpu->begun;
	}
	if (block->kind == KIND_ERET)
		cpu->elr_el2 = read_reg(REG_ELR + 1);

	cpu->block = block;
	cpu->pc = pc;
	cpu->pstate = pstate;
	cpu->skimming = !kernel_wanted && cpu->level == LEVEL_KERNEL && pstate & PSTATE_I &&
			!block->writes_pstate && !block->writes_pmcr;
	note_unmasked(cpu);
}

/* Most blocks are the overflow handler's, and need only be counted. */
static void enter_block(unsigned int index, void *data)
{
	const struct block *block = data;
	struct cpu *cpu = &cpus[index];

	if (!tracing)
		return;

	if (cpu->skimming) {
		cpu->begun += *cpu->progress;
		if (!block->notable)
			return;
		cpu->block = NULL;
	}
	follow_block(cpu, block);
}

void trace_instrument(struct qemu_plugin_tb *tb)
{
	qemu_plugin_u64 begun = qemu_plugin_scoreboard_u64(progress);
	size_t length = qemu_plugin_tb_n_insns(tb);
	__u32 last = read_opcode(qemu_plugin_tb_get_insn(tb, length - 1));
	struct block *block = g_new(struct block, 1);

	*block = decode(last);
	block->length = length;
	block->in_page = qemu_plugin_tb_vaddr(tb) % PAGE_SIZE;
	block->writes_pstate = writes_pstate(last);
	block->notable = block->writes_pstate || block->writes_pmcr ||
			 block->in_page % VECTOR_SIZE == 0;
	qemu_plugin_register_vcpu_tb_exec_cb(tb, enter_block, QEMU_PLUGIN_CB_R_REGS, block);

	/* A fault or an access to a device leaves a block early. */
	for (size_t i = 0; i < length; i++) {
		struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, i);
		enum qemu_plugin_op store = QEMU_PLUGIN_INLINE_STORE_U64;

		if (i < length - 1 && cannot_fault(read_opcode(insn)))
			continue;
		qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(insn, store, begun, i + 1);
	}
}

void trace_start(void)
{
	for (int i = 0; i < qemu_plugin_num_vcpus(); i++)
		cpus[i] = (struct cpu){
			.index = i,
			.progress = qemu_plugin_scoreboard_find(progress, i),
		};
	guest_line = (struct line){};
	log_begin();
	kernel_wanted = false;
	tracing = true;
}

/* Nearly all branches are the kernel's, so they are logged only for an event that wants them. */
void trace_kernel(void)
{
	kernel_wanted = true;
}

void trace_stop(void)
{
	tracing = false;
}

void trace_switch(unsigned int index, __u64 task_struct)
{
	if (tracing)
		add_step(&cpus[index], KIND_SWITCH, 0, 0, cpus[index].level);
	log_switch(index, trace_in_guest(), task_struct);
}

/* Could an overflow before the step @at have waited until @unmasked for its interrupt? */
static bool too_recent(__u32 at, const struct instant *unmasked)
{
	return at >= unmasked->step ||
	       (steps[at].cpu == unmasked->cpu && steps[at].most + irq_delay > unmasked->begun);
}

/* A sample that is written @in_guest or by the host, seen in the log @of_guest or of the host. */
struct moment trace_moment(unsigned int index, bool in_guest, bool of_guest)
{
	const struct line *line = in_guest ? &guest_line : &cpus[index].line;
	struct moment moment = log_moment(index, of_guest, line->irq);

	if (!tracing)
		die("the kernel wrote a sample outside a round");
	moment.window = moment.irq;
	for (__u32 at = in_guest == of_guest ? moment.irq : moment.newest[CHAIN_CPU];
	     at && too_recent(at, &line->irq_unmasked); at = steps[at].older[CHAIN_CPU])
		moment.window = at;
	return moment;
}

void trace_init_cpu(qemu_plugin_id_t id, unsigned int index)
{
	g_autoptr(GArray) list = qemu_plugin_get_registers();
	qemu_plugin_reg_descriptor *all = (void *)list->data;

	/* Handles are numbered for each CPU, alike as long as the CPUs are. */
	for (int reg = 0; reg < NR_REGS; reg++) {
		unsigned int i = 0;

		while (i < list->len && strcmp(all[i].name, reg_names[reg]))
			i++;
		if (i == list->len)
			die("CPU %u has no register %s", index, reg_names[reg]);
		if (regs[reg] && regs[reg] != all[i].handle)
			die("CPU %u numbers its registers unlike the others", index);
		regs[reg] = all[i].handle;
	}
}

void trace_init(__u32 pmu_irq_delay)
{
	irq_delay = pmu_irq_delay;
	progress = qemu_plugin_scoreboard_new(sizeof(__u64));
	reg_value = g_byte_array_new();
}
