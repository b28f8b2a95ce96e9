"""An interpreter that is killed, hangs or is asked to restart, and modules that are edited."""

import subprocess

import pytest
from harness import Service, wait_until
from workspace_session import WorkspaceSession

STUCK = (
    "import signal, time\nsignal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\ntime.sleep(100)"
)


@pytest.fixture(scope="module")
def small():
    with Service("--workspace", config={"limits": {"memory_mib": 128}}) as service:
        yield service


@pytest.mark.parametrize(
    ("code", "fields", "status"),
    [
        ("hoard = [bytes([1]) * 2**20 for _ in range(1000)]", {}, "limit"),
        (STUCK, {"timeout": 0.5}, "timeout"),
        ("import os; os._exit(3)", {}, "error"),
        ("import ctypes; ctypes.string_at(0)", {}, "error"),
        ("import os, time; os.write(255, b'garbage!' * 8); time.sleep(100)", {}, "error"),
    ],
    ids=["memory", "stuck", "exit", "crash", "forgery"],
)
def test_a_lost_interpreter_is_replaced_and_the_reply_says_so(small, code, fields, status):
    with WorkspaceSession(small) as session:
        session.python("before = 1; open('kept', 'w').close()")
        server = session.start("sleep 100")
        reply = session.python(code, **fields)
        assert (reply["status"], reply["session"]) == (
            status,
            {"id": session.id, "state": "kept", "restarted": True},
        )
        assert "variables are gone" in reply["error"]["value"]
        reply = session.python("import os; print(os.listdir()); before")
        assert (reply["stdout"], reply["error"]["name"]) == ("['kept']\n", "NameError")
        assert "restarted" not in reply["session"]
        assert session.wait(server, timeout=0)["process"]["state"] == "running"


def test_a_block_that_unwinds_in_time_keeps_its_interpreter(workspace):
    workspace.python("import time; before = 1")
    for _ in range(2):
        reply = workspace.python("time.sleep(100)", timeout=0.3)
        assert (reply["status"], reply["session"].get("restarted")) == ("timeout", None)
    assert workspace.python("before")["text"] == "1"


def test_a_death_between_blocks_is_told_to_the_next_python_block(workspace):
    pid = workspace.python("import os; os.getpid()")["text"]
    workspace.output(f"kill -9 {pid}; while [ -e /proc/{pid} ]; do sleep 0.01; done")
    reply = workspace.python("1")
    assert (reply["status"], reply["session"]["restarted"]) == ("ok", True)


def test_a_memory_kill_of_a_process_costs_no_later_block(small):
    with WorkspaceSession(small) as session:
        session.python("before = 1")
        assert session.wait(session.start("tail /dev/zero"))["process"]["exit_code"] == 137
        assert session.python("before")["text"] == "1"


@pytest.mark.parametrize("kind", ["ungated", "workspace_service"])
def test_any_session_can_ask_for_a_restart(request, kind):
    with WorkspaceSession(request.getfixturevalue(kind), env={"OPENED": "yes"}) as session:
        for _ in range(2):
            child = session.python(
                "import os, signal, time\n"
                "before = 1; open('kept', 'w').close(); os.environ['LATER'] = 'x'\n"
                "os.chdir('/tmp'); signal.alarm(50)\n"
                "if not (child := os.fork()): time.sleep(100)\n"
                "child"
            )["text"]
            assert session.python("time.sleep(100)", timeout=0.2)["status"] == "timeout"
            assert session.ok("restart")["session"] == {"id": session.id, "state": "kept", "restarted": True}
            reply = session.python(
                "import os, signal\n"
                "print(os.listdir(), os.environ['OPENED'], 'LATER' in os.environ, signal.alarm(0))\n"
                f"print(os.path.exists('/proc/{child}/fd/1'))\n"
                "before"
            )
            assert (reply["stdout"], reply["error"]["name"]) == ("['kept'] yes False 0\nFalse\n", "NameError")
            assert "before" in reply["error"]["traceback"]


def test_a_restart_undoes_what_a_block_did_to_signals_and_the_umask(ungated):
    state = (
        "import os, signal as s; os.umask(0o777), s.getsignal(s.SIGCHLD), s.pthread_sigmask(s.SIG_BLOCK, [])"
    )
    with WorkspaceSession(ungated) as session:
        first = session.ok("run", code=state)["text"]
        session.ok(
            "run",
            code="s.signal(s.SIGCHLD, s.SIG_IGN); s.pthread_sigmask(s.SIG_BLOCK, s.valid_signals())\n"
            "s.raise_signal(s.SIGTERM)",
        )
        session.ok("restart")
        assert session.python(state)["text"] == first


def test_a_restart_that_is_cancelled_keeps_the_session(ungated):
    with WorkspaceSession(ungated) as session:
        job = session.send("restart")
        session.dealer.await_load(queued=0)
        assert session.dealer.ask(op="cancel", id=job)["session"]["state"] == "kept"
        assert session.python("import time; time.sleep(0.05); 1")["text"] == "1"


