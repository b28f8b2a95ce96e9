"""A quiet tenant's latency while another abuses each resource in turn; and jobs that only wait."""

import multiprocessing
import os
import time
from pathlib import Path

from abuses import ABUSES, LARGE, MIB, Abuser, audit_bytes, large_code
from confined_commands import status_of
from figures import p99, spread, timed_ms
from harness import ROLES, Service
from load import PRINT, Client, Program
from wire import tenant_endpoint

QUIET_RATE = 25
LEAD_SECONDS = 3
QUEUE_MIB = 512
AUDIT_MIB = 768
CONFIG = {
    "drain_timeout": 0,
    "queue": {"mib": QUEUE_MIB},
    "tenants": {"quiet": {}, "loud": {"user_quota": {"audit_mib": AUDIT_MIB}}},
}
SLEEPER = Program("sleep", "import time\ntime.sleep(0.5)", "")


def abuse_and_report(abuse, endpoint, seconds, report):
    abuser = Abuser(endpoint, abuse.__name__, seconds)
    abuse(abuser)
    report.send(", ".join(f"{count} {status}" for status, count in abuser.counts.most_common()))
    os._exit(0)  # it may leave hundreds of MiB unsent


def log_mib(service):
    return sum(path.stat().st_size for path in Path(service.state, "audit").iterdir()) / MIB


def measure(abuse, count):
    """On a service of its own. The idle samples come just before, so that the host's drift cancels out."""
    with Service(config=CONFIG) as service:
        quiet, endpoint = Client(service, tenant_endpoint(service, "quiet")), tenant_endpoint(service, "loud")
        roles = {name: service.role_pid(name) for name in ROLES}
        for client in (Client(service, endpoint), quiet):
            client.run(PRINT)
        time.sleep(1)
        idle = quiet.at_rate(PRINT, max(count // 2, 1), QUIET_RATE)

        processes = multiprocessing.get_context("fork")
        answers, report = processes.Pipe()
        seconds = LEAD_SECONDS + count / QUIET_RATE
        abuser = processes.Process(target=abuse_and_report, args=(abuse, endpoint, seconds, report))
        abuser.start()
        quiet.at_rate(PRINT, LEAD_SECONDS * QUIET_RATE, QUIET_RATE)
        samples = quiet.at_rate(PRINT, count, QUIET_RATE)
        assert answers.poll(120), f"{abuse.__name__} did not end"
        abuser.join()
        restarts = sum(role["restarts"] for role in service.status()["service"]["roles"].values())
        peak_mib = sum(int(status_of(pid).get("VmHWM", [0])[0]) for pid in roles.values()) / 1024
        return idle, samples, restarts, peak_mib, log_mib(service), answers.recv()


def run_sleepers(sheet):
    with Service("--slots=2") as service:
        client = Client(service)
        client.run(PRINT)
        seconds = timed_ms(client.sustain, SLEEPER, 32, 32) / 1000
    sheet.target("seconds for 32 jobs that each sleep half a second, on 2 slots", seconds, at_most=1.5)


def run(sheet, options):
    run_sleepers(sheet)
    runs = {abuse: measure(abuse, options.count(500)) for abuse in ABUSES if options.wants(abuse.__name__)}
    idle = [sample for figures in runs.values() for sample in figures[0]]
    sheet.table(
        ["abuse", "samples", "median ms", "p99 ms", "the roles' peaks, MiB", "log, MiB", "its answers"],
        [["none", *spread(idle), "", "", ""]]
        + [[abuse.__name__, *spread(figures[1]), *figures[3:]] for abuse, figures in runs.items()],
    )
    for abuse, (_, samples, *_) in runs.items():
        sheet.target(
            f"{abuse.__name__}: p99 over idle p99",
            p99(samples) / p99(idle),
            at_most=5 if abuse is large_code else 3,
        )
    sheet.target("restarts of roles", sum(figures[2] for figures in runs.values()), at_most=0)
    sheet.target(
        "the roles' peaks over queue.mib", max(figures[3] for figures in runs.values()) / QUEUE_MIB, at_most=3
    )
    if audit_bytes in runs:
        overdraft = (runs[audit_bytes][4] - AUDIT_MIB) / (LARGE / MIB)
        sheet.target("results stored beyond the audit quota, of 4 under way", overdraft, at_most=5)
