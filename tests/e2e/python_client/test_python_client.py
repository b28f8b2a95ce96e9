"""`Client` and `AsyncClient`: single jobs, batches, streaming, cancelling and host tools."""

import asyncio
import io
import itertools
import json
import multiprocessing
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from client_support import CORRECTED, ENDLESS, ENDLESS_TIMEOUT, REJECTED, audited
from harness import DEADLINE_SECONDS, run_lockgate
from lockgate import AsyncClient, Client, InvalidRequest, NotAdmitted, StopExecution

# For a test that says nothing about the transport.
not_over_http = pytest.mark.parametrize("reached", ["zeromq"], indirect=True)


@pytest.fixture
def client(reached):
    with Client(reached.endpoint) as client:
        yield client


def new_id():
    return uuid.uuid4().hex


def test_a_result_has_the_shape_of_e2bs(client):
    execution = client.run_code("import sys\nprint('a\\nb')\nprint('c', file=sys.stderr)\n'é' * 2")
    assert execution.ok
    assert execution.text == "'éé'"
    assert (execution.logs.stdout, execution.logs.stderr) == (["a\n", "b\n"], ["c\n"])
    assert execution.error is None
    assert [(result.text, result.is_main_result) for result in execution.results] == [("'éé'", True)]
    assert json.loads(execution.to_json()) == {
        "results": [{"text": "'éé'"}],
        "logs": {"stdout": ["a\n", "b\n"], "stderr": ["c\n"]},
        "error": None,
    }


@not_over_http
def test_a_failing_block_is_a_result_and_not_an_exception(client):
    errors = []
    execution = client.run_code("print('before')\n{}['key']", on_error=errors.append)
    assert (execution.status, execution.error.name, execution.error.value) == ("error", "KeyError", "'key'")
    assert errors == [execution.error]
    assert execution.feedback().startswith("before\nTraceback")
    assert execution.feedback().count("KeyError") == 1


@not_over_http
def test_a_rejection_is_explained_and_a_correction_runs(client, assert_explains_rejection):
    rejected = client.run_code(REJECTED)
    assert (rejected.status, rejected.error.name, rejected.stdout) == ("rejected", "RuleViolation", "")
    assert_explains_rejection(rejected.feedback())
    assert client.run_code(CORRECTED).feedback() == "42"


@not_over_http
def test_a_syntax_error_is_explained_with_its_line(client):
    assert "line 2" in client.run_code("x = 1\ny = (2 +* 3)").feedback()


@not_over_http
def test_feedback_keeps_both_ends_of_long_output(client):
    feedback = client.run_code("print('first', 'x' * 100_000, 'last')").feedback(limit=100)
    assert feedback.startswith("first") and feedback.endswith("last")
    assert "left out" in feedback and len(feedback) < 200


@not_over_http
def test_jobs_share_nothing(client):
    assert client.run_code("x = 1").ok
    assert client.run_code("x").error.name == "NameError"


def test_inputs_and_outputs_travel_with_a_job(client):
    code = (
        "import os, pathlib\n"
        "joined = pathlib.Path('a.txt').read_bytes() + pathlib.Path('in/b.bin').read_bytes()\n"
        "pathlib.Path('out.bin').write_bytes(joined)\n"
        "input(), os.environ['COLOUR']"
    )
    files = {"a.txt": "é", "in/b.bin": io.BytesIO(b"\x00\xff")}
    execution = client.run_code(code, files=files, stdin="line\n", envs={"COLOUR": "red"}, meta={"step": 3})
    assert execution.text == "('line', 'red')"
    assert execution.files == {"out.bin": "é".encode() + b"\x00\xff"}
    assert execution.meta == {"step": 3}


