/*
 * internal.h - struct dirstore, and the functions that the directory store's files share. A
 * store_handle is a file descriptor.
 *
 * DIRSTORE-1  Every call acts on an open directory and one name in it, and follows no symlink.
 * DIRSTORE-2  A handle is on the root's mount and subvolume, which is checked once it is open.
 * DIRSTORE-3  Nothing but a regular file or a directory is ever opened for more than O_PATH.
 */
#ifndef LINUX_DIRSTORE_INTERNAL_H
#define LINUX_DIRSTORE_INTERNAL_H

#include <errno.h>
#include <pthread.h>

#include "linux/dirstore/crash_guarantee.h"
#include "linux/dirstore/credentials.h"
#include "linux/dirstore/flush.h"
#include "linux/dirstore/root_lock.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"
#include "linux/sys/xattr.h"
#include "tx/store.h"

struct dirstore {
	struct store store;
	struct store_ops ops;
	struct root_lock lock;
	struct credentials creds;
	struct host_fs fs;
	struct flush_set set;
	pthread_mutex_t listing; /* held while listing: all threads share a descriptor's offset */
	pthread_t opener;
	size_t threads; /* the most that parallel_for() may use */
	bool has_openat2, has_regular_open, has_proc;
};

static inline struct dirstore *dirstore_of(struct store *store)
{
	return CONTAINER_OF(store, struct dirstore, store);
}

/* A handle is a descriptor, with this bit if it is O_PATH: a directory that we may not read. */
#define HANDLE_OPATH ((store_handle)1 << 32)

static inline int handle_fd(store_handle handle)
{
	return (int)(handle & ~HANDLE_OPATH);
}

/* The status of a system call that has just returned `result`. */
static inline int check_call(int64_t result, struct keel_error *err)
{
	return result < 0 ? fail_errno(err, errno, NULL) : KEEL_OK;
}

#define FAIL_MOUNT(err) FAIL(err, KEEL_EXDEV, "is on another mount or subvolume than the root")

#define FAIL_WITHOUT_PROC(err, what, name)                                                        \
	FAIL(err, KEEL_ENOTSUP, "without /proc, %s%s cannot be changed safely in this directory", \
	     what, name)

/* One inode, held by a descriptor so that no rename can put another in its place. */
struct pin {
	int fd;
	bool is_opath; /* the descriptor is O_PATH */
	bool owned;
	struct store_dentry dentry; /* where pin_take() found it */
	struct keel_stat stat;
};

#define PIN_NONE ((struct pin){ .fd = -1 })

static inline struct xattr_target pin_xattr_target(const struct pin *pin)
{
	return (struct xattr_target){ pin->fd, pin->is_opath, handle_fd(pin->dentry.dir),
				      pin->dentry.name };
}

/* Whether the entry's kind allows opening it without O_PATH (DIRSTORE-3). */
static inline bool pin_can_open(const struct pin *pin)
{
	return pin->stat.kind == KEEL_FILE || pin->stat.kind == KEEL_DIRECTORY;
}

/* lookup.c */
bool openat2_works(int dir);
bool openat2_has_regular_flag(int dir);
/*
 * Fast path: open a regular file that we own with a single openat2(), whose flags enforce
 * DIRSTORE-1 to DIRSTORE-3. If this returns -1, fall back to pin_take() and pin_open(), which
 * either open the file or report why they cannot.
 */
int open_regular(const struct dirstore *ds, struct store_dentry dentry, int access);
MUST_CHECK int pin_take(struct dirstore *ds, struct store_dentry dentry, struct pin *pin,
			struct keel_error *err);
/* Open the file or directory that pin_take() found at `dentry`, with `access` such as O_RDWR. */
MUST_CHECK int pin_open(struct dirstore *ds, struct store_dentry dentry, int access,
			struct pin *pin, struct keel_error *err);
void pin_drop(struct pin *pin);
MUST_CHECK int pin_check_identity(struct dirstore *ds, const struct pin *pin, struct identity id,
				  struct keel_error *err);

/* attrs.c. `fresh` says that the entry has no xattrs to remove. pin->stat must be current. */
MUST_CHECK int pin_set_attrs(struct pin *pin, const struct attrs *attrs, bool fresh, uint32_t *lost,
			     struct keel_error *err);
/* pin_take(), and without /proc also pin_open() where that is possible. */
MUST_CHECK int pin_for_attrs(struct dirstore *ds, struct store_dentry dentry, struct pin *pin,
			     struct keel_error *err);

