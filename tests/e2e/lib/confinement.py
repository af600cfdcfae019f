"""Run keel as a container would: without /proc, /sys or /dev/fuse, and under a seccomp filter."""

import ctypes
import errno
import os
import stat
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import pytest

from harness import Argument, Keel

LIBC = ctypes.CDLL(None, use_errno=True)
SECCOMP = ctypes.CDLL("libseccomp.so.2")
SECCOMP.seccomp_init.restype = ctypes.c_void_p
CLONE_NEWNS, MS_REC_PRIVATE = 0x20000, 0x44000
ACT_ALLOW, ACT_ERRNO = 0x7FFF0000, 0x50000

# Too new for libseccomp to know by name. Such calls have one order on all machines.
AFTER_OPENAT2 = {"fchmodat2": 15, "listxattrat": 28, "file_getattr": 31, "file_setattr": 32}
NEWER_CALLS = ("openat2", "statx", "name_to_handle_at", "faccessat2", "unshare", *AFTER_OPENAT2)


def number_of(call: str) -> int:
    if call in AFTER_OPENAT2:
        return number_of("openat2") + AFTER_OPENAT2[call]
    return int(SECCOMP.seccomp_syscall_resolve_name(call.encode()))


def block(calls: Sequence[str], answer: int) -> None:
    rules = ctypes.c_void_p(SECCOMP.seccomp_init(ACT_ALLOW))
    for call in calls:
        assert SECCOMP.seccomp_rule_add(rules, ACT_ERRNO | answer, number_of(call), 0) == 0
    assert SECCOMP.seccomp_load(rules) == 0
    for call in calls:
        assert LIBC.syscall(number_of(call), -1, 0, 0, 0, 0) < 0 and ctypes.get_errno() == answer


@cache
def can_hide_the_kernel() -> bool:
    return not subprocess.run(["unshare", "--mount", "true"], check=False).returncode


def hide_the_kernel() -> None:
    """In a mount namespace of this process's own, leave only /dev/null."""
    null = os.stat("/dev/null").st_rdev
    assert LIBC.unshare(CLONE_NEWNS) == 0
    assert LIBC.mount(None, b"/", None, MS_REC_PRIVATE, None) == 0
    for point in (b"/proc", b"/sys", b"/dev"):
        assert LIBC.mount(b"tmpfs", point, b"tmpfs", 0, b"mode=755") == 0
    os.mknod("/dev/null", stat.S_IFCHR, null)
    os.chmod("/dev/null", 0o666)


@dataclass
class Confined(Keel):
    """The command, with `calls` failing as `answer`. Only root can make it `bare`."""

    calls: Sequence[str] = NEWER_CALLS
    answer: int = errno.EPERM
    bare: bool = True

    def enter(self) -> None:
        if self.bare:
            hide_the_kernel()
        if self.uid is not None:
            os.setgroups([])
            os.setgid(self.uid)
            os.setuid(self.uid)
        block(self.calls, self.answer)

    def start(self, *args: Argument, under: Sequence[Argument] = (),
              **options: Any) -> "subprocess.Popen[bytes]":
        return Keel(self.program, self.cwd).start(*args, under=under, preexec_fn=self.enter,
                                                  **options)


def confined(keel: Keel, **how: Any) -> Confined:
    if how.get("bare", True) and not can_hide_the_kernel():
        pytest.skip("optional: needs a mount namespace")
    return Confined(keel.program, keel.cwd, keel.uid, **how)
