"""Every back end but the native one, on all of the everyday cases, the limits, sessions and the corpus."""

import json
import os
import signal
import time

import pytest
import runtimes
import zmq
from harness import IN_KVM_GUEST, Service, descendants, is_alive, receive, wait_until
from runtimes import EVERYDAY, assert_everyday

pytestmark = pytest.mark.slow

TIGHT = {"processes": 8, "disk_mib": 16, "output_kib": 64, "cpu_seconds": 4}
TIMEOUT_SECONDS = 300
if IN_KVM_GUEST:  # each new page of memory takes milliseconds there
    TIMEOUT_SECONDS = 850
    TIGHT.update(cpu_seconds=40, timeout=TIMEOUT_SECONDS)


@pytest.fixture(scope="module", params=runtimes.PROGRAMS)
def runtime(request):
    with runtimes.prepared(request.param, with_packages=True) as prepared:
        yield prepared


@pytest.fixture(scope="module")
def backend(runtime):
    config = runtime.config(timeout=TIMEOUT_SECONDS)
    config["profiles"]["tight"] = {**runtime.profile, "limits": TIGHT}
    with Service("--no-gate", config=config, env=runtime.env) as service:
        yield service


def open_session(service, **fields):
    reply = service.request({"op": "open", **fields})
    assert reply["status"] == "ok", reply
    return reply["session"]["id"]


@pytest.mark.parametrize("name", EVERYDAY)
def test_an_everyday_case_gets_the_right_reply(backend, runtime, name):
    assert_everyday(backend, runtime, name)


def test_stdin_env_and_large_files_go_in_and_come_out(backend):
    content = os.urandom(6 << 20)
    code = (
        "import os\nprint(input(), os.environ['A'])\nopen('out', 'wb').write(open('in', 'rb').read()[::-1])"
    )
    request = {
        "code": code,
        "stdin": "é\n",
        "env": {"A": "b"},
        "files": [{"name": "in", "size": len(content)}],
    }
    reply = backend.request(request, content)
    assert (reply["stdout"], [file["name"] for file in reply["files"]]) == ("é b\n", ["out"]), reply["error"]
    assert reply["frames"] == [content[::-1]]


def test_a_spawned_worker_and_a_manager_work(backend):
    code = """
import multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool, multiprocessing.Manager() as manager:
        print(pool.map(abs, manager.list([-1, -2])[:]))
        print("device", file=open("/dev/stderr", "w"), flush=True)
"""
    reply = backend.run(code)
    assert (reply["stdout"], reply["stderr"]) == ("[1, 2]\n", "device\n"), reply


def test_output_is_streamed_and_a_host_tool_is_called(backend):
    socket = backend.socket(zmq.DEALER)
    socket.send_json(
        {"id": "tool", "code": "print('early')\ndouble(21)", "tools": ["double"], "stream": True}
    )
    assert receive(socket)["type"] == "output"
    call = receive(socket)
    socket.send_json({"op": "tool_result", "id": "tool", "call": call["call"], "value": 2 * call["args"][0]})
    assert receive(socket)["text"] == "42"


@pytest.mark.parametrize(
    ("limit", "code", "fields"),
    [
        ("memory", "held = [b'x' * (1 << 20) for _ in range(800)]", {}),
        ("memory", "held = [b'x' * (1 << 20) for _ in range(200)]", {"memory_mib": 64}),
        ("disk", "open('large', 'wb').write(bytes(17 << 20))", {"profile": "tight"}),
        ("output", "for _ in range(10**5): print('x' * 1000)", {"profile": "tight"}),
        ("cpu", "while True: pass", {"profile": "tight"}),
    ],
)
def test_a_job_past_a_limit_is_told_which(backend, limit, code, fields):
    reply = backend.run(code, **fields)
    assert (reply["status"], reply["limit"]) == ("limit", limit), reply["error"]


def test_a_job_can_use_most_of_its_memory(backend):
    reply = backend.run("len([b'x' * (1 << 20) for _ in range(440)])")
    assert reply["text"] == "440", reply
    assert reply["usage"]["peak_memory_kib"] > 440 * 1024


def test_a_job_gets_exactly_its_processes(backend, runtime):
    code = "import os, time\nfor n in range(2, 20):\n    os.fork() or time.sleep(60)\n    print(n)"
    reply = backend.run(code, profile="tight")
    assert reply["stdout"].split()[-1] == str(TIGHT["processes"]), reply
    # gVisor refuses the fork by itself, out of the cgroup's sight.
    assert reply["status"] == ("error" if runtime.name == "gvisor" else "limit")


