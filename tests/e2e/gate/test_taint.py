"""Taint rules in `lockgate check`. In each case, a finding is due on just the lines that end in `# !`."""

import json
import textwrap

import pytest
import yaml
from checking import check_folder, check_texts, rules_of
from harness import ROOT

CASES = yaml.safe_load((ROOT / "tests/fixtures/taint.yaml").read_text())


def write_rule(folder, **keys):
    rule = {
        "id": "leak",
        "mode": "taint",
        "languages": ["python"],
        "severity": "ERROR",
        "message": "It leaks.",
        "pattern-sources": [{"pattern": "source(...)"}],
        "pattern-sinks": [{"pattern": "sink(...)"}],
        "pattern-sanitizers": [{"pattern": "clean(...)"}],
    }
    rule.update({key if key in ("options", "message") else f"pattern-{key}": v for key, v in keys.items()})
    path = folder / "taint.yaml"
    path.write_text(json.dumps({"rules": [rule]}))
    return path


def findings_in(folder, code, **keys):
    (report,) = check_texts([textwrap.dedent(code)], "--rules", write_rule(folder, **keys))
    return report["findings"]


def assert_marked_lines(folder, code, **keys):
    marked = [("leak", n) for n, line in enumerate(code.split("\n"), 1) if line.endswith("# !")]
    assert [(finding["rule"], finding["line"]) for finding in findings_in(folder, code, **keys)] == marked


FLOWS = CASES["flows"] | {
    "a-long-chain-of-attributes": f"a{'.b' * 70} = source()\nsink(a)  # !",
    "a-long-chain-of-aliases": f"b = a{' or c' * 70}\nb.append(source())\nsink(a)  # !",
    "a-function-past-the-caps": "def f(a): sink(a)  # !\ndef g(a): sink(a)  # !\n"
    + "".join(f"o.f{i} = source()\n" for i in range(70))
    + "o.show = f\no.show(source())\np.a.b.c.d.show = g\np.a.b.c.d.show(source())",
    "past-the-caps": "\n"
    + "".join(f"o.f{i} = source()\n" for i in range(100))
    + "sink(o.f99)  # !\nd.a.b.c.d.e.f.g = source()\nsink(d.a.b.c.d.e.f.g)  # !\n"
    + "sink(("
    + "1, " * 40
    + "source())[40])  # !\n",
}


@pytest.mark.parametrize("name", FLOWS)
def test_taint_follows_the_code(scratch, name):
    assert_marked_lines(scratch, FLOWS[name])


@pytest.mark.parametrize("name", CASES["rules"])
def test_each_key_of_a_rule_does_what_the_manual_says(scratch, name):
    assert_marked_lines(scratch, **CASES["rules"][name])


def test_a_message_quotes_the_source_and_the_sink(scratch):
    findings = findings_in(
        scratch,
        "sink(out, source('a') + source('b'))",
        message="$NAME goes to $WHERE",
        sources=[{"pattern": "source($NAME)"}],
        sinks=[{"pattern": "sink($WHERE, ...)"}],
    )
    assert sorted(finding["message"] for finding in findings) == ["'a' goes to out", "'b' goes to out"]


def test_a_trace_leads_from_the_source_through_a_function_to_the_sink(scratch):
    (finding,) = findings_in(scratch, "def show(a):\n    b = a\n    sink(b)\nkey = source()\nshow(key)")
    assert [(step["line"], step["column"], step["code"]) for step in finding["trace"]] == [
        (4, 7, "source()"),
        (4, 1, "key = source()"),
        (5, 1, "show(key)"),
        (2, 5, "b = a"),
        (3, 5, "sink(b)"),
    ]


def test_a_long_trace_keeps_its_ends_and_cuts_its_code(scratch):
    steps = "".join(f"x = x + '{'é' * 200}'\n" for _ in range(100))
    (finding,) = findings_in(scratch, f"x = source()\n{steps}sink(x)")
    codes = [step["code"] for step in finding["trace"]]
    assert (codes[0], codes[-1]) == ("source()", "sink(x)")
    assert len(codes) <= 12 and max(len(code.encode()) for code in codes) <= 80


