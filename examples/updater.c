/*
 * updater RELEASE DIR - make DIR equal to a directory or an image, and show the progress.
 *
 * Ctrl-C before the commit point leaves the old tree. After it, the update is finished.
 */
#include <inttypes.h>
#include <keel/keel.h>
#include <signal.h>
#include <stdio.h>

static volatile sig_atomic_t interrupted;

/* keel installs no signal handler. This one sets a flag, which keel polls to cancel. */
static void on_interrupt(int number)
{
	interrupted = number;
}

static int is_canceled(void *context)
{
	return interrupted;
}

static void on_wait(void *context, const char *path)
{
	fputs("waiting for another update\n", stderr);
}

static void on_progress(void *context, const struct keel_progress *progress)
{
	if (progress->phase == KEEL_PHASE_COPY)
		printf("copied %" PRIu64 " of %" PRIu64 " bytes\n", progress->done,
		       progress->total);
	else if (progress->phase == KEEL_PHASE_COMMIT)
		puts("committing");
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct keel_sync_options options = KEEL_SYNC_OPTIONS_INIT;
	struct keel_sync_result result;
	struct keel_error err;

	if (argc != 3) {
		fputs("usage: updater RELEASE DIR\n", stderr);
		return 2;
	}
	signal(SIGINT, on_interrupt);
	options.flags = KEEL_SYNC_DELETE;
	options.canceled = is_canceled;
	options.on_wait = on_wait;
	options.on_progress = on_progress;

	if (keel_sync(argv[1], argv[2], &options, &result, &err) < 0) {
		fprintf(stderr, "updater: %s: %s\n", err.path, err.message);
		if (err.code == KEEL_EROLLBACK || err.code == KEEL_EUNKNOWN)
			fputs("updater: run it again, or `keel recover`\n", stderr);
		return 1;
	}
	printf("%" PRIu64 " created, %" PRIu64 " replaced, %" PRIu64 " deleted\n", result.created,
	       result.replaced, result.deleted);
	return 0;
}
