/*
 * features.c - the table of feature flags, by their e2fsprogs names, with whether keel can write,
 * only read, or must refuse a volume that has each.
 */
#include "servers/ext/super.h"

#include "base/text.h"

enum feature_set { COMPAT, INCOMPAT, RO_COMPAT, FEATURE_SETS };
enum support { REFUSE, READ, WRITE };

static const struct feature {
	char name[20];
	uint8_t support;
} features[FEATURE_SETS][32] = {
	[COMPAT] = {
		[0] = { "dir_prealloc", READ },
		[1] = { "imagic_inodes", WRITE },
		[2] = { "has_journal", WRITE },
		[3] = { "ext_attr", WRITE },
		[4] = { "resize_inode", WRITE },
		[5] = { "dir_index", WRITE },
		[6] = { "lazy_bg", READ },
		[8] = { "snapshot_bitmap", READ },
		[9] = { "sparse_super2", WRITE },
		[10] = { "fast_commit", WRITE },
		[11] = { "stable_inodes", WRITE },
		[12] = { "orphan_file", WRITE },
	},
	[INCOMPAT] = {
		[0] = { "compression", REFUSE },
		[1] = { "filetype", WRITE },
		[2] = { "needs_recovery", WRITE },
		[3] = { "journal_dev", REFUSE },
		[4] = { "meta_bg", WRITE },
		[6] = { "extent", WRITE },
		[7] = { "64bit", WRITE },
		[8] = { "mmp", READ },
		[9] = { "flex_bg", WRITE },
		[10] = { "ea_inode", READ },
		[12] = { "dirdata", REFUSE },
		[13] = { "metadata_csum_seed", WRITE },
		[14] = { "large_dir", WRITE },
		[15] = { "inline_data", READ },
		[16] = { "encrypt", WRITE },
		[17] = { "casefold", WRITE },
	},
	[RO_COMPAT] = {
		[0] = { "sparse_super", WRITE },
		[1] = { "large_file", WRITE },
		[3] = { "huge_file", WRITE },
		[4] = { "uninit_bg", WRITE },
		[5] = { "dir_nlink", WRITE },
		[6] = { "extra_isize", WRITE },
		[8] = { "quota", READ },
		[9] = { "bigalloc", READ },
		[10] = { "metadata_csum", WRITE },
		[11] = { "replica", READ },
		[12] = { "read-only", READ },
		[13] = { "project", READ },
		[14] = { "shared_blocks", READ },
		[15] = { "verity", WRITE },
		[16] = { "orphan_present", WRITE },
	},
};

/* Take the next feature that the volume has. `*at` starts as 0. */
static bool next_feature(const struct volume *vol, unsigned *at, struct feature *out)
{
	const uint32_t masks[] = { vol->live.compat, vol->live.incompat, vol->live.ro_compat };
	static const uint8_t if_unknown[] = { WRITE, REFUSE, READ };

	while (*at < FEATURE_SETS * 32) {
		unsigned set = *at / 32, bit = (*at)++ % 32;

		if (!(masks[set] >> bit & 1))
			continue;
		*out = features[set][bit];
		if (!out->name[0]) {
			text_format(out->name, sizeof(out->name), "FEATURE_%c%u", "CIR"[set], bit);
			out->support = if_unknown[set];
		}
		return true;
	}
	return false;
}

int ext_features_check(struct volume *vol)
{
	char names[100];
	struct feature feature;
	size_t len = 0, count = 0;

	for (unsigned at = 0; next_feature(vol, &at, &feature);) {
		if (feature.support == REFUSE)
			return FAIL(vol->err, KEEL_EFORMAT, "the ext feature %s is not supported",
				    feature.name);
		if (feature.support == READ)
			len += text_format(names + len, sizeof(names) - len, "%s%s",
					   count++ ? ", " : "", feature.name);
	}
	if (count)
		ext_forbid_writing(vol, "a volume with the feature%s %s cannot be written",
				   count > 1 ? "s" : "", names);
	return KEEL_OK;
}

/* As blkid tells them apart. */
static unsigned generation(const struct volume *vol)
{
	const uint32_t old_incompat = INCOMPAT_FILETYPE | INCOMPAT_RECOVER | INCOMPAT_META_BG;
	const uint32_t old_ro_compat = RO_COMPAT_SPARSE_SUPER | RO_COMPAT_LARGE_FILE;

	if (vol->live.incompat & ~old_incompat || vol->live.ro_compat & ~old_ro_compat)
		return 4;
	return HAS_COMPAT(vol, HAS_JOURNAL) ? 3 : 2;
}

void ext_features_describe(const struct volume *vol, struct fs_description *out)
{
	size_t room = sizeof(out->features), len;
	struct feature feature;

	text_format(out->format, sizeof(out->format), "ext%u", generation(vol));
	len = text_format(out->features, room, "inode_size=%u", vol->inode_bytes);
	for (unsigned at = 0; next_feature(vol, &at, &feature);)
		if (len + 1 + str_len(feature.name) < room)
			len += text_format(out->features + len, room - len, " %s", feature.name);
}
