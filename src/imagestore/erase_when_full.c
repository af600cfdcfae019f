/*
 * erase_when_full.c - removes entries atomically from a volume that has no room for a workspace.
 *
 * The server applies a group of requests (FS_RUN_GROUP) as one transaction of its journal. If the
 * entries and all below them fit in a group, they are simply unlinked. Otherwise one group renames
 * the first directory to .keel, gives it DELETING_MODE and moves the other directories into it, and
 * recovery then deletes that. This needs room for one short name for each directory.
 *
 * Where the whole session is one commit, as on FAT, any number are unlinked with no group.
 */
#include "base/arena.h"
#include "base/entry.h"
#include "base/text.h"
#include "base/vec.h"
#include "imagestore/internal.h"
#include "tx/engine.h"

struct target {
	struct store_dentry dentry;
	uint32_t kind;
	store_handle node; /* of a directory */
};

struct erasure {
	struct store *store;
	const struct heap *heap;
	struct arena names;
	VEC(struct target) targets; /* each after its directory */
	VEC(struct fs_call) calls;
	store_handle listed;
	enum fs_run how;
	uint64_t most_targets;
};

static void erasure_free(struct erasure *erasure)
{
	VEC_FREE(erasure->heap, &erasure->targets);
	VEC_FREE(erasure->heap, &erasure->calls);
	arena_free(&erasure->names);
}

static int add_target(void *context, const char *name, uint32_t kind)
{
	struct erasure *erasure = context;
	struct target target = { { erasure->listed, arena_copy(&erasure->names, span_str(name)) },
				 .kind = kind };

	if (erasure->targets.count >= erasure->most_targets)
		return KEEL_ELIMIT;
	return target.dentry.name && VEC_PUSH(erasure->heap, &erasure->targets, target)
		       ? KEEL_OK
		       : KEEL_ENOMEM;
}

static int add_path(struct erasure *erasure, const char *path, struct keel_error *err)
{
	struct fs_entry entry = { (fs_node)erasure->store->root, .stat.kind = KEEL_DIRECTORY };
	struct span rest = span_str(path), name;
	struct target target = { 0 };

	while (path_next(&rest, &name)) {
		if (entry.stat.kind != KEEL_DIRECTORY)
			return FAIL_PLAIN(err, KEEL_ENOTDIR);
		target.dentry.dir = (store_handle)entry.node;
		target.dentry.name = arena_copy(&erasure->names, name);
		if (!target.dentry.name)
			return FAIL_MEMORY(err);
		TRY(imagestore_find(erasure->store, target.dentry, &entry, err));
	}
	if (!target.dentry.name)
		return FAIL(err, KEEL_EINVAL, "the root itself cannot be removed");
	target.kind = entry.stat.kind;
	target.node = (store_handle)entry.node;
	return VEC_PUSH(erasure->heap, &erasure->targets, target) ? KEEL_OK : FAIL_MEMORY(err);
}

static int add_call(struct erasure *erasure, struct fs_call call, struct keel_error *err)
{
	return VEC_PUSH(erasure->heap, &erasure->calls, call) ? KEEL_OK : FAIL_MEMORY(err);
}

static int run_calls(struct erasure *erasure, struct keel_error *err)
{
	size_t count = erasure->calls.count, done;

	erasure->calls.count = 0;
	return imagestore_submit(erasure->store, erasure->calls.at, count, erasure->how, &done,
				 err);
}

/* KEEL_ELIMIT if it is too much for one call, or for the volume's journal. */
static int erase_outright(struct erasure *erasure, struct keel_error *err)
{
	for (size_t i = 0; i < erasure->targets.count; i++) {
		struct fs_entry entry;
		int rc;

		if (erasure->targets.at[i].kind != KEEL_DIRECTORY)
			continue;
		TRY(imagestore_find(erasure->store, erasure->targets.at[i].dentry, &entry, err));
		erasure->listed = (store_handle)entry.node;
		rc = imagestore_list(erasure->store, erasure->listed, add_target, erasure, err);
		TRY(rc == KEEL_ENOMEM ? FAIL_MEMORY(err) : rc);
	}
	for (size_t i = erasure->targets.count; i-- > 0;) {
		const struct target *target = &erasure->targets.at[i];

		TRY(add_call(erasure, call_to_remove(target->dentry, target->kind), err));
	}
	return run_calls(erasure, err);
}

static int rename_to_private_dir(struct erasure *erasure, const struct target *dir,
				 struct keel_error *err)
{
	const struct store_dentry private = { erasure->store->root, PRIVATE_NAME };
	struct fs_call set_mode = call_on(FS_SET_ATTRS, dir->node);

	set_mode.request.made.attrs =
		(struct attrs){ KEEL_ATTR_MODE | KEEL_ATTR_UID, .mode = DELETING_MODE };
	TRY(add_call(erasure, call_to_rename(dir->dentry, private), err));
	return add_call(erasure, set_mode, err);
}

static int rename_into_private_dir(struct erasure *erasure, const struct target *dir,
				   store_handle first, struct keel_error *err)
{
	char text[24];
	size_t len = text_format(text, sizeof(text), PRIVATE_NAME "%zu", erasure->calls.count);
	const struct store_dentry inside = { first,
					     arena_copy(&erasure->names, span_of(text, len)) };

	return inside.name ? add_call(erasure, call_to_rename(dir->dentry, inside), err)
			   : FAIL_MEMORY(err);
}

static int move_to_private_dir(struct erasure *erasure, size_t count, struct keel_error *err)
{
	const struct target *first = NULL;

	for (const struct target *it = erasure->targets.at; count--; it++) {
		if (it->kind != KEEL_DIRECTORY)
			TRY(add_call(erasure, call_to_remove(it->dentry, it->kind), err));
		else if (first)
			TRY(rename_into_private_dir(erasure, it, first->node, err));
		else
			TRY(rename_to_private_dir(erasure, first = it, err));
	}
	return run_calls(erasure, err);
}

int imagestore_erase(struct store *store, const char *const *paths, size_t count,
		     const struct keel_tx_options *options, struct keel_error *err)
{
	const struct runtime *rt = imagestore_of(store)->rt;
	const bool is_one_commit = fs_has(&store->traits, FS_TRAIT_TRANSIENT_INODES);
	CLEANUP(erasure_free)
	struct erasure erasure = { store, &rt->heap, .names = arena_on(&rt->heap),
				   .how = is_one_commit ? FS_RUN_ALL : FS_RUN_GROUP,
				   .most_targets =
					   is_one_commit ? store->most_names : FS_BATCH_REQUESTS };
	int rc;

	for (size_t i = 0; i < count; i++)
		TRY(error_at(err, add_path(&erasure, paths[i], err), paths[i]));
	rc = count > erasure.most_targets ? KEEL_ELIMIT : erase_outright(&erasure, err);
	if (rc == KEEL_ELIMIT && !is_one_commit)
		rc = move_to_private_dir(&erasure, count, err);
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
