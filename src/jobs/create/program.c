/* program.c - searches PATH and the system's directories, and runs a program that dies with keel.
 */
#include "jobs/create/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "jobs/create/scratch.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/sbin:/sbin:/usr/bin:/bin"

enum { FILE_FD = 3, FIRST_UNUSED_FD };
enum { CANNOT_RUN_STATUS = 127 };

/* A relative directory is passed over, since the current one may be an untrusted source. */
static bool find_in(const char *dirs, const char *name, char out[PATH_MAX])
{
	struct stat file;

	for (const char *end; dirs && *dirs; dirs = end + (*end == ':')) {
		end = strchrnul(dirs, ':');
		text_format(out, PATH_MAX, "%.*s/%s", (int)(end - dirs), dirs, name);
		if (*dirs == '/' && stat(out, &file) == 0 && S_ISREG(file.st_mode) &&
		    access(out, X_OK) == 0)
			return true;
	}
	return false;
}

int program_find(const char *name, const char *package, char out[PATH_MAX], struct keel_error *err)
{
	if (find_in(secure_getenv("PATH"), name, out) || find_in(SYSTEM_PATH, name, out))
		return KEEL_OK;
	return FAIL(
		err, KEEL_ENOTSUP,
		"formatting this needs %s, which is not in PATH, /usr/sbin or /sbin; install %s",
		name, package);
}

PRINTF(2, 0) static void add_word(struct program_words *words, const char *format, va_list args)
{
	size_t len;

	ASSERT(words->count < PROGRAM_MAX_WORDS);
	len = text_vformat(words->at[words->count++], PROGRAM_WORD_BYTES, format, args);
	ASSERT(len + 1 < PROGRAM_WORD_BYTES);
}

void program_add(struct program *program, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_word(&program->arguments, format, args);
	va_end(args);
}

void program_set(struct program *program, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_word(&program->environment, format, args);
	va_end(args);
}

static void list_words(struct program_words *words, char **out)
{
	for (size_t i = 0; i < words->count; i++)
		out[i] = words->at[i];
}

/* Between fork() and exec(). Returns only on failure. */
static void exec_program(struct program *program, int file_fd, int output_fd, pid_t parent)
{
	char *arguments[PROGRAM_MAX_WORDS + 2] = { strrchr(program->path, '/') + 1 };
	char *environment[PROGRAM_MAX_WORDS + 1] = { 0 };

	list_words(&program->arguments, arguments + 1);
	list_words(&program->environment, environment);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		return;
	file_fd = fcntl(file_fd, F_DUPFD, FIRST_UNUSED_FD);
	output_fd = fcntl(output_fd, F_DUPFD, FIRST_UNUSED_FD);
	for (int fd = 0; fd < FIRST_UNUSED_FD; fd++)
		if (dup2(fd == FILE_FD ? file_fd : output_fd, fd) < 0)
			return;
	closefrom(FIRST_UNUSED_FD);
	execve(program->path, arguments, environment);
}

/* Returns as fork() does in the parent. posix_spawn() could not set PR_SET_PDEATHSIG. */
static pid_t spawn(struct program *program, int file_fd, int output_fd)
{
	const pid_t parent = getpid(), child = fork();
	const char *cause;

	if (child)
		return child;
	exec_program(program, file_fd, output_fd, parent);
	cause = strerrordesc_np(errno);
	IGNORE(write(STDERR_FILENO, cause, cause ? strlen(cause) : 0));
	_exit(CANNOT_RUN_STATUS);
}

/* Add the program's output to the error, as one line. */
static void append_output(int output_fd, struct keel_error *err)
{
	char text[KEEL_ERROR_TEXT_BYTES / 2] = "", *rest = text;
	const char *joint = ": ";

	IGNORE(pread(output_fd, text, sizeof(text) - 1, 0));
	for (const char *word; (word = strtok_r(rest, " \t\n", &rest)); joint = " ")
		error_append(err, "%s%s", joint, word);
}

/* If the caller reaps children itself, the status is lost. Mounting the volume then tells. */
int program_run(struct program *program, int fd, struct keel_error *err)
{
	CLEANUP(fd_drop) int output = -1;
	int status = 0;
	pid_t pid;

	TRY(scratch_open(0, &output, err));
	pid = spawn(program, fd, output);
	if (pid < 0)
		return fail_errno(err, errno, "cannot start a process to format it");
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (!status)
		return KEEL_OK;
	if (WIFSIGNALED(status))
		return FAIL(err, KEEL_EIO, "%s was killed by signal %d", program->path,
			    WTERMSIG(status));
	error_set(err, KEEL_EIO, "%s failed", program->path);
	append_output(output, err);
	return KEEL_EIO;
}
