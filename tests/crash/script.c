/* script.c - parses a script, and applies it through the engine or directly to the simulator. */
#include "crash/script.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/xattrs.h"
#include "tx/engine.h"
#include "tx/stage/incoming.h"

static const struct {
	const char *word;
	uint32_t kind;
} verbs[] = {
	[OP_FILE] = { "file", KEEL_FILE },
	[OP_STREAM] = { "stream", KEEL_FILE },
	[OP_INCOMING] = { "incoming", KEEL_FILE },
	[OP_DIR] = { "dir", KEEL_DIRECTORY },
	[OP_SYMLINK] = { "symlink", KEEL_SYMLINK },
	[OP_FIFO] = { "fifo", KEEL_FIFO },
	[OP_MOVE] = { "move", 0 },
	[OP_LINK] = { "link", 0 },
	[OP_REMOVE] = { "remove", 0 },
	[OP_PRUNE] = { "prune", 0 },
	[OP_SET] = { "set", 0 },
};

/* u::rwx, u:9:r-x, g::r-x, m::r-x, o::r-x */
static const char acl[] = "\2\0\0\0"
			  "\1\0\7\0\377\377\377\377"
			  "\2\0\5\0\11\0\0\0"
			  "\4\0\5\0\377\377\377\377"
			  "\20\0\5\0\377\377\377\377"
			  "\40\0\5\0\377\377\377\377";

static struct keel_xattr xattr_of(char letter)
{
	static const char letters[] = "aAbcld";
	static const struct keel_xattr xattrs[] = {
		{ "user.a", "one", 3 },
		{ "user.a", "two", 3 },
		{ "user.b", "", 0 },
		{ XATTR_CAPABILITY, "cap", 3 },
		{ XATTR_ACL_ACCESS, acl, sizeof(acl) - 1 },
		{ XATTR_ACL_DEFAULT, acl, sizeof(acl) - 1 },
	};
	const char *at = strchr(letters, letter);

	ASSERT(at);
	return xattrs[at - letters];
}

static void parse_attr(struct op *op, const char *word)
{
	struct keel_attrs *attrs = &op->attrs;
	const char *value = strchr(word, '=');
	uint32_t number;

	ASSERT(value);
	number = (uint32_t)strtoul(++value, NULL, word[0] == 'm' ? 8 : 10);
	switch (word[0]) {
	case 'm':
		attrs->mask |= KEEL_ATTR_MODE;
		attrs->mode = number;
		break;
	case 'u':
		attrs->mask |= KEEL_ATTR_UID;
		attrs->uid = number;
		break;
	case 'g':
		attrs->mask |= KEEL_ATTR_GID;
		attrs->gid = number;
		break;
	case 't':
		attrs->mask |= KEEL_ATTR_MTIME;
		attrs->mtime.sec = number;
		break;
	default:
		ASSERT(word[0] == 'x' && strlen(value) <= ARRAY_LEN(op->xattrs));
		attrs->mask |= KEEL_ATTR_XATTRS | KEEL_ATTR_ACL;
		while (*value)
			op->xattrs[attrs->xattr_count++] = xattr_of(*value++);
	}
}

/* Take the text up to the next `end`, without leading spaces. */
static struct span take_until(struct span *text, char end)
{
	struct span piece = { 0 }, skipped;

	while (span_starts_with(*text, " "))
		span_take(text, 1, &skipped);
	span_take(text, span_find(*text, (uint8_t)end), &piece);
	span_take(text, 1, &skipped);
	return piece;
}

static bool take_word(struct span *text, char word[SCRIPT_PATH_BYTES])
{
	struct span piece = take_until(text, ' ');

	ASSERT(piece.len < SCRIPT_PATH_BYTES);
	return text_format(word, SCRIPT_PATH_BYTES, "%.*s", SPAN_ARG(piece));
}

void op_parse(struct op *out, struct span text)
{
	uint64_t hash = hash_bytes(0, text);
	char word[SCRIPT_PATH_BYTES];

	*out = (struct op){ 0 };
	take_word(&text, word);
	while (strcmp(word, verbs[out->verb].word) != 0)
		ASSERT(++out->verb < ARRAY_LEN(verbs));
	take_word(&text, out->path);
	if (out->verb == OP_MOVE || out->verb == OP_LINK)
		take_word(&text, out->other);
	if (verbs[out->verb].kind && out->verb != OP_SYMLINK)
		parse_attr(out, out->verb == OP_DIR ? "mode=755" : "mode=644");
	while (take_word(&text, word))
		parse_attr(out, word);
	if (verbs[out->verb].kind == KEEL_FILE || out->verb == OP_SYMLINK)
		text_format(out->contents, sizeof(out->contents), "%016jx", (uintmax_t)hash);
}

void script_parse(struct script *out, const char *text)
{
	out->count = 0;
	for (struct span rest = span_str(text ? text : ""); rest.len; out->count++) {
		ASSERT(out->count < SCRIPT_OPS);
		op_parse(&out->ops[out->count], take_until(&rest, ';'));
	}
}

/* The second half goes first. */
static int stream(const struct op *op, const struct keel_attrs *attrs, struct keel_tx *tx,
		  struct keel_error *err)
{
	size_t bytes = strlen(op->contents), half = bytes / 2;
	struct keel_writer *writer;
	int rc;

