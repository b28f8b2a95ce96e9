"""Carries a runner's channel, output, signals, exit and connections over one byte stream.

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
from time import monotonic
from typing import TYPE_CHECKING, Any, NoReturn

from . import IN_WORKSPACE_PROFILE, WORKSPACE, confine, oom_score, preload, program_starts, snapshot
from .channel import CHANNEL_FD, Channel
from .meter import Meter
from .socket_ration import SocketRation

if TYPE_CHECKING:
    from collections.abc import Callable

    from .tunnel import Tunnel

_CHUNK_SIZE = 1 << 16
_CHUNKS_PER_DRAIN = 16  # more than a pipe or socket holds, and an end to a writer that never stops
_CHUNKS_AHEAD = 16
_STALL_SECONDS = 0.2
_EVERY_OTHER_PROCESS = -1
_DESCRIPTOR = Struct("i")
_NOTIFICATION = Struct("=QI4xi12x6Q")  # its id, the pid, the call's number and its arguments
_ANSWER = Struct("=Q12xI")  # the id, and flags
_CONTINUE = 1
_MICROSECONDS = 10**6
_RECEIVE_NOTIFICATION, _ANSWER_NOTIFICATION = 0xC0502100, 0xC0182101

Settings = dict[str, Any]


def _protect_supervisor(settings: Settings) -> None:
    oom_score.keep_open()
    # The sandbox would end with any of these.
    for pid in {1, os.getppid(), os.getpid()}:
        confine.guard_against_kill(settings["kill_guard"], settings["guarded_pid"], pid)


def _prepare_environment(in_container: bool) -> None:
    from . import image_environment, old_gvisor

    if in_container:  # the engine has set them, PATH among them
        os.environ["PATH"] = os.pathsep.join([f"{WORKSPACE}/.local/bin", *os.get_exec_path()])
    else:
        image_environment.apply()
    old_gvisor.repair_statx()


def _serve_jobs(settings: Settings) -> NoReturn:
    def flush_native_streams() -> None:
        confine.libc.fflush(None)

    if IN_WORKSPACE_PROFILE:
        from .workspace.supervisor import Supervisor

        _prepare_environment(settings["in_container"])
        preload.load(settings["preload"])
        waiting: Supervisor | Runner = Supervisor(flush_native_streams)
    else:
        from .runner import Runner

        preload.load(settings["preload"])
        waiting = Runner(flush_native_streams)
        if settings["suspends"]:
            waiting.rehearse()
    if settings["suspends"]:
        preload.load_common()
        snapshot.suspend_runner()
    waiting.serve(CHANNEL_FD)


def _become_runner(channel: int, outputs: list[int], settings: Settings, landlock: int) -> NoReturn:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(outputs[0], 1)
    os.dup2(outputs[1], 2)
    os.dup2(channel, CHANNEL_FD, inheritable=False)
    os.closerange(3, CHANNEL_FD)
    os.setsid()
    confine.set_traceable(True)  # or its own /proc/self would be root's
    oom_score.raise_to_most()
    if IN_WORKSPACE_PROFILE:
        _protect_supervisor(settings)
    if landlock:
        oom_score.lock()
        confine.restrict_programs(landlock)
    to_relay = _socket.socket(fileno=CHANNEL_FD)
    listener = confine.load_notifying_filter(settings["job_filter"], settings["seccomp_number"])
    if listener is None:
        confine.load_filter(settings["relay_filter"])
        to_relay.send(b".")
    else:
        to_relay.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, _DESCRIPTOR.pack(listener))])
        os.close(listener)  # whoever holds it could let the refused calls through
    to_relay.detach()
    _serve_jobs(settings)


def _prepare_tunnel(port: int, to_executor: Channel) -> Callable[[], Tunnel] | None:
    """The port opens later. No proxy would answer a preloaded library, and a snapshot would keep its call."""
    if not port:
        return None
    from .tunnel import Tunnel

    return lambda: Tunnel(port, to_executor)


class _Relay:
    def __init__(
        self,
        settings: Settings,
        runner_pid: int,
        channel: int,
        outputs: list[int],
        refusals: int | None,
        meter: Meter | None,
    ) -> None:
        self._start_readers = {
            settings["execve_number"]: program_starts.read_execve,
            settings["execveat_number"]: program_starts.read_execveat,
        }
        self._socket_ration = SocketRation(settings)
        self._from_executor = Channel(0)
        self._to_executor = Channel(1)
        self._open_tunnel = _prepare_tunnel(settings["proxy_port"], self._to_executor)
        self._tunnel: Tunnel | None = None
        self._runner_pid = runner_pid
        self._channel = channel
        self._outputs = outputs
        self._refusals = refusals
        self._meter = meter
        self._unsent: deque[memoryview] = deque()
        self._moved_at = 0.0  # when the runner last took some of that, or more of it came
        self._calls_held_until = 0.0
        self._open = {channel, *outputs}
        self._child_ended, wake_up = os.pipe()
        for fd in (*self._open, wake_up):
            os.set_blocking(fd, False)
        if refusals is not None:
            self._open.add(refusals)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.siginterrupt(signal.SIGCHLD, False)  # or an answer to the kernel could fail with EINTR
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    def serve(self, landlock: bool) -> NoReturn:
        has_listener = self._refusals is not None
        self._to_executor.send(
            {
                "type": "hello",
                "landlock": landlock,
                "refusals": has_listener,
                "programs": IN_WORKSPACE_PROFILE
                and has_listener
                and program_starts.can_read(self._runner_pid),
                "limits": self._meter.limits() if self._meter else None,
            }
        )
        self._reap()
        while True:
            readable, writable = self._wait()
            for fd in readable:
                if fd == 0:
                    self._obey(*self._from_executor.receive())
                elif fd == self._child_ended:
                    os.read(fd, _CHUNK_SIZE)
                    self._reap()
                elif fd == self._refusals:
                    self._take_call(fd)
                elif fd in self._open:
                    self._forward(fd)
            self._feed_runner()
            if self._tunnel:
                self._tunnel.serve(readable, writable)

    def _wait(self) -> tuple[list[int], list[int]]:
        """The descriptors that can be read, and those that can be written."""
        now = monotonic()
        not_before = {self._refusals: self._calls_held_until}
        if len(self._unsent) >= _CHUNKS_AHEAD:
            # An upload waits outside while the runner is taking it in, or it would count twice.
            not_before[0] = self._moved_at + _STALL_SECONDS
        reading = [fd for fd in (0, self._child_ended, *self._open) if not_before.get(fd, now) <= now]
        timeout = min((time - now for time in not_before.values() if time > now), default=None)
        writing = [self._channel] if self._unsent else []
        if self._tunnel:
            self._tunnel.add_descriptors(reading, writing)
        return select.select(reading, writing, [], timeout)[:2]

    def _obey(self, command: dict[str, Any], parts: list[memoryview]) -> None:
        kind = command["type"]
        if self._open_tunnel and not self._tunnel and kind in ("channel", "tunnel_forbid"):
            self._tunnel = self._open_tunnel()
        with suppress(ProcessLookupError, FileNotFoundError):  # the process or its call has just ended
            if kind == "channel":
                self._unsent.append(parts[0])
                self._moved_at = monotonic()
            elif kind == "interrupt":
                os.kill(self._runner_pid, signal.SIGRTMAX)
            elif kind == "notify":
                os.kill(self._runner_pid, signal.SIGURG)
            elif kind == "pause":
                os.kill(_EVERY_OTHER_PROCESS, signal.SIGSTOP if command["paused"] else signal.SIGCONT)
            elif kind == "deny":
                confine.call("ioctl", self._refusals, _ANSWER_NOTIFICATION, bytes(parts[0]))
            elif kind == "hold":
                self._calls_held_until = monotonic() + command["us"] / _MICROSECONDS
            elif kind == "ration":
                self._socket_ration.max_sockets = command["max_sockets"]
            elif kind == "suspend":
                self._suspend(command["in_vm"])
            elif kind == "measure":
                self._report_usage()
            elif kind == "limit" and self._meter:
                self._meter.limit_memory(command["memory_bytes"])
            elif self._tunnel:
                self._tunnel.obey(command, parts)

    def _suspend(self, in_vm: bool) -> None:
        with suppress(OSError):  # a copy may find itself at the end of this, with the stream cut
            self._to_executor.send({"type": "suspended"})
        if in_vm:
            snapshot.await_guest()

    def _take_call(self, fd: int) -> None:
        """Receiving blocks when there is nothing, and select reports a hang-up as readable too."""
        pending = select.poll()
        pending.register(fd, select.POLLIN)
        for _, events in pending.poll(0):
            if not events & select.POLLIN:
                self._open.discard(fd)
                return
            notification = ctypes.create_string_buffer(_NOTIFICATION.size)
            try:
                confine.call("ioctl", fd, _RECEIVE_NOTIFICATION, notification)
            except OSError:  # a signal interrupted the caller
                return
            if not (IN_WORKSPACE_PROFILE and self._let_through(*_NOTIFICATION.unpack(notification.raw))):
                self._catch_up()
                self._to_executor.send({"type": "refused"}, [notification.raw])

    def _let_through(self, call_id: int, pid: int, number: int, *arguments: int) -> bool:
        """False for a refused call. It answers by itself: the executor's word could be behind an upload."""
        if number in self._start_readers:
            if start := self._start_readers[number](pid, arguments):
                from_job = program_starts.imitates_own_shell(start, pid, self._runner_pid)
                self._to_executor.send({"type": "program", "pid": pid, "from_job": from_job}, [start])
        elif not self._socket_ration.grants(number, arguments):
            return False
        with suppress(FileNotFoundError):  # it has just been killed
            confine.call("ioctl", self._refusals, _ANSWER_NOTIFICATION, _ANSWER.pack(call_id, _CONTINUE))
        return True

    def _feed_runner(self) -> None:
        try:
            while self._unsent:
                rest = self._unsent[0][os.write(self._channel, self._unsent[0]) :]
                self._unsent.popleft()
                self._moved_at = monotonic()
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
    confine.require_profile(settings["workspace"])
    meter = Meter() if settings["metered"] else None
    landlock = confine.landlock_version()
    os.chdir(WORKSPACE)
    if settings["in_container"]:  # an engine can add no link
        os.symlink(WORKSPACE, "/mnt/data")
    os.umask(0o022)
    confine.set_limits(settings["processes"])
    confine.set_traceable(False)
    if IN_WORKSPACE_PROFILE:
        confine.adopt_orphans()
    if settings["receives_packages"]:
        from . import package_stream

        package_stream.receive(Channel(0))
    near, far = _socket.socketpair()
    readers, writers = map(list, zip(os.pipe(), os.pipe()))
    pid = os.fork()
    if pid == 0:
        near.detach()
        _become_runner(far.detach(), writers, settings, landlock)
    for fd in (far.detach(), *writers):
        os.close(fd)
    confine.load_filter(settings["tunnel_filter"] or settings["relay_filter"])
    passed = near.recvmsg(1, _socket.CMSG_SPACE(_DESCRIPTOR.size))[1]
    refusals = _DESCRIPTOR.unpack(passed[0][2])[0] if passed else None
    try:
        _Relay(settings, pid, near.detach(), readers, refusals, meter).serve(landlock > 0)
    except (EOFError, ConnectionError):  # the executor is done with it, and the kernel ends the rest
        os._exit(0)
