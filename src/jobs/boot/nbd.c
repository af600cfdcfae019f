/*
 * nbd.c - the least of an NBD server: the "oldstyle" greeting, which negotiates nothing, and then
 * reads, writes and flushes with simple replies, one at a time.
 */
#include "jobs/boot/nbd.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/bytes.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "linux/sys/thread.h"

#define GREETING_MAGIC 0x00420281861253
#define REQUEST_MAGIC 0x25609513
#define REPLY_MAGIC 0x67446698
#define MAX_DATA_BYTES (32U << 20)
#define SECTOR_BYTES 512U

enum { GREETING_BYTES = 152, REQUEST_BYTES = 28, REPLY_BYTES = 16 };
enum { FLAG_HAS_FLAGS = 1 << 0, FLAG_READ_ONLY = 1 << 1, FLAG_SEND_FLUSH = 1 << 2 };
enum { COMMAND_READ, COMMAND_WRITE, COMMAND_DISCONNECT, COMMAND_FLUSH };
enum { ERROR_IO = 5, ERROR_INVALID = 22 };

struct nbd_request {
	uint16_t command;
	uint64_t cookie, offset;
	uint32_t bytes;
};

static bool send_all(int socket, const uint8_t *data, size_t bytes)
{
	for (ssize_t sent; bytes; data += sent, bytes -= (size_t)sent)
		if ((sent = TEMP_FAILURE_RETRY(send(socket, data, bytes, MSG_NOSIGNAL))) < 0)
			return false;
	return true;
}

static bool receive_all(int socket, uint8_t *data, size_t bytes)
{
	for (ssize_t got; bytes; data += got, bytes -= (size_t)got)
		if ((got = TEMP_FAILURE_RETRY(recv(socket, data, bytes, 0))) <= 0)
			return false;
	return true;
}

/* The guest sees whole sectors. The range's last one is padded with zeros, which cannot change. */
static uint64_t padded_bytes(const struct nbd_server *server)
{
	return (server->bytes + SECTOR_BYTES - 1) / SECTOR_BYTES * SECTOR_BYTES;
}

static bool greet(const struct nbd_server *server)
{
	uint8_t greeting[GREETING_BYTES] = "NBDMAGIC";

	store_be64(greeting + 8, GREETING_MAGIC);
	store_be64(greeting + 16, padded_bytes(server));
	store_be32(greeting + 24,
		   FLAG_HAS_FLAGS | (server->writable ? FLAG_SEND_FLUSH : FLAG_READ_ONLY));
	return send_all(server->socket, greeting, sizeof(greeting));
}

/* False if the connection is over. */
static bool receive_request(int socket, struct nbd_request *out)
{
	uint8_t raw[REQUEST_BYTES];

	if (!receive_all(socket, raw, sizeof(raw)) || load_be32(raw) != REQUEST_MAGIC)
		return false;
	*out = (struct nbd_request){ load_be16(raw + 6), load_be64(raw + 8), load_be64(raw + 16),
				     load_be32(raw + 24) };
	return out->command != COMMAND_DISCONNECT && out->bytes <= MAX_DATA_BYTES;
}

/* NBD-1 */
static bool is_allowed(const struct nbd_server *server, const struct nbd_request *request)
{
	uint64_t end = request->command == COMMAND_READ ? padded_bytes(server) : server->bytes;

	if (request->offset > server->bytes || request->bytes > end - request->offset)
		return false;
	return request->command == COMMAND_READ ||
	       (server->writable &&
		(request->command == COMMAND_WRITE || request->command == COMMAND_FLUSH));
}

static int execute(const struct nbd_server *server, const struct nbd_request *request,
		   uint8_t *data, struct keel_error *err)
{
	struct block_device *device = server->device;
	size_t bytes = (size_t)MIN(request->bytes, server->bytes - request->offset);
	uint64_t at = server->start + request->offset;

	if (request->command == COMMAND_FLUSH)
		return device->ops->flush(device, err);
	if (request->command == COMMAND_WRITE)
		return device->ops->write(device, at, bytes, data, err);
	mem_zero(data + bytes, request->bytes - bytes);
	return device->ops->read(device, at, bytes, data, err);
}

/* Returns the reply's error number. */
static uint32_t answer(struct nbd_server *server, const struct nbd_request *request, uint8_t *data)
{
	struct keel_error err;

	if (!is_allowed(server, request))
		return ERROR_INVALID;
	if (execute(server, request, data, &err) == KEEL_OK)
		return 0;
	if (!server->failure.code)
		server->failure = err;
	return ERROR_IO;
}

/* False if the connection is over. `storage` is for the reply, and the data that follows it. */
static bool serve_request(struct nbd_server *server, struct buf *storage)
{
	struct nbd_request request;
	uint8_t *reply;
	uint32_t error;

	if (!receive_request(server->socket, &request))
		return false;
	storage->len = 0;
	reply = buf_extend(storage, REPLY_BYTES + request.bytes);
	if (!reply || (request.command == COMMAND_WRITE &&
		       !receive_all(server->socket, reply + REPLY_BYTES, request.bytes)))
		return false;
	error = answer(server, &request, reply + REPLY_BYTES);
	store_be32(reply, REPLY_MAGIC);
	store_be32(reply + 4, error);
	store_be64(reply + 8, request.cookie);
	return send_all(server->socket, reply,
			request.command == COMMAND_READ && !error ? storage->len : REPLY_BYTES);
}

static void *serve(void *context)
{
	CLEANUP(buf_free) struct buf storage = buf_on(HOST_HEAP);
	struct nbd_server *server = context;

	if (greet(server))
		while (serve_request(server, &storage))
			continue;
	shutdown(server->socket, SHUT_RDWR);
	return NULL;
}

int nbd_start(struct nbd_server *server, int *client, struct keel_error *err)
{
	int ends[2], rc;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, errno, "cannot make a socket for QEMU");
	server->socket = ends[0];
	rc = thread_start(&server->thread, serve, server, err);
	server->is_running = rc == KEEL_OK;
	if (rc == KEEL_OK)
		*client = fd_take(&ends[1]);
	else
		fd_drop(&server->socket);
	fd_drop(&ends[1]);
	return rc;
}

void nbd_stop(struct nbd_server *server)
{
	if (!server->is_running)
		return;
	shutdown(server->socket, SHUT_RDWR);
	pthread_join(server->thread, NULL);
	fd_drop(&server->socket);
	server->is_running = false;
}
