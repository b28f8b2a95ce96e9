"""The connections to one service: opens them, carries a request on each, and keeps them for the next."""

from __future__ import annotations

import errno
import selectors
import socket
import ssl
import time
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Callable

from .._address import Address, HttpAddress
from .._calls import IDLE_SECONDS, Event, Message
from .._errors import AuthenticationError, ServiceUnavailable
from .channel import Channel, NotHttp, Step
from .messages import ForeignBody, Response, http_request, tunnel_request

# A name service could say anything of "localhost", and a token goes there in clear.
_LOCALHOST = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_NOT_TLS = ("WRONG_VERSION_NUMBER", "UNKNOWN_PROTOCOL", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")


@dataclass(eq=False)
class Attempt:
    """One try at a request. It ends with one call of `on_end` or `on_loss`, unless it is aborted."""

    frames: Sequence[bytes]
    on_event: Callable[[Attempt, Message], None]
    """For the messages of a stream that come before its result."""
    on_end: Callable[[Attempt, Event | None], None]
    """None for a request that gets no reply."""
    on_loss: Callable[[Attempt, OSError], None]
    channel: Channel | None = None
    steps: Step[Event | None] | None = None
    is_reused: bool = False
    is_connected: bool = False
    has_response: bool = False
    has_ended: bool = False
    waits_since: float | None = None
    """Set while all is sent, and no message is half received."""


def _tls_context(http: HttpAddress) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=http.certificates)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context


