/*
 * disk.h - byte-addressed I/O on the volume's block device.
 *
 * Small adjacent writes are merged into one, and reads see the queued data. When the journal has
 * been recovered only in memory, reads also see its copies (struct remap). A write or flush that
 * fails aborts the volume (EXT-5); the failure may be that of an earlier, queued write.
 */
#ifndef SERVERS_EXT_DISK_H
#define SERVERS_EXT_DISK_H

#include "servers/ext/volume.h"

/* Redirects reads of `block` to `source`, its committed copy in the journal. */
struct remap {
	uint64_t block, source;
	uint64_t order; /* of two for one block, the greater wins */
	uint32_t sequence, sum;
	/*
	 * The block starts with the journal's magic number, which is zeroed in the journal's copy.
	 */
	bool escaped;
};

struct disk {
	struct block_device *device;
	struct block_device *bare; /* the same without the block log, to look for holes */
	VEC(struct remap) remaps; /* sorted by block */
	uint8_t *bounce, *queue;
	uint64_t queue_at;
	size_t queue_bytes;
};

int ext_disk_open(struct volume *vol, struct block_device *device);
void ext_disk_close(struct volume *vol);

int ext_disk_read(struct volume *vol, uint64_t offset, void *data, size_t bytes);
int ext_disk_write(struct volume *vol, uint64_t offset, struct span data, enum write_kind kind);
int ext_disk_zero(struct volume *vol, uint64_t offset, size_t bytes, enum write_kind kind);

/* block_zero() for whole blocks in which the last commit has no data. */
int ext_disk_erase(struct volume *vol, uint64_t offset, uint64_t bytes);

/* Under the block log, this commits. */
int ext_disk_flush(struct volume *vol);

/* The index of the first remap of `block` or a later one. */
size_t ext_disk_seek_remap(const struct volume *vol, uint64_t block);

#endif
