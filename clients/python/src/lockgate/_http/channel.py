"""One HTTP/1.1 connection, without blocking, so that a single thread can serve a thousand of them.

h11 reads and writes the protocol, and this file moves its bytes. A step that may wait is a generator, which
yields the selector events that it waits for. A connection that fails raises OSError.
"""

from __future__ import annotations

import errno
import os
import socket
import ssl
from collections.abc import Generator
from http import HTTPStatus
from selectors import EVENT_READ, EVENT_WRITE
from typing import Any, Callable, NamedTuple, TypeVar

import h11

_Value = TypeVar("_Value")
Step = Generator[int, None, _Value]

_PIECE_BYTES = 256 << 10
_MAX_HEAD_BYTES = 64 << 10
_VERSION = b"HTTP/1."
# A quiet block's connection may be dropped on the way without a word, while others still work.
_KEEPALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class NotHttp(Exception):
    """The peer speaks another protocol, or breaks this one."""


class Head(NamedTuple):
    status: int
    reason: str
    headers: dict[str, str]
    """By their names in lower case."""

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()


def _new_parser() -> h11.Connection:
    return h11.Connection(h11.CLIENT, max_incomplete_event_size=_MAX_HEAD_BYTES)


class Channel:
    def __init__(self, family: int) -> None:
        self._socket = socket.socket(family, socket.SOCK_STREAM)
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        self._http = _new_parser()
        self._is_sent_whole = False
        self.fd = self._socket.fileno()

    @property
    def is_reusable(self) -> bool:
        """Once a response has been read to its end."""
        return self._is_sent_whole and self._http.their_state is h11.DONE and not self._unread()

    def close(self) -> None:
        self._socket.close()

    def connect(self, target: Any) -> Step[None]:
        code = self._socket.connect_ex(target)
        if code == errno.EINPROGRESS:
            yield EVENT_WRITE
            code = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if code:
            raise OSError(code, os.strerror(code))

    def start_tls(self, context: ssl.SSLContext, host: str) -> Step[None]:
        if self._unread():  # else a proxy's own words would pass for the service's
            raise NotHttp("it sent data before the TLS handshake")
        self._http = _new_parser()  # a tunnel starts afresh
        secured = context.wrap_socket(self._socket, server_hostname=host, do_handshake_on_connect=False)
        self._socket = secured
        while True:
            try:
                return secured.do_handshake()
            except _NOT_YET as wait:
                yield EVENT_WRITE if isinstance(wait, ssl.SSLWantWriteError) else EVENT_READ

    def ask(self, request: h11.Request, body: bytes = b"") -> Step[None]:
        if self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
        events = (request, h11.Data(body), h11.EndOfMessage())
        self._is_sent_whole = yield from self._send(b"".join(self._http.send(each) for each in events))

    def read_head(self) -> Step[Head]:
        while not isinstance(event := (yield from self._next_event()), h11.Response):
            pass  # such as 103 Early Hints
        headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
        return Head(event.status_code, event.reason.decode("latin-1"), headers)

    def read_body(self, take: Callable[[bytes], None]) -> Step[None]:
        while isinstance(event := (yield from self._next_event()), h11.Data):
            take(event.data)

    def _unread(self) -> bytes:
        return self._http.trailing_data[0]

    def _send(self, data: bytes) -> Step[bool]:
        """False if an answer came first: a server may refuse a request without reading it, and hang up."""
        rest = memoryview(data)
        while True:
            try:
                rest = rest[self._socket.send(rest[:_PIECE_BYTES]) :]
            except _NOT_YET:
                pass
            except OSError:
                if not self._has_answer():
                    raise
                return False
            if not rest or self._has_answer():
                return not rest
            yield EVENT_READ | EVENT_WRITE

    def _has_answer(self) -> bool:
        try:
            self._http.receive_data(self._socket.recv(_PIECE_BYTES))
        except _NOT_YET:
            return False
        return True

    def _receive(self) -> Step[bytes]:
        """Always waits first, so that a long response does not hold up the others."""
        wanted = EVENT_READ
        while True:
            if not (isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()):
                yield wanted
            try:
                return self._socket.recv(_PIECE_BYTES)
            except _NOT_YET as wait:
                wanted = EVENT_WRITE if isinstance(wait, ssl.SSLWantWriteError) else EVENT_READ

    def _next_event(self) -> Step[object]:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                # Another protocol may never send the empty line that h11 waits for.
                is_head = self._http.their_state is h11.SEND_RESPONSE
                if is_head and not _VERSION.startswith(self._unread()[: len(_VERSION)]):
                    raise NotHttp("it does not answer in HTTP")
                self._http.receive_data((yield from self._receive()))
        except h11.RemoteProtocolError as error:  # its text quotes the peer, which may repeat the token
            _, is_closed = self._http.trailing_data
            if is_closed:
                raise ConnectionAbortedError(errno.ECONNABORTED, "the connection was closed") from None
            is_long = error.error_status_hint == HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
            raise NotHttp("its headers are too long" if is_long else "its answer is malformed") from None
        return event
