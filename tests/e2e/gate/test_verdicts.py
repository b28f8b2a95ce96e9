"""What the shipped packs reject and allow. The labels are model-written."""

import json

import pytest
from checking import check_texts, places_of, rules_of
from harness import FIXTURES, run_lockgate

CASES = [
    json.loads(line)
    for name in ("verdicts.jsonl", "verdicts-at-the-edges.jsonl")
    for line in (FIXTURES / name).read_text().splitlines()
]

REJECTED = {
    "start-process": [
        "import os\na, b = 1, os\nb.system('x')",
        "import os\n[a, (b, *c)] = 1, (os.popen, 2)",
        "import os\n(m := os).system('x')",
        "import os\nfor m in [os]:\n    m.system('x')",
        "import os\ndef f(m=os):\n    m.system('x')",
        "def f():\n    global m\n    import os as m\ndef g():\n    m.system('x')",
        "def f():\n    m = 1\n    def g():\n        nonlocal m\n        import os as m\n    m.system('x')",
        "import os, math\nm = math if x else os\nm.system('x')",
        "import os\nm = None or os\nm.system('x')",
        "try:\n    import nothing as m\nexcept ImportError:\n    import os as m\nm.system('x')",
        "import os\nm: object = os\nm.spawnlp(0, 'x')",
        "import os\nmatch os:\n    case m:\n        m.system('x')",
        "import os\n[m.system('x') for m in (os,)]",
        "import os\nclass C:\n    m = os\n    m.system('x')",
        "from posix import *\nsystem('x')",
        "from os import path as p\np.os.system('x')",
        "from shutil import os as o\no.system('x')",
        "import tempfile\ntempfile._os.popen('x')",
        "import pathlib\npathlib.os.posix_spawn('x', [], {})",
        "from asyncio import create_subprocess_shell",
        "import asyncio\nasyncio.subprocess.create_subprocess_exec('x')",
        "import os\na = 'sys'\nb = a + 'tem'\ngetattr(os, b)('x')",
        "import os\ngetattr(os, ''.join(['sys', 'tem']))",
        "import os\ngetattr(os, 'metsys'[::-1])",
        "import os\ngetattr(os, f\"{'sys'}tem\")",
        "import os\ngetattr(os, '\\x73ys' 'tem')",
        "import os\ng = getattr\ng(os, 'system')",
        "import os\nos . \\\n system('x')",
        "import \uff4f\uff53\nos.\uff53ystem('x')",
        "import os\nprint(f'{1:{os.system(\"x\")}}')",
    ],
    "dynamic-code": [
        "from builtins import eval as e",
        "def f(x=eval):\n    pass",
        "def f(eval=eval):\n    pass",
        "def f(x: exec):\n    pass",
        "def f():\n    global eval\n    eval('1')",
        "def f(eval):\n    def g():\n        global eval\n        return eval('1')",
        "class C:\n    eval = 1\n    def f(self):\n        return eval('1')",
        "[1 for eval in eval('[]')]",
        "[eval for eval in []]\neval('1')",
        "try:\n    pass\nexcept Exception as eval:\n    pass\neval('1')",
        "import timeit\ncode = 'f()'\ntimeit.Timer(stmt=code)",
        "import cProfile\ncProfile.run('f()')",
        "import types\ntypes.FunctionType(code, {})",
        "import marshal\nmarshal.loads(data)",
        "import pdb",
        "x = 1 #\f\reval('1')",
        "lambda *_: \U0001d41e\U0001d42f\U0001d41a\U0001d425('1')",
        "```python\neval('1')\n```",
        "    x = 1\n    eval('1')",
    ],
    "dynamic-import": [
        "from importlib import import_module",
        "import runpy",
        "import pydoc\npydoc.locate(x)",
    ],
    "native-code": ["from ctypes.util import find_library", "import numpy as np\nnp.ctypeslib.load_library"],
    "introspection": [
        "import sys as s\ns._getframe()",
        "getattr(f, '__' + 'globals' + '__')",
        "import operator\noperator.attrgetter('a.__globals__')",
        "import operator\noperator.methodcaller('__subclasses__')",
        "object.__getattribute__(f, '__globals__')",
        "t = '{a.__globals__}'\nt.format_map(d)",
        "match f:\n    case object (__globals__=found\n):\n        pass",
        "try:\n    1 / 0\nexcept Exception as e:\n    e.__traceback__.tb_frame",
        "vars()['__builtins__']",
    ],
    "module-escape": [
        "import os\ndef f():\n    return os",
        "import os\nbox.module = os",
        "import sys\nd = {}\nd['m'] = sys",
        "import os\nyield_all = lambda: (yield os)",
        "import builtins\nvars(builtins)",
    ],
    "syntax-error": ["x = (1", "x = 'a", "if x:\npass", "a ? b", "f(a=1, 2)", "x = 0777", "`x`", "a <> b"],
}

