/* dirstore.c - putting a directory store together, and its operations that are one call each. */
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
	MOST_THREADS = 4, /* the kernel's locks on a directory leave no work for more */
	TURNS_PER_THREAD = 32, /* fewer do not pay for starting it */
	DESCRIPTORS_PER_THREAD = 32,
	SHARE_OF_DESCRIPTORS = 8, /* for the flush set, and again for the engine's directories */
};

static void directory_close(struct store *store, store_handle handle)
{
	close(handle_fd(handle));
}

static int directory_link(struct store *store, struct store_dentry from, struct store_dentry to,
			  struct keel_error *err)
{
	return check_call(linkat(handle_fd(from.dir), from.name, handle_fd(to.dir), to.name, 0),
			  err);
}

static int directory_rename(struct store *store, struct store_dentry from, struct store_dentry to,
			    enum store_rename how, struct keel_error *err)
{
	unsigned flags = how == STORE_EXCHANGE ? RENAME_EXCHANGE : RENAME_NOREPLACE;

	if (renameat2(handle_fd(from.dir), from.name, handle_fd(to.dir), to.name, flags) == 0)
		return KEEL_OK;
	if (errno == EXDEV)
		errno = rename_across_projects(directory_of(store), from, to, flags);
	if (!errno)
		return KEEL_OK;
	/* A mounted file, where nothing had told us of its mount. */
	if (errno == EBUSY)
		return fail_errno(err, errno, "a mount point is in the way");
	/* That is how a filesystem turns down a flag. */
	return fail_errno(err, errno == EINVAL ? ENOTSUP : errno, NULL);
}

static int directory_remove(struct store *store, struct store_dentry dentry, uint32_t kind,
			    struct keel_error *err)
{
	int flags = kind == KEEL_DIRECTORY ? AT_REMOVEDIR : 0;

	return check_call(unlinkat(handle_fd(dentry.dir), dentry.name, flags), err);
}

static int directory_flush_entry(struct store *store, struct store_dentry dentry,
				 struct keel_error *err)
{
	struct directory *ds = directory_of(store);
	CLEANUP(pin_drop) struct pin pin = PIN_NONE;

	if (flush_set_covers_all(&ds->set))
		return KEEL_OK;
	if (!dentry.name && !(dentry.dir & HANDLE_BLIND))
		return flush_set_add(&ds->set, handle_fd(dentry.dir), err);

	TRY(pin_take(ds, dentry, &pin, err));
	if (pin_can_open(&pin) && pin_open(ds, dentry, O_RDONLY, &pin, NULL) == KEEL_OK)
		return flush_set_take(&ds->set, fd_take(&pin.fd), false, err);
	flush_set_add_all(&ds->set);
	return KEEL_OK;
}

static int directory_flush_dir(struct store *store, store_handle dir, struct keel_error *err)
{
	return directory_flush_entry(store, (struct store_dentry){ dir, NULL }, err);
}

static int directory_barrier(struct store *store, enum barrier_kind kind, struct keel_error *err)
{
	return flush_set_barrier(&directory_of(store)->set, err);
}

static void directory_forget(struct store *store)
{
	flush_set_forget(&directory_of(store)->set);
}

static bool directory_may(struct store *store, enum store_right right, uint32_t id)
{
	return caller_may(&directory_of(store)->caller, right, id);
}

static int directory_check_writable(struct store *store, struct store_dentry dentry,
				    struct keel_error *err)
{
	if (may_write_in(handle_fd(dentry.dir), dentry.name ? dentry.name : "."))
		return KEEL_OK;
	return fail_errno(err, errno, NULL);
}

/*
 * Landlock lets no entry move to where it would gain a right. It judges a link before Linux
 * finds that the link is to a directory, and refuses it for that.
 */
static int directory_check_sandbox(struct store *store, struct store_dentry sample, store_handle to,
				   struct keel_error *err)
{
	if (linkat(handle_fd(sample.dir), sample.name, handle_fd(to), PRIVATE_NAME, 0) == 0 ||
	    errno != EXDEV)
		return KEEL_OK;
	return FAIL(err, KEEL_EXDEV,
		    "this process's Landlock sandbox would not let a rollback move entries back "
		    "into it; allow moves (\"refer\"), and the same rights here as in the root");
}

static int directory_space(struct store *store, uint64_t *free_bytes, struct keel_error *err)
{
	struct statfs usage;

	TRY(check_call(fstatfs(directory_of(store)->claim.fd, &usage), err));
	/* The reserved blocks are root's to use. */
	*free_bytes = (real_euid() ? usage.f_bavail : usage.f_bfree) * (uint64_t)usage.f_frsize;
	if (!usage.f_blocks)
		*free_bytes = UINT64_MAX;
	return KEEL_OK;
}

/* A caller on another thread than the opener's has threads of its own, and a use for the cores. */
int directory_parallel_for(struct store *store, size_t count, store_parallel_fn *turn,
			   void *context, size_t *done, struct keel_error *err)
{
	const struct directory *ds = directory_of(store);
	size_t threads = pthread_equal(pthread_self(), ds->opener) ? ds->threads : 1;

	return parallel_for(count, MIN(threads, count / TURNS_PER_THREAD), turn, context, done,
			    err);
}

static void directory_release(struct store *store, bool committed)
{
	struct directory *ds = directory_of(store);

	flush_set_free(&ds->set);
	claim_release(&ds->claim, committed);
	caller_free(&ds->caller);
	pthread_mutex_destroy(&ds->listing);
	heap_free(HOST_HEAP, ds);
}

