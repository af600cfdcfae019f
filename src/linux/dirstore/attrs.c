/*
 * attrs.c - sets a pinned inode's owner, xattrs, mode and mtime, in that order, with fchownat(),
 * fchmod() and futimens() or their equivalents for an O_PATH descriptor.
 *
 * An owner or mode that is already right is not set again. That matters beyond speed: even a
 * chown() to the same owner clears set-id bits and capabilities.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/entry.h"
#include "linux/dirstore/internal.h"
#include "linux/sys/fakeroot.h"

/* Linux 6.6, and so newer than most headers. Calls since 424 have one order on all machines. */
#define SYS_FCHMODAT2 (SYS_openat2 + 15)

#define MODE_OWNER_READ_WRITE ((uint32_t)(MODE_OWNER_READ | MODE_OWNER_WRITE))
#define MODE_UNKNOWN UINT32_MAX

/* Without /proc, and before Linux 6.6, only a call that would follow a symlink is left. */
static int set_mode_opath(const struct pin *pin, uint32_t mode, struct keel_error *err)
{
	const struct xattr_target target = pin_xattr_target(pin);
	struct proc_path path;
	long result = chmod(proc_path(&path, pin->fd, NULL), mode);

	if (result < 0 && errno == ENOENT) {
		result = syscall(SYS_FCHMODAT2, pin->fd, "", mode, AT_EMPTY_PATH);
		if (result < 0 && errno_may_be_filtered(errno)) {
			if (!xattr_target_name_is_safe(&target))
				return FAIL_WITHOUT_PROC(err, "its mode", "");
			result = fchmodat(target.dir, target.name ? target.name : ".", mode, 0);
		} else if (result == 0 && fakeroot_is_loaded()) {
			/* For fakeroot to record it. Linux then rejects the descriptor. */
			fchmod(pin->fd, mode);
		}
	}
	return result < 0 ? fail_errno(err, errno, "cannot set its mode") : KEEL_OK;
}

static int set_mode(struct pin *pin, uint32_t mode, struct keel_error *err)
{
	if (pin->stat.mode == mode)
		return KEEL_OK;
	if (pin->is_opath)
		TRY(set_mode_opath(pin, mode, err));
	else if (fchmod(pin->fd, mode) < 0)
		return fail_errno(err, errno, "cannot set its mode");
	if (fakeroot_is_loaded() && pin->stat.kind == KEEL_FILE &&
	    fakeroot_clear_real_set_id(pin->fd, mode) < 0)
		return fail_errno(err, errno, "cannot set its mode");
	pin->stat.mode = mode;
	return KEEL_OK;
}

static int set_time(const struct pin *pin, struct keel_time mtime, struct keel_error *err)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { mtime.sec, mtime.nsec } };
	struct proc_path path;
	int result = pin->is_opath ? utimensat(pin->fd, "", times, AT_EMPTY_PATH)
				   : futimens(pin->fd, times);

	/* AT_EMPTY_PATH came to this call with Linux 5.8. */
	if (result < 0 && errno == EINVAL && pin->is_opath)
		result = utimensat(AT_FDCWD, proc_path(&path, pin->fd, NULL), times, 0);
	/* A rollback restores what the commit may have been refused, and so never changed. */
	if (result < 0 && errno == EPERM && time_equal(pin->stat.mtime, mtime))
		return KEEL_OK;
	return result < 0 ? fail_errno(err, errno, "cannot set its time") : KEEL_OK;
}

static int change_owner(const struct pin *pin, uid_t uid, gid_t gid)
{
	return fakeroot_is_loaded() ? fakeroot_chown(pin->fd, uid, gid)
				    : fchownat(pin->fd, "", uid, gid, AT_EMPTY_PATH);
}

/*
 * chown()'s argument for an id: -1 to leave it. Under `fakeroot -u`, a file's real ids turn to 0
 * at its first change, unless they are stated.
 */
static uint32_t id_argument(uint32_t wanted, uint32_t present)
{
	return wanted == present && !(present && fakeroot_is_loaded()) ? UINT32_MAX : wanted;
}

