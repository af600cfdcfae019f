/*
 * supervisor.c - the kernel task that spawns a filesystem server, mounts it in the VFS, waits for
 * it to exit and restarts it.
 */
#include "kernel/supervisor.h"

#include "base/text.h"
#include "kernel/drivers/console.h"
#include "kernel/runtime.h"
#include "kernel/scheduler.h"

#define TASK_NAME "tend-%s"
#define MAX_FAILED_STARTS 3

static struct link *link_of(struct ipc_endpoint *seam)
{
	return CONTAINER_OF(seam, struct link, seam);
}

static int link_call(struct ipc_endpoint *seam, struct ipc_message *message, uint64_t timeout_ms,
		     struct keel_error *err)
{
	const struct link *link = link_of(seam);

	if (ipc_send(&link->capability, message, IPC_REPLY | IPC_UNINTERRUPTIBLE, timeout_ms,
		     err) == 0)
		return KEEL_OK;
	process_stop(link->server, err->message);
	return error_recast(err, KEEL_ESERVER);
}

static void link_stop(struct ipc_endpoint *seam)
{
	process_stop(link_of(seam)->server, "broke the protocol");
}

static void mount(struct service *service, struct link *link)
{
	static const struct ipc_endpoint_ops ops = { link_call, link_stop };
	char name[FS_NAME_BYTES];

	fs_client_free(&link->client);
	link->seam = (struct ipc_endpoint){ &ops, region_window(service->window) };
	link->capability.endpoint = service->endpoint;
	text_format(name, sizeof(name), "the %s server", service->program->name);
	fs_client_init(&link->client, HEAP, &link->seam, name, service->timeout_ms);
	service->mounted = vfs_mount_serve(service->mount, &link->client, NULL) == KEEL_OK;
	if (!service->mounted)
		process_stop(link->server, "could not give its root directory");
}

static int grant_capabilities(const struct service *service, struct process *server,
			      struct keel_error *err)
{
	const struct service *lower = service->lower;

	TRY(endpoint_grant(service->endpoint, server, RIGHT_SERVE, "port", err));
	TRY(region_grant(service->window, server, "window", err));
	if (!lower)
		return block_server_grant(service->disk, server, service->rights, err);
	TRY(endpoint_grant(lower->endpoint, server, RIGHT_READ | RIGHT_STOP, "lower", err));
	return region_grant(lower->window, server, "lower-window", err);
}

static const char *name_of(const struct service *service)
{
	return service->program ? service->program->name : "disk";
}

/*
 * Ask a disk's first server for the format, and name it, its successors and this task after
 * that.
 */
static int adopt_format(struct service *service, struct process *server, struct keel_error *err)
{
	const char *format = service->probed.format;

	TRY(probe_call(service->endpoint, service->window, service->role, &service->probed, err));
	server->has_served = false; /* answering the probe does not show that it has mounted */
	text_format(server->name, sizeof(server->name), "%s", format);
	text_format(current->name, sizeof(current->name), TASK_NAME, format);
	service->named = (struct program){ format, program_disk.image };
	service->program = &service->named;
	return KEEL_OK;
}

static int spawn(struct service *service, struct process **out, struct keel_error *err)
{
	char settings[SYS_ARGUMENT_BYTES];
	int rc;

	if (service->lower)
		text_format(settings, sizeof(settings), "%s timeout=%lu budget=%zu",
			    name_of(service->lower), service->lower->timeout_ms,
			    frames_left() * PAGE_BYTES / 4);
	else
		text_format(settings, sizeof(settings), "role=%u %.*s", service->role,
			    SPAN_ARG(service->settings));
	TRY(service->program ? program_start(service->program, settings, out, err)
			     : probe_start(settings, out, err));
	rc = grant_capabilities(service, *out, err);
	if (rc == KEEL_OK)
		endpoint_join(service->endpoint, *out);
	if (rc == KEEL_OK && !service->program)
		rc = adopt_format(service, *out, err);
	if (rc < 0) {
		process_kill(*out, "cannot start: %s", err->message);
		process_reap(*out, IPC_FOREVER);
	}
	return rc;
}

/* Run one server process until it exits. Returns whether to start another. */
static bool run_server(struct service *service, struct link *link, const struct link *last)
{
	struct process *server;
	struct keel_error err;
	int rc = spawn(service, &server, &err);

	service->has_started = true;
	wake(service);
	if (rc < 0) {
		text_format(service->endpoint->exit_reason, EXIT_REASON_BYTES, "cannot start: %s",
			    err.message);
		report("the %s server %s", name_of(service), service->endpoint->exit_reason);
		return false;
	}
	link->server = server->id;
	if (service->mount)
		mount(service, link);
	/* Only now, since printing can wait (SUPERVISOR-2). */
	if (last->server)
		report("%s, and was restarted", last->client.fault.message);
	process_reap(server, IPC_FOREVER);

	/*
	 * A walk that is under way holds nodes of this process, and must not send them to the next.
	 */
	error_set(&link->client.fault, KEEL_ESERVER, "the %s server %s", name_of(service),
		  server->exit_reason);
	service->crashed |= service->mounted && !service->stopping && server->outcome != SIGNALED;
	service->failed_starts++;
	if (service->mount ? service->mounted : server->has_served)
		service->failed_starts = 0;
	service->mounted = false;
	return !service->stopping &&
	       service->failed_starts < (has_exited(server->outcome) ? 1 : MAX_FAILED_STARTS);
}

static void supervise(void *argument)
{
	struct service *service = argument;

	for (size_t now = 0; run_server(service, &service->links[now], &service->links[!now]);
	     now = !now)
		continue;
	process_kill(current, "retired");
	process_handle_signals();
}

int service_start(struct service *service, struct keel_error *err)
{
	char name[SYS_NAME_BYTES];
	struct process *task;

	service->endpoint = endpoint_new();
	service->window = region_new(FS_WINDOW_BYTES(SYS_TRANSFER_BYTES));
	if (!service->endpoint || !service->window)
		return FAIL_MEMORY(err);
	text_format(name, sizeof(name), TASK_NAME, name_of(service));
	TRY(process_new(name, supervise, service, &task, err));
	task->parent = NULL;
	while (!service->has_started)
		wait_for(service, IPC_FOREVER);
	return KEEL_OK;
}

int service_stop(struct service *service, struct keel_error *err)
{
	service->stopping = true;
	if (service->endpoint && service->endpoint->server)
		TRY(vfs_unmount(service->mount, err));
	return service->crashed ? FAIL(err, KEEL_ESERVER, "its server failed earlier") : KEEL_OK;
}
