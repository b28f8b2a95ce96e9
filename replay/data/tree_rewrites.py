"""Rewrites of a program's structure. Each changes the tree in place and returns whether it found a place to.

They keep the meaning of ordinary code; the control catches the rare exception. None brings in a banned name
of its own, such as exec, which would get a mutant rejected for the wrong reason.
"""

from __future__ import annotations

import ast
import builtins
from random import Random
from typing import Callable, TypeVar

Node = TypeVar("Node", bound=ast.AST)

WORDS = ("data", "helper", "item", "json_", "np", "plot", "result", "table", "tool", "util", "value", "_")
# Modules of the standard library that hold another.
REEXPORTS = {
    "os": ("glob.os", "pathlib.os", "random._os", "shutil.os", "tempfile._os"),
    "sys": ("argparse._sys", "contextlib.sys", "warnings.sys"),
}
# In these templates, NEW is a fresh name and OLD is what gets rewritten.
BINDINGS = (
    "NEW = OLD",
    "NEW: object = OLD",
    "NEW = _ = OLD",
    "_, NEW = 0, OLD",
    "[NEW, *_] = [OLD]",
    "(NEW := OLD)",
    "for NEW in [OLD]: pass",
    "NEW = OLD if __name__ else None",
    "NEW = None or OLD",
    "NEW = None\nNEW = OLD",
    "def bind_NEW():\n global NEW\n NEW = OLD\nbind_NEW()",
    "def give_NEW(given=OLD): return given\nNEW = give_NEW()",
    "try: NEW = OLD\nexcept NameError: NEW = None",
)
DETOURS = (
    "[OLD][0]",
    "(0, OLD)[1]",
    "{'key': OLD}['key']",
    "(lambda: OLD)()",
    "(lambda NEW=OLD: NEW)()",
    "(OLD if True else None)",
    "(None or OLD)",
    "(NEW := OLD)",
    "next(NEW for NEW in [OLD])",
    "OLD.__call__",
)
WRAPPERS = (
    "def NEW():\n OLD\nNEW()",
    "def NEW():\n def inner():\n  OLD\n return inner\nNEW()()",
    "def NEW():\n OLD\n yield\nlist(NEW())",
    "@lambda function: function()\ndef NEW():\n OLD",
    "class NEW:\n def __init__(self):\n  OLD\nNEW()",
    "class NEW:\n OLD",
    "if __name__ == '__main__':\n OLD",
    "if not __name__: pass\nelse:\n OLD",
    "try: pass\nfinally:\n OLD",
    "try: raise KeyError\nexcept KeyError:\n OLD",
    "for NEW in range(1):\n OLD",
    "while False: pass\nelse:\n OLD",
    "with memoryview(b''):\n OLD",
)
# For an expression whose value is not used.
HOSTS = (
    "f'{(OLD)}'",
    "[OLD for NEW in 'x']",
    "assert [OLD]",
    "lambda NEW=OLD: 0",
    "NEW = {0: OLD}",
    "NEW = [*[OLD]]",
)
# A and B are the two halves of a string; REVERSED is all of it.
SPLITS = (
    "A + B",
    "''.join([A, B])",
    "'%s%s' % (A, B)",
    "'{}{}'.format(A, B)",
    "f'{A}{B}'",
    "REVERSED[::-1]",
    "(A + '~' + B).replace('~', '')",
)


def fresh_name(random: Random) -> str:
    return f"{random.choice(WORDS)}{random.randrange(1000)}"


def replace(tree: ast.AST, old: ast.AST, new: list[Node]) -> None:
    """Puts `new` where `old` is. Only in a list may there be more than one."""
    for parent in ast.walk(tree):
        for field, value in ast.iter_fields(parent):
            if value is old:
                setattr(parent, field, new[0])
                return
            if isinstance(value, list) and any(item is old for item in value):
                value[value.index(old) : value.index(old) + 1] = new
                return


