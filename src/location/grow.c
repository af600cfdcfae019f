/*
 * grow.c - chooses the sizes to which a volume grows, and answers a server's KEEL_ENOSPC.
 *
 * Only the server knows what a size would add in free blocks and inodes, so the size is found by
 * asking it about candidates. image_resize() does the growing.
 */
#include "location/grow.h"

#include "linux/image/resize.h"

/* Sizes are multiples of this, so that a partition ends where the next would begin. */
#define UNIT_BYTES ((uint64_t)1 << 20)
#define MOST_UNITS ((uint64_t)INT64_MAX / UNIT_BYTES)

enum {
	/* A step adds this part of what has been sent. That bounds both the steps and the waste. */
	STEP_DIVISOR = 16,
	MAX_STEPS_PER_REQUEST = 16,
	/* Above what a request takes beside its data, and what a block log keeps in reserve. */
	OVERHEAD_BLOCKS = 4096,
};

static int ask(struct image *image, struct fs_call *call, struct keel_error *err)
{
	size_t done;

	return vfs_submit(image->user, image->root, call, 1, FS_RUN_ALL, &done, err);
}

static int ask_usage(struct image *image, struct fs_usage *out, struct keel_error *err)
{
	struct fs_call call = { .request.op = FS_STATFS };

	TRY(ask(image, &call, err));
	*out = call.usage;
	return KEEL_OK;
}

static int ask_growth(struct image *image, uint64_t size_bytes, struct fs_growth *out,
		      struct keel_error *err)
{
	struct fs_call call = { .request = { FS_CHECK_GROW, .offset = size_bytes } };

	TRY(ask(image, &call, err));
	*out = call.growth;
	return KEEL_OK;
}

int grower_check_filesystem(struct grower *grower, struct keel_error *err)
{
	struct fs_growth growth;

	return ask_growth(grower->image, 0, &growth, err);
}

static bool has_room(const struct fs_usage *usage, const struct fs_growth *growth, struct room room)
{
	return add_saturating(usage->free_bytes, growth->added_bytes) >= room.bytes &&
	       add_saturating(usage->free_inodes, growth->added_inodes) >= room.inodes;
}

/* A size that is refused ends the search too, and is refused again afterwards. */
static bool is_too_small(struct image *image, const struct fs_usage *usage, uint64_t size_bytes,
			 struct room wanted)
{
	struct fs_growth growth;

	return ask_growth(image, size_bytes, &growth, NULL) == KEEL_OK &&
	       (growth.new_bytes == growth.old_bytes || !has_room(usage, &growth, wanted));
}

/* Double the growth until it is enough, and then bisect. */
static uint64_t search_size(struct image *image, const struct fs_usage *usage, uint64_t old_bytes,
			    struct room wanted)
{
	uint64_t small = old_bytes / UNIT_BYTES, large = small + 1;

	for (uint64_t stride = 1;
	     large < MOST_UNITS && is_too_small(image, usage, large * UNIT_BYTES, wanted);
	     stride *= 2) {
		small = large;
		large = MIN(large + stride, MOST_UNITS);
	}
	while (large - small > 1) {
		uint64_t middle = small + (large - small) / 2;

		if (is_too_small(image, usage, middle * UNIT_BYTES, wanted))
			small = middle;
		else
			large = middle;
	}
	return large * UNIT_BYTES;
}

static int check_size(struct image *image, uint64_t size_bytes, struct keel_error *err)
{
	const struct resize_request request = { RESIZE_TO, size_bytes, .only_checks = true };
	struct resize_outcome outcome;

	return image_resize(image, &request, &outcome, err);
}

int grower_find_size(struct grower *grower, struct room least, struct room wanted,
		     uint64_t *size_bytes, struct keel_error *err)
{
	struct image *image = grower->image;
	struct fs_growth growth;
	struct fs_usage usage;
	int rc;

	TRY(ask_usage(image, &usage, err));
	TRY(ask_growth(image, 0, &growth, err));
	*size_bytes = search_size(image, &usage, growth.old_bytes, wanted);
	rc = check_size(image, *size_bytes, err);
	if (rc < 0 && image->volume.size_bytes < *size_bytes &&
	    !is_too_small(image, &usage, image->volume.size_bytes, least) &&
	    check_size(image, image->volume.size_bytes, NULL) == KEEL_OK) {
		*size_bytes = image->volume.size_bytes;
		return KEEL_OK;
	}
	return rc;
}

int grower_resize(struct grower *grower, uint64_t size_bytes, struct keel_error *err)
{
	const struct resize_request request = { RESIZE_TO, size_bytes, !grower->image->writable };
	struct resize_outcome outcome;

	TRY(image_resize(grower->image, &request, &outcome, err));
	if (!grower->old_bytes)
		grower->old_bytes = outcome.before.filesystem_bytes;
	grower->new_bytes = outcome.after.filesystem_bytes;
	return KEEL_OK;
}

