/*
 * plan.c - builds a plan's sorted indexes of positions and steps, searches them, and computes the
 * digests that a plan stores.
 */
#include "tx/journal/plan.h"

#include "base/crc32c.h"
#include "base/error.h"
#include "base/sort.h"

bool plan_is_idle(const struct plan *plan)
{
	for (size_t i = 0; i < plan->entries.count; i++)
		if (plan->entries.at[i].role != ROLE_FIXED)
			return false;
	return !plan->records.count;
}

void plan_free(struct plan *plan)
{
	arena_free(&plan->texts);
	VEC_FREE(plan->heap, &plan->entries);
	VEC_FREE(plan->heap, &plan->records);
	VEC_FREE(plan->heap, &plan->manifest);
	VEC_FREE(plan->heap, &plan->positions);
	VEC_FREE(plan->heap, &plan->steps);
	heap_free(plan->heap, plan->wave_ends);
	plan->wave_ends = NULL;
}

static int by_dentry(const void *a, const void *b)
{
	const struct plan_dentry *x = *(const struct plan_dentry *const *)a,
				 *y = *(const struct plan_dentry *const *)b;

	return x->dir != y->dir ? COMPARE(x->dir, y->dir) : str_compare(x->name, y->name);
}

static bool index_positions(struct plan *plan)
{
	for (uint32_t i = ENTRY_FIRST; i < plan->entries.count; i++) {
		const struct entry *entry = &plan->entries.at[i];

		for (uint32_t s = 0; s < role_positions(entry->role); s++)
			if (!VEC_PUSH(plan->heap, &plan->positions, &entry->positions[s]))
				return false;
	}
	sort(plan->positions.at, plan->positions.count, sizeof(const struct plan_dentry *),
	     by_dentry);
	return true;
}

static uint32_t entry_steps(const struct entry *entry)
{
	return entry->role == ROLE_SWAP_IN ? 0 : role_positions(entry->role) - 1;
}

/* A counting sort, so that a wave keeps the entries' order, and siblings stay together. */
static bool index_steps(struct plan *plan)
{
	const struct entry *entries = plan->entries.at;
	size_t *next = heap_array(plan->heap, plan->wave_count, sizeof(*next));
	size_t total = 0;

	plan->wave_ends = next;
	if (!next)
		return false;
	for (uint32_t i = ENTRY_FIRST; i < plan->entries.count; i++)
		for (uint32_t s = 0; s < entry_steps(&entries[i]); s++)
			next[entries[i].waves[s]]++;
	for (uint32_t wave = 0; wave < plan->wave_count; wave++) {
		total += next[wave];
		next[wave] = total - next[wave];
	}

	if (!VEC_RESERVE(plan->heap, &plan->steps, total))
		return false;
	plan->steps.count = total;
	for (uint32_t i = ENTRY_FIRST; i < plan->entries.count; i++)
		for (uint32_t s = 0; s < entry_steps(&entries[i]); s++)
			plan->steps.at[next[entries[i].waves[s]]++] = (struct step){ i, s };
	return true;
}

int plan_index(struct plan *plan, struct keel_error *err)
{
	return index_positions(plan) && index_steps(plan) ? KEEL_OK : FAIL_MEMORY(err);
}

size_t plan_seek_position(const struct plan *plan, uint32_t dir, const char *name)
{
	const struct plan_dentry wanted = { dir, name }, *key = &wanted;

	return sort_seek(plan->positions.at, plan->positions.count,
			 sizeof(const struct plan_dentry *), by_dentry, &key);
}

size_t plan_positions_end(const struct plan *plan, size_t first)
{
	const struct plan_dentry *const *positions = plan->positions.at;
	size_t end = first + 1;

	while (end < plan->positions.count && by_dentry(&positions[first], &positions[end]) == 0)
		end++;
	return end;
}

uint32_t plan_stat_digest(const struct keel_stat *stat)
{
	uint32_t crc = crc32c_u64(UINT32_MAX, stat->size_bytes);

	return crc32c_u64(crc32c_u64(crc, (uint64_t)stat->mtime.sec), stat->mtime.nsec) | 1;
}

uint64_t plan_entry_digest(uint64_t dir_inode, const char *name, uint64_t inode)
{
	return (uint64_t)crc32c(crc32c_u64(UINT32_MAX, dir_inode), span_str(name)) << 32 ^ inode;
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

void plan_sort_manifest(struct plan *plan)
{
	sort(plan->manifest.at, plan->manifest.count, sizeof(uint64_t), by_value);
}

bool plan_manifest_has(const struct plan *plan, uint64_t digest)
{
	size_t at = sort_seek(plan->manifest.at, plan->manifest.count, sizeof(digest), by_value,
			      &digest);

	return at < plan->manifest.count && plan->manifest.at[at] == digest;
}