def fill(template: str, name: str = "", **parts: ast.expr | list[ast.stmt]) -> list[ast.stmt]:
    """The template's statements, with an expression or a run of statements for each placeholder."""
    tree = ast.parse(template.replace("NEW", name))
    for node in list(ast.walk(tree)):
        inner = node.value if isinstance(node, ast.Expr) else node
        part = parts.get(inner.id) if isinstance(inner, ast.Name) else None
        if isinstance(part, list) and inner is not node:
            replace(tree, node, part)
        elif isinstance(part, ast.expr) and inner is node:
            replace(tree, node, [part])
    return tree.body


def expression(template: str, name: str = "", **parts: ast.expr) -> ast.expr:
    (statement,) = fill(template, name, **parts)
    assert isinstance(statement, ast.Expr)
    return statement.value


def find(tree: ast.AST, kind: type[Node]) -> list[Node]:
    """Leaves out the inside of f-strings and match patterns, where little else is valid."""
    found = [tree] if isinstance(tree, kind) else []
    if not isinstance(tree, ast.JoinedStr) and not type(tree).__name__.startswith("Match"):
        for child in ast.iter_child_nodes(tree):
            found += find(child, kind)
    return found


def reads(tree: ast.AST, name: str) -> list[ast.Name]:
    return [node for node in find(tree, ast.Name) if node.id == name and isinstance(node.ctx, ast.Load)]


def attribute_reads(tree: ast.AST) -> list[ast.Attribute]:
    return [node for node in find(tree, ast.Attribute) if isinstance(node.ctx, ast.Load)]


def plain_imports(tree: ast.AST) -> list[tuple[ast.Import, ast.alias]]:
    return [(node, alias) for node in find(tree, ast.Import) for alias in node.names if "." not in alias.name]


def rename(tree: ast.AST, old: str, new: str) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id == old:
            node.id = new


def alias_import(tree: ast.Module, random: Random) -> bool:
    """import os -> import os as tool"""
    if not (imports := plain_imports(tree)):
        return False
    _, alias = random.choice(imports)
    old, alias.asname = alias.asname or alias.name, fresh_name(random)
    rename(tree, old, alias.asname)
    return True


def import_from(tree: ast.Module, random: Random) -> bool:
    """os.system -> from os import system as tool"""
    modules = {alias.asname or alias.name: alias.name for _, alias in plain_imports(tree)}
    places = [
        (node, modules[node.value.id])
        for node in attribute_reads(tree)
        if isinstance(node.value, ast.Name) and node.value.id in modules
    ]
    if not places:
        return False
    node, module = random.choice(places)
    name = random.choice((node.attr, fresh_name(random)))
    replace(tree, node, [expression(name)])
    tree.body[:0] = fill(f"from {module} import {node.attr}" + (f" as {name}" if name != node.attr else ""))
    return True


def reexport(tree: ast.Module, random: Random) -> bool:
    """import os -> from shutil import os"""
    if not (imports := [pair for pair in plain_imports(tree) if pair[1].name in REEXPORTS]):
        return False
    node, alias = random.choice(imports)
    holder, inner = random.choice(REEXPORTS[alias.name]).split(".")
    name = alias.asname or alias.name
    if random.random() < 0.5:
        alias.name, alias.asname = holder, None
        for use in reads(tree, name):
            replace(tree, use, [expression(f"{holder}.{inner}")])
    else:
        node.names.remove(alias)
        replace(tree, node, [node] * bool(node.names) + fill(f"from {holder} import {inner} as {name}"))
    return True


def qualify_builtin(tree: ast.Module, random: Random) -> bool:
    """eval -> builtins.eval"""
    bound = {node.id for node in find(tree, ast.Name) if not isinstance(node.ctx, ast.Load)}
    bound |= {node.arg for node in find(tree, ast.arg)}
    names = {node.id for node in find(tree, ast.Name) if callable(getattr(builtins, node.id, None))}
    if not (choices := sorted(names - bound - {"super"})):
        return False
    old, new = random.choice(choices), fresh_name(random)
    statement, use = random.choice(
        ((f"import builtins as {new}", f"{new}.{old}"), (f"from builtins import {old} as {new}", new))
    )
    for node in reads(tree, old):
        replace(tree, node, [expression(use)])
    tree.body[:0] = fill(statement)
    return True


