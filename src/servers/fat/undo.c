/* undo.c - the undo log: runs of old bytes, each followed by a note of where they came from. */
#include "servers/fat/undo.h"

enum place { IN_OBJECT, IN_ARRAY, IN_LOG, IN_FRESH_CLUSTER };

struct note {
	enum place place;
	void *object;
	uint64_t offset;
	size_t bytes;
};

static uint8_t *memory_of(const struct note *note)
{
	uint8_t *base = note->object;

	if (note->place == IN_ARRAY)
		mem_copy(&base, note->object, sizeof(base));
	return base + note->offset;
}

static int save(struct volume *vol, struct note note)
{
	uint8_t *old;
	int rc = KEEL_OK;

	if (!vol->changing || !note.bytes)
		return KEEL_OK;
	old = buf_extend(&vol->undo, note.bytes + sizeof(note));
	vol->undo.failed = false;
	if (!old)
		return FAIL_MEMORY(vol->err);
	mem_copy(old + note.bytes, &note, sizeof(note));
	if (note.object)
		mem_copy(old, memory_of(&note), note.bytes);
	else
		rc = fat_disk_read(vol, note.offset, old, note.bytes);
	if (rc < 0)
		vol->undo.len -= note.bytes + sizeof(note);
	return rc;
}

int fat_undo_save(struct volume *vol, void *object, size_t bytes)
{
	return save(vol, (struct note){ IN_OBJECT, object, 0, bytes });
}

int fat_undo_save_in(struct volume *vol, void *array, size_t offset, size_t bytes)
{
	return save(vol, (struct note){ IN_ARRAY, array, offset, bytes });
}

int fat_undo_save_disk(struct volume *vol, uint64_t at, size_t bytes, bool is_fresh)
{
	return save(vol, (struct note){ is_fresh ? IN_FRESH_CLUSTER : IN_LOG, NULL, at, bytes });
}

/* This leaves the request's own error as it is. */
static void restore_data(struct volume *vol, const struct note *note, struct span old)
{
	struct keel_error err, *request_err = vol->err;
	int rc;

	vol->err = &err;
	rc = fat_disk_write(vol, note->offset, old, note->place == IN_FRESH_CLUSTER);
	if (rc < 0)
		error_keep_first(&vol->aborted, rc, &err);
	vol->err = request_err;
}

void fat_undo_to(struct volume *vol, const struct savepoint *savepoint)
{
	struct buf *undo = &vol->undo;

	vol->undo_count += undo->len > savepoint->undo_bytes;
	while (undo->len > savepoint->undo_bytes) {
		struct note note;

		mem_copy(&note, undo->ptr + undo->len - sizeof(note), sizeof(note));
		undo->len -= note.bytes + sizeof(note);
		if (note.object)
			mem_copy(memory_of(&note), undo->ptr + undo->len, note.bytes);
		else
			restore_data(vol, &note, span_of(undo->ptr + undo->len, note.bytes));
	}
	vol->live = savepoint->live;
}
