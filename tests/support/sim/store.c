/*
 * store.c - the simulator's struct store_ops. Each op_ function wraps the function above it in
 * CALL(), which counts the call and injects any fault that is due.
 */
#include "base/xattrs.h"
#include "support/sim/internal.h"

static int open_dir(struct sim *sim, store_handle from, struct span path, store_handle *out,
		    struct keel_stat *stat)
{
	struct span name;
	uint32_t dir;

	TRY(handle_get(sim, from, KEEL_DIRECTORY, &dir));
	while (path_next(&path, &name)) {
		TRY(inode_access(sim, dir, MAY_SEARCH));
		dir = entry_find(sim, dir, name).value;
		if (!dir)
			return KEEL_ENOENT;
		if (!sim_is_dir(sim, dir))
			return sim_inode(sim, dir)->kind == KEEL_SYMLINK ? KEEL_ELOOP
									 : KEEL_ENOTDIR;
		if (sim_inode(sim, dir)->flags & KEEL_STAT_MOUNT)
			return KEEL_EXDEV;
	}
	TRY(inode_access(sim, dir, MAY_READ));
	inode_describe(sim, dir, stat);
	return handle_open(sim, dir, false, out);
}

static int op_open_dir(struct store *store, store_handle dir, const char *path, store_handle *out,
		       struct keel_stat *stat, struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_READS, err, open_dir(sim, dir, span_str(path), out, stat));
}

static int open_file(struct sim *sim, struct store_dentry dentry, bool writable, store_handle *out)
{
	uint32_t inode;

	TRY(dentry_inode(sim, dentry, &inode));
	if (sim_inode(sim, inode)->kind != KEEL_FILE)
		return KEEL_EFILETYPE;
	TRY(inode_access(sim, inode, writable ? MAY_READ | MAY_WRITE : MAY_READ));
	return handle_open(sim, inode, writable, out);
}

static int op_open_file(struct store *store, struct store_dentry dentry, bool writable,
			store_handle *out, struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_READS, err, open_file(sim, dentry, writable, out));
}

static void op_close(struct store *store, store_handle handle)
{
	struct sim *sim = sim_of(store);
	uint32_t inode;

	if (handle == store->root) {
		sim_misuse(sim, "the root was closed");
	} else if (handle_get(sim, handle, 0, &inode) == KEEL_OK) {
		sim->handles[handle].inode = 0;
		sim->open_handles--;
	}
}

static int describe(struct sim *sim, struct store_dentry dentry, struct keel_stat *out)
{
	uint32_t inode;

	TRY(dentry.name ? dentry_inode(sim, dentry, &inode)
			: handle_get(sim, dentry.dir, 0, &inode));
	inode_describe(sim, inode, out);
	return KEEL_OK;
}

static int op_identify(struct store *store, struct store_dentry dentry, struct keel_stat *out,
		       struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_READS, err, describe(sim, dentry, out));
}

static int op_stat(struct store *store, struct store_dentry dentry, struct keel_stat *out,
		   struct keel_error *err)
{
	TRY(op_identify(store, dentry, out, err));
	out->generation = 0;
	return KEEL_OK;
}

/* The kind of one inode in four is withheld. */
static int op_list(struct store *store, store_handle handle, store_list_fn *visit, void *context,
		   struct keel_error *err)
{
	struct sim *sim = sim_of(store);
	uint32_t dir = 0;

	TRY(CALL(sim, CALL_READS, err, handle_get(sim, handle, KEEL_DIRECTORY, &dir)));
	FOR_SLOTS(slot, &sim->disk, sim_inode(sim, dir)->entries) {
		uint32_t inode = slot->values[NOW];

		if (inode)
			TRY(visit(context, disk_text(&sim->disk, slot->name),
				  inode % 4 ? sim_inode(sim, inode)->kind : 0));
	}
	return KEEL_OK;
}

static struct span contents(const struct sim *sim, uint32_t inode)
{
	return disk_bytes(&sim->disk, disk_field(&sim->disk, inode, DATA));
}

static int read_link(struct sim *sim, struct store_dentry dentry, char *target)
{
	uint32_t inode;

	TRY(dentry_inode(sim, dentry, &inode));
	if (sim_inode(sim, inode)->kind != KEEL_SYMLINK)
		return KEEL_EINVAL;
	mem_copy(target, contents(sim, inode).ptr, contents(sim, inode).len + 1);
	return KEEL_OK;
}

static int op_readlink(struct store *store, struct store_dentry dentry,
		       char target[KEEL_TARGET_MAX + 1], struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_READS, err, read_link(sim, dentry, target));
}

