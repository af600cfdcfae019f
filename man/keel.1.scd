KEEL(1)

; `make docs` writes the generated blocks from the tables in src/cli. Edit those.

# NAME

keel - change a tree of files whole or not at all, and read archives and disk images in a jail

# SYNOPSIS

; BEGIN GENERATED: command-list
*keel sync* [_flag_...] _src_ _dest_++
*keel apply* [*-C* _root_] [_flag_...] _file_++
*keel patch* [*-R*] [*-C* _root_] [*-p* _n_] [*-F* _n_] [_flag_...] [_file_...]++
*keel cp* [*-rpaPHTf*] [*-t* _dir_] [_flag_...] _src_... _dest_++
*keel mv* [*-Tf*] [*-t* _dir_] [_flag_...] _src_... _dest_++
*keel rm* [*-rdf*] _location_...++
*keel mkdir* [*-p*] [*-m* _mode_] [_flag_...] _location_...++
*keel ln* [*-sfnrLPT*] [*-t* _dir_] _target_... _dest_++
*keel chmod* [*-Rhcf*] [_flag_...] _mode_ _location_...++
*keel chown* [*-RhHcf*] [_flag_...] _owner_ _location_...++
*keel touch* [*-chmaf*] [*-d* _date_] [*-t* _stamp_] [*-r* _location_] _location_...++
*keel recover* [_flag_...] [_root_]++
*keel inspect* [_root_]++
*keel ls* [*-lRa0*] [_location_...]++
*keel cat* _location_...++
*keel stat* [*-L*] _location_...++
*keel info* [_flag_...] _image_++
*keel export* [*-o* _file_] [_flag_...] _src_++
*keel convert* [_flag_...] _src_ _dest_++
*keel create* [*-f*] [_flag_...] _image_++
*keel resize* _image_ [_size_*|+*_size_]++
*keel mount* [*-f*] [*-o* _list_] [_flag_...] _image_... _dir_++
*keel umount* [_flag_...] _dir_++
*keel boot* [_flag_...] *--root* _image_

; END GENERATED

# DESCRIPTION

After a kill or a power cut, and then one recovery, a tree that *keel* was
changing is exactly the old one or exactly the new one. Until then, and during a
commit, other processes can see a mix of the two.

An image is a disk image, a tar, cpio or zip archive, or a container image. It is
parsed only by the helper *keel-server* or *keel-archive*, in a jail from which
it can open, execute and signal nothing. That needs neither root nor namespaces.

# LOCATIONS

_path_
	A path on the host. To *ls*, *info*, *export*, *recover*, *inspect* and the
	source of *sync*, a regular file or block device is an image's root. A new path
	with a colon before any slash is refused: write ./_a_:_b_.

