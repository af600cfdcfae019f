/*
 * incoming.c - creates incoming files under numbers in staged/incoming-N, and renames each to the
 * home that a batch has given its node.
 */
#include "tx/stage/incoming.h"

#include "base/text.h"
#include "tx/stage/batch.h"
#include "tx/stage/quota_crypt.h"
#include "tx/stage/read.h"

#define PUTS_AT_ONCE 32

struct name {
	char text[24];
};

static struct name name_of(uint32_t number)
{
	struct name name;

	text_format(name.text, sizeof(name.text), "%x", number);
	return name;
}

/* A file with a group that we are not in has to inherit it, when it is created. */
bool incoming_is_possible(const struct keel_tx *tx)
{
	return !tx_has_flag(tx, KEEL_TX_DRY_RUN) && !tx->root.inherits_group;
}

static int make_dir(struct keel_tx *tx, size_t index, store_handle *out, struct keel_error *err)
{
	struct name name;
	struct dir dir = { .parent = &tx->ws.staged, .name = name.text };

	text_format(name.text, sizeof(name.text), "incoming-%zu", index);
	TRY(tx_begin_change(tx, err));
	TRY(private_dir_mkdir(&tx->root, &dir, err));
	return dircache_open(&tx->root.dirs, &dir, out, err);
}

static int open_dir(struct keel_tx *tx, size_t index, struct keel_error *err)
{
	struct incoming_dir *dir = &tx->incoming[index];

	if (dir->is_open)
		return KEEL_OK;
	TRY(tx_enter(tx, err));
	TRY(tx_leave(tx, make_dir(tx, index, &dir->handle, err), "", err));
	dir->is_open = true;
	return KEEL_OK;
}

/* What the store is to set, with nothing left to its defaults. */
static struct attrs spelled_out(const struct store *store, struct attrs attrs)
{
	attrs.uid = attrs.mask & KEEL_ATTR_UID ? attrs.uid : store->uid;
	attrs.gid = attrs.mask & KEEL_ATTR_GID ? attrs.gid : store->gid;
	attrs.mask |= ATTR_OWNER;
	return attrs;
}

/* The seed is random, so no archive can choose two sets with one hash. */
static uint64_t hash_attrs(const struct keel_tx *tx, struct attrs given)
{
	const struct attrs attrs = spelled_out(tx->root.store, given);
	const uint64_t fields[] = {
		attrs.mask,	 attrs.mode, attrs.uid, attrs.gid, (uint64_t)attrs.mtime.sec,
		attrs.mtime.nsec
	};

	return hash_bytes(tx->view.seed, span_of(fields, sizeof(fields)));
}

/* Until it is placed, a file has no set-id bit, and its owner can read it. */
static struct attrs first_attrs(struct keel_tx *tx, const struct keel_attrs *expected)
{
	struct attrs attrs = { KEEL_ATTR_MODE | KEEL_ATTR_MTIME,
			       (expected->mode & ~(uint32_t)MODE_SET_ID) | MODE_OWNER_READ,
			       expected->uid, expected->gid, .mtime = expected->mtime };

	if (expected->mask & KEEL_ATTR_UID && attrs.uid != tx->root.store->uid &&
	    STORE(&tx->root, may, STORE_MAY_OWN, attrs.uid))
		attrs.mask |= KEEL_ATTR_UID;
	if (expected->mask & KEEL_ATTR_GID && attrs.gid != tx->root.store->gid &&
	    STORE(&tx->root, may, STORE_MAY_GROUP, attrs.gid))
		attrs.mask |= KEEL_ATTR_GID;
	return attrs;
}

static struct store_item item_of(struct keel_tx *tx, size_t dir, const struct incoming_put *file,
				 struct name *name)
{
	*file->out = (struct incoming_file){ .number = tx->incoming[dir].file_count++,
					     .dir = (uint8_t)dir };
	*name = name_of(file->out->number);
	return (struct store_item){ { tx->incoming[dir].handle, name->text },
				    KEEL_FILE,
				    STORE_ITEM_LENIENT,
				    .data = file->data,
				    .attrs = first_attrs(tx, &file->expected) };
}

/* If the store has refused something, placing the file tries again, and reports that. */
static void note_created(const struct keel_tx *tx, const struct store_item *item,
			 struct incoming_file *out)
{
	out->inode = item->inode;
	out->attrs_hash = item->lost ? 0 : hash_attrs(tx, item->attrs);
}

int incoming_put(struct keel_tx *tx, size_t dir, const struct incoming_put *files, size_t count,
		 struct keel_error *err)
{
	struct store_item items[PUTS_AT_ONCE];
	struct name names[PUTS_AT_ONCE];

	for (size_t some, done; count; files += some, count -= some) {
		TRY(open_dir(tx, dir, err));
		some = MIN(count, PUTS_AT_ONCE);
		for (size_t i = 0; i < some; i++)
			items[i] = item_of(tx, dir, &files[i], &names[i]);
		TRY(STORE(&tx->root, create, items, some, &done, err));
		for (size_t i = 0; i < some; i++)
			note_created(tx, &items[i], files[i].out);
	}
	return KEEL_OK;
}

int incoming_open(struct keel_tx *tx, size_t dir, const struct incoming_put *file,
		  struct incoming_writer *out, struct keel_error *err)
{
	struct name name;
	size_t done;
	int rc;

