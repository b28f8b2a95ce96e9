"""A sandbox back end for deepagents. Needs the extra `deepagents`."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from deepagents.backends import CompositeBackend
from deepagents.backends.protocol import (
    FILE_NOT_FOUND,
    INVALID_PATH,
    IS_DIRECTORY,
    PERMISSION_DENIED,
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    GlobResult,
    WriteResult,
)
from deepagents.backends.sandbox import BaseSandbox

from ._errors import LockgateError, ServiceUnavailable, SessionEnded
from ._exchange import split_options
from ._requests import SessionOptions
from ._sync import Sandbox
from ._workspace import EXIT_NOT_RUN, EXIT_TIMEOUT, HOME, Workspace, join_lines

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_Value = TypeVar("_Value")
_ARTIFACTS = "/tmp/deepagents"
_ENDED = "The sandbox has ended, so its files and processes are gone. The next call starts an empty one."
_FILE_ERRORS: dict[type[Exception], str] = {
    FileNotFoundError: FILE_NOT_FOUND,
    IsADirectoryError: IS_DIRECTORY,
    NotADirectoryError: INVALID_PATH,
    PermissionError: PERMISSION_DENIED,
}


def _loop_is_running() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


def _finish(work: Coroutine[Any, Any, _Value]) -> _Value:
    """Leaves the thread's own loop alone. In a notebook, that loop is running."""

    def run() -> _Value:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(work)

    if not _loop_is_running():
        return run()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


class _Backend(BaseSandbox):
    def __init__(
        self, endpoint: str | None, options: SessionOptions, timeout: float | None, join: str | None
    ) -> None:
        self._endpoint = endpoint
        self._options = options
        self._lock = threading.Lock()
        self._has_ended = False
        self._is_closed = False
        self.workspace = _finish(Workspace.open(endpoint, options, join))
        self._timeout = self.workspace.limits["max_timeout"] if timeout is None else timeout

    @property
    def id(self) -> str:
        return self.workspace.sandbox.sandbox_id

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        _finish(self.workspace.close())

    def _reopen(self) -> None:
        with self._lock:
            if self._has_ended and not self._is_closed:
                self.workspace = _finish(Workspace.open(self._endpoint, self._options))
                self._has_ended = False

    async def _current(self) -> Workspace:
        if self._has_ended:
            await asyncio.to_thread(self._reopen)
        if self._is_closed:
            raise RuntimeError("this LockgateSandbox is closed")
        return self.workspace

    def _explain(self, workspace: Workspace, error: Exception) -> str:
        """For the model, which can do nothing about a service that is down."""
        if isinstance(error, ServiceUnavailable):
            raise error
        if isinstance(error, SessionEnded):
            self._has_ended |= workspace is self.workspace
            return _ENDED
        return _FILE_ERRORS.get(type(error), str(error))

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return _finish(self.aexecute(command, timeout=timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        seconds = self._timeout if timeout is None else timeout
        workspace = await self._current()
        try:
            output = await workspace.run(command, timeout=seconds or None)
        except (LockgateError, OSError) as error:
            return ExecuteResponse(self._explain(workspace, error), EXIT_NOT_RUN)
        if output.exit_code is None:
            notice = (
                f"The command was killed after {seconds:g} seconds. Give a longer timeout if it needs one."
            )
            return ExecuteResponse(join_lines(output.text, notice), EXIT_TIMEOUT, output.truncated)
        return ExecuteResponse(output.text, output.exit_code, output.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return _finish(self.aupload_files(files))

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        workspace = await self._current()
        responses = [FileUploadResponse(path) for path, _ in files]
        for response, (path, content) in zip(responses, files):
            if not path.startswith("/"):
                response.error = INVALID_PATH
                continue
            try:
                await workspace.write(path, content)
            except (LockgateError, OSError) as error:
                response.error = self._explain(workspace, error)
        return responses

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return _finish(self.adownload_files(paths))

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        workspace = await self._current()
        responses = [FileDownloadResponse(path) for path in paths]
        for response in responses:
            if not response.path.startswith("/"):
                response.error = INVALID_PATH
                continue
            try:
                response.content = await workspace.read(response.path)
            except (LockgateError, OSError) as error:
                response.error = self._explain(workspace, error)
        return responses

    def write(self, file_path: str, content: str) -> WriteResult:
        return _finish(self.awrite(file_path, content))

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        """Models often write to `/`, and the inherited method would not tell them where they can."""
        workspace = await self._current()
        try:
            await workspace.write(file_path, content.encode(errors="replace"))
        except (LockgateError, OSError) as error:
            reason = getattr(error, "strerror", None) or self._explain(workspace, error)
            return WriteResult(error=f"Failed to write file '{file_path}': {reason}")
        return WriteResult(path=file_path)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        """The inherited default is `/`, where the search would spend its time in /usr."""
        return super().glob(pattern, path or HOME)

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await super().aglob(pattern, path or HOME)


class LockgateSandbox(CompositeBackend, BaseSandbox):
    """Opens a workspace, or joins the one with that `sandbox_id`. `timeout` is for a command that names none.

    It is a CompositeBackend only because deepagents saves long results under `/` for any other back end.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        timeout: float | None = None,
        sandbox_id: str | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        self._backend = _Backend(endpoint, options, timeout, sandbox_id)
        self._endpoint = endpoint
        self._service_options = split_options({**options, "workspace": True})[0]
        super().__init__(self._backend, {}, artifacts_root=_ARTIFACTS)

    @property
    def id(self) -> str:
        return self._backend.id

    @property
    def sandbox(self) -> Sandbox:
        """The session, for all else that the Python package can do, such as saving it."""
        return Sandbox.connect(self.id, self._endpoint, **self._service_options)

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
