/* cmd_process.c - the commands ps, caps, audit and kill. */
#include "common/parse.h"
#include "shell/column.h"
#include "shell/shell.h"

struct process_list {
	struct sys_process at[SYS_PROCESSES];
	size_t count;
};

static int list_processes(const struct shell *shell, struct process_list *out,
			  struct keel_error *err)
{
	return SYS(SYS_LIST_PROCESSES, &out->count, err, shell->system, (uintptr_t)out->at,
		   sizeof(out->at));
}

int process_named(const struct shell *shell, const char *word, uint64_t *out,
		  struct keel_error *err)
{
	struct process_list list = { 0 };
	size_t matches = 0;

	if (number_parse(span_str(word), out))
		return KEEL_OK;
	TRY(list_processes(shell, &list, err));
	for (size_t i = 0; i < list.count; i++) {
		if (str_compare(list.at[i].name, word) == 0) {
			*out = list.at[i].id;
			matches++;
		}
	}
	if (matches > 1)
		return error_at(err, FAIL(err, KEEL_EINVAL, "names several; give a number"), word);
	return matches ? KEEL_OK : error_at(err, FAIL(err, KEEL_ENOENT, "no such process"), word);
}

int command_ps(struct shell *shell, struct arguments args, struct keel_error *err)
{
	static const char *const states[] = { "free", "ready", "waiting", "suspended", "ended" };
	struct process_list list = { 0 };

	TRY(list_processes(shell, &list, err));
	print_line(STREAM_OUTPUT, "  PID RING STATE         KiB       ms NAME");
	for (const struct sys_process *each = list.at; each < list.at + list.count; each++)
		print_line(STREAM_OUTPUT, "%s    %u %s %s %s %s", column(5, "%lu", each->id).text,
			   each->ring, column(-9, "%s", states[each->state]).text,
			   column(7, "%lu", each->memory_bytes >> 10).text,
			   column(8, "%lu", each->run_ms).text, each->name);
	return KEEL_OK;
}

static void print_capability(const struct sys_capability *held)
{
	static const char *const kinds[] = { "Endpoint",       "SharedMemory", "Filesystem",
					     "FileDescriptor", "Console",      "System" };
	char rights[] = RIGHT_LETTERS;

	for (size_t i = 0; rights[i]; i++)
		if (!(held->rights >> i & 1))
			rights[i] = '-';
	print_line(STREAM_OUTPUT, "%s %s %s %s", column(8, "%lu", held->handle).text,
		   column(-14, "%s", kinds[__builtin_ctz(held->kind)]).text,
		   column(-7, "%s", held->revoked ? "revoked" : rights).text, held->name);
}

int command_caps(struct shell *shell, struct arguments args, struct keel_error *err)
{
	struct sys_capability held[SYS_HANDLES];
	uint64_t process = 0;
	size_t count;

	if (args.count)
		TRY(process_named(shell, args.at[0], &process, err));
	TRY(sys_capabilities(shell->system, process, held, &count, err));
	print_line(STREAM_OUTPUT, "  HANDLE KIND           RIGHTS  NAME");
	for (size_t i = 0; i < count; i++)
		print_capability(&held[i]);
	return KEEL_OK;
}

int command_audit(struct shell *shell, struct arguments args, struct keel_error *err)
{
	static struct sys_audit log[SYS_AUDIT_RECORDS];
	uint64_t wanted = SYS_AUDIT_RECORDS;
	size_t count, kept = 0;

	if (args.count && !number_parse(span_str(args.at[0]), &wanted))
		return FAIL(err, KEEL_EINVAL, "'%s' is not a count", args.at[0]);
	TRY(SYS(SYS_AUDIT, &count, err, shell->system, (uintptr_t)log, sizeof(log), 0));
	for (size_t i = 0; i < count; i++)
		if (log[i].status || !(args.flags & SHELL_FLAG('f')))
			log[kept++] = log[i];

	print_line(STREAM_OUTPUT, "     SEQ   PID OPERATION    RESULT         SUBJECT");
	for (const struct sys_audit *each = log + kept - MIN(wanted, kept); each < log + kept;
	     each++)
		print_line(STREAM_OUTPUT, "%s %s %s %s %s", column(8, "%lu", each->sequence).text,
			   column(5, "%lu", each->process).text,
			   column(-12, "%s", each->operation).text,
			   column(-14, "%s", keel_status_name((int)each->status)).text,
			   each->subject[0] ? each->subject : "-");
	return KEEL_OK;
}

int command_kill(struct shell *shell, struct arguments args, struct keel_error *err)
{
	enum sys_signal signal = SIGNAL_KILL;
	uint64_t process;

	if (args.flags)
		signal = args.flags & SHELL_FLAG('c') ? SIGNAL_RESUME : SIGNAL_SUSPEND;
	TRY(process_named(shell, args.at[0], &process, err));
	return error_at(err, sys_kill(shell->system, process, signal, err), args.at[0]);
}
