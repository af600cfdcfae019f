/* leftovers.c - blanks all that the tree reaches in a private mapping, and looks at what remains.
 */
#include "unit/servers/fat/leftovers.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/vec.h"
#include "linux/sys/runtime.h"

enum { SLOT = 32, DELETED = 0xe5, LONG_NAME = 0x0f, DIRECTORY = 0x10 };

struct copy {
	uint8_t *bytes;
	struct layout layout;
	VEC(uint32_t) dirs; /* the first clusters of those that are yet to be blanked */
};

static uint32_t next_cluster(const struct copy *copy, uint32_t cluster)
{
	const uint8_t *entry =
		copy->bytes + copy->layout.fat_at + (uint64_t)cluster * copy->layout.bits / 8;

	if (copy->layout.bits == 12)
		return load_le16(entry) >> cluster % 2 * 4 & 0xfff;
	return copy->layout.bits == 16 ? load_le16(entry) : load_le32(entry) & 0x0fffffff;
}

static void blank_file(const struct copy *copy, uint32_t cluster, uint32_t size_bytes)
{
	for (uint32_t step; size_bytes; size_bytes -= step, cluster = next_cluster(copy, cluster)) {
		step = MIN(size_bytes, copy->layout.cluster_bytes);
		mem_zero(copy->bytes + cluster_at(&copy->layout, cluster), step);
	}
}

static void blank_slots(struct copy *copy, uint8_t *slot, size_t count)
{
	for (; count-- && slot[0]; slot += SLOT) {
		uint32_t cluster = load_le16(slot + 26) | (uint32_t)load_le16(slot + 20) << 16;

		if (slot[0] == DELETED) {
			slot[0] = 0;
			continue;
		}
		if (slot[11] != LONG_NAME && !(slot[11] & DIRECTORY))
			blank_file(copy, cluster, load_le32(slot + 28));
		else if (slot[11] != LONG_NAME && slot[0] != '.')
			assert_true(VEC_PUSH(HOST_HEAP, &copy->dirs, cluster));
		mem_zero(slot, SLOT);
	}
}

static void blank_dir(struct copy *copy, uint32_t cluster)
{
	for (; cluster_is_valid(&copy->layout, cluster); cluster = next_cluster(copy, cluster))
		blank_slots(copy, copy->bytes + cluster_at(&copy->layout, cluster),
			    copy->layout.cluster_bytes / SLOT);
}

int64_t find_leftover(const struct image *image)
{
	size_t size_bytes = (size_t)image->device.size_bytes;
	struct copy copy = { mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, image->fd,
				  0),
			     .layout = layout_of(image) };
	off_t at = (off_t)copy.layout.root_at;

	assert_ptr_not_equal(copy.bytes, MAP_FAILED);
	if (copy.layout.root_cluster)
		blank_dir(&copy, copy.layout.root_cluster);
	else
		blank_slots(&copy, copy.bytes + copy.layout.root_at, copy.layout.root_slots);
	while (copy.dirs.count)
		blank_dir(&copy, copy.dirs.at[--copy.dirs.count]);
	VEC_FREE(HOST_HEAP, &copy.dirs);
	while ((at = lseek(image->fd, at, SEEK_DATA)) >= 0) {
		off_t end = lseek(image->fd, at, SEEK_HOLE);

		while (at < end && !copy.bytes[at])
			at++;
		if (at < end)
			break;
	}
	MUST(munmap(copy.bytes, size_bytes));
	return at;
}
