/* watch.c - a file's identity, size and times stand in for its contents. */
#include "tx/watch.h"

static struct stamp stamp_of(const struct keel_stat *stat)
{
	uint64_t contents = hash_u64(hash_u64(stat->size_bytes, 0), (uint64_t)stat->mtime.sec);

	return (struct stamp){
		.contents = (uint32_t)hash_u64(contents, stat->mtime.nsec),
		.ctime = (uint32_t)hash_u64(hash_u64((uint64_t)stat->ctime.sec, 0),
					    stat->ctime.nsec),
	};
}

int watch_start(struct view *view, struct node *node, struct keel_error *err)
{
	struct keel_stat stat;

	if (node->flags & (NODE_STAGED | NODE_WATCHED))
		return KEEL_OK;
	TRY(node_identify(view->site, node, &stat, err));
	node->stamp = stamp_of(&stat);
	node->flags |= NODE_WATCHED;
	return KEEL_OK;
}

static int watch_check(struct view *view, const struct node *node, struct keel_error *err)
{
	const struct change *change = view_change(view, node->id.inode);
	struct keel_stat stat;
	struct stamp now;

	TRY(node_identify(view->site, node, &stat, err));
	now = stamp_of(&stat);
	if (now.contents != node->stamp.contents ||
	    (now.ctime != node->stamp.ctime && !(change && change->ctime_is_ours)))
		return FAIL(err, KEEL_ECONFLICT, "someone else changed it after it was read");
	return KEEL_OK;
}

int watch_check_all(struct view *view, struct keel_error *err)
{
	for (size_t i = 0; i < view->nodes.count; i++) {
		const struct node *node = view->nodes.at[i];

		if (node->flags & NODE_WATCHED)
			TRY(node_blame(node, watch_check(view, node, err), err));
	}
	return KEEL_OK;
}
