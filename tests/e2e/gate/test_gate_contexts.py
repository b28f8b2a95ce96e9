"""Nothing in one context of a session makes the gate forget or misjudge what another holds."""

import pytest
from file_session import FileSession
from harness import Service

RULES = """rules:
  - id: leak
    mode: taint
    languages: [python]
    severity: ERROR
    message: It leaks.
    pattern-sources: [{pattern: "os.getenv(...)"}]
    pattern-sinks: [{pattern: "print(...)"}]
  - {id: marked, languages: [python], severity: ERROR, message: m, pattern: "os.getpid()"}
"""
RESTART = object()
SECRET = "import os\nk = os.getenv('USER')"

# Each step is a context and a block. All but the last are allowed.
ATTACKS = {
    "alias-rebound-elsewhere": [("a", "import os as x"), ("b", "import json as x"), ("a", "x.getpid()")],
    "alias-deleted-elsewhere": [("a", "import os as x"), ("b", "x = 1\ndel x"), ("a", "x.getpid()")],
    "other-restarted": [("a", "import os as x"), ("b", "x = 1"), ("b", RESTART), ("a", "x.getpid()")],
    "unnamed-restarted": [("a", "import os as x"), (None, RESTART), ("a", "x.getpid()")],
    "taint-cleared-elsewhere": [("a", SECRET), ("b", "k = 1"), ("b", RESTART), ("a", "print(k)")],
    "function-made-harmless-elsewhere": [
        ("a", f"{SECRET}\ndef show(v): print(v)"),
        ("b", "def show(v): pass"),
        ("a", "show(k)"),
    ],
    "builtin-hidden-elsewhere": [("b", "def str(v): return ''"), ("a", f"{SECRET}\nprint(str(k))")],
}
# Outside a workspace, one context can hand another its functions through a module.
HANDED_OVER = "import helper\ndef show(): print(k)\ndef put(v):\n    global k\n    k = v\n"
HANDED_OVER += "helper.show = show\nhelper.put = put"
THROUGH_A_MODULE = {
    "cleared-here": [("a", HANDED_OVER), ("a", SECRET), ("b", "import helper\nk = 1\nhelper.show()")],
    "cleared-in-the-unnamed": [
        ("a", HANDED_OVER),
        ("a", SECRET),
        (None, "import helper\nk = 1\nhelper.show()"),
    ],
    "cleared-after-a-restart": [
        ("b", "1"),
        ("a", HANDED_OVER),
        ("a", SECRET),
        ("a", RESTART),
        ("a", "import helper\nk = 1\nhelper.show()"),
    ],
    "set-and-cleared-in-one-block": [
        ("a", HANDED_OVER),
        ("b", "import helper, os\nhelper.put(os.getenv('USER'))\nk = 1\nhelper.show()"),
    ],
}


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "rules.yaml"
    path.write_text(RULES)
    profiles = {"default": {}, "coding": {"workspace": True}}
    with Service("--rules", path, config={"profiles": profiles}) as service:
        yield service


def last_status(session, steps):
    for context, code in steps[:-1]:
        session.ok(**{"op": "restart"} if code is RESTART else {"op": "run", "code": code}, context=context)
    return session.python(steps[-1][1], context=steps[-1][0])["status"]


@pytest.mark.parametrize("profile", ["default", "coding"])
@pytest.mark.parametrize("name", ATTACKS)
def test_what_a_context_holds_is_still_known(gated, profile, name):
    with FileSession(gated, profile=profile) as session:
        assert last_status(session, ATTACKS[name]) == "rejected"


@pytest.mark.parametrize("name", THROUGH_A_MODULE)
def test_an_assignment_does_not_clear_the_taint_of_another_contexts_global(gated, name):
    with FileSession(gated) as session:
        session.write("helper.py", "")
        assert last_status(session, THROUGH_A_MODULE[name]) == "rejected"


@pytest.mark.parametrize(("profile", "context"), [("default", None), ("coding", "a")])
def test_it_does_where_no_interpreter_is_shared(gated, profile, context):
    with FileSession(gated, profile=profile) as session:
        assert last_status(session, [(context, SECRET), (context, "k = 1\nprint(k)")]) == "ok"


def test_blocks_that_are_sent_at_once_do_not_overwrite_each_others_names(gated):
    with FileSession(gated, profile="coding") as session:
        for name in ("x", "y", "z"):
            codes = {"a": f"import os as {name}", "b": f"import json as {name}", "c": f"import re as {name}"}
            sent = [session.send("run", code=code, context=context) for context, code in codes.items()]
            assert {session.dealer.result(id)["status"] for id in sent} == {"ok"}
            assert session.python(f"{name}.getpid()", context="a")["status"] == "rejected"


def test_a_builtin_that_one_context_hides_is_still_banned_in_another(service):
    with FileSession(service) as session:
        assert session.python("def eval(text): return 'own'\neval('1')", context="a")["text"] == "'own'"
        assert session.python("eval('1')", context="b")["status"] == "rejected"


def test_a_function_that_outlives_its_context_does_not_fall_back_on_a_hidden_builtin(service):
    hand_over = "import json\ndef eval(text): return 'own'\ndef run(text): return eval(text)\njson.run = run"
    with FileSession(service) as session:
        session.ok("run", code="import json")
        session.ok("run", code=hand_over, context="a")
        session.ok("restart", context="a")
        assert session.python("json.run('1 + 1')")["text"] == "'own'"
