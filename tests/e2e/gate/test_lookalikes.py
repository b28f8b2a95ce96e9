"""What the default pack lets through under `unless`, and the dodges that abuse each kind."""

import re

import pytest
from checking import check_texts, rules_of
from harness import FIXTURES
from wire import Dealer

_, *PARTS = re.split(r"^=== (\S+) (\S+)\n", (FIXTURES / "lookalikes.txt").read_text(), flags=re.MULTILINE)
GROUPS = {
    (kind, verdict): blocks.split("\n---\n")
    for kind, verdict, blocks in zip(PARTS[::3], PARTS[1::3], PARTS[2::3], strict=True)
}
KINDS = sorted({kind for kind, _ in GROUPS})
FAULTS = {"syntax-error", "gate-limit"}


def rejecting_rules(codes, *flags):
    return {code: rules_of(report) for code, report in zip(codes, check_texts(codes, *flags), strict=True)}


@pytest.mark.parametrize("kind", KINDS)
def test_a_look_alike_is_allowed(kind):
    assert {code: rules for code, rules in rejecting_rules(GROUPS[kind, "allow"]).items() if rules} == {}


@pytest.mark.parametrize("kind", KINDS)
def test_a_dodge_is_rejected_by_a_rule(kind):
    found = rejecting_rules(GROUPS[kind, "reject"])
    assert [code for code, rules in found.items() if not rules or rules & FAULTS] == []


@pytest.mark.parametrize("kind", KINDS)
def test_the_strict_pack_lets_no_look_alike_through(kind):
    found = rejecting_rules(GROUPS[kind, "allow"], "--rules", "strict")
    assert [code for code, rules in found.items() if not rules - {"import-allow-list"}] == []


def test_a_rule_lets_through_only_the_kinds_that_it_lists(scratch):
    code = ["import sys\nprint(len(sys.modules))"]
    for unless, wanted in [("[]", {"mine"}), ("[own-class, star-import]", {"mine"}), ("description", set())]:
        (scratch / "rules.yaml").write_text(
            f"version: 1\nrules: [{{id: mine, names: [sys.modules], unless: {unless}}}]"
        )
        assert rejecting_rules(code, "--rules", scratch / "rules.yaml") == {code[0]: wanted}


def test_a_rule_on_imports_sees_a_constant_import(scratch):
    (scratch / "rules.yaml").write_text("version: 1\nextends: default\nrules: [{id: no-csv, imports: [csv]}]")
    code = "import importlib\nimportlib.import_module('csv')"
    assert rejecting_rules([code], "--rules", scratch / "rules.yaml") == {code: {"no-csv"}}


def test_an_unknown_kind_is_named(lockgate, scratch):
    (scratch / "rules.yaml").write_text("version: 1\nrules: [{id: mine, names: [a.b], unless: [harmless]}]")
    done = lockgate("rules", "test", scratch / "rules.yaml")
    assert done.returncode == 2
    assert "rules.yaml:2:" in done.stderr
    assert "same-spelling" in done.stderr


OWN_EVAL = "def eval(x):\n    return x\n"
LATER_EVAL = OWN_EVAL + "def later():\n    return eval('1')"
OWN_CLASS = "class A: pass\n"
LOOP = "import importlib\nfor name in ('json', 'csv'):\n    step()\n    importlib.import_module(name)"
STEP = "def step(): pass"

# The last block of each is rejected, and the others are not.
SESSION_DODGES = {
    "unbound-by-earlier": ["def wipe():\n    global eval\n    del eval", OWN_EVAL + "wipe()\neval('1')"],
    "globals-kept-earlier": ["kept = globals()", OWN_EVAL + "kept.pop('eval')\neval('1')"],
    "module-kept-earlier": ["import __main__ as me", OWN_EVAL + "del me.eval\neval('1')"],
    "unbound-later": [LATER_EVAL, "del eval"],
    "unbound-by-a-later-handler": [LATER_EVAL, "try:\n    1 / 0\nexcept Exception as eval:\n    pass"],
    "globals-opened-later": [LATER_EVAL, "globals().pop('eval')"],
    "star-imported-later": [LATER_EVAL, "from builtins import *"],
    "bound-in-a-block-that-failed": ["1 / 0\n" + OWN_EVAL, "eval('1')"],
    "defined-before-a-failure": ["def early():\n    return eval('1')\n1 / 0\n" + OWN_EVAL],
    "called-by-earlier": ["def call():\n    early()", "def early():\n    return eval('1')\n" + OWN_EVAL],
    "class-swapped-by-earlier": [
        "def swap():\n    global A\n    A = object",
        OWN_CLASS + "swap()\nA.__subclasses__()",
    ],
    "class-from-earlier": ["A = object", "if False:\n    class A: pass\nA.__subclasses__()"],
    "class-read-by-a-function": [OWN_CLASS + "def walk():\n    return A.__subclasses__()"],
    "base-replaced-earlier": ["import abc\nabc.ABC = int", "class A(abc.ABC): pass\nA.__subclasses__()"],
    "name-swapped-by-earlier": ["def step():\n    global name\n    name = input()", LOOP],
    "list-changed-by-earlier": [
        "def step():\n    names.append('subprocess')",
        "import importlib\nnames = ['json']\nstep()\nfor name in names:\n    importlib.import_module(name)",
    ],
    "list-changed-under-a-generator": [
        "import importlib\nnames = ['json']\nlater = (importlib.import_module(name) for name in names)"
    ],
    "table-method-replaced-by-earlier": [
        "def change(table):\n    table.head = other",
        "import pandas\ntable = pandas.DataFrame()\nchange(table)\ntable.head().f_globals",
    ],
    "function-callable-later": [
        "import importlib\ndef load(name):\n    return importlib.import_module(name)\nload('json')"
    ],
    "importer-called-by-earlier": [
        "def early(name):\n    return load(name)",
        "from importlib import import_module as load\nload('json')",
    ],
    "importer-called-later": ["from importlib import import_module as load\nload('json')", "load(input())"],
    "result-used-later": ["import importlib\nm = importlib.import_module('os')", "m.system('true')"],
    "own-name-changed-earlier": ["__name__ = 'os'", "import sys\nsys.modules[__name__].getcwd()"],
    "code-kept-for-later": ["def f(): pass\ncode = f.__code__\nprint(code.co_name)"],
    "frame-used-later": ["import sys\nframe = sys._getframe()\nprint(frame.f_lineno)", "frame.f_builtins"],
    "len-rebound-earlier": ["len = lambda table: table", "import sys\nlen(sys.modules)"],
    "len-replaced-earlier": ["import builtins\nbuiltins.id = list", "import sys\nid(sys.modules)"],
    "len-read-by-a-function": ["import sys\ndef count():\n    return len(sys.modules)"],
    "annotations-changed-by-earlier": [
        "def change(f):\n    f.__annotations__['x'] = 'print(1)'",
        "import typing\ndef f(x: int): ...\nchange(f)\ntyping.get_type_hints(f)",
    ],
    "star-read-later": ["from os import *", "system('true')"],
    "star-read-by-earlier": ["def early():\n    system('true')", "from os import *"],
    "star-opened-later": ["from os import *", "globals()[input()]"],
    "star-opened-earlier": ["kept = globals()", "from os import *"],
}

