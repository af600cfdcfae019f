/*
 * readahead.c - chooses which ranges to queue in the prefetch cache.
 *
 * It recognises two access patterns: reading a file from start to end, and reading the files of a
 * directory in the order of its listing, as tar, cp -r and grep -r do. For the second, a score
 * rises each time that a file is read after the one listed before it, and falls otherwise.
 */
#include "mount/readahead.h"

enum { READAHEAD_FILES = 128, SCORE_FOR_SCAN = 2, MAX_SCORE = 8 };

/* The kernel's own read-ahead arrives a little out of order. */
#define SLACK_BYTES ((uint64_t)256 << 10)

struct batch {
	struct file_range ranges[READAHEAD_FILES];
	size_t count;
};

/* Add the ranges of `source` from its offset that start before `limit`. */
static void add_file(struct batch *batch, struct inode *file, struct file_range source,
		     uint64_t limit, uint64_t end)
{
	source.offset = MAX(source.offset, file->readahead_end);
	while (source.offset < MIN(limit, end) && batch->count < ARRAY_LEN(batch->ranges)) {
		source.bytes =
			(size_t)MIN(PREFETCH_RANGE_BYTES - source.offset % PREFETCH_RANGE_BYTES,
				    end - source.offset);
		batch->ranges[batch->count++] = source;
		file->readahead_end = source.offset += source.bytes;
	}
}

static bool is_sibling(const struct inode *next, const struct inode *file)
{
	return next != file && next->kind == KEEL_FILE;
}

/* Nothing is added while half the distance is queued, so that small files go in large batches. */
static void add_siblings(struct batch *batch, struct inode *file, uint64_t bytes)
{
	struct inode *next = file->next;

	for (size_t files = 0; is_sibling(next, file); next = next->next, files++) {
		bool far = files >= READAHEAD_FILES / 2 || bytes >= READAHEAD_BYTES / 2;

		if (files == READAHEAD_FILES || bytes >= READAHEAD_BYTES || (far && !batch->count))
			return;
		add_file(batch, next, (struct file_range){ next->backend->image, next->node, 0, 0 },
			 READAHEAD_BYTES - bytes, next->size_bytes);
		bytes += next->size_bytes;
	}
}

static void note_file_start(struct mounted_fs *fs, struct inode *file)
{
	if (file->previous_was_read)
		fs->sequential_score = MIN(fs->sequential_score + 1, MAX_SCORE);
	else if (fs->sequential_score)
		fs->sequential_score--;
	file->previous_was_read = false;
	if (is_sibling(file->next, file))
		file->next->previous_was_read = true;
	/* This is not its first reading, and what was fetched for that one is gone. */
	if (file->read_end > SLACK_BYTES || file->read_end >= file->size_bytes)
		file->readahead_end = 0;
	file->read_end = 0;
}

static void choose_ranges(struct mounted_fs *fs, struct batch *batch, struct inode *file,
			  const struct file_range *now, uint64_t end)
{
	bool sequential, scanning;

	if (!now->offset)
		note_file_start(fs, file);
	sequential = now->offset - file->read_end + SLACK_BYTES <= 2 * SLACK_BYTES;
	scanning = fs->sequential_score >= SCORE_FOR_SCAN && file->next != file;
	if (!sequential)
		file->readahead_end = 0;
	else if (scanning || (now->offset >= SLACK_BYTES && now->bytes >= SLACK_BYTES / 2))
		add_file(batch, file, *now, now->offset + READAHEAD_BYTES, end);
	if (sequential && scanning)
		add_siblings(batch, file, end - now->offset);
	file->read_end = now->offset + now->bytes;
}

void readahead_note_read(struct mounted_fs *fs, struct inode *file, const struct file_range *now,
			 uint64_t end)
{
	struct batch batch;

	batch.count = 0;
	pthread_mutex_lock(&fs->inodes.lock);
	choose_ranges(fs, &batch, file, now, end);
	pthread_mutex_unlock(&fs->inodes.lock);
	prefetch_cache_queue(fs->prefetch, batch.ranges, batch.count);
}
