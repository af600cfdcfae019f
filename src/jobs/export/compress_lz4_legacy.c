/*
 * compress_lz4_legacy.c - writes the format of `lz4 -l`, through liblz4. It is the only one that
 * Linux reads in an initramfs, and libarchive does not write it.
 *
 * After a magic number come independent blocks, each with its compressed size in front. All but
 * the last hold 8 MiB.
 */
#include <lz4.h>

#include "base/bytes.h"
#include "jobs/common/shared_library.h"
#include "jobs/export/compressor.h"
#include "linux/sys/runtime.h"

enum { MAGIC = 0x184c2102, BLOCK_BYTES = 8 << 20 };

struct lz4 {
	struct compressor compressor;
	__typeof__(LZ4_compress_default) *compress;
	size_t input_bytes;
	char input[BLOCK_BYTES], output[LZ4_COMPRESSBOUND(BLOCK_BYTES)];
};

static struct lz4 *lz4_of(struct compressor *compressor)
{
	return CONTAINER_OF(compressor, struct lz4, compressor);
}

static void put_number(const struct lz4 *lz4, uint32_t number)
{
	uint8_t bytes[4];

	store_le32(bytes, number);
	compressor_put(&lz4->compressor, span_of(bytes, sizeof(bytes)));
}

static void put_block(struct lz4 *lz4)
{
	int bytes =
		lz4->compress(lz4->input, lz4->output, (int)lz4->input_bytes, sizeof(lz4->output));

	ASSERT(bytes > 0); /* the output has room for the worst case */
	put_number(lz4, (uint32_t)bytes);
	compressor_put(&lz4->compressor, span_of(lz4->output, (size_t)bytes));
	lz4->input_bytes = 0;
}

static int lz4_write(struct compressor *compressor, struct span bytes, struct keel_error *err)
{
	struct lz4 *lz4 = lz4_of(compressor);
	struct span part;

	while (bytes.len &&
	       span_take(&bytes, MIN(bytes.len, BLOCK_BYTES - lz4->input_bytes), &part)) {
		mem_copy(lz4->input + lz4->input_bytes, part.ptr, part.len);
		lz4->input_bytes += part.len;
		if (lz4->input_bytes == BLOCK_BYTES)
			put_block(lz4);
	}
	return KEEL_OK;
}

static int lz4_finish(struct compressor *compressor, struct keel_error *err)
{
	if (lz4_of(compressor)->input_bytes)
		put_block(lz4_of(compressor));
	return KEEL_OK;
}

static void lz4_free(struct compressor *compressor)
{
	heap_free(HOST_HEAP, lz4_of(compressor));
}

int compressor_open_lz4_legacy(struct compressor_output output, struct compressor **out,
			       struct keel_error *err)
{
	struct lz4 *lz4 = HEAP_NEW(HOST_HEAP, struct lz4);

	if (!lz4)
		return FAIL_MEMORY(err);
	lz4->compressor = (struct compressor){ lz4_write, lz4_finish, lz4_free, output };
	*out = &lz4->compressor;
	TRY(shared_library_load("liblz4.so.1", "writing this archive",
				&(struct shared_symbol){ "LZ4_compress_default", &lz4->compress },
				1, err));
	put_number(lz4, MAGIC);
	return KEEL_OK;
}
