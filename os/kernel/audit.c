/*
 * audit.c - keeps the audit log in a fixed ring buffer. Sequence numbers start at 1, so a reader
 * can tell from a gap how many records were overwritten.
 */
#include "kernel/audit.h"

#include "base/text.h"
#include "kernel/process.h"

static struct sys_audit ring[SYS_AUDIT_RECORDS];
static uint64_t count;

void audit_record(uint64_t process, const char *operation, const char *subject, int status)
{
	struct sys_audit *record = &ring[count++ % SYS_AUDIT_RECORDS];

	*record = (struct sys_audit){ .sequence = count, .process = process, .status = status };
	text_format(record->operation, sizeof(record->operation), "%s", operation);
	text_format(record->subject, sizeof(record->subject), "%s", subject);
	current->audited |= status < 0;
}

void audit_request(void *context, const struct keel_audit_record *record)
{
	audit_record(record->process, record->operation, record->path, record->status);
}

const struct sys_audit *audit_after(uint64_t sequence)
{
	if (sequence >= count)
		return NULL;
	if (count - sequence > SYS_AUDIT_RECORDS)
		sequence = count - SYS_AUDIT_RECORDS;
	return &ring[sequence % SYS_AUDIT_RECORDS];
}
