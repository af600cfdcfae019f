/*
 * orphan.c - counts open inodes, and frees the blocks of deleted and truncated ones. The orphan
 * list starts in the superblock and is linked through each inode's i_dtime.
 */
#include "servers/ext/orphan.h"

#include "base/sort.h"
#include "servers/ext/alloc.h"
#include "servers/ext/block_map.h"
#include "servers/ext/handle.h"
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

static void orphan_add(struct volume *vol, struct inode *inode)
{
	inode->deleted = vol->live.first_orphan;
	vol->live.first_orphan = inode->number;
}

static int orphan_remove(struct volume *vol, struct inode *inode)
{
	struct inode before = { .deleted = vol->live.first_orphan };

	for (uint32_t steps = 0; before.deleted != inode->number; steps++) {
		if (!before.deleted || steps == vol->inode_count)
			return CORRUPT(vol, "inode %u is missing from the orphans", inode->number);
		TRY(ext_inode_load(vol, before.deleted, &before));
	}
	before.deleted = inode->deleted;
	inode->deleted = 0;
	if (before.number)
		return ext_inode_store(vol, &before);
	vol->live.first_orphan = before.deleted;
	return KEEL_OK;
}

static int free_tail_blocks(struct volume *vol, struct inode *inode, uint64_t keep, bool *done)
{
	bool restart = false;

	*done = !inode_has_blocks(inode);
	while (!*done && !restart) {
		TRY(map_of(inode)->trim(vol, inode, keep, done));
		TRY(ext_handle_should_restart(vol, &restart));
	}
	return KEEL_OK;
}

static int destroy(struct volume *vol, struct inode *inode)
{
	TRY(ext_xattrs_release(vol, inode));
	TRY(ext_free_inode(vol, inode));
	return ext_inode_wipe(vol, inode->number);
}

int ext_orphan_process(struct volume *vol, struct inode *inode, bool listed)
{
	bool deleting = !inode->links && !ext_is_open(vol, inode->number), done = true, orphan;

	/* An open file that has just lost its last name keeps what it reserved past its end. */
	if (inode->links || deleting || listed)
		TRY(free_tail_blocks(vol, inode, deleting ? 0 : inode_blocks(vol, inode), &done));
	vol->live.unfinished = done ? 0 : inode->number;
	orphan = !done || (!inode->links && !deleting);
	if (orphan && !listed)
		orphan_add(vol, inode);
	if (!orphan && listed)
		TRY(orphan_remove(vol, inode));
	return !orphan && deleting ? destroy(vol, inode) : ext_inode_store(vol, inode);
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
	return ext_orphan_process(vol, &inode, true);
}

static int finish(struct volume *vol, uint32_t number)
{
	do {
		TRY(ext_handle_start(vol, 0));
		TRY(ext_handle_stop(vol, resume(vol, number)));
	} while (vol->live.unfinished);
	return KEEL_OK;
}

int ext_orphan_handle_stop(struct volume *vol, int rc)
{
	TRY(ext_handle_stop(vol, rc));
	if (!vol->live.unfinished)
		return KEEL_OK;
	/* This cannot be undone, and a file that kept old blocks past its end must not grow. */
	return abort_on_failure(vol, finish(vol, vol->live.unfinished));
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
	if (!vol->writable || !vol->live.first_orphan)
		return KEEL_OK;
	TRY(ext_inode_load(vol, (uint32_t)node, &inode));
	return inode.links ? KEEL_OK : finish(vol, inode.number);
}

int ext_orphans_clean_up(struct volume *vol)
{
	vol->open.count = 0;
	/* A list that loops comes back to an inode that is free already, or that now ends it. */
	while (vol->live.first_orphan)
		TRY(finish(vol, vol->live.first_orphan));
	if (HAS_RO_COMPAT(vol, ORPHAN_PRESENT) && HAS_COMPAT(vol, ORPHAN_FILE))
		TRY(ext_orphan_file_clean_up(vol));
	vol->live.ro_compat &= ~(uint32_t)RO_COMPAT_ORPHAN_PRESENT;
	return KEEL_OK;
}
