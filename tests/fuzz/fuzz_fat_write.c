/*
 * fuzz_fat_write.c - fuzzes writing to a FAT volume. One that passed the check before it was
 * written must pass it afterwards.
 *
 * The operations are a script in place of the boot code.
 */
#include <stdio.h>

#include "fuzz/sparse.h"
#include "unit/servers/fat/fixture.h"

enum { SCRIPT_AT = 128, SCRIPT_BYTES = 256, NODES = 16 };

enum verb {
	LOOKUP,
	CREATE,
	CROWD,
	WRITE,
	TRUNCATE,
	UNLINK,
	RMDIR,
	RENAME,
	OPEN,
	CLOSE,
	FSYNC,
	DEFER,
	GROUP,
	VERBS
};

struct writer {
	struct rig rig;
	fs_node nodes[NODES];
	bool grouped;
	char text[2][KEEL_NAME_MAX + 1];
};

/* The first few are in the starting images, or collide with those. */
static struct span name_of(char text[KEEL_NAME_MAX + 1], unsigned number)
{
	static const char *const known[] = {
		"dir",		"sub",	"file", "A long name.text", "longfilename.txt",
		"LONGFI~1.TXT", "FILE",
	};

	if (number < ARRAY_LEN(known))
		return span_str(known[number]);
	snprintf(text, KEEL_NAME_MAX + 1, "%0*u", (int)(number % 8 * 6), number);
	return span_str(text);
}

static int toggle_group(struct writer *writer, bool keep)
{
	struct rig *rig = &writer->rig;

	writer->grouped = !writer->grouped;
	if (!writer->grouped)
		return CALL(rig, group_end, keep);
	writer->grouped = rig->fs->ops->group_begin(rig->fs, &rig->err) == KEEL_OK;
	return writer->grouped ? KEEL_OK : rig->err.code;
}

/* A verb, two nodes and two arguments. What it finds or makes replaces the second node. */
static int perform(struct writer *writer, const uint8_t step[4])
{
	fs_node node = writer->nodes[step[1] >> 4], *other = &writer->nodes[step[1] % NODES];
	unsigned x = step[2], y = step[3];
	struct fs_new_node made = { .kind = y % 2 ? KEEL_DIRECTORY : KEEL_FILE };
	struct span name = name_of(writer->text[0], x);
	enum verb verb = step[0] % VERBS;
	struct rig *rig = &writer->rig;
	struct fs_entry entry;

	if (writer->grouped && verb >= OPEN && verb < GROUP)
		return KEEL_OK;
	switch (verb) {
	case LOOKUP:
	case CREATE:
		TRY(verb == LOOKUP ? CALL(rig, lookup, node, name, &entry)
				   : CALL(rig, create, node, name, &made, &entry));
		*other = entry.node;
		return KEEL_OK;
	case CROWD:
		for (unsigned i = 0; i < y % 16; i++)
			TRY(CALL(rig, create, node, name_of(writer->text[0], x + i), &made,
				 &entry));
		return KEEL_OK;
	case WRITE:
		return CALL(rig, write, node, 3 * x * x, noise(0, y * y));
	case TRUNCATE:
		return CALL(rig, truncate, node, 3 * x * x + y);
	case UNLINK:
		return CALL(rig, unlink, node, name);
	case RMDIR:
		return CALL(rig, rmdir, node, name);
	case RENAME:
		return CALL(rig, rename, node, name, *other, name_of(writer->text[1], y / 3),
			    (enum fs_rename)(y % 3));
	case OPEN:
		return CALL(rig, open, node);
	case CLOSE:
		return CALL(rig, close, node);
	case FSYNC:
		return CALL(rig, fsync, node);
	case DEFER:
		return y & 1 ? rig->fs->ops->resume_commits(rig->fs, &rig->err)
			     : rig->fs->ops->defer_commit(rig->fs, &rig->err);
	default:
		return toggle_group(writer, y & 1);
	}
}

/* It goes on after every failure, as a careless client would. */
static void run_script(struct writer *writer, const struct image *image)
{
	uint8_t script[SCRIPT_BYTES];

	image_read(image, SCRIPT_AT, script, sizeof(script));
	for (size_t i = 0; i < NODES; i++)
		writer->nodes[i] = writer->rig.fs->root;
	for (size_t at = 0; at < SCRIPT_BYTES; at += 4) {
		writer->rig.err.code = KEEL_OK;
		require_cause(perform(writer, script + at), &writer->rig.err);
	}
}

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(image_free) struct image image;
	struct writer writer = { .rig = FAT_RIG };
	struct rig *rig = &writer.rig;
	bool was_writable;
	int rc;

	sparse_image(input, &image);
	rc = rig_try_mount(rig, &image.device);
	*err = rig->err;
	TRY(rc);
	was_writable = !rig_describe(rig).read_only[0];
	run_script(&writer, &image);
	rig_unmount(rig);
	assert_in_range(rig->meter.peak_bytes, 0, FUZZ_PEAK_BYTES);
	if (!was_writable) {
		assert_int_equal(image.writes, 0);
		return FAIL_PLAIN(err, KEEL_EROFS);
	}
	rig_mount(rig, &image.device);
	assert_string_equal(rig_describe(rig).read_only, "");
	rig_unmount(rig);
	return KEEL_OK;
}
