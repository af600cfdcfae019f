/*
 * readahead.c - two habits are recognised: reading a file from start to end, and reading the
 * files of a directory in the order of its listing, as tar, cp -r and grep -r do.
 */
#include "mount/readahead.h"

enum { WINDOW_FILES = 128, TRUST_ENOUGH = 2, TRUST_MOST = 8 };

/* The kernel's own read-ahead arrives a little out of order. */
#define SLACK_BYTES ((uint64_t)256 << 10)

struct plan {
	struct piece pieces[WINDOW_FILES];
	size_t count;
};

/* Plan the pieces of `source` from its offset that start before `horizon`. */
static void plan_file(struct plan *plan, struct inode *file, struct piece source, uint64_t horizon,
		      uint64_t end)
{
	source.offset = MAX(source.offset, file->foreseen_end);
	while (source.offset < MIN(horizon, end) && plan->count < ARRAY_LEN(plan->pieces)) {
		source.bytes = (size_t)MIN(AHEAD_PIECE_BYTES - source.offset % AHEAD_PIECE_BYTES,
					   end - source.offset);
		plan->pieces[plan->count++] = source;
		file->foreseen_end = source.offset += source.bytes;
	}
}

static bool is_sibling(const struct inode *next, const struct inode *file)
{
	return next != file && next->kind == KEEL_FILE;
}

/* Nothing is planned while half the window is, so that small files travel in large batches. */
static void plan_siblings(struct plan *plan, struct inode *file, uint64_t bytes)
{
	struct inode *next = file->after;

	for (size_t files = 0; is_sibling(next, file); next = next->after, files++) {
		bool far = files >= WINDOW_FILES / 2 || bytes >= FORECAST_BYTES / 2;

		if (files == WINDOW_FILES || bytes >= FORECAST_BYTES || (far && !plan->count))
			return;
		plan_file(plan, next, (struct piece){ next->volume->image, next->node, 0, 0 },
			  FORECAST_BYTES - bytes, next->size_bytes);
		bytes += next->size_bytes;
	}
}

static void weigh_start(struct fs *fs, struct inode *file)
{
	if (file->expected)
		fs->trust = MIN(fs->trust + 1, TRUST_MOST);
	else if (fs->trust)
		fs->trust--;
	file->expected = false;
	if (is_sibling(file->after, file))
		file->after->expected = true;
	/* This is not its first reading, and what was fetched for that one is gone. */
	if (file->read_end > SLACK_BYTES || file->read_end >= file->size_bytes)
		file->foreseen_end = 0;
	file->read_end = 0;
}

static void make_plan(struct fs *fs, struct plan *plan, struct inode *file, const struct piece *now,
		      uint64_t end)
{
	bool onward, scanning;

	if (!now->offset)
		weigh_start(fs, file);
	onward = now->offset - file->read_end + SLACK_BYTES <= 2 * SLACK_BYTES;
	scanning = fs->trust >= TRUST_ENOUGH && file->after != file;
	if (!onward)
		file->foreseen_end = 0;
	else if (scanning || (now->offset >= SLACK_BYTES && now->bytes >= SLACK_BYTES / 2))
		plan_file(plan, file, *now, now->offset + FORECAST_BYTES, end);
	if (onward && scanning)
		plan_siblings(plan, file, end - now->offset);
	file->read_end = now->offset + now->bytes;
}

void forecast(struct fs *fs, struct inode *file, const struct piece *now, uint64_t end)
{
	struct plan plan;

	plan.count = 0;
	pthread_mutex_lock(&fs->inodes.lock);
	make_plan(fs, &plan, file, now, end);
	pthread_mutex_unlock(&fs->inodes.lock);
	ahead_fetch(fs->ahead, plan.pieces, plan.count);
}
