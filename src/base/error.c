/* error.c - the standard text of each status, and the functions that build an error's message. */
#include "base/error.h"

#include "base/text.h"

static const struct status_words {
	char name[24], text[40];
} words[] = {
	[-KEEL_OK] = { "ok", "success" },
	[-KEEL_EIO] = { "io", "input/output error" },
	[-KEEL_ENOMEM] = { "no_memory", "out of memory" },
	[-KEEL_EINVAL] = { "invalid", "invalid argument" },
	[-KEEL_ENOENT] = { "not_found", "no such file or directory" },
	[-KEEL_EEXIST] = { "exists", "already exists" },
	[-KEEL_ENOTDIR] = { "not_directory", "not a directory" },
	[-KEEL_EISDIR] = { "is_directory", "is a directory" },
	[-KEEL_ENOTEMPTY] = { "not_empty", "directory not empty" },
	[-KEEL_EACCES] = { "access_denied", "permission denied" },
	[-KEEL_EPERM] = { "not_permitted", "operation not permitted" },
	[-KEEL_EROFS] = { "read_only", "read-only filesystem" },
	[-KEEL_ENOSPC] = { "no_space", "no space left on device" },
	[-KEEL_EXDEV] = { "cross_device", "on another filesystem or mount" },
	[-KEEL_ELOOP] = { "symlink", "too many levels of symbolic links" },
	[-KEEL_ENAMETOOLONG] = { "name_too_long", "name too long" },
	[-KEEL_EBADF] = { "bad_handle", "bad or stale handle" },
	[-KEEL_EBUSY] = { "busy", "busy" },
	[-KEEL_ENOTSUP] = { "not_supported", "operation not supported" },
	[-KEEL_ECANCELED] = { "canceled", "canceled" },
	[-KEEL_ECORRUPT] = { "corrupt", "the image is damaged" },
	[-KEEL_EFORMAT] = { "unsupported_format", "unsupported image format" },
	[-KEEL_ELIMIT] = { "limit", "past a limit" },
	[-KEEL_ESERVER] = { "server", "the filesystem server failed" },
	[-KEEL_ESANDBOX] = { "sandbox", "the jail could not be built" },
	[-KEEL_EFILETYPE] = { "file_type", "wrong kind of file" },
	[-KEEL_EREFUSED] = { "refused", "refused" },
	[-KEEL_ECONFLICT] = { "conflict", "changed by someone else" },
	[-KEEL_EPENDING] = { "pending", "another transaction is pending" },
	[-KEEL_EFILESYSTEM] = { "unsupported_filesystem", "unsupported filesystem" },
	[-KEEL_EPLATFORM] = { "unsupported_platform", "unsupported platform" },
	[-KEEL_ERECOVER] = { "recovery_required", "recovery cannot decide" },
	[-KEEL_EUNKNOWN] = { "outcome_unknown", "the commit's outcome is unknown" },
	[-KEEL_EROLLBACK] = { "rollback_failed", "rollback failed" },
	[-KEEL_EMISMATCH] = { "mismatch", "not as expected" },
	[-KEEL_EAPPLIED] = { "already_applied", "already applied" },
};

_Static_assert(ARRAY_LEN(words) == 1 - STATUS_LAST, "every status has its words");

const char *keel_status_name(int status)
{
	return status <= 0 && status >= STATUS_LAST ? words[-status].name : "unknown";
}

const char *keel_status_text(int status)
{
	return status <= 0 && status >= STATUS_LAST ? words[-status].text : "unknown error";
}

void error_set(struct keel_error *err, int status, const char *format, ...)
{
	va_list args;

	if (!err)
		return;
	err->code = status;
	err->os_error = 0;
	err->path[0] = 0;
	err->reason = KEEL_REASON_NONE;
	err->reason_start = err->reason_end = 0;
	err->reason_value = 0;
	mem_zero(err->earlier, sizeof(err->earlier));
	mem_zero(err->reserved, sizeof(err->reserved));
	va_start(args, format);
	text_vformat(err->message, sizeof(err->message), format, args);
	va_end(args);
}

