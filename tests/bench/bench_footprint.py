"""A cold `lockgate run`, and what an idle service and an idle session cost."""

import re
import shutil
import time
from pathlib import Path
from statistics import median

import peers
from figures import spread, timed_ms
from harness import BINARY, Service, descendants, is_alive, scratch_folder
from load import PRINT, Client

IDLE_SECONDS = 10
SESSIONS = 50


def family(service):
    return [service.process.pid, *descendants(service.process.pid)]


def pss_mib(pids):
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in filter(is_alive, pids))
    return sum(int(re.search(r"Pss:\s*(\d+)", rollup)[1]) for rollup in rollups) / 1024


def cpu_seconds(pids):
    tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def cold_run(sheet, options):
    state = scratch_folder()
    contestants = {
        "lockgate run": lambda program: peers.check(
            [BINARY, "run", "--state", state, "-c", program.code], program
        ),
        "bubblewrap": peers.behind(peers.BUBBLEWRAP),
    }
    samples = {name: [] for name in contestants}
    try:
        for _ in range(options.count(30)):
            for name, contestant in contestants.items():
                time.sleep(0.05)
                samples[name].append(timed_ms(contestant, PRINT))
    finally:
        shutil.rmtree(state)
    sheet.table(
        ["from cold", "samples", "median ms", "p99 ms"], [[n, *spread(s)] for n, s in samples.items()]
    )
    ratio = median(samples["lockgate run"]) / median(samples["bubblewrap"])
    sheet.target("cold run over bubblewrap", ratio, at_most=3)


def at_rest(sheet):
    with Service() as service:
        Client(service).run(PRINT)
        time.sleep(1)
        pids = family(service)
        before = cpu_seconds(pids)
        time.sleep(IDLE_SECONDS)
        sheet.target("idle service, % CPU", 100 * (cpu_seconds(pids) - before) / IDLE_SECONDS, at_most=0.05)
        idle = pss_mib(pids)
        sheet.target("idle service, MiB of PSS", idle, at_most=50)
        for _ in range(SESSIONS):
            session = service.request({"op": "open"})["session"]["id"]
            PRINT.check(service.run(PRINT.code, session=session))
        time.sleep(1)
        sheet.target("idle session, MiB of PSS", (pss_mib(family(service)) - idle) / SESSIONS, at_most=3)


def run(sheet, options):
    cold_run(sheet, options)
    at_rest(sheet)
