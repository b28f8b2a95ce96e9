"""A sandbox environment for Inspect AI, which finds it by entry point. Needs the extra `inspect`."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel, PrivateAttr, model_serializer

from ._async import AsyncClient, AsyncSandbox
from ._conversation import without_secrets
from ._errors import ServiceUnavailable, SessionEnded
from ._exchange import require_workspace, split_options
from ._requests import SessionOptions, check_options
from ._workspace import UID, USER, Workspace, command_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A running command counts towards the service's `max_running`, which is this many for each slot.
_MAX_SANDBOXES = 32
_EXIT_CANNOT_EXECUTE = 126
_POLLING_SECONDS = 0.5


class LockgateConfig(BaseModel):
    """An endpoint and the options of `Sandbox`. Inspect's logs get neither `token`, `key` nor `envs`."""

    _endpoint: str | None = PrivateAttr()
    _options: SessionOptions = PrivateAttr()

    def __init__(self, endpoint: str | None = None, **options: Unpack[SessionOptions]) -> None:
        check_options(options, SessionOptions.__annotations__)
        super().__init__()
        self._endpoint, self._options = endpoint, options

    @model_serializer
    def _public(self) -> dict[str, Any]:
        endpoint, options = without_secrets(self._endpoint, self._options)
        return {"endpoint": endpoint, **options}

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        yield from self._public().items()

    def __hash__(self) -> int:
        return hash(json.dumps(self._public(), sort_keys=True))


def _config_of(config: SandboxEnvironmentConfigType | None) -> LockgateConfig:
    if isinstance(config, LockgateConfig):
        return config
    if config is None:
        return LockgateConfig()
    if not isinstance(config, str):
        raise TypeError(
            f"lockgate takes a LockgateConfig, a profile or an endpoint: not {type(config).__name__}"
        )
    # Inspect makes a path of a name if the task's folder has a file of that name.
    return LockgateConfig(config) if "://" in config else LockgateConfig(profile=os.path.basename(config))


@contextlib.contextmanager
def _acting_as(user: str | None) -> Iterator[None]:
    if user not in (None, USER, str(UID)):
        raise SandboxUserUnsupportedError(f"A lockgate workspace has only the user {USER!r}, not {user!r}.")
    try:
        yield
    except (ServiceUnavailable, SessionEnded) as error:
        raise SandboxUnavailableError(str(error)) from error


def _end_of(text: str, max_bytes: int) -> str:
    return text.encode()[-max_bytes:].decode(errors="ignore")


@sandboxenv(name="lockgate")
class LockgateSandboxEnvironment(SandboxEnvironment):
    """One workspace for each sample."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace

    @property
    def sandbox(self) -> AsyncSandbox:
        """The session, for all else that the Python package can do, such as saving it."""
        return self._workspace.sandbox

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return LockgateConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int:
        return _MAX_SANDBOXES

    def default_polling_interval(self) -> float:
        return _POLLING_SECONDS

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        """Fails once, before any sample, where every sample would."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            raise RuntimeError("The lockgate sandbox needs asyncio: unset INSPECT_ASYNC_BACKEND") from None
        chosen = _config_of(config)
        client = AsyncClient(chosen._endpoint, **split_options({**chosen._options, "workspace": True})[0])
        require_workspace(await client.status(), chosen._options.get("profile"))

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        chosen = _config_of(config)
        return {"default": cls(await Workspace.open(chosen._endpoint, chosen._options))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._workspace.close()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        with _acting_as(user):
            output = await self._workspace.run(
                command_of(cmd), timeout=timeout, stdin=input, cwd=cwd, envs=env
            )
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        if output.exit_code is None:
            message = f"Command timed out after {timeout} seconds"
            raise SandboxTimeoutError(message, _end_of(output.text, limit), reason="command")
        denied = os.strerror(errno.EACCES)
        if output.exit_code == _EXIT_CANNOT_EXECUTE and output.stderr.endswith(f"cannot execute: {denied}\n"):
            raise PermissionError(errno.EACCES, denied, cmd[0])
        stdout, stderr = _end_of(output.stdout, limit), _end_of(output.stderr, limit)
        return ExecResult(output.exit_code == 0, output.exit_code, stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        with _acting_as(user):
            await self._workspace.write(file, contents.encode() if isinstance(contents, str) else contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...
    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _acting_as(user):
            data = await self._workspace.read(file, limit + 1)
        if len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data
