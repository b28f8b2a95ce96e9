"""Drives the real binary: one-off commands, and services with plain pyzmq sockets."""

import contextlib
import http.client
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from socket import create_server

import zmq

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
SUPPORT = ROOT / "tests" / "support"
BINARY = Path(os.environ.get("LOCKGATE_BINARY", ROOT / "build" / "lockgate")).resolve()
ROLES = ("analyzer", "audit", "broker", "executor", "gateway", "http", "launcher", "scheduler")

# Its freed memory waits in quarantine, so there LeakSanitizer gives the verdict when the service stops.
SANITIZED = BINARY.exists() and b"__asan_init" in BINARY.read_bytes()

# Only the machine of kvm_guest.py has it. Its /dev/kvm is emulated, so tests may use that.
KVM_GUEST_FILES = Path("/lockgate-kvm-guest")
IN_KVM_GUEST = KVM_GUEST_FILES.exists()

# Only a broken build ever waits this long, so it is generous.
DEADLINE_SECONDS = 900 if IN_KVM_GUEST else 90

SANITIZER_REPORT = re.compile(
    r"==\d+==\s*ERROR: \w+Sanitizer|SUMMARY: \w+Sanitizer|\.[ch]:\d+:\d+: runtime error:"
)


def wait_until(predicate, timeout=DEADLINE_SECONDS, message=None):
    """Returns the predicate's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, message or f"still false after {timeout} s: {predicate}"
        time.sleep(0.01)
    return value


def assert_no_sanitizer_report(log):
    if isinstance(log, bytes):
        log = log.decode(errors="replace")
    assert not SANITIZER_REPORT.search(log or ""), log


def scratch_folder():
    """A new folder whose path is short enough for sockets, unlike pytest's tmp_path."""
    return Path(tempfile.mkdtemp(prefix="lg-"))


def run_lockgate(*args, input=None, env=None, wrapper=(), **options):
    """Runs one command to its end. `env` adds to the environment; bytes as `input` give bytes back."""
    if input is None:
        options.setdefault("stdin", subprocess.DEVNULL)
    if not isinstance(input, bytes) and options.pop("text", True):
        options.update(encoding="utf-8", errors="replace")
    options.setdefault("timeout", DEADLINE_SECONDS)
    done = subprocess.run(
        [*wrapper, BINARY, *map(str, args)],
        input=input,
        capture_output=True,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert_no_sanitizer_report(done.stderr)
    return done


def free_port():
    """A loopback TCP port that was free a moment ago."""
    with create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def http_get(port, path):
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE_SECONDS)
    ) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def newer_python():
    """A CPython of 3.13 or later: LOCKGATE_TEST_PYTHON, else one on PATH or in pyenv, else None."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    names = [f"python3.{minor}" for minor in range(13, 20)]
    candidates = [os.environ.get("LOCKGATE_TEST_PYTHON"), *map(shutil.which, names)]
    candidates += [found for name in names for found in sorted(pyenv.glob(f"versions/*/bin/{name}"))]
    for candidate in filter(None, candidates):
        # It may be a shim, and one that works only in some folders.
        done = subprocess.run(
            [candidate, "-c", "import sys; print(sys.executable)"], capture_output=True, text=True
        )
        if done.returncode == 0:
            return done.stdout.strip()
    return None


def children(pid):
    found = []
    with contextlib.suppress(OSError):  # the process has just ended
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):  # or only this thread
                found += map(int, (thread / "children").read_text().split())
    return found


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


def state_of(pid):
    """The kernel's letter for a process or a thread. One that has gone is X, as it is just before."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "X"


def is_alive(pid):
    """False for a zombie too, once its last thread has gone and with that its descriptors."""
    try:
        return state_of(pid) not in "ZX" or len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False


