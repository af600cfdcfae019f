/*
 * disk_output.c - copies a decompressed disk into the window's output slots, without its pages of
 * zeros, and hands each slot over when it is full.
 */
#include "linux/archive_server/link.h"

/* Even if there are only zeros, keel hears this often how far the disk has come. */
#define MOST_BYTES_PER_EVENT ((uint64_t)16 << 20)

static void end_piece(struct link *link)
{
	if (!link->disk.piece.bytes)
		return;
	buf_u64(&link->records, link->disk.piece.offset);
	buf_u32(&link->records, (uint32_t)link->disk.piece.bytes);
	link->slot_items++;
	link->disk.piece.bytes = 0;
}

/* The body starts with the end of the slot's bytes, which is known only now. */
static void begin_slot(struct link *link)
{
	link->event = ARCHIVE_DISK_DATA;
	buf_u8(&link->records, link->disk.is_raw);
	buf_u64(&link->records, 0);
	link->disk.slot_start = link->disk.end;
}

static int send_slot(struct link *link, struct keel_error *err)
{
	end_piece(link);
	if (link->records.failed)
		return FAIL_MEMORY(err);
	store_le64(link->records.ptr + 1, link->disk.end);
	TRY(link_hand_over_slot(link, err));
	begin_slot(link);
	return KEEL_OK;
}

static void put_data(struct link *link, struct span data)
{
	uint8_t *slot = archive_output_slot(link->channel->port.window, link->slot);

	if (!link->disk.piece.bytes)
		link->disk.piece.offset = link->disk.end;
	link->disk.piece.bytes += data.len;
	mem_copy(slot + link->slot_bytes, data.ptr, data.len);
	link->slot_bytes += data.len;
}

static bool is_slot_due(const struct link *link)
{
	return link->slot_items == ARCHIVE_SLOT_ITEMS ||
	       link->slot_bytes > ARCHIVE_SLOT_BYTES - ARCHIVE_PAGE_BYTES ||
	       link->disk.end - link->disk.slot_start >= MOST_BYTES_PER_EVENT;
}

static int send_disk(struct load_output *output, struct span data, struct keel_error *err)
{
	struct link *link = CONTAINER_OF(output, struct link, output);

	if (!data.len)
		return send_slot(link, err);
	while (data.len) {
		size_t page_left = ARCHIVE_PAGE_BYTES - link->disk.end % ARCHIVE_PAGE_BYTES;
		struct span part = span_of(data.ptr, MIN(data.len, page_left));

		if (is_slot_due(link))
			TRY(send_slot(link, err));
		if (span_is_zeros(part))
			end_piece(link);
		else
			put_data(link, part);
		link->disk.end += part.len;
		data = span_after(data, part.len);
	}
	return KEEL_OK;
}

static void begin_disk(struct load_output *output, bool is_raw)
{
	struct link *link = CONTAINER_OF(output, struct link, output);

	link->disk.is_raw = is_raw;
	begin_slot(link);
}

void link_init_disk_output(struct link *link)
{
	link->output.begin_disk = begin_disk;
	link->output.send_disk = send_disk;
}
