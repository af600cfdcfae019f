/*
 * console.c - a poll() loop that connects the caller's input, output and error descriptors to the
 * guest's single serial line. proto/console.h defines the escape codes.
 *
 * Input is sent a line at a time, when the guest asks for one. So the serial line is always free
 * for CONSOLE_POWER, which asks the guest to shut down, and no input is consumed by a QEMU that
 * fails to start.
 */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/buf.h"
#include "jobs/boot/qemu.h"
#include "linux/sys/errno.h"
#include "linux/sys/runtime.h"
#include "proto/console.h"

#define CHUNK_BYTES 16384
#define POLL_MS 100
#define SHUTDOWN_MS 60000

struct relay {
	struct machine *machine;
	int stream_fd; /* where the guest's bytes go at present */
	bool escaped, wants_line, input_ended;
	enum console_mark result;

	uint8_t input[CHUNK_BYTES];
	struct span unsent; /* of `input` */
	struct buf outgoing;
	size_t outgoing_sent;

	uint64_t deadline_ms; /* or 0 */
	struct keel_error failure; /* why we pressed the power key; its code is 0 until then */
};

static uint64_t now_ms(void)
{
	return host_runtime.monotonic_ms(&host_runtime);
}

static void relay_free(struct relay *relay)
{
	buf_free(&relay->outgoing);
}

static void press_power(struct relay *relay, const struct keel_error *why)
{
	if (relay->failure.code)
		return;
	relay->failure = *why;
	relay->deadline_ms = now_ms() + (relay->machine->kernel_started ? SHUTDOWN_MS : 0);
	buf_u8(&relay->outgoing, CONSOLE_POWER);
}

static void fail_with_errno(struct relay *relay, const char *what)
{
	struct keel_error why;

	fail_errno(&why, errno, what);
	press_power(relay, &why);
}

static void write_output(struct relay *relay, const uint8_t *bytes, size_t len)
{
	while (len) {
		ssize_t wrote = write(relay->stream_fd, bytes, len);

		if (wrote < 0 && errno != EAGAIN && errno != EINTR) {
			fail_with_errno(relay, "cannot write the output");
			return;
		}
		if (wrote < 0)
			poll(&(struct pollfd){ .fd = relay->stream_fd, .events = POLLOUT }, 1, -1);
		bytes += MAX(wrote, 0);
		len -= (size_t)MAX(wrote, 0);
	}
}

static void handle_mark(struct relay *relay, uint8_t mark)
{
	const struct keel_boot_options *options = relay->machine->options;

	if (mark == CONSOLE_HELLO) {
		relay->machine->kernel_started = true;
		if (!relay->failure.code)
			relay->deadline_ms = 0;
	} else if (mark == CONSOLE_OUTPUT || mark == CONSOLE_ERRORS) {
		relay->stream_fd = mark == CONSOLE_OUTPUT ? options->output_fd : options->error_fd;
	} else if (mark == CONSOLE_WANT_LINE) {
		relay->wants_line = true;
	} else if (mark == CONSOLE_SUCCESS || mark == CONSOLE_FAILURE) {
		relay->result = mark;
	}
}

/* False once QEMU has ended. */
static bool read_guest(struct relay *relay)
{
	uint8_t bytes[CHUNK_BYTES];
	ssize_t got = TEMP_FAILURE_RETRY(read(relay->machine->from_guest, bytes, sizeof(bytes)));
	size_t kept = 0;

	for (ssize_t i = 0; i < got; i++) {
		bool is_mark = relay->escaped && bytes[i] != CONSOLE_ESCAPE;

		relay->escaped = !relay->escaped && bytes[i] == CONSOLE_ESCAPE;
		if (is_mark) {
			write_output(relay, bytes, kept);
			kept = 0;
			handle_mark(relay, bytes[i]);
		} else if (!relay->escaped) {
			bytes[kept++] = bytes[i];
		}
	}
	write_output(relay, bytes, kept);
	return got > 0;
}

static void read_input(struct relay *relay)
{
	ssize_t got = read(relay->machine->options->input_fd, relay->input, sizeof(relay->input));

	if (got < 0 && errno != EAGAIN && errno != EINTR)
		fail_with_errno(relay, "cannot read the input");
	relay->unsent = span_of(relay->input, (size_t)MAX(got, 0));
	relay->input_ended = got == 0;
}

/* After the power key nothing more is queued, or half a line could be taken for a whole one. */
static void queue_input(struct relay *relay)
{
	struct span byte;

	relay->wants_line &= !relay->failure.code;
	while (relay->wants_line && span_take(&relay->unsent, 1, &byte)) {
		if (*byte.ptr == CONSOLE_ESCAPE || *byte.ptr == CONSOLE_POWER ||
		    *byte.ptr == CONSOLE_END)
			buf_u8(&relay->outgoing, CONSOLE_ESCAPE);
		buf_put(&relay->outgoing, byte);
		relay->wants_line = *byte.ptr != '\n';
	}
	if (relay->wants_line && relay->input_ended) {
		buf_u8(&relay->outgoing, CONSOLE_END);
		relay->wants_line = relay->input_ended = false;
	}
}

static void write_guest(struct relay *relay)
{
	struct buf *outgoing = &relay->outgoing;
	ssize_t wrote = write(relay->machine->to_guest, outgoing->ptr + relay->outgoing_sent,
			      outgoing->len - relay->outgoing_sent);

	relay->outgoing_sent += (size_t)MAX(wrote, 0);
	if (relay->outgoing_sent == outgoing->len)
		relay->outgoing_sent = outgoing->len = 0;
}

/* False once QEMU has ended. */
static bool step(struct relay *relay)
{
	const struct machine *machine = relay->machine;
	bool sending = relay->outgoing.len;
	struct pollfd fds[] = {
		{ .fd = machine->from_guest, .events = POLLIN },
		{ .fd = sending ? machine->to_guest : -1, .events = POLLOUT },
		{ .fd = relay->wants_line && !sending ? machine->options->input_fd : -1,
		  .events = POLLIN },
	};
	struct keel_error why;

	poll(fds, ARRAY_LEN(fds), POLL_MS);
	if (fds[0].revents && !read_guest(relay))
		return false;
	if (fds[1].revents)
		write_guest(relay);
	if (fds[2].revents)
		read_input(relay);
	if (machine->image.canceled && machine->image.canceled(machine->image.context)) {
		error_set(&why, KEEL_ECANCELED, "interrupted");
		press_power(relay, &why);
	}
	queue_input(relay);
	return true;
}

int machine_relay(struct machine *machine, uint64_t start_timeout_ms, struct keel_error *err)
{
	CLEANUP(relay_free)
	struct relay relay = {
		.machine = machine,
		.stream_fd = machine->options->error_fd,
		.outgoing = buf_on(HOST_HEAP),
		.deadline_ms = start_timeout_ms ? now_ms() + start_timeout_ms : 0,
	};

	while (step(&relay) && (!relay.deadline_ms || now_ms() < relay.deadline_ms))
		if (relay.outgoing.failed)
			return FAIL_MEMORY(err);
	if (relay.failure.code) {
		*err = relay.failure;
		return err->code;
	}
	if (!relay.result)
		return FAIL(err, KEEL_ESERVER,
			    machine->kernel_started ? "QEMU ended before the guest had powered off"
						    : "QEMU did not start the kernel");
	return relay.result == CONSOLE_SUCCESS
		       ? KEEL_OK
		       : FAIL(err, KEEL_EREFUSED, "the guest reported a failure");
}
