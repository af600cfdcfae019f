/*
 * report.h - how a command reports a failure or a warning, and turns its status into an exit code.
 */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "cli/cli.h"
#include "output/fail.h"

/* Like fail(), for a mistake on the command line. */
PRINTF(3, 4) int fail_usage(struct cli *cli, struct keel_error *err, const char *format, ...);

static inline int fail_memory(struct keel_error *err)
{
	fail(err, KEEL_ENOMEM, "", "%s", keel_status_text(KEEL_ENOMEM));
	return KEEL_ENOMEM;
}

/*
 * Fail if a write to standard output has failed. Call it straight after printing, while errno still
 * holds the cause.
 */
int output_check(struct cli *cli, struct keel_error *err);

/* Print "keel: LABEL PATH: MESSAGE" on standard error. Safe from any thread, as is the next. */
void report_line(struct cli *cli, const char *label, const char *path, const char *message);
void report_warning(struct cli *cli, const struct keel_error *warning);

/* Add `kind`, `error` and any `path` to a JSON object. */
void report_error_fields(json_t *object, const char *kind, const struct keel_error *err);

/* End the run: say what `rc` and `err` mean, flush, and return the exit code. */
int report_outcome(struct cli *cli, int rc, struct keel_error *err);

#endif
