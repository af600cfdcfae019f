/*
 * compress_xz_crc32.c - writes xz with a CRC-32, through liblzma. libarchive always asks for a
 * CRC-64, which Linux refuses in an initramfs.
 */
#include <lzma.h>

#include "jobs/common/shared_library.h"
#include "jobs/export/compressor.h"
#include "linux/sys/runtime.h"

struct xz {
	struct compressor compressor;
	__typeof__(lzma_easy_encoder) *start;
	__typeof__(lzma_code) *code;
	__typeof__(lzma_end) *end;
	lzma_stream stream;
	uint8_t output[64 << 10];
};

static struct xz *xz_of(struct compressor *compressor)
{
	return CONTAINER_OF(compressor, struct xz, compressor);
}

static int check(lzma_ret result, struct keel_error *err)
{
	if (result == LZMA_OK || result == LZMA_STREAM_END)
		return KEEL_OK;
	if (result == LZMA_MEM_ERROR)
		return FAIL_MEMORY(err);
	return FAIL(err, KEEL_EIO, "cannot compress the archive: liblzma gave error %d", result);
}

static lzma_ret step(struct xz *xz, lzma_action action)
{
	lzma_ret result;

	xz->stream.next_out = xz->output;
	xz->stream.avail_out = sizeof(xz->output);
	result = xz->code(&xz->stream, action);
	compressor_put(&xz->compressor,
		       span_of(xz->output, sizeof(xz->output) - xz->stream.avail_out));
	return result;
}

static int xz_write(struct compressor *compressor, struct span bytes, struct keel_error *err)
{
	struct xz *xz = xz_of(compressor);

	xz->stream.next_in = bytes.ptr;
	xz->stream.avail_in = bytes.len;
	while (xz->stream.avail_in)
		TRY(check(step(xz, LZMA_RUN), err));
	return KEEL_OK;
}

static int xz_finish(struct compressor *compressor, struct keel_error *err)
{
	lzma_ret result;

	do
		result = step(xz_of(compressor), LZMA_FINISH);
	while (result == LZMA_OK);
	return check(result, err);
}

static void xz_free(struct compressor *compressor)
{
	struct xz *xz = xz_of(compressor);

	if (xz->end)
		xz->end(&xz->stream);
	heap_free(HOST_HEAP, xz);
}

static int load(struct xz *xz, struct keel_error *err)
{
	const struct shared_symbol symbols[] = { { "lzma_easy_encoder", &xz->start },
						 { "lzma_code", &xz->code },
						 { "lzma_end", &xz->end } };

	return shared_library_load("liblzma.so.5", "writing this archive", symbols,
				   ARRAY_LEN(symbols), err);
}

int compressor_open_xz_crc32(struct compressor_output output, struct compressor **out,
			     struct keel_error *err)
{
	struct xz *xz = HEAP_NEW(HOST_HEAP, struct xz);

	if (!xz)
		return FAIL_MEMORY(err);
	xz->compressor = (struct compressor){ xz_write, xz_finish, xz_free, output };
	*out = &xz->compressor;
	TRY(load(xz, err));
	return check(xz->start(&xz->stream, LZMA_PRESET_DEFAULT, LZMA_CHECK_CRC32), err);
}
