"""Random programs run in CPython. Whenever a secret really reaches the sink, the gate must have said so."""

import json
import random
import textwrap
from types import SimpleNamespace

import pytest
from checking import check_folder

SECRET = "SECRET"
PROGRAMS = 500
RULE = {
    "id": "leak",
    "mode": "taint",
    "languages": ["python"],
    "severity": "ERROR",
    "message": "It leaks.",
    "pattern-sources": [{"pattern": "source()"}],
    "pattern-sinks": [{"pattern": "sink(...)"}],
}
START = """\
a = b = c = 'x'
items = ['x']; same_items = items
table = {'p': 'x', 'q': 'x'}
thing = Thing(p='x', q='x')
def f(a, b='x'): return 'x'
def g(a, b='x'): return b
class Box:
    def __init__(self, p): self.p = p; self.q = 'x'
    def put(self, v): self.q = v
    def swap(self): self.p, self.q = self.q, self.p
    def take(self): return self.p
box = Box('x')
"""

# V is a variable, K a key, E an expression, F a function, and B an indented block.
LEAVES = [
    *["V", "V", "'x'"] * 2,
    *["source()", "items[-1]", "same_items[0]", "table['K']", "thing.K", "box.K", "box.take()"],
]
EXPRESSIONS = [
    "(E + E)",
    "(E if flip() else E)",
    "(flip() and E or E)",
    "(E, E)[0]",
    "{'p': E, 'q': E}['K']",
    "F(E)",
    "F(E, b=E)",
    "F(*(E, E))",
    "F(**{'a': E, 'b': E})",
    "(lambda b: E)(E)",
    "Box(E).K",
    "''.join(map(F, items))",
    "(V := E)",
]
STATEMENTS = [
    *["V = E"] * 4,
    "V += E",
    "V, V = E, E",
    "items.append(E)",
    "same_items[0] = E",
    "items.reverse()",
    "table['K'] = E",
    "table.update(K=E)",
    "thing.K = E",
    "box.put(E)",
    "box.swap()",
    "box = Box(E)",
    "F(E, E)",
    "if flip(): raise ValueError(E)",
    "if flip(): 1 / 0",
]
COMPOUND = [
    "if flip():B",
    "if flip():B\nelif flip():B\nelse:B",
    "for V in (E, E):B",
    "for _ in range(3):B\n    if flip(): breakB\nelse:B",
    "while flip():B\n    if flip(): continueB",
    "try:B\nexcept ValueError as error:\n    V = str(error)",
    "try:B\nexcept Exception:B\nelse:B",
    "try:B\nfinally:B",
    "def F(a, b=E):\n    global cB\n    return E",
]


def expand(rng, template, depth):
    def choose(letter):
        if letter == "E":
            return expand(rng, rng.choice(EXPRESSIONS if depth and rng.random() < 0.3 else LEAVES), 0)
        if letter == "B":
            lines = [statement(rng, depth - 1) for _ in range(rng.randint(1, 3))]
            return "\n" + textwrap.indent("\n".join(lines), "    ")
        return rng.choice({"V": "abc", "K": "pq", "F": "fg"}[letter])

    words = ("ValueError", "Exception", "Box")
    for index, word in enumerate(words):
        template = template.replace(word, chr(index))
    text = "".join(choose(letter) if letter in "VKEFB" else letter for letter in template)
    for index, word in enumerate(words):
        text = text.replace(chr(index), word)
    return text


def statement(rng, depth):
    return expand(rng, rng.choice(COMPOUND if depth > 1 and rng.random() < 0.4 else STATEMENTS), depth)


class OutOfFuel(BaseException):
    pass


def really_leaks(blocks, rng):
    seen = []
    fuel = iter(range(200))

    def flip():
        if next(fuel, None) is None:
            raise OutOfFuel
        return rng.random() < 0.5

    names = {"source": lambda: SECRET, "sink": seen.append, "flip": flip, "Thing": SimpleNamespace}
    for block in blocks:
        try:
            exec(block, names)
        except OutOfFuel:
            break
        except (ValueError, ZeroDivisionError, NameError, RecursionError):
            continue
    return SECRET in "".join(seen)


def make_program(rng):
    """Its blocks. No function calls one, so that nothing recurses."""
    while True:
        blocks = [statement(rng, 3) for _ in range(rng.randint(2, 6))]
        if not any(
            "def " in block and block.count("f(") + block.count("g(") + block.count("map(") > 1
            for block in blocks
        ):
            return [START, *blocks, expand(rng, "sink(E)", 1)]


@pytest.mark.parametrize("as_session", [False, True], ids=["one-block", "session"])
def test_no_leak_is_missed(scratch, as_session):
    rng = random.Random(18)
    folder = scratch / "programs"
    folder.mkdir()
    (scratch / "rule.yaml").write_text(json.dumps({"rules": [RULE]}))
    programs = [make_program(rng) for _ in range(PROGRAMS)]
    programs = programs if as_session else [["\n".join(blocks)] for blocks in programs]
    for index, blocks in enumerate(programs):
        cells = [{"cell_type": "code", "source": block} for block in blocks]
        (folder / f"{index:06}.ipynb").write_text(json.dumps({"nbformat": 4, "cells": cells}))

    reports = check_folder(folder, "--rules", scratch / "rule.yaml")
    found = [{finding["rule"] for finding in report["findings"]} for report in reports]
    leaks = [any(really_leaks(blocks, rng) for _ in range(10)) for blocks in programs]
    for blocks, rules, has_leak in zip(programs, found, leaks, strict=True):
        assert rules == {"leak"} or not (rules or has_leak), "\n# ---\n".join(blocks).removeprefix(START)
    assert PROGRAMS / 20 < sum(leaks) <= sum(map(bool, found)) < 2 * sum(leaks)