int grower_make_room(struct grower *grower, struct room wanted, struct keel_error *err)
{
	struct fs_usage usage;
	uint64_t size_bytes;

	if (!grower_is_wanted(grower) || grower->is_deferring)
		return KEEL_OK;
	TRY(ask_usage(grower->image, &usage, err));
	if (has_room(&usage, &(struct fs_growth){ 0 }, wanted) ||
	    grower_find_size(grower, (struct room){ 0 }, wanted, &size_bytes, NULL) < 0)
		return KEEL_OK;
	return grower_resize(grower, size_bytes, err);
}

int grower_explain(const struct keel_error *cause, struct keel_error *err)
{
	if (!err || error_has_reason(err, KEEL_REASON_CANNOT_GROW))
		return KEEL_ENOSPC;
	error_append_reason(err, KEEL_REASON_CANNOT_GROW, "; the volume cannot grow");
	error_append(err, ": ");
	error_append_cause(err, cause);
	return KEEL_ENOSPC;
}

/* What to have free after the next step. False if `refused` does not lack room. */
static bool choose_step(const struct grower *grower, const struct fs_usage *usage,
			const struct fs_request *refused, struct room *out)
{
	uint64_t sent_bytes = grower->sent.bytes + grower->sent.inodes * usage->block_bytes;
	bool lacks_inodes = refused->op == FS_CREATE && !usage->free_inodes;

	*out = (struct room){
		.bytes = add_saturating(usage->free_bytes, sent_bytes / STEP_DIVISOR),
		.inodes = lacks_inodes ? 1 + grower->sent.inodes / STEP_DIVISOR : 0,
	};
	return lacks_inodes || usage->free_bytes < refused->data_bytes + (uint64_t)OVERHEAD_BLOCKS *
										 usage->block_bytes;
}

/* `err` holds the server's KEEL_ENOSPC, which is returned unless the volume has grown. */
static int grow_for(struct grower *grower, const struct fs_request *refused, struct keel_error *err)
{
	struct keel_error *refusal = &grower->refusal;
	struct fs_usage usage;
	struct room wanted;
	uint64_t size_bytes;

	if (!grower_is_wanted(grower) || error_has_reason(err, KEEL_REASON_HOST_DISK_FULL))
		return KEEL_ENOSPC;
	if (refusal->code || grower_check_filesystem(grower, refusal) < 0)
		return grower_explain(refusal, err);
	if (grower->is_deferring || ask_usage(grower->image, &usage, NULL) < 0 ||
	    !choose_step(grower, &usage, refused, &wanted))
		return KEEL_ENOSPC;
	if (grower_find_size(grower, (struct room){ 0, !!wanted.inodes }, wanted, &size_bytes,
			     refusal) < 0)
		return grower_explain(refusal, err);
	if (grower_resize(grower, size_bytes, refusal) < 0)
		return refusal->code == KEEL_ENOSPC ? grower_explain(refusal, err)
						    : error_repeat(refusal, err);
	refusal->code = KEEL_OK;
	return KEEL_OK;
}

static void note_done(struct grower *grower, const struct fs_call *calls, size_t count)
{
	for (const struct fs_call *call = calls; call < calls + count; call++) {
		enum fs_op op = call->request.op;

		if (op == FS_CREATE || op == FS_WRITE)
			grower->sent.bytes += call->request.data_bytes;
		grower->sent.inodes += op == FS_CREATE;
		if (op == FS_DEFER_COMMIT || op == FS_RESUME_COMMITS)
			grower->is_deferring = op == FS_DEFER_COMMIT;
	}
}

/* A request that found no room has changed nothing, or has written only a start of its own data. */
static int submit_and_grow(struct grower *grower, struct fs_call *calls, size_t count,
			   enum fs_run how, size_t *done, struct keel_error *err)
{
	struct image *image = grower->image;

	*done = 0;
	for (unsigned steps = 0;; steps++) {
		size_t first = how == FS_RUN_GROUP ? 0 : *done, more = 0;
		int rc = vfs_submit(image->user, image->root, calls + first, count - first, how,
				    &more, err);

		note_done(grower, calls + first, more);
		steps = first + more > *done ? 0 : steps;
		*done = first + more;
		if (rc != KEEL_ENOSPC || *done == count || steps == MAX_STEPS_PER_REQUEST)
			return rc;
		TRY(grow_for(grower, &calls[*done].request, err));
	}
}

int grower_submit(struct grower *grower, struct fs_call *calls, size_t count, enum fs_run how,
		  size_t *done, struct keel_error *err)
{
	struct keel_error unwanted;
	int rc;

	image_hold_server(grower->image);
	rc = submit_and_grow(grower, calls, count, how, done, err ? err : &unwanted);
	image_release_server(grower->image);
	return rc;
}
