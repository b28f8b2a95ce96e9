"""The requests that are under way on a connection, and what is the same for them over any transport."""

from __future__ import annotations

import abc
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple, Union

from ._errors import LockgateError
from ._turns import Turn

TICK_SECONDS = 0.05
IDLE_SECONDS = 10
PROBE_SECONDS = 1.0
MIN_RETRY_SECONDS = 0.02
# A request that is itself the reason for the cut, such as an oversize one, must not be sent for ever.
MAX_CUTS = 3

REFUSALS = ("throttled", "unavailable")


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
    turn: Turn | None = None
    sent: bool = False
    cuts: int = 0
    fruitless_cuts: int = 0  # of connections that brought no result
    refusal: Message | None = None
    retry_at: float = 0.0

    def joins(self, first: Call) -> bool:
        """Whether both can be under way with one id: only if they are due the very same result."""
        return self.op in ("cancel", "fetch") and self.user == first.user


class Worker(abc.ABC):
    """The state of the connection's thread. A subclass moves the messages."""

    def __init__(self) -> None:
        self._unsent: dict[str, None] = {}  # ids, in order of arrival
        self.calls: dict[str, list[Call]] = {}

    @abc.abstractmethod
    def _send(self, call: Call) -> None: ...

    @abc.abstractmethod
    def send_answer(self, answer: bytes) -> None:
        """Sends a `tool_result`, which gets no reply."""

    @abc.abstractmethod
    def _wait(self, wake_fd: int, seconds: float) -> bool:
        """Handles what comes within that time. True if `wake_fd` can be read."""

    @abc.abstractmethod
    def hang_up(self) -> None:
        """Closes every socket. A later call opens them again."""

    def add(self, call: Call) -> None:
        self.calls.setdefault(call.id, []).append(call)
        self._unsent[call.id] = None
        if call.op == "cancel":
            self._stop_retrying(call)

    def _stop_retrying(self, cancel: Call) -> None:
        for call in [call for call in self.calls[cancel.id] if call.user == cancel.user]:
            call.patience = None
            if call.refusal and not call.sent:
                self._finish(call, call.refusal)

    def step(self, wake_fd: int) -> bool:
        """Sends what is due, waits a little, and handles what came. True if `wake_fd` can be read."""
        self._send_due()
        return self._wait(wake_fd, TICK_SECONDS if self.calls else IDLE_SECONDS)

    def _send_due(self) -> None:
        now = time.monotonic()
        for id in list(self._unsent):
            del self._unsent[id]  # first: a call may end as it is sent, and the next of its id is then due
            calls = self.calls.get(id, [])
            due = [call for call in calls if not call.sent and (call is calls[0] or call.joins(calls[0]))]
            for call in due:
                if call.retry_at > now:
                    self._unsent[id] = None
                    break
                call.sent = True
                self._send(call)

    def _take(self, call: Call, message: Message) -> None:
        header = message.header
        if header["type"] != "result":
            # After a cut the stream has a gap; the caller takes the rest from the result instead.
            if header["type"] != "output" or not call.cuts:
                call.deliver(message)
        elif header["status"] not in REFUSALS:
            if call.patience:
                call.patience.renew()
            self._finish(call, message)
        elif not self._retry(call, message):
            self._finish(call, message)

    def _retry(self, call: Call, refusal: Message) -> bool:
        now = time.monotonic()
        retry_at = now + max(refusal.header.get("retry_after") or 0, MIN_RETRY_SECONDS)
        if not call.patience or not call.patience.allows(now, retry_at):
            return False
        call.refusal = refusal
        self._send_later(call, retry_at)
        return True

    def _send_later(self, call: Call, retry_at: float) -> None:
        call.sent, call.retry_at = False, retry_at
        self._unsent[call.id] = None

    def _finish(self, call: Call, event: Event) -> None:
        self.calls[call.id].remove(call)
        if self.calls[call.id]:
            self._unsent[call.id] = None
        else:
            del self.calls[call.id]
        call.deliver(event)

    def _all_calls(self) -> list[Call]:
        return [call for calls in self.calls.values() for call in calls]

    def fail(self, kind: type[LockgateError], text: str) -> None:
        self.hang_up()
        for call in self._all_calls():
            self._finish(call, kind(text))