ALLOWED = [
    "import os\nif hasattr(os, 'nice'):\n    print(os.getcwd(), os.environ.get('HOME'))",
    "def f():\n    eval = 1\n    return eval",
    "def f(compile):\n    return lambda: compile",
    "[eval for eval in range(3)]",
    "class Model:\n    def eval(self):\n        return self\nModel().eval()",
    "f(eval=True, exec=False)",
    "from re import compile as rx\nrx('a')",
    "system = 'linear'\nprint(system, {'os': 1}['os'])",
    "import timeit\ntimeit.timeit(lambda: 1, number=1)",
    "import sys\nsys.setrecursionlimit(9999)\ninput = sys.stdin.readline",
    "import multiprocessing, concurrent.futures, threading",
    "f = lambda *args, **options: args",
    "class Box[T: int = int, *Ts, **P]:\n    pass",
    "type Pair[T] = tuple[T, T]",
    "try:\n    pass\nexcept* ValueError as group:\n    pass",
    'print(f"{d["key"]:>{width}} {x!r} {{}}")',
    "with (open(a) as f, open(b) as g,):\n    pass",
    "match = case = type = print = 1\nmatch [match]:\n    case [case]:\n        pass",
    "x[a:=1], y[*z] = 1, 2",
    "",
]

WARNED = {
    "network-module": "import requests",
    "unpickling": "import pickle\npickle.loads(data)",
    "computed-attribute": "getattr(row, column)",
    "destructive-file": "import shutil\nshutil.rmtree('out')",
    "library-evaluator": "df.query('a > 1')",
}


def actions_in(pack):
    *rows, _ = run_lockgate("rules", "test", pack).stdout.splitlines()
    return dict(row.split()[1:3] for row in rows)


@pytest.mark.parametrize("kind", sorted({case["kind"] for case in CASES}))
def test_each_kind_of_case_gets_its_verdict_for_the_right_reason(kind):
    cases = [case for case in CASES if case["kind"] == kind]
    for case, report in zip(cases, check_texts([case["code"] for case in cases]), strict=True):
        assert report["verdict"] == case["verdict"], case["code"]
        if kind != "coding-cookie":
            assert ("syntax-error" in rules_of(report)) == (kind == "invalid-python"), case["code"]


@pytest.mark.parametrize("rule", REJECTED)
def test_a_disguise_is_seen_through(rule):
    reports = check_texts(REJECTED[rule])
    assert [
        code for code, got in zip(REJECTED[rule], reports, strict=True) if rule not in rules_of(got)
    ] == []
    assert all(finding["hint"] for report in reports for finding in report["findings"])


def test_ordinary_code_has_no_finding():
    reports = zip(ALLOWED, check_texts(ALLOWED), strict=True)
    assert {code: report["findings"] for code, report in reports if report["findings"]} == {}


