"""Shell blocks, over the wire."""

import hashlib
import subprocess

import pytest
from harness import Service, wait_until
from wire import Dealer, audit_jobs
from workspace_session import WorkspaceSession


def bash(service, code, *frames, **fields):
    return service.request({"language": "bash", "code": code, **fields}, *frames)


def test_a_block_without_a_session_gets_its_uploads_and_returns_its_files(workspace_service):
    reply = bash(
        workspace_service,
        "sort in > ../out; pwd; echo $HOME",
        b"b\na\n",
        cwd="src",
        files=[{"name": "src/in", "size": 4}],
    )
    assert (reply["status"], reply["exit_code"], reply["stdout"]) == ("ok", 0, "/home/user/src\n/home/user\n")
    assert (reply["files"], reply["frames"]) == ([{"name": "out", "size": 4}], [b"a\nb\n"])
    assert reply["programs"] == [{"argv": ["sort", "in"], "count": 1}]


def test_in_a_session_a_block_returns_only_the_files_that_it_is_asked_for(workspace):
    assert workspace.bash("touch a")["files"] == []
    assert workspace.bash("touch b", collect=True)["files"] == [{"name": "b", "size": 0}]
    assert workspace.bash("true", collect=["a*"])["files"] == [{"name": "a", "size": 0}]


@pytest.mark.parametrize(
    "code",
    [
        "echo out; echo err >&2; exit 3",
        "echo one\n\nno-such-program\necho $LINENO $0 $# $?",
        "set -e; false; echo unreached",
        "kill -9 $$",
        "trap 'echo bye' EXIT; echo hi > /dev/stdout",
        "yes | head -1; echo ${PIPESTATUS[@]}",
        "cat <<'END'\n\\ é \x01 \x7f\t$HOME\nEND",
        "echo a\\\n",
        "# only a comment",
        "ls /proc/self/fd; compgen -v lockgate; trap -p",
        "shopt -s extglob\necho @(x|y)z",
    ],
)
@pytest.mark.parametrize("env", [{}, {"FRESH": "shell"}])
def test_a_block_behaves_as_under_bash_c(workspace, scratch, code, env):
    environment = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    with subprocess.Popen(
        ["bash", "-c", code],
        env=environment,
        cwd=scratch,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as host:
        printed = host.communicate()
    exit_code = host.returncode if host.returncode >= 0 else 128 - host.returncode
    reply = workspace.bash(code, env=env)
    assert (reply["stdout"], reply["stderr"], reply["exit_code"]) == (*printed, exit_code)
    assert reply["status"] == ("error" if exit_code else "ok")


def test_a_large_block_and_a_large_input_arrive_whole(workspace):
    text = "".join(f"line {number} é\n" for number in range(40_000))
    digest = hashlib.sha256(text.encode()).hexdigest()
    assert workspace.output(f"sha256sum <<'END'\n{text}END").split()[0] == digest
    assert workspace.output("sha256sum", stdin=text).split()[0] == digest
    assert workspace.output("head -1", stdin=text) == "line 0 é\n"
    assert workspace.output("cat; echo end") == "end\n"


def test_the_environment_is_the_sessions_and_the_blocks(workspace_service):
    with WorkspaceSession(workspace_service, env={"A": "session", "B": "session"}) as session:
        assert (
            session.output("echo $A $B; export A=changed; cd /tmp", env={"B": "block"}) == "session block\n"
        )
        assert session.output("echo $A $B $PWD") == "session session /home/user\n"
        assert session.python("import os; os.environ['A']")["text"] == "'session'"


@pytest.mark.parametrize("name", ["BASH_ENV", "BASH_FUNC_ls%%", "SHELLOPTS", "PS4"])
def test_the_environment_cannot_bring_code_past_the_gate(workspace, workspace_service, name):
    for reply in (
        workspace.bash("true", env={name: "x"}),
        workspace_service.request({"op": "open", "env": {name: "x"}}),
    ):
        assert reply["status"] == "invalid"
        assert name in reply["error"]["value"]


def test_cwd_is_any_folder_and_lasts_for_one_block(workspace):
    workspace.output('mkdir "it\'s \\$(here)"; touch file')
    assert workspace.output("pwd", cwd="it's $(here)") == "/home/user/it's $(here)\n"
    assert workspace.output("pwd", cwd="/tmp") == "/tmp\n"
    assert {workspace.output("pwd", cwd=cwd) for cwd in ("~", "~/", "/workspace", ".")} == {"/home/user\n"}
    assert workspace.python("import os; os.getcwd()", cwd="/usr")["text"] == "'/usr'"
    assert workspace.python("os.getcwd()")["text"] == "'/home/user'"
    for run in (workspace.bash, workspace.python):
        assert run("x=1", cwd="missing")["error"]["name"] == "FileNotFoundError"
        assert run("x=1", cwd="file")["error"]["name"] == "NotADirectoryError"


def test_output_streams_and_a_cancel_keeps_the_session(workspace):
    job = workspace.send("run", language="bash", code="echo first; sleep 100", stream=True)
    assert workspace.dealer.receive(type="output")["text"] == "first\n"
    reply = workspace.dealer.ask(op="cancel", id=job)
    assert (reply["status"], reply["stdout"], reply["session"]["state"]) == ("cancelled", "first\n", "kept")
    assert workspace.count("sleep") == 0


def test_a_timeout_ends_the_commands_whole_tree_and_no_other(workspace):
    workspace.output("cp /usr/bin/sleep earlier; cp earlier started; setsid ./earlier 100 &> /dev/null &")
    workspace.start("setsid ./started 100 & wait")
    workspace.python("kept = 1")
    escapes = "sleep 100 & (setsid sleep 100 &); (env -i setsid sleep 100 &); nohup sh -c 'sleep 100; :' &"
    reply = workspace.bash(f"trap '' TERM INT; {escapes}\necho ready; sleep 100", timeout=1.5)
    assert (reply["status"], reply["stdout"], reply["session"]["state"]) == ("timeout", "ready\n", "kept")
    assert [workspace.count(name) for name in ("sleep", "earlier", "started")] == [0, 1, 1]
    assert workspace.python("kept")["text"] == "1"


def test_what_a_block_leaves_in_the_background_runs_on_and_prints_into_no_other(workspace):
    workspace.output("(until [ -e go ]; do sleep 0.01; done; seq 100000; touch gone) &")
    assert workspace.output("touch go; until [ -e gone ]; do sleep 0.01; done; echo mine") == "mine\n"


def test_killing_every_process_in_sight_keeps_the_session(workspace):
    workspace.python("open('kept', 'w').close()")
    workspace.bash("pkill -9 python; pkill -9 -f lockgate/; kill -9 -1; kill -9 $PPID; pkill -9 bash")
    assert workspace.output("ls") == "kept\n"


@pytest.fixture(scope="module")
def tight():
    limits = {"memory_mib": 128, "disk_mib": 8, "processes": 16, "output_kib": 16, "cpu_seconds": 1}
    with Service("--workspace", "--no-gate", config={"limits": limits}) as service:
        yield service


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ("memory", "head -c 1G /dev/zero | tail"),
        ("disk", "head -c 16M /dev/zero > big"),
        ("processes", "sh -c 'for i in $(seq 40); do sleep 1 & done'"),
        ("output", "yes"),
        ("cpu", "while :; do :; done"),
    ],
)
def test_a_limit_is_named_and_keeps_the_session(tight, limit, code):
    with WorkspaceSession(tight) as session:
        session.write("kept", "yes")
        reply = session.bash(code)
        assert (reply["status"], reply["limit"], reply["session"]["state"]) == ("limit", limit, "kept")
        assert wait_until(lambda: session.bash("read -r word < kept; echo $word")["stdout"]) == "yes\n"


