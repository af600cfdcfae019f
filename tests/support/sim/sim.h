/*
 * sim.h - a filesystem in memory that keeps the contract of tx/store.h, and no more.
 *
 *	struct sim *sim = sim_new(&(struct sim_config){ .umask = 022 });
 *
 *	sim_put(sim, "a", KEEL_FILE, "old", NULL);
 *	sim_sync(sim);
 *	tx_begin(&sim->rt, &sim->store, NULL, &tx, &err);
 *
 * Nothing is durable until the contract says so. A crash is a copy: sim_kill() and
 * sim_power_cut() fill another simulator with what the next process would find, and
 * the first one runs on. So a watcher can crash one run at every change that it makes.
 *
 * All is deterministic, and for one thread. Files are dense, and at most SIM_FILE_MAX.
 * The store is not used up by release(). Running out of real memory aborts.
 */
#ifndef TESTS_SUPPORT_SIM_SIM_H
#define TESTS_SUPPORT_SIM_SIM_H

#include <stdio.h>

#include "base/runtime.h"
#include "support/sim/disk.h"
#include "tx/store.h"

#define SIM_HANDLES 64
#define SIM_FILE_MAX ((uint64_t)16 << 20)
#define SIM_CHOICES 1024

/* What a probe must find out. */
enum sim_defect {
	SIM_SOUND,
	SIM_LACKS_NOREPLACE, /* such a rename is KEEL_ENOTSUP */
	SIM_IGNORES_NOREPLACE, /* it overwrites */
	SIM_RENUMBERS, /* a rename changes the inode number */
	SIM_SPLITS_DEVICES, /* files seem to be on another mount than directories */
	SIM_LACKS_DIR_FLUSH,
};

/* All zeros is a Strict filesystem that can do everything, used by root. */
struct sim_config {
	bool weak; /* a renamed non-directory may keep both names */
	bool no_exchange, no_generations;
	bool layered; /* directories that were there at the last sim_sync() cannot be renamed */
	bool folds_case;
	enum sim_defect defect;
	enum keel_guarantee guarantee; /* 0 is KEEL_GUARANTEE_POWER_CUT */
	uint32_t uid, gid, umask; /* of the caller, who owns the root; only uid 0 is privileged */
	uint32_t other_gid; /* a second group of the caller's, unless 0 */
	uint64_t seed;
};

/* Failures to inject. Calls and allocations count from 1; 0 is never. */
struct sim_fault {
	uint64_t call, allocation;
	int status; /* of the call */
	bool for_good; /* all later ones fail too */
	bool late; /* the call does its work first */
	bool only_growth; /* fail only the calls that need a new block or inode */
};

/* That a directory has an inode under a name. */
struct sim_link {
	uint32_t dir, name, inode;
};

struct sim_event {
	enum {
		SIM_CHANGE, /* one atomic change; a call may make several */
		SIM_FLUSH, /* part of a barrier's set has become durable */
		SIM_BARRIER, /* it is about to succeed */
	} type;
	enum barrier_kind barrier;
	struct sim_link gone, come; /* of a change to entries; otherwise zeros */
};

struct sim;
typedef void sim_watch_fn(void *context, const struct sim *sim, const struct sim_event *event);

/* Another process, which acts just before the store call with this number; 0 is never. */
struct sim_foreign_writer {
	uint64_t call;
	void (*act)(void *context, struct sim *sim);
	void *context;
};

struct sim {
	struct store store;
	struct runtime rt;
	struct sim_config config;

	/* For tests to set. A crash clears them in the copy. */
	struct sim_fault fault;
	struct sim_foreign_writer foreign_writer;
	uint32_t dropped_barriers; /* a bit for each kind that succeeds without doing anything */
	sim_watch_fn *watch;
	void *watch_context;

	/* For tests to read. A crash clears these too. */
	uint64_t calls, allocations, faults; /* fallible calls, and how many of both were failed */
	uint64_t writes; /* calls that change or flush something, or try to */
	uint32_t failed_barriers; /* a bit for each kind that has failed */
	size_t live_blocks, open_handles; /* what has leaked, once the engine is done */
	const char *misuse; /* the first breach of the caller's side of a seam, or NULL */
	bool reused_name; /* a name went to another inode before its removal was durable */

