/*
 * main.c - keel-server, the helper process that parses images.
 *
 * It enters the jail, answers keel's questions about the volumes of the image (detect/detect.h),
 * mounts the chosen one with its server from servers/formats.h, and then runs the serve loop. The
 * filesystem reads a range of the image's descriptor. For an overlay there is no image, and
 * layer_client.h does the mounting.
 */
#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "block/range.h"
#include "detect/detect.h"
#include "linux/jail/channel.h"
#include "linux/server/blkid.h"
#include "linux/server/fd_block.h"
#include "linux/server/layer_client.h"
#include "linux/sys/errno.h"
#include "linux/sys/runtime.h"
#include "proto/result.h"
#include "proto/wire.h"
#include "servers/formats.h"
#include "servers/serve.h"

_Static_assert(DETECT_MAX_VOLUMES <= HELPER_MAX_VOLUMES, "every volume can be listed");

struct helper {
	struct channel channel;
	struct fd_block file;
	struct detect_image image; /* on `file` */
	struct detect_layout layout;
	struct block_range volume; /* of `file`, once it is mounted */
	struct layer_clients layers;
	struct filesystem *fs; /* once it is mounted */
};

static void put_volume(struct helper *helper, const struct detect_volume *found)
{
	struct keel_volume volume = { .partition = found->partition,
				      .readable = found->format != NULL,
				      .offset_bytes = found->offset_bytes,
				      .size_bytes = found->size_bytes };

	text_format(volume.type, sizeof(volume.type), "%s", found->type);
	helper_volume_encode(&volume, &helper->channel.reply);
}

/* `body` is empty, or names the only format that detection may find. */
static int pin_format(struct helper *helper, struct cursor *body, struct keel_error *err)
{
	char name[HELPER_FORMAT_BYTES];

	if (wire_at_end(body))
		return KEEL_OK;
	wire_text(body, name, sizeof(name));
	helper->image.pinned = format_named(name);
	if (helper->image.pinned)
		return KEEL_OK;
	return FAIL(err, KEEL_EINVAL,
		    "no format is called '%s'; there are tar, cpio, zip, oci, docker, %s", name,
		    formats_list(FORMATS_ALL, TITLE_NAME, "and").text);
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

static int choose(struct helper *helper, const struct ipc_message *message, struct keel_error *err)
{
	struct detect_volume volume;

	if (message->code == HELPER_CHOOSE_AT) {
		TRY(detect_at(&helper->image, message->handle, &volume, err));
	} else {
		TRY(detect_layout(&helper->image, &helper->layout, err));
		TRY(detect_choose(&helper->layout, (uint32_t)message->handle, &volume, err));
	}
	put_volume(helper, &volume);
	return KEEL_OK;
}

static int mount_volume(struct helper *helper, struct cursor *body, struct keel_error *err)
{
	const struct format *format;
	struct keel_volume volume;

	if (!helper_volume_decode(body, helper->file.device.size_bytes, &volume))
		return FAIL(err, KEEL_ECORRUPT, "the image was truncated while in use");
	format = format_named(volume.type);
	if (!format)
		return FAIL(err, KEEL_EFORMAT, "there is no server for %s", volume.type);
	block_range_init(&helper->volume, &helper->file.device, volume.offset_bytes,
			 volume.size_bytes);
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
	off_t size;

	if (message->code == HELPER_OVERLAY)
		return layer_clients_mount(&helper->layers, &helper->channel, message->handle, body,
					   &helper->fs, err);
	size = lseek(HELPER_IMAGE_FD, 0, SEEK_END);
	if (size < 0)
		return fail_errno(err, errno, "measuring the image");
	fd_block_init(&helper->file, HELPER_IMAGE_FD, (uint64_t)size,
		      !grant_allows_writing(&helper->channel.grant));
	helper->image =
		(struct detect_image){ &helper->file.device, .name_unknown = libblkid_name_volume };
	switch (message->code) {
	case HELPER_LIST:
		TRY(pin_format(helper, body, err));
		return list(helper, count, err);
	case HELPER_CHOOSE:
	case HELPER_CHOOSE_AT:
		TRY(pin_format(helper, body, err));
		return choose(helper, message, err);
	case HELPER_MOUNT:
		return mount_volume(helper, body, err);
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
