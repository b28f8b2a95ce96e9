"""One DEALER socket for all clients of a service in this process, and the thread that owns it.

Callers hand over a Call and get its messages through a callback, so threads and event loops can share a
connection. Every Call ends, with a result or an exception: the thread watches the socket's events and asks a
quiet service for its status. It runs only while there is work, so a connection needs no closing.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import queue
import threading
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple, Union

import zmq
from zmq.utils.monitor import recv_monitor_message

from ._errors import AuthenticationError, InvalidRequest, LockgateError, ServiceUnavailable

_TICK_MS = 50
_RECONNECT_MS = 25
_IDLE_SECONDS = 10
_PROBE_SECONDS = 1.0
_EXIT_SECONDS = 2.0
_MIN_RETRY_SECONDS = 0.02
# A request that is itself the reason for the cut, such as an oversize one, must not be sent for ever.
_MAX_CUTS = 3
_EVENTS = (
    zmq.EVENT_CONNECTED
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
)

REFUSALS = ("throttled", "unavailable")


@dataclass(frozen=True)
class Address:
    """Where a service is, how to authenticate, and how long to wait for it."""

    endpoint: str
    connect_timeout: float
    silence_timeout: float
    server_key: bytes | None = None
    secret_key: bytes | None = field(default=None, repr=False)


class Message(NamedTuple):
    header: dict[str, Any]
    frames: list[bytes]


Event = Union[Message, LockgateError]


class Patience:
    """How long refusals are retried. A batch shares one, so it goes on for as long as it makes progress."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._refused_since: float | None = None

    def allows(self, now: float, retry_at: float) -> bool:
        if self._refused_since is None:
            self._refused_since = now
        return retry_at <= self._refused_since + self._seconds

    def renew(self) -> None:
        self._refused_since = None


@dataclass(eq=False)
class Call:
    """A request that awaits its result. After `submit`, only the connection's thread touches it."""

    id: str
    op: str
    user: str | None
    frames: Sequence[bytes]
    deliver: Callable[[Event], None]
    patience: Patience | None = None
    sent: bool = False
    cuts: int = 0
    fruitless_cuts: int = 0  # of connections that brought no result
    refusal: Message | None = None
    retry_at: float = 0.0

    def joins(self, first: Call) -> bool:
        """Whether both can be under way with one id: only if they are due the very same result."""
        return self.op in ("cancel", "fetch") and self.user == first.user


class _Line:
    """One socket's life. Each cut gets a new socket, so nothing queued in the old one is sent late."""

    def __init__(self, address: Address) -> None:
        self.socket = _context(os.getpid()).socket(zmq.DEALER)
        self.socket.linger = self.socket.sndhwm = self.socket.rcvhwm = 0
        self.socket.reconnect_ivl = _RECONNECT_MS
        self.socket.ipv6 = "[" in address.endpoint
        if address.secret_key and address.server_key:
            self.socket.curve_serverkey = address.server_key
            self.socket.curve_secretkey = address.secret_key
            self.socket.curve_publickey = zmq.curve_public(address.secret_key)
        self.monitor = self.socket.get_monitor_socket(_EVENTS, f"inproc://{uuid.uuid4().hex}")
        self.connected = False
        self.greeted = False
        self.brought_result = False
        self.heard_at = self.probed_at = time.monotonic()

    def send(self, frames: Sequence[bytes]) -> None:
        """ZeroMQ refuses only once it has given the peer up, which the monitor then reports."""
        with contextlib.suppress(zmq.Again):
            self.socket.send_multipart(frames, zmq.DONTWAIT, copy=False)

    def close(self) -> None:
        self.socket.disable_monitor()
        self.monitor.close(linger=0)
        self.socket.close()


