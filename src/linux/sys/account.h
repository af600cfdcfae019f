/* account.h - finds the number of one of this machine's users or groups by its name. */
#ifndef LINUX_SYS_ACCOUNT_H
#define LINUX_SYS_ACCOUNT_H

#include "base/error.h"

/* KEEL_ENOENT if there is none. */
MUST_CHECK int account_find_id(bool is_user, const char *name, uint32_t *out,
			       struct keel_error *err);

#endif
