/*
 * report.c - prints failures and warnings, in text and JSON, and chooses the exit code.
 *
 * The exit code describes the state of the tree. So once a change is committed, output that could
 * not be written is only a warning; before that, or for a command that changes nothing, it is a
 * failure. Standard error is always escaped, because it ends up in logs that people read.
 */
#include "cli/report.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "cli/advice.h"
#include "cli/json.h"
#include "cli/print.h"
#include "cli/progress_bar.h"

enum exit_code { EXIT_DONE, EXIT_UNCHANGED, EXIT_BAD_INPUT, EXIT_NEEDS_RECOVERY };

int fail_usage(struct cli *cli, struct keel_error *err, const char *format, ...)
{
	va_list args;

	cli->misused = true;
	va_start(args, format);
	fail_va(err, KEEL_EINVAL, "", format, args);
	va_end(args);
	return KEEL_EINVAL;
}

int output_check(struct cli *cli, struct keel_error *err)
{
	if (!ferror(stdout))
		return KEEL_OK;
	if (!cli->output_errno)
		cli->output_errno = errno ? errno : EIO;
	return fail_system(err, cli->output_errno, "", "cannot write to standard output");
}

void report_line(struct cli *cli, const char *label, const char *path, const char *message)
{
	flockfile(stderr);
	bar_erase(cli);
	fprintf(stderr, "keel: %s", label);
	print_escaped(stderr, path, strlen(path));
	fputs(*path ? ": " : "", stderr);
	print_escaped(stderr, message, strlen(message));
	fputc('\n', stderr);
	funlockfile(stderr);
}

void report_error_fields(json_t *object, const char *kind, const struct keel_error *err)
{
	json_put_text(object, "kind", kind);
	json_put_text(object, "error", advice_add(err).text);
	if (err->path[0])
		json_put_text(object, "path", err->path);
}

void report_warning(struct cli *cli, const struct keel_error *warning)
{
	flockfile(stderr);
	report_line(cli, "warning: ", warning->path, advice_add(warning).text);
	report_error_fields(json_append_object(cli->warnings), keel_status_name(warning->code),
			    warning);
	funlockfile(stderr);
}

static enum exit_code exit_code_for(int rc, const struct keel_error *err)
{
	switch (rc) {
	case KEEL_OK:
		return EXIT_DONE;
	case KEEL_EINVAL:
		return err->os_error ? EXIT_UNCHANGED : EXIT_BAD_INPUT;
	case KEEL_ECORRUPT:
	case KEEL_EFORMAT:
		return EXIT_BAD_INPUT;
	case KEEL_ERECOVER:
	case KEEL_EUNKNOWN:
	case KEEL_EROLLBACK:
		return EXIT_NEEDS_RECOVERY;
	default:
		return EXIT_UNCHANGED;
	}
}

static void report_failure(struct cli *cli, int rc, const struct keel_error *err)
{
	report_line(cli, "", err->path, advice_add(err).text);
	if (cli->misused)
		fprintf(stderr, "Try 'keel %s%s--help'.\n", cli->command ? cli->command->name : "",
			cli->command ? " " : "");
	else if (exit_code_for(rc, err) == EXIT_NEEDS_RECOVERY)
		fputs("The tree may be a mix of two versions; see 'keel inspect'.\n", stderr);
	else if (cli->advice)
		fprintf(stderr, "%s\n", cli->advice);
}

/* Combine a failure to write some output with the status so far, and return the new status. */
static int apply_output_error(struct cli *cli, int rc, const struct keel_error *output_error,
			      struct keel_error *err)
{
	if (rc == KEEL_OK && cli->committed) {
		report_warning(cli, output_error);
	} else if (rc == KEEL_OK || rc == KEEL_ECANCELED) {
		*err = *output_error;
		return output_error->code;
	}
	return rc;
}

int report_outcome(struct cli *cli, int rc, struct keel_error *err)
{
	struct keel_error output_error;

	bar_erase(cli);
	if (cli->audit_errno) {
		fail_system(&output_error, cli->audit_errno, cli->audit_path,
			    "cannot write the audit log");
		rc = apply_output_error(cli, rc, &output_error, err);
	}
	if (cli->switches & CLI_JSON) {
		json_put_bool(cli->result, "ok", rc == KEEL_OK);
		if (rc < 0)
			report_error_fields(cli->result,
					    cli->misused ? "usage" : keel_status_name(rc), err);
		json_finish(cli);
	}
	fflush(stdout);
	if (output_check(cli, &output_error) < 0)
		rc = apply_output_error(cli, rc, &output_error, err);
	if (rc < 0)
		report_failure(cli, rc, err);
	json_decref(cli->result);
	json_decref(cli->warnings);
	return (int)exit_code_for(rc, err);
}
