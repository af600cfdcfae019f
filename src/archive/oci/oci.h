/*
 * oci.h - reads container images: an OCI layout, and what `docker save` writes, old and new.
 *
 * OCI-1  A blob counts only once its digest has been verified: a manifest before it is parsed, and
 *        a layer before oci_unpack() succeeds.
 */
#ifndef ARCHIVE_OCI_OCI_H
#define ARCHIVE_OCI_OCI_H

#include "archive/index/index.h"
#include "archive/stream/stream.h"

/* The files of a layout, which are in a directory or in a tar archive. */
struct layout_files {
	/*
	 * Open the regular file at `path`; KEEL_ENOENT if there is none. Only one is open at a
	 * time. In a directory, only "oci-layout", "index.json" and "blobs/ALGORITHM/HEX" can be
	 * found.
	 */
	int (*open)(struct layout_files *files, const char *path, struct stream **out,
		    uint64_t *size_bytes, struct keel_error *err);
};

/* The images that a layout lists. */
struct oci;

/*
 * Whether oci_open() or oci_unpack() could ask for the tar member with this path, as the archive
 * spells it. Of a stream, only such members are kept until its end shows what it is.
 */
bool oci_may_need(struct span path);

/*
 * Read the manifests. `*out` is NULL if the files are no container image, as in a release that
 * merely has a "manifest.json". `files` must outlast it.
 */
MUST_CHECK int oci_open(struct layout_files *files, struct oci **out, struct keel_error *err);
/* For CLEANUP(). `*oci` may be NULL. */
void oci_drop(struct oci **oci);

/* "oci" or "docker". */
const char *oci_format(const struct oci *oci);

/*
 * Choose one image. `tag` and `platform` (OS/ARCH[/VARIANT]) are empty if the user gave none. A
 * failure lists the choices: KEEL_ENOENT if none fits, and KEEL_EINVAL if several do.
 */
MUST_CHECK int oci_choose(struct oci *oci, const char *tag, const char *platform,
			  struct keel_error *err);

/* Hand the chosen image's layers to `sink`, which adds to `index`, under INDEX_MERGED_LAYERS. */
MUST_CHECK int oci_unpack(struct oci *oci, struct index *index, struct member_sink *sink,
			  struct keel_error *err);

/* Append the list of images that linux/image/container_list.h decodes, in at most 256 KiB. */
void oci_encode_images(const struct oci *oci, struct buf *out);

/* Use each library once, while the process is not yet jailed. */
void oci_warm_up(void);

#endif
