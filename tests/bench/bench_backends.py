"""Each back end's time to start a sandbox, its latency from the pool, and its memory."""

import contextlib
import subprocess
import time
from statistics import median

import first_release
import pytest
import runtimes
import snapshots
import zmq
from bench_footprint import family, pss_mib
from figures import timed_ms
from harness import BINARY, Service, descendants
from load import PANDAS, PRINT, Client

SESSIONS = 4
POOL_SIZE = 3
# How many times as quick a pandas job must be as in the first release, which had no snapshots.
SPEED_UPS = {"gvisor": 3, "microvm": 10}


def serve(profile, **options):
    profile = {**profile, "limits": {"timeout": 300}}
    return Service(config={"slots": 1, "profiles": {"default": profile}}, **options)


def connect(service):
    client = Client(service)
    client.socket.setsockopt(zmq.RCVTIMEO, runtimes.SLOWEST_REPLY_MS)
    return client


def pool_empty_ms(client, program, count):
    """Jobs that follow each other use the pool up, and then come as fast as sandboxes start."""
    client.sustain(program, 2 * POOL_SIZE, window=1)
    return 1000 / client.sustain(program, count, window=1)


def measure(options, profile, env=None, engine=None):
    def held_mib():
        return pss_mib(family(service) + (descendants(engine.process.pid) if engine else []))

    with serve(profile, env=env) as service:
        client = connect(service)
        start_ms = pool_empty_ms(client, PRINT, options.count(20))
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
        machines = [pid for pid in family(service) if snapshots.name_of(pid).startswith("qemu")]
        own_mib = max(map(snapshots.own_mib, machines), default=None)
        return [start_ms, median(pooled), (held_mib() - before) / SESSIONS], own_mib


def pandas_ms(profile, binary, count):
    with serve(profile, binary=binary) as service:
        return pool_empty_ms(connect(service), PANDAS, count)


def compare_with_first_release(options, runtime):
    binary = first_release.build() / "lockgate"
    profile = dict(runtime.profile)
    if "image" in profile:
        profile["image"] = runtime.folder / "first-release.img"
        flags = ["--output", profile["image"], "--kernel", runtimes.guest_kernel()]
        subprocess.run([binary, "image", "build", *flags], check=True, capture_output=True)
    return pandas_ms(profile, binary, options.count(8)), pandas_ms(runtime.profile, BINARY, options.count(30))


def run(sheet, options):
    rows, speed_ups, idle_vm_mib = [["native", *measure(options, {})[0]]], [], None
    for name in filter(options.wants, runtimes.PROGRAMS):
        with contextlib.ExitStack() as stack:
            try:
                runtime = stack.enter_context(runtimes.prepared(name, with_packages=name in SPEED_UPS))
            except pytest.skip.Exception as reason:
                print(f"{name} is left out: {reason}")
                continue
            figures, own_mib = measure(options, runtime.profile, runtime.env, runtime.engine)
            rows.append([name, *figures])
            idle_vm_mib = own_mib or idle_vm_mib
            if name in SPEED_UPS:
                speed_ups.append([name, *compare_with_first_release(options, runtime)])
    sheet.table(["back end", "ms a job, pool empty", "ms from the pool", "MiB a sandbox"], rows)
    sheet.table(["pandas, pool empty", f"ms a job at {first_release.COMMIT}", "from a snapshot"], speed_ups)
    for name, before_ms, now_ms in speed_ups:
        sheet.target(f"{name}, times as quick from a snapshot", before_ms / now_ms, at_least=SPEED_UPS[name])
    if idle_vm_mib:
        sheet.target("MiB of an idle VM session's own", idle_vm_mib, at_most=snapshots.MOST_IDLE_MIB)
