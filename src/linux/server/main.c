/*
 * main.c - keel-server, the helper process that parses images.
 *
 * It enters the jail, answers keel's questions about the volumes of the image (detect/detect.h),
 * mounts the chosen one with its server from servers/formats.h, and then runs the serve loop. The
 * filesystem reads a range of the disk, which is the image's descriptor or a disk format
 * on it (detect/disk.h). For an overlay there is no image, and layer_client.h does the mounting.
 */
#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "block/range.h"
#include "detect/disk.h"
#include "detect/names.h"
#include "detect/raw.h"
#include "detect/search.h"
#include "linux/jail/channel.h"
#include "linux/server/blkid.h"
#include "linux/server/fd_block.h"
#include "linux/server/layer_client.h"
#include "linux/server/spare_block.h"
#include "linux/server/wrapped_disk.h"
#include "linux/sys/errno.h"
#include "linux/sys/runtime.h"
#include "proto/result.h"
#include "proto/wire.h"
#include "servers/formats.h"
#include "servers/raw_volume.h"
#include "servers/serve.h"

_Static_assert(DETECT_MAX_VOLUMES <= HELPER_MAX_VOLUMES, "every volume can be listed");
_Static_assert(SEARCH_MAX_HITS <= HELPER_MAX_HITS, "every hit can be reported");

struct helper {
	struct channel channel;
	struct fd_block file;
	struct wrapped_disk inside; /* of `file` */
	struct detect_disk disk; /* on `inside`; its device is NULL until it is open */
	struct detect_image image; /* on `disk` */
	struct detect_layout layout;
	struct detect_volume chosen;
	bool reads_raw; /* since HELPER_RAW */
	struct search *search; /* once one has started */
	struct block_range volume; /* of `disk`, once it is mounted */
	struct spare_block spare;
	struct layer_clients layers;
	struct filesystem *fs; /* once it is mounted */
};

static void put_volume(struct helper *helper, const struct detect_volume *found)
{
	struct keel_volume volume = { .partition = found->partition,
				      .readable = found->format || helper->reads_raw,
				      .offset_bytes = found->offset_bytes,
				      .size_bytes = found->size_bytes };

	text_format(volume.type, sizeof(volume.type), "%s", found->type);
	helper_volume_encode(&volume, &helper->channel.reply);
}

static int open_file(struct helper *helper, struct keel_error *err)
{
	off_t size = lseek(HELPER_IMAGE_FD, 0, SEEK_END);

	if (size < 0)
		return fail_errno(err, errno, "measuring the image");
	fd_block_init(&helper->file, HELPER_IMAGE_FD, (uint64_t)size,
		      !grant_allows_writing(&helper->channel.grant));
	helper->file.device.max_bytes = helper->channel.grant.write_end;
	return wrapped_disk_open(&helper->inside, &helper->channel.rt, &helper->channel.grant,
				 &helper->file.device, err);
}

/* `pinned` is NULL, or names the only formats that detection may find. */
static int open_disk(struct helper *helper, const char *pinned, struct keel_error *err)
{
	struct detect_pin pin = { 0 };

	if (helper->disk.device)
		return FAIL(err, KEEL_EINVAL, "the disk is open already");
	if (pinned)
		TRY(detect_pin_parse(pinned, &pin, err));
	TRY(open_file(helper, err));
	helper->image = (struct detect_image){ helper->inside.device,
					       .name_unknown = libblkid_name_volume };
	return detect_open_disk(&helper->channel.rt, &pin, &helper->image, &helper->disk, err);
}

static void put_disk(struct helper *helper)
{
	struct helper_disk disk = { .size_bytes = helper->disk.device->size_bytes };
	const struct decoded_disk *decoded = helper->disk.decoded;
	const struct format *pinned = helper->image.pinned;

	if (decoded) {
		text_format(disk.formats, sizeof(disk.formats), "%s", helper->disk.format->name);
		text_format(disk.features, sizeof(disk.features), "%s", decoded->features);
		text_format(disk.read_only, sizeof(disk.read_only), "%s", decoded->read_only);
	}
	text_format(disk.pinned_type, sizeof(disk.pinned_type), "%s", pinned ? pinned->name : "");
	helper_disk_encode(&disk, &helper->channel.reply);
}

static int describe_disk(struct helper *helper, struct cursor *body, struct keel_error *err)
{
	bool is_pinned = !wire_at_end(body);
	char names[HELPER_FORMAT_BYTES];

	wire_text(body, names, sizeof(names));
	TRY(open_disk(helper, is_pinned ? names : NULL, err));
	put_disk(helper);
	return KEEL_OK;
}

static int list(struct helper *helper, uint64_t *count, struct keel_error *err)
{
	struct detect_layout *layout = &helper->layout;

	TRY(detect_layout(&helper->image, layout, err));
	wire_put_text(&helper->channel.reply, layout->container, sizeof(layout->container));
	for (*count = 0; *count < layout->count; ++*count)
		put_volume(helper, &layout->volumes[*count]);
	return KEEL_OK;
}

static int find_volume(struct helper *helper, const struct ipc_message *message,
		       struct cursor *body, struct keel_error *err)
{
	struct detect_volume *volume = &helper->chosen;
	struct detect_layout *layout = &helper->layout;

	*volume = (struct detect_volume){ 0 };
	if (message->code == HELPER_CHOOSE_AT)
		TRY(detect_at(&helper->image, message->handle, volume, err));
	else
		TRY(detect_layout(&helper->image, layout, err));
	if (message->code == HELPER_CHOOSE)
		TRY(detect_choose(layout, (uint32_t)message->handle, volume, err));
	if (message->code == HELPER_CHOOSE_LABEL)
		TRY(detect_choose_label(&helper->image, layout, wire_span(body), volume, err));
	return KEEL_OK;
}

