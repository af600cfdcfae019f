/*
 * counter.c - a program that counts its own runs, in the one directory that it is given.
 *
 *	keel> mkdir /data/counter
 *	keel> run -g /data/counter:rw /counter.flat /data/counter
 *	run 1
 *
 * To this program that directory is "/", and there is no way out of it.
 */
#include "base/text.h"
#include "common/parse.h"
#include "runtime/files.h"

static int load(sys_handle dir, uint64_t *runs, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf text = buf_on(HEAP);
	int rc = files_load(dir, "/runs", 32, &text, err);

	if (rc < 0)
		return rc == KEEL_ENOENT ? KEEL_OK : rc;
	return number_parse(buf_span(&text), runs) ? KEEL_OK
						   : FAIL(err, KEEL_EINVAL, "not a count");
}

/* Write a new file, make it durable, and rename it over the old one. */
static int save(sys_handle dir, uint64_t runs, struct keel_error *err)
{
	struct fs_call fsync = { .request.op = FS_FSYNC }, rename = { .request.op = FS_RENAME };
	CLEANUP(sys_drop) sys_handle file = 0;
	char text[32];

	TRY(sys_open(dir, "/new", RIGHT_WRITE, OPEN_CREATE | OPEN_TRUNCATE, 0644, &file, err));
	TRY(sys_write(file, span_of(text, text_format(text, sizeof(text), "%lu", runs)), err));
	TRY(files_call(file, &fsync, err));
	TRY(files_call_at(dir, "/new", "/runs", 0, &rename, err));
	return files_call_at(dir, "/", NULL, 0, &fsync, err);
}

int program_main(size_t count, char **words, struct keel_error *err)
{
	uint64_t runs = 0;
	sys_handle dir;

	if (count != 2)
		return FAIL(err, KEEL_EINVAL, "usage: %s CAPABILITY", words[0]);
	dir = sys_find(words[1]).handle;
	TRY(load(dir, &runs, err));
	TRY(save(dir, ++runs, err));
	print_line(STREAM_OUTPUT, "run %lu", runs);
	return KEEL_OK;
}