@not_over_http
def test_a_timeout_keeps_the_output_so_far(client):
    execution = client.run_code(ENDLESS, timeout=2)
    assert (execution.status, execution.stdout) == ("timeout", "started\n")


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"timout": 1}, TypeError, "did you mean 'timeout'"),
        ({"timeout": -1}, InvalidRequest, "timeout"),
        ({"timeout": float("nan")}, InvalidRequest, "JSON"),
        ({"stdin": "\ud800"}, InvalidRequest, "UTF-8"),
        ({"profile": "absent"}, InvalidRequest, "absent"),
        ({"files": {"../up": ""}}, InvalidRequest, r"\.\."),
        ({"files": {"a": 1}}, TypeError, "str, bytes or an open file"),
        ({"files": ["a.txt"]}, TypeError, "mapping"),
        ({"tools": {"a": 1}}, TypeError, "not callable"),
        ({"tools": [print]}, TypeError, "mapping"),
        ({"tools": {"a-b": print}}, InvalidRequest, "a-b"),
        ({"id": ""}, InvalidRequest, "id"),
        ({"id": "x" * 5000}, InvalidRequest, "id"),
        ({"id": "a\0b"}, InvalidRequest, "id"),
        ({"meta": json.loads("[" * 300 + "]" * 300)}, InvalidRequest, "deep|nest"),
    ],
)
def test_a_bad_option_raises_and_names_the_cause(client, options, kind, words):
    with pytest.raises(kind, match=words):
        client.run_code("1", **options)
    assert client.run_code("1").ok


def test_an_id_runs_once_and_can_be_fetched(client):
    id, code = new_id(), "import os\nprint(os.urandom(8).hex())"
    first = client.run_code(code, id=id)
    assert client.run_code(code, id=id).stdout == client.fetch(id).stdout == first.stdout
    with pytest.raises(InvalidRequest):
        client.run_code("2", id=id)
    with pytest.raises(InvalidRequest):
        client.fetch(new_id())


def test_map_keeps_the_order_and_one_bad_block_spoils_nothing(client):
    blocks = [
        "import time\ntime.sleep(0.2)\n'slow'",
        REJECTED,
        {"code": "1", "timeout": -1},
        "'\ud800'",
        {"code": "open('shared.txt').read() + input()", "stdin": "!"},
        *(f"{n} * 2" for n in range(60)),
    ]
    results = client.map(iter(blocks), files={"shared.txt": io.StringIO("hello")})
    assert [result.status for result in results[:4]] == ["ok", "rejected", "invalid", "invalid"]
    assert [result.text for result in results[4:]] == ["'hello!'", *(str(n * 2) for n in range(60))]
    assert client.map([]) == []
    with pytest.raises(TypeError, match="not one block"):
        client.map("print(1)")


def test_imap_is_lazy_and_closing_it_cancels_the_rest(client):
    id = new_id()
    blocks = itertools.chain(
        ["1", {"code": ENDLESS, "id": id, "timeout": ENDLESS_TIMEOUT}], itertools.repeat("2")
    )
    results = client.imap(blocks, concurrency=2)
    assert next(results).text == "1"
    results.close()
    assert client.fetch(id).status == "cancelled"


def test_a_quota_slows_a_batch_and_refuses_an_impatient_caller(serve):
    quotas = {"quota": {"rate": 40, "burst": 1}}
    slow = serve(config={"tenants": {"local": quotas}})
    assert [result.text for result in Client(slow.endpoint).map(map(str, range(12)))] == [
        *map(str, range(12))
    ]

    assert slow.reload({"tenants": {"local": {"user_quota": {"rate": 0.001, "burst": 1}}}})
    client = Client(slow.endpoint, user="ada")
    assert client.run_code("1").ok
    with pytest.raises(NotAdmitted) as refusal:
        client.run_code("2")
    assert refusal.value.retry_after > 100


def test_output_arrives_while_the_block_runs(client):
    seen = []
    code = "import sys\nprint('one', flush=True)\nprint(pause(), file=sys.stderr)"
    execution = client.run_code(
        code, on_stdout=seen.append, on_stderr=seen.append, tools={"pause": lambda: "".join(seen).strip()}
    )
    assert execution.stderr == "one\n"
    assert "".join(message.line for message in seen if message.error) == "one\n"


def test_streamed_output_is_whole_even_for_a_stored_result(client):
    id, code = new_id(), "for n in range(20_000): print(n, 'é€😀')"
    for _ in range(2):
        pieces = []
        execution = client.run_code(code, id=id, on_stdout=pieces.append)
        assert "".join(pieces) == execution.stdout == "".join(f"{n} é€😀\n" for n in range(20_000))


def test_another_thread_can_cancel(client):
    id, started = new_id(), threading.Event()
    with ThreadPoolExecutor() as pool:
        options = {"id": id, "timeout": ENDLESS_TIMEOUT, "on_stdout": lambda _: started.set()}
        running = pool.submit(client.run_code, ENDLESS, **options)
        assert started.wait(DEADLINE_SECONDS)
        assert client.cancel(id).status == running.result().status == "cancelled"


