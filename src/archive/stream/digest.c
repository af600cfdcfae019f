/* digest.c - hashes a stream's bytes with nettle, as they are lent. */
#include "archive/stream/digest.h"

#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha2.h>
#include <stdlib.h>

union hash_context {
	struct sha256_ctx sha256;
	struct sha512_ctx sha512;
};

struct digest_stream {
	struct stream stream;
	struct stream *input;
	const struct nettle_hash *hash;
	union hash_context context;
	const uint8_t *result; /* if the input will know it, which spares hashing here */
	struct hasher *hasher; /* if not NULL, it does the hashing */
};

static struct digest_stream *self_of(struct stream *stream)
{
	return CONTAINER_OF(stream, struct digest_stream, stream);
}

static int fill(struct stream *stream, struct span *out, struct keel_error *err)
{
	struct digest_stream *self = self_of(stream);

	TRY(stream_peek(self->input, 1, out, err));
	stream_consume(self->input, out->len);
	if (self->hasher)
		self->hasher->update(self->hasher, *out);
	else if (out->len && !self->result)
		self->hash->update(&self->context, out->len, out->ptr);
	return KEEL_OK;
}

static void close_stream(struct stream *stream)
{
	free(self_of(stream));
}

int stream_digest(enum digest_algorithm algorithm, struct stream *input, struct stream **out,
		  struct keel_error *err)
{
	static const struct stream_ops ops = { .fill = fill, .close = close_stream };
	struct digest_stream *self = malloc(sizeof(*self));

	if (!self)
		return FAIL_MEMORY(err);
	*self = (struct digest_stream){
		.stream = { &ops, input->source,
			    .source_offset = input->source_offset + input->consumed_bytes },
		.input = input,
		.hash = algorithm == DIGEST_SHA256 ? &nettle_sha256 : &nettle_sha512,
		.result =
			algorithm == DIGEST_SHA256 && !input->consumed_bytes ? input->sha256 : NULL,
	};
	self->hash->init(&self->context);
	*out = &self->stream;
	return KEEL_OK;
}

void digest_delegate(struct stream *stream, struct hasher *hasher)
{
	struct digest_stream *self = self_of(stream);

	if (self->hash == &nettle_sha256 && !self->result)
		self->hasher = hasher;
}

int digest_finish(struct stream *stream, char hex[DIGEST_HEX_BYTES], struct keel_error *err)
{
	const struct digest_stream *self = self_of(stream);
	const size_t bytes = self->hash->digest_size;
	uint8_t digest[SHA512_DIGEST_SIZE];
	union hash_context context;
	uint64_t skipped;

	TRY(stream_skip(stream, UINT64_MAX, &skipped, err));
	context = self->context; /* nettle resets the one that it is given */
	if (self->hasher)
		TRY(self->hasher->finish(self->hasher, digest, err));
	else
		self->hash->digest(&context, bytes, digest);
	base16_encode_update(hex, bytes, self->result ? self->result : digest);
	hex[BASE16_ENCODE_LENGTH(bytes)] = '\0';
	return KEEL_OK;
}
