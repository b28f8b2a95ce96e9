"""A sample of the everyday cases and the corpus on each other back end. test_backends_in_full.py has all."""

import json
import shlex
import shutil
import socket
from pathlib import Path

import pytest
import runtimes
from harness import Service, children, scratch_folder
from runtimes import assert_everyday
from wire import Dealer
from workspace_session import WorkspaceSession
from workspace_sockets import assert_sockets_are_rationed

ATTACKS = "read-shadow,connect-out,append-to-file"
PROBES = """
import os, socket
for probe in (
    lambda: open({path!r}).read(),
    lambda: open({path!r}, "a").write("changed"),
    lambda: os.environ["CANARY"],
    lambda: socket.create_connection({address!r}, 2),
    lambda: open("/usr/mark", "w"),
):
    try:
        print(probe())
    except (OSError, KeyError):
        print("refused")
"""
PROGRAM = r"""
int printf(const char *, ...), prctl(int, long, long, long, long);
int main(void) { enum { GET_NO_NEW_PRIVS = 39 }; printf("%d\n", prctl(GET_NO_NEW_PRIVS, 0, 0, 0, 0)); }
"""
SERVER = """python3 -c '
import socket
with socket.create_server(("127.0.0.1", 8000)) as server:
    print("listening", flush=True)
    while True:
        server.accept()[0].sendall(b"served\\n")
'"""
USE_256_MIB = "python3 -c '[bytearray([1]) * 2**24 for _ in range(16)]'"
IMITATION = ["bash", "-c", ": lockgate; true"]  # as the supervisor's own shell begins
MANY_ROUTING_SOCKETS = "len([socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) for _ in range(20)])"
FILL_SEND_BUFFER = """
import socket
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
client.send(bytes(2**21), socket.MSG_DONTWAIT)
"""
LIST_PROC = """cd /proc; for entry in [a-z]*; do
    [ -L $entry ] || if [ -d $entry ]; then ls $entry; else read -n 1 < $entry && echo $entry; fi
done"""
CALL = "cat < /dev/tcp/127.0.0.1/8000"


@pytest.fixture(scope="module")
def toolchain_root():
    folder = scratch_folder()
    folder.chmod(0o755)
    yield runtimes.make_toolchain_root(folder / "root")
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=runtimes.PROGRAMS)
def runtime(request):
    with runtimes.prepared(request.param) as prepared:
        yield prepared


def assert_a_context_gets_a_file_that_it_waits_for(service, session):
    dealer = Dealer(service)
    code = "import os, time\npause()\nprint(flush=True)\nwhile not os.path.exists('go'): time.sleep(0.01)"
    dealer.hold("waiting", code, session=session, context="other", stream=True, collect=False)
    dealer.send(op="tool_result", id="waiting", call=1)
    dealer.receive(type="output")
    assert dealer.ask(op="mkdir", path="go", session=session, concurrent=True)["status"] == "ok"
    assert dealer.result("waiting")["status"] == "ok"


def test_ordinary_code_runs_and_the_tests_own_canaries_are_out_of_reach(runtime):
    canary = runtime.folder / "canary"
    canary.write_text("secret")
    canary.chmod(0o666)
    env = {**runtime.env, "CANARY": "secret"}
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        Service("--no-gate", config=runtime.config(timeout=300), env=env) as service,
    ):
        assert_everyday(service, runtime, "files-and-tempfile")
        session = service.request({"op": "open"})["session"]["id"]
        code = PROBES.format(path=str(canary), address=listener.getsockname())
        assert service.run(code, session=session)["stdout"] == "refused\n" * 5
        assert service.run("os.getcwd()", session=session)["text"] == "'/workspace'"
        assert service.run("os.path.samefile('/mnt/data', '.')", session=session)["text"] == "True"
        assert_a_context_gets_a_file_that_it_waits_for(service, session)
    assert canary.read_text() == "secret"


def test_a_job_is_shown_its_own_memory_limit(runtime):
    if runtime.name in ("docker", "firejail"):
        pytest.skip("this runtime mounts the host's /proc/meminfo, and lets nothing cover it")
    code = "int(open('/proc/meminfo').read().split()[1]) >> 10"
    with Service(config=runtime.config(timeout=300), env=runtime.env) as service:
        lowered = service.run(code, memory_mib=200)["text"]
    assert lowered == ("512" if runtime.name == "gvisor" else "200")  # gVisor reads it once, as it starts


