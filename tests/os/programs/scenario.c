/*
 * scenario.c - the main function of the guest's test programs. It runs the scenario that its
 * argument names, and can start one in a child.
 */
#include "scenario.h"

#include "base/text.h"

struct keel_error error;

void expect(int got, int wanted, int line)
{
	if (got != wanted)
		panic("line %d: %s, not %s: %s", line, keel_status_name(got),
		      keel_status_name(wanted), error.message);
}

sys_handle granted(const char *name)
{
	sys_handle handle = sys_find(name).handle;

	CHECK(handle);
	return handle;
}

uint64_t start_child(const char *path, const char *scenario, const struct sys_grant *grants,
		     size_t count)
{
	CLEANUP(buf_free) struct buf image = buf_on(HEAP);
	char words[64];
	size_t len = text_format(words, sizeof(words), "child%c%s", 0, scenario);
	uint64_t child;

	OK(files_load(granted("/"), path, SYS_PROGRAM_BYTES, &image, &error));
	OK(sys_spawn(granted("system"),
		     &(struct sys_spawn){
			     sys_span_of(buf_span(&image)), sys_span_of(span_of(words, len + 1)),
			     sys_span_of(span_of(grants, count * sizeof(*grants))), 4 << 20 },
		     &child, &error));
	return child;
}

void expect_exit_reason(uint64_t child, const char *exit_reason)
{
	EXPECT(sys_wait(child, IPC_FOREVER, &error), KEEL_ECANCELED);
	if (!span_starts_with(span_str(error.message), exit_reason))
		panic("the child %s", error.message);
}

int program_main(size_t count, char **words, struct keel_error *err)
{
	for (const struct scenario *each = scenarios; count == 2 && each->name; each++) {
		if (str_compare(each->name, words[1]) == 0) {
			each->run();
			print_line(STREAM_OUTPUT, "passed %s", each->name);
			return KEEL_OK;
		}
	}
	return FAIL(err, KEEL_EINVAL, "no such scenario");
}
