/*
 * fingerprint.c - hashes a source, for the ids of a reproducible image (CREATE-2).
 *
 * The ids are needed before the volume is filled, and reading a large source twice would double the
 * time. So every entry's name and attributes count, but only the contents that a budget allows.
 */
#include <string.h>

#include "base/entry.h"
#include "jobs/create/internal.h"
#include "jobs/diff/diff.h"
#include "linux/sys/runtime.h"

/* Opening a file costs about as much as hashing LEAST_COST_BYTES. */
enum { BUDGET_BYTES = 16 << 20, LEAST_COST_BYTES = 16 << 10 };

struct fingerprint {
	struct creation *job;
	const struct part *part;
	struct tree_reader *reader; /* opened at its first use */
	uint64_t budget_bytes;
	struct buf record;
};

static void fingerprint_free(struct fingerprint *self)
{
	if (self->reader)
		self->reader->ops->close(self->reader);
	buf_free(&self->record);
}

static void encode_inode(const struct job_tx *reader, const struct item *item, struct buf *out)
{
	const struct keel_attrs owner = job_tx_owner(reader);
	const char *names = reader->options.owner; /* not looked up yet */
	const struct shared_attrs *attrs = item->attrs;

	buf_u8(out, item->flags & ITEM_LINK ? 1 : 0);
	buf_u32(out, item->kind == KEEL_SYMLINK ? 0 : attrs->mode);
	if (names) {
		buf_put(out, span_str(names));
	} else {
		buf_u32(out, owner.mask & KEEL_ATTR_UID ? owner.uid : attrs->uid);
		buf_u32(out, owner.mask & KEEL_ATTR_GID ? owner.gid : attrs->gid);
	}
	buf_u64(out, attrs->xattr_bytes.len);
	buf_put(out, attrs->xattr_bytes);
	if (item->kind == KEEL_SYMLINK) {
		buf_put(out, span_of(item->extra->target, strlen(item->extra->target) + 1));
	} else if (kind_is_device(item->kind)) {
		buf_u32(out, item->extra->device.major);
		buf_u32(out, item->extra->device.minor);
	}
}

/* This leaves out what the volume may not keep: the root's attributes, and odd seconds. */
static int hash_entry(struct fingerprint *self, const struct item *item, struct keel_error *err)
{
	struct buf *record = &self->record;

	buf_reset(record);
	buf_u32(record, item->depth);
	buf_put(record, span_of(item->name, strlen(item->name) + 1));
	buf_u8(record, item->kind);
	buf_u64(record, item->file.size_bytes);
	if (item->kind == KEEL_FILE)
		buf_u64(record, (uint64_t)item->mtime_sec / 2);
	if (item->parent && self->part->mkfs.type->family->has_inodes)
		encode_inode(&self->job->reader, item, record);
	if (record->failed)
		return FAIL_MEMORY(err);
	sha256_update(&self->job->fingerprint, record->len, record->ptr);
	return KEEL_OK;
}

/* A file may take half of what is left, so that a large one leaves some for those after it. */
static int hash_contents(struct fingerprint *self, const struct item *item, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const uint64_t size_bytes = item->file.size_bytes;
	const uint64_t cost_bytes = MAX(size_bytes, LEAST_COST_BYTES);
	struct tree *tree = self->part->tree;
	struct tree_piece piece = { .file.node = item->file.node };

	if (item->kind != KEEL_FILE || !size_bytes || item->flags & ITEM_LINK ||
	    cost_bytes > self->budget_bytes / 2)
		return KEEL_OK;
	self->budget_bytes -= cost_bytes;
	if (!self->reader)
		TRY(tree->ops->open_reader(tree, &self->reader, err));
	TRY(item_path(item, PATH_IN_SOURCE, &arena, &piece.file.path, err));
	for (; piece.offset < size_bytes; piece.offset += piece.bytes) {
		piece.bytes = MIN(size_bytes - piece.offset, TREE_BATCH_BYTES);
		TRY(self->reader->ops->read(self->reader, &piece, 1, err));
		sha256_update(&self->job->fingerprint, piece.bytes, piece.data);
	}
	return KEEL_OK;
}

int fingerprint_add(struct creation *job, const struct part *part, const struct tree_diff *listing,
		    struct keel_error *err)
{
	CLEANUP(fingerprint_free)
	struct fingerprint self = { job, part, .budget_bytes = BUDGET_BYTES,
				    .record = buf_on(HOST_HEAP) };

	FOR_EACH_ITEM(item, listing) {
		TRY(hash_entry(&self, item, err));
		TRY(source_error_path(listing, hash_contents(&self, item, err), err));
	}
	return KEEL_OK;
}
