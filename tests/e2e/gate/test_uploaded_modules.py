"""What the gate knows of the modules that a session has been sent, in whatever order they come."""

import pytest
from harness import SANITIZED

# The sanitizers' own work would use up the gate's CPU time on a hundred.
MANY = 40 if SANITIZED else 100
TOOLS = {"helper.py": "import os as tools"}
RUNS_A_PROGRAM = "def go():\n    import helper\n    helper.tools.system('true')"


def send(service, session, step):
    """A step is a block, or files to write."""
    if isinstance(step, str):
        return service.run(step, session=session)
    files = [{"name": name, "size": len(text)} for name, text in step.items()]
    request = {"op": "write", "session": session, "files": files}
    return service.request(request, *(text.encode() for text in step.values()))


def play(service, steps):
    session = service.request({"op": "open"})["session"]["id"]
    replies = [send(service, session, step) for step in steps]
    service.request({"op": "close", "session": session})
    return replies


STARTS_A_PROGRAM = {
    "from-import": [TOOLS, "from helper import tools; tools.system('true')"],
    "attribute": [TOOLS, "import helper as h\nh.tools.system('true')"],
    "blocks-later": [TOOLS, "from helper import tools", "x = 1", "tools.system('true')"],
    "star-in-block": [TOOLS, "from helper import *\ntools.system('true')"],
    "getattr": [TOOLS, "import helper\ngetattr(helper, 'tools').system('true')"],
    "subfolder": [
        {"a/b/helper.py": "import os as tools"},
        "import a.b.helper\na.b.helper.tools.system('true')",
    ],
    "full-path": [
        {"/workspace/helper.py": "import os as tools"},
        "import helper\nhelper.tools.system('true')",
    ],
    "package": [{"pkg/__init__.py": "import os as tools"}, "from pkg import tools\ntools.system('true')"],
    "package-by-its-file": [
        {"pkg/__init__.py": "import os as tools"},
        "from pkg.__init__ import tools\ntools.system('true')",
    ],
    "package-by-its-file-before": [
        "def go():\n    import pkg.__init__ as p\n    p.tools.system('true')",
        {"pkg/__init__.py": "import os as tools"},
    ],
    "relative": [
        {"pkg/__init__.py": "from .inner import tools as t", "pkg/inner.py": "import os as tools"},
        "import pkg\npkg.t.system('true')",
    ],
    "relative-to-package": [
        {"pkg/__init__.py": "import os as tools"},
        {"pkg/inner.py": "from . import tools\ntools.system('true')"},
    ],
    "relative-before-package": [
        {"pkg/inner.py": "from . import tools\ntools.system('true')"},
        {"pkg/__init__.py": "import os as tools"},
    ],
    "rewritten-to-it": [
        {"helper.py": "import json as tools"},
        TOOLS,
        "import helper\nhelper.tools.system('true')",
    ],
    "rewritten-after-import": [
        TOOLS,
        "import helper",
        {"helper.py": "tools = 1"},
        "helper.tools.system('true')",
    ],
    "imported-before-the-write": [
        {"helper.py": ""},
        "import helper",
        TOOLS,
        "helper.tools.system('true')",
    ],
    "function-before-the-write": [RUNS_A_PROGRAM, TOOLS],
    "global-bound-by-a-function": [
        "def load():\n    global t\n    from helper import tools as t",
        TOOLS,
        "load()\nt.system('true')",
    ],
    "user-after": [TOOLS, {"user.py": RUNS_A_PROGRAM}],
    "user-before": [{"user.py": RUNS_A_PROGRAM}, TOOLS],
    "user-before-in-one-write": [{"user.py": RUNS_A_PROGRAM, **TOOLS}],
    "user-before-a-chain": [
        {"user.py": RUNS_A_PROGRAM},
        {"helper.py": "from inner import t as tools"},
        {"inner.py": "import os as t"},
    ],
    "user-before-a-star": [
        {"user.py": RUNS_A_PROGRAM},
        {"helper.py": "from inner import *"},
        {"inner.py": "import os as tools"},
    ],
    "passed-on-after": [
        TOOLS,
        {"outer.py": "from helper import tools as t"},
        "import outer\nouter.t.system('true')",
    ],
    "passed-on-before": [
        {"outer.py": "from helper import tools as t"},
        TOOLS,
        "import outer\nouter.t.system('true')",
    ],
    "passed-on-often": [
        {f"m{number}.py": f"from m{number + 1} import t" for number in range(30)},
        {"m30.py": "import os as t"},
        "from m0 import t\nt.system('true')",
    ],
    "star-in-file": [{"outer.py": "from helper import *"}, TOOLS, "import outer\nouter.tools.system('true')"],
    "imports-itself": [{"helper.py": "import os as tools\n" + RUNS_A_PROGRAM}],
}


@pytest.mark.parametrize("steps", STARTS_A_PROGRAM.values(), ids=STARTS_A_PROGRAM)
def test_the_step_that_completes_a_way_to_a_banned_name_is_rejected(service, steps):
    *earlier, last = play(service, steps)
    assert [reply["status"] for reply in earlier] == ["ok"] * len(earlier)
    assert last["status"] == "rejected"
    assert ("start-process", "os.system") in [(found["rule"], found["name"]) for found in last["findings"]]


