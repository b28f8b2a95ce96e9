"""Jobs that run beside a workspace's block: those of other contexts, and those with `concurrent`."""

import os
import signal
import uuid
from pathlib import Path

import pytest
from file_session import FileSession
from harness import Service, descendants, suspend, wait_until
from wire import audit_jobs

SPIN_UNTIL_GO = "import os\nopen('spinning', 'w').close()\nwhile not os.path.exists('go'): pass"
BURN = "import time\nend = time.process_time() + {seconds}\nwhile time.process_time() < end: pass"
FORBIDDEN_CALL = "import ctypes\nctypes.CDLL(None).delete_module(b'lockgate-canary', 0)"


@pytest.fixture
def session(workspace_service):
    with FileSession(workspace_service) as opened:
        yield opened


@pytest.fixture(scope="module")
def one_slot():
    profiles = {"default": {"workspace": True}, "brief": {"workspace": True, "limits": {"cpu_seconds": 1}}}
    with Service("--no-gate", config={"slots": 1, "profiles": profiles}) as service:
        yield service


def hold(session, code="pause()", **fields):
    """Returns the id of a block that runs until it is released."""
    id = uuid.uuid4().hex
    session.dealer.hold(id, code, session=session.id, **fields)
    return id


def hold_on_side_view(session, code):
    """The same, for a block that has started beside another and has outlasted it."""
    first, second = hold(session), hold(session, code, context="b")
    session.dealer.release(first)
    return second


def find_supervisor(service, mark):
    """Of the workspace that has this file, and has run nothing but its spare shells."""
    inside = [pid for pid in descendants(service.process.pid) if os.path.exists(f"/proc/{pid}/cwd/{mark}")]
    (supervisor,) = (pid for pid in inside if Path(f"/proc/{pid}/comm").read_text() == "lockgate\n")
    return supervisor


def test_blocks_of_different_contexts_run_at_once_and_get_their_own_output_and_answers(session):
    contexts = (None, "a", "b")
    held = [hold(session, f"print({each!r})\nprint(pause())", context=each) for each in contexts]
    for index in (1, 0, 2):
        assert session.dealer.release(held[index], value=index)["stdout"] == f"{contexts[index]}\n{index}\n"


def test_a_shell_block_runs_beside_a_named_context(session):
    held = hold(session, context="a")
    assert session.output("echo beside") == "beside\n"
    session.dealer.release(held)


def test_blocks_of_one_context_run_in_the_order_sent(session):
    held = hold(session, "pause()\nx = 1", context="a")
    second = session.send("run", code="x", context="a")
    session.ok("run", code="1", context="b")
    session.dealer.release(held)
    assert session.dealer.result(second)["text"] == "1"


def test_a_plain_file_operation_keeps_its_place_among_the_blocks_of_every_context(session):
    held = hold(session, "pause()\nopen('made', 'w').close()", context="a")
    rename = session.send("rename", path="made", to="renamed")
    later = session.send("run", code="open('renamed').close()", context="b")
    assert session.ok("list", concurrent=True)["entries"] == []
    session.dealer.release(held)
    assert [session.dealer.result(id)["status"] for id in (rename, later)] == ["ok", "ok"]


def test_every_file_operation_and_start_can_pass_a_running_block(session):
    held = hold(session, "pause()\nopen('new/b').read()")
    queued = session.send("stat", path="new/b")
    piece = session.ok("export", concurrent=True)["frames"][0]
    session.ok("write", b"text", files=[{"name": "a", "size": 4}], concurrent=True)
    session.ok("import", piece, files=[{"name": "piece", "size": len(piece)}], concurrent=True)
    for op, fields in [
        ("mkdir", {"path": "new"}),
        ("rename", {"path": "a", "to": "new/b"}),
        ("chmod", {"path": "new/b", "mode": 0o600}),
        ("symlink", {"path": "link", "target": "new/b"}),
        ("stat", {"path": "link"}),
        ("list", {}),
        ("read", {"path": "link"}),
        ("remove", {"path": "link"}),
    ]:
        session.ok(op, concurrent=True, **fields)
    assert session.wait(session.start("cat new/b", concurrent=True))["stdout"] == "text"
    assert session.error("read", path="missing", concurrent=True).startswith("FileNotFoundError")
    assert not session.dealer.has_unread()
    assert session.dealer.release(held)["text"] == "'text'"
    assert session.dealer.result(queued)["status"] == "ok"


def test_a_busy_block_in_the_only_slot_keeps_out_no_concurrent_job(one_slot):
    with FileSession(one_slot) as session:
        block = session.send("run", code=SPIN_UNTIL_GO, timeout=20)
        wait_until(lambda: session.ask("stat", path="spinning", concurrent=True)["status"] == "ok")
        assert session.wait(session.start("echo beside", concurrent=True))["stdout"] == "beside\n"
        session.ok("mkdir", path="go", concurrent=True)
        assert session.dealer.result(block)["status"] == "ok"


def test_a_block_that_only_waits_for_a_slot_has_none_to_share_until_it_starts(one_slot):
    with FileSession(one_slot) as rival, FileSession(one_slot) as session:
        rival.send("run", code=SPIN_UNTIL_GO, timeout=20)
        wait_until(lambda: rival.ask("stat", path="spinning", concurrent=True)["status"] == "ok")
        block = session.send("run", code=SPIN_UNTIL_GO, timeout=20)
        session.ok("extend")  # by now the block is ahead in the queue
        making = session.send("mkdir", path="go", concurrent=True)
        for _ in range(5):  # time enough for it to be carried out
            rival.ok("list", concurrent=True)
        assert not session.dealer.has_unread()
        rival.ok("mkdir", path="go", concurrent=True)
        assert [session.dealer.result(id)["status"] for id in (making, block)] == ["ok", "ok"]


