/*
 * probe.c - runs the probe process on a block server of its own, waits for it to exit, and checks
 * what it left in the shared region. The process has read an untrusted disk, so its reply is
 * untrusted too.
 */
#include "kernel/probe.h"

#include "base/text.h"
#include "kernel/block_server.h"
#include "kernel/programs.h"
#include "kernel/scheduler.h"
#include "proto/client.h"

static int run_probe(const struct block_server *disk, enum disk_role role, struct region *result,
		     struct keel_error *err)
{
	const struct program program = { PROBE_PROGRAM, program_disk.image };
	struct process *probe;
	char settings[16];

	text_format(settings, sizeof(settings), "role=%u", role);
	TRY(program_start(&program, settings, &probe, err));
	if (block_server_grant(disk, probe, RIGHT_READ, err) < 0 ||
	    region_grant(result, probe, "result", err) < 0) {
		process_abandon(probe);
		return err->code;
	}
	if (!process_reap(probe, deadline_after(FS_TIMEOUT_MS))) {
		process_kill(probe, "made no progress");
		process_reap(probe, IPC_FOREVER);
	}
	if (probe->outcome != SUCCEEDED)
		return FAIL(err, KEEL_ESERVER, "its probe %s", probe->exit_reason);
	return KEEL_OK;
}

/* It becomes the name of a process, and a word of the overlay's settings. */
static bool is_format_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if ((*c < 'a' || *c > 'z') && (*c < '0' || *c > '9'))
			return false;
	return name[0];
}

static int take_reply(const struct region *result, enum disk_role role, struct probe_reply *out,
		      struct keel_error *err)
{
	mem_copy(out, region_window(result).ptr, sizeof(*out));
	out->format[sizeof(out->format) - 1] = out->refusal[sizeof(out->refusal) - 1] = 0;
	if (out->role == ROLE_UNKNOWN)
		return FAIL(err, KEEL_EFORMAT, "%s", out->refusal);
	if (out->role >= ROLES || (role != ROLE_UNKNOWN && out->role != role) ||
	    !is_format_name(out->format))
		return FAIL(err, KEEL_ESERVER, "its probe gave a malformed reply");
	return KEEL_OK;
}

int probe_disk(struct block_device *device, enum disk_role role, struct probe_reply *out,
	       struct keel_error *err)
{
	struct block_server disk;
	struct region *result;
	int rc;

	TRY(block_server_start(&disk, device, "block-probe", err));
	result = region_new(sizeof(*out));
	rc = result ? run_probe(&disk, role, result, err) : FAIL_MEMORY(err);
	block_server_stop(&disk);
	if (rc == KEEL_OK)
		rc = take_reply(result, role, out, err);
	if (result)
		region_put(result);
	return rc;
}
