"""Carries a runner's channel, output, signals and exit over one byte stream.

The relay is the sandbox's first process and the runner's parent. It runs no job's code, and a job can neither
trace it nor open its descriptors. Even so, the executor checks all that it says once a job has begun.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _socket
import ctypes
import os
import select
from collections import deque
from contextlib import suppress
from struct import Struct
from typing import Any, NoReturn

from . import WORKSPACE, confine, oom_score, preload
from .channel import Channel
from .meter import Meter

_CHUNK_SIZE = 1 << 16
_CHUNKS_PER_DRAIN = 16  # more than a pipe or socket holds, and an end to a writer that never stops
_CHUNKS_AHEAD = 16
_STALL_SECONDS = 0.2
_CHANNEL_FD = 255  # as in executor/guest/jail/spec.h
_EVERY_OTHER_PROCESS = -1
_DESCRIPTOR = Struct("i")
_NOTIFICATION_SIZE = 80
_RECEIVE_NOTIFICATION, _ANSWER_NOTIFICATION = 0xC0502100, 0xC0182101

Settings = dict[str, Any]


def _become_runner(channel: int, outputs: list[int], settings: Settings, landlock: int) -> NoReturn:
    from .runner import Runner

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(outputs[0], 1)
    os.dup2(outputs[1], 2)
    os.dup2(channel, _CHANNEL_FD, inheritable=False)
    os.closerange(3, _CHANNEL_FD)
    os.setsid()
    confine.set_traceable(True)  # or its own /proc/self would be root's
    oom_score.raise_to_most()
    if landlock:
        oom_score.lock()
        confine.execute_only_python(landlock)
    to_relay = _socket.socket(fileno=_CHANNEL_FD)
    listener = confine.load_notifying_filter(settings["job_filter"], settings["seccomp_number"])
    if listener is None:
        confine.load_filter(settings["relay_filter"])
        to_relay.send(b".")
    else:
        to_relay.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, _DESCRIPTOR.pack(listener))])
        os.close(listener)  # whoever holds it could let the refused calls through
    to_relay.detach()
    preload.load(settings["preload"])
    Runner(lambda: confine.libc.fflush(None)).serve(_CHANNEL_FD)


class _Relay:
    def __init__(
        self, runner_pid: int, channel: int, outputs: list[int], refusals: int | None, meter: Meter | None
    ) -> None:
        self._from_executor = Channel(0)
        self._to_executor = Channel(1)
        self._runner_pid = runner_pid
        self._channel = channel
        self._outputs = outputs
        self._refusals = refusals
        self._meter = meter
        self._unsent: deque[memoryview] = deque()
        self._open = {channel, *outputs}
        self._child_ended, wake_up = os.pipe()
        for fd in (*self._open, wake_up):
            os.set_blocking(fd, False)
        if refusals is not None:
            self._open.add(refusals)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    def serve(self, landlock: bool) -> NoReturn:
        limits = self._meter.limits() if self._meter else None
        self._to_executor.send(
            {"type": "hello", "landlock": landlock, "refusals": self._refusals is not None, "limits": limits}
        )
        self._reap()
        while True:
            writing = [self._channel] if self._unsent else []
            # An upload waits outside while the runner is taking it in, or it would count twice.
            if len(self._unsent) < _CHUNKS_AHEAD or not select.select([], writing, [], _STALL_SECONDS)[1]:
                for fd in select.select([0, self._child_ended, *self._open], writing, [])[0]:
                    if fd == 0:
                        self._obey(*self._from_executor.receive())
                    elif fd == self._child_ended:
                        os.read(fd, _CHUNK_SIZE)
                        self._reap()
                    elif fd == self._refusals:
                        self._report_refusal(fd)
                    else:
                        self._forward(fd)
            self._feed_runner()

    def _obey(self, command: dict[str, Any], parts: list[memoryview]) -> None:
        kind = command["type"]
        with suppress(ProcessLookupError, FileNotFoundError):  # the process or its call has just ended
            if kind == "channel":
                self._unsent.append(parts[0])
            elif kind == "interrupt":
                os.kill(self._runner_pid, signal.SIGRTMAX)
            elif kind == "pause":
                os.kill(_EVERY_OTHER_PROCESS, signal.SIGSTOP if command["paused"] else signal.SIGCONT)
            elif kind == "deny":
                confine.call("ioctl", self._refusals, _ANSWER_NOTIFICATION, bytes(parts[0]))
            elif kind == "measure":
                self._report_usage()
            elif kind == "limit" and self._meter:
                self._meter.limit_memory(command["memory_bytes"])

    def _report_refusal(self, fd: int) -> None:
        """Receiving blocks when there is nothing, and select reports a hang-up as readable too."""
        pending = select.poll()
        pending.register(fd, select.POLLIN)
        for _, events in pending.poll(0):
            if not events & select.POLLIN:
                self._open.discard(fd)
                return
            refused = ctypes.create_string_buffer(_NOTIFICATION_SIZE)
            try:
                confine.call("ioctl", fd, _RECEIVE_NOTIFICATION, refused)
            except OSError:  # a signal interrupted the caller
                return
            self._catch_up()
            self._to_executor.send({"type": "refused"}, [refused.raw])

    def _feed_runner(self) -> None:
        try:
            while self._unsent:
                rest = self._unsent[0][os.write(self._channel, self._unsent[0]) :]
                self._unsent.popleft()
                if rest:
                    self._unsent.appendleft(rest)
        except BlockingIOError:
            return
        except OSError:  # the job has closed its channel
            self._unsent.clear()

    def _forward(self, fd: int) -> bool:
        """False when there was nothing to pass on."""
        try:
            data = os.read(fd, _CHUNK_SIZE)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._open.discard(fd)
        elif fd == self._channel:
            self._catch_up()
            self._to_executor.send({"type": "channel"}, [data])
        else:
            self._to_executor.send({"type": "output", "stream": self._outputs.index(fd)}, [data])
        return bool(data)

    def _drain(self, fd: int) -> None:
        for _ in range(_CHUNKS_PER_DRAIN):
            if not self._forward(fd):
                return

    def _catch_up(self) -> None:
        """What the job printed and used must reach the executor before the word that ends the job."""
        for fd in self._outputs:
            self._drain(fd)
        self._report_usage()

    def _report_usage(self) -> None:
        if self._meter:
            self._to_executor.send({"type": "usage", **self._meter.usage()})

    def _reap(self) -> None:
        """Orphans end up here too."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._runner_pid:
                    self._drain(self._channel)
                    self._catch_up()
                    self._to_executor.send({"type": "exit", "status": ended[1]})


def main(settings: Settings) -> NoReturn:
    confine.require_a_sandbox()
    meter = Meter() if settings["metered"] else None
    landlock = confine.landlock_version()
    os.chdir(WORKSPACE)
    os.umask(0o022)
    confine.set_limits(settings["processes"])
    confine.set_traceable(False)
    near, far = _socket.socketpair()
    readers, writers = map(list, zip(os.pipe(), os.pipe()))
    pid = os.fork()
    if pid == 0:
        near.detach()
        _become_runner(far.detach(), writers, settings, landlock)
    for fd in (far.detach(), *writers):
        os.close(fd)
    confine.load_filter(settings["relay_filter"])
    passed = near.recvmsg(1, _socket.CMSG_SPACE(_DESCRIPTOR.size))[1]
    refusals = _DESCRIPTOR.unpack(passed[0][2])[0] if passed else None
    try:
        _Relay(pid, near.detach(), readers, refusals, meter).serve(landlock > 0)
    except (EOFError, ConnectionError):  # the executor is done with it, and the kernel ends the rest
        os._exit(0)
