"""Many jobs that end in every way: the service holds no more than after a few, and restarts lose none.

LOCKGATE_SOAK_JOBS sets how many are pushed in the slow run.
"""

import collections
import itertools
import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import zmq
from harness import ROLES, SANITIZED, children, descendants, is_alive, receive, wait_until
from host import require_root
from replaying import cgroups_made_by
from wire import assert_sound_chain, audit_jobs, push

SLOTS = 2
CONFIG = {"slots": SLOTS, "limits": {"processes": 8, "disk_mib": 2, "output_kib": 8, "memory_mib": 64}}
STEADY_LOOKS, MOST_LOOKS = 4, 100
# The allocator's pools fill up, and so does SQLite's page cache as the log grows.
USUAL_ALLOWANCE_KIB, AUDIT_ALLOWANCE_KIB = 512, 3072

SLEEP = "import time\nprint('started', flush=True)\ntime.sleep(20)\n"
FORK = """import os, time
for _ in range({}):
    if os.fork() == 0:
        os.setsid()
        time.sleep(20)
        os._exit(0)
"""
# The status, and the request. Each is bounded by its own code too.
JOBS = [
    ("ok", {"code": "print(6 * 7)"}),
    ("ok", {"code": "print(input())", "stdin": "text\n", "env": {"NAME": "value"}}),
    ("ok", {"code": "open('out.txt', 'w').write(open('in').read())", "files": [{"name": "in", "size": 4}]}),
    ("ok", {"code": "for n in range(5):\n    print(n, flush=True)", "stream": True}),
    ("ok", {"code": FORK.format(2)}),
    ("error", {"code": "1 / 0"}),
    ("error", {"code": "open('/etc/shadow')"}),
    ("error", {"code": "import socket\nsocket.socket()"}),
    ("error", {"code": "import os\nos.kill(os.getpid(), 9)"}),
    ("killed", {"code": "import os, time\nos.write(255, b'\\xff' * 64)\ntime.sleep(20)"}),
    ("rejected", {"code": "eval('1')"}),
    ("rejected", {"code": "def broken(:"}),
    ("invalid", {"code": "1", "unknown": 1}),
    ("timeout", {"code": SLEEP, "timeout": 0.02}),
    ("limit", {"code": "held = b'x' * (48 << 20)", "memory_mib": 16}),
    ("limit", {"code": FORK.format(12)}),
    # The file stays behind: the allocator may keep a freed buffer of its size, which looks like growth.
    (
        "limit",
        {"code": "with open('large', 'wb') as file:\n    file.write(bytes(4 << 20))", "collect": False},
    ),
    ("limit", {"code": "for _ in range(1024):\n    print('x' * 1023)"}),
    ("cancelled", {"code": SLEEP, "stream": True}),
    ("session", {"code": "kept = 1"}),
]
PUSHED = [
    ("ok", {"code": "print(6 * 7)"}),
    ("rejected", {"code": "eval('1')"}),
    ("error", {"code": "int(input())", "stdin": "text\n", "env": {"NAME": "value"}}),
    ("invalid", {"code": "1", "unknown": 1}),
    ("rejected", {"code": "def broken(:"}),
]
PUSHED_AT_ONCE = 100
MOST_BETWEEN_RESTARTS = 5000


def send(service, socket, job, id):
    status, request = job
    if status == "session":
        request = {**request, "session": service.request({"op": "open"})["session"]["id"]}
    frames = [b"data"] * len(request.get("files", []))
    socket.send_multipart([json.dumps({**request, "id": id}).encode(), *frames])
    return status, request


def run_mixed(service, numbers):
    """Keeps the slots and the queue busy. Returns how many jobs ended with each status."""
    waiting, ended = {}, collections.Counter()
    unsent = iter(numbers)
    with service.socket(zmq.DEALER) as socket:
        while True:
            for number in itertools.islice(unsent, 2 * SLOTS - len(waiting)):
                waiting[f"job-{number}"] = send(service, socket, JOBS[number % len(JOBS)], f"job-{number}")
            if not waiting:
                return ended
            reply = receive(socket)
            status, request = waiting[reply["id"]]
            if reply["type"] != "result":
                if status == "cancelled":
                    service.request({"op": "cancel", "id": reply["id"]})
                continue
            if status == "session":
                status = "ok"
                service.request({"op": "close", "session": request["session"]})
            assert reply["status"] == status, (request, reply)
            ended[status] += 1
            del waiting[reply["id"]]


