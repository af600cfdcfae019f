/*
 * prober.h - the part of keel-server that opens the disk in the image's file, and answers keel's
 * questions about its volumes before one is mounted (linux/image/helper_protocol.h). In place of
 * mounting one, it may make the edits that grow the disk.
 */
#ifndef LINUX_SERVER_PROBER_H
#define LINUX_SERVER_PROBER_H

#include "detect/disk.h"
#include "detect/search.h"
#include "linux/jail/channel.h"
#include "linux/server/fd_block.h"
#include "linux/server/wrapped_disk.h"

/* It starts as all zeros, but for `channel`. */
struct prober {
	struct channel *channel;
	struct fd_block file;
	struct wrapped_disk inside; /* of `file` */
	struct detect_disk disk; /* on `inside`; its device is NULL until it is open */
	struct detect_image image; /* on `disk` */
	struct detect_layout layout;
	struct detect_volume chosen;
	bool reads_raw; /* since HELPER_RAW */
	struct search *search; /* once one has started */
};

/* `pinned` is NULL, or names the only formats that detection may find. */
MUST_CHECK int prober_open_disk(struct prober *prober, const char *pinned, struct keel_error *err);

/* Write the answer to the channel's reply. `*count` is the number that goes with it, if any. */
MUST_CHECK int prober_answer(struct prober *prober, const struct ipc_message *message,
			     struct cursor *body, uint64_t *count, struct keel_error *err);

#endif
