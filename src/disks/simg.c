/*
 * simg.c - reads an Android sparse image: a header, and then chunks that cover the disk in order.
 * A chunk holds its blocks, fills them with one word, skips them, or has the CRC of all before it.
 *
 * The file has no index, so one is built from the chunks' headers. In a compressed file, passing
 * over a chunk costs as much as reading it. So opening stops after OPENING_MS, and leaves the rest
 * of the index and of the CRCs to the reads.
 *
 * SIMG-1  The index has at most INDEX_ENTRIES chunks, evenly spaced. A lookup bisects it, and then
 *         reads the headers up to the next entry at most.
 * SIMG-2  Once the disk's data has been read in order, every chunk and every CRC has been checked.
 *         The disk is `sequential` if opening has left some of that undone.
 */
#include "disks/simg.h"

#include "base/bytes.h"
#include "base/text.h"
#include "block/byte_io.h"
#include "disks/simg_crc.h"

#define MAGIC 0xed26ff3aU
#define OPENING_MS 1000
#define INDEX_ENTRIES (1U << 17)
#define CHECK_BUFFER_BYTES ((size_t)128 << 10)

/* A header may be longer than these, and the rest of it is ignored. */
enum { FILE_HEADER_BYTES = 28, CHUNK_HEADER_BYTES = 12, WORD_BYTES = 4 };

enum chunk_type { CHUNK_RAW = 0xcac1, CHUNK_FILL, CHUNK_SKIP, CHUNK_CRC };

/* Number 0 is the file's header, as a chunk that skips nothing. */
struct chunk {
	uint64_t start, end; /* in the disk */
	uint64_t file_end; /* its data ends here, and the next chunk starts */
	uint32_t number;
	uint32_t word; /* what it fills with, or its CRC; otherwise 0 */
	uint16_t type;
};

struct simg {
	struct decoded_disk disk;
	const struct runtime *rt;
	struct block_device *file;
	uint32_t block_bytes, chunk_count;
	uint16_t chunk_header_bytes;

	struct chunk *index; /* every `stride`th chunk, up to `farthest` */
	uint32_t stride;
	uint32_t farthest; /* the highest number whose header has been read */
	bool has_crc; /* among those */
	struct chunk recent; /* where the last lookup ended */

	struct {
		struct chunk chunk; /* a raw one, or the last */
		uint64_t at; /* the disk is in `crc` up to here, which is within that chunk */
		struct simg_crc crc;
		struct keel_error failure;
	} check;
};

static struct simg *simg_of(struct block_device *device)
{
	return CONTAINER_OF(device, struct simg, disk.device);
}

static int fail_truncated(const struct simg *simg, uint32_t number, struct keel_error *err)
{
	return FAIL(err, KEEL_ECORRUPT, "the sparse image is truncated in chunk %u of %u", number,
		    simg->chunk_count);
}

static int fail_chunk(const struct chunk *chunk, const char *fault, struct keel_error *err)
{
	return FAIL(err, KEEL_ECORRUPT, "the sparse image is damaged: chunk %u %s", chunk->number,
		    fault);
}

static bool has_word(const struct chunk *chunk)
{
	return chunk->type == CHUNK_FILL || chunk->type == CHUNK_CRC;
}

static uint64_t body_bytes_of(const struct chunk *chunk)
{
	if (chunk->type == CHUNK_RAW)
		return chunk->end - chunk->start;
	return has_word(chunk) ? WORD_BYTES : 0;
}

static int parse_chunk(const struct simg *simg, const struct chunk *previous,
		       const uint8_t header[CHUNK_HEADER_BYTES], struct chunk *out,
		       struct keel_error *err)
{
	uint64_t left_bytes = simg->disk.device.size_bytes - previous->end;
	uint16_t type = load_le16(header);
	uint64_t bytes =
		type == CHUNK_CRC ? 0 : (uint64_t)load_le32(header + 4) * simg->block_bytes;
	uint32_t stored_bytes = load_le32(header + 8);

