/*
 * archive_disk.c - checks the pieces of a decompressed disk that keel-archive hands over, and has
 * the workers write each at its own offset. What lies between the pieces stays a hole.
 */
#include <errno.h>
#include <fcntl.h>

#include "linux/image/archive_pass.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"

/* The caller's file takes the place of the spool, which is still empty. */
static int use_output(struct archive_image *archive, const struct archive_plan *plan,
		      struct keel_error *err)
{
	int fd = fcntl(*plan->disk_output_fd, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return fail_errno(err, errno, NULL);
	fd_drop(&archive->spool.fd);
	archive->spool = spool_on_output(fd, plan->disk_output_name);
	return KEEL_OK;
}

static int begin(struct archive_pass *pass, bool is_raw, struct keel_error *err)
{
	if (pass->kind != PASS_FIRST || pass->file_count)
		return pass_reject(pass, "a disk in the place of an archive", err);
	if (!pass->disk.has_begun && is_raw && pass->plan->disk_output_fd)
		TRY(use_output(pass->archive, pass->plan, err));
	pass->disk.has_begun = true;
	return KEEL_OK;
}

/* A page takes room however little of it is written. */
static int reserve_pages(struct archive_pass *pass, uint64_t offset, uint32_t bytes,
			 struct keel_error *err)
{
	const uint64_t first = MAX(offset / ARCHIVE_PAGE_BYTES, pass->disk.next_page);

	pass->disk.next_page = (offset + bytes - 1) / ARCHIVE_PAGE_BYTES + 1;
	return spool_reserve(&pass->archive->spool,
			     (pass->disk.next_page - first) * ARCHIVE_PAGE_BYTES, err);
}

/* To a worker, a piece is like a small file that goes to the spool. */
static int take_piece(struct archive_pass *pass, struct cursor *body, uint64_t end,
		      struct span *slot, struct keel_error *err)
{
	const uint64_t offset = cursor_u64(body);
	const uint32_t bytes = cursor_u32(body);
	struct span data;

	if (!bytes || offset < pass->disk.end || offset > end || bytes > end - offset ||
	    !span_take(slot, bytes, &data))
		return pass_reject(pass, "an invalid piece of a disk", err);
	pass->disk.end = offset + bytes;
	pass->batch->files[pass->batch->count++] = (struct unpacked_file){
		.file.stored_bytes = bytes,
		.route = ROUTE_SPOOL,
		.spool_offset = offset,
		.data = data.ptr,
	};
	return reserve_pages(pass, offset, bytes, err);
}

int archive_route_disk(struct archive_pass *pass, struct cursor *body, bool *has_work,
		       struct keel_error *err)
{
	struct ipc_window window = pass->session->process.endpoint.window;
	struct span slot = span_of(archive_output_slot(window, pass->slot), ARCHIVE_SLOT_BYTES);
	const bool is_raw = cursor_u8(body);
	const uint64_t end = cursor_u64(body);

	TRY(begin(pass, is_raw, err));
	if (end < pass->disk.end)
		return pass_reject(pass, "a disk that shrinks", err);
	TRY(archive_check_disk_size(&pass->archive->request,
				    MAX(pass->file->size_bytes, pass->fed_bytes), end, err));
	pass->batch->event = ARCHIVE_SMALL_FILES;
	pass->batch->count = 0;
	while (body->rest.len && pass->batch->count < ARCHIVE_SLOT_ITEMS)
		TRY(take_piece(pass, body, end, &slot, err));
	pass->unpacked_bytes = pass->disk.end = end;
	*has_work = pass->batch->count;
	return KEEL_OK;
}

bool archive_disk_is_valid(const struct archive_pass *pass)
{
	const struct archive_request *request = &pass->archive->request;
	const struct archive_disk *disk = &pass->archive->disk;

	if (pass->file_count ||
	    (disk->place == DISK_NOT_READ) != !!(request->wants & WANT_NAME_ONLY))
		return false;
	if (!disk->compression[0] &&
	    (disk->place != DISK_HANDED_OVER || request->input != ARCHIVE_IN_SLOTS))
		return false;
	if (disk->place == DISK_HANDED_OVER)
		return disk->size_bytes == pass->disk.end;
	if (pass->disk.has_begun || disk->place == DISK_NOT_READ)
		return !pass->disk.has_begun;
	/* The file is going to be read again, which no digest would cover. */
	if (request->input != ARCHIVE_IN_FILE)
		return false;
	return disk->place == DISK_INDEXED ||
	       (!(request->wants & WANT_WHOLE_DISK) && disk->offset_bytes &&
		disk->offset_bytes <= request->file_bytes &&
		disk->size_bytes <= request->file_bytes - disk->offset_bytes);
}
