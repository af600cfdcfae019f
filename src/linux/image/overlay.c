/*
 * overlay.c - starts an overlay's helper with a memory budget and no disk, connects it to its
 * layers through layer_proxy.h, and wraps it in a struct image.
 */
#include "linux/image/overlay.h"

#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "linux/image/layer_proxy.h"

/* About 2.7 million entries. */
#define INDEX_BYTES ((uint64_t)1 << 30)

/* More than any machine can address, yet small enough that sums with it do not overflow. */
#define LARGEST_BUDGET_BYTES ((uint64_t)1 << 60)

/* No name takes less of the budget or the index. */
enum { LEAST_NAME_BYTES = 64 };

static uint64_t budget_of(uint64_t given_bytes)
{
	if (given_bytes)
		return MIN(given_bytes, LARGEST_BUDGET_BYTES);
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 4;
}

uint64_t overlay_most_entries(uint64_t budget_bytes)
{
	return (budget_of(budget_bytes) + INDEX_BYTES) / LEAST_NAME_BYTES;
}

static int start(struct image *image, const struct overlay_layers *layers, uint64_t budget_bytes,
		 struct keel_error *err)
{
	const struct helper_overlay overlay = {
		.layer_count = layers->count,
		.budget_bytes = budget_bytes,
		.index_bytes = INDEX_BYTES,
		.oci_layers = layers->oci_layers,
		.resumes_top = layers->resumes_top,
		.ignores_case =
			layers->count && fs_has(&layers->images[0]->traits, FS_TRAIT_DOS_NAMES),
	};
	struct replica *first = &image->replicas[0];
	struct session *session;

	/*
	 * The factor of two is for malloc()'s overhead and fragmentation, which neither limit
	 * counts.
	 */
	TRY(session_start_diskless(2 * (budget_bytes + INDEX_BYTES), &image->options,
				   &first->session, err));
	session = first->session;
	session->proxy = layer_proxy_new(&session->process.endpoint, layers);
	if (!session->proxy)
		return FAIL_MEMORY(err);
	session->client.endpoint = session->proxy;
	text_format(image->volume.type, sizeof(image->volume.type), "overlay");
	TRY(session_overlay(session, &overlay, err));
	TRY(image_serve(image, first, &image->root, err));
	first->root = image->root;
	image->traits = session->traits;
	return KEEL_OK;
}

int overlay_image_open(const struct overlay_layers *layers, uint64_t budget_bytes,
		       const struct keel_image_options *options, struct image **out,
		       struct keel_error *err)
{
	struct image *image = NULL;
	int rc = image_new(true, options, &image, err);

	ASSERT(layers->count <= FS_MAX_LAYERS);
	if (rc == KEEL_OK)
		rc = start(image, layers, budget_of(budget_bytes), err);
	if (rc < 0)
		image_close(image);
	else
		*out = image;
	return rc;
}
