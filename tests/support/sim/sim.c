/* sim.c - creates, copies and frees simulators, and decides which store calls are to fail. */
#include "support/sim/internal.h"

static void configure(struct sim *sim, const struct sim_config *config)
{
	sim->config = *config;
	sim->rt = sim_runtime;
	sim->store = (struct store){
		.ops = &sim_ops,
		.filesystem = "simulated",
		.guarantee = config->guarantee ? config->guarantee : KEEL_GUARANTEE_POWER_CUT,
		.traits.flags = FS_TRAIT_WRITABLE | FS_TRAITS_POSIX,
		.uid = config->uid,
		.gid = config->gid,
		.umask = config->umask,
		.privileged = !config->uid,
		.is_overlayfs = config->layered,
	};
	sim->handles[sim->store.root].inode = ROOT_INODE;
}

struct sim *sim_new(const struct sim_config *config)
{
	struct inode root = {
		.fields[NOW] = { [UID] = config->uid, [GID] = config->gid, [MODE] = 0755 },
		.kind = KEEL_DIRECTORY,
		.links = 1,
	};
	struct sim *sim = HEAP_NEW(&sim_heap, struct sim);

	SURELY(sim);
	configure(sim, config);
	sim->random = config->seed;
	disk_init(&sim->disk);
	disk_add_inode(&sim->disk, root);
	return sim;
}

void sim_restart(struct sim *to, const struct sim *from)
{
	*to = (struct sim){ .disk = to->disk, .random = from->random };
	configure(to, &from->config);
}

void sim_kill(struct sim *to, const struct sim *from)
{
	sim_restart(to, from);
	disk_copy(&to->disk, &from->disk);
	disk_forget(&to->disk);
}

struct sim *sim_clone(const struct sim *sim)
{
	struct sim *clone = HEAP_NEW(&sim_heap, struct sim);

	SURELY(clone);
	sim_kill(clone, sim);
	return clone;
}

void sim_free(struct sim *sim)
{
	if (sim)
		disk_free(&sim->disk);
	heap_free(&sim_heap, sim);
}

void sim_collect(struct sim *sim)
{
	bool *kept = heap_array(&sim_heap, sim->disk.inodes.count, sizeof(*kept));

	SURELY(kept);
	for (size_t i = 0; i < SIM_HANDLES; i++)
		kept[sim->handles[i].inode] = sim->handles[i].inode;
	disk_collect(&sim->disk, kept);
	heap_free(&sim_heap, kept);
}

void sim_sync_changes(struct sim *sim)
{
	for (size_t i = 0; i < sim->disk.log.count; i++)
		sim->disk.log.at[i].unflushed = 0;
	disk_retire(&sim->disk);
	sim_collect(sim);
}

void sim_sync(struct sim *sim)
{
	sim_sync_changes(sim);
	for (uint32_t i = ROOT_INODE; i < sim->disk.inodes.count; i++)
		sim_inode(sim, i)->lower = sim->config.layered && sim_is_dir(sim, i);
}

void sim_misuse(struct sim *sim, const char *what)
{
	if (!sim->misuse)
		sim->misuse = what;
}

void sim_notify(const struct sim *sim, struct sim_event event)
{
	if (sim->watch && !sim->outside)
		sim->watch(sim->watch_context, sim, &event);
}

bool call_is_failing(const struct sim *sim, enum call_class class)
{
	const struct sim_fault *fault = &sim->fault;

	if (!fault->call || (fault->only_growth && class != CALL_GROWS))
		return false;
	return fault->for_good ? sim->calls >= fault->call : sim->calls == fault->call;
}

/* A call that only reads cannot fail late: it might leave its caller a handle or a buffer. */
bool call_begin(struct sim *sim, enum call_class class)
{
	if (++sim->calls == sim->foreign_writer.call)
		sim->foreign_writer.act(sim->foreign_writer.context, sim);
	sim->writes += class != CALL_READS;
	if (!call_is_failing(sim, class))
		return true;
	sim->faults++;
	return sim->fault.late && class != CALL_READS;
}

int call_end(struct sim *sim, enum call_class class, int rc, struct keel_error *err)
{
	if (call_is_failing(sim, class))
		rc = sim->fault.status;
	return rc < 0 ? FAIL_PLAIN(err, rc) : KEEL_OK;
}
