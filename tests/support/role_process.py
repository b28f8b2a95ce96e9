"""Stands in for `serve` and for a role's peers, to drive one real role a message at a time."""

import json
import os
import re
import socket
import struct
import subprocess
import tempfile

from harness import BINARY, DEADLINE_SECONDS, assert_no_sanitizer_report, run_lockgate


def encode(header, parts=(), fd_count=0):
    pieces = [part if isinstance(part, bytes) else part.encode() for part in (json.dumps(header), *parts)]
    body = b"".join(struct.pack("<I", len(piece)) + piece for piece in pieces)
    return struct.pack("<II", len(body), fd_count) + body


class Link:
    def __init__(self):
        self.socket, self.far_end = socket.socketpair()
        self.socket.settimeout(DEADLINE_SECONDS)
        self._reader = self.socket.makefile("rb")

    def send(self, header, *parts):
        self.socket.sendall(encode(header, parts))

    def receive(self):
        """The header, with the parts under "parts"."""
        prefix = self._reader.read(8)
        assert prefix, "the role closed its link"
        body = self._reader.read(struct.unpack("<II", prefix)[0])
        pieces, offset = [], 0
        while offset < len(body):
            end = offset + 4 + struct.unpack_from("<I", body, offset)[0]
            pieces.append(body[offset + 4 : end])
            offset = end
        return {**json.loads(pieces[0]), "parts": pieces[1:]}

    def skip_to(self, *kinds):
        """The next message of one of these types."""
        while (message := self.receive())["type"] not in kinds:
            pass
        return message

    def ask(self, header, *parts):
        self.send(header, *parts)
        return self.receive()

    def close(self):
        self._reader.close()
        self.socket.close()


# The part of executor/backends/machine_root.c that no sandbox starts without.
BARE_ROOT = [
    *(("folder", path, "") for path in ("/tmp", "/workspace", "/run/scratch", "/proc/.processes")),
    *(("device", f"/dev/{name}", "") for name in ("null", "zero", "random", "urandom")),
    *(("link", f"/proc/{name}", f"/proc/.processes/{name}") for name in ("self", "thread-self")),
    ("link", "/home/user", "/workspace"),
]


class RoleProcess:
    def __init__(self, name, wrapper=()):
        self.control = Link()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with self.control.far_end as far_end:
            self.process = subprocess.Popen(
                [*wrapper, "sh", "-c", f'exec "$0" role {name} 3<&0 </dev/null', BINARY],
                stdin=far_end,
                stderr=self._log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def send_settings(self, settings):
        self.control.send({"type": "configure", "settings": settings})

    def await_ready(self):
        answer = self.control.receive()
        assert answer["type"] == "ready", answer

    def attach_socket(self, peer, far_end):
        """Takes over `far_end`."""
        with far_end:
            message = encode({"type": "attach", "peer": peer}, fd_count=1)
            socket.send_fds(self.control.socket, [message], [far_end.fileno()])

    def log(self):
        """Does not seek: the role writes at the same offset."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def kill(self):
        self.process.kill()
        self.stop()

    def stop(self):
        if self._log.closed:
            return
        self.control.close()
        try:
            self.process.wait(DEADLINE_SECONDS)
        finally:
            self.process.kill()
        log = self.log()
        self._log.close()
        print(log, end="")  # pytest shows it when the test fails
        assert_no_sanitizer_report(log)


def execution_settings(state, *flags):
    """What `serve` sends the launcher and the executor, for profiles that use the native back end."""
    done = run_lockgate("serve", "--check", "--state", state, *flags)
    assert done.returncode == 0, done.stderr
    settings = json.loads(done.stdout)
    libraries = ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives"]
    (loader,) = re.findall(
        r"^\s*(/\S+) \(", subprocess.check_output(["ldd", "/bin/sh"], text=True), re.MULTILINE
    )
    machine = [{"kind": kind, "path": path, "content": content} for kind, path, content in BARE_ROOT]
    environment = ["HOME=/home/sandbox", "LANG=C.UTF-8", "PYTHONDONTWRITEBYTECODE=1"]
    common = {"loader": loader, "machine": machine, "environment": environment}
    surveys = {
        name: {**common, "python": profile["python"], "trees": [*libraries, profile["python"]]}
        for name, profile in settings["profiles"].items()
    }
    return {**settings, "state": str(state), "slots": 1, "generation": 1, "surveys": surveys}


def start_execution(stack, settings):
    """Starts a launcher and an executor that end with the ExitStack, and returns the executor."""
    launcher, executor = (stack.enter_context(RoleProcess(name)) for name in ("launcher", "executor"))
    near_end, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    for role, peer, end in ((launcher, "executor", near_end), (executor, "launcher", far_end)):
        role.send_settings(settings)
        role.attach_socket(peer, end)
        role.await_ready()
    return executor
