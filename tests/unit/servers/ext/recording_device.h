/*
 * recording_device.h - a block device that remembers its writes, and the states a power cut could
 * leave.
 *
 * A crash state has every write up to some flush, and any of the sectors written between that
 * flush and the next. The second kibibyte of an image stays whole, since it may be a superblock,
 * and nothing survives tearing one.
 */
#ifndef TESTS_SERVERS_EXT_RECORDING_DEVICE_H
#define TESTS_SERVERS_EXT_RECORDING_DEVICE_H

#include "base/buf.h"
#include "base/vec.h"
#include "unit/servers/ext/mem_image.h"

struct recorded_write {
	uint64_t offset;
	size_t data_at, bytes;
	size_t flushes; /* before it */
};

struct recorder {
	struct block_device device; /* mount this */
	size_t flushes;

	struct image *image, before;
	VEC(struct recorded_write) writes;
	struct buf data;
};

/* It may change `crashed`. `flushes` is how many had finished. */
typedef void crash_visit_fn(void *context, struct image *crashed, size_t flushes);

/* Writes go on to `image`. */
void recorder_start(struct recorder *recorder, struct image *image);
void recorder_free(struct recorder *recorder);

/*
 * Visit the state at each flush, and up to `samples` more before the next: each single write
 * kept or lost, then random choices. Returns the number of states.
 */
size_t recorder_explore(const struct recorder *recorder, size_t samples, uint64_t seed,
			crash_visit_fn *visit, void *context);

#endif
