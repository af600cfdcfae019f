/*
 * serve.h - the serve loop: it receives requests on an IPC port, runs them on a struct filesystem,
 * and replies. Every format's server uses it.
 *
 * SERVE-1  A message is copied out of the window once. Every request in it is decoded and checked
 *          before the first is performed.
 * SERVE-2  A request without the right that its operation needs never reaches the filesystem.
 * SERVE-3  A batch is answered, as far as it got, once it has run for SERVE_SLICE_MS or its reply
 *          is nearly full or cannot grow. So a client that hears nothing knows that one request is
 *          stuck.
 */
#ifndef SERVERS_SERVE_H
#define SERVERS_SERVE_H

#include "base/vec.h"
#include "proto/request.h"
#include "servers/filesystem.h"

#define SERVE_SLICE_MS 100

struct server {
	const struct runtime *rt;
	struct filesystem *fs; /* NULL once unmounted */
	struct ipc_window window;
	uint32_t rights; /* enum fs_right */

	struct buf message, reply;
	VEC(struct fs_request) requests;
	struct buf listed, target, xattrs; /* scratch for one request */
};

/* Takes ownership of `fs`. If it has no writing operations, FS_RIGHT_WRITE is dropped. */
void server_init(struct server *server, const struct runtime *rt, struct filesystem *fs,
		 struct ipc_window window, uint32_t rights);

/* Replace `message` with its reply. */
void server_answer(struct server *server, struct ipc_message *message);

/* Unmounts the filesystem, if the client has not. */
void server_free(struct server *server);

/*
 * server_init(), then server_answer() for each message on `port` until the client unmounts or hangs
 * up, then server_free().
 */
void serve(const struct runtime *rt, struct filesystem *fs, struct ipc_port *port, uint32_t rights);

#endif
