/* diff.c - sets a comparison up, runs its steps in order, and connects it to the read pool. */
#include "jobs/diff/exclude.h"
#include "jobs/diff/internal.h"

int diff_progress(struct tree_diff *diff, uint32_t phase, uint64_t done, uint64_t total,
		  struct keel_error *err)
{
	const struct keel_progress progress = { phase, done, total };

	return diff->request.hooks.progress ? diff->request.hooks.progress(diff, &progress, err)
					    : KEEL_OK;
}

static int pool_path(const struct read_file *file, struct arena *arena, const char **out,
		     struct keel_error *err)
{
	return item_path(item_of_file(file), PATH_IN_SOURCE, arena, out, err);
}

static int pool_error_path(struct read_pool *pool, int rc, struct keel_error *err)
{
	return source_error_path(CONTAINER_OF(pool, struct tree_diff, pool), rc, err);
}

static int pool_progress(struct read_pool *pool, uint32_t phase, uint64_t done_bytes,
			 uint64_t total_bytes, struct keel_error *err)
{
	return diff_progress(CONTAINER_OF(pool, struct tree_diff, pool), phase, done_bytes,
			     total_bytes, err);
}

int diff_read_source(struct tree_diff *diff, bool (*wants)(const struct item *item, void *context),
		     const struct read_pass_ops *ops, void *context, struct keel_error *err)
{
	CLEANUP(read_pass_free) struct read_pass pass;

	read_pass_init(&pass, &diff->pool, ops, context);
	FOR_EACH_ITEM(item, diff)
		if (wants(item, context))
			TRY(read_pass_add(&pass, &item->file, item->flags & ITEM_SPARSE,
					  item_data_bytes(item), item->depth, err));
	return read_pass_run(&pass, err);
}

int diff_init(struct tree_diff *diff, const struct diff_request *request, struct keel_error *err)
{
	static const struct read_pool_ops pool_ops = { pool_path, pool_error_path, pool_progress };

	*diff = (struct tree_diff){
		.request = *request,
		.seed = host_runtime.random(&host_runtime),
		.scan_heap.arena = arena_on(HOST_HEAP),
		.match_heap.arena = arena_on(HOST_HEAP),
		.pool = { &pool_ops, request->source, .jobs = request->jobs },
	};
	TRY(exclude_compile(diff, err));
	diff->root = item_new(&diff->scan_heap, NULL,
			      span_str(request->dest_path ? request->dest_path : ""));
	if (!diff->root)
		return FAIL_MEMORY(err);
	if (request->finds_deleted && !request->source->is_changes)
		diff->root->flags = ITEM_COMPLETE;
	return KEEL_OK;
}

int diff_run(struct tree_diff *diff, struct keel_error *err)
{
	TRY(diff_match_names(diff, err));
	TRY(diff_compare_contents(diff, err));
	diff_choose_actions(diff);
	return KEEL_OK;
}

void diff_free(struct tree_diff *diff)
{
	read_pool_close(&diff->pool);
	exclude_set_free(&diff->excludes);
	table_free(&diff->aliases, HOST_HEAP);
	item_heap_free(&diff->scan_heap);
	item_heap_free(&diff->match_heap);
	diff->root = NULL;
}
