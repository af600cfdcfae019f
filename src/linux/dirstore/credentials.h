/*
 * credentials.h - this process's user, groups, umask and capabilities. They let the store predict
 * whether chown(), mknod() or setxattr() would be allowed, without trying it.
 */
#ifndef LINUX_DIRSTORE_CREDENTIALS_H
#define LINUX_DIRSTORE_CREDENTIALS_H

#include "base/error.h"
#include "base/vec.h"
#include "tx/store.h"

struct id_range {
	uint32_t first, count;
};

struct id_set {
	VEC(struct id_range) ranges;
};

struct credentials {
	uint32_t uid, gid, umask;
	struct id_set uids, gids; /* the IDs to which it may chown() a file of its own */
	bool privileged, namespaced; /* as in struct store */
	bool makes_devices, sets_capabilities, keeps_setgid, has_sys_admin;
};

/* `creds` starts as all zeros, and is to be freed whatever the result. */
MUST_CHECK int credentials_init(struct credentials *creds, struct keel_error *err);
void credentials_free(struct credentials *creds);

bool credentials_may(const struct credentials *creds, enum store_right right, uint32_t id);

#endif
