"""Calls over HTTP: each one under way has a connection to itself.

Requests on different connections can overtake each other. So one that would wait its turn in a session
waits here instead, and a `cancel` or `fetch` that arrives before its job is sent again. When a connection is
lost its request is sent again too, which is safe since the service runs an id at most once.
"""

from __future__ import annotations

import json
import os
import time
import uuid
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial

from .._address import Address, HttpAddress
from .._calls import MAX_CUTS, PROBE_SECONDS, REFUSALS, TICK_SECONDS, Call, Event, Message, Worker
from .._errors import LockgateError, ServiceUnavailable
from .._turns import TurnQueue
from .messages import result_of
from .pool import Attempt, Pool

_MAX_CONNECTIONS = 2048  # half of what a service takes by default
_MAX_OPENING = 32
# These end or feed what is under way, so they must not wait for it to free a connection.
_URGENT = ("tool_result", "cancel", "close", "extend", "signal", "input", "status")
_URGENT_CONNECTIONS = 32
_ON_A_JOB = ("cancel", "fetch")
_MAX_PAUSE_SECONDS = 1.0
_PAUSE_SHARE = 0.25  # of the time that the service has been down


def _connection_limit() -> int:
    """Half of the process's descriptors are left for the program itself."""
    descriptors = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return min(descriptors // 2, _MAX_CONNECTIONS) if descriptors > 0 else _MAX_CONNECTIONS


@dataclass(eq=False)
class _Sending:
    """A call, from when it is due until it is answered."""

    call: Call
    has_left: bool = False
    may_overtake: bool = False
    if_unknown: Message | None = None
    lost_at: float = 0.0
    first_cut_at: float = 0.0
    retry_at: float = 0.0


_Queue = OrderedDict[Call, _Sending]


class HttpWorker(Worker):
    def __init__(self, address: Address, http: HttpAddress) -> None:
        super().__init__()
        self._address = address
        self._http = http
        self._limit = _connection_limit()
        self._pool: Pool | None = None
        self._urgent: _Queue = OrderedDict()
        self._ordinary: _Queue = OrderedDict()
        self._turns: dict[tuple[str, ...], TurnQueue[Call]] = {}
        self._awaiting_turn: dict[Call, _Sending] = {}
        self._refused_answers: list[_Sending] = []
        self._calling_tools: set[Attempt] = set()  # a tool may run code, so these are outside the limit
        self._probe: Attempt | None = None
        self._heard_at = self._probe_at = self._probed_at = self._paused_until = 0.0
        self._down_since: float | None = None

    def add(self, call: Call) -> None:
        if not self.calls:
            self._stop_probing()
            self._down_since, self._paused_until = None, 0.0
        super().add(call)

    def _queue_of(self, call: Call) -> _Queue:
        return self._urgent if call.op in _URGENT else self._ordinary

    def _send(self, call: Call) -> None:
        sending = _Sending(call)
        first = self.calls[call.id][0]
        if call.op == "cancel" and self._is_still_here(first):
            sending.if_unknown = result_of("cancelled", "It was cancelled before it was sent.", id=call.id)
            self._finish(first, sending.if_unknown)
        else:
            sending.may_overtake = call.op in _ON_A_JOB and first.op not in _ON_A_JOB
        if self._has_turn(call):
            self._queue_of(call)[call] = sending
            self._start_queued()
        else:
            self._awaiting_turn[call] = sending

    def _has_turn(self, call: Call) -> bool:
        """One that is sent again after a refusal has kept it."""
        if not call.turn:
            return True
        turns = self._turns.setdefault(call.turn.queue, TurnQueue())
        return call in turns or turns.add(call, call.turn.context)

    def _is_still_here(self, call: Call) -> bool:
        sending = self._queue_of(call).get(call) or self._awaiting_turn.get(call)
        return sending is not None and not sending.has_left and call.op not in _ON_A_JOB

    def send_answer(self, answer: bytes) -> None:
        call = Call(json.loads(answer)["id"], "tool_result", None, [answer], lambda _: None)
        self._urgent[call] = _Sending(call)

    def _finish(self, call: Call, event: Event) -> None:
        self._queue_of(call).pop(call, None)
        self._awaiting_turn.pop(call, None)
        if call.turn and (turns := self._turns.get(call.turn.queue)) and call in turns:
            for following in turns.remove(call, call.turn.context):
                self._queue_of(following)[following] = self._awaiting_turn.pop(following)
            if not turns:
                del self._turns[call.turn.queue]
        if call.op != "tool_result":
            super()._finish(call, event)

    def _open_pool(self) -> Pool:
        self._pool = self._pool or Pool(self._address, self._http)
        return self._pool

    def _has_room(self, queue: _Queue, pool: Pool) -> bool:
        under_way = len(pool.attempts) - len(self._calling_tools)
        if queue is self._urgent:
            return under_way < self._limit + _URGENT_CONNECTIONS
        return under_way < self._limit and (pool.has_idle or len(pool.opening) < _MAX_OPENING)

    def _start_queued(self) -> None:
        pool = self._open_pool()
        for queue in (self._urgent, self._ordinary):
            while queue and self._paused_until <= time.monotonic() and self._has_room(queue, pool):
                call, sending = queue.popitem(last=False)
                if call.id not in self.calls:  # an answer for a job that has ended
                    continue
                sending.has_left = True
                on_event, on_end = partial(self._on_event, sending), partial(self._on_end, sending)
                pool.start(Attempt(call.frames, on_event, on_end, partial(self._on_loss, sending)))

    def _wait(self, wake_fd: int, seconds: float) -> bool:
        now = time.monotonic()
        for sending in [sending for sending in self._refused_answers if sending.retry_at <= now]:
            self._refused_answers.remove(sending)
            self._urgent[sending.call] = sending
        self._start_queued()
        is_woken = self._open_pool().wait(wake_fd, seconds)
        if self.calls:
            self._check_liveness()
        return is_woken

    def _hear(self) -> None:
        self._heard_at, self._down_since = time.monotonic(), None
        self._probe_at = self._heard_at + PROBE_SECONDS

    def _on_event(self, sending: _Sending, attempt: Attempt, message: Message) -> None:
        self._hear()
        if message.header["type"] == "tool_call":
            self._calling_tools.add(attempt)
        self._take(sending.call, message)

    def _on_end(self, sending: _Sending, attempt: Attempt, event: Event | None) -> None:
        call = sending.call
        self._hear()
        self._calling_tools.discard(attempt)
        if call.op == "tool_result":
            self._on_answered(sending, event)
        elif event is None:
            self._finish(
                call, ServiceUnavailable(f"{self._address.endpoint} gave no result: is it lockgate?")
            )
        elif isinstance(event, LockgateError):
            self._finish(call, event)
        elif event.header["status"] == "invalid" and sending.may_overtake:
            self._send_later(call, time.monotonic() + TICK_SECONDS)
        elif event.header["status"] == "invalid" and sending.if_unknown:
            self._finish(call, sending.if_unknown)
        else:
            event.header["id"] = call.id  # a request can be refused before it is read
            self._take(call, event)

    def _on_answered(self, sending: _Sending, event: Event | None) -> None:
        """If the tool's answer did not get in, the block must not wait for it in vain."""
        if isinstance(event, Message) and event.header["status"] in REFUSALS:
            sending.retry_at = time.monotonic() + (event.header.get("retry_after") or TICK_SECONDS)
            self._refused_answers.append(sending)
        elif event is not None:
            reason = str(event) if isinstance(event, LockgateError) else event.header["error"]["value"]
            self._report_to_block(sending.call, reason)

    def _report_to_block(self, answer: Call, reason: str) -> None:
        sent = json.loads(answer.frames[0])
        if "value" in sent:
            heading = {name: sent[name] for name in ("op", "id", "user", "call") if name in sent}
            error = f"the tool's answer was refused: {reason}"
            self.send_answer(json.dumps({**heading, "error": error}).encode())

    def _on_loss(self, sending: _Sending, attempt: Attempt, failure: OSError) -> None:
        call, now = sending.call, time.monotonic()
        self._calling_tools.discard(attempt)
        queue = self._queue_of(call)
        queue[call] = sending
        queue.move_to_end(call, last=False)
        call.cuts += attempt.is_connected  # the job may have begun, though no answer has
        has_waited = attempt.waits_since is not None and now - attempt.waits_since > PROBE_SECONDS
        if attempt.is_reused and not attempt.has_response and not has_waited:
            return  # most likely the server closed an idle connection just as it was taken
        if has_waited:  # as when a proxy's time for one request is up
            call.fruitless_cuts = 0
        elif attempt.is_connected and self._heard_at > sending.lost_at:
            sending.first_cut_at = sending.first_cut_at if call.fruitless_cuts else now
            call.fruitless_cuts += 1
        sending.lost_at = self._probe_at = now
        self._down_since = self._down_since or now
        pause = (now - self._down_since) * _PAUSE_SHARE
        self._paused_until = now + min(max(pause, TICK_SECONDS), _MAX_PAUSE_SECONDS)
        patience = self._address.connect_timeout
        if now - self._down_since > patience or (isinstance(failure, TimeoutError) and self._is_quiet(now)):
            self._give_up_queued(self._describe(attempt, call, failure))
        elif call.fruitless_cuts > MAX_CUTS and now - sending.first_cut_at > patience:
            self._give_up(call, failure)

    def _is_quiet(self, now: float) -> bool:
        return now - self._heard_at > self._address.connect_timeout + PROBE_SECONDS

    def _describe(self, attempt: Attempt, call: Call, failure: OSError) -> str:
        cause = failure.strerror or str(failure)
        if proxy := self._http.proxy:
            return f"cannot be reached through the environment's proxy at {proxy.host}:{proxy.port}: {cause}"
        if isinstance(failure, ConnectionRefusedError):
            return "went away" if call.cuts else "is not running (start it with `lockgate serve --http`)"
        if attempt.is_connected and not attempt.has_response and not self._http.is_tls:
            return f"hangs up without an answer ({cause}): is it an https:// endpoint?"
        return f"cannot be reached: {cause}"

    def _give_up(self, call: Call, failure: OSError) -> None:
        cause = failure.strerror or str(failure)
        problem = f"keeps cutting the connection ({cause}): is the request larger than its limits allow?"
        reason = f"the service at {self._address.endpoint} {problem}"
        self._finish(call, ServiceUnavailable(reason))
        if call.op == "tool_result":
            self._report_to_block(call, reason)

    def _give_up_queued(self, problem: str) -> None:
        """Those that have a connection keep it: a service that is stopping still answers them."""
        self._down_since = None
        while queue := self._urgent or self._ordinary:
            error = ServiceUnavailable(f"the service at {self._address.endpoint} {problem}")
            self._finish(next(iter(queue)), error)

    def _stop_probing(self) -> None:
        if self._probe and self._pool:
            self._pool.abort(self._probe)
        self._probe, self._probe_at = None, time.monotonic() + PROBE_SECONDS

    def _on_probe_end(self, *_: object) -> None:
        self._probe = None
        self._hear()

    def _check_liveness(self) -> None:
        now = time.monotonic()
        if self._probe and self._probed_at > self._heard_at:
            if now - self._probed_at > self._address.silence_timeout:
                self.fail(
                    ServiceUnavailable, f"the service at {self._address.endpoint} has stopped answering"
                )
        elif now >= self._probe_at:
            self._stop_probing()
            frames = [json.dumps({"op": "status", "id": uuid.uuid4().hex}).encode()]
            probe = Attempt(frames, lambda *_: None, self._on_probe_end, lambda *_: self._stop_probing())
            self._probe, self._probed_at = probe, now
            self._open_pool().start(probe)

    def hang_up(self) -> None:
        if self._pool:
            self._pool.close()
        self._pool = self._probe = None
        for each in (
            self._urgent,
            self._ordinary,
            self._turns,
            self._awaiting_turn,
            self._refused_answers,
            self._calling_tools,
        ):
            each.clear()
