"""Processes that last between blocks, over the wire."""

import contextlib
import os
import signal
import time

import pytest
from harness import children, descendants, state_of, suspend, wait_until
from wire import assert_sound_chain, audit_jobs
from workspace_session import WorkspaceSession


def test_a_process_takes_input_and_gives_its_output_once(workspace):
    started = workspace.ok(
        "start",
        language="bash",
        code="cat; echo $A $PWD >&2; exit 7",
        stdin="one\n",
        env={"A": "a"},
        cwd="/tmp",
    )
    process = started["process"]["id"]
    assert started["process"]["state"] == "running"
    assert workspace.wait(process, until="output")["stdout"] == "one\n"
    polled = workspace.wait(process, timeout=0)
    assert (polled["stdout"], polled["process"]["state"]) == ("", "running")
    workspace.ok("input", process=process, stdin="two\n", eof=True)
    reply = workspace.wait(process)
    assert (reply["stdout"], reply["stderr"], reply["exit_code"]) == ("two\n", "a /tmp\n", 7)
    assert (reply["process"]["state"], reply["process"]["exit_code"]) == ("exited", 7)
    assert workspace.wait(process)["stdout"] == ""
    assert workspace.ask("input", process=process, stdin="late")["error"]["name"] == "BrokenPipeError"


def test_a_start_can_close_its_input(workspace):
    process = workspace.start("cat", stdin="all", eof=True)
    reply = workspace.wait(process)
    assert (reply["stdout"], reply["process"]["state"]) == ("all", "exited")


def test_the_gate_reads_the_last_line_of_an_input_that_is_closed(workspace):
    reply = workspace.ask("start", language="bash", code="python3 -", stdin="def (", eof=True)
    assert (reply["status"], reply["error"]["name"]) == ("rejected", "SyntaxError")


def test_processes_are_listed(workspace):
    assert workspace.ok("processes")["processes"] == []
    workspace.wait(workspace.start("exit 2"))
    workspace.start("sleep 100")
    listed = workspace.ok("processes")["processes"]
    assert [(each["id"], each["state"], each.get("exit_code"), each["code"]) for each in listed] == [
        (1, "exited", 2, "exit 2"),
        (2, "running", None, "sleep 100"),
    ]
    workspace.await_count("sleep", 1)
    assert int(workspace.output("pgrep -x sleep")) == listed[1]["pid"]


@pytest.mark.parametrize("op", ["wait", "input", "signal"])
def test_a_process_is_known_only_to_its_own_session(workspace, workspace_service, op):
    process = workspace.start("sleep 100")
    with WorkspaceSession(workspace_service) as other:
        reply = other.ask(op, process=process)
    assert (reply["error"]["name"], reply["session"]["state"]) == ("ProcessLookupError", "kept")


def test_a_signal_reaches_the_whole_tree(workspace):
    process = workspace.start("(setsid sleep 100 &); sleep 100; echo unreached")
    workspace.await_count("sleep", 2)
    workspace.ok("signal", process=process)
    assert workspace.wait(process)["process"]["exit_code"] == 143
    workspace.await_count("sleep", 0)


def test_a_program_can_handle_its_signal_and_choose_its_exit_code(workspace):
    workspace.write(
        "server.py",
        "import time\ntry:\n print('up', flush=True); time.sleep(100)\nexcept KeyboardInterrupt:\n exit(5)",
    )
    process = workspace.start("python3 server.py")
    workspace.wait(process, until="output")
    workspace.ok("signal", process=process, signal="SIGINT")
    assert workspace.wait(process)["process"]["exit_code"] == 5


def test_a_wait_holds_nothing_up(workspace):
    process = workspace.start("head -1")
    waiting = workspace.send("wait", process=process, timeout=80)
    workspace.write("a", "text")
    assert workspace.python("open('a').read()")["text"] == "'text'"
    assert workspace.output("cat a") == "text"
    workspace.ok("input", process=process, stdin="line\n")
    assert workspace.dealer.result(waiting)["stdout"] == "line\n"


def test_a_process_can_be_controlled_while_a_block_runs(workspace):
    process = workspace.start("head -1 > answer; echo side")
    block = workspace.send("run", language="bash", code="until [ -e stop ]; do sleep 0.01; done; cat answer")
    after = workspace.send("read", path="answer")
    workspace.ok("input", process=process, stdin="main\n")
    assert workspace.wait(process)["stdout"] == "side\n"
    assert not workspace.dealer.has_unread()
    assert workspace.dealer.ask(op="cancel", id=block)["stdout"] == ""
    assert workspace.dealer.result(after)["frames"] == [b"main\n"]


def test_inputs_keep_their_order(workspace):
    process = workspace.start("cat")
    pieces = [f"{number}" * (100_000 if number % 3 == 0 else 1) for number in range(10)]
    for number, piece in enumerate(pieces):
        workspace.send("input", process=process, stdin=piece, eof=number == 9)
    assert workspace.wait(process)["stdout"] == "".join(pieces)


def test_a_wait_streams_and_its_cancel_leaves_the_process(workspace):
    process = workspace.start("echo first; sleep 100")
    waiting = workspace.send("wait", process=process, stream=True)
    assert workspace.dealer.receive(type="output")["text"] == "first\n"
    reply = workspace.dealer.ask(op="cancel", id=waiting)
    assert (reply["status"], reply["stdout"], reply["process"]["state"]) == (
        "cancelled",
        "first\n",
        "running",
    )


def test_a_cancelled_wait_leaves_its_output_to_the_next(workspace):
    process = workspace.start("echo kept; touch printed; sleep 100")
    waiting = workspace.send("wait", process=process)
    workspace.output("until [ -e printed ]; do :; done")
    assert workspace.dealer.ask(op="cancel", id=waiting)["stdout"] == ""
    assert workspace.wait(process, until="output")["stdout"] == "kept\n"


