/* zip.c - adds a zip file's members to an index, and finds a member's data from its position. */
#include "archive/zip/zip.h"

#include <libdeflate.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>

#include "archive/zip/attrs.h"
#include "archive/zip/compressed.h"
#include "archive/zip/decoder.h"
#include "archive/zip/methods.h"
#include "archive/zip/stored.h"
#include "base/text.h"
#include "base/vec.h"

enum { CENTRAL_READ_BYTES = 16 << 10, LOCAL_READ_BYTES = 1 << 10 };

struct zip {
	struct index_data data;
	struct zip_headers headers;
	struct zip_stored stored;
	struct zip_compressed *compressed;
	bool uses_method[ZIP_METHODS];
	struct zip_files files;
};

/* The bytes of the source that belong to the entry at `entry_at`. */
struct claim {
	uint64_t start, end, entry_at;
};

/* What zip_open() needs only while it runs. */
struct loader {
	struct zip *zip;
	struct index *index;
	struct buf path;
	VEC(struct claim) claims;
	uint64_t claimed_bytes;
	bool is_unordered; /* some claim starts before the end of the previous one */
};

static unsigned bit_width(uint64_t value)
{
	return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

/* The low bits of a position are the entry's offset in the central directory. */
static unsigned entry_bits(const struct zip_directory *directory)
{
	return bit_width(directory->limit - directory->start);
}

/* The high bits only order the members as their data lies, so they may be rounded. */
static uint64_t position_of(const struct zip_directory *directory, uint64_t entry_at,
			    uint64_t local_at)
{
	const unsigned bits = entry_bits(directory) + bit_width(directory->start);

	return local_at >> (MAX(bits, 63) - 63) << entry_bits(directory) |
	       (entry_at - directory->start);
}

static int read_contents(struct zip *zip, const struct zip_contents *contents, uint64_t offset,
			 void *out, size_t bytes, struct keel_error *err)
{
	const struct zip_request request = {
		*contents,
		offset,
		out,
		bytes,
		host_runtime.monotonic_ms(&host_runtime) + ZIP_MAX_SEEK_MS,
	};

	if (contents->method == ZIP_STORED)
		return zip_stored_read(&zip->stored, zip->headers.local.source, &request, err);
	return zip_compressed_read(zip->compressed, &request, err);
}

/* The headers are checked again, since the source may have changed. */
static int read_data(struct index_data *data, uint64_t position, uint64_t offset, void *out,
		     size_t bytes, struct keel_error *err)
{
	struct zip *zip = CONTAINER_OF(data, struct zip, data);
	const struct zip_directory *directory = &zip->headers.directory;
	const uint64_t mask = ((uint64_t)1 << entry_bits(directory)) - 1;
	struct zip_entry entry;
	struct zip_local local;

	TRY(zip_entry_read(&zip->headers, directory->start + (position & mask), &entry, err));
	TRY(zip_method_check(&entry.contents, err));
	TRY(zip_entry_read_local(&zip->headers, &entry, &local, err));
	if (offset > entry.contents.size_bytes || bytes > entry.contents.size_bytes - offset)
		return FAIL(err, KEEL_ECORRUPT, "the zip archive has changed since it was opened");
	return read_contents(zip, &entry.contents, offset, out, bytes, err);
}

static int by_start(const void *a, const void *b)
{
	const struct claim *x = a, *y = b;

	return x->start != y->start ? COMPARE(x->start, y->start)
				    : COMPARE(x->entry_at, y->entry_at);
}

/* ZIP-1 */
static int check_claims(struct loader *loader, struct keel_error *err)
{
	struct claim *claims = loader->claims.at;
	struct zip_entry entry;

	if (!loader->is_unordered)
		return KEEL_OK;
	qsort(claims, loader->claims.count, sizeof(*claims), by_start);
	for (size_t i = 1; i < loader->claims.count; i++) {
		if (claims[i].start >= claims[i - 1].end)
			continue;
		TRY(zip_entry_read(&loader->zip->headers, claims[i].entry_at, &entry, err));
		return member_error(zip_entry_path(&entry, &loader->path),
				    FAIL(err, KEEL_ECORRUPT, "it overlaps another entry"), err);
	}
	return KEEL_OK;
}

static int add_claim(struct loader *loader, struct claim claim, struct keel_error *err)
{
	if (loader->claims.count && claim.start < loader->claims.at[loader->claims.count - 1].end)
		loader->is_unordered = true;
	loader->claimed_bytes += claim.end - claim.start;
	return VEC_PUSH(HOST_HEAP, &loader->claims, claim) ? KEEL_OK : FAIL_MEMORY(err);
}

static int read_target(struct loader *loader, const struct zip_contents *contents,
		       struct member *member, char target[PATH_MAX], struct keel_error *err)
{
	if (contents->size_bytes >= PATH_MAX)
		return FAIL(err, KEEL_ELIMIT, "its target passes the limit of %d bytes",
			    PATH_MAX - 1);
	member->target = span_of(target, (size_t)contents->size_bytes);
	return read_contents(loader->zip, contents, 0, target, member->target.len, err);
}

/* Nobody will ask for the data of an empty file, so it is checked now. */
static int check_empty(struct zip *zip, const struct zip_contents *contents, struct keel_error *err)
{
	uint8_t nothing;

	return contents->compressed_bytes ? read_contents(zip, contents, 0, &nothing, 0, err)
					  : zip_check_crc(contents, 0, err);
}

/* Check the entry's headers, and describe it in `member`, which has its path. */
static int examine(struct loader *loader, uint64_t at, struct zip_entry *entry,
		   struct member *member, char target[PATH_MAX], struct keel_error *err)
{
	struct zip *zip = loader->zip;
	const struct zip_contents *contents = &entry->contents;
	struct zip_local local;
	uint64_t end;

	TRY(zip_method_check(contents, err));
	TRY(zip_entry_read_local(&zip->headers, entry, &local, err));
	*member = zip_entry_member(entry, member->path, local.extra);
	end = contents->offset + contents->compressed_bytes;
	if (local.needs_descriptor)
		TRY(zip_entry_check_descriptor(&zip->headers, contents, &end, err));
	TRY(add_claim(loader, (struct claim){ entry->local_at, end, at }, err));
	zip->uses_method[contents->method] = true;
	if (member->kind == KEEL_SYMLINK)
		return read_target(loader, contents, member, target, err);
	return member->kind == KEEL_FILE && !member->size_bytes ? check_empty(zip, contents, err)
								: KEEL_OK;
}

/* Add the entry at `*at`, and move on to the next. */
static int add_entry(struct loader *loader, uint64_t *at, struct keel_error *err)
{
	struct zip_headers *headers = &loader->zip->headers;
	struct index_added added = { 0 };
	struct zip_entry entry;
	struct member member;
	char target[PATH_MAX];

	TRY(zip_entry_read(headers, *at, &entry, err));
	member.path = zip_entry_path(&entry, &loader->path);
	TRY(member_error(member.path, examine(loader, *at, &entry, &member, target, err), err));
	if (!zip_entry_is_label(&entry))
		TRY(index_add(loader->index, &member, &added, err));
	if (added.takes_data)
		index_set_position(loader->index, added.node,
				   position_of(&headers->directory, *at, entry.local_at));
	if (member.kind == KEEL_FILE && !zip_entry_is_label(&entry) &&
	    !span_starts_with(member.path, "__MACOSX/"))
		loader->zip->files =
			(struct zip_files){ loader->zip->files.count + 1, entry.contents };
	*at = entry.next_at;
	return KEEL_OK;
}

static int add_entries(struct loader *loader, struct keel_error *err)
{
	struct zip_headers *headers = &loader->zip->headers;
	uint64_t at = headers->directory.start, count = 0;

	for (;; count++) {
		bool exists;

		TRY(zip_entry_exists(headers, at, &exists, err));
		if (!exists)
			break;
		TRY(add_entry(loader, &at, err));
		/* Then two claims must overlap, so a bomb stops before its bytes are read again. */
		if (loader->claimed_bytes > headers->directory.start)
			TRY(check_claims(loader, err));
	}
	if (!zip_directory_is_whole(&headers->directory, count, at))
		return FAIL(err, KEEL_ECORRUPT,
			    "damaged central directory: it has %ju entries in %ju bytes, "
			    "and states %ju in %ju",
			    (uintmax_t)count, (uintmax_t)(at - headers->directory.start),
			    (uintmax_t)headers->directory.stated_count,
			    (uintmax_t)headers->directory.stated_bytes);
	return check_claims(loader, err);
}

static int load(struct zip *zip, struct index *index, struct keel_error *err)
{
	void *path = malloc(ZIP_PATH_BYTES);
	struct loader loader = { zip, index, .path = buf_fixed(path, ZIP_PATH_BYTES) };
	int rc = path ? add_entries(&loader, err) : FAIL_MEMORY(err);

	VEC_FREE(HOST_HEAP, &loader.claims);
	free(path);
	return rc;
}

int zip_open(const struct source *source, struct index *index, struct zip **out,
	     struct keel_error *err)
{
	CLEANUP(zip_drop) struct zip *zip = calloc(1, sizeof(*zip));

	if (!zip)
		return FAIL_MEMORY(err);
	zip->data.read = read_data;
	zip->headers.central = (struct read_buffer){ source, .least_bytes = CENTRAL_READ_BYTES };
	zip->headers.local = (struct read_buffer){ source, .least_bytes = LOCAL_READ_BYTES };
	zip->compressed = zip_compressed_new(&zip->headers.local);
	if (!zip->compressed)
		return FAIL_MEMORY(err);
	TRY(zip_directory_find(source, &zip->headers.directory, err));
	TRY(load(zip, index, err));
	*out = zip;
	zip = NULL;
	return KEEL_OK;
}

void zip_drop(struct zip **zip)
{
	if (!*zip)
		return;
	zip_compressed_free((*zip)->compressed);
	read_buffer_free(&(*zip)->headers.central);
	read_buffer_free(&(*zip)->headers.local);
	free(*zip);
	*zip = NULL;
}

struct index_data *zip_data(struct zip *zip)
{
	return &zip->data;
}

bool zip_starts_with_member(struct span head)
{
	return span_starts_with(head, ZIP_LOCAL);
}

struct zip_files zip_count_files(const struct zip *zip)
{
	return zip->files;
}

int zip_stream_only_file(const struct zip *zip, struct stream **out, struct keel_error *err)
{
	ASSERT(zip->files.count == 1);
	return zip_decoder_stream(zip->headers.local.source, &zip->files.last, out, err);
}

void zip_features(const struct zip *zip, char *out, size_t room)
{
	size_t len = text_format(out, room, "%s", zip->headers.directory.is_zip64 ? "zip64" : "");
	const char *separator = len ? " compression=" : "compression=";

	for (unsigned method = ZIP_STORED + 1; method < ZIP_METHODS; method++) {
		if (!zip->uses_method[method])
			continue;
		len += text_format(out + len, room - len, "%s%s", separator,
				   zip_method_name((uint16_t)method));
		separator = ",";
	}
}

/* Unless TZ is set, each mktime() of libarchive's looks at the zone's file again. */
void zip_warm_up(void)
{
	setenv("TZ", ":/etc/localtime", false);
	tzset();
	IGNORE(libdeflate_crc32(0, "", 1));
}
