/*
 * fake_server.c - the four calls of keel-server that the linker wraps: channel_enter() to map the
 * script, serve() to install a fake tree, and recv() and send() to rewrite each reply.
 */
#include "support/fake_server/fake_server.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "linux/jail/channel.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "servers/serve.h"

#define WRAP(result, name, ...)                                   \
	result real_##name(__VA_ARGS__) __asm__("__real_" #name); \
	result wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
	result wrap_##name(__VA_ARGS__)

enum { FLICKER_ROUNDS = 200, FLIPS_PER_ROUND = 1000 };

struct script *script;

static struct channel *channel;
static struct exchange exchange;
static struct buf request, reply;
static bool awaits_layer;

static bool map_script(void)
{
	char path[PATH_MAX + sizeof(".script")];
	ssize_t len = readlink("/proc/self/exe", path, PATH_MAX);
	CLEANUP(fd_drop) int fd = -1;

	if (len < 0)
		return false;
	memcpy(path + len, ".script", sizeof(".script"));
	fd = open(path, O_RDWR);
	script = mmap(NULL, sizeof(*script), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return script != MAP_FAILED && lseek(fd, 0, SEEK_END) == sizeof(*script);
}

WRAP(bool, channel_enter, struct channel *given)
{
	channel = given;
	request = reply = buf_on(HOST_HEAP);
	return map_script() && real_channel_enter(given);
}

WRAP(void, serve, const struct runtime *rt, struct filesystem *fs, struct ipc_port *port,
     uint32_t rights)
{
	if (!channel->grant.overlay_bytes)
		fake_tree_install(fs);
	real_serve(rt, fs, port, rights);
}

static struct span body_of(const struct ipc_message *message, struct buf *copy)
{
	ipc_fetch(fs_control_area(channel->port.window), message, copy);
	return buf_span(copy);
}

WRAP(ssize_t, recv, int fd, struct ipc_message *message, size_t bytes, int flags)
{
	ssize_t got = real_recv(fd, message, bytes, flags);

	if (got == sizeof(*message) && !awaits_layer) {
		exchange.request = *message;
		exchange.request_body = body_of(message, &request);
	}
	return got;
}

/* Until the next request comes, or for a millisecond or so. */
static void keep_flipping(struct flicker flicker)
{
	volatile uint8_t *bytes = channel->port.window.ptr + flicker.offset;
	struct pollfd incoming = { .fd = HELPER_CHANNEL_FD, .events = POLLIN };

	for (int round = 0; round < FLICKER_ROUNDS; round++) {
		for (size_t flip = 0; flip < FLIPS_PER_ROUND; flip++)
			for (size_t i = 0; i < flicker.bytes; i++)
				bytes[i] ^= 0x4e; /* which makes an "a" a slash */
		if (ppoll(&incoming, 1, &(struct timespec){ 0 }, NULL))
			break;
	}
}

WRAP(ssize_t, send, int fd, const struct ipc_message *message, size_t bytes, int flags)
{
	struct flicker flicker;
	ssize_t sent;

	if (message->code == HELPER_HEARTBEAT)
		return real_send(fd, message, bytes, flags);
	awaits_layer = message->code >> HELPER_LAYER_SHIFT;
	if (awaits_layer)
		return real_send(fd, message, bytes, flags);
	exchange.by_overlay = channel->grant.overlay_bytes;
	exchange.reply = *message;
	exchange.reply_body = body_of(message, &reply);
	flicker = reply_rewrite(&exchange, channel->port.window);
	sent = real_send(fd, &exchange.reply, bytes, flags);
	if (flicker.bytes)
		keep_flipping(flicker);
	return sent;
}
