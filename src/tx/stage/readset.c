/* readset.c - a file's identity, size and times stand in for its contents. */
#include "tx/stage/readset.h"

int watch_add(struct view *view, struct node *node, const struct keel_stat *stat,
	      struct keel_error *err)
{
	const struct watch watch = { node, plan_witness(stat), run_ctime_digest(stat) };

	if (!VEC_PUSH(view->site->heap, &view->watches, watch))
		return FAIL_MEMORY(err);
	node->flags |= NODE_WATCHED;
	return KEEL_OK;
}

int watch_start(struct view *view, struct node *node, struct keel_error *err)
{
	struct keel_stat stat;

	if (node->flags & (NODE_STAGED | NODE_WATCHED))
		return KEEL_OK;
	TRY(node_identify(view->site, node, &stat, err));
	return watch_add(view, node, &stat, err);
}

static struct as_read as_read_of(const struct view *view, const struct watch *watch)
{
	const struct change *change = view_change(view, watch->node->inode);

	return (struct as_read){ watch->contents,
				 change && change->ctime_is_ours ? 0 : watch->ctime };
}

static void locate_watch(void *context, struct chore *chore)
{
	const struct view *view = context;

	chore->spots[0] = node_spot(view->watches.at[chore->index].node);
}

/* One that moves is identified as it does (EXEC-1), so its generation can wait. */
static int look_again(struct tx_root *site, const struct node *node, struct store_dentry dentry,
		      struct keel_stat *out, struct keel_error *err)
{
	if (node->role == ROLE_FIXED)
		return tx_root_expect(site, dentry, KEEL_FILE, node_id(node), out, err);
	TRY(absence_is_conflict(STORE(site, stat, dentry, out, err), err));
	return out->inode == node->inode ? KEEL_OK : FAIL_CONFLICT(err);
}

static int check_watch(void *context, struct chore *chore, struct keel_error *err)
{
	const struct view *view = context;
	const struct watch *watch = &view->watches.at[chore->index];
	const struct as_read then = as_read_of(view, watch);
	struct keel_stat stat;

	TRY(look_again(view->site, watch->node, chore->dentries[0], &stat, err));
	if (then.contents != plan_witness(&stat) ||
	    (then.ctime && then.ctime != run_ctime_digest(&stat)))
		return FAIL_STALE(err);
	return KEEL_OK;
}

static void watch_error_path(void *context, size_t index, struct keel_error *err)
{
	const struct view *view = context;

	node_name_in_error(view->watches.at[index].node, err);
}

int watch_check_all(struct view *view, struct keel_error *err)
{
	static const struct gang_ops ops = { false, locate_watch, check_watch,
					     .set_error_path = watch_error_path };

	return gang_work(view->site, &ops, view, 0, view->watches.count, err);
}

int watch_hand_to_run(const struct view *view, struct run *run, struct keel_error *err)
{
	if (!view->watches.count)
		return KEEL_OK;
	run->as_read = heap_array(run->site->heap, run->plan->entries.count, sizeof(*run->as_read));
	if (!run->as_read)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < view->watches.count; i++)
		if (view->watches.at[i].node->flags & NODE_PLANNED)
			run->as_read[view->watches.at[i].node->entry] =
				as_read_of(view, &view->watches.at[i]);
	return KEEL_OK;
}
