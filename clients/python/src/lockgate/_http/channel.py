"""One HTTP/1.1 connection, without blocking, so that a single thread can serve a thousand of them.

`http.client` would need a thread for each. A step that may wait is a generator, which yields the selector
events that it waits for. A connection that fails raises OSError.
"""

from __future__ import annotations

import errno
import os
import re
import socket
import ssl
from collections.abc import Generator
from selectors import EVENT_READ, EVENT_WRITE
from typing import Any, Callable, NamedTuple, TypeVar

_Value = TypeVar("_Value")
Step = Generator[int, None, _Value]

_PIECE_BYTES = 256 << 10
_MAX_HEAD_BYTES = 64 << 10
_VERSION = b"HTTP/1."
_STATUS_LINE = re.compile(r"HTTP/1\.(\d) +([1-9]\d\d)(?: (.*))?")
_FIRST_FINAL_STATUS = 200
_WITHOUT_BODY = (204, 304)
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
    keeps_alive: bool

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()


def _parse_head(lines: list[str]) -> Head:
    match = _STATUS_LINE.fullmatch(lines[0])
    if not match:
        raise NotHttp("its status line is malformed")
    fields = (line.partition(":") for line in lines[1:])
    headers = {name.strip().lower(): value.strip() for name, _, value in fields}
    keeps_alive = match[1] != "0" and "close" not in headers.get("connection", "").lower()
    return Head(int(match[2]), match[3] or "", headers, keeps_alive)


def _size(text: str, base: int) -> int:
    if not re.fullmatch(r"[0-9a-fA-F]{1,16}" if base == 16 else r"[0-9]{1,19}", text):
        raise NotHttp("the length of its body is malformed")
    return int(text, base)


class Channel:
    def __init__(self, family: int) -> None:
        self._socket = socket.socket(family, socket.SOCK_STREAM)
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        self._unread = bytearray()
        self._is_reusable = True
        self.fd = self._socket.fileno()

    @property
    def is_reusable(self) -> bool:
        """Once a response has been read to its end."""
        return self._is_reusable and not self._unread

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
        if self._unread:  # else a proxy's own words would pass for the service's
            raise NotHttp("it sent data before the TLS handshake")
        secured = context.wrap_socket(self._socket, server_hostname=host, do_handshake_on_connect=False)
        self._socket = secured
        while True:
            try:
                return secured.do_handshake()
            except _NOT_YET as wait:
                yield EVENT_WRITE if isinstance(wait, ssl.SSLWantWriteError) else EVENT_READ

    def send(self, data: bytes) -> Step[None]:
        """Stops short at an answer: a server may refuse a request without reading it, and hang up."""
        rest = memoryview(data)
        while True:
            try:
                rest = rest[self._socket.send(rest[:_PIECE_BYTES]) :]
            except _NOT_YET:
                pass
            except OSError:
                if not self._has_answer():
                    raise
            if not rest:
                return
            if self._has_answer():
                self._is_reusable = False
                return
            yield EVENT_READ | EVENT_WRITE

    def _has_answer(self) -> bool:
        try:
            return bool(self._unread) or self._receive()
        except _NOT_YET:
            return False

    def _receive(self) -> bool:
        piece = self._socket.recv(_PIECE_BYTES)
        if not piece:
            raise ConnectionAbortedError(errno.ECONNABORTED, "the connection was closed")
        self._unread += piece
        return True

    def _fill(self) -> Step[None]:
        """Always waits first, so that a long response does not hold up the others."""
        wanted = EVENT_READ
        while True:
            if not (isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()):
                yield wanted
            try:
                self._receive()
                return
            except _NOT_YET as wait:
                wanted = EVENT_WRITE if isinstance(wait, ssl.SSLWantWriteError) else EVENT_READ

    def _read_line(self) -> Step[str]:
        while (end := self._unread.find(b"\n", 0, _MAX_HEAD_BYTES)) < 0:
            if len(self._unread) >= _MAX_HEAD_BYTES:
                raise NotHttp("a line of its answer is too long")
            yield from self._fill()
        line = self._unread[:end].decode("latin-1").rstrip("\r")
        del self._unread[: end + 1]
        return line

    def _read_lines(self) -> Step[list[str]]:
        """Up to an empty one."""
        lines, size = [], 0
        while line := (yield from self._read_line()):
            lines.append(line)
            size += len(line)
            if size > _MAX_HEAD_BYTES:
                raise NotHttp("its headers are too long")
        return lines

    def read_head(self) -> Step[Head]:
        while True:
            # Another protocol may never send a line end.
            while not self._unread.startswith(_VERSION):
                if not _VERSION.startswith(self._unread):
                    raise NotHttp("it does not answer in HTTP")
                yield from self._fill()
            head = _parse_head((yield from self._read_lines()))
            if head.status >= _FIRST_FINAL_STATUS:
                return head

    def _read_exactly(self, size: int, take: Callable[[bytearray], None]) -> Step[None]:
        while size:
            if not self._unread:
                yield from self._fill()
            piece = self._unread[:size]
            del self._unread[:size]
            size -= len(piece)
            take(piece)

    def _read_chunks(self, take: Callable[[bytearray], None]) -> Step[None]:
        while size := _size((yield from self._read_line()).partition(";")[0].strip(), 16):
            yield from self._read_exactly(size, take)
            if (yield from self._read_line()):
                raise NotHttp("a chunk is longer than it says")
        yield from self._read_lines()

    def _read_until_closed(self, take: Callable[[bytearray], None]) -> Step[None]:
        self._is_reusable = False
        while True:
            yield from self._read_exactly(len(self._unread), take)
            try:
                yield from self._fill()
            except ConnectionAbortedError:
                return

    def read_body(self, head: Head, take: Callable[[bytearray], None]) -> Step[None]:
        self._is_reusable &= head.keeps_alive
        if head.status in _WITHOUT_BODY:
            return
        if "chunked" in head.headers.get("transfer-encoding", "").lower():
            yield from self._read_chunks(take)
        elif "content-length" in head.headers:
            yield from self._read_exactly(_size(head.headers["content-length"], 10), take)
        else:
            yield from self._read_until_closed(take)
