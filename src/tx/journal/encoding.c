/*
 * encoding.c - serializes a plan as little-endian fields with a salted CRC-32C, and parses that.
 *
 * Encoding streams in pieces of about 256 KiB, so a large journal is never whole in memory.
 * Decoding checks only the framing; plan_validate() checks the meaning.
 */
#include "tx/journal/encoding.h"

#include "base/bytes.h"
#include "base/crc32c.h"
#include "base/error.h"

#define MAGIC "KEELJRNL"

enum { VERSION = 1, MAGIC_BYTES = 8, VERSION_BYTES = 4, CHECKSUM_BYTES = 4 };
enum { PIECE_BYTES = 256 << 10 };

/* The initial value of the checksum. */
static uint32_t salted(uint64_t salt)
{
	return crc32c_u64(UINT32_MAX, salt);
}

static void put_identity(struct buf *out, struct identity id)
{
	buf_u64(out, id.inode);
	buf_u64(out, id.generation);
}

static void put_entry(struct buf *out, const struct entry *entry)
{
	put_identity(out, entry->id);
	buf_u8(out, entry->kind);
	buf_u8(out, entry->role);
	buf_u32(out, entry->links);
	buf_u32(out, entry->stat_digest);
	for (uint32_t s = 0; s < role_positions(entry->role); s++) {
		struct span name = span_str(entry->positions[s].name);

		if (s)
			buf_u32(out, entry->waves[s - 1]);
		buf_u32(out, entry->positions[s].dir);
		buf_u8(out, (uint8_t)name.len);
		buf_put(out, name);
		buf_u8(out, 0);
	}
}

static void put_attrs(struct buf *out, const struct attrs *attrs)
{
	struct span xattrs = attrs->mask & KEEL_ATTR_XATTRS ? attrs->xattrs : span_of(NULL, 0);

	buf_u32(out, attrs->mode);
	buf_u32(out, attrs->uid);
	buf_u32(out, attrs->gid);
	buf_u64(out, (uint64_t)attrs->mtime.sec);
	buf_u32(out, attrs->mtime.nsec);
	buf_u32(out, (uint32_t)xattrs.len);
	buf_put(out, xattrs);
}

static void put_record(struct buf *out, const struct record *record)
{
	buf_u32(out, record->entry);
	buf_u8(out, (uint8_t)record->flags);
	buf_u8(out, (uint8_t)record->after.mask);
	put_attrs(out, &record->before);
	put_attrs(out, &record->after);
}

struct encoder {
	struct buf out;
	uint32_t crc; /* of what the sink has had */
	journal_sink_fn *sink;
	void *context;
};

static void encoder_free(struct encoder *encoder)
{
	buf_free(&encoder->out);
}

/* Pass on what has gathered, if that is at least `least_bytes`. */
static int drain(struct encoder *encoder, size_t least_bytes, struct keel_error *err)
{
	if (encoder->out.failed)
		return FAIL_MEMORY(err);
	if (encoder->out.len < least_bytes)
		return KEEL_OK;
	encoder->crc = crc32c(encoder->crc, buf_span(&encoder->out));
	TRY(encoder->sink(encoder->context, buf_span(&encoder->out), err));
	buf_reset(&encoder->out);
	return KEEL_OK;
}

static void put_header(struct buf *out, const struct plan *plan)
{
	buf_put(out, span_str(MAGIC));
	buf_u32(out, VERSION);
	put_identity(out, plan->workspace);
	for (size_t i = 0; i < ENTRY_FIRST; i++)
		put_identity(out, plan->entries.at[i].id);
	buf_u32(out, plan->wave_count);
}

int journal_encode(const struct plan *plan, uint64_t salt, journal_sink_fn *sink, void *context,
		   struct keel_error *err)
{
	CLEANUP(encoder_free)
	struct encoder encoder = { buf_on(plan->heap), salted(salt), sink, context };
	struct buf *out = &encoder.out;

	put_header(out, plan);
	buf_u32(out, (uint32_t)(plan->entries.count - ENTRY_FIRST));
	for (size_t i = ENTRY_FIRST; i < plan->entries.count; i++) {
		put_entry(out, &plan->entries.at[i]);
		TRY(drain(&encoder, PIECE_BYTES, err));
	}
	buf_u32(out, (uint32_t)plan->records.count);
	for (size_t i = 0; i < plan->records.count; i++) {
		put_record(out, &plan->records.at[i]);
		TRY(drain(&encoder, PIECE_BYTES, err));
	}
	buf_u32(out, (uint32_t)plan->manifest.count);
	for (size_t i = 0; i < plan->manifest.count; i++) {
		buf_u64(out, plan->manifest.at[i]);
		TRY(drain(&encoder, PIECE_BYTES, err));
	}
	buf_u32(out, ~crc32c(encoder.crc, buf_span(out)));
	return drain(&encoder, 0, err);
}

bool journal_is_whole(struct span bytes, uint64_t salt)
{
	struct span covered;

	return bytes.len >= MAGIC_BYTES + VERSION_BYTES + CHECKSUM_BYTES &&
	       span_starts_with(bytes, MAGIC) &&
	       span_take(&bytes, bytes.len - CHECKSUM_BYTES, &covered) &&
	       load_le32(bytes.ptr) == ~crc32c(salted(salt), covered);
}

static struct identity take_identity(struct cursor *in)
{
	struct identity id;

	id.inode = cursor_u64(in);
	id.generation = cursor_u64(in);
	return id;
}

