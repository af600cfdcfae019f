/* index.c - creates and frees an index, and answers its owner's questions about it. */
#include "archive/index/state.h"
#include "linux/sys/runtime.h"

static void report_replaced(struct entries *entries, entry_id file)
{
	const struct index_options *options =
		&CONTAINER_OF(entries, struct index, entries)->options;

	options->on_replaced(options->context, options->first_node + file,
			     entry_stored_bytes(entry_at(entries, file)));
}

static int start_tree(struct index *index, struct keel_error *err)
{
	const struct attr_set fixed[] = {
		[ATTRS_IMPLIED] = { .mode = 0755,
				    .stat_flags = KEEL_STAT_IMPLIED | KEEL_STAT_NO_OWNER },
		[ATTRS_RENEWED] = { .mode = 0755, .stat_flags = KEEL_STAT_NO_OWNER },
		[ATTRS_WHITEOUT] = { 0 },
		[ATTRS_LOWER_LINK] = { .mode = 0777, .stat_flags = KEEL_STAT_LOWER_LINK },
	};
	uint32_t number;

	for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
		TRY(attr_sets_intern(&index->attr_sets, &fixed[i], &number, err));
	TRY(entries_init(&index->entries, index->arena.heap, index->options.seed, err));
	index->entries.on_dropped = index->options.on_replaced ? report_replaced : NULL;
	return KEEL_OK;
}

int index_new(const struct index_options *options, struct index **out, struct keel_error *err)
{
	const struct heap *heap = options->heap ? options->heap : HOST_HEAP;
	struct index *index;
	int rc;

	/* Stripping each layer would skip the whiteouts at its top, and misdirect its symlinks. */
	if (options->mode == INDEX_MERGED_LAYERS && options->strip_components)
		return FAIL(err, KEEL_EINVAL,
			    "components cannot be stripped from a container image; "
			    "name a directory inside it instead");
	index = HEAP_NEW(heap, struct index);
	if (!index)
		return FAIL_MEMORY(err);
	index->options = *options;
	index->limits = (struct walk_limits){ options->max_entries, options->max_depth };
	index->arena = arena_on(heap);
	index->attr_sets = (struct attr_sets){ .arena = &index->arena, .seed = options->seed };
	index->cached_path = index->missing = index->pending = buf_on(heap);
	index->layer = 1;
	index->first_of_layer = ROOT_ENTRY + 1;
	rc = start_tree(index, err);
	if (rc < 0)
		index_drop(&index);
	else
		*out = index;
	return rc;
}

void index_drop(struct index **index)
{
	struct index *gone = *index;

	if (!gone)
		return;
	entries_free(&gone->entries);
	attr_sets_free(&gone->attr_sets);
	VEC_FREE(gone->arena.heap, &gone->waiting_markers);
	buf_free(&gone->cached_path);
	buf_free(&gone->missing);
	buf_free(&gone->pending);
	arena_free(&gone->arena);
	heap_free(gone->arena.heap, gone);
	*index = NULL;
}

void index_set_position(struct index *index, fs_node node, uint64_t position)
{
	uint64_t id = node - index->options.first_node;

	ASSERT(id < index->entries.count && index_entry(index, (entry_id)id)->kind == KEEL_FILE);
	index_entry(index, (entry_id)id)->file.position = position;
}

void index_last_path(const struct index *index, struct buf *out)
{
	entries_path(&index->entries, index->last_added, out);
}

struct index_summary index_summarize(const struct index *index)
{
	return (struct index_summary){
		.next_node = index->options.first_node + index->entries.count,
		.entry_count = index->entry_count,
		.has_acls = index->has_acls,
		.memory_bytes = sizeof(*index) + entries_memory_bytes(&index->entries) +
				attr_sets_memory_bytes(&index->attr_sets) +
				index->arena.total_bytes,
		.next_strip = index->options.mode == INDEX_MERGED_LAYERS ? 0 : index->next_strip,
	};
}
