"""A command in an open workspace, against bash in a fresh bubblewrap, and what an idle workspace costs."""

import collections
import time
from statistics import median

import peers
from bench_footprint import family, pss_mib
from figures import spread, timed_ms
from harness import Service
from load import Client, Program

TRUE = Program("true", "true", "")
PROGRAM = Program("/bin/true", "/bin/true", "")
# Only the way through the service and the two commits.
NO_CODE = Program("no code", "", "")
PAUSE_SECONDS = 0.02
QUICK_TURNS = 4
SESSIONS = 30


def open_workspace(service):
    client = Client(service)
    session = service.request({"op": "open"})["session"]["id"]

    def run(program):
        fields = {"op": "processes"} if program is NO_CODE else {"language": "bash", "code": program.code}
        client.send(session=session, **fields)
        program.check(client.receive())

    return run


def in_bubblewrap(program):
    peers.check([*peers.BUBBLEWRAP, "bash", "-c", program.code], program)


def latency(sheet, options, service):
    run = open_workspace(service)
    turns = [
        *[("lockgate", run, TRUE), ("lockgate, /bin/true", run, PROGRAM)] * QUICK_TURNS,
        *[("lockgate, no code", run, NO_CODE)] * QUICK_TURNS,
        ("bubblewrap", in_bubblewrap, TRUE),
    ]
    samples = collections.defaultdict(list)
    for _ in range(options.count(50)):
        for name, contestant, program in turns:
            time.sleep(PAUSE_SECONDS)
            samples[name].append(timed_ms(contestant, program))
        samples["lockgate, no pause"] += [timed_ms(run, TRUE) for _ in range(QUICK_TURNS)]
    sheet.table(["true", "samples", "median ms", "p99 ms"], [[n, *spread(s)] for n, s in samples.items()])
    ratio = median(samples["lockgate"]) / median(samples["bubblewrap"])
    sheet.target("true in a workspace over bubblewrap", ratio, at_most=0.25)


def footprint(sheet, service):
    time.sleep(1)
    before = pss_mib(family(service))
    for _ in range(SESSIONS):
        open_workspace(service)(TRUE)
    time.sleep(1)
    sheet.target("idle workspace, MiB of PSS", (pss_mib(family(service)) - before) / SESSIONS, at_most=5)


def run(sheet, options):
    with Service("--workspace") as service:
        latency(sheet, options, service)
        footprint(sheet, service)
