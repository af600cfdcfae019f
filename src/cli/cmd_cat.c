/*
 * cmd_cat.c - `keel cat`: copies files to standard output in chunks of 1 MiB. Under --json, it
 * streams them as one base64 string.
 */
#include <limits.h>
#include <nettle/base64.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/json.h"
#include "cli/progress_bar.h"
#include "cli/report.h"

/* A multiple of every block size, so that no block is decompressed twice. */
enum { CHUNK_BYTES = 1 << 20 };

struct copier {
	struct cli *cli;
	bool shows_bar;
	struct base64_encode_ctx encoder;
	uint8_t chunk[CHUNK_BYTES];
	char encoded[BASE64_ENCODE_LENGTH(CHUNK_BYTES)];
};

static void write_chunk(struct copier *copier, size_t bytes)
{
	if (copier->cli->switches & CLI_JSON)
		fwrite(copier->encoded, 1,
		       base64_encode_update(&copier->encoder, copier->encoded, bytes,
					    copier->chunk),
		       stdout);
	else
		fwrite(copier->chunk, 1, bytes, stdout);
}

static void file_drop(struct keel_file **file)
{
	keel_file_close(*file);
}

static int copy_file(struct copier *copier, struct keel_file *file, struct keel_error *err)
{
	size_t got = CHUNK_BYTES;

	for (uint64_t offset = 0; got == CHUNK_BYTES; offset += got) {
		TRY(keel_file_read(file, offset, copier->chunk, CHUNK_BYTES, &got, err));
		write_chunk(copier, got);
		TRY(output_check(copier->cli, err));
		if (copier->shows_bar)
			bar_show_bytes(copier->cli, "copying", offset + got,
				       keel_file_stat(file)->size_bytes);
	}
	return KEEL_OK;
}

static int copy(struct copier *copier, const char *location, struct keel_error *err)
{
	struct keel_browse_options options = flags_for_browsing(copier->cli, 0);
	CLEANUP(file_drop) struct keel_file *file = NULL;
	int more;

	TRY(keel_file_open(location, &options, &file, err));
	do {
		TRY(copy_file(copier, file, err));
		more = keel_file_next(file, err);
	} while (more > 0);
	return more;
}

/* A pipe may lead to a pager, whose screen a progress bar would spoil. */
static bool output_is_a_file(void)
{
	struct stat st;

	return fstat(STDOUT_FILENO, &st) == 0 && S_ISREG(st.st_mode);
}

static int run(struct cli *cli, struct keel_error *err)
{
	struct copier *copier;
	int rc = KEEL_OK;

	TRY(flags_parse(cli, NULL, err));
	TRY(flags_check_sources(cli, (size_t)cli->arg_count - 1, err));
	copier = malloc(sizeof(*copier));
	if (!copier)
		return fail_memory(err);
	copier->cli = cli;
	copier->shows_bar = bar_is_wanted(cli) && output_is_a_file();
	base64_encode_init(&copier->encoder);

	json_begin_string(cli, "content_base64");
	for (int i = 1; rc == KEEL_OK && i < cli->arg_count; i++)
		rc = copy(copier, cli->args[i], err);
	fwrite(copier->encoded, 1, base64_encode_final(&copier->encoder, copier->encoded), stdout);
	free(copier);
	return rc;
}

const struct command command_cat = {
	.name = "cat",
	.operands = "LOCATION...",
	.summary = "Write files to standard output",
	.description = "Write each LOCATION to standard output. Symlinks are followed, and only "
		       "regular files are read. Into a file, a progress bar is shown.",
	.min_operands = 1,
	.max_operands = INT_MAX,
	.properties = COMMAND_OPENS_IMAGES | COMMAND_READS_SOURCES,
	.run = run,
};