@pytest.mark.parametrize(
    ("condition", "words"), [("A and", "expected a label"), ("A B", 'at "B"'), ("(" * 999, "256 words")]
)
def test_a_faulty_condition_is_refused_at_load(lockgate, scratch, condition, words):
    path = write_rule(scratch, sinks=[{"pattern": "sink(...)", "requires": condition}])
    done = lockgate("check", "--rules", path, "-", input="pass")
    assert done.returncode == 2 and "leak" in done.stderr and words in done.stderr


def repeat(line, count):
    return "".join(line.format(i=i, next=i + 1) for i in range(count))


def nest(header, depth, body):
    return "".join(" " * level + header + "\n" for level in range(depth)) + " " * depth + body + "\n"


LARGE = {
    "assignments": "v0 = source()\n" + repeat("v{next} = v{i} + 'a'\n", 40000) + "sink(v40000)",
    "branches": "x = source()\n" + repeat("if c:\n    v{i} = x\n", 30000) + "sink(v0)",
    "elif": "x = source()\nif c: pass\n" + repeat("elif c: v{i} = x\n", 20000) + "sink(v0)",
    "try": "x = source()\ntry:\n" + repeat("    v{i} = f(x); v{i} = 1\n", 20000) + "except E:\n    sink(v0)",
    "breaks": "x = source()\nwhile c:\n" + repeat("    v{i} = x\n    if c: break\n", 20000) + "sink(v0)",
    "loops": "x = source()\nwhile c:\n" + repeat("    for v{i} in x: w{i} = v{i}\n", 10000) + "sink(w0)",
    "appends": repeat("v{i} = source(); out.append(v{i})\n", 10000) + "sink(out)",
    "call-chain": repeat("def f{i}(a): return f{next}(a)\n", 10000) + "def f10000(a): sink(a)\nf0(source())",
    "one-name-many-functions": "def f(a): return a\ndef g(a): return f(a)\nx = g(source())\n" * 5000
    + "sink(x)",
    "methods-that-call-each-other": "class A:\n"
    + repeat("    def m{i}(self, a):\n        self.v{i} = str(self) + self.m{next}(a) + self.m0(a)\n", 40)
    + "    def m40(self, a): sink(a)\nA().m0(source())",
    "operator-chain": "sink(source()" + " + a" * 5000 + ")",
    "method-chain": "sink(source()" + ".a()" * 2500 + ")",
    "nested-loops": nest("for i in r:", 90, "a = b; b = c; c = source()") + "sink(a)",
}


@pytest.mark.parametrize("name", LARGE)
def test_large_ordinary_code_is_followed_to_its_end(scratch, name):
    assert [finding["rule"] for finding in findings_in(scratch, LARGE[name])] == ["leak"]


PATHOLOGICAL = {
    "one-step-a-turn": "while c:\n"
    + repeat("    v{i} = v{next}\n", 20000)
    + "    v20000 = source()\nsink(v0)",
    "nested-finally": "x = source()\n"
    + "".join(f"{' ' * i}try: f()\n{' ' * i}finally:\n" for i in range(60))
    + " " * 60
    + "f()\nsink(x)",
    "nested-aliases": "b = a" + " or c" * 800 + "\nb.append(source())\nsink(a)",
    "nested-conditionals": "sink(" + "a if b else " * 2500 + "source())",
}


@pytest.mark.parametrize("name", PATHOLOGICAL)
def test_code_that_is_too_costly_to_follow_is_rejected(scratch, name):
    (report,) = check_texts([PATHOLOGICAL[name]], "--rules", write_rule(scratch))
    assert rules_of(report) == {"gate-limit"}


def test_a_notebook_may_define_one_name_many_times(scratch):
    script = "def task(a): return a\ndef step(a): return task(a)\ndef main(a): return step(a)\n"
    cells = [f"{script}main(source({i}))" for i in range(300)]
    cells += ["class Base:\n    def show(self, a): sink(a)"] * 2 + [f"class Base: n = {i}" for i in range(10)]
    cells += ["def task(a): sink(a)", "main(source())", "class Child(Base): pass\nChild().show(source())"]
    notebook = {"nbformat": 4, "cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    (scratch / "many.ipynb").write_text(json.dumps(notebook))
    (report,) = check_folder(scratch / "many.ipynb", "--rules", write_rule(scratch))
    assert [(finding["rule"], finding["trace"][1]["code"]) for finding in report["findings"]] == [
        ("leak", "main(source())"),
        ("leak", "Child().show(source())"),
    ]
