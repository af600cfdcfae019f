/*
 * cmd_run.c - the commands run, wait and revoke, which start programs and manage their
 * capabilities.
 *
 * For each grant the shell derives a capability that it keeps, and derives the program's from that.
 * Revoking it revokes the program's, and all that the program opened or passed on, but not the
 * shell's original.
 */
#include "base/text.h"
#include "common/parse.h"
#include "shell/shell.h"

#define HEAP_BYTES ((uint64_t)64 << 20)

struct options {
	bool background;
	uint64_t timeout_ms;
};

static void job_drop(struct job *job)
{
	while (job->grant_count)
		sys_drop(&job->grants[--job->grant_count].handle);
	job->id = 0;
}

/* The job with this id; for 0, a free slot. */
static int job_find(struct shell *shell, uint64_t id, struct job **out, struct keel_error *err)
{
	for (*out = shell->jobs; *out < shell->jobs + ARRAY_LEN(shell->jobs); ++*out)
		if ((*out)->id == id)
			return KEEL_OK;
	return FAIL(err, KEEL_ENOENT, id ? "was not started by 'run -b'" : "too many programs");
}

static int job_named(struct shell *shell, const char *word, struct job **out,
		     struct keel_error *err)
{
	uint64_t id;

	TRY(process_named(shell, word, &id, err));
	return error_at(err, job_find(shell, id ? id : UINT64_MAX, out, err), word);
}

static int parse_rights(const char *letters, uint64_t *out, struct keel_error *err)
{
	struct span known = span_str(RIGHT_LETTERS);

	for (*out = 0; *letters; letters++) {
		size_t bit = span_find(known, (uint8_t)*letters);

		if (bit == known.len)
			return FAIL(err, KEEL_EINVAL,
				    "rights are letters from '" RIGHT_LETTERS "'");
		*out |= 1U << bit;
	}
	return KEEL_OK;
}

/*
 * Grant the shell's capability of this name; or else open the directory `name` as a root, and grant
 * that.
 */
static int grant(const struct shell *shell, struct job *job, const char *name, uint64_t rights,
		 struct keel_error *err)
{
	struct sys_grant *made = &job->grants[job->grant_count];
	sys_handle own = 0;

	if (job->grant_count == SYS_GRANTS)
		return FAIL(err, KEEL_ELIMIT, "more than %d grants", SYS_GRANTS);
	if (str_len(name) >= sizeof(made->name))
		return FAIL_PLAIN(err, KEEL_ENAMETOOLONG);
	*made = (struct sys_grant){ .rights = rights };
	text_format(made->name, sizeof(made->name), "%s", name);
	for (size_t i = 0; i < SHELL_MOUNTS; i++)
		if (str_compare(name, shell->mounts[i].path) == 0)
			own = shell->mounts[i].handle;
	if (*name == '/' && !own)
		TRY(sys_open(shell->root, name, (uint32_t)rights, OPEN_AS_ROOT, 0, &made->handle,
			     err));
	else if (own || (own = sys_find(name).handle))
		TRY(sys_derive(own, (uint32_t)rights, &made->handle, err));
	else
		return FAIL(err, KEEL_ENOENT, "no such capability; see 'caps'");
	job->grant_count++;
	return KEEL_OK;
}

/* NAME or NAME:RIGHTS. Without rights, it can only read. */
static int grant_word(const struct shell *shell, struct job *job, char *word,
		      struct keel_error *err)
{
	uint64_t rights = RIGHT_READ;

	for (size_t at = str_len(word); at--;) {
		if (word[at] == ':') {
			word[at] = 0;
			TRY(parse_rights(word + at + 1, &rights, err));
			break;
		}
	}
	return error_at(err, grant(shell, job, word, rights, err), word);
}

static char *take(struct arguments *args)
{
	args->count--;
	return *args->at++;
}

static bool is_flag(const char *word, const char *letter, const char *name)
{
	return str_compare(word, letter) == 0 || str_compare(word, name) == 0;
}

