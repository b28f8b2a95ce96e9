"""Replies and tool calls that are too large for the executor's loop, and a job's limits on calls."""

import json
import time
from pathlib import Path

import pytest
from host import require_root
from lone_executor import LoneExecutor

FORGE = """
import os, struct, time
def forge(*pieces):
    body = b"".join(struct.pack("<I", len(piece)) + piece for piece in pieces)
    rest = memoryview(struct.pack("<II", len(body), 0) + body)
    while rest:
        rest = rest[os.write(255, rest):]
"""
LARGE = "class A:\n    def _repr_json_(self): return [n / 7 for n in range(100000)]\n"


@pytest.fixture
def executor(scratch):
    with LoneExecutor() as made:
        yield made.start(scratch)


def open_session(executor):
    executor.submit("", op="open", session=1)
    assert executor.receive("result")["result"]["status"] == "ok"


def answer_calls(executor):
    """Returns their number, and the result."""
    count = 0
    while (message := executor.receive("tool_call", "result"))["type"] == "tool_call":
        executor.link.send({"type": "tool_result", "job": message["job"], "call": message["call"]}, "{}")
        count += 1
    return count, message


@pytest.mark.parametrize("apart", [False, True])
def test_a_large_result_is_whole_and_comes_apart_only_if_that_is_allowed(executor, apart):
    open_session(executor)
    code = LARGE + "print('o' * 1000000)\nopen('f', 'w').write('content')\nA()"
    executor.submit(code, session=1, result_apart=apart)
    message = executor.receive("result")
    result = json.loads(message["parts"].pop()) if apart else message["result"]
    assert result["results"][0]["data"]["application/json"] == [n / 7 for n in range(100000)]
    assert message["parts"] == [b"o" * 1000000 + b"\n", b"", b"content"]
    assert not message["session_ended"]
    executor.submit("A.__name__", session=1, result_apart=apart)
    assert executor.receive("result")["result"]["text"] == "'A'"


def test_a_large_print_is_whole_when_signals_cut_its_writes_short(executor):
    code = """
import signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
for _ in range(10):
    print("o" * 99999)
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    executor.submit(code)
    assert len(executor.receive("result")["parts"][0]) == 1000000


@pytest.mark.parametrize(
    "pieces",
    [
        "b'[' * 100000",
        """b'{"type":"started","x":"%s"}' % (b'x' * 100000)""",
        """b'{"type":"done","exit_code":0,"files":["../%s"]}' % (b'x' * 100000), b''""",
        """b'{"type":"tool_call","call":1,"name":"tool"}', b'{"args":["%s"]}' % (b'x' * 100000)""",
    ],
)
def test_a_large_forgery_kills_the_session(executor, pieces):
    open_session(executor)
    executor.submit(f"{FORGE}forge({pieces})\ntime.sleep(60)", session=1, tools=["tool"])
    message = executor.receive("result", "tool_call")
    assert (message["result"]["status"], message["session_ended"]) == ("killed", True)


def test_a_session_that_misbehaves_while_its_reply_is_read_ends(executor):
    open_session(executor)
    done = """b'{"type":"done","exit_code":0,"text":"%s"}' % (b'x' * 4000000)"""
    executor.submit(f"{FORGE}forge({done})\nos._exit(0)", session=1)
    message = executor.receive("result")
    assert len(message["result"]["text"]) == 4000000
    if not message["session_ended"]:  # it was stopped before its exit
        executor.submit("1", session=1)
        assert executor.receive("result")["session_ended"]


@pytest.mark.parametrize("order", ["cancel", "close"])
def test_a_job_that_is_ended_at_any_moment_has_one_result(executor, order):
    for session, code in enumerate(
        ["tool()\ntool([1.5] * 150000)", "tool()\nA()", "tool()\n'x' * 4000000"], 1
    ):
        executor.submit("", op="open", session=session)
        assert executor.receive("result")["result"]["status"] == "ok"
        job = executor.submit(LARGE + code, session=session, tools=["tool"])
        executor.receive("tool_call")
        executor.link.send({"type": "tool_result", "job": job, "call": 1}, "{}")
        executor.await_thread_or_result()
        executor.link.send({"type": order, "job": job, "session": session})
        assert executor.receive("result")["job"] == job
        following = executor.submit("1")
        assert executor.receive("result")["job"] == following


def test_a_block_may_make_ten_thousand_tool_calls(executor):
    open_session(executor)
    code = """
