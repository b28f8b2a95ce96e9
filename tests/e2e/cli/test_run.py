"""`lockgate run`: on its own, and through a service."""

import json
import os
import pty
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BINARY, DEADLINE_SECONDS, descendants, free_port, is_alive, wait_until

WAITS = "import time\nprint('started', flush=True)\ntime.sleep(25)"
NO_PRINT = """
version: 1
rules:
  - {id: no-print, action: reject, message: No printing., hint: Return it., names: [builtins.print],
     tests: {match: ["print(1)"], pass: ["1"]}}
"""


def own_stderr(done):
    """Without the warnings of a host that lacks a protection."""
    return "".join(line for line in done.stderr.splitlines(True) if "the job ran without" not in line)


@pytest.fixture
def run(lockgate, service):
    return lambda *args, **options: lockgate("run", "--state", service.state, *args, **options)


@pytest.fixture
def waiting():
    """Starts `run` on a job that prints a line and then waits, and returns once the line has come."""
    started = []

    def start(state, code=WAITS):
        command = [BINARY, "run", "--state", state, "-c", code]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        started.append(process)
        assert process.stdout.readline() == "started\n"
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def recorded(lockgate, *flags):
    return [json.loads(line) for line in lockgate("audit", "export", *flags).stdout.splitlines()]


def test_on_its_own_it_runs_records_and_leaves_nothing(lockgate, scratch):
    code = "import sys\nprint(6 * 7)\nprint('aside', file=sys.stderr)"
    done = lockgate("run", "-c", code)
    assert (done.returncode, done.stdout, own_stderr(done)) == (0, "42\n", "aside\n")
    assert [(job["status"], job["code"]) for job in recorded(lockgate)] == [("ok", code)]
    assert list((scratch / "lockgate/instances").iterdir()) == []
    assert not list(scratch.rglob("*.sock"))


def test_several_at_once_share_one_sound_log(lockgate):
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda number: lockgate("run", "-c", f"print({number})"), range(6)))
    assert [(done.returncode, done.stdout) for done in runs] == [(0, f"{n}\n") for n in range(6)]
    assert [job["status"] for job in recorded(lockgate)] == ["ok"] * 6
    assert lockgate("audit", "verify").returncode == 0


