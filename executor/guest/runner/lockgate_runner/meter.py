"""Reads the cgroup that a container engine or a guest kernel put the sandbox in, for the relay."""

from __future__ import annotations

import os

_MEMORY_LIMIT_FD = 3  # in a microVM; see executor/guest/microvm/guest_init.c
_FILE_SIZE = 4096

# A file beneath /sys/fs/cgroup, the text before the number, and what to divide it by: for v2, then for v1.
_Sources = dict[str, tuple[tuple[str, str, int], ...]]
_USAGE: _Sources = {
    "cpu_us": (("cpu.stat", "usage_usec ", 1), ("cpuacct/cpuacct.usage", "", 1000)),
    "peak_memory_bytes": (("memory.peak", "", 1), ("memory/memory.max_usage_in_bytes", "", 1)),
    "memory_kills": (("memory.events", "oom_kill ", 1), ("memory/memory.oom_control", "oom_kill ", 1)),
    "refused_forks": (("pids.events", "max ", 1), ("pids/pids.events", "max ", 1)),
}
_LIMITS: _Sources = {
    "memory_bytes": (("memory.max", "", 1), ("memory/memory.limit_in_bytes", "", 1)),
    "processes": (("pids.max", "", 1), ("pids/pids.max", "", 1)),
    "cpu_quota_us": (("cpu.max", "", 1), ("cpu/cpu.cfs_quota_us", "", 1)),
}


def _open(sources: _Sources) -> dict[str, tuple[int, str, int]]:
    return {
        name: (os.open(f"/sys/fs/cgroup/{file}", os.O_RDONLY), label, divisor)
        for name, places in sources.items()
        for file, label, divisor in places
        if os.path.exists(f"/sys/fs/cgroup/{file}")
    }


def _read(files: dict[str, tuple[int, str, int]]) -> dict[str, int]:
    """Leaves out what is not there or not a count, such as a limit of "max" or -1."""
    figures = {}
    for name, (fd, label, divisor) in files.items():
        text = os.pread(fd, _FILE_SIZE, 0).decode()
        word = text[text.index(label) + len(label) :].split()[0] if label in text else ""
        if word.isdigit():
            figures[name] = int(word) // divisor
    return figures


class Meter:
    def __init__(self) -> None:
        self._usage_files = _open(_USAGE)
        self._limit_files = _open(_LIMITS)

    def limits(self) -> dict[str, int]:
        return _read(self._limit_files)

    def usage(self) -> dict[str, int]:
        return _read(self._usage_files)

    def limit_memory(self, size: int) -> None:
        os.pwrite(_MEMORY_LIMIT_FD, str(size).encode(), 0)
