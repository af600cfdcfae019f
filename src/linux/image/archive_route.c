/*
 * archive_route.c - checks the files and pieces that keel-archive hands over, and decides where the
 * data of each file goes. Every limit is applied to a file's declared size, before its data comes.
 */
#include <fnmatch.h>
#include <string.h>

#include "base/entry.h"
#include "base/text.h"
#include "base/walk_limits.h"
#include "linux/image/archive_pass.h"
#include "linux/sys/runtime.h"
#include "proto/wire.h"

/* A container image in an archive has two trees, each with a root. */
static uint64_t most_nodes(const struct archive_image *archive)
{
	uint64_t entries = archive->request.max_entries;

	return 2 * (entries ? MIN(entries, UINT32_MAX) : WALK_DEFAULT_ENTRIES) + 4;
}

/* Only a guess at what a glob will turn out to match, so fnmatch(3) is close enough. */
static bool may_match(struct span name, struct span pattern)
{
	char name_text[NAME_MAX + 1], pattern_text[NAME_MAX + 1];

	text_format(name_text, sizeof(name_text), "%.*s", SPAN_ARG(name));
	text_format(pattern_text, sizeof(pattern_text), "%.*s", SPAN_ARG(pattern));
	return span_equal(name, pattern) || fnmatch(pattern_text, name_text, FNM_PERIOD) == 0;
}

static bool is_below(struct span path, const char *top, bool (*matches)(struct span, struct span))
{
	struct span rest = span_str(top ? top : ""), wanted, name;

	while (path_next(&rest, &wanted))
		if (!path_next(&path, &name) || !matches(name, wanted))
			return false;
	return true;
}

static int find_sink(struct archive_pass *pass, struct keel_error *err)
{
	const struct archive_plan *plan = pass->plan;

	if (pass->has_asked_for_sink || !plan->open_sink)
		return KEEL_OK;
	pass->has_asked_for_sink = true;
	return plan->open_sink(plan->context, &pass->unpack.sink, err);
}

/* ARCHIVE-1 */
static int choose_route(struct archive_pass *pass, struct unpacked_file *file,
			struct keel_error *err)
{
	const char *below = pass->plan->below;
	bool is_likely = is_below(file->file.path, below, span_equal);

	file->route = file->file.must_be_spooled ? ROUTE_SPOOL : ROUTE_NOWHERE;
	if (file->file.must_be_spooled || pass->plan->reads_no_data)
		return KEEL_OK;
	TRY(find_sink(pass, err));
	if (pass->unpack.sink && is_likely)
		TRY(pass->unpack.sink->offer(pass->unpack.sink, file, err));
	if (!pass->unpack.sink && !is_likely && strpbrk(below, "*?["))
		is_likely = is_below(file->file.path, below, may_match);
	if (file->record)
		file->route = ROUTE_SINK;
	else if (!pass->archive->is_rereadable || (is_likely && !pass->unpack.sink))
		file->route = ROUTE_SPOOL;
	return KEEL_OK;
}

static int route_first_time(struct archive_pass *pass, struct unpacked_file *file,
			    struct keel_error *err)
{
	static const uint8_t data_of_route[] = { [ROUTE_NOWHERE] = DATA_DROPPED,
						 [ROUTE_SPOOL] = DATA_SPOOLED,
						 [ROUTE_SINK] = DATA_WITH_SINK };
	struct archive_image *archive = pass->archive;
	fs_node node = file->file.node;

	if (node && archive_node_data(archive, node) != DATA_IN_PLACE)
		return pass_reject(pass, "one file twice", err);
	while (archive->nodes.count <= node)
		if (!VEC_PUSH(HOST_HEAP, &archive->nodes, DATA_IN_PLACE))
			return FAIL_MEMORY(err);
	TRY(choose_route(pass, file, err));
	archive->nodes.at[node] = data_of_route[file->route];
	archive->dropped_count += file->route == ROUTE_NOWHERE;
	return KEEL_OK;
}

static void route_if_wanted(struct archive_image *archive, struct unpacked_file *file)
{
	if (archive_node_data(archive, file->file.node) != DATA_WANTED)
		return;
	archive->nodes.at[file->file.node] = DATA_SPOOLED;
	archive->wanted_count--;
	file->route = ROUTE_SPOOL;
}

static int fail_dropped(uint64_t most, struct keel_error *err)
{
	return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_SPOOL,
			   "holds more than %ju bytes that would only be passed over",
			   (uintmax_t)most);
}

/*
 * Passing over a bomb would take minutes. Of a pipe, only the part that has come is known, so there
 * the pieces that are yet to come do not count.
 */
static int check_expansion(const struct archive_pass *pass, struct keel_error *err)
{
	uint64_t input_bytes = MAX(pass->file->size_bytes, pass->fed_bytes);
	uint64_t most =
		MIN(pass->archive->spool.limit_bytes, INT64_MAX) +
		MIN(input_bytes, INT64_MAX / ARCHIVE_MOST_EXPANSION) * ARCHIVE_MOST_EXPANSION;
	bool counts_rest = pass->file->kind == IMAGE_SEEKABLE || !pass->large.is_dropped;

	if (pass->kind == PASS_FIRST &&
	    pass->dropped_bytes - (counts_rest ? 0 : pass->large.left_bytes) > most)
		return fail_dropped(most, err);
	return KEEL_OK;
}

static int count_data(struct archive_pass *pass, const struct unpacked_file *file,
		      struct keel_error *err)
{
	uint64_t bytes = file->file.stored_bytes, most = pass->archive->request.max_dropped_bytes;

