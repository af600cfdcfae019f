/*
 * dirstore.c - opens a directory store: locks the root, reads the credentials and the filesystem's
 * properties, and fills in struct store_ops. Also holds the operations that are about one system
 * call each, such as renameat2(), linkat() and unlinkat().
 */
#include "linux/dirstore/dirstore.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/entry.h"
#include "linux/dirstore/internal.h"
#include "linux/sys/fakeroot.h"
#include "linux/sys/host_traits.h"
#include "linux/sys/parallel_for.h"
#include "linux/sys/thread.h"

enum {
	MAX_THREADS = 4, /* the kernel's locks on a directory leave no work for more */
	ITEMS_PER_THREAD = 32, /* fewer do not pay for starting it */
	DESCRIPTORS_PER_THREAD = 32,
	SHARE_OF_DESCRIPTORS = 8, /* for the flush set, and again for the engine's directories */
};

static void dirstore_close(struct store *store, store_handle handle)
{
	close(handle_fd(handle));
}

static int dirstore_link(struct store *store, struct store_dentry from, struct store_dentry to,
			 struct keel_error *err)
{
	return check_call(linkat(handle_fd(from.dir), from.name, handle_fd(to.dir), to.name, 0),
			  err);
}

static int dirstore_rename(struct store *store, struct store_dentry from, struct store_dentry to,
			   enum store_rename how, struct keel_error *err)
{
	unsigned flags = how == STORE_EXCHANGE ? RENAME_EXCHANGE : RENAME_NOREPLACE;

	if (renameat2(handle_fd(from.dir), from.name, handle_fd(to.dir), to.name, flags) == 0)
		return KEEL_OK;
	if (errno == EXDEV)
		errno = rename_across_projects(dirstore_of(store), from, to, flags);
	if (!errno)
		return KEEL_OK;
	/* A file is a mount point, and no mount ID was available to show that earlier. */
	if (errno == EBUSY)
		return fail_errno(err, errno, "a mount point is in the way");
	/* EINVAL is how a filesystem rejects a rename flag that it lacks. */
	return fail_errno(err, errno == EINVAL ? ENOTSUP : errno, NULL);
}

static int dirstore_remove(struct store *store, struct store_dentry dentry, uint32_t kind,
			   struct keel_error *err)
{
	int flags = kind == KEEL_DIRECTORY ? AT_REMOVEDIR : 0;

	return check_call(unlinkat(handle_fd(dentry.dir), dentry.name, flags), err);
}

static int dirstore_flush_entry(struct store *store, struct store_dentry dentry,
				struct keel_error *err)
{
	struct dirstore *ds = dirstore_of(store);
	CLEANUP(pin_drop) struct pin pin = PIN_NONE;

	if (flush_set_covers_all(&ds->set))
		return KEEL_OK;
	if (!dentry.name && !(dentry.dir & HANDLE_OPATH))
		return flush_set_add(&ds->set, handle_fd(dentry.dir), err);

	TRY(pin_take(ds, dentry, &pin, err));
	if (pin_can_open(&pin) && pin_open(ds, dentry, O_RDONLY, &pin, NULL) == KEEL_OK)
		return flush_set_take(&ds->set, fd_take(&pin.fd), false, err);
	flush_set_add_all(&ds->set);
	return KEEL_OK;
}

static int dirstore_flush_dir(struct store *store, store_handle dir, struct keel_error *err)
{
	return dirstore_flush_entry(store, (struct store_dentry){ dir, NULL }, err);
}

static int dirstore_barrier(struct store *store, enum barrier_kind kind, struct keel_error *err)
{
	return flush_set_barrier(&dirstore_of(store)->set, err);
}

static void dirstore_forget(struct store *store)
{
	flush_set_forget(&dirstore_of(store)->set);
}

static bool dirstore_may(struct store *store, enum store_right right, uint32_t id)
{
	return credentials_may(&dirstore_of(store)->creds, right, id);
}