	*out = (struct chunk){ previous->end, previous->end + bytes,
			       previous->file_end + stored_bytes, previous->number + 1,
			       .type = type };
	if (type < CHUNK_RAW || type > CHUNK_CRC)
		return fail_chunk(out, "is of no known type", err);
	if (bytes > left_bytes)
		return fail_chunk(out, "runs past the end of the disk", err);
	if (stored_bytes != simg->chunk_header_bytes + body_bytes_of(out))
		return fail_chunk(out, "has the wrong length", err);
	if (out->file_end > simg->file->size_bytes)
		return fail_truncated(simg, out->number, err);
	if (out->number == simg->chunk_count && bytes < left_bytes)
		return fail_chunk(out, "is the last, and stops before the end of the disk", err);
	return KEEL_OK;
}

static void add_to_index(struct simg *simg, const struct chunk *chunk)
{
	if (chunk->number % simg->stride == 0)
		simg->index[chunk->number / simg->stride] = *chunk;
	simg->farthest = MAX(simg->farthest, chunk->number);
	simg->has_crc |= chunk->type == CHUNK_CRC;
}

static bool is_last(const struct simg *simg, const struct chunk *chunk)
{
	return chunk->number == simg->chunk_count;
}

static int read_next_chunk(struct simg *simg, const struct chunk *previous, struct chunk *out,
			   struct keel_error *err)
{
	uint8_t header[CHUNK_HEADER_BYTES], word[WORD_BYTES] = { 0 };

	if (simg->file->size_bytes - previous->file_end < simg->chunk_header_bytes)
		return fail_truncated(simg, previous->number + 1, err);
	TRY(block_read_bytes(simg->file, previous->file_end, header, sizeof(header), err));
	TRY(parse_chunk(simg, previous, header, out, err));
	if (has_word(out))
		TRY(block_read_bytes(simg->file, out->file_end - WORD_BYTES, word, WORD_BYTES,
				     err));
	out->word = load_le32(word);
	add_to_index(simg, out);
	return KEEL_OK;
}

/* Move on from a chunk that is not the last. A failure leaves it as it was. */
static int step(struct simg *simg, struct chunk *chunk, struct keel_error *err)
{
	struct chunk next;

	if (simg->stride == 1 && chunk->number < simg->farthest)
		next = simg->index[chunk->number + 1];
	else
		TRY(read_next_chunk(simg, chunk, &next, err));
	*chunk = next;
	return KEEL_OK;
}

/* The last entry of the index that starts at or before `at`. */
static const struct chunk *bisect(const struct simg *simg, uint64_t at)
{
	uint32_t low = 0, high = simg->farthest / simg->stride;

	while (low < high) {
		uint32_t middle = high - (high - low) / 2;

		if (simg->index[middle].start <= at)
			low = middle;
		else
			high = middle - 1;
	}
	return &simg->index[low];
}

/* SIMG-1. Leave in `recent` the chunk that covers `at`, which is inside the disk. */
static int look_up(struct simg *simg, uint64_t at, struct keel_error *err)
{
	const struct chunk *entry = bisect(simg, at);

	if (simg->recent.start > at || simg->recent.number < entry->number)
		simg->recent = *entry;
	while (simg->recent.end <= at)
		TRY(step(simg, &simg->recent, err));
	return KEEL_OK;
}

/* Whether SIMG-2 holds already. */
static bool is_checked(const struct simg *simg)
{
	if (simg->farthest < simg->chunk_count)
		return false;
	return !simg->has_crc ||
	       (is_last(simg, &simg->check.chunk) && simg->check.at == simg->check.chunk.end);
}

/* Take the next chunk into the CRC, unless it is raw: its data follows in check_data(). */
static int check_next_chunk(struct simg *simg, struct keel_error *err)
{
	const struct chunk *chunk = &simg->check.chunk;
	struct simg_crc *crc = &simg->check.crc;

	TRY(step(simg, &simg->check.chunk, err));
	if (chunk->type == CHUNK_RAW)
		return KEEL_OK;
	simg->check.at = chunk->end;
	if (chunk->type == CHUNK_FILL)
		simg_crc_add_fill(crc, chunk->word, chunk->end - chunk->start, simg->block_bytes);
	else if (chunk->type == CHUNK_SKIP)
		simg_crc_add_skip(crc, chunk->end - chunk->start);
	else if (!simg_crc_is(crc, chunk->word))
		fail_chunk(chunk, "has a CRC that does not match the data", &simg->check.failure);
	return error_repeat(&simg->check.failure, err);
}

