"""Answers the requests that work on files. files.py does the work."""

from __future__ import annotations

from typing import Callable

from . import files
from .channel import RESERVED_BYTES, Answer, Header

Handler = Callable[[Header, "list[memoryview]"], Answer]


def uploads(request: Header, parts: list[memoryview]) -> list[tuple[str, memoryview]]:
    names = [file["name"] if isinstance(file, dict) else file for file in request.get("files") or ()]
    return list(zip(names, parts[2:]))


class FileOperations:
    """A handler raises what goes wrong. Only one of them runs at a time."""

    def __init__(self) -> None:
        self.handlers: dict[str, Handler] = {
            "write": self.write,
            "read": self._read,
            "list": self._list,
            "remove": self._remove,
        }

    def write(self, request: Header, parts: list[memoryview]) -> Answer:
        for name, content in uploads(request, parts):
            files.write(name, content)
        return {"exit_code": 0}, []

    def _read(self, request: Header, parts: list[memoryview]) -> Answer:
        path = request["path"]
        return {"exit_code": 0, "files": [path]}, [files.read(path, request["files_bytes"])]

    def _list(self, request: Header, parts: list[memoryview]) -> Answer:
        listing = files.list_entries(request.get("path") or "", request.get("depth") or 1, RESERVED_BYTES)
        return {"exit_code": 0, **listing}, []

    def _remove(self, request: Header, parts: list[memoryview]) -> Answer:
        files.remove(request["path"])
        return {"exit_code": 0}, []
