"""Runs Python blocks in a fork that has the usual runner, and replaces that when it dies or hangs."""

from __future__ import annotations

import _socket
import os
from _signal import SIGRTMAX  # type: ignore[import-not-found]
from functools import partial
from resource import RLIMIT_NOFILE, getrlimit
from typing import Callable, NoReturn

from .. import preload, script
from ..channel import CHANNEL_FD, Header, MessageBuffer, encode_message
from ..process_tree import MARK, ProcessTree
from ..runner import Runner
from .children import Children, stop_supervising_in_fork
from .loop import Loop, Reader, Writer
from .replies import STREAMS, Reply

_GRACE_SECONDS = 2  # for an interrupted block to unwind, as in executor/job/running_job.c
_LATE_OUTPUT_BYTES = 1 << 16
_MESSAGE_SLACK_BYTES = 1 << 20


class _Fork:
    """The supervisor's end of one interpreter."""

    def __init__(self, loop: Loop, children: Children, owner: Interpreter) -> None:
        self.messages = MessageBuffer()
        self.is_ready = False
        self.interrupt_count = 0
        self._mark = children.new_mark("python")
        near, far = (end.detach() for end in _socket.socketpair())
        readable, writable = zip(os.pipe(), os.pipe())
        try:
            fork = partial(self._fork, owner, far, writable)
            self.pid = children.start(fork, partial(owner.on_exit, self))
        except BaseException:
            for fd in (near, *readable):
                os.close(fd)
            raise
        finally:
            for fd in (far, *writable):
                os.close(fd)
        self.requests = Writer(loop, os.dup(near))
        self.channel = Reader(loop, near, partial(owner.on_channel, self))
        self.outputs = [Reader(loop, fd, partial(owner.on_output, i)) for i, fd in enumerate(readable)]

    def _fork(self, owner: Interpreter, channel: int, outputs: tuple[int, ...]) -> int:
        pid = os.fork()
        if pid == 0:
            try:
                self._become_runner(owner, channel, outputs)
            finally:
                os._exit(1)
        return pid

    def _become_runner(self, owner: Interpreter, channel: int, outputs: tuple[int, ...]) -> NoReturn:
        stop_supervising_in_fork()
        os.setsid()
        os.dup2(outputs[0], 1)
        os.dup2(outputs[1], 2)
        os.dup2(channel, CHANNEL_FD, inheritable=False)
        os.closerange(3, CHANNEL_FD)
        os.closerange(CHANNEL_FD + 1, getrlimit(RLIMIT_NOFILE)[0])
        script.set_environment({**owner.environment, MARK: self._mark})
        preload.reseed()
        Runner(owner.flush_native_streams).serve(CHANNEL_FD)

    def send(self, header: Header, parts: list[memoryview]) -> None:
        for piece in encode_message(header, parts):
            self.requests.write(piece)

    def kill(self) -> None:
        ProcessTree(self.pid, self._mark).kill()


class Interpreter:
    """One context."""

    def __init__(
        self,
        loop: Loop,
        children: Children,
        flush_native_streams: Callable[[], object],
        environment: dict[str, str],
    ) -> None:
        self.flush_native_streams = flush_native_streams
        self.environment = environment
        self._loop = loop
        self._children = children
        self._fork: _Fork | None = None
        self._reply: Reply | None = None  # of the block that runs
        self._is_in_session = False
        self._was_restarted = False  # and no block has been told yet
        self._late_output = [b"" for _ in STREAMS]

    def run(self, request: Header, parts: list[memoryview], reply: Reply) -> None:
        self._children.reap()
        fork = self._fork = self._fork or _Fork(self._loop, self._children, self)
        self._reply = reply
        self._is_in_session = request["keep"]
        for stream, data in enumerate(self._late_output):
            reply.output(stream, data)
        self._late_output = [b"" for _ in STREAMS]
        fork.messages.max_bytes = request["report_bytes"] + request["files_bytes"] + _MESSAGE_SLACK_BYTES
        fork.send({**request, "past_interrupts": fork.interrupt_count}, parts)
        reply.on_interrupt(partial(self._interrupt, fork))

    def pass_tool_result(self, request: Header, parts: list[memoryview]) -> None:
        """Unless it is for another's block."""
        if self._fork and self._reply and self._reply.view == request["view"]:
            self._fork.send(request, parts)

    def end(self) -> None:
        self._kill()
        self._fork = None

    def _kill(self) -> None:
        if self._fork:
            self._fork.kill()

    def _interrupt(self, fork: _Fork) -> None:
        fork.interrupt_count += 1
        os.kill(fork.pid, SIGRTMAX)
        self._loop.call_later(_GRACE_SECONDS, self._kill)

    def _finish(self, fields: Header, parts: list[bytes]) -> None:
        reply, self._reply = self._reply, None
        self._loop.cancel(self._kill)
        if reply:
            restarted, self._was_restarted = self._was_restarted, False
            reply.done({**fields, "restarted": restarted}, parts)

    def on_output(self, stream: int, data: bytes) -> None:
        if self._reply:
            self._reply.output(stream, data)
        else:  # from a thread, or a process that it has started
            self._late_output[stream] = (self._late_output[stream] + data)[:_LATE_OUTPUT_BYTES]

    def on_channel(self, fork: _Fork, data: bytes) -> None:
        """What only the job's code can have written there costs it the interpreter."""
        try:
            for header, parts in fork.messages.add(data):
                if fork is self._fork:
                    self._pass_on(fork, header, parts)
        except (ValueError, TypeError, KeyError, RecursionError):
            fork.channel.close()
            fork.kill()

    def _pass_on(self, fork: _Fork, header: Header, parts: list[bytes]) -> None:
        if header["type"] == "ready" and not fork.is_ready:
            fork.is_ready = True
            return
        if not self._reply or header["type"] not in ("started", "tool_call", "done"):
            raise ValueError(header["type"])
        for reader in fork.outputs:
            reader.drain()
        if header["type"] == "done":
            self._finish(header, parts)
        else:
            self._reply.send(header, parts)

    def on_exit(self, fork: _Fork, exit_code: int) -> None:
        for reader in (*fork.outputs, fork.channel):
            reader.drain()
        fork.channel.close()
        fork.requests.close()
        if fork is not self._fork:
            return
        self._fork = None
        self._was_restarted = self._is_in_session
        self._finish({"exit_code": exit_code}, [])


class Interpreters:
    """One for each context. The scheduler bounds their number, and gives each one request at a time."""

    def __init__(self, loop: Loop, children: Children, flush_native_streams: Callable[[], object]) -> None:
        self.environment: dict[str, str] = {}  # of the session
        self._new = partial(Interpreter, loop, children, flush_native_streams)
        self._by_context: dict[str | None, Interpreter] = {}
        self._block_count = 0  # of all of them, since each block gets a file that is named by its number

    def run(self, request: Header, parts: list[memoryview], reply: Reply) -> None:
        context = request.pop("context", None)
        if context not in self._by_context:
            self._by_context[context] = self._new(self.environment)
        self._block_count += 1
        self._by_context[context].run({**request, "block_number": self._block_count}, parts, reply)

    def pass_tool_result(self, request: Header, parts: list[memoryview], reply: Reply) -> None:
        for interpreter in self._by_context.values():
            interpreter.pass_tool_result(request, parts)

    def restart(self, request: Header, parts: list[memoryview], reply: Reply) -> None:
        interpreter = self._by_context.pop(request.get("context"), None)
        if interpreter:
            interpreter.end()
        reply.done({"restarted": True})
