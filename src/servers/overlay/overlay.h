/*
 * overlay.h - the overlay server: a writable layer in memory, over read-only layers that other
 * servers provide.
 *
 * OVERLAY-1  The layers are only read, and only through their clients. Whatever they answer, the
 *            overlay stays a tree, and what it remembers of them stays within `index_bytes`.
 * OVERLAY-2  Changes stay within `budget_bytes`. Removing and shrinking never need any of it.
 * OVERLAY-3  An operation that fails has changed nothing.
 * OVERLAY-4  An inode keeps its node and its number for as long as it has a name or is open. A node
 *            is never used again, and the root's is 1.
 *
 * Behaviour and limits: docs/overlay.md.
 */
#ifndef SERVERS_OVERLAY_OVERLAY_H
#define SERVERS_OVERLAY_OVERLAY_H

#include "proto/client.h"
#include "servers/filesystem.h"

#define OVERLAY_BLOCK_BYTES 4096 /* the unit of copy-up */

struct overlay_options {
	struct fs_client *layers; /* the lowest first; borrowed until unmount(), left mounted */
	size_t layer_count; /* 1 to FS_MAX_LAYERS */
	uint64_t budget_bytes; /* the memory for changes; beyond it, KEEL_ENOSPC */
	/*
	 * The memory for entries read from the layers, about 400 bytes each; beyond it,
	 * KEEL_ELIMIT.
	 */
	uint64_t index_bytes;
	/*
	 * Bit N says that `layers[N]` follows the rules of an OCI layer: its root may be opaque,
	 * and a directory with KEEL_STAT_IMPLIED stands for whatever the layers below have there.
	 */
	uint64_t oci_layers;
	/* The top one of several layers counts among the changes, as if they had been made here. */
	bool resumes_top;
	/* Operations find a name in any case, as on FAT. Layers still merge by exact names. */
	bool ignores_case;
};

/* Borrows `rt` until unmount(). */
MUST_CHECK int overlay_mount(const struct runtime *rt, const struct overlay_options *options,
			     struct filesystem **out, struct keel_error *err);

#endif