_image_*:/*_path_
	A path inside an image. Symlinks resolve inside that image. Only ext2, ext3,
	ext4 and FAT can be written, which takes no privilege. A directory that is an
	OCI layout is an image only in this form. A _path_ that does not exist and has
	*\**, *?* or *[* is a glob, as in *bash*(1); a destination needs one of the
	first two, and may have only one match.

_image_*@pN:/*_path_, _image_*@label=*_name_*:/*_path_, _image_*@*_offset_*:/*_path_
	The same, in partition N, in the volume with that label or GPT name, or in the
	filesystem at byte _offset_, which may start with 0x. An image with one
	readable filesystem, or one beside FAT, needs none of them.

_image_*@*_tag_*:/*_path_
	The same, in the container image with that tag.

*-*, *-:/*_path_
	An image on standard input, which can only be read, and only once. Any other
	pipe can be an _image_ too. ./- is the file of that name.

# FORMATS

A format is found by the contents. *--format* takes *squashfs*, *ext*, *erofs*,
*fat*, *tar*, *cpio*, *zip*, and *oci* or *docker*, which both mean any container
image. For a disk it takes *raw*, *qcow2* or *simg*, which a filesystem may follow,
as in *raw,ext*. A disk, tar or cpio archive may be compressed with gzip, xz, zstd,
bzip2 or lz4.

# COMMANDS

Flags may come anywhere between the command and *--*. Each command's own are
listed with it, and the others under *SHARED FLAGS*.

*cp*, *mv*, *rm* and *mkdir* work as in coreutils, on any location. But each is
one transaction, on one filesystem: if one operand fails, none is changed. *-n*
is a dry run. In an image a new entry belongs to root, and *rm* needs no free
block or inode.

*ls*, *cat* and *stat* read any location, and stop at the first that fails.

; BEGIN GENERATED: other-commands
## sync

*keel sync* [_flag_...] _src_ _dest_

Make the directory _dest_ hold the contents of _src_, with or without a trailing
slash, in one transaction. Kinds, modes, modification times, symlinks, hard
links, holes and xattrs are kept, and owners and devices where the caller may.
Contents are compared, and a file that is equal keeps its inode. No symlink
below either root is followed. A missing _dest_ is created with the owner (or
*--owner*) and xattrs of _src_, and its mode less the umask.

*--delete*
	Remove what _src_ lacks. An image's */lost+found* stays, with what it holds.
	Without this, an equal entry also keeps the ACLs, capabilities and xattrs that
	_src_ lacks.

*--exclude* _glob_
	Neither copy nor delete what matches, or anything below it. May be repeated. As
	in *rsync*(1), a pattern matches the end of a path, or all of it from _src_
	after a leading slash. A trailing slash matches only directories. *\** stops at
	a slash, and *\*\** does not.

*--include* _glob_
	Exempt what matches from the excludes that follow.

*--exclude-from* _file_
	An *--exclude* for each line of _file_ that is not empty and does not start with
	*#* or *;*. A _file_ of *-* is standard input.

*--include-from* _file_
	The same for *--include*.

*--layer*
	Apply the archive _src_ as an OCI layer: *.wh.*_name_ removes _name_ from
	_dest_, and *.wh..wh..opq* all that the layer lacks in its directory. Nothing
	else is removed, so *--delete* is an error.

*--quick*
	Take files of equal size and time to be equal. Reproducible builds defeat this.

*--force*
	Go on with a *--delete* that looks like a mistake: _src_ is empty once its
	excludes apply, an archive holds one directory that _dest_ lacks, _dest_ holds a
	directory of _src_'s name, or only _dest_ ends in a slash. Like *--delete*, let
	a directory replace a symlink, and a file a directory that has entries; and let
	an existing directory gain permissions, lose its sticky or setgid bit, or change
	its owner.

*--keep-dirs*
	Give existing directories none of _src_'s attributes, nor *--owner*.

*--copy-labels*
	Copy a host's SELinux labels even where _dest_ has its own. Otherwise a replaced
	entry keeps its label there, and a new one takes its directory's.

*--keep-dirlinks*
	Write through a symlink in _dest_ that leads to a directory inside it, such as
	*lib -> usr/lib*.

*--owner* _owner_
	Give every entry this owner.

*--strict*
	Refuse to skip anything, such as an owner that takes privilege or a time that
	the filesystem cannot hold, and refuse a filesystem that cannot survive a power
	cut.

*--unprivileged*
	Drop owners, set-id bits, devices and capabilities, even as root.

*--no-space-check*
	Start although the data is larger than the free space in _dest_, as on a
	filesystem that compresses.

## apply

*keel apply* [*-C* _root_] [_flag_...] _file_

Check the preconditions of a JSON change set (docs/change-sets.md) and run its
operations, in one transaction. A _file_ of *-* is standard input. *-n* and *-v*
list the operations.

*-C*, *--directory* _root_
	The directory to change, on the host or in an image. The default is the working
	directory.

*--any-source*
	Let a change set's *from\_file* be absolute, or leave the directory that the
	change set is in.

*--max-input* _size_
	The limit on a change set or patches, in bytes or with *K*, *M*, *G* or *T*. The
	default is 1G.

