"""Makes the job the kernel's first choice to kill, ahead of the relay, which should live to say so."""

from __future__ import annotations

import os
from contextlib import suppress
from struct import pack

from . import IN_WORKSPACE_PROFILE
from .confine import call

_LANDLOCK_CREATE, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT = 444, 445, 446
_SCORE_FD = 254  # as in executor/guest/jail/spec.h
# A read-only mount does not keep a job from writing to a named pipe, which an image may have.
_WORKSPACE_WRITABLE = ("dev", "home", "run", "tmp")
_LANDLOCK_PATH_RULE = 1
_LANDLOCK_WRITE_AND_REFER = 1 << 1 | 1 << 13


def raise_to_most() -> None:
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:  # gVisor may have none
        score.write("1000")


def keep_open() -> None:
    """For a workspace's supervisor, which keeps itself below its children."""
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        os.dup2(score.fileno(), _SCORE_FD, inheritable=False)


def lock() -> None:
    """Any process may lower its score again, unless it can write nothing in /proc. Needs Landlock."""
    handled = pack("=Q", _LANDLOCK_WRITE_AND_REFER)
    ruleset = call("syscall", _LANDLOCK_CREATE, handled, len(handled), 0)
    for entry in os.scandir("/"):
        is_writable = entry.name in _WORKSPACE_WRITABLE if IN_WORKSPACE_PROFILE else entry.name != "proc"
        if is_writable and entry.is_dir(follow_symlinks=False):
            fd = os.open(entry.path, os.O_PATH)
            rule = pack("=Qi", _LANDLOCK_WRITE_AND_REFER, fd)
            call("syscall", _LANDLOCK_ADD_RULE, ruleset, _LANDLOCK_PATH_RULE, rule, 0)
            os.close(fd)
    call("syscall", _LANDLOCK_RESTRICT, ruleset, 0)
    os.close(ruleset)
