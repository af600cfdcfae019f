/*
 * callbacks.c - implements the library's callbacks: warnings, waiting for a lock, cancellation
 * and the audit log.
 *
 * In a command that writes, SIGHUP, SIGINT and SIGTERM only set a flag, which the library polls.
 * Before the commit point it then rolls back, and after it the work is finished. So the exit code
 * always describes the tree. A failed write to the audit log cancels the work in the same way.
 */
#include "cli/callbacks.h"

#include <errno.h>
#include <signal.h>

#include "cli/json.h"
#include "cli/output_name.h"
#include "cli/progress_bar.h"
#include "cli/report.h"

static _Atomic bool interrupted;

static void note_interrupt(int signal)
{
	interrupted = true;
}

static void catch_signals(void)
{
	static const int stops[] = { SIGHUP, SIGINT, SIGTERM };
	const struct sigaction catch = { .sa_handler = note_interrupt, .sa_flags = SA_RESTART };
	struct sigaction inherited;

	/* One that the parent ignores, as nohup does, stays ignored. */
	for (size_t i = 0; i < ARRAY_LEN(stops); i++)
		if (sigaction(stops[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
			sigaction(stops[i], &catch, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

static int is_canceled(void *context)
{
	struct cli *cli = context;

	return interrupted || cli->audit_errno;
}

static void on_warning(void *context, const struct keel_error *warning)
{
	report_warning(context, warning);
}

static void on_wait(void *context, const char *path)
{
	struct cli *cli = context;

	if (!(cli->switches & CLI_QUIET))
		report_line(cli, "", path, "waiting for another process to release its lock");
}

static void on_grow(void *context, uint64_t old_bytes, uint64_t new_bytes)
{
	struct cli *cli = context;
	json_t *grown = json_put_object(cli->result, "grown");

	json_put_count(grown, "old_size", old_bytes);
	json_put_count(grown, "new_size", new_bytes);
	if (cli->switches & (CLI_JSON | CLI_QUIET) ||
	    !(cli->switches & (CLI_DRY_RUN | CLI_VERBOSE)))
		return;
	bar_erase(cli);
	printf("%-8sthe volume from %ju to %ju bytes\n", "grow", (uintmax_t)old_bytes,
	       (uintmax_t)new_bytes);
}

static void on_audit(void *context, const struct keel_audit_record *record)
{
	struct cli *cli = context;
	json_t *line = json_object();

	json_put_count(line, "sequence", record->sequence);
	json_put_time(line, "time", record->time);
	json_put_count(line, "process", record->process);
	json_put_text(line, "server", record->server);
	json_put_text(line, "operation", record->operation);
	json_put_text(line, "path", record->path);
	json_put_count(line, "offset", record->offset);
	json_put_count(line, "bytes", record->bytes);
	json_put_text(line, "status", keel_status_name(record->status));
	if (json_dumpf(line, cli->audit, JSON_STYLE) < 0 || fputc('\n', cli->audit) == EOF ||
	    fflush(cli->audit) == EOF)
		cli->audit_errno = errno;
	json_decref(line);
}

int callbacks_connect(struct cli *cli, struct keel_error *err)
{
	cli->tx.context = cli->image.context = cli;
	cli->tx.on_wait = cli->image.on_wait = on_wait;
	cli->tx.canceled = cli->image.canceled = is_canceled;
	cli->tx.on_warning = on_warning;
	cli->image.on_grow = on_grow;
	if (cli->audit_path) {
		TRY(output_check_name(cli, cli->audit_path, err));
		cli->audit = fopen(cli->audit_path, "ae");
		if (!cli->audit)
			return fail_system(err, errno, cli->audit_path,
					   "cannot open the audit log");
		cli->image.on_audit = on_audit;
	}
	if (cli->command->properties & COMMAND_WRITES)
		catch_signals();
	return KEEL_OK;
}
