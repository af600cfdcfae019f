/* main.c - boot, the shell, and shutdown. The command line is in docs/microkernel.md. */
#include "kernel/main.h"

#include "base/text.h"
#include "common/words.h"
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

static char settings[256];
static struct process *shell;
static bool interrupted;

void main_interrupt(void)
{
	interrupted = true;
	if (shell)
		process_kill(shell, "was interrupted");
}

static int start_shell(struct keel_error *err)
{
	struct capability console = { .kind = KIND_CONSOLE, .rights = RIGHTS_DATA };
	struct capability system = { .kind = KIND_SYSTEM, .rights = RIGHTS_DATA };
	sys_handle handle;

	TRY(program_start(&program_shell, settings, &shell, err));
	TRY(capability_add(shell, console, "console", &handle, err));
	TRY(capability_add(shell, system, "system", &handle, err));
	if (interrupted)
		main_interrupt();
	return storage_grant(shell, err);
}

static bool run_shell(void)
{
	struct process *ended = shell;

	process_reap(ended, IPC_FOREVER);
	shell = NULL;
	if (ended->outcome != KILLED)
		return ended->outcome == SUCCEEDED;
	report("the shell %s", ended->fate);
	return false;
}

/* Programs are those that the kernel did not start itself. */
static void end_programs(void)
{
	FOR_EACH_PROCESS(process)
		if (process->in_ring_3 && (!process->parent || process->parent->in_ring_3))
			process_kill(process, "was shut down");
	FOR_EACH_PROCESS(process)
		if (process_is_doomed(process))
			process_outlive(process->id);
}

static void init(void *unused)
{
	struct keel_error err;
	bool success = false;

	if (storage_start(span_str(settings), &err) < 0 || start_shell(&err) < 0)
		report("cannot start: %s", err.message);
	else
		success = run_shell();
	end_programs();
	power_off(storage_stop() && success);
}

/* Only what lies above the kernel is used. The map is below it, and is gone afterwards. */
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
	console_init(!setting_find(span_str(settings), "relayed", 0));
	find_memory(info);
	clock_init();
	ASSERT(process_new("init", init, NULL, &first, NULL) == KEEL_OK);
	schedule();
}
