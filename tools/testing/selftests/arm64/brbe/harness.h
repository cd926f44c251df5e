/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BRBE_HARNESS_H
#define BRBE_HARNESS_H

#include "util.h"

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

/* Runs the file's array, tests[]. */
#define TEST_MAIN \
	int main(int argc, char **argv) { exit(run_tests(tests, ARRAY_SIZE(tests), argc, argv)); }

#endif
