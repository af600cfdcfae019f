/*
 * umount_status.c - both ends of the SOCK_SEQPACKET socket on which the mount daemon tells `keel
 * umount` whether the save and the flush succeeded. The client finds its name in /proc/net/unix.
 */
#include "cli/mount/umount_status.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/proc_lines.h"
#include "linux/sys/runtime.h"
#include "linux/sys/thread.h"

#define PREFIX "keel-mount/" KEEL_VERSION "/%ju/"
#define SAVES_LAYER "/layer"

enum { SOCKET_TYPE = SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, NAME_BYTES = 96 };

int mount_device_number(const char *point, dev_t *out, struct keel_error *err)
{
	struct statx status;

	if (statx(AT_FDCWD, point, AT_STATX_DONT_SYNC, 0, &status) < 0)
		return fail_errno(err, errno, NULL);
	if (status.stx_attributes_mask & ~status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return FAIL(err, KEEL_EREFUSED, "is not a mount point");
	*out = makedev(status.stx_dev_major, status.stx_dev_minor);
	return KEEL_OK;
}

static socklen_t address_of(const char *name, struct sockaddr_un *out)
{
	*out = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 +
			   text_format(out->sun_path + 1, NAME_BYTES, "%s", name));
}

static bool is_trusted(int peer, uid_t owner)
{
	struct ucred who;
	socklen_t len = sizeof(who);

	return getsockopt(peer, SOL_SOCKET, SO_PEERCRED, &who, &len) == 0 &&
	       (who.uid == 0 || who.uid == owner);
}

static void send_message(int peer, const void *message, size_t bytes)
{
	send(peer, message, bytes, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Accept the next connection from root or the mount's owner. Returns -1 if there is none. */
static int accept_trusted(const struct umount_status_server *server)
{
	int peer;

	while ((peer = accept4(server->sockets.at[0].fd, NULL, NULL, SOCK_CLOEXEC)) >= 0 &&
	       !is_trusted(peer, geteuid()))
		close(peer);
	return peer;
}

static void save_for_peer(struct umount_status_server *server, int peer)
{
	struct keel_error result = { 0 };

	result.code = VEC_PUSH(HOST_HEAP, &server->sockets, (struct pollfd){ .fd = peer })
			      ? save_prepare(server->save, server->device, &result)
			      : FAIL_MEMORY(&result);
	send_message(peer, &result, sizeof(result));
	if (server->sockets.at[server->sockets.count - 1].fd != peer)
		close(peer);
}

/* A peer that leaves has found the mount busy. The temporary layer is kept only while one waits. */
static void drop_closed_peers(struct umount_status_server *server)
{
	struct pollfd *sockets = server->sockets.at;

	for (size_t i = server->sockets.count; --i > 0;) {
		if (!sockets[i].revents)
			continue;
		close(sockets[i].fd);
		sockets[i] = sockets[--server->sockets.count];
		if (server->sockets.count == 1)
			save_cancel(server->save);
	}
}

static void *save_thread(void *context)
{
	struct umount_status_server *server = context;

	for (;;) {
		int peer;

		if (poll(server->sockets.at, server->sockets.count, -1) < 0)
			continue;
		if (server->sockets.at[0].revents & POLLRDHUP) /* umount_status_stop() */
			return NULL;
		drop_closed_peers(server);
		peer = accept_trusted(server);
		if (peer >= 0)
			save_for_peer(server, peer);
	}
}

int umount_status_listen(struct umount_status_server *server, dev_t device, struct save *save,
			 struct keel_error *err)
{
	CLEANUP(fd_drop) int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	struct sockaddr_un address;
	char name[NAME_BYTES];
	socklen_t len;

	text_format(name, sizeof(name), PREFIX "%ju%s", (uintmax_t)device,
		    (uintmax_t)host_runtime.random(&host_runtime), save ? SAVES_LAYER : "");
	len = address_of(name, &address);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, len) < 0 || listen(fd, SOMAXCONN) < 0)
		return fail_errno(err, errno, "cannot make a socket for keel umount");
	if (!VEC_PUSH(HOST_HEAP, &server->sockets,
		      (struct pollfd){ fd_take(&fd), .events = POLLIN | POLLRDHUP }))
		return FAIL_MEMORY(err);
	server->device = device;
	server->save = save;
	if (save)
		TRY(thread_start(&server->thread, save_thread, server, err));
	server->has_thread = save;
	return KEEL_OK;
}

void umount_status_stop(struct umount_status_server *server)
{
	if (server->sockets.count)
		shutdown(server->sockets.at[0].fd, SHUT_RD);
	if (server->has_thread)
		pthread_join(server->thread, NULL);
	server->has_thread = false;
}

void umount_status_send(struct umount_status_server *server, const struct umount_status *status)
{
	if (!server->sockets.count)
		return;
	for (int peer; (peer = accept_trusted(server)) >= 0; close(peer))
		send_message(peer, status, sizeof(*status));
	for (size_t i = 1; i < server->sockets.count; i++)
		send_message(server->sockets.at[i].fd, status, sizeof(*status));
	for (size_t i = 0; i < server->sockets.count; i++)
		close(server->sockets.at[i].fd);
	VEC_FREE(HOST_HEAP, &server->sockets);
}

static int connect_to(const char *name, uid_t owner)
{
	CLEANUP(fd_drop) int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	struct sockaddr_un address;
	socklen_t len = address_of(name, &address);

	if (connect(fd, (struct sockaddr *)&address, len) < 0 || !is_trusted(fd, owner))
		return -1;
	return fd_take(&fd);
}

int umount_status_connect(dev_t device, uid_t owner, bool *saves_layer)
{
	CLEANUP(proc_lines_close) struct proc_lines sockets = proc_lines_open("/proc/net/unix");
	char prefix[NAME_BYTES];
	int fd = -1;

	*saves_layer = false;
	text_format(prefix, sizeof(prefix), "@" PREFIX, (uintmax_t)device);
	for (const char *line; fd < 0 && (line = proc_lines_next(&sockets));) {
		const char *name = strstr(line, prefix);

		if (name)
			fd = connect_to(name + 1, owner);
		*saves_layer = fd >= 0 && strstr(name, SAVES_LAYER);
	}
	return fd;
}
