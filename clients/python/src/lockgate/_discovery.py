"""Finds a service when the caller names none: the user's running one, else a private one."""

from __future__ import annotations

import atexit
import contextlib
import os
import queue
import select
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any, Callable

from ._address import Address
from ._calls import Call, Event
from ._connection import connection_to
from ._errors import LockgateError, ServiceUnavailable
from ._requests import Request

_START_SECONDS = 60
_STOP_SECONDS = 15
_LOG_TAIL_BYTES = 2000
_SYSTEM_SOCKET = Path("/run/lockgate/jobs.sock")


def _state_folder() -> Path:
    xdg = os.environ.get("XDG_STATE_HOME", "")
    return (Path(xdg) if os.path.isabs(xdg) else Path.home() / ".local" / "state") / "lockgate"


def _is_listening(path: Path) -> bool:
    """A socket file alone proves nothing: a killed service leaves it behind."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except BlockingIOError:  # its backlog is full
            return True
        except OSError:
            return False
    return True


def status_of(address: Address) -> dict[str, Any]:
    request = Request("status", None, {})
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    connection_to(address).submit(Call(request.id, request.op, None, request.frames, events.put))
    event = events.get()
    if isinstance(event, LockgateError):
        raise event
    return dict(event.header.get("service", {}))


def _require_gate(address: Address) -> None:
    """A service that was merely found must not give less protection than a private one would."""
    if not status_of(address).get("gate"):
        raise LockgateError(
            f"the service at {address.endpoint} does not have its gate on; "
            "to use it all the same, pass that endpoint or set LOCKGATE_ENDPOINT"
        )


def _find_binary() -> str:
    named = os.environ.get("LOCKGATE_BINARY")
    binary = shutil.which(named or "lockgate")
    if binary:
        return binary
    if named:
        raise ServiceUnavailable(f"LOCKGATE_BINARY is {named}, which is not a program")
    raise ServiceUnavailable(
        "no lockgate service is running, and there is no `lockgate` on PATH to start one: start "
        "`lockgate serve`, or set LOCKGATE_ENDPOINT, or set LOCKGATE_BINARY (build/lockgate in a checkout)"
    )


class _PrivateService:
    """This process's own service. It stops when its stdin closes, so it cannot outlive a crash."""

    def __init__(self, *flags: str) -> None:
        self._flags = flags
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = 0
        self._endpoint = ""

    def endpoint(self) -> str:
        with self._lock:
            if not self._endpoint or not self._is_running():
                self._endpoint = self._start()
            return self._endpoint

    def _is_running(self) -> bool:
        if self._owner != os.getpid():  # a forked child shares its parent's
            return _is_listening(Path(self._endpoint.removeprefix("ipc://")))
        return self._process is not None and self._process.poll() is None

    def _start(self) -> str:
        self.stop()
        command = [_find_binary(), "serve", "--private", *self._flags]
        with tempfile.TemporaryFile() as log:
            # In a session of its own, so that Ctrl-C in a terminal interrupts a block, not the service.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )
            self._owner = os.getpid()
            assert self._process.stdout
            waiter = select.poll()
            waiter.register(self._process.stdout, select.POLLIN)
            words = (
                self._process.stdout.readline().split(maxsplit=1)
                if waiter.poll(_START_SECONDS * 1000)
                else []
            )
            if len(words) == 2 and words[0] == b"ready":
                return os.fsdecode(words[1].strip())
            self.stop()
            log.seek(0)
            reason = log.read()[-_LOG_TAIL_BYTES:].decode(errors="replace").strip()
        raise ServiceUnavailable(
            f"a private lockgate service did not start (try `lockgate doctor`): {reason}"
        )

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is None or self._owner != os.getpid():
            return
        with process:
            assert process.stdin
            process.stdin.close()
            process.terminate()  # a forked child may hold the pipe open
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()


_private_service = _PrivateService()
_private_workspace_service = _PrivateService("--workspace")
atexit.register(_private_service.stop)
atexit.register(_private_workspace_service.stop)


def discover(address_of: Callable[[str], Address], workspace: bool = False) -> str:
    path = next(filter(_is_listening, (_state_folder() / "jobs.sock", _SYSTEM_SOCKET)), None)
    if not path:
        return (_private_workspace_service if workspace else _private_service).endpoint()
    _require_gate(address_of(f"ipc://{path}"))
    return f"ipc://{path}"
