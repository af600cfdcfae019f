/* trial.h - runs seeded random transactions on a backend, and compares them with the model. */
#ifndef TESTS_TX_MODEL_TRIAL_H
#define TESTS_TX_MODEL_TRIAL_H

#include "unit/tx/model/model.h"

/* All that there is to see at one path. */
struct observed {
	struct keel_stat stat;
	char xattrs[XATTRS];
	char data[KEEL_TARGET_MAX + 1];
	size_t size;
	unsigned names; /* a bit for each */
	bool unexpected; /* a name or xattr that no call can have made, such as ".keel" */
};

void observed_add_name(struct observed *seen, const char *name);
void observed_add_xattr(struct observed *seen, const struct keel_xattr *xattr);

/* A tree to run on. It starts empty. */
struct backend {
	struct caller caller;
	bool layered; /* overlayfs: see docs/transactions.md for what that gives up */
	void (*clear)(struct backend *backend);
	int (*begin)(struct backend *backend, const struct keel_tx_options *options,
		     struct keel_tx **out, struct keel_error *err);
	/* Fills in a zeroed `out`, without the engine. */
	void (*observe)(struct backend *backend, const char *path, struct observed *out);
	/* Between transactions: lose what is not durable, or turn the tree into a lower layer. */
	void (*after_commit)(struct backend *backend, uint64_t seed);
};

/*
 * Run `count` seeds, or twenty times as many under KEEL_LONG. KEEL_SEED=N runs that
 * one alone, and prints its calls.
 */
void trial_run(struct backend *backend, uint64_t count);

#endif
