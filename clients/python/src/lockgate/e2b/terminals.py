"""Pseudo-terminals, which util-linux's `script` makes inside the workspace.

The gate follows `script -c`, so it sees the program that the terminal runs.
"""

from __future__ import annotations

import re
import shlex

from .._async import AsyncSandbox
from .bodies import Fields, bad_request
from .commands import Command
from .output import Reader

_MAX_SIDE = 0xFFFF
_MAX_GREETING_CHARACTERS = 1000
_RESIZE_SECONDS = 10


def _size(pty: Fields) -> str:
    rows, columns = (pty.nested("size").count(name) or 0 for name in ("rows", "cols"))
    if max(rows, columns) > _MAX_SIDE:
        raise bad_request(f"a terminal has at most {_MAX_SIDE} rows and columns")
    return f"rows {rows} cols {columns}"


def around(words: list[str], pty: Fields) -> str:
    """Shell text that prints a new terminal's name, and runs a program in it."""
    inside = f"stty {_size(pty)}; tty; exec {shlex.join(words)}"
    # `script` gives that text to $SHELL, and the caller's could be a program that the gate has not seen.
    return f"SHELL=/bin/bash script -qefc {shlex.quote(inside)} /dev/null"


async def read_name(command: Command, reader: Reader) -> str:
    """Notes the terminal's name. Returns the output that came after it."""
    greeting = ""
    while "\n" not in greeting and len(greeting) < _MAX_GREETING_CHARACTERS:
        if not (piece := await reader.read()):
            break
        greeting += piece[1]
    found = re.match(r"(/dev/pts/[0-9]{1,6})\r?\n", greeting)
    if not found:
        await command.send_signal("SIGKILL")
        raise bad_request(f"no terminal could be made: {greeting[:_MAX_GREETING_CHARACTERS].strip()}")
    command.terminal = found[1]
    return greeting[found.end() :]


async def resize(session: AsyncSandbox, command: Command, pty: Fields) -> None:
    if not command.terminal:
        raise bad_request("the command has no terminal")
    resizing = await session.start(f"stty -F {command.terminal} {_size(pty)}", concurrent=True)
    done = await resizing.wait(_RESIZE_SECONDS)
    if done.exit_code != 0:
        raise bad_request(f"the terminal was not resized: {done.stderr[:_MAX_GREETING_CHARACTERS].strip()}")
