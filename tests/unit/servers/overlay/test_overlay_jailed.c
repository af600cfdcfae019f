/*
 * test_overlay_jailed.c - the overlay in the real jailed server, over real images: stacking layers,
 * saving one, and servers that die.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "jobs/export/oci_layer.h"
#include "jobs/sync/sync.h"
#include "linux/image/layer_proxy.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "support/child.h"
#include "support/tool.h"
#include "tree/image.h"
#include "unit/servers/overlay/differential.h"

enum { GENERATIONS = 16 };

static struct keel_image_options options = { .version = 1, .helper = HELPER_PATH };
static struct overlay_layers layers;
static struct image *overlay;

static void add_layer(const char *dir)
{
	char file[32];

	snprintf(file, sizeof(file), "layer%zu", layers.count);
	MUST_RUN("mksquashfs", dir, file, "-noappend", "-quiet", "-no-progress", "-b", "8k",
		 "-comp", "lz4", "-processors", "1", "-mem", "64m");
	assert_ok(image_open(file, false, &options, &layers.images[layers.count++], &stack.err));
}

static void start(uint64_t budget_bytes)
{
	REQUIRE(overlay_image_open(&layers, budget_bytes, &options, &overlay, &stack.err) ==
			KEEL_OK,
		"%s", stack.err.message);
	rig.server = &image_prober(overlay)->client;
}

static void stop(void)
{
	image_close(overlay);
	overlay = NULL;
	while (layers.count)
		image_close(layers.images[--layers.count]);
}

static int teardown(void **state)
{
	stop();
	umount2("tree", MNT_DETACH); /* if anything is mounted there */
	return rig_teardown(state);
}

static void note_warning(void *context, const struct keel_error *warning)
{
	buf_put(&stack.log, span_str(warning->path));
	buf_u8(&stack.log, '\n');
}

/* Save the layer, and apply it to `dir`. */
static void save_onto(const char *dir)
{
	CLEANUP(fd_drop) int fd = creat("layer.tar", 0600);
	const struct layer_options saving = { .warn = note_warning };

	REQUIRE(layer_save(overlay, fd, &saving, NULL, &stack.err) == KEEL_OK, "%s: %s",
		stack.err.path, stack.err.message);
	MUST_RUN("/usr/bin/python3", "-I", "-S", APPLY_LAYER, "layer.tar", dir);
}

/* Apply the overlay's tree of changes to `dir` in a transaction, with no archive between. */
static void sync_onto(const char *dir)
{
	const struct keel_sync_options syncing = { 1, .flags = KEEL_SYNC_ALLOW_UNTESTED_FS };
	struct job_tx job_tx = { 0 };
	struct location source;
	struct sync_request request = {
		.source_location = &source, .job_tx = &job_tx, .path = dir, .kept_attrs = ATTR_ALL
	};
	struct keel_skipped skipped;
	struct sync *sync;

	assert_ok(tree_image_changes(overlay, &request.source, NULL));
	assert_ok(location_parse("overlay:/", false, &source, NULL));
	assert_ok(job_tx_init(&job_tx, &syncing, NULL));
	assert_ok(location_parse(".", true, &job_tx.dest, NULL));
	assert_ok(job_tx_begin(&job_tx, 0, NULL));
	REQUIRE(sync_stage(&request, &sync, &stack.err) == KEEL_OK &&
			job_tx_commit(&job_tx, &skipped, &stack.err) == KEEL_OK,
		"%s: %s", stack.err.path, stack.err.message);
	sync_free(sync);
	job_tx_end(&job_tx);
	tree_drop(&request.source);
}

/* "applied" is only ever changed by layers. Short runs leave most of the image unread. */
static void save_generations(unsigned first_seed, void (*apply)(const char *dir))
{
	MUST_RUN("cp", "-a", "tree", "applied");
	for (unsigned seed = first_seed; seed < first_seed + GENERATIONS; seed++) {
		add_layer("applied");
		start(0);
		differential_run("tree", seed, seed % 8 ? 30 * (seed % 8) : 3000, false);
		apply("applied");
		compare_tree("applied");
		compare_tree("tree");
		assert_ok(image_unmount(overlay, &stack.err));
		stop();
	}
}

/* A tree keeps growing, and every generation compares all of it. So each round starts anew. */
static void test_a_saved_layer_applied_equals_the_merged_view(void **state)
{
	for (unsigned round = 0; round < rig_rounds(1); round++) {
		save_generations(round * GENERATIONS, save_onto);
		assert_ok(rig_teardown(state));
		assert_ok(rig_setup(state));
	}
}

static void test_the_changes_synced_equal_the_merged_view(void **state)
{
	save_generations(0, sync_onto);
}

