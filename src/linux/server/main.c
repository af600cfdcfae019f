/*
 * main.c - keel-server, the helper process that parses images.
 *
 * It enters the jail, answers keel's questions about the volumes of the image (prober.h),
 * mounts the chosen one with its server from servers/formats.h, and then runs the serve loop. The
 * filesystem reads a range of the disk, which is the image's descriptor or a disk format
 * on it (detect/disk.h). For an overlay there is no image, and layer_client.h does the mounting.
 */
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "block/range.h"
#include "linux/jail/channel.h"
#include "linux/server/blkid.h"
#include "linux/server/heartbeat.h"
#include "linux/server/layer_client.h"
#include "linux/server/prober.h"
#include "linux/server/spare_block.h"
#include "linux/sys/runtime.h"
#include "proto/result.h"
#include "proto/wire.h"
#include "servers/formats.h"
#include "servers/raw_volume.h"
#include "servers/serve.h"

struct helper {
	struct channel channel;
	struct prober prober;
	struct heartbeat heartbeat;
	struct block_range volume; /* of the prober's disk, once it is mounted */
	struct spare_block spare;
	struct layer_clients layers;
	struct filesystem *fs; /* once it is mounted */
};

static int mount_volume(struct helper *helper, struct cursor *body, struct keel_error *err)
{
	const struct detect_disk *disk = &helper->prober.disk;
	const struct format *format;
	char disk_format[HELPER_FORMAT_BYTES];
	struct keel_volume volume;

	/* The first helper has the disk open. Any other opens what the first one found. */
	wire_text(body, disk_format, sizeof(disk_format));
	if (!disk->device)
		TRY(prober_open_disk(&helper->prober, disk_format[0] ? disk_format : DISK_RAW,
				     err));
	if (!helper_volume_decode(body, disk->device->size_bytes, &volume))
		return FAIL(err, KEEL_ECORRUPT, "the image was truncated while in use");
	heartbeat_init(&helper->heartbeat, &helper->channel.rt, disk->device);
	block_range_init(&helper->volume,
			 disk->device->read_only ? disk->device : &helper->heartbeat.device,
			 volume.offset_bytes, volume.size_bytes);
	if (str_compare(volume.type, HELPER_RAW_TYPE) == 0)
		return raw_volume_mount(&helper->channel.rt, &helper->volume.device,
					HELPER_RAW_FILE, disk->decoded && disk->decoded->sequential,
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
	if (message->code == HELPER_MOUNT)
		return mount_volume(helper, body, err);
	return prober_answer(&helper->prober, message, body, count, err);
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
	static struct helper helper; /* large, and so the unused pages are never touched */
	struct ipc_message message;
	struct cursor body;

	if (!channel_check_started_by_keel(HELPER_NAME))
		return 2;
	helper.prober.channel = &helper.channel;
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