static int set_owner(struct pin *pin, const struct attrs *attrs, uint32_t *lost,
		     struct keel_error *err)
{
	uint32_t uid = attrs->mask & KEEL_ATTR_UID ? attrs->uid : pin->stat.uid;
	uint32_t gid = attrs->mask & KEEL_ATTR_GID ? attrs->gid : pin->stat.gid;
	struct stat now;

	uid = id_argument(uid, pin->stat.uid);
	gid = id_argument(gid, pin->stat.gid);
	if (uid == UINT32_MAX && gid == UINT32_MAX)
		return KEEL_OK;
	if (change_owner(pin, uid, gid) < 0) {
		/* EINVAL is an ID that this user namespace does not map. */
		if (!lost || (errno != EPERM && errno != EINVAL && errno != ENOTSUP))
			return fail_errno(err, errno, "cannot set its owner");
		*lost |= STORE_LOST_OWNER;
	} else if (pin->stat.mode & MODE_SET_ID) {
		TRY(check_call(fstat(pin->fd, &now), err));
		pin->stat.mode = now.st_mode & MODE_ALL;
	}
	return KEEL_OK;
}

/* Outside the entry's group, chmod() drops the bit and says nothing. */
static int check_setgid_kept(const struct pin *pin, uint32_t *lost, struct keel_error *err)
{
	struct stat now;

	TRY(check_call(fstat(pin->fd, &now), err));
	if (now.st_mode & S_ISGID)
		return KEEL_OK;
	if (!lost)
		return FAIL(
			err, KEEL_EPERM,
			"cannot have both this mode or ACL and the setgid bit, as we are not in "
			"its group");
	*lost |= STORE_LOST_OWNER;
	return KEEL_OK;
}

int pin_set_attrs(struct pin *pin, const struct attrs *attrs, bool fresh, uint32_t *lost,
		  struct keel_error *err)
{
	bool has_mode = pin->stat.kind != KEEL_SYMLINK;
	bool sets_mode = attrs->mask & KEEL_ATTR_MODE;
	uint32_t mode;

	TRY(set_owner(pin, attrs, lost, err));
	mode = sets_mode ? attrs->mode : pin->stat.mode;
	if (lost && *lost & STORE_LOST_OWNER && pin->stat.kind != KEEL_DIRECTORY) {
		mode &= ~(uint32_t)MODE_SET_ID;
		sets_mode = true;
	}

	if (attrs->mask & KEEL_ATTR_XATTRS) {
		/* Even its owner needs permission to read and write the user.* xattrs. */
		if (pin_can_open(pin) && ~pin->stat.mode & MODE_OWNER_READ_WRITE) {
			TRY(set_mode(pin, pin->stat.mode | MODE_OWNER_READ_WRITE, err));
			sets_mode = true;
		}
		TRY(pin_set_xattrs(pin, attrs->xattrs, fresh, lost, err));
		if (attrs->xattrs.len)
			pin->stat.mode = MODE_UNKNOWN; /* setting an ACL changes the mode */
	}
	if (has_mode && sets_mode)
		TRY(set_mode(pin, mode, err));
	if (has_mode && sets_mode && mode & MODE_SETGID)
		TRY(check_setgid_kept(pin, lost, err));
	return attrs->mask & KEEL_ATTR_MTIME ? set_time(pin, attrs->mtime, err) : KEEL_OK;
}

int pin_for_attrs(struct dirstore *ds, struct store_dentry dentry, struct pin *pin,
		  struct keel_error *err)
{
	int rc = pin_take(ds, dentry, pin, err);

	if (rc < 0 || ds->has_proc || !pin->is_opath || !pin_can_open(pin))
		return rc;
	rc = pin_open(ds, dentry, O_RDONLY, pin, err);
	return rc == KEEL_EACCES ? KEEL_OK : rc;
}

int dirstore_set_attrs(struct store *store, struct store_dentry dentry, struct identity id,
		       const struct attrs *attrs, uint32_t *lost, struct keel_error *err)
{
	struct dirstore *ds = dirstore_of(store);
	CLEANUP(pin_drop) struct pin pin = PIN_NONE;

	TRY(pin_for_attrs(ds, dentry, &pin, err));
	TRY(pin_check_identity(ds, &pin, id, err));
	return pin_set_attrs(&pin, attrs, false, lost, err);
}
