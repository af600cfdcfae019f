/*
 * test_imagestore_model.c - compares random transactions in an ext volume with the reference model.
 * The volume is mounted afresh after each.
 */
#include "base/entry.h"
#include "base/text.h"
#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "tx/engine.h"
#include "unit/imagestore/inprocess_store.h"
#include "unit/tx/model/trial.h"

enum { SEEDS = 150 };

struct on_volume {
	struct backend backend;
	struct image blank, image;
	struct inprocess inprocess;
	bool mounted;
};

static struct on_volume *self_of(struct backend *backend)
{
	return CONTAINER_OF(backend, struct on_volume, backend);
}

static void check_and_free(struct on_volume *self)
{
	if (!self->mounted)
		return;
	/* The model has no place for it, and e2fsck misses it. */
	rig_create(&self->inprocess.rig, self->inprocess.rig.fs->root, KEEL_DIRECTORY,
		   "lost+found");
	inprocess_unmount(&self->inprocess);
	image_check(&self->image);
	image_free(&self->image);
}

static void clear(struct backend *backend)
{
	struct on_volume *self = self_of(backend);

	check_and_free(self);
	image_copy(&self->image, self->blank.fd);
	inprocess_mount(&self->inprocess, &self->image.device, 1);
	self->mounted = true;
	DO(&self->inprocess.rig, rmdir, self->inprocess.rig.fs->root, span_str("lost+found"));
}

static int begin(struct backend *backend, const struct keel_tx_options *options,
		 struct keel_tx **out, struct keel_error *err)
{
	struct inprocess *inprocess = &self_of(backend)->inprocess;

	return tx_begin(&inprocess->rt, inprocess_store(inprocess), options, out, err);
}

static bool see_name(void *seen, struct span name, const struct fs_entry *entry, uint64_t next)
{
	char text[KEEL_NAME_MAX + 1];

	text_format(text, sizeof(text), "%.*s", SPAN_ARG(name));
	observed_add_name(seen, text);
	return true;
}

static void observe(struct backend *backend, const char *path, struct observed *out)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf target = buf_on(HOST_HEAP);
	struct rig *rig = &self_of(backend)->inprocess.rig;
	struct fs_entry entry = rig_find(rig, "");
	struct keel_xattr xattr;

	for (struct span rest = span_str(path), name; path_next(&rest, &name);)
		if (CALL(rig, lookup, entry.node, name, &entry) < 0)
			return;
	out->stat = entry.stat;
	DO(rig, get_xattrs, entry.node, &xattrs);
	for (struct span rest = buf_span(&xattrs); xattrs_next(&rest, &xattr);)
		observed_add_xattr(out, &xattr);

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

static void mount_again(struct backend *backend, uint64_t seed)
{
	struct on_volume *self = self_of(backend);

	inprocess_unmount(&self->inprocess);
	inprocess_mount(&self->inprocess, &self->image.device, seed);
}

static void agree_on(const char *mke2fs_options)
{
	struct on_volume self = { .backend = { .caller = { 0, 0, 022, true },
					       .clear = clear,
					       .begin = begin,
					       .observe = observe,
					       .after_commit = mount_again } };

	image_format(&self.blank, 3 * MIB, mke2fs_options);
	trial_run(&self.backend, SEEDS);
	check_and_free(&self);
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
