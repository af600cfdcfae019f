/*
 * space_check.c - adds up the data in an image's files, and compares that with what fstatvfs() says
 * is free.
 *
 * A small image can hold terabytes, in blocks that its files share. What an inode says about its
 * holes may be false, so the data ranges themselves are counted. A file with several hard links
 * counts once.
 */
#include "jobs/export/space_check.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/entry.h"
#include "jobs/export/data_ranges.h"
#include "linux/sys/fakeroot.h"
#include "linux/sys/runtime.h"

struct space_check {
	struct walk walk;
	struct tree_reader *reader;
	struct table linked; /* the numbers of the inodes with several names that were counted */
	struct arena numbers;
	uint64_t room_bytes, need_bytes;
	tar_progress_fn *poll;
	void *context;
};

static void check_free(struct space_check *check)
{
	table_free(&check->linked, HOST_HEAP);
	arena_free(&check->numbers);
	walk_free(&check->walk);
}

/* False for a pipe or a device, and for a filesystem that does not say. */
static bool find_room(int fd, uint64_t *out)
{
	struct statvfs usage;
	struct stat status;

	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || fstatvfs(fd, &usage) < 0)
		return false;
	*out = (uint64_t)(real_euid() ? usage.f_bavail : usage.f_bfree) * usage.f_frsize;
	return usage.f_blocks != 0;
}

static bool is_same_number(const void *item, const void *key)
{
	return *(const uint64_t *)item == *(const uint64_t *)key;
}

static int is_first_name(struct space_check *check, const struct keel_stat *stat, bool *out,
			 struct keel_error *err)
{
	uint64_t hash = hash_u64(check->walk.entered.seed, stat->inode), *kept;

	*out = !table_find(&check->linked, hash, is_same_number, &stat->inode);
	if (!*out || stat->links < 2)
		return KEEL_OK;
	kept = ARENA_NEW(&check->numbers, uint64_t);
	if (!kept || !table_add(&check->linked, HOST_HEAP, hash, kept))
		return FAIL_MEMORY(err);
	*kept = stat->inode;
	return KEEL_OK;
}

static int add_file(struct space_check *check, const struct tree_entry *entry,
		    struct keel_error *err)
{
	struct ranges ranges = ranges_of(entry, check->walk.path, check->reader);
	bool first;

	TRY(is_first_name(check, &entry->stat, &first, err));
	while (first && check->need_bytes <= check->room_bytes) {
		TRY(ranges_next(&ranges, err));
		if (ranges.start == ranges.end)
			break;
		check->need_bytes += ranges.end - ranges.start;
		TRY(check->poll(check->context, 0, err));
	}
	return KEEL_OK;
}

int export_check_space(struct tree *tree, struct tree_reader *reader, struct walk_limits limits,
		       int fd, tar_progress_fn *poll, void *context, struct keel_error *err)
{
	CLEANUP(check_free)
	struct space_check check = { walk_on(tree, 0, limits), reader,
				     .numbers = arena_on(HOST_HEAP), .poll = poll,
				     .context = context };
	struct walk *walk = &check.walk;

	if (!find_room(fd, &check.room_bytes))
		return KEEL_OK;
	while (check.need_bytes <= check.room_bytes) {
		TRY(walk_next(walk, err));
		if (!walk->entry)
			return KEEL_OK;
		if (name_is_private(span_str(walk->entry->name)))
			walk_skip(walk);
		else if (walk->entry->stat.kind == KEEL_FILE)
			TRY(add_file(&check, walk->entry, err));
	}
	return FAIL(err, KEEL_ENOSPC,
		    "not enough space: the archive takes more than the %ju bytes that are free; "
		    "writing to a pipe tries anyway",
		    (uintmax_t)check.room_bytes);
}
