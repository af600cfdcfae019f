KEEL(1)

# NAME

keel - change a tree of files whole or not at all, and read disk images in a jail

# SYNOPSIS

*keel sync* [_flag_...] _src_ _dest_++
*keel cp* [*-rpaT*] _src_... _dest_++
*keel mv* [*-T*] _src_... _dest_++
*keel rm* [*-rdf*] _location_...++
*keel mkdir* [*-p*] [*-m* _mode_] _location_...++
*keel apply* [*-C* _root_] _file_++
*keel patch* [*-C* _root_] [*-p* _n_] [*-R*] [_file_...]++
*keel recover* [_root_]++
*keel inspect* [_root_]++
*keel ls* [*-lR0*] [_location_...]++
*keel cat* _location_...++
*keel stat* [*-L*] _location_...++
*keel mount* [_flag_...] _image_... _dir_++
*keel umount* _dir_++
*keel info* _image_++
*keel export* [*-o* _file_] _src_++
*keel boot* [_flag_...] *--root* _image_

# DESCRIPTION

After a kill or a power cut, and then one recovery, a tree that *keel* was
changing is exactly the old one or exactly the new one. Until then, and during a
commit, other processes can see a mix of the two.

An image is parsed only by the helper *keel-server*, in a jail from which it can
open, execute and signal nothing. That needs neither root nor namespaces.

# LOCATIONS

_path_
	A path on the host. To *ls*, *info*, *export*, *recover*, *inspect* and the
	source of *sync*, a regular file or block device is an image's root. A new path
	with a colon before any slash is refused: write ./_a_:_b_.

