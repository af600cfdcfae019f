/*
 * process.h - a running helper process: its pid, the socket and window through which it is called,
 * and the lifeline, a pipe whose closing makes the kernel kill it.
 */
#ifndef LINUX_IMAGE_PROCESS_H
#define LINUX_IMAGE_PROCESS_H

#include <sys/types.h>

#include "linux/image/spawn.h"
#include "proto/ipc.h"

struct process {
	struct ipc_endpoint endpoint;
	pid_t pid; /* 0 once it has been reaped */
	int channel, lifeline;

	/* If set, polled during a call. Nonzero stops the process, and gives KEEL_ECANCELED. */
	int (*canceled)(void *context);
	void *context;
	struct spare_file *spare; /* if set, it may still send HELPER_LINK_SPARE */
	bool is_writer; /* it may send HELPER_HEARTBEAT */
	uint64_t overtime_ms; /* the most that heartbeats can add to the timeout of one call */
};

/*
 * Execute `command` with only the descriptors that helper_protocol.h lists. Each of the three
 * may be -1. Call process_free() whatever the result.
 */
MUST_CHECK int process_spawn(struct process *process, struct helper_command command, int image_fd,
			     int spool_fd, int spare_fd, size_t window_bytes,
			     struct keel_error *err);

/* Kill it, and wait until it has gone. */
void process_free(struct process *process);

#endif
