/* walk_limits.c - checks a tree's entries, depth and metadata against their limits. */
#include "base/walk_limits.h"

/* An image can give one large target or set of xattrs to any number of entries. */
#define METADATA_BASE_BYTES ((uint64_t)64 << 20)
#define METADATA_BYTES_PER_ENTRY_MET 1024
#define METADATA_BYTES_PER_ENTRY_ALLOWED 256

int walk_check_limits(struct walk_limits limits, uint64_t entries, uint64_t depth,
		      struct keel_error *err)
{
	uint64_t most_entries = limits.entries ? limits.entries : WALK_DEFAULT_ENTRIES;
	uint32_t most_depth = limits.depth ? limits.depth : WALK_DEFAULT_DEPTH;

	if (entries > most_entries)
		return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_ENTRIES,
				   "the tree has more than %ju entries", (uintmax_t)most_entries);
	if (depth > most_depth)
		return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_DEPTH,
				   "the tree is more than %u levels deep", most_depth);
	return KEEL_OK;
}

/* A limit on entries that the caller set counts in full. The default counts as entries are met. */
uint64_t walk_metadata_allowance(struct walk_limits limits, uint64_t entries)
{
	uint64_t most_entries = limits.entries ? limits.entries : WALK_DEFAULT_ENTRIES;
	uint64_t bytes = MIN(most_entries, (uint64_t)1 << 48) * METADATA_BYTES_PER_ENTRY_ALLOWED;

	if (!limits.entries)
		bytes = MIN(bytes, entries * METADATA_BYTES_PER_ENTRY_MET);
	return METADATA_BASE_BYTES + bytes;
}

int walk_check_metadata(struct walk_limits limits, uint64_t entries, uint64_t bytes,
			struct keel_error *err)
{
	uint64_t allowance = walk_metadata_allowance(limits, entries);

	if (bytes > allowance)
		return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_ENTRIES,
				   "the tree has more than %ju bytes of xattrs and symlink targets",
				   (uintmax_t)allowance);
	return KEEL_OK;
}
