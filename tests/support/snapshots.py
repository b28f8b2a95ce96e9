"""Checks for every back end that has snapshots. `ask` sends a request to a service, and returns the reply."""

import json
import time
from pathlib import Path

COPIES = 10
CLOCK_TOLERANCE_SECONDS = 0.5
MOST_IDLE_MIB = 64

# The hash seed is chosen as an interpreter starts, so only copies of one snapshot agree on it.
LOOK_THEN_LEAVE_TRACES = """
import builtins, json, os, random, time, uuid
import numpy

now = time.time()
folders = [".", "/tmp", "/dev/shm", os.path.expanduser("~")]
traces = [path for folder in folders if os.path.exists(path := f"{folder}/trace")]
traces += [holder.__name__ for holder in (builtins, numpy) if hasattr(holder, "trace_of_job")]
traces += ["environment"] * ("TRACE" in os.environ)
with open("/dev/urandom", "rb", buffering=0) as device:
    values = {
        "os.urandom": os.urandom(16).hex(),
        "/dev/urandom": device.read(16).hex(),
        "random": random.random(),
        "numpy": numpy.random.rand(),
        "numpy's default_rng": numpy.random.default_rng().random(),
        "uuid4": str(uuid.uuid4()),
    }
print(json.dumps({"origin": hash("origin"), "now": now, "traces": traces, "values": values}))

builtins.trace_of_job = numpy.trace_of_job = os.environ["TRACE"] = "left"
for folder in folders:
    with open(f"{folder}/trace", "w") as file:
        file.write("left")
"""


def stdout_of(ask, code, **fields):
    reply = ask({"code": code, **fields})
    assert reply["status"] == "ok", reply
    return reply["stdout"]


def origin(ask, **fields):
    """Equal for two jobs only if they ran in copies of one interpreter."""
    return stdout_of(ask, "print(hash('origin'))", **fields)


def look(ask, **fields):
    before = time.time()
    seen = json.loads(stdout_of(ask, LOOK_THEN_LEAVE_TRACES, **fields))
    return {**seen, "earliest": before, "latest": time.time()}


def assert_copies_are_fresh(ask):
    """The profile's interpreter needs numpy, and the service must run on this machine's clock."""
    copies = [look(ask)]
    time.sleep(3 * CLOCK_TOLERANCE_SECONDS)  # so that a clock that stood still would show
    copies += [look(ask) for _ in range(COPIES - 1)]

    assert len({copy["origin"] for copy in copies}) == 1, "they are not copies of one snapshot"
    for source in copies[0]["values"]:
        assert len({copy["values"][source] for copy in copies}) == COPIES, f"{source} repeats"
    for copy in copies:
        assert copy["earliest"] - CLOCK_TOLERANCE_SECONDS < copy["now"], copy
        assert copy["now"] < copy["latest"] + CLOCK_TOLERANCE_SECONDS, copy
        assert copy["traces"] == []

    # The control: in one sandbox, the same block finds each trace.
    session = ask({"op": "open"})["session"]["id"]
    look(ask, session=session)
    assert len(look(ask, session=session)["traces"]) == 7
    ask({"op": "close", "session": session})


def own_mib(pid):
    """What would be freed if the process ended. Pages of a snapshot that only it has read are not its own."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return (
        sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem", "VmPTE")))
        / 1024
    )
