/*
 * tool.c - runs another program with posix_spawnp(), and captures its standard output and error
 * together in a memfd.
 */
#include "support/tool.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux/sys/fd.h"

static char output[1 << 16];

int try_words(const char *const *words)
{
	CLEANUP(fd_drop) int printed = memfd_create("output", MFD_CLOEXEC);
	posix_spawn_file_actions_t actions;
	ssize_t got;
	int status;
	pid_t pid;

	REQUIRE(words[0], "no command");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, printed, 1);
	posix_spawn_file_actions_adddup2(&actions, printed, 2);
	status = posix_spawnp(&pid, words[0], &actions, NULL, (char *const *)words, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (status != 0) {
		snprintf(output, sizeof(output), "cannot run %s: %s\n", words[0], strerror(status));
		return TOOL_NOT_STARTED;
	}
	MUST(waitpid(pid, &status, 0));
	MUST(got = pread(printed, output, sizeof(output) - 1, 0));
	output[got] = 0;
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int run_words(const char *const *words)
{
	int status = try_words(words);

	REQUIRE(status != TOOL_NOT_STARTED, "%s", output);
	return status;
}

int run_tool(const char *format, ...)
{
	const char *words[64] = { 0 };
	char line[1024], *rest = line;
	size_t count = 0;
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	for (const char *word; count + 1 < ARRAY_LEN(words) && (word = strsep(&rest, " "));)
		if (word[0])
			words[count++] = word;
	return run_words(words);
}

const char *tool_output(void)
{
	return output;
}
