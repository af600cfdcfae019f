/*
 * resize.c - grows a volume in phases, each of which can stop when a request has done enough, and
 * go on in the next. resize_state.h has the invariants.
 */
#include "servers/ext/resize.h"

#include "block/byte_io.h"
#include "servers/ext/disk.h"
#include "servers/ext/handle.h"
#include "servers/ext/jbd2_commit.h"
#include "servers/ext/resize_state.h"

/* Work is measured in bytes written. A memory card takes a few seconds for a request's share. */
enum { REQUEST_COST_BYTES = 32 << 20, SEEK_COST_BYTES = 32 << 10, GROUP_COST_BYTES = 512 };
enum { ZERO_STEP_BYTES = 2 << 20 };

static bool has_budget(const struct resize *resize)
{
	return resize->cost_bytes < REQUEST_COST_BYTES;
}

/* RESIZE-2 */
static int write_block(struct volume *vol, struct resize *resize, uint64_t number,
		       const uint8_t *data)
{
	resize->cost_bytes += SEEK_COST_BYTES + vol->block_bytes;
	return ext_disk_write(vol, number * vol->block_bytes, span_of(data, vol->block_bytes),
			      WRITE_NEW);
}

/* RESIZE-5. Without a new group nothing is written past the old end, and that takes no mark. */
static bool needs_mark(struct resize *resize)
{
	uint32_t last = resize->grown.group_count - 1;

	return last >= resize->old_groups &&
	       ext_resize_used_blocks(resize, last) < group_blocks(&resize->grown, last);
}

/* An empty `mark` erases it. */
static int write_mark(struct volume *vol, struct resize *resize, struct span mark)
{
	if (!resize->has_mark)
		return KEEL_OK;
	mem_zero(resize->block, vol->block_bytes);
	mem_copy(resize->block, mark.ptr, mark.len);
	return write_block(vol, resize, resize->grown.block_count - 1, resize->block);
}

/* Starting the journal flushes too. */
static int begin(struct volume *vol, struct resize *resize)
{
	bool starts_journal = vol->journal && !vol->in_use;

	resize->has_mark = needs_mark(resize);
	TRY(write_mark(vol, resize, span_str(FS_GROWTH_MARK)));
	return resize->has_mark && !starts_journal ? ext_disk_flush(vol) : KEEL_OK;
}

/*
 * Each phase does one small piece of its work at `resize->at`, and moves that on. It sets `*done`
 * instead if there is none left.
 */
typedef int phase_fn(struct volume *vol, struct resize *resize, bool *done);

/* As block_next_data(). A device may walk a whole hole to answer, so each is asked about once. */
static int find_data(struct volume *vol, struct resize *resize, uint64_t at, uint64_t limit,
		     uint64_t *start, uint64_t *end)
{
	if (at >= resize->data_end)
		TRY(block_next_data(vol->disk->device, at,
				    resize->grown.block_count * vol->block_bytes,
				    &resize->data_start, &resize->data_end, vol->err));
	*start = MIN(MAX(at, resize->data_start), limit);
	*end = MIN(resize->data_end, limit);
	return KEEL_OK;
}

/*
 * The new space may hold anything. Inode tables are zeroed even where a descriptor could declare
 * them unused, since e2fsck reads them all when it works from a backup.
 */
static int zero_metadata(struct volume *vol, struct resize *resize, bool *done)
{
	struct position *at = &resize->at;
	uint64_t base, limit, start, end;

	at->group = MAX(at->group, resize->old_groups);
	*done = at->group == resize->grown.group_count;
	if (*done)
		return KEEL_OK;
	base = group_first_block(vol, at->group) * vol->block_bytes;
	limit = base + (uint64_t)ext_resize_used_blocks(resize, at->group) * vol->block_bytes;
	TRY(find_data(vol, resize, base + at->offset_bytes, limit, &start, &end));
	start -= start % vol->block_bytes;
	end = MIN(divide_up(end, vol->block_bytes) * vol->block_bytes, start + ZERO_STEP_BYTES);
	resize->cost_bytes += start < end ? SEEK_COST_BYTES + end - start : GROUP_COST_BYTES;
	at->offset_bytes = end < limit ? end - base : 0;
	at->group += end == limit;
	return start < end ? ext_disk_erase(vol, start, end - start) : KEEL_OK;
}

