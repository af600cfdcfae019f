/*
 * fuzz_archive_events.c - fuzzes keel's checks of the files and pieces that keel-archive hands
 * over.
 *
 * The input is a list of events: each a byte that chooses its kind, a u16 length and a body.
 * Whatever is accepted must lie inside its slot, and a piece inside its file or disk.
 */
#include <string.h>

#include "fuzz/fuzz.h"
#include "linux/image/archive_pass.h"
#include "linux/sys/runtime.h"

static void stop_helper(struct ipc_endpoint *endpoint)
{
}

static void require_in_slot(struct span data, const uint8_t *slot)
{
	assert_true(data.len && data.ptr >= slot && data.len <= ARCHIVE_SLOT_BYTES);
	assert_true((size_t)(data.ptr - slot) <= ARCHIVE_SLOT_BYTES - data.len);
}

static void require_sound(const struct archive_pass *pass, const uint8_t *slot)
{
	const struct unpack_batch *batch = pass->batch;

	assert_in_range(batch->count, 1, ARCHIVE_SLOT_ITEMS);
	for (size_t i = 0; i < batch->count; i++) {
		const struct unpacked_file *file = &batch->files[i];
		const struct unpacked_piece *piece = &batch->pieces[i];

		if (batch->event == ARCHIVE_SMALL_FILES) {
			require_in_slot(span_of(file->data, file->file.size_bytes), slot);
			assert_int_equal(strlen((const char *)file->file.path.ptr),
					 file->file.path.len);
		} else {
			require_in_slot(piece->data, slot);
			assert_true(piece->offset < pass->large.size_bytes &&
				    piece->data.len <= pass->large.size_bytes - piece->offset);
		}
	}
	assert_true(pass->archive->spool.reserved_bytes <= pass->archive->spool.limit_bytes);
}

static void require_sound_disk(const struct archive_pass *pass, const uint8_t *slot)
{
	for (size_t i = 0; i < pass->batch->count; i++) {
		const struct unpacked_file *piece = &pass->batch->files[i];

		require_in_slot(span_of(piece->data, piece->file.stored_bytes), slot);
		assert_true(piece->spool_offset + piece->file.stored_bytes <= pass->disk.end);
	}
	assert_true(pass->disk.end <= pass->archive->request.max_disk_bytes);
	assert_true(pass->archive->spool.reserved_bytes <= pass->archive->spool.limit_bytes);
}

static int route_all(struct archive_pass *pass, struct span input, struct keel_error *err)
{
	const uint8_t *slot = archive_output_slot(pass->session->process.endpoint.window, 0);
	struct cursor events = { .rest = input };

	while (events.rest.len) {
		static const enum archive_event kinds[] = { ARCHIVE_SMALL_FILES, ARCHIVE_LARGE_FILE,
							    ARCHIVE_MORE_PIECES, ARCHIVE_REPLACED,
							    ARCHIVE_DISK_DATA };
		enum archive_event event = kinds[cursor_u8(&events) % ARRAY_LEN(kinds)];
		struct cursor body = { .rest = cursor_span(&events, cursor_u16(&events)) };
		bool has_work;

		if (event == ARCHIVE_REPLACED) {
			TRY(require_cause(archive_route_replaced(pass, &body, err), err));
			continue;
		}
		if (event == ARCHIVE_DISK_DATA) {
			TRY(require_cause(archive_route_disk(pass, &body, &has_work, err), err));
			require_sound_disk(pass, slot);
			continue;
		}
		TRY(require_cause(archive_route_batch(pass, event, &body, &has_work, err), err));
		require_sound(pass, slot);
	}
	return KEEL_OK;
}

int fuzz(struct span input, struct keel_error *err)
{
	static const struct ipc_endpoint_ops ops = { .stop = stop_helper };
	static uint8_t window[ARCHIVE_WINDOW_BYTES];
	struct session session = { .process.endpoint = { &ops, { window, sizeof(window) } } };
	struct archive_image archive = {
		.request = { .max_entries = 1000,
			     .max_dropped_bytes = 1 << 30,
			     .max_disk_bytes = 1 << 30 },
		.is_rereadable = true,
		.spool = { .limit_bytes = 1 << 24, .free_bytes = UINT64_MAX },
	};
	struct unpack_batch batch = { .paths = buf_on(HOST_HEAP) };
	struct archive_pass pass = { &archive, .file = &(struct image_file){ .kind = IMAGE_PIPE },
				     .plan = &(struct archive_plan){ .below = "kept" },
				     .session = &session, .batch = &batch };
	int rc;

	fs_client_init(&session.client, HOST_HEAP, &session.process.endpoint, "the helper", 0);
	rc = route_all(&pass, input, err);
	fs_client_free(&session.client);
	buf_free(&batch.paths);
	VEC_FREE(HOST_HEAP, &archive.nodes);
	return rc;
}
