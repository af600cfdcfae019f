/*
 * formats.h - the two formats that list container images. An archive from Docker 25 or later has
 * both.
 *
 * Each function adds the images that its format lists, and sets `*is_found` if the files are in
 * that format. Files that are in the format but damaged are an error.
 */
#ifndef ARCHIVE_OCI_FORMATS_H
#define ARCHIVE_OCI_FORMATS_H

#include "archive/oci/catalog.h"

/* From "index.json". */
MUST_CHECK int image_layout_read(struct oci *oci, bool *is_found, struct keel_error *err);

/* From "manifest.json". */
MUST_CHECK int docker_save_read(struct oci *oci, bool *is_found, struct keel_error *err);

/* KEEL_ECORRUPT if the files are from `docker save`, although docker_save_read() found nothing. */
MUST_CHECK int docker_save_check_absent(struct oci *oci, struct keel_error *err);

#endif