/* Check as far as the next raw data. A wrong CRC fails every call from then on. */
static int check_up_to_data(struct simg *simg, struct keel_error *err)
{
	TRY(error_repeat(&simg->check.failure, err));
	while (!is_checked(simg) && simg->check.at == simg->check.chunk.end)
		TRY(check_next_chunk(simg, err));
	return KEEL_OK;
}

/* `data` has been read from `at`, in one raw chunk. It counts if the check has got that far. */
static int check_data(struct simg *simg, uint64_t at, struct span data, struct keel_error *err)
{
	if (is_checked(simg) || at > simg->check.at || at + data.len <= simg->check.at)
		return KEEL_OK;
	simg_crc_add_data(&simg->check.crc, span_after(data, (size_t)(simg->check.at - at)));
	simg->check.at = at + data.len;
	return check_up_to_data(simg, err);
}

/* Chunks start at multiples of four, so `at` says which byte of the word comes first. */
static void fill(uint8_t *to, size_t bytes, uint32_t word, uint64_t at)
{
	size_t done = MIN(bytes, WORD_BYTES);

	for (size_t i = 0; i < done; i++)
		to[i] = (uint8_t)(word >> (at + i) % WORD_BYTES * 8);
	for (; done < bytes; done *= 2)
		mem_copy(to + done, to, MIN(done, bytes - done));
}

static int read_in_chunk(struct simg *simg, const struct chunk *chunk, uint64_t at, uint8_t *to,
			 size_t bytes, struct keel_error *err)
{
	if (chunk->type != CHUNK_RAW) {
		fill(to, bytes, chunk->word, at);
		return KEEL_OK;
	}
	TRY(block_read_bytes(simg->file, chunk->file_end - (chunk->end - at), to, bytes, err));
	return check_data(simg, at, span_of(to, bytes), err);
}

static int simg_read(struct block_device *device, uint64_t at, size_t bytes, void *data,
		     struct keel_error *err)
{
	struct simg *simg = simg_of(device);

	TRY(block_check_range(device->size_bytes, at, bytes, err));
	TRY(check_up_to_data(simg, err));
	for (size_t done = 0, piece; done < bytes; done += piece) {
		TRY(look_up(simg, at + done, err));
		piece = (size_t)MIN(bytes - done, simg->recent.end - (at + done));
		TRY(read_in_chunk(simg, &simg->recent, at + done, (uint8_t *)data + done, piece,
				  err));
	}
	return KEEL_OK;
}

static int simg_next_data(struct block_device *device, uint64_t at, uint64_t *start, uint64_t *end,
			  struct keel_error *err)
{
	struct simg *simg = simg_of(device);

	TRY(check_up_to_data(simg, err));
	TRY(look_up(simg, at, err));
	*end = simg->recent.end;
	*start = simg->recent.type == CHUNK_RAW || simg->recent.word ? at : *end;
	return KEEL_OK;
}

static int simg_write(struct block_device *device, uint64_t at, size_t bytes, const void *data,
		      struct keel_error *err)
{
	return FAIL_PLAIN(err, KEEL_EROFS);
}

static int simg_flush(struct block_device *device, struct keel_error *err)
{
	return KEEL_OK;
}

static void simg_free(struct decoded_disk *disk)
{
	struct simg *simg = CONTAINER_OF(disk, struct simg, disk);

	heap_free(&simg->rt->heap, simg->index);
	heap_free(&simg->rt->heap, simg);
}

static int fail_header(const char *fault, struct keel_error *err)
{
	return FAIL(err, KEEL_ECORRUPT, "the sparse image is damaged: its header %s", fault);
}