static int write_bitmaps(struct volume *vol, struct resize *resize, bool *done)
{
	struct position *at = &resize->at;
	struct group group;

	at->group = MAX(at->group, resize->old_groups);
	*done = at->group == resize->grown.group_count;
	if (*done)
		return KEEL_OK;
	ext_resize_describe(resize, at->group++, &group);
	resize->cost_bytes += GROUP_COST_BYTES;
	for (enum resource resource = BLOCKS; resource < RESOURCES; resource++) {
		if (group.bitmaps[resource].unwritten)
			continue;
		ext_resize_fill_bitmap(resize, group.number, resource, resize->block);
		TRY(write_block(vol, resize, group.bitmaps[resource].block, resize->block));
	}
	return KEEL_OK;
}

static uint32_t old_descriptor_blocks(const struct resize *resize)
{
	return (uint32_t)divide_up(resize->old_groups, descriptors_per_block(&resize->grown));
}

static int build_descriptors(struct volume *vol, struct resize *resize, uint32_t index,
			     uint8_t *data)
{
	CLEANUP(block_put) struct block *block = NULL;

	resize->cost_bytes += vol->block_bytes;
	if (index < old_descriptor_blocks(resize)) {
		TRY(ext_group_get_descriptors(vol, index, &block));
		mem_copy(data, block->data, vol->block_bytes);
	}
	if (!resize->is_committed)
		ext_resize_fill_descriptors(resize, index, data);
	return KEEL_OK;
}

/*
 * Write every copy of a block of descriptors, except a primary one below the old end. After the
 * commit only the blocks with old groups are written again, for the free counts that it changed.
 */
static int write_descriptors(struct volume *vol, struct resize *resize, bool *done)
{
	const struct volume *grown = &resize->grown;
	uint8_t *data = resize->block + vol->block_bytes;
	struct position *at = &resize->at;
	struct descriptor_copy copy;

	*done = at->index ==
		(resize->is_committed ? old_descriptor_blocks(resize) : descriptor_blocks(grown));
	if (*done)
		return KEEL_OK;
	TRY(build_descriptors(vol, resize, at->index, data));
	while (ext_group_find_copy(grown, at->index, at->group, &copy)) {
		if (!has_budget(resize))
			return KEEL_OK;
		if (!copy.is_primary || copy.group >= resize->old_groups)
			TRY(write_block(vol, resize, copy.block, data));
		at->group = copy.group + 1;
	}
	*at = (struct position){ .index = at->index + 1 };
	return KEEL_OK;
}

/* Those that are not in the commit: before it for RESIZE-4, and after it for the free counts. */
static int write_superblocks(struct volume *vol, struct resize *resize, bool *done)
{
	const struct volume *source = resize->is_committed ? vol : &resize->grown;
	struct position *at = &resize->at;

	at->group = ext_group_next_backup(source, MAX(at->group, resize->logged_backups_end - 1));
	*done = at->group == source->group_count;
	if (*done)
		return KEEL_OK;
	mem_zero(resize->block, vol->block_bytes);
	mem_copy(resize->block, source->super, SUPER_BYTES);
	ext_resize_make_backup(source, at->group, resize->block);
	return write_block(vol, resize, group_first_block(vol, at->group), resize->block);
}

static int commit(struct volume *vol, struct resize *resize, bool *done)
{
	TRY(ext_resize_commit(vol, resize));
	*done = resize->is_committed = true;
	/* Now, before another request can allocate its block. */
	return write_mark(vol, resize, span_str(""));
}

static phase_fn *const phases[] = {
	zero_metadata, write_bitmaps,	  write_descriptors, write_superblocks,
	commit,	       write_descriptors, write_superblocks,
};

