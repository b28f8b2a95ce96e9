"""An MCP server, which `lockgate-mcp` runs over stdio. Needs the extra `mcp`."""

from __future__ import annotations

import contextlib
import inspect
import mimetypes
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from importlib import metadata
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent, ToolAnnotations
from pydantic import Field

from . import _tools
from ._conversation import DESCRIPTION, WORKSPACE_DESCRIPTION, Conversation, close_all
from ._errors import LockgateError
from ._requests import SessionOptions

_DEFAULT_SESSION = "default"
_MAX_SESSIONS = 16
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_Session = Annotated[str, Field(description="Sessions with different names share no variables or files.")]


@contextlib.contextmanager
def _told_to_the_model() -> Iterator[None]:
    """The SDK hides the text of any other kind of exception."""
    try:
        yield
    except (LockgateError, OSError, ValueError) as error:
        raise ToolError(str(error)) from error


class _Tools:
    """Each method is a tool, and its docstring is what the model reads."""

    def __init__(self, endpoint: str | None, options: SessionOptions) -> None:
        self._endpoint = endpoint
        self._options = options
        self._conversations: dict[str, Conversation] = {}

    def _conversation(self, name: str) -> Conversation:
        if name not in self._conversations:
            if len(self._conversations) >= _MAX_SESSIONS:
                raise ToolError(f"Too many sessions; reset one of: {', '.join(self._conversations)}")
            self._conversations[name] = Conversation(self._endpoint, self._options)
        return self._conversations[name]

    async def run_python(
        self,
        code: Annotated[str, Field(description="The Python code to run.")],
        session: _Session = _DEFAULT_SESSION,
        timeout: Annotated[float | None, Field(description="In seconds.", gt=0)] = None,
    ) -> CallToolResult:
        with _told_to_the_model():
            execution = await self._conversation(session).run_async(code, timeout=timeout)
        content: list[ContentBlock] = [TextContent(text=execution.feedback())]
        content += [ImageContent(data=data, mime_type=mime) for mime, data in execution.images]
        return CallToolResult(content=content, is_error=not execution.ok)

    async def read_file(
        self, path: _tools.Path, encoding: _tools.Encoding = "text", session: _Session = _DEFAULT_SESSION
    ) -> CallToolResult:
        """Read a file from the sandbox. A picture comes back as an image."""
        mime = mimetypes.guess_type(path)[0] or ""
        is_picture = encoding == "text" and mime in _IMAGE_TYPES
        with _told_to_the_model():
            text = await _tools.read_file(
                self._conversation(session), path, "base64" if is_picture else encoding
            )
        return CallToolResult(
            content=[ImageContent(data=text, mime_type=mime) if is_picture else TextContent(text=text)]
        )

    def in_named_session(self, tool: _tools.Tool) -> Callable[..., Awaitable[CallToolResult]]:
        """The tool with a last argument `session`, and the signature from which the SDK makes a schema."""

        async def call(session: str, **arguments: Any) -> CallToolResult:
            try:
                with _told_to_the_model():
                    text = await tool(self._conversation(session), **arguments)
            except _tools.CommandFailed as failure:
                return CallToolResult(content=[TextContent(text=str(failure))], is_error=True)
            return CallToolResult(content=[TextContent(text=text)])

        session = inspect.Parameter(
            "session", inspect.Parameter.KEYWORD_ONLY, default=_DEFAULT_SESSION, annotation=_Session
        )
        vars(call)["__signature__"] = inspect.Signature([*_tools.parameters_of(tool), session])
        call.__name__, call.__doc__ = tool.__name__, _tools.description_of(tool)
        return call

    async def reset_session(self, session: _Session = _DEFAULT_SESSION) -> str:
        """Destroy a session with all that it holds, its variables and files included."""
        if conversation := self._conversations.pop(session, None):
            await conversation.close_async()
        return f"The session {session!r} is empty."

    @contextlib.asynccontextmanager
    async def lifespan(self, _: MCPServer[None]) -> AsyncIterator[None]:
        try:
            yield
        finally:
            close_all(self._conversations)


def create_server(endpoint: str | None, options: SessionOptions) -> MCPServer[None]:
    """One server's sessions are shared by all its callers, so give each person their own."""
    try:
        version = metadata.version("lockgate")
    except metadata.PackageNotFoundError:  # run from a checkout
        version = ""
    tools = _Tools(endpoint, options)
    server = MCPServer("lockgate", version=version, lifespan=tools.lifespan, log_level="WARNING")
    reading = ToolAnnotations(read_only_hint=True)
    is_workspace = Conversation(endpoint, options).is_workspace()
    description = WORKSPACE_DESCRIPTION if is_workspace else DESCRIPTION
    server.add_tool(tools.run_python, description=description, structured_output=False)
    for tool in _tools.offered(is_workspace):
        server.add_tool(
            tools.read_file if tool is _tools.read_file else tools.in_named_session(tool),
            annotations=reading if tool in _tools.READ_ONLY else None,
            structured_output=False,
        )
    server.add_tool(tools.reset_session, structured_output=False)
    return server
