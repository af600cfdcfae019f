/*
 * space_check.c - adds up the data in an image's files, and asks fstatvfs() what is free.
 *
 * A small image can hold terabytes, in blocks that its files share. What an inode says about its
 * holes may be false, so the data ranges themselves are counted. Holes and further names count
 * only in a format that has to write them out.
 */
#include "jobs/export/space_check.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "jobs/export/data_ranges.h"
#include "jobs/export/links.h"
#include "linux/sys/fakeroot.h"

struct tally {
	const struct writer_traits *format;
	struct tree_reader *reader;
	struct links links;
	uint64_t data_bytes, enough_bytes;
	writer_progress_fn *poll;
	void *context;
};

bool space_find_room(int fd, uint64_t *room_bytes)
{
	struct statvfs usage;
	struct stat status;

	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || fstatvfs(fd, &usage) < 0)
		return false;
	*room_bytes = (uint64_t)(real_euid() ? usage.f_bavail : usage.f_bfree) * usage.f_frsize;
	return usage.f_blocks != 0;
}

/* Fails once there is enough, which ends the walk. */
static int add_bytes(struct tally *tally, uint64_t bytes, struct keel_error *err)
{
	tally->data_bytes = add_saturating(tally->data_bytes, bytes);
	if (tally->data_bytes > tally->enough_bytes)
		return KEEL_ENOSPC;
	return tally->poll(tally->context, 0, err);
}

static int add_entry(void *context, const struct walk *walk, struct keel_error *err)
{
	struct tally *tally = context;
	struct ranges ranges = ranges_of(walk->entry, walk->path, tally->reader);
	struct linked_inode *linked = NULL;

	if (walk->entry->stat.kind != KEEL_FILE)
		return KEEL_OK;
	if (tally->format->holds_links)
		TRY(links_find(&tally->links, walk->entry, &linked, err));
	if (linked && linked->names++)
		return KEEL_OK;
	if (!tally->format->holds_holes)
		return add_bytes(tally, walk->entry->stat.size_bytes, err);
	for (;;) {
		TRY(ranges_next(&ranges, err));
		if (ranges.start == ranges.end)
			return KEEL_OK;
		TRY(add_bytes(tally, ranges.end - ranges.start, err));
	}
}

int space_count_data(const struct selection *selection, struct tree_reader *reader,
		     uint64_t enough_bytes, writer_progress_fn *poll, void *context,
		     uint64_t *data_bytes, struct keel_error *err)
{
	struct tally tally = { selection->format, reader, links_new(), 0,
			       enough_bytes,	  poll,	  context };
	const struct selection_visitor visitor = { add_entry, .context = &tally };
	int rc = selection_visit(selection, &visitor, err);

	links_free(&tally.links);
	*data_bytes = tally.data_bytes;
	return tally.data_bytes > enough_bytes ? KEEL_OK : rc;
}

uint64_t space_most_data(struct export_type type, uint64_t archive_bytes)
{
	/* A little above what each makes of a long run of zeros. */
	static const uint32_t best_ratios[] = {
		[EXPORT_PLAIN] = 1, [EXPORT_GZIP] = 1040,      [EXPORT_BZIP2] = 1 << 21,
		[EXPORT_XZ] = 7200, [EXPORT_XZ_CRC32] = 7200,  [EXPORT_ZSTD] = 1 << 15,
		[EXPORT_LZ4] = 256, [EXPORT_LZ4_LEGACY] = 256,
	};
	uint64_t ratio = best_ratios[type.format == EXPORT_ZIP ? EXPORT_GZIP : type.codec];

	return MIN(archive_bytes, (UINT64_MAX - 1) / ratio) * ratio;
}

int space_fail(uint64_t room_bytes, struct keel_error *err)
{
	return FAIL(err, KEEL_ENOSPC,
		    "not enough space: the archive takes more than the %ju bytes that are free; "
		    "writing to a pipe tries anyway",
		    (uintmax_t)room_bytes);
}
