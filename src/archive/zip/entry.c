/* entry.c - parses a zip member's headers, and holds the local ones to the central directory. */
#include "archive/zip/entry.h"

enum { LONGEST_DESCRIPTOR_BYTES = 24 };

/* Some writers pad the fields with junk, so a malformed one only ends the search. */
struct cursor zip_extra_find(struct span extra, uint16_t id)
{
	for (struct cursor in = { .rest = extra }; in.rest.len;) {
		uint16_t field_id = cursor_u16(&in);
		struct span field = cursor_span(&in, cursor_u16(&in));

		if (field_id == id)
			return (struct cursor){ field, in.overrun };
	}
	return (struct cursor){ .overrun = true };
}

struct span zip_extra_unicode_path(struct span extra, uint32_t *crc)
{
	struct cursor in = zip_extra_find(extra, ZIP_EXTRA_UNICODE_PATH);
	uint8_t version = cursor_u8(&in);

	*crc = cursor_u32(&in);
	return version == 1 ? in.rest : (struct span){ 0 };
}

/* A 32-bit field that is all ones has its value in the Zip64 field, if that has one left. */
static uint64_t widen(uint32_t value, struct cursor *zip64)
{
	return value == UINT32_MAX && zip64->rest.len >= sizeof(uint64_t) ? cursor_u64(zip64)
									  : value;
}

int zip_entry_exists(struct zip_headers *headers, uint64_t at, bool *out, struct keel_error *err)
{
	struct span record = { 0 };

	if (at + ZIP_CENTRAL_BYTES <= headers->directory.limit)
		TRY(read_buffer_get(&headers->central, at, ZIP_CENTRAL_BYTES, &record, err));
	*out = span_starts_with(record, ZIP_CENTRAL);
	return KEEL_OK;
}

static struct zip_entry parse_central(const uint8_t *record, size_t name_bytes, size_t extra_bytes)
{
	struct zip_entry entry = {
		.host = record[5],
		.contents = { .flags = load_le16(record + 8),
			      .method = load_le16(record + 10),
			      .crc = load_le32(record + 16) },
		.dos_time = load_le16(record + 12),
		.dos_date = load_le16(record + 14),
		.attributes = load_le32(record + 38),
		.name = span_of(record + ZIP_CENTRAL_BYTES, name_bytes),
		.extra = span_of(record + ZIP_CENTRAL_BYTES + name_bytes, extra_bytes),
	};
	struct cursor zip64 = zip_extra_find(entry.extra, ZIP_EXTRA_ZIP64);

	entry.contents.size_bytes = widen(load_le32(record + 24), &zip64);
	entry.contents.compressed_bytes = widen(load_le32(record + 20), &zip64);
	entry.local_at = widen(load_le32(record + 42), &zip64);
	return entry;
}

int zip_entry_read(struct zip_headers *headers, uint64_t at, struct zip_entry *out,
		   struct keel_error *err)
{
	const struct zip_directory *directory = &headers->directory;
	size_t name_bytes, extra_bytes, bytes;
	struct span record;

	TRY(read_buffer_get(&headers->central, at, ZIP_CENTRAL_BYTES, &record, err));
	name_bytes = load_le16(record.ptr + 28);
	extra_bytes = load_le16(record.ptr + 30);
	bytes = ZIP_CENTRAL_BYTES + name_bytes + extra_bytes + load_le16(record.ptr + 32);
	if (at + bytes > directory->limit)
		return FAIL(err, KEEL_ECORRUPT, "an entry passes the end of the central directory");
	TRY(read_buffer_get(&headers->central, at, bytes, &record, err));
	*out = parse_central(record.ptr, name_bytes, extra_bytes);
	out->local_at = MIN(out->local_at, directory->start) + directory->base; /* cannot wrap */
	out->next_at = at + bytes;
	return KEEL_OK;
}

static int fail_disagreement(const char *what, struct keel_error *err)
{
	return FAIL(err, KEEL_ECORRUPT,
		    "its local header and the central directory disagree on the %s", what);
}

/* Beside one Unicode Path, the two plain names may be fallbacks in different code pages. */
static bool has_same_name(const struct zip_entry *entry, struct span name, struct span extra)
{
	uint32_t crc;
	struct span central = zip_extra_unicode_path(entry->extra, &crc);
	struct span local = zip_extra_unicode_path(extra, &crc);

	if (central.len && local.len)
		return span_equal(central, local);
	return span_equal(entry->name, name);
}

