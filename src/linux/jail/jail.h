/*
 * jail.h - confines the helper before it reads the image. docs/security.md has the threat model.
 *
 * The jail needs no privilege and no namespace, and nothing in it can be undone.
 */
#ifndef LINUX_JAIL_JAIL_H
#define LINUX_JAIL_JAIL_H

#include "linux/image/helper_protocol.h"

/* Have the kernel kill this process when its client goes, whatever it is doing by then. */
MUST_CHECK int jail_die_with_client(struct keel_error *err);

/*
 * Adds to `*in_force` the enum keel_jail bit of each restriction that it applies. After a failure,
 * the process must exit.
 */
MUST_CHECK int jail_enter(const struct helper_grant *grant, uint32_t *in_force,
			  struct keel_error *err);

#endif