	TRY(open_dir(tx, dir, err));
	*out = (struct incoming_writer){ tx, file->out, item_of(tx, dir, file, &name) };
	out->item.flags |= STORE_ITEM_STREAM;
	out->item.data = (struct span){ 0 };
	rc = STORE(&tx->root, create, &out->item, 1, &done, err);
	out->item.dentry.name = NULL;
	return rc;
}

int incoming_write(struct incoming_writer *writer, uint64_t offset, struct span data,
		   struct keel_error *err)
{
	return STORE(&writer->tx->root, write, writer->item.file, offset, data, err);
}

int incoming_finish(struct incoming_writer *writer, int rc, uint64_t size_bytes,
		    struct keel_error *err)
{
	struct tx_root *root = &writer->tx->root;

	if (rc < 0) {
		STORE(root, close, writer->item.file);
		return rc;
	}
	TRY(STORE(root, finish, &writer->item, size_bytes, err));
	note_created(writer->tx, &writer->item, writer->out);
	return KEEL_OK;
}

int incoming_open_reader(struct keel_tx *tx, const struct incoming_file *file, const char *path,
			 struct keel_reader **out, struct keel_error *err)
{
	const struct name name = name_of(file->number);
	const struct store_dentry dentry = { tx->incoming[file->dir].handle, name.text };
	struct tx_root *root = &tx->root;
	store_handle handle;

	TRY(error_at(err, STORE(root, open_file, dentry, false, &handle, err), path));
	return reader_on_handle(root, handle, path, out, err);
}

int incoming_delete(struct keel_tx *tx, const struct incoming_file *file, struct keel_error *err)
{
	const struct name name = name_of(file->number);
	const struct store_dentry dentry = { tx->incoming[file->dir].handle, name.text };

	return STORE(&tx->root, remove, dentry, KEEL_FILE, err);
}

/* The flush set keeps its files open. */
int incoming_release_space(struct keel_tx *tx, struct keel_error *err)
{
	return tx->has_workspace ? STORE(&tx->root, barrier, BARRIER_PREPARE, err) : KEEL_OK;
}

/* What incoming_place() adds to a batch, in place of the store's create(). */
struct placing {
	struct batch_maker maker;
	struct keel_tx *tx;
	const struct incoming_file *const *files;
};

/* A rename cannot change a file's domain, which is that of staged/ (DOMAIN-1). */
static int check_can_place(struct view *view, const struct dentry *dentry, struct keel_error *err)
{
	const struct store_domain *domain;

	TRY(quota_crypt_for_new_entry(view, dentry->parent, &domain, err));
	return quota_crypt_must_be_set(view->staging, domain) ? FAIL_PLAIN(err, KEEL_EXDEV)
							      : KEEL_OK;
}

/* INCOMING-1, INCOMING-2 */
static int place_file(struct keel_tx *tx, const struct incoming_file *file, struct store_item *item,
		      struct keel_error *err)
{
	const struct name name = name_of(file->number);
	const struct store_dentry from = { tx->incoming[file->dir].handle, name.text };
	struct tx_root *root = &tx->root;
	struct attrs attrs = spelled_out(root->store, item->attrs);

	item->inode = file->inode;
	TRY(STORE(root, rename, from, item->dentry, STORE_NOREPLACE, err));
	if (hash_attrs(tx, attrs) == file->attrs_hash)
		return KEEL_OK;
	if (!(attrs.mask & KEEL_ATTR_MTIME))
		attrs.mtime = root->rt->now(root->rt);
	attrs.mask |= KEEL_ATTR_MTIME;
	TRY(STORE(root, set_attrs, item->dentry, (struct identity){ .inode = file->inode }, &attrs,
		  item->flags & STORE_ITEM_LENIENT ? &item->lost : NULL, err));
	return STORE(root, flush_entry, item->dentry, err);
}

static int place_files(struct batch_maker *maker, struct store_item *items, size_t count,
		       size_t *done, struct keel_error *err)
{
	struct placing *placing = CONTAINER_OF(maker, struct placing, maker);

	for (*done = 0; *done < count; ++*done)
		TRY(place_file(placing->tx, *placing->files++, &items[*done], err));
	return KEEL_OK;
}

int incoming_place(struct keel_tx *tx, const struct keel_put *puts,
		   const struct incoming_file *const *files, size_t count, size_t *done,
		   struct keel_error *err)
{
	struct placing placing = { { check_can_place, place_files }, tx, files };

	return tx_put_with(tx, &placing.maker, puts, count, done, err);
}

int incoming_flush_dirs(struct keel_tx *tx, struct keel_error *err)
{
	for (size_t i = 0; i < INCOMING_DIRS; i++)
		if (tx->incoming[i].is_open)
			TRY(STORE(&tx->root, flush_dir, tx->incoming[i].handle, err));
	incoming_close_dirs(tx);
	return KEEL_OK;
}

void incoming_close_dirs(struct keel_tx *tx)
{
	for (size_t i = 0; i < INCOMING_DIRS; i++) {
		if (tx->incoming[i].is_open)
			STORE(&tx->root, close, tx->incoming[i].handle);
		tx->incoming[i].is_open = false;
	}
}