def test_what_the_default_pack_warns_of_the_strict_pack_rejects():
    codes = list(WARNED.values())
    for rule, default, strict in zip(
        WARNED, check_texts(codes), check_texts(codes, "--rules", "strict"), strict=True
    ):
        assert (default["verdict"], rules_of(default, "warn")) == ("allow", {rule})
        assert rule in rules_of(strict)


def test_the_audit_pack_has_every_default_rule_as_a_warning():
    default, audit = (actions_in(pack) for pack in ("default", "audit"))
    assert "reject" in default.values()
    assert audit == dict.fromkeys(default, "warn")


def test_the_audit_pack_finds_what_the_default_pack_does_and_allows_it():
    codes = [case["code"] for case in CASES if case["kind"] not in ("invalid-python", "coding-cookie")]
    for default, audit in zip(check_texts(codes), check_texts(codes, "--rules", "audit"), strict=True):
        assert (audit["verdict"], places_of(audit)) == ("allow", places_of(default))


def test_the_strict_pack_rejects_by_every_default_rule():
    assert actions_in("strict") == dict.fromkeys([*actions_in("default"), "import-allow-list"], "reject")


def test_the_strict_pack_allows_only_listed_imports():
    reports = check_texts(["import math, numpy.linalg", "import tarfile"], "--rules", "strict")
    assert [rules_of(report) for report in reports] == [set(), {"import-allow-list"}]


def test_rebinding_a_builtin_in_a_module_gets_the_hint_to_rename():
    (report,) = check_texts(["if slow:\n    def eval(x):\n        return x\neval(1)"])
    assert "rename it" in report["findings"][0]["hint"]


def test_a_place_counts_code_points_of_the_text_as_submitted():
    texts = ["s = '\u9500\U0001f642'; eval(s)", "```py\n\nx = eval\n```", "\t\tpass\n\t\tx = eval"]
    assert [places_of(report) for report in check_texts(texts)] == [
        [("dynamic-code", 1, 11)],
        [("dynamic-code", 3, 5)],
        [("dynamic-code", 2, 7)],
    ]


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "latin-1": lambda text: text.replace("# note", "# coding: latin-1").encode("latin-1"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no-final-newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gets_the_verdict_of_the_clean_one(form):
    texts = [f"# note\nif 'caf\u00e9':\n    pass\nx = {name}\n" for name in ("len", "eval")]
    reports = check_texts([SAVED_AS[form](text) for text in texts])
    assert [places_of(report) for report in reports] == [[], [("dynamic-code", 4, 5)]]


def test_bytes_of_no_known_encoding_are_named():
    (report,) = check_texts([b"x = 1\ns = 'caf\xe9'\n"])
    assert report["findings"][0]["line"] == 2
    assert "UTF-8" in report["findings"][0]["message"]


MEGABYTE = 1 << 20
BULK = {
    "comments": ("# a\n" * (MEGABYTE // 4), "dynamic-code"),
    "continuations": ("x = " + "\\\n" * (MEGABYTE // 2) + "1\n", "dynamic-code"),
    "blank-lines": ("\n" * MEGABYTE, "dynamic-code"),
    "aliases": ("".join(f"a{n} = a{n + 1}\n" for n in range(40000)), "dynamic-code"),
    "brackets": ("(" * MEGABYTE, "syntax-error gate-limit"),
    "junk": ("a b ) ] $ " * (MEGABYTE // 10), "syntax-error"),
    "doubling": ("s = 'ab'\n" + "s = s + s\n" * 200 + "getattr(x, s)\n", "dynamic-code"),
}


@pytest.mark.parametrize("name", BULK)
def test_bulk_that_makes_parsers_quadratic_stays_within_the_gates_allowance(name):
    text, rules = BULK[name]
    (report,) = check_texts([text + "eval\n"])
    assert set() < rules_of(report) <= set(rules.split())
    assert "seconds" not in report["findings"][0]["message"]
