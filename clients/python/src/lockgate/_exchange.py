"""What the blocking and the asyncio interfaces share: all but the waiting."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import contextvars
import dataclasses
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Callable, Union

from ._address import Address, address_of
from ._calls import Call, Event, Message, Patience
from ._connection import Connection, connection_to
from ._discovery import discover, status_of
from ._errors import InvalidRequest, LockgateError, StopExecution
from ._execution import Execution, OutputMessage, parse_execution, shorten
from ._requests import (
    MAX_DEPTH,
    BatchOptions,
    Request,
    ServiceOptions,
    check_options,
    encode,
    file_bytes,
    mapping_of,
)
from ._tool_values import restore, simplify

RETRY_TIMEOUT = 10.0
CONCURRENCY = 32
WORKSPACE = "/workspace"
# One slow job holds back the results behind it. This many windows of them are kept before sending pauses.
_WINDOWS_KEPT = 32
_TOOL_ERROR_CHARACTERS = 10_000
# Of a tool's result that is not JSON as it is: an array or a range can be far larger as a list.
_MAX_TOOL_VALUES = 10_000_000

_CALLBACKS = ("on_stdout", "on_stderr", "on_result", "on_error")
# For each tool under way here: the exchange whose block waits for it, and its task or thread.
_tool_runners: contextvars.ContextVar[tuple[tuple[Exchange, object], ...]] = contextvars.ContextVar(
    "lockgate_tool_runners", default=()
)

Callback = tuple[Callable[[Any], Any], Any]
BatchItem = Union[str, Mapping[str, Any]]


class Service:
    """One client's view of a service. Once found, the service stays the same."""

    def __init__(self, endpoint: str | None, options: ServiceOptions) -> None:
        check_options(options, ServiceOptions.__annotations__)
        self.user = options.get("user")
        self.running: set[str] = set()
        self._address = address_of(endpoint, options)
        self._retry_timeout = options.get("retry_timeout", RETRY_TIMEOUT)
        self._lock = threading.Lock()
        self._wants_workspace = bool(options.get("workspace"))
        self._status: dict[str, Any] | None = None  # only once it is needed
        self._opening: Request | None = None
        # A session has one tar stream each way, and a second would take the first one's place.
        self.exporting, self.importing = threading.Lock(), threading.Lock()

    @property
    def is_located(self) -> bool:
        return bool(self._address.endpoint) and (self._status is not None or not self._wants_workspace)

    def locate(self) -> str:
        """The first call may block while a private service starts."""
        if not self.is_located:
            with self._lock:
                if not self._address.endpoint:
                    self._address = self._at(discover(self._at, self._wants_workspace))
                if not self.is_located:
                    self._status = status_of(self._address)
        return self._address.endpoint

    def check(self, request: Request) -> None:
        """Locates the service, and refuses to make another sandbox where a workspace is wanted."""
        self.locate()
        if request.op == "open":
            self._opening = request
        if self._status is not None and self._wants_workspace and request.makes_sandbox:
            require_workspace(self._status, request.profile)

    def may_be_workspace(self) -> bool:
        """Of this client's session. The profile of one that it has only joined is not known."""
        status = self._status = self._status or status_of(self._address)
        profiles = [self._opening.profile] if self._opening else status["profiles"]
        return any(is_workspace(status, profile) for profile in profiles)

    def _at(self, endpoint: str) -> Address:
        return dataclasses.replace(self._address, endpoint=endpoint)

    def connection(self) -> Connection:
        self.locate()
        return connection_to(self._address)

    def patience(self) -> Patience:
        return Patience(self._retry_timeout)

    def send(
        self, request: Request, deliver: Callable[[Event], None], patience: Patience | None = None
    ) -> None:
        def track(event: Event) -> None:
            if request.op == "run" and (isinstance(event, LockgateError) or event.header["type"] == "result"):
                self.running.discard(request.id)
            deliver(event)

        connection = self.connection()
        if request.op == "run":
            self.running.add(request.id)
        patience = patience or self.patience()
        connection.submit(
            Call(request.id, request.op, self.user, request.frames, track, patience, request.turn)
        )

    def cancel(self, ids: Iterable[str]) -> None:
        """Cancels those of the jobs that are still under way, without waiting."""
        for id in self.running.intersection(list(ids)):
            self.clean_up(Request("cancel", self.user, {"id": id}))

    def clean_up(self, request: Request, deliver: Callable[[Event], None] = lambda _: None) -> None:
        """Sends a request without waiting."""
        self.connection().clean_up(
            Call(request.id, request.op, self.user, request.frames, deliver, self.patience())
        )


def is_workspace(status: Mapping[str, Any], profile: str | None) -> bool:
    return bool(status["profiles"].get(profile or status["default_profile"], {}).get("workspace"))


