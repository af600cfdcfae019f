/*
 * memtree.c - a hash table of paths, filled from the real tree on demand, and the staging of its
 * differences from that tree.
 *
 * Staging makes four passes, so that files can swap names: move renamed files to temporary names,
 * remove what is gone, create directories and put files in place, and set the execute bits.
 */
#include "jobs/patch/memtree.h"

#include <inttypes.h>

#include "base/entry.h"
#include "jobs/common/read_whole.h"
#include "linux/sys/runtime.h"
#include "tx/stage/tx.h"

enum { READ_BITS = 0444, EXECUTE_BITS = 0111 };

struct memtree memtree_of(struct job_tx *job_tx)
{
	return (struct memtree){ .job_tx = job_tx,
				 .arena = arena_on(HOST_HEAP),
				 .seed = host_runtime.random(&host_runtime) };
}

void memtree_free(struct memtree *memtree)
{
	for (struct blob *blob = memtree->blobs; blob; blob = blob->next)
		buf_free(&blob->data);
	VEC_FREE(HOST_HEAP, &memtree->slots);
	VEC_FREE(HOST_HEAP, &memtree->gets);
	VEC_FREE(HOST_HEAP, &memtree->puts);
	table_free(&memtree->table, HOST_HEAP);
	arena_free(&memtree->arena);
}

struct blob *memtree_blob(struct memtree *memtree, uint32_t kind)
{
	struct blob *blob = ARENA_NEW(&memtree->arena, struct blob);

	if (blob) {
		*blob = (struct blob){ .kind = kind,
				       .data = buf_on(HOST_HEAP),
				       .loaded = true,
				       .next = memtree->blobs };
		memtree->blobs = blob;
	}
	return blob;
}

static int stat_slot(struct memtree *memtree, struct slot *slot, struct keel_error *err)
{
	struct keel_stat stat;
	struct tx_path path;
	int rc;

	if (slot->parent && slot->parent->real_kind != KEEL_DIRECTORY)
		return KEEL_OK;
	rc = keel_tx_stat(memtree->job_tx->target.tx,
			  job_tx_path(memtree->job_tx, slot->path, &path), &stat, err);
	if (rc < 0)
		return rc == KEEL_ENOENT ? KEEL_OK : rc;
	slot->real_kind = stat.kind;
	if (stat.kind == KEEL_DIRECTORY)
		return KEEL_OK;
	slot->real = slot->now = memtree_blob(memtree, stat.kind);
	if (!slot->real)
		return FAIL_MEMORY(err);
	slot->real->mode = stat.mode;
	slot->real->executable = stat.mode & MODE_OWNER_SEARCH;
	slot->real->origin = slot;
	slot->real->size_bytes = stat.size_bytes;
	slot->real->links = stat.links;
	slot->real->loaded = false;
	return KEEL_OK;
}

static const struct fs_traits *traits_of(const struct memtree *memtree)
{
	return &memtree->job_tx->target.tx->root.store->traits;
}

struct slot_key {
	const struct fs_traits *traits;
	struct span path;
};

static bool slot_has_path(const void *item, const void *wanted)
{
	const struct slot_key *key = wanted;

	return fs_names_equal(key->traits, ((const struct slot *)item)->path, key->path);
}

int memtree_slot(struct memtree *memtree, struct span path, struct slot **out,
		 struct keel_error *err)
{
	uint64_t hash = memtree->seed;
	struct span rest = path, name;

	*out = NULL;
	while (path_next(&rest, &name)) {
		struct span so_far = span_of(path.ptr, (size_t)(name.ptr - path.ptr) + name.len);
		struct slot *parent = *out;

		hash = fs_name_hash(traits_of(memtree), hash, name);
		*out = table_find(&memtree->table, hash, slot_has_path,
				  &(struct slot_key){ traits_of(memtree), so_far });
		if (*out)
			continue;
		*out = ARENA_NEW(&memtree->arena, struct slot);
		if (!*out)
			return FAIL_MEMORY(err);
		**out = (struct slot){ .path = so_far, .parent = parent };
		if (!table_add(&memtree->table, HOST_HEAP, hash, *out) ||
		    !VEC_PUSH(HOST_HEAP, &memtree->slots, *out))
			return FAIL_MEMORY(err);
		TRY(stat_slot(memtree, *out, err));
	}
	ASSERT(*out);
	return KEEL_OK;
}

