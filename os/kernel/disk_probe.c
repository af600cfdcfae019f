/*
 * disk_probe.c - starts a probe process, calls it, and checks the reply that it leaves in its
 * window. The process has read an untrusted disk, so its reply is untrusted too.
 */
#include "kernel/disk_probe.h"

#include "base/error.h"
#include "kernel/programs.h"
#include "proto/client.h"

int probe_start(const char *settings, struct process **out, struct keel_error *err)
{
	const struct program program = { PROBE_PROGRAM, program_disk.image };

	return program_start(&program, settings, out, err);
}

/* It becomes the name of a process, and a word of the overlay's settings. */
static bool is_format_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if ((*c < 'a' || *c > 'z') && (*c < '0' || *c > '9'))
			return false;
	return name[0];
}

int probe_call(struct endpoint *port, const struct region *window, enum disk_role role,
	       struct probe_reply *out, struct keel_error *err)
{
	const struct capability capability = { .endpoint = port };

	if (ipc_send(&capability, &(struct ipc_message){ 0 }, IPC_REPLY, FS_TIMEOUT_MS, err) < 0) {
		error_prefix(err, "probing the disk");
		return error_recast(err, KEEL_ESERVER);
	}
	mem_copy(out, region_window(window).ptr, sizeof(*out));
	out->format[sizeof(out->format) - 1] = out->refusal[sizeof(out->refusal) - 1] = 0;
	if (out->role == ROLE_UNKNOWN)
		return FAIL(err, KEEL_EFORMAT, "%s", out->refusal);
	if (out->role >= ROLES || (role != ROLE_UNKNOWN && out->role != role) ||
	    !is_format_name(out->format))
		return FAIL(err, KEEL_ESERVER, "probing the disk: a malformed reply");
	return KEEL_OK;
}

/* DISKPROBE-2 */
static int grant_and_call(struct process *probe, const struct block_server *disk,
			  struct endpoint *port, struct region *window, struct probe_reply *out,
			  struct keel_error *err)
{
	if (!port || !window)
		return FAIL_MEMORY(err);
	TRY(endpoint_grant(port, probe, RIGHT_SERVE, "port", err));
	TRY(region_grant(window, probe, "window", err));
	TRY(block_server_grant(disk, probe, RIGHT_READ, err));
	endpoint_join(port, probe);
	return probe_call(port, window, ROLE_UNKNOWN, out, err);
}

static int run_probe(const struct block_server *disk, struct probe_reply *out,
		     struct keel_error *err)
{
	struct endpoint *port;
	struct process *probe;
	struct region *window;
	int rc;

	TRY(probe_start("", &probe, err));
	port = endpoint_new();
	window = region_new(sizeof(*out));
	rc = grant_and_call(probe, disk, port, window, out, err);
	process_kill(probe, "was stopped");
	process_reap(probe, IPC_FOREVER);
	if (port)
		endpoint_put(port);
	if (window)
		region_put(window);
	return rc;
}

int probe_role(struct block_device *device, enum disk_role *out, struct keel_error *err)
{
	struct probe_reply reply;
	struct block_server disk;
	int rc;

	TRY(block_server_start(&disk, device, "block-probe", err));
	rc = run_probe(&disk, &reply, err);
	block_server_stop(&disk);
	if (rc == KEEL_OK)
		*out = reply.role;
	return rc;
}
