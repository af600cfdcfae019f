/* prober.c - decodes each question about the disk, puts it to src/detect, and encodes the reply. */
#include "linux/server/prober.h"

#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "detect/grow.h"
#include "detect/names.h"
#include "detect/raw.h"
#include "linux/server/blkid.h"
#include "linux/sys/errno.h"
#include "proto/wire.h"

_Static_assert(DETECT_MAX_VOLUMES <= HELPER_MAX_VOLUMES, "every volume can be listed");
_Static_assert(SEARCH_MAX_HITS <= HELPER_MAX_HITS, "every hit can be reported");

static void put_volume(struct prober *prober, const struct detect_volume *found)
{
	struct keel_volume volume = { .partition = found->partition,
				      .readable = found->format || prober->reads_raw,
				      .offset_bytes = found->offset_bytes,
				      .size_bytes = found->size_bytes };

	text_format(volume.type, sizeof(volume.type), "%s", found->type);
	helper_volume_encode(&volume, &prober->channel->reply);
}

static int measure_file(uint64_t *out, struct keel_error *err)
{
	off_t size = lseek(HELPER_IMAGE_FD, 0, SEEK_END);

	if (size < 0)
		return fail_errno(err, errno, "measuring the image");
	*out = (uint64_t)size;
	return KEEL_OK;
}

static int open_file(struct prober *prober, struct keel_error *err)
{
	uint64_t size_bytes = 0;

	TRY(measure_file(&size_bytes, err));
	fd_block_init(&prober->file, HELPER_IMAGE_FD, size_bytes,
		      !grant_allows_writing(&prober->channel->grant));
	prober->file.write_start = prober->channel->grant.write_start;
	prober->file.write_end = prober->channel->grant.write_end;
	prober->file.device.max_bytes = prober->channel->grant.write_end;
	prober->file.may_truncate = prober->channel->grant.may_truncate;
	prober->file.skips_flushes = prober->channel->grant.is_draft;
	prober->file.device.keeps_removed = prober->channel->grant.keeps_removed;
	return wrapped_disk_open(&prober->inside, &prober->channel->rt, &prober->channel->grant,
				 &prober->file.device, err);
}

int prober_open_disk(struct prober *prober, const char *pinned, struct keel_error *err)
{
	struct detect_pin pin = { 0 };

	if (prober->disk.device)
		return FAIL(err, KEEL_EINVAL, "the disk is open already");
	if (pinned)
		TRY(detect_pin_parse(pinned, &pin, err));
	TRY(open_file(prober, err));
	prober->image = (struct detect_image){ prober->inside.device,
					       .name_unknown = libblkid_name_volume };
	return detect_open_disk(&prober->channel->rt, &pin, &prober->image, &prober->disk, err);
}

static void put_disk(struct prober *prober)
{
	struct helper_disk disk = { .size_bytes = prober->disk.device->size_bytes };
	const struct decoded_disk *decoded = prober->disk.decoded;
	const struct format *pinned = prober->image.pinned;

	if (decoded) {
		text_format(disk.formats, sizeof(disk.formats), "%s", prober->disk.format->name);
		text_format(disk.features, sizeof(disk.features), "%s", decoded->features);
		text_format(disk.read_only, sizeof(disk.read_only), "%s", decoded->read_only);
		disk.has_snapshots = decoded->has_snapshots;
	}
	text_format(disk.pinned_type, sizeof(disk.pinned_type), "%s", pinned ? pinned->name : "");
	helper_disk_encode(&disk, &prober->channel->reply);
}

static int describe_disk(struct prober *prober, struct cursor *body, struct keel_error *err)
{
	bool is_pinned = !wire_at_end(body);
	char names[HELPER_FORMAT_BYTES];

	wire_text(body, names, sizeof(names));
	TRY(prober_open_disk(prober, is_pinned ? names : NULL, err));
	put_disk(prober);
	return KEEL_OK;
}

static int list(struct prober *prober, uint64_t *count, struct keel_error *err)
{
	struct detect_layout *layout = &prober->layout;

	TRY(detect_layout(&prober->image, layout, err));
	wire_put_text(&prober->channel->reply, layout->container, sizeof(layout->container));
	for (*count = 0; *count < layout->count; ++*count)
		put_volume(prober, &layout->volumes[*count]);
	return KEEL_OK;
}

static int find_volume(struct prober *prober, const struct ipc_message *message,
		       struct cursor *body, struct keel_error *err)
{
	struct detect_volume *volume = &prober->chosen;
	struct detect_layout *layout = &prober->layout;