int memtree_queue_load(struct memtree *memtree, struct blob *blob, struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1];
	struct tx_path storage;
	struct keel_get get;
	const char *path;

	if (blob->loaded)
		return KEEL_OK;
	blob->loaded = true;
	path = job_tx_path(memtree->job_tx, blob->origin->path, &storage);
	if (blob->kind == KEEL_SYMLINK) {
		TRY(keel_tx_readlink(memtree->job_tx->target.tx, path, target, err));
		buf_put(&blob->data, span_str(target));
		return blob->data.failed ? FAIL_MEMORY(err) : KEEL_OK;
	}
	path = arena_copy(&memtree->arena, span_str(path));
	if (!path)
		return FAIL_MEMORY(err);
	TRY(read_whole_prepare(memtree->job_tx, path, blob->size_bytes, &blob->data, &get, err));
	return VEC_PUSH(HOST_HEAP, &memtree->gets, get) ? KEEL_OK : FAIL_MEMORY(err);
}

int memtree_load(struct memtree *memtree, struct keel_error *err)
{
	size_t count = memtree->gets.count;

	memtree->gets.count = 0;
	return count ? read_whole_batch(memtree->job_tx, memtree->gets.at, count, err) : KEEL_OK;
}

int memtree_check_parents(const struct memtree *memtree, const struct slot *slot,
			  struct keel_error *err)
{
	const struct slot *above = slot->parent;
	struct tx_path path;

	while (above && !above->now)
		above = above->parent;
	if (!above)
		return KEEL_OK;
	return error_at(err,
			FAIL(err, above->now->kind == KEEL_SYMLINK ? KEEL_ELOOP : KEEL_ENOTDIR,
			     "the path leads through the %s '%.*s'",
			     keel_kind_name(above->now->kind), SPAN_ARG(above->path)),
			job_tx_path(memtree->job_tx, slot->path, &path));
}

/* A symlink with a new target is a new symlink. */
static bool is_reused(const struct blob *blob)
{
	return blob->origin && !(blob->kind == KEEL_SYMLINK && blob->edited);
}

static bool has_moved(const struct slot *slot)
{
	return slot->now && (slot->now != slot->real || slot->is_respelled) && is_reused(slot->now);
}

/* A renamed file's temporary name, until its new one is free. It exists only in the view. */
static const char *temporary_path(const struct memtree *memtree, size_t index, struct tx_path *out)
{
	char name[64];

	snprintf(name, sizeof(name), ".moving-%" PRIx64 "-%zu", memtree->seed, index);
	return job_tx_path(memtree->job_tx, span_str(name), out);
}

typedef int step_fn(struct memtree *memtree, size_t index, const char *path,
		    struct keel_error *err);

static int rename_to_temporary(struct memtree *memtree, size_t index, const char *path,
			       struct keel_error *err)
{
	struct slot *slot = memtree->slots.at[index], *origin;
	struct tx_path from, to;

	if (slot->now)
		TRY(memtree_check_parents(memtree, slot, err));
	if (!has_moved(slot))
		return KEEL_OK;
	origin = slot->now->origin;
	origin->vacated = true;
	return keel_tx_rename(memtree->job_tx->target.tx,
			      job_tx_path(memtree->job_tx, origin->path, &from),
			      temporary_path(memtree, index, &to), err);
}

/* Children come first, so that a directory that is left empty goes too, as under git. */
static int remove_old(struct memtree *memtree, size_t index, const char *path,
		      struct keel_error *err)
{
	struct slot *slot = memtree->slots.at[index];
	int rc = KEEL_OK;