static int dirstore_check_writable(struct store *store, struct store_dentry dentry,
				   struct keel_error *err)
{
	if (may_write_in(handle_fd(dentry.dir), dentry.name ? dentry.name : "."))
		return KEEL_OK;
	return fail_errno(err, errno, NULL);
}

/*
 * Landlock lets no entry move to where it would gain a right. It checks a link before Linux
 * refuses it for being a link to a directory, so this linkat() is a harmless probe.
 */
static int dirstore_check_sandbox(struct store *store, struct store_dentry sample, store_handle to,
				  struct keel_error *err)
{
	if (linkat(handle_fd(sample.dir), sample.name, handle_fd(to), PRIVATE_NAME, 0) == 0 ||
	    errno != EXDEV)
		return KEEL_OK;
	return FAIL(err, KEEL_EXDEV,
		    "this process's Landlock sandbox would not let a rollback move entries back "
		    "into it; allow moves (\"refer\"), and the same rights here as in the root");
}

static int dirstore_space(struct store *store, uint64_t *free_bytes, struct keel_error *err)
{
	struct statfs usage;

	TRY(check_call(fstatfs(dirstore_of(store)->lock.fd, &usage), err));
	/* The reserved blocks are root's to use. */
	*free_bytes = (real_euid() ? usage.f_bavail : usage.f_bfree) * (uint64_t)usage.f_frsize;
	if (!usage.f_blocks)
		*free_bytes = UINT64_MAX;
	return KEEL_OK;
}

/* A call from any thread but the opener's means that the caller already keeps the cores busy. */
int dirstore_parallel_for(struct store *store, size_t count, store_parallel_fn *fn, void *context,
			  size_t *done, struct keel_error *err)
{
	const struct dirstore *ds = dirstore_of(store);
	size_t threads = pthread_equal(pthread_self(), ds->opener) ? ds->threads : 1;

	return parallel_for(count, MIN(threads, count / ITEMS_PER_THREAD), fn, context, done, err);
}

static void dirstore_release(struct store *store, bool committed)
{
	struct dirstore *ds = dirstore_of(store);

	flush_set_free(&ds->set);
	root_lock_release(&ds->lock, committed);
	credentials_free(&ds->creds);
	pthread_mutex_destroy(&ds->listing);
	heap_free(HOST_HEAP, ds);
}

static const struct store_ops dirstore_ops = {
	.open_dir = dirstore_open_dir,
	.open_file = dirstore_open_file,
	.close = dirstore_close,
	.stat = dirstore_stat,
	.identify = dirstore_identify,
	.get_birth = dirstore_get_birth,
	.list = dirstore_list,
	.readlink = dirstore_readlink,
	.get_xattrs = dirstore_get_xattrs,
	.read = dirstore_read,
	.next_data = dirstore_next_data,
	.create = dirstore_create,
	.write = dirstore_write,
	.finish = dirstore_finish,
	.link = dirstore_link,
	.rename = dirstore_rename,
	.remove = dirstore_remove,
	.set_attrs = dirstore_set_attrs,
	.flush_dir = dirstore_flush_dir,
	.flush_entry = dirstore_flush_entry,
	.barrier = dirstore_barrier,
	.forget = dirstore_forget,
	.may = dirstore_may,
	.may_set_xattr = dirstore_may_set_xattr,
	.check_writable = dirstore_check_writable,
	.space = dirstore_space,
	.get_domain = dirstore_get_domain,
	.get_project = dirstore_get_project,
	.drop_project = dirstore_drop_project,
	.check_sandbox = dirstore_check_sandbox,
	.parallel_for = dirstore_parallel_for,
	.release = dirstore_release,
};

/* The first barrier makes durable the directories that were made to reach the root. */
static int flush_made(struct dirstore *ds, struct keel_error *err)
{
	bool any = false;

	for (size_t i = 0; i < ds->lock.dirs.count; i++) {
		const struct locked_dir *held = &ds->lock.dirs.at[i];

		if (held->made[0])
			TRY(dirstore_flush_dir(
				&ds->store, held->fd | (held->is_opath ? HANDLE_OPATH : 0), err));
		any |= held->made[0] != 0;
	}
	return any ? dirstore_flush_dir(&ds->store, ds->store.root, err) : KEEL_OK;
}

