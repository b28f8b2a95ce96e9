"""One connection for all clients of a service in this process, and the thread that owns its sockets.

Callers hand over a Call and get its messages through a callback, so threads and event loops can share a
connection. Every Call ends, with a result or an exception. The thread runs only while there is work, so a
connection needs no closing.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import queue
import threading
import time

from ._address import Address
from ._calls import IDLE_SECONDS, MIN_RETRY_SECONDS, Call, Event, Worker
from ._errors import ServiceUnavailable
from ._zeromq import ZeroMqWorker

_EXIT_SECONDS = 2.0


def _new_worker(address: Address) -> Worker:
    if not address.http:
        return ZeroMqWorker(address)
    from ._http.worker import HttpWorker  # with h11, which no other endpoint needs

    return HttpWorker(address, address.http)


class Connection:
    """Safe to use from any thread."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._inbox: queue.SimpleQueue[Call | bytes] = queue.SimpleQueue()
        self._lock = threading.RLock()  # a generator's clean-up can submit from within the collector
        self._wake_fd: int | None = None  # None while there is no thread
        self._clean_ups: set[Call] = set()
        self._pid = os.getpid()
        atexit.register(self.await_clean_ups)

    def submit(self, item: Call | bytes) -> None:
        """Takes a Call, or an encoded `tool_result`."""
        with self._lock:
            if self._wake_fd is None:
                self._start()
            assert self._wake_fd is not None
            self._inbox.put(item)
            with contextlib.suppress(BlockingIOError):  # a full pipe wakes the thread just as well
                os.write(self._wake_fd, b"!")

    def clean_up(self, call: Call) -> None:
        """Submits a call that only the end of the program waits for."""
        deliver = call.deliver

        def finish(event: Event) -> None:
            deliver(event)  # first, since it may call for another
            self._clean_ups.discard(call)

        call.deliver = finish
        self._clean_ups.add(call)
        self.submit(call)

    def await_clean_ups(self) -> None:
        """Ctrl-C ends a program at once, but its jobs must still be stopped, and its sessions closed."""
        deadline = time.monotonic() + _EXIT_SECONDS
        while self._clean_ups and self._pid == os.getpid() and time.monotonic() < deadline:
            time.sleep(MIN_RETRY_SECONDS)

    def _start(self) -> None:
        worker = _new_worker(self._address)  # here, so that a failure reaches the caller
        read_fd, write_fd = os.pipe()
        os.set_blocking(write_fd, False)
        thread = threading.Thread(
            target=self._serve, args=(worker, read_fd, write_fd), name="lockgate", daemon=True
        )
        try:
            thread.start()
        finally:
            if thread in threading.enumerate():  # Ctrl-C can come while `start` waits for it
                self._wake_fd = write_fd

    def _serve(self, worker: Worker, read_fd: int, write_fd: int) -> None:
        busy_at = time.monotonic()
        while time.monotonic() - busy_at < IDLE_SECONDS or not self._retire():
            try:
                while not self._inbox.empty():
                    item = self._inbox.get()
                    if isinstance(item, Call):
                        worker.add(item)
                    else:
                        worker.send_answer(item)
                if worker.step(read_fd):
                    os.read(read_fd, 4096)
            except Exception as error:  # whatever it was, callers must not be left waiting
                worker.fail(ServiceUnavailable, f"cannot talk to {self._address.endpoint}: {error!r}")
            if worker.calls or not self._inbox.empty():
                busy_at = time.monotonic()
        worker.hang_up()
        os.close(read_fd)
        os.close(write_fd)

    def _retire(self) -> bool:
        with self._lock:
            if not self._inbox.empty():
                return False
            self._wake_fd = None
            return True


def connection_to(address: Address) -> Connection:
    return _connection(address, os.getpid())


# Kept per process id: a forked child has neither its parent's threads nor the use of its sockets.
@functools.cache
def _connection(address: Address, pid: int) -> Connection:
    return Connection(address)