def test_a_blocks_programs_are_not_given_to_a_file_operation_beside_it(session):
    held = hold(session, "import os\nos.system('exec /bin/true')\npause()")
    assert session.ok("list", concurrent=True)["programs"] == []
    assert ["/bin/true"] in [program["argv"] for program in session.dealer.release(held)["programs"]]


def test_uploads_of_many_contexts_may_pile_up_while_the_supervisor_is_held_up(serve):
    profile = {"workspace": True, "limits": {"files_mib": 4, "output_kib": 1, "memory_mib": 256}}
    service = serve("--no-gate", config={"slots": 8, "profiles": {"default": profile}})
    with FileSession(service) as session:
        session.write("mark", "")
        supervisor = find_supervisor(service, "mark")
        os.kill(supervisor, signal.SIGSTOP)
        for context in "abcdefgh":
            files = [{"name": context, "size": 4 << 20}]
            fields = {"code": "1", "context": context, "files": files, "collect": False}
            session.dealer.send(bytes(4 << 20), id=context, session=session.id, **fields)
        session.dealer.await_load(running=8)
        os.kill(supervisor, signal.SIGCONT)
        assert {session.dealer.result(id)["status"] for id in "abcdefgh"} == {"ok"}


def test_cancelling_restarting_or_crashing_one_context_leaves_another_running(session):
    steady = hold(session, "x = 1\npause()\nx", context="steady")
    cancelled = hold(session, "y = 2\npause()", context="b")
    assert session.dealer.ask(op="cancel", id=cancelled)["status"] == "cancelled"
    assert session.python("y", context="b")["text"] == "2"
    assert session.python("import os\nos.abort()", context="b")["session"]["restarted"]
    session.ok("restart", context="b")
    session.ok("restart")
    reply = session.dealer.release(steady)
    assert (reply["text"], reply["session"].get("restarted")) == ("1", None)


def test_cpu_time_of_blocks_that_overlap_is_counted_once(session):
    first = hold(session, context="a")
    burned = session.python(BURN.format(seconds=0.4), context="b")["usage"]["cpu_ms"]
    assert 400 <= burned + session.dealer.release(first)["usage"]["cpu_ms"] < 800


def test_a_block_that_started_beside_another_has_the_limit_on_cpu_time(one_slot):
    with FileSession(one_slot, profile="brief") as session:
        reply = session.dealer.release(hold_on_side_view(session, "pause()\nwhile True: pass"))
        assert (reply["status"], reply["limit"], reply["session"]["state"]) == ("limit", "cpu", "kept")


def test_a_block_that_started_beside_another_has_the_limit_on_memory(workspace_service):
    with FileSession(workspace_service, memory_mib=100) as session:
        reply = session.dealer.release(hold_on_side_view(session, "pause()\nx = b'1' * (300 << 20)"))
        assert (reply["status"], reply["limit"], reply["session"]["state"]) == ("limit", "memory", "kept")


def test_a_block_that_started_beside_another_is_killed_for_a_forbidden_call(one_slot):
    session = FileSession(one_slot)
    reply = session.dealer.release(hold_on_side_view(session, f"pause()\n{FORBIDDEN_CALL}"))
    assert (reply["status"], reply["session"]["state"]) == ("killed", "ended")
    assert [job["status"] for job in audit_jobs(one_slot) if job["id"] == reply["id"]] == ["killed"]


def test_the_record_is_kept_when_the_session_ends_under_a_file_operation(one_slot):
    session = FileSession(one_slot)
    session.write("late-mark", "")
    supervisor = find_supervisor(one_slot, "late-mark")
    folder = Path(f"/proc/{supervisor}/cwd")
    code = "pause()\nimport os\nos.system('exec /bin/true')\nos.mkdir('spinning')\n"
    code += f"while not os.path.getsize('late-mark'): pass\n{FORBIDDEN_CALL}"
    block = hold_on_side_view(session, code)
    session.dealer.send(op="tool_result", id=block, call=1)
    wait_until((folder / "spinning").exists)
    suspend(supervisor)
    listing = session.send("list", concurrent=True)
    session.dealer.await_load(running=2)
    os.truncate(folder / "late-mark", 1)
    replies = [session.dealer.result(id) for id in (block, listing)]
    assert sorted(reply["status"] for reply in replies) == ["cancelled", "killed"]
    assert ["/bin/true"] in [program["argv"] for reply in replies for program in reply["programs"]]
    assert "delete_module" in [denial["name"] for reply in replies for denial in reply["denials"]]


@pytest.mark.parametrize("main_is_running", [True, False])
def test_close_ends_every_running_block_and_wait(workspace_service, main_is_running):
    session = FileSession(workspace_service)
    waits = [session.send("wait", process=session.start("sleep 600"), timeout=300)]
    stubborn = "import signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\npause()"
    blocks = [hold(session, stubborn, context=context) for context in (None, "a", "b")]
    if not main_is_running:
        session.dealer.release(blocks.pop(0))
    session.ok("close")
    replies = [session.dealer.result(id) for id in (*waits, *blocks)]
    assert {(reply["status"], reply["session"]["state"]) for reply in replies} == {("cancelled", "ended")}
    assert session.dealer.ask(code="1")["status"] == "ok"
