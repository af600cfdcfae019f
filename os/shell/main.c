/* main.c - the shell's table of commands, and the loop that reads a line and runs it. */
#include "common/parse.h"
#include "shell/advice.h"
#include "shell/column.h"
#include "shell/split_words.h"

#define LINE_BYTES ((size_t)64 << 10)
#define MANY SIZE_MAX

static command_fn command_help, command_poweroff;

static const struct command {
	const char *name, *usage;
	const char *flags; /* NULL if it parses its own */
	size_t min_operands, max_operands;
	bool changes; /* if so, its failure discards an open transaction */
	command_fn *run;
	const char *summary;
} commands[] = {
	{ "mount", "", "", 0, 0, false, command_mount, "show the mount table" },
	{ "ls", "[-l] [PATH...]", "l", 0, MANY, false, command_ls, "list directories" },
	{ "cat", "PATH...", "", 1, MANY, false, command_cat, "print files" },
	{ "stat", "PATH...", "", 1, MANY, false, command_stat, "describe entries" },
	{ "crc32", "PATH...", "", 1, MANY, false, command_crc32, "print zlib's CRC of files" },
	{ "write", "[-an] PATH TEXT...", "an", 1, MANY, true, command_write,
	  "write a line; -a appends, -n adds no newline" },
	{ "mkdir", "[-p] PATH...", "p", 1, MANY, true, command_mkdir, "make directories" },
	{ "rm", "[-rf] PATH...", "rf", 1, MANY, true, command_rm, "remove entries" },
	{ "mv", "FROM TO", "", 2, 2, true, command_mv, "move an entry" },
	{ "cp", "[-r] FROM TO", "r", 2, 2, true, command_cp, "copy a file or a tree" },
	{ "sync", "", "", 0, 0, false, command_sync, "make all writes durable" },
	{ "begin", "MOUNT", "", 1, 1, true, command_begin, "start a transaction" },
	{ "commit", "", "", 0, 0, true, command_commit, "apply all of it, durably" },
	{ "abort", "", "", 0, 0, true, command_abort, "apply none of it" },
	{ "run", "[-b] [-t SECONDS] [-g NAME[:RIGHTS]]... PATH [WORD...]", NULL, 1, MANY, false,
	  command_run, "start a flat program; -b does not wait, -g grants" },
	{ "wait", "PROCESS", "", 1, 1, false, command_wait, "wait for a program of run -b" },
	{ "revoke", "PROCESS [NAME]", "", 1, 2, false, command_revoke,
	  "take back what run granted" },
	{ "kill", "[-sc] PROCESS", "sc", 1, 1, false, command_kill,
	  "end a process; -s suspends, -c continues" },
	{ "ps", "", "", 0, 0, false, command_ps, "list processes" },
	{ "caps", "[PROCESS]", "", 0, 1, false, command_caps, "list capabilities" },
	{ "audit", "[-f] [COUNT]", "f", 0, 1, false, command_audit,
	  "show the audit log; -f only its failures" },
	{ "help", "", "", 0, 0, false, command_help, "print this" },
	{ "poweroff", "", "", 0, 0, false, command_poweroff, "unmount and stop" },
};

#define COMMANDS_END (commands + ARRAY_LEN(commands))

static int command_help(struct shell *shell, struct arguments args, struct keel_error *err)
{
	for (const struct command *command = commands; command < COMMANDS_END; command++)
		print_line(STREAM_OUTPUT, "%s  %s",
			   column(-24, "%s %s", command->name, command->usage).text,
			   command->summary);
	return KEEL_OK;
}

static int command_poweroff(struct shell *shell, struct arguments args, struct keel_error *err)
{
	shell->exiting = true;
	return KEEL_OK;
}

static bool take_flags(struct arguments *args, struct span known)
{
	while (args->count && args->at[0][0] == '-' && args->at[0][1]) {
		const char *letters = *args->at++ + 1;

		args->count--;
		if (str_compare(letters, "-") == 0)
			break;
		for (; *letters; letters++) {
			if (*letters < 'a' || span_find(known, (uint8_t)*letters) == known.len)
				return false;
			args->flags |= SHELL_FLAG(*letters);
		}
	}
	return true;
}