static void test_what_no_layer_can_hold_is_reported(void **state)
{
	source_file(1, 10, "tree/plug");
	source_file(2, 10, "tree/kept");
	add_layer("tree");
	start(0);
	assert_ok(on_path(FS_UNLINK, "plug"));
	assert_ok(make("plug", (struct fs_new_node){ .kind = KEEL_SOCKET }));
	assert_ok(make(".wh.kept", (struct fs_new_node){ .kind = KEEL_FILE }));
	new_log();
	save_onto("tree");
	assert_string_equal(new_log(), ".wh.kept\nplug\n");
	assert_true(access("tree/kept", F_OK) == 0 && access("tree/plug", F_OK) < 0);
}

static void test_a_full_disk_fails_the_save(void **state)
{
	CLEANUP(fd_drop) int fd = open("/dev/full", O_WRONLY);
	const struct layer_options saving = { 0 };
	bool output_failed = false;

	add_layer("tree");
	start(0);
	assert_status(layer_save(overlay, fd, &saving, &output_failed, &stack.err), KEEL_ENOSPC);
	assert_true(output_failed);
}

static void test_nothing_is_copied_up_from_an_image_that_was_written_to(void **state)
{
	fs_node node;

	source_file(1, 100, "tree/file");
	add_layer("tree");
	start(0);
	node = must_find("file").node;
	assert_ok(truncate("layer0", 1 << 20));
	assert_status(write_at(node, 1, span_str("x")), KEEL_EIO);
	assert_says(stack.err.message, "layer 1: the image changed");
}

/* Three levels of three names, each of which may be anything that a layer can hold. */
static void plant_layer(const char *root, uint64_t *seed)
{
	char path[64];

	assert_return_code(mkdir(root, 0700 | (mode_t)draw(seed, 0100)), errno);
	for (unsigned code = 1; code < 4 * 4 * 4; code++) {
		uint64_t choice = draw(seed, 10);
		int bytes = snprintf(path, sizeof(path), "%s", root);

		for (unsigned rest = code; rest; rest /= 4)
			bytes += snprintf(path + bytes, 3, "/%c", ".abc"[rest % 4]);
		/* Each fails where the parent is no directory. */
		if (strchr(path, '.') || choice == 9)
			continue;
		if (choice < 6 && mkdir(path, 0700 | (mode_t)draw(seed, 0100)) == 0 && choice < 2)
			assert_ok(setxattr(path, "trusted.overlay.opaque", "y", 1, 0));
		if (choice == 6)
			IGNORE(mknod(path, S_IFCHR, 0));
		if (choice > 6 && mknod(path, S_IFREG | 0600, 0) == 0)
			assert_ok(truncate(path, (off_t)draw(seed, 100)));
	}
}

static void test_stacked_images_merge_as_in_overlayfs(void **state)
{
	uint64_t seed = 0;

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    mount("tmpfs", "tree", "tmpfs", 0, NULL) < 0)
		skip_because("mounting overlayfs needs root");
	for (unsigned round = 0; round < rig_rounds(10); round++) {
		for (char root[] = "tree/0"; root[5] < '4'; root[5]++) {
			plant_layer(root, &seed);
			add_layer(root);
		}
		assert_ok(mkdir("tree/merged", 0700));
		assert_return_code(mount("overlay", "tree/merged", "overlay", MS_RDONLY,
					 "lowerdir=tree/3:tree/2:tree/1:tree/0"),
				   errno);
		start(0);
		compare_tree("tree/merged");
		stop();
		assert_ok(umount2("tree", MNT_DETACH));
		assert_ok(mount("tmpfs", "tree", "tmpfs", 0, NULL));
	}
}

static pid_t server_of(struct image *image)
{
	return image_prober(image)->process.pid;
}

static void test_the_overlay_is_jailed_and_holds_no_disk(void **state)
{
	struct dirent **fds;
	char path[64];
	int count;

	add_layer("tree");
	start(0);
	assert_true(image_prober(overlay)->jail & KEEL_JAIL_SECCOMP);
	snprintf(path, sizeof(path), "/proc/%d/fd", server_of(overlay));
	count = scandir(path, &fds, NULL, alphasort);
	if (count < 0)
		skip_because("only root can list a helper's descriptors");
	assert_int_equal(count, 4);
	assert_string_equal(fds[2]->d_name, "3"); /* the channel */
	assert_string_equal(fds[3]->d_name, "5"); /* the lifeline */
	while (count)
		free(fds[--count]);
	free(fds);
}

static void test_the_budget_is_a_quarter_of_memory_unless_given(void **state)
{
	struct fs_call statfs = { .request.op = FS_STATFS };
	const uint64_t given[] = { 0, 12345 };

	for (size_t i = 0; i < ARRAY_LEN(given); i++) {
		add_layer("tree");
		start(given[i]);
		assert_ok(call(&statfs));
		assert_int_equal(statfs.usage.total_bytes,
				 i ? 12345 : sysconf(_SC_PHYS_PAGES) * (getpagesize() / 4));
		stop();
	}
}

