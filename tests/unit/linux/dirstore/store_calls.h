/* store_calls.h - short wrappers that call struct store_ops on the store that the test has open. */
#ifndef TESTS_LINUX_DIRSTORE_STORE_CALLS_H
#define TESTS_LINUX_DIRSTORE_STORE_CALLS_H

#include "unit/linux/dirstore/fs_matrix.h"

#define CALL(op, ...) (env.store->ops->op(env.store, __VA_ARGS__))

/* A name in the root, or the root for NULL. */
static inline struct store_dentry at(const char *name)
{
	return (struct store_dentry){ env.store->root, name };
}

static inline struct store_item item_of(const char *name, uint32_t kind, uint32_t mode)
{
	return (struct store_item){
		.dentry = at(name),
		.kind = kind,
		.data = span_str(kind == KEEL_FILE || kind == KEEL_SYMLINK ? "data" : ""),
		.attrs = { .mask = kind == KEEL_SYMLINK ? 0 : KEEL_ATTR_MODE, .mode = mode },
	};
}

static inline int create(struct store_item *item)
{
	size_t done;

	return CALL(create, item, 1, &done, NULL);
}

static inline struct keel_stat identify(const char *name)
{
	struct keel_stat stat;

	assert_ok(CALL(identify, at(name), &stat, NULL));
	return stat;
}

static inline int set_attrs(const char *name, struct attrs attrs, uint32_t *lost)
{
	struct keel_stat stat = identify(name);

	return CALL(set_attrs, at(name), identity_of(&stat), &attrs, lost, NULL);
}

/* Open a directory below the root, and close it again. */
static inline int reach(const char *path)
{
	struct keel_stat stat;
	store_handle dir;

	TRY(CALL(open_dir, env.store->root, path, &dir, &stat, NULL));
	CALL(close, dir);
	return KEEL_OK;
}

#endif
