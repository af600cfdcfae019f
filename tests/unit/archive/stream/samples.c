/* samples.c - implements samples.h. */
#include "unit/archive/stream/samples.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "linux/sys/fd.h"
#include "support/random.h"
#include "support/tool.h"

void put_sample(struct buf *out, uint64_t seed, size_t bytes)
{
	enum { NOISE, TEXT, RUN, COPY, KINDS };
	uint8_t *data = bytes ? buf_extend(out, bytes) : NULL;

	REQUIRE(data || !bytes, "no memory");
	for (size_t at = 0; at < bytes;) {
		const uint64_t kind = at ? draw(&seed, KINDS) : TEXT;
		const size_t length = 1 + draw(&seed, 1u << draw(&seed, 13));
		const size_t back = kind == COPY ? 1 + draw(&seed, MIN(at, 40000)) : 1;

		for (size_t end = MIN(bytes, at + length); at < end; at++)
			if (kind == NOISE)
				data[at] = (uint8_t)draw(&seed, 256);
			else if (kind == TEXT)
				data[at] = (uint8_t) "eeeettaaoin \n"[draw(&seed, 13)];
			else
				data[at] = data[at - back];
	}
}

void put_filtered(struct buf *out, const char *command, struct span input)
{
	CLEANUP(fd_drop) int from = memfd_create("from", 0);
	CLEANUP(fd_drop) int to = memfd_create("to", 0);
	char script[256];
	off_t bytes;

	assert_int_equal(write(from, input.len ? input.ptr : (const void *)"", input.len),
			 input.len);
	snprintf(script, sizeof(script), "cat /dev/fd/%d | %s >/dev/fd/%d", from, command, to);
	MUST_RUN("sh", "-c", script);
	bytes = lseek(to, 0, SEEK_END);
	REQUIRE(bytes > 0, "%s printed nothing", command);
	assert_int_equal(pread(to, buf_extend(out, (size_t)bytes), (size_t)bytes, 0), bytes);
}

int put_stream(struct buf *out, struct stream *stream, struct keel_error *err)
{
	struct span bytes;

	do {
		TRY(stream_peek(stream, 1, &bytes, err));
		buf_put(out, bytes);
		stream_consume(stream, bytes.len);
	} while (bytes.len);
	return KEEL_OK;
}
