"""Bounds the bytes of uploads and downloads that the server holds for callers who are slow."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from http import HTTPStatus
from typing import Callable

from starlette.exceptions import HTTPException

_MAX_MIB_PER_USER = 1024


class Transfers:
    def __init__(self) -> None:
        self._held: collections.Counter[str] = collections.Counter()

    @contextlib.contextmanager
    def holding(self, user: str) -> Iterator[Callable[[int], None]]:
        """For one transfer, which counts its bytes with the function. One alone is never refused."""
        own = 0

        def count(size: int) -> None:
            nonlocal own
            if self._held[user] > own and self._held[user] + size > _MAX_MIB_PER_USER << 20:
                message = f"a user's unfinished uploads and downloads may hold {_MAX_MIB_PER_USER} MiB"
                raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, message)
            own += size
            self._held[user] += size

        try:
            yield count
        finally:
            self._held[user] -= own
