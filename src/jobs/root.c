/* root.c - the calls of <keel/tx.h> that take a path or a descriptor of the host. */
#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/host.h"
#include "linux/inode.h"
#include "linux/store/directory.h"
#include "tx/engine.h"
#include "tx/tx.h"

enum { COPY_BYTES = 256 << 10, CANCEL_POLL_MS = 100 };

int keel_tx_begin(const char *root, const struct keel_tx_options *options, struct keel_tx **out,
		  struct keel_error *err)
{
	struct store *store;

	*out = NULL;
	TRY(directory_open(root, options, 0, &store, err));
	return tx_begin(&host_runtime, store, options, out, err);
}

/* There is nothing to recover or inspect in a root that is not there. */
static struct keel_tx_options for_existing_root(const struct keel_tx_options *options)
{
	struct keel_tx_options copy = KEEL_TX_OPTIONS_INIT;

	if (options)
		copy = *options;
	copy.flags &= ~(uint32_t)KEEL_TX_CREATE_ROOT;
	return copy;
}

int keel_recover(const char *root, const struct keel_tx_options *options, keel_pending_fn *report,
		 struct keel_error *err)
{
	const struct keel_tx_options existing = for_existing_root(options);
	struct store *store;
	int rc;

	TRY(directory_open(root, &existing, 0, &store, err));
	rc = tx_recover(&host_runtime, store, &existing, report, err);
	store->ops->release(store, false);
	return rc;
}

int keel_inspect(const char *root, const struct keel_tx_options *options, keel_pending_fn *report,
		 struct keel_root_info *out, struct keel_error *err)
{
	struct keel_tx_options existing = for_existing_root(options);
	struct keel_root_info info = { 0 };
	struct store *store;
	int rc;

	existing.lock_timeout_ms = -1;
	rc = directory_open(root, &existing, DIRECTORY_OBSERVE, &store, err);
	info.busy = rc == KEEL_EBUSY;
	if (info.busy)
		rc = directory_open(root, &existing, DIRECTORY_OBSERVE | DIRECTORY_UNLOCKED, &store,
				    err);
	TRY(rc);

	text_format(info.filesystem, sizeof(info.filesystem), "%s", store->filesystem);
	info.guarantee = store->guarantee;
	if (out)
		*out = info;
	if (!info.busy)
		rc = tx_inspect(&host_runtime, store, &existing, report, err);
	store->ops->release(store, false);
	return rc;
}

/* Fill `chunk` as far as the input goes. A silent pipe does not keep a cancellation waiting. */
static int read_chunk(struct keel_tx *tx, int fd, size_t bytes, struct buf *chunk,
		      struct keel_error *err)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };

	for (chunk->len = 0; chunk->len < bytes;) {
		ssize_t got;

		TRY(site_check_canceled(&tx->site, err));
		if (fd >= 0 && tx->site.options.canceled && poll(&input, 1, CANCEL_POLL_MS) <= 0)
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

static bool has_holes(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_blocks * S_BLKSIZE < st.st_size;
}

static int copy_all(struct keel_tx *tx, int fd, struct keel_writer *writer, uint64_t *size_bytes,
		    struct keel_error *err)
{
	CLEANUP(buf_free) struct buf chunk = buf_on(HOST_HEAP);
	const bool sparse = has_holes(fd);

	if (!buf_extend(&chunk, COPY_BYTES))
		return FAIL_MEMORY(err);
	for (size_t wanted = COPY_BYTES; chunk.len == wanted;) {
		if (sparse)
			wanted = skip_hole(fd, size_bytes);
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
	rc = copy_all(tx, fd, writer, &size_bytes, err);
	if (rc == KEEL_OK)
		return keel_writer_finish(writer, size_bytes, err);

	/* Later calls are to give this cause, not that the writer was abandoned. */
	tx_lock(tx);
	tx_spoil(tx, rc, path, err);
	tx_unlock(tx);
	keel_writer_abandon(writer);
	return rc;
}
