/* credentials.h - who this process is to the kernel, and so what it may do to files. */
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

struct caller {
	uint32_t uid, gid, umask;
	struct id_set uids, gids; /* those that it may give to a file of its own */
	bool privileged, namespaced; /* as in struct store */
	bool makes_devices, sets_capabilities, keeps_setgid, administers;
};

/* `caller` starts as all zeros, and is to be freed whatever the result. */
MUST_CHECK int caller_init(struct caller *caller, struct keel_error *err);
void caller_free(struct caller *caller);

bool caller_may(const struct caller *caller, enum store_right right, uint32_t id);

#endif
