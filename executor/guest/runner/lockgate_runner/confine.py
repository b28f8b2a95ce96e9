"""What the relay adds to its runtime's isolation. executor/guest/jail/jail.c does the same natively."""

from __future__ import annotations

import ctypes
import os
import resource
import sys
from contextlib import suppress
from struct import pack

from . import IN_WORKSPACE_PROFILE

_OPEN_FILES = (4096, 16384) if IN_WORKSPACE_PROFILE else (1024, 4096)
_SHELL_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin")
_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 4, 22, 36, 38
_SECCOMP_MODE_FILTER = 2
_SECCOMP_SET_MODE_FILTER, _SECCOMP_NEW_LISTENER, _SECCOMP_WAIT_KILLABLE = 1, 8, 32
_INSTRUCTION_SIZE = 8
_LANDLOCK_CREATE, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT = 444, 445, 446  # on every architecture
_LANDLOCK_ASK_VERSION = _LANDLOCK_PATH_RULE = 1
_LANDLOCK_EXECUTE, _LANDLOCK_REFER = 1, 1 << 13
_LANDLOCK_SCOPES = 3  # abstract sockets and signals
_LANDLOCK_VERSION_WITH_REFER, _LANDLOCK_VERSION_WITH_SCOPES = 2, 6

libc = ctypes.CDLL(None, use_errno=True)


class _FilterProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def call(function: str, *arguments: object) -> int:
    words = [ctypes.c_ulong(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(libc, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function} {arguments[0]}: {os.strerror(ctypes.get_errno())}")
    return result


def require_a_sandbox() -> None:
    """Firejail runs a program unconfined when it believes that it is in a sandbox already."""
    with open("/proc/self/status") as status:
        capabilities = next(int(line.split()[1], 16) for line in status if line.startswith("CapPrm:"))
    if capabilities or (os.getpid() != 1 and os.environ.get("container") != "firejail"):  # noqa: SIM112
        raise SystemExit("the runtime left capabilities in place, or gave no pid namespace")
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def require_profile(workspace: bool) -> None:
    """An image brings its own environment and mounts, which must be those that the profile stands for."""
    if workspace != IN_WORKSPACE_PROFILE:
        raise SystemExit(
            "the profile is a workspace, and the image is not (run `lockgate image build --workspace`)"
            if workspace
            else "the image is for a workspace, and the profile is not one"
        )
    if workspace and not any(os.access(f"{folder}/bash", os.X_OK) for folder in _SHELL_FOLDERS):
        raise SystemExit(
            f"a workspace needs a shell, and the image has no bash in {', '.join(_SHELL_FOLDERS)}"
        )


def adopt_orphans() -> None:
    """Yama lets a process read the memory of its descendants alone. Under firejail, this is not pid 1."""
    if os.getpid() != 1:
        call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def set_traceable(traceable: bool) -> None:
    call("prctl", _PR_SET_DUMPABLE, traceable, 0, 0, 0)


def set_limits(processes: int) -> None:
    limits = {
        resource.RLIMIT_CORE: (1, 1),  # 0 would still be piped to the host's crash handler
        resource.RLIMIT_NOFILE: _OPEN_FILES,
        **({resource.RLIMIT_NPROC: (processes, processes)} if processes else {}),
    }
    for name, (soft, hard) in limits.items():
        ceiling = resource.getrlimit(name)[1]
        if ceiling != resource.RLIM_INFINITY:
            soft, hard = min(soft, ceiling), min(hard, ceiling)
        resource.setrlimit(name, (soft, hard))


def landlock_version() -> int:
    """0 if it is missing, or too old to let a file be moved between folders."""
    try:
        version = call("syscall", _LANDLOCK_CREATE, None, 0, _LANDLOCK_ASK_VERSION)
    except OSError:
        return 0
    return version if version >= _LANDLOCK_VERSION_WITH_REFER else 0


def restrict_programs(version: int) -> None:
    """Only Python, but in a workspace any. The mounts decide what can be read and written."""
    scopes = _LANDLOCK_SCOPES if version >= _LANDLOCK_VERSION_WITH_SCOPES else 0
    handled = pack("=QQQ", _LANDLOCK_EXECUTE | _LANDLOCK_REFER, 0, scopes)
    ruleset = call("syscall", _LANDLOCK_CREATE, handled, len(handled), 0)
    with open("/proc/self/maps") as maps:
        loaders = {line[line.index("/") : -1] for line in maps if "/ld-" in line}
    programs = ["/"] if IN_WORKSPACE_PROFILE else [sys.executable, *loaders]
    for path, access in (("/", _LANDLOCK_REFER), *((program, _LANDLOCK_EXECUTE) for program in programs)):
        fd = os.open(path, os.O_PATH)
        rule = pack("=Qi", access, fd)
        call("syscall", _LANDLOCK_ADD_RULE, ruleset, _LANDLOCK_PATH_RULE, rule, 0)
        os.close(fd)
    call("syscall", _LANDLOCK_RESTRICT, ruleset, 0)
    os.close(ruleset)


def load_filter(instructions: bytes) -> None:
    program = _FilterProgram(len(instructions) // _INSTRUCTION_SIZE, instructions)
    call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.byref(program), 0, 0)


def guard_against_kill(instructions: bytes, placeholder: int, pid: int) -> None:
    """The filter was compiled for a placeholder, since a runtime chooses its own pids."""
    for sign in (1, -1):
        before = pack("=i", sign * placeholder)
        if before not in instructions:
            raise SystemExit("the kill guard names no process")
        instructions = instructions.replace(before, pack("=i", sign * pid))
    load_filter(instructions)


def load_notifying_filter(instructions: bytes, seccomp_number: int) -> int | None:
    """The descriptor that refused calls arrive on. None, with nothing loaded, if the kernel has none."""
    program = ctypes.byref(_FilterProgram(len(instructions) // _INSTRUCTION_SIZE, instructions))
    # From Linux 5.19, a signal need not interrupt an execve that is being recorded.
    for more in (_SECCOMP_WAIT_KILLABLE, 0) if IN_WORKSPACE_PROFILE else (0,):
        with suppress(OSError):
            return call(
                "syscall", seccomp_number, _SECCOMP_SET_MODE_FILTER, _SECCOMP_NEW_LISTENER | more, program
            )
    return None
