"""Calls over ZeroMQ: one DEALER socket carries them all, in order.

The socket's events tell of a cut, and a quiet service is asked for its status.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import time
import uuid
from collections.abc import Sequence

import zmq
from zmq.utils.monitor import recv_monitor_message

from ._address import Address
from ._calls import MAX_CUTS, PROBE_SECONDS, REFUSALS, Call, Message, Worker
from ._errors import AuthenticationError, InvalidRequest, ServiceUnavailable

_RECONNECT_MS = 25
_EVENTS = (
    zmq.EVENT_CONNECTED
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
)


# Kept per process id: a forked child cannot use its parent's sockets.
@functools.cache
def _context(pid: int) -> zmq.Context[zmq.Socket[bytes]]:
    return zmq.Context()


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


class ZeroMqWorker(Worker):
    def __init__(self, address: Address) -> None:
        super().__init__()
        self._address = address
        self._line: _Line | None = None

    def add(self, call: Call) -> None:
        if self._line and not self.calls:
            self._line.heard_at = time.monotonic()
        super().add(call)

    def _send(self, call: Call) -> None:
        if self._line is None:
            self._line = _Line(self._address)
            self._line.socket.connect(self._address.endpoint)
        self._line.send(call.frames)

    def send_answer(self, answer: bytes) -> None:
        if self._line:
            self._line.send([answer])

    def _wait(self, wake_fd: int, seconds: float) -> bool:
        poller = zmq.Poller()
        poller.register(wake_fd, zmq.POLLIN)
        line = self._line
        if line:
            poller.register(line.socket, zmq.POLLIN)
            poller.register(line.monitor, zmq.POLLIN)
        ready = dict(poller.poll(round(seconds * 1000)))
        if line and line.socket in ready:
            self._receive(line)
        if line and line is self._line and line.monitor in ready:
            self._on_event(line, recv_monitor_message(line.monitor)["event"])
        if line and line is self._line and self.calls:
            self._check_liveness(line)
        return wake_fd in ready

    def _receive(self, line: _Line) -> None:
        while line is self._line:
            try:
                first, *frames = line.socket.recv_multipart(zmq.DONTWAIT)
            except zmq.Again:
                return
            line.heard_at = time.monotonic()
            self._route(line, Message(json.loads(first), frames))

    def _route(self, line: _Line, message: Message) -> None:
        header = message.header
        if header["id"] is None:
            # The service could not read a request as far as its id, so the culprit is not known.
            self.fail(InvalidRequest, f"the service could not read a request: {header['error']['value']}")
            return
        call = next((call for call in self.calls.get(header["id"], []) if call.sent), None)
        if call is None:
            return
        line.brought_result |= header["type"] == "result" and header["status"] not in REFUSALS
        self._take(call, message)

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
        if suspect is None or suspect.fruitless_cuts <= MAX_CUTS:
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
            if now - line.heard_at > PROBE_SECONDS:
                line.probed_at = now
                line.send([json.dumps({"op": "status", "id": uuid.uuid4().hex}).encode()])
        elif now - line.probed_at > self._address.silence_timeout:
            self.fail(ServiceUnavailable, f"the service at {endpoint} has stopped answering")

    def hang_up(self) -> None:
        if self._line:
            self._line.close()
            self._line = None
