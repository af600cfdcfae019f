/*
 * channel.h - the helper's end of its connection to keel: it enters the jail, and then receives and
 * answers messages.
 */
#ifndef LINUX_JAIL_CHANNEL_H
#define LINUX_JAIL_CHANNEL_H

#include "base/runtime.h"
#include "linux/image/helper_protocol.h"
#include "proto/ipc.h"

struct channel {
	struct ipc_port port;
	struct runtime rt;
	struct helper_grant grant;
	struct buf request, reply; /* the bodies of the current message */
};

/* False, after a message that starts with `name`, if it was a person who ran this program. */
MUST_CHECK bool channel_check_started_by_keel(const char *name);

/*
 * Answer HELPER_START, and enter the jail. False if the client has gone or the jail could not be
 * set up; the image must then not be read.
 */
MUST_CHECK bool channel_enter(struct channel *channel);

/* Wait for a message, and copy its body. False when the client has gone. */
MUST_CHECK bool channel_receive(struct channel *channel, struct ipc_message *out,
				struct cursor *body);

/* Answer with `count` and what `reply` holds; or, if `rc` is a failure, with `err`. */
void channel_reply(struct channel *channel, uint64_t count, int rc, struct keel_error *err);

#endif