def require_workspace(status: Mapping[str, Any], profile: str | None) -> None:
    if is_workspace(status, profile):
        return
    others = ", ".join(repr(name) for name in status["profiles"] if is_workspace(status, name))
    advice = f"name one as the profile: {others}" if others else "start it with `lockgate serve --workspace`"
    name = profile or status["default_profile"]
    raise InvalidRequest(f"the service's profile {name!r} is not a workspace; {advice}")


def _task_or_thread() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return threading.current_thread()


def _encode_answer(header: dict[str, Any]) -> bytes:
    try:
        return encode(header)
    except (TypeError, ValueError):
        return encode(simplify(header, _MAX_TOOL_VALUES, MAX_DEPTH))


def arguments_of(call: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Only these are restored, since the job's `types` could name any member of the call."""
    restored = restore({name: call.get(name) for name in ("args", "kwargs", "types")})
    return restored["args"], restored["kwargs"]


class Exchange:
    """One request, with the output and tool calls that come before its result."""

    def __init__(self, service: Service, op: str, options: Mapping[str, Any]) -> None:
        fields = dict(options)
        if "code" in fields and not isinstance(fields["code"], str):
            raise TypeError(f"code must be a str, not {type(fields['code']).__name__}")
        self._session: str | None = fields.get("session")
        self._service = service
        self._outcome: Event | None = None
        self._is_sent = False
        self._abandoned = False
        self._callbacks = {name: fields.pop(name, None) for name in _CALLBACKS}
        self._streamed = {"stdout": 0, "stderr": 0}
        self._answers: dict[Any, bytes | None] = {}
        self.tools: dict[str, Callable[..., Any]] = dict(mapping_of("tools", fields.pop("tools", None)))
        for name, tool in self.tools.items():
            if not callable(tool):
                raise TypeError(f"the tool {name!r} is not callable")
        fields["tools"] = list(self.tools) or None
        fields["stream"] = True if self._callbacks["on_stdout"] or self._callbacks["on_stderr"] else None
        self.request = Request(op, service.user, fields)
        if any(
            self._would_wait_for(block)
            for block, runner in _tool_runners.get()
            if runner is _task_or_thread()
        ):
            raise InvalidRequest(
                "a tool cannot wait for its own session, whose block waits for the tool: use a Client or "
                "another Sandbox, `concurrent=True` for a file call, or in a workspace another `context`"
            )

    def _would_wait_for(self, block: Exchange) -> bool:
        mine, theirs = self.request.turn, block.request.turn
        if not mine or not theirs or self._session != block._session or mine.passes_anywhere:
            return False
        return mine.waits_for(theirs) or not block._service.may_be_workspace()

    def send(self, deliver: Callable[[Event], None]) -> None:
        def track(event: Event) -> None:
            self._outcome = event
            if self._abandoned:
                self._close_if_opened(event)
            deliver(event)

        self._service.check(self.request)
        self._is_sent = True
        self._service.send(self.request, track if self.request.op in ("open", "close") else deliver)

    def on_output(self, stream: str, text: str) -> list[Callback]:
        self._streamed[stream] += len(text)
        callback = self._callbacks[f"on_{stream}"]
        return [(callback, OutputMessage(text, stream == "stderr"))] if callback and text else []

    def on_result(self, execution: Execution) -> Iterator[Callback]:
        """Includes output that was never streamed: that of a stored result, or after a cut."""
        yield from self.on_output("stdout", execution.stdout[self._streamed["stdout"] :])
        yield from self.on_output("stderr", execution.stderr[self._streamed["stderr"] :])
        if callback := self._callbacks["on_result"]:
            yield from ((callback, result) for result in execution.results)
        if execution.error and (callback := self._callbacks["on_error"]):
            yield callback, execution.error

    def is_new_call(self, call: dict[str, Any]) -> bool:
        """A call that the service repeats after a cut gets the same answer, and the tool runs once."""
        if call["call"] not in self._answers:
            self._answers = {call["call"]: None}
            return True
        if answer := self._answers[call["call"]]:
            self._service.connection().submit(answer)
        return False

    @contextlib.contextmanager
    def running_tool(self) -> Iterator[None]:
        token = _tool_runners.set((*_tool_runners.get(), (self, _task_or_thread())))
        try:
            yield
        finally:
            _tool_runners.reset(token)

    def answer(self, call: dict[str, Any], value: Any = None, error: Exception | None = None) -> None:
        header = {"op": "tool_result", "id": self.request.id, "call": call["call"]}
        if self.request.user is not None:
            header["user"] = self.request.user
        if isinstance(error, StopExecution):
            header.update(value=None, stop=True)
        elif error is not None:
            text = shorten(f"{type(error).__name__}: {error}", _TOOL_ERROR_CHARACTERS)
            header["error"] = text.encode(errors="replace").decode()
        else:
            header["value"] = value
        try:
            answer = _encode_answer(header)
        except Exception as problem:  # the value's own methods may raise anything
            self.answer(call, error=TypeError(f"the result of {call['name']} is not JSON: {problem}"))
            return
        self._answers[call["call"]] = answer
        self._service.connection().submit(answer)

    def abandon(self) -> None:
        """The caller has given up, so nothing may be left that only it could end. Does not wait."""
        service, request = self._service, self.request
        self._abandoned = True  # before the outcome is read, so that one of the two threads sees both
        if request.op == "run":
            service.cancel([request.id])
        elif self._outcome is not None:
            self._close_if_opened(self._outcome)
        elif request.op in ("start", "wait") and self._is_sent:
            service.clean_up(Request("cancel", request.user, {"id": request.id}))
        elif request.op == "open" and self._is_sent:
            service.clean_up(Request("cancel", request.user, {"id": request.id}), self._close_if_opened)
        elif request.op == "close":
            service.clean_up(request)

    def _close_if_opened(self, event: Event) -> None:
        if self.request.op == "open" and isinstance(event, Message) and event.header["status"] == "ok":
            # With this id, it runs once however many see the outcome.
            fields = {"id": f"{self.request.id}-close", "session": event.header["session"]["id"]}
            self._service.clean_up(Request("close", self.request.user, fields))


class Batch:
    """Keeps a window of jobs under way, and hands their results back in order."""

    def __init__(
        self, service: Service, items: Iterable[BatchItem], concurrency: int, options: BatchOptions
    ) -> None:
        check_options(options, BatchOptions.__annotations__)
        if isinstance(items, (str, bytes, Mapping)):
            raise TypeError("a batch is an iterable of blocks, not one block")
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")
        self._service = service
        self._items = enumerate(items)
        self._concurrency = concurrency
        # An open file can be read only once, but goes to every job.
        files = {name: file_bytes(data) for name, data in mapping_of("files", options.get("files")).items()}
        self._options = {**options, "files": files}
        self._patience = service.patience()
        self._order: collections.deque[int] = collections.deque()
        self._under_way: dict[int, str] = {}
        self._done: dict[int, Execution] = {}

    def fill(self, deliver: Callable[[tuple[int, Event]], None]) -> bool:
        """Sends what fits. False once every result has been handed back."""
        while (
            len(self._under_way) < self._concurrency and len(self._done) < self._concurrency * _WINDOWS_KEPT
        ):
            numbered = next(self._items, None)
            if numbered is None:
                break
            self._send(*numbered, deliver)
        return bool(self._order)

    def _send(self, index: int, item: BatchItem, deliver: Callable[[tuple[int, Event]], None]) -> None:
        fields = item if isinstance(item, Mapping) else {"code": item}
        check_options(fields, [*BatchOptions.__annotations__, "code", "id"])
        self._order.append(index)
        try:
            request = Exchange(self._service, "run", {"code": None, **self._options, **fields}).request
            self._service.check(request)
        except InvalidRequest as error:  # such as a lone surrogate in a model's text
            self._under_way[index] = ""
            reason = {"name": "Invalid", "value": str(error)}
            deliver(
                (index, Message({"id": fields.get("id") or "", "status": "invalid", "error": reason}, []))
            )
            return
        self._under_way[index] = request.id
        self._service.send(request, lambda event: deliver((index, event)), self._patience)

    def take(self, index: int, event: Event) -> list[Execution]:
        """Records one job's end, and returns the results that are now next in order."""
        self._done[index] = parse_execution(*message_of(event))
        del self._under_way[index]
        ready = []
        while self._order and self._order[0] in self._done:
            ready.append(self._done.pop(self._order.popleft()))
        return ready

    def abandon(self) -> None:
        self._service.cancel(self._under_way.values())


def message_of(event: Event) -> Message:
    if isinstance(event, LockgateError):
        raise event
    return event


def split_options(options: Mapping[str, Any]) -> tuple[ServiceOptions, dict[str, Any]]:
    """Parts a session's options into the service's and those of the `open` request."""
    service: Any = {name: value for name, value in options.items() if name in ServiceOptions.__annotations__}
    return service, {name: value for name, value in options.items() if name not in service}


def file_content(execution: Execution, format: str) -> str | bytes:
    if format not in ("text", "bytes"):
        raise ValueError(f"format must be 'text' or 'bytes', not {format!r}")
    ((name, data),) = execution.files.items()
    try:
        return data.decode() if format == "text" else data
    except UnicodeDecodeError:
        raise ValueError(f"{name} is not UTF-8 text: read it with format='bytes'") from None