static int take_options(const struct shell *shell, struct arguments *args, struct job *job,
			struct options *options, struct keel_error *err)
{
	while (args->count && args->at[0][0] == '-') {
		const char *flag = take(args);
		uint64_t seconds;

		if (is_flag(flag, "-b", "--background"))
			options->background = true;
		else if (args->count && is_flag(flag, "-g", "--grant"))
			TRY(grant_word(shell, job, take(args), err));
		else if (args->count && is_flag(flag, "-t", "--timeout") &&
			 number_parse(span_str(take(args)), &seconds))
			options->timeout_ms = seconds * 1000;
		else
			return FAIL(err, KEEL_EINVAL, "bad flag or value at '%s'; try 'help'",
				    flag);
	}
	if (options->background && options->timeout_ms != IPC_FOREVER)
		return FAIL(err, KEEL_EINVAL, "-b does not wait, so it takes no -t");
	return args->count ? KEEL_OK : FAIL(err, KEEL_EINVAL, "no program is named");
}

static int spawn(const struct shell *shell, struct arguments args, struct job *job,
		 struct keel_error *err)
{
	CLEANUP(buf_free) struct buf image = buf_on(HEAP);
	CLEANUP(buf_free) struct buf words = buf_on(HEAP);
	const char *name = args.at[0];

	TRY(files_load(shell->root, args.at[0], SYS_PROGRAM_BYTES, &image, err));
	for (const char *at = name; *at; at++)
		name = *at == '/' ? at + 1 : name;
	for (size_t i = 0; i < args.count; i++) {
		buf_put(&words, span_str(i ? args.at[i] : name));
		buf_u8(&words, 0);
	}
	if (words.failed)
		return FAIL_MEMORY(err);
	return sys_spawn(shell->system,
			 &(struct sys_spawn){
				 .image = sys_span_of(buf_span(&image)),
				 .arguments = sys_span_of(buf_span(&words)),
				 .grants = { (uintptr_t)job->grants,
					     job->grant_count * sizeof(*job->grants) },
				 .heap_bytes = HEAP_BYTES,
			 },
			 &job->id, err);
}

static bool is_granted(const struct job *job, const char *name)
{
	for (size_t i = 0; i < job->grant_count; i++)
		if (str_compare(job->grants[i].name, name) == 0)
			return true;
	return false;
}

static int start(struct shell *shell, struct arguments *args, struct job *job,
		 struct options *options, struct keel_error *err)
{
	TRY(take_options(shell, args, job, options, err));
	if (!is_granted(job, "console"))
		TRY(grant(shell, job, "console", RIGHT_WRITE, err));
	return error_at(err, spawn(shell, *args, job, err), args->at[0]);
}

static int await(const struct shell *shell, struct job *job, uint64_t timeout_ms,
		 struct keel_error *err)
{
	int rc = sys_wait(job->id, timeout_ms, err);

	if (rc == KEEL_EBUSY) {
		sys_kill(shell->system, job->id, SIGNAL_KILL, NULL);
		sys_wait(job->id, IPC_FOREVER, NULL);
		error_set(err, rc, "was killed after %lu s", timeout_ms / 1000);
	}
	job_drop(job);
	return rc;
}

int command_run(struct shell *shell, struct arguments args, struct keel_error *err)
{
	struct options options = { .timeout_ms = IPC_FOREVER };
	struct job *job;
	int rc;

	TRY(job_find(shell, 0, &job, err));
	rc = start(shell, &args, job, &options, err);
	if (rc < 0)
		job_drop(job);
	else if (options.background)
		print_line(STREAM_OUTPUT, "%lu", job->id);
	else
		rc = error_at(err, await(shell, job, options.timeout_ms, err), args.at[0]);
	return rc;
}

int command_wait(struct shell *shell, struct arguments args, struct keel_error *err)
{
	struct job *job;

	TRY(job_named(shell, args.at[0], &job, err));
	return error_at(err, await(shell, job, IPC_FOREVER, err), args.at[0]);
}

int command_revoke(struct shell *shell, struct arguments args, struct keel_error *err)
{
	struct job *job;

	TRY(job_named(shell, args.at[0], &job, err));
	if (args.count > 1 && !is_granted(job, args.at[1]))
		return error_at(err, FAIL(err, KEEL_ENOENT, "was not granted"), args.at[1]);
	for (struct sys_grant *each = job->grants; each < job->grants + job->grant_count; each++) {
		if (!each->handle || (args.count > 1 && str_compare(each->name, args.at[1]) != 0))
			continue;
		TRY(sys_revoke(each->handle, err));
		sys_drop(&each->handle);
	}
	return KEEL_OK;
}