static int get_xattrs(struct sim *sim, struct store_dentry dentry, struct buf *out)
{
	uint32_t inode;

	TRY(dentry_inode(sim, dentry, &inode));
	FOR_SLOTS(slot, &sim->disk, sim_inode(sim, inode)->xattrs)
		if (slot->values[NOW] &&
		    span_starts_with(disk_bytes(&sim->disk, slot->name), "user."))
			TRY(inode_access(sim, inode, MAY_READ));
	sim_xattrs(sim, inode, out);
	return out->failed ? KEEL_ENOMEM : KEEL_OK;
}

static int op_get_xattrs(struct store *store, struct store_dentry dentry, struct buf *out,
			 struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_READS, err, get_xattrs(sim, dentry, out));
}

static int op_next_data(struct store *store, store_handle file, uint64_t offset, uint64_t *start,
			uint64_t *end, struct keel_error *err)
{
	struct sim *sim = sim_of(store);
	uint32_t inode = 0;

	TRY(CALL(sim, CALL_READS, err, handle_get(sim, file, KEEL_FILE, &inode)));
	*end = contents(sim, inode).len;
	*start = MIN(offset, *end);
	return KEEL_OK;
}

static int op_read(struct store *store, store_handle file, uint64_t offset, void *data,
		   size_t bytes, size_t *got, struct keel_error *err)
{
	struct sim *sim = sim_of(store);
	uint64_t start, end;

	TRY(op_next_data(store, file, offset, &start, &end, err));
	*got = MIN(bytes, (size_t)(end - start));
	mem_copy(data, contents(sim, sim->handles[file].inode).ptr + start, *got);
	return KEEL_OK;
}

static int create(struct sim *sim, struct store_item *item)
{
	struct write at;

	TRY(dentry_find(sim, item->dentry, &at));
	return entry_create(sim, at, item);
}

/* Each item counts as a call. */
static int op_create(struct store *store, struct store_item *items, size_t count, size_t *done,
		     struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	for (*done = 0; *done < count; ++*done)
		TRY(CALL(sim, CALL_GROWS, err, create(sim, &items[*done])));
	return KEEL_OK;
}

static int write_at(struct sim *sim, store_handle file, uint64_t offset, struct span data)
{
	uint32_t inode;

	TRY(handle_get(sim, file, KEEL_FILE, &inode));
	return sim->handles[file].writable ? file_write(sim, inode, offset, data) : KEEL_EBADF;
}

static int op_write(struct store *store, store_handle file, uint64_t offset, struct span data,
		    struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_GROWS, err, write_at(sim, file, offset, data));
}

static int finish(struct sim *sim, struct store_item *item, uint64_t size_bytes)
{
	uint32_t inode;

	TRY(handle_get(sim, item->file, KEEL_FILE, &inode));
	return file_finish(sim, inode, item, size_bytes);
}

static int op_finish(struct store *store, struct store_item *item, uint64_t size_bytes,
		     struct keel_error *err)
{
	struct sim *sim = sim_of(store);
	int rc = CALL(sim, CALL_GROWS, err, finish(sim, item, size_bytes));

	op_close(store, item->file);
	return rc;
}

static int link_dentries(struct sim *sim, struct store_dentry from, struct store_dentry to)
{
	struct write source, target;

	TRY(dentry_find(sim, from, &source));
	TRY(dentry_find(sim, to, &target));
	return entry_link(sim, source, target);
}

static int op_link(struct store *store, struct store_dentry from, struct store_dentry to,
		   struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_GROWS, err, link_dentries(sim, from, to));
}

static int rename_dentries(struct sim *sim, struct store_dentry from, struct store_dentry to,
			   enum store_rename how)
{
	struct write source, target;

	TRY(dentry_find(sim, from, &source));
	TRY(dentry_find(sim, to, &target));
	return entry_rename(sim, source, target, how);
}

static int op_rename(struct store *store, struct store_dentry from, struct store_dentry to,
		     enum store_rename how, struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_WRITES, err, rename_dentries(sim, from, to, how));
}

static int remove_dentry(struct sim *sim, struct store_dentry dentry, uint32_t kind)
{
	struct write at;

	TRY(dentry_find(sim, dentry, &at));
	return entry_remove(sim, at, kind);
}

static int op_remove(struct store *store, struct store_dentry dentry, uint32_t kind,
		     struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_WRITES, err, remove_dentry(sim, dentry, kind));
}

static int set_attrs(struct sim *sim, struct store_dentry dentry, struct identity id,
		     const struct attrs *attrs, uint32_t *lost)
{
	struct keel_stat stat;

	TRY(describe(sim, dentry, &stat));
	if (!identity_equal(identity_of(&stat), id))
		return KEEL_ECONFLICT;
	return inode_set_attrs(sim, (uint32_t)stat.inode, attrs, lost);
}

