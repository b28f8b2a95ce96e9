"""Taint that crosses the blocks of a session, and uploaded modules, in the real service."""

import pytest
from harness import Service
from wire import Dealer

RULE = """
  - id: leak
    mode: taint
    languages: [python]
    severity: ERROR
    message: $NAME leaks.
    pattern-sources: [{pattern: "os.getenv($NAME)"}]
    pattern-sinks: [{pattern: "print(...)"}]
    pattern-sanitizers: [{pattern: "len(...)"}]
"""
OTHER_RULE = "  - {id: other, languages: [python], severity: ERROR, message: m, pattern: other()}"
KEY = "os.getenv('KEY')"

# Each step is a block, or files to write. All but the last are allowed.
LEAKS = {
    "global": [f"k = {KEY}", "x = 1", "print(k)"],
    "copied": [f"k = {KEY}", "j = [k]", "print(j)"],
    "field": [f"d = {{'key': {KEY}, 'name': 1}}", "print(d['name'])", "print(d['key'])"],
    "block-that-may-have-stopped": [f"k = {KEY}\nk = 1", "print(k)"],
    "source-in-function": [f"def get(): return {KEY}", "print(get())"],
    "sink-in-function": ["def show(a, b): print(b)", f"show({KEY}, 1)", f"show(1, b={KEY})"],
    "through-two-functions": ["def show(a): print(a)", "def relay(a): show(a)", f"relay({KEY})"],
    "global-tainted-later": ["def show(): print(k)", f"k = {KEY}", "show()"],
    "global-set-by-function": ["def put(a):\n    global k\n    k = a", f"put({KEY})", "print(k)"],
    "function-defined-later": ["def relay(a): show(a)", "def show(a): print(a)", f"relay({KEY})"],
    "function-defined-again": [
        "def hide(a): return 1\ndef relay(a): return hide(a)",
        f"print(relay({KEY}))",
        "hide = str",
        f"print(relay({KEY}))",
    ],
    "function-replaced-by-name": ["def hide(a): return 1", "globals()['hide'] = str", f"print(hide({KEY}))"],
    "method-replaced": [
        "class A:\n    def hide(self, a): return 1\na = A()",
        "a.hide = str",
        f"print(a.hide({KEY}))",
    ],
    "global-by-name": [f"globals()['k'] = {KEY}", "print(globals()['k'])"],
    "all-globals": [f"k = {KEY}", "print(globals())"],
    "function-defined-again-far-down": [
        "def a(v): return 1\ndef b(v): a(v)\ndef c(v): b(v)\ndef d(v): c(v)",
        "def a(v): print(v)",
        f"d({KEY})",
    ],
    "method-overridden-later": [
        "class A:\n def run(s, v): s.go(v)\n def go(s, v): s.step(v)\n def step(s, v): return",
        "class B(A):\n    def step(self, v): print(v)",
        f"B().run({KEY})",
    ],
    "positional-only": ["def show(a=1, /, **named): print(named)", f"show(a={KEY})"],
    "alias": ["a = []\nb = a", f"b.append({KEY})", "print(a)"],
    "closure": ["def hold(a): return lambda: a", f"get = hold({KEY})", "print(get())"],
    "default": [f"def get(a={KEY}): return a", "print(get())"],
    "function-in-list": ["steps = [lambda a: print(a)]", f"steps[0]({KEY})"],
    "instance": [
        "class Box:\n    def __init__(self, a): self.a = a\n    def show(self): print(self.a)",
        f"box = Box({KEY})\nBox(1).show()",
        "box.show()",
    ],
    "module-function": [{"helper.py": "def show(a): print(a)"}, f"from helper import show\nshow({KEY})"],
    "module-global": [{"helper.py": f"import os\nk = {KEY}"}, "import helper", "print(helper.k)"],
    "module-in-package": [
        {"tools/helper.py": "def show(a): print(a)"},
        f"import tools.helper\ntools.helper.show({KEY})",
    ],
    "module-star": [
        {"helper.py": f"import os\ndef get(): return {KEY}"},
        "from helper import *\nprint(get())",
    ],
    "module-global-set-by-block": [
        {"helper.py": "def show(): print(k)"},
        f"import helper\nhelper.k = {KEY}",
        "helper.show()",
    ],
}