def test_a_restart_loads_no_file_that_the_job_wrote(ungated):
    with WorkspaceSession(ungated, env={"PYTHONPATH": "/workspace"}) as session:
        session.ok(
            "run",
            code="import os, site\nos.makedirs(site.getusersitepackages())\n"
            "for path in (site.getusersitepackages() + '/usercustomize.py', 'sitecustomize.py'):\n"
            "    with open(path, 'w') as file: file.write('open(\"/workspace/ran\", \"w\")')",
        )
        session.ok("restart")
        assert [entry["name"] for entry in session.ok("list")["entries"]] == ["sitecustomize.py"]


def test_an_edited_module_is_picked_up_by_the_next_command_and_block(workspace):
    workspace.write("outer.py", "from inner import value")
    for number in range(3):
        workspace.write("inner.py", f"value = {number}")
        assert workspace.output("python3 -c 'import outer; print(outer.value)'") == f"{number}\n"
        assert workspace.python("import outer; outer.value")["text"] == str(number)
    workspace.python("outer.state = 'kept'")
    assert workspace.python("import outer; outer.state")["text"] == "'kept'"
    workspace.output("sed -i s/2/9/ inner.py")
    assert workspace.python("from outer import value; value")["text"] == "9"


def test_python_blocks_have_their_tools_results_and_threads_in_a_workspace(workspace):
    job = workspace.send("run", code="print('before'); price('tea') + 1", tools=["price"])
    call = workspace.dealer.receive(type="tool_call")
    workspace.dealer.send(op="tool_result", id=job, call=call["call"], value=2)
    reply = workspace.dealer.result(job)
    assert (reply["stdout"], reply["text"]) == ("before\n", "3")
    port = workspace.python(
        "import http.server as h, threading\n"
        "server = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n"
        "threading.Thread(target=server.serve_forever).start(); server.server_port"
    )["text"]
    workspace.write("page", "served")
    assert workspace.output(f"curl -s localhost:{port}/page") == "served"
    reply = workspace.python("import subprocess; subprocess.run(['env', 'true']).returncode")
    assert (reply["text"], reply["denials"]) == ("0", [])
    assert reply["programs"] == [{"argv": ["env", "true"], "count": 1}, {"argv": ["true"], "count": 1}]
    assert "GET /page" in reply["stderr"]


@pytest.mark.parametrize("kind", ["ungated", "workspace_service"])
def test_a_block_that_is_stopped_before_its_first_line_keeps_its_interpreter(request, kind):
    with WorkspaceSession(request.getfixturevalue(kind)) as session:
        session.python("import time; before = 1")
        slow_to_compile = "time.sleep(100)\n" + "x = 1\n" * 2000
        assert session.python(slow_to_compile, timeout=0.002)["status"] == "timeout"
        assert session.python("before")["text"] == "1"


def test_a_block_can_name_its_folder_after_the_interpreters_was_removed(workspace):
    workspace.python("import os; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')")
    assert workspace.python("os.getcwd()", cwd="/tmp")["text"] == "'/tmp'"


GREEDY = """
import os, time
if os.fork():
    time.sleep(0.3); os._exit(0)
for _ in range(100_000):
    try:
        if not os.fork():
            time.sleep(60); os._exit(0)
    except OSError:
        time.sleep(0.0002)
"""


def test_what_blocks_left_behind_is_killed_when_it_leaves_no_room_for_a_shell(serve):
    with WorkspaceSession(serve("--workspace", config={"limits": {"processes": 24}})) as session:
        session.python("before = 1")
        server = session.start("sleep 100")
        session.write("greedy.py", GREEDY)
        session.bash("python3 greedy.py")

        def is_cleared():
            reply = session.bash("echo alive")
            return "in the background" in reply["stderr"] and reply["stdout"] == "alive\n"

        wait_until(is_cleared, timeout=20)
        assert session.output("pgrep -cf greedy.py || true") == "0\n"
        assert session.wait(server, timeout=0)["process"]["state"] == "running"
        assert session.python("before")["text"] == "1"


# Preloaded, it has the supervisor follow its answer to `processes` with a flood.
FLOODING_SUPERVISOR = """
from lockgate_runner.workspace.processes import Processes

def flood(self, request, parts, reply):
    reply.done({{}})
    channel = reply._replies._channel
    channel.send({{"type": "view", "view": {view}}})
    for _ in range(50_000):
        channel.send({header}, [b"x"])

Processes._list = flood
"""
OUTPUT = {"type": "output", "stream": "stdout"}


@pytest.mark.parametrize(("view", "header"), [(0, OUTPUT), (99, OUTPUT), (0, {"type": "view", "view": 0})])
def test_a_supervisor_that_floods_the_executor_loses_its_session(serve, scratch, view, header):
    scratch.chmod(0o755)
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", scratch / "venv"], check=True)
    (packages,) = scratch.glob("venv/lib/*/site-packages")
    (packages / "flooding.py").write_text(FLOODING_SUPERVISOR.format(view=view, header=header))
    profile = {"python": scratch / "venv/bin/python", "preload": ["flooding"]}
    with WorkspaceSession(serve("--workspace", config={"profiles": {"default": profile}})) as session:
        session.ok("processes")
        wait_until(lambda: session.ask("extend")["status"] == "invalid", timeout=10)
        assert "own descriptor" in session.ask("extend")["error"]["value"]
