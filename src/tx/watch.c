/* watch.c - a file's identity, size and times stand in for its contents. */
#include "tx/watch.h"

static struct watch watch_of(const struct node *node, const struct keel_stat *stat)
{
	uint64_t contents = hash_u64(hash_u64(stat->size_bytes, 0), (uint64_t)stat->mtime.sec);

	return (struct watch){
		.node = node,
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
	if (!VEC_PUSH(view->site->heap, &view->watches, watch_of(node, &stat)))
		return FAIL_MEMORY(err);
	node->flags |= NODE_WATCHED;
	return KEEL_OK;
}

static int watch_check(struct view *view, const struct watch *then, struct keel_error *err)
{
	const struct change *change = view_change(view, then->node->inode);
	struct keel_stat stat;
	struct watch now;

	TRY(node_identify(view->site, then->node, &stat, err));
	now = watch_of(then->node, &stat);
	if (now.contents != then->contents ||
	    (now.ctime != then->ctime && !(change && change->ctime_is_ours)))
		return FAIL(err, KEEL_ECONFLICT, "someone else changed it after it was read");
	return KEEL_OK;
}

int watch_check_all(struct view *view, struct keel_error *err)
{
	for (size_t i = 0; i < view->watches.count; i++) {
		const struct watch *watch = &view->watches.at[i];

		TRY(node_blame(watch->node, watch_check(view, watch, err), err));
	}
	return KEEL_OK;
}
