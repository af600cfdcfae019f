/*
 * unpack.c - oci_unpack(): reads each layer once, through a stack of streams.
 *
 *	file -> hash for the digest -> decompressor -> hash for the diff_id -> tar
 *
 * An uncompressed layer needs only the first hash, and Docker's format often states only the
 * second.
 */
#include <string.h>

#include "archive/oci/catalog.h"
#include "archive/stream/decompress.h"
#include "archive/tar/framing.h"
#include "archive/tar/tar.h"

/* The digests will show whether the tar is whole. Docker takes an empty file for an empty tar. */
static int read_members(struct stream *tar, struct member_sink *sink, struct keel_error *err)
{
	struct span head;

	TRY(stream_peek(tar, 1, &head, err));
	return head.len ? tar_read(tar, true, sink, err) : KEEL_OK;
}

/* Whether a layer that fails like this may have been altered, which its digest would tell. */
static bool may_be_damage(int rc)
{
	return rc != KEEL_ECANCELED && rc != KEEL_EIO && rc != KEEL_ENOMEM && rc != KEEL_ENOSPC &&
	       rc != KEEL_ESERVER;
}

/* Verify a file whose reading ended with `rc`. A mismatch replaces a failure that it explains. */
static int verify_stored(struct stream *hashed, const char *name, const char *digest, int rc,
			 struct keel_error *err)
{
	if (rc == KEEL_OK || may_be_damage(rc))
		TRY(digest_verify(hashed, name, digest, err));
	return rc;
}

/*
 * Pass over the rest of a compressed layer. An image can repeat one blob hundreds of times, so what
 * gave no output counts as trailing too.
 */
static int finish_compressed(struct stream *stored, const struct stream *tar,
			     struct member_sink *sink, struct keel_error *err)
{
	const uint64_t useful_bytes = MIN(stored->consumed_bytes, 2 * tar->consumed_bytes);

	TRY(count_trailing_bytes(sink, stored->consumed_bytes - useful_bytes, err));
	return skip_trailing(stored, sink, err);
}

/* Read `stored` and verify the diff_id. After a failure, decompress no more: it may be a bomb. */
static int read_tar(struct stream *stored, const struct codec *codec, const char *diff_id,
		    struct member_sink *sink, struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *decompressed = NULL;
	CLEANUP(stream_drop) struct stream *hashed = NULL;
	int rc;

	if (codec)
		TRY(stream_decompress(codec, stored, &decompressed, err));
	TRY(stream_digest(digest_algorithm_of(diff_id), codec ? decompressed : stored, &hashed,
			  err));
	if (codec)
		digest_delegate(hashed, sink->hasher);
	rc = read_members(hashed, sink, err);
	if (rc == KEEL_OK && codec)
		rc = finish_compressed(stored, hashed, sink, err);
	return rc < 0 && codec ? rc : verify_stored(hashed, "diff_id", diff_id, rc, err);
}

static int read_layer(struct stream *stored, const struct layer *layer, struct member_sink *sink,
		      struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *hashed = NULL;
	const char *digest = layer->blob.digest;
	const struct codec *codec;
	struct span head;
	int rc;

	/* Media types are often wrong about the compression, and Docker's format has none. */
	TRY(stream_peek(stored, TAR_HEAD_BYTES, &head, err));
	codec = tar_probe(head) ? NULL : codec_detect(head);
	if (!digest[0])
		return read_tar(stored, codec, layer->diff_id, sink, err);
	TRY(stream_digest(digest_algorithm_of(digest), stored, &hashed, err));
	if (!codec && strcmp(digest, layer->diff_id) == 0)
		rc = read_members(hashed, sink, err);
	else
		rc = read_tar(hashed, codec, layer->diff_id, sink, err);
	return verify_stored(hashed, "digest", digest, rc, err); /* OCI-1 */
}

/* Without a sink, only check that the layer is there and has its size. */
static int visit_layer(struct oci *oci, const struct layer *layer, struct member_sink *sink,
		       struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *stored = NULL;
	uint64_t size_bytes;
	int rc = blob_open(oci->files, &layer->blob, &stored, &size_bytes, err);

	if (rc == KEEL_ENOENT && layer->is_foreign)
		rc = FAIL(
			err, KEEL_EFORMAT,
			"it is a foreign (non-distributable) layer, which the image does not hold");
	rc = blob_required(rc, err);
	if (rc == KEEL_OK && sink)
		rc = read_layer(stored, layer, sink, err);
	if (rc < 0 && may_be_damage(rc))
		error_prefix(err, "layer %s",
			     layer->blob.path ? layer->blob.path : layer->blob.digest);
	return rc;
}

int oci_unpack(struct oci *oci, struct index *index, struct member_sink *sink,
	       struct keel_error *err)
{
	const struct container *image = oci->chosen;

	for (size_t i = 0; i < image->layer_count; i++)
		TRY(visit_layer(oci, &image->layers[i], NULL, err));
	for (size_t i = 0; i < image->layer_count; i++) {
		index_begin_layer(index);
		TRY(visit_layer(oci, &image->layers[i], sink, err));
	}
	return KEEL_OK;
}
