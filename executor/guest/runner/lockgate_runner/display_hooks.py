"""Leads PIL's `show` and `save`, and IPython's `display`, to the block's results.

Nothing here is loaded until a block asks for `rich` results, and in any other block PIL behaves as it did.
"""

from __future__ import annotations

import sys
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import Any, Callable

from . import display_objects
from .rich import display

# matplotlib asks a loaded IPython for its version, and leaves one as new as this alone.
_IPYTHON_VERSION = (9, 0, 0, "")


def _hook_pil(module: Any) -> None:
    plain_show, plain_save = module.Image.show, module.Image.save

    @wraps(plain_show)
    def show(image: Any, *args: object, **options: object) -> None:
        if display.results.is_rich:
            display(image)
        else:
            plain_show(image, *args, **options)

    @wraps(plain_save)
    def save(image: Any, fp: object, *args: object, **options: object) -> None:
        plain_save(image, fp, *args, **options)
        if display.results.is_rich and isinstance(fp, str) and not display.results.is_cut:
            display(image)

    module.Image.show, module.Image.save = show, save


def _hook_ipython(module: Any) -> None:
    module.display = display


_HOOKS: dict[str, Callable[[Any], None]] = {"PIL.Image": _hook_pil, "IPython.display": _hook_ipython}


def _is_imported_by_block() -> bool:
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == "__main__"


class _StandInLoader:
    """Makes an `IPython` that has only `display`."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(display=display_objects, get_ipython=lambda: None, version_info=_IPYTHON_VERSION)
        sys.modules["IPython.display"] = display_objects


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if name == "IPython":
            # A library that finds IPython expects all of it, so only a block is offered the stand-in.
            wanted = display.results.is_rich and _is_imported_by_block() and not PathFinder.find_spec(name)
            loader: Any = _StandInLoader()
            return ModuleSpec(name, loader, is_package=True) if wanted else None
        spec: Any = PathFinder.find_spec(name, path) if name in _HOOKS else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_hook(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name:  # an archive's modules share one loader
                    _HOOKS[name](module)

            spec.loader.exec_module = load_and_hook
        return spec  # type: ignore[no-any-return]


def install() -> None:
    """Hooks the modules that are loaded, and the others when they are."""
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Finder())
    for name, hook in _HOOKS.items():
        if name in sys.modules:
            hook(sys.modules[name])