	if (slot->real && !slot->vacated && (slot->now != slot->real || !is_reused(slot->real))) {
		rc = keel_tx_remove(memtree->job_tx->target.tx, path, err);
		slot->vacated = true;
	} else if (slot->real_kind == KEEL_DIRECTORY && !slot->needed &&
		   (slot->vacated || slot->now)) {
		rc = keel_tx_remove(memtree->job_tx->target.tx, path, err);
		slot->vacated = rc == KEEL_OK;
		if (!slot->now && (rc == KEEL_ENOTEMPTY || rc == KEEL_EACCES || rc == KEEL_EPERM))
			rc = KEEL_OK;
	}
	if (slot->parent) {
		slot->parent->needed |= slot->needed || slot->now;
		slot->parent->vacated |= slot->vacated;
	}
	return rc;
}

/*
 * git records only whether a file is executable. Give execute permission to the owner and to
 * whoever may read the file, or take it from everyone.
 */
static int set_mode(struct memtree *memtree, size_t index, const char *path, struct keel_error *err)
{
	const struct blob *blob = memtree->slots.at[index]->now;
	struct keel_attrs attrs = { .mask = KEEL_ATTR_MODE };
	struct keel_tx *tx = memtree->job_tx->target.tx;
	struct keel_stat stat;

	if (!blob || blob->kind != KEEL_FILE ||
	    blob->executable == !!(blob->mode & MODE_OWNER_SEARCH))
		return KEEL_OK;
	TRY(keel_tx_stat(tx, path, &stat, err));
	attrs.mode = blob->executable ? stat.mode | (stat.mode & READ_BITS) >> 2 | MODE_OWNER_SEARCH
				      : stat.mode & ~(uint32_t)EXECUTE_BITS;
	return keel_tx_set_attrs(tx, path, &attrs, NULL, err);
}

static int create_new(struct memtree *memtree, size_t index, const char *path,
		      struct keel_error *err)
{
	struct keel_tx *tx = memtree->job_tx->target.tx;
	struct slot *slot = memtree->slots.at[index];
	struct blob *blob = slot->now;
	struct keel_put put = { 0 };
	struct tx_path from;

	if (slot->needed && slot->real_kind != KEEL_DIRECTORY) {
		job_tx_need(memtree->job_tx, 1);
		return keel_tx_mkdir(tx, path, NULL, err);
	}
	if (!blob)
		return KEEL_OK;
	if (has_moved(slot))
		TRY(keel_tx_rename(tx, temporary_path(memtree, index, &from), path, err));
	if (blob->origin && !blob->edited)
		return KEEL_OK;
	if (blob->links > 1)
		parted_links_add(&memtree->job_tx->parted, path);
	put.path = arena_copy(&memtree->arena, span_str(path));
	job_tx_need(memtree->job_tx, blob->kind == KEEL_FILE ? blob->data.len : 0);
	put.kind = blob->kind;
	put.data = blob->data.ptr;
	put.data_bytes = blob->data.len;
	if (!blob->origin && blob->mode && blob->kind == KEEL_FILE)
		put.attrs = (struct keel_attrs){ .mask = KEEL_ATTR_MODE, .mode = blob->mode };
	return put.path && VEC_PUSH(HOST_HEAP, &memtree->puts, put) ? KEEL_OK : FAIL_MEMORY(err);
}

static int each_slot(struct memtree *memtree, step_fn *step, bool backwards, struct keel_error *err)
{
	struct tx_path path;

	for (size_t i = 0; i < memtree->slots.count; i++) {
		size_t index = backwards ? memtree->slots.count - 1 - i : i;

		TRY(job_tx_tick(memtree->job_tx, NULL, err));
		job_tx_path(memtree->job_tx, memtree->slots.at[index]->path, &path);
		TRY(step(memtree, index, path.text, err));
	}
	return KEEL_OK;
}

int memtree_stage(struct memtree *memtree, struct keel_error *err)
{
	TRY(each_slot(memtree, rename_to_temporary, false, err));
	TRY(each_slot(memtree, remove_old, true, err));
	TRY(each_slot(memtree, create_new, false, err));
	TRY(keel_tx_put(memtree->job_tx->target.tx, memtree->puts.at, memtree->puts.count, err));
	return each_slot(memtree, set_mode, false, err);
}