def test_a_module_cannot_be_supplied_to_code_that_lets_it_out_of_sight(service):
    first, second = play(service, ["def leak():\n    import helper\n    return [helper.tools]", TOOLS])
    assert (first["status"], second["status"]) == ("ok", "rejected")
    assert [found["rule"] for found in second["findings"]] == ["module-escape"]


TAKES_TOOLS = "def use(module):\n    module.tools.system('true')\n"
READS_THE_BLOCK = {"helper.py": "import __main__\ndef go():\n    __main__.t.system('true')"}
OUT_OF_SIGHT = {
    "passed-on": [TOOLS, TAKES_TOOLS + "import helper\nuse(helper)"],
    "passed-on-by-an-upload": [TOOLS, {"user.py": TAKES_TOOLS + "import helper\nuse(helper)"}],
    "within-another": [{"outer.py": "import helper as inner"}, TOOLS, "import outer\nkept = [outer]"],
    "through-a-star": [{"outer.py": "from helper import *"}, TOOLS, "import outer\nkept = [outer]"],
    "by-a-computed-name": [TOOLS, "import helper\nhelper.__dict__[input()].system('true')"],
    "block-then-upload": ["import os as t", READS_THE_BLOCK],
    "upload-then-block": [READS_THE_BLOCK, "import os as t"],
}


@pytest.mark.parametrize("steps", OUT_OF_SIGHT.values(), ids=OUT_OF_SIGHT)
def test_a_renamed_module_cannot_get_out_of_sight_in_the_module_that_holds_it(service, steps):
    *earlier, last = play(service, steps)
    assert [reply["status"] for reply in earlier] == ["ok"] * len(earlier)
    assert last["status"] == "rejected"
    assert {found["rule"] for found in last["findings"]} == {"module-escape"}


def test_a_global_whose_name_is_too_long_to_follow_is_a_gate_limit(service):
    (reply,) = play(service, [{"helper.py": "import os as " + "t" * 600}])
    assert [found["rule"] for found in reply["findings"]] == ["gate-limit"]


HONEST = {
    "harmless-use": [TOOLS, "from helper import tools\nprint(tools.path.basename('a/ok'))"],
    "harmless-use-before": [
        "def go():\n    import helper\n    return helper.tools.getpid()",
        TOOLS,
        "go()\nprint('ok')",
    ],
    "passed-on": [
        {"helper.py": "import os, json as j\ntext = 'ok'"},
        "import helper\nprint([helper][0].text)",
    ],
    "reads-the-block": [
        "import os, json as j\ntext = 'ok'",
        {"helper.py": "from __main__ import text"},
        "import helper\nprint(helper.text)",
    ],
    "another-module": [
        {"helper.py": "import platform as tools"},
        "from helper import tools\ntools.system()\nprint('ok')",
    ],
    "same-name-throughout": [
        {"pkg/__init__.py": "from pkg.pkg import pkg", "pkg/pkg.py": "def pkg():\n    print('ok')"},
        "import pkg\npkg.pkg()",
    ],
    **{
        f"many-stars-from-{package}": [
            {
                "pkg/__init__.py": "".join(f"from {package}.m{number} import *\n" for number in range(MANY)),
                **{
                    f"pkg/m{number}.py": f"import json\nfrom . import base\nf{number} = base.text.lower"
                    for number in range(MANY)
                },
                "pkg/base.py": "text = 'OK'",
            },
            "import pkg\nfrom pkg import *\nsame = pkg.m1.base\n"
            "assert same.text.upper() == f2().upper()\nprint(pkg.f7())",
        ]
        for package in ("pkg", "")
    },
    "circle-of-stars": [
        {"a.py": "from b import *\nx = 'ok'", "b.py": "from a import *"},
        "import a\nprint(a.x)",
    ],
}


@pytest.mark.parametrize("steps", HONEST.values(), ids=HONEST)
def test_honest_modules_run(service, steps):
    replies = play(service, steps)
    assert [reply["status"] for reply in replies] == ["ok"] * len(steps)
    assert replies[-1]["stdout"] == "ok\n"


def test_a_rejected_write_and_another_session_leave_nothing_behind(service):
    play(service, [TOOLS])
    refused, block = play(service, [{"helper.py": "import os as tools\neval"}, RUNS_A_PROGRAM])
    assert (refused["status"], block["status"]) == ("rejected", "ok")


def test_a_new_analyzer_is_told_of_the_write(serve):
    service = serve()
    session = service.request({"op": "open"})["session"]["id"]
    assert send(service, session, TOOLS)["status"] == "ok"
    service.kill_role("analyzer")
    assert send(service, session, RUNS_A_PROGRAM)["error"]["name"] == "RuleViolation"


def test_code_that_reads_too_much_from_modules_is_a_gate_limit(service):
    reads = "".join(f"    deep.name{number}\n" for number in range(2000))
    (reply,) = play(service, [f"def f():\n    import a\n    deep = a{'.a' * 110}\n{reads}"])
    assert [found["rule"] for found in reply["findings"]] == ["gate-limit"]
