"""Sessions as the scheduler keeps them: ownership, order, lifetimes and bounds."""

import pytest
import zmq
from harness import receive
from wire import Dealer, push


@pytest.fixture
def dealer(service):
    client = Dealer(service)
    yield client
    client.socket.close()


@pytest.fixture
def session(dealer):
    opened = dealer.open()
    yield opened
    dealer.ask(op="close", session=opened)


def assert_ended(reply, session, reason):
    assert reply["status"] == "invalid"
    assert reply["session"] == {"id": session, "state": "ended"}
    assert reason in reply["error"]["value"]


def test_blocks_sent_together_run_in_order(dealer, session):
    dealer.send(id=f"{session}-start", session=session, code="seen = []")
    for n in range(20):
        dealer.send(session=session, code=f"seen.append({n})")
    reply = dealer.ask(session=session, code="seen")
    assert reply["text"] == repr(list(range(20)))
    assert reply["session"] == {"id": session, "state": "kept"}


def test_the_gate_remembers_bindings_even_for_blocks_sent_together(dealer, session):
    dealer.send(session=session, code="import os as o")
    reply = dealer.ask(session=session, code="o.system('true')")
    assert (reply["status"], reply["session"]["state"]) == ("rejected", "kept")
    assert dealer.ask(session=session, code="o.sep")["text"] == "'/'"


def test_a_cancelled_block_leaves_the_others_in_order(dealer, session):
    dealer.hold(f"{session}-1", "x = 1; pause()", session=session)
    dealer.send(id=f"{session}-2", session=session, code="x = 2")
    dealer.send(id=f"{session}-3", session=session, code="x")
    assert dealer.ask(op="cancel", id=f"{session}-2")["status"] == "cancelled"
    dealer.release(f"{session}-1")
    assert dealer.result(f"{session}-3")["text"] == "1"


def test_files_can_be_written_listed_read_and_removed(dealer, session):
    files = [{"name": "/workspace/a/b.bin", "size": 3}]
    assert dealer.ask(b"\0\xff\n", op="write", session=session, files=files)["status"] == "ok"
    entries = dealer.ask(op="list", session=session, depth=2)["entries"]
    assert [(entry["name"], entry["type"]) for entry in entries] == [("a", "dir"), ("a/b.bin", "file")]
    assert dealer.ask(op="read", session=session, path="./a/b.bin")["frames"] == [b"\0\xff\n"]
    assert dealer.ask(op="remove", session=session, path="a")["status"] == "ok"
    assert dealer.ask(op="read", session=session, path="a/b.bin")["error"]["name"] == "FileNotFoundError"


def test_a_written_python_file_passes_the_gate(dealer, session):
    source = b"import subprocess\nsubprocess.run(['true'])"
    reply = dealer.ask(source, op="write", session=session, files=[{"name": "m.py", "size": len(source)}])
    assert reply["status"] == "rejected"
    assert dealer.ask(op="list", session=session)["entries"] == []


@pytest.mark.parametrize("request_", [{"code": "1"}, {"op": "close"}, {"op": "list"}, {"op": "extend"}])
def test_another_user_cannot_tell_a_session_from_none(dealer, session, request_):
    theirs = dealer.ask(session=session, user="another", **request_)
    assert_ended(theirs, session, "no such session")
    assert theirs["error"] == dealer.ask(session="0" * 32, **request_)["error"]
    assert dealer.ask(session=session, code="1")["status"] == "ok"


def test_close_stops_the_running_block_and_those_behind_it(dealer, session):
    dealer.hold(f"{session}-1", session=session)
    dealer.send(id=f"{session}-2", session=session, code="1")
    assert dealer.ask(op="extend", session=session)["status"] == "ok"
    closed = dealer.ask(op="close", session=session)
    assert (closed["status"], closed["session"]["state"]) == ("ok", "ended")
    running = dealer.result(f"{session}-1")
    assert (running["status"], running["session"]["state"]) == ("cancelled", "ended")
    assert_ended(dealer.result(f"{session}-2"), session, "closed")


