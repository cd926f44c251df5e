/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BRBE_HARNESS_H
#define BRBE_HARNESS_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <linux/compiler.h>
#include <linux/kernel.h>

/**
 * struct test - one line of TAP output
 * @name: also selects the test on the command line
 * @run: passes by returning; runs in a process of its own
 * @arg: handed to @run
 * @without_brbe: the test means something on a machine that has no BRBE
 */
struct test {
	const char *name;
	void (*run)(uint64_t arg);
	uint64_t arg;
	bool without_brbe;
};

int run_tests(const struct test *tests, size_t nr, int argc, char **argv);

void note(const char *fmt, ...) __printf(1, 2);
void __noreturn fail(const char *fmt, ...) __printf(1, 2);
void __noreturn skip(const char *fmt, ...) __printf(1, 2);

#define expect(cond, ...) do { if (!(cond)) fail(__VA_ARGS__); } while (0)

/* The result of a call that returns a negative number and sets errno on error */
#define must(call) must_succeed((call), #call)
long must_succeed(long result, const char *call);

bool read_text(const char *path, char *text, size_t size);
long read_number(const char *path);
bool write_text(const char *path, const char *text);
void change_setting(const char *path, const char *value);

void need_root(void);
uint64_t now_ns(void);

#endif