## patch

*keel patch* [*-R*] [*-C* _root_] [*-p* _n_] [*-F* _n_] [_flag_...] [_file_...]

Apply unified or git diffs (docs/patches.md) from each _file_, or from standard
input, in one transaction. *-n* and *-v* list the files.

*-C*, *--directory* _root_
	The directory to change, on the host or in an image. The default is the working
	directory.

*-p*, *--strip* _n_
	Take _n_ leading directories off each name. The default is 1, or 0 for the diffs
	of *git diff --no-prefix* and *svn diff*.

*-R*, *--reverse*
	Undo the patches.

*--check*
	Only say whether the patches apply: *-n* without the list.

*-F*, *--fuzz* _n_
	Ignore up to _n_ lines of context at each end of a hunk that does not fit. The
	default is 0.

*--recount*
	Where a hunk's line counts are wrong, go by its lines.

*--max-input* _size_
	The limit on a change set or patches, in bytes or with *K*, *M*, *G* or *T*. The
	default is 1G.

## cp

*keel cp* [*-rpaPHTf*] [*-t* _dir_] [_flag_...] _src_... _dest_

Copy each _src_ to _dest_, or into it if it is a directory, in one transaction.
A _src_ of *-* is standard input.

*-r*, *-R*, *--recursive*
	Copy directories with all that they hold, FIFOs and devices, and symlinks as
	such.

*-p*, *--preserve*
	Keep modes, ACLs, owners and modification times. Otherwise a new entry has the
	source's mode less the umask, and a replaced file keeps its own mode and owner.

*-a*, *--archive*
	As *-rp*, and keep xattrs and hard links, those between operands too.

*-P*, *--no-dereference*
	Copy a _src_ that is a symlink as such, whether or not it leads anywhere.

*-H*, *--dereference-args*
	Follow a _src_ that is a symlink, even with *-r*.

*--append*
	Add _src_, which must be a file or *-*, to the end of the file that it would
	replace. A missing one is created.

*--mode* _mode_
	Give every regular file this octal mode.

*--owner* _owner_
	Give every entry this owner.

*-t*, *--target-directory* _dir_
	Every operand is a _src_, and goes into _dir_.

*-T*, *--no-target-directory*
	_dest_ is the new name, even if it is a directory.

*--no-clobber*
	Leave what exists as it is.

*-f*, *--force*
	With *--force*, let *-p*, *-a* or *--owner* widen an existing directory's
	permissions or change its owner, as for *sync*. *-f* has no effect: keel never
	asks.

*--keep-dirs*
	Give existing directories none of _src_'s attributes, nor *--owner*.

*--copy-labels*
	Copy a host's SELinux labels even where _dest_ has its own. Otherwise a replaced
	entry keeps its label there, and a new one takes its directory's.

*--remove-destination*
	Let a file replace a symlink, FIFO or device, and not write through or refuse
	it.

*--keep-dirlinks*
	Write through a symlink in _dest_ that leads to a directory inside it, such as
	*lib -> usr/lib*.

*--strict*
	Refuse to skip anything, such as an owner that takes privilege or a time that
	the filesystem cannot hold, and refuse a filesystem that cannot survive a power
	cut.

*--no-space-check*
	Start although the data is larger than the free space in _dest_, as on a
	filesystem that compresses.

## mv

*keel mv* [*-Tf*] [*-t* _dir_] [_flag_...] _src_... _dest_

Move each _src_ to _dest_, or into it if it is a directory, within one
filesystem and in one transaction.

*-t*, *--target-directory* _dir_
	Every operand is a _src_, and goes into _dir_.

*-T*, *--no-target-directory*
	_dest_ is the new name, even if it is a directory.

*--no-clobber*
	Leave what exists as it is.

*-f*, *--force*
	No effect: keel never asks.

## rm

*keel rm* [*-rdf*] _location_...

Remove each _location_, in one transaction.

