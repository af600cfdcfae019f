/* fixture.c - implements fixture.h. */
#include "unit/archive/zip/fixture.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/text.h"
#include "support/random.h"

static la_ssize_t append(struct archive *archive, void *out, const void *data, size_t bytes)
{
	buf_put(out, span_of(data, bytes));
	return (la_ssize_t)bytes;
}

void put_zip(struct buf *out, const char *options, const struct span *files, size_t count)
{
	struct archive *archive = archive_write_new();
	struct archive_entry *entry = archive_entry_new();
	char name[24];

	assert_int_equal(archive_write_set_format_zip(archive), ARCHIVE_OK);
	assert_int_equal(archive_write_set_options(archive, options), ARCHIVE_OK);
	archive_write_set_bytes_per_block(archive, 0);
	assert_int_equal(archive_write_open(archive, out, NULL, append, NULL), ARCHIVE_OK);
	for (size_t i = 0; i < count; i++) {
		text_format(name, sizeof(name), "%zu", i);
		archive_entry_set_pathname(entry, name);
		archive_entry_set_mode(entry, AE_IFREG | 0644);
		archive_entry_set_size(entry, (la_int64_t)files[i].len);
		assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
		assert_int_equal(archive_write_data(archive, files[i].ptr, files[i].len),
				 files[i].len);
	}
	archive_entry_free(entry);
	assert_int_equal(archive_write_free(archive), ARCHIVE_OK);
	assert_false(out->failed);
}

struct span make_text(size_t bytes, uint64_t seed)
{
	uint8_t *text = malloc(bytes + 1);

	REQUIRE(text, "out of memory");
	for (size_t i = 0; i < bytes; i++) {
		if (i % 16 == 0)
			draw(&seed, 1);
		text[i] = (uint8_t)('a' + (seed >> i % 16 * 4 & 15));
	}
	return span_of(text, bytes);
}

static int count_read(const struct source *source, uint64_t offset, void *data, size_t bytes,
		      struct keel_error *err)
{
	struct opened_zip *opened = CONTAINER_OF(source, struct opened_zip, source);

	opened->read_bytes += bytes;
	return opened->memory.source.read(&opened->memory.source, offset, data, bytes, err);
}

int open_zip(struct opened_zip *opened, struct span bytes)
{
	const struct index_options options = { .first_node = 1 };

	*opened =
		(struct opened_zip){ { count_read, bytes.len }, .memory = memory_source_of(bytes) };
	assert_ok(index_new(&options, &opened->index, NULL));
	return zip_open(&opened->source, opened->index, &opened->zip, &opened->err);
}

void close_zip(struct opened_zip *opened)
{
	zip_drop(&opened->zip);
	index_drop(&opened->index);
}

uint64_t position_of_file(struct opened_zip *opened, size_t number)
{
	uint64_t position, size_bytes;
	char name[24];

	text_format(name, sizeof(name), "%zu", number);
	assert_ok(index_find_file(opened->index, name, &position, &size_bytes, NULL));
	return position;
}

int read_file(struct opened_zip *opened, size_t number, uint64_t offset, void *out, size_t bytes)
{
	struct index_data *data = zip_data(opened->zip);

	return data->read(data, position_of_file(opened, number), offset, out, bytes, &opened->err);
}
