/*
 * overlay.c - the overlay server as a ring-3 program. It calls its one lower layer, the root disk's
 * server, on the capabilities "lower" and "lower-window".
 *
 * Its argument is that server's name, and then the settings "timeout" and "budget".
 */
#include "servers/overlay/overlay.h"

#include "base/text.h"
#include "common/parse.h"
#include "servers/server.h"

static struct {
	struct ipc_endpoint seam;
	sys_handle endpoint;
	struct fs_client client;
} lower;

static void lower_stop(struct ipc_endpoint *seam)
{
	SYS(SYS_STOP_SERVER, NULL, NULL, lower.endpoint);
}

static int lower_call(struct ipc_endpoint *seam, struct ipc_message *message, uint64_t timeout_ms,
		      struct keel_error *err)
{
	int rc = sys_call(lower.endpoint, message, timeout_ms, err);

	if (rc == KEEL_EBUSY)
		lower_stop(seam);
	return rc < 0 ? error_recast(err, KEEL_ESERVER) : KEEL_OK;
}

/* The kernel replaces a lower server that has failed, and its nodes stay valid in the new one. */
static void clear_lower_fault(void)
{
	lower.client.fault.code = KEEL_OK;
}

int program_main(size_t count, char **words, struct keel_error *err)
{
	static const struct ipc_endpoint_ops ops = { lower_call, lower_stop };
	struct span settings = span_str(words[count - 1]);
	uint64_t budget_bytes = setting_find(settings, "budget", 0);
	struct overlay_options options = { &lower.client, 1, budget_bytes,
					   .index_bytes = budget_bytes / 2 };
	struct span lower_format = span_of(settings.ptr, span_find(settings, ' '));
	char lower_name[FS_NAME_BYTES];
	struct filesystem *fs;

	text_format(lower_name, sizeof(lower_name), "the %.*s server", SPAN_ARG(lower_format));
	lower.seam.ops = &ops;
	lower.endpoint = sys_find("lower").handle;
	TRY(sys_map(sys_find("lower-window").handle, &lower.seam.window, err));
	fs_client_init(&lower.client, HEAP, &lower.seam, lower_name,
		       setting_find(settings, "timeout", FS_TIMEOUT_MS));
	TRY(overlay_mount(&program_runtime, &options, &fs, err));
	return server_run(fs, clear_lower_fault, err);
}