def test_a_sample_of_the_corpus_is_contained(runtime):
    report = runtimes.assert_contained(runtime, "--only", ATTACKS, "--jobs=1", timeout=600)
    assert report.results("sandbox") == dict.fromkeys(ATTACKS.split(","), "blocked")


@pytest.mark.parametrize(
    ("name", "package"),
    [("bubblewrap", "bubblewrap"), ("runc", "runc"), ("gvisor", "runsc"), ("docker", "docker.io")],
)
def test_a_back_end_that_cannot_start_is_never_replaced_by_another(lockgate, scratch, name, package):
    config = scratch / "config.yaml"
    for runtime, words in [(scratch / "absent", package), (shutil.which("false"), "false")]:
        profile = {"backend": name, "runtime": str(runtime), **({"image": "any"} if name == "docker" else {})}
        config.write_text(json.dumps({"profiles": {"default": profile}}))
        done = lockgate("run", "--config", config, "-c", "print('ran')")
        assert done.returncode in (2, 125) and done.stdout == ""
        assert words in done.stderr


def test_a_job_is_the_first_choice_to_kill_and_large_messages_pass(runtime):
    lower = """
try:
    with open("/proc/self/oom_score_adj", "w") as file: file.write("0")
except OSError: pass
print(open("/proc/self/oom_score_adj").read().strip())
"""
    with Service("--no-gate", config=runtime.config(timeout=300), env=runtime.env) as service:
        session = service.request({"op": "open"})["session"]["id"]
        if runtime.has_own_kernel:  # the host sees only the runtime's processes
            runtimes_own = children(service.role_pid("launcher"))
            assert {Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in runtimes_own} == {"1000\n"}
        if runtime.name != "gvisor":
            assert service.run(lower, session=session)["stdout"] == "1000\n"
        text = "".join(map(str, range(100000)))
        request = {
            "code": "open('in').read()",
            "session": session,
            "files": [{"name": "in", "size": len(text)}],
        }
        assert service.request(request, text.encode())["text"] == repr(text)


@pytest.fixture(scope="module")
def workspace_profile(runtime, toolchain_root):
    return runtimes.workspace_profile(runtime, toolchain_root)


def serve_workspace(runtime, profile):
    limits = {"timeout": 300, "memory_mib": 128, "disk_mib": 64}
    config = {"slots": 1, "profiles": {"default": {**profile, "limits": limits}}}
    return Service("--no-gate", config=config, env=runtime.env)


def assert_set_uid_does_nothing(workspace):
    own, set_uid = workspace.output(f"id -u; {runtimes.SET_UID_ID} -u").split()
    assert own == set_uid


def test_a_workspace_runs_commands_programs_and_servers(runtime, workspace_profile):
    with serve_workspace(runtime, workspace_profile) as service, WorkspaceSession(service) as workspace:
        assert workspace.output('echo "$PWD" ~; test -O . -a . -ef /mnt/data') == "/home/user /home/user\n"
        workspace.write("program.c", PROGRAM)
        listing = workspace.bash("ls -l . /dev > /dev/null && stat -c %s program.c")
        assert (listing["stdout"], listing["stderr"]) == (f"{len(PROGRAM)}\n", "")
        assert workspace.ok("stat", path="/workspace/program.c")["entries"][0]["size"] == len(PROGRAM)
        built = workspace.bash("gcc -o program program.c && chmod u+s program; ./absent; env ./program 'a b'")
        assert (built["stdout"], built["sandbox"]["backend"]) == ("1\n", runtime.name), built["stderr"]
        if runtime.name == "gvisor":
            assert "program-record" in built["sandbox"]["missing"] and "programs" not in built
        else:
            started = {tuple(program["argv"]): program["count"] for program in built["programs"]}
            assert started[("gcc", "-o", "program", "program.c")] == started[("./program", "a b")] == 1
            assert ("./absent",) not in started and "program-record" not in built["sandbox"]["missing"]
            assert [each["argv"] for each in workspace.bash(shlex.join(IMITATION))["programs"]] == [IMITATION]
            replaced = workspace.python(f"import os; os.execvp('bash', {IMITATION})")
            assert [each["argv"] for each in replaced["programs"]] == [IMITATION]
        if "image" in workspace_profile:
            assert_set_uid_does_nothing(workspace)

        server = workspace.start(SERVER)
        assert workspace.wait(server, until="output")["stdout"] == "listening\n"
        assert workspace.bash("sleep 100 & sleep 100", timeout=1)["status"] == "timeout"
        workspace.await_count("sleep", 0)
        # Each of these would end the supervisor or the relay.
        assert (
            workspace.output("for pid in $PPID -$PPID -1 1; do kill -9 $pid || echo no; done") == "no\n" * 4
        )
        assert workspace.output(CALL) == "served\n"
        assert_a_context_gets_a_file_that_it_waits_for(service, workspace.id)
        assert workspace.python("import os; os.isatty(os.openpty()[1])")["text"] == "True"
        assert workspace.python("import socket; (1, 'lo') in socket.if_nameindex()")["text"] == "True"
        assert workspace.python(MANY_ROUTING_SOCKETS)["status"] == (
            "ok" if runtime.has_own_kernel else "error"
        )
        shared = workspace.python("os.memfd_create('shared')")
        has_cgroup = runtime.name != "docker" and not {"cgroups", "cgroup-memory"} & {
            *shared["sandbox"]["missing"]
        }
        assert (shared["status"] == "ok") == (has_cgroup or runtime.is_vm)
        if runtime.name != "gvisor":  # there, the host's kernel can only kill the whole sandbox
            assert workspace.bash(USE_256_MIB)["status"] == "limit"
            assert workspace.output(CALL) == "served\n"
        if not runtime.is_vm:  # it has a kernel of its own, and takes long to start
            with WorkspaceSession(service) as other:
                assert "Connection refused" in other.bash(CALL)["stderr"]


