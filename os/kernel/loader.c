/*
 * loader.c - loads a flat program (struct flat_header in common/abi.h) into a new address space,
 * and prepares its process to enter ring 3.
 *
 * The code and constants of a built-in program are mapped read-only from the kernel's image, which
 * saves zeroing and copying them. Both are whole pages, so nothing else of that image shows.
 *
 * The arguments are at the top of the stack. Below them is the thread block that the FS register
 * points at, where code built with a stack protector looks for its canary.
 */
#include "base/text.h"
#include "kernel/programs.h"
#include "kernel/runtime.h"
#include "kernel/storage.h"
#include "vfs/vfs.h"

#define STACK_BYTES ((size_t)1 << 20)

struct thread_block {
	uint64_t self, unused[4], canary;
};

static int read_header(struct span image, struct flat_header *out, struct keel_error *err)
{
	uint64_t stored_bytes;

	if (image.len < sizeof(*out) || !span_starts_with(image, FLAT_MAGIC))
		return FAIL(err, KEEL_EFORMAT, "not a flat program");
	mem_copy(out, image.ptr, sizeof(*out));
	if (out->version != FLAT_VERSION)
		return FAIL(err, KEEL_EFORMAT, "a flat program of version %u", out->version);
	stored_bytes = (uint64_t)out->code_bytes + out->constant_bytes + out->data_bytes;
	if (stored_bytes != image.len || (out->code_bytes | out->constant_bytes) % PAGE_BYTES ||
	    out->entry_offset >= out->code_bytes)
		return FAIL(err, KEEL_ECORRUPT, "the program does not match its header");
	if (stored_bytes + out->zeroed_bytes > SYS_PROGRAM_BYTES)
		return FAIL(err, KEEL_ELIMIT, "a program larger than %zu MiB",
			    SYS_PROGRAM_BYTES >> 20);
	return KEEL_OK;
}

/* Map the pages at `shared`, which are in the kernel's image, or new ones if that is NULL. */
static bool reserve(struct process *process, uint64_t address, uint64_t bytes, enum protection how,
		    const uint8_t *shared)
{
	size_t pages = pages_for(bytes);

	process->fixed_bytes += pages * PAGE_BYTES;
	if (!shared)
		return space_alloc(process->space, address, pages, how);
	ASSERT((uintptr_t)shared % PAGE_BYTES == 0 && bytes % PAGE_BYTES == 0);
	return space_share(process->space, address, (uintptr_t)shared - IMAGE_BASE, pages, how);
}

static bool reserve_all(struct process *process, const struct flat_header *header,
			const uint8_t *built_in)
{
	uint64_t constants = FLAT_BASE + header->code_bytes;

	return reserve(process, FLAT_BASE, header->code_bytes, PAGE_CODE, built_in) &&
	       reserve(process, constants, header->constant_bytes, PAGE_CONSTANT,
		       built_in ? built_in + header->code_bytes : NULL) &&
	       reserve(process, constants + header->constant_bytes,
		       header->data_bytes + header->zeroed_bytes, PAGE_DATA, NULL) &&
	       reserve(process, USER_STACK_TOP - STACK_BYTES, STACK_BYTES, PAGE_DATA, NULL);
}

static void fill(const struct process *process, uint64_t address, struct span bytes)
{
	struct span part;

	while (bytes.len &&
	       span_take(&bytes, MIN(bytes.len, PAGE_BYTES - address % PAGE_BYTES), &part)) {
		mem_copy(space_translate(process->space, address, false), part.ptr, part.len);
		address += part.len;
	}
}

static void prepare_start(struct process *process, uint64_t entry, struct span arguments)
{
	uint64_t text = USER_STACK_TOP - arguments.len;
	struct thread_block block = { .self = (text - sizeof(block)) & ~(uint64_t)15,
				      .canary = cpu_random() << 8 };
	struct trap_frame *frame = process_frame(process);

	fill(process, text, arguments);
	fill(process, block.self, span_of(&block, sizeof(block)));
	*frame = (struct trap_frame){ .arg = { text, arguments.len },
				      .rip = entry,
				      .rsp = block.self - 8 }; /* as after a call */
	cpu_prepare_user(&process->user, block.self, frame);
}

static void begin(void *unused)
{
	process_handle_signals();
}

static int load(struct span image, bool is_built_in, struct span arguments, uint64_t heap_bytes,
		struct process **out, struct keel_error *err)
{
	struct flat_header header;
	struct process *process;
	size_t shared_bytes;

	TRY(read_header(image, &header, err));
	if (!arguments.len || arguments.ptr[arguments.len - 1])
		return FAIL(err, KEEL_EINVAL, "the arguments do not end in a NUL");
	TRY(process_new((const char *)arguments.ptr, begin, NULL, &process, err));
	process->in_ring_3 = true;
	process->heap_limit_bytes = MIN(heap_bytes, MEMORY_MAX_BYTES);
	process->files = vfs_user_new(storage_vfs, process->id, SYS_HANDLES);
	process->space = space_new();
	if (!process->files || !process->space ||
	    !reserve_all(process, &header, is_built_in ? image.ptr : NULL)) {
		process_abandon(process);
		return FAIL_MEMORY(err);
	}
	shared_bytes = is_built_in ? (size_t)header.code_bytes + header.constant_bytes : 0;
	fill(process, FLAT_BASE + shared_bytes,
	     span_of(image.ptr + shared_bytes, image.len - shared_bytes));
	prepare_start(process, FLAT_BASE + header.entry_offset, arguments);
	*out = process;
	return KEEL_OK;
}

int process_load(struct span image, struct span arguments, uint64_t heap_bytes,
		 struct process **out, struct keel_error *err)
{
	return load(image, false, arguments, heap_bytes, out, err);
}

int program_start(const struct program *program, const char *argument, struct process **out,
		  struct keel_error *err)
{
	char text[SYS_ARGUMENT_BYTES];
	size_t len = text_format(text, sizeof(text), "%s%c%s", program->name, 0, argument);

	return load(program->image, true, span_of(text, len + 1), frames_left() * PAGE_BYTES / 2,
		    out, err);
}
