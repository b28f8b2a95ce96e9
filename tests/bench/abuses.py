"""The ways in which one tenant can use too much. Each keeps at it until `end`, and counts its answers.

They run in a process of their own, and cheaply, since they share the cores with what is measured.
"""

import collections
import json
import time

import zmq
import zmtp

MIB = 1 << 20
LARGE = 60 * MIB
TICK_SECONDS = 0.02
FLOOD_RATE = 3000
MAKE_FILE = f"import os\nopen('f', 'wb').write(os.urandom({LARGE}))"


class Abuser:
    def __init__(self, endpoint, user, seconds):
        self.endpoint, self.user = endpoint, user
        self.end = time.monotonic() + seconds
        self.context = zmq.Context()
        self.counts = collections.Counter()

    def goes_on(self):
        return time.monotonic() < self.end

    def socket(self):
        socket = self.context.socket(zmq.DEALER)
        socket.linger = socket.sndhwm = socket.rcvhwm = 0
        socket.connect(self.endpoint)
        return socket

    def encode(self, **request):
        return json.dumps({"user": self.user, **request}).encode()

    def receive(self, socket):
        """The start of a result, or None for output."""
        start = bytes(socket.recv_multipart(copy=False)[0].buffer[:2048])
        if b'"type":"result"' not in start:
            return None
        self.counts[start.partition(b'"status":"')[2].partition(b'"')[0].decode()] += 1
        return start

    def keep_sending(self, frames, *, window, connections=1):
        """Keeps that many requests under way on each connection. A refusal is sent again a moment later."""
        poller = zmq.Poller()
        for _ in range(connections):
            poller.register(socket := self.socket(), zmq.POLLIN)
            for _ in range(window):
                socket.send_multipart(frames, copy=False)
        while self.goes_on():
            for socket, _ in poller.poll(100):
                if start := self.receive(socket):
                    if b'"status":"throttled"' in start:
                        time.sleep(TICK_SECONDS)
                    socket.send_multipart(frames, copy=False)

    def store_large_result(self):
        socket = self.socket()
        socket.send(self.encode(id="large", code=MAKE_FILE))
        self.receive(socket)
        return self.encode(op="fetch", id="large")


def jobs(abuser):
    socket, request = abuser.socket(), abuser.encode(code="print(1)")
    while abuser.goes_on():
        for _ in range(round(FLOOD_RATE * TICK_SECONDS)):
            socket.send(request)
        while socket.events & zmq.POLLIN:
            abuser.receive(socket)
        time.sleep(TICK_SECONDS)


def long_jobs(abuser):
    """Each sleeps so as to let the next in, and then computes."""
    code = "import time\ntime.sleep(1)\nend = time.monotonic() + 4\nwhile time.monotonic() < end:\n    pass"
    abuser.keep_sending([abuser.encode(code=code)], window=80)


def large_code(abuser):
    code = "".join(f"v{number} = [{number}, 'text']\n" for number in range(50_000))[:1_000_000]
    abuser.keep_sending([abuser.encode(code=code.rpartition("\n")[0])], window=4)


def uploads(abuser):
    request = abuser.encode(code="1", collect=False, files=[{"name": "f", "size": LARGE}])
    abuser.keep_sending([request, zmq.Frame(bytes(LARGE))], window=1, connections=48)


def unread_replies(abuser):
    fetch, deaf = abuser.store_large_result(), []
    while abuser.goes_on():
        deaf.append(zmtp.open_raw(abuser.endpoint))
        deaf[-1].sendall(zmtp.frame(fetch) * 8)
        time.sleep(1)


def fetches(abuser):
    abuser.keep_sending([abuser.store_large_result()], window=16)


def sessions(abuser):
    socket = abuser.socket()
    while abuser.goes_on():
        for _ in range(300):
            socket.send(abuser.encode(op="open"))
        opened = [json.loads(abuser.receive(socket)).get("session") for _ in range(300)]
        closes = [abuser.encode(op="close", session=session["id"]) for session in opened if session]
        for request in closes:
            socket.send(request)
        for _ in closes:
            abuser.receive(socket)


def output(abuser):
    code = "import os, sys\nfor f in sys.stdout, sys.stderr:\n    print(os.urandom(8 << 20).hex(), file=f)"
    abuser.keep_sending([abuser.encode(code=code, stream=True)], window=8)


def audit_bytes(abuser):
    abuser.keep_sending([abuser.encode(code=MAKE_FILE)], window=4)


ABUSES = [jobs, long_jobs, large_code, uploads, unread_replies, fetches, sessions, output, audit_bytes]
