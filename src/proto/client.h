/*
 * client.h - the client side of the filesystem protocol. It assumes that the server may be hostile.
 *
 * CLIENT-1  A reply is copied out of the window once, and no part of it reaches the caller
 *           unchecked. File data, on which no decision depends, may be lent: read in place, without
 *           a copy.
 * CLIENT-2  Every call that succeeds finishes at least one request, within the timeout.
 * CLIENT-3  A server that dies, stalls or breaks the protocol is stopped, and every call from then
 *           on fails with the same error, which names it.
 *
 * One thread at a time uses a client.
 */
#ifndef PROTO_CLIENT_H
#define PROTO_CLIENT_H

#include "proto/result.h"

#define FS_TIMEOUT_MS 30000
#define FS_NAME_BYTES 48

/* The window that carries `data_bytes` of file data in one call, lent or copied. */
#define FS_WINDOW_BYTES(data_bytes) (FS_CONTROL_BYTES + 2 * (size_t)(data_bytes))

/* A request, where its bytes come from and go to, and its result. */
struct fs_call {
	struct fs_request request; /* the client chooses its `data_offset` */
	const char *path; /* only for the audit log; may be NULL */

	const void *from; /* the data of a write, or of a new file */
	void *into; /* receives a read's data; if NULL, that is lent in `read.data` */
	/*
	 * If not NULL, the result is appended to it: a symlink's target, a set of xattrs, or items
	 * for fs_item_next().
	 */
	struct buf *out;
	struct fs_description *description;

	union {
		struct fs_entry entry;
		struct {
			uint64_t next; /* the cursor */
			bool more;
		} listing;
		struct {
			/*
			 * If lent, this points into the window, and is valid until a later
			 * fs_client_run() lends other data.
			 */
			const uint8_t *data;
			size_t bytes; /* short only at the end of the file */
		} read;
		struct {
			uint64_t start, end;
		} range;
		struct fs_usage usage;
		struct fs_growth growth;
		struct fs_mapping mapping; /* the caller checks that it has such a layer */
	};
};

enum fs_run {
	FS_RUN_ALL, /* in order, with as few calls as they fit in */
	FS_RUN_SOME, /* as many as the server does in one call */
	FS_RUN_GROUP, /* writes that fit in one call: all of them happen, or none */
};

struct fs_client {
	struct ipc_endpoint *endpoint;
	uint64_t timeout_ms;
	char name[FS_NAME_BYTES]; /* such as "the squashfs server" */
	struct keel_error fault; /* CLIENT-3; its code is KEEL_OK until the server fails */
	struct buf scratch;
	size_t lent_bytes; /* lent so far in the current fs_client_run() */
};

/* Borrows `endpoint`. */
void fs_client_init(struct fs_client *client, const struct heap *heap,
		    struct ipc_endpoint *endpoint, const char *name, uint64_t timeout_ms);
void fs_client_free(struct fs_client *client);

/* The most data in one request, and the most that one fs_client_run() can lend in total. */
size_t fs_client_data_bytes(const struct fs_client *client);

/*
 * Send the calls in order, and stop at the first that fails. `*done` counts the calls before that
 * one, even if they were in a group and so have been undone.
 */
MUST_CHECK int fs_client_run(struct fs_client *client, struct fs_call *calls, size_t count,
			     enum fs_run how, size_t *done, struct keel_error *err);

/*
 * For messages that the host defines outside the filesystem protocol. Send `message` with `body`,
 * and replace it with the reply. `*reply` reads the reply's body from a private copy, which is
 * valid until the next call.
 */
MUST_CHECK int fs_client_exchange(struct fs_client *client, struct ipc_message *message,
				  struct span body, struct cursor *reply, struct keel_error *err);

/* Stop a server that broke the protocol by sending `what` (CLIENT-3). Returns KEEL_ESERVER. */
int fs_client_reject(struct fs_client *client, const char *what, struct keel_error *err);

#endif
