"""LangChain tools. Needs the extra `langchain`."""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import ArgsSchema, BaseTool, StructuredTool, ToolException
from pydantic import BaseModel, Field, PrivateAttr, create_model

from . import _tools
from ._conversation import DESCRIPTION, WORKSPACE_DESCRIPTION, Conversation, close_all
from ._errors import InvalidRequest, NotAdmitted, OperationFailed, ServiceUnavailable, SessionEnded
from ._execution import Execution
from ._requests import SessionOptions
from ._sync import Sandbox

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine, Mapping

    from typing_extensions import Self, Unpack

# The model can do something about these; anything else is the application's problem, and is raised.
_FOR_THE_MODEL = (InvalidRequest, NotAdmitted, SessionEnded)
_TOOL_FAILURES = (*_FOR_THE_MODEL, _tools.CommandFailed, OperationFailed, OSError, ValueError)


class _Arguments(BaseModel):
    code: str = Field(description="The Python code to run.")


class LockgateTool(BaseTool):
    """Runs a model's Python. Each LangGraph `thread_id` has a session of its own.

    The message's content is text for the model. Its artifact holds `images`, as LangChain content blocks,
    and `results`, every displayed value in all its formats.
    """

    name: str = "python"
    description: str = DESCRIPTION
    args_schema: ArgsSchema | None = _Arguments
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"

    _endpoint: str | None = PrivateAttr()
    _options: SessionOptions = PrivateAttr()
    _block_options: dict[str, Any] = PrivateAttr()
    _conversations: dict[str | None, Conversation] = PrivateAttr(default_factory=dict)

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        name: str = "python",
        description: str = DESCRIPTION,
        timeout: float | None = None,
        tools: Mapping[str, Callable[..., Any]] | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        super().__init__(name=name, description=description, handle_tool_error=True)
        self._endpoint = endpoint
        self._options = options
        self._block_options = {"timeout": timeout, "tools": tools}
        self._conversation(None)  # reports an unknown option now
        if options.get("workspace"):
            self._describe_workspace()

    def _describe_workspace(self) -> None:
        if self.description == DESCRIPTION:
            self.description = WORKSPACE_DESCRIPTION

    def get_tools(self) -> list[BaseTool]:
        """This tool, and the others that the profile allows. All share each thread's session."""
        is_workspace = self._conversation(None).is_workspace()
        if is_workspace:
            self._describe_workspace()
        return [self, *map(self._in_threads_session, _tools.offered(is_workspace))]

    def _in_threads_session(self, tool: _tools.Tool) -> BaseTool:
        async def call_async(config: RunnableConfig, **arguments: Any) -> str:
            if tool is _tools.run_shell:
                arguments["timeout"] = arguments.get("timeout") or self._block_options["timeout"]
            try:
                return await tool(self._conversation(_thread_of(config)), **arguments)
            except ServiceUnavailable:  # an OSError too
                raise
            except _TOOL_FAILURES as error:
                raise ToolException(str(error)) from error

        def call(config: RunnableConfig, **arguments: Any) -> str:
            return _finish(call_async(config, **arguments))

        return StructuredTool(
            name=tool.__name__,
            description=_tools.description_of(tool),
            args_schema=_schema_of(tool),
            func=call,
            coroutine=call_async,
            handle_tool_error=True,
        )

    def _conversation(self, thread_id: object) -> Conversation:
        return self._conversations.setdefault(_key_of(thread_id), Conversation(self._endpoint, self._options))

    def sandbox(self, thread_id: object = None) -> Sandbox:
        """A thread's session, to move files in and out."""
        return self._conversation(thread_id).sandbox()

    def _run(self, code: str, config: RunnableConfig) -> tuple[str, dict[str, Any]]:
        try:
            return _reply(self._conversation(_thread_of(config)).run(code, **self._block_options))
        except _FOR_THE_MODEL as error:
            raise ToolException(str(error)) from error

    async def _arun(self, code: str, config: RunnableConfig) -> tuple[str, dict[str, Any]]:
        try:
            return _reply(await self._conversation(_thread_of(config)).run_async(code, **self._block_options))
        except _FOR_THE_MODEL as error:
            raise ToolException(str(error)) from error

    def reset(self, thread_id: object = None) -> None:
        """Destroys one thread's session, without waiting for it to expire."""
        if conversation := self._conversations.pop(_key_of(thread_id), None):
            conversation.close()

    def close(self) -> None:
        """Destroys every thread's session."""
        close_all(self._conversations)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _schema_of(tool: _tools.Tool) -> type[BaseModel]:
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is inspect.Parameter.empty else each.default)
        for each in _tools.parameters_of(tool)
    }
    return create_model(tool.__name__, **fields)


def _finish(call: Coroutine[Any, Any, str]) -> str:
    """In a loop and thread of its own, since the caller's thread may have a loop. Ctrl-C cancels it."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(call)
    try:
        with ThreadPoolExecutor(1, "lockgate-tool") as pool:
            try:
                return pool.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)
    finally:
        loop.close()


def _key_of(thread_id: object) -> str | None:
    return None if thread_id is None else str(thread_id)


def _thread_of(config: RunnableConfig) -> object:
    return config.get("configurable", {}).get("thread_id")


def _reply(execution: Execution) -> tuple[str, dict[str, Any]]:
    if not execution.ok:
        raise ToolException(execution.feedback())
    images = [{"type": "image", "mime_type": mime, "base64": data} for mime, data in execution.images]
    results = [dataclasses.asdict(result) for result in execution.results]
    return execution.feedback(), {"id": execution.id, "images": images, "results": results}
