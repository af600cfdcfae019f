/*
 * user_copy.c - copies from and to user memory. It walks the current process's page tables in
 * software, so a bad address is an error and never a fault.
 */
#include "kernel/syscalls/syscalls.h"

int user_check(struct sys_span range, size_t max_bytes, bool writing, struct keel_error *err)
{
	if (range.bytes > max_bytes)
		return FAIL(err, KEEL_ELIMIT, "more than %zu bytes at once", max_bytes);
	for (uint64_t done = 0, at = range.address; done < range.bytes; done = at - range.address) {
		if (!space_translate(current->space, at, writing))
			return FAIL(err, KEEL_EINVAL, "bad address 0x%lx", at);
		at += PAGE_BYTES - at % PAGE_BYTES;
	}
	return KEEL_OK;
}

static int copy(uint8_t *ours, uint64_t address, size_t bytes, bool writing, struct keel_error *err)
{
	TRY(user_check((struct sys_span){ address, bytes }, SIZE_MAX, writing, err));
	for (size_t part; bytes; bytes -= part, address += part, ours += part) {
		uint8_t *theirs = space_translate(current->space, address, writing);

		part = MIN(bytes, PAGE_BYTES - address % PAGE_BYTES);
		mem_copy(writing ? theirs : ours, writing ? ours : theirs, part);
	}
	return KEEL_OK;
}

int user_read(void *to, uint64_t address, size_t bytes, struct keel_error *err)
{
	return copy(to, address, bytes, false, err);
}

int user_write(uint64_t address, struct span from, struct keel_error *err)
{
	return copy((uint8_t *)from.ptr, address, from.len, true, err);
}

int user_fetch(struct sys_span range, size_t max_bytes, struct buf *out, struct keel_error *err)
{
	uint8_t *copied;

	TRY(user_check(range, max_bytes, false, err));
	if (!range.bytes)
		return KEEL_OK;
	copied = buf_extend(out, range.bytes);
	return copied ? user_read(copied, range.address, range.bytes, err) : FAIL_MEMORY(err);
}

int user_path(struct sys_span range, char out[SYS_PATH_BYTES + 1], struct keel_error *err)
{
	if (range.bytes > SYS_PATH_BYTES)
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	TRY(user_read(out, range.address, range.bytes, err));
	out[range.bytes] = 0;
	return str_len(out) == range.bytes ? KEEL_OK : FAIL(err, KEEL_EINVAL, "a NUL in the path");
}

int user_append(struct call *call, struct sys_span array, struct span record,
		struct keel_error *err)
{
	if (call->result >= array.bytes / record.len)
		return KEEL_OK;
	return user_write(array.address + call->result++ * record.len, record, err);
}
