/* orphan.c - the list is chained through the field for the time of deletion. */
#include "servers/ext/orphan.h"

#include "base/sort.h"
#include "servers/ext/alloc.h"
#include "servers/ext/handle.h"
#include "servers/ext/map.h"
#include "servers/ext/xattr.h"

static int by_number(const void *a, const void *b)
{
	const struct open_inode *x = a, *y = b;

	return COMPARE(x->number, y->number);
}

/* Where it is in the array, or would be. */
static bool find_open(const struct volume *vol, uint32_t number, size_t *at)
{
	struct open_inode key = { .number = number };

	*at = sort_seek(vol->open.at, vol->open.count, sizeof(key), by_number, &key);
	return *at < vol->open.count && vol->open.at[*at].number == number;
}

bool ext_is_open(const struct volume *vol, uint32_t number)
{
	size_t at;

	return find_open(vol, number, &at);
}

int ext_open(struct volume *vol, fs_node node)
{
	struct inode inode;
	size_t at;

	TRY(ext_inode_get(vol, node, &inode));
	if (!find_open(vol, inode.number, &at)) {
		if (!VEC_RESERVE(vol->heap, &vol->open, 1))
			return FAIL_MEMORY(vol->err);
		mem_move(vol->open.at + at + 1, vol->open.at + at,
			 (vol->open.count++ - at) * sizeof(*vol->open.at));
		vol->open.at[at] = (struct open_inode){ .number = inode.number };
	}
	vol->open.at[at].count++;
	return KEEL_OK;
}

static void enlist(struct volume *vol, struct inode *inode)
{
	inode->deleted = vol->tally.first_orphan;
	vol->tally.first_orphan = inode->number;
}

static int unlist(struct volume *vol, struct inode *inode)
{
	struct inode before = { .deleted = vol->tally.first_orphan };

	for (uint32_t steps = 0; before.deleted != inode->number; steps++) {
		if (!before.deleted || steps == vol->inode_count)
			return CORRUPT(vol, "inode %u is missing from the orphans", inode->number);
		TRY(ext_inode_load(vol, before.deleted, &before));
	}
	before.deleted = inode->deleted;
	inode->deleted = 0;
	if (before.number)
		return ext_inode_store(vol, &before);
	vol->tally.first_orphan = before.deleted;
	return KEEL_OK;
}

static int shed(struct volume *vol, struct inode *inode, uint64_t keep, bool *done)
{
	bool pause = false;

	*done = !inode_has_blocks(inode);
	while (!*done && !pause) {
		TRY(map_of(inode)->trim(vol, inode, keep, done));
		TRY(ext_change_should_pause(vol, &pause));
	}
	return KEEL_OK;
}

static int destroy(struct volume *vol, struct inode *inode)
{
	uint32_t now = (uint32_t)vol->rt->now(vol->rt).sec;

	TRY(ext_xattrs_release(vol, inode));
	inode->size_bytes = 0;
	/* To e2fsck, a time that could be an inode number is a broken orphan list. */
	inode->deleted = MAX(now, vol->inode_count);
	return ext_free_inode(vol, inode);
}

int ext_orphan_settle(struct volume *vol, struct inode *inode, bool listed)
{
	bool doomed = !inode->links && !ext_is_open(vol, inode->number), done = true, orphan;

	/* An open file that has just lost its last name keeps what it reserved past its end. */
	if (inode->links || doomed || listed)
		TRY(shed(vol, inode, doomed ? 0 : inode_blocks(vol, inode), &done));
	vol->tally.unfinished = done ? 0 : inode->number;
	orphan = !done || (!inode->links && !doomed);
	if (orphan && !listed)
		enlist(vol, inode);
	if (!orphan && listed)
		TRY(unlist(vol, inode));
	if (!orphan && doomed)
		TRY(destroy(vol, inode));
	return ext_inode_store(vol, inode);
}

int ext_orphan_load(struct volume *vol, uint32_t number, struct inode *out)
{
	if (number < vol->first_inode)
		return CORRUPT(vol, "the reserved inode %u is listed as an orphan", number);
	return ext_inode_load(vol, number, out);
}

static int resume(struct volume *vol, uint32_t number)
{
	struct inode inode;

	TRY(ext_orphan_load(vol, number, &inode));
	return ext_orphan_settle(vol, &inode, true);
}

static int finish(struct volume *vol, uint32_t number)
{
	do {
		TRY(ext_change_begin(vol, 0));
		TRY(ext_change_end(vol, resume(vol, number)));
	} while (vol->tally.unfinished);
	return KEEL_OK;
}

int ext_orphan_change_end(struct volume *vol, int rc)
{
	TRY(ext_change_end(vol, rc));
	if (!vol->tally.unfinished)
		return KEEL_OK;
	/* There is no going back, and a file that kept old blocks past its end must not grow. */
	return break_on_failure(vol, finish(vol, vol->tally.unfinished));
}

int ext_close(struct volume *vol, fs_node node)
{
	struct inode inode;
	size_t at;

	if (node > UINT32_MAX || !find_open(vol, (uint32_t)node, &at))
		return FAIL(vol->err, KEEL_EBADF, "inode %ju is not open", (uintmax_t)node);
	if (--vol->open.at[at].count)
		return KEEL_OK;
	mem_move(vol->open.at + at, vol->open.at + at + 1,
		 (--vol->open.count - at) * sizeof(*vol->open.at));
	if (!vol->writable || !vol->tally.first_orphan)
		return KEEL_OK;
	TRY(ext_inode_load(vol, (uint32_t)node, &inode));
	return inode.links ? KEEL_OK : finish(vol, inode.number);
}

int ext_orphans_reap(struct volume *vol)
{
	vol->open.count = 0;
	/* A list that loops comes back to an inode that is free already, or that now ends it. */
	while (vol->tally.first_orphan)
		TRY(finish(vol, vol->tally.first_orphan));
	if (HAS_RO_COMPAT(vol, ORPHAN_PRESENT) && HAS_COMPAT(vol, ORPHAN_FILE))
		TRY(ext_orphan_file_reap(vol));
	vol->tally.ro_compat &= ~(uint32_t)RO_COMPAT_ORPHAN_PRESENT;
	return KEEL_OK;
}
