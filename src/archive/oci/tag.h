/* tag.h - matches the tags and digests of images with what a user types for them. */
#ifndef ARCHIVE_OCI_TAG_H
#define ARCHIVE_OCI_TAG_H

#include "base/compiler.h"

/* As many as `docker images` shows of an ID. */
enum { SHORT_DIGEST_DIGITS = 12 };

/* From the worst to the best. The examples are for "docker.io/library/app:latest". */
enum tag_fit {
	TAG_DIFFERS,
	TAG_PART, /* "latest"; for "example.org/app:latest", also "app" and "app:latest" */
	TAG_IMPLIED, /* "app" */
	TAG_SAME, /* also "app:latest" */
};

/* A digest fits no tag: any image could claim it as one. */
enum tag_fit tag_fit(const char *typed, const char *tag);

/* Whether `typed` is "[NAME@][ALGORITHM:]HEX", with at least the first 12 digits of `digest`. */
bool tag_names_digest(const char *typed, const char *digest);

#endif
