/* seccomp.h - the system calls that a jailed helper may make. Any other fails, or kills it. */
#ifndef LINUX_JAIL_SECCOMP_H
#define LINUX_JAIL_SECCOMP_H

#include "linux/image/helper_protocol.h"

/* Needs no_new_privs. */
MUST_CHECK int jail_load_seccomp(const struct helper_grant *grant, struct keel_error *err);

#endif
