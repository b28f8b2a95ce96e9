"""Compiles a block, and checks that CPython reads no name in it that the gate did not."""

from __future__ import annotations

import gc
from _ast import Assign, Expr, Module, Name, PyCF_ALLOW_TOP_LEVEL_AWAIT, PyCF_ONLY_AST, Store
from types import CodeType
from typing import Any

# Where the last expression's value lands. No source text can spell it.
VALUE_NAME = "<value>"

# To be run in order. The last expression's value is the last one's result, or is under VALUE_NAME.
Block = tuple[CodeType, ...]

_IMPLICIT_NAMES = frozenset(
    {
        "__annotate__",
        "__annotate_func__",
        "__annotations__",
        "__classcell__",
        "__classdictcell__",
        "__conditional_annotations__",
        "__doc__",
        "__firstlineno__",
        "__module__",
        "__name__",
        "__qualname__",
        "__static_attributes__",
        "__type_params__",
    }
)


class UnseenNameError(Exception):
    pass


def _compile_apart(source: str, path: str) -> Block | None:
    """Most blocks end in an expression on a line of its own. They need no tree, which costs far more."""
    start = source.rstrip().rfind("\n") + 1
    if not source[start : start + 1].isidentifier() or "\\" in source:  # which could warn, and then twice
        return None
    try:
        last = compile("\n" * source.count("\n", 0, start) + source[start:], path, "eval", dont_inherit=True)
        # If the rest is whole too, then that line was no part of a string or a bracket.
        return (compile(source[:start], path, "exec", dont_inherit=True), last) if start else (last,)
    except SyntaxError:
        return None


def compile_block(source: str, path: str) -> Block:
    was_collecting = gc.isenabled()
    gc.disable()  # or a large tree would be searched for garbage over and over as it grows
    try:
        return _compile_apart(source, path) or (_compile_whole(source, path),)
    finally:
        if was_collecting:
            gc.enable()


def compile_script(source: str, path: str) -> Block:
    """It has no last expression, and no `await` outside a function."""
    return (compile(source, path, "exec", dont_inherit=True),)


def _compile_whole(source: str, path: str) -> CodeType:
    code: Any
    try:
        tree = compile(source, path, "exec", PyCF_ONLY_AST | PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        assert isinstance(tree, Module)
        last = tree.body[-1] if tree.body else None
        if isinstance(last, Expr):
            place = {
                key: getattr(last, key) for key in ("lineno", "col_offset", "end_lineno", "end_col_offset")
            }
            tree.body[-1] = Assign([Name(VALUE_NAME, Store(), **place)], last.value, **place)
        code = compile(tree, path, "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except RecursionError:  # text may nest deeper than a tree of objects
        code = compile(source, path, "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    assert isinstance(code, CodeType)
    return code


def _is_explained(name: str, seen: set[str]) -> bool:
    if name in seen or name in _IMPLICIT_NAMES or not name.isidentifier():
        return True
    # Inside class C, __private compiles to _C__private.
    return name.startswith("_") and any(
        name.startswith("__", start) and name[start:] in seen for start in range(2, len(name))
    )


def check_names(block: Block, seen: set[str]) -> None:
    pending = list(block)
    while pending:
        code = pending.pop()
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for dotted in code.co_names:
            for name in () if dotted in seen else dotted.split("."):
                if not _is_explained(name, seen):
                    raise UnseenNameError(
                        f"Python reads the name {name!r} in this code where the gate saw none. "
                        "Write it in plainer syntax."
                    )


def check_file(name: str, content: bytes, seen: set[str]) -> None:
    """An uploaded module that does not compile can never run, so it needs no check."""
    try:
        code = compile(content, name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return
    check_names((code,), seen)
