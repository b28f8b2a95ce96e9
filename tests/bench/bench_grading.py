"""Tests graded a second by /run_code, with the config of docs/grading.md, and their size in the log."""

import json
import re
import sqlite3
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import yaml
from harness import DEADLINE_SECONDS, ROOT
from http_service import HttpService

CALLERS = 64
# As in the wrapper that verl puts around a function. Its imports are most of a short test's cost.
MODULES = (
    "string re datetime collections heapq bisect copy math random statistics itertools functools json typing"
)
IMPORTS = "import traceback\n" + "".join(f"from {name} import *\n" for name in MODULES.split())
SOLUTION = "print(sum(map(int, input().split())))"
PROGRAMS = {"Reads stdin": SOLUTION, "With verl's imports": IMPORTS + SOLUTION}


def documented_config():
    page = (ROOT / "docs/grading.md").read_text()
    return yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])


def by_service(service):
    """With a new connection for each test, as verl does."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def grade(code, stdin):
        body = json.dumps({"code": code, "language": "python", "stdin": stdin, "memory_limit_MB": 1024})
        request = urllib.request.Request(
            f"{service.url}/run_code", body.encode(), {"Content-Type": "application/json"}
        )
        with opener.open(request, timeout=DEADLINE_SECONDS) as response:
            return json.load(response)["run_result"]["stdout"]

    return grade


def by_plain_python(code, stdin):
    return subprocess.check_output(["/usr/bin/python3", "-c", code], input=stdin, text=True)


def rate(grade, code, count):
    start = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as pool:
        printed = list(pool.map(lambda n: grade(f"{code}  # {n}", f"{n} 1"), range(count)))
    assert printed == [f"{n + 1}\n" for n in range(count)]
    return count / (time.perf_counter() - start)


def log_size(service):
    with closing(sqlite3.connect(f"file:{service.state}/audit/audit.db?mode=ro", uri=True)) as log:
        return log.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]


def run(sheet, options):
    count = options.count(2000)
    rows = []
    for name, code in PROGRAMS.items():
        with HttpService(config=documented_config()) as service:
            rate(by_service(service), code, CALLERS)
            before = log_size(service)
            served = rate(by_service(service), code, count)
            added_kib = (log_size(service) - before) / count / 1024
        rows.append([name, served, rate(by_plain_python, code, max(count // 4, 1)), added_kib])
    sheet.table(["test", "a second", "a second, with a new Python each", "KiB of log each"], rows)