/* A name with a NUL in it, or none after it, comes back as "", which no valid plan holds. */
static const char *take_name(struct cursor *in)
{
	size_t len = cursor_u8(in);
	struct span name = cursor_span(in, len + 1);

	return name.len && span_find(name, 0) == len ? (const char *)name.ptr : "";
}

static struct entry take_entry(struct cursor *in)
{
	struct entry entry = { .id = take_identity(in) };

	entry.kind = cursor_u8(in);
	entry.role = cursor_u8(in);
	entry.links = cursor_u32(in);
	entry.stat_digest = cursor_u32(in);
	for (uint32_t s = 0; s < role_positions(entry.role); s++) {
		if (s)
			entry.waves[s - 1] = cursor_u32(in);
		entry.positions[s].dir = cursor_u32(in);
		entry.positions[s].name = take_name(in);
	}
	return entry;
}

static struct attrs take_attrs(struct cursor *in, uint32_t mask)
{
	struct attrs attrs = { .mask = mask };

	attrs.mode = cursor_u32(in);
	attrs.uid = cursor_u32(in);
	attrs.gid = cursor_u32(in);
	attrs.mtime.sec = (int64_t)cursor_u64(in);
	attrs.mtime.nsec = cursor_u32(in);
	attrs.xattrs = cursor_span(in, cursor_u32(in));
	return attrs;
}

static struct record take_record(struct cursor *in)
{
	struct record record = { .entry = cursor_u32(in) };
	uint32_t mask;

	record.flags = cursor_u8(in);
	mask = cursor_u8(in);
	record.before = take_attrs(in, mask);
	record.after = take_attrs(in, mask);
	return record;
}

/*
 * Each loop stops when the input does, so a forged count allocates nothing. False when out of
 * memory.
 */
static bool take_plan(struct cursor *in, struct plan *plan)
{
	bool ok = true;

	plan->workspace = take_identity(in);
	for (size_t i = 0; ok && i < ENTRY_FIRST; i++) {
		struct entry entry = { .id = take_identity(in), .kind = KEEL_DIRECTORY };

		ok = VEC_PUSH(plan->heap, &plan->entries, entry);
	}
	plan->wave_count = cursor_u32(in);

	for (uint32_t left = cursor_u32(in); ok && left && !in->overrun; left--)
		ok = VEC_PUSH(plan->heap, &plan->entries, take_entry(in));
	for (uint32_t left = cursor_u32(in); ok && left && !in->overrun; left--)
		ok = VEC_PUSH(plan->heap, &plan->records, take_record(in));
	for (uint32_t left = cursor_u32(in); ok && left && !in->overrun; left--)
		ok = VEC_PUSH(plan->heap, &plan->manifest, cursor_u64(in));
	return ok;
}

/* Whether a record holds xattrs that do not change. put_attrs() never writes those. */
static bool has_unused_xattrs(const struct plan *plan)
{
	for (size_t i = 0; i < plan->records.count; i++) {
		const struct record *record = &plan->records.at[i];

		if (!(record->after.mask & KEEL_ATTR_XATTRS) &&
		    (record->before.xattrs.len || record->after.xattrs.len))
			return true;
	}
	return false;
}

static bool keep_xattrs(struct plan *plan, struct span *xattrs)
{
	xattrs->ptr = xattrs->len ? (const uint8_t *)arena_copy(&plan->texts, *xattrs) : NULL;
	return xattrs->ptr || !xattrs->len;
}

/* The second half of an exchange has the positions of the first, in reverse. */
static bool keep_name(struct plan *plan, struct entry *entry, uint32_t pos)
{
	const char *name = entry->positions[pos].name;
	const char *twin = entry->role == ROLE_SWAP_OUT ? entry[-1].positions[!pos].name : NULL;

	if (twin && str_compare(twin, name) == 0)
		entry->positions[pos].name = twin;
	else
		entry->positions[pos].name = arena_copy(&plan->texts, span_str(name));
	return entry->positions[pos].name != NULL;
}

/* Copy the names and xattrs out of the journal's bytes, so that those can be freed. */
static bool keep_texts(struct plan *plan)
{
	bool ok = true;

	plan->texts = arena_on(plan->heap);
	for (size_t i = ENTRY_FIRST; ok && i < plan->entries.count; i++)
		for (uint32_t s = 0; ok && s < role_positions(plan->entries.at[i].role); s++)
			ok = keep_name(plan, &plan->entries.at[i], s);
	for (size_t i = 0; ok && i < plan->records.count; i++)
		ok = keep_xattrs(plan, &plan->records.at[i].before.xattrs) &&
		     keep_xattrs(plan, &plan->records.at[i].after.xattrs);
	return ok;
}

int journal_decode(struct buf *bytes, struct plan *plan, struct keel_error *err)
{
	struct cursor in = { .rest = buf_span(bytes) };
	uint32_t version;

	cursor_span(&in, MAGIC_BYTES);
	version = cursor_u32(&in);
	if (version != VERSION)
		return FAIL(err, KEEL_ERECOVER,
			    "is in format %u, and this keel reads format %d; "
			    "recover with the keel that wrote it",
			    version, VERSION);

	if (!take_plan(&in, plan))
		return FAIL_MEMORY(err);
	if (in.overrun || in.rest.len != CHECKSUM_BYTES)
		return FAIL(err, KEEL_ERECOVER, "the plan is not valid: it has the wrong length");
	if (has_unused_xattrs(plan))
		return FAIL(err, KEEL_ERECOVER,
			    "the plan is not valid: it has xattrs that do not change");
	if (!keep_texts(plan))
		return FAIL_MEMORY(err);
	buf_free(bytes);
	return plan_validate(plan, err);
}
