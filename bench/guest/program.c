// SPDX-License-Identifier: GPL-2.0
/* The cost of all that the machine does while a command from this folder runs. */
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "workload.h"

void measure_program(char **args)
{
	struct cost start, end;
	struct rusage usage;
	int error, status;
	pid_t child;

	/* Even to look for a file in the real root is to wait for the host. */
	must(chroot("."));

	start = meter_read();
	profile_begin();
	error = posix_spawn(&child, args[0], NULL, NULL, args, environ);
	if (error)
		errx(1, "cannot run %s: %s", args[0], strerror(error));
	must(wait4(child, &status, 0, &usage));
	profile_end();
	end = meter_read();

	if (status)
		errx(1, "%s failed", args[0]);
	/* The clock runs on in an idle machine. To exit is the one switch allowed. */
	if (usage.ru_nvcsw > 1)
		errx(1, "%s slept, so its time is not a count of instructions", args[0]);
	report(cost_minus(end, start), 1, 0);
}
