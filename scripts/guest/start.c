// SPDX-License-Identifier: GPL-2.0
/*
 * Linked into the machine's perf in place of execvp(), to start the program with its own
 * environment and streams. A program in between would be in the profile.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int __wrap_execvp(const char *name, char *const argv[])
{
	const char *path = getenv("PROGRAM");
	char **kept = environ;
	int argc = 0;
	sigset_t none;

	while (argv[argc])
		argc++;
	if (argc != atoi(getenv("ARGC"))) {
		dprintf(STDERR_FILENO, "perf took \"%s\" for its command, not for an option's value\n",
			name);
		errno = EINVAL;
		return -1;
	}

	/* Each of the program's variables has a + before it, which hides it from perf. */
	for (char **variable = environ; *variable; variable++)
		if (**variable == '+')
			*kept++ = *variable + 1;
	*kept = NULL;

	dup2(3, STDOUT_FILENO);
	dup2(4, STDERR_FILENO);
	closefrom(3);

	/* Undo what perf did to them, before the user's signals can come. */
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);

	/* Tell the agent which process group the user's signals are for. */
	setpgid(0, 0);
	kill(1, SIGUSR1);
	return execv(path, argv);
}
