"""`lockgate run` with shell, and `lockgate session`."""

import json
import os
import pty
import random
import signal
import subprocess

import pytest
from client_support import examples
from harness import BINARY, DEADLINE_SECONDS, run_lockgate

MIB = 1 << 20


@pytest.fixture
def run(workspace_service):
    flags = ("run", "--state", workspace_service.state, "--workspace")
    return lambda *args, **options: run_lockgate(*flags, *args, **options)


@pytest.fixture
def bash(run):
    return lambda code, *args, **options: run("--language", "bash", "-c", code, *args, **options)


class Session:
    def __init__(self, service):
        self.flags = ("--state", service.state)
        self.id = run_lockgate("session", "open", "--workspace", *self.flags).stdout.strip()

    def __call__(self, op, *args, **options):
        return run_lockgate("session", op, self.id, *args, *self.flags, **options)

    def output(self, *args, **options):
        done = self(*args, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def bash(self, code):
        return self.output("run", "--language", "bash", code)

    def command(self, op, *args):
        return [BINARY, "session", op, self.id, *args, *self.flags]


@pytest.fixture
def session(workspace_service):
    opened = Session(workspace_service)
    yield opened
    opened("close")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_name_that_ends_in_sh_is_shell_as_people_save_it(run, scratch, encoding):
    (scratch / "é.sh").write_text("# coding: latin-1\r\necho é $PWD\r\n", encoding)
    assert run(scratch / "é.sh", "--cwd", "/tmp").stdout == "é /tmp\n"


def test_the_language_overrides_the_name_and_a_wrong_one_is_a_usage_error(run, scratch):
    (scratch / "python.sh").write_text("print(1)")
    assert run(scratch / "python.sh", "--language", "python").stdout == "1\n"
    done = run("-c", "ls", "--language", "bsah")
    assert done.returncode == 2 and "bash" in done.stderr


def test_a_command_ends_as_a_python_program_does(bash):
    failed = bash("echo out; exit 126")
    assert (failed.returncode, failed.stdout) == (1, "out\n")
    assert all("the job ran without" in line for line in failed.stderr.splitlines())
    assert json.loads(bash("exit 126", "--json").stdout)["exit_code"] == 126
    assert bash("sleep 100", "--timeout", "0.1").returncode == 124
    assert bash("if true; then").returncode == 126


def test_programs_are_listed_after_a_failure_as_text(bash):
    code = r"env true $'\e[2J\nlockgate: x'; for n in 1 1 {2..20}; do /bin/true $n; done"
    assert "started" not in bash(code).stderr
    said = bash(code + "; false").stderr
    assert "lockgate: started true '\\x1b[2J\\x0alockgate: x'\n" in said.replace("\\n", "\\x0a")
    assert "lockgate: started /bin/true 1 (2 times)\n" in said
    assert said.count("lockgate: started") == 10 and "more programs" in said


def test_piped_input_reaches_a_reader_and_an_open_pipe_holds_nothing_up(bash):
    assert bash("read -r a; echo $a; wc -c", input="one\ntwo\n").stdout == "one\n4\n"
    assert bash("rev_=rev; $rev_", "--stdin", "-", input="abc\n").stdout == "cba\n"
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "w"):
        piped = bash("echo 1 | cat", stdin=stdin)
        silent = bash("cat; echo 2", stdin=stdin)
    assert (piped.stdout, silent.stdout) == ("1\n", "2\n")
    assert "no input came" in silent.stderr and "no input came" not in piped.stderr


def test_input_that_a_command_does_not_get_is_mentioned(bash, session, scratch):
    (scratch / "input").write_text("unused")
    with open(scratch / "input") as stdin:
        assert "--stdin -" in bash("true", stdin=stdin).stderr
        assert "--stdin -" in session("run", "--language", "bash", "true", stdin=stdin).stderr
        assert "--stdin -" not in bash("true", "--stdin", "/dev/null", stdin=stdin).stderr
        assert "--stdin -" not in bash("cat", stdin=stdin).stderr


def test_shell_outside_a_workspace_says_how_to_get_one(lockgate, service):
    done = lockgate("run", "--state", service.state, "--language", "bash", "-c", "echo 1")
    assert (done.returncode, done.stdout) == (125, "")
    assert "--workspace" in done.stderr


def test_a_job_never_runs_in_the_other_kind_of_profile(lockgate, service, workspace_service, scratch):
    (scratch / "two.yaml").write_text("version: 1\nprofiles: {default: {}, plain: {}}")
    for flags, words in [
        (["--state", service.state, "--workspace"], "would not run this in a workspace"),
        (
            ["--state", service.state, "--workspace", "--rules", "default"],
            "would not run this in a workspace",
        ),
        (["--state", workspace_service.state], "would run this in a workspace"),
        (["--connect", service.endpoint, "--workspace"], "the service decides"),
        (["--config", scratch / "two.yaml", "--workspace", "--profile", "plain"], "is not a workspace"),
    ]:
        for command in (["run", "-c", "print(1)"], ["session", "open"]):
            done = lockgate(*command, *flags)
            assert (done.returncode, done.stdout) == (2, "")
            assert words in done.stderr


def test_the_profile_that_is_compared_is_the_one_that_the_job_gets(lockgate, serve):
    tenants = {"local": {"profiles": ["first", "default"]}}
    service = serve(config={"profiles": {"first": {}, "default": {}}, "tenants": tenants})
    done = lockgate(
        "run", "--state", service.state, "--config", service.config_path, "--workspace", "-c", "1"
    )
    assert done.returncode == 2 and "would not run this in a workspace" in done.stderr


