// SPDX-License-Identifier: GPL-2.0
/*
 * brtypes [LAPS [exceptions]]
 *
 * Takes each type of arm64 branch, or of exception, from a symbol of its own.
 * So the source of a branch record says what its type must be.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>
#include <linux/compiler.h>
#include <linux/stringify.h>
#include "../tests.h"

#ifdef __aarch64__

void brtypes_branches(void);
void brtypes_exceptions(void *page, size_t size, int advice);

asm(".pushsection .text\n"
"	.macro	part name, code:vararg\n"
"	.type	brtypes_\\name, %function\n"
"brtypes_\\name:\n"
"	.irp	instruction, \\code\n"
"	\\instruction\n"
"	.endr\n"
"	.size	brtypes_\\name, . - brtypes_\\name\n"
"	.endm\n"

"	.macro	slow_code\n"
"	.rept	256\n"
"	mul	x0, x0, x0\n"
"	.endr\n"
"	.endm\n"

"	.balign	4\n"
"	part	branches,	\"mov x9, x30\"\n"
"	part	slow,		slow_code, \"b brtypes_UNCOND\", nop\n"
"	part	UNCOND,		\"b brtypes_COND\", nop\n"
"	part	COND,		\"cbz xzr, brtypes_IND\", nop\n"
"	part	IND,		\"adr x16, brtypes_CALL\", \"br x16\", nop\n"
/* Hint 34 is BTI C. */
"	part	CALL,		\"hint 34\", \"bl brtypes_RET\"\n"
"	part	IND_CALL,	\"adr x16, brtypes_RET\", \"blr x16\"\n"
"	part	leave,		\"mov x30, x9\", ret\n"
"	part	RET,		\"hint 34\", ret\n"

"	part	exceptions,	\"mov x9, x0\", \"mov x8, " __stringify(__NR_madvise) "\"\n"
/* The source of an exception is its return address, which for SVC is the next instruction. */
"	part	SYSCALL,	\"svc 0\", nop\n"
"	part	FAULT_DATA,	\"ldr x0, [x9]\"\n"
"	part	trap,		\"mrs x0, ID_AA64ISAR0_EL1\"\n"
"	part	ARM64_DEBUG_INST, \"brk 0\"\n"
"	part	end,		ret\n"
".popsection");

static void skip_breakpoint(int sig __maybe_unused, siginfo_t *info __maybe_unused, void *context)
{
	((ucontext_t *)context)->uc_mcontext.pc += 4;
}

static int brtypes(int argc, const char **argv)
{
	struct sigaction action = { .sa_sigaction = skip_breakpoint, .sa_flags = SA_SIGINFO };
	int laps = argc > 0 ? atoi(argv[0]) : 10000;
	size_t size = getpagesize();
	void *page = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED || sigaction(SIGTRAP, &action, NULL))
		return 1;

	while (laps-- > 0) {
		if (argc > 1)
			brtypes_exceptions(page, size, MADV_DONTNEED);
		else
			brtypes_branches();
	}
	return 0;
}

#else

static int brtypes(int argc __maybe_unused, const char **argv __maybe_unused)
{
	return 0;
}

#endif

DEFINE_WORKLOAD(brtypes);
