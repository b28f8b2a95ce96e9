"""`concurrent` file operations outside a workspace, where the block's own interpreter carries them out."""

import random
import uuid

import pytest
from file_session import FileSession
from harness import wait_until

BEGIN = "import os, time\nopen('begun', 'w').close()\n"
WAYS_TO_WAIT = {
    "computing": "while not os.path.exists('go'): pass",
    "sleeping": "while not os.path.exists('go'): time.sleep(0.01)",
    "joining": "import threading\ndef wait():\n    while not os.path.exists('go'): time.sleep(0.01)\n"
    "thread = threading.Thread(target=wait)\nthread.start()\nthread.join()",
    "awaiting": "import asyncio\nwhile not os.path.exists('go'): await asyncio.sleep(0.01)",
    "without-a-recursion-limit": "import sys\nsys.setrecursionlimit(2**31 - 1)\n"
    "while not os.access('go', 0): pass",
    "deep-in-recursion": "import sys\ndef down(n):\n    if n: return down(n - 1)\n"
    "    while not os.access('go', 0): pass\ndown(sys.getrecursionlimit() - 25)",
}
DEAF = "import signal\nsignal.signal(signal.SIGURG, signal.SIG_DFL)\n"


@pytest.fixture
def session(ungated):
    with FileSession(ungated) as opened:
        yield opened


def begin(session, code, timeout=20):
    """Returns the block's id once it runs."""
    id = session.send("run", code=BEGIN + code, timeout=timeout, collect=False)
    wait_until(lambda: session.ask("stat", path="begun", concurrent=True)["status"] == "ok")
    return id


def hold(session, code="pause()"):
    id = uuid.uuid4().hex
    session.dealer.hold(id, code, session=session.id, collect=False)
    return id


def upload(session, name, content):
    return session.ok("write", content, files=[{"name": name, "size": len(content)}], concurrent=True)


def send_past_a_deaf_block(session, op, **fields):
    """Returns the ids of that block, which only a cancel ends, and of the operation."""
    block = uuid.uuid4().hex
    code = f"{DEAF}import time\nprint(flush=True)\ntime.sleep(60)"
    session.dealer.send(id=block, session=session.id, code=code, stream=True, timeout=60)
    session.dealer.receive(id=block, type="output")
    operation = session.send(op, concurrent=True, **fields)
    session.dealer.await_load(running=2)
    return block, operation


@pytest.mark.parametrize("way", WAYS_TO_WAIT)
def test_a_block_gets_a_file_that_it_is_waiting_for(session, way):
    block = begin(session, f"{WAYS_TO_WAIT[way]}\nopen('go').read()")
    upload(session, "go", b"now")
    assert session.dealer.result(block)["status"] == "ok"


def test_large_files_pass_both_ways_while_a_block_sleeps_and_it_sleeps_on(session):
    content = random.Random(1).randbytes(6 << 20)
    block = begin(session, "time.sleep(60)", timeout=60)
    upload(session, "data/large", content)
    assert session.ok("read", path="data/large", concurrent=True)["frames"] == [content]
    assert session.error("read", path="missing", concurrent=True).startswith("FileNotFoundError")
    reply = session.dealer.ask(op="cancel", id=block)
    assert (reply["status"], reply["session"]["state"], reply["denials"]) == ("cancelled", "kept", [])


def test_a_timeout_amid_operations_keeps_the_session(session):
    block = begin(session, "x = 1\nwhile True: pass", timeout=0.5)
    for _ in range(10_000):
        upload(session, "data", bytes(1 << 20))
        if session.dealer.has_unread():
            break
    assert session.dealer.result(block)["status"] == "timeout"
    assert session.python("x, os.path.getsize('data')", collect=False)["text"] == f"(1, {1 << 20})"


def test_a_long_listing_passes_too(session):
    session.printed("import os\nfor n in range(5000): os.mkdir(f'{n:0100}')")
    block = hold(session)
    assert len(session.ok("list", concurrent=True)["entries"]) == 5000
    assert session.dealer.release(block)["status"] == "ok"