/* Descriptors are given out from the lowest, so those above the root's are taken to be free. */
static size_t count_free_descriptors(const struct dirstore *ds)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return (size_t)MIN(limit.rlim_cur - MIN(limit.rlim_cur, (rlim_t)MAX(ds->lock.fd, 0)),
			   INT_MAX);
}

static int init_store(struct dirstore *ds, const struct keel_tx_options *options, uint32_t flags,
		      size_t share, struct keel_error *err)
{
	TRY(credentials_init(&ds->creds, err));
	TRY(host_fs_describe(ds->lock.fd, ds->lock.mount, &ds->fs, err));
	if (flags & DIRSTORE_NO_SYNCFS && ds->fs.flush == FLUSH_EACH_OR_ALL)
		ds->fs.flush = FLUSH_EACH;
	ds->set.method = ds->fs.flush;
	ds->has_openat2 = !(flags & DIRSTORE_NO_OPENAT2) && openat2_works(ds->lock.fd);
	ds->has_regular_open =
		ds->has_openat2 && !fakeroot_is_loaded() && openat2_has_regular_flag(ds->lock.fd);
	ds->has_proc = !(flags & DIRSTORE_NO_PROC) && proc_works();
	ds->ops = dirstore_ops;
	ds->store = (struct store){
		.ops = &ds->ops,
		.root = ds->lock.fd,
		.filesystem = ds->fs.name,
		.guarantee = ds->fs.guarantee,
		.assumed = ds->fs.assumed,
		.traits = host_traits(ds->lock.fd),
		.uid = ds->creds.uid,
		.gid = ds->creds.gid,
		.umask = ds->creds.umask,
		.cacheable_handles = (uint32_t)share,
		.privileged = ds->creds.privileged,
		.root_is_new = ds->lock.made_root || ds->lock.missing,
		.namespaced = ds->creds.namespaced,
		.is_overlayfs = ds->fs.is_overlayfs,
		.sets_projects = projects_can_be_set(),
		.exchange_checks_one_project = ds->fs.exchange_checks_one_project,
		.fakeroot = fakeroot_is_loaded(),
	};
	/* The project of a lower directory is known once it is copied up, which is a write. */
	if (ds->fs.is_overlayfs && options->flags & KEEL_TX_DRY_RUN)
		ds->ops.get_domain = NULL;
	ds->store.refusal = ds->lock.refusal;
	if (ds->lock.missing)
		dirstore_use_absent_root(ds);
	return flush_made(ds, err);
}

int dirstore_open_with_mode(const char *path, const struct keel_tx_options *options, uint32_t flags,
			    uint32_t root_mode, struct store **out, struct keel_error *err)
{
	const struct keel_tx_options defaults = KEEL_TX_OPTIONS_INIT;
	struct dirstore *ds = HEAP_NEW(HOST_HEAP, struct dirstore);
	size_t descriptors, share;
	int rc;

	*out = NULL;
	options = options ? options : &defaults;
	if (!ds)
		return FAIL_MEMORY(err);
	rc = root_lock_acquire(&ds->lock, path, options, flags, root_mode, err);
	if (rc < 0) {
		heap_free(HOST_HEAP, ds);
		return rc;
	}
	pthread_mutex_init(&ds->listing, NULL);
	descriptors = count_free_descriptors(ds);
	share = descriptors / SHARE_OF_DESCRIPTORS + 1;
	flush_set_init(&ds->set, ds->lock.fd, share);
	ds->opener = pthread_self();
	ds->threads = MIN(thread_count_cores(MAX_THREADS), descriptors / DESCRIPTORS_PER_THREAD);
	if (options->jobs)
		ds->threads = MIN(ds->threads, options->jobs);
	ds->set.may_sync_early = options->jobs != 1;

	rc = init_store(ds, options, flags, share, err);
	if (rc < 0)
		dirstore_release(&ds->store, false);
	else
		*out = &ds->store;
	return rc;
}
