/*
 * undo.h - saves bytes before they are changed, so that an operation or a group can be taken back
 * (FAT-3). Outside a change, saving does nothing.
 *
 * Whatever has been saved must stay allocated until the change or the group ends.
 */
#ifndef SERVERS_FAT_UNDO_H
#define SERVERS_FAT_UNDO_H

#include "servers/fat/volume.h"

MUST_CHECK int fat_undo_save(struct volume *vol, void *object, size_t bytes);

/* For part of an array that may move as it grows. `array` is the address of the pointer to it. */
MUST_CHECK int fat_undo_save_in(struct volume *vol, void *array, size_t offset, size_t bytes);

/* For a file's data. */
MUST_CHECK int fat_undo_save_disk(struct volume *vol, uint64_t at, size_t bytes, bool is_fresh);

#define UNDO_SAVE(vol, object) fat_undo_save(vol, &(object), sizeof(object))
#define UNDO_SAVE_ITEMS(vol, array, first, count)                           \
	fat_undo_save_in(vol, &(array), (size_t)(first) * sizeof(*(array)), \
			 (size_t)(count) * sizeof(*(array)))

static inline struct savepoint savepoint_now(const struct volume *vol)
{
	return (struct savepoint){ vol->live, vol->undo.len };
}

/* If data cannot be put back, the volume is aborted. */
void fat_undo_to(struct volume *vol, const struct savepoint *savepoint);

#endif
