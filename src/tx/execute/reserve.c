/* reserve.c - estimates the space that a rollback may need, and holds it in a file of zeros. */
#include "tx/execute/reserve.h"

/* An estimate: only a directory block that is nearly full can overflow, and few are. */
enum {
	BASE_BYTES = 16 << 10,
	BYTES_PER_NAME = 128,
	BYTES_PER_XATTR_SET = 4 << 10,
	MOST_BYTES = 1 << 20,
};

/* An exchange leaves no gap, and a single name fits the one that it left. */
static size_t reserve_bytes(const struct plan *plan)
{
	uint64_t names = 0, sets = 0;

	for (size_t i = 0; i < plan->steps.count; i++)
		names += !role_is_swap(plan->entries.at[plan->steps.at[i].entry].role);
	for (size_t i = 0; i < plan->records.count; i++)
		sets += plan->records.at[i].before.mask & KEEL_ATTR_XATTRS &&
			plan->records.at[i].before.xattrs.len;
	if (names < 2 && !sets)
		return 0;
	return MIN(BASE_BYTES + names * BYTES_PER_NAME + sets * BYTES_PER_XATTR_SET, MOST_BYTES);
}

/*
 * A name may need a block that is then left half empty. Beyond that, a directory may split a block
 * and add to its index, and a small one may be rebuilt with an index.
 */
struct store_need reserve_estimate_steps(const struct plan *plan)
{
	enum { BLOCKS_PER_DIRECTORY = 3, BASE_BLOCKS = 40, DIRENT_BYTES = 12 };
	struct store_need need = { .blocks = BASE_BLOCKS, .inodes = 1 /* the progress log */ };
	uint64_t names = 0, directories = 0;

	for (size_t i = 0; i < plan->steps.count; i++) {
		const struct entry *entry = &plan->entries.at[plan->steps.at[i].entry];

		if (role_is_swap(entry->role))
			continue;
		names++;
		need.bytes += 2 * (DIRENT_BYTES +
				   str_len(entry->positions[plan->steps.at[i].from + 1].name));
	}
	for (size_t i = 0; i < plan->entries.count; i++)
		directories += plan->entries.at[i].kind == KEEL_DIRECTORY;
	need.blocks += MIN(names, directories) * BLOCKS_PER_DIRECTORY;
	for (size_t i = 0; i < plan->records.count; i++)
		need.blocks += !!(plan->records.at[i].after.mask & KEEL_ATTR_XATTRS);
	need.changed_blocks = BASE_BLOCKS + plan->entries.count + plan->steps.count;
	return need;
}

int reserve_create(struct executor *exec, struct keel_error *err)
{
	size_t bytes = reserve_bytes(exec->plan);
	void *zeros;
	int rc;

	/* Where nothing has been committed, a rollback gets back what the steps have taken. */
	if (!bytes || !tx_root_keeps_workspace(exec->root))
		return KEEL_OK;
	zeros = heap_array(exec->root->heap, bytes, 1);
	if (!zeros)
		return FAIL_MEMORY(err);
	rc = private_file_write(exec->root, &exec->ws->dir, RESERVE_NAME, span_of(zeros, bytes), 0,
				err);
	heap_free(exec->root->heap, zeros);
	if (rc == KEEL_ENOSPC)
		error_prefix(err, "cannot set aside %zu bytes for a rollback", bytes);
	return rc;
}

int reserve_release(struct executor *exec, struct keel_error *err)
{
	if (dir_remove(exec->root, &exec->ws->dir, RESERVE_NAME, KEEL_FILE, NULL) < 0)
		return KEEL_ENOSPC;
	/*
	 * Makes the removal durable, before which a journaling filesystem reuses no block,
	 * and with it the steps that are undone so far.
	 */
	TRY(executor_flush_layout(exec, err));
	return executor_barrier(exec, BARRIER_UNDO, err);
}
