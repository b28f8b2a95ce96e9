"""A session's contexts in one interpreter: each has a `__main__`, an event loop and a working folder.

In a workspace each context has an interpreter of its own instead, in which it is the unnamed one.
"""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress
from types import ModuleType
from typing import NamedTuple

from . import WORKSPACE, script
from .block import Interpreter


class _Parked(NamedTuple):
    main: ModuleType | None
    interpreter: Interpreter
    folder: str


def _current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been removed
        return WORKSPACE


def _enter_folder(folder: str) -> None:
    """The working folder stands in for one that has been removed."""
    for each in (WORKSPACE, folder):
        with suppress(OSError):
            os.chdir(each)


class Contexts:
    """The unnamed context's name is None."""

    def __init__(self) -> None:
        self._parked: dict[str | None, _Parked] = {}
        self._name: str | None = None
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.interpreter = Interpreter()
        self._is_used = False
        script.make_main()

    def enter(self, name: str | None) -> None:
        """For a block. The context is made if there is none."""
        if self._is_used and name != self._name:
            main = sys.modules.get("__main__")
            self._parked[self._name] = _Parked(main, self.interpreter, _current_folder())
            self._start_afresh()
            _enter_folder(WORKSPACE)
        if name in self._parked:
            main, self.interpreter, folder = self._parked.pop(name)
            if main:
                sys.modules["__main__"] = main
            _enter_folder(folder)
        self._name, self._is_used = name, True

    def has_other_than(self, name: str | None) -> bool:
        return (self._is_used and name != self._name) or bool(self._parked.keys() - {name})

    def drop(self, name: str | None) -> None:
        """Its globals are let go, and never cleared.

        One of its functions may live on in a module, and the gate may have let that use a global which
        hides a builtin.
        """
        self._parked.pop(name, None)
        if name == self._name:
            self._start_afresh()
            _enter_folder(WORKSPACE)
        gc.collect()
