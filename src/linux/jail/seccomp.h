/* seccomp.h - restricts the system calls of the helper to those that its grant needs. */
#ifndef LINUX_JAIL_SECCOMP_H
#define LINUX_JAIL_SECCOMP_H

#include "linux/image/helper_protocol.h"

/* Needs no_new_privs. */
MUST_CHECK int jail_load_seccomp(const struct helper_grant *grant, struct keel_error *err);

#endif
