/*
 * attrs.c - turns a zip entry's name, attributes and times into those of a Unix file.
 *
 * The rules are those of Info-ZIP's unzip under a umask of 022. docs/archives.md has the
 * exceptions.
 */
#include "archive/zip/attrs.h"

#include <libdeflate.h>
#include <sys/stat.h>
#include <time.h>

#include "base/escape.h"

enum { DOS_READ_ONLY = 0x01, DOS_LABEL = 0x08, DOS_FIRST_YEAR = 1980 };

static bool is_from_dos(const struct zip_entry *entry)
{
	return entry->host == ZIP_HOST_DOS || entry->host == ZIP_HOST_OS2 ||
	       entry->host == ZIP_HOST_NTFS || entry->host == ZIP_HOST_INFOZIP_NTFS ||
	       entry->host == ZIP_HOST_WINDOWS_95;
}

static bool is_from_unix(const struct zip_entry *entry)
{
	return entry->host == ZIP_HOST_UNIX || entry->host == ZIP_HOST_DARWIN ||
	       entry->host == ZIP_HOST_VMS || entry->host == ZIP_HOST_ATARI ||
	       entry->host == ZIP_HOST_BEOS || entry->host == ZIP_HOST_ATHEOS;
}

static bool is_utf8(struct span text)
{
	uint32_t character;

	for (size_t at = 0, bytes; at < text.len; at += bytes) {
		bytes = utf8_decode(text.ptr + at, text.len - at, &character);
		if (!bytes)
			return false;
	}
	return true;
}

static void put_cp437(struct buf *out, uint8_t byte)
{
	static const uint16_t upper_half[] = u"ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒ"
					     u"áíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐"
					     u"└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀"
					     u"αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u00a0";
	const uint16_t character = upper_half[byte - 0x80];

	if (character < 0x800) {
		buf_u8(out, (uint8_t)(0xc0 | character >> 6));
	} else {
		buf_u8(out, (uint8_t)(0xe0 | character >> 12));
		buf_u8(out, 0x80 | (character >> 6 & 0x3f));
	}
	buf_u8(out, 0x80 | (character & 0x3f));
}

/* A program that does not know the Unicode Path field may have renamed the member since. */
static struct span current_name(const struct zip_entry *entry)
{
	uint32_t crc;
	struct span unicode = zip_extra_unicode_path(entry->extra, &crc);

	if (!unicode.len || entry->contents.flags & ZIP_FLAG_UTF8 ||
	    crc != libdeflate_crc32(0, entry->name.ptr, entry->name.len))
		return entry->name;
	return unicode;
}

struct span zip_entry_path(const struct zip_entry *entry, struct buf *scratch)
{
	const struct span name = current_name(entry);
	bool is_cp437, has_dos_separators;

	if (!is_from_dos(entry))
		return name;
	is_cp437 = !(entry->contents.flags & ZIP_FLAG_UTF8) && !is_utf8(name);
	has_dos_separators = entry->host == ZIP_HOST_DOS && span_find(name, '/') == name.len;
	buf_reset(scratch);
	for (size_t i = 0; i < name.len; i++) {
		if (name.ptr[i] >= 0x80 && is_cp437)
			put_cp437(scratch, name.ptr[i]);
		else
			buf_u8(scratch,
			       name.ptr[i] == '\\' && has_dos_separators ? '/' : name.ptr[i]);
	}
	return buf_span(scratch);
}

bool zip_entry_is_label(const struct zip_entry *entry)
{
	return is_from_dos(entry) && entry->attributes & DOS_LABEL && !entry->contents.size_bytes;
}

/* As st_mode. */
static uint32_t unix_mode(const struct zip_entry *entry, bool is_directory)
{
	const uint32_t stated = entry->attributes >> 16;
	const uint32_t dos_mode =
		(is_directory ? 0555 : 0444) | (entry->attributes & DOS_READ_ONLY ? 0 : 0200);

	if (is_from_unix(entry)) {
		struct cursor asi = zip_extra_find(entry->extra, ZIP_EXTRA_ASI_UNIX);
		uint32_t mode;

		cursor_u32(&asi); /* a CRC */
		mode = stated ? stated : cursor_u16(&asi);
		return mode ? mode : dos_mode;
	}
	/* Some Unix programs claim to be DOS. Their mode counts if it fits the DOS attributes. */
	return entry->host == ZIP_HOST_DOS && (stated & 0700) == (dos_mode & 0700) ? stated
										   : dos_mode;
}

static int year_of(const struct zip_entry *entry)
{
	return DOS_FIRST_YEAR + (entry->dos_date >> 9);
}

/* A time of 32 bits is either before 1970 or after 2038, and the DOS date tells which. */
static bool find_unix_time(const struct zip_entry *entry, struct span extra, struct keel_time *out)
{
	struct cursor in = zip_extra_find(extra, ZIP_EXTRA_TIMESTAMP);
	const bool has_mtime = cursor_u8(&in) & 1;
	uint32_t seconds;

	if (!has_mtime) {
		in = zip_extra_find(extra, ZIP_EXTRA_OLD_UNIX);
		if (in.overrun)
			in = zip_extra_find(extra, ZIP_EXTRA_PKWARE_UNIX);
		cursor_u32(&in); /* the time of the last access */
	}
	seconds = cursor_u32(&in);
	*out = (struct keel_time){ .sec = year_of(entry) < 2038 ? (int32_t)seconds
								: (int64_t)seconds };
	return !in.overrun;
}

static long utc_offset_at(time_t when)
{
	struct tm local;

	return localtime_r(&when, &local) ? local.tm_gmtoff : 0;
}

/* DOS time is local time. mktime() would look at the zone's file again, which the jail forbids. */
static struct keel_time dos_time(const struct zip_entry *entry)
{
	struct tm local = {
		.tm_year = year_of(entry) - 1900,
		.tm_mon = MAX(entry->dos_date >> 5 & 15, 1) - 1,
		.tm_mday = entry->dos_date & 31,
		.tm_hour = entry->dos_time >> 11,
		.tm_min = entry->dos_time >> 5 & 63,
		.tm_sec = (entry->dos_time & 31) * 2,
	};
	const time_t as_utc = timegm(&local);

	return (struct keel_time){ .sec = as_utc - utc_offset_at(as_utc - utc_offset_at(as_utc)) };
}

/* Where the two headers differ, unzip takes the local one's time. It ignores the NTFS field. */
static struct keel_time mtime_of(const struct zip_entry *entry, struct span local_extra)
{
	struct keel_time time;

	if (find_unix_time(entry, local_extra, &time) || find_unix_time(entry, entry->extra, &time))
		return time;
	return dos_time(entry);
}

/* Only its name makes a member a directory. A device or a FIFO was zipped by reading it. */
struct member zip_entry_member(const struct zip_entry *entry, struct span path,
			       struct span local_extra)
{
	const bool is_directory = span_ends_with(path, "/");
	const uint32_t mode = unix_mode(entry, is_directory);
	struct member member = {
		.path = path,
		.mode = mode & 0777,
		.mtime = mtime_of(entry, local_extra),
	};

	if (is_directory) {
		member.kind = KEEL_DIRECTORY;
	} else if (S_ISLNK(mode) && entry->contents.size_bytes) {
		member.kind = KEEL_SYMLINK;
		member.mode = 0777;
	} else {
		member.kind = KEEL_FILE;
		member.size_bytes = entry->contents.size_bytes;
	}
	return member;
}
