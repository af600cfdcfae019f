/* pending.h - a transaction stopped at a chosen moment, and checks on what recovery makes of it. */
#ifndef TESTS_TX_RECOVERY_PENDING_H
#define TESTS_TX_RECOVERY_PENDING_H

#include "crash/trial.h"
#include "support/unit.h"
#include "tx/engine.h"

#define WORKSPACE ".keel/tx-*/"

/* Once `path` exists, or without one after the first barrier of a kind; then so many changes on. */
struct moment {
	const char *path;
	enum barrier_kind barrier;
	unsigned changes;
	bool just_before; /* one change earlier */
};

#define ONCE(present, count) ((struct moment){ .path = (present), .changes = (count) })
#define AFTER(kind, count) ((struct moment){ .barrier = (kind), .changes = (count) })
/* Every wave is durable and logged, and the next change is the commit point. */
#define APPLIED ((struct moment){ .path = ".keel/done-*", .just_before = true })

struct pending {
	struct sim *sim; /* as a kill leaves it */
	struct sim *old, *new; /* the trees before and after an undisturbed commit */
};

/* Takes `old`. */
struct pending pending_in(struct sim *old, const char *change, struct moment moment);
/* As root, on the Strict profile. */
struct pending pending_at(const char *tree, const char *change, struct moment moment);
/* Start to recover it, and stop again. */
void pending_recover_until(struct pending *pending, struct moment moment);
void pending_free(struct pending *pending);

/* A pending transaction that an earlier keel left, and what must become of it. */
struct fixture {
	struct sim *sim;
	enum keel_action action;
	char *recovered; /* a listing */
};

struct fixture fixture_load(const char *path);
void fixture_free(struct fixture *fixture);

/* The ID in the name of the one thing in ".keel". */
uint64_t workspace_id(const struct sim *sim);
/* Set a byte of the pending journal, and make the checksum fit. */
void forge_journal_byte(struct sim *sim, size_t offset, uint8_t value);
/* Rename the journal, as a crash that loses the last rename does. */
void rename_journal(struct sim *sim, const char *from, const char *to);

/* Inspecting foresees `action` and changes nothing; recovering does it, and gives any `tree`. */
void assert_recovers(struct sim *sim, enum keel_action action, const struct sim *tree);
/* Inspect, recover and begin all stop for this reason, and make no call that writes. */
void assert_refused(struct sim *sim, const char *reason);
/* The same, and free it. */
void assert_refused_and_free(struct pending *pending, const char *reason);

#endif
