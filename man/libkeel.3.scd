LIBKEEL(3)

# NAME

libkeel - change a tree of files whole or not at all, and read archives and disk images in a jail

# SYNOPSIS

*#include <keel/keel.h>*

*cc* _program.c_ *$(pkg-config --cflags --libs keel)*

# DESCRIPTION

Each function is described above its declaration, in one of these headers.

*<keel/tx.h>*
	Transactions on a directory, and recovery: *keel_tx_begin*(),
	*keel_tx_write*(), *keel_tx_commit*(), *keel_recover*() and others.

*<keel/root.h>*
	The same inside an image: *keel_image_begin*(), *keel_location_recover*().

*<keel/sync.h>*, *<keel/edit.h>*
	Whole trees: *keel_sync*(), *keel_copy*(), *keel_move*(), *keel_remove*(),
	*keel_make_directories*(), *keel_link*(), *keel_change_mode*(),
	*keel_change_owner*(), *keel_touch*().

*<keel/apply.h>*, *<keel/patch.h>*
	JSON change sets and diffs: *keel_apply*(), *keel_patch*().

*<keel/read.h>*, *<keel/image.h>*, *<keel/export.h>*
	Reading: *keel_file_open*(), *keel_location_walk*(), *keel_image_describe*(),
	*keel_image_scan*(), *keel_export*() and others.

*<keel/convert.h>*
	A disk as a sparse raw file: *keel_convert*().

*<keel/create.h>*
	A new image, empty or filled: *keel_create*().

*<keel/resize.h>*
	A larger volume, partition and file: *keel_resize*().

*<keel/boot.h>*
	The microkernel: *keel_boot*().

The library never prints, exits or installs a signal handler. Any function may be
called from any thread. To read an image or an archive, it runs *keel-server* or
*keel-archive* as a child.

# RETURN VALUE

*KEEL_OK*, which is 0, or a negative status of *<keel/error.h>*. A failure is
described in the *struct keel_error* that the caller passed, unless that is NULL.

A change that fails leaves the old tree, except under *KEEL_EROLLBACK* and
*KEEL_EUNKNOWN*. After those, call *keel_recover*().

# EXAMPLES

```
struct keel_error err;
struct keel_tx *tx;

if (keel_tx_begin("/srv/app", NULL, &tx, &err) < 0 ||
    keel_tx_write(tx, "port", "8080", 4, NULL, &err) < 0 ||
    keel_tx_remove(tx, "port.lock", &err) < 0 ||
    keel_tx_commit(tx, &err) < 0)
        fprintf(stderr, "%s: %s\\n", err.path, err.message);
keel_tx_free(tx);
```

# SEE ALSO

*keel*(1), and docs/library.md and examples/ in the source.
