/* account.h - finds the number of one of this machine's users or groups by its name. */
#ifndef LINUX_SYS_ACCOUNT_H
#define LINUX_SYS_ACCOUNT_H

#include "base/error.h"

struct account {
	uint32_t id;
	uint32_t login_gid; /* of a user */
};

static inline const char *account_kind(bool is_user)
{
	return is_user ? "user" : "group";
}

/* KEEL_ENOENT if there is none. */
MUST_CHECK int account_find(bool is_user, const char *name, struct account *out,
			    struct keel_error *err);

#endif
