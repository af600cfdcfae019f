/*
 * fakeroot.c - raw system calls that bypass libfakeroot's wrappers, and workarounds for the
 * wrappers that behave differently from the calls that they replace: mkdirat(), mknodat(),
 * fchownat() and chmod().
 */
#include "linux/sys/fakeroot.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/xattrs.h"
#include "linux/sys/fd.h"
#include "linux/sys/xattr.h"

/* Every libfakeroot exports this. The ids would not tell, since root runs fakeroot too. */
extern int fakeroot_isdisabled(void) __attribute__((weak, visibility("default")));

bool fakeroot_is_loaded(void)
{
	return fakeroot_isdisabled != NULL;
}

uid_t real_euid(void)
{
#ifdef SYS_geteuid32
	return (uid_t)syscall(SYS_geteuid32);
#else
	return (uid_t)syscall(SYS_geteuid);
#endif
}

int real_fstatat(int dir, const char *name, struct stat *out, int flags)
{
#if defined(SYS_newfstatat) && !defined(__mips__) /* whose struct is not libc's */
	if (fakeroot_is_loaded())
		return (int)syscall(SYS_newfstatat, dir, name, out, flags);
#endif
	return fstatat(dir, name, out, flags);
}

/* fakeroot stores a device as a regular file. Any other mismatch of types is a stale record. */
static bool is_plausible_type(mode_t real, mode_t shown)
{
	return (real & S_IFMT) == (shown & S_IFMT) ||
	       (S_ISREG(real) && !S_ISDIR(shown) && !S_ISLNK(shown));
}

int fakeroot_overlay_stat(int fd, struct statx *stat)
{
	struct stat shown;

	if (fstat(fd, &shown) < 0)
		return -1;
	stat->stx_uid = shown.st_uid;
	stat->stx_gid = shown.st_gid;
	if (is_plausible_type(stat->stx_mode, shown.st_mode)) {
		stat->stx_mode = (uint16_t)shown.st_mode;
		stat->stx_rdev_major = major(shown.st_rdev);
		stat->stx_rdev_minor = minor(shown.st_rdev);
	}
	return 0;
}

/* fakeroot hides real ACLs, so an inherited one would spread unseen to all that is staged. */
static int make_directory(int dir, const char *name, mode_t mode)
{
	CLEANUP(fd_drop) int fd = -1;

	if (mkdirat(dir, name, mode) < 0)
		return -1;
	fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	syscall(SYS_fremovexattr, fd, XATTR_ACL_DEFAULT);
	syscall(SYS_fremovexattr, fd, XATTR_ACL_ACCESS);
	return 0;
}

/* fakeroot's mknodat() would follow a symlink of that name, and truncate what it found. */
static int make_device(int dir, const char *name, mode_t mode, dev_t device)
{
	if (syscall(SYS_mknodat, dir, name, S_IFREG | S_IRUSR | S_IWUSR, 0) < 0)
		return -1;
	/* The umask may have kept fakeroot from opening it. */
	if (fchmodat(dir, name, S_IRUSR | S_IWUSR, 0) < 0)
		return -1;
	return mknodat(dir, name, mode, device);
}

int fakeroot_make_entry(int dir, const char *name, mode_t mode, dev_t device)
{
	/* fakeroot reads the umask by setting it. Two threads at once could leave it changed. */
	static pthread_mutex_t umask_lock = PTHREAD_MUTEX_INITIALIZER;
	int result;

	/* Anyone can make a real FIFO or socket. */
	if (S_ISFIFO(mode) || S_ISSOCK(mode))
		return (int)syscall(SYS_mknodat, dir, name, mode, 0);
	pthread_mutex_lock(&umask_lock);
	result = S_ISDIR(mode) ? make_directory(dir, name, mode & ALLPERMS)
			       : make_device(dir, name, mode, device);
	pthread_mutex_unlock(&umask_lock);
	return result;
}

/*
 * fakeroot's fchownat() drops AT_EMPTY_PATH. Its fchown() records the owner, and then tries the
 * real call, which fails on an O_PATH descriptor or an id that the user namespace lacks.
 */
int fakeroot_chown(int fd, uid_t uid, gid_t gid)
{
	struct stat shown;

	if (fchown(fd, uid, gid) == 0)
		return 0;
	syscall(SYS_fchownat, fd, "", uid, gid, AT_EMPTY_PATH); /* for a real root */
	if (fstat(fd, &shown) < 0)
		return -1;
	if ((uid == (uid_t)-1 || uid == shown.st_uid) && (gid == (gid_t)-1 || gid == shown.st_gid))
		return 0;
	errno = EPERM;
	return -1;
}

/* A file that fakeroot shows as setuid root would otherwise run as the user who unpacked it. */
int fakeroot_clear_real_set_id(int fd, mode_t mode)
{
	const mode_t real = (mode & ACCESSPERMS) | S_IRUSR | S_IWUSR;
	struct proc_path path;

	if (!(mode & (S_ISUID | S_ISGID)) || real_euid() == 0 || syscall(SYS_fchmod, fd, real) == 0)
		return 0;
	/* That call takes no O_PATH descriptor. */
	return (int)syscall(SYS_fchmodat, AT_FDCWD, proc_path(&path, fd, NULL), real);
}
