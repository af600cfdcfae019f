/*
 * growth_plan.h - how a disk has to change so that one of its volumes has more room.
 *
 * A helper that can only read works out the plan from the partition table (detect/grow.h). keel
 * checks it, and has other helpers make its edits one by one. Those parse no table, and each may
 * write only one region of the disk. The layout is in docs/protocol.md.
 */
#ifndef PROTO_GROWTH_PLAN_H
#define PROTO_GROWTH_PLAN_H

#include "base/buf.h"
#include "base/bytes.h"

/* A write within one such sector is taken to be atomic. */
#define DISK_SECTOR_BYTES 512U

enum { DISK_MAX_EDITS = 24, DISK_MAX_REGIONS = 3, DISK_MAX_CLAIMS = 3 };

/* The most that one edit covers. */
#define DISK_MAX_EDIT_BYTES ((uint64_t)128 << 20)

/* The least of a claim that one request examines. */
#define DISK_EXAMINED_BYTES ((uint64_t)32 << 20)

struct disk_range {
	uint64_t start, end;
};

struct disk_edit {
	enum disk_edit_kind {
		DISK_FLUSH,
		DISK_GROW, /* to a size of `at` */
		DISK_WRITE, /* `bytes` of `data` */
		DISK_COPY, /* `bytes`, from `from` */
		DISK_ZERO,
	} kind;
	uint8_t region; /* edits that lie close together have the same one */
	uint64_t at, bytes, from;
	uint8_t data[DISK_SECTOR_BYTES];
};

/* What becomes of a growth of the table that was interrupted. */
enum disk_recovery { DISK_NOTHING_PENDING, DISK_GROWTH_FINISHED, DISK_GROWTH_DROPPED };

/* What a part of a claim holds. */
enum disk_contents {
	DISK_HAS_ZEROS,
	DISK_HAS_DATA,
	DISK_HAS_GROWTH, /* its last data is FS_GROWTH_MARK, so what precedes that is keel's */
};

struct disk_request {
	uint64_t offset_bytes; /* of the volume */
	uint64_t used_bytes; /* of the volume, by its filesystem */
	uint64_t volume_bytes; /* the least that it is to have; 0 for all the room that there is */
};

struct growth_plan {
	uint64_t volume_bytes, disk_bytes; /* afterwards */
	enum disk_recovery recovery;
	/*
	 * Parts of the disk that no table calls free, and that growing takes or leaves stranded. If
	 * they hold data, it is someone else's. An unused one is empty.
	 */
	struct disk_range claims[DISK_MAX_CLAIMS];
	size_t count;
	struct disk_edit edits[DISK_MAX_EDITS];
};

static inline bool disk_edit_has_range(const struct disk_edit *edit)
{
	return edit->kind >= DISK_WRITE;
}

void growth_plan_flush(struct growth_plan *plan, uint8_t region);
void growth_plan_grow(struct growth_plan *plan);
void growth_plan_write(struct growth_plan *plan, uint8_t region, uint64_t at, struct span data);
void growth_plan_copy(struct growth_plan *plan, uint8_t region, struct disk_range from,
		      uint64_t at);
void growth_plan_zero(struct growth_plan *plan, uint8_t region, struct disk_range range);

/* The least range that has all the edits of a region. Empty if there are none. */
struct disk_range growth_plan_region(const struct growth_plan *plan, uint8_t region);

/* Whether one of its regions overlaps `range`. */
bool growth_plan_touches(const struct growth_plan *plan, struct disk_range range);

void disk_edit_encode(const struct disk_edit *edit, struct buf *out);
void growth_plan_encode(const struct growth_plan *plan, struct buf *out);

/* False if it is malformed. */
bool disk_edit_decode(struct cursor *in, struct disk_edit *out);

/* False too if it would shrink a disk of `disk_bytes`, or reach past its end. */
bool growth_plan_decode(struct cursor *in, uint64_t disk_bytes, struct growth_plan *out);

#endif
