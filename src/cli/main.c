/*
 * main.c - sets the process up (standard streams, malloc), finds the command that the arguments
 * name, runs it, and exits with the code for its result.
 */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/help.h"
#include "cli/json.h"
#include "cli/report.h"

/* Remove and return the first argument that is not a flag. NULL if there is none. */
static const char *take_word(struct cli *cli)
{
	for (int i = 1; i < cli->arg_count; i++) {
		const char *word = cli->args[i];

		if (word[0] == '-')
			continue;
		memmove(&cli->args[i], &cli->args[i + 1],
			(size_t)(cli->arg_count-- - i) * sizeof(*cli->args));
		return word;
	}
	return NULL;
}

static int run_without_command(struct cli *cli, struct keel_error *err)
{
	TRY(flags_parse(cli, NULL, err));
	if (!(cli->switches & CLI_HELP))
		return fail_usage(cli, err, "no command given");
	help_print_overview();
	return KEEL_OK;
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; commands[i]; i++)
		if (strcmp(name, commands[i]->name) == 0)
			return commands[i];
	return NULL;
}

/* In `keel -C dir patch`, the first word that is not a flag is the flag's value. */
static int refuse_command(struct cli *cli, const char *name, struct keel_error *err)
{
	const struct command *meant = NULL;

	for (int i = 1; i < cli->arg_count; i++) {
		if (strcmp(cli->args[i], "--json") == 0)
			cli->switches |= CLI_JSON;
		if (!meant)
			meant = find_command(cli->args[i]);
	}
	if (meant && cli->as_typed[1][0] == '-')
		return fail_usage(cli, err, "unknown command '%s'; flags go after 'keel %s'", name,
				  meant->name);
	return fail_usage(cli, err, "unknown command '%s'", name);
}

static int dispatch(struct cli *cli, struct keel_error *err)
{
	const char *name = take_word(cli);

	while (name && strcmp(name, "help") == 0) {
		cli->switches |= CLI_HELP;
		name = take_word(cli);
	}
	if (!name)
		return run_without_command(cli, err);
	cli->command = find_command(name);
	return cli->command ? cli->command->run(cli, err) : refuse_command(cli, name, err);
}

/*
 * A file opened later must not take the place of a closed standard stream, and so
 * receive our messages. An O_PATH descriptor takes the number, and writes to it still fail.
 */
static bool reserve_standard_fds(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH) != fd)
			return false;
	return true;
}

/*
 * Left alone, glibc soon takes large blocks from its heaps, and keeps them when they are freed.
 * Memory that one phase of a large job frees is then of no use to the next, on another thread.
 * Fixed thresholds make it use mmap() for those blocks, and give them back.
 */
static void return_large_blocks(void)
{
#ifdef M_MMAP_THRESHOLD
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 2 << 20);
#endif
}

/*
 * glibc reserves 64 MiB for each thread's heap and 8 for its stack. Under `ulimit -v`, a few
 * idle threads would leave nothing to allocate, and libfuse then ends the mount.
 */
static void limit_thread_address_space(void)
{
#ifdef M_ARENA_MAX
	pthread_attr_t attributes;
	struct rlimit limit;

	if (getrlimit(RLIMIT_AS, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
		return;
	mallopt(M_ARENA_MAX, 1);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 1 << 20);
	pthread_setattr_default_np(&attributes);
	pthread_attr_destroy(&attributes);
#endif
}

int main(int argc, char **argv)
{
	size_t list_bytes = ((size_t)argc + 1) * sizeof(*argv);
	struct keel_error err = { 0 };
	struct cli cli = {
		.args = malloc(list_bytes),
		.as_typed = argv,
		.arg_count = argc,
		.tx = KEEL_TX_OPTIONS_INIT,
		.image = KEEL_IMAGE_OPTIONS_INIT,
	};

	if (!reserve_standard_fds() || !cli.args)
		exit(EXIT_FAILURE);
	memcpy(cli.args, argv, list_bytes);
	return_large_blocks();
	limit_thread_address_space();
	setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
	cli.on_terminal = isatty(STDOUT_FILENO);
	json_start(&cli);
	exit(report_outcome(&cli, dispatch(&cli, &err), &err));
}