/* The first of the CRC and the sizes on which a local header disagrees, or NULL. */
static const char *find_difference(const struct zip_contents *contents, const uint8_t *header,
				   struct span extra)
{
	struct cursor zip64 = zip_extra_find(extra, ZIP_EXTRA_ZIP64);
	struct cursor second = zip64;

	/* Here the field should hold both sizes, even if only the second needs it. */
	if (second.rest.len >= 2 * sizeof(uint64_t) || load_le32(header + 22) == UINT32_MAX)
		cursor_u64(&second);
	if (widen(load_le32(header + 22), &zip64) != contents->size_bytes)
		return "size";
	if (widen(load_le32(header + 18), &second) != contents->compressed_bytes)
		return "compressed size";
	return load_le32(header + 14) != contents->crc ? "CRC" : NULL;
}

static int check_local(const struct zip_entry *entry, struct span header, struct zip_local *out,
		       struct keel_error *err)
{
	const struct span name = span_of(header.ptr + ZIP_LOCAL_BYTES, load_le16(header.ptr + 26));
	const uint16_t flags = load_le16(header.ptr + 6);
	const char *difference;

	out->extra = span_of(name.ptr + name.len, header.len - ZIP_LOCAL_BYTES - name.len);
	if (!has_same_name(entry, name, out->extra))
		return fail_disagreement("name", err);
	if (load_le16(header.ptr + 8) != entry->contents.method)
		return fail_disagreement("compression method", err);
	if ((flags ^ entry->contents.flags) & ZIP_FLAG_ENCRYPTED)
		return fail_disagreement("encryption", err);
	difference = find_difference(&entry->contents, header.ptr, out->extra);
	if (difference && !(flags & ZIP_FLAG_DESCRIPTOR))
		return fail_disagreement(difference, err);
	out->needs_descriptor = difference;
	return KEEL_OK;
}

static int check_before_directory(const struct zip_headers *headers, uint64_t at, uint64_t bytes,
				  struct keel_error *err)
{
	if (at > headers->directory.start || bytes > headers->directory.start - at)
		return FAIL(err, KEEL_ECORRUPT,
			    "it overlaps the central directory, or lies past it");
	return KEEL_OK;
}

int zip_entry_read_local(struct zip_headers *headers, struct zip_entry *entry,
			 struct zip_local *out, struct keel_error *err)
{
	size_t bytes = ZIP_LOCAL_BYTES;
	struct span header;

	TRY(check_before_directory(headers, entry->local_at, bytes, err));
	TRY(read_buffer_get(&headers->local, entry->local_at, bytes, &header, err));
	if (!span_starts_with(header, ZIP_LOCAL))
		return FAIL(err, KEEL_ECORRUPT, "its local header is missing");
	bytes += (size_t)load_le16(header.ptr + 26) + load_le16(header.ptr + 28);
	entry->contents.offset = entry->local_at + bytes;
	TRY(check_before_directory(headers, entry->contents.offset,
				   entry->contents.compressed_bytes, err));
	TRY(read_buffer_get(&headers->local, entry->local_at, bytes, &header, err));
	return check_local(entry, header, out, err);
}

static bool take_descriptor(struct cursor *in, bool is_signed, bool is_wide,
			    const struct zip_contents *contents)
{
	if (is_signed && !span_starts_with(cursor_span(in, ZIP_SIGNATURE_BYTES), ZIP_DESCRIPTOR))
		return false;
	return cursor_u32(in) == contents->crc &&
	       (is_wide ? cursor_u64(in) : cursor_u32(in)) == contents->compressed_bytes &&
	       (is_wide ? cursor_u64(in) : cursor_u32(in)) == contents->size_bytes && !in->overrun;
}

/* The signature is optional, and writers differ on when the sizes are wide: any form will do. */
int zip_entry_check_descriptor(struct zip_headers *headers, const struct zip_contents *contents,
			       uint64_t *end, struct keel_error *err)
{
	const uint64_t at = contents->offset + contents->compressed_bytes;
	struct span bytes;

	TRY(read_buffer_get(&headers->local, at,
			    (size_t)MIN(headers->directory.start - at, LONGEST_DESCRIPTOR_BYTES),
			    &bytes, err));
	for (unsigned form = 0; form < 4; form++) {
		struct cursor in = { .rest = bytes };

		if (take_descriptor(&in, form & 1, form & 2, contents)) {
			*end = at + bytes.len - in.rest.len;
			return KEEL_OK;
		}
	}
	return FAIL(err, KEEL_ECORRUPT, "its data descriptor and the central directory disagree");
}
