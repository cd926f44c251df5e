// SPDX-License-Identifier: GPL-2.0
/* Runs each test in a process of its own, and prints the results as TAP. */
#include <fnmatch.h>
#include <sys/wait.h>

#include "harness.h"
#include "kselftest.h"
#include "machine.h"
#include "walk.h"

static void run_test(const struct test *test)
{
	int status, code;
	pid_t pid;

	if (!machine.pmu.records && !test->without_brbe) {
		ksft_test_result_code(KSFT_SKIP, test->name, "no PMU has a branch record buffer");
		return;
	}

	pid = must(fork());
	if (!pid) {
		pin_to(machine.cpus[0]);
		test->run(test->arg);
		exit(KSFT_PASS);
	}
	must(waitpid(pid, &status, 0));
	restore_settings();

	if (WIFSIGNALED(status))
		note("killed by signal %d", WTERMSIG(status));
	code = WIFEXITED(status) ? WEXITSTATUS(status) : KSFT_FAIL;
	if (code == KSFT_SKIP)
		ksft_test_result_code(code, test->name, "%s", skip_reason());
	else
		ksft_test_result(code == KSFT_PASS, "%s\n", test->name);
}

static bool selected(const struct test *test, int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (!fnmatch(argv[i], test->name, 0))
			return true;
	return argc == 1;
}

/* The arguments, if any, are shell patterns that name the tests to run. */
int run_tests(const struct test *tests, size_t nr, int argc, char **argv)
{
	unsigned int plan = 0;

	ksft_print_header();
	for (size_t i = 0; i < nr; i++)
		plan += selected(&tests[i], argc, argv);
	if (!plan) {
		for (size_t i = 0; i < nr; i++)
			note("%s", tests[i].name);
		ksft_exit_fail_msg("the arguments match none of the tests above\n");
	}
	ksft_set_plan(plan);

	share_with_tests();
	machine_probe();
	walks_map();

	for (size_t i = 0; i < nr; i++)
		if (selected(&tests[i], argc, argv))
			run_test(&tests[i]);

	ksft_print_cnts();
	if (ksft_get_fail_cnt())
		return KSFT_FAIL;
	return ksft_get_pass_cnt() ? KSFT_PASS : KSFT_SKIP;
}
