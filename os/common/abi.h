/*
 * abi.h - the interface between the kernel and ring 3: system call numbers, flags and structures,
 * the block server's messages, and the flat program header. docs/microkernel.md lists each call's
 * arguments and result.
 *
 * A system call is `int $0x80`, with its number in rax and its arguments in rdi, rsi, rdx, rcx, r8
 * and r9. rax returns a count, a handle or a negative KEEL_E*. The numbers in this file never
 * change.
 */
#ifndef COMMON_ABI_H
#define COMMON_ABI_H

#include "proto/ipc.h"

#define SYS_VECTOR 0x80

#define SYS_TRANSFER_BYTES ((size_t)1 << 20) /* the most data in one call */
#define SYS_PRINT_BYTES 4096
#define SYS_PATH_BYTES 4095
#define SYS_ARGUMENT_BYTES 4096
#define SYS_PROGRAM_BYTES ((size_t)16 << 20) /* with its zeroed data */
#define SYS_REGION_BYTES ((size_t)8 << 20)
#define SYS_NAME_BYTES 48 /* with the NUL */
#define SYS_HANDLES 128
#define SYS_PROCESSES 32
#define SYS_GRANTS 16
#define SYS_AUDIT_RECORDS 1024

enum sys_number {
	SYS_EXIT,
	SYS_YIELD,
	SYS_SEND,
	SYS_RECEIVE,
	SYS_CALL,
	SYS_REPLY,
	SYS_ERROR,
	SYS_CLOCK,

	SYS_OPEN = 8,
	SYS_READ,
	SYS_WRITE,
	SYS_CLOSE,
	SYS_STAT,
	SYS_READDIR,
	SYS_REQUEST_PATH,
	SYS_REQUEST_FILE,
	SYS_REQUEST_NODES,

	SYS_DERIVE,
	SYS_REVOKE,
	SYS_CAPABILITIES,
	SYS_MAP,
	SYS_GROW,
	SYS_RANDOM,
	SYS_PRINT,
	SYS_READ_LINE,
	SYS_STOP_SERVER,

	SYS_NEW_ENDPOINT,
	SYS_NEW_REGION,
	SYS_SPAWN,
	SYS_WAIT,
	SYS_KILL,
	SYS_LIST_PROCESSES,
	SYS_AUDIT,
	SYS_COUNT
};

/* Names a capability in one process's table. Never 0, and never valid again once closed. */
typedef uint64_t sys_handle;

enum sys_kind {
	KIND_ENDPOINT = 1 << 0,
	KIND_SHARED_MEMORY = 1 << 1,
	KIND_FILESYSTEM = 1 << 2,
	KIND_FILE_DESCRIPTOR = 1 << 3,
	KIND_CONSOLE = 1 << 4,
	KIND_SYSTEM = 1 << 5,
};

enum sys_right {
	RIGHT_READ = 1 << 0, /* on an endpoint: send and call */
	/* on an endpoint: passed to the server, which decides what it allows */
	RIGHT_WRITE = 1 << 1,
	RIGHT_CROSS = 1 << 2, /* follow a path into the mounts below */
	RIGHT_SERVE = 1 << 3, /* receive on an endpoint */
	RIGHT_STOP = 1 << 4, /* end the server of an endpoint */

	RIGHTS_DATA = RIGHT_READ | RIGHT_WRITE,
};

enum sys_open_flags {
	OPEN_NOFOLLOW = 1 << 0,
	OPEN_CREATE = 1 << 1,
	OPEN_EXCLUSIVE = 1 << 2,
	OPEN_TRUNCATE = 1 << 3,
	OPEN_AS_ROOT = 1 << 4, /* give a Filesystem capability, rooted at this directory */
};

enum sys_clock { CLOCK_SINCE_BOOT, CLOCK_SINCE_1970 };
enum sys_stream { STREAM_OUTPUT = 1, STREAM_ERRORS = 2 };
enum sys_signal { SIGNAL_KILL, SIGNAL_SUSPEND, SIGNAL_RESUME };
enum sys_state { STATE_FREE, STATE_READY, STATE_WAITING, STATE_SUSPENDED, STATE_ENDED };

/* A block server's request is { operation, first block, count, offset in the region }. */
enum block_op { BLOCK_READ, BLOCK_WRITE, BLOCK_FLUSH, BLOCK_DESCRIBE };

/* The reply is { BLOCK_ERROR, negated KEEL_E* }, or starts with { BLOCK_OK, 0 }. */
enum block_status { BLOCK_OK, BLOCK_ERROR };

/*
 * BLOCK_DESCRIBE's reply ends with the block count, then the block size, ORed with this bit if the
 * disk is read-only.
 */
#define BLOCK_READ_ONLY ((uint64_t)1 << 63)

/* Bytes in the caller's memory. */
struct sys_span {
	uint64_t address, bytes;
};

/* A message of the filesystem protocol, which the kernel answers as a server would. */
struct sys_request {
	struct ipc_message message;
	struct sys_span window;
	struct sys_span path, other; /* these three for SYS_REQUEST_PATH */
	uint64_t flags; /* OPEN_NOFOLLOW */
};

struct sys_grant {
	sys_handle handle;
	uint64_t rights;
	char name[SYS_NAME_BYTES]; /* the new process looks it up by this name */
};

struct sys_spawn {
	struct sys_span image;
	struct sys_span arguments; /* each ends in a NUL, and the first names the process */
	struct sys_span grants;
	uint64_t heap_bytes;
};

struct sys_capability {
	sys_handle handle;
	uint32_t kind, rights;
	uint64_t revoked;
	char name[SYS_NAME_BYTES];
};

struct sys_process {
	uint64_t id, parent;
	uint32_t ring, state;
	uint64_t memory_bytes, run_ms;
	char name[SYS_NAME_BYTES];
};

struct sys_audit {
	uint64_t sequence, process;
	int64_t status;
	char operation[16];
	char subject[88]; /* a path or a cause, cut short */
};

/*
 * A flat program is the image of its memory from FLAT_BASE, and starts with this header.
 * Code, constants, data and zeroed data follow one another; the first two are whole pages.
 */
#define FLAT_BASE 0x400000
#define FLAT_MAGIC "keelflat"
#define FLAT_VERSION 1

struct flat_header {
	char magic[8];
	uint32_t version, entry_offset;
	uint32_t code_bytes, constant_bytes, data_bytes, zeroed_bytes;
};

#endif
