/* inprocess_store.h - a store over the ext server on any block device, with no process between
 * them. */
#ifndef TESTS_IMAGESTORE_INPROCESS_STORE_H
#define TESTS_IMAGESTORE_INPROCESS_STORE_H

#include "imagestore/imagestore.h"
#include "servers/serve.h"
#include "unit/servers/ext/fixture.h"

struct served {
	struct rig rig;
	struct ipc_endpoint endpoint;
	struct server server;
	struct fs_client client;
	struct imagestore_link link;
	struct runtime rt; /* for the engine: its random numbers follow from the seed */
	uint64_t seed;
};

/* A failure is in `rig.err`. The second pair requires success. */
int served_try_mount(struct served *served, struct block_device *device, uint64_t seed);
int served_try_unmount(struct served *served);
void served_mount(struct served *served, struct block_device *device, uint64_t seed);
void served_unmount(struct served *served);

/* Releasing it leaves the volume mounted. */
struct store *served_store(struct served *served);

struct keel_tx *served_begin(struct served *served);

/* Mount, do what `keel recover` does, and unmount. */
void served_recover(struct block_device *device);

#endif
