/*
 * fuzz_ext_write.c - fuzzes writing to an ext volume: single operations, and then a transaction.
 *
 * The operations are a script in the boot block, which ext leaves alone.
 */
#include <stdio.h>

#include "base/xattrs.h"
#include "fuzz/ext.h"
#include "linux/sys/runtime.h"
#include "tx/engine.h"
#include "unit/imagestore/inprocess_store.h"
#include "unit/servers/ext/growing.h"
#include "unit/servers/ext/sample_tree.h"

enum { SCRIPT_BYTES = 256, NODES = 16, ROOM_BYTES = 16 << 20 };

enum verb {
	LOOKUP,
	CREATE,
	CROWD,
	WRITE,
	STRIPE,
	TRUNCATE,
	SET_ATTRS,
	LINK,
	UNLINK,
	RMDIR,
	RENAME,
	OPEN,
	CLOSE,
	FSYNC,
	GROUP,
	FALLOCATE,
	GROW,
	VERBS
};

/* Four bytes of the script. What a lookup finds, or a creation makes, replaces `other`. */
struct step {
	enum verb verb;
	fs_node node, *other;
	uint8_t x, y;
};

struct writer {
	struct rig rig;
	fs_node nodes[NODES];
	bool grouped;
	char text[2][KEEL_NAME_MAX + 1];
};

/* The first few are in the starting images. The rest are long, and soon fill a block. */
static struct span name_of(char text[KEEL_NAME_MAX + 1], unsigned number)
{
	static const char *const known[] = { "dir",  "wide", "file", "striped",
					     "link", "sub",  "same", "lost+found" };

	if (number < ARRAY_LEN(known))
		return span_str(known[number]);
	snprintf(text, KEEL_NAME_MAX + 1, "%0200u", number - (unsigned)ARRAY_LEN(known));
	return span_str(text);
}

/* Around every power of two. */
static uint64_t offset_of(const struct step *step)
{
	return ((uint64_t)(step->x >> 5) << (step->x & 31) << 8) + (step->y & 1);
}

static struct attrs choose_attrs(uint8_t choice, struct buf *xattrs)
{
	struct sample_acl acl = sample_acl(5, 0750);
	struct span value = span_of(&acl, sizeof(acl));

	if (choice & 0x20)
		assert_ok(xattrs_add(xattrs, span_str(XATTR_ACL_ACCESS), value, NULL));
	if (choice & 0x40)
		assert_ok(xattrs_add(xattrs, span_str(XATTR_ACL_DEFAULT), value, NULL));
	assert_ok(xattrs_add(xattrs, span_str("user.a"), noise(0, choice & 0x80 ? 500 : 5), NULL));
	return (struct attrs){ choice & ATTR_ALL, 02750, 70000, 5, { (int64_t)choice << 26, 1 },
			       buf_span(xattrs) };
}

static int create(struct writer *writer, const struct step *step, struct span name)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	struct fs_new_node made = { .kind = KEEL_FILE + step->y % 7U,
				    .attrs = choose_attrs(step->y, &xattrs) };
	struct fs_entry entry;

	if (made.kind == KEEL_SYMLINK)
		made.target = name_of(writer->text[1], step->y >> 4);
	TRY(CALL(&writer->rig, create, step->node, name, &made, &entry));
	*step->other = entry.node;
	return KEEL_OK;
}

/* As the serve loop would: groups do not nest, and hold no fsync. */
static int toggle_group(struct writer *writer, bool keep)
{
	struct rig *rig = &writer->rig;

	writer->grouped = !writer->grouped;
	if (!writer->grouped)
		return CALL(rig, group_end, keep);
	writer->grouped = rig->fs->ops->group_begin(rig->fs, &rig->err) == KEEL_OK;
	return writer->grouped ? KEEL_OK : rig->err.code;
}

/* One request, so that other steps can come between it and the next. */
static int grow(struct rig *rig, const struct step *step)
{
	uint64_t bytes = (uint64_t)(step->x << 8 | step->y) << 8;
	struct fs_growth checked, growth;

	TRY(CALL(rig, check_grow, bytes, &checked));
	TRY(CALL(rig, grow, bytes, &growth));
	assert_int_equal(growth.new_bytes, checked.new_bytes);
	return KEEL_OK;
}

