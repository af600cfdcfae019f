/*
 * console.c - the driver of the 16550 serial port. It sends by polling, and receives by interrupt
 * into a ring buffer.
 */
#include "kernel/drivers/console.h"

#include "base/text.h"
#include "kernel/scheduler.h"
#include "proto/console.h"

enum { DATA = 0x3f8, INTERRUPTS, FIFO, FORMAT, MODEM, STATUS };
enum { HAS_RECEIVED = 1 << 0, CAN_SEND = 1 << 5, HAS_SENT = 1 << 6 };
enum { END_OF_INPUT = 0x100, BACKSPACE = 0x08, DELETE = 0x7f };

static struct {
	uint16_t ring[256]; /* bytes, and END_OF_INPUT */
	uint8_t head, tail;
	bool escaped, edits;
	void (*on_power_key)(void);
	struct lock lock;
} input;

static struct {
	enum sys_stream stream;
	bool final; /* nothing else will run again */
	struct lock lock;
} output;

static void send(uint8_t byte)
{
	while (!(in8(STATUS) & CAN_SEND))
		if (!output.final)
			wait_for(NULL, deadline_after(1));
	out8(DATA, byte);
}

static void send_mark(uint8_t mark)
{
	send(CONSOLE_ESCAPE);
	send(mark);
}

static void send_text(enum sys_stream stream, struct span text)
{
	if (stream != output.stream)
		send_mark(stream == STREAM_OUTPUT ? CONSOLE_OUTPUT : CONSOLE_ERRORS);
	output.stream = stream;
	for (size_t i = 0; i < text.len; i++) {
		if (text.ptr[i] == CONSOLE_ESCAPE)
			send(CONSOLE_ESCAPE);
		send(text.ptr[i]);
	}
}

void console_init(bool edits, void (*on_power_key)(void))
{
	input.edits = edits;
	input.on_power_key = on_power_key;
	out8(FORMAT, 0x80); /* the next two are the divisor, for 115200 baud */
	out8(DATA, 1);
	out8(INTERRUPTS, 0);
	out8(FORMAT, 0x03); /* eight bits, no parity */
	/*
	 * Turning the FIFO on drops what has arrived, and only the host's relay waits for a request
	 * before it sends.
	 */
	if (!edits)
		out8(FIFO, 0xc1);
	out8(MODEM, 0x0b);
	out8(INTERRUPTS, HAS_RECEIVED);
	send_mark(CONSOLE_HELLO);
}

void console_write(enum sys_stream stream, struct span bytes)
{
	lock_take(&output.lock);
	send_text(stream, bytes);
	lock_release(&output.lock);
}

/* While the ring is full, the rest waits in the device, which blocks the sender. */
void console_receive(void)
{
	while ((uint8_t)(input.head + 1) != input.tail && in8(STATUS) & HAS_RECEIVED) {
		uint8_t byte = in8(DATA);
		bool is_data = input.escaped;

		input.escaped = !is_data && byte == CONSOLE_ESCAPE;
		if (!is_data && byte == CONSOLE_POWER)
			input.on_power_key();
		else if (!input.escaped)
			input.ring[input.head++] =
				!is_data && byte == CONSOLE_END ? END_OF_INPUT : byte;
	}
	wake(&input);
}

static uint16_t next_key(void)
{
	console_receive();
	while (input.head == input.tail && !process_is_exiting(current))
		wait_for(&input, IPC_FOREVER);
	return input.head == input.tail ? END_OF_INPUT : input.ring[input.tail++];
}

/* Returns whether the line goes on. */
static bool take_key(struct buf *line, uint8_t key)
{
	if (input.edits && (key == BACKSPACE || key == DELETE)) {
		console_write(STREAM_OUTPUT, span_str(line->len ? "\b \b" : ""));
		line->len -= line->len > 0;
		return true;
	}
	if (input.edits) {
		key = key == '\r' ? '\n' : key;
		console_write(STREAM_OUTPUT, span_of(&key, 1));
	}
	buf_u8(line, key);
	return key != '\n';
}

void console_read_line(struct buf *line)
{
	uint16_t key;

	lock_take(&input.lock);
	lock_take(&output.lock);
	send_mark(CONSOLE_WANT_LINE);
	lock_release(&output.lock);
	do
		key = next_key();
	while (key != END_OF_INPUT && take_key(line, (uint8_t)key));
	lock_release(&input.lock);
}

void report(const char *format, ...)
{
	char text[KEEL_ERROR_TEXT_BYTES], storage[4 * sizeof(text) + 16];
	struct buf line = buf_fixed(storage, sizeof(storage));
	va_list args;

	va_start(args, format);
	text_vformat(text, sizeof(text), format, args);
	va_end(args);
	buf_put(&line, span_str("kernel: "));
	buf_put_escaped(&line, span_str(text));
	buf_u8(&line, '\n');
	console_write(STREAM_ERRORS, buf_span(&line));
}

void power_off(bool success)
{
	if (!output.final)
		lock_take(&output.lock);
	output.final = true;
	send_mark(success ? CONSOLE_SUCCESS : CONSOLE_FAILURE);
	while (!(in8(STATUS) & HAS_SENT))
		continue;
	cpu_power_off();
}

void panic(const char *cause)
{
	output.final = true;
	send_text(STREAM_ERRORS, span_str("kernel: panic: "));
	send_text(STREAM_ERRORS, span_str(cause));
	send('\n');
	power_off(false);
}
