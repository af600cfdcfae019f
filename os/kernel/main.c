/*
 * main.c - the kernel's entry point. It sets up the processor, memory and storage, runs the shell,
 * and powers off when the shell ends. docs/microkernel.md describes the command line.
 */
#include "base/text.h"
#include "common/parse.h"
#include "kernel/drivers/clock.h"
#include "kernel/drivers/console.h"
#include "kernel/programs.h"
#include "kernel/scheduler.h"
#include "kernel/storage.h"

#define MEMORY_RAM 1

/* What a PVH loader hands over. */
struct start_info {
	uint32_t magic, version, flags, module_count;
	physical modules, command_line, acpi, ranges;
	uint32_t range_count;
};

struct memory_range {
	physical start;
	uint64_t bytes;
	uint32_t type, reserved;
};

extern const char image_end[];

static char settings[SYS_ARGUMENT_BYTES - SYS_NAME_BYTES];
static struct process *shell;
static bool interrupted;

/* Whether it is the shell or a descendant: any ring-3 process that is not a supervised server. */
static bool is_program(const struct process *process)
{
	return process->in_ring_3 && process->state != STATE_FREE &&
	       (process == shell || !process->parent || process->parent->in_ring_3);
}

static void kill_programs(const char *exit_reason)
{
	FOR_EACH_PROCESS(process)
		if (is_program(process))
			process_kill(process, "%s", exit_reason);
}

/* On Ctrl-C. Once the shell has ended, init() shuts the machine down cleanly. */
static void interrupt(void)
{
	interrupted = true;
	kill_programs("was interrupted");
}

static int start_shell(const char *argument, struct keel_error *err)
{
	struct capability console = { .kind = KIND_CONSOLE, .rights = RIGHTS_DATA };
	struct capability system = { .kind = KIND_SYSTEM, .rights = RIGHTS_DATA };
	sys_handle handle;

	TRY(program_start(&program_shell, argument, &shell, err));
	TRY(capability_add(shell, console, "console", &handle, err));
	TRY(capability_add(shell, system, "system", &handle, err));
	return storage_grant(shell, err);
}

/* Returns the shell's outcome, once nothing that it started is left. */
static enum outcome run_shell(const char *argument)
{
	enum outcome outcome = FAILED;
	struct keel_error err;

	if (start_shell(argument, &err) < 0) {
		report("cannot start the shell: %s", err.message);
	} else {
		process_reap(shell, IPC_FOREVER);
		outcome = shell->outcome;
		if (!has_exited(outcome))
			report("the shell %s", shell->exit_reason);
	}
	shell = NULL;
	kill_programs("was shut down");
	FOR_EACH_PROCESS(process)
		if (is_program(process))
			process_stop(process->id, "was shut down");
	return outcome;
}

static void init(void *unused)
{
	enum outcome outcome = FAILED;
	struct keel_error err;

	if (storage_start(span_str(settings), &err) < 0)
		report("cannot start: %s", err.message);
	else if (!interrupted)
		outcome = run_shell(settings);
	/*
	 * A shell that was killed may have been committing. A second one runs recovery and exits.
	 */
	if (!has_exited(outcome))
		run_shell("settle=1");
	power_off(storage_stop() && outcome == SUCCEEDED);
}

/*
 * Only memory above the kernel is used. The loader's memory map lies below, and is unmapped
 * afterwards.
 */
static void find_memory(const struct start_info *info)
{
	const struct memory_range *ranges = direct(info->ranges);
	physical start =
		((uintptr_t)image_end - IMAGE_BASE + LARGE_PAGE_BYTES - 1) & -LARGE_PAGE_BYTES;
	physical end = start;

	for (size_t i = 0; i < info->range_count; i++) {
		physical first = MAX(pages_for(ranges[i].start) * PAGE_BYTES, start);
		physical last = MIN(ranges[i].start + ranges[i].bytes, MEMORY_MAX_BYTES);

		if (ranges[i].type != MEMORY_RAM || first >= last)
			continue;
		frames_free(first, (last - first) / PAGE_BYTES);
		end = MAX(end, last);
	}
	paging_init(start, end);
}

void kernel_main(physical start_info)
{
	const struct start_info *info = direct(start_info);
	struct process *first;

	if (info->command_line)
		text_format(settings, sizeof(settings), "%s", (char *)direct(info->command_line));
	cpu_init();
	console_init(!setting_find(span_str(settings), "relayed", 0), interrupt);
	find_memory(info);
	clock_init();
	ASSERT(process_new("init", init, NULL, &first, NULL) == KEEL_OK);
	schedule();
}
