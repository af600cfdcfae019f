/* trial.h - seeded runs of transactions, with the engine and the model side by side. */
#ifndef TESTS_TX_MODEL_TRIAL_H
#define TESTS_TX_MODEL_TRIAL_H

#include "unit/tx/model/model.h"

/* All that there is to see at one path. */
struct sight {
	struct keel_stat stat;
	char xattrs[XATTRS];
	char data[KEEL_TARGET_MAX + 1];
	size_t size;
	unsigned names; /* a bit for each */
	bool stranger; /* a name or xattr that no call can have made, such as ".keel" */
};

void sight_add_name(struct sight *sight, const char *name);
void sight_add_xattr(struct sight *sight, const struct keel_xattr *xattr);

/* A tree to run on. It starts empty. */
struct ground {
	struct caller caller;
	bool layered; /* overlayfs: see docs/transactions.md for what that gives up */
	void (*clear)(struct ground *ground);
	int (*begin)(struct ground *ground, const struct keel_tx_options *options,
		     struct keel_tx **out, struct keel_error *err);
	/* Fills in a zeroed sight, without the engine. */
	void (*look)(struct ground *ground, const char *path, struct sight *out);
	/* Between transactions: lose what is not durable, or turn the tree into a lower layer. */
	void (*settle)(struct ground *ground, uint64_t seed);
};

/*
 * Run `count` seeds, or twenty times as many under KEEL_LONG. KEEL_SEED=N runs that
 * one alone, and prints its calls.
 */
void trial_run(struct ground *ground, uint64_t count);

#endif