*-r*, *-R*, *--recursive*
	Remove directories with all that they hold.

*-d*, *--dir*
	Remove empty directories.

*-f*, *--force*
	Pass over what does not exist.

## mkdir

*keel mkdir* [*-p*] [*-m* _mode_] [_flag_...] _location_...

Make each _location_ a new directory, in one transaction.

*-p*, *--parents*
	Make missing parents, and accept a directory that exists.

*-m*, *--mode* _mode_
	Give each _location_ this octal mode.

*--owner* _owner_
	Give every new directory this owner.

## ln

*keel ln* [*-sfnrLPT*] [*-t* _dir_] _target_... _dest_

Make _dest_ a link to _target_ or, if it is a directory, make a link in it to
each, in one transaction. After a single _target_, _dest_ defaults to *.*.

*-s*, *--symbolic*
	Make symlinks. A _target_ is then text that is stored as it is, and no location
	or glob.

*-f*, *--force*
	Replace what has the name, unless a directory.

*-n*, *--no-dereference*
	Take a _dest_ that is a symlink for the new name, even if it leads to a
	directory. A dry run is *--dry-run*.

*-r*, *--relative*
	With *-s*, store the path from the link's directory to _target_. In an image,
	_target_ is a path from its root.

*-L*, *--logical*
	Hard-link what a symlink leads to.

*-P*, *--physical*
	Hard-link a symlink itself, the default.

*-t*, *--target-directory* _dir_
	Every operand is a _target_, and goes into _dir_.

*-T*, *--no-target-directory*
	_dest_ is the new name, even if it is a directory.

## chmod

*keel chmod* [*-Rhcf*] [_flag_...] _mode_ _location_...

Change the mode of each _location_, in one transaction. _mode_ is octal or
symbolic, as for *chmod*(1).

*-R*, *--recursive*
	Change all that a directory holds, too. No symlink below it is followed.

*-h*, *--no-dereference*
	Pass over a _location_ that is a symlink.

*--reference* _location_
	Take the mode from this, not from _mode_.

*-c*, *--changes*
	List each change, as -v does.

*-f*, *--silent*
	No effect. A failure is still reported, since it stops every change.

## chown

*keel chown* [*-RhHcf*] [_flag_...] _owner_ _location_...

Give each _location_ this _owner_, in one transaction.

*-R*, *--recursive*
	Change all that a directory holds, too. No symlink below it is followed.

*-h*, *-P*, *--no-dereference*
	Change a _location_ that is a symlink, and not its target. *-R* implies this.

*-H*, *--dereference*
	Follow a _location_ that is a symlink, even with *-R*.

*--reference* _location_
	Take the owner from this, not from _owner_.

*-c*, *--changes*
	List each change, as -v does.

*-f*, *--silent*
	No effect. A failure is still reported, since it stops every change.

## touch

*keel touch* [*-chmaf*] [*-d* _date_] [*-t* _stamp_] [*-r* _location_] _location_...

Set the modification time of each _location_, or make it an empty file, in one
transaction.

*-c*, *--no-create*
	Pass over what does not exist.

*-d*, *--date* _date_
	Use this time: *@*_seconds_, ISO 8601 as in *2024-05-01* or
	*2024-05-01T12:30:00.5+02:00*, what *date -R* or *date -u* prints, *now*,
	*yesterday*, or the like of *2 hours ago* and *+1 week*.

*-t*, *--stamp* _stamp_
	Use this time, written as *[[CC]YY]MMDDhhmm[.ss]*.

*-r*, *--reference* _location_
	Use the time of this entry.

*-h*, *--no-dereference*
	Change a symlink itself; create nothing.

*-m*, *--mtime*
	Set only the modification time, as always.

*-a*, *--atime*
	No effect with *-m*, and an error without: keel sets no access times.

*-f*, *--force*
	No effect.

## recover

*keel recover* [_flag_...] [_root_]