static int choose(struct helper *helper, const struct ipc_message *message, struct cursor *body,
		  struct keel_error *err)
{
	int rc = find_volume(helper, message, body, err);

	TRY(helper->reads_raw ? detect_check_raw_volume(&helper->image, &helper->chosen, rc, err)
			      : rc);
	put_volume(helper, &helper->chosen);
	return KEEL_OK;
}

static int put_names(struct helper *helper, uint64_t index, struct keel_error *err)
{
	struct keel_volume_names names;

	if (index != HELPER_CHOSEN && index >= helper->layout.count)
		return FAIL(err, KEEL_EINVAL, "no such volume was listed");
	detect_names(&helper->image,
		     index == HELPER_CHOSEN ? &helper->chosen : &helper->layout.volumes[index],
		     &names);
	helper_names_encode(&names, &helper->channel.reply);
	return KEEL_OK;
}

static int search_further(struct helper *helper, uint64_t *position, struct keel_error *err)
{
	if (!helper->search)
		helper->search = search_new(&helper->channel.rt, &helper->image);
	return helper->search ? search_step(helper->search, position, err) : FAIL_MEMORY(err);
}

static int put_hit(struct helper *helper, uint64_t index, uint64_t *count)
{
	const struct keel_found_volume *hit =
		helper->search ? search_hit(helper->search, (size_t)index) : NULL;

	if (hit)
		helper_hit_encode(hit, &helper->channel.reply);
	*count = hit != NULL;
	return KEEL_OK;
}

static int mount_volume(struct helper *helper, struct cursor *body, struct keel_error *err)
{
	const struct format *format;
	const struct decoded_disk *decoded;
	char disk_format[HELPER_FORMAT_BYTES];
	struct keel_volume volume;

	/* The prober has the disk open. Any other server opens what the prober found. */
	wire_text(body, disk_format, sizeof(disk_format));
	if (!helper->disk.device)
		TRY(open_disk(helper, disk_format[0] ? disk_format : DISK_RAW, err));
	if (!helper_volume_decode(body, helper->disk.device->size_bytes, &volume))
		return FAIL(err, KEEL_ECORRUPT, "the image was truncated while in use");
	block_range_init(&helper->volume, helper->disk.device, volume.offset_bytes,
			 volume.size_bytes);
	decoded = helper->disk.decoded;
	if (str_compare(volume.type, HELPER_RAW_TYPE) == 0)
		return raw_volume_mount(&helper->channel.rt, &helper->volume.device,
					HELPER_RAW_FILE, decoded && decoded->sequential,
					&helper->fs, err);
	format = format_named(volume.type);
	if (!format)
		return FAIL(err, KEEL_EFORMAT, "there is no server for %s", volume.type);
	spare_block_attach(&helper->spare, &helper->channel, &helper->volume.device);
	return format->mount(&helper->channel.rt, &helper->volume.device, &helper->fs, err);
}

static void put_traits(struct helper *helper)
{
	struct fs_description description = { 0 };

	helper->fs->ops->describe(helper->fs, &description);
	fs_traits_encode(&description.traits, &helper->channel.reply);
}

static int answer(struct helper *helper, const struct ipc_message *message, struct cursor *body,
		  uint64_t *count, struct keel_error *err)
{
	if (message->code == HELPER_OVERLAY)
		return layer_clients_mount(&helper->layers, &helper->channel, message->handle, body,
					   &helper->fs, err);
	if (message->code == HELPER_DISK)
		return describe_disk(helper, body, err);
	if (message->code == HELPER_MOUNT)
		return mount_volume(helper, body, err);
	switch (helper->disk.device ? message->code : 0) {
	case HELPER_LIST:
		return list(helper, count, err);
	case HELPER_CHOOSE:
	case HELPER_CHOOSE_AT:
	case HELPER_CHOOSE_LABEL:
		return choose(helper, message, body, err);
	case HELPER_RAW:
		helper->reads_raw = true;
		return detect_check_raw_disk(&helper->image, err);
	case HELPER_NAMES:
		return put_names(helper, message->handle, err);
	case HELPER_SEARCH:
		return search_further(helper, count, err);
	case HELPER_HIT:
		return put_hit(helper, message->handle, count);
	default:
		return FAIL(err, KEEL_EINVAL, "nothing is mounted");
	}
}

/*
 * A library may look at the system when it is first used: on arm64, libdeflate reads the CPU's
 * features from /proc. The jail would deny that, and leave it with its slowest code. The codecs
 * also set up malloc(). A failure here shows again, with a message, when an image needs that part.
 */
static void warm_up_libraries(void)
{
	formats_warm_up(HOST_HEAP);
	libblkid_warm_up();
	tzset(); /* reads the zone's file, for the runtime's utc_offset() */
}

/* It leaves by _exit(), since exit handlers could make calls that the jail forbids. */
int main(void)
{
	struct helper helper = { 0 };
	struct ipc_message message;
	struct cursor body;

	if (!channel_check_started_by_keel(HELPER_NAME))
		return 2;
	warm_up_libraries();
	if (!channel_enter(&helper.channel))
		_exit(1);
	while (!helper.fs && channel_receive(&helper.channel, &message, &body)) {
		struct keel_error err;
		uint64_t count = 0;
		int rc = answer(&helper, &message, &body, &count, &err);

		if (helper.fs)
			put_traits(&helper);
		channel_reply(&helper.channel, count, rc, &err);
	}
	if (helper.fs)
		serve(&helper.channel.rt, helper.fs, &helper.channel.port,
		      FS_RIGHT_READ | (helper.volume.device.read_only ? 0 : FS_RIGHT_WRITE));
	_exit(0);
}