void error_set_reason_at(struct keel_error *err, enum keel_reason reason, size_t start, size_t end)
{
	size_t len;

	if (!err || !reason)
		return;
	if (err->reason) {
		mem_move(err->earlier + 1, err->earlier,
			 sizeof(err->earlier) - sizeof(*err->earlier));
		err->earlier[0] = (struct keel_earlier_reason){ err->reason, err->reason_start,
								err->reason_end };
	}
	len = str_len(err->message);
	err->reason = (int)reason;
	err->reason_start = (uint16_t)MIN(start, len);
	err->reason_end = (uint16_t)MIN(end, len);
	err->reason_value = 0;
}

bool error_has_reason(const struct keel_error *err, enum keel_reason reason)
{
	for (size_t i = 0; i < ARRAY_LEN(err->earlier); i++)
		if (err->earlier[i].reason == (int)reason)
			return true;
	return err->reason == (int)reason;
}

static void shift(uint16_t *offset, size_t by, size_t limit)
{
	*offset = (uint16_t)MIN(*offset + by, limit);
}

void error_prefix(struct keel_error *err, const char *format, ...)
{
	char text[sizeof(err->message)];
	va_list args;
	size_t added, len;

	if (!err)
		return;
	va_start(args, format);
	added = text_vformat(text, sizeof(text) / 2, format, args);
	va_end(args);
	added += text_format(text + added, sizeof(text) - added, ": ");
	len = added + text_format(text + added, sizeof(text) - added, "%s", err->message);
	mem_copy(err->message, text, len + 1);
	if (!err->reason)
		return;
	shift(&err->reason_start, added, len);
	shift(&err->reason_end, added, len);
	for (size_t i = 0; i < ARRAY_LEN(err->earlier) && err->earlier[i].reason; i++) {
		shift(&err->earlier[i].start, added, len);
		shift(&err->earlier[i].end, added, len);
	}
}

void error_append(struct keel_error *err, const char *format, ...)
{
	va_list args;
	size_t len;

	if (!err)
		return;
	len = str_len(err->message);
	va_start(args, format);
	text_vformat(err->message + len, sizeof(err->message) - len, format, args);
	va_end(args);
}

void error_append_reason(struct keel_error *err, enum keel_reason reason, const char *text)
{
	size_t start = err ? str_len(err->message) : 0;

	error_append(err, "%s", text);
	error_set_reason_at(err, reason, start, SIZE_MAX);
}

void error_append_cause(struct keel_error *err, const struct keel_error *cause)
{
	size_t at;

	if (!err)
		return;
	at = str_len(err->message);
	error_append(err, "%s", cause->message);
	if (!cause->reason)
		return;
	for (size_t i = ARRAY_LEN(cause->earlier); i-- > 0;)
		error_set_reason_at(err, (enum keel_reason)cause->earlier[i].reason,
				    at + cause->earlier[i].start, at + cause->earlier[i].end);
	error_set_reason_at(err, (enum keel_reason)cause->reason, at + cause->reason_start,
			    at + cause->reason_end);
	err->reason_value = cause->reason_value;
}

void error_under(struct keel_error *err, struct span parent)
{
	size_t len, slash, room, keep;

	if (!err || !parent.len)
		return;
	len = str_len(err->path);
	room = sizeof(err->path) - 1 - len;
	slash = len && room && parent.ptr[parent.len - 1] != '/';
	keep = MIN(parent.len, room - slash);

	mem_move(err->path + keep + slash, err->path, len + 1);
	mem_copy(err->path, parent.ptr + parent.len - keep, keep);
	if (slash)
		err->path[keep] = '/';
	if (keep < parent.len)
		mem_copy(err->path, "...", 3);
}
