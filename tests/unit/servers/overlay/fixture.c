/* fixture.c - mounts overlays in this process, injects failures, and wraps the common requests. */
#include "unit/servers/overlay/fixture.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/entry.h"
#include "linux/sys/runtime.h"
#include "support/long_run.h"

struct rig rig;

static bool fails_now(void)
{
	return rig.countdown && --rig.countdown == 0;
}

static void *failing_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	return bytes && fails_now() ? NULL : host_runtime.heap.resize(HOST_HEAP, ptr, bytes);
}

/* The server says that it ran out of memory. */
static int failing_reply(struct volume *volume, struct ipc_message *reply, struct keel_error *err)
{
	struct buf body = buf_fixed(volume->endpoint.window.ptr, FS_CONTROL_BYTES);

	if (fails_now()) {
		fs_status_encode(FAIL_MEMORY(err), err, reply, &body);
		reply->handle = 0;
		reply->bytes = body.len;
	}
	return KEEL_OK;
}

int rig_setup(void **state)
{
	rig = (struct rig){ .rt = host_runtime };
	rig.rt.heap.resize = failing_resize;
	umask(0);
	TRY(stack_setup(state));
	return source_setup(state);
}

int rig_teardown(void **state)
{
	for (size_t i = 0; i < rig.link_count; i++)
		fs_client_free(&rig.links[i]);
	stack_teardown(state);
	return source_teardown(state);
}

unsigned rig_rounds(unsigned usual)
{
	return run_is_long() ? 30 * usual : usual;
}

int mount_overlay(struct volume *const *layers, size_t count, uint64_t budget_bytes,
		  uint64_t index_bytes, struct volume **out)
{
	struct overlay_options options = { &rig.links[rig.link_count], count, budget_bytes,
					   .index_bytes = index_bytes, rig.oci_layers };
	struct filesystem *fs;
	struct volume *volume;
	int rc;

	REQUIRE(count <= ARRAY_LEN(rig.links) - rig.link_count, "too many layers");
	for (size_t i = 0; i < count; i++) {
		layers[i]->meddle = failing_reply;
		fs_client_init(&rig.links[rig.link_count++], &rig.rt.heap, &layers[i]->endpoint,
			       "the lower server", FS_TIMEOUT_MS);
	}
	rc = overlay_mount(&rig.rt, &options, &fs, &stack.err);
	while (rc < 0 && count--)
		fs_client_free(&rig.links[--rig.link_count]);
	TRY(rc);
	volume = volume_new("the overlay server", 0);
	server_free(&volume->server);
	server_init(&volume->server, &stack.rt, fs, volume->endpoint.window,
		    FS_RIGHT_READ | FS_RIGHT_WRITE);
	rig.server = &volume->client;
	if (out)
		*out = volume;
	return KEEL_OK;
}

static int call_once(struct fs_call *call)
{
	size_t done;

	return fs_client_run(rig.server, call, 1, FS_RUN_ALL, &done, &stack.err);
}

uint64_t used_bytes(void)
{
	struct fs_call statfs = { .request.op = FS_STATFS };

	assert_ok(call_once(&statfs));
	return statfs.usage.total_bytes - statfs.usage.free_bytes;
}

int call(struct fs_call *call)
{
	uint64_t before = rig.hostile ? used_bytes() : 0;

	for (long nth = 1; rig.hostile; nth++) {
		bool failed;
		int rc;

		rig.countdown = nth;
		rc = call_once(call);
		failed = !rig.countdown;
		rig.countdown = 0;
		if (!failed)
			return rc;
		assert_status(rc, KEEL_ENOMEM);
		assert_int_equal(used_bytes(), before);
		rig.failures++;
	}
	return call_once(call);
}

int ask(struct fs_request request)
{
	return call(&(struct fs_call){ .request = request });
}

static int find_span(struct span path, struct fs_entry *out)
{
	struct fs_call step = { .request.op = FS_ROOT };

	TRY(call(&step));
	step.request.op = FS_LOOKUP;
	while (path_next(&path, &step.request.name)) {
		step.request.node = step.entry.node;
		TRY(call(&step));
	}
	*out = step.entry;
	return KEEL_OK;
}

int find(const char *path, struct fs_entry *out)
{
	return find_span(span_str(path), out);
}

struct fs_entry must_find(const char *path)
{
	struct fs_entry entry;

	REQUIRE(find(path, &entry) == KEEL_OK, "%s: %s", path, stack.err.message);
	return entry;
}

static fs_node split(const char *path, struct span *name)
{
	const char *slash = strrchr(path, '/');
	struct fs_entry dir;

	*name = span_str(slash ? slash + 1 : path);
	assert_ok(find_span(span_of(path, strlen(path) - name->len), &dir));
	return dir.node;
}

int on_path(enum fs_op op, const char *path)
{
	struct fs_request request = { .op = op };

	request.node = fs_op_info(op)->fields & FS_FIELD_NAME ? split(path, &request.name)
							      : must_find(path).node;
	return ask(request);
}

int make(const char *path, struct fs_new_node made)
{
	struct fs_request request = { .op = FS_CREATE, .made = made };

	request.node = split(path, &request.name);
	return ask(request);
}

int rename_path(const char *from, const char *to)
{
	struct fs_request request = { .op = FS_RENAME };

	request.node = split(from, &request.name);
	request.other = split(to, &request.other_name);
	return ask(request);
}

int write_at(fs_node node, uint64_t offset, struct span data)
{
	return call(&(struct fs_call){ .request = { .op = FS_WRITE,
						    .node = node,
						    .offset = offset,
						    .data_bytes = data.len },
				       .from = data.ptr });
}

const char *names_in(enum fs_op op, const char *path)
{
	static char text[1024];
	CLEANUP(buf_free) struct buf page = buf_on(HOST_HEAP);
	struct fs_call list = { .request = { .op = op, .node = must_find(path).node },
				.out = &page };
	struct buf names = buf_fixed(text, sizeof(text));
	struct fs_item item;

	assert_ok(call(&list));
	for (struct span rest = buf_span(&page); fs_item_next(&rest, &item);) {
		if (names.len)
			buf_u8(&names, ' ');
		if (item.entry.stat.flags & (FS_CHANGE_REMOVED | FS_CHANGE_OPAQUE))
			buf_u8(&names, item.entry.stat.flags & FS_CHANGE_REMOVED ? '-' : '!');
		buf_put(&names, item.name);
	}
	return buf_str(&names);
}
