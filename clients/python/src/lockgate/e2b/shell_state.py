"""Carries a Bash context's folder, variables and functions from one cell's shell to the next.

As a shell exits it writes them to a file, and the next cell's text begins with them. So the gate reads all
that runs and the log holds it, even if a cell forges that file.
"""

from __future__ import annotations

import re
import secrets
import shlex
from collections.abc import Collection

MAX_BYTES = 256 << 10

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# As `declare -p` prints it. Before bash 5.2 a quoted value can span lines.
_DECLARATION = re.compile(
    r"""declare -[-\w]+ (\w+)((?:=(?:"(?:\\.|[^"\\])*"|\$'(?:\\.|[^'\\])*'|\$(?!')|[^\n"$])*)?)\n""",
    re.DOTALL,
)
_EXTENDED_GLOB = re.compile(r"[@?*+!]\(")
_SET_BY_BASH = re.compile(
    r"BASH(_.*|PID|OPTS)?|EPOCH(REALTIME|SECONDS)|S?RANDOM|_|DIRSTACK|FUNCNAME|GROUPS|HISTCMD|LINENO"
    r"|PIPESTATUS|PWD|SECONDS|SHELLOPTS"
)


def _declarations(printed: str) -> dict[str, str]:
    found, position = {}, 0
    while declaration := _DECLARATION.match(printed, position):
        position = declaration.end()
        if not _SET_BY_BASH.fullmatch(declaration[1]):
            found[declaration[1]] = declaration[0].rstrip("\n")
    if position < len(printed):
        raise ValueError("they cannot be read")
    return found


def _saving(file: str, lasting: list[str], passing: list[str]) -> str:
    """The caller's environment is left out, since its values must not reach the log."""
    unset_given = f"unset {' '.join(lasting + passing)}; " if lasting or passing else ""
    given = " ".join(f'"${{{name}-}}"' for name in lasting)
    on_exit = [
        'printf "%s\\0" "${PWD-}" "${lockgate_fresh-}"',
        *(
            f'[[ ${{{name}-}} != "${{lockgate_given[{index}]-}}" ]] || unset {name}'
            for index, name in enumerate(lasting)
        ),
        f"unset {' '.join(['lockgate_fresh', 'lockgate_given', *passing])}",
        *("declare -p", 'printf "\\0"', "declare -f", 'printf "\\0"'),
    ]
    trap = shlex.quote(f"{{ {'; '.join(on_exit)}; }} 2>/dev/null >|{file} || :")
    return f"lockgate_fresh=$({unset_given}declare -p); lockgate_given=({given}); trap {trap} EXIT; "


class ShellState:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.file = f"/tmp/.lockgate-shell-{secrets.token_hex(8)}"
        self._variables: dict[str, str] = {}  # the command that sets or unsets each
        self._functions = ""

    @property
    def has_definitions(self) -> bool:
        return bool(self._variables or self._functions)

    def forget_definitions(self) -> None:
        self._variables, self._functions = {}, ""

    def prefix(self, sandbox_envs: Collection[str], cell_envs: Collection[str]) -> str:
        """It ends on the cell's first line."""
        passing = [name for name in cell_envs if _NAME.fullmatch(name)]
        lasting = [name for name in sandbox_envs if _NAME.fullmatch(name) and name not in cell_envs]
        restoring = "".join(f"{text}; " for name, text in self._variables.items() if name not in cell_envs)
        return _saving(self.file, lasting, passing) + restoring + self._functions

    def take(self, saved: bytes, cell_envs: Collection[str]) -> None:
        """Takes the file's content. A ValueError says why not, and leaves the state as it was."""
        if len(saved) > MAX_BYTES:
            raise ValueError(f"they are larger than {MAX_BYTES >> 10} KiB")
        sections = saved.decode(errors="replace").split("\0")
        if len(sections) != 5:
            raise ValueError("they were not written in full")
        folder, fresh_text, final_text, functions, _ = sections
        fresh, final = _declarations(f"{fresh_text}\n"), _declarations(final_text)
        self._variables = {
            **{name: text for name, text in self._variables.items() if name in cell_envs},
            **{name: f"unset {name}" for name in fresh if name not in final},
            **{name: text for name, text in final.items() if text != fresh.get(name)},
        }
        # Without this option bash could not read such a function again.
        self._functions = ("shopt -s extglob\n" if _EXTENDED_GLOB.search(functions) else "") + functions
        self.folder = folder or self.folder