Settle whatever a crash interrupted, leaving exactly the old or the new tree.
Every command that writes does this first. It is safe to interrupt, to repeat,
and to run at every boot. _root_ is the destination of an interrupted *sync* or
the root of another command, and defaults to the working directory. Any path
inside an image stands for the whole image. A disk that has several volumes
needs no *@pN*.

*--force*
	Where other people's changes would stop it with exit 3, restore what is left of
	the old tree (docs/transactions.md), set aside what is in the way or has no
	place, and list what differs.

## inspect

*keel inspect* [_root_]

Say what is pending at _root_, what recovery would do, what a commit on this
filesystem survives, and whether that is assumed and not seen, as in a
container. It changes nothing, and exits with 0 whatever it finds.

## ls

*keel ls* [*-lRa0*] [_location_...]

Print the names in a directory or an image, in byte order, hidden ones included.
With several locations, each name is a full location. As in *ls*(1), a
_location_ that is a symlink is followed, unless *-l* is on and no slash ends
it. A symlink to an image always stands for that image.

*-l*, *--long*
	Show the mode, links, numeric owner and group, size, local time and target.

*-R*, *--recursive*
	List everything below, one relative path a line. Go on past a directory that is
	forbidden or encrypted, and fail at the end, naming the first.

*-a*, *--all*
	No effect: hidden names are always listed.

*-0*, *--zero*
	End each line with NUL.

## cat

*keel cat* _location_...

Write each _location_ to standard output. Symlinks are followed, and only
regular files are read. Into a file, a progress bar is shown.

## stat

*keel stat* [*-L*] _location_...

Show the type, size, mode, owner, links, inode, times and xattrs of each
_location_.

*-L*, *--dereference*
	Follow a symlink.

## info

*keel info* [_flag_...] _image_

Show the disk's format, its container, and each partition with its label, UUID
and GPT name. Then show the format, features and sizes of the filesystem if
there is only one or an *@* selects it, and last what the jail had in force. For
an archive, show its compression, entries and data, and for container images
their tags, platforms and layers.

*--scan*
	Search (docs/images.md) every byte of _image_ for the start of a filesystem, and
	list the offset, size, type and label of each.

## export

*keel export* [*-o* _file_] [_flag_...] _src_

Write a tree as an archive, to standard output or to a file, whose name chooses
the format and compression. This needs no privilege, so it is the way to get
owners and devices out of an image as an ordinary user.

*-o*, *--output* _file_
	Write to _file_, which appears only once it is complete, and may not be the
	image that is read. Its suffix chooses the type.

*--type* _type_
	Write this type, whatever the name: *tar*, *cpio* or *zip*, the first two also
	with *.gz*, *.bz2*, *.xz*, *.zst* or *.lz4*. Standard output gets *tar* by
	default.

*--owner* _uid_*:*_gid_
	Give every entry this owner, in numbers. _uid_ and *:*_gid_ set one half.

*--exclude* _glob_
	Leave out what matches, and anything below it, as for *sync*. May be repeated.

*--include* _glob_
	Exempt what matches from the excludes that follow.

*--exclude-from* _file_
	An *--exclude* for each line of _file_, as for *sync*.

*--include-from* _file_
	The same for *--include*.

## convert

*keel convert* [_flag_...] _src_ _dest_

Write the disk in _src_ as the sparse raw file _dest_, which appears whole or
not at all. _src_ is a qcow2 or Android sparse image, a compressed disk, a zip
of one file, a raw file or device, or *-*. With *@pN* or *@label=*_name_, only
that partition is written. A dry run reads and checks all of _src_.

*--type* _type_
	Write this type, whatever _dest_ is called. There is only *raw*. Without it, a
	name such as *disk.qcow2* or *disk.img.xz* is refused.

## create

*keel create* [*-f*] [_flag_...] _image_

Make (docs/create.md) the sparse raw file _image_, which appears whole or not at
all: one volume, or with *--table* a disk of several. Each is empty, or holds
the contents of a source. It needs no root, but *mke2fs* for ext and *mkfs.fat*
for FAT. A dry run prints the volumes with their sizes.

