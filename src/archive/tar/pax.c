/* pax.c - splits an extended header into records, and reads their names, numbers and times. */
#include "archive/tar/pax.h"

#include "archive/tar/framing.h"
#include "archive/tar/pax_xattrs.h"
#include "archive/tar/tar_block.h"

enum { NSEC_PER_SEC = 1000000000, SHOWN_BYTES = 60 };

/* A global name is repeated for every member, so a long one would multiply the work. */
enum { MAX_GLOBAL_NAME_BYTES = 4096 };

static bool take_digit(struct span *text, unsigned *out)
{
	struct span digit;

	if (!text->len || text->ptr[0] < '0' || text->ptr[0] > '9')
		return false;
	*out = text->ptr[0] - (unsigned)'0';
	return span_take(text, 1, &digit);
}

bool take_decimal(struct span *text, uint64_t max, uint64_t *out)
{
	const size_t before = text->len;
	unsigned digit;

	for (*out = 0; take_digit(text, &digit); *out = *out * 10 + digit)
		if (digit > max || *out > (max - digit) / 10)
			return false;
	return text->len < before;
}

bool take_prefix(struct span *text, const char *prefix)
{
	struct span taken;

	return span_starts_with(*text, prefix) && span_take(text, str_len(prefix), &taken);
}

bool pax_next(struct span *records, struct pax_record *out)
{
	struct span rest = *records, text = *records;
	uint64_t bytes;

	if (!take_decimal(&text, records->len, &bytes) || !span_take(&rest, bytes, &out->whole))
		return false;
	if (!take_prefix(&text, " ") || text.len <= rest.len || out->whole.ptr[bytes - 1] != '\n')
		return false;
	text.len -= rest.len + 1;
	if (!span_take(&text, span_find(text, '='), &out->key) || !take_prefix(&text, "=") ||
	    before_nul(out->key).len < out->key.len)
		return false;
	out->value = text;
	*records = rest;
	return true;
}

static bool parse_number(struct span text, uint64_t max, uint64_t *out)
{
	return take_decimal(&text, max, out) && !text.len;
}

bool parse_id(struct span text, uint32_t *out)
{
	uint64_t id;

	if (!parse_number(text, UINT32_MAX, &id))
		return false;
	*out = (uint32_t)id;
	return true;
}

/* Seconds, rounded down to a nanosecond. As in GNU tar, text after the number is ignored. */
static bool parse_time(struct span text, struct keel_time *out)
{
	const bool is_negative = take_prefix(&text, "-");
	bool has_more_digits = false;
	uint32_t nsec = 0;
	uint64_t sec;
	unsigned digit;

	if (!take_decimal(&text, INT64_MAX, &sec))
		return false;
	if (take_prefix(&text, ".")) {
		for (uint32_t unit = NSEC_PER_SEC / 10; take_digit(&text, &digit); unit /= 10) {
			nsec += digit * unit;
			has_more_digits |= digit && !unit;
		}
	}
	if (!is_negative)
		*out = (struct keel_time){ (int64_t)sec, nsec };
	else if (nsec || has_more_digits)
		*out = (struct keel_time){ -(int64_t)sec - 1,
					   NSEC_PER_SEC - nsec - has_more_digits };
	else
		*out = (struct keel_time){ -(int64_t)sec, 0 };
	return true;
}

static bool is_sparse_number(struct span key)
{
	static const char *const keys[] = { "major",  "minor",	  "size",     "realsize",
					    "offset", "numbytes", "numblocks" };

	if (take_prefix(&key, "GNU.sparse."))
		for (size_t i = 0; i < ARRAY_LEN(keys); i++)
			if (span_is(key, keys[i]))
				return true;
	return false;
}

static bool is_sparse_key(struct span key)
{
	return is_sparse_number(key) || span_is(key, "GNU.sparse.map");
}

