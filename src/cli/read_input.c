/*
 * read_input.c - reads a file or standard input into memory, up to a limit. It waits in poll(),
 * so that a signal can cancel it. Commands do this before they take any lock, since a pipe may be
 * slow.
 */
#include "cli/read_input.h"

#include <errno.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/print.h"
#include "cli/report.h"

enum { FIRST_ROOM_BYTES = 64 << 10, POLL_MS = 100 };

static int fail_limit(struct keel_error *err, const char *name, uint64_t max_bytes)
{
	return fail(err, KEEL_ELIMIT, name, "the input is past the limit of %s; raise --max-input",
		    format_size(max_bytes).text);
}

static int read_all(struct cli *cli, int fd, const char *name, uint64_t max_bytes,
		    struct input *out, struct keel_error *err)
{
	struct pollfd source = { .fd = fd, .events = POLLIN };
	size_t room = 0;
	struct stat st;

	if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && (uint64_t)st.st_size > max_bytes)
		return fail_limit(err, name, max_bytes);
	for (ssize_t got = -1; got != 0;) {
		if (out->bytes == room) {
			char *data;

			room = (size_t)MIN(2 * room + FIRST_ROOM_BYTES, max_bytes + 1);
			data = realloc(out->data, room);
			if (!data)
				return fail_memory(err);
			out->data = data;
		}
		/* A signal only asks us to stop, so a read must not block for ever. */
		if (cli->tx.canceled(cli))
			return fail(err, KEEL_ECANCELED, "", "canceled");
		if (poll(&source, 1, POLL_MS) <= 0)
			continue;
		got = read(fd, out->data + out->bytes, room - out->bytes);
		if (got < 0 && errno != EINTR && errno != EAGAIN)
			return fail_system(err, errno, name, "cannot read it");
		out->bytes += (size_t)MAX(got, 0);
		if (out->bytes > max_bytes)
			return fail_limit(err, name, max_bytes);
	}
	return KEEL_OK;
}

int input_read(struct cli *cli, const char *name, uint64_t max_bytes, struct input *out,
	       struct keel_error *err)
{
	int fd, rc;

	if (strcmp(name, "-") == 0)
		return read_all(cli, STDIN_FILENO, "standard input", max_bytes, out, err);
	fd = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 && errno == ENOENT)
		return fail(err, KEEL_ENOENT, name, "%s", keel_status_text(KEEL_ENOENT));
	if (fd < 0)
		return fail_system(err, errno, name, "cannot open it");
	rc = read_all(cli, fd, name, max_bytes, out, err);
	close(fd);
	return rc;
}

int input_verify(const struct cli *cli, const char *name, const struct input *input,
		 struct keel_error *err)
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	char hex[SHA256_HEX_DIGITS + 1] = "";
	struct sha256_ctx hash;

	if (!cli->sha256[0])
		return KEEL_OK;
	sha256_init(&hash);
	sha256_update(&hash, input->bytes, (const uint8_t *)input->data);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(hex, sizeof(digest), digest);
	if (strcmp(hex, cli->sha256) == 0)
		return KEEL_OK;
	return fail(err, KEEL_ECORRUPT, strcmp(name, "-") == 0 ? "standard input" : name,
		    "its SHA-256 digest is %s, not %s", hex, cli->sha256);
}

void input_free(struct input *input)
{
	free(input->data);
}
