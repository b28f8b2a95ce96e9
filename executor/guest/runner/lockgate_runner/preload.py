"""Loads libraries ahead of any job, and keeps forks of the result independent of each other."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module
from io import StringIO
from typing import Any

from . import import_hooks, warm_matplotlib

# Nearly every program imports some of these, and they are small.
_COMMON = ("math", "itertools", "heapq", "bisect", "string", "random", "datetime")

# Importing a package by itself leaves out most of what programs go on to import.
_SUBMODULES = {
    "matplotlib": ("pyplot",),
    "scipy": ("integrate", "interpolate", "linalg", "optimize", "stats"),
    "sklearn": (
        *("cluster", "datasets", "decomposition", "ensemble", "linear_model", "metrics"),
        *("model_selection", "preprocessing"),
    ),
}

_SEED_SIZE = 32

loaded: list[str] = []
_generators: list[Any] = []


def _use_numpy(numpy: Any) -> None:
    repr(numpy.arange(6.0).reshape(2, 3).mean(axis=0).sum())
    numpy.random.default_rng().random(2)


def _use_pandas(pandas: Any) -> None:
    frame = pandas.DataFrame({"key": ["a", "b", "a"], "number": range(3), "amount": [0.5, 1.5, 2.5]})
    frame = pandas.read_csv(StringIO(frame.to_csv(index=False)))
    repr(frame.groupby("key")["amount"].sum())
    repr(frame.groupby("number").amount.mean().sort_values().to_dict())
    repr(frame[frame["number"] > 0])


def _use_matplotlib(matplotlib: Any) -> None:
    matplotlib.pyplot.plot([0, 1])
    matplotlib.pyplot.close("all")


_EXERCISES = {"numpy": _use_numpy, "pandas": _use_pandas, "matplotlib": _use_matplotlib}


def exercise() -> None:
    """Ordinary use of each library. The first time it triggers lazy imports; in a fork, the page faults."""
    warm_matplotlib.unwatch()
    for name in loaded:
        if name in _EXERCISES:
            _EXERCISES[name](sys.modules[name])
    warm_matplotlib.watch()


def load_common() -> None:
    for name in _COMMON:
        import_module(name)


def load(names: list[str]) -> None:
    """Every interpreter starts with this, even with no names."""
    import_hooks.install()
    for name in names:
        import_module(name)
        for submodule in _SUBMODULES.get(name, ()):
            import_module(f"{name}.{submodule}")
    loaded.extend(names)
    exercise()


def _find_generators() -> None:
    """Libraries keep generators of their own, such as sympy's; each would repeat in every fork."""
    kinds = [import_module("random").Random]
    if "numpy.random" in sys.modules:
        kinds.append(sys.modules["numpy.random"].RandomState)
        _generators.append(sys.modules["numpy.random"])
    _generators.extend(found for found in gc.get_objects() if type(found) in kinds)


def prepare_for_forks() -> None:
    if len(os.listdir("/proc/self/task")) != 1:
        raise SystemExit("a preloaded module started a thread, so the interpreter cannot be forked")
    with open("/proc/self/maps") as maps:
        if any(line.split()[1][1::2] == "ws" for line in maps):
            raise SystemExit(
                "a preloaded module made shared memory, through which jobs could reach each other"
            )
    prepare_for_copies()


def prepare_for_copies() -> None:
    """Forks, or the sandboxes that are restored from a snapshot."""
    sys.stdout.flush()
    sys.stderr.flush()
    if loaded:
        gc.collect()
        _find_generators()
    gc.freeze()  # or each one's first collection would copy every page


def reseed() -> None:
    """The `random` module's own generator does this by itself after a fork."""
    for generator in _generators:
        generator.seed()


def reseed_copy() -> None:
    """No library can tell a restore, as it can a fork."""
    reseed()
    if "random" in sys.modules:
        sys.modules["random"].seed()
    if "_ssl" in sys.modules:
        sys.modules["_ssl"].RAND_add(os.urandom(_SEED_SIZE), _SEED_SIZE)
