"""A model's session, as the framework adapters need it: opened on first use, and opened again after it ends.

The model is always told when its variables are gone, before a fresh sandbox takes the old one's place.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any, Callable

from ._address import without_password
from ._async import AsyncClient, AsyncSandbox
from ._errors import LockgateError, SessionEnded
from ._exchange import is_workspace, require_workspace, split_options
from ._execution import Execution
from ._requests import SessionOptions, check_options
from ._sync import Client, Sandbox

# What a model needs to know about the sandbox, for tool descriptions.
DESCRIPTION = (
    "Run Python in an isolated sandbox. Variables, imports and files stay between calls. Printed output and "
    "the value of the last expression come back, and matplotlib figures come back as images. There is no "
    "shell, and by default no network. Code that breaks a security rule is rejected with a hint: fix it and "
    "try again."
)
WORKSPACE_DESCRIPTION = (
    "Run Python in an isolated Linux workspace, whose working folder is /home/user. Variables and imports "
    "stay between calls, unless a result says that the interpreter was restarted. Shell commands see the "
    "same files. Printed output and the value of the last expression come back, and matplotlib figures "
    "come back as images. By default there is no network but localhost. Code that breaks a security rule "
    "is rejected with a hint: fix it and try again."
)


class Conversation:
    def __init__(
        self, endpoint: str | None, options: SessionOptions, prepare: Callable[[Sandbox], None] | None = None
    ) -> None:
        check_options(options, SessionOptions.__annotations__)
        self._endpoint = endpoint
        self._options = options
        self._prepare = prepare
        self._sandbox: Sandbox | None = None
        self._closes = 0
        self._lock = threading.Lock()  # for those two; never held while waiting
        self._opening = threading.Lock()

    def is_workspace(self) -> bool:
        """Asks the service about the profile, without opening a session."""
        return self._judge(Client(self._endpoint, **split_options(self._options)[0]).status())

    async def is_workspace_async(self) -> bool:
        return self._judge(await AsyncClient(self._endpoint, **split_options(self._options)[0]).status())

    def _judge(self, status: dict[str, Any]) -> bool:
        if self._options.get("workspace"):
            require_workspace(status, self._options.get("profile"))
        return is_workspace(status, self._options.get("profile"))

    def sandbox(self) -> Sandbox:
        return self._open(self._closes)

    async def sandbox_async(self) -> Sandbox:
        """If the task is cancelled, the session still opens, for the next call or for `close`."""
        return self._sandbox or await asyncio.to_thread(self._open, self._closes)

    def _open(self, closes: int) -> Sandbox:
        """A `close` since the caller counted `closes` could not see this session, so it is closed here."""
        with self._opening, contextlib.ExitStack() as on_failure:
            if sandbox := self._sandbox:
                return sandbox
            sandbox = on_failure.enter_context(Sandbox(self._endpoint, **self._options))
            if self._prepare:
                self._prepare(sandbox)
            with self._lock:
                if closes != self._closes:
                    raise SessionEnded("The session was closed while it opened, so this did not run.")
                self._sandbox = sandbox
            on_failure.pop_all()
            return sandbox

    @property
    def is_open(self) -> bool:
        return self._sandbox is not None

    def _forget(self, sandbox_id: str) -> None:
        if self._sandbox and self._sandbox.sandbox_id == sandbox_id:
            self._sandbox = None

    @contextlib.contextmanager
    def using(self, sandbox: Sandbox | None = None) -> Iterator[Sandbox]:
        sandbox = sandbox or self.sandbox()
        try:
            yield sandbox
        except SessionEnded:
            self._forget(sandbox.sandbox_id)
            raise SessionEnded(
                "The session has ended, so its variables and files are gone and this did not run. "
                "The next call starts an empty session."
            ) from None

    @contextlib.asynccontextmanager
    async def using_async(self) -> AsyncIterator[AsyncSandbox]:
        with self.using(await self.sandbox_async()) as sandbox:
            yield AsyncSandbox.of(sandbox)

    def run(self, code: str, **options: Any) -> Execution:
        with self.using() as sandbox:
            execution = sandbox.run_code(code, collect=False, **options)
        if execution.session_ended:
            self._forget(sandbox.sandbox_id)
        return execution

    async def run_async(self, code: str, **options: Any) -> Execution:
        async with self.using_async() as sandbox:
            execution = await sandbox.run_code(code, collect=False, **options)
        if execution.session_ended:
            self._forget(sandbox.sandbox_id)
        return execution

    def _give_up(self) -> Sandbox | None:
        with self._lock:
            self._closes += 1
            sandbox, self._sandbox = self._sandbox, None
        return sandbox

    def close(self) -> None:
        if sandbox := self._give_up():
            with contextlib.suppress(LockgateError):
                sandbox.close()

    async def close_async(self) -> None:
        """Unlike work for a thread, a cancellation cannot keep this from starting."""
        if sandbox := self._give_up():
            with contextlib.suppress(LockgateError):
                await AsyncSandbox.of(sandbox).close()


def without_secrets(endpoint: str | None, options: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """As a framework may store and share them: without a token, a secret key or the sandbox's environment."""
    kept = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in options.items()
        if name not in ("envs", "key", "token")
    }
    return endpoint and without_password(endpoint), kept


def close_all(conversations: dict[Any, Conversation]) -> None:
    """Empties the dict. Ctrl-C during one close does not skip the others."""
    with contextlib.ExitStack() as closing:
        while conversations:
            closing.callback(conversations.popitem()[1].close)