class Pool:
    def __init__(self, address: Address, http: HttpAddress) -> None:
        self._address = address
        self._http = http
        self._tls = _tls_context(http) if http.is_tls else None
        self._selector = selectors.DefaultSelector()
        self._wake_fd: int | None = None
        self._targets: list[tuple[int, Any]] = []
        self._idle: dict[Channel, float] = {}  # since when, oldest first
        self._deadlines: dict[Attempt, float] = {}
        self.attempts: set[Attempt] = set()
        self.opening: set[Attempt] = set()

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    def start(self, attempt: Attempt) -> None:
        if self._idle:
            attempt.channel, _ = self._idle.popitem()
            attempt.is_reused = True
        self.attempts.add(attempt)
        attempt.steps = self._steps(attempt)
        self._advance(attempt)

    def abort(self, attempt: Attempt) -> None:
        self.attempts.discard(attempt)
        self.opening.discard(attempt)
        self._deadlines.pop(attempt, None)
        attempt.steps = None
        self._drop_channel(attempt)

    def close(self) -> None:
        for attempt in list(self.attempts):
            self.abort(attempt)
        for channel in list(self._idle):
            self._close_channel(channel)
        self._selector.close()

    def wait(self, wake_fd: int, seconds: float) -> bool:
        """Moves on whatever is ready within that time. True if `wake_fd` can be read."""
        if self._wake_fd is None:
            self._wake_fd = self._selector.register(wake_fd, selectors.EVENT_READ).fd
        ready = [key for key, _ in self._selector.select(seconds)]
        now = time.monotonic()
        for key in ready:
            if isinstance(key.data, Channel):  # the server has closed it
                self._close_channel(key.data)
            elif key.data in self.attempts:
                self._advance(key.data)
        for attempt in [attempt for attempt, deadline in self._deadlines.items() if deadline < now]:
            if self._deadlines.pop(attempt, None):
                self._advance(attempt, TimeoutError(errno.ETIMEDOUT, "timed out"))
        while self._idle and now - next(iter(self._idle.values())) > IDLE_SECONDS:
            self._close_channel(next(iter(self._idle)))
        return any(key.fd == wake_fd for key in ready)

    def _close_channel(self, channel: Channel) -> None:
        self._idle.pop(channel, None)
        self._selector.unregister(channel.fd)
        channel.close()

    def _drop_channel(self, attempt: Attempt) -> None:
        if attempt.channel:
            self._close_channel(attempt.channel)
            attempt.channel = None

    def _advance(self, attempt: Attempt, error: OSError | None = None) -> None:
        assert attempt.steps
        try:
            events = attempt.steps.throw(error) if error else next(attempt.steps)
        except StopIteration as end:
            self.abort(attempt)
            self._end(attempt, end.value)
        except (NotHttp, OSError) as failure:
            self.abort(attempt)
            self._targets = []
            self._fail(attempt, failure)
        else:
            assert attempt.channel
            self._selector.modify(attempt.channel.fd, events, attempt)

    def _end(self, attempt: Attempt, event: Event | None) -> None:
        if not attempt.has_ended:
            attempt.has_ended = True
            attempt.on_end(attempt, event)

    def _fail(self, attempt: Attempt, failure: NotHttp | OSError) -> None:
        """Only what may pass by itself is a loss."""
        endpoint = self._address.endpoint
        if isinstance(failure, NotHttp):
            advice = "check the endpoint's scheme and port"
            self._end(
                attempt, ServiceUnavailable(f"{endpoint} is not lockgate's HTTP API: {failure}; {advice}")
            )
        elif isinstance(failure, ssl.SSLCertVerificationError):
            problem = f"the certificate of {endpoint} is not valid: {failure.verify_message.rstrip('.')}"
            self._end(attempt, AuthenticationError(f"{problem}; for a private authority, pass `ca_file`"))
        elif isinstance(failure, ssl.SSLError) and not attempt.is_connected and failure.reason in _NOT_TLS:
            self._end(
                attempt, ServiceUnavailable(f"{endpoint} does not speak TLS: is it an http:// endpoint?")
            )
        elif not attempt.has_ended:
            attempt.on_loss(attempt, failure)

    def _resolve(self) -> list[tuple[int, Any]]:
        host, port = (peer := self._http.proxy or self._http).host, peer.port
        if host == "localhost":
            return [(family, (number, port)) for family, number in _LOCALHOST]
        return [(found[0], found[4]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]

    def _connect(self, attempt: Attempt) -> Step[Channel]:
        """Tries each of the host's addresses. The one that works is the first for the next connection."""
        targets = self._targets = self._targets or self._resolve()
        failures = []
        for family, target in targets:
            try:
                attempt.channel = channel = Channel(family)
                self._selector.register(channel.fd, selectors.EVENT_WRITE, attempt)
                self._deadlines[attempt] = time.monotonic() + self._address.connect_timeout
                yield from channel.connect(target)
            except OSError as failure:
                failures.append(failure)
                self._drop_channel(attempt)
            else:
                self._targets = sorted(targets, key=lambda other: other[1] != target)
                return channel
        raise failures[0]

    def _open(self, attempt: Attempt) -> Step[Event | None]:
        """Returns a proxy's refusal, if there is one."""
        self.opening.add(attempt)
        channel = yield from self._connect(attempt)
        self._deadlines[attempt] = time.monotonic() + self._address.silence_timeout
        if self._tls and self._http.proxy:
            yield from channel.ask(tunnel_request(self._http))
            head = yield from channel.read_head()
            if head.status != HTTPStatus.OK:
                return Response(self._address, self._http, head, lambda _: None).tunnel_refusal()
        if self._tls:
            yield from channel.start_tls(self._tls, self._http.host)
        self.opening.remove(attempt)
        del self._deadlines[attempt]
        return None

    def _on_event(self, attempt: Attempt, message: Message) -> None:
        if message.header["type"] == "result":  # the stream's last bytes follow, and nobody waits for them
            self._deadlines[attempt] = time.monotonic() + self._address.silence_timeout
            self._end(attempt, message)
        elif not attempt.has_ended:
            attempt.on_event(attempt, message)

    def _steps(self, attempt: Attempt) -> Step[Event | None]:
        if not attempt.channel and (refusal := (yield from self._open(attempt))):
            return refusal
        channel, attempt.is_connected = attempt.channel, True
        assert channel
        yield from channel.ask(*http_request(self._http, attempt.frames))
        attempt.waits_since = time.monotonic()
        head = yield from channel.read_head()
        attempt.has_response = True
        response = Response(self._address, self._http, head, lambda event: self._on_event(attempt, event))
        if head.status == HTTPStatus.OK and not response.is_stream:
            attempt.waits_since = None
        try:
            yield from channel.read_body(response.take)
        except ForeignBody:
            return response.outcome()
        if channel.is_reusable:
            self._selector.modify(channel.fd, selectors.EVENT_READ, channel)
            self._idle[channel], attempt.channel = time.monotonic(), None
        if response.is_stream and not attempt.has_ended:
            raise ConnectionAbortedError(errno.ECONNABORTED, "the stream ended before the result")
        return None if response.is_stream or head.status == HTTPStatus.ACCEPTED else response.outcome()