	TRY(keel_tx_open_writer(tx, op->path, attrs, &writer, err));
	rc = keel_writer_write(writer, half, op->contents + half, bytes - half, err);
	if (rc == KEEL_OK)
		rc = keel_writer_write(writer, 0, op->contents, half, err);
	if (rc == KEEL_OK)
		return keel_writer_finish(writer, bytes, err);
	keel_writer_abandon(writer);
	return rc;
}

/* The guess is right if the file is given a time and no set-id bit, owner or xattr. */
static int incoming(const struct keel_put *put, struct keel_tx *tx, struct keel_error *err)
{
	struct incoming_file unused, file;
	const struct incoming_file *placed = &file;
	const struct keel_attrs guess = { .mode = put->attrs.mode, .mtime = put->attrs.mtime };
	const struct incoming_put puts[] = { { span_str("never placed"), guess, &unused },
					     { span_of(put->data, put->data_bytes), guess,
					       &file } };
	size_t done;

	if (!incoming_is_possible(tx))
		return keel_tx_put(tx, put, 1, err);
	TRY(incoming_put(tx, put->attrs.mode % INCOMING_DIRS, puts, ARRAY_LEN(puts), err));
	return incoming_place(tx, put, &placed, 1, &done, err);
}

int op_in_tx(const struct op *op, struct keel_tx *tx, struct keel_error *err)
{
	struct keel_put put = { op->path, verbs[op->verb].kind, .data = op->contents,
				.data_bytes = strlen(op->contents), .attrs = op->attrs };

	put.attrs.xattrs = op->xattrs;
	switch (op->verb) {
	case OP_STREAM:
		return stream(op, &put.attrs, tx, err);
	case OP_INCOMING:
		return incoming(&put, tx, err);
	case OP_MOVE:
		return keel_tx_rename(tx, op->path, op->other, err);
	case OP_LINK:
		return keel_tx_link(tx, op->path, op->other, err);
	case OP_REMOVE:
		return keel_tx_remove_all(tx, op->path, err);
	case OP_PRUNE:
		return keel_tx_prune(tx, op->path, err);
	case OP_SET:
		return keel_tx_set_attrs(tx, op->path, &put.attrs, NULL, err);
	default:
		return keel_tx_put(tx, &put, 1, err);
	}
}

/* A file takes over the owner and xattrs of one that it replaces, and then gets `attrs`. */
static int put_in_place(const struct op *op, const struct attrs *attrs, struct sim *sim)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(&sim_heap);
	uint32_t kind = verbs[op->verb].kind;
	struct attrs kept = { 0 };
	struct keel_stat old;

	if (kind == KEEL_FILE && sim_stat(sim, op->path, &old) == KEEL_OK && old.kind == kind) {
		sim_xattrs(sim, (uint32_t)old.inode, &xattrs);
		kept = (struct attrs){ ATTR_OWNER | KEEL_ATTR_XATTRS, .uid = old.uid,
				       .gid = old.gid, .xattrs = buf_span(&xattrs) };
		TRY(sim_remove_all(sim, op->path));
	}
	TRY(sim_put(sim, op->path, kind, op->contents, &kept));
	return sim_set_attrs(sim, op->path, attrs);
}

int op_in_place(const struct op *op, struct sim *sim)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(&sim_heap);
	const struct keel_attrs *wanted = &op->attrs;
	struct attrs attrs = { wanted->mask & ATTR_ALL, wanted->mode, wanted->uid, wanted->gid,
			       .mtime = wanted->mtime };

	for (size_t i = 0; i < wanted->xattr_count; i++)
		TRY(xattrs_add(&xattrs, span_str(op->xattrs[i].name), xattr_value(&op->xattrs[i]),
			       NULL));
	TRY(xattrs_sort(&xattrs, NULL));
	attrs.xattrs = buf_span(&xattrs);

	switch (op->verb) {
	case OP_MOVE:
		return sim_rename(sim, op->path, op->other);
	case OP_LINK:
		return sim_hard_link(sim, op->path, op->other);
	case OP_REMOVE:
	case OP_PRUNE:
		return sim_remove_all(sim, op->path);
	case OP_SET:
		return sim_set_attrs(sim, op->path, &attrs);
	default:
		return put_in_place(op, &attrs, sim);
	}
}

int script_commit(const struct script *script, struct sim *sim,
		  const struct keel_tx_options *options, struct keel_error *err)
{
	struct keel_tx *tx;
	int rc = tx_begin(&sim->rt, &sim->store, options, &tx, err);

	for (size_t i = 0; rc == KEEL_OK && i < script->count; i++)
		rc = op_in_tx(&script->ops[i], tx, err);
	if (rc == KEEL_OK)
		rc = keel_tx_commit(tx, err);
	keel_tx_free(tx);
	return rc;
}

void script_in_place(const char *text, struct sim *sim)
{
	struct script script;

	script_parse(&script, text);
	for (size_t i = 0; i < script.count; i++) {
		/* So that a transaction's write of the same path has other contents. */
		script.ops[i].contents[0] = script.ops[i].contents[0] ? '-' : 0;
		SURELY(op_in_place(&script.ops[i], sim) == KEEL_OK);
	}
}

struct sim *script_build(const char *tree, const struct sim_config *config)
{
	struct sim *sim = sim_new(config);

	script_in_place(tree, sim);
	sim_sync(sim);
	return sim;
}
