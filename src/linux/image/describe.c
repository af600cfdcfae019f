/*
 * describe.c - keel_image_describe(). It asks a jailed helper for the volumes of an image. If the
 * caller named one, or only one is readable, it mounts that too and adds its statfs and describe
 * replies. An archive is read whole, and may list container images.
 */
#include "base/error.h"
#include "linux/image/archive_or_disk.h"
#include "linux/sys/runtime.h"

/* All that a struct keel_image_info points to. */
struct info_storage {
	struct keel_image_info info;
	struct keel_filesystem_info filesystem;
	struct keel_volume volumes[HELPER_MAX_VOLUMES];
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
		.volume = image->volume,
		.journaled = description.journaled,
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

static int describe(struct image *image, struct info_storage *out, struct keel_error *err)
{
	bool at_offset = image->options.flags & KEEL_IMAGE_AT_OFFSET;
	struct keel_image_info *info = &out->info;
	struct keel_error cause;

	*info = (struct keel_image_info){ .size_bytes = image->file.size_bytes,
					  .volumes = out->volumes,
					  .jail = image_prober(image)->jail };
	/* With an offset, the container may be damaged or one that keel does not know. */
	while (!image->archive && session_list(image_prober(image), out->volumes, info, &cause) < 0 &&
	       !at_offset)
		TRY(image_fall_back_to_archive(image, &cause, err));
	if (image->file.compressed.depth)
		info->size_bytes = image->file.compressed.file_bytes;
	if (image->archive)
		return describe_archive(image, out, err);
	if (!at_offset && !image->options.partition && !has_one_filesystem(info))
		return KEEL_OK;
	info->filesystem = &out->filesystem;
	return describe_filesystem(image, &out->filesystem, err);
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