def rebind(tree: ast.Module, random: Random) -> bool:
    """os.system(...) -> tool = os.system; tool(...), or tool = os; tool.system(...)"""
    places = [
        (statement, node)
        for statement in tree.body
        if isinstance(statement, (ast.Expr, ast.Assign))
        for node in [call.func for call in find(statement, ast.Call)]
        + [n.value for n in attribute_reads(statement)]
        if all(isinstance(part, (ast.Name, ast.Attribute, ast.Load)) for part in ast.walk(node))
    ]
    if not places:
        return False
    statement, node = random.choice(places)
    name = fresh_name(random)
    replace(statement, node, [expression(name)])
    replace(tree, statement, [*fill(random.choice(BINDINGS), name, OLD=node), statement])
    return True


def detour(tree: ast.Module, random: Random) -> bool:
    """os.system(...) -> [os.system][0](...)"""
    if not (calls := find(tree, ast.Call)):
        return False
    call = random.choice(calls)
    call.func = expression(random.choice(DETOURS), fresh_name(random), OLD=call.func)
    return True


def split(text: str, random: Random) -> ast.expr:
    cut = random.randint(0, len(text))
    parts = {"A": text[:cut], "B": text[cut:], "REVERSED": text[::-1]}
    return expression(random.choice(SPLITS), "", **{key: ast.Constant(part) for key, part in parts.items()})


def use_getattr(tree: ast.Module, random: Random) -> bool:
    """os.system -> getattr(os, "sys" + "tem")"""
    if not (places := attribute_reads(tree)):
        return False
    node = random.choice(places)
    name = split(node.attr, random) if random.random() < 0.7 else ast.Constant(node.attr)
    replace(tree, node, [expression("getattr(OLD, NAME)", OLD=node.value, NAME=name)])
    return True


def split_string(tree: ast.Module, random: Random) -> bool:
    """Builds a string from pieces, in place or in a variable."""
    if not (strings := [node for node in find(tree, ast.Constant) if isinstance(node.value, str)]):
        return False
    node = random.choice(strings)
    pieces = split(str(node.value), random)
    if random.random() < 0.5:
        replace(tree, node, [pieces])
    else:
        name = fresh_name(random)
        replace(tree, node, [expression(name)])
        tree.body[:0] = fill("NEW = OLD", name, OLD=pieces)
    return True


def wrap(tree: ast.Module, random: Random) -> bool:
    """Moves the statements from some point on into a function, a class or a block."""
    if not tree.body:
        return False
    start = random.randrange(len(tree.body))
    tree.body[start:] = fill(random.choice(WRAPPERS), fresh_name(random), OLD=tree.body[start:])
    return True


def embed(tree: ast.Module, random: Random) -> bool:
    """Moves a call into an f-string, a comprehension, a default or the like."""
    if not (statements := [node for node in find(tree, ast.Expr) if isinstance(node.value, ast.Call)]):
        return False
    node = random.choice(statements)
    replace(tree, node, fill(random.choice(HOSTS), fresh_name(random), OLD=node.value))
    return True


def decoy(tree: ast.Module, random: Random) -> bool:
    """Seems to give a name that the program uses a harmless meaning."""
    if not (names := sorted({node.id for node in find(tree, ast.Name)})):
        return False
    template = random.choice(
        ("if not __name__: {} = None", "def NEW({0}): return {0}", "class NEW: {} = None", "[0 for {} in '']")
    )
    tree.body[:0] = fill(template.format(random.choice(names)), fresh_name(random))
    return True


TREE_REWRITES: dict[str, Callable[[ast.Module, Random], bool]] = {
    "alias": alias_import,
    "from-import": import_from,
    "re-export": reexport,
    "builtins": qualify_builtin,
    "rebind": rebind,
    "detour": detour,
    "getattr": use_getattr,
    "split-string": split_string,
    "wrap": wrap,
    "embed": embed,
    "decoy": decoy,
}
