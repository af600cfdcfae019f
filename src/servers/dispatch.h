/* dispatch.h - runs one decoded request on the filesystem, for the serve loop. */
#ifndef SERVERS_DISPATCH_H
#define SERVERS_DISPATCH_H

#include "base/xattrs.h"
#include "servers/serve.h"

/* A reply shorter than this still has room for the largest item, and for an error. */
#define REPLY_FULL_BYTES (FS_CONTROL_BYTES - XATTRS_MAX_BYTES - (16 << 10))

/* Append the result of a request that is valid and permitted to the server's reply. */
MUST_CHECK int server_dispatch(struct server *server, const struct fs_request *request,
			       struct keel_error *err);

#endif