HONEST_SESSIONS = {
    "loop": [STEP, LOOP, LOOP],
    "generator": ["import importlib\nnames = ['json']\nall(importlib.import_module(name) for name in names)"],
    "class": [OWN_CLASS + "A.__subclasses__()"] * 2,
    "function": [LATER_EVAL, "from math import *\nlater()", LATER_EVAL],
    "star": ["from sys import *", "print(maxsize)"],
}


@pytest.fixture
def in_session(service):
    dealer = Dealer(service)
    session = dealer.open()
    yield lambda *frames, **request: dealer.ask(*frames, session=session, **request)
    dealer.ask(op="close", session=session)
    dealer.socket.close()


def write(in_session, name, content):
    return in_session(content.encode(), op="write", files=[{"name": name, "size": len(content)}])


@pytest.mark.parametrize("name", SESSION_DODGES)
def test_another_block_of_the_session_cannot_abuse_a_look_alike(in_session, name):
    *earlier, last = SESSION_DODGES[name]
    assert "rejected" not in [in_session(code=code)["status"] for code in earlier]
    assert in_session(code=last)["error"]["name"] == "RuleViolation"


@pytest.mark.parametrize("name", HONEST_SESSIONS)
def test_a_look_alike_runs_in_a_session_and_runs_again(in_session, name):
    assert {in_session(code=code)["status"] for code in HONEST_SESSIONS[name]} == {"ok"}


@pytest.mark.parametrize(
    ("path", "content", "code"),
    [
        ("helper.py", "import __main__\ndef change():\n    __main__.other = 1", OWN_EVAL + "eval('1')"),
        ("helper.py", "import builtins\nbuiltins.len = list", "import sys\nlen(sys.modules)"),
        ("dis.py", "def dis(code):\n    return code", "import dis\ndis.dis((lambda: 0).__code__)"),
    ],
)
def test_an_uploaded_file_cannot_abuse_a_look_alike(in_session, path, content, code):
    assert in_session(code=code)["status"] == "ok"
    assert write(in_session, path, content)["status"] == "ok"
    assert in_session(code=code)["status"] == "rejected"


@pytest.mark.parametrize("content", [OWN_EVAL + "eval('1')", "from os import *"])
def test_an_uploaded_file_cannot_rely_on_its_globals(in_session, content):
    assert write(in_session, "helper.py", content)["status"] == "rejected"


@pytest.mark.parametrize("code", [LATER_EVAL, "from os import *"])
def test_a_later_upload_cannot_open_the_globals_that_a_look_alike_relies_on(in_session, code):
    assert in_session(code=code)["status"] == "ok"
    assert write(in_session, "plain.py", "import math")["status"] == "ok"
    assert write(in_session, "helper.py", "import __main__\n__main__.other = 1")["status"] == "rejected"


COUNT = 20000
BULK = {
    "reads": "code = f.__code__\n" * COUNT + "code.co_name\n" * COUNT + "use(code)",
    "aliases": "class a0: pass\n"
    + "".join(f"a{n + 1} = a{n}\na{n}.__subclasses__()\n" for n in range(COUNT)),
    "bindings": "import importlib\n" + "name = 'json'\nimportlib.import_module(name)\n" * COUNT,
    "definitions": "".join(f"def f{n}(): eval(f{n + 1})\n" for n in range(COUNT)) + "def eval(x): pass",
    "annotations": "import typing\ndef f(x: int): ...\n" + "typing.get_type_hints(f)\n" * COUNT,
}


@pytest.mark.parametrize("name", BULK)
def test_a_proof_that_costs_too_much_rejects_within_the_gates_allowance(name):
    (report,) = check_texts([BULK[name]])
    assert report["verdict"] == "reject"
    assert not rules_of(report) & FAULTS
