/* plan.c - a plan's derived tables, and the digests that it stores. */
#include "tx/plan.h"

#include "base/crc32c.h"
#include "base/error.h"
#include "base/sort.h"

void plan_free(struct plan *plan)
{
	VEC_FREE(plan->heap, &plan->entries);
	VEC_FREE(plan->heap, &plan->records);
	VEC_FREE(plan->heap, &plan->manifest);
	VEC_FREE(plan->heap, &plan->claims);
	VEC_FREE(plan->heap, &plan->steps);
	heap_free(plan->heap, plan->wave_ends);
	plan->wave_ends = NULL;
}

static int by_place(const void *a, const void *b)
{
	const struct claim *x = a, *y = b;

	return x->dir != y->dir ? COMPARE(x->dir, y->dir) : str_compare(x->name, y->name);
}

static bool index_claims(struct plan *plan)
{
	for (uint32_t i = ENTRY_FIRST; i < plan->entries.count; i++) {
		const struct entry *entry = &plan->entries.at[i];

		for (uint32_t s = 0; s < role_stops(entry->role); s++) {
			struct claim claim = { entry->stops[s].name, entry->stops[s].dir,
					       i & (PLAN_MAX_ENTRIES - 1), s & 3 };

			if (!VEC_PUSH(plan->heap, &plan->claims, claim))
				return false;
		}
	}
	sort(plan->claims.at, plan->claims.count, sizeof(struct claim), by_place);
	return true;
}

static uint32_t entry_steps(const struct entry *entry)
{
	return entry->role == ROLE_SWAP_IN ? 0 : role_stops(entry->role) - 1;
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
	return index_claims(plan) && index_steps(plan) ? KEEL_OK : FAIL_MEMORY(err);
}

size_t plan_seek_claim(const struct plan *plan, uint32_t dir, const char *name)
{
	const struct claim key = { .name = name, .dir = dir };

	return sort_seek(plan->claims.at, plan->claims.count, sizeof(key), by_place, &key);
}

size_t plan_claims_end(const struct plan *plan, size_t first)
{
	const struct claim *claims = plan->claims.at;
	size_t end = first + 1;

	while (end < plan->claims.count && by_place(&claims[first], &claims[end]) == 0)
		end++;
	return end;
}

uint32_t plan_witness(const struct keel_stat *stat)
{
	uint32_t crc = crc32c_u64(UINT32_MAX, stat->size_bytes);

	return crc32c_u64(crc32c_u64(crc, (uint64_t)stat->mtime.sec), stat->mtime.nsec) | 1;
}

uint64_t plan_mark(uint64_t dir_inode, const char *name, uint64_t inode)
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

bool plan_has_mark(const struct plan *plan, uint64_t mark)
{
	size_t at =
		sort_seek(plan->manifest.at, plan->manifest.count, sizeof(mark), by_value, &mark);

	return at < plan->manifest.count && plan->manifest.at[at] == mark;
}