static bool apply_sparse(const struct pax_record *record, struct pax *pax)
{
	uint64_t number = 0;

	pax->is_sparse = true;
	if (is_sparse_number(record->key) && !parse_number(record->value, INT64_MAX, &number))
		return false;
	pax->has_map_in_data |= span_is(record->key, "GNU.sparse.major") && number;
	return true;
}

/* False if the value is invalid. A key that says nothing about the tree is ignored. */
static bool apply(const struct pax_record *record, struct pax *pax)
{
	const struct span key = record->key, value = record->value;

	if (span_is(key, "mtime"))
		return pax->has_mtime = parse_time(value, &pax->mtime);
	if (span_is(key, "size"))
		return pax->has_size = parse_number(value, INT64_MAX, &pax->size_bytes);
	if (span_is(key, "uid"))
		return pax->has_uid = parse_id(value, &pax->uid);
	if (span_is(key, "gid"))
		return pax->has_gid = parse_id(value, &pax->gid);
	if (is_sparse_key(key))
		return apply_sparse(record, pax);

	if (span_is(key, "path"))
		pax->path = before_nul(value);
	else if (span_is(key, "linkpath"))
		pax->link_path = before_nul(value);
	else if (span_is(key, "GNU.sparse.name"))
		pax->sparse_path = before_nul(value);
	else if (span_is(key, "uname"))
		pax->user = value;
	else if (span_is(key, "gname"))
		pax->group = value;
	else
		pax->has_xattrs |= pax_key_is_xattr(key);
	return true;
}

int pax_parse(struct span records, struct pax *pax, struct keel_error *err)
{
	struct pax_record record;

	while (pax_next(&records, &record)) {
		if (span_is(record.key, "GNU.volume.filename"))
			return FAIL_CONTINUATION(err);
		if (!apply(&record, pax))
			return FAIL(err, KEEL_ECORRUPT, "a pax header has an invalid %.*s: '%.*s'",
				    SPAN_ARG(record.key), (int)MIN(record.value.len, SHOWN_BYTES),
				    (const char *)record.value.ptr);
	}
	if (span_leading_zeros(records) < records.len)
		return FAIL(err, KEEL_ECORRUPT, "a pax header has a malformed record");
	return KEEL_OK;
}

int pax_parse_global(struct span records, struct pax *pax, struct keel_error *err)
{
	*pax = (struct pax){ 0 };
	TRY(pax_parse(records, pax, err));
	if (pax->has_size || pax->is_sparse || pax->sparse_path.ptr)
		return FAIL(err, KEEL_ECORRUPT, "a global pax header sets a size or a sparse map");
	pax->has_global_xattrs = pax->has_xattrs;
	/* POSIX has an empty value withdraw that of an earlier global header. */
	if (!pax->path.len)
		pax->path.ptr = NULL;
	if (!pax->link_path.len)
		pax->link_path.ptr = NULL;
	if (MAX(pax->path.len, pax->link_path.len) > MAX_GLOBAL_NAME_BYTES)
		return FAIL(err, KEEL_ELIMIT,
			    "a global pax header has a path of more than %d bytes",
			    MAX_GLOBAL_NAME_BYTES);
	return KEEL_OK;
}

void pax_put_sparse_header(struct span records, struct buf *out)
{
	const size_t start = out->len;
	struct pax_record record;

	buf_extend(out, TAR_BLOCK_BYTES);
	/* Otherwise libarchive would prepare to convert names, for which it needs iconv. */
	buf_put(out, span_str("21 hdrcharset=BINARY\n"));
	while (pax_next(&records, &record))
		if (is_sparse_key(record.key) || span_is(record.key, "size"))
			buf_put(out, record.whole);
	if (!out->failed)
		tar_block_make_pax(out->ptr + start,
				   (uint32_t)(out->len - start - TAR_BLOCK_BYTES));
	while (!out->failed && (out->len - start) % TAR_BLOCK_BYTES)
		buf_u8(out, 0);
}
