/*
 * link.h - keel-archive's side of the exchange in linux/image/archive_protocol.h. It makes the
 * events look like the sources, streams and output that archive/load/load.h reads and writes.
 */
#ifndef LINUX_ARCHIVE_SERVER_LINK_H
#define LINUX_ARCHIVE_SERVER_LINK_H

#include "archive/load/load.h"
#include "base/arena.h"
#include "base/table.h"
#include "linux/jail/channel.h"

struct fd_source {
	struct source source;
	struct link *link;
	int fd;
};

struct link {
	struct channel *channel;
	bool is_serving; /* the exchange is over, so no event may be sent */
	uint64_t last_event_ms;

	/* input.c */
	struct fd_source file, spool;
	struct stream slots;
	uint8_t sha256[32]; /* of the directory's file, once it has ended */
	struct layout_files directory;

	/* output.c. The records of the slot that is being filled are not sent yet. */
	struct load_output output;
	enum archive_event event;
	struct buf records;
	uint32_t slot;
	size_t slot_bytes, slot_items;
	uint64_t spool_end;
	struct buf replaced; /* the body of the next ARCHIVE_REPLACED, or of several */
	uint64_t replaced_bytes;

	/* disk_output.c, which uses the same slot */
	struct {
		bool is_raw;
		uint64_t slot_start, end; /* the offsets on the disk between which the slot lies */
		struct extent piece; /* at the end of the slot's data, and not yet in its records */
	} disk;

	/* hasher.c */
	struct hasher hasher;
	size_t hash_slot, hash_bytes;

	/* account_ids.c */
	struct account_ids account_ids;
	struct table accounts;
	struct arena account_arena;
};

/* Send an event, and wait for its answer. If keel has gone, the process exits. */
struct cursor link_call(struct link *link, enum archive_event event, struct span body);

void link_init_input(struct link *link, uint64_t file_bytes);
void link_init_output(struct link *link);
void link_init_disk_output(struct link *link);
void link_init_hasher(struct link *link);
void link_init_account_ids(struct link *link);

MUST_CHECK int link_hand_over_slot(struct link *link, struct keel_error *err);
/* The same, unless the slot is empty. */
MUST_CHECK int link_send_slot(struct link *link, struct keel_error *err);

#endif
