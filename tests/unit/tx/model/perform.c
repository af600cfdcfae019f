/* perform.c - makes a generated call on the real engine, and prints it for a trace. */
#include <stdio.h>

#include "base/compiler.h"
#include "unit/tx/model/model.h"

static struct keel_put put_of(const struct target *target, struct keel_xattr xattrs[XATTRS])
{
	static const char *const names[XATTRS] = { "user.a", "user.b" };
	const struct model_attrs *attrs = &target->attrs;
	struct keel_put put = {
		.path = target->path,
		.kind = target->kind,
		.data = target->data,
		.data_bytes = target->size,
		.attrs = { target->mask, attrs->mode, attrs->uid, attrs->gid, attrs->mtime, xattrs,
			   0 },
	};

	/* In descending order, which the engine has to sort. */
	for (size_t i = XATTRS; i-- > 0;)
		if (attrs->xattrs[i])
			xattrs[put.attrs.xattr_count++] =
				(struct keel_xattr){ names[i], &attrs->xattrs[i], 1 };
	return put;
}

static int create(struct keel_tx *tx, const struct keel_put *put, struct keel_error *err)
{
	switch (put->kind) {
	case KEEL_FILE:
		return keel_tx_write(tx, put->path, put->data, put->data_bytes, &put->attrs, err);
	case KEEL_DIRECTORY:
		return keel_tx_mkdir(tx, put->path, &put->attrs, err);
	case KEEL_SYMLINK:
		return keel_tx_symlink(tx, put->path, put->data, &put->attrs, err);
	default:
		return keel_tx_mknod(tx, put->path, put->kind, 0, 0, &put->attrs, err);
	}
}

/* Backwards, a byte at a time, and leaving out the zeros. */
static int stream(struct keel_tx *tx, const struct keel_put *put, struct keel_error *err)
{
	const char *data = put->data;
	struct keel_writer *writer;

	TRY(keel_tx_open_writer(tx, put->path, &put->attrs, &writer, err));
	for (size_t at = put->data_bytes; at-- > 0;) {
		int rc = data[at] ? keel_writer_write(writer, at, &data[at], 1, err) : KEEL_OK;

		if (rc < 0) {
			keel_writer_abandon(writer);
			return rc;
		}
	}
	return keel_writer_finish(writer, put->data_bytes, err);
}

static int ignore_entry(void *context, const char *name, const struct keel_stat *stat)
{
	return KEEL_OK;
}

int op_perform(const struct op *op, struct keel_tx *tx, struct keel_error *err)
{
	const char *path = op->targets[0].path;
	struct keel_xattr xattrs[MAX_PUTS][XATTRS];
	struct keel_put puts[MAX_PUTS] = { 0 };
	char text[KEEL_TARGET_MAX + 1];
	struct keel_stat stat;
	size_t got;

	for (size_t i = 0; i < op->count; i++)
		puts[i] = put_of(&op->targets[i], xattrs[i]);
	switch (op->verb) {
	case VERB_PUT:
		return keel_tx_put(tx, puts, op->count, err);
	case VERB_CREATE:
		return create(tx, puts, err);
	case VERB_STREAM:
		return stream(tx, puts, err);
	case VERB_LINK:
		return keel_tx_link(tx, op->source, path, err);
	case VERB_RENAME:
		return keel_tx_rename(tx, op->source, path, err);
	case VERB_REMOVE:
		return keel_tx_remove(tx, path, err);
	case VERB_REMOVE_ALL:
		return keel_tx_remove_all(tx, path, err);
	case VERB_SET_ATTRS:
		return keel_tx_set_attrs(tx, path, &puts[0].attrs, NULL, err);
	case VERB_READ:
		return keel_tx_read(tx, path, 0, text, sizeof(text), &got, err);
	case VERB_READLINK:
		return keel_tx_readlink(tx, path, text, err);
	case VERB_LIST:
		return keel_tx_list(tx, path, ignore_entry, NULL, err);
	default:
		return keel_tx_stat(tx, path, &stat, err);
	}
}

void op_print(const struct op *op, int status)
{
	static const char *const verbs[VERBS] = {
		"put",	      "create",	   "stream", "link",	 "rename", "remove",
		"remove_all", "set_attrs", "read",   "readlink", "list",   "stat",
	};

	printf("%-10s %s", verbs[op->verb], op->source);
	for (size_t i = 0; i < op->count; i++) {
		const struct target *target = &op->targets[i];

		printf(" '%s'", target->path);
		if (op->verb <= VERB_CREATE)
			printf(" %s", keel_kind_name(target->kind));
		if (target->mask && (op->verb <= VERB_STREAM || op->verb == VERB_SET_ATTRS))
			printf(" (mask %#x: %o %u:%u)", target->mask, target->attrs.mode,
			       target->attrs.uid, target->attrs.gid);
	}
	printf(" = %s\n", keel_status_name(status));
}
