"""What callers note on their uploads. A sandbox has no extended attributes, so it is kept here."""

from __future__ import annotations

import re
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from .bodies import bad_request
from .paths import is_within, renamed

_HEADER_PREFIX = "x-metadata-"
# E2B's limits, which count the prefix of its extended attributes.
_KEY_OVERHEAD_BYTES = len("user.e2b.")
_MAX_KEY_BYTES = 246
_MAX_FILE_BYTES = 4096
_MAX_FILES = 10_000


def of_upload(headers: Headers) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in headers.items():
        if name.startswith(_HEADER_PREFIX):
            found.setdefault(name.removeprefix(_HEADER_PREFIX), value)
    for key, value in found.items():
        if not 0 < len(key) <= _MAX_KEY_BYTES:
            raise bad_request(f"a key of metadata must have 1 to {_MAX_KEY_BYTES} bytes")
        if not re.fullmatch("[ -~]*", key + value):
            raise bad_request(f"the metadata {key} must be printable ASCII")
    if sum(_KEY_OVERHEAD_BYTES + len(key) + len(value) for key, value in found.items()) > _MAX_FILE_BYTES:
        raise bad_request(f"a file's metadata is limited to {_MAX_FILE_BYTES} bytes")
    return found


class Metadata:
    """Of one sandbox, by absolute path."""

    def __init__(self) -> None:
        self._by_path: dict[str, dict[str, str]] = {}

    def get(self, path: str) -> dict[str, str]:
        return self._by_path.get(path, {})

    def check_room(self, paths: list[str]) -> None:
        if len(self._by_path) + sum(path not in self._by_path for path in paths) > _MAX_FILES:
            message = f"at most {_MAX_FILES} files have metadata: free some with files.remove"
            raise HTTPException(HTTPStatus.INSUFFICIENT_STORAGE, message)

    def replace(self, path: str, metadata: dict[str, str]) -> None:
        if metadata:
            self._by_path[path] = metadata
        else:
            self._by_path.pop(path, None)

    def remove(self, path: str) -> dict[str, dict[str, str]]:
        """That of a whole folder, too."""
        return {old: self._by_path.pop(old) for old in list(self._by_path) if is_within(old, path)}

    def move(self, source: str, destination: str) -> None:
        moved = self.remove(source)
        self.remove(destination)
        self._by_path.update(renamed(moved, source, destination))
