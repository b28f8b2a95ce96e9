"""Divides a cell's text into Python and the `!command` lines of a notebook.

Nothing here protects anything: each part is a job of its own, which the gate reads in its own language.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from .bodies import bad_request

_MAX_COMMANDS = 100

_OPENING_FENCE = re.compile(r"(\s*)(`{3,}|~{3,})([\w \t]*)(?=\n)")
_LABELS = {"python": ("", "python", "python3", "py"), "bash": ("", "bash", "sh", "shell")}
_FIRST_STATEMENT = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)
_COMMAND = re.compile(r"!((?:\\\n|[^\n])*)")
# All that decides whether a line begins a statement. A string that is never closed runs to its end.
_TOKEN = re.compile(
    r"""
      \#[^\n]*
    | (?P<long>'{3}|"{3}) (?:\\.|.)*? (?:(?P=long)|\Z)
    | (?P<short>['"]) (?:\\.|[^\n])*? (?:(?P=short)|(?=\n)|\Z)
    | \\\n
    | [][(){}\n]
    """,
    re.VERBOSE | re.DOTALL,
)

Language = Literal["python", "bash"]


class Part(NamedTuple):
    language: Language
    text: str
    line: int = 1

    @property
    def code(self) -> str:
        """Blank lines stand for all before it, so that lines keep their numbers."""
        return "\n" * (self.line - 1) + self.text


def unwrapped(code: str, language: Language) -> str:
    """Without a byte order mark, carriage returns or a Markdown fence, as the service would run it."""
    code = code.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    fence = _OPENING_FENCE.match(code)
    if not fence or fence[3].strip().lower() not in _LABELS[language]:
        return code
    body, _, last_line = code[fence.end() :].rstrip().rpartition("\n")
    is_closed = last_line.strip().startswith(fence[2]) and not last_line.strip().strip(fence[2])
    return "\n" * fence[1].count("\n") + (body if is_closed else code[fence.end() :])


def dedented(code: str) -> str:
    """Unlike `textwrap.dedent`, it keeps the blanks of a line that has nothing else, as in a patch."""
    first = _FIRST_STATEMENT.search(code)
    margin, lines = first[1] if first else "", code.split("\n")
    if any(line.strip() and not line.startswith(margin) for line in lines):
        return code
    return "\n".join(line.removeprefix(margin) for line in lines)


def _commands(code: str) -> Iterator[re.Match[str]]:
    """Those that stand as statements of the cell itself: not in a string, a bracket or an indented block."""
    first = _FIRST_STATEMENT.search(code)
    opening = f"{first[1] if first else ''}!"
    position, depth, begins_statement = 0, 0, True
    while True:
        if begins_statement and code.startswith(opening, position):
            command = _COMMAND.match(code, position + len(opening) - 1)
            assert command
            yield command
            position = command.end()
        token = _TOKEN.search(code, position)
        if not token:
            return
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        position, begins_statement = token.end(), token[0] == "\n" and depth == 0


def parts_of(cell: str) -> list[Part]:
    """A cell without commands is left as it is."""
    code = unwrapped(cell, "python")
    if not re.search(r"^[ \t]*!", code, re.MULTILINE):
        return [Part("python", cell)]
    parts: list[Part] = []

    def add(language: Language, start: int, end: int) -> None:
        if _FIRST_STATEMENT.search(text := code[start:end]):
            parts.append(Part(language, text, code.count("\n", 0, start) + 1))

    position = 0
    for count, command in enumerate(_commands(code)):
        if count == _MAX_COMMANDS:
            raise bad_request(f"a cell may have {_MAX_COMMANDS} lines that start with !: use language bash")
        add("python", position, command.start())
        add("bash", *command.span(1))
        position = command.end()
    if not position:
        return [Part("python", cell)]
    add("python", position, len(code))
    return parts
