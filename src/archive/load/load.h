/*
 * load.h - finds what kind of archive an input is, reads it into an index, and mounts that. This is
 * all that keel-archive does before it serves, apart from talking to keel.
 */
#ifndef ARCHIVE_LOAD_LOAD_H
#define ARCHIVE_LOAD_LOAD_H

#include "archive/oci/oci.h"
#include "archive/stream/digest.h"
#include "archive/zip/zip.h"
#include "linux/image/archive_protocol.h"

/* Where the data of a stream's files goes, since the helper has nowhere to keep it. */
struct load_output {
	/* Hand over all of `data`. It can be read back from `*spool_offset` after a flush(). */
	int (*send)(struct load_output *output, const struct archive_file *file,
		    const struct member *member, struct member_data *data, uint64_t *spool_offset,
		    struct keel_error *err);
	int (*flush)(struct load_output *output, struct keel_error *err);
	/* A file has lost its last name, so its data is no longer needed. */
	void (*note_replaced)(void *output, fs_node node, uint64_t stored_bytes);
	const struct source *spool;

	/* In place of files, a disk. It is raw unless it has a further format or compression. */
	void (*begin_disk)(struct load_output *output, bool is_raw);
	/* Hand over its next bytes. An empty `data` ends it. */
	int (*send_disk)(struct load_output *output, struct span data, struct keel_error *err);
};

/* The caller sets the first four fields and one of the three inputs, and zeroes the rest. */
struct load {
	const struct archive_request *request;
	struct load_output *output;
	struct account_ids *account_ids;
	struct hasher *hasher; /* may be NULL */
	const struct source *file;
	struct stream *stream;
	struct layout_files *directory;

	enum archive_event outcome; /* one of those that end the exchange */
	struct oci *oci; /* if it holds container images */
	struct archive_summary summary; /* these two, under ARCHIVE_MOUNTED */
	struct filesystem *fs;
	struct archive_disk disk; /* under ARCHIVE_DISK */

	struct index *index;
	/* Of a tar that may be a container image: the members that it would need, as they are. */
	struct index *layout_index;
	struct member_sink sink;
	struct layout_files layout;
	struct index_data data;
	struct zip *zip;
	struct buf path;
	struct fs_description description;
	bool may_have_index; /* `stream` starts as compressed data with an index does */
};

static inline bool load_wants(const struct load *load, enum archive_want want)
{
	return load->request->wants & want;
}

/* `load` must not move, and must outlast its filesystem. Call load_free() whatever the result. */
MUST_CHECK int load_run(struct load *load, struct keel_error *err);
void load_free(struct load *load);

/* Use each library once, while the process is not yet jailed. */
void load_warm_up(void);

#endif