/* The header's last field is a checksum, which Android neither writes nor reads. */
static int read_header(struct simg *simg, struct keel_error *err)
{
	uint8_t header[FILE_HEADER_BYTES];
	uint16_t version, header_bytes;
	uint64_t size_bytes;

	TRY(block_read_bytes(simg->file, 0, header, sizeof(header), err));
	version = load_le16(header + 4);
	header_bytes = load_le16(header + 8);
	simg->chunk_header_bytes = load_le16(header + 10);
	simg->block_bytes = load_le32(header + 12);
	size_bytes = (uint64_t)load_le32(header + 16) * simg->block_bytes;
	simg->chunk_count = load_le32(header + 20);

	if (simg->file->size_bytes < MAX(header_bytes, sizeof(header)))
		return FAIL(err, KEEL_ECORRUPT, "the sparse image is truncated in its header");
	if (version != 1)
		return FAIL(err, KEEL_EFORMAT, "version %u of Android's sparse format is unknown",
			    version);
	if (header_bytes < FILE_HEADER_BYTES || simg->chunk_header_bytes < CHUNK_HEADER_BYTES)
		return fail_header("says that headers are shorter than their fields", err);
	if (!simg->block_bytes || simg->block_bytes % WORD_BYTES)
		return fail_header("has a block size that is no multiple of four", err);
	if (size_bytes > INT64_MAX)
		return fail_header("gives the disk 8 EiB or more", err);
	if (size_bytes && !simg->chunk_count)
		return fail_header("counts no chunks", err);
	simg->disk.device.size_bytes = simg->disk.device.block_count = size_bytes;
	simg->recent = (struct chunk){ .file_end = header_bytes, .type = CHUNK_SKIP };
	simg->check.chunk = simg->recent;
	return KEEL_OK;
}

static bool is_before(const struct simg *simg, uint64_t deadline_ms)
{
	return simg->rt->monotonic_ms(simg->rt) < deadline_ms;
}

static int build_index(struct simg *simg, uint64_t deadline_ms, struct keel_error *err)
{
	simg->stride = simg->chunk_count / INDEX_ENTRIES + 1;
	simg->index = heap_alloc(&simg->rt->heap,
				 (simg->chunk_count / simg->stride + 1) * sizeof(*simg->index));
	if (!simg->index)
		return FAIL_MEMORY(err);
	add_to_index(simg, &simg->recent);
	while (!is_last(simg, &simg->recent) && is_before(simg, deadline_ms))
		TRY(step(simg, &simg->recent, err));
	return KEEL_OK;
}

static int check_more(struct simg *simg, uint8_t buffer[CHECK_BUFFER_BYTES], struct keel_error *err)
{
	const struct chunk chunk = simg->check.chunk;
	uint64_t at = simg->check.at;

	if (at == chunk.end)
		return check_next_chunk(simg, err);
	return read_in_chunk(simg, &chunk, at, buffer,
			     (size_t)MIN(chunk.end - at, CHECK_BUFFER_BYTES), err);
}

static int check_crcs(struct simg *simg, uint64_t deadline_ms, struct keel_error *err)
{
	uint8_t *buffer = heap_alloc(&simg->rt->heap, CHECK_BUFFER_BYTES);
	int rc = buffer ? KEEL_OK : FAIL_MEMORY(err);

	while (rc == KEEL_OK && !is_checked(simg) && is_before(simg, deadline_ms))
		rc = check_more(simg, buffer, err);
	heap_free(&simg->rt->heap, buffer);
	return rc;
}

static int load(struct simg *simg, struct keel_error *err)
{
	uint64_t deadline_ms = simg->rt->monotonic_ms(simg->rt) + OPENING_MS;
	struct decoded_disk *disk = &simg->disk;

	TRY(read_header(simg, err));
	TRY(build_index(simg, deadline_ms, err));
	TRY(check_crcs(simg, deadline_ms, err));
	disk->sequential = !is_checked(simg);
	text_format(disk->features, sizeof(disk->features), "block_size=%u chunks=%u",
		    simg->block_bytes, simg->chunk_count);
	text_format(disk->read_only, sizeof(disk->read_only),
		    "an Android sparse image cannot be changed in place");
	return KEEL_OK;
}

static int simg_open(const struct runtime *rt, struct block_device *parent,
		     struct decoded_disk **out, struct keel_error *err)
{
	static const struct block_ops ops = {
		.read = simg_read,
		.write = simg_write,
		.flush = simg_flush,
		.next_data = simg_next_data,
	};
	struct simg *simg = HEAP_NEW(&rt->heap, struct simg);
	int rc;

	if (!simg)
		return FAIL_MEMORY(err);
	simg->disk.device = (struct block_device){ &ops, .block_bytes = 1, .read_only = true };
	simg->disk.free = simg_free;
	simg->rt = rt;
	simg->file = parent;
	rc = load(simg, err);
	if (rc < 0)
		simg_free(&simg->disk);
	else
		*out = &simg->disk;
	return rc;
}

static bool simg_probe(struct span head)
{
	return load_le32(head.ptr) == MAGIC;
}

const struct disk_format simg_format = { .name = "simg", .probe = simg_probe, .open = simg_open };
