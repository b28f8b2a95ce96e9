"""Messages to and from the executor, framed as in protocol/message.h."""

from __future__ import annotations

from _thread import allocate_lock
from collections.abc import Sequence
from json import JSONDecoder, JSONEncoder
from os import readv, write
from struct import Struct
from typing import Any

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

    def receive(self) -> tuple[dict[str, Any], list[memoryview]]:
        body = self._read(_PREFIX.unpack(self._read(_PREFIX.size))[0])
        pieces = []
        while body:
            end = _SIZE.size + _SIZE.unpack_from(body)[0]
            pieces.append(body[_SIZE.size : end])
            body = body[end:]
        return parse_json(str(pieces[0], "utf-8")), pieces[1:]

    def send(self, header: dict[str, Any], parts: Sequence[bytes] = ()) -> None:
        pieces: list[bytes] = []
        for piece in (encode_json(header), *parts):
            pieces += (_SIZE.pack(len(piece)), piece)
        size = sum(map(len, pieces))
        pieces.insert(0, _PREFIX.pack(size, 0))
        with self._sending:
            for piece in [b"".join(pieces)] if size < _JOIN_LIMIT else pieces:
                rest = memoryview(piece)
                while rest:
                    rest = rest[write(self._fd, rest) :]