	if (file->route == ROUTE_SPOOL)
		TRY(spool_reserve(&pass->archive->spool, bytes, err));
	if (file->route == ROUTE_NOWHERE && pass->kind == PASS_FIRST &&
	    bytes > most - pass->dropped_bytes)
		return fail_dropped(most, err);
	pass->dropped_bytes += file->route == ROUTE_NOWHERE ? bytes : 0;
	pass->spool_end += bytes;
	return KEEL_OK;
}

/* The paths have room already, so the copy of this one does not move them. */
static int take_file(struct archive_pass *pass, struct cursor *body, struct unpacked_file *out,
		     struct keel_error *err)
{
	struct buf *paths = &pass->batch->paths;

	*out = (struct unpacked_file){ .spool_offset = pass->spool_end };
	if (!archive_file_decode(body, &out->file) || out->file.node >= most_nodes(pass->archive) ||
	    ++pass->file_count >= most_nodes(pass->archive))
		return pass_reject(pass, "an invalid file", err);
	buf_put(paths, out->file.path);
	buf_u8(paths, 0);
	out->file.path.ptr = paths->ptr + paths->len - 1 - out->file.path.len;

	if (pass->kind == PASS_FIRST)
		TRY(route_first_time(pass, out, err));
	else if (pass->kind == PASS_FETCH)
		route_if_wanted(pass->archive, out);
	return count_data(pass, out, err);
}

static int take_small_files(struct archive_pass *pass, struct cursor *body, struct span slot,
			    bool *has_work, struct keel_error *err)
{
	struct unpack_batch *batch = pass->batch;

	do {
		struct unpacked_file *file = &batch->files[batch->count++];
		struct span data;

		TRY(take_file(pass, body, file, err));
		if (file->file.stored_bytes != file->file.size_bytes ||
		    file->file.size_bytes > slot.len ||
		    !span_take(&slot, (size_t)file->file.size_bytes, &data))
			return pass_reject(pass, "a file that overruns its slot", err);
		file->data = data.ptr;
		pass->unpacked_bytes += data.len;
		*has_work |= file->route != ROUTE_NOWHERE;
	} while (body->rest.len && batch->count < ARCHIVE_SLOT_ITEMS);
	return KEEL_OK;
}

static int take_pieces(struct archive_pass *pass, struct cursor *body, struct span slot,
		       struct keel_error *err)
{
	struct unpack_batch *batch = pass->batch;

	do {
		struct unpacked_piece *piece = &batch->pieces[batch->count++];
		uint32_t bytes;

		piece->offset = cursor_u64(body);
		bytes = cursor_u32(body);
		if (!bytes || bytes > pass->large.left_bytes ||
		    piece->offset < pass->large.next_offset ||
		    piece->offset > pass->large.size_bytes - bytes ||
		    !span_take(&slot, bytes, &piece->data))
			return pass_reject(pass, "an invalid piece of a file", err);
		pass->large.next_offset = piece->offset + bytes;
		pass->large.left_bytes -= bytes;
		pass->unpacked_bytes += bytes;
	} while (body->rest.len && batch->count < ARCHIVE_SLOT_ITEMS);
	return KEEL_OK;
}

static int begin_large_file(struct archive_pass *pass, struct cursor *body, struct keel_error *err)
{
	struct unpacked_file *file = &pass->batch->files[0];

	TRY(take_file(pass, body, file, err));
	pass->large.size_bytes = file->file.size_bytes;
	pass->large.left_bytes = file->file.stored_bytes;
	pass->large.next_offset = 0;
	pass->large.is_dropped = file->route == ROUTE_NOWHERE;
	return KEEL_OK;
}

int archive_route_batch(struct archive_pass *pass, enum archive_event event, struct cursor *body,
			bool *has_work, struct keel_error *err)
{
	struct ipc_window window = pass->session->process.endpoint.window;
	struct span slot = span_of(archive_output_slot(window, pass->slot), ARCHIVE_SLOT_BYTES);
	struct unpack_batch *batch = pass->batch;

	if (pass->disk.has_begun)
		return pass_reject(pass, "a file in the middle of a disk", err);
	if ((event == ARCHIVE_MORE_PIECES) != (pass->large.left_bytes != 0))
		return pass_reject(pass, "pieces that are not those of one file", err);
	batch->event = event;
	batch->count = 0;
	buf_reset(&batch->paths);
	if (!buf_extend(&batch->paths, body->rest.len + 1))
		return FAIL_MEMORY(err);
	buf_reset(&batch->paths);

	*has_work = false;
	if (event == ARCHIVE_LARGE_FILE)
		TRY(begin_large_file(pass, body, err));
	if (event == ARCHIVE_SMALL_FILES) {
		TRY(take_small_files(pass, body, slot, has_work, err));
	} else {
		TRY(take_pieces(pass, body, slot, err));
		*has_work = !pass->large.is_dropped;
	}
	return check_expansion(pass, err);
}

int archive_route_replaced(struct archive_pass *pass, struct cursor *body, struct keel_error *err)
{
	struct archive_image *archive = pass->archive;

	do {
		fs_node node = cursor_u64(body);
		uint64_t bytes = cursor_u64(body);

		if (body->overrun || pass->large.left_bytes ||
		    ++pass->replaced_count >= most_nodes(archive))
			return pass_reject(pass, "an invalid list of replaced files", err);
		if (!pass->unpack.sink || archive_node_data(archive, node) != DATA_WITH_SINK)
			continue;
		if (!VEC_PUSH(HOST_HEAP, &pass->replaced.nodes, node))
			return FAIL_MEMORY(err);
		pass->replaced.bytes = add_saturating(pass->replaced.bytes, bytes);
		archive->nodes.at[node] = DATA_DROPPED;
		archive->dropped_count++;
	} while (body->rest.len);
	return KEEL_OK;
}
