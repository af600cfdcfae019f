/*
 * model.h - a reference model of what <keel/tx.h> promises, as a plain array of inodes.
 *
 * It shares no code with the engine. A model is a value, so a copy is a snapshot.
 * An inode keeps its index for life, which is how identities are tracked.
 */
#ifndef TESTS_TX_MODEL_MODEL_H
#define TESTS_TX_MODEL_MODEL_H

#include <keel/tx.h>
#include <stdbool.h>

/* Names are "a", "b"..., and xattrs "user.a", "user.b"... Few, so that calls collide. */
enum { NAMES = 4, XATTRS = 2, DATA_BYTES = 32, PATH_BYTES = 256, MAX_INODES = 512, MAX_PUTS = 4 };
enum { NO_INODE, MODEL_ROOT };

struct model_attrs {
	uint32_t mode, uid, gid;
	struct keel_time mtime;
	char xattrs[XATTRS]; /* one byte each, or 0 if it is absent */
};

struct model_inode {
	uint32_t kind;
	struct model_attrs attrs;
	char data[DATA_BYTES];
	size_t size;
	uint16_t entries[NAMES];

	uint64_t number; /* on the store; 0 until it has been seen there */
	bool timed; /* `mtime` is promised */
	bool time_asked; /* this transaction set `mtime`, which then outlasts moving entries */
};

struct caller {
	uint32_t uid, gid, umask;
	bool privileged;
};

struct model {
	struct caller caller;
	struct model_inode inodes[MAX_INODES];
	uint16_t count;
};

enum verb {
	VERB_PUT, /* the only one with more than one target */
	VERB_CREATE,
	VERB_STREAM,
	VERB_LINK,
	VERB_RENAME,
	VERB_REMOVE,
	VERB_REMOVE_ALL,
	VERB_SET_ATTRS,
	VERB_READ,
	VERB_READLINK,
	VERB_LIST,
	VERB_STAT,
	VERBS
};

struct target {
	char path[PATH_BYTES];
	uint32_t kind, mask;
	struct model_attrs attrs;
	char data[DATA_BYTES + 1];
	size_t size;
};

struct op {
	enum verb verb;
	char source[PATH_BYTES]; /* of a link or rename */
	struct target targets[MAX_PUTS];
	size_t count;
};

void model_init(struct model *model, struct caller caller, const struct keel_stat *root);

/* Returns the status that the call must give. */
int model_apply(struct model *model, const struct op *op);
void model_commit(struct model *model);

/* The inode at `path`, or a negative status. */
int model_find(const struct model *model, const char *path);
uint32_t model_count_links(const struct model *model, uint16_t dir, uint16_t inode);

/* generate.c: a call that is likely, but not sure, to make sense for this tree. */
void op_generate(struct op *op, const struct model *model, uint64_t *rng);
uint32_t random_below(uint64_t *rng, uint32_t limit);

/* perform.c: make the same call on the engine. */
int op_perform(const struct op *op, struct keel_tx *tx, struct keel_error *err);
void op_print(const struct op *op, int status);

#endif
