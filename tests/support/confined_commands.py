"""Holds a command while it works, and reads from /proc what its processes may do."""

import contextlib
import errno
import os
import subprocess
from pathlib import Path

from harness import (
    BINARY,
    DEADLINE_SECONDS,
    SANITIZED,
    assert_no_sanitizer_report,
    descendants,
    wait_until,
)

ANALYZER_UID, AUDIT_UID, EXECUTOR_UID = 2_100_000_002, 2_100_000_003, 2_100_000_004
TOKEN = "a-token-of-the-caller"
KILLED = "the confined analyzer died of signal 9 (Killed)"
# A second or so of the gate's time. Tests kill a process long before it is through many of these.
SLOW_CODE = "x = f(y)\n" * 150_000


@contextlib.contextmanager
def started(*args, **options):
    """The command, with a secret in its environment and a file that it has inherited."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        open(__file__) as inherited,
        subprocess.Popen(
            [BINARY, *map(str, args)],
            env={**os.environ, "TOKEN": TOKEN},
            pass_fds=[inherited.fileno()],
            text=True,
            **{**streams, **options},
        ) as command,
    ):
        try:
            yield command
        finally:
            command.kill()


def finish(command, input=None):
    stdout, stderr = command.communicate(input, timeout=DEADLINE_SECONDS)
    assert_no_sanitizer_report(stderr)
    return command.returncode, stdout, stderr


def writer_of(fifo):
    """Returns once the command has opened the FIFO. It then waits there until this file is closed."""

    def try_open():
        try:
            return open(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), "w")
        except OSError as error:
            assert error.errno == errno.ENXIO

    return wait_until(try_open)


def status_of(pid):
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return {}
    return {key: value.split() for key, _, value in (line.partition(":") for line in lines)}


def arguments_of(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    except OSError:
        return []


def files_of(pid):
    found = {}
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[int(entry.name)] = os.readlink(entry)
    return found


def filtered_process(command, filters=1, having=lambda pid: True):
    """The descendant with that many seccomp filters beyond those that the tests themselves run under."""
    wanted = [str(int(status_of("self")["Seccomp_filters"][0]) + filters)]

    def find():
        assert command.poll() is None, finish(command)
        found = (pid for pid in descendants(command.pid) if status_of(pid).get("Seccomp_filters") == wanted)
        return next(filter(having, found), None)

    return wait_until(find, message="no process of the command is confined")


def assert_has_no_rights(pid, user=ANALYZER_UID):
    status = status_of(pid)
    assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
    assert {int(status[name][0], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")} == {0}
    if os.geteuid() == 0:
        assert status["Uid"] == status["Gid"] == [str(user)] * 4
        assert status["Groups"] == []


def assert_confined(pid, user=ANALYZER_UID):
    """Its descriptors are one socket, and its event loop's own."""
    assert_has_no_rights(pid, user)
    files = files_of(pid)
    if SANITIZED:
        del files[2]
    assert min(files) > 2
    assert sum(name.startswith("socket:") for name in files.values()) == 1
    assert not [name for name in files.values() if name.startswith("/")]
    assert TOKEN.encode() not in Path(f"/proc/{pid}/environ").read_bytes()
