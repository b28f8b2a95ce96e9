"""Small commits beside large bodies; `audit list` and fetch in logs of 100,000 jobs and of a million."""

import contextlib
import itertools
import json
import random
import select
import shutil
import socket
import struct
import time
from statistics import median

from audit_sink import SLICE_FLAG, Sink, admission, ending
from figures import spread, timed_ms
from harness import run_lockgate, scratch_folder
from role_process import encode

BATCH = 250
# Equally quick is 1. The rest is room for noise, and for one more level in each index.
AS_QUICK = 1.5
# A bare commit is far quicker than a job. It waits for one step or one sync, and never for a whole body.
ONE_STEP = 10
LARGE = 60 << 20
SLICE = 64 << 10
PAUSE_SECONDS = 0.003
LISTINGS = {
    "list": [],
    "list --user": ["--user", "user7"],
    "list --status, which few have": ["--status", "timeout"],
    "list --tenant, which none has": ["--tenant", "nobody"],
    "list --rule, which none has": ["--rule", "start-process"],
}


def fill(sink, count):
    """Through the real audit role."""
    for first in range(0, count, BATCH):
        numbers = range(first, min(first + BATCH, count))
        admissions = [admission(f"job{n}", f"print({n})", user=f"user{n % 100}") for n in numbers]
        assert {answer["outcome"] for answer in sink.together(admissions)} == {"new"}
        statuses = ["timeout" if n < 10 else "ok" for n in numbers]
        sink.together([ending(admit[0], status) for admit, status in zip(admissions, statuses, strict=True)])


def list_jobs(sink, flags):
    done = run_lockgate("audit", "list", "--state", sink.state, *flags)
    assert done.returncode == 0, done.stderr


def fetch(sink, number):
    assert sink.fetch(f"job{number}", user=f"user{number % 100}")["outcome"] == "done"


def large_results(content, fresh):
    """Each message in pieces, so that the stand-in never stops to copy a large one."""
    for number in itertools.count():
        admit = admission(f"{fresh}-{number}", tenant="loud")
        yield [encode(admit[0], admit[1:])]
        if fresh:
            content[:: SLICE // 4] = bytes([number % 256]) * (LARGE // (SLICE // 4))
        header, result = ending(admit[0])
        start = encode(header, [result])[8:] + struct.pack("<I", LARGE)
        yield [struct.pack("<II", len(start) + LARGE, 0) + start, content]


def fetches():
    return itertools.repeat([encode({"type": "fetch", "ticket": "t", "tenant": "loud", "id": "large"})])


class TwoTenants:
    """The scheduler's end of the link. Each tenant has one request under way; the loud one's is sliced."""

    def __init__(self, sink, loud_requests):
        self.socket = sink.link.socket
        self.socket.settimeout(None)
        self.loud_requests = loud_requests
        self.loud_answers = 0
        self.unread = 0
        self.loud_lane = None
        self.start_loud()

    def start_loud(self):
        pieces = map(memoryview, next(self.loud_requests, []))
        self.slices = [piece[at : at + SLICE] for piece in pieces for at in range(0, len(piece), SLICE)][::-1]

    def read(self):
        """Returns the header of an answer, once that is whole."""
        size, lane = struct.unpack("<II", self.socket.recv(8, socket.MSG_WAITALL))
        data = self.socket.recv(size, socket.MSG_WAITALL)
        if lane and not (self.unread and lane == self.loud_lane):
            if (unread := struct.unpack_from("<I", data)[0] + 8) > size:
                self.loud_lane, self.unread = lane, unread
            data = data[8:]
        if self.unread and lane == self.loud_lane:
            self.unread -= size
            return None if self.unread else {"type": "fetched", "ticket": "t"}
        return json.loads(data[4 : 4 + struct.unpack_from("<I", data)[0]])

    def serve_loud(self, seconds, quiet_ticket=None):
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            readable, writable, _ = select.select(
                [self.socket], [self.socket] if self.slices else [], [], left
            )
            if readable and (answer := self.read()) and answer["type"] != "health":
                if answer["ticket"] == quiet_ticket:
                    return
                self.loud_answers += 1
                self.start_loud()
            elif writable:
                piece = self.slices.pop()
                self.socket.sendmsg([struct.pack("<II", len(piece), SLICE_FLAG | 1), piece])
        assert not quiet_ticket

    def ask_quietly(self, header, *parts):
        self.socket.sendall(encode(header, parts))
        self.serve_loud(30, header["ticket"])

    def quiet_commits(self, count):
        for number in range(count // 2):
            admit = admission(str(number), tenant="quiet")
            for message in admit, ending(admit[0]):
                self.serve_loud(PAUSE_SECONDS)
                yield timed_ms(self.ask_quietly, *message)


def beside_large_bodies(sheet, options, **settings):
    content = bytearray(random.Random(1).randbytes(LARGE))
    loads = {
        "nothing": (iter(()), 0),
        "stores new bodies": (large_results(content, True), 0.5),
        "stores the same body": (large_results(content, False), 0.5),
        "fetches": (fetches(), 1),
    }
    rows = []
    for name, (requests, bodies_per_answer) in loads.items():
        with contextlib.ExitStack() as stack:
            folder = scratch_folder()
            stack.callback(shutil.rmtree, folder)
            sink = stack.enter_context(Sink(folder, **{key: make() for key, make in settings.items()}))
            sink.finish(sink.admit("large", tenant="loud"), "ok", bytes(content))
            tenants = TwoTenants(sink, requests)
            started = time.perf_counter()
            samples = list(tenants.quiet_commits(options.count(1000)))
            rate = tenants.loud_answers * bodies_per_answer * (LARGE >> 20) / (time.perf_counter() - started)
            rows.append([name, *spread(samples), max(samples), rate])
    sheet.table(
        ["a small commit while another tenant", "count", "median ms", "p99", "max", "its MiB/s"], rows
    )
    return max(row[3] for row in rows) / rows[0][3]


def run(sheet, options):
    sheet.target("the worst p99 over the idle one", beside_large_bodies(sheet, options), at_most=ONE_STEP)
    chance = random.Random(1)
    sinks = {}
    with contextlib.ExitStack() as stack:
        for count in (options.count(100_000), options.count(1_000_000)):
            folder = scratch_folder()
            stack.callback(shutil.rmtree, folder)
            sinks[count] = Sink(folder)
            stack.callback(sinks[count].stop)
            sinks[count].recover()
            fill(sinks[count], count)
        turns = {
            name: [[timed_ms(list_jobs, sink, flags) for sink in sinks.values()] for _ in range(15)]
            for name, flags in LISTINGS.items()
        }
        turns["fetch by id"] = [
            [timed_ms(fetch, sink, chance.randrange(count)) for count, sink in sinks.items()]
            for _ in range(1000)
        ]
    rows = [[name, *map(median, zip(*samples, strict=True))] for name, samples in turns.items()]
    sheet.table(["median ms", *(f"{count:,} jobs" for count in sinks)], rows)
    sheet.target("the large log over the small, at worst", max(b / a for _, a, b in rows), at_most=AS_QUICK)
