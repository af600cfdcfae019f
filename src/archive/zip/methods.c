/* methods.c - the table of zip's compression methods. */
#include "archive/zip/methods.h"

#include "archive/stream/decompress.h"
#include "archive/stream/deflate.h"
#include "archive/zip/format.h"
#include "archive/zip/libarchive_stream.h"

enum { DEFLATE_BEST_RATIO = 1032 };

enum reader { UNSUPPORTED, STORED, INFLATE, LZMA, CODEC /* of the same name */, LIBARCHIVE };

static const struct {
	const char *name;
	enum reader reader;
} methods[ZIP_METHODS] = {
	[ZIP_STORED] = { "store", STORED }, [1] = { "shrink", UNSUPPORTED },
	[2] = { "reduce", UNSUPPORTED },    [3] = { "reduce", UNSUPPORTED },
	[4] = { "reduce", UNSUPPORTED },    [5] = { "reduce", UNSUPPORTED },
	[6] = { "implode", UNSUPPORTED },   [ZIP_DEFLATE] = { "deflate", INFLATE },
	[9] = { "deflate64", UNSUPPORTED }, [10] = { "dcl-implode", UNSUPPORTED },
	[12] = { "bzip2", CODEC },	    [14] = { "lzma", LZMA },
	[16] = { "cmpsc", UNSUPPORTED },    [18] = { "terse", UNSUPPORTED },
	[19] = { "lz77", UNSUPPORTED },	    [93] = { "zstd", CODEC },
	[94] = { "mp3", UNSUPPORTED },	    [95] = { "xz", CODEC },
	[96] = { "jpeg", UNSUPPORTED },	    [97] = { "wavpack", UNSUPPORTED },
	[98] = { "ppmd", LIBARCHIVE },	    [99] = { "aes", UNSUPPORTED },
};

const char *zip_method_name(uint16_t method)
{
	return method < ZIP_METHODS ? methods[method].name : NULL;
}

int zip_method_check(const struct zip_contents *contents, struct keel_error *err)
{
	const uint16_t method = contents->method;
	const char *name = zip_method_name(method);

	if (contents->flags & ZIP_FLAG_ENCRYPTED)
		return FAIL(err, KEEL_EFORMAT, "encrypted zip data is not supported");
	if (!name || methods[method].reader == UNSUPPORTED)
		return FAIL(err, KEEL_EFORMAT, "zip compression method %u (%s) is not supported",
			    method, name ? name : "unknown");
	if ((method == ZIP_STORED && contents->size_bytes != contents->compressed_bytes) ||
	    (method == ZIP_DEFLATE &&
	     contents->size_bytes / DEFLATE_BEST_RATIO > contents->compressed_bytes))
		return FAIL(err, KEEL_ECORRUPT, "%ju bytes of data cannot have the size %ju",
			    (uintmax_t)contents->compressed_bytes, (uintmax_t)contents->size_bytes);
	return KEEL_OK;
}

/* The data starts with the encoder's version, the length of the properties, and those. */
static int open_lzma(const struct zip_contents *contents, struct stream *input, struct stream **out,
		     struct keel_error *err)
{
	enum {
		PROPERTIES_AT = 4,
		PROPERTIES_BYTES = 5,
		DATA_AT = PROPERTIES_AT + PROPERTIES_BYTES
	};
	uint8_t header[PROPERTIES_BYTES + sizeof(uint64_t)];
	struct span head;

	TRY(stream_peek(input, DATA_AT, &head, err));
	if (head.len < DATA_AT || load_le16(head.ptr + 2) != PROPERTIES_BYTES)
		return FAIL(err, KEEL_ECORRUPT, "damaged lzma data: invalid header");
	mem_copy(header, head.ptr + PROPERTIES_AT, PROPERTIES_BYTES);
	store_le64(header + PROPERTIES_BYTES,
		   contents->flags & ZIP_FLAG_LZMA_END_MARK ? UINT64_MAX : contents->size_bytes);
	stream_consume(input, DATA_AT);
	return stream_decompress_lzma(span_of(header, sizeof(header)), input, out, err);
}

int zip_method_open(const struct zip_contents *contents, struct stream *input, struct stream **out,
		    struct keel_error *err)
{
	const enum reader reader = methods[contents->method].reader;

	if (reader == INFLATE)
		return stream_inflate(input, out, err);
	if (reader == LZMA)
		return open_lzma(contents, input, out, err);
	if (reader == CODEC)
		return stream_decompress(codec_named(methods[contents->method].name), input, out,
					 err);
	ASSERT(reader == LIBARCHIVE);
	return zip_libarchive_stream(contents, input, out, err);
}
