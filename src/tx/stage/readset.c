/*
 * readset.c - records each file's inode, size, mtime and ctime when it is read, and compares them
 * at the commit. Contents are never compared.
 */
#include "tx/stage/readset.h"

int readset_add(struct view *view, struct node *node, const struct keel_stat *stat,
		struct keel_error *err)
{
	const struct readset_entry read_file = { node, plan_stat_digest(stat),
						 executor_ctime_digest(stat) };

	if (!VEC_PUSH(view->root->heap, &view->readset, read_file))
		return FAIL_MEMORY(err);
	node->flags |= NODE_IN_READSET;
	return KEEL_OK;
}

int readset_add_once(struct view *view, struct node *node, struct keel_error *err)
{
	struct keel_stat stat;

	if (node->flags & (NODE_STAGED | NODE_IN_READSET))
		return KEEL_OK;
	TRY(node_identify(view->root, node, &stat, err));
	return readset_add(view, node, &stat, err);
}

static struct as_read as_read_of(const struct view *view, const struct readset_entry *read_file)
{
	const struct change *change = view_change(view, read_file->node->inode);

	return (struct as_read){ read_file->contents,
				 change && change->ctime_is_ours ? 0 : read_file->ctime };
}

static void locate_file(void *context, struct parallel_task *task)
{
	const struct view *view = context;

	task->targets[0] = node_dir_dentry(view->readset.at[task->index].node);
}

/* A file that moves is fully identified at its step (EXEC-1), so a cheaper stat does here. */
static int stat_again(struct tx_root *root, const struct node *node, struct store_dentry dentry,
		      struct keel_stat *out, struct keel_error *err)
{
	if (node->role == ROLE_FIXED)
		return tx_root_expect(root, dentry, KEEL_FILE, node_id(node), out, err);
	TRY(absence_is_conflict(STORE(root, stat, dentry, out, err), err));
	return out->inode == node->inode ? KEEL_OK : FAIL_CONFLICT(err);
}

static int check_file(void *context, struct parallel_task *task, struct keel_error *err)
{
	const struct view *view = context;
	const struct readset_entry *read_file = &view->readset.at[task->index];
	const struct as_read then = as_read_of(view, read_file);
	struct keel_stat stat;

	TRY(stat_again(view->root, read_file->node, task->dentries[0], &stat, err));
	if (then.contents != plan_stat_digest(&stat) ||
	    (then.ctime && then.ctime != executor_ctime_digest(&stat)))
		return FAIL_STALE(err);
	return KEEL_OK;
}

static void file_error_path(void *context, size_t index, struct keel_error *err)
{
	const struct view *view = context;

	node_name_in_error(view->readset.at[index].node, err);
}

int readset_check(struct view *view, struct keel_error *err)
{
	static const struct parallel_ops ops = { false, locate_file, check_file,
						 .set_error_path = file_error_path };

	return parallel_run(view->root, &ops, view, 0, view->readset.count, err);
}

int readset_pass_to_executor(const struct view *view, struct executor *exec, struct keel_error *err)
{
	if (!view->readset.count)
		return KEEL_OK;
	exec->as_read =
		heap_array(exec->root->heap, exec->plan->entries.count, sizeof(*exec->as_read));
	if (!exec->as_read)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < view->readset.count; i++)
		if (view->readset.at[i].node->flags & NODE_PLANNED)
			exec->as_read[view->readset.at[i].node->entry] =
				as_read_of(view, &view->readset.at[i]);
	return KEEL_OK;
}