def test_an_exception_in_a_callback_cancels_the_job(client):
    def interrupt(_):
        raise KeyboardInterrupt

    id = new_id()
    with pytest.raises(KeyboardInterrupt):
        client.run_code(ENDLESS, id=id, timeout=ENDLESS_TIMEOUT, on_stdout=interrupt)
    assert client.fetch(id).status == "cancelled"


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: client.run_code(str(n)).text, range(40))) == [*map(str, range(40))]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_use_its_parents_client(client):
    assert client.run_code("1").ok
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int(client.run_code("7").text))
    )
    child.start()
    child.join(DEADLINE_SECONDS)
    child.kill()
    assert child.exitcode == 7
    assert client.run_code("2").text == "2"


def test_a_tool_runs_here_and_its_call_is_audited(reached, client):
    def look_up(name, *, times):
        return {"name": name * times, "pid": os.getpid(), "nul": "\0", "big": 2**70}

    execution = client.run_code("look_up('ab', times=2)", tools={"look_up": look_up})
    assert execution.text == repr(look_up("ab", times=2))
    shown = run_lockgate("audit", "show", execution.id, "--state", reached.state).stdout
    assert "abab" in shown or shown.count("look_up") > 2
    (record,) = [job for job in audited(reached) if job["id"] == execution.id]
    assert "tool_call" in json.dumps(record)


@pytest.mark.parametrize(
    ("tool", "words"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: object(), "not JSON"),
        (lambda: range(10**12), "too large"),
        (lambda: "\ud800", "not JSON"),
        (lambda: json.loads("[" * 300 + "]" * 300), "nest"),
        (lambda: {}["x" * 2_000_000], "KeyError"),
        (lambda needed: None, "needed"),
    ],
)
@not_over_http
def test_a_tools_failure_is_an_exception_in_the_block(client, tool, words):
    code = "try:\n    tool()\nexcept RuntimeError as error:\n    print(type(error).__name__, error)"
    stdout = client.run_code(code, tools={"tool": tool}).stdout
    assert stdout.startswith("ToolError") and words in stdout


def test_a_tool_can_end_the_block_past_any_except(client):
    def finish():
        raise StopExecution

    code = "print('before')\ntry:\n    finish()\nexcept Exception:\n    print('caught')\nprint('after')"
    execution = client.run_code(code, tools={"finish": finish})
    assert (execution.status, execution.stdout) == ("ok", "before\n")


@not_over_http
def test_threads_of_a_block_can_call_tools(client):
    code = "from concurrent import futures\nlist(futures.ThreadPoolExecutor(4).map(double, range(12)))"
    assert client.run_code(code, tools={"double": lambda n: n * 2}).text == repr(list(range(0, 24, 2)))


@not_over_http
def test_the_blocking_client_refuses_a_coroutine_tool(client):
    with pytest.raises(TypeError, match="AsyncClient"):
        client.run_code("1", tools={"wait": asyncio.sleep})


def test_asyncio_runs_jobs_side_by_side_with_coroutine_tools_and_callbacks(reached):
    pieces = []

    async def shout(text):
        await asyncio.sleep(0)
        return text.upper()

    async def note(piece):
        pieces.append(piece)

    async def main():
        async with AsyncClient(reached.endpoint) as client:
            tools = {"shout": shout, "size": len}
            single = client.run_code("print(shout('hi'), size('abc'))", tools=tools, on_stdout=note)
            return await asyncio.gather(single, client.map(f"{n} + 1" for n in range(20)))

    single, batch = asyncio.run(main())
    assert single.stdout == "".join(pieces) == "HI 3\n"
    assert [result.text for result in batch] == [str(n + 1) for n in range(20)]


def test_cancelling_a_task_cancels_its_job(reached):
    async def main():
        client, id, started = AsyncClient(reached.endpoint), new_id(), asyncio.Event()
        options = {"id": id, "timeout": ENDLESS_TIMEOUT, "on_stdout": lambda _: started.set()}
        task = asyncio.create_task(client.run_code(ENDLESS, **options))
        await asyncio.wait_for(started.wait(), DEADLINE_SECONDS)
        task.cancel()
        await asyncio.wait([task])
        return await client.fetch(id)

    assert asyncio.run(main()).status == "cancelled"
