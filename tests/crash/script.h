/*
 * script.h - changes to a tree, written as text, and two independent ways to make them.
 *
 * A script is operations with semicolons between them:
 *
 *	file P, stream P	write a file with contents of its own, at once or in pieces
 *	incoming P		write one before naming it, and guess its attributes
 *	dir P, symlink P, fifo P
 *	move P Q, link P Q, remove P, prune P
 *	set P
 *
 * Those with one path take attributes: mode=OCTAL, uid=N, gid=N, time=N, and xattrs=LETTERS
 * from a and b (user.a, user.b), A (another user.a), c (a capability), l (an ACL) and
 * d (a default ACL). A new entry's mode is 644 or 755 unless one is given.
 */
#ifndef TESTS_CRASH_SCRIPT_H
#define TESTS_CRASH_SCRIPT_H

#include "support/sim/sim.h"

#define SCRIPT_OPS 64
#define SCRIPT_PATH_BYTES 48

enum verb {
	OP_FILE,
	OP_STREAM,
	OP_INCOMING,
	OP_DIR,
	OP_SYMLINK,
	OP_FIFO,
	OP_MOVE,
	OP_LINK,
	OP_REMOVE,
	OP_PRUNE,
	OP_SET
};

struct op {
	enum verb verb;
	char path[SCRIPT_PATH_BYTES], other[SCRIPT_PATH_BYTES];
	char contents[32];
	struct keel_attrs attrs; /* but for the pointer to these: */
	struct keel_xattr xattrs[6];
};

struct script {
	size_t count;
	struct op ops[SCRIPT_OPS];
};

/* `text` may be NULL. A mistake in it aborts. */
void script_parse(struct script *out, const char *text);
void op_parse(struct op *out, struct span text);

/* Through the engine. */
int op_in_tx(const struct op *op, struct keel_tx *tx, struct keel_error *err);
/* In place, as root, with no engine. */
int op_in_place(const struct op *op, struct sim *sim);

/* A whole transaction. `options` may be NULL. */
int script_commit(const struct script *script, struct sim *sim,
		  const struct keel_tx_options *options, struct keel_error *err);

/* All of a script, which must be possible. */
void script_in_place(const char *text, struct sim *sim);

/* A new simulator with this tree, all durable. */
struct sim *script_build(const char *tree, const struct sim_config *config);

#endif