def test_a_run_neither_waits_for_another_nor_takes_its_job_for_lost(lockgate, scratch, serve):
    state = scratch / "lockgate"
    command = [
        BINARY,
        "run",
        "--state",
        state,
        "-c",
        "import time\nprint('up')\ntime.sleep(80)",
        "--timeout=90",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as slow:
        assert slow.stdout.readline() == b"up\n"
        assert lockgate("run", "-c", "print(1)").stdout == "1\n"
        assert serve(state=state).run("2")["text"] == "2"
        assert [job["status"] for job in recorded(lockgate)] == ["running", "ok", "ok"]
        slow.terminate()
    assert [job["status"] for job in recorded(lockgate)] == ["cancelled", "ok", "ok"]
    assert lockgate("audit", "verify").returncode == 0


def test_a_state_folder_too_deep_for_a_socket_works(lockgate, scratch):
    assert lockgate("run", "--state", scratch / ("deep" * 40), "-c", "print(1)").stdout == "1\n"


def test_the_program_comes_from_a_file_or_stdin(run, scratch):
    (scratch / "é.py").write_text("print('file é')")
    assert run(scratch / "é.py").stdout == "file é\n"
    assert run("-", input="print('stdin')").stdout == "stdin\n"


@pytest.mark.parametrize(
    ("code", "flags", "exit_code", "words"),
    [
        ("1 / 0", [], 1, "ZeroDivisionError: division by zero\n"),
        ("while True: pass", ["--timeout", "0.2"], 124, "timeout"),
        ("x = 1\nimport os as o; o.system('id')", [], 126, "<string>:2:17: reject: "),
        ("def (", [], 126, "SyntaxError"),
        ("x = bytearray(400 << 20)", ["--memory-mib", "64"], 137, "memory"),
        ("1", ["--profile", "none"], 125, "invalid"),
    ],
)
def test_each_ending_has_its_exit_code_and_says_why_once(run, code, flags, exit_code, words):
    done = run("-c", code, *flags)
    assert (done.returncode, done.stdout) == (exit_code, "")
    assert words in done.stderr
    assert done.stderr.count("Traceback") <= 1
    assert run("-c", code, "--json", *flags).returncode == exit_code


def test_an_exit_with_a_code_is_a_silent_failure(run):
    done = run("-c", "raise SystemExit(126)")
    assert (done.returncode, own_stderr(done)) == (1, "")


@pytest.mark.parametrize(
    "args",
    [
        [],
        ["a.py", "b.py"],
        ["a.py", "-c", "1"],
        ["/no/such/file.py"],
        ["/"],
        ["-c", "1", "--timeout", "soon"],
        ["-c", "1", "--timeout", "-1"],
        ["-c", "1", "--memory-mib", "1.5"],
        ["-c", "1", "--env", "NAME"],
        ["-c", "1", "--backend", "natvie"],
        ["-c", "1", "--python", "/no/python"],
        ["-c", "1", "--rules", "/no/rules.yaml"],
        ["-c", "1", "--tenant", "nobody"],
        ["-c", "1", "--connect", "jobs.sock"],
        ["-c", "1", "--connect", "ipc://jobs.sock", "--no-gate"],
        ["-c", "1", "--jsno"],
    ],
)
def test_a_usage_error_is_one_line_and_exit_2(lockgate, args):
    done = lockgate("run", *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("lockgate: ")
    assert done.stderr.count("\n") == 1


def test_code_that_is_not_utf8_is_refused_with_its_line(run):
    done = run("-", input=b"x = 1\nprint('\xe9')")
    assert (done.returncode, done.stderr) == (125, b"lockgate: the code is not valid UTF-8, on line 2\n")


def test_json_prints_the_reply_and_nothing_else(run):
    done = run(
        "--json", "--id", "run-json", "--env", "WHO=a=b", "-c", "import os\nprint(os.environ['WHO'])\n1 + 1"
    )
    reply = json.loads(done.stdout)
    assert (reply["id"], reply["status"], reply["stdout"], reply["text"]) == ("run-json", "ok", "a=b\n", "2")
    assert done.stderr == ""


def test_a_repeated_id_prints_the_stored_output(run):
    first, second = (
        run("--id", "run-twice", "-c", "import os\nprint(os.urandom(8).hex())") for _ in range(2)
    )
    assert first.stdout == second.stdout != ""


def test_piped_input_reaches_a_program_that_reads_it(run, scratch):
    assert run("-c", "print(input()[::-1])", input="abc\n").stdout == "cba\n"
    (scratch / "in.txt").write_text("from a file\n")
    assert run("-", "--stdin", scratch / "in.txt", input="print(input())").stdout == "from a file\n"


def test_an_open_pipe_does_not_hold_up_a_program_that_reads_nothing(run):
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "w"):
        assert run("-c", "print(1)", stdin=stdin).stdout == "1\n"


def test_output_is_whole_or_said_to_be_cut(run):
    assert run("-c", "for i in range(100_000): print(i, 'é')").stdout == "".join(
        f"{i} é\n" for i in range(100_000)
    )
    done = run("-c", "print('x' * 5_000_000)")
    assert (done.returncode, len(done.stdout)) == (0, 4096 * 1024)
    assert "5000001 bytes" in done.stderr


def test_files_go_in_and_come_out_but_replace_nothing(run, scratch):
    (scratch / "in.bin").write_bytes(bytes(range(256)))
    code = "import os\nos.mkdir('sub')\nopen('sub/out.bin', 'wb').write(open('in.bin', 'rb').read()[::-1])"
    args = ["-c", code, "--file", scratch / "in.bin", "--output", scratch / "out"]
    assert run(*args).returncode == 0
    assert (scratch / "out/sub/out.bin").read_bytes() == bytes(range(256))[::-1]
    (scratch / "out/sub/out.bin").write_text("mine")
    assert run(*args).returncode == 125
    assert (scratch / "out/sub/out.bin").read_text() == "mine"


def test_a_link_in_the_output_folder_is_not_followed(run, scratch):
    (scratch / "elsewhere").mkdir()
    (scratch / "sub").symlink_to("elsewhere")
    assert (
        run("-c", "import os\nos.mkdir('sub')\nopen('sub/x', 'w').write('x')", "--output", scratch).returncode
        == 125
    )
    assert list((scratch / "elsewhere").iterdir()) == []


def test_a_terminal_gets_colours_but_no_other_escape(service):
    main, terminal = pty.openpty()
    code = r"print('\x1b[31mred\x1b]0;title\x07\x1b[2J')"
    with open(main, "rb", buffering=0) as screen, open(terminal, "wb") as stdout:
        subprocess.run([BINARY, "run", "--state", service.state, "-c", code], stdout=stdout, check=True)
        assert screen.read(4096).startswith(b"\x1b[31mred\\x1b]0;title\\x07\\x1b[2J")


def test_output_that_cannot_be_written_is_a_failure(service):
    with open("/dev/full", "w") as full:
        command = [BINARY, "run", "--state", service.state, "-c", "print(1)"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 125
    assert "No space left" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_job(lockgate, scratch, waiting, number):
    process = waiting(scratch / "lockgate")
    process.send_signal(number)
    assert process.wait(DEADLINE_SECONDS) == 130
    assert [job["status"] for job in recorded(lockgate)] == ["cancelled"]


def test_a_reader_that_leaves_cancels_the_job(service, waiting):
    process = waiting(
        service.state, "import time\nwhile True: print('started', flush=True); time.sleep(0.01)"
    )
    process.stdout.close()
    assert process.wait(DEADLINE_SECONDS) == 130


def test_a_killed_run_takes_its_pipeline_with_it(scratch, waiting):
    process = waiting(scratch / "lockgate")
    pipeline = descendants(process.pid)
    assert len(pipeline) > 5
    process.kill()
    wait_until(lambda: not any(map(is_alive, pipeline)))
    assert list((scratch / "lockgate/instances").iterdir()) == []


def test_a_pipeline_that_dies_is_a_failure_and_no_hang(scratch, waiting):
    process = waiting(scratch / "lockgate")
    os.kill(descendants(process.pid)[0], signal.SIGKILL)
    assert process.wait(DEADLINE_SECONDS) == 125
    # The broker may get a last answer out before it is killed too.
    said = process.stderr.read()
    assert "ended unexpectedly" in said or "stopped before it could answer" in said


def test_a_broker_restart_loses_and_repeats_nothing(serve, waiting):
    service = serve()
    process = waiting(
        service.state, "import time\nprint('started', flush=True)\ntime.sleep(1)\nprint('ended')"
    )
    os.kill(service.role_pid("broker"), signal.SIGKILL)
    assert process.stdout.read() == "ended\n"
    assert process.wait() == 0


def test_a_service_is_used_only_if_it_would_treat_the_job_the_same(lockgate, serve, scratch):
    rules = scratch / "rules.yaml"
    rules.write_text(NO_PRINT)
    service = serve("--rules", rules)

    def run(*flags):
        return lockgate("run", "--state", service.state, "-c", "print(1)", *flags)

    for flags, words in [
        ([], "other rules"),
        (["--rules", rules, "--no-gate"], "gate on"),
        (["--rules", rules, "--backend", "bubblewrap"], "back end"),
    ]:
        done = run(*flags)
        assert (done.returncode, done.stdout) == (2, "")
        assert words in done.stderr
    copy = scratch / "copy.yaml"
    copy.write_text(NO_PRINT)
    assert run("--rules", copy).returncode == run("--connect", service.endpoint).returncode == 126
    assert service.status()["stats"]["tenants"]["local"]["results"]["rejected"] == 2


def test_a_service_without_its_gate_is_never_used_by_accident(lockgate, ungated):
    args = ["run", "--state", ungated.state, "-c", "print(eval('1'))"]
    assert lockgate(*args).returncode == 2
    assert lockgate(*args, "--no-gate").stdout == "1\n"


def test_a_killed_service_is_not_waited_for(lockgate, serve):
    service = serve()
    service.process.kill()
    service.process.wait()
    assert lockgate("run", "--state", service.state, "-c", "print(1)").stdout == "1\n"


def test_an_endpoint_without_a_service_fails(lockgate, scratch):
    done = lockgate("run", "--connect", f"ipc://{scratch}/none.sock", "-c", "1")
    assert done.returncode == 125
    assert "no service answers" in done.stderr


def test_keys_open_a_tcp_endpoint(lockgate, serve, scratch):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    known = lockgate("keygen", scratch / "known").stdout.strip()
    lockgate("keygen", scratch / "unknown")
    service = serve(config={"tenants": {"team": {"jobs": endpoint, "client_keys": [known]}}})
    server_key = service.status()["service"]["server_public_key"]

    def run(*flags):
        return lockgate("run", "-c", "print(1)", *flags)

    assert (
        run("--connect", endpoint, "--key", scratch / "known", f"--server-key={server_key}").stdout == "1\n"
    )
    assert run("--state", service.state, "--key", scratch / "known").stdout == "1\n"
    refused = run("--connect", endpoint, "--key", scratch / "unknown", f"--server-key={server_key}")
    assert refused.returncode == 125
    assert "refused the key" in refused.stderr
    assert run("--state", service.state).returncode == 2
