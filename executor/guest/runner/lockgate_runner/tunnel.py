"""The relay's part in the network: it listens at the proxy's port, and carries connections over the stream.

executor/egress/tunnel.h has the messages, and tunnel_streams.h there the frames inside them.
"""

from __future__ import annotations

from _socket import (
    AF_INET,
    IPPROTO_TCP,
    SHUT_WR,
    SO_LINGER,
    SOCK_STREAM,
    SOL_SOCKET,
    TCP_NODELAY,
    socket,
)
from contextlib import suppress
from struct import Struct, pack
from typing import Any

from .channel import Channel

_OPEN, _DATA, _CREDIT, _END, _RESET, _CLOSE = range(6)
_HEADER = Struct("<BHxI")  # the kind, the slot and a count
_SLOTS = 128
_WINDOW_SIZE = _CHUNK_SIZE = 1 << 16
_LEAST_CREDIT = _WINDOW_SIZE // 4
_BACKLOG = 1024
_RESET_ON_CLOSE = pack("ii", 1, 0)


class _Connection:
    def __init__(self, slot: int, fd: int) -> None:
        self.slot = slot
        self.socket = socket(AF_INET, SOCK_STREAM, 0, fd)
        self.socket.setblocking(False)
        with suppress(OSError):
            self.socket.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
        self.credit = _WINDOW_SIZE
        self.unsent = bytearray()  # to the job
        self.unacknowledged = 0
        self.job_ended = False
        self.broken = False
        self.ending: int | None = None  # the proxy's END or CLOSE, which waits for `unsent`


class Tunnel:
    def __init__(self, port: int, to_executor: Channel) -> None:
        self._to_executor = to_executor
        self._listener = socket(AF_INET, SOCK_STREAM)
        self._listener.bind(("127.0.0.1", port))
        self._listener.listen(_BACKLOG)
        self._listener.setblocking(False)
        self._listens = True
        self._proxy_number = 0
        self._is_open = False
        self._connections: dict[int, _Connection] = {}
        self._incoming = bytearray()
        self._outgoing = bytearray()
        self._room = 0

    def add_descriptors(self, reading: list[int], writing: list[int]) -> None:
        """Those to wait for."""
        if len(self._outgoing) < _CHUNK_SIZE:
            reading += [c.socket.fileno() for c in self._connections.values() if c.credit and not c.job_ended]
        if self._listens and len(self._connections) < _SLOTS:
            reading.append(self._listener.fileno())
        writing += [c.socket.fileno() for c in self._connections.values() if c.unsent]

    def serve(self, readable: list[int], writable: list[int]) -> None:
        """Those may be out of date, and may hold descriptors of others."""
        for connection in list(self._connections.values()):
            fd = connection.socket.fileno()
            if fd in readable and connection.credit and not connection.job_ended:
                self._read(connection)
            if fd in writable:
                self._write(connection)
        if self._listens and self._listener.fileno() in readable:
            self._accept()
        while size := min(len(self._outgoing), self._room, _CHUNK_SIZE):
            header = {"type": "tunnel", "proxy": self._proxy_number}
            self._to_executor.send(header, [bytes(self._outgoing[:size])])
            del self._outgoing[:size]
            self._room -= size

    def obey(self, command: dict[str, Any], parts: list[memoryview]) -> None:
        kind = command["type"]
        if kind == "tunnel":
            self._incoming += parts[0]
            self._take_frames()
        elif kind == "tunnel_room":
            self._room += command["room"]
        elif kind == "tunnel_open":
            self._proxy_number += 1
            self._room = command["room"]
            self._is_open = self._listens = True
        elif kind == "tunnel_close":
            for connection in list(self._connections.values()):
                self._close(connection)
            self._incoming.clear()
            self._outgoing.clear()
            self._is_open = False
        elif kind == "tunnel_forbid":
            self._listener.close()
            self._listens = False

    def _queue(self, kind: int, connection: _Connection, count: int = 0) -> None:
        """After its CLOSE, the proxy wants to hear no more."""
        if connection.ending != _CLOSE:
            self._outgoing += _HEADER.pack(kind, connection.slot, count)

    def _accept(self) -> None:
        if not self._is_open:  # it waits in the kernel until a proxy comes
            self._listens = False
            self._to_executor.send({"type": "tunnel_wanted"})
            return
        with suppress(OSError):  # there are no more
            for slot in range(_SLOTS):
                if slot not in self._connections:
                    fd = self._listener._accept()[0]  # type: ignore[attr-defined]
                    self._connections[slot] = _Connection(slot, fd)
                    self._queue(_OPEN, self._connections[slot])

    def _read(self, connection: _Connection) -> None:
        try:
            data = connection.socket.recv(connection.credit)
        except BlockingIOError:
            return
        except OSError:
            self._break(connection)
            return
        connection.job_ended = not data
        if connection.ending != _CLOSE:
            connection.credit -= len(data)
            self._queue(_DATA if data else _END, connection, len(data))
            self._outgoing += data

    def _break(self, connection: _Connection) -> None:
        """The slot stays taken until the proxy frees it."""
        connection.broken = connection.job_ended = True
        connection.unsent.clear()
        self._queue(_RESET, connection)
        if connection.ending == _CLOSE:
            self._close(connection)

    def _write(self, connection: _Connection) -> None:
        try:
            if connection.unsent:
                count = connection.socket.send(connection.unsent)
                del connection.unsent[:count]
                connection.unacknowledged += count
        except BlockingIOError:
            return
        except OSError:
            self._break(connection)
            return
        if connection.unacknowledged >= _LEAST_CREDIT:
            self._queue(_CREDIT, connection, connection.unacknowledged)
            connection.unacknowledged = 0
        if connection.ending == _END and not connection.unsent:
            with suppress(OSError):  # the job has gone, and the next read says so
                connection.socket.shutdown(SHUT_WR)
        elif connection.ending == _CLOSE and not connection.unsent:
            self._close(connection)

    def _close(self, connection: _Connection) -> None:
        connection.socket.close()
        self._connections.pop(connection.slot, None)

    def _take_frames(self) -> None:
        while len(self._incoming) >= _HEADER.size:
            kind, slot, count = _HEADER.unpack_from(self._incoming)
            end = _HEADER.size + (count if kind == _DATA else 0)
            if len(self._incoming) < end:
                return
            connection = self._connections[slot]
            if kind == _CREDIT:
                connection.credit += count
            elif kind == _RESET:
                with suppress(OSError):
                    connection.socket.setsockopt(SOL_SOCKET, SO_LINGER, _RESET_ON_CLOSE)
                self._close(connection)
            else:
                if kind != _DATA:
                    connection.ending = kind
                elif not connection.broken:
                    connection.unsent += self._incoming[_HEADER.size : end]
                self._write(connection)
            del self._incoming[:end]