static void test_a_layer_that_dies_or_stalls_is_replaced_and_no_change_is_lost(void **state)
{
	source_file(1, 30000, "tree/file");
	add_layer("tree");
	start(0);
	differential_run("tree", 1, 20, true);
	child_signal(server_of(layers.images[0]), SIGKILL);
	compare_tree("tree");
	child_signal(server_of(layers.images[0]), SIGSTOP);
	image_prober(layers.images[0])->client.timeout_ms = 20;
	compare_tree("tree");
}

static void test_an_overlay_that_dies_fails_its_callers(void **state)
{
	struct image_lease lease;

	add_layer("tree");
	start(0);
	child_signal(server_of(overlay), SIGKILL);
	for (int again = 0; again < 2; again++) {
		assert_status(ask((struct fs_request){ .op = FS_ROOT }), KEEL_ESERVER);
		assert_string_equal(stack.err.message, "the overlay server was killed by SIGKILL");
		assert_ok(image_lease_take(overlay, &lease, NULL));
		image_lease_return(overlay, &lease);
	}
}

/* A stand-in for the helper, which makes one request of a layer until it has been `asks` times. */
static struct {
	struct ipc_endpoint endpoint;
	struct fs_request request;
	uint64_t layer, asks;
	int status;
	bool stopped;
} mock;

static int mock_call(struct ipc_endpoint *endpoint, struct ipc_message *message,
		     uint64_t timeout_ms, struct keel_error *err)
{
	struct ipc_window window = endpoint->window;
	struct buf body = buf_fixed(helper_take_layer_window(&window).ptr, FS_CONTROL_BYTES);

	mock.status = -(int)message->code;
	*message = (struct ipc_message){ 0 };
	if (!mock.asks--)
		return KEEL_OK;
	fs_request_encode(&mock.request, &body);
	*message = (struct ipc_message){ mock.layer << HELPER_LAYER_SHIFT | mock.request.op,
					 mock.request.node, 0, body.len };
	usleep(1000);
	return KEEL_OK;
}

static void mock_stop(struct ipc_endpoint *endpoint)
{
	mock.stopped = true;
}

/* What the mock was last told, or else how the call to it failed. */
static int relayed(uint64_t layer, struct fs_request request, uint64_t asks)
{
	static const struct ipc_endpoint_ops ops = { mock_call, mock_stop };
	static uint8_t window[FS_CONTROL_BYTES + HELPER_LAYER_WINDOW_BYTES];
	struct ipc_endpoint *proxy;
	int rc;

	mock.endpoint = (struct ipc_endpoint){ &ops, { window, sizeof(window) } };
	mock.request = request;
	mock.layer = layer;
	mock.asks = asks;
	proxy = layer_proxy_new(&mock.endpoint, &layers);
	REQUIRE(proxy, "no memory");
	rc = proxy->ops->call(proxy, &(struct ipc_message){ 0 }, 1, &stack.err);
	heap_free(HOST_HEAP, proxy);
	return rc < 0 ? rc : mock.status;
}

/* PROXY-1, PROXY-2 */
static void test_an_overlay_can_only_read_its_layers_and_not_for_ever(void **state)
{
	const struct fs_request root = { .op = FS_ROOT };
	const struct fs_request refused[] = {
		{ .op = FS_UNMOUNT },
		{ FS_UNLINK, .name = span_str("a") },
		{ FS_READ, .data_offset = HELPER_LAYER_WINDOW_BYTES, .data_bytes = 1 },
		{ FS_READ, .data_offset = UINT64_MAX, .data_bytes = 2 },
	};

	add_layer("tree");
	assert_ok(relayed(1, root, 1));
	assert_status(relayed(2, root, 1), KEEL_EINVAL);
	for (size_t i = 0; i < ARRAY_LEN(refused); i++)
		assert_status(relayed(1, refused[i], 1), KEEL_EINVAL);
	assert_false(mock.stopped);
	assert_status(relayed(1, root, UINT64_MAX), KEEL_ESERVER);
	assert_true(mock.stopped && mock.status == KEEL_ESERVER);
}

#define JAILED_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		JAILED_TEST(test_a_saved_layer_applied_equals_the_merged_view),
		JAILED_TEST(test_the_changes_synced_equal_the_merged_view),
		JAILED_TEST(test_what_no_layer_can_hold_is_reported),
		JAILED_TEST(test_a_full_disk_fails_the_save),
		JAILED_TEST(test_nothing_is_copied_up_from_an_image_that_was_written_to),
		JAILED_TEST(test_the_overlay_is_jailed_and_holds_no_disk),
		JAILED_TEST(test_the_budget_is_a_quarter_of_memory_unless_given),
		JAILED_TEST(test_a_layer_that_dies_or_stalls_is_replaced_and_no_change_is_lost),
		JAILED_TEST(test_an_overlay_that_dies_fails_its_callers),
		JAILED_TEST(test_an_overlay_can_only_read_its_layers_and_not_for_ever),
		JAILED_TEST(test_stacked_images_merge_as_in_overlayfs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
