/*
 * toy_volume.h - the least filesystem that can use the block log, on a disk with a volatile cache.
 *
 * Sector 0 starts with the dirty mark. Sector 1 has a byte for each sector, which is 1 if that is
 * in use. Sector 2 is a copy of it, and ends with the anchor. The rest is data.
 */
#ifndef TESTS_BLOCK_LOG_TOY_VOLUME_H
#define TESTS_BLOCK_LOG_TOY_VOLUME_H

#include "block/log/log.h"
#include "support/counting_heap.h"
#include "support/unit.h"

enum {
	TOY_MAP = 1,
	TOY_MAP_COPY,
	TOY_DATA,
	TOY_SECTORS = 48,
	TOY_ANCHOR_AT = TOY_DATA * LOG_SECTOR_BYTES - LOG_ANCHOR_BYTES,
};

struct toy_sectors {
	uint8_t at[TOY_SECTORS][LOG_SECTOR_BYTES];
};

struct toy_disk {
	struct block_device device;
	struct toy *toy;
	struct toy_sectors cached, durable;
	/* For each sector, one of the values that it has had since the last flush. */
	struct toy_sectors unlucky;
};

struct toy {
	struct runtime rt;
	struct meter meter;
	uint64_t seed;
	struct toy_disk disk, outside;
	struct block_spare spare;
	size_t calls, fatal_call; /* from that call on, counted from 1, every one fails */

	struct log_volume volume;
	struct block_log *log;
	uint8_t map[LOG_SECTOR_BYTES], committed_map[LOG_SECTOR_BYTES];
	struct keel_error err;
};

/* An empty volume. With `has_spare`, the log gets a spare device if it asks for one. */
void toy_format(struct toy *toy, uint64_t seed, bool has_spare);

/* Open the log, and if `writable`, recover. */
int toy_mount(struct toy *toy, bool writable);

/* Free the log, as a kill would. */
void toy_kill(struct toy *toy);

/* Each sector that was not flushed gets any value that it has had since. */
void toy_cut_power(struct toy *toy);

bool toy_is_free(const struct toy *toy, size_t sector);

/* Fill a sector with a value. The first is for one that is free, and allocates it. */
int toy_create(struct toy *toy, size_t sector, uint8_t value);
int toy_overwrite(struct toy *toy, size_t sector, uint8_t value);

/* Write the map through the log; and then commit. */
int toy_store_map(struct toy *toy);
int toy_commit(struct toy *toy);

/* Of the map and the sectors that are in use, as the log shows them. */
int toy_digest(struct toy *toy, uint64_t *out);

#endif