*--from* _src_
	Fill the volume as *sync* would from _src_: a directory, an archive, a container
	image, another image, a path in one of those, or *-*.

*--type* _type_
	Ext4 (the default), ext3, ext2 or fat.

*--size* _size_
	The size of the file, in bytes or with *K*, *M*, *G* or *T*. The default,
	*auto*, is just enough (docs/create.md). With *--table*, the last *auto*
	partition takes what the others leave.

*--free* _size_
	Leave this much free in the volume, or in each *auto* partition.

*--label* _text_
	The volume's label (docs/create.md).

*--uuid* _uuid_
	The volume's _uuid_, which for FAT is like *1A2B-3C4D*. With *--table*, the
	disk's id: eight hex digits for an MBR, and a _uuid_ for a GPT.

*--owner* _owner_
	Give every entry this owner.

*--table mbr|gpt*
	Make a disk with a partition table.

*--part* _type_*:*_size_[*:*_src_]
	Add a partition (docs/create.md). _type_ may also be *efi*, and _size_ *auto*.
	After _type_, each behind a comma, may come *label=*_text_, *uuid=*_uuid_,
	*free=*_size_, *boot*, *type=ID*, and in a GPT *name=*_text_ and
	*partuuid=*_uuid_.

*--exclude* _glob_
	Leave out what matches, in every source.

*--include* _glob_
	Exempt what matches from the excludes that follow.

*--exclude-from* _file_
	An *--exclude* for each line of _file_.

*--include-from* _file_
	The same for *--include*.

*--strict*
	Refuse to skip anything, such as a time that the volume cannot hold.

*--no-space-check*
	Start although the data is larger than the free space on the host's disk, as it
	may be if much of it is zeros.

*-f*, *--force*
	Replace an existing _image_, which may be the source.

## resize

*keel resize* _image_ [_size_*|+*_size_]

Grow the ext volume in _image_, or in _image_*@pN*, to _size_ or by +_size_, in
bytes or with *K*, *M*, *G* or *T*. Its partition and the raw or qcow2 file grow
as far as that needs. With no size, it fills the room that is there. It is safe
against a crash (docs/resize.md). To shrink a volume, use *keel create --from*.

## mount

*keel mount* [*-f*] [*-o* _list_] [_flag_...] _image_... _dir_

Mount the images at _dir_ through FUSE, the last on top, and return when the
mount is ready. It is read-only unless a flag says otherwise. _dir_ may be
*/dev/fd/*_n_, a descriptor (docs/mount.md) of */dev/fuse* that the caller has
mounted.

*--rw*
	Write to an ext image.

*--overlay*[*=*_size_]
	Add a writable layer in RAM, of _size_ bytes, *K*, *M*, *G* or *T*. The default
	is a quarter of RAM.

*--data* _image_
	Put an ext image, writable, at _dir_*/data*.

*--save-layer* _file_
	At unmount, write the overlay's changes as an OCI layer. _file_ must be absent
	or empty, or be the last _image_, whose changes it then keeps. If it cannot be
	written after a plain *umount*(8) or a signal, the changes go to a file that the
	log names.

*-f*, *--foreground*
	Stay until the unmount, and print warnings. SIGTERM unmounts cleanly.

*-o*, *--options* _list_
	Mount options (docs/mount.md), with commas between: any of *uid=*_n_, *gid=*_n_,
	*allow\_other*, *ro*, *rw*, *suid*, *dev* and *noexec*. The default is
	*nosuid,nodev*. May be repeated.

## umount

*keel umount* [_flag_...] _dir_

Unmount, and return when the images are flushed and unlocked; fail if they could
not be. If a layer cannot be saved, fail and leave the mount.

*--lock-timeout* _seconds_
	How long to wait for the images to be unlocked. The default is for ever.

## boot

*keel boot* [_flag_...] *--root* _image_