def test_it_passes_a_tool_call_and_the_plain_operations_queued_behind_it(session):
    block = hold(session, "pause(), open('note').read()")
    queued = session.send("remove", path="note")
    upload(session, "note", b"text")
    assert session.dealer.release(block, value=1)["text"] == "(1, 'text')"
    assert session.dealer.result(queued)["status"] == "ok"


def test_tool_answers_and_operations_do_not_get_mixed_up(session):
    code = "from concurrent.futures import ThreadPoolExecutor\n"
    code += "[echo(n) for n in range(20)] + list(ThreadPoolExecutor(2).map(echo, range(20, 40)))"
    session.dealer.send(id=(block := uuid.uuid4().hex), session=session.id, code=code, tools=["echo"])
    made = []
    for number in range(40):
        call = session.dealer.receive(type="tool_call")
        made.append(session.send("mkdir", path=str(number), concurrent=True))
        session.dealer.send(op="tool_result", id=block, call=call["call"], value=call["args"][0])
    assert session.dealer.result(block)["text"] == str(list(range(40)))
    assert {session.dealer.result(id)["status"] for id in made} == {"ok"}


def test_each_is_carried_out_once_as_blocks_begin_and_end_around_it(session):
    session.printed("import os\nfor n in range(60): os.mkdir(str(n))")
    sent = []
    for number in range(60):
        sent.append(session.send("run", code=f"sum(range({number * 3000}))", collect=False))
        sent.append(session.send("remove", path=str(number), concurrent=True))
    assert {session.dealer.result(id)["status"] for id in sent} == {"ok"}
    assert session.names() == []


def test_one_that_the_block_does_not_heed_is_carried_out_once_after_it(session):
    session.ok("mkdir", path="old")
    block, removal = send_past_a_deaf_block(session, "remove", path="old")
    session.dealer.ask(op="cancel", id=block)
    assert session.dealer.result(removal)["status"] == "ok"
    assert session.names() == []


def test_one_that_is_cancelled_while_it_waits_is_not_carried_out_and_keeps_the_session(session):
    block, making = send_past_a_deaf_block(session, "mkdir", path="new")
    session.dealer.send(op="cancel", id=making)
    session.dealer.ask(op="cancel", id=block)
    assert session.dealer.result(making)["status"] == "cancelled"
    assert session.names() == []


def test_close_ends_the_block_and_one_that_waits(ungated):
    session = FileSession(ungated)
    jobs = send_past_a_deaf_block(session, "list")
    session.ok("close")
    assert [session.dealer.result(id)["status"] for id in jobs] == ["cancelled", "cancelled"]


def test_an_answer_that_nobody_asked_for_is_a_forgery(ungated):
    message = b'{"type":"beside"}'
    frame = f"struct.pack('<III', {len(message) + 4}, 0, {len(message)}) + {message!r}"
    assert FileSession(ungated).python(f"import os, struct\nos.write(255, {frame})")["status"] == "killed"


def test_a_block_cannot_make_up_the_usage_of_an_operation(session):
    claim = "{'exit_code': 0, 'cpu_us': 10**12, 'peak_memory_bytes': 10**12}"
    code = (
        "import sys\nframe = sys._getframe()\n"
        "while not hasattr(frame.f_locals.get('self'), '_files'): frame = frame.f_back\n"
        f"frame.f_locals['self']._files.handlers['stat'] = lambda *_: ({claim}, [])\npause()"
    )
    block = hold(session, code)
    usage = session.ok("stat", path="missing", concurrent=True)["usage"]
    assert (usage["cpu_ms"], usage["peak_memory_kib"]) == (0, 0)
    session.dealer.release(block)


def test_a_module_is_not_uploaded_under_a_block_that_the_gate_has_judged_without_it(service):
    with FileSession(service) as session:
        block = hold(session, "pause()\nimport helper\nhelper.tools.system")
        source, id = b"import os as tools", uuid.uuid4().hex
        files = [{"name": "helper.py", "size": len(source)}]
        session.dealer.send(source, id=id, op="write", session=session.id, files=files, concurrent=True)
        assert session.ok("list", concurrent=True)["entries"] == []
        assert session.dealer.release(block)["error"]["name"] == "ModuleNotFoundError"
        assert session.dealer.result(id)["status"] == "ok"
        assert session.python("import helper\nhelper.tools.system")["status"] == "rejected"
