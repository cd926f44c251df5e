// SPDX-License-Identifier: GPL-2.0
/* The cost of all that the machine does while a command runs. */
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

void measure_program(char **args)
{
	struct cost start = meter_read();
	int error, status;
	pid_t child;

	profile_begin();
	error = posix_spawnp(&child, args[0], NULL, NULL, args, environ);
	if (error)
		errx(1, "cannot run %s: %s", args[0], strerror(error));
	must(waitpid(child, &status, 0));
	profile_end();

	if (status)
		errx(1, "%s failed", args[0]);
	report(cost_minus(meter_read(), start), 1, 0);
}
