"""Functions that the client registered. A call waits while the client runs it."""

from __future__ import annotations

from _thread import allocate_lock
from os import getpid
from typing import Any, Callable

from .channel import Channel, encode_json, parse_json
from .tool_values import restore, simplify

# The executor takes a call past these for a forgery: see executor/sandbox/tool_calls.c.
_MAX_VALUES = 200_000
_MAX_DEPTH = 60
_MAX_INTEGER = 10**300


class ToolError(RuntimeError):
    """The tool raised an exception in the client, or could not be called."""


class BlockStopped(BaseException):
    """The client has ended the block, successfully. Not an Exception, so ordinary handlers let it through."""


def _check(arguments: object) -> None:
    pending = [(arguments, 0)]
    count = 0
    while pending:
        value, depth = pending.pop()
        count += 2 if isinstance(value, (dict, list, tuple)) else 1
        if (
            count > _MAX_VALUES
            or depth > _MAX_DEPTH
            or (isinstance(value, int) and abs(value) > _MAX_INTEGER)
        ):
            raise ValueError("The arguments of the tool call are too large.")
        if isinstance(value, dict):
            if any("\0" in key for key in value):
                raise ValueError("A key in a tool's arguments cannot hold a NUL.")
            value = list(value.values())
        if isinstance(value, list):
            pending += [(item, depth + 1) for item in value]


def _encode(arguments: dict[str, Any]) -> bytes:
    try:
        encoded = encode_json(arguments)
    except (TypeError, ValueError):
        encoded = encode_json(simplify(arguments, _MAX_VALUES, _MAX_DEPTH))
    # The round trip leaves only JSON's own types, and merges keys such as 1 and "1".
    plain = parse_json(encoded.decode())
    _check(plain)
    return encode_json(plain)


class Tools:
    """Calls take turns, because one thread at a time reads the channel."""

    def __init__(self, channel: Channel, after_send: Callable[[], None]) -> None:
        self._channel = channel
        self._after_send = after_send
        self._pid = getpid()
        self._turn = allocate_lock()
        self._last_number = 0
        self._names: list[str] = []
        self._final_refusal = ""
        self._max_bytes = 0
        self._bytes_left = 0

    def offer(self, names: list[str], max_bytes: int) -> dict[str, Any]:
        """Starts a block. Returns the globals that it gets."""
        self._names = names
        self._final_refusal = ""
        self._bytes_left = self._max_bytes = max_bytes
        return {"ToolError": ToolError, **{name: self._proxy(name) for name in names}} if names else {}

    def withdraw(self) -> None:
        """Ends a block, once no thread is reading the channel for an answer."""
        self._names = []
        with self._turn:
            return

    def _proxy(self, name: str) -> Callable[..., Any]:
        def call(*args: object, **kwargs: object) -> Any:
            return self._call(name, args, kwargs)

        call.__name__ = call.__qualname__ = name
        return call

    def _call(self, name: str, args: object, kwargs: object) -> Any:
        encoded = _encode({"args": args, "kwargs": kwargs})
        if getpid() != self._pid:
            raise ToolError("Tools can be called only from the main process. Use threads instead.")
        with self._turn:
            answer = self._exchange(name, encoded)
        if answer.get("stop"):
            raise BlockStopped
        if answer.get("error") is not None:
            raise ToolError(answer["error"])
        try:
            return restore(answer).get("value")
        except ValueError as error:
            raise ToolError(f"The answer of {name} cannot be read: {error}") from None

    def _exchange(self, name: str, encoded: bytes) -> Any:
        if name not in self._names:
            raise ToolError(f"The tool {name} is not offered to this block.")
        if self._final_refusal:
            raise ToolError(self._final_refusal)
        if len(encoded) > self._bytes_left:
            raise ToolError(
                f"A block may send its tools {self._max_bytes} bytes in all. "
                f"This call has {len(encoded)}, and {self._bytes_left} are left."
            )
        self._bytes_left -= len(encoded)
        self._last_number += 1
        self._channel.send({"type": "tool_call", "call": self._last_number, "name": name}, [encoded])
        self._after_send()
        while True:
            header, parts = self._channel.receive()
            if header.get("call") == self._last_number:  # else it answers a call that was interrupted
                answer = parse_json(str(parts[0], "utf-8"))
                if header.get("final"):
                    self._final_refusal = answer["error"]
                return answer
