"""The wire protocol, through plain pyzmq sockets."""

import json
import uuid

import pytest
import zmq
from harness import receive
from wire import Dealer, audit_jobs, push

NONCE = "import random; print(random.getrandbits(128))"


@pytest.fixture
def dealer(service):
    client = Dealer(service)
    yield client
    client.socket.close()


@pytest.fixture
def id():
    return uuid.uuid4().hex


def test_code_alone_is_a_whole_request(service):
    reply = service.request({"code": "print(6*7)"})
    assert (reply["type"], reply["status"], reply["stdout"], reply["meta"]) == ("result", "ok", "42\n", None)
    assert reply["id"]


@pytest.mark.parametrize("envelope", [[], [b""]])
def test_a_leading_empty_frame_is_mirrored(dealer, envelope):
    dealer.socket.send_multipart([*envelope, b'{"code": "1"}'])
    *head, body = dealer.socket.recv_multipart()
    assert head == envelope
    assert json.loads(body)["text"] == "1"


def test_a_correlating_req_socket_works(service):
    with service.socket(zmq.REQ, req_correlate=1, req_relaxed=1) as socket:
        socket.send_json({"code": "1"})
        assert socket.recv_json()["text"] == "1"


@pytest.mark.parametrize("code", ['"1"', "7"])
def test_meta_comes_back_byte_for_byte_even_with_a_refusal(dealer, code):
    meta = b'{"n": 1.10, "big": 123456789012345678901234567890, "s": "\\u0000\\ud800", "n": 2}'
    dealer.socket.send(b'{"code": %s, "meta": %s}' % (code.encode(), meta))
    assert dealer.socket.recv().endswith(b'"meta":' + meta + b"}")


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"", "empty"),
        (b"{", "not valid JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"code": "\xff"}', "UTF-8"),
        (b'{"code": "\\ud800"}', "surrogate"),
        (b'{"code": "1", "code": "2"}', "duplicate"),
        (b'{"code": "1", "meta": ' + b"[" * 100_000, "deep"),
        ({}, '"code"'),
        ({"code": 1}, "must be a string"),
        ({"code": "1", "timout": 1}, 'did you mean "timeout"'),
        ({"code": "1", "gate": False}, "unknown field"),
        ({"op": "rum"}, 'did you mean "run"'),
        ({"code": "1", "v": 2}, "version"),
        ({"code": "1", "timeout": 0}, "positive"),
        ({"code": "1", "timeout": 301}, "300"),
        ({"code": "1", "memory_mib": 513}, "512"),
        ({"code": "1", "profile": "nope"}, "default"),
        ({"code": "1", "packages": ["a==1"]}, "packages"),
        ({"code": "1", "user": "a\0b"}, "NUL"),
        ({"code": "#" * (2**20 + 1)}, "too large"),
        ({"code": "1", "stream": True}, "DEALER"),
        ({"code": "1", "files": [{"name": "a", "size": 1}]}, "frames"),
        ({"code": "1", "files": [{"name": "../a", "size": 0}]}, ".."),
        ({"op": "fetch", "id": "never used"}, "no job"),
        ({"op": "cancel", "id": "never used"}, "no job"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_request_is_invalid_and_names_the_cause(service, message, cause):
    reply = service.request(message)
    assert (reply["status"], reply["error"]["name"]) == ("invalid", "Invalid")
    assert cause in reply["error"]["value"]


def test_files_over_the_limit_are_refused(service):
    size = 64 * 2**20 + 1
    reply = service.request({"code": "1", "files": [{"name": "a", "size": size}]}, bytes(size))
    assert reply["status"] == "invalid"
    assert "too large" in reply["error"]["value"]


def test_files_travel_as_raw_frames_and_are_stored_with_the_result(dealer, id):
    content = bytes(range(256)) * 1000
    code = "open('out', 'wb').write(open('data/in', 'rb').read()[::-1])"
    reply = dealer.ask(content, id=id, code=code, files=[{"name": "data/in", "size": len(content)}])
    assert reply["files"] == [{"name": "out", "size": len(content)}]
    assert reply["frames"] == [content[::-1]]
    assert dealer.ask(op="fetch", id=id) == reply


def test_an_uploaded_python_file_passes_the_gate(dealer):
    source = b"import os\nos.system('true')"
    reply = dealer.ask(source, code="import helper", files=[{"name": "helper.py", "size": len(source)}])
    assert (reply["status"], reply["error"]["name"]) == ("rejected", "RuleViolation")


def test_a_repeated_request_gets_the_stored_result(dealer, id):
    first = dealer.ask(id=id, code=NONCE, env={"A": "1", "B": "2"})
    assert dealer.ask(env={"B": "2", "A": "1"}, timeout=None, code=NONCE, id=id) == first


@pytest.mark.parametrize("change", [{"code": "2"}, {"stdin": "x"}, {"env": {"A": "2"}}, {"meta": 1}])
def test_an_id_cannot_be_used_for_another_request(dealer, id, change):
    request = {"id": id, "code": "1", "env": {"A": "1"}}
    assert dealer.ask(**request)["status"] == "ok"
    assert "different request" in dealer.ask(**{**request, **change})["error"]["value"]
    assert dealer.ask(**request)["status"] == "ok"


def test_a_wrong_repeat_does_not_spoil_the_right_one_behind_it(dealer, id):
    first = dealer.ask(id=id, code=NONCE)
    dealer.send(id=id, code="2")
    dealer.send(id=id, code=NONCE)
    dealer.send(id=id, op="fetch")
    replies = [dealer.result(id) for _ in range(3)]
    assert [reply["status"] for reply in replies if reply != first] == ["invalid"]


def test_ids_are_scoped_to_the_user(dealer, id):
    theirs = dealer.ask(id=id, user="ann", code=NONCE)
    assert dealer.ask(op="fetch", id=id, user="bob")["status"] == "invalid"
    assert dealer.ask(op="fetch", id=id)["status"] == "invalid"
    assert dealer.ask(id=id, user="bob", code=NONCE)["stdout"] != theirs["stdout"]


def test_a_client_that_reconnects_joins_its_running_job(service, dealer, id):
    gone = Dealer(service)
    call = gone.hold(id, "pause(); " + NONCE)
    gone.socket.close()
    assert dealer.ask(id=id, code="2")["status"] == "invalid"
    dealer.send(op="fetch", id=id)
    assert dealer.hold(id, "pause(); " + NONCE) == call
    assert dealer.release(id) == dealer.result(id)


def test_output_is_streamed_while_the_job_runs(dealer, id):
    code = "import sys; print('é', flush=True); pause(); print('two', file=sys.stderr)"
    dealer.send(id=id, code=code, stream=True, tools=["pause"])
    assert dealer.receive(type="output", id=id, stream="stdout")["text"].startswith("é")
    dealer.receive(type="tool_call")
    result = dealer.release(id)
    assert (result["stdout"], result["stderr"]) == ("é\n", "two\n")
    assert dealer.receive(type="output", stream="stderr")["text"].startswith("two")


def test_nothing_but_the_result_comes_unasked(dealer):
    assert dealer.ask(code="print(1, flush=True)")["status"] == "ok"
    assert not dealer.has_unread()


def test_cancel_stops_a_running_job_and_keeps_its_output(dealer, id):
    dealer.hold(id, "print('so far', flush=True); pause()")
    assert dealer.ask(op="cancel", id=id, user="another")["status"] == "invalid"
    result = dealer.ask(op="cancel", id=id)
    assert (result["status"], result["stdout"]) == ("cancelled", "so far\n")
    assert dealer.result(id) == result


def test_a_job_cancelled_while_it_waits_never_runs(serve):
    dealer = Dealer(serve(config={"slots": 1, "max_running": 1}))
    dealer.hold("first")
    dealer.send(id="second", code="print(1)")
    assert dealer.ask(op="cancel", id="second")["status"] == "cancelled"
    dealer.result("second")
    dealer.release("first")
    repeat = dealer.ask(id="second", code="print(1)")
    assert (repeat["status"], repeat["stdout"]) == ("cancelled", "")


def test_cancelling_a_finished_job_gives_its_result(dealer, id):
    assert dealer.ask(id=id, code="1") == dealer.ask(op="cancel", id=id)


def test_tool_calls_reach_the_client_and_the_audit_log(service, dealer, id):
    code = "a = add(1, b=[2])\ntry: add()\nexcept ToolError as e: print(a, e)"
    dealer.send(id=id, code=code, tools=["add"])
    call = dealer.receive(type="tool_call")
    assert (call["id"], call["name"], call["args"], call["kwargs"]) == (id, "add", [1], {"b": [2]})
    dealer.send(op="tool_result", id=id, call=call["call"], user="another", value="forged")
    dealer.send(op="tool_result", id=id, call=call["call"], value={"sum": 3})
    dealer.send(op="tool_result", id=id, call=call["call"], value="late")
    dealer.send(op="tool_result", id=id, call=dealer.receive(type="tool_call")["call"], error="no operands")
    assert dealer.result(id)["stdout"] == "{'sum': 3} no operands\n"
    (job,) = [job for job in audit_jobs(service) if job["id"] == id]
    assert [note["kind"] for note in job["notes"]] == ["tool_call", "tool_result"] * 2
    assert '"kwargs": {"b": [2]}' in json.dumps(job["notes"][0])
    assert '"value": {"sum": 3}' in json.dumps(job["notes"][1])


def test_a_large_tool_answer_arrives_whole_and_is_recorded_as_a_digest(service, dealer, id):
    dealer.hold(id, "len(pause())")
    assert dealer.release(id, value="x" * 10**6)["text"] == "1000000"
    (job,) = [job for job in audit_jobs(service) if job["id"] == id]
    assert "digest" in json.dumps(job["notes"][1])
    assert len(json.dumps(job)) < 10**4


def test_pushed_results_wait_for_a_consumer_across_a_restart(serve):
    service = serve()
    source = service.socket(zmq.PUSH)
    for n in range(100):
        push(source, code=f"print({n})", meta=n)
    Dealer(service).await_load(results={"ok": 100})
    service.stop()
    service.start()
    sink = service.socket(zmq.PULL)
    results = [receive(sink) for _ in range(100)]
    assert {(result["meta"], result["stdout"]) for result in results} == {(n, f"{n}\n") for n in range(100)}
    service.stop()
    service.start()
    push(service.socket(zmq.PUSH), code="1", meta="new")
    assert receive(sink)["meta"] == "new", "a result was handed over twice"


def test_consumers_share_results_and_refusals(serve):
    service = serve(config={"queue": {"jobs": 4}})
    sinks = [service.socket(zmq.PULL) for _ in range(2)]
    source = service.socket(zmq.PUSH)
    source.send(b"junk")
    for n in range(200):
        push(source, code="1", meta=n)
    results = []
    while len(results) < 201:
        ready, _, _ = zmq.select(sinks, [], [], 90)
        assert ready
        results += map(receive, ready)
    assert sorted(result["meta"] for result in results if result["status"] == "ok") == list(range(200))
    assert [result["status"] for result in results if result["status"] != "ok"] == ["invalid"]


def test_pushed_results_can_be_read_by_cursor(serve):
    service = serve()
    dealer, source = Dealer(service), service.socket(zmq.PUSH)
    assert dealer.ask(op="results").items() >= {"end": True, "cursor": 0}.items()
    dealer.ask(code="'not pushed'")
    cursors = [0]
    for user in ["ann", "bob"]:
        dealer.send(op="results", cursor=cursors[-1], timeout=80)
        push(source, code="open('f', 'w').write('x')", user=user, id=user)
        result = dealer.result(user)
        assert result["frames"] == [b"x"]
        cursors.append(result["cursor"])
    assert service.request({"op": "results"})["id"] == "ann"
    assert service.request({"op": "results", "user": "bob"})["id"] == "bob"
    assert service.request({"op": "results", "cursor": cursors[-1], "timeout": 0.05})["end"]


def test_status_describes_the_service(dealer):
    status = dealer.status()
    assert (status["tenant"], status["gate"], status["default_profile"]) == ("local", True, "default")
    assert status["profiles"]["default"]["limits"]["memory_mib"] == 512


@pytest.mark.parametrize("name", ["helper.pyc", "__pycache__/helper.cpython-311.pyc", "helper.abi3.so"])
def test_a_compiled_module_cannot_be_uploaded_past_the_gate(service, ungated, name):
    request = {"code": "1", "files": [{"name": name, "size": 1}]}
    assert service.request(request, b"x")["error"]["name"] == "GateFailure"
    assert ungated.request(request, b"x")["status"] == "ok"
