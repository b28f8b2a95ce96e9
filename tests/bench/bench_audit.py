"""`audit list` and fetch by id, in a log of 100,000 jobs and in one of a million."""

import contextlib
import random
import shutil
from statistics import median

from audit_sink import Sink, admission, ending
from figures import timed_ms
from harness import run_lockgate, scratch_folder

BATCH = 250
# Equally quick is 1. The rest is room for noise, and for one more level in each index.
AS_QUICK = 1.5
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


def run(sheet, options):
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