	/* Private. */
	struct disk disk;
	uint64_t random;
	bool outside;
	struct sim_handle {
		uint32_t inode;
		bool writable;
	} handles[SIM_HANDLES];
};

/* An empty root with mode 755. */
struct sim *sim_new(const struct sim_config *config);
/* A new simulator with the result of sim_kill(). State can be copied only between clones. */
struct sim *sim_clone(const struct sim *sim);
void sim_free(struct sim *sim);

/* Make everything durable. */
void sim_sync_changes(struct sim *sim);
/* The same; and on a layered store, all directories go to the lower layer. */
void sim_sync(struct sim *sim);

/* Crashes. `to` is not `from`. */

/* The process dies. What was not durable is still there, and still not durable. */
void sim_kill(struct sim *to, const struct sim *from);

/* Which of the states that the contract allows a power cut leaves. All zeros is the first. */
struct sim_outcome {
	uint64_t seed; /* if not 0, the outcome is drawn from this, and nothing below is used */
	size_t count;
	uint8_t choices[SIM_CHOICES], limits[SIM_CHOICES];
};

void sim_power_cut(struct sim *to, const struct sim *from, struct sim_outcome *outcome);
/* After a cut: go to the next outcome of the same state. False once all have been seen. */
bool sim_next_outcome(struct sim_outcome *outcome);
/* No fewer than there are outcomes; UINT64_MAX at most. */
uint64_t sim_outcome_bound(const struct sim *sim);

/*
 * Someone else at work, as root, by path. These are not watched, counted or failed, and
 * their changes are as far from durable as any. `attrs` may be NULL: the default is the
 * caller's owner and mode 644 or 755. sim_put() replaces nothing.
 */
int sim_put(struct sim *sim, const char *path, uint32_t kind, const char *text,
	    const struct attrs *attrs);
int sim_overwrite(struct sim *sim, const char *path, struct span data);
int sim_rename(struct sim *sim, const char *from, const char *to);
int sim_hard_link(struct sim *sim, const char *from, const char *to);
int sim_remove_all(struct sim *sim, const char *path);
int sim_set_attrs(struct sim *sim, const char *path, const struct attrs *attrs);
/* Give an entry KEEL_STAT_MOUNT, KEEL_STAT_IMMUTABLE or KEEL_STAT_APPEND_ONLY. */
int sim_set_flags(struct sim *sim, const char *path, uint32_t flags);

/* Looking, which changes nothing. In any path, a component that ends in '*' is a prefix. */

/* The inode at `path`, or 0. */
uint32_t sim_lookup(const struct sim *sim, const char *path);
int sim_stat(const struct sim *sim, const char *path, struct keel_stat *out);
/* A file's contents or a symlink's target; empty if missing. Lasts as long as any clone. */
struct span sim_contents(const struct sim *sim, const char *path);
/* Append an inode's xattrs to an empty heap buffer, as a valid set. */
void sim_xattrs(const struct sim *sim, uint32_t inode, struct buf *out);
bool sim_has_link(const struct sim *sim, struct sim_link link);

/* What sim_digest() leaves out. All zeros is nothing. */
struct sim_ignore {
	uint32_t clock; /* from sim_clock(): times that the clock gave later are all alike */
	bool new_identities; /* of inodes made after that */
	bool dir_identities, dir_times;
	const bool *times; /* if not NULL, by inode number: those whose time is left out */
	size_t time_count;
};

static inline uint32_t sim_clock(const struct sim *sim)
{
	return sim->disk.clock;
}

/* The tree without its ".keel": names, kinds, contents, identities, links and attributes. */
uint64_t sim_digest(const struct sim *sim, const struct sim_ignore *ignore);
/* All that a recovery or a further crash could depend on, whether durable or not. */
uint64_t sim_fingerprint(const struct sim *sim);
/* The tree, and the changes that are not durable, for people. */
void sim_print(const struct sim *sim, FILE *out);

/* The C library's heap: it is not counted, and never fails. */
extern const struct heap sim_heap;

/* The next number of a seeded sequence. */
uint64_t sim_random(uint64_t *state);

static inline uint32_t sim_below(uint64_t *state, size_t limit)
{
	return (uint32_t)(sim_random(state) % limit);
}

#endif
