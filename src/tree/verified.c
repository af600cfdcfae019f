/* verified.c - copies a file or pipe to the spool while hashing it, and serves that as a tree. */
#include "tree/verified.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/buf.h"
#include "linux/image/input_digest.h"
#include "linux/image/spool.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"
#include "tree/host.h"

enum { CHUNK_BYTES = 64 << 10, CANCEL_CHECK_MS = 100, PIPE_MODE = 0644 };

struct verified_tree {
	struct tree tree;
	struct spool spool;
	struct tree_entry root;
	struct buf xattrs; /* the root's */
	uint8_t chunk[CHUNK_BYTES];
};

struct verified_reader {
	struct tree_reader reader;
	const struct verified_tree *tree;
	struct buf data;
};

static int verified_read(struct tree_reader *base, struct tree_piece *pieces, size_t count,
			 struct keel_error *err)
{
	struct verified_reader *reader = CONTAINER_OF(base, struct verified_reader, reader);
	uint8_t *data = tree_pieces_room(pieces, count, &reader->data);
	size_t got;

	if (!data)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < count; data += pieces[i++].bytes) {
		TRY(inode_read(reader->tree->spool.fd, pieces[i].offset, data, pieces[i].bytes,
			       &got, err));
		if (got < pieces[i].bytes)
			return FAIL(err, KEEL_EIO, "its temporary copy is cut short");
		pieces[i].data = data;
	}
	return KEEL_OK;
}

static int verified_next_data(struct tree_reader *base, struct tree_ref file, uint64_t offset,
			      uint64_t *start, uint64_t *end, struct keel_error *err)
{
	const struct verified_reader *reader = CONTAINER_OF(base, struct verified_reader, reader);

	return inode_next_data(reader->tree->spool.fd, offset, start, end, err);
}

static void verified_close_reader(struct tree_reader *base)
{
	struct verified_reader *reader = CONTAINER_OF(base, struct verified_reader, reader);

	buf_free(&reader->data);
	heap_free(HOST_HEAP, reader);
}

static int verified_open_reader(struct tree *base, struct tree_reader **out, struct keel_error *err)
{
	static const struct tree_reader_ops ops = { verified_read, verified_next_data,
						    verified_close_reader };
	struct verified_reader *reader = HEAP_NEW(HOST_HEAP, struct verified_reader);

	if (!reader)
		return FAIL_MEMORY(err);
	reader->reader.ops = &ops;
	reader->tree = CONTAINER_OF(base, struct verified_tree, tree);
	reader->data = buf_on(HOST_HEAP);
	*out = &reader->reader;
	return KEEL_OK;
}

static int verified_root(struct tree *base, uint32_t flags, tree_visit_fn *visit, void *context,
			 struct keel_error *err)
{
	const struct verified_tree *tree = CONTAINER_OF(base, struct verified_tree, tree);
	struct tree_entry root = tree->root;

	if (flags & TREE_WITH_XATTRS)
		root.xattrs = buf_span(&tree->xattrs);
	else
		root.xattr_errno = 0;
	return visit(context, &root, err);
}

static int verified_list(struct tree *base, struct tree_ref dir, uint32_t flags,
			 tree_visit_fn *visit, void *context, struct keel_error *err)
{
	return FAIL_PLAIN(err, KEEL_ENOTDIR);
}

static void verified_close(struct tree *base)
{
	struct verified_tree *tree = CONTAINER_OF(base, struct verified_tree, tree);

	fd_drop(&tree->spool.fd);
	buf_free(&tree->xattrs);
	heap_free(HOST_HEAP, tree);
}

static int take_root(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	struct verified_tree *tree = context;

	if (entry->stat.kind != KEEL_FILE)
		return FAIL(err, KEEL_EINVAL, "is a %s, which has no SHA-256 digest",
			    keel_kind_name(entry->stat.kind));
	TRY(tree_check_sized(entry, err));
	tree->root = *entry;
	tree->root.name = "";
	tree->root.xattrs = (struct span){ 0 };
	buf_put(&tree->xattrs, entry->xattrs);
	return tree->xattrs.failed ? FAIL_MEMORY(err) : KEEL_OK;
}

static int describe_file(struct verified_tree *tree, const char *path, bool follow,
			 struct keel_error *err)
{
	CLEANUP(tree_drop) struct tree *host = NULL;

	TRY(tree_host_open(path, follow, &host, err));
	tree->tree.traits = host->traits;
	return host->ops->root(host, TREE_WITH_XATTRS | TREE_CONFIRM_HOLES, take_root, tree, err);
}