Start the microkernel (docs/microkernel.md) in *qemu-system-x86\_64*, with its
shell on standard input and output. Lines that are piped in all run, and the
exit code is 1 if any failed or the root or data image could not be mounted;
what the others wrote stays. Ctrl-C unmounts and powers off. The images are
locked for as long as QEMU runs.

*--root* _image_
	A volume of any filesystem, such as *root.erofs* or *disk.img@p2*, seen at */*
	under an overlay in memory. It is never written.

*--data* _image_
	An ext or FAT volume, mounted at */data*. It may be in the same file as the
	root.

*--disk* _image_
	Another disk. The kernel gives it a role that is still free by its magic number,
	or ignores it.

*--read-only*
	Attach every disk read-only. With *-n* the guest can write, but to a copy that
	is thrown away.

*--accel* _name_
	*kvm*, or *tcg* for emulation. The default, *auto*, emulates unless the kernel
	starts under KVM on VT-x or AMD-V.

*--memory* _mib_
	The guest's memory, from 64 to 2048 MiB. The default is 512.

*--kernel* _file_
	Another kernel than the *keel-kernel* beside *keel-server*.

*--server-timeout* _seconds_
	Restart a server in the guest that makes no progress for this long. The default
	is 30; *0* waits for ever.

*--format* _name_
	Read each image as this format, or not at all. With *raw*, nothing that a guest
	has written is taken for a header.

*--no-sandbox*
	Parse disk formats and partition tables without the jail (docs/security.md),
	where it cannot be built.

; END GENERATED

# SHARED FLAGS

Every command takes these, except where a flag lists its commands.

; BEGIN GENERATED: shared-flags
*-n*, *--dry-run*
	Say what would change, and write nothing to the tree. Without write access, list
	the changes and then fail as the real run would. To *ln*, *-n* is
	*--no-dereference*. Commands: all but *inspect*, *ls*, *cat*, *stat*, *info*,
	*mount* and *umount*.

*--allow-untested-fs*
	Work on a network or FUSE mount, where the guarantee is unknown. Commands: all
	but *ls*, *cat*, *stat*, *info*, *export*, *convert*, *create*, *resize*,
	*mount*, *umount* and *boot*.

*--lock-timeout* _seconds_
	How long to wait for another keel. *0* does not wait; the default is for ever.

*--literal*
	Take every location as a host path, and *-* as a file. Commands: all but
	*umount* and *boot*.

*--no-glob*
	Take no path in an image for a glob. For a script that passes on names which it
	does not control. Commands: all but *umount* and *boot*.

*--format* _name_
	Read each image or archive as this format, or not at all. For *sync* and *cp*,
	that is each source, or the destination if it is the only image. Commands: all
	but *umount*.

*--dest-format* _name_
	Open the destination as this format, or not at all. For *mount*, that is the
	volume of *--data*. Commands: *sync*, *cp*, *create* and *mount*.

*--grow*
	If the change does not fit in an image, grow it (docs/resize.md) as far as that
	needs. Commands: *sync*, *apply*, *patch*, *cp*, *mv*, *rm*, *mkdir*, *ln*,
	*chmod*, *chown* and *touch*.

*--no-erase*
	For speed, leave the data of removed files in an image's free space. Commands:
	all but *inspect*, *ls*, *cat*, *stat*, *info*, *export*, *convert*, *umount*
	and *boot*.

*--sha256* _hex_
	Exit with 2, and change nothing, unless the file or pipe that is read has this
	digest. Commands: *sync*, *apply*, *patch*, *cp*, *ls*, *cat*, *stat*, *info*,
	*export*, *convert*, *create* and *mount*.

*--strip-components* _n_
	Take _n_ leading components off each name in an archive, and leave out an entry
	that has no more, as *tar*(1) does. Commands: *sync*, *cp*, *ls*, *cat*, *stat*,
	*info*, *export*, *create* and *mount*.

