"""A quiet tenant's latency while another floods at ten times capacity, and the service's memory meanwhile."""

import collections
import json
import multiprocessing
import time

import zmq
from bench_footprint import pss_mib
from figures import p99, spread
from harness import ROLES, Service
from load import PRINT, Client
from wire import tenant_endpoint

QUIET_RATE = 25
OVERLOAD = 10
TICK_SECONDS = 0.02


def flood(endpoint, rate, seconds, report):
    """In a process of its own, and as cheaply as can be, since it shares the cores with what it measures."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger = socket.sndhwm = socket.rcvhwm = 0
        socket.connect(endpoint)
        request = json.dumps({"code": PRINT.code}).encode()
        counts = collections.Counter()
        start = time.monotonic()
        while (elapsed := time.monotonic() - start) < seconds:
            for _ in range(round(elapsed * rate) - counts["sent"]):
                socket.send(request)
                counts["sent"] += 1
            while socket.events & zmq.POLLIN:
                counts["ok" if b'"status":"ok"' in socket.recv() else "refused"] += 1
            time.sleep(TICK_SECONDS)
        report.send(dict(counts))


def run(sheet, options):
    count = options.count(500)
    with Service(config={"tenants": {"quiet": {}, "loud": {}}}) as service:
        quiet = Client(service, tenant_endpoint(service, "quiet"))
        loud = tenant_endpoint(service, "loud")
        capacity = Client(service, loud).sustain(PRINT, 1000, window=8)
        quiet.run(PRINT)
        time.sleep(1)
        alone = quiet.at_rate(PRINT, count, QUIET_RATE)

        seconds = count / QUIET_RATE
        processes = multiprocessing.get_context("fork")
        counts, report = processes.Pipe()
        flooder = processes.Process(target=flood, args=(loud, OVERLOAD * capacity, 2 * seconds + 6, report))
        flooder.start()
        time.sleep(5)  # its queue fills up
        roles = [service.role_pid(name) for name in ROLES]
        flooded = quiet.at_rate(PRINT, count, QUIET_RATE)
        middle = pss_mib(roles)
        flooded += quiet.at_rate(PRINT, count, QUIET_RATE)
        end = pss_mib(roles)
        print(f"capacity: {capacity:.0f} jobs a second; the flood's jobs: {counts.recv()}")
        flooder.join()
    sheet.table(
        ["quiet tenant", "samples", "median ms", "p99 ms"],
        [["alone", *spread(alone)], ["flooded", *spread(flooded)]],
    )
    print(f"the roles' PSS: {middle:.1f} MiB halfway through, {end:.1f} at the end")
    sheet.target("flooded p99 over idle p99", p99(flooded) / p99(alone), at_most=3)
    sheet.target("memory at the end over halfway", end / middle, at_most=1.1)
