"""Runs one block of shell text to its end."""

from __future__ import annotations

import os

from .. import WORKSPACE, failures, files, usage
from ..channel import Answer, Header
from ..process_tree import now_in_ticks
from .loop import Callback
from .replies import STREAMS, Reply
from .shell import Shells

_LEFTOVERS_KILLED = (
    b"lockgate: no process was left for a shell, so what earlier blocks left in the background was killed.\n"
)


def _disk_is_full() -> bool:
    space = os.statvfs(WORKSPACE)
    return space.f_bavail == 0 or (space.f_files > 0 and space.f_favail == 0)


class ShellBlock:
    def __init__(
        self, shells: Shells, request: Header, parts: list[memoryview], reply: Reply, after: Callback
    ) -> None:
        self._request = request
        self._reply = reply
        self._after = after
        self._before = files.snapshot() if request["collect"] is True else {}
        self._cpu_before_us = usage.cpu_us()
        self._since = now_in_ticks()
        try:
            self._shell = shells.start(request, parts[0])
        except BlockingIOError:  # without a shell, nothing could ever end them
            if not shells.kill_leftovers():
                raise
            reply.output(STREAMS.index("stderr"), _LEFTOVERS_KILLED)
            self._shell = shells.start(request, parts[0])
        self._shell.on_output = reply.output
        self._shell.on_end = self._on_end
        self._shell.stdin.write(parts[1])
        self._shell.stdin.finish()
        reply.on_interrupt(self._kill)

    def _kill(self) -> None:
        self._shell.tree(self._since).kill()

    def _answer(self) -> Answer:
        fields: Header = {"exit_code": self._shell.exit_code, "cpu_us": usage.cpu_us() - self._cpu_before_us}
        if self._shell.exit_code and _disk_is_full():
            fields["cause"] = "disk"
        collect = self._request["collect"]
        if not collect:
            return fields, []
        patterns = None if collect is True else collect
        found, contents = files.collect(self._before, patterns, self._request["files_bytes"])
        return {**fields, **found}, contents

    def _on_end(self) -> None:
        self._shell.on_output = lambda stream, data: None
        self._shell.on_end = lambda: None
        try:
            answer = self._answer()
        except Exception as error:
            answer = failures.describe(error), []
        self._reply.done(*answer)
        self._after()