def test_a_repeat_gets_its_stored_result_after_the_session_has_ended(dealer, session):
    block = {"id": f"{session}-1", "session": session, "code": "1"}
    close = {"id": f"{session}-2", "session": session, "op": "close"}
    first = [dealer.ask(**block), dealer.ask(**close)]
    assert [dealer.ask(**block), dealer.ask(**close)] == first
    assert dealer.ask(**{**block, "code": "2"})["status"] == "invalid"


def test_what_is_fixed_at_open_cannot_change(dealer):
    session = dealer.open(memory_mib=64, env={"A": "1"})
    assert "fixed" in dealer.ask(session=session, code="1", memory_mib=128)["error"]["value"]
    assert dealer.ask(session=session, code="import os; os.environ['A']")["text"] == "'1'"
    assert dealer.ask(session=session, code="x = b'x' * (100 << 20)")["limit"] == "memory"
    dealer.ask(op="close", session=session)


@pytest.mark.parametrize("field", ["idle_timeout", "lifetime"])
def test_a_session_cannot_ask_to_outlive_the_settings(dealer, session, field):
    assert dealer.ask(op="open", **{field: 10**6})["status"] == "invalid"
    assert dealer.ask(op="extend", session=session, **{field: 10**6})["status"] == "invalid"


def test_an_idle_session_expires_but_a_busy_one_does_not(serve):
    dealer = Dealer(serve())
    busy = dealer.open()
    dealer.hold("held", session=busy)
    assert dealer.ask(op="extend", session=busy, idle_timeout=0.01)["session"]["idle_timeout"] == 0.01
    idle = dealer.open(idle_timeout=0.1)
    dealer.await_load(sessions=1)
    assert_ended(dealer.ask(session=idle, code="1"), idle, "idle for 0.1 seconds")
    assert dealer.release("held")["status"] == "ok"
    dealer.await_load(sessions=0)


def test_the_lifetime_ends_even_a_busy_session(dealer, session):
    dealer.hold(f"{session}-1", session=session)
    dealer.ask(op="extend", session=session, lifetime=0.05)
    result = dealer.result(f"{session}-1")
    assert (result["status"], result["session"]["state"]) == ("cancelled", "ended")
    assert "lifetime" in result["error"]["value"]


def test_a_sandbox_that_dies_ends_its_session(dealer, session):
    assert dealer.ask(session=session, code="import os; os._exit(3)")["session"]["state"] == "ended"
    assert_ended(dealer.ask(session=session, code="1"), session, "destroyed")


def test_sessions_are_bounded_block_no_slot_and_open_once_for_an_id(serve):
    dealer = Dealer(serve(config={"slots": 1, "sessions": {"max": 3}}))
    first = dealer.open(id="first")
    assert dealer.open(id="first") == first
    dealer.open()
    dealer.open()
    refusal = dealer.ask(op="open")
    assert refusal["status"] == "throttled"
    assert refusal["retry_after"] > 0
    assert dealer.ask(code="1")["status"] == "ok"
    dealer.ask(op="close", session=first)
    dealer.open()


def test_a_pushed_close_waits_its_turn(serve):
    service = serve()
    source, sink = service.socket(zmq.PUSH), service.socket(zmq.PULL)
    push(source, op="open")
    session = receive(sink)["session"]["id"]
    push(source, session=session, code="import time; time.sleep(0.05); 1")
    push(source, session=session, op="close")
    assert [receive(sink)["text"], receive(sink)["session"]["state"]] == ["1", "ended"]


def test_a_compiled_module_cannot_be_written_past_the_gate(service):
    dealer = Dealer(service)
    session = dealer.open()
    reply = dealer.ask(b"x", op="write", session=session, files=[{"name": "m.pyc", "size": 1}])
    assert (reply["status"], dealer.ask(op="list", session=session)["entries"]) == ("rejected", [])