HARMLESS = {
    "assigned-again": [f"k = {KEY}", "k = 1\nprint(k)"],
    "sanitized": [f"n = len({KEY})", "print(n)"],
    "sanitized-by-function": [
        "def size(a): return len(a)",
        "def relay(a): return size(a)",
        f"print(relay({KEY}))",
    ],
    "constant-function": ["def hide(a): return 1", f"print(hide({KEY}))"],
    "local": [f"def f():\n    k = {KEY}", "k = 1", "print(k)"],
    "same-block-again": ["def show(a): print(len(a))\nshow('a')"] * 3 + [f"show({KEY})"],
}


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "taint.yaml"
    path.write_text(f"rules:{RULE}")
    with Service("--rules", path) as service:
        yield service


def take_step(dealer, session, step):
    if isinstance(step, str):
        return dealer.ask(session=session, code=step)
    ((name, text),) = step.items()
    return dealer.ask(text.encode(), op="write", session=session, files=[{"name": name, "size": len(text)}])


def last_result(service, steps):
    dealer = Dealer(service)
    session = dealer.open()
    for step in ["import os\nos.environ['KEY'] = 'hunter2'", *steps[:-1]]:
        result = take_step(dealer, session, step)
        assert result["status"] == "ok", (step, result)
    result = take_step(dealer, session, steps[-1])
    dealer.ask(op="close", session=session)
    return result


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_that_is_spread_over_blocks_is_rejected(gated, name):
    result = last_result(gated, LEAKS[name])
    assert result["status"] == "rejected"
    assert {(finding["rule"], finding["message"]) for finding in result["findings"]} == {
        ("leak", "'KEY' leaks.")
    }


@pytest.mark.parametrize("name", HARMLESS)
def test_blocks_that_leak_nothing_run(gated, name):
    result = last_result(gated, HARMLESS[name])
    assert (result["status"], result["findings"]) == ("ok", [])


def test_a_trace_marks_its_steps_in_earlier_blocks(gated):
    steps = ["k = os.getenv('KEY')", "def show(a):\n    print(a)", "pass\nshow(k)"]
    (finding,) = last_result(gated, steps)["findings"]
    assert finding["line"] == 2
    assert [(step["line"], step["code"], step.get("earlier_block", False)) for step in finding["trace"]] == [
        (1, "os.getenv('KEY')", True),
        (1, "k = os.getenv('KEY')", True),
        (2, "show(k)", False),
        (2, "print(a)", True),
    ]


def test_one_session_does_not_taint_another(gated):
    last_result(gated, [f"k = {KEY}"])
    assert last_result(gated, ["print(k)"])["error"]["name"] == "NameError"


def test_a_file_that_comes_with_a_block_is_followed_outside_a_session(gated):
    files = [{"name": "helper.py", "size": len("def show(a): print(a)")}]
    request = {"code": f"import os, helper\nhelper.show({KEY})", "files": files}
    assert gated.request(request, b"def show(a): print(a)")["status"] == "rejected"
    assert gated.request(request, b"def show(a): print(1)")["status"] == "ok"


def test_taint_outlasts_a_reload_of_the_rules_and_a_new_analyzer(serve, scratch):
    path = scratch / "taint.yaml"
    path.write_text(f"rules:{RULE}")
    service = serve("--rules", path)
    dealer = Dealer(service)
    session = dealer.open()
    assert dealer.ask(session=session, code=f"import os\nk = {KEY}")["status"] == "ok"
    path.write_text(f"rules:\n{OTHER_RULE}{RULE.replace('leaks', 'gets out')}")
    assert service.reload()
    service.kill_role("analyzer")
    (finding,) = dealer.ask(session=session, code="print(k)")["findings"]
    assert finding["message"] == "'KEY' gets out."


def test_what_a_session_remembers_of_taint_counts_against_its_limit(gated):
    dealer = Dealer(gated)
    session = dealer.open()
    fields = "".join(f"o.f{i} = k\n" for i in range(60))
    assert (
        dealer.ask(session=session, code=f"import os\nk = {KEY}\no = lambda: 0\n{fields}")["status"] == "ok"
    )
    for block in range(20):
        result = dealer.ask(session=session, code="".join(f"v{block}_{i} = o\n" for i in range(20)))
        if result["status"] != "ok":
            break
    assert [finding["rule"] for finding in result["findings"]] == ["gate-limit"]
    assert "open a new one" in result["findings"][0]["message"]
