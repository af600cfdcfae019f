/*
 * rmtree.c - removal that allocates nothing, as one group of requests.
 *
 * If the entries and all below them fit in a group, that is all. Otherwise the group
 * turns the first directory into a condemned private directory and moves the others
 * into it, and recovery deletes that. This needs room for one short name each.
 */
#include "base/arena.h"
#include "base/entry.h"
#include "base/text.h"
#include "base/vec.h"
#include "imagestore/internal.h"
#include "tx/engine.h"

struct victim {
	struct store_dentry dentry;
	uint32_t kind;
	store_handle node; /* of a directory */
};

struct erasure {
	struct store *store;
	const struct heap *heap;
	struct arena names;
	VEC(struct victim) victims; /* each after its directory */
	VEC(struct fs_call) calls;
	store_handle listed;
};

static void erasure_free(struct erasure *erasure)
{
	VEC_FREE(erasure->heap, &erasure->victims);
	VEC_FREE(erasure->heap, &erasure->calls);
	arena_free(&erasure->names);
}

static int add_victim(void *context, const char *name, uint32_t kind)
{
	struct erasure *erasure = context;
	struct victim victim = { { erasure->listed, arena_copy(&erasure->names, span_str(name)) },
				 .kind = kind };

	if (erasure->victims.count == FS_BATCH_REQUESTS)
		return KEEL_ELIMIT;
	return victim.dentry.name && VEC_PUSH(erasure->heap, &erasure->victims, victim)
		       ? KEEL_OK
		       : KEEL_ENOMEM;
}

static int add_path(struct erasure *erasure, const char *path, struct keel_error *err)
{
	struct fs_entry entry = { (fs_node)erasure->store->root, .stat.kind = KEEL_DIRECTORY };
	struct span rest = span_str(path), name;
	struct victim victim = { 0 };

	while (path_next(&rest, &name)) {
		if (entry.stat.kind != KEEL_DIRECTORY)
			return FAIL_PLAIN(err, KEEL_ENOTDIR);
		victim.dentry.dir = (store_handle)entry.node;
		victim.dentry.name = arena_copy(&erasure->names, name);
		if (!victim.dentry.name)
			return FAIL_MEMORY(err);
		TRY(volume_find(erasure->store, victim.dentry, &entry, err));
	}
	if (!victim.dentry.name)
		return FAIL(err, KEEL_EINVAL, "the root itself cannot be removed");
	victim.kind = entry.stat.kind;
	victim.node = (store_handle)entry.node;
	return VEC_PUSH(erasure->heap, &erasure->victims, victim) ? KEEL_OK : FAIL_MEMORY(err);
}

static int add_call(struct erasure *erasure, struct fs_call call, struct keel_error *err)
{
	return VEC_PUSH(erasure->heap, &erasure->calls, call) ? KEEL_OK : FAIL_MEMORY(err);
}

static int run_group(struct erasure *erasure, struct keel_error *err)
{
	size_t count = erasure->calls.count, done;

	erasure->calls.count = 0;
	return volume_submit(erasure->store, erasure->calls.at, count, FS_RUN_GROUP, &done, err);
}

/* KEEL_ELIMIT if it is too much for one call, or for the volume's journal. */
static int erase_outright(struct erasure *erasure, struct keel_error *err)
{
	for (size_t i = 0; i < erasure->victims.count; i++) {
		struct fs_entry entry;
		int rc;

		if (erasure->victims.at[i].kind != KEEL_DIRECTORY)
			continue;
		TRY(volume_find(erasure->store, erasure->victims.at[i].dentry, &entry, err));
		erasure->listed = (store_handle)entry.node;
		rc = volume_list(erasure->store, erasure->listed, add_victim, erasure, err);
		TRY(rc == KEEL_ENOMEM ? FAIL_MEMORY(err) : rc);
	}
	for (size_t i = erasure->victims.count; i-- > 0;) {
		const struct victim *victim = &erasure->victims.at[i];

		TRY(add_call(erasure, call_to_remove(victim->dentry, victim->kind), err));
	}
	return run_group(erasure, err);
}

static int condemn_first(struct erasure *erasure, const struct victim *dir, struct keel_error *err)
{
	const struct store_dentry private = { erasure->store->root, PRIVATE_NAME };
	struct fs_call mark = call_on(FS_SET_ATTRS, dir->node);

	mark.request.made.attrs =
		(struct attrs){ KEEL_ATTR_MODE | KEEL_ATTR_UID, .mode = CONDEMNED_MODE };
	TRY(add_call(erasure, call_to_rename(dir->dentry, private), err));
	return add_call(erasure, mark, err);
}

static int condemn_further(struct erasure *erasure, const struct victim *dir, store_handle first,
			   struct keel_error *err)
{
	char text[24];
	size_t len = text_format(text, sizeof(text), PRIVATE_NAME "%zu", erasure->calls.count);
	const struct store_dentry inside = { first,
					     arena_copy(&erasure->names, span_of(text, len)) };

	return inside.name ? add_call(erasure, call_to_rename(dir->dentry, inside), err)
			   : FAIL_MEMORY(err);
}

static int condemn(struct erasure *erasure, size_t count, struct keel_error *err)
{
	const struct victim *first = NULL;

	for (const struct victim *it = erasure->victims.at; count--; it++) {
		if (it->kind != KEEL_DIRECTORY)
			TRY(add_call(erasure, call_to_remove(it->dentry, it->kind), err));
		else if (first)
			TRY(condemn_further(erasure, it, first->node, err));
		else
			TRY(condemn_first(erasure, first = it, err));
	}
	return run_group(erasure, err);
}

int imagestore_erase(struct store *store, const char *const *paths, size_t count,
		     const struct keel_tx_options *options, struct keel_error *err)
{
	const struct runtime *rt = volume_of(store)->rt;
	CLEANUP(erasure_free)
	struct erasure erasure = { store, &rt->heap, .names = arena_on(&rt->heap) };
	int rc;

	for (size_t i = 0; i < count; i++)
		TRY(error_at(err, add_path(&erasure, paths[i], err), paths[i]));
	rc = count > FS_BATCH_REQUESTS ? KEEL_ELIMIT : erase_outright(&erasure, err);
	if (rc == KEEL_ELIMIT)
		rc = condemn(&erasure, count, err);
	if (rc == KEEL_ELIMIT)
		return FAIL(err, KEEL_ENOSPC,
			    "the volume is too full to remove so many at once; remove a few first");

	/* The commit point is in the group, and this makes it durable. */
	if (rc == KEEL_OK && store->ops->barrier(store, BARRIER_COMMIT, err) < 0)
		return error_recast(err, KEEL_EUNKNOWN);
	if (rc == KEEL_ESERVER)
		return error_recast(err, KEEL_EUNKNOWN);
	return rc < 0 ? rc : tx_recover(rt, store, options, NULL, err);
}