def test_any_file_can_be_uploaded(workspace):
    for name in ("broken.py", "module.so", "cached.pyc"):
        workspace.write(name, "def (:")
    files = [{"name": "worse.py", "size": 6}]
    assert workspace.ok("run", b"def (:", code="1", files=files)["text"] == "1"


def test_the_log_has_the_text_the_language_and_the_programs(workspace, workspace_service):
    workspace.output("for i in 1 2; do /bin/echo recorded; done", id="logged", cwd="/tmp")
    (job,) = (job for job in audit_jobs(workspace_service) if job["id"] == "logged")
    assert job["code"].startswith("for i in")
    assert (job["request"]["language"], job["request"]["cwd"]) == ("bash", "/tmp")
    assert job["result"]["programs"] == [{"argv": ["/bin/echo", "recorded"], "count": 2}]


@pytest.mark.parametrize(
    "fields",
    [
        {"language": "bash", "code": "ls"},
        {"code": "1", "cwd": "src"},
        {"op": "start", "language": "bash", "code": "ls"},
        {"op": "processes"},
        {"op": "rename", "path": "a.txt", "to": "a.py"},
        {"op": "symlink", "path": "a.py", "target": "a.txt"},
        {"op": "read", "path": "/tmp/a"},
    ],
)
def test_outside_a_workspace_the_refusal_says_how_to_get_one(service, fields):
    with WorkspaceSession(service) as session:
        reply = session.dealer.ask(session=session.id, **fields)
    assert reply["status"] == "invalid"
    assert "--workspace" in reply["error"]["value"]


def test_a_reload_that_changes_a_profiles_kind_ends_its_sessions(serve):
    service = serve(config={"profiles": {"default": {}}})
    dealer = Dealer(service)
    session = dealer.open()
    assert service.reload({"profiles": {"default": {"workspace": True}}})
    reply = dealer.ask(session=session, language="bash", code="echo 1")
    assert (reply["status"], reply["session"]["state"]) == ("invalid", "ended")
    assert bash(service, "echo 1")["stdout"] == "1\n"
    assert dealer.status()["profiles"]["default"]["workspace"]


@pytest.mark.parametrize("op", ["run", "start"])
def test_text_with_a_nul_does_not_run_as_other_text(serve, op):
    with WorkspaceSession(serve("--workspace", "--no-gate")) as session:
        reply = session.ask(op, language="bash", code="tou\0ch ran")
        assert (reply["status"], session.ok("list")["entries"]) == ("error", [])
        assert "NUL" in reply["error"]["value"]
