/* memtree.c - reading the real tree on demand, and staging the difference from it. */
#include "jobs/patch/memtree.h"

#include <inttypes.h>

#include "base/entry.h"
#include "jobs/common/read_whole.h"
#include "linux/sys/runtime.h"

enum { READ_BITS = 0444, EXECUTE_BITS = 0111 };

struct shadow shadow_of(struct job_tx *job_tx)
{
	return (struct shadow){ .job_tx = job_tx,
				.arena = arena_on(HOST_HEAP),
				.seed = host_runtime.random(&host_runtime) };
}

void shadow_free(struct shadow *shadow)
{
	for (struct blob *blob = shadow->blobs; blob; blob = blob->next)
		buf_free(&blob->data);
	VEC_FREE(HOST_HEAP, &shadow->slots);
	VEC_FREE(HOST_HEAP, &shadow->gets);
	VEC_FREE(HOST_HEAP, &shadow->puts);
	table_free(&shadow->table, HOST_HEAP);
	arena_free(&shadow->arena);
}

struct blob *shadow_blob(struct shadow *shadow, uint32_t kind)
{
	struct blob *blob = ARENA_NEW(&shadow->arena, struct blob);

	if (blob) {
		*blob = (struct blob){ .kind = kind,
				       .data = buf_on(HOST_HEAP),
				       .loaded = true,
				       .next = shadow->blobs };
		shadow->blobs = blob;
	}
	return blob;
}

static int examine(struct shadow *shadow, struct slot *slot, struct keel_error *err)
{
	struct keel_stat stat;
	struct tx_path path;
	int rc;

	if (slot->parent && slot->parent->real_kind != KEEL_DIRECTORY)
		return KEEL_OK;
	rc = keel_tx_stat(shadow->job_tx->target.tx, job_tx_path(shadow->job_tx, slot->path, &path),
			  &stat, err);
	if (rc < 0)
		return rc == KEEL_ENOENT ? KEEL_OK : rc;
	slot->real_kind = stat.kind;
	if (stat.kind == KEEL_DIRECTORY)
		return KEEL_OK;
	slot->real = slot->now = shadow_blob(shadow, stat.kind);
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

static bool slot_has_path(const void *item, const void *key)
{
	return span_equal(((const struct slot *)item)->path, *(const struct span *)key);
}

int shadow_slot(struct shadow *shadow, struct span path, struct slot **out, struct keel_error *err)
{
	uint64_t hash = shadow->seed;
	struct span rest = path, name;

	*out = NULL;
	while (path_next(&rest, &name)) {
		struct span so_far = span_of(path.ptr, (size_t)(name.ptr - path.ptr) + name.len);
		struct slot *parent = *out;

		hash = hash_bytes(hash, name);
		*out = table_find(&shadow->table, hash, slot_has_path, &so_far);
		if (*out)
			continue;
		*out = ARENA_NEW(&shadow->arena, struct slot);
		if (!*out)
			return FAIL_MEMORY(err);
		**out = (struct slot){ .path = so_far, .parent = parent };
		if (!table_add(&shadow->table, HOST_HEAP, hash, *out) ||
		    !VEC_PUSH(HOST_HEAP, &shadow->slots, *out))
			return FAIL_MEMORY(err);
		TRY(examine(shadow, *out, err));
	}
	ASSERT(*out);
	return KEEL_OK;
}

int shadow_want(struct shadow *shadow, struct blob *blob, struct keel_error *err)
{
	char target[KEEL_TARGET_MAX + 1];
	struct tx_path storage;
	struct keel_get get;
	const char *path;

	if (blob->loaded)
		return KEEL_OK;
	blob->loaded = true;
	path = job_tx_path(shadow->job_tx, blob->origin->path, &storage);
	if (blob->kind == KEEL_SYMLINK) {
		TRY(keel_tx_readlink(shadow->job_tx->target.tx, path, target, err));
		buf_put(&blob->data, span_str(target));
		return blob->data.failed ? FAIL_MEMORY(err) : KEEL_OK;
	}
	path = arena_copy(&shadow->arena, span_str(path));
	if (!path)
		return FAIL_MEMORY(err);
	TRY(read_whole_prepare(shadow->job_tx, path, blob->size_bytes, &blob->data, &get, err));
	return VEC_PUSH(HOST_HEAP, &shadow->gets, get) ? KEEL_OK : FAIL_MEMORY(err);
}

int shadow_load(struct shadow *shadow, struct keel_error *err)
{
	size_t count = shadow->gets.count;

	shadow->gets.count = 0;
	return count ? read_whole_batch(shadow->job_tx, shadow->gets.at, count, err) : KEEL_OK;
}

int shadow_check_way(const struct shadow *shadow, const struct slot *slot, struct keel_error *err)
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
			job_tx_path(shadow->job_tx, slot->path, &path));
}

/* A symlink with a new target is a new symlink. */
static bool is_reused(const struct blob *blob)
{
	return blob->origin && !(blob->kind == KEEL_SYMLINK && blob->edited);
}