_image_*:/*_path_
	A path inside an image. Symlinks resolve inside that image. SquashFS can be
	read; ext2, ext3 and ext4 can also be written, without privilege.

_image_*@pN:/*_path_, _image_*@*_offset_*:/*_path_
	The same, in partition N or in the filesystem at byte _offset_. An image
	with one readable filesystem needs neither.

# COMMANDS

*sync* _src_ _dest_
	Make the directory _dest_ hold the contents of _src_, in one transaction.
	Kinds, modes, modification times, symlinks, hard links, holes and xattrs are
	kept, and owners and devices where the caller may. Contents are compared, and
	an equal file keeps its inode. No symlink below either root is followed. A
	missing _dest_ takes the owner and xattrs of _src_, and its mode less the umask.

*cp*, *mv*, *rm*, *mkdir*
	As in coreutils, on any location, but each is one transaction, on one
	filesystem: if one operand fails, none is changed. *-n* is a dry run. In an
	image a new entry belongs to root, and *rm* needs no free block or inode.

*apply* _file_
	Check the preconditions of a JSON change set and run its operations, in one
	transaction. A _file_ of - is standard input. The format is in
	docs/change-sets.md in the source.

*patch* [_file_...]
	Apply unified or git diffs, from standard input by default, in one
	transaction. The rules are in docs/patches.md in the source.

*recover* [_root_]
	Settle whatever a crash interrupted. Every command that writes does this first.

*inspect* [_root_]
	Say what is pending, what recovery would do, and what a commit on this
	filesystem survives, and whether that is assumed and not seen, as in a
	container. Changes nothing.

*ls*, *cat*, *stat*
	Read any location. They stop at the first that fails.

*export* _src_ [*-o*, *--output* _file_]
	Write a tree as a PAX tar archive, to standard output or to _file_.

*info* _image_
	Show the partitions, format, features and sizes, and the state of the jail.

*boot* *--root* _image_
	Start the microkernel in QEMU, with its shell on standard input and output.
	Piped lines all run, and the exit status is 1 if any failed.

*mount* _image_... _dir_
	Mount the images through FUSE, the last on top, and return when the mount is
	ready. It is read-only unless a flag says otherwise. _dir_ may be /dev/fd/_n_,
	a descriptor of /dev/fuse that the caller has mounted.

*umount* _dir_
	Unmount, and return when the images are flushed and unlocked. If a layer cannot
	be saved, fail and leave the mount.

# FLAGS OF SYNC

*--delete*
	Remove what _src_ lacks, but never an image's /lost+found. Without this, an
	equal entry also keeps the ACLs, capabilities and xattrs that _src_ lacks.

*--exclude* _glob_
	Neither copy nor delete what matches, by the rules of *rsync*(1). A pattern
	matches the end of a path, or all of it from _src_ after a leading slash. A
	trailing slash matches only directories. \* stops at a slash, and \*\* does not.

*--include* _glob_
	Exempt what matches from the excludes that follow.

*--exclude-from* _file_, *--include-from* _file_
	The same, for each line that is not empty and does not start with # or ;.

*--quick*
	Take files of equal size and time to be equal.

*--force*
	Go on with a *--delete* that looks like a slip: _src_ is empty once its excludes
	apply, _dest_ holds a directory of its name, or only _dest_ ends in a slash.
	Like *--delete*, let a directory replace a symlink, and a file a directory that
	has entries; and let an existing directory gain permissions, lose its sticky or
	setgid bit, or change its owner.

*--keep-dirs*
	Leave the attributes of existing directories as they are.

*--copy-labels*
	Copy a host's SELinux labels even where _dest_ has labels. Otherwise a replaced
	entry keeps its own there, and a new one takes its directory's.

*--keep-dirlinks*
	Write through a symlink that leads to a directory inside _dest_.

*--owner* _uid_*:*_gid_
	Give every entry this owner, in numbers. Either half may be given alone.

*--strict*
	Refuse to skip anything, such as an owner that takes privilege or a time that
	the filesystem cannot hold, and refuse a filesystem that cannot survive a power
	cut.

*--unprivileged*
	Drop owners, set-id bits, devices and capabilities, even as root.

# FLAGS OF CP, MV, RM AND MKDIR

*-r*, *-R*, *--recursive*
	Have *cp* or *rm* take directories with all that they hold.

*-p*, *--preserve*; *-a*, *--archive*
	Have *cp* keep modes, ACLs, owners and times; recurse, and keep xattrs and hard
	links too.

*-P*, *--no-dereference*; *-H*, *--dereference-args*
	Have *cp* copy a _src_ that is a symlink as such; follow it, even with *-r*.

*--remove-destination*
	Have *cp* replace a symlink, FIFO or device by a file.

*-t*, *--target-directory* _dir_; *-T*, *--no-target-directory*
	Put every operand into _dir_; take _dest_ as the new name, even if it is a
	directory.

*--no-clobber*
	Have *cp* or *mv* leave what exists as it is.

*--force*
	Let *cp* open up an existing directory, as for *sync*. Its *-f* has no effect.

*-f*, *--force*; *-d*, *--dir*
	Have *rm* pass over what does not exist; remove empty directories.

*-p*, *--parents*
	Have *mkdir* make missing parents, and accept a directory that exists.

*--mode* _mode_, and *-m* for *mkdir*
	The octal mode of each file that *cp* writes, or directory that *mkdir* is given.

*cp* also takes *--owner*, *--keep-dirs*, *--keep-dirlinks*, *--copy-labels* and
*--strict*, and *mkdir* *--owner*. *cp -f* lets it open up an existing directory.

# FLAGS OF APPLY AND PATCH

*-C*, *--directory* _root_
	The directory to change, on the host or in an image.

*--any-source*
	Let a change set's from\_file be absolute, or leave its folder.

*-p*, *--strip* _n_
	Take _n_ leading directories off each name in a patch. The default is 1,
	or 0 for the diffs of *git diff --no-prefix* and *svn diff*.

*-R*, *--reverse*
	Undo the patches.

*--check*
	Only say whether the patches apply.

*-F*, *--fuzz* _n_
	Ignore up to _n_ lines of context at each end of a hunk that does not fit.

*--recount*
	Where a hunk's line counts are wrong, go by its lines.

# FLAGS OF RECOVER

*--force*
	Where other people's changes would stop it, restore what is left of the old
	tree, set aside what is in the way or has no place, and list what differs.

# FLAGS OF LS AND STAT

*-l*, *--long*
	List mode, links, owner, group, size, time and target.

*-R*, *--recursive*
	List everything below, one path a line.

*-0*, *--zero*
	End each line with NUL.

*-a*, *--all*
	No effect: hidden names are always listed.

*-L*, *--dereference*
	Have *stat* follow a symlink.

# FLAGS OF BOOT

*--root* _image_
	A SquashFS image, seen at / under an overlay in memory.

*--data* _image_
	An ext image, mounted at /data.

*--disk* _image_
	Another disk, which gets a free role by its magic number, or is ignored.

*--read-only*
	Attach every disk read-only.

*--accel* _name_
	*kvm*, *tcg* for emulation, or *auto*, the default.

*--memory* _mib_
	The guest's memory, from 64 to 2048 MiB. The default is 512.

*--kernel* _file_
	Another kernel than keel's own.

# FLAGS OF MOUNT

*--rw*
	Write to an ext image.

*--overlay*[=_size_]
	Add a writable layer in RAM, of _size_ bytes, K, M, G or T. The default is a
	quarter of RAM.

*--data* _image_
	Put an ext image, writable, at _dir_/data.

*--save-layer* _file_
	At unmount, write the overlay's changes as an OCI layer. _file_ must be absent
	or empty. If it cannot be written after a plain *umount*(8) or a signal, the
	changes go to a file that the log names.

*-f*, *--foreground*
	Stay until the unmount. SIGTERM unmounts cleanly.

*-o*, *--options* _list_
	Any of uid=_n_, gid=_n_, allow_other, ro, rw, suid, dev and noexec, with
	commas between. The default is nosuid,nodev.

# SHARED FLAGS

*--json*
	Print one object, with *ok* and *warnings*, and on failure *kind*, *error*
	and perhaps *path*. A string that is not UTF-8 has its exact bytes in a second
	field, whose name ends in *\_base64*.

*-n*, *--dry-run*
	Say what would change, and write nothing to the tree. Without write access,
	list the changes and then fail as the real run would.

*-q*, *--quiet*; *-v*, *--verbose*
	Show no progress or summary; list each change.

*-j*, *--jobs* _n_
	The most threads and servers. The default is one per core, up to eight.

*--lock-timeout* _seconds_
	How long to wait for another *keel*. The default is for ever.

*--allow-untested-fs*
	Work on a network or FUSE mount, where the guarantee is unknown.

*--literal*
	Take every location as a host path.

*--audit* _file_
	Append a line of JSON for each request to an image.

*--no-sandbox*
	Parse images without the jail.

*-h*, *--help*; *--version*
	Print that, and exit.

# LIMITS

*--max-entries* _n_
	Entries in a tree, or in one directory of a mount. The default is 10,000,000.

*--max-depth* _n_
	Levels in a tree. The default is 2,048.

*--max-input* _size_
	Bytes in a change set or patch, or with K, M, G or T. The default is 1G.

*--no-space-check*
	Start although the data outweighs the free space in _dest_.

*--server-timeout* _seconds_
	Time without progress from a server. The default is 30; 0 waits for ever.

# EXIT STATUS

*0*
	Done: the new tree is in place and durable. There may be warnings.

*1*
	Refused, failed, or interrupted by SIGINT, SIGTERM or SIGHUP before the commit
	point. The tree is unchanged.

*2*
	Bad usage, malformed input, or a damaged or unknown image. The tree is unchanged.

*3*
	The outcome is unknown, rollback failed, or recovery cannot decide. See
	*keel inspect*.

# FILES

_root_/.keel
	A transaction's journal and staged files. It exists only while one is open or
	pending. Do not delete it: run *keel recover*.

_root_/.keel-saved-_id_
	What *recover --force* has set aside. Take what you need, and delete it.

# EXAMPLES

Update a tree from an image, keeping its logs:

	keel sync --delete --exclude /var/log rootfs.squashfs /srv/app

Read a file from the second partition of a disk image:

	keel cat disk.img@p2:/etc/os-release

Put a file into it, with no root and no mount:

	keel cp --mode 600 --owner 0:0 key disk.img@p2:/etc/ssh/

# SEE ALSO

*libkeel*(3), *mksquashfs*(1), *rsync*(1), and docs/cli.md in the source, which
has every JSON field.