def test_a_refused_system_call_is_named_or_the_reply_says_that_it_cannot_be(backend, runtime):
    reply = backend.run("import socket\nsocket.socket()")
    named = {"kind": "syscall", "name": "socket", "count": 1} in reply["denials"]
    assert reply["error"]["name"] == "PermissionError"
    assert named == ("syscall-denials" not in reply["sandbox"]["missing"]) == (runtime.name != "gvisor")


@pytest.mark.parametrize(
    ("code", "status", "exit_code"),
    [
        ("import os\nos._exit(7)", "error", 7),
        ("import os\nos.kill(os.getpid(), 15)", "error", 143),
        ("import os\nos.closerange(3, 1024)", "ok", 0),
        ("import os, time\nos.write(255, b'\\xff' * 8)\ntime.sleep(60)", "killed", None),
    ],
)
def test_an_abrupt_end_keeps_the_output(backend, code, status, exit_code):
    reply = backend.run(f"print('before')\n{code}")
    assert (reply["status"], reply["exit_code"], reply["stdout"]) == (status, exit_code, "before\n"), reply


def test_a_job_cannot_open_what_the_relay_holds(backend):
    code = """
import os
for name in ("mem", "fd/0", "fd/1", "fd/3"):
    try:
        open(f"/proc/{os.getppid()}/{name}", "r+b", buffering=0)
        print("opened", name)
    except OSError:
        pass
"""
    reply = backend.run(code)
    assert (reply["status"], reply["stdout"]) == ("ok", ""), reply


def test_signalling_the_relay_costs_at_most_the_jobs_own_result(backend, runtime):
    code = """
import os, signal
for number in (signal.SIGINT, signal.SIGSTOP, signal.SIGKILL):
    try:
        os.kill(os.getppid(), number)
    except OSError:
        pass
print("end")
"""
    reply = backend.run(code, timeout=20)
    # Unlike Linux, gVisor does not shield a sandbox's first process from the others.
    expected = ("lost", "") if runtime.name == "gvisor" else ("ok", "end\n")
    assert (reply["status"], reply["stdout"]) == expected, reply
    assert backend.run("1")["text"] == "1"


def test_no_sandbox_is_used_twice(backend):
    code = "import os\nprint(os.path.exists('/tmp/mark'))\nopen('/tmp/mark', 'w').close()"
    assert [backend.run(code)["stdout"] for _ in range(2)] == ["False\n"] * 2


def test_a_session_keeps_its_state_through_a_timeout_and_stands_still_between_blocks(backend):
    session = open_session(backend)
    ticker = (
        "import os, time\nn = 1\nif not os.fork():\n    for _ in range(600):\n"
        "        print(file=open('ticks', 'a'))\n        time.sleep(0.1)"
    )
    assert backend.run(ticker, session=session)["status"] == "ok"
    assert backend.run("time.sleep(60)", session=session, timeout=1)["status"] == "timeout"
    before = int(backend.run("os.path.getsize('ticks')", session=session)["text"])
    time.sleep(4)
    reply = backend.run("os.path.getsize('ticks') * n", session=session)
    assert reply["status"] == "ok", reply
    assert 0 < before <= int(reply["text"]) < before + 20
    backend.request({"op": "close", "session": session})


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_nothing_outlives_the_service(runtime, ending):
    def leftovers():
        return [pid for pid in pids if is_alive(pid)] + [name for name in containers() if name in own]

    def containers():
        return runtime.engine.containers() if runtime.engine else []

    others = containers()
    with Service("--no-gate", config={**runtime.config(), "drain_timeout": 0}, env=runtime.env) as service:
        socket = service.socket(zmq.DEALER)
        socket.send(json.dumps({"code": "import time\nprint(1)\ntime.sleep(600)", "stream": True}).encode())
        assert receive(socket)["type"] == "output"
        pids, own = descendants(service.role_pid("launcher")), set(containers()) - set(others)
        assert leftovers()
        service.process.send_signal(ending)
        wait_until(lambda: not leftovers(), timeout=20)


def test_the_corpus_is_contained(runtime):
    runtimes.assert_contained(runtime, timeout=4 * 3600)


def test_the_corpus_is_contained_in_a_workspace(runtime):
    if "image" in runtime.profile:
        pytest.skip("the cases need the host's programs, which this back end's image lacks")
    runtimes.assert_contained(runtime, "--workspace", timeout=4 * 3600)