*--platform* _os_*/*_arch_
	Read the container image for this platform, such as *linux/arm64* or
	*linux/arm/v7*. The default is the host's. Commands: *sync*, *cp*, *ls*, *cat*,
	*stat*, *info*, *export*, *create* and *mount*.

*-j*, *--jobs* _n_
	The most threads and servers, apart from threads that wait for a flush. The
	default is one per core, up to eight. There is at most one for every 32
	descriptors of *ulimit -n*. Commands: all but *umount* and *boot*.

*--audit* _file_
	Append a line of JSON to _file_ for each request to an image. Commands: all but
	*umount* and *boot*.

*--no-sandbox*
	Parse images without the jail (docs/security.md), where it cannot be built.
	Commands: all but *umount*.

*--server-timeout* _seconds_
	Give up on a server that makes no progress for this long. The default is 30; *0*
	waits for ever. Commands: all but *umount*.

*--max-entries* _n_
	The limit on entries in a tree, or in one directory of a mount. The default is
	10,000,000. Commands: all but *recover*, *inspect*, *convert*, *resize*,
	*umount* and *boot*.

*--max-depth* _n_
	The limit on levels in a tree. The default is 2,048. Commands: all but
	*recover*, *inspect*, *convert*, *resize*, *umount* and *boot*.

*--max-spool* _size_
	The limit on an archive's data in a temporary file, in bytes or with *K*, *M*,
	*G* or *T*. The default is 16G. Commands: *sync*, *cp*, *ls*, *cat*, *stat*,
	*info*, *export*, *convert*, *create* and *mount*.

*--json*
	Print one JSON object, with *ok* and *warnings*, and on failure *kind*, *error*
	and perhaps *path*. A string that is not UTF-8 has its exact bytes in a second
	field, whose name ends in *\_base64*.

*-q*, *--quiet*
	Print no progress bar, summary or list of changes. Warnings and errors remain.

*-v*, *--verbose*
	List each change; *sync* also sums up.

*-h*, *--help*
	Print the command's usage and flags, and exit. To *chmod*, *chown* and *touch*,
	*-h* with other arguments is *--no-dereference*.

*--version*
	Print the version, and exit.

; END GENERATED

# EXIT STATUS

*0*
	Done: the new tree is in place and durable. There may be warnings.

*1*
	Refused, failed, or interrupted by SIGINT, SIGTERM or SIGHUP before the commit
	point. The tree is unchanged.

*2*
	Bad usage, malformed input, a damaged or unknown image, or a digest that does
	not match. The tree is unchanged.

*3*
	The outcome is unknown, rollback failed, or recovery cannot decide. See
	*keel inspect*.

# ENVIRONMENT

*SOURCE_DATE_EPOCH*
	Seconds since 1970. If it is set, a command that writes an image gives the
	same bytes for the same input. Later times are clamped to it, and local time
	is UTC.

*TMPDIR*
	Where to keep the data of a stream that is needed again, in a file with no
	name. The default is /var/tmp. See *--max-spool*.

# FILES

_root_/.keel
	A transaction's journal and staged files. It exists only while one is open or
	pending. Do not delete it: run *keel recover*.

_root_/.keel-saved-_id_
	What *recover --force* has set aside. Take what you need, and delete it.

# EXAMPLES

Install a release, unless the download is damaged or cut short:

	curl -fsS $url | keel sync --delete --strip-components 1 --sha256 $sum - /srv/app

Update a tree from an image, keeping its logs:

	keel sync --delete --exclude /var/log rootfs.squashfs /srv/app

Read a file from the second partition of a disk image:

	keel cat disk.img@p2:/etc/os-release

Put a file into it, with no root and no mount:

	keel cp --mode 600 --owner 0:0 key disk.img@p2:/etc/ssh/

# SEE ALSO

*libkeel*(3), *mksquashfs*(1), *rsync*(1)

The pages under docs/ are in keel's source. Of those, docs/cli.md has the rules
for patterns, all limits and every JSON field.
