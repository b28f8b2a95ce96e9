"""The programs that are measured, and the ways of sending them."""

import itertools
import json
import select
import time
from typing import NamedTuple

import zmq


class Program(NamedTuple):
    name: str
    code: str
    stdout: str
    preload: str = "sys"

    def check(self, reply):
        assert (reply["status"], reply["stdout"]) == ("ok", self.stdout), reply


PRINT = Program("print(1)", "print(1)", "1\n")
PANDAS = Program(
    "pandas group-by",
    "import pandas as pd\n"
    "frame = pd.DataFrame({'key': [n % 10 for n in range(1000)], 'value': range(1000)})\n"
    "print(frame.groupby('key')['value'].sum().max())",
    "50400\n",
    "pandas",
)


class Client:
    def __init__(self, service, endpoint=None):
        self.socket = service.socket(zmq.DEALER, endpoint)

    def send(self, **request):
        self.socket.send(json.dumps(request).encode())

    def receive(self):
        return json.loads(self.socket.recv_multipart()[0])

    def run(self, program):
        self.send(code=program.code)
        program.check(self.receive())

    def sustain(self, program, count, window):
        """Jobs a second, with `window` of them always under way."""
        start = time.perf_counter()
        for number in range(count + window):
            if number >= window:
                program.check(self.receive())
            if number < count:
                self.send(code=program.code)
        return count / (time.perf_counter() - start)

    def at_rate(self, program, count, rate):
        """Each job's ms, counted from when it was due, so that a stall cannot hide the jobs behind it."""
        start = time.perf_counter()
        numbers = itertools.count()
        following, samples = next(numbers), []
        while len(samples) < count:
            wait = start + following / rate - time.perf_counter() if following < count else 60
            if wait <= 0:
                self.send(code=program.code, meta=following)
                following = next(numbers)
            elif self._is_readable(wait):
                reply = self.receive()
                samples.append((time.perf_counter() - start - reply["meta"] / rate) * 1000)
                program.check(reply)
            else:
                assert following < count, "a job was never answered"
        return samples

    def _is_readable(self, seconds):
        """ZeroMQ's own poll counts in whole milliseconds."""
        if not self.socket.events & zmq.POLLIN:
            select.select([self.socket.fd], [], [], seconds)
        return bool(self.socket.events & zmq.POLLIN)
