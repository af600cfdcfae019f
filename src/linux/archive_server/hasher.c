/* hasher.c - copies bytes into the window's hash slots, so that keel hashes them on another core.
 */
#include "linux/archive_server/link.h"
#include "proto/wire.h"

static struct link *link_of(struct hasher *hasher)
{
	return CONTAINER_OF(hasher, struct link, hasher);
}

static struct cursor send_slot(struct link *link)
{
	uint8_t body[sizeof(uint32_t)];

	store_le32(body, (uint32_t)link->hash_bytes);
	link->hash_slot = (link->hash_slot + 1) % ARCHIVE_HASH_SLOTS;
	link->hash_bytes = 0;
	return link_call(link, ARCHIVE_HASH, span_of(body, sizeof(body)));
}

static void update(struct hasher *hasher, struct span data)
{
	struct link *link = link_of(hasher);
	struct span part;

	while (data.len &&
	       span_take(&data, MIN(data.len, ARCHIVE_SLOT_BYTES - link->hash_bytes), &part)) {
		uint8_t *slot = archive_hash_slot(link->channel->port.window, link->hash_slot);

		mem_copy(slot + link->hash_bytes, part.ptr, part.len);
		link->hash_bytes += part.len;
		if (link->hash_bytes == ARCHIVE_SLOT_BYTES)
			send_slot(link);
	}
}

static int finish(struct hasher *hasher, uint8_t digest[HASHER_DIGEST_BYTES],
		  struct keel_error *err)
{
	struct cursor answer = send_slot(link_of(hasher));
	struct span given = cursor_span(&answer, HASHER_DIGEST_BYTES);

	if (!wire_at_end(&answer))
		return FAIL(err, KEEL_EINVAL, "not a digest");
	mem_copy(digest, given.ptr, given.len);
	return KEEL_OK;
}

void link_init_hasher(struct link *link)
{
	link->hasher = (struct hasher){ update, finish };
}
