"""`check` and `rules` leave all parsing to a confined child, and still behave as one process."""

import contextlib
import errno
import json
import os
import pty
import select
import signal
import subprocess
from pathlib import Path

import pytest
from checking import write_texts
from confined_commands import (
    AUDIT_UID,
    KILLED,
    SLOW_CODE,
    arguments_of,
    assert_confined,
    files_of,
    filtered_process,
    finish,
    started,
    status_of,
    writer_of,
)
from harness import DEADLINE_SECONDS, SANITIZED, is_alive, wait_until
from host import without_syscall

READERS = [("check",), ("check", "--format", "json"), ("check", "--format", "sarif"), ("rules", "explain")]


@pytest.fixture
def fifo(scratch):
    os.mkfifo(scratch / "held.py")
    return scratch / "held.py"


@pytest.mark.parametrize("words", READERS, ids=" ".join)
def test_the_process_that_parses_a_file_is_confined(words, fifo):
    with started(*words, fifo) as command:
        with writer_of(fifo) as writer:
            assert_confined(filtered_process(command))
            writer.write("eval('1')")
        _, stdout, stderr = finish(command)
    assert "dynamic-code" in stdout
    assert stderr == ""


@pytest.mark.parametrize("words", READERS, ids=" ".join)
def test_its_death_is_an_error_and_never_an_allow(words, fifo):
    with started(*words, fifo) as command:
        with writer_of(fifo) as writer:
            os.kill(filtered_process(command), signal.SIGKILL)
            writer.write("1")
        assert finish(command) == (2, "", f"lockgate: {fifo}: {KILLED}\n")


@pytest.mark.parametrize(
    "words", [("check", "-"), ("rules", "explain", "-"), ("rules", "test")], ids=" ".join
)
def test_nothing_is_parsed_where_confinement_fails(lockgate, words):
    done = lockgate(*words, input="1", wrapper=without_syscall("capset", errno.EPERM))
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("lockgate: confine this process: drop capabilities")


@pytest.mark.parametrize(
    "words", [("rules", "test"), ("check", "-", "--rules"), ("serve", "--rules")], ids=" ".join
)
def test_the_tests_of_rules_run_confined(words, scratch):
    (scratch / "rules").mkdir()
    for number in range(10):
        rule = {"id": f"rule-{number}", "imports": ["csv"], "tests": {"pass": [SLOW_CODE]}}
        (scratch / "rules" / f"{number}.yaml").write_text(json.dumps({"rules": [rule]}))
    state = ("--state", scratch / "state") if "serve" in words else ()
    with started(*words, scratch / "rules", *state) as command:
        # Not one of the roles, which `serve` starts meanwhile.
        child = filtered_process(command, having=lambda pid: words[0] in arguments_of(pid))
        assert_confined(child)
        os.kill(child, signal.SIGKILL)
        code, stdout, stderr = finish(command)
    assert (code, stdout) == (2, "")
    assert f"run the rules' tests: {KILLED}" in stderr


def test_queries_are_compiled_confined(scratch):
    rules = [{"id": f"rule-{number}", "query": "(call (_ (_) (_))) @match"} for number in range(2000)]
    (scratch / "rules.yaml").write_text(json.dumps({"rules": rules}))
    with started("rules", "test", scratch / "rules.yaml") as command:
        child = filtered_process(command)
        assert_confined(child)
        os.kill(child, signal.SIGKILL)
        assert finish(command) == (2, "", f"lockgate: compile the rules' queries: {KILLED}\n")


def test_a_bad_query_is_named_before_a_later_mistake(lockgate, scratch):
    (scratch / "rules.yaml").write_text('rules:\n- {id: a, query: "(nope) @match"}\n- {id: b, bad: 1}\n')
    assert "rules.yaml:2:18: " in lockgate("rules", "test", scratch / "rules.yaml").stderr


