/* inprocess_store.c - an endpoint that calls the serve loop directly, and a link that calls the
 * client. */
#include "unit/imagestore/inprocess_store.h"

#include "linux/sys/runtime.h"
#include "tx/engine.h"

enum { DATA_BYTES = 16 << 10 }; /* little, so that files are written in parts */

static int answer(struct ipc_endpoint *endpoint, struct ipc_message *message, uint64_t timeout_ms,
		  struct keel_error *err)
{
	server_answer(&CONTAINER_OF(endpoint, struct served, endpoint)->server, message);
	return KEEL_OK;
}

static void stop(struct ipc_endpoint *endpoint)
{
	fail_msg("the client has rejected a reply");
}

static int submit(struct imagestore_link *link, struct fs_call *calls, size_t count,
		  enum fs_run how, size_t *done, struct keel_error *err)
{
	return fs_client_run(&CONTAINER_OF(link, struct served, link)->client, calls, count, how,
			     done, err);
}

static uint64_t next_random(const struct runtime *rt)
{
	return draw(&CONTAINER_OF(rt, struct served, rt)->seed, UINT64_MAX);
}

int served_try_mount(struct served *served, struct block_device *device, uint64_t seed)
{
	static const struct ipc_endpoint_ops ops = { answer, stop };
	struct ipc_window window = { .bytes = FS_WINDOW_BYTES(DATA_BYTES) };

	*served = (struct served){ .rt = host_runtime, .seed = seed };
	served->rt.random = next_random;
	TRY(rig_try_mount(&served->rig, device));
	window.ptr = calloc(1, window.bytes);
	REQUIRE(window.ptr, "out of memory");
	served->endpoint = (struct ipc_endpoint){ &ops, window };
	server_init(&served->server, &host_runtime, served->rig.fs, window,
		    FS_RIGHT_READ | FS_RIGHT_WRITE);
	fs_client_init(&served->client, HOST_HEAP, &served->endpoint, "the ext server",
		       FS_TIMEOUT_MS);
	served->link = (struct imagestore_link){ .submit = submit,
						 .root = served->rig.fs->root,
						 .data_bytes = DATA_BYTES };
	return KEEL_OK;
}

int served_try_unmount(struct served *served)
{
	served->server.fs = NULL;
	server_free(&served->server);
	fs_client_free(&served->client);
	free(served->endpoint.window.ptr);
	return rig_try_unmount(&served->rig);
}

void served_mount(struct served *served, struct block_device *device, uint64_t seed)
{
	REQUIRE(served_try_mount(served, device, seed) == KEEL_OK, "mount: %s",
		served->rig.err.message);
}

void served_unmount(struct served *served)
{
	REQUIRE(served_try_unmount(served) == KEEL_OK, "unmount: %s", served->rig.err.message);
}

struct store *served_store(struct served *served)
{
	struct store *store = NULL;

	assert_ok(imagestore_open(&served->rt, &served->link, true, &store, NULL));
	return store;
}

struct keel_tx *served_begin(struct served *served)
{
	struct keel_tx *tx = NULL;

	assert_ok(tx_begin(&served->rt, served_store(served), NULL, &tx, NULL));
	return tx;
}

void served_recover(struct block_device *device)
{
	struct keel_error err;
	struct served served;
	struct store *store;

	served_mount(&served, device, 0);
	store = served_store(&served);
	REQUIRE(tx_recover(&served.rt, store, NULL, NULL, &err) == KEEL_OK, "recovery: %s: %s",
		err.path, err.message);
	store->ops->release(store, false);
	served_unmount(&served);
}
