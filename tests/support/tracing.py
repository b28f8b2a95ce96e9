"""Makes a running process of the service try a system call, as code that had taken it over would.

So the call meets that process's real user, capabilities, seccomp filter and Landlock domain.
"""

import contextlib
import ctypes
import errno
import os
import platform
from pathlib import Path

from host import skip_or_fail_in_ci

SINGLESTEP, GETREGS, SETREGS, DETACH, SEIZE, INTERRUPT = 9, 12, 13, 17, 0x4206, 0x4207
WAIT_ALL = 0x40000000
CLOSE, SOCKET, CONNECT, SENDTO, SENDMSG, EXECVE, KILL, FCNTL, OPENAT = 3, 41, 42, 44, 46, 59, 62, 72, 257
AT_FDCWD = -100
SYSCALL_INSTRUCTION = b"\x0f\x05"
BELOW_THE_STACK = 1024  # past the red zone, with room for a path
REGISTERS = "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss"

libc = ctypes.CDLL(None, use_errno=True)


class Registers(ctypes.Structure):
    _fields_ = [*((name, ctypes.c_int64) for name in REGISTERS.split()), ("segments", ctypes.c_int64 * 6)]


def ptrace(request, pid, data=None):
    if libc.ptrace(request, pid, None, data) != 0:
        raise OSError(ctypes.get_errno(), f"ptrace {request}")


def mappings(pid):
    """(start, end, permissions, name) for each."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, permissions, *rest = line.split()
        yield *(int(end, 16) for end in span.split("-")), permissions, rest[-1]


class Traced:
    def __init__(self, pid, memory):
        self.pid = pid
        self.saved = Registers()
        self._memory = memory
        ptrace(GETREGS, pid, ctypes.byref(self.saved))
        start, end, *_ = next(each for each in mappings(pid) if "x" in each[2] and "/libc." in each[3])
        self._instruction = start + os.pread(memory, end - start, start).index(SYSCALL_INSTRUCTION)

    def text(self, text):
        """Its address in the process, until the next one."""
        address = self.saved.rsp - BELOW_THE_STACK
        os.pwrite(self._memory, os.fsencode(text) + b"\0", address)
        return address

    def call(self, number, first=0, second=0, third=0, fourth=0):
        """The call's result, or the name of its error."""
        registers = Registers.from_buffer_copy(self.saved)
        registers.rip, registers.rax, registers.orig_rax = self._instruction, number, -1
        registers.rdi, registers.rsi, registers.rdx, registers.r10 = first, second, third, fourth
        ptrace(SETREGS, self.pid, ctypes.byref(registers))
        ptrace(SINGLESTEP, self.pid)
        os.waitpid(self.pid, WAIT_ALL)
        ptrace(GETREGS, self.pid, ctypes.byref(registers))
        assert registers.rip == self._instruction + len(SYSCALL_INSTRUCTION), "the call was not made"
        return errno.errorcode[-registers.rax] if registers.rax < 0 else registers.rax

    def gets_descriptor(self, *call):
        result = self.call(*call)
        assert result not in ("EFAULT", "ENOSYS")
        return isinstance(result, int) and self.call(CLOSE, result) == 0

    def can_open(self, path, flags=os.O_RDONLY):
        return self.gets_descriptor(OPENAT, AT_FDCWD, self.text(path), flags)


@contextlib.contextmanager
def traced(pid):
    """The process is stopped meanwhile, and then goes on as it was."""
    if platform.machine() != "x86_64":
        skip_or_fail_in_ci("the probe knows only x86-64's registers")
    ptrace(SEIZE, pid)
    try:
        ptrace(INTERRUPT, pid)
        os.waitpid(pid, WAIT_ALL)
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            process = Traced(pid, memory.fileno())
            try:
                yield process
            finally:
                ptrace(SETREGS, pid, ctypes.byref(process.saved))
    finally:
        ptrace(DETACH, pid)


def memory_holds(pid, *secrets):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        pieces = (
            os.pread(memory.fileno(), end - start, start)
            for start, end, permissions, _ in mappings(pid)
            if permissions.startswith("rw")
        )
        return any(secret in piece for piece in pieces for secret in secrets)