def holdings(service, roles):
    """What the service holds: counts, and the private memory of each long-lived process."""
    zygotes = {f"zygote {number}": pid for number, pid in enumerate(children(roles["launcher"]))}
    trees = cgroups_made_by(roles["launcher"])
    counts = {
        "processes": len(descendants(service.process.pid)),
        "cgroups": sum(len(list(os.walk(tree))) for tree in trees),
        "files in the state folder": len(list(service.state.rglob("*"))),
    }
    memory = {}
    for name, pid in {"serve": service.process.pid, **roles, **zygotes}.items():
        folder = Path(f"/proc/{pid}")
        counts[f"descriptors of {name}"] = len(os.listdir(folder / "fd"))
        counts[f"mounts of {name}"] = (folder / "mountinfo").read_text().count("\n")
        memory[name] = int(re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1])
    return counts, memory


def holdings_at_rest(service, roles, expected=None):
    """Single jobs use up the spare sandboxes that a burst called for, until the counts stay the same."""
    seen = collections.deque(maxlen=STEADY_LOOKS)
    for _ in range(MOST_LOOKS):
        service.run("pass")
        time.sleep(0.1)
        counts, memory = holdings(service, roles)
        seen.append(counts)
        if seen.count(expected or counts) == STEADY_LOOKS:
            break
    return counts, memory


@pytest.mark.parametrize("count", [200, pytest.param(10000, marks=pytest.mark.slow)])
def test_mixed_jobs_leak_no_process_descriptor_mount_cgroup_or_memory(serve, scratch, count):
    require_root("the roles hide their descriptors from all but root")
    rules = scratch / "rules.yaml"
    rules.write_text("version: 1\nextends: default\noverrides: {start-process: warn}\n")  # for os.fork
    service = serve("--rules", rules, config=CONFIG)
    roles = {name: service.role_pid(name) for name in ROLES}
    warm_up = max(2 * len(JOBS), count // 10)
    for _ in range(8):  # past the log's first checkpoint, after which SQLite keeps one more descriptor
        assert service.run("open('f', 'wb').write(bytes(1 << 20))")["status"] == "ok"
    run_mixed(service, range(warm_up))
    counts_before, memory_before = holdings_at_rest(service, roles)

    ended = run_mixed(service, range(warm_up, warm_up + count))
    counts, memory = holdings_at_rest(service, roles, counts_before)
    growth = {name: memory[name] - memory_before[name] for name in memory_before}
    print(f"ended: {dict(ended)}\nheld: {counts}\ngrowth in KiB: {growth}")
    assert ended.total() == count
    assert {name: service.role_pid(name) for name in ROLES} == roles
    assert counts == counts_before
    if not SANITIZED:
        allowed = collections.defaultdict(lambda: USUAL_ALLOWANCE_KIB, audit=AUDIT_ALLOWANCE_KIB)
        assert {name: kib for name, kib in growth.items() if kib > allowed[name]} == {}

    everyone = descendants(service.process.pid)
    assert service.stop() == 0
    wait_until(lambda: not any(map(is_alive, everyone)), timeout=10)
    assert cgroups_made_by(roles["launcher"]) == []


def restart_leaving_nothing(service):
    everyone, launcher = descendants(service.process.pid), service.role_pid("launcher")
    assert service.stop() == 0
    wait_until(lambda: not any(map(is_alive, everyone)), timeout=10)
    assert cgroups_made_by(launcher) == []
    service.process.stdout.close()
    service.start()


@pytest.mark.parametrize(
    "count", [1000, pytest.param(int(os.environ.get("LOCKGATE_SOAK_JOBS", 20000)), marks=pytest.mark.slow)]
)
def test_each_pushed_job_gets_one_answer_across_graceful_restarts(serve, count):
    service = serve(config={**CONFIG, "drain_timeout": 4})
    source, sink = service.socket(zmq.PUSH), service.socket(zmq.PULL)
    between_restarts = min(count // 4, MOST_BETWEEN_RESTARTS)
    unsent, waiting, restarts = iter(range(count)), set(), []
    with ThreadPoolExecutor(1) as operator:
        for answered in range(count):
            for number in itertools.islice(unsent, PUSHED_AT_ONCE - len(waiting)):
                push(source, id=str(number), **PUSHED[number % len(PUSHED)][1])
                waiting.add(number)
            if answered % between_restarts == between_restarts // 2:
                restarts.append(operator.submit(restart_leaving_nothing, service))
            assert sink.poll(60_000), f"never answered: {sorted(waiting)}"
            result = receive(sink)
            waiting.remove(number := int(result["id"]))
            assert result["status"] == PUSHED[number % len(PUSHED)][0], result
    for restart in restarts:
        restart.result()
    assert not sink.poll(200)
    assert "level=error" not in service.log()

    # A job that was admitted and then deferred has an earlier record, of not having run.
    jobs = [job for job in audit_jobs(service) if job["status"] != "unavailable"]
    assert sorted(int(job["id"]) for job in jobs) == list(range(count))
    assert_sound_chain(service)
    print(f"{len(restarts)} restarts; {dict(collections.Counter(job['status'] for job in jobs))}")