def test_a_character_is_never_split_between_waits(workspace):
    process = workspace.start(r"printf 'a\xc3'; read -r; printf '\xa9'")
    assert workspace.wait(process, until="output")["stdout"] == "a"
    workspace.ok("input", process=process, eof=True)
    assert workspace.wait(process)["stdout"] == "é"


def test_unread_output_is_bounded_and_its_end_is_kept(serve):
    with WorkspaceSession(
        serve("--workspace", config={"limits": {"output_kib": 4, "files_mib": 1}})
    ) as session:
        reply = session.wait(session.start("head -c 9999996 /dev/zero | tr '\\0' x; echo end"))
        assert (reply["stdout"], reply["truncated"]) == ("x" * 4092 + "end\n", {"stdout": 10_000_000})
        deaf = session.start("sleep 100")
        statuses = [session.ask("input", process=deaf, stdin="x" * 700_000)["status"] for _ in range(2)]
        assert statuses == ["ok", "error"]


def test_exited_processes_make_room_for_new_ones_once_their_output_is_read(workspace):
    for number in range(256):
        workspace.start(f"echo {number}")
    assert "Wait for one" in workspace.ask("start", language="bash", code="true")["error"]["value"]
    assert workspace.wait(9)["stdout"] == "8\n"
    assert workspace.start("true") == 257


def last_waits(service):
    return [job for job in audit_jobs(service) if job["op"] == "wait" and "process" not in job["request"]]


@pytest.mark.parametrize("ending", ["close", "idle", "stop"])
def test_processes_end_with_the_session_and_what_they_did_is_recorded(serve, ending):
    service = serve("--workspace")
    session = WorkspaceSession(service, user="ana")
    session.start("sleep 0.3; echo never read; setsid sleep 4321")

    def is_running():
        for pid in descendants(service.process.pid):
            try:
                with open(f"/proc/{pid}/cmdline") as words:
                    if words.read() == "sleep\x004321\x00":
                        return True
            except OSError:
                continue
        return False

    wait_until(is_running)
    if ending == "stop":
        assert service.stop() == 0
    else:
        session.ok(**({"op": "close"} if ending == "close" else {"op": "extend", "idle_timeout": 0.05}))
    (job,) = wait_until(lambda: [job for job in last_waits(service) if job["result"]])
    assert (job["user"], job["session"], job["result"]["stdout"]) == ("ana", session.id, "never read\n")
    assert {"argv": ["sleep", "4321"], "count": 1} in job["result"]["programs"]
    wait_until(lambda: not is_running())
    assert_sound_chain(service)


def test_a_forbidden_call_between_blocks_ends_the_session_and_is_recorded_as_killed(
    workspace, workspace_service
):
    workspace.start("sleep 0.5; python3 -c 'import ctypes; ctypes.CDLL(None).swapoff(b\"/none\")'")
    (job,) = wait_until(
        lambda: [
            job for job in last_waits(workspace_service) if job["session"] == workspace.id and job["result"]
        ]
    )
    assert (job["result"]["status"], job["result"]["denials"][0]["name"]) == ("killed", "swapoff")
    assert "swapoff" in workspace.bash("true")["error"]["value"]


def test_closing_a_session_answers_its_waits(workspace):
    waiting = workspace.send("wait", process=workspace.start("sleep 100"))
    workspace.ok("processes")
    workspace.ok("close")
    reply = workspace.dealer.result(waiting)
    assert reply["status"] in ("cancelled", "invalid")
    assert reply["session"]["state"] == "ended"


def test_work_between_jobs_is_charged_and_stops_when_the_quota_is_spent(serve):
    quota = {"cpu_seconds": 0.3, "cpu_window": 86400}
    service = serve("--workspace", config={"tenants": {"local": {"quota": quota}}})
    session = WorkspaceSession(service)
    process = session.start("while :; do :; done")
    reply = session.wait(process, timeout=80)
    assert reply["process"]["state"] == "running"
    assert reply["usage"]["wall_ms"] < 80_000
    assert session.bash("true")["status"] == "throttled"
    assert session.dealer.status()["load"]["cpu_seconds"] > 0.3
    wait_until(lambda: sum(state_of(pid) == "T" for pid in descendants(service.process.pid)) >= 2)


def test_requests_that_were_queued_in_time_do_not_keep_a_workspace_running_past_its_quota(serve):
    quota = {"cpu_seconds": 0.5, "cpu_window": 86400}
    session = WorkspaceSession(serve("--workspace", config={"tenants": {"local": {"quota": quota}}}))
    session.send("run", code="import time\nwhile time.process_time() < 0.6: pass")
    queued = [session.send(op) for op in ("list", "restart")]
    assert [session.dealer.result(job)["status"] for job in queued] == ["throttled"] * 2


def test_unread_output_is_recorded_although_the_supervisor_is_slow(serve):
    service = serve("--workspace")
    session = WorkspaceSession(service)
    session.start("echo never read; touch printed")
    session.output("until [ -e printed ]; do :; done")
    session.ok("processes")
    (supervisor,) = (
        pid
        for pid in descendants(service.process.pid)
        if os.path.exists(f"/proc/{pid}/cwd/printed") and children(pid)
    )
    suspend(supervisor)
    session.ok("close")
    time.sleep(0.5)
    with contextlib.suppress(ProcessLookupError):
        os.kill(supervisor, signal.SIGCONT)
    (job,) = wait_until(lambda: [job for job in last_waits(service) if job["result"]], timeout=10)
    assert job["result"]["stdout"] == "never read\n"
