/*
 * space_check.h - checks that an image's data fits on the archive's filesystem, before any of it is
 * written.
 */
#ifndef JOBS_EXPORT_SPACE_CHECK_H
#define JOBS_EXPORT_SPACE_CHECK_H

#include "jobs/export/selection.h"

/* The free space for `fd`. False for a pipe or a device, and for a filesystem that does not say. */
bool space_find_room(int fd, uint64_t *room_bytes);

/*
 * Add up the data that the archive holds before any compression, until it exceeds `enough_bytes`.
 * `poll` is called along the way, with a count of 0 bytes, so that the caller can cancel.
 */
MUST_CHECK int space_count_data(const struct selection *selection, struct tree_reader *reader,
				uint64_t enough_bytes, writer_progress_fn *poll, void *context,
				uint64_t *data_bytes, struct keel_error *err);

/* The most data that an archive of this type and size could hold, however well it compresses. */
uint64_t space_most_data(struct export_type type, uint64_t archive_bytes);

/* KEEL_ENOSPC, for an archive that needs more than `room_bytes`. */
MUST_CHECK int space_fail(uint64_t room_bytes, struct keel_error *err);

#endif