class _Worker:
    """The state of the connection's thread."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._line: _Line | None = None
        self._unsent: dict[str, None] = {}  # ids, in order of arrival
        self.calls: dict[str, list[Call]] = {}

    def add(self, item: Call | bytes) -> None:
        if isinstance(item, bytes):
            if self._line:
                self._line.send([item])
            return
        if self._line and not self.calls:
            self._line.heard_at = time.monotonic()
        self.calls.setdefault(item.id, []).append(item)
        self._unsent[item.id] = None
        if item.op == "cancel":
            self._stop_retrying(item)

    def _stop_retrying(self, cancel: Call) -> None:
        for call in [call for call in self.calls[cancel.id] if call.user == cancel.user]:
            call.patience = None
            if call.refusal and not call.sent:
                self._finish(call, call.refusal)

    def step(self, wake_fd: int) -> None:
        """Sends what is due, waits a little, and handles what came."""
        self._send_due()
        poller = zmq.Poller()
        poller.register(wake_fd, zmq.POLLIN)
        line = self._line
        if line:
            poller.register(line.socket, zmq.POLLIN)
            poller.register(line.monitor, zmq.POLLIN)
        ready = dict(poller.poll(_TICK_MS if self.calls else _IDLE_SECONDS * 1000))
        if wake_fd in ready:
            os.read(wake_fd, 4096)
        if line and line.socket in ready:
            self._receive(line)
        if line is None or line is not self._line:
            return
        if line.monitor in ready:
            self._on_event(line, recv_monitor_message(line.monitor)["event"])
        if line is self._line and self.calls:
            self._check_liveness(line)

    def _send_due(self) -> None:
        now = time.monotonic()
        for id in list(self._unsent):
            calls = self.calls.get(id, [])
            due = [call for call in calls if not call.sent and (call is calls[0] or call.joins(calls[0]))]
            for call in due:
                if call.retry_at > now:
                    break
                self._connect().send(call.frames)
                call.sent = True
            else:
                del self._unsent[id]

    def _connect(self) -> _Line:
        if self._line is None:
            self._line = _Line(self._address)
            self._line.socket.connect(self._address.endpoint)
        return self._line

    def _receive(self, line: _Line) -> None:
        while line is self._line:
            try:
                first, *frames = line.socket.recv_multipart(zmq.DONTWAIT)
            except zmq.Again:
                return
            line.heard_at = time.monotonic()
            self._route(Message(json.loads(first), frames))

    def _route(self, message: Message) -> None:
        header = message.header
        if header["id"] is None:
            # The service could not read a request as far as its id, so the culprit is not known.
            self.fail(InvalidRequest, f"the service could not read a request: {header['error']['value']}")
            return
        call = next((call for call in self.calls.get(header["id"], []) if call.sent), None)
        if call is None:
            return
        if header["type"] != "result":
            # After a cut the stream has a gap; the caller takes the rest from the result instead.
            if header["type"] != "output" or not call.cuts:
                call.deliver(message)
        elif header["status"] not in REFUSALS:
            if self._line:
                self._line.brought_result = True
            if call.patience:
                call.patience.renew()
            self._finish(call, message)
        elif not self._retry(call, message):
            self._finish(call, message)

    def _retry(self, call: Call, refusal: Message) -> bool:
        now = time.monotonic()
        call.retry_at = now + max(refusal.header.get("retry_after") or 0, _MIN_RETRY_SECONDS)
        if not call.patience or not call.patience.allows(now, call.retry_at):
            return False
        call.sent, call.refusal = False, refusal
        self._unsent[call.id] = None
        return True

    def _finish(self, call: Call, event: Event) -> None:
        self.calls[call.id].remove(call)
        if self.calls[call.id]:
            self._unsent[call.id] = None
        else:
            del self.calls[call.id]
        call.deliver(event)

    def _on_event(self, line: _Line, event: int) -> None:
        if event == zmq.EVENT_CONNECTED:
            line.connected = True
        elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            line.greeted = True
        elif event in (zmq.EVENT_HANDSHAKE_FAILED_AUTH, zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL):
            self.fail(AuthenticationError, self._handshake_advice())
        elif event == zmq.EVENT_DISCONNECTED:
            self._receive(line)
            self._on_cut(line)

    def _handshake_advice(self) -> str:
        return (
            f"{self._address.endpoint} refused the connection: check that it is a tenant's jobs socket, that "
            "`key` is among that tenant's client_keys, and that `server_key` is the service's public key"
        )

    def _on_cut(self, line: _Line) -> None:
        """Sends everything again. The service runs an id at most once, so that is safe."""
        self.hang_up()
        calls = self._all_calls()
        for call in calls:
            call.cuts += call.sent
            # The service also cuts a connection whose replies pile up, and each try then leaves fewer.
            call.fruitless_cuts += call.sent and not line.brought_result
            call.sent = False
            self._unsent[call.id] = None
        suspect = max(calls, key=lambda call: sum(map(len, call.frames)), default=None)
        if suspect is None or suspect.fruitless_cuts <= _MAX_CUTS:
            return
        if line.greeted:
            problem = "keeps cutting the connection: is the request larger than its limits allow?"
            self._finish(suspect, ServiceUnavailable(f"the service at {self._address.endpoint} {problem}"))
        else:
            self.fail(AuthenticationError, self._handshake_advice())

    def _check_liveness(self, line: _Line) -> None:
        now = time.monotonic()
        endpoint = self._address.endpoint
        if not line.connected:
            if now - line.heard_at > self._address.connect_timeout:
                was_up = any(call.cuts for call in self._all_calls())
                problem = "went away" if was_up else "is not running (start it with `lockgate serve`)"
                self.fail(ServiceUnavailable, f"the service at {endpoint} {problem}")
        elif line.probed_at <= line.heard_at:
            if now - line.heard_at > _PROBE_SECONDS:
                line.probed_at = now
                line.send([json.dumps({"op": "status", "id": uuid.uuid4().hex}).encode()])
        elif now - line.probed_at > self._address.silence_timeout:
            self.fail(ServiceUnavailable, f"the service at {endpoint} has stopped answering")

    def _all_calls(self) -> list[Call]:
        return [call for calls in self.calls.values() for call in calls]

    def fail(self, kind: type[LockgateError], text: str) -> None:
        self.hang_up()
        for call in self._all_calls():
            self._finish(call, kind(text))

    def hang_up(self) -> None:
        if self._line:
            self._line.close()
            self._line = None


class Connection:
    """Safe to use from any thread."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._inbox: queue.SimpleQueue[Call | bytes] = queue.SimpleQueue()
        self._lock = threading.RLock()  # a generator's clean-up can submit from within the collector
        self._wake_fd: int | None = None  # None while there is no thread
        self._clean_ups: set[Call] = set()
        self._pid = os.getpid()
        atexit.register(self.await_clean_ups)

    def submit(self, item: Call | bytes) -> None:
        """Takes a Call, or an encoded message that gets no answer."""
        with self._lock:
            if self._wake_fd is None:
                self._start()
            assert self._wake_fd is not None
            self._inbox.put(item)
            with contextlib.suppress(BlockingIOError):  # a full pipe wakes the thread just as well
                os.write(self._wake_fd, b"!")

    def clean_up(self, call: Call) -> None:
        """Submits a call that only the end of the program waits for."""
        deliver = call.deliver

        def finish(event: Event) -> None:
            deliver(event)  # first, since it may call for another
            self._clean_ups.discard(call)

        call.deliver = finish
        self._clean_ups.add(call)
        self.submit(call)

    def await_clean_ups(self) -> None:
        """Ctrl-C ends a program at once, but its jobs must still be stopped, and its sessions closed."""
        deadline = time.monotonic() + _EXIT_SECONDS
        while self._clean_ups and self._pid == os.getpid() and time.monotonic() < deadline:
            time.sleep(_MIN_RETRY_SECONDS)

    def _start(self) -> None:
        read_fd, write_fd = os.pipe()
        os.set_blocking(write_fd, False)
        thread = threading.Thread(target=self._serve, args=(read_fd, write_fd), name="lockgate", daemon=True)
        try:
            thread.start()
        finally:
            if thread in threading.enumerate():  # Ctrl-C can come while `start` waits for it
                self._wake_fd = write_fd

    def _serve(self, read_fd: int, write_fd: int) -> None:
        worker = _Worker(self._address)
        busy_at = time.monotonic()
        while time.monotonic() - busy_at < _IDLE_SECONDS or not self._retire():
            try:
                while not self._inbox.empty():
                    worker.add(self._inbox.get())
                worker.step(read_fd)
            except Exception as error:  # whatever it was, callers must not be left waiting
                worker.fail(ServiceUnavailable, f"cannot talk to {self._address.endpoint}: {error!r}")
            if worker.calls or not self._inbox.empty():
                busy_at = time.monotonic()
        worker.hang_up()
        os.close(read_fd)
        os.close(write_fd)

    def _retire(self) -> bool:
        with self._lock:
            if not self._inbox.empty():
                return False
            self._wake_fd = None
            return True


def connection_to(address: Address) -> Connection:
    return _connection(address, os.getpid())


# Both are kept per process id: a forked child has neither its parent's threads nor the use of its sockets.
@functools.cache
def _connection(address: Address, pid: int) -> Connection:
    return Connection(address)


@functools.cache
def _context(pid: int) -> zmq.Context[zmq.Socket[bytes]]:
    return zmq.Context()
