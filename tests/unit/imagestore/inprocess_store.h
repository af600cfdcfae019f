/*
 * inprocess_store.h - an image store over a filesystem server on any block device, all in the
 * test's own process.
 */
#ifndef TESTS_IMAGESTORE_INPROCESS_STORE_H
#define TESTS_IMAGESTORE_INPROCESS_STORE_H

#include "imagestore/imagestore.h"
#include "servers/serve.h"
#include "unit/servers/ext/fixture.h"

/* The server that the functions below mount with. ext's, unless a test sets another. */
extern filesystem_mount_fn *inprocess_server;

struct inprocess {
	struct rig rig;
	struct ipc_endpoint endpoint;
	struct server server;
	struct fs_client client;
	struct imagestore_link link;
	struct runtime rt; /* for the engine: its random numbers follow from the seed */
	uint64_t seed;
	size_t calls, calls_per_tick; /* if not 0, time passes, and the server commits by itself */
};

/* A failure is in `rig.err`. The second pair requires success. */
int inprocess_try_mount(struct inprocess *inprocess, struct block_device *device, uint64_t seed);
int inprocess_try_unmount(struct inprocess *inprocess);
void inprocess_mount(struct inprocess *inprocess, struct block_device *device, uint64_t seed);
void inprocess_unmount(struct inprocess *inprocess);

/* Releasing it leaves the volume mounted. */
struct store *inprocess_store(struct inprocess *inprocess);

struct keel_tx *inprocess_begin(struct inprocess *inprocess);

/* Mount, do what `keel recover` does, and unmount. */
void inprocess_recover(struct block_device *device);

#endif
