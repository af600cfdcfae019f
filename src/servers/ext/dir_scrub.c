/* dir_scrub.c - remembers the directories that have lost names, and scrubs them block by block. */
#include "servers/ext/dir_scrub.h"

#include "base/sort.h"
#include "servers/ext/dir.h"
#include "servers/ext/handle.h"
#include "servers/ext/htree.h"

static int by_number(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void drop_repeats(struct volume *vol)
{
	uint32_t *dirs = vol->dirs_to_scrub.at;
	size_t kept = 0;

	sort(dirs, vol->dirs_to_scrub.count, sizeof(*dirs), by_number);
	for (size_t i = 0; i < vol->dirs_to_scrub.count; i++)
		if (!kept || dirs[kept - 1] != dirs[i])
			dirs[kept++] = dirs[i];
	vol->dirs_to_scrub.count = kept;
}

int ext_dir_scrub_later(struct volume *vol, uint32_t dir)
{
	size_t count = vol->dirs_to_scrub.count;

	if (!vol->erases || (count && vol->dirs_to_scrub.at[count - 1] == dir))
		return KEEL_OK;
	/* Room for as many again keeps the sorting rare. */
	if (count == vol->dirs_to_scrub.room) {
		drop_repeats(vol);
		if (!VEC_RESERVE(vol->heap, &vol->dirs_to_scrub, vol->dirs_to_scrub.count + 1))
			return FAIL_MEMORY(vol->err);
	}
	vol->dirs_to_scrub.at[vol->dirs_to_scrub.count++] = dir;
	return KEEL_OK;
}

static int scrub_block(struct volume *vol, const struct inode *dir, struct run at)
{
	CLEANUP(block_put) struct block *block = NULL;
	bool has_index = dir->flags & INODE_INDEXED;

	TRY(ext_dirblock_at(vol, dir, at.physical, &block));
	if (has_index && ext_htree_is_index(vol, block))
		return ext_htree_scrub(vol, block);
	/* An index that is not understood would pass for unused bytes. */
	if ((has_index && !at.logical) || (vol->checksums && ext_dirblock_index_at(vol, block)))
		return KEEL_OK;
	return ext_dirblock_scrub(vol, block);
}

static int ignore_damage(const struct volume *vol, int rc)
{
	return (rc == KEEL_ECORRUPT || rc == KEEL_ELIMIT) && !vol->aborted.code ? KEEL_OK : rc;
}

static int scrub_run(struct volume *vol, const struct inode *dir, struct run run)
{
	for (; run.count; run.count--, run.logical++, run.physical++) {
		TRY(ext_handle_start(vol, 0));
		TRY(ignore_damage(vol, ext_handle_stop(vol, scrub_block(vol, dir, run))));
	}
	return KEEL_OK;
}

static int scrub(struct volume *vol, uint32_t number)
{
	struct inode dir;
	struct run run;

	TRY(ext_inode_follow(vol, number, &dir));
	/* keel removes no name from these, and their entries may have more than a name. */
	if (dir.kind != KEEL_DIRECTORY ||
	    dir.flags & (INODE_ENCRYPTED | INODE_CASEFOLD | INODE_INLINE))
		return KEEL_OK;
	TRY(ext_dir_check(vol, &dir));
	for (uint64_t at = 0, end = inode_blocks(vol, &dir); at < end; at += run.count) {
		TRY(map_find(vol, &dir, at, end - at, &run));
		if (run_has_data(&run))
			TRY(scrub_run(vol, &dir, run));
	}
	return KEEL_OK;
}

int ext_dir_scrub(struct volume *vol, uint32_t dir)
{
	return ignore_damage(vol, scrub(vol, dir));
}

int ext_dir_scrub_noted(struct volume *vol)
{
	drop_repeats(vol);
	for (size_t i = 0; i < vol->dirs_to_scrub.count; i++)
		TRY(ext_dir_scrub(vol, vol->dirs_to_scrub.at[i]));
	vol->dirs_to_scrub.count = 0;
	return KEEL_OK;
}
