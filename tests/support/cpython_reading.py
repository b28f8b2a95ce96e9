"""Run by the interpreter under comparison: prints what CPython reads in each file of a folder, as JSON.

A place is [line, column], counted as the gate counts. A file that does not compile gives null.
"""

import ast
import builtins
import dis
import json
import re
import sys
import unicodedata
import warnings
from pathlib import Path
from types import CodeType

GLOBAL_READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
LOCAL_READS = {"LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_DEREF"}
BUILTINS = {name for name in dir(builtins) if name[0] != "_"}


def instructions(code):
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def read(text):
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        code = compile(text, "block", "exec", flags, dont_inherit=True)
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError, SystemError):
        return None
    lines = [line.encode() for line in re.split("\r\n|\r|\n", text)]

    def place(line, offset):
        return line, len(lines[line - 1][:offset].decode(errors="ignore")) + 1

    def spells(line, start, end, name):
        """Before 3.12, places inside f-strings are often wrong."""
        found = lines[line - 1][start:end] if line <= len(lines) else b""
        return unicodedata.normalize("NFKC", found.decode(errors="ignore")) == name

    found = {"reads": [], "global": [], "local": [], "attributes": [], "imports": [], "unplaced": 0}
    reads = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            node.target.ctx = ast.Load()
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in BUILTINS:
            if spells(node.lineno, node.col_offset, node.end_col_offset, node.id):
                reads.add((node.lineno, node.col_offset, node.id))
            else:
                found["unplaced"] += 1
        elif isinstance(node, ast.Attribute):
            start = node.end_col_offset - len(node.attr)
            if spells(node.end_lineno, start, node.end_col_offset, node.attr):
                found["attributes"].append((*place(node.end_lineno, start), node.attr))
        elif isinstance(node, ast.Import):
            found["imports"] += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            found["imports"] += [f"{node.module}.{alias.name}".removesuffix(".*") for alias in node.names]
    found["reads"] = [(*place(line, offset), name) for line, offset, name in reads]
    for step in instructions(code) if sys.version_info >= (3, 11) else ():
        kind = "global" if step.opname in GLOBAL_READS else "local" if step.opname in LOCAL_READS else None
        if kind and (step.positions.lineno, step.positions.col_offset, step.argval) in reads:
            found[kind].append((*place(step.positions.lineno, step.positions.col_offset), step.argval))
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump([read(path.read_bytes().decode()) for path in sorted(Path(sys.argv[1]).iterdir())], sys.stdout)