/* The spool is a new file of the caller's, so it has the right owner and times. */
static int describe_pipe(struct verified_tree *tree, struct keel_error *err)
{
	struct mount_identity mount;

	TRY(inode_stat(tree->spool.fd, NULL, false, &tree->root.stat, &mount, err));
	tree->root.name = "";
	tree->root.stat.mode = PIPE_MODE;
	tree->root.stat.links = 1;
	return KEEL_OK;
}

/* `*got` is 0 at the end. A signal only asks us to stop, so a read must not block for ever. */
static int read_chunk(struct verified_tree *tree, int fd, const struct keel_image_options *options,
		      size_t *got, struct keel_error *err)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };
	ssize_t bytes = -1;

	while (bytes < 0) {
		if (options->canceled && options->canceled(options->context))
			return FAIL_PLAIN(err, KEEL_ECANCELED);
		if (poll(&input, 1, CANCEL_CHECK_MS) <= 0)
			continue;
		bytes = read(fd, tree->chunk, sizeof(tree->chunk));
		if (bytes < 0 && errno != EAGAIN && errno != EINTR)
			return fail_errno(err, errno, "cannot read it");
	}
	*got = (size_t)bytes;
	return KEEL_OK;
}

static bool is_zeros(struct span data)
{
	return !data.ptr[0] && mem_compare(data.ptr, data.ptr + 1, data.len - 1) == 0;
}

/* VERIFIED-1. A sparse file stays sparse. */
static int copy_and_check(struct verified_tree *tree, int fd,
			  const struct keel_image_options *options, struct keel_error *err)
{
	struct keel_stat *stat = &tree->root.stat;
	struct sha256_ctx digest;

	sha256_init(&digest);
	for (stat->size_bytes = 0;;) {
		struct span data = { tree->chunk, 0 };

		TRY(read_chunk(tree, fd, options, &data.len, err));
		if (!data.len)
			break;
		sha256_update(&digest, data.len, data.ptr);
		TRY(spool_reserve(&tree->spool, data.len, err));
		if (!(stat->flags & KEEL_STAT_SPARSE) || !is_zeros(data))
			TRY(spool_write(&tree->spool, stat->size_bytes, data, err));
		stat->size_bytes += data.len;
	}
	if (ftruncate(tree->spool.fd, (off_t)stat->size_bytes) < 0)
		return fail_errno(err, errno, "writing a temporary file");
	if (!(stat->flags & KEEL_STAT_SPARSE))
		stat->allocated_bytes = stat->size_bytes;
	return input_digest_check(&digest, options->sha256, err);
}

static int fill(struct verified_tree *tree, const char *path, bool follow,
		const struct keel_image_options *options, struct keel_error *err)
{
	bool is_stdin = strcmp(path, "-") == 0;
	CLEANUP(fd_drop) int fd = -1;
	struct stat st;

	TRY(input_digest_check_syntax(options->sha256, err));
	if (is_stdin && isatty(STDIN_FILENO))
		return FAIL(err, KEEL_EINVAL, "standard input is a terminal");
	TRY(spool_open(options->max_spool_bytes ? options->max_spool_bytes : SPOOL_DEFAULT_BYTES,
		       &tree->spool, err));
	if (is_stdin || ((follow ? stat : lstat)(path, &st) == 0 && S_ISFIFO(st.st_mode)))
		TRY(describe_pipe(tree, err));
	else
		TRY(describe_file(tree, path, follow, err));
	fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
		      : open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return fd < 0 ? fail_errno(err, errno, NULL) : copy_and_check(tree, fd, options, err);
}

int tree_verified_open(const char *path, bool follow, const struct keel_image_options *options,
		       struct tree **out, struct keel_error *err)
{
	static const struct tree_ops ops = { verified_root, verified_list, verified_open_reader,
					     verified_close };
	struct verified_tree *tree = HEAP_NEW(HOST_HEAP, struct verified_tree);
	int rc;

	*out = NULL;
	if (!tree)
		return FAIL_MEMORY(err);
	tree->tree = (struct tree){ &ops, .block_bytes = 4096 };
	tree->spool.fd = -1;
	tree->xattrs = buf_on(HOST_HEAP);
	rc = fill(tree, path, follow, options, err);
	if (rc < 0)
		verified_close(&tree->tree);
	else
		*out = &tree->tree;
	return rc;
}
