/*
 * fakeroot.h - support for running under fakeroot(1), which replaces libc's file functions through
 * LD_PRELOAD.
 *
 * fakeroot keeps pretended owners, modes, devices and xattrs in a daemon, and reports every other
 * file as owned by root. The kernel still sees the real user. keel needs both answers:
 *
 * FAKEROOT-1  Attributes that keel reads or sets go through libc, and are those that fakeroot
 *             shows.
 * FAKEROOT-2  What keel may do to an entry, and whether it trusts one, follows the real owner.
 */
#ifndef LINUX_SYS_FAKEROOT_H
#define LINUX_SYS_FAKEROOT_H

#include <sys/stat.h>

#include "base/compiler.h"

/* Makes no system call. */
bool fakeroot_is_loaded(void);

/* FAKEROOT-2: geteuid(), as the kernel answers it. */
uid_t real_euid(void);

/* FAKEROOT-2: fstatat(), as the kernel answers it. */
int real_fstatat(int dir, const char *name, struct stat *out, int flags);

/* FAKEROOT-1: replace the owner, mode and device in `stat` with fakeroot's. -1 sets errno. */
int fakeroot_overlay_stat(int fd, struct statx *stat);

/* mkdirat() or mknodat(), by the type in `mode`. Fails if the name exists. -1 sets errno. */
int fakeroot_make_entry(int dir, const char *name, mode_t mode, dev_t device);

/* fchown(), for an O_PATH descriptor too. -1 sets errno. */
int fakeroot_chown(int fd, uid_t uid, gid_t gid);

/* After a chmod() to `mode`, clear the set-id bits that fakeroot has really set. -1 sets errno. */
int fakeroot_clear_real_set_id(int fd, mode_t mode);

#endif