static int perform(struct writer *writer, const struct step *step)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	struct span name = name_of(writer->text[0], step->x);
	struct rig *rig = &writer->rig;
	struct fs_entry entry;
	struct attrs attrs;

	switch (step->verb) {
	case LOOKUP:
		TRY(CALL(rig, lookup, step->node, name, &entry));
		*step->other = entry.node;
		return KEEL_OK;
	case CREATE:
		return create(writer, step, name);
	case CROWD:
		for (unsigned i = 0; i < step->y % 16U; i++)
			TRY(CALL(rig, link, *step->other, step->node,
				 name_of(writer->text[0], 16U * step->x + i)));
		return KEEL_OK;
	case WRITE:
		return CALL(rig, write, step->node, offset_of(step),
			    noise(0, 3U * step->y * step->y));
	case STRIPE:
		for (uint64_t i = 0; i < step->y % 16U; i++)
			TRY(CALL(rig, write, step->node, offset_of(step) + 2048 * i, noise(0, 1)));
		return KEEL_OK;
	case TRUNCATE:
		return CALL(rig, truncate, step->node, offset_of(step));
	case FALLOCATE:
		return CALL(rig, fallocate, step->node,
			    (enum fs_fallocate)(step->y % (FS_FALLOCATE_PUNCH + 1)),
			    offset_of(step), 1 + 40U * step->y * step->y);
	case GROW:
		return grow(rig, step);
	case SET_ATTRS:
		attrs = choose_attrs(step->y, &xattrs);
		return CALL(rig, set_attrs, step->node, &attrs);
	case LINK:
		return CALL(rig, link, *step->other, step->node, name);
	case UNLINK:
		return CALL(rig, unlink, step->node, name);
	case RMDIR:
		return CALL(rig, rmdir, step->node, name);
	case RENAME:
		return CALL(rig, rename, step->node, name, *step->other,
			    name_of(writer->text[1], step->y / 3U), (enum fs_rename)(step->y % 3));
	case OPEN:
		return writer->grouped ? KEEL_OK : CALL(rig, open, step->node);
	case CLOSE:
		return writer->grouped ? KEEL_OK : CALL(rig, close, step->node);
	case FSYNC:
		return writer->grouped ? KEEL_OK : CALL(rig, fsync, step->node);
	default:
		return toggle_group(writer, step->y & 1);
	}
}

/* It goes on after every failure, as a careless client would. */
static void run_steps(struct writer *writer, const uint8_t *script)
{
	for (size_t i = 0; i < NODES; i++)
		writer->nodes[i] = writer->rig.fs->root;
	for (const uint8_t *at = script; at < script + SCRIPT_BYTES; at += 4) {
		const struct step step = { (enum verb)(at[0] % VERBS), writer->nodes[at[1] >> 4],
					   &writer->nodes[at[1] % NODES], at[2], at[3] };

		writer->rig.err.code = KEEL_OK;
		require_cause(perform(writer, &step), &writer->rig.err);
	}
}

static int run_script(struct image *image, struct keel_error *err)
{
	struct writer writer = { 0 };
	uint8_t script[SCRIPT_BYTES];
	int rc = rig_try_mount(&writer.rig, &image->device);

	if (rc == KEEL_OK) {
		image_read(image, 0, script, sizeof(script));
		run_steps(&writer, script);
		rc = rig_try_unmount(&writer.rig);
	}
	assert_in_range(writer.rig.meter.peak_bytes, 0, FUZZ_PEAK_BYTES);
	*err = writer.rig.err;
	return rc;
}

static int transact(struct inprocess *inprocess, struct keel_error *err)
{
	struct keel_tx *tx = NULL;
	struct store *store;
	int rc;

	TRY(imagestore_open(&inprocess->rt, &inprocess->link, true, &store, err));
	TRY(tx_begin(&inprocess->rt, store, NULL, &tx, err));
	require_cause(keel_tx_rename(tx, "dir/sub", "moved", err), err);
	require_cause(keel_tx_remove_all(tx, "dir", err), err);
	require_cause(keel_tx_write(tx, "file", "new", 3, NULL, err), err);
	rc = keel_tx_commit(tx, err);
	keel_tx_free(tx);
	return rc;
}

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(image_free) struct image image;
	struct inprocess inprocess;
	int rc;

	sparse_image(input, &image);
	image_extend(&image, ROOM_BYTES);
	TRY(run_script(&image, err));
	rc = inprocess_try_mount(&inprocess, &image.device, 0);
	*err = inprocess.rig.err;
	TRY(rc);
	rc = transact(&inprocess, err);
	require_cause(inprocess_try_unmount(&inprocess), &inprocess.rig.err);
	return rc;
}
