/*
 * output.c - copies the data of a stream's files into the window's output slots, and hands each
 * slot over when it is full. Small files share a slot. A large or sparse one has slots of its own.
 */
#include "linux/archive_server/link.h"
#include "linux/sys/runtime.h"
#include "proto/wire.h"

/* With one more path, the records of a slot still fit in the control area. */
#define FULL_RECORDS_BYTES (FS_CONTROL_BYTES / 4)

/* Replaced files are reported before the next file, once they are this many or this large. */
#define REPLACED_PER_EVENT 1024
#define REPLACED_DATA_BYTES ARCHIVE_SLOT_BYTES
#define REPLACED_BODY_BYTES (REPLACED_PER_EVENT * 2 * sizeof(uint64_t))

int link_hand_over_slot(struct link *link, struct keel_error *err)
{
	struct cursor answer;

	if (link->records.failed)
		return FAIL_MEMORY(err);
	answer = link_call(link, link->event, buf_span(&link->records));
	link->slot = cursor_u32(&answer);
	link->slot_bytes = link->slot_items = 0;
	buf_reset(&link->records);
	if (!wire_at_end(&answer) || link->slot >= ARCHIVE_OUTPUT_SLOTS)
		return FAIL(err, KEEL_EINVAL, "not an output slot");
	return KEEL_OK;
}

int link_send_slot(struct link *link, struct keel_error *err)
{
	return link->slot_items || link->records.failed ? link_hand_over_slot(link, err) : KEEL_OK;
}

/* A member's stored bytes, as they are taken a few at a time. */
struct stored_bytes {
	struct member_data *data;
	struct span lent;
};

static int copy_to_slot(struct link *link, struct stored_bytes *from, size_t bytes,
			struct keel_error *err)
{
	uint8_t *slot = archive_output_slot(link->channel->port.window, link->slot);
	struct span part;

	for (; bytes; bytes -= part.len) {
		if (!from->lent.len)
			TRY(from->data->next(from->data, &from->lent, err));
		if (!from->lent.len || !span_take(&from->lent, MIN(bytes, from->lent.len), &part))
			return FAIL(err, KEEL_ECORRUPT, "a file is shorter than its size says");
		mem_copy(slot + link->slot_bytes, part.ptr, part.len);
		link->slot_bytes += part.len;
	}
	return KEEL_OK;
}

static bool slot_has_room(const struct link *link, uint64_t bytes)
{
	return link->slot_items < ARCHIVE_SLOT_ITEMS && link->records.len < FULL_RECORDS_BYTES &&
	       bytes <= ARCHIVE_SLOT_BYTES - link->slot_bytes;
}

static int send_small(struct link *link, const struct archive_file *file, struct stored_bytes *from,
		      struct keel_error *err)
{
	if (!slot_has_room(link, file->size_bytes))
		TRY(link_send_slot(link, err));
	link->event = ARCHIVE_SMALL_FILES;
	archive_file_encode(file, &link->records);
	link->slot_items++;
	return copy_to_slot(link, from, (size_t)file->size_bytes, err);
}

static int send_extent(struct link *link, struct extent extent, struct stored_bytes *from,
		       struct keel_error *err)
{
	while (extent.bytes) {
		size_t bytes;

		if (link->slot_items && !slot_has_room(link, 1)) {
			TRY(link_send_slot(link, err));
			link->event = ARCHIVE_MORE_PIECES;
		}
		bytes = (size_t)MIN(extent.bytes, ARCHIVE_SLOT_BYTES - link->slot_bytes);
		buf_u64(&link->records, extent.offset);
		buf_u32(&link->records, (uint32_t)bytes);
		link->slot_items++;
		TRY(copy_to_slot(link, from, bytes, err));
		extent.offset += bytes;
		extent.bytes -= bytes;
	}
	return KEEL_OK;
}

static int send_large(struct link *link, const struct archive_file *file,
		      const struct member *member, struct stored_bytes *from,
		      struct keel_error *err)
{
	TRY(link_send_slot(link, err));
	link->event = ARCHIVE_LARGE_FILE;
	archive_file_encode(file, &link->records);
	if (!member->is_sparse)
		TRY(send_extent(link, (struct extent){ 0, file->size_bytes }, from, err));
	for (size_t i = 0; member->is_sparse && i < member->extent_count; i++)
		TRY(send_extent(link, member->extents[i], from, err));
	return link_send_slot(link, err);
}

static void note_replaced(void *output, fs_node node, uint64_t stored_bytes)
{
	struct link *link = CONTAINER_OF(output, struct link, output);

	if (!link->spool_end) /* keel has been given no file */
		return;
	buf_u64(&link->replaced, node);
	buf_u64(&link->replaced, stored_bytes);
	link->replaced_bytes += stored_bytes;
}

/* Some of the files may still be in the slot, so that goes first. */
static int send_replaced(struct link *link, struct keel_error *err)
{
	struct span rest = buf_span(&link->replaced), part;

	if (link->replaced.failed)
		return FAIL_MEMORY(err);
	if (rest.len < REPLACED_BODY_BYTES && link->replaced_bytes < REPLACED_DATA_BYTES)
		return KEEL_OK;
	TRY(link_send_slot(link, err));
	while (rest.len && span_take(&rest, MIN(rest.len, REPLACED_BODY_BYTES), &part))
		link_call(link, ARCHIVE_REPLACED, part);
	buf_reset(&link->replaced);
	link->replaced_bytes = 0;
	return KEEL_OK;
}

static int send_file(struct load_output *output, const struct archive_file *file,
		     const struct member *member, struct member_data *data, uint64_t *spool_offset,
		     struct keel_error *err)
{
	struct link *link = CONTAINER_OF(output, struct link, output);
	struct stored_bytes from = { .data = data };
	struct archive_file sent = *file;

	TRY(send_replaced(link, err));
	/* The path only predicts, so one that no message can carry is left out. */
	if (sent.path.len > FS_CONTROL_BYTES / 2)
		sent.path.len = 0;
	*spool_offset = link->spool_end;
	link->spool_end += sent.stored_bytes;
	if (sent.stored_bytes == sent.size_bytes && sent.size_bytes <= ARCHIVE_SLOT_BYTES)
		return send_small(link, &sent, &from, err);
	return send_large(link, &sent, member, &from, err);
}

static int flush(struct load_output *output, struct keel_error *err)
{
	struct link *link = CONTAINER_OF(output, struct link, output);

	TRY(link_send_slot(link, err));
	if (link->spool_end)
		link_call(link, ARCHIVE_NEED_SPOOL, (struct span){ 0 });
	return KEEL_OK;
}

void link_init_output(struct link *link)
{
	link->output = (struct load_output){ send_file, flush, note_replaced,
					     .spool = &link->spool.source };
	link->replaced = buf_on(HOST_HEAP);
	link->records = buf_on(HOST_HEAP);
}
