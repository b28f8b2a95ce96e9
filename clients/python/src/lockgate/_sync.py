"""The blocking interface. Its objects can be shared between threads."""

from __future__ import annotations

import builtins
import contextlib
import inspect
import os
import queue
from collections.abc import Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from ._connection import Event
from ._errors import LockgateError, SessionEnded
from ._exchange import (
    CONCURRENCY,
    WORKSPACE,
    Batch,
    BatchItem,
    Callback,
    Exchange,
    Service,
    file_content,
    message_of,
    split_options,
    split_path,
)
from ._execution import Entry, Execution, parse_entry, parse_execution
from ._requests import (
    BatchOptions,
    BlockOptions,
    FileData,
    FilePath,
    JobOptions,
    ServiceOptions,
    SessionOptions,
    admitted,
    check_options,
    succeeded,
)

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def _call_back(callbacks: Iterable[Callback]) -> None:
    for callback, argument in callbacks:
        callback(argument)


def _call_tool(exchange: Exchange, call: dict[str, Any]) -> None:
    try:
        with exchange.running_tool():
            value = exchange.tools[call["name"]](*call["args"], **call["kwargs"])
    except Exception as error:
        exchange.answer(call, error=error)
    else:
        exchange.answer(call, value)


def _ask(service: Service, op: str, **fields: Any) -> Execution:
    """Callbacks and tools run in the calling thread. Any exception, Ctrl-C included, abandons the request."""
    exchange = Exchange(service, op, fields)
    for value in [*fields.values(), *exchange.tools.values()]:
        if inspect.iscoroutinefunction(value):
            raise TypeError(f"{value!r} is a coroutine function: use AsyncSandbox or AsyncClient")
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    try:
        exchange.send(events.put)
        while True:
            header, frames = message_of(events.get())
            if header["type"] == "result":
                break
            if header["type"] == "output":
                _call_back(exchange.on_output(header["stream"], header["text"]))
            elif header["type"] == "tool_call" and exchange.is_new_call(header):
                _call_tool(exchange, header)
        execution = admitted(parse_execution(header, frames))
        _call_back(exchange.on_result(execution))
        return execution
    except BaseException:
        exchange.abandon()
        raise