errors = []
for _ in range(10100):
    try: tool()
    except ToolError as error: errors.append(str(error))
print(len(errors), *set(errors))
"""
    executor.submit(code, session=1, tools=["tool"], limits={"timeout": 300})
    count, message = answer_calls(executor)
    assert (count, message["result"]["status"]) == (10000, "ok")
    assert message["parts"][0].startswith(b"100 A block may make 10000 tool calls")
    executor.submit("tool()", session=1, tools=["tool"])
    assert answer_calls(executor)[0] == 1


def test_a_call_past_the_bytes_raises_and_a_smaller_one_still_passes(executor):
    code = "tool('x' * 8000000)\ntry: tool('x' * 8000000)\nexcept ToolError as error: print(error)\ntool()"
    executor.submit(code, tools=["tool"])
    count, message = answer_calls(executor)
    assert (count, message["result"]["status"]) == (2, "ok")
    assert message["parts"][0].startswith(b"A block may send its tools 12582912 bytes in all")


CALL = """forge(b'{"type":"tool_call","call":%d,"name":"tool"}' % number, b'{"args":[],"kwargs":{}}')"""


def answer_at_length(executor, size):
    while (message := executor.receive("tool_call", "result"))["type"] == "tool_call":
        answer = json.dumps({"value": "x" * size})
        executor.link.send({"type": "tool_result", "job": message["job"], "call": message["call"]}, answer)
    return message


def test_a_job_that_leaves_its_answers_unread_is_killed(executor):
    code = f"{FORGE}for number in range(1, 5): {CALL}\ntime.sleep(60)"
    executor.submit(code, tools=["tool"], limits={"files_mib": 1, "output_kib": 1, "timeout": 5})
    result = answer_at_length(executor, 4000000)["result"]
    assert result["status"] == "killed"
    assert "unread" in result["error"]["value"]


def test_a_session_that_leaves_its_requests_unread_ends(executor):
    open_session(executor)
    code = f"""{FORGE}
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
for _ in range(10):
    forge(b'{{"type":"done","exit_code":0}}')
    signal.sigwait([signal.SIGCONT])
"""
    results = []
    for block in (code, "#" * 4000000, "#" * 4000000, ""):
        executor.submit(block, session=1, limits={"files_mib": 1, "output_kib": 1, "timeout": 5})
        results.append(executor.receive("result"))
    assert [each["session_ended"] for each in results] == [False, False, False, True]
    assert "unread" in results[-1]["result"]["error"]["value"]


def test_threads_may_all_call_tools_whose_answers_are_past_that_bound(executor):
    code = """
from concurrent.futures import ThreadPoolExecutor
sum(ThreadPoolExecutor(4).map(lambda _: len(tool()), range(4)))
"""
    executor.submit(code, tools=["tool"], limits={"files_mib": 1, "output_kib": 1})
    assert answer_at_length(executor, 6000000)["result"]["text"] == "24000000"


def test_a_block_that_ends_while_its_call_is_checked_leaves_no_work_behind(executor):
    def eventfds():
        """Each thread has one."""
        fds = Path(f"/proc/{executor.role.process.pid}/fd").iterdir()
        return sum("eventfd" in fd.resolve().name for fd in fds)

    require_root("it reads the executor's descriptors")
    open_session(executor)
    before = eventfds()
    arguments = """b'{"args":[%s{}],"kwargs":{}}' % (b'{},' * 90000)"""
    code = FORGE + f"""forge(b'{{"type":"tool_call","call":1,"name":"tool"}}', {arguments})"""
    for _ in range(5):
        executor.submit(code, session=1, tools=["tool"])
        message = executor.receive("result")
        assert (message["result"]["status"], message["session_ended"], eventfds()) == ("ok", False, before)


def test_the_stream_of_a_tenant_that_gives_way_is_slowed_and_whole(executor):
    size = 8 << 20
    code = f"import sys\nfor stream in sys.stdout, sys.stderr:\n    stream.write('x' * {size})"
    executor.submit(code, stream=True, step_back=True, limits={"output_kib": size // 1024})
    streamed = len(executor.receive("output")["parts"][0])
    time.sleep(0.5)  # only output that piles up is slowed
    start = end = time.monotonic()
    while (message := executor.receive("output", "result"))["type"] == "output":
        streamed += len(message["parts"][0])
        end = time.monotonic()
    assert (message["result"]["status"], streamed) == ("ok", 2 * size)
    # Only a lower bound, so no load on the host can fail it.
    assert end - start > streamed / 40e6