	*volume = (struct detect_volume){ 0 };
	if (message->code == HELPER_CHOOSE_AT)
		TRY(detect_at(&prober->image, message->handle, volume, err));
	else
		TRY(detect_layout(&prober->image, layout, err));
	if (message->code == HELPER_CHOOSE)
		TRY(detect_choose(layout, (uint32_t)message->handle, volume, err));
	if (message->code == HELPER_CHOOSE_LABEL)
		TRY(detect_choose_label(&prober->image, layout, wire_span(body), volume, err));
	return KEEL_OK;
}

static int choose(struct prober *prober, const struct ipc_message *message, struct cursor *body,
		  struct keel_error *err)
{
	int rc = find_volume(prober, message, body, err);

	TRY(prober->reads_raw ? detect_check_raw_volume(&prober->image, &prober->chosen, rc, err)
			      : rc);
	put_volume(prober, &prober->chosen);
	return KEEL_OK;
}

static int put_names(struct prober *prober, uint64_t index, struct keel_error *err)
{
	struct keel_volume_names names;

	if (index != HELPER_CHOSEN && index >= prober->layout.count)
		return FAIL(err, KEEL_EINVAL, "no such volume was listed");
	detect_names(&prober->image,
		     index == HELPER_CHOSEN ? &prober->chosen : &prober->layout.volumes[index],
		     &names);
	helper_names_encode(&names, &prober->channel->reply);
	return KEEL_OK;
}

static int search_further(struct prober *prober, uint64_t *position, struct keel_error *err)
{
	if (!prober->search)
		prober->search = search_new(&prober->channel->rt, &prober->image);
	return prober->search ? search_step(prober->search, position, err) : FAIL_MEMORY(err);
}

static int put_hit(struct prober *prober, uint64_t index, uint64_t *count)
{
	const struct keel_found_volume *hit =
		prober->search ? search_hit(prober->search, (size_t)index) : NULL;

	if (hit)
		helper_hit_encode(hit, &prober->channel->reply);
	*count = hit != NULL;
	return KEEL_OK;
}

static int put_plan(struct prober *prober, const struct ipc_message *message, struct cursor *body,
		    struct keel_error *err)
{
	struct disk_request request;
	struct growth_plan plan;

	if (message->code == HELPER_PLAN_GROWTH) {
		request.offset_bytes = cursor_u64(body);
		request.used_bytes = cursor_u64(body);
		request.volume_bytes = cursor_u64(body);
		TRY(detect_plan_growth(&prober->disk, &prober->image, &request, &plan, err));
	} else {
		TRY(detect_plan_recovery(prober->disk.device, &plan, err));
	}
	growth_plan_encode(&plan, &prober->channel->reply);
	return KEEL_OK;
}

static int examine(struct prober *prober, struct cursor *body, uint64_t *position,
		   struct keel_error *err)
{
	struct disk_range range = { .start = cursor_u64(body) };
	enum disk_contents contents;

	range.end = cursor_u64(body);
	TRY(detect_examine(prober->disk.device, &range, &contents, err));
	buf_u8(&prober->channel->reply, (uint8_t)contents);
	*position = range.start;
	return KEEL_OK;
}

/* keel may have enlarged a raw file since the last edit. */
static int edit_disk(struct prober *prober, struct cursor *body, struct keel_error *err)
{
	struct block_device *file = &prober->file.device;
	struct disk_edit edit;

	if (!disk_edit_decode(body, &edit))
		return FAIL(err, KEEL_EINVAL, "a malformed edit");
	TRY(measure_file(&file->size_bytes, err));
	file->block_count = file->size_bytes;
	return detect_apply_edit(&prober->disk, &edit, err);
}

int prober_answer(struct prober *prober, const struct ipc_message *message, struct cursor *body,
		  uint64_t *count, struct keel_error *err)
{
	if (message->code == HELPER_DISK)
		return describe_disk(prober, body, err);
	switch (prober->disk.device ? message->code : 0) {
	case HELPER_LIST:
		return list(prober, count, err);
	case HELPER_CHOOSE:
	case HELPER_CHOOSE_AT:
	case HELPER_CHOOSE_LABEL:
		return choose(prober, message, body, err);
	case HELPER_RAW:
		prober->reads_raw = true;
		return detect_check_raw_disk(&prober->image, err);
	case HELPER_NAMES:
		return put_names(prober, message->handle, err);
	case HELPER_SEARCH:
		return search_further(prober, count, err);
	case HELPER_HIT:
		return put_hit(prober, message->handle, count);
	case HELPER_PLAN_GROWTH:
	case HELPER_PLAN_RECOVERY:
		return put_plan(prober, message, body, err);
	case HELPER_EXAMINE:
		return examine(prober, body, count, err);
	case HELPER_EDIT:
		return edit_disk(prober, body, err);
	default:
		return FAIL(err, KEEL_EINVAL, "nothing is mounted");
	}
}
