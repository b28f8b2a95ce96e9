"""An MCP server, which `lockgate-mcp` runs over stdio. Needs the extra `mcp`."""

from __future__ import annotations

import base64
import binascii
import contextlib
import mimetypes
from collections.abc import AsyncIterator, Iterator
from importlib import metadata
from typing import Annotated, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent, ToolAnnotations
from pydantic import Field

from ._conversation import DESCRIPTION, Conversation, close_all
from ._errors import LockgateError
from ._execution import shorten
from ._requests import SessionOptions

_DEFAULT_SESSION = "default"
_FILE_CHARACTERS = 100_000
_MAX_BINARY_BYTES = 4 << 20
_MAX_SESSIONS = 16
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_Session = Annotated[str, Field(description="Sessions with different names share no variables or files.")]
_Path = Annotated[str, Field(description="Relative to the sandbox's working folder.")]
_Encoding = Annotated[Literal["text", "base64"], Field(description="Use base64 for binary files.")]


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

    async def write_file(
        self, path: _Path, content: str, encoding: _Encoding = "text", session: _Session = _DEFAULT_SESSION
    ) -> str:
        """Write a file in the sandbox, making its folders."""
        with _told_to_the_model():
            data = content.encode() if encoding == "text" else _from_base64(content)
            async with self._conversation(session).using_async() as sandbox:
                await sandbox.files.write(path, data)
        return f"Wrote {len(data)} bytes to {path}."

    async def read_file(
        self, path: _Path, encoding: _Encoding = "text", session: _Session = _DEFAULT_SESSION
    ) -> CallToolResult:
        """Read a file from the sandbox. A picture comes back as an image."""
        with _told_to_the_model():
            async with self._conversation(session).using_async() as sandbox:
                data = await sandbox.files.read(path, "bytes")
        return CallToolResult(content=[_file_content(path, data, encoding)])

    async def list_files(self, path: _Path = "/workspace", session: _Session = _DEFAULT_SESSION) -> str:
        """List a folder of the sandbox."""
        with _told_to_the_model():
            async with self._conversation(session).using_async() as sandbox:
                entries = await sandbox.files.list(path)
        lines = [f"{e.path}/" if e.type == "dir" else f"{e.path} ({e.size} bytes)" for e in entries]
        return shorten("\n".join(sorted(lines)), _FILE_CHARACTERS) or "The folder is empty."

    async def reset_session(self, session: _Session = _DEFAULT_SESSION) -> str:
        """Destroy a session with its variables and files."""
        if conversation := self._conversations.pop(session, None):
            await conversation.close_async()
        return f"The session {session!r} is empty."

    @contextlib.asynccontextmanager
    async def lifespan(self, _: MCPServer[None]) -> AsyncIterator[None]:
        try:
            yield
        finally:
            close_all(self._conversations)


def _from_base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except binascii.Error as error:
        raise ToolError(f"The content is not base64: {error}") from None


def _file_content(path: str, data: bytes, encoding: str) -> ContentBlock:
    mime = mimetypes.guess_type(path)[0]
    if encoding == "text" and mime not in _IMAGE_TYPES:
        try:
            return TextContent(text=shorten(data.decode(), _FILE_CHARACTERS))
        except UnicodeDecodeError:
            raise ToolError(f"{path} is not UTF-8 text; read it with the encoding base64.") from None
    if len(data) > _MAX_BINARY_BYTES:
        raise ToolError(f"{path} has {len(data)} bytes; at most {_MAX_BINARY_BYTES} can be returned.")
    encoded = base64.b64encode(data).decode()
    return (
        ImageContent(data=encoded, mime_type=mime)
        if mime and encoding == "text"
        else TextContent(text=encoded)
    )


def create_server(endpoint: str | None, options: SessionOptions) -> MCPServer[None]:
    """One server's sessions are shared by all its callers, so give each person their own."""
    try:
        version = metadata.version("lockgate")
    except metadata.PackageNotFoundError:  # run from a checkout
        version = ""
    tools = _Tools(endpoint, options)
    server = MCPServer("lockgate", version=version, lifespan=tools.lifespan, log_level="WARNING")
    reading = ToolAnnotations(read_only_hint=True)
    server.add_tool(tools.run_python, description=DESCRIPTION, structured_output=False)
    server.add_tool(tools.write_file, structured_output=False)
    server.add_tool(tools.read_file, annotations=reading, structured_output=False)
    server.add_tool(tools.list_files, annotations=reading, structured_output=False)
    server.add_tool(tools.reset_session, structured_output=False)
    return server
