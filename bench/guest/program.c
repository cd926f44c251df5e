// SPDX-License-Identifier: GPL-2.0
/* The cost of all that the machine does while a command from this folder runs. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "workload.h"

void measure_program(char **args)
{
	posix_spawn_file_actions_t quiet;
	posix_spawnattr_t above_us;
	struct cost start, end;
	int error, status;
	pid_t child;

	posix_spawn_file_actions_init(&quiet);
	posix_spawn_file_actions_adddup2(&quiet, must(open("/dev/null", O_WRONLY)), STDOUT_FILENO);

	/* Even to look for a file in the real root is to wait for the host. */
	must(chroot("."));

	/* We run again only when the command, and whatever serves it, cannot. */
	run_first_in_first_out();
	posix_spawnattr_init(&above_us);
	posix_spawnattr_setflags(&above_us, POSIX_SPAWN_SETSCHEDPARAM);
	posix_spawnattr_setschedparam(&above_us, &(struct sched_param){ .sched_priority = 2 });

	start = meter_read();
	profile_begin();
	error = posix_spawn(&child, args[0], &quiet, &above_us, args, environ);
	profile_end();
	end = meter_read();

	if (error)
		errx(1, "cannot run %s: %s", args[0], strerror(error));
	/* The clock runs on in an idle machine. */
	if (!must(waitpid(child, &status, WNOHANG)))
		errx(1, "%s slept, so its time is not a count of instructions", args[0]);
	if (status)
		errx(1, "%s failed", args[0]);
	report(cost_minus(end, start), 1, 0);
}
