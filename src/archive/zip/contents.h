/* contents.h - where a zip member's data is, and a request to read some of it. */
#ifndef ARCHIVE_ZIP_CONTENTS_H
#define ARCHIVE_ZIP_CONTENTS_H

#include "base/error.h"
#include "linux/sys/runtime.h"

struct zip_contents {
	uint16_t method, flags;
	uint32_t crc;
	uint64_t offset, compressed_bytes; /* in the source; no two members share an offset */
	uint64_t size_bytes;
};

/* The range lies within `size_bytes`. */
struct zip_request {
	struct zip_contents contents;
	uint64_t offset;
	uint8_t *out;
	size_t bytes;
	uint64_t
		deadline_ms; /* on the monotonic clock, for passing over the data before `offset` */
};

static inline bool zip_request_is_last(const struct zip_request *request)
{
	return request->offset + request->bytes == request->contents.size_bytes;
}

/* The progress is kept, so the same request can succeed when it is repeated. */
static inline int zip_request_check_deadline(const struct zip_request *request,
					     struct keel_error *err)
{
	if (host_runtime.monotonic_ms(&host_runtime) > request->deadline_ms)
		return FAIL(err, KEEL_EIO,
			    "seeking this far into a zip member passes the limit on time");
	return KEEL_OK;
}

static inline int zip_check_crc(const struct zip_contents *contents, uint32_t crc,
				struct keel_error *err)
{
	if (crc != contents->crc)
		return FAIL(err, KEEL_ECORRUPT, "damaged zip data: the CRC is %08x, and not %08x",
			    crc, contents->crc);
	return KEEL_OK;
}

#endif
