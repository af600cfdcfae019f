/*
 * input.c - what keel-archive reads: its two descriptors, the slots that keel fills, and through
 * those the files of a directory.
 */
#include <errno.h>
#include <unistd.h>

#include "linux/archive_server/link.h"
#include "linux/sys/errno.h"
#include "proto/wire.h"

#define WORKING_INTERVAL_MS 100

/* Reading a large file in place needs nothing of keel, which would take that for a stall. */
static void show_progress(struct link *link)
{
	const struct runtime *rt = &link->channel->rt;

	if (!link->is_serving && rt->monotonic_ms(rt) - link->last_event_ms > WORKING_INTERVAL_MS)
		link_call(link, ARCHIVE_WORKING, (struct span){ 0 });
}

static int read_fd(const struct source *source, uint64_t offset, void *data, size_t bytes,
		   struct keel_error *err)
{
	const struct fd_source *file = CONTAINER_OF(source, struct fd_source, source);

	if (offset > source->size_bytes || bytes > source->size_bytes - offset)
		return FAIL(err, KEEL_ECORRUPT, "truncated archive");
	show_progress(file->link);
	for (size_t done = 0; done < bytes;) {
		ssize_t got =
			pread(file->fd, (char *)data + done, bytes - done, (off_t)(offset + done));

		if (got < 0)
			return fail_errno(err, errno, "reading the archive");
		if (got == 0)
			return FAIL(err, KEEL_ECORRUPT, "the archive was truncated while in use");
		done += (size_t)got;
	}
	return KEEL_OK;
}

static int fill_from_slot(struct stream *stream, struct span *out, struct keel_error *err)
{
	struct link *link = CONTAINER_OF(stream, struct link, slots);
	struct cursor answer = link_call(link, ARCHIVE_NEED_INPUT, (struct span){ 0 });
	uint32_t slot = cursor_u32(&answer), bytes = cursor_u32(&answer);

	if (stream->sha256 && !bytes) {
		struct span digest = cursor_span(&answer, sizeof(link->sha256));

		mem_copy(link->sha256, digest.ptr, digest.len);
	}
	if (!wire_at_end(&answer) || slot >= ARCHIVE_INPUT_SLOTS || bytes > ARCHIVE_SLOT_BYTES)
		return FAIL(err, KEEL_EINVAL, "not an input slot");
	*out = span_of(archive_input_slot(link->channel->port.window, slot), bytes);
	return KEEL_OK;
}

/* The stream is part of the link. */
static void keep_open(struct stream *stream)
{
}

static const struct stream_ops slot_ops = { .fill = fill_from_slot, .close = keep_open };

static int open_in_directory(struct layout_files *files, const char *path, struct stream **out,
			     uint64_t *size_bytes, struct keel_error *err)
{
	struct link *link = CONTAINER_OF(files, struct link, directory);
	uint8_t storage[4 + ARCHIVE_PATH_BYTES];
	struct buf body = buf_fixed(storage, sizeof(storage) - 1);
	struct cursor answer;

	wire_put_span(&body, span_str(path));
	if (body.failed)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	answer = link_call(link, ARCHIVE_NEED_FILE, buf_span(&body));
	if (!cursor_u8(&answer))
		return FAIL_PLAIN(err, KEEL_ENOENT);
	*size_bytes = cursor_u64(&answer);
	link->slots = (struct stream){ &slot_ops, .sha256 = link->sha256 };
	*out = &link->slots;
	return KEEL_OK;
}

void link_init_input(struct link *link, uint64_t file_bytes)
{
	link->file = (struct fd_source){ { read_fd, file_bytes }, link, HELPER_IMAGE_FD };
	link->spool = (struct fd_source){ { read_fd, INT64_MAX }, link, HELPER_SPOOL_FD };
	link->slots.ops = &slot_ops;
	link->directory.open = open_in_directory;
	link->last_event_ms = link->channel->rt.monotonic_ms(&link->channel->rt);
}
