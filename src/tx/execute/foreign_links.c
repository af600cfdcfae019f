/*
 * foreign_links.c - finds new hard links that have become an old file's only names.
 *
 * If someone deletes a file's old names after a crash, rolling back the link that the transaction
 * made would delete the file. The link count, compared with the plan's, shows that.
 */
#include "base/sort.h"
#include "tx/execute/foreign_changes.h"

/* A token that is a hard link to an old file, which has lost names since the plan was made. */
struct link {
	uint64_t inode;
	uint32_t entry, names; /* that the file has now */
};

struct links {
	const struct heap *heap;
	VEC(struct link) all;
};

static void links_free(struct links *links)
{
	VEC_FREE(links->heap, &links->all);
}

static int by_inode(const void *a, const void *b)
{
	const struct link *x = a, *y = b;

	return x->inode != y->inode ? COMPARE(x->inode, y->inode) : COMPARE(x->entry, y->entry);
}

static int list_links(struct executor *exec, struct links *links, struct keel_error *err)
{
	for (uint32_t i = ENTRY_FIRST; i < exec->plan->entries.count; i++) {
		const struct entry *entry = &exec->plan->entries.at[i];
		const struct executor_entry *state = &exec->entries[i];
		struct keel_stat stat;

		/*
		 * A file that the transaction wrote has a digest, and a link to an old file has
		 * none.
		 */
		if ((entry->role != ROLE_ATTACH && entry->role != ROLE_SWAP_IN) || state->dir ||
		    entry->stat_digest || !state->seen)
			continue;
		TRY(executor_error_path(exec, i, executor_check(exec, i, state->at, &stat, err),
					err));
		if (stat.links < entry->links &&
		    !VEC_PUSH(links->heap, &links->all,
			      ((struct link){ stat.inode, i, stat.links })))
			return FAIL_MEMORY(err);
	}
	return KEEL_OK;
}

int foreign_find_last_links(struct executor *exec, struct keel_error *err)
{
	CLEANUP(links_free) struct links links = { .heap = exec->root->heap };

	TRY(list_links(exec, &links, err));
	sort(links.all.at, links.all.count, sizeof(struct link), by_inode);
	for (size_t first = 0, end = 0; first < links.all.count; first = end) {
		const struct link *link = links.all.at;
		struct executor_entry *in_tree = NULL;

		for (; end < links.all.count && link[end].inode == link[first].inode; end++)
			if (exec->entries[link[end].entry].at)
				in_tree = &exec->entries[link[end].entry];
		if (in_tree && link[first].names <= end - first)
			in_tree->last_link = true;
	}
	return KEEL_OK;
}
