/* progress.c - appends and parses the progress log's 16-byte records, each with a checksum. */
#include "tx/journal/progress.h"

#include "base/bytes.h"
#include "base/crc32c.h"

#define MAGIC "KPRG"

enum { EVENT_AT = 4, WAVE_AT = 8, CHECKSUM_AT = 12, RECORD_BYTES = 16 };

static uint32_t checksum(uint64_t salt, const uint8_t *record)
{
	return ~crc32c(crc32c_u64(UINT32_MAX, salt), span_of(record, CHECKSUM_AT));
}

int progress_append(struct tx_root *root, struct workspace *ws, enum progress_event event,
		    uint32_t wave, struct keel_error *err)
{
	uint8_t record[RECORD_BYTES] = MAGIC;
	struct store_dentry dentry;
	struct keel_stat stat;
	store_handle file;
	int rc;

	if (!tx_root_keeps_workspace(root))
		return KEEL_OK;
	store_le32(record + EVENT_AT, event);
	store_le32(record + WAVE_AT, wave);
	store_le32(record + CHECKSUM_AT, checksum(ws->id, record));

	TRY(dir_store_dentry(root, &ws->dir, PROGRESS_NAME, &dentry, err));
	TRY(STORE(root, stat, dentry, &stat, err));
	TRY(STORE(root, open_file, dentry, true, &file, err));
	rc = STORE(root, write, file, stat.size_bytes, span_of(record, sizeof(record)), err);
	STORE(root, close, file);
	return rc;
}

struct progress progress_parse(struct span bytes, uint64_t salt)
{
	struct progress progress = PROGRESS_NONE;

	/* Every offset is tried, since a torn record shifts those that follow it. */
	for (size_t at = 0; at + RECORD_BYTES <= bytes.len; at++) {
		const uint8_t *record = bytes.ptr + at;
		uint64_t wave = load_le32(record + WAVE_AT);

		if (!span_starts_with(span_of(record, RECORD_BYTES), MAGIC) ||
		    load_le32(record + CHECKSUM_AT) != checksum(salt, record))
			continue;
		progress.any = true;
		if (load_le32(record + EVENT_AT) == PROGRESS_APPLIED)
			progress.applied_waves = MAX(progress.applied_waves, wave + 1);
		else
			progress.undone_from = MIN(progress.undone_from, wave);
	}
	return progress;
}

int progress_read(struct tx_root *root, struct workspace *ws, struct progress *out,
		  struct keel_error *err)
{
	CLEANUP(buf_free) struct buf bytes = buf_on(root->heap);
	int rc = private_file_read(root, &ws->dir, PROGRESS_NAME, &bytes, err);

	if (rc != KEEL_ENOENT)
		TRY(dir_error_path(&ws->dir, PROGRESS_NAME, rc, err));
	*out = progress_parse(buf_span(&bytes), ws->id);
	return KEEL_OK;
}