static const struct store_ops directory_ops = {
	.open_dir = directory_open_dir,
	.open_file = directory_open_file,
	.close = directory_close,
	.stat = directory_stat,
	.identify = directory_identify,
	.get_birth = directory_get_birth,
	.list = directory_list,
	.readlink = directory_readlink,
	.get_xattrs = directory_get_xattrs,
	.read = directory_read,
	.next_data = directory_next_data,
	.create = directory_create,
	.write = directory_write,
	.finish = directory_finish,
	.link = directory_link,
	.rename = directory_rename,
	.remove = directory_remove,
	.set_attrs = directory_set_attrs,
	.flush_dir = directory_flush_dir,
	.flush_entry = directory_flush_entry,
	.barrier = directory_barrier,
	.forget = directory_forget,
	.may = directory_may,
	.may_set_xattr = directory_may_set_xattr,
	.check_writable = directory_check_writable,
	.space = directory_space,
	.get_domain = directory_get_domain,
	.get_project = directory_get_project,
	.drop_project = directory_drop_project,
	.check_sandbox = directory_check_sandbox,
	.parallel_for = directory_parallel_for,
	.release = directory_release,
};

/* The first barrier makes durable the directories that were made to reach the root. */
static int flush_made(struct directory *ds, struct keel_error *err)
{
	bool any = false;

	for (size_t i = 0; i < ds->claim.holds.count; i++) {
		const struct hold *held = &ds->claim.holds.at[i];

		if (held->made[0])
			TRY(directory_flush_dir(
				&ds->store, held->fd | (held->is_opath ? HANDLE_BLIND : 0), err));
		any |= held->made[0] != 0;
	}
	return any ? directory_flush_dir(&ds->store, ds->store.root, err) : KEEL_OK;
}

/* Descriptors are given out from the lowest, so those above the root's are taken to be free. */
static size_t count_free_descriptors(const struct directory *ds)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return (size_t)MIN(limit.rlim_cur - MIN(limit.rlim_cur, (rlim_t)MAX(ds->claim.fd, 0)),
			   INT_MAX);
}

static int assemble(struct directory *ds, const struct keel_tx_options *options, uint32_t flags,
		    size_t share, struct keel_error *err)
{
	TRY(caller_init(&ds->caller, err));
	TRY(filesystem_describe(ds->claim.fd, ds->claim.mount, &ds->fs, err));
	if (flags & DIRECTORY_NO_SYNCFS && ds->fs.flush == FLUSH_EACH_OR_ALL)
		ds->fs.flush = FLUSH_EACH;
	ds->set.method = ds->fs.flush;
	ds->has_openat2 = !(flags & DIRECTORY_NO_OPENAT2) && openat2_works(ds->claim.fd);
	ds->has_regular_open =
		ds->has_openat2 && !fakeroot_is_loaded() && openat2_tells_files(ds->claim.fd);
	ds->has_proc = !(flags & DIRECTORY_NO_PROC) && proc_works();
	ds->ops = directory_ops;
	ds->store = (struct store){
		.ops = &ds->ops,
		.root = ds->claim.fd,
		.filesystem = ds->fs.name,
		.guarantee = ds->fs.guarantee,
		.assumed = ds->fs.assumed,
		.traits = host_traits(ds->claim.fd),
		.uid = ds->caller.uid,
		.gid = ds->caller.gid,
		.umask = ds->caller.umask,
		.cacheable_handles = (uint32_t)share,
		.privileged = ds->caller.privileged,
		.root_is_new = ds->claim.made_root || ds->claim.missing,
		.namespaced = ds->caller.namespaced,
		.is_overlayfs = ds->fs.layered,
		.sets_projects = projects_can_be_set(),
		.exchanges_freely = ds->fs.exchanges_freely,
		.fakeroot = fakeroot_is_loaded(),
	};
	/* The project of a lower directory is known once it is copied up, which is a write. */
	if (ds->fs.layered && options->flags & KEEL_TX_DRY_RUN)
		ds->ops.get_domain = NULL;
	ds->store.refusal = ds->claim.refusal;
	if (ds->claim.missing)
		directory_pretend(ds);
	return flush_made(ds, err);
}

int dirstore_open_with_mode(const char *path, const struct keel_tx_options *options, uint32_t flags,
			    uint32_t root_mode, struct store **out, struct keel_error *err)
{
	const struct keel_tx_options defaults = KEEL_TX_OPTIONS_INIT;
	struct directory *ds = HEAP_NEW(HOST_HEAP, struct directory);
	size_t descriptors, share;
	int rc;

	*out = NULL;
	options = options ? options : &defaults;
	if (!ds)
		return FAIL_MEMORY(err);
	rc = claim_take(&ds->claim, path, options, flags, root_mode, err);
	if (rc < 0) {
		heap_free(HOST_HEAP, ds);
		return rc;
	}
	pthread_mutex_init(&ds->listing, NULL);
	descriptors = count_free_descriptors(ds);
	share = descriptors / SHARE_OF_DESCRIPTORS + 1;
	flush_set_init(&ds->set, ds->claim.fd, share);
	ds->opener = pthread_self();
	ds->threads = MIN(thread_count_cores(MOST_THREADS), descriptors / DESCRIPTORS_PER_THREAD);
	if (options->jobs)
		ds->threads = MIN(ds->threads, options->jobs);
	ds->set.may_run_ahead = options->jobs != 1;

	rc = assemble(ds, options, flags, share, err);
	if (rc < 0)
		directory_release(&ds->store, false);
	else
		*out = &ds->store;
	return rc;
}
