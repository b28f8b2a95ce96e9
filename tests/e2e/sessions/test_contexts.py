"""Contexts: several sets of variables over one session's files, in either kind of profile."""

import pytest
from file_session import FileSession
from wire import Dealer, audit_jobs

MAX_CONTEXTS = 32


@pytest.fixture(params=["service", "workspace_service"])
def either_service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def session(either_service):
    with FileSession(either_service) as opened:
        yield opened


def value(session, code, context=None, **fields):
    """The last expression's repr, or the name of the error."""
    reply = session.python(code, context=context, **fields)
    return reply["error"]["name"] if reply["error"] else reply["text"]


def test_each_has_its_own_variables(session):
    for context in (None, "a", "b"):
        assert value(session, "x", context) == "NameError"
        value(session, f"x = {context!r}\ndef get(): return x", context)
    assert [value(session, "get()", context) for context in ("b", None, "a")] == ["'b'", None, "'a'"]


def test_each_is_main_to_its_own_blocks(session):
    for context in "ab":
        value(session, f"import pickle\nclass Thing: name = {context!r}", context)
    assert [value(session, "pickle.loads(pickle.dumps(Thing())).name", each) for each in "ab"] == [
        "'a'",
        "'b'",
    ]


def test_each_has_its_own_event_loop(session):
    for context in "ab":
        value(session, "import asyncio\nawait asyncio.sleep(0)\nloop = asyncio.get_running_loop()", context)
    assert value(session, "await asyncio.sleep(0)\nloop is asyncio.get_running_loop()", "a") == "True"


def test_they_have_the_same_files_and_no_copies(session):
    inode = value(session, "import os\nf = open('shared', 'w', 1)\nos.stat('shared').st_ino", "a")
    assert value(session, "import os\nf = open('shared')\nos.fstat(f.fileno()).st_ino", "b") == inode
    value(session, "print('later', file=f)", "a")
    assert value(session, "f.read()", "b") == "'later\\n'"
    assert session.read("shared") == b"later\n"


def test_each_keeps_its_own_working_folder(session):
    here = "import os\nos.path.basename(os.getcwd())"
    top = value(session, here)
    for folder in ("one", "two"):
        session.ok("mkdir", path=folder)
    value(session, "import os\nos.chdir('one')", "a")
    assert [value(session, here, context) for context in ("b", None, "a")] == [top, top, "'one'"]
    for cwd in ("two", "/home/user/two", "/workspace/two"):
        assert value(session, here, "a", cwd=cwd) == "'two'"
    assert value(session, here, "a", cwd="missing") == "FileNotFoundError"
    assert value(session, here, "a") == "'one'"
    session.ok("restart", context="a")
    assert value(session, here, "a") == top


@pytest.mark.parametrize("restarted", [None, "a", "b", "never-used"])
def test_a_restart_drops_only_its_own_variables(session, restarted):
    contexts = (None, "a", "b")
    for context in contexts:
        value(session, "x = 1", context)
    assert session.ok("restart", context=restarted)["session"]["restarted"]
    assert [value(session, "x", each) for each in contexts] == [
        "NameError" if each == restarted else "1" for each in contexts
    ]


def test_restarting_the_last_context_replaces_the_interpreter(session):
    value(session, "import json\njson.mark = 1", "a")
    session.ok("restart", context="a")
    assert value(session, "import json\njson.mark", "a") == "AttributeError"


def test_a_restart_keeps_files_of_any_number_and_size(session):
    make = """import os
os.mkdir('many')
for n in range(10050): os.close(os.open(f'many/{n}', os.O_CREAT))
with open('large', 'wb') as f: f.truncate(70 << 20)"""
    value(session, "1")
    session.ok("run", code=make, context="a", collect=False, timeout=30)
    session.ok("restart", context="a")
    count = "import os\nlen(os.listdir('many')), os.path.getsize('large') >> 20"
    assert value(session, count, "a", collect=False) == "(10050, 70)"


def test_a_timeout_in_one_leaves_the_variables_of_all(session):
    for context in "ab":
        value(session, "x = 1", context)
    assert session.python("while True: pass", context="a", timeout=0.1)["status"] == "timeout"
    assert [value(session, "x", context) for context in "ab"] == ["1", "1"]


def test_a_traceback_shows_its_own_contexts_lines(session):
    value(session, "def fail(): raise KeyError('of a')", "a")
    value(session, "def fail(): raise KeyError('of b')", "b")
    assert value(session, "import inspect\nopen(inspect.getfile(fail)).read()", "b").endswith("('of b')\"")
    assert "raise KeyError('of a')" in session.python("fail()", context="a")["error"]["traceback"]


def test_their_number_is_bounded_and_a_restart_makes_room(session):
    assert session.python("(", context="rejected-and-so-never-made")["status"] == "rejected"
    sent = [session.send("run", code="1", context=str(n)) for n in range(MAX_CONTEXTS + 1)]
    *made, refused = map(session.dealer.result, sent)
    assert {reply["status"] for reply in made} == {"ok"}
    assert refused["status"] == "invalid"
    assert f"has {MAX_CONTEXTS} contexts" in refused["error"]["value"]
    assert [value(session, "2", context) for context in (None, "0")] == ["2", "2"]
    session.ok("restart", context="never-used")
    assert value(session, "2", "new") == "Invalid"
    session.ok("restart", context="7")
    assert value(session, "2", "new") == "2"


def test_a_misplaced_context_is_refused_with_the_reason(workspace):
    assert 'needs a "session"' in workspace.dealer.ask(code="1", context="a")["error"]["value"]
    assert "only for Python" in workspace.bash("true", context="a")["error"]["value"]
    assert 'takes no field "context"' in workspace.ask("list", context="a")["error"]["value"]
    for label in ("", 1, "x" * 257, "a\0b"):
        assert workspace.python("1", context=label)["status"] == "invalid"


def test_outside_a_workspace_blocks_of_all_contexts_run_in_the_order_sent(service):
    with FileSession(service) as session:
        session.dealer.hold(
            "held-in-context", "pause()\nopen('first', 'w').close()", session=session.id, context="a"
        )
        second = session.send("run", code="open('first').close()", context="b")
        session.dealer.release("held-in-context")
        assert session.dealer.result(second)["status"] == "ok"


def test_the_log_shows_the_context(serve):
    service = serve()
    dealer = Dealer(service)
    session = dealer.open(network=False)
    dealer.ask(code="1", session=session, context="notes")
    dealer.ask(op="list", session=session, concurrent=True)
    dealer.ask(op="restart", session=session, context="notes")
    assert [job["request"] for job in audit_jobs(service)] == [
        {"network": False},
        {"context": "notes"},
        {"concurrent": True},
        {"context": "notes"},
    ]
