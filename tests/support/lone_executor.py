"""The real executor and launcher, with the test as their scheduler."""

import contextlib
import select
import socket
import struct
from pathlib import Path

from harness import wait_until
from role_process import Link, RoleProcess, execution_settings

SLICE_FLAG = 1 << 31


class _Unsliced:
    """Reads a link's stream, in which large messages come in slices, as whole messages."""

    def __init__(self, reader):
        self._reader = reader
        self._lanes = {}
        self._whole = bytearray()

    def read(self, count):
        while len(self._whole) < count and (prefix := self._reader.read(8)):
            size, second = struct.unpack("<II", prefix)
            if not second & SLICE_FLAG:
                self._whole += prefix + self._reader.read(size)
                continue
            lane = self._lanes.setdefault(second, bytearray())
            lane += self._reader.read(size)
            while len(lane) >= 8 and len(lane) >= (end := 8 + struct.unpack_from("<I", lane)[0]):
                self._whole += lane[:end]
                del lane[:end]
        taken = bytes(self._whole[:count])
        del self._whole[:count]
        return taken

    def close(self):
        self._reader.close()


class LoneExecutor(contextlib.ExitStack):
    def start(self, state, *flags, wrapper=(), **settings):
        self.settings = {**execution_settings(state, *flags), **settings}
        self.link = self.enter_context(contextlib.closing(Link()))
        self.link._reader = _Unsliced(self.link._reader)
        launcher, self.role = (
            self.enter_context(RoleProcess(name, wrapper)) for name in ("launcher", "executor")
        )
        ends = socket.socketpair(type=socket.SOCK_SEQPACKET)
        for role, peer, end in ((launcher, "executor", ends[0]), (self.role, "launcher", ends[1])):
            role.send_settings(self.settings)
            role.attach_socket(peer, end)
            role.await_ready()
        self.launcher = launcher
        self.role.attach_socket("scheduler", self.link.far_end)
        self.offer = self.link.receive()
        self._count = 0
        return self

    def submit(self, code, *files, limits=None, **fields):
        """Returns the job's number."""
        self._count += 1
        limits = {**self.settings["profiles"]["default"]["limits"], **(limits or {})}
        job = {"type": "job", "job": self._count, "op": "run", "tenant": "local", "profile": "default"}
        self.link.send({**job, "limits": limits, **fields}, code, "", *files)
        return self._count

    def receive(self, *kinds):
        return self.link.skip_to(*kinds)

    def activity(self):
        """Each `waiting` up to the next result, which must be ok."""
        changes = []
        while (message := self.receive("activity", "result"))["type"] == "activity":
            changes.append(message["waiting"])
        assert message["result"]["status"] == "ok", message
        return changes

    def await_thread_or_result(self):
        """Until the executor works in the background, or has said something."""
        threads = Path(f"/proc/{self.role.process.pid}/task")
        wait_until(
            lambda: len(list(threads.iterdir())) > 1 or select.select([self.link.socket], [], [], 0)[0]
        )
