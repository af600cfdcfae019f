/*
 * write_fd.c - keel_tx_write_fd(), which stages a file whose contents come from a descriptor.
 *
 * It read()s the descriptor in chunks and passes them to a keel_writer. Holes in a sparse file are
 * found with SEEK_DATA and stay holes. The function is here because the transaction engine is
 * portable and knows nothing of descriptors.
 */
#include "linux/write_fd.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "linux/sys/errno.h"
#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"
#include "tx/engine.h"
#include "tx/stage/tx.h"
#include "tx/stage/zero_blocks.h"

enum { COPY_BYTES = 256 << 10, CANCEL_POLL_MS = 100 };

/* Fill `chunk` as far as the input goes. poll() times out, so an idle pipe can be canceled. */
static int read_chunk(struct keel_tx *tx, int fd, size_t bytes, struct buf *chunk,
		      struct keel_error *err)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };

	for (chunk->len = 0; chunk->len < bytes;) {
		ssize_t got;

		TRY(tx_root_check_canceled(&tx->root, err));
		if (fd >= 0 && tx->root.options.canceled && poll(&input, 1, CANCEL_POLL_MS) <= 0)
			continue;
		got = read(fd, chunk->ptr + chunk->len, bytes - chunk->len);
		if (got == 0)
			break;
		if (got > 0)
			chunk->len += (size_t)got;
		else if (errno == EAGAIN)
			poll(&input, 1, CANCEL_POLL_MS);
		else if (errno != EINTR)
			return fail_errno(err, errno, "cannot read its new contents");
	}
	return KEEL_OK;
}

/*
 * Seek past a hole, and add its length to `*size_bytes`. Returns how much to read next,
 * which is up to the following hole.
 */
static size_t skip_hole(int fd, uint64_t *size_bytes)
{
	off_t here = lseek(fd, 0, SEEK_CUR);
	uint64_t start, end;

	if (here < 0 || inode_next_data(fd, (uint64_t)here, &start, &end, NULL) < 0)
		return COPY_BYTES;
	start = (uint64_t)(start < end ? lseek(fd, (off_t)start, SEEK_SET)
				       : lseek(fd, 0, SEEK_END));
	*size_bytes += start - MIN(start, (uint64_t)here);
	return start < end ? MIN(end - start, COPY_BYTES) : COPY_BYTES;
}

/* Seek past as much of a hole as leaves `*size_bytes` a multiple of COPY_BYTES. */
static void skip_empty_chunks(int fd, uint64_t *size_bytes)
{
	const off_t here = lseek(fd, 0, SEEK_CUR);
	uint64_t data_at = *size_bytes;

	skip_hole(fd, &data_at);
	data_at = MAX(data_at - data_at % COPY_BYTES, *size_bytes);
	lseek(fd, here + (off_t)(data_at - *size_bytes), SEEK_SET);
	*size_bytes = data_at;
}

/* Wherever the holes are, the writes are cut at fixed offsets and omit each block of zeros. */
static int copy_sparse_reproducibly(struct keel_tx *tx, int fd, struct keel_writer *writer,
				    struct buf *chunk, uint64_t *size_bytes, struct keel_error *err)
{
	struct store_usage usage;
	size_t wanted;

	TRY(tx_usage(tx, &usage, err));
	do {
		skip_empty_chunks(fd, size_bytes);
		wanted = COPY_BYTES - *size_bytes % COPY_BYTES;
		TRY(read_chunk(tx, fd, wanted, chunk, err));
		TRY(zero_blocks_write(writer, zero_blocks_size(&usage), *size_bytes,
				      buf_span(chunk), err));
		*size_bytes += chunk->len;
	} while (chunk->len == wanted);
	return KEEL_OK;
}

int writer_copy_fd(struct keel_tx *tx, int fd, bool is_sparse, struct keel_writer *writer,
		   uint64_t *size_bytes, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf chunk = buf_on(HOST_HEAP);

	if (!buf_extend(&chunk, COPY_BYTES))
		return FAIL_MEMORY(err);
	if (is_sparse && tx->root.store->has_epoch)
		return copy_sparse_reproducibly(tx, fd, writer, &chunk, size_bytes, err);
	for (size_t wanted = COPY_BYTES; chunk.len == wanted;) {
		wanted = is_sparse ? skip_hole(fd, size_bytes)
				   : COPY_BYTES - *size_bytes % COPY_BYTES;
		TRY(read_chunk(tx, fd, wanted, &chunk, err));
		TRY(keel_writer_write(writer, *size_bytes, chunk.ptr, chunk.len, err));
		*size_bytes += chunk.len;
	}
	return KEEL_OK;
}

int keel_tx_write_fd(struct keel_tx *tx, const char *path, int fd, const struct keel_attrs *attrs,
		     struct keel_error *err)
{
	struct keel_writer *writer;
	uint64_t size_bytes = 0;
	int rc;

	TRY(keel_tx_open_writer(tx, path, attrs, &writer, err));
	rc = writer_copy_fd(tx, fd, inode_has_holes(fd), writer, &size_bytes, err);
	if (rc == KEEL_OK)
		return keel_writer_finish(writer, size_bytes, err);

	/* Later calls must report this failure, rather than the abandoned writer. */
	tx_lock(tx);
	tx_spoil(tx, rc, path, err);
	tx_unlock(tx);
	keel_writer_abandon(writer);
	return rc;
}