static bool has_moved(const struct slot *slot)
{
	return slot->now && slot->now != slot->real && is_reused(slot->now);
}

/* Where a renamed file waits for its new name to be free. Only the transaction's view has it. */
static const char *waiting_path(const struct shadow *shadow, size_t index, struct tx_path *out)
{
	char name[64];

	snprintf(name, sizeof(name), ".moving-%" PRIx64 "-%zu", shadow->seed, index);
	return job_tx_path(shadow->job_tx, span_str(name), out);
}

typedef int step_fn(struct shadow *shadow, size_t index, const char *path, struct keel_error *err);

static int set_aside(struct shadow *shadow, size_t index, const char *path, struct keel_error *err)
{
	struct slot *slot = shadow->slots.at[index], *origin;
	struct tx_path from, to;

	if (slot->now)
		TRY(shadow_check_way(shadow, slot, err));
	if (!has_moved(slot))
		return KEEL_OK;
	origin = slot->now->origin;
	origin->vacated = true;
	return keel_tx_rename(shadow->job_tx->target.tx,
			      job_tx_path(shadow->job_tx, origin->path, &from),
			      waiting_path(shadow, index, &to), err);
}

/* Children come first, so that a directory that is left empty goes too, as under git. */
static int clear(struct shadow *shadow, size_t index, const char *path, struct keel_error *err)
{
	struct slot *slot = shadow->slots.at[index];
	int rc = KEEL_OK;

	if (slot->real && !slot->vacated && (slot->now != slot->real || !is_reused(slot->real))) {
		rc = keel_tx_remove(shadow->job_tx->target.tx, path, err);
		slot->vacated = true;
	} else if (slot->real_kind == KEEL_DIRECTORY && !slot->needed &&
		   (slot->vacated || slot->now)) {
		rc = keel_tx_remove(shadow->job_tx->target.tx, path, err);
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

/* git knows one bit of a mode. Those who may read a file may then execute it, or nobody. */
static int set_mode(struct shadow *shadow, size_t index, const char *path, struct keel_error *err)
{
	const struct blob *blob = shadow->slots.at[index]->now;
	struct keel_attrs attrs = { .mask = KEEL_ATTR_MODE };
	struct keel_tx *tx = shadow->job_tx->target.tx;
	struct keel_stat stat;

	if (!blob || blob->kind != KEEL_FILE ||
	    blob->executable == !!(blob->mode & MODE_OWNER_SEARCH))
		return KEEL_OK;
	TRY(keel_tx_stat(tx, path, &stat, err));
	attrs.mode = blob->executable ? stat.mode | (stat.mode & READ_BITS) >> 2 | MODE_OWNER_SEARCH
				      : stat.mode & ~(uint32_t)EXECUTE_BITS;
	return keel_tx_set_attrs(tx, path, &attrs, NULL, err);
}

static int fill(struct shadow *shadow, size_t index, const char *path, struct keel_error *err)
{
	struct keel_tx *tx = shadow->job_tx->target.tx;
	struct slot *slot = shadow->slots.at[index];
	struct blob *blob = slot->now;
	struct keel_put put = { 0 };
	struct tx_path from;

	if (slot->needed && slot->real_kind != KEEL_DIRECTORY)
		return keel_tx_mkdir(tx, path, NULL, err);
	if (!blob)
		return KEEL_OK;
	if (has_moved(slot))
		TRY(keel_tx_rename(tx, waiting_path(shadow, index, &from), path, err));
	if (blob->origin && !blob->edited)
		return KEEL_OK;
	if (blob->links > 1)
		parted_links_add(&shadow->job_tx->parted, path);
	put.path = arena_copy(&shadow->arena, span_str(path));
	put.kind = blob->kind;
	put.data = blob->data.ptr;
	put.data_bytes = blob->data.len;
	if (!blob->origin && blob->mode && blob->kind == KEEL_FILE)
		put.attrs = (struct keel_attrs){ .mask = KEEL_ATTR_MODE, .mode = blob->mode };
	return put.path && VEC_PUSH(HOST_HEAP, &shadow->puts, put) ? KEEL_OK : FAIL_MEMORY(err);
}

static int each_slot(struct shadow *shadow, step_fn *step, bool backwards, struct keel_error *err)
{
	struct tx_path path;

	for (size_t i = 0; i < shadow->slots.count; i++) {
		size_t index = backwards ? shadow->slots.count - 1 - i : i;

		TRY(job_tx_tick(shadow->job_tx, NULL, err));
		job_tx_path(shadow->job_tx, shadow->slots.at[index]->path, &path);
		TRY(step(shadow, index, path.text, err));
	}
	return KEEL_OK;
}

int shadow_stage(struct shadow *shadow, struct keel_error *err)
{
	TRY(each_slot(shadow, set_aside, false, err));
	TRY(each_slot(shadow, clear, true, err));
	TRY(each_slot(shadow, fill, false, err));
	TRY(keel_tx_put(shadow->job_tx->target.tx, shadow->puts.at, shadow->puts.count, err));
	return each_slot(shadow, set_mode, false, err);
}
