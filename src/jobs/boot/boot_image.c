/* boot_image.c - chooses volumes with one image's prober, changing its options for each. */
#include "jobs/boot/boot_image.h"

#include "base/error.h"

static const struct archive_plan reading = { .reads_no_data = true, .disk = DISK_PREFERRED };
static const struct archive_plan writing = { .reads_no_data = true, .disk = DISK_REFUSED };
static const struct archive_plan serving = { .reads_raw = true };

/* Those of the options that say how to open a file, and none that choose something in it. */
static struct keel_image_options without_selection(const struct keel_image_options *given)
{
	struct keel_image_options options = KEEL_IMAGE_OPTIONS_INIT;

	options.flags = given->flags & KEEL_IMAGE_NO_SANDBOX;
	options.jobs = 1;
	options.server_timeout_ms = given->server_timeout_ms;
	options.lock_timeout_ms = given->lock_timeout_ms;
	options.helper = given->helper;
	options.context = given->context;
	options.on_wait = given->on_wait;
	options.canceled = given->canceled;
	options.format = given->format;
	options.max_spool_bytes = given->max_spool_bytes;
	return options;
}

int boot_image_open(const struct location *location, bool writable,
		    const struct keel_image_options *given, struct image **out,
		    struct keel_error *err)
{
	struct keel_image_options options = without_selection(given);
	int rc = image_begin(location->file, writable, &options, writable ? NULL : &reading, out,
			     err);

	if (rc == KEEL_OK || location->select != SELECT_ONLY || options.format || !*out)
		return rc;
	/* No helper was found, or none could be started. */
	if ((*out)->file.fd < 0 && rc == KEEL_ESERVER)
		return image_file_open(location->file, writable, &options, &(*out)->file, err);
	return (*out)->file.fd < 0 || rc == KEEL_EBUSY || rc == KEEL_ECANCELED ? rc : KEEL_OK;
}

bool boot_image_is_encoded(const struct image *image)
{
	return image->disk.formats[0] || image->file.compressed.depth;
}

enum layout { LAYOUT_UNKNOWN, LAYOUT_BARE, LAYOUT_PARTITIONED };

/* A filesystem at byte 0 counts as bare, even if there is a partition table too. */
static enum layout find_layout(struct session *prober)
{
	struct keel_volume volumes[HELPER_MAX_VOLUMES];
	struct keel_image_info info;
	struct keel_error unused;

	if (session_list(prober, volumes, &info, &unused) < 0)
		return LAYOUT_UNKNOWN;
	for (size_t i = 0; i < info.volume_count; i++)
		if (volumes[i].readable && !volumes[i].offset_bytes)
			return LAYOUT_BARE;
	return LAYOUT_PARTITIONED;
}

/* Only keel-archive can tell that a file is a compressed disk, and it opens none for writing. */
static int explain_to_writer(const struct image *image, const char *path, int rc,
			     struct keel_error *err)
{
	struct image *reader = NULL;
	struct keel_error verdict;
	int found = image_begin_under_lock(image, path, &image->options, &reader, &verdict);

	if (found == KEEL_OK) {
		reader->plan = &writing;
		found = image_choose_volume(reader, &verdict);
	}
	image_close(reader);
	return found == KEEL_EROFS ? error_repeat(&verdict, err) : rc;
}

static int choose(struct image *image, const struct location *location, struct keel_error *err)
{
	struct keel_image_options options = without_selection(&image->options);
	int rc;

	image->options = location_image_options(location, &options);
	rc = image->archive ? KEEL_OK : image_choose_volume(image, err);
	if (image->archive)
		return FAIL(err, KEEL_EFILETYPE, "is an archive, and no disk image");
	if (!image->writable)
		return rc;
	return rc < 0 ? explain_to_writer(image, location->file, rc, err)
		      : image_check_disk_is_writable(image, err);
}

int boot_image_find_volume(struct image *image, const struct location *location, bool is_required,
			   struct keel_volume *out, struct keel_error *err)
{
	struct session *prober = image_prober(image);
	enum layout layout = LAYOUT_UNKNOWN;
	bool is_plain;
	int rc;

	*out = (struct keel_volume){ .size_bytes = image->file.size_bytes };
	if (!prober) /* and so the file is taken whole, which leaves no room for another volume */
		return KEEL_OK;
	TRY(session_open_disk(prober, err));
	image->disk = prober->disk;
	is_plain = location->select == SELECT_ONLY && !image->options.format &&
		   !boot_image_is_encoded(image);
	if (is_plain)
		layout = find_layout(prober);
	if (layout == LAYOUT_BARE)
		return KEEL_OK;
	rc = choose(image, location, err);
	if (rc == KEEL_OK)
		*out = image->volume;
	if (!is_plain || boot_image_is_encoded(image))
		return rc;
	if (layout == LAYOUT_PARTITIONED)
		return is_required ? rc : KEEL_OK;
	return rc == KEEL_EFORMAT || rc == KEEL_ESERVER ? KEEL_OK : rc;
}

int boot_image_mount_disk(struct image *image, struct keel_error *err)
{
	image->options = without_selection(&image->options);
	image->plan = &serving;
	return image_mount(image, err);
}
