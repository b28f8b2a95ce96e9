"""Messages to and from the executor, framed as in protocol/message.h."""

from __future__ import annotations

from _thread import allocate_lock
from collections.abc import Iterator, Sequence
from json import JSONDecoder, JSONEncoder
from os import readv, write
from struct import Struct
from struct import error as StructError
from typing import Any

CHANNEL_FD = 255  # as in executor/guest/jail/spec.h

_PREFIX = Struct("<II")
_SIZE = Struct("<I")
_JOIN_LIMIT = 1 << 16

# Of a report's size, what is kept for the error, the denials and the names of files.
RESERVED_BYTES = 3 << 20

Header = dict[str, Any]
Answer = tuple[Header, list[bytes]]

parse_json = JSONDecoder().decode
_encoder = JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode_json(value: object) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, becomes a question mark."""
    return _encoder.encode(value).encode("utf-8", "replace")


def encode_message(header: Header, parts: Sequence[Any]) -> list[Any]:
    """The pieces to write, in order. Large parts are not copied."""
    pieces: list[Any] = []
    for piece in (encode_json(header), *parts):
        pieces += (_SIZE.pack(len(piece)), piece)
    size = sum(map(len, pieces))
    pieces.insert(0, _PREFIX.pack(size, 0))
    return [b"".join(pieces)] if size < _JOIN_LIMIT else pieces


def _decode(body: memoryview) -> tuple[Header, list[memoryview]]:
    pieces = []
    while body:
        end = _SIZE.size + _SIZE.unpack_from(body)[0]
        pieces.append(body[_SIZE.size : end])
        body = body[end:]
    return parse_json(str(pieces[0], "utf-8")), pieces[1:]


class Channel:
    """Reading survives an exception from a signal handler between messages, which is where it waits."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._sending = allocate_lock()

    @property
    def is_sending(self) -> bool:
        return self._sending.locked()

    def _read(self, size: int) -> memoryview:
        rest = whole = memoryview(bytearray(size))
        while rest:
            count = readv(self._fd, [rest])
            if not count:
                raise EOFError
            rest = rest[count:]
        return whole

    def _read_size(self) -> int:
        size: int = _PREFIX.unpack(self._read(_PREFIX.size))[0]
        return size

    def _read_message(self, size: int) -> tuple[Header, list[memoryview]]:
        return _decode(self._read(size))

    def receive(self) -> tuple[Header, list[memoryview]]:
        return self._read_message(self._read_size())

    def send(self, header: Header, parts: Sequence[bytes] = (), introduction: Header | None = None) -> None:
        """No other thread's message comes between the introduction and this one."""
        pieces = encode_message(header, parts)
        if introduction:
            pieces[:0] = encode_message(introduction, ())
        with self._sending:
            for piece in pieces:
                rest = memoryview(piece)
                while rest:
                    rest = rest[write(self._fd, rest) :]


class MessageBuffer:
    """Reads messages from bytes that come in any pieces. Raises ValueError for what is none."""

    def __init__(self) -> None:
        self.max_bytes = 0
        self._data = bytearray()

    def add(self, data: bytes) -> Iterator[tuple[Header, list[Any]]]:
        self._data += data
        while len(self._data) >= _PREFIX.size:
            size = _PREFIX.unpack_from(self._data)[0]
            if not _SIZE.size <= size <= self.max_bytes:
                raise ValueError("a message has a bad size")
            if len(self._data) < _PREFIX.size + size:
                return
            whole, self._data = self._data, self._data[_PREFIX.size + size :]
            try:
                message = _decode(memoryview(whole)[_PREFIX.size : _PREFIX.size + size])
            except StructError as error:
                raise ValueError("a message has a bad part") from error
            yield message