static int op_set_attrs(struct store *store, struct store_dentry dentry, struct identity id,
			const struct attrs *attrs, uint32_t *lost, struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_WRITES, err, set_attrs(sim, dentry, id, attrs, lost));
}

static int queue(struct sim *sim, struct store_dentry dentry, bool entries)
{
	uint32_t inode;

	TRY(dentry_inode(sim, dentry, &inode));
	disk_queue(&sim->disk, inode, entries);
	return KEEL_OK;
}

static int op_flush_dir(struct store *store, store_handle dir, struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_WRITES, err, queue(sim, (struct store_dentry){ dir, NULL }, true));
}

static int op_flush_entry(struct store *store, struct store_dentry dentry, struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_WRITES, err, queue(sim, dentry, false));
}

/* The members go one by one, in an order of the seed's. A barrier that fails late stops midway. */
static int barrier(struct sim *sim, enum barrier_kind kind)
{
	bool failing = call_is_failing(sim, CALL_WRITES);
	uint64_t order = sim->random + sim->disk.clock;

	if (sim->config.defect == SIM_LACKS_DIR_FLUSH)
		return KEEL_ENOTSUP;
	while (!(sim->dropped_barriers >> kind & 1) && !(failing && !sim_below(&order, 3)) &&
	       disk_flush_one(&sim->disk, sim_random(&order)))
		sim_notify(sim, (struct sim_event){ .type = SIM_FLUSH, .barrier = kind });
	disk_retire(&sim->disk);
	if (sim->disk.has_garbage)
		sim_collect(sim);
	if (!failing)
		sim_notify(sim, (struct sim_event){ .type = SIM_BARRIER, .barrier = kind });
	return KEEL_OK;
}

static void op_forget(struct store *store)
{
	disk_forget(&sim_of(store)->disk);
}

static int op_barrier(struct store *store, enum barrier_kind kind, struct keel_error *err)
{
	struct sim *sim = sim_of(store);
	int rc = CALL(sim, CALL_WRITES, err, barrier(sim, kind));

	if (rc < 0) {
		sim->failed_barriers |= 1U << kind;
		op_forget(store);
	}
	return rc;
}

static bool op_may(struct store *store, enum store_right right, uint32_t id)
{
	return caller_has_right(sim_of(store), right, id);
}

static bool op_may_set_xattr(struct store *store, uint32_t kind, const char *name)
{
	return caller_may_set_xattr(sim_of(store), kind, name);
}

static int check_writable(struct sim *sim, struct store_dentry dentry)
{
	uint32_t inode;

	TRY(dentry_inode(sim, dentry, &inode));
	return inode_access(sim, inode, MAY_WRITE | MAY_SEARCH);
}

static int op_check_writable(struct store *store, struct store_dentry dentry,
			     struct keel_error *err)
{
	struct sim *sim = sim_of(store);

	return CALL(sim, CALL_READS, err, check_writable(sim, dentry));
}

static int op_space(struct store *store, uint64_t *free_bytes, struct keel_error *err)
{
	*free_bytes = UINT64_MAX;
	return KEEL_OK;
}

/*
 * The worst that threads could do: run from the last index to the first, and go on past every
 * failure.
 */
static int op_parallel_for(struct store *store, size_t count, store_parallel_fn *fn, void *context,
			   size_t *done, struct keel_error *err)
{
	int lowest = KEEL_OK;

	*done = count;
	for (size_t i = count; i-- > 0;) {
		struct keel_error fault;
		int rc = fn(context, i, err ? &fault : NULL);

		if (rc >= 0)
			continue;
		lowest = rc;
		*done = i;
		if (err)
			*err = fault;
	}
	return lowest;
}

static void op_release(struct store *store, bool committed)
{
	op_forget(store);
}

const struct store_ops sim_ops = {
	.open_dir = op_open_dir,
	.open_file = op_open_file,
	.close = op_close,
	.stat = op_stat,
	.identify = op_identify,
	.list = op_list,
	.readlink = op_readlink,
	.get_xattrs = op_get_xattrs,
	.read = op_read,
	.next_data = op_next_data,
	.create = op_create,
	.write = op_write,
	.finish = op_finish,
	.link = op_link,
	.rename = op_rename,
	.remove = op_remove,
	.set_attrs = op_set_attrs,
	.flush_dir = op_flush_dir,
	.flush_entry = op_flush_entry,
	.barrier = op_barrier,
	.forget = op_forget,
	.may = op_may,
	.may_set_xattr = op_may_set_xattr,
	.check_writable = op_check_writable,
	.space = op_space,
	.parallel_for = op_parallel_for,
	.release = op_release,
};
