"""The processes that `start` has started, and the requests that look after them."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
from codecs import utf_8_decode
from errno import EAGAIN, EPIPE, ESRCH

from ..channel import Header
from .loop import Loop
from .replies import STREAMS, Reply
from .shell import Shell, Shells

_MAX_PROCESSES = 256  # as in executor/sandbox/runner_reply.c
_SHOWN_CODE_BYTES = 256
# With more processes than this, each keeps less than a block's limit of its output.
_FULL_BUFFERS = 4
_LONGEST_CHARACTER = 4
_MICROSECONDS = 10**6


class _Output:
    """What one stream has had since it was last taken. Past the limit, its end is kept."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes, max_bytes: int) -> None:
        self._kept += data
        excess = max(len(self._kept) - max_bytes, 0)
        del self._kept[:excess]
        self._dropped += excess

    def ready_bytes(self, is_last: bool) -> int:
        """Half a character waits for the rest."""
        tail = bytes(self._kept[-_LONGEST_CHARACTER:])
        return len(self._kept) - len(tail) + utf_8_decode(tail, "replace", is_last)[1]

    def take(self, is_last: bool) -> tuple[bytes, int]:
        """Also how many bytes before those were dropped."""
        size = self.ready_bytes(is_last)
        taken = bytes(self._kept[:size]), self._dropped
        del self._kept[:size]
        self._dropped = 0
        return taken


class _Process:
    def __init__(self, number: int, shell: Shell, code: memoryview) -> None:
        self.number = number
        self.shell = shell
        self.code = str(code[:_SHOWN_CODE_BYTES], "utf-8", "ignore")
        self.outputs = [_Output() for _ in STREAMS]
        self.waits: list[_Wait] = []

    def ready_bytes(self) -> list[int]:
        return [output.ready_bytes(self.shell.has_ended) for output in self.outputs]

    def describe(self) -> Header:
        state = {"state": "exited", "exit_code": self.shell.exit_code} if self.shell.has_ended else {}
        return {"id": self.number, "state": "running", "pid": self.shell.pid, **state}

    def wake_waits(self) -> None:
        for wait in self.waits[:]:
            wait.advance()


class _Wait:
    def __init__(self, loop: Loop, process: _Process, request: Header, reply: Reply) -> None:
        self._loop = loop
        self._process = process
        self._request = request
        self._reply = reply
        self._sent = [0, 0]
        self._dropped = [0, 0]
        process.waits.append(self)
        reply.on_interrupt(lambda: self._finish(leave_output=True))  # its caller may have gone
        loop.call_later(request.get("timeout", request["timeout_us"] / _MICROSECONDS), self._finish)
        self.advance()

    def advance(self) -> None:
        ready = self._process.ready_bytes()
        # A result holds only so much. What is left stays for the next `wait`.
        if any(sent and sent + more > self._request["output_bytes"] for sent, more in zip(self._sent, ready)):
            self._finish(leave_output=True)
        elif self._process.shell.has_ended or (any(ready) and self._request.get("until") == "output"):
            self._finish()
        elif self._request.get("stream"):
            self._send_output()

    def _send_output(self) -> None:
        for stream, output in enumerate(self._process.outputs):
            data, dropped = output.take(self._process.shell.has_ended)
            self._sent[stream] += len(data)
            self._dropped[stream] += dropped
            self._reply.output(stream, data)

    def _finish(self, leave_output: bool = False) -> None:
        self._loop.cancel(self._finish)
        self._process.waits.remove(self)
        if not leave_output:
            self._send_output()
        sizes = zip(STREAMS, self._sent, self._dropped)
        truncated = {name: sent + dropped for name, sent, dropped in sizes if dropped}
        self._reply.done({"process": self._process.describe(), "truncated": truncated})


class Processes:
    def __init__(self, loop: Loop, shells: Shells) -> None:
        self._loop = loop
        self._shells = shells
        self._known: dict[int, _Process] = {}
        self._last_number = 0
        self.handlers = {
            "start": self._start,
            "wait": self._wait,
            "input": self._input,
            "signal": self._signal,
            "processes": self._list,
            "last_output": self._send_last_output,
        }

    def _find(self, request: Header) -> _Process:
        if request["process"] not in self._known:
            raise ProcessLookupError(ESRCH, f"This session has no process {request['process']}")
        return self._known[request["process"]]

    def _make_room(self) -> None:
        """The oldest that has exited and whose output has been taken is forgotten."""
        if len(self._known) < _MAX_PROCESSES:
            return
        for process in self._known.values():
            if process.shell.has_ended and not any(process.ready_bytes()):
                process.shell.on_output = lambda stream, data: None
                del self._known[process.number]
                return
        raise OSError(EAGAIN, f"{_MAX_PROCESSES} processes run or have unread output. Wait for one first")

    def _start(self, request: Header, parts: list[memoryview], reply: Reply) -> None:
        self._make_room()
        shell = self._shells.start(request, parts[0], lasting=True)
        self._last_number += 1
        process = self._known[self._last_number] = _Process(self._last_number, shell, parts[0])
        limit = request["output_bytes"]

        def keep(stream: int, data: bytes) -> None:
            sharing = sum(not other.shell.has_ended for other in self._known.values())
            process.outputs[stream].add(data, limit * _FULL_BUFFERS // max(sharing, _FULL_BUFFERS))
            process.wake_waits()

        shell.on_output = keep
        shell.on_end = process.wake_waits
        shell.stdin.write(parts[1])
        if request.get("eof"):
            shell.stdin.finish()
        reply.done({"process": process.describe()})

    def _wait(self, request: Header, parts: list[memoryview], reply: Reply) -> None:
        _Wait(self._loop, self._find(request), request, reply)

    def _input(self, request: Header, parts: list[memoryview], reply: Reply) -> None:
        process = self._find(request)
        stdin = process.shell.stdin
        if parts[1]:
            if stdin.unsent_bytes + len(parts[1]) > request["files_bytes"]:
                raise OSError(EAGAIN, f"The process has yet to read {stdin.unsent_bytes} bytes of its input")
            stdin.write(parts[1])
            if not stdin.is_open:
                raise OSError(EPIPE, "The process has exited, or its input is closed")
        if request.get("eof"):
            stdin.finish()
        reply.done({"process": process.describe()})

    def _signal(self, request: Header, parts: list[memoryview], reply: Reply) -> None:
        process = self._find(request)
        number = getattr(signal, request.get("signal") or "SIGTERM")
        if number == signal.SIGKILL:
            process.shell.tree().kill()
        else:
            process.shell.tree().signal(number)
        reply.done({"process": process.describe()})

    def _list(self, request: Header, parts: list[memoryview], reply: Reply) -> None:
        reply.done({"processes": [{**each.describe(), "code": each.code} for each in self._known.values()]})

    def _send_last_output(self, request: Header, parts: list[memoryview], reply: Reply) -> None:
        for process in self._known.values():
            for stream, output in enumerate(process.outputs):
                reply.output(stream, output.take(is_last=True)[0])
        reply.done({})
