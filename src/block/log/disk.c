/*
 * disk.c - reads and writes the sectors of the volume, keeping the anchor out of what is read and
 * in what is written. It also encodes the anchor.
 */
#include "base/bytes.h"
#include "base/crc32c.h"
#include "block/byte_io.h"
#include "block/log/state.h"

#define ANCHOR_MAGIC "KLG1"

enum {
	ANCHOR_FLAGS = 4,
	ANCHOR_FIRST_INDEX = 8,
	ANCHOR_ENTRY_COUNT = 16,
	ANCHOR_RECORD_SUM = 20,
	ANCHOR_MARK_SUM = 24,
	ANCHOR_CRC = 28,
};

/*
 * A CRC that starts from 0 and is not inverted makes the whole anchor a multiple of the polynomial.
 * That is why it leaves the CRC-32C of a superblock around it as it was.
 */
static uint32_t anchor_crc(const uint8_t *bytes)
{
	return crc32c(0, span_of(bytes, ANCHOR_CRC));
}

static void anchor_encode(const struct anchor *anchor, uint8_t *out)
{
	mem_copy(out, ANCHOR_MAGIC, ANCHOR_FLAGS);
	store_le32(out + ANCHOR_FLAGS, anchor->flags);
	store_le64(out + ANCHOR_FIRST_INDEX, anchor->first_index);
	store_le32(out + ANCHOR_ENTRY_COUNT, anchor->entry_count);
	store_le32(out + ANCHOR_RECORD_SUM, anchor->record_sum);
	store_le32(out + ANCHOR_MARK_SUM, anchor->mark_sum);
	store_le32(out + ANCHOR_CRC, anchor_crc(out));
}

static bool anchor_decode(const uint8_t *in, struct anchor *out)
{
	if (!span_starts_with(span_of(in, LOG_ANCHOR_BYTES), ANCHOR_MAGIC) ||
	    load_le32(in + ANCHOR_CRC) != anchor_crc(in))
		return false;
	*out = (struct anchor){ .flags = load_le32(in + ANCHOR_FLAGS),
				.first_index = load_le64(in + ANCHOR_FIRST_INDEX),
				.entry_count = load_le32(in + ANCHOR_ENTRY_COUNT),
				.record_sum = load_le32(in + ANCHOR_RECORD_SUM),
				.mark_sum = load_le32(in + ANCHOR_MARK_SUM) };
	return true;
}

uint8_t *log_anchor_place(const struct block_log *log, uint64_t sector, size_t count, uint8_t *data)
{
	uint64_t offset = log->volume->anchor_at - sector * SECTOR;

	return offset < (uint64_t)count * SECTOR ? data + offset : NULL;
}

int log_disk_read(struct block_log *log, uint64_t sector, size_t count, uint8_t *data,
		  struct keel_error *err)
{
	uint8_t *place = log_anchor_place(log, sector, count, data);

	TRY(block_read_bytes(log->disk, sector * SECTOR, data, count * SECTOR, err));
	if (place && (log->has_anchor || log->is_writable))
		mem_zero(place, LOG_ANCHOR_BYTES);
	return KEEL_OK;
}

static int write_bytes(struct block_log *log, uint64_t at, struct span data, struct keel_error *err)
{
	return log_keep_failure(log, block_write_bytes(log->disk, at, data, err), err);
}

int log_disk_write(struct block_log *log, uint64_t sector, size_t count, uint8_t *data,
		   struct keel_error *err)
{
	uint8_t *place = log_anchor_place(log, sector, count, data);
	uint64_t at = sector * SECTOR;

	ASSERT(log->has_anchor);
	if (place)
		anchor_encode(&log->anchor, place);
	return write_bytes(log, at,
			   span_of(data, (size_t)MIN(count * SECTOR, log->disk->size_bytes - at)),
			   err);
}

int log_disk_flush(struct block_log *log, struct keel_error *err)
{
	log->has_unflushed_data = false;
	return log_keep_failure(log, log->disk->ops->flush(log->disk, err), err);
}

int log_anchor_load(struct block_log *log, struct keel_error *err)
{
	uint8_t bytes[LOG_ANCHOR_BYTES];

	TRY(block_read_bytes(log->disk, log->volume->anchor_at, bytes, sizeof(bytes), err));
	log->has_anchor = anchor_decode(bytes, &log->anchor);
	return KEEL_OK;
}

int log_anchor_store(struct block_log *log, struct anchor anchor, struct keel_error *err)
{
	uint8_t bytes[LOG_ANCHOR_BYTES];

	log->anchor = anchor;
	log->has_anchor = true;
	anchor_encode(&anchor, bytes);
	return write_bytes(log, log->volume->anchor_at, span_of(bytes, sizeof(bytes)), err);
}

int log_anchor_erase(struct block_log *log, struct keel_error *err)
{
	const struct log_volume *volume = log->volume;
	uint8_t bytes[LOG_ANCHOR_BYTES] = { 0 };

	if (volume->anchor_copy_at)
		TRY(block_read_bytes(log->disk, volume->anchor_copy_at, bytes, sizeof(bytes), err));
	log->has_anchor = false;
	return write_bytes(log, volume->anchor_at, span_of(bytes, sizeof(bytes)), err);
}

int log_mark_read(struct block_log *log, uint8_t mark[LOG_MAX_MARK_BYTES], struct keel_error *err)
{
	struct log_extent extent = log->volume->mark;

	return log_disk_read(log, extent.at / SECTOR, (size_t)(extent.bytes / SECTOR), mark, err);
}

int log_mark_write(struct block_log *log, uint8_t mark[LOG_MAX_MARK_BYTES], struct keel_error *err)
{
	struct log_extent extent = log->volume->mark;

	return log_disk_write(log, extent.at / SECTOR, (size_t)(extent.bytes / SECTOR), mark, err);
}
