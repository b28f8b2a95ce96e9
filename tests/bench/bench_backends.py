"""Each back end's time to start a sandbox, its latency from the pool, and its memory."""

import contextlib
import time
from statistics import median

import pytest
import runtimes
from bench_footprint import family, pss_mib
from figures import timed_ms
from harness import Service, descendants
from load import PRINT, Client

SESSIONS = 4
POOL_SIZE = 2


def measure(options, profile, env=None, engine=None):
    def held_mib():
        return pss_mib(family(service) + (descendants(engine.process.pid) if engine else []))

    with Service(config={"slots": 1, "profiles": {"default": profile}}, env=env) as service:
        client = Client(service)
        # Jobs that follow each other use the pool up, and then come as fast as sandboxes start.
        client.sustain(PRINT, 2 * POOL_SIZE, window=1)
        start_ms = 1000 / client.sustain(PRINT, options.count(8), window=1)
        refill_seconds = 0.05 + 2 * POOL_SIZE * start_ms / 1000
        pooled = []
        for _ in range(options.count(7)):
            time.sleep(refill_seconds)
            pooled.append(timed_ms(client.run, PRINT))
        time.sleep(2 * refill_seconds)
        before = held_mib()
        for _ in range(SESSIONS):
            session = service.request({"op": "open"})["session"]["id"]
            PRINT.check(service.run(PRINT.code, session=session))
        time.sleep(2 * refill_seconds)
        return start_ms, median(pooled), (held_mib() - before) / SESSIONS


def run(sheet, options):
    rows = [["native", *measure(options, {})]]
    for name in filter(options.wants, runtimes.PROGRAMS):
        with contextlib.ExitStack() as stack:
            try:
                runtime = stack.enter_context(runtimes.prepared(name))
            except pytest.skip.Exception as reason:
                print(f"{name} is left out: {reason}")
                continue
            rows.append([name, *measure(options, runtime.profile, runtime.env, runtime.engine)])
    sheet.table(["back end", "ms a job, pool empty", "ms from the pool", "MiB a sandbox"], rows)
