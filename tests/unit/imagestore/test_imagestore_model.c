/* test_imagestore_model.c - the model against a volume, mounted afresh after each transaction. */
#include "base/entry.h"
#include "base/text.h"
#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "tx/engine.h"
#include "unit/imagestore/inprocess_store.h"
#include "unit/tx/model/trial.h"

enum { SEEDS = 150 };

struct on_volume {
	struct ground ground;
	struct image blank, image;
	struct served served;
	bool mounted;
};

static struct on_volume *self_of(struct ground *ground)
{
	return CONTAINER_OF(ground, struct on_volume, ground);
}

static void retire(struct on_volume *self)
{
	if (!self->mounted)
		return;
	/* The model has no place for it, and e2fsck misses it. */
	rig_create(&self->served.rig, self->served.rig.fs->root, KEEL_DIRECTORY, "lost+found");
	served_unmount(&self->served);
	image_check(&self->image);
	image_free(&self->image);
}

static void clear(struct ground *ground)
{
	struct on_volume *self = self_of(ground);

	retire(self);
	image_copy(&self->image, self->blank.fd);
	served_mount(&self->served, &self->image.device, 1);
	self->mounted = true;
	DO(&self->served.rig, rmdir, self->served.rig.fs->root, span_str("lost+found"));
}

static int begin(struct ground *ground, const struct keel_tx_options *options, struct keel_tx **out,
		 struct keel_error *err)
{
	struct served *served = &self_of(ground)->served;

	return tx_begin(&served->rt, served_store(served), options, out, err);
}

static bool see_name(void *sight, struct span name, const struct fs_entry *entry, uint64_t next)
{
	char text[KEEL_NAME_MAX + 1];

	text_format(text, sizeof(text), "%.*s", SPAN_ARG(name));
	sight_add_name(sight, text);
	return true;
}

static void look(struct ground *ground, const char *path, struct sight *out)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf target = buf_on(HOST_HEAP);
	struct rig *rig = &self_of(ground)->served.rig;
	struct fs_entry entry = rig_find(rig, "");
	struct keel_xattr xattr;

	for (struct span rest = span_str(path), name; path_next(&rest, &name);)
		if (CALL(rig, lookup, entry.node, name, &entry) < 0)
			return;
	out->stat = entry.stat;
	DO(rig, get_xattrs, entry.node, &xattrs);
	for (struct span rest = buf_span(&xattrs); xattrs_next(&rest, &xattr);)
		sight_add_xattr(out, &xattr);

	if (entry.stat.kind == KEEL_DIRECTORY)
		DO(rig, readdir, entry.node, 0, see_name, out);
	if (entry.stat.kind == KEEL_FILE)
		DO(rig, read, entry.node, 0, out->data, sizeof(out->data), &out->size);
	if (entry.stat.kind == KEEL_SYMLINK) {
		DO(rig, readlink, entry.node, &target);
		out->size = target.len;
		mem_copy(out->data, target.ptr, target.len);
	}
}

static void mount_again(struct ground *ground, uint64_t seed)
{
	struct on_volume *self = self_of(ground);

	served_unmount(&self->served);
	served_mount(&self->served, &self->image.device, seed);
}

static void agree_on(const char *mke2fs_options)
{
	struct on_volume self = { .ground = { .caller = { 0, 0, 022, true },
					      .clear = clear,
					      .begin = begin,
					      .look = look,
					      .settle = mount_again } };

	image_format(&self.blank, 3 * MIB, mke2fs_options);
	trial_run(&self.ground, SEEDS);
	retire(&self);
	image_free(&self.blank);
}

static void test_ext4_agrees_with_the_model(void **state)
{
	agree_on("-t ext4 -b 1024 -N 512");
}

static void test_ext2_agrees_with_the_model(void **state)
{
	agree_on("-t ext2 -b 1024 -N 512");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ext4_agrees_with_the_model),
		cmocka_unit_test(test_ext2_agrees_with_the_model),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
