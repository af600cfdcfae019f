/* mode.c - interprets a mode's text from left to right, changing the bits as it goes. */
#include "jobs/edit/mode.h"

#include <string.h>

#include "base/entry.h"

enum { ALL_READ = 0444, ALL_WRITE = 0222, ALL_EXECUTE = 0111, EXACT_DIGITS = 5 };

struct interpreter {
	const char *next;
	uint32_t mode, umask;
	bool is_directory;
};

/* If the next character is one of `letters`, take it and give its index. */
static bool take_one_of(struct interpreter *in, const char *letters, size_t *index)
{
	const char *found = *in->next ? strchr(letters, *in->next) : NULL;

	if (!found)
		return false;
	*index = (size_t)(found - letters);
	in->next++;
	return true;
}

/* False if there is no digit. A number that is too large is left unfinished. */
static bool take_octal(struct interpreter *in, uint32_t *out)
{
	const char *start = in->next;
	size_t digit;

	for (*out = 0; *out <= MODE_ALL / 8 && take_one_of(in, "01234567", &digit);)
		*out = *out * 8 + (uint32_t)digit;
	return in->next > start;
}

/* The bits that belong to the classes which a clause starts with; 0 if it names none. */
static uint32_t take_classes(struct interpreter *in)
{
	static const uint32_t bits[] = { 04700, 02070, 01007, MODE_ALL };
	uint32_t classes = 0;

	for (size_t i; take_one_of(in, "ugoa", &i);)
		classes |= bits[i];
	return classes;
}

/* The bits that an action names, for all three classes. */
static uint32_t take_permissions(struct interpreter *in)
{
	const uint32_t if_executable = in->is_directory || in->mode & ALL_EXECUTE ? ALL_EXECUTE : 0;
	const uint32_t bits[] = { ALL_READ,	 ALL_WRITE,   ALL_EXECUTE,
				  if_executable, MODE_SET_ID, MODE_STICKY };
	uint32_t permissions = 0;
	size_t i;

	if (take_one_of(in, "ogu", &i))
		return (in->mode >> 3 * i & 7) * ALL_EXECUTE;
	while (take_one_of(in, "rwxXst", &i))
		permissions |= bits[i];
	return permissions;
}

/* "=" clears the bits of `cleared` before it sets `bits`. */
static void act(struct interpreter *in, char sign, uint32_t bits, uint32_t cleared)
{
	if (sign == '=')
		in->mode &= ~cleared;
	in->mode = sign == '-' ? in->mode & ~bits : in->mode | bits;
}

static uint32_t kept_bits(const struct interpreter *in)
{
	return in->is_directory ? MODE_SET_ID : 0;
}

static bool run_clause(struct interpreter *in)
{
	static const char operators[] = "-+=";
	const uint32_t classes = take_classes(in);
	const char *start = in->next;

	for (size_t i; take_one_of(in, operators, &i);) {
		uint32_t bits;

		if (!classes && take_octal(in, &bits)) {
			act(in, operators[i], bits, MODE_ALL);
			break;
		}
		bits = take_permissions(in) & (classes ? classes : ~in->umask);
		act(in, operators[i], bits, (classes ? classes : MODE_ALL) & ~kept_bits(in));
	}
	return in->next > start;
}

static bool run_clauses(struct interpreter *in)
{
	size_t comma;

	do {
		if (!run_clause(in))
			return false;
	} while (take_one_of(in, ",", &comma));
	return true;
}

bool mode_apply(const char *text, bool is_directory, uint32_t umask, uint32_t *mode)
{
	struct interpreter in = { text, *mode, umask, is_directory };
	uint32_t bits;

	if (take_octal(&in, &bits))
		act(&in, '=', bits,
		    in.next - text < EXACT_DIGITS ? MODE_ALL & ~kept_bits(&in) : MODE_ALL);
	else if (!run_clauses(&in))
		return false;
	*mode = in.mode;
	return !*in.next;
}
