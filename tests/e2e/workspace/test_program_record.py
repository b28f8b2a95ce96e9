"""The `programs` of a workspace's results. The gate is off."""

import errno
import json

import pytest
from harness import Service
from host import without_syscall
from workspace_session import WorkspaceSession

CUT = "\N{HORIZONTAL ELLIPSIS}"


@pytest.fixture(scope="module")
def recording():
    with Service("--workspace", "--no-gate") as service:
        yield service


@pytest.fixture
def session(recording):
    with WorkspaceSession(recording) as opened:
        yield opened


def listed(reply):
    return [(*each["argv"], each["count"], *filter(None, [each.get("path")])) for each in reply["programs"]]


def test_each_result_lists_its_own_programs_in_order_with_counts(session):
    reply = session.bash("for i in 1 2 3; do /bin/true a ''; done; env true b; (exec -a ls /bin/true)")
    assert listed(reply) == [
        ("/bin/true", "a", "", 3),
        ("env", "true", "b", 1),
        ("true", "b", 1),
        ("ls", 1, "/bin/true"),
    ]
    assert session.bash("echo")["programs"] == []
    assert listed(session.python("import subprocess; subprocess.run(['id', '-u'])")) == [("id", "-u", 1)]


@pytest.mark.parametrize(
    "name", ["nothing", "./nothing", "/no/such/folder/x", "/bin/nothing", "../user/nothing"]
)
def test_a_program_that_does_not_exist_is_not_listed(session, name):
    assert listed(session.bash(f"env {name}")) == [("env", name, 1)]


@pytest.mark.parametrize(
    "start",
    [
        "os.execve(fd, ['marked'], {})",
        "os.execv(f'/proc/self/fd/{fd}', ['marked'])",
        "os.execv(f'/dev/fd/{fd}', ['marked'])",
        "os.symlink(f'/proc/self/fd/{fd}', 'link'); os.execv('link', ['marked'])",
        "os.symlink('/tmp', 'link'); os.execv('link/copy', ['marked'])",
        "os.unlink('/tmp/copy'); os.execve(fd, ['marked'], {})",
        "os.mkdir('/tmp/d'); os.chdir('/tmp/d'); os.rmdir('/tmp/d'); os.execv('../copy', ['marked'])",
        "os.chmod('/tmp/copy', 0o111); os.execv('/tmp/copy', ['marked'])",
        "threading.Thread(target=os.execv, args=('/tmp/copy', ['marked'])).start(); time.sleep(30)",
    ],
)
def test_a_program_is_listed_however_it_is_named(session, start):
    code = f"""
import os, shutil, threading, time
fd = os.open(shutil.copy("/bin/true", "/tmp/copy"), os.O_RDONLY)
if os.fork() == 0:
    try:
        {start}
    finally:
        os._exit(1)
os.wait()[1]
"""
    reply = session.python(code)
    assert reply["text"] == "0"
    assert [(each["argv"], "path" in each) for each in reply["programs"]] == [(["marked"], True)]


@pytest.mark.parametrize("start", ["", "exec"])
def test_a_jobs_bash_cannot_pass_for_the_supervisors(session, start):
    reply = session.bash(f"{start} /bin/bash -c ': lockgate; echo'")
    assert listed(reply) == [("/bin/bash", "-c", ": lockgate; echo", 1)]


def test_hostile_arguments_are_cut_and_repaired(session):
    reply = session.bash(
        r"/bin/true $'\xff\e[2J\n'; /bin/true $(printf %9000s | tr ' ' x); /bin/true {1..9000}"
    )
    odd, long, many = (each["argv"] for each in reply["programs"] if each["argv"][0] == "/bin/true")
    assert odd == ["/bin/true", "\N{REPLACEMENT CHARACTER}\x1b[2J\n"]
    assert (long[-1], many[-1], many[1:4]) == (CUT, CUT, ["1", "2", "3"])
    assert 4000 < len(" ".join(long)) < 4100 and len(" ".join(many)) < 4100


def test_addresses_that_cannot_be_read_harm_nothing(session):
    code = "import ctypes; execv = ctypes.CDLL(None).execv; execv(8, None), execv(b'/bin/true', 8)"
    reply = session.python(code)
    assert (reply["text"], listed(reply)) == ("(-1, -1)", [(CUT, 1, "?"), (CUT, 1, "/bin/true")])


def test_a_long_build_is_summed_up_and_hides_no_later_program(session):
    reply = session.bash("for i in {1..1100}; do /bin/true $i; done; id -u")
    assert (reply["status"], reply["truncated"]) == ("ok", {"programs": 1101})
    assert listed(reply)[-2:] == [("/bin/true", CUT, 100), ("id", CUT, 1)]


def test_no_number_of_refused_calls_ends_a_workspace(session):
    reply = session.python(
        "import ctypes\nunshare = ctypes.CDLL(None).unshare\nsum(unshare(0) for _ in range(10100))"
    )
    assert (reply["text"], reply["denials"]) == (
        "-10100",
        [{"kind": "syscall", "name": "unshare", "count": 10100}],
    )


def test_calls_that_signals_withdraw_leave_the_record_working(session):
    code = """
import ctypes, signal
unshare = ctypes.CDLL(None).unshare
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.00005, 0.00005)
for _ in range(2000):
    unshare(0)
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    assert session.python(code)["status"] == "ok"
    assert listed(session.bash("id")) == [("id", 1)]


def test_a_host_that_cannot_keep_the_record_says_so(lockgate):
    wrapper = without_syscall("process_vm_readv", errno.EPERM)
    done = lockgate(
        "run", "--workspace", "--no-gate", "--json", "-c", "import os; os.system('id -u')", wrapper=wrapper
    )
    reply = json.loads(done.stdout)
    assert (reply["stdout"], "programs" in reply) == ("1000\n", False)
    assert "program-record" in reply["sandbox"]["missing"]