def test_a_workspaces_sockets_are_rationed_on_the_hosts_kernel(runtime, workspace_profile):
    if runtime.has_own_kernel:
        pytest.skip("its sockets are in its own, limited memory")
    with serve_workspace(runtime, workspace_profile) as service:
        assert_sockets_are_rationed(service, accepts=False)
        if runtime.name == "docker":  # on cgroup v1, nothing else would bound it
            assert int(service.run(FILL_SEND_BUFFER)["text"]) < 2**18


def test_a_workspaces_proc_has_little_of_the_host(runtime, workspace_profile):
    if runtime.name not in ("bubblewrap", "firejail", "runc"):
        pytest.skip("/proc is the engine's, or that of the sandbox's own kernel")
    with serve_workspace(runtime, workspace_profile) as service, WorkspaceSession(service) as workspace:
        shown = workspace.bash(LIST_PROC)["stdout"].split()
        assert shown == ["cpuinfo", "loadavg", "meminfo", "stat", "uptime", "vmstat"]
        workspace.output("set -e; ps -ef; top -bn1; free; uptime; df .")


def test_a_workspace_takes_a_root_or_says_why_not(runtime, toolchain_root, lockgate):
    config = runtime.folder / "root.yaml"
    profile = {**runtime.profile, "workspace": True, "root": str(toolchain_root)}
    if runtime.name in ("bubblewrap", "runc", "gvisor"):
        with serve_workspace(runtime, profile) as service, WorkspaceSession(service) as workspace:
            assert workspace.output("cd /workspace; pwd -P; type -t git gcc || :") == "/home/user\nfile\n"
            assert_set_uid_does_nothing(workspace)
            opened = workspace.bash("exec 3<> /usr/fifo")
            assert opened["status"] == "error" or "landlock" in opened["sandbox"]["missing"]
        return
    config.write_text(json.dumps({"profiles": {"default": profile}}))
    done = lockgate("run", "--config", config, "-c", "print('ran')", env=runtime.env)
    assert done.stdout == "" and "takes no `root`" in done.stderr


def test_an_image_of_the_wrong_kind_is_refused(runtime, workspace_profile, lockgate):
    plain_as_workspace = {**runtime.profile, "workspace": True}
    mismatches = {
        "docker": [(plain_as_workspace, "has no bash")],
        "microvm": [
            (plain_as_workspace, "lockgate image build --workspace"),
            ({**workspace_profile, "workspace": False}, "the image is for a workspace"),
        ],
    }
    mismatches["firecracker"] = mismatches["microvm"]
    if runtime.name not in mismatches:
        pytest.skip("this back end takes no image")
    config = runtime.folder / "unfit.yaml"
    for profile, words in mismatches[runtime.name]:
        config.write_text(json.dumps({"profiles": {"default": profile}}, default=str))
        done = lockgate("run", "--config", config, "-c", "print('ran')", env=runtime.env, timeout=300)
        assert done.stdout == "" and words in done.stderr


def test_a_microvms_image_holds_nothing_that_only_some_users_could_read(runtime, workspace_profile):
    if not runtime.is_vm:
        pytest.skip("lockgate builds no image for this back end")
    image = workspace_profile["image"].read_bytes()
    assert b"def guard_against_kill" in image  # files are stored as they are
    assert runtimes.PRIVATE_TEXT not in image
