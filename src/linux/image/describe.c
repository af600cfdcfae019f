/*
 * describe.c - keel_image_describe(). It asks a jailed helper for the volumes of an image. If the
 * caller named one, or it goes without saying, it mounts that too and adds its statfs and describe
 * replies. An archive is read whole, and may list container images.
 */
#include "base/error.h"
#include "base/text.h"
#include "linux/image/archive_or_disk.h"
#include "linux/sys/runtime.h"

/* All that a struct keel_image_info points to. */
struct info_storage {
	struct keel_image_info info;
	struct keel_filesystem_info filesystem;
	struct keel_volume volumes[HELPER_MAX_VOLUMES];
	struct keel_volume_names names[HELPER_MAX_VOLUMES];
	struct container_list containers;
};

#define COPY_TEXT(to, from)                                                        \
	do {                                                                       \
		_Static_assert(sizeof(to) == sizeof(from), "the texts fit alike"); \
		mem_copy(to, from, sizeof(to));                                    \
	} while (0)

static int describe_filesystem(struct image *image, struct keel_filesystem_info *out,
			       struct keel_error *err)
{
	struct fs_description description = { 0 };
	struct fs_call calls[] = { { .request.op = FS_STATFS },
				   { .request.op = FS_DESCRIBE, .description = &description } };
	const struct fs_usage *usage = &calls[0].usage;
	size_t done;

	TRY(image_mount(image, err));
	TRY(vfs_submit(image->user, image->root, calls, ARRAY_LEN(calls), FS_RUN_ALL, &done, err));
	*out = (struct keel_filesystem_info){
		.names = out->names,
		.volume = image->volume,
		.journaled = description.journaled,
		.interrupted = description.log_state != LOG_NONE || description.needs_sweep,
		.block_bytes = usage->block_bytes,
		.created = description.created,
		.total_bytes = usage->total_bytes,
		.free_bytes = usage->free_bytes,
		.total_inodes = usage->total_inodes,
		.free_inodes = usage->free_inodes,
	};
	COPY_TEXT(out->format, description.format);
	COPY_TEXT(out->features, description.features);
	COPY_TEXT(out->read_only, description.read_only);
	return KEEL_OK;
}

/* A container is listed whatever it holds. A bare image is always mounted. */
static bool has_one_filesystem(const struct keel_image_info *info)
{
	size_t readable = 0;

	for (size_t i = 0; i < info->volume_count; i++)
		readable += info->volumes[i].readable;
	return readable == 1 || !info->container[0];
}

static int describe_archive(struct image *image, struct info_storage *out, struct keel_error *err)
{
	out->info.size_bytes = image->archive->input_bytes;
	out->info.volume_count = 0;
	out->info.is_archive = true;
	out->containers = image->archive->containers;
	image->archive->containers = (struct container_list){ 0 };
	out->info.images = out->containers.images;
	out->info.image_count = out->containers.count;
	out->info.omitted_image_count = out->containers.omitted_count;
	if (image->archive->outcome == ARCHIVE_LISTED)
		return KEEL_OK;
	TRY(describe_filesystem(image, &out->filesystem, err));
	out->volumes[out->info.volume_count++] = image->volume;
	out->info.filesystem = &out->filesystem;
	return KEEL_OK;
}

static void name_disk(struct image *image, struct keel_image_info *info)
{
	const char *outer = image->file.compressed.formats;
	const struct helper_disk *disk = &image_prober(image)->disk;
	const char *inner = *outer || disk->formats[0] ? disk->formats : "raw";

	text_format(info->disk_format, sizeof(info->disk_format), "%s%s%s", outer,
		    *outer && *inner ? "," : "", inner);
	COPY_TEXT(info->disk_features, disk->features);
	info->disk_bytes = disk->size_bytes;
}

/* The filesystem is read-only if the disk below it is. */
static void add_disk_refusal(const struct image *image, struct keel_filesystem_info *out)
{
	if (!out->read_only[0] && image->file.compressed.depth)
		text_format(out->read_only, sizeof(out->read_only),
			    "the disk is compressed with %s", image->file.compressed.formats);
	if (!out->read_only[0])
		COPY_TEXT(out->read_only, image->disk.read_only);
}

static int describe_disk(struct image *image, struct info_storage *out, struct keel_error *err)
{
	struct session *prober = image_prober(image);
	struct keel_image_info *info = &out->info;
	struct keel_volume chosen;

	for (size_t i = 0; i < info->volume_count; i++)
		TRY(session_names(prober, i, &out->names[i], err));
	name_disk(image, info);
	if (session_choose(prober, &image->options, &chosen, NULL) == KEEL_OK)
		TRY(session_names(prober, HELPER_CHOSEN, &out->filesystem.names, err));
	else if (!options_select_volume(&image->options) && !has_one_filesystem(info))
		return error_repeat(&prober->client.fault, err);
	info->filesystem = &out->filesystem;
	TRY(describe_filesystem(image, &out->filesystem, err));
	add_disk_refusal(image, &out->filesystem);
	return KEEL_OK;
}

/* With an offset, the container may be damaged or unknown: then only that volume must be there. */
static int list(struct image *image, struct info_storage *out, struct keel_error *err)
{
	struct keel_volume chosen;
	struct keel_error cause;

	while (!image->archive) {
		struct session *prober = image_prober(image);

		if (session_list(prober, out->volumes, &out->info, &cause) == KEEL_OK)
			break;
		if (image->options.flags & KEEL_IMAGE_AT_OFFSET &&
		    session_choose(prober, &image->options, &chosen, &cause) == KEEL_OK)
			break;
		TRY(image_fall_back_to_archive(image, &cause, err));
	}
	return KEEL_OK;
}

static int describe(struct image *image, struct info_storage *out, struct keel_error *err)
{
	struct keel_image_info *info = &out->info;

	*info = (struct keel_image_info){ .size_bytes = image->file.size_bytes,
					  .volumes = out->volumes,
					  .names = out->names,
					  .jail = image_prober(image)->jail };
	TRY(list(image, out, err));
	if (image->file.compressed.depth)
		info->size_bytes = image->file.compressed.file_bytes;
	if (image->archive)
		return describe_archive(image, out, err);
	return describe_disk(image, out, err);
}

int keel_image_describe(const char *path, const struct keel_image_options *options,
			struct keel_image_info **out, struct keel_error *err)
{
	struct info_storage *storage = HEAP_NEW(HOST_HEAP, struct info_storage);
	static const struct archive_plan plan = { .reads_no_data = true,
						  .may_only_list = true,
						  .disk = DISK_PREFERRED };
	struct image *image = NULL;
	int rc = storage ? image_begin(path, false, options, &plan, &image, err) : FAIL_MEMORY(err);

	if (rc == KEEL_OK)
		rc = describe(image, storage, err);
	image_close(image);
	if (rc < 0 && storage)
		keel_image_info_free(&storage->info);
	*out = rc < 0 ? NULL : &storage->info;
	return error_at(err, rc, path);
}

void keel_image_info_free(struct keel_image_info *info)
{
	struct info_storage *storage = info ? CONTAINER_OF(info, struct info_storage, info) : NULL;

	if (storage)
		container_list_free(&storage->containers);
	heap_free(HOST_HEAP, storage);
}
