/*
 * process.h - processes: programs in ring 3, and kernel tasks in ring 0.
 *
 * A process has one thread and its own kernel stack. One that is killed never runs another
 * instruction in ring 3. It finishes any filesystem call that it is in, so it leaves no lock
 * held, and then frees what it has.
 */
#ifndef KERNEL_PROCESS_H
#define KERNEL_PROCESS_H

#include "kernel/capability.h"
#include "kernel/memory.h"
#include "kernel/x86/cpu.h"

#define EXIT_REASON_BYTES 400

/* How a process ended: the kernel killed it, another process used SYS_KILL, or it exited. */
enum outcome { KILLED, SIGNALED, FAILED, SUCCEEDED };

static inline bool has_exited(enum outcome outcome)
{
	return outcome == FAILED || outcome == SUCCEEDED;
}

struct process {
	uint64_t id; /* never used again */
	char name[SYS_NAME_BYTES];
	struct process *parent; /* NULL if nobody will ask how it ended */
	bool in_ring_3, suspended;
	bool has_served; /* it has tried to receive */
	bool audited; /* the failure of its current system call is already in the audit log */

	enum sys_state state;
	const void *event; /* what it waits for, until `deadline_ms` */
	uint64_t deadline_ms, run_ms;
	void *stack;
	uint64_t stack_top;
	struct exchange *answering; /* the call that it received and has not answered */

	/* Set when it is killed. Completes the sentence "the process ...". */
	char exit_reason[EXIT_REASON_BYTES];
	enum outcome outcome;

	/* A kernel task has none of these. */
	struct user_state user;
	physical space; /* until it ends */
	uint64_t fixed_bytes, heap_bytes, heap_limit_bytes;
	struct vfs_user *files;
	struct capability capabilities[SYS_HANDLES];
	struct keel_error error; /* of its last system call that failed */
};

extern struct process processes[SYS_PROCESSES], *current;

/* Visits every slot of the process table, including the free ones. */
#define FOR_EACH_PROCESS(name) \
	for (struct process * (name) = processes; (name) < processes + SYS_PROCESSES; (name)++)

/* A child of the current process that runs `start` in ring 0. Nothing is mapped for it. */
MUST_CHECK int process_new(const char *name, void (*start)(void *argument), void *argument,
			   struct process **out, struct keel_error *err);

/* The trap frame with which the process enters ring 3, if its `start` function returns. */
static inline struct trap_frame *process_frame(const struct process *process)
{
	return (struct trap_frame *)process->stack_top - 1;
}

/* Create a child that runs a flat program, with no capabilities. It starts when we next sleep. */
MUST_CHECK int process_load(struct span image, struct span arguments, uint64_t heap_bytes,
			    struct process **out, struct keel_error *err);

/* NULL if there is none. */
struct process *process_find(uint64_t id);
MUST_CHECK int process_get(uint64_t id, struct process **out, struct keel_error *err);

/* Mark a process for exit. If it is killed more than once, the first reason is kept. */
PRINTF(2, 3) void process_kill(struct process *process, const char *format, ...);

/* Make a sleeping process runnable, so that it checks its wait condition again. */
void process_wake(struct process *process);

static inline bool process_is_exiting(const struct process *process)
{
	return process->exit_reason[0];
}

/* Kill a child that nobody will wait for. Its slot is freed when it exits. */
void process_abandon(struct process *child);

/* On the way to ring 3: wait while suspended, and end if killed. */
void process_handle_signals(void);

/*
 * Wait for a child to end, and free its slot; the slot's contents stay readable until we next wait.
 * False at the deadline, or if we are killed.
 */
bool process_reap(struct process *child, uint64_t deadline_ms);

/*
 * Kill it if it exists. Wait until it has ended and, if it is a supervised server, has been
 * replaced.
 */
void process_stop(uint64_t id, const char *exit_reason);

#endif
