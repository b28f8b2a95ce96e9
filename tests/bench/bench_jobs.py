"""Latency and jobs a second, against other ways to run a block."""

import collections
import os
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import peers
from figures import p99, spread, timed_ms
from harness import Service
from load import PANDAS, PRINT, Client

CORES = len(os.sched_getaffinity(0))
# An agent thinks between blocks. Every contestant gets this pause before each job, in seconds.
PAUSE = {PRINT: 0.02, PANDAS: 0.06}
# How many times better than bubblewrap the latency and the rate must be.
TARGETS = {PRINT: (12, 8), PANDAS: (60, 18)}
ROUNDS = {PRINT: 30, PANDAS: 8}
BURST = {PRINT: 1000, PANDAS: 200}
QUICK_TURNS = 8


def latencies(contestants, client, program, rounds):
    samples = collections.defaultdict(list)
    for _ in range(rounds):
        for name, contestant in contestants.items():
            for _ in range(QUICK_TURNS if name in ("lockgate", "fork") else 1):
                time.sleep(PAUSE[program])
                samples[name].append(timed_ms(contestant, program))
        samples["lockgate, no pause"] += [timed_ms(client.run, program) for _ in range(4 * QUICK_TURNS)]
    return samples


def rates(client, bubblewrap, program, count):
    """The median of three bursts each, taken in turns."""
    ours, theirs = [], []
    few = max(2 * CORES, count // 20)
    with ThreadPoolExecutor(CORES) as pool:
        for _ in range(3):
            ours.append(client.sustain(program, count, window=4 * CORES))
            theirs.append(few * 1000 / timed_ms(lambda: list(pool.map(bubblewrap, [program] * few))))
    return median(ours), median(theirs)


def stage_means(service, client, program, count):
    before = service.status()["stats"]["stages"]
    for _ in range(count):
        time.sleep(PAUSE[program])
        client.run(program)
    after = service.status()["stats"]["stages"]
    return {name: (after[name]["sum_us"] - before[name]["sum_us"]) / count / 1000 for name in after}


def measure(sheet, options, service, program):
    client = Client(service)
    client.run(program)
    with peers.available(program, options.wants) as others:
        samples = latencies(
            {"lockgate": client.run, **others}, client, program, options.count(ROUNDS[program])
        )
        ours, theirs = rates(client, others["bubblewrap"], program, options.count(BURST[program]))
    samples["lockgate, half load"] = loaded = client.at_rate(program, options.count(BURST[program]), ours / 2)
    stages = stage_means(service, client, program, options.count(50))

    cold = median(samples["bubblewrap"])
    order = sorted(samples, key=lambda name: median(samples[name]))
    sheet.table(
        [program.name, "samples", "median ms", "p99 ms", "times quicker than bubblewrap"],
        [[name, *spread(samples[name]), cold / median(samples[name])] for name in order],
    )
    sheet.table(["stage", *stages], [["mean ms", *stages.values()]])
    print(f"jobs a second: lockgate {ours:.0f}, bubblewrap {theirs:.1f}")
    latency, rate = TARGETS[program]
    sheet.target(f"{program.name}, latency ratio", cold / median(samples["lockgate"]), at_least=latency)
    sheet.target(f"{program.name}, rate ratio", ours / theirs, at_least=rate)
    sheet.target(f"{program.name}, p99 over median at half load", p99(loaded) / median(loaded), at_most=3)


def run(sheet, options):
    with Service() as service:
        print("missing protections:", ", ".join(service.run("")["sandbox"]["missing"]) or "none")
        for program in (PRINT, PANDAS):
            measure(sheet, options, service, program)
