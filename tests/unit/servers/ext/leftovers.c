/* leftovers.c - learns from dumpe2fs and debugfs which bytes of an image must be zeros. */
#include "unit/servers/ext/leftovers.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bytes.h"
#include "linux/sys/fd.h"

static bool is_zeros(int fd, uint64_t at, uint64_t bytes)
{
	static uint8_t data[1 << 16];

	for (uint64_t end = at + bytes, step; at < end; at += step) {
		off_t start = lseek(fd, (off_t)at, SEEK_DATA);

		if (start < 0 || (uint64_t)start >= end)
			break;
		at = (uint64_t)start;
		step = MIN(end - at, sizeof(data));
		assert_int_equal(pread(fd, data, step, start), step);
		if (!span_is_zeros(span_of(data, step)))
			return false;
	}
	return true;
}

/* Find `label` at or after `*text`, read the number after it, and leave `*text` before that. */
static uint64_t number_after(const char **text, const char *label)
{
	const char *found = strstr(*text, label);

	REQUIRE(found, "dumpe2fs did not print \"%s\"", label);
	*text = found + strlen(label);
	return strtoull(*text, NULL, 10);
}

static uint64_t header_field(const char *label)
{
	const char *text = tool_output();

	return number_after(&text, label);
}

/* Units of `unit` bytes that are listed as in "5, 7-9". Unit 0 would be at `origin`. */
static bool listed_are_zeros(const struct image *image, const char *list, uint64_t origin,
			     uint64_t unit)
{
	for (char *end; *list != '\n'; list = end + strspn(end, ", ")) {
		uint64_t first = strtoull(list, &end, 10);
		uint64_t last = *end == '-' ? strtoull(end + 1, &end, 10) : first;

		if (!is_zeros(image->fd, origin + first * unit, (last + 1 - first) * unit))
			return false;
	}
	return true;
}

static bool journal_is_zeros(const struct image *image, uint64_t block_bytes)
{
	CLEANUP(fd_drop) int fd = -1;

	MUST_RUN("debugfs", "-R", "dump <8> journal", image->path);
	MUST(fd = open("journal", O_RDONLY | O_CLOEXEC));
	MUST(unlink("journal"));
	assert_true(lseek(fd, 0, SEEK_END) >= (off_t)MIB);
	return is_zeros(fd, block_bytes, (uint64_t)lseek(fd, 0, SEEK_END) - block_bytes);
}

const char *image_find_leftover(const struct image *image)
{
	uint64_t block_bytes, inode_bytes, per_group, first_inode = 1;

	MUST_RUN("dumpe2fs", image->path);
	block_bytes = header_field("Block size:");
	inode_bytes = header_field("Inode size:");
	per_group = header_field("Inodes per group:");
	for (const char *text = tool_output(); strstr(text, "Inode table at ");
	     first_inode += per_group) {
		uint64_t table = number_after(&text, "Inode table at ") * block_bytes;

		number_after(&text, "  Free blocks: ");
		if (!listed_are_zeros(image, text, 0, block_bytes))
			return "a free block";
		number_after(&text, "  Free inodes: ");
		if (!listed_are_zeros(image, text, table - first_inode * inode_bytes, inode_bytes))
			return "a free inode";
	}
	assert_int_equal(first_inode - 1, header_field("Inode count:"));
	if (strstr(tool_output(), "has_journal") && !journal_is_zeros(image, block_bytes))
		return "the journal";
	return NULL;
}

bool image_has_erase_mark(const struct image *image)
{
	uint8_t mark[4];

	image_read(image, 1024 + 0x3d8, mark, sizeof(mark));
	return load_le32(mark) != 0;
}

void image_check_erased(const struct image *image)
{
	const char *place = image_find_leftover(image);

	REQUIRE(!place, "%s is not erased", place);
	assert_false(image_has_erase_mark(image));
}

bool image_contains(const struct image *image, const char *text)
{
	size_t bytes = image->device.size_bytes;
	void *data = mmap(NULL, bytes, PROT_READ, MAP_SHARED, image->fd, 0);
	bool found;

	REQUIRE(data != MAP_FAILED, "cannot map the image");
	found = memmem(data, bytes, text, strlen(text));
	MUST(munmap(data, bytes));
	return found;
}