/*
 * A request that leaves work flushes, so that no later one waits for its writes. What follows the
 * commit can wait for a journal's next flush, but the block log does not know of queued writes.
 */
static int run_phases(struct volume *vol, struct resize *resize)
{
	if (!resize->has_begun)
		TRY(begin(vol, resize));
	resize->has_begun = true;
	TRY(ext_journal_start(vol));
	for (resize->cost_bytes = 0; has_budget(resize) && resize->phase < ARRAY_LEN(phases);) {
		bool done = false;

		TRY(phases[resize->phase](vol, resize, &done));
		if (done) {
			resize->phase++;
			resize->at = (struct position){ 0 };
		}
	}
	return resize->phase < ARRAY_LEN(phases) || vol->log ? ext_disk_flush(vol) : KEEL_OK;
}

static int plan(struct volume *vol, uint64_t size_bytes, struct resize **out)
{
	struct resize *resize =
		heap_array(vol->heap, 1, sizeof(*resize) + 2 * (size_t)vol->block_bytes);
	int rc;

	if (!resize)
		return FAIL_MEMORY(vol->err);
	resize->asked_bytes = size_bytes;
	rc = ext_resize_plan(vol, size_bytes, resize);
	if (rc < 0)
		heap_free(vol->heap, resize);
	else
		*out = resize;
	return rc;
}

/* It leaves out the descriptors under meta_bg, and any backups beyond those of sparse_super. */
static uint64_t added_free_blocks(const struct resize *resize)
{
	const struct volume *grown = &resize->grown;
	uint64_t blocks = grown->block_count - resize->old_blocks;
	uint64_t used = (uint64_t)(grown->group_count - resize->old_groups) *
			(RESOURCES + inode_table_blocks(grown));
	uint32_t group = ext_group_next_backup(grown, resize->old_groups - 1);

	for (unsigned i = 0; i < MAX_SPARSE_BACKUPS && group < grown->group_count; i++) {
		used += ext_group_header_blocks(grown, group);
		group = ext_group_next_backup(grown, group);
	}
	return blocks - MIN(blocks, used);
}

static struct fs_growth sizes_of(const struct resize *resize)
{
	uint64_t unit = resize->grown.block_bytes;

	return (struct fs_growth){
		.old_bytes = resize->old_blocks * unit,
		.new_bytes = resize->grown.block_count * unit,
		.added_bytes = added_free_blocks(resize) * unit,
		.added_inodes = (uint64_t)(resize->grown.group_count - resize->old_groups) *
				resize->grown.inodes_per_group,
	};
}

int ext_resize_check(struct volume *vol, uint64_t size_bytes, struct fs_growth *out)
{
	struct resize *resize;

	TRY(plan(vol, size_bytes, &resize));
	*out = sizes_of(resize);
	heap_free(vol->heap, resize);
	return KEEL_OK;
}

void ext_resize_abandon(struct volume *vol)
{
	heap_free(vol->heap, vol->resize);
	vol->resize = NULL;
}

static int step(struct volume *vol, struct resize *resize, struct fs_growth *out)
{
	uint64_t device_bytes = vol->disk->device->size_bytes;

	*out = sizes_of(resize);
	if (out->new_bytes == out->old_bytes)
		return KEEL_OK;
	if (out->new_bytes > device_bytes)
		return FAIL(vol->err, KEEL_EINVAL, "the volume has room for only %ju bytes",
			    (uintmax_t)device_bytes);
	TRY(run_phases(vol, resize));
	out->more = resize->phase < ARRAY_LEN(phases);
	return KEEL_OK;
}

int ext_resize_step(struct volume *vol, uint64_t size_bytes, struct fs_growth *out)
{
	int rc;

	TRY(ext_check_writable(vol));
	TRY(ext_sync(vol));
	if (vol->resize && vol->resize->asked_bytes != size_bytes)
		ext_resize_abandon(vol);
	if (!vol->resize)
		TRY(plan(vol, size_bytes, &vol->resize));
	rc = step(vol, vol->resize, out);
	if (rc < 0 || !out->more)
		ext_resize_abandon(vol);
	return rc;
}