def test_diff_gates_past_jobs_in_a_process_without_the_log(serve, scratch):
    service = serve()
    for _ in range(100):
        assert service.run("eval('1'); import csv")["status"] == "rejected"
    (scratch / "rules.yaml").write_text("rules: [{id: a, imports: [json]}]")
    # A full pipe holds the command at its first write, with most of the jobs still to come.
    near, far = os.pipe2(os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(far, b"\n" * 4096)
    os.set_blocking(near, True)
    os.set_blocking(far, True)
    flags = ["--json", "--rules", scratch / "rules.yaml", "--state", service.state]
    with started("rules", "diff", *flags, stdout=far) as command, open(near) as output:
        os.close(far)
        wait_until(lambda: any(name.endswith("audit.db") for name in files_of(command.pid).values()))
        child = filtered_process(command)
        assert_confined(child, AUDIT_UID)  # as its parent, which could not end it otherwise
        assert str(service.state) not in Path(f"/proc/{child}/maps").read_text()
        os.kill(child, signal.SIGKILL)
        assert len(output.read().split("}\n")) < 100
        code, _, stderr = finish(command)
    assert code == 2
    assert stderr.startswith("lockgate: job number ") and KILLED in stderr


def test_files_that_only_the_caller_can_read_are_checked(lockgate, scratch):
    private = scratch / "private"
    private.mkdir(mode=0o700)
    for name, text in {"a.py": "import csv", "rules.yaml": "rules: [{id: a, imports: [csv]}]"}.items():
        (private / name).touch(mode=0o600)
        (private / name).write_text(text)
    done = lockgate("check", "--rules", private / "rules.yaml", private)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "0 allowed, 1 rejected")


def test_findings_and_errors_keep_their_order(scratch):
    write_texts(scratch, ["eval"] * 300)
    broken = scratch / "000150.py"
    broken.unlink()
    broken.symlink_to("nowhere")
    with started("check", "--format", "json", scratch, stderr=subprocess.STDOUT) as command:
        code, output, _ = finish(command)
    lines = output.splitlines()
    assert code == 2
    assert [f"/{number:06}.py" in line for number, line in enumerate(lines)] == [True] * 300
    assert lines[150] == f"lockgate: {broken}: No such file or directory"


@pytest.mark.skipif(SANITIZED, reason="freed memory waits in quarantine")
def test_a_large_folder_is_not_read_ahead(scratch, fifo):
    (scratch / "large").mkdir()
    write_texts(scratch / "large", ["#" * 2**20] * 100)
    with started("check", scratch / "large", fifo) as command:
        with writer_of(fifo):
            peaks_kib = [int(status_of(pid)["VmHWM"][0]) for pid in (command.pid, filtered_process(command))]
        assert finish(command) == (0, "101 allowed, 0 rejected\n", "")
    assert max(peaks_kib) < 40 * 1024


def test_a_terminal_sees_findings_while_stdin_is_still_open(scratch):
    (scratch / "a.py").write_text("eval")
    near, far = pty.openpty()
    with started("check", scratch / "a.py", "-", stdout=far) as command:
        assert select.select([near], [], [], DEADLINE_SECONDS)[0]
        assert b"a.py:1:1: reject" in os.read(near, 4096)
        assert finish(command, "1")[0] == 1
    os.close(near)
    os.close(far)


def test_an_interrupt_ends_both_processes_quietly(fifo):
    with started("check", fifo, start_new_session=True) as command, writer_of(fifo):
        child = filtered_process(command)
        os.killpg(command.pid, signal.SIGINT)
        assert finish(command) == (-signal.SIGINT, "", "")
        wait_until(lambda: not is_alive(child))


def test_a_hangup_that_the_caller_ignores_spares_the_child(fifo):
    def ignore_hangups():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with started("check", fifo, start_new_session=True, preexec_fn=ignore_hangups) as command:
        with writer_of(fifo):
            filtered_process(command)
            os.killpg(command.pid, signal.SIGHUP)
        assert finish(command) == (0, "1 allowed, 0 rejected\n", "")


def test_a_closed_pipe_ends_the_command_quietly():
    near, far = os.pipe()
    os.close(near)
    with started("check", "-", stdout=far) as command:
        os.close(far)
        code, _, stderr = finish(command, "eval")
    # The child dies with its parent, and LeakSanitizer says so if it has just begun to look at the child.
    lines = [line for line in stderr.splitlines() if "==Unable to get registers from thread" not in line]
    assert (code, lines) == (-signal.SIGPIPE, [])


@pytest.mark.parametrize("format", ["text", "json", "sarif"])
def test_a_full_disk_is_an_error(format):
    with open("/dev/full", "w") as full, started("check", "--format", format, "-", stdout=full) as command:
        code, _, stderr = finish(command, "eval\n" * 50)
    assert (code, stderr) == (2, "lockgate: cannot write to standard output: No space left on device\n")


@pytest.mark.parametrize(("fd", "message"), [(0, "stdin: read"), (1, "cannot write to standard output")])
def test_a_closed_standard_stream_is_an_error(lockgate, fd, message):
    done = lockgate("check", "-", preexec_fn=lambda: os.close(fd))
    assert (done.returncode, done.stderr) == (2, f"lockgate: {message}: Bad file descriptor\n")
