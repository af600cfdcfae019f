/* sync.c - the steps in order, and the refusals between them. */
#include <unistd.h>

#include "jobs/sync/read_pool.h"

#define MIB ((uint64_t)1 << 20)

int sync_poll(const struct sync *sync, struct keel_error *err)
{
	return job_tx_tick(sync->request.job_tx, NULL, err);
}

int sync_tick(const struct sync *sync, enum keel_phase phase, uint64_t done, uint64_t total,
	      struct keel_error *err)
{
	const struct keel_progress progress = { phase, done, total };

	return job_tx_tick(sync->request.job_tx, &progress, err);
}

static bool is_surely_written(const struct item *item)
{
	return !item->may_stay && !item->rare->group;
}

/* Old files stay until the commit, so what is replaced or deleted frees nothing in time. */
static int check_space(const struct sync *sync, bool (*counts)(const struct item *item),
		       struct keel_error *err)
{
	uint64_t need = 0, room = 0;

	FOR_EACH_ITEM(item, sync)
		if (item->kind == KEEL_FILE && counts(item))
			need += MIN(item_data_bytes(item), UINT64_MAX - MIB - need);
	if (!need || sync_has(sync, KEEL_SYNC_NO_SPACE_CHECK))
		return KEEL_OK;
	TRY(keel_tx_space(sync->tx, &room, err));
	if (need <= room)
		return KEEL_OK;
	return FAIL_AT_REASON(
		sync->root, err, KEEL_ENOSPC, KEEL_REASON_SPACE_CHECK,
		"not enough space: the new data takes %ju bytes (%ju MiB), and %ju bytes "
		"(%ju MiB) are free",
		(uintmax_t)need, (uintmax_t)((need + MIB - 1) / MIB), (uintmax_t)room,
		(uintmax_t)(room / MIB));
}

static void count_need(const struct sync *sync)
{
	FOR_EACH_ITEM(item, sync)
		if (item_is_written(item))
			job_tx_need(sync->request.job_tx, item->kind == KEEL_FILE
								  ? item_data_bytes(item)
								  : item->kind == KEEL_DIRECTORY);
}

static int run_steps(struct sync *sync, struct keel_error *err)
{
	TRY(exclude_compile(sync, err));
	TRY(sync_survey(sync, err));
	/* Each check runs before comparing, which takes long, and again when all is known. */
	TRY(dest_error_path(sync, slips_refuse(sync, err), err));
	TRY(dest_error_path(sync, check_space(sync, is_surely_written, err), err));
	TRY(sync_compare(sync, err));
	TRY(dest_error_path(sync, slips_refuse(sync, err), err));
	TRY(sync_link(sync, err));
	TRY(dest_error_path(sync, check_space(sync, item_is_written, err), err));
	count_need(sync);
	TRY(job_tx_explain(sync->request.job_tx, sync_stage_items(sync, err), err));
	return sync->request.copies ? links_note_copies(sync, err) : KEEL_OK;
}

static void side_free(struct side *side)
{
	table_free(&side->groups, HOST_HEAP);
	table_free(&side->traits, HOST_HEAP);
	arena_free(&side->arena);
}

static void free_items(struct sync *sync)
{
	table_free(&sync->places, HOST_HEAP);
	table_free(&sync->aliases, HOST_HEAP);
	side_free(&sync->source_side);
	side_free(&sync->dest_side);
	sync->root = NULL;
}

int sync_stage(const struct sync_request *request, struct sync **out, struct keel_error *err)
{
	struct sync *sync = *out = HEAP_NEW(HOST_HEAP, struct sync);
	int rc;

	if (!sync)
		return FAIL_MEMORY(err);
	*sync = (struct sync){
		.request = *request,
		.options = &request->job_tx->options,
		.tx = request->job_tx->target.tx,
		.limits = { request->job_tx->options.max_entries,
			    request->job_tx->options.max_depth },
		.source_side.arena = arena_on(HOST_HEAP),
		.dest_side.arena = arena_on(HOST_HEAP),
		.seed = host_runtime.random(&host_runtime),
		.uid = location_in_image(&request->job_tx->dest) ? 0 : geteuid(),
	};
	rc = run_steps(sync, err);
	crew_dismiss(sync);
	TRY(rc);

	TRY(report_prepare(sync, err));
	sync->root_mtime = item_mtime(sync->root);
	free_items(sync); /* the commit's plan can have their memory */
	return KEEL_OK;
}

void sync_free(struct sync *sync)
{
	if (!sync)
		return;
	free_items(sync);
	buf_free(&sync->changes);
	buf_free(&sync->change_path);
	heap_free(HOST_HEAP, sync);
}
