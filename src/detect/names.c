/*
 * names.c - collects a volume's names from its filesystem and from the partition table, and finds
 * the volume that has a given one.
 */
#include "detect/names.h"

#include "base/dos_name.h"
#include "base/text.h"
#include "block/range.h"
#include "detect/partition_table.h"
#include "detect/scan.h"

enum match { MATCH_NONE, MATCH_OTHER_CASE, MATCH_EXACT };

void names_from_identity(const struct volume_identity *identity, struct keel_volume_names *out)
{
	size_t len = text_format(out->label, sizeof(out->label), "%s", identity->label);

	/* As for blkid, spaces at the end are padding. */
	while (len && out->label[len - 1] == ' ')
		out->label[--len] = 0;
	text_format(out->uuid, sizeof(out->uuid), "%s", identity->uuid);
}

static void name_filesystem(const struct detect_image *image, const struct detect_volume *volume,
			    struct keel_volume_names *out)
{
	const struct format *format = formats_first(volume->superblocks);
	struct volume_identity identity = { 0 };
	struct detect_volume unknown = *volume;
	uint8_t head[PROBE_HEAD_BYTES];
	struct block_range range;
	struct span bytes = span_of(head, sizeof(head));

	if (!format && volume->size_bytes && image->name_unknown && !has_type(volume, TYPE_UNKNOWN))
		image->name_unknown(image->device, &unknown, out);
	if (!format || !format->identify || formats_are_several(volume->superblocks))
		return;
	block_range_init(&range, image->device, volume->offset_bytes, volume->size_bytes);
	if (block_read_bytes(&range.device, 0, head, sizeof(head), NULL) == KEEL_OK &&
	    format->probe(bytes, &range.device) == PROBE_SUPERBLOCK)
		format->identify(bytes, &range.device, &identity);
	names_from_identity(&identity, out);
}

void detect_names(const struct detect_image *image, const struct detect_volume *volume,
		  struct keel_volume_names *out)
{
	*out = (struct keel_volume_names){ 0 };
	name_filesystem(image, volume, out);
	if (volume->table == TABLE_GPT)
		gpt_name_partition(image->device, volume->entry_at, out);
	if (volume->table == TABLE_MBR)
		mbr_name_partition(image->device, volume->partition, out);
}

static enum match match_volume(const struct detect_image *image, const struct detect_volume *volume,
			       struct span name)
{
	struct keel_volume_names names;

	if (image->pinned && volume->format != image->pinned)
		return MATCH_NONE;
	detect_names(image, volume, &names);
	if (span_is(name, names.label) || span_is(name, names.partition_name))
		return MATCH_EXACT;
	if (volume->format && volume->format->ignores_case &&
	    dos_name_equal(name, span_str(names.label)))
		return MATCH_OTHER_CASE;
	return MATCH_NONE;
}

static void append_choice(const struct detect_image *image, const struct detect_volume *volume,
			  const char *separator, struct keel_error *err)
{
	struct keel_volume_names names;

	detect_names(image, volume, &names);
	scan_append_selector(volume, separator, err);
	error_append(err, " (%s", volume->type);
	if (names.label[0])
		error_append(err, " '%s'", names.label);
	if (names.partition_name[0] && str_compare(names.partition_name, names.label) != 0)
		error_append(err, ", named '%s'", names.partition_name);
	error_append(err, ")");
}

/* List the volumes whose match is `best`, which for MATCH_NONE is all of them. */
static int fail_listing(const struct detect_image *image, const struct detect_layout *layout,
			struct span name, enum match best, struct keel_error *err)
{
	const char *separator = best ? ": " : "; it has ";
	int status = best ? KEEL_EINVAL : KEEL_ENOENT;

	error_set(err, status, "%s%s%s the label or name '%.*s'", best ? "several " : "no ",
		  image->pinned ? image->pinned->name : "",
		  (best ? " volumes have" : " volume has") + !image->pinned, SPAN_ARG(name));
	for (size_t i = 0; i < layout->count; i++) {
		if (match_volume(image, &layout->volumes[i], name) != best)
			continue;
		append_choice(image, &layout->volumes[i], separator, err);
		separator = ", ";
	}
	return status;
}

int detect_choose_label(const struct detect_image *image, const struct detect_layout *layout,
			struct span name, struct detect_volume *out, struct keel_error *err)
{
	enum match best = MATCH_NONE;
	size_t count = 0;

	for (size_t i = 0; name.len && i < layout->count; i++) {
		enum match match = match_volume(image, &layout->volumes[i], name);

		if (match > best) {
			best = match;
			count = 0;
			*out = layout->volumes[i];
		}
		count += match && match == best;
	}
	if (count != 1)
		return fail_listing(image, layout, name, best, err);
	return out->format ? KEEL_OK : unsupported_refuse(out, err);
}