def suspend(pid):
    """SIGSTOP. Returns once every thread has stopped: until then, one may still do a piece of work."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: all(state_of(thread) in "TZX" for thread in os.listdir(f"/proc/{pid}/task")))


def receive(socket):
    """The next message as a dict, with its raw frames under "frames"."""
    frames = socket.recv_multipart()
    if not frames[0]:
        del frames[0]
    return {**json.loads(frames[0]), "frames": frames[1:]}


class Service:
    """One `lockgate serve`. It can be stopped and started again on the same state folder."""

    command = "serve"

    def __init__(self, *flags, config=None, state=None, env=None, wrapper=(), binary=BINARY, **popen_options):
        self.wrapper = wrapper
        self.binary = binary
        self.folder = scratch_folder()
        self.state = Path(state) if state else self.folder / "state"
        self.config_path = self.folder / "lockgate.yaml"
        self.endpoint = f"ipc://{self.state}/jobs.sock"
        self.push_endpoint = f"ipc://{self.state}/push.sock"
        self.results_endpoint = f"ipc://{self.state}/results.sock"
        self.process = None
        self.ready_line = None
        self._flags = [*map(str, flags)]
        self._popen_options = {"env": {**os.environ, **(env or {})}, **popen_options}
        self._log_path = self.folder / "serve.log"
        self._log_path.touch()
        self._context = zmq.Context()
        self._sockets = []
        if config is not None:
            self.write_config(config)
            self._flags += ["--config", str(self.config_path)]

    def write_config(self, config):
        """Takes YAML text or a dict."""
        if not isinstance(config, str):
            config = json.dumps({"version": 1, **config}, indent=1, default=str)
        self.config_path.write_text(config)

    def start(self):
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, self.binary, self.command, "--state", self.state, *self._flags],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                **self._popen_options,
            )
        readable, _, _ = select.select([self.process.stdout], [], [], DEADLINE_SECONDS)
        self.ready_line = self.process.stdout.readline().decode() if readable else ""
        assert self.ready_line.startswith("ready"), f"serve did not start:\n{self.log()}"
        return self

    def log(self):
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log(), message=f"never logged: {text}")

    def kill_role(self, name):
        """Returns once the role's sockets have closed."""
        pid = self.role_pid(name)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(pid))
        if name == "analyzer":
            self.status()  # by now the scheduler knows, and sends no later job to the dead one

    def suspend_role(self, name):
        pid = self.role_pid(name)
        suspend(pid)
        return pid

    def reload(self, config=None):
        """Sends SIGHUP and waits for the outcome. True if the new settings are in force."""

        def outcomes():
            return re.findall(r'role=serve message="(reloaded|reload failed)', self.log())

        before = len(outcomes())
        if config is not None:
            self.write_config(config)
        self.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: outcomes()[before:])[0] == "reloaded"

    def role_pid(self, name):
        """Waits for the role if it is being restarted."""

        def find():
            for pid in children(self.process.pid):
                try:
                    words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
                except OSError:
                    continue
                if words[1:3] == ["role", name]:
                    return pid
            return None

        return wait_until(find, message=f"no {name} process")

    def socket(self, zmq_type, endpoint=None, **options):
        """A connected socket that is closed with the service. `options` are set first, by pyzmq's names."""
        usual = {zmq.PUSH: self.push_endpoint, zmq.PULL: self.results_endpoint}
        socket = self._context.socket(zmq_type)
        socket.linger = 0
        socket.rcvtimeo = socket.sndtimeo = DEADLINE_SECONDS * 1000
        for name, value in options.items():
            setattr(socket, name, value)
        socket.connect(endpoint or usual.get(zmq_type, self.endpoint))
        self._sockets = [*(other for other in self._sockets if not other.closed), socket]
        return socket

    def request(self, request, *frames, endpoint=None):
        """One request, as a dict or as raw bytes, on a new REQ socket."""
        with self.socket(zmq.REQ, endpoint) as socket:
            encoded = request if isinstance(request, bytes) else json.dumps(request).encode()
            socket.send_multipart([encoded, *frames])
            return receive(socket)

    def run(self, code, **fields):
        return self.request({"code": code, **fields})

    def status(self):
        """What `lockgate status --json` prints."""
        return json.loads(run_lockgate("status", "--state", self.state, "--json").stdout)

    def wait_for_load(self, **counts):
        """Waits until the counts of all tenants add up to these, as in wait_for_load(running=1)."""

        def reached():
            tenants = (self.status()["stats"] or {}).get("tenants", {}).values()
            return all(sum(tenant[name] for tenant in tenants) == count for name, count in counts.items())

        wait_until(reached, message=f"the load never reached {counts}")

    def wait_past_stage(self, stage, count):
        """Waits until that many jobs have left the stage. A job counts as `queued` even before the gate."""
        wait_until(
            lambda: self.status()["stats"]["stages"][stage]["count"] == count,
            message=f"{count} jobs never passed {stage}",
        )

    def wait_at_gate(self, count):
        """Waits until the jobs have been sent to an analyzer that is suspended."""
        self.wait_for_load(queued=count)
        self.status()  # by now the scheduler has had a turn to send them

    def stop(self):
        """SIGTERM, unless it has ended already. Returns the exit code."""
        self.process.terminate()
        try:
            self.process.wait(DEADLINE_SECONDS)
        finally:
            self.process.kill()
            self.process.wait()
        assert_no_sanitizer_report(self.log())
        return self.process.returncode

    def close(self):
        """Stops the service and removes what it made."""
        try:
            if self.process:
                self.stop()
                self.process.stdout.close()
        finally:
            if "PYTEST_CURRENT_TEST" in os.environ or sys.exc_info()[0]:
                print(self.log()[-8000:], end="")  # pytest shows it when the test fails
            self._context.destroy(linger=0)
            shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception):
        self.close()