class Client:
    """Runs each block in a fresh sandbox of its own.

    With no `endpoint` it uses LOCKGATE_ENDPOINT, else the user's running service, else a private one.
    """

    def __init__(self, endpoint: str | None = None, **options: Unpack[ServiceOptions]) -> None:
        self._service = Service(endpoint, options)

    @property
    def endpoint(self) -> str:
        return self._service.locate()

    def run_code(self, code: str, **options: Unpack[JobOptions]) -> Execution:
        """A block that fails or is rejected is not an exception: see the result's `error`."""
        check_options(options, JobOptions.__annotations__)
        return _ask(self._service, "run", code=code, **options)

    def map(
        self, blocks: Iterable[BatchItem], *, concurrency: int = CONCURRENCY, **options: Unpack[BatchOptions]
    ) -> list[Execution]:
        """Runs many blocks side by side, and returns their results in order.

        A block is its code, or a dict of `code` and its own options. One that the service will not take
        does not spoil the rest: its result has the status `invalid`, `throttled` or `unavailable`.
        """
        return list(self.imap(blocks, concurrency=concurrency, **options))

    def imap(
        self, blocks: Iterable[BatchItem], *, concurrency: int = CONCURRENCY, **options: Unpack[BatchOptions]
    ) -> Generator[Execution, None, None]:
        """As `map`, but lazy, in bounded memory. Closing the generator cancels what is under way."""
        batch = Batch(self._service, blocks, concurrency, options)
        events: queue.SimpleQueue[tuple[int, Event]] = queue.SimpleQueue()
        try:
            while batch.fill(events.put):
                yield from batch.take(*events.get())
        finally:
            batch.abandon()

    def fetch(self, id: str) -> Execution:
        """The result of this user's job, waiting for it if it is under way."""
        return _ask(self._service, "fetch", id=id)

    def cancel(self, id: str) -> Execution:
        """Cancels a job, and returns its final result."""
        return _ask(self._service, "cancel", id=id)

    def status(self) -> dict[str, Any]:
        """The service's version, settings and load."""
        return dict(succeeded(_ask(self._service, "status")).raw["service"])

    def close(self) -> None:
        """Cancels this client's jobs that are still under way."""
        self._service.cancel(self._service.running)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Sandbox:
    """A session: one sandbox that keeps its variables and files until it is closed or expires.

    With no `endpoint` it uses LOCKGATE_ENDPOINT, else the user's running service, else a private one.
    """

    def __init__(self, endpoint: str | None = None, **options: Unpack[SessionOptions]) -> None:
        check_options(options, SessionOptions.__annotations__)
        service_options, fields = split_options(options)
        self._service = Service(endpoint, service_options)
        self.sandbox_id: str = succeeded(_ask(self._service, "open", **fields)).raw["session"]["id"]

    @classmethod
    def create(cls, endpoint: str | None = None, **options: Unpack[SessionOptions]) -> Self:
        """The same as the constructor."""
        return cls(endpoint, **options)

    @classmethod
    def connect(cls, sandbox_id: str, endpoint: str | None = None, **options: Unpack[ServiceOptions]) -> Self:
        """Joins a session that the same user opened, perhaps in another process."""
        sandbox = cls.__new__(cls)
        sandbox._service = Service(endpoint, options)
        sandbox.sandbox_id = sandbox_id
        sandbox.extend()
        return sandbox

    @property
    def endpoint(self) -> str:
        return self._service.locate()

    @property
    def files(self) -> Files:
        return Files(self)

    def _operate(self, op: str, **fields: Any) -> Execution:
        return succeeded(_ask(self._service, op, session=self.sandbox_id, **fields))

    def run_code(self, code: str, **options: Unpack[BlockOptions]) -> Execution:
        """A block that fails or is rejected is not an exception: see the result's `error`."""
        check_options(options, BlockOptions.__annotations__)
        return _ask(self._service, "run", session=self.sandbox_id, code=code, **options)

    def cancel(self) -> None:
        """Interrupts the blocks that this object has under way; their `run_code` returns as `cancelled`."""
        self._service.cancel(self._service.running)

    def extend(self, *, idle_timeout: float | None = None, lifetime: float | None = None) -> None:
        """Restarts the idle clock. `lifetime` counts from now."""
        self._operate("extend", idle_timeout=idle_timeout, lifetime=lifetime)

    def is_running(self) -> bool:
        try:
            self.extend()
        except SessionEnded:
            return False
        return True

    def close(self) -> None:
        """Destroys the sandbox, if it is still there."""
        with contextlib.suppress(SessionEnded):
            self._operate("close")

    kill = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # A service that cannot be reached has lost the session, or will let it expire.
        with contextlib.suppress(LockgateError):
            self.close()


class Files:
    """A sandbox's working folder. Paths are relative to it; failures are the usual OSError subclasses."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._operate = sandbox._operate

    def write(self, path: FilePath, data: FileData) -> None:
        """Makes the folders on the way. A `.py` file must pass the gate."""
        self._operate("write", files={path: data})

    def write_files(self, files: Mapping[str, FileData]) -> None:
        self._operate("write", files=files)

    @overload
    def read(self, path: FilePath, format: Literal["text"] = "text") -> str: ...
    @overload
    def read(self, path: FilePath, format: Literal["bytes"]) -> bytes: ...
    def read(self, path: FilePath, format: str = "text") -> str | bytes:
        return file_content(self._operate("read", path=os.fspath(path)), format)

    def list(self, path: FilePath = WORKSPACE, depth: int = 1) -> builtins.list[Entry]:
        listing = self._operate("list", path=os.fspath(path), depth=depth)
        return [parse_entry(entry) for entry in listing.raw["entries"]]

    def exists(self, path: FilePath) -> bool:
        folder, name = split_path(path)
        try:
            return not name or any(entry.name == name for entry in self.list(folder))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def remove(self, path: FilePath) -> None:
        """Removes a file, or a folder with all that it holds."""
        self._operate("remove", path=os.fspath(path))
