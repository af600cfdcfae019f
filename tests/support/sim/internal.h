/* internal.h - the simulator's inode-level functions, and the macro that counts and fails calls. */
#ifndef TESTS_SUPPORT_SIM_INTERNAL_H
#define TESTS_SUPPORT_SIM_INTERNAL_H

#include "base/entry.h"
#include "base/error.h"
#include "support/sim/sim.h"

enum access { MAY_SEARCH = 1, MAY_WRITE = 2, MAY_READ = 4 };
enum call_class { CALL_READS, CALL_WRITES, CALL_GROWS };

#define FROZEN (KEEL_STAT_IMMUTABLE | KEEL_STAT_APPEND_ONLY)

/*
 * The body of a store call: count it, fail it if that is due, and fill in `err`.
 * `work` returns a bare status.
 */
#define CALL(sim, class, err, work) \
	call_end(sim, class, call_begin(sim, class) ? (work) : (sim)->fault.status, err)

bool call_begin(struct sim *sim, enum call_class class);
int call_end(struct sim *sim, enum call_class class, int rc, struct keel_error *err);
bool call_is_failing(const struct sim *sim, enum call_class class);

static inline struct sim *sim_of(struct store *store)
{
	return CONTAINER_OF(store, struct sim, store);
}

static inline struct inode *sim_inode(const struct sim *sim, uint32_t number)
{
	return disk_inode(&sim->disk, number);
}

static inline bool sim_is_dir(const struct sim *sim, uint32_t number)
{
	return sim_inode(sim, number)->kind == KEEL_DIRECTORY;
}

static inline bool sim_is_privileged(const struct sim *sim)
{
	return sim->outside || !sim->config.uid;
}

/* sim.c */
void sim_misuse(struct sim *sim, const char *what);
void sim_notify(const struct sim *sim, struct sim_event event);
void sim_collect(struct sim *sim);
/* Make `to` a new process on the same kind of filesystem. Leaves its disk alone. */
void sim_restart(struct sim *to, const struct sim *from);

/* runtime.c */
extern const struct runtime sim_runtime;
struct keel_time sim_time(const struct sim *sim, uint32_t time);
uint32_t sim_time_value(const struct sim *sim, struct keel_time time);

/* store.c */
extern const struct store_ops sim_ops;

/* lookup.c. A `kind` of 0 accepts any. */
int handle_open(struct sim *sim, uint32_t inode, bool writable, store_handle *out);
int handle_get(struct sim *sim, store_handle handle, uint32_t kind, uint32_t *inode);
/* The entry's cell, with its inode, or 0, as the value. */
struct write entry_find(const struct sim *sim, uint32_t dir, struct span name);
int dentry_find(struct sim *sim, struct store_dentry dentry, struct write *out);
/* The inode at a dentry, whose name may be NULL. */
int dentry_inode(struct sim *sim, struct store_dentry dentry, uint32_t *out);
void inode_describe(const struct sim *sim, uint32_t number, struct keel_stat *out);

/* attrs.c */
bool caller_owns(const struct sim *sim, uint32_t inode);
bool caller_has_right(const struct sim *sim, enum store_right right, uint32_t id);
bool caller_may_set_xattr(const struct sim *sim, uint32_t kind, const char *name);
int inode_access(const struct sim *sim, uint32_t inode, uint32_t wanted);
void inode_set(struct sim *sim, struct write write);
int inode_set_attrs(struct sim *sim, uint32_t inode, const struct attrs *attrs, uint32_t *lost);
/* A new inode with no name, as it would be if made in `dir` with this mode. */
uint32_t inode_new(struct sim *sim, uint32_t dir, uint32_t kind, uint32_t mode);

/* entries.c: these take the cell of each entry, from entry_find(). */
int entry_create(struct sim *sim, struct write at, struct store_item *item);
int entry_link(struct sim *sim, struct write from, struct write to);
int entry_rename(struct sim *sim, struct write from, struct write to, enum store_rename how);
int entry_remove(struct sim *sim, struct write at, uint32_t kind);
int file_write(struct sim *sim, uint32_t inode, uint64_t offset, struct span data);
int file_finish(struct sim *sim, uint32_t inode, struct store_item *item, uint64_t size_bytes);

#endif
