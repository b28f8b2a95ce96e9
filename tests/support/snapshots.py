"""Checks for every back end that has snapshots. `ask` sends a request to a service, and returns the reply."""

import json
import time
from pathlib import Path

import zmq
from harness import receive
from runtimes import SLOWEST_REPLY_MS

COPIES = 10
CLOCK_TOLERANCE_SECONDS = 0.5
MOST_IDLE_MIB = 64

# The hash seed is chosen as an interpreter starts, so only copies of one snapshot agree on it.
LOOK_THEN_LEAVE_TRACES = """
import builtins, json, os, random, time, uuid

now = time.time()
folders = [".", "/tmp", "/dev/shm", os.path.expanduser("~")]
traces = [path for folder in folders if os.path.exists(path := f"{folder}/trace")]
traces += [holder.__name__ for holder in (builtins, random) if hasattr(holder, "trace")]
traces += ["environment"] * ("TRACE" in os.environ)
with open("/dev/urandom", "rb", buffering=0) as device:
    values["/dev/urandom"] = device.read(16).hex()
values.update({"os.urandom": os.urandom(16).hex(), "random": random.random(), "uuid4": str(uuid.uuid4())})
print(json.dumps({"origin": hash("origin"), "now": now, "traces": traces, "values": values}))

builtins.trace = random.trace = os.environ["TRACE"] = "left"
for folder in folders:
    with open(f"{folder}/trace", "w") as file:
        file.write("left")
"""
DRAW_FROM_NUMPY = """
import numpy
values = {"numpy": numpy.random.rand(), "numpy's default_rng": numpy.random.default_rng().random()}
"""


def asker(service, endpoint=None):
    """An `ask` that outwaits a boot under emulation."""

    def ask(request):
        with service.socket(zmq.REQ, endpoint, rcvtimeo=SLOWEST_REPLY_MS) as socket:
            socket.send_json(request)
            return receive(socket)

    return ask


def stdout_of(ask, code, **fields):
    reply = ask({"code": code, **fields})
    assert reply["status"] == "ok", reply
    return reply["stdout"]


def origin(ask, **fields):
    """Equal for two jobs only if they ran in copies of one interpreter."""
    return stdout_of(ask, "print(hash('origin'))", **fields)


def look(ask, with_numpy, **fields):
    code = (DRAW_FROM_NUMPY if with_numpy else "values = {}") + LOOK_THEN_LEAVE_TRACES
    before = time.time()
    seen = json.loads(stdout_of(ask, code, **fields))
    return {**seen, "earliest": before, "latest": time.time()}


def assert_copies_are_fresh(ask, with_numpy=True):
    """The service must run on this machine's clock."""
    copies = [look(ask, with_numpy)]
    time.sleep(3 * CLOCK_TOLERANCE_SECONDS)  # so that a clock that stood still would show
    copies += [look(ask, with_numpy) for _ in range(COPIES - 1)]

    assert len({copy["origin"] for copy in copies}) == 1, "they are not copies of one snapshot"
    for source in copies[0]["values"]:
        assert len({copy["values"][source] for copy in copies}) == COPIES, f"{source} repeats"
    for copy in copies:
        assert copy["earliest"] - CLOCK_TOLERANCE_SECONDS < copy["now"], copy
        assert copy["now"] < copy["latest"] + CLOCK_TOLERANCE_SECONDS, copy
        assert copy["traces"] == []

    # The control: in one sandbox, the same block finds each trace.
    session = ask({"op": "open"})["session"]["id"]
    look(ask, False, session=session)
    assert len(look(ask, False, session=session)["traces"]) == 7
    ask({"op": "close", "session": session})


def status_of(pid):
    """Empty if it has ended."""
    try:
        return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    except (FileNotFoundError, ProcessLookupError):
        return {}


def name_of(pid):
    return status_of(pid).get("Name", "")


def own_mib(pid):
    """What would be freed if the process ended: not the pages of the snapshot that it has only read."""
    status = status_of(pid)
    return sum(int(status.get(key, "0").split()[0]) for key in ("RssAnon", "RssShmem", "VmPTE")) / 1024