/* xattrs.c */
MUST_CHECK int pin_set_xattrs(const struct pin *pin, struct span set, bool fresh, uint32_t *lost,
			      struct keel_error *err);
MUST_CHECK int pin_remove_acls(const struct pin *pin, struct keel_error *err);
bool handle_has_default_acl(store_handle dir);

/* project_id.c */
bool projects_can_be_set(void);
/* Whether new entries of the directory inherit a project ID (FS_XFLAG_PROJINHERIT), and which. */
bool dir_get_project(store_handle dir, uint32_t *project);
/* Make new entries of `dir`, which we own, inherit `*project`, or no project if that is NULL. */
MUST_CHECK int dir_set_project(int dir, const uint32_t *project, struct keel_error *err);
/*
 * Retry a renameat2() that failed with EXDEV, giving the entry the project ID of its new directory
 * for the length of the call. Returns 0 or an errno.
 */
int rename_across_projects(struct dirstore *ds, struct store_dentry from, struct store_dentry to,
			   unsigned flags);

/* fscrypt.c: read a directory's encryption policy into `domain`, or set it from there. */
MUST_CHECK int dir_get_policy(const struct dirstore *ds, store_handle dir,
			      struct store_domain *domain, struct keel_error *err);
MUST_CHECK int dir_set_policy(int dir, const struct store_domain *domain, struct keel_error *err);

/* inherit.c: a temporary directory whose new entries inherit a domain. */
struct temp_parent {
	int parent, fd;
	char name[32];
};

#define TEMP_PARENT_NONE ((struct temp_parent){ .parent = -1, .fd = -1 })

/* `*out` starts as TEMP_PARENT_NONE, and is to be removed whatever the result. */
MUST_CHECK int temp_parent_make(const struct dirstore *ds, int parent,
				const struct store_domain *domain, struct temp_parent *out,
				struct keel_error *err);
void temp_parent_remove(struct temp_parent *dir);

/* absent_root.c: make `ds` an empty root that nothing can be written to. */
void dirstore_use_absent_root(struct dirstore *ds);

/* The operations of struct store_ops, by file. */

int dirstore_parallel_for(struct store *store, size_t count, store_parallel_fn *fn, void *context,
			  size_t *done, struct keel_error *err);

bool dirstore_get_birth(struct store *store, struct store_dentry dentry, struct keel_time *out);
int dirstore_open_dir(struct store *store, store_handle dir, const char *path, store_handle *out,
		      struct keel_stat *stat, struct keel_error *err);
int dirstore_stat(struct store *store, struct store_dentry dentry, struct keel_stat *out,
		  struct keel_error *err);
int dirstore_identify(struct store *store, struct store_dentry dentry, struct keel_stat *out,
		      struct keel_error *err);

int dirstore_open_file(struct store *store, struct store_dentry dentry, bool writable,
		       store_handle *out, struct keel_error *err);
int dirstore_list(struct store *store, store_handle dir, store_list_fn *visit, void *context,
		  struct keel_error *err);
int dirstore_readlink(struct store *store, struct store_dentry dentry,
		      char target[KEEL_TARGET_MAX + 1], struct keel_error *err);
int dirstore_read(struct store *store, store_handle file, uint64_t offset, void *data, size_t bytes,
		  size_t *got, struct keel_error *err);
int dirstore_next_data(struct store *store, store_handle file, uint64_t offset, uint64_t *start,
		       uint64_t *end, struct keel_error *err);

int dirstore_create(struct store *store, struct store_item *items, size_t count, size_t *done,
		    struct keel_error *err);
int dirstore_write(struct store *store, store_handle file, uint64_t offset, struct span data,
		   struct keel_error *err);
int dirstore_finish(struct store *store, struct store_item *item, uint64_t size_bytes,
		    struct keel_error *err);

int dirstore_set_attrs(struct store *store, struct store_dentry dentry, struct identity id,
		       const struct attrs *attrs, uint32_t *lost, struct keel_error *err);

int dirstore_get_xattrs(struct store *store, struct store_dentry dentry, struct buf *out,
			struct keel_error *err);
bool dirstore_may_set_xattr(struct store *store, uint32_t kind, const char *name);

int dirstore_get_domain(struct store *store, store_handle dir, struct store_domain *out,
			struct keel_error *err);
bool dirstore_get_project(struct store *store, struct store_dentry dentry,
			  const struct keel_stat *stat, struct store_project *out);
int dirstore_drop_project(struct store *store, store_handle dir, struct keel_error *err);

#endif
