/*
 * container_list.h - the container images that a layout or an archive holds, as keel-archive lists
 * them in a reply. archive/oci/listing.c writes the list:
 *
 *	list	u32 images left out for lack of room, u16 count, image...
 *	image	u8 chosen, text id, text digest, text platform, text problem,
 *		u16 count, text tag..., u16 count, layer...
 *	layer	text digest, text diff_id, text media_type, u64 size
 *	text	u16 length, and as many bytes, none of them NUL
 */
#ifndef LINUX_IMAGE_CONTAINER_LIST_H
#define LINUX_IMAGE_CONTAINER_LIST_H

#include <keel/image.h>

#include "base/arena.h"
#include "base/bytes.h"

/* All zeros is an empty list. */
struct container_list {
	const struct keel_container_image *images;
	size_t count, omitted_count;
	struct arena arena; /* holds everything */
};

/*
 * Fill the empty `out` from an untrusted reply, using memory in proportion to the reply's size.
 * False if it is malformed or memory ran out; `out` is then still empty.
 */
MUST_CHECK bool container_list_decode(struct cursor *in, struct container_list *out);

/* Leaves it empty. */
void container_list_free(struct container_list *list);

#endif
