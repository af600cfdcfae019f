/*
 * inprocess_store.c - connects the image store to a server with function calls in place of
 * IPC. The protocol's client and serve loop still run.
 */
#include "unit/imagestore/inprocess_store.h"

#include "linux/sys/runtime.h"
#include "tx/engine.h"

enum { DATA_BYTES = 16 << 10 }; /* little, so that files are written in parts */

filesystem_mount_fn *inprocess_server;

static int answer(struct ipc_endpoint *endpoint, struct ipc_message *message, uint64_t timeout_ms,
		  struct keel_error *err)
{
	struct inprocess *inprocess = CONTAINER_OF(endpoint, struct inprocess, endpoint);

	if (inprocess->calls_per_tick && ++inprocess->calls % inprocess->calls_per_tick == 0)
		inprocess->rig.fs->ops->tick(inprocess->rig.fs);
	server_answer(&inprocess->server, message);
	return KEEL_OK;
}

static void stop(struct ipc_endpoint *endpoint)
{
	fail_msg("the client has rejected a reply");
}

static int submit(struct imagestore_link *link, struct fs_call *calls, size_t count,
		  enum fs_run how, size_t *done, struct keel_error *err)
{
	return fs_client_run(&CONTAINER_OF(link, struct inprocess, link)->client, calls, count, how,
			     done, err);
}

static uint64_t next_random(const struct runtime *rt)
{
	return draw(&CONTAINER_OF(rt, struct inprocess, rt)->seed, UINT64_MAX);
}

int inprocess_try_mount(struct inprocess *inprocess, struct block_device *device, uint64_t seed)
{
	static const struct ipc_endpoint_ops ops = { answer, stop };
	struct ipc_window window = { .bytes = FS_WINDOW_BYTES(DATA_BYTES) };

	*inprocess = (struct inprocess){ .rig.mount = inprocess_server,
					 .rt = host_runtime,
					 .seed = seed };
	inprocess->rt.random = next_random;
	TRY(rig_try_mount(&inprocess->rig, device));
	window.ptr = calloc(1, window.bytes);
	REQUIRE(window.ptr, "out of memory");
	inprocess->endpoint = (struct ipc_endpoint){ &ops, window };
	server_init(&inprocess->server, &host_runtime, inprocess->rig.fs, window,
		    FS_RIGHT_READ | FS_RIGHT_WRITE);
	fs_client_init(&inprocess->client, HOST_HEAP, &inprocess->endpoint, "the ext server",
		       FS_TIMEOUT_MS);
	inprocess->link = (struct imagestore_link){ .submit = submit,
						    .root = inprocess->rig.fs->root,
						    .data_bytes = DATA_BYTES };
	return KEEL_OK;
}

int inprocess_try_unmount(struct inprocess *inprocess)
{
	inprocess->server.fs = NULL;
	server_free(&inprocess->server);
	fs_client_free(&inprocess->client);
	free(inprocess->endpoint.window.ptr);
	return rig_try_unmount(&inprocess->rig);
}

void inprocess_mount(struct inprocess *inprocess, struct block_device *device, uint64_t seed)
{
	REQUIRE(inprocess_try_mount(inprocess, device, seed) == KEEL_OK, "mount: %s",
		inprocess->rig.err.message);
}

void inprocess_unmount(struct inprocess *inprocess)
{
	REQUIRE(inprocess_try_unmount(inprocess) == KEEL_OK, "unmount: %s",
		inprocess->rig.err.message);
}

struct store *inprocess_store(struct inprocess *inprocess)
{
	struct store *store = NULL;

	assert_ok(imagestore_open(&inprocess->rt, &inprocess->link, true, &store, NULL));
	return store;
}

struct keel_tx *inprocess_begin(struct inprocess *inprocess)
{
	struct keel_tx *tx = NULL;

	assert_ok(tx_begin(&inprocess->rt, inprocess_store(inprocess), NULL, &tx, NULL));
	return tx;
}

void inprocess_recover(struct block_device *device)
{
	struct keel_error err;
	struct inprocess inprocess;
	struct store *store;

	inprocess_mount(&inprocess, device, 0);
	store = inprocess_store(&inprocess);
	REQUIRE(tx_recover(&inprocess.rt, store, NULL, NULL, &err) == KEEL_OK, "recovery: %s: %s",
		err.path, err.message);
	store->ops->release(store, false);
	inprocess_unmount(&inprocess);
}