def test_the_documented_session(workspace_service, scratch):
    (script,) = examples("docs/terminal.md", language="bash")
    (scratch / "lockgate").symlink_to(workspace_service.state)
    env = {**os.environ, "PATH": f"{BINARY.parent}:{os.environ['PATH']}", "XDG_STATE_HOME": str(scratch)}
    printed = subprocess.check_output(
        ["bash", "-ec", script + 'lockgate session close "$id"'],
        stdin=subprocess.DEVNULL,
        cwd=scratch,
        env=env,
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert printed.splitlines() == ["hello, world", "listening", "file  0644         17  greet.sh"]


def test_a_session_needs_a_service_that_outlasts_the_command(lockgate):
    done = lockgate("session", "open", "--workspace")
    assert (done.returncode, done.stdout) == (125, "") and "lockgate serve" in done.stderr


def test_a_session_keeps_variables_until_a_restart_and_ends_at_close(session):
    session.output("run", "-", input="x = 42")
    assert session.output("run", "print(x, input())", input="in\n") == "42 in\n"
    assert "restarted" in session("restart").stderr
    assert "NameError" in session("run", "x").stderr
    session.output("extend", "--idle-timeout", "30.5")
    session.output("close")
    assert session("run", "1").returncode == 125


def test_a_wait_exits_as_its_process_stands(session):
    process = session.output("start", "cat; exit $CODE", "--env", "CODE=3").strip()
    session.output("input", process, "--stdin", "-", input="hello\n")
    running = session("wait", process, "--until", "output")
    assert (running.returncode, running.stdout) == (124, "hello\n")
    assert session.output("processes") == f"{process}  running  cat; exit $CODE\n"
    session.output("input", process, "--eof")
    failed = session("wait", process)
    assert failed.returncode == 1 and "exited with code 3" in failed.stderr
    assert session("wait", session.output("start", "true").strip()).returncode == 0
    missing = session("signal", "99", "SIGTERM")
    assert missing.returncode == 1 and "no process 99" in missing.stderr


def test_ctrl_c_ends_a_wait_and_not_its_process(session):
    process = session.output("start", "echo up; sleep 200").strip()
    with subprocess.Popen(
        session.command("wait", process, "--timeout", "200"), stdout=subprocess.PIPE
    ) as wait:
        assert wait.stdout.readline() == b"up\n"
        wait.send_signal(signal.SIGINT)
        assert wait.wait(DEADLINE_SECONDS) == 130
    assert session("wait", process, "--timeout", "0").returncode == 124


def test_files_go_in_and_out_byte_for_byte(session):
    session.output("write", "a", input=bytes(range(256)))
    session.output("mkdir", "d")
    session.output("rename", "a", "d/b")
    session.output("chmod", "d/b", "750")
    session.output("symlink", "d/c", "b")
    assert session.output("read", "d/b", input=b"") == bytes(range(256))
    assert session.output("list", "d") == "file  0750        256  d/b\nlink  0777          1  d/c -> b\n"
    assert json.loads(session.output("stat", "d/b", "--json"))["entries"][0]["mode"] == 0o750
    session.output("remove", "d")
    missing = session("read", "d/b")
    assert (missing.returncode, missing.stdout) == (1, "") and "FileNotFoundError" in missing.stderr


def test_a_listing_takes_every_page_and_an_archive_every_piece(session):
    content = random.Random(1).randbytes(2 * MIB)
    session.output("write", "from/data", input=content)
    session.bash("head -c 17000000 /dev/zero > from/zeros; mkdir many; cd many; touch {1..10010}")
    assert len(session.output("list", "many").splitlines()) == 10010
    assert len(session.output("list", "many", "--limit", "7").splitlines()) == 7
    archive = session.output("export", "from", input=b"")
    session.output("import", "to", input=archive.ljust(19 * MIB, b"\0"))
    assert session.bash("diff -r from to && echo same") == "same\n"
    assert session("import", "cut", input=archive[: MIB + 5]).returncode == 1


def test_a_terminal_gets_no_escape_from_a_file_or_a_name(session):
    session.output("write", "a", input="\x1b]0;title\x07")
    session.output("symlink", "b", "\x1b[2J")
    session.output("start", "true \x1b[2J")
    for args in (["read", "a"], ["list"], ["processes"]):
        main, terminal = pty.openpty()
        with open(main, "rb", buffering=0) as screen, open(terminal, "wb") as stdout:
            subprocess.run(session.command(*args), stdout=stdout, check=True)
            shown = screen.read(4096)
        assert b"\x1b" not in shown and b"\\x1b" in shown


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["opne"], 'did you mean "open"'),
        (["rename", "s", "a"], "give SESSION PATH NEW_PATH"),
        (["close", "s", "more"], "give SESSION"),
        (["chmod", "s", "a", "789"], '"789" is not a number'),
        (["wait", "s", "1", "--timeout", "nan"], '"nan" is not a number'),
        (["wait", "s", "1", "--until", "later"], '--until must be one of "exit"'),
        (["input", "s", "1"], "--stdin FILE"),
        (["run", "s", "-", "--stdin", "-"], "cannot be both"),
        (["read", "s", "a", "--json"], "unknown option"),
    ],
)
def test_a_session_usage_error_is_one_line_and_exit_2(lockgate, args, words):
    done = lockgate("session", *args)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr
