/*
 * capabilities.c - the system calls that create, derive, list, map, revoke and close capabilities.
 */
#include "kernel/ipc.h"
#include "kernel/syscalls/syscalls.h"

int call_close(struct call *call, struct keel_error *err)
{
	TRY(capability_find(call->arg[0], KINDS_ALL, &call->capability, err));
	return capability_close(call->capability, err);
}

int call_derive(struct call *call, struct keel_error *err)
{
	return capability_derive(call->capability, call->arg[1], current, call->capability->name,
				 &call->result, err);
}

int call_revoke(struct call *call, struct keel_error *err)
{
	return capability_revoke(call->capability, err);
}

int call_capabilities(struct call *call, struct keel_error *err)
{
	struct capability *system;
	struct process *holder = current;

	if (call->arg[3]) {
		TRY(capability_find(call->arg[0], KIND_SYSTEM, &system, err));
		TRY(capability_allows(system, RIGHT_READ, err));
		TRY(process_get(call->arg[3], &holder, err));
	}
	for (size_t i = 0; i < SYS_HANDLES; i++) {
		const struct capability *held = &holder->capabilities[i];
		struct sys_capability shown = { held->handle, held->kind, held->rights,
						held->revoked, "" };

		mem_copy(shown.name, held->name, str_len(held->name));
		if (held->handle)
			TRY(user_append(call, call_span(call, 1), span_of(&shown, sizeof(shown)),
					err));
	}
	return KEEL_OK;
}

int call_map(struct call *call, struct keel_error *err)
{
	call->arg[2] = region_window(call->capability->region).bytes;
	return capability_map(call->capability, &call->result, err);
}

int call_new_endpoint(struct call *call, struct keel_error *err)
{
	struct capability model = { .kind = KIND_ENDPOINT,
				    .rights = RIGHTS_DATA | RIGHT_SERVE | RIGHT_STOP,
				    .endpoint = endpoint_new() };
	int rc;

	if (!model.endpoint)
		return FAIL_MEMORY(err);
	rc = capability_add(current, model, "", &call->result, err);
	endpoint_put(model.endpoint);
	return rc;
}

int call_new_region(struct call *call, struct keel_error *err)
{
	struct capability model = { .kind = KIND_SHARED_MEMORY, .rights = RIGHTS_DATA };
	int rc;

	if (!call->arg[1] || call->arg[1] > SYS_REGION_BYTES)
		return FAIL(err, KEEL_ELIMIT, "a region holds from 1 byte to %zu MiB",
			    SYS_REGION_BYTES >> 20);
	model.region = region_new(call->arg[1]);
	if (!model.region)
		return FAIL_MEMORY(err);
	rc = capability_add(current, model, "", &call->result, err);
	region_put(model.region);
	return rc;
}
