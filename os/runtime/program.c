/*
 * program.c - a ring-3 program's entry point, printing and panic, and its implementation of
 * base/runtime.h over system calls.
 */
#include "runtime/program.h"

#include "base/text.h"
#include "common/allocator.h"

#define NS_PER_SECOND 1000000000
#define LINE_BYTES (3 * SYS_PATH_BYTES)

typedef void constructor_fn(void);

/* From program.ld. liblzma chooses its CRC code in a constructor. */
extern constructor_fn *const flat_constructors[], *const flat_constructors_end[];

void program_entry(char *arguments, size_t bytes);

static sys_handle console;

void program_entry(char *arguments, size_t bytes)
{
	char *words[SYS_ARGUMENT_BYTES + 1];
	struct keel_error err = { 0 };
	size_t count = 0;

	for (constructor_fn *const *next = flat_constructors; next != flat_constructors_end; next++)
		(*next)();
	for (size_t at = 0; at < bytes; at += str_len(arguments + at) + 1)
		words[count++] = arguments + at;
	words[count] = NULL;
	console = sys_find("console").handle;

	if (program_main(count, words, &err) == KEEL_OK)
		sys_exit(0, NULL);
	if (err.path[0])
		error_prefix(&err, "%s", err.path);
	sys_exit(1, err.message);
}

void panic(const char *format, ...)
{
	char text[KEEL_ERROR_TEXT_BYTES];
	va_list args;

	va_start(args, format);
	text_vformat(text, sizeof(text), format, args);
	va_end(args);
	sys_exit(1, text);
}

void print_bytes(enum sys_stream stream, struct span bytes)
{
	struct span part;

	while (console && bytes.len && span_take(&bytes, MIN(bytes.len, SYS_PRINT_BYTES), &part))
		SYS(SYS_PRINT, NULL, NULL, console, (uintptr_t)part.ptr, part.len, stream);
}

void print_line(enum sys_stream stream, const char *format, ...)
{
	char text[LINE_BYTES], storage[4 * LINE_BYTES];
	struct buf line = buf_fixed(storage, sizeof(storage));
	va_list args;

	va_start(args, format);
	buf_put_escaped(&line, span_of(text, text_vformat(text, sizeof(text), format, args)));
	va_end(args);
	buf_u8(&line, '\n');
	print_bytes(stream, buf_span(&line));
}

static void *grow(size_t bytes)
{
	uint64_t old_end;

	SYS(SYS_GROW, &old_end, NULL, bytes);
	return (void *)old_end;
}

static void *resize(const struct heap *heap, void *ptr, size_t bytes)
{
	static struct allocator allocator = { .grow = grow };

	return allocator_resize(&allocator, ptr, bytes);
}

static struct keel_time now(const struct runtime *rt)
{
	uint64_t ns = sys_clock_ns(CLOCK_SINCE_1970);

	return (struct keel_time){ (int64_t)(ns / NS_PER_SECOND), (uint32_t)(ns % NS_PER_SECOND) };
}

static uint64_t monotonic_ms(const struct runtime *rt)
{
	return sys_clock_ns(CLOCK_SINCE_BOOT) / 1000000;
}

/* The system call gives 63 bits. */
static uint64_t random_word(const struct runtime *rt)
{
	uint64_t none[6] = { 0 }, high = (uint64_t)sys_raw(SYS_RANDOM, none) << 32;

	return high ^ (uint64_t)sys_raw(SYS_RANDOM, none);
}

/* A process has one thread, so a lock has nothing to do. */
static struct lock *lock_new(const struct runtime *rt)
{
	return (struct lock *)rt;
}

static void lock_idle(const struct runtime *rt, struct lock *lock)
{
}

static void log_line(const struct runtime *rt, const char *line)
{
	print_line(STREAM_ERRORS, "%s", line);
}

static void end(const struct runtime *rt, int status)
{
	sys_exit(status, NULL);
}

const struct runtime program_runtime = {
	.heap = { resize },
	.now = now,
	.monotonic_ms = monotonic_ms,
	.random = random_word,
	.lock_new = lock_new,
	.lock_free = lock_idle,
	.lock = lock_idle,
	.unlock = lock_idle,
	.log = log_line,
	.exit = end,
};
