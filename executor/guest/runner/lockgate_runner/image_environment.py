"""The variables of a workspace's `root`, from its /etc/environment. They are read only inside the sandbox."""

from __future__ import annotations

import os
from contextlib import suppress


def _parse(text: str) -> dict[str, str]:
    values = {}
    for line in text.split("\n"):
        name, equals, value = line.strip().removeprefix("export ").partition("=")
        if equals and name.isidentifier() and "\0" not in value:
            is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
            values[name] = value[1:-1] if is_quoted else value
    return values


def apply() -> None:
    """lockgate's own variables stay as they are. The image's PATH goes after the interpreter's folder."""
    values = {}
    with suppress(OSError), open("/etc/environment", encoding="utf-8-sig", errors="surrogateescape") as file:
        values = _parse(file.read())
    if values.get("PATH"):
        first, *rest = os.environ["PATH"].split(":")
        os.environ["PATH"] = ":".join(dict.fromkeys([first, *values["PATH"].split(":"), *rest]))
    for name, value in values.items():
        os.environ.setdefault(name, value)