static int run_command(struct shell *shell, const struct command *command, struct arguments args,
		       struct keel_error *err)
{
	if ((command->flags && !take_flags(&args, span_str(command->flags))) ||
	    args.count < command->min_operands || args.count > command->max_operands)
		return FAIL(err, KEEL_EINVAL, "usage: %s %s", command->name, command->usage);
	return command->run(shell, args, err);
}

static void report_failure(struct shell *shell, const char *name, const struct keel_error *err)
{
	print_line(STREAM_ERRORS, "%s: %s%s%s", name, err->path, err->path[0] ? ": " : "",
		   advice_add(err).text);
	shell->failed = true;
}

static void run_words(struct shell *shell, char **words, size_t count)
{
	const struct command *command = commands;
	struct keel_error err;

	while (command < COMMANDS_END && str_compare(command->name, words[0]) != 0)
		command++;
	if (command == COMMANDS_END)
		error_set(&err, KEEL_EINVAL, "unknown command; try 'help'");
	else if (run_command(shell, command, (struct arguments){ words + 1, count - 1, 0 }, &err) ==
		 0)
		return;
	report_failure(shell, words[0], &err);

	/* A script cannot see that `begin` failed, and must not go on to write unprotected. */
	if (command < COMMANDS_END && command->run == command_begin && !shell->interactive)
		shell->in_transaction = true;
	if (command == COMMANDS_END ? !shell->interactive : command->changes)
		transaction_discard(shell);
}

static int read_words(struct shell *shell, word_list *words, struct keel_error *err)
{
	static char line[LINE_BYTES + 1];
	size_t len;

	if (shell->interactive)
		print_bytes(STREAM_ERRORS,
			    span_str(shell->in_transaction ? "keel tx> " : "keel> "));
	TRY(SYS(SYS_READ_LINE, &len, err, shell->console, (uintptr_t)line, LINE_BYTES));
	line[len] = 0;
	shell->exiting = !len;
	if (shell->exiting && shell->interactive)
		print_bytes(STREAM_ERRORS, span_str("\n"));
	if (str_len(line) < len)
		return FAIL(err, KEEL_EINVAL, "a NUL in the line");
	return split_words(line, words, err);
}

static void start(struct shell *shell, struct span settings)
{
	const struct mount *data = &shell->mounts[MOUNT_DATA];
	struct keel_error err;

	shell->console = sys_find("console").handle;
	shell->system = sys_find("system").handle;
	shell->root = sys_find("/").handle;
	shell->mounts[MOUNT_ROOT] = (struct mount){ "/", shell->root };
	shell->mounts[MOUNT_DATA] = (struct mount){ "/data", sys_find("/data").handle };
	shell->interactive = setting_find(settings, "interactive", 1);

	/* A mount that has failed says so itself, in the table and to every command. */
	if (data->handle && mount_recover(data, &err) < 0 && err.code != KEEL_ESERVER)
		report_failure(shell, "recover", &err);
	shell->exiting = setting_find(settings, "settle", 0);
	if (!shell->exiting && !setting_find(settings, "quiet", 0))
		mounts_print(shell, STREAM_ERRORS);
}

int program_main(size_t count, char **words, struct keel_error *err)
{
	static struct shell shell;
	static struct keel_error down;
	word_list line = { 0 };
	bool started_down;

	start(&shell, span_str(words[count - 1]));
	started_down = !shell.interactive && mounts_check(&shell, &down) < 0;
	while (!shell.exiting) {
		if (read_words(&shell, &line, err) < 0) {
			report_failure(&shell, "shell", err);
			transaction_discard(&shell);
		} else if (line.count) {
			run_words(&shell, line.at, line.count);
		}
	}
	if (shell.in_transaction) {
		transaction_discard(&shell);
		error_set(err, KEEL_ECANCELED,
			  "the transaction was not committed; nothing changed");
		report_failure(&shell, "shell", err);
	}
	/* An image that could not be mounted fails a script, even one that never used it. */
	if (started_down && !shell.failed)
		report_failure(&shell, "mount", &down);
	sys_exit(shell.failed && !shell.interactive, NULL);
}
