/*
 * dest_tx.c - the transaction's view as the destination of a comparison (jobs/diff/dest.h).
 *
 * Each operation is one call on the transaction. So the comparison sees what earlier sources
 * have staged, and the engine keeps what it has looked up for the staging that follows.
 */
#include "base/xattrs.h"
#include "jobs/sync/internal.h"
#include "tx/stage/dos_names.h"
#include "tx/stage/tx.h"

struct listing {
	dest_visit_fn *visit;
	void *context;
	struct tree_entry entry;
};

struct tx_reader {
	struct dest_reader reader;
	struct keel_tx *tx;
	struct keel_reader *file;
	uint8_t *data; /* READ_CHUNK_BYTES */
};

static struct keel_tx *tx_of(struct diff_dest *dest)
{
	return CONTAINER_OF(dest, struct sync, dest)->tx;
}

static int dest_stat(struct diff_dest *dest, const char *path, struct tree_entry *out,
		     struct keel_error *err)
{
	*out = (struct tree_entry){ 0 };
	return keel_tx_stat(tx_of(dest), path, &out->stat, err);
}

static int dest_spelling(struct diff_dest *dest, const char *path, char name[KEEL_NAME_MAX + 1],
			 struct keel_error *err)
{
	return tx_spelling(tx_of(dest), path, name, err);
}

static int visit_listed(void *context, const char *name, const struct keel_stat *stat)
{
	struct listing *listing = context;

	listing->entry.name = name;
	listing->entry.stat = *stat;
	return listing->visit(listing->context, &listing->entry);
}

static int dest_list(struct diff_dest *dest, const char *path, dest_visit_fn *visit, void *context,
		     struct keel_error *err)
{
	struct listing listing = { .visit = visit, .context = context };

	return keel_tx_list(tx_of(dest), path, visit_listed, &listing, err);
}

static int dest_readlink(struct diff_dest *dest, const char *path, char target[KEEL_TARGET_MAX + 1],
			 struct keel_error *err)
{
	return keel_tx_readlink(tx_of(dest), path, target, err);
}

static int add_xattr(void *set, const struct keel_xattr *xattr)
{
	return xattrs_add(set, span_str(xattr->name), xattr_value(xattr), NULL);
}

static int dest_xattrs(struct diff_dest *dest, const char *path, struct buf *out,
		       struct keel_error *err)
{
	return keel_tx_xattrs(tx_of(dest), path, add_xattr, out, err);
}

static struct tx_reader *reader_of(struct dest_reader *reader)
{
	return CONTAINER_OF(reader, struct tx_reader, reader);
}

/* A file that we may not read, or that has vanished, is simply written again. */
static int reader_open_file(struct dest_reader *base, struct tree_ref file, bool *is_open,
			    struct keel_error *err)
{
	struct tx_reader *reader = reader_of(base);
	int rc =
		keel_tx_open_reader(reader->tx, file.path, KEEL_READ_UNWATCHED, &reader->file, err);

	*is_open = rc == KEEL_OK;
	return rc == KEEL_EACCES || rc == KEEL_ENOENT ? KEEL_OK : rc;
}

static int reader_read(struct dest_reader *base, uint64_t offset, size_t bytes, struct span *out,
		       struct keel_error *err)
{
	struct tx_reader *reader = reader_of(base);

	*out = span_of(reader->data, 0);
	return keel_reader_read(reader->file, offset, reader->data, bytes, &out->len, err);
}

static int reader_next_data(struct dest_reader *reader, uint64_t offset, uint64_t *start,
			    uint64_t *end, struct keel_error *err)
{
	return keel_reader_next_data(reader_of(reader)->file, offset, start, end, err);
}

static void reader_close_file(struct dest_reader *reader)
{
	keel_reader_close(reader_of(reader)->file);
}

static void reader_close(struct dest_reader *base)
{
	struct tx_reader *reader = reader_of(base);

	heap_free(HOST_HEAP, reader->data);
	heap_free(HOST_HEAP, reader);
}

static int dest_open_reader(struct diff_dest *dest, struct dest_reader **out,
			    struct keel_error *err)
{
	static const struct dest_reader_ops ops = { reader_open_file, reader_read, reader_next_data,
						    reader_close_file, reader_close };
	struct tx_reader *reader = HEAP_NEW(HOST_HEAP, struct tx_reader);

	if (!reader)
		return FAIL_MEMORY(err);
	*reader = (struct tx_reader){ .reader.ops = &ops,
				      .tx = tx_of(dest),
				      .data = heap_alloc(HOST_HEAP, READ_CHUNK_BYTES) };
	if (!reader->data) {
		reader_close(&reader->reader);
		return FAIL_MEMORY(err);
	}
	*out = &reader->reader;
	return KEEL_OK;
}

static int dest_full_path(const struct diff_dest *dest, int rc, struct keel_error *err)
{
	const struct sync *sync = CONTAINER_OF(dest, struct sync, dest);

	return location_root_error_path(&sync->request.job_tx->dest, rc, err);
}

/*
 * On the host, KEEL_SYNC_DELETE removes a filesystem's own directory like any other, as rsync
 * does. Only in a store that keel itself serves is keel the one that has to keep it.
 */
struct diff_dest dest_tx_on(const struct sync *sync)
{
	static const struct diff_dest_ops ops = { dest_stat,	dest_list,	  dest_readlink,
						  dest_xattrs,	dest_open_reader, dest_full_path,
						  dest_spelling };
	const struct store *store = sync->tx->root.store;

	return (struct diff_dest){
		.ops = &ops,
		.own_dir = sync->request.job_tx->target.image ? store->traits.own_dir : "",
		.may_have_cycles = store->most_names != 0,
		.ignores_case = fs_has(&store->traits, FS_TRAIT_DOS_NAMES),
	};
}
