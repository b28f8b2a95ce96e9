"""An AutoGen `CodeExecutor`. Needs the extra `autogen`."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from autogen_core import CancellationToken, Component
from autogen_core.code_executor import CodeBlock, CodeExecutor, CodeResult
from pydantic import BaseModel

from ._async import AsyncSandbox
from ._conversation import Conversation, without_secrets
from ._errors import InvalidRequest, NotAdmitted, SessionEnded
from ._execution import Execution
from ._requests import SessionOptions

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_PYTHON = ("", "py", "python", "python3", "ipython")
_SHELL = ("bash", "sh", "shell")
# As `lockgate run` exits.
_EXIT_CODES = {
    "ok": 0,
    "error": 1,
    "timeout": 124,
    "rejected": 126,
    "cancelled": 130,
    "limit": 137,
    "killed": 137,
}
_EXIT_OTHER = 125


@dataclass
class LockgateCodeResult(CodeResult):
    images: list[str] = field(default_factory=list)
    """Base64 data of each figure, for `autogen_core.Image.from_base64`."""


class LockgateCodeExecutorConfig(BaseModel):
    endpoint: str | None = None
    timeout: float | None = None
    options: dict[str, Any] = {}


class LockgateCodeExecutor(CodeExecutor, Component[LockgateCodeExecutorConfig]):
    """Runs blocks in one session, and stops at the first that fails. Shell blocks need a workspace."""

    component_config_schema = LockgateCodeExecutorConfig
    component_provider_override = "lockgate.autogen.LockgateCodeExecutor"

    def __init__(
        self, endpoint: str | None = None, *, timeout: float | None = None, **options: Unpack[SessionOptions]
    ) -> None:
        shown, kept = without_secrets(endpoint, options)
        self._config = LockgateCodeExecutorConfig(endpoint=shown, timeout=timeout, options=kept)
        self._conversation = Conversation(endpoint, options)

    async def sandbox(self) -> AsyncSandbox:
        """The session, to move files in and out."""
        return AsyncSandbox.of(await self._conversation.sandbox_async())

    async def execute_code_blocks(
        self, code_blocks: list[CodeBlock], cancellation_token: CancellationToken
    ) -> LockgateCodeResult:
        outputs: list[str] = []
        images: list[str] = []
        exit_code = 0
        for block in code_blocks:
            result = await self._execute(block, cancellation_token)
            outputs.append(result.output)
            images += result.images
            if exit_code := result.exit_code:
                break
        return LockgateCodeResult(exit_code, "\n".join(outputs), images)

    async def _execute(self, block: CodeBlock, token: CancellationToken) -> LockgateCodeResult:
        task = asyncio.ensure_future(self._run(block))
        token.link_future(task)
        try:
            return await task
        except (InvalidRequest, NotAdmitted, SessionEnded) as error:
            return LockgateCodeResult(_EXIT_OTHER, str(error))
        except asyncio.CancelledError:
            if not token.is_cancelled():
                raise
            return LockgateCodeResult(_EXIT_CODES["cancelled"], "Cancelled.")

    async def _run(self, block: CodeBlock) -> LockgateCodeResult:
        named = block.language.strip().lower()
        if named in _PYTHON:
            language = None
        elif not await self._conversation.is_workspace_async():
            advice = f"Only Python runs here, not {block.language}. Do the same in a ```python block."
            return LockgateCodeResult(_EXIT_CODES["rejected"], advice)
        elif named in _SHELL:
            language = "bash"
        else:
            advice = f"Only Python and shell run here, not {block.language}. Use a ```python or ```sh block."
            return LockgateCodeResult(_EXIT_CODES["rejected"], advice)
        timeout = self._config.timeout
        return _result_of(await self._conversation.run_async(block.code, language=language, timeout=timeout))

    async def start(self) -> None:
        try:
            await self.sandbox()
        except asyncio.CancelledError:
            await self.stop()  # `async with` does not, if it was never entered
            raise

    async def stop(self) -> None:
        await self._conversation.close_async()

    async def restart(self) -> None:
        """AutoGen calls this to reset the agent, so files and processes go with the variables."""
        await self.stop()
        await self.start()

    def _to_config(self) -> LockgateCodeExecutorConfig:
        return self._config

    @classmethod
    def _from_config(cls, config: LockgateCodeExecutorConfig) -> Self:
        return cls(config.endpoint, timeout=config.timeout, **config.options)


def _result_of(execution: Execution) -> LockgateCodeResult:
    exit_code = _EXIT_CODES.get(execution.status, _EXIT_OTHER)
    if execution.status == "error" and execution.exit_code:
        exit_code = execution.exit_code
    return LockgateCodeResult(exit_code, execution.feedback(), [data for _, data in execution.images])
