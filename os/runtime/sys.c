/*
 * sys.c - the system call wrappers. Each loads the registers and traps; after a failure it fetches
 * the message with SYS_ERROR.
 */
#include "runtime/sys.h"

int64_t sys_raw(uint64_t number, uint64_t arg[6])
{
	register uint64_t r8 __asm__("r8") = arg[4], r9 __asm__("r9") = arg[5];
	uint64_t rdx = arg[2], rcx = arg[3];

	__asm__ volatile("int %[vector]"
			 : "+a"(number), "+d"(rdx), "+c"(rcx), "+r"(r8), "+r"(r9)
			 : "D"(arg[0]), "S"(arg[1]), [vector] "i"(SYS_VECTOR)
			 : "memory");
	arg[2] = rdx;
	arg[3] = rcx;
	arg[4] = r8;
	arg[5] = r9;
	return (int64_t)number;
}

static int fetch_error(int status, struct keel_error *err)
{
	if (err) {
		uint64_t arg[6] = { (uintptr_t)err->message, sizeof(err->message) - 1 };

		error_set(err, status, "%s", "");
		err->message[sys_raw(SYS_ERROR, arg)] = 0;
	}
	return status;
}

int sys_invoke(uint64_t number, uint64_t arg[6], uint64_t *result, struct keel_error *err)
{
	int64_t value = sys_raw(number, arg);

	if (result)
		*result = value < 0 ? 0 : (uint64_t)value;
	return value < 0 ? fetch_error((int)value, err) : KEEL_OK;
}

void sys_exit(int status, const char *reason)
{
	SYS(SYS_EXIT, NULL, NULL, (uint64_t)status, (uintptr_t)reason,
	    reason ? str_len(reason) : 0);
	__builtin_trap();
}

void sys_yield(uint64_t ms)
{
	SYS(SYS_YIELD, NULL, NULL, ms);
}

uint64_t sys_clock_ns(enum sys_clock clock)
{
	return (uint64_t)sys_raw(SYS_CLOCK, (uint64_t[6]){ clock });
}

static int exchange(uint64_t number, sys_handle endpoint, uint64_t timeout_ms,
		    struct ipc_message *words, uint64_t *result, struct keel_error *err)
{
	uint64_t arg[6] = { endpoint,	   timeout_ms,	  words->code,
			    words->handle, words->offset, words->bytes };

	TRY(sys_invoke(number, arg, result, err));
	*words = (struct ipc_message){ arg[2], arg[3], arg[4], arg[5] };
	return KEEL_OK;
}

int sys_send(sys_handle endpoint, struct ipc_message message, uint64_t timeout_ms,
	     struct keel_error *err)
{
	return exchange(SYS_SEND, endpoint, timeout_ms, &message, NULL, err);
}

int sys_receive(sys_handle endpoint, uint64_t timeout_ms, struct ipc_message *out, uint64_t *rights,
		struct keel_error *err)
{
	*out = (struct ipc_message){ 0 };
	return exchange(SYS_RECEIVE, endpoint, timeout_ms, out, rights, err);
}

int sys_call(sys_handle endpoint, struct ipc_message *message, uint64_t timeout_ms,
	     struct keel_error *err)
{
	return exchange(SYS_CALL, endpoint, timeout_ms, message, NULL, err);
}

int sys_reply(struct ipc_message message, struct keel_error *err)
{
	return exchange(SYS_REPLY, 0, 0, &message, NULL, err);
}

int sys_open(sys_handle root, const char *path, uint32_t rights, uint32_t flags, uint32_t mode,
	     sys_handle *out, struct keel_error *err)
{
	return SYS(SYS_OPEN, out, err, root, (uintptr_t)path, str_len(path), rights, flags, mode);
}

int sys_read(sys_handle file, void *data, size_t bytes, size_t *got, struct keel_error *err)
{
	return SYS(SYS_READ, got, err, file, (uintptr_t)data, bytes);
}

int sys_write(sys_handle file, struct span data, struct keel_error *err)
{
	return SYS(SYS_WRITE, NULL, err, file, (uintptr_t)data.ptr, data.len);
}

int sys_close(sys_handle handle, struct keel_error *err)
{
	return SYS(SYS_CLOSE, NULL, err, handle);
}

int sys_stat(sys_handle root, const char *path, uint32_t flags, struct buf *item,
	     struct keel_error *err)
{
	return SYS(SYS_STAT, &item->len, err, root, (uintptr_t)path, str_len(path), flags,
		   (uintptr_t)item->ptr, item->room);
}

int sys_readdir(sys_handle dir, uint64_t cursor, struct buf *items, struct keel_error *err)
{
	return SYS(SYS_READDIR, &items->len, err, dir, (uintptr_t)items->ptr, items->room, cursor);
}

void sys_drop(sys_handle *handle)
{
	if (*handle)
		sys_close(*handle, NULL);
	*handle = 0;
}

int sys_derive(sys_handle handle, uint32_t rights, sys_handle *out, struct keel_error *err)
{
	return SYS(SYS_DERIVE, out, err, handle, rights);
}

int sys_revoke(sys_handle handle, struct keel_error *err)
{
	return SYS(SYS_REVOKE, NULL, err, handle);
}

int sys_map(sys_handle region, struct ipc_window *out, struct keel_error *err)
{
	uint64_t arg[6] = { region }, address;

	TRY(sys_invoke(SYS_MAP, arg, &address, err));
	*out = (struct ipc_window){ (uint8_t *)address, arg[2] };
	return KEEL_OK;
}

int sys_capabilities(sys_handle system, uint64_t process, struct sys_capability out[SYS_HANDLES],
		     size_t *count, struct keel_error *err)
{
	return SYS(SYS_CAPABILITIES, count, err, system, (uintptr_t)out, SYS_HANDLES * sizeof(*out),
		   process);
}

struct sys_capability sys_find(const char *name)
{
	struct sys_capability held[SYS_HANDLES] = { 0 };
	size_t count;

	sys_capabilities(0, 0, held, &count, NULL);
	for (size_t i = 0; i < count; i++)
		if (str_compare(held[i].name, name) == 0)
			return held[i];
	return (struct sys_capability){ 0 };
}

int sys_spawn(sys_handle system, const struct sys_spawn *spawn, uint64_t *child,
	      struct keel_error *err)
{
	return SYS(SYS_SPAWN, child, err, system, (uintptr_t)spawn);
}

int sys_wait(uint64_t child, uint64_t timeout_ms, struct keel_error *err)
{
	uint64_t failed;

	TRY(SYS(SYS_WAIT, &failed, err, child, timeout_ms));
	return failed ? fetch_error(KEEL_ECANCELED, err) : KEEL_OK;
}

int sys_kill(sys_handle system, uint64_t process, enum sys_signal signal, struct keel_error *err)
{
	return SYS(SYS_KILL, NULL, err, system, process, signal);
}
