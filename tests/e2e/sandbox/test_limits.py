"""Each limit ends a job with its own name, keeps the output so far, and spares a job that stays within it."""

import pytest
from harness import Service
from host import skip_or_fail_in_ci

LIMITS = {"memory_mib": 96, "disk_mib": 8, "processes": 8, "output_kib": 16, "cpu_seconds": 1, "cpus": 0.5}


@pytest.fixture(scope="module")
def tight():
    with Service("--no-gate", config={"limits": LIMITS}) as service:
        yield service


@pytest.fixture
def with_cgroups(tight):
    missing = [name for name in tight.run("")["sandbox"]["missing"] if name.startswith("cgroup")]
    if missing:
        skip_or_fail_in_ci(f"this host gives the tests no {missing}")
    return tight


def assert_limit(reply, name):
    assert (reply["status"], reply["limit"], reply["error"]["name"]) == ("limit", name, "Limit"), reply
    assert reply["stdout"].startswith("before\n")


@pytest.mark.parametrize(
    ("name", "within", "beyond"),
    [
        ("memory", "b'x' * (48 << 20)", "b'x' * (128 << 20)"),
        ("memory", "bytearray(1 << 20)", "bytearray(1 << 50)"),
        ("disk", "open('f', 'wb').write(bytes(6 << 20))", "open('f', 'wb').write(bytes(9 << 20))"),
        (
            "disk",
            "[open(f'{d}/f', 'wb').write(bytes(2 << 20)) for d in ('.', '/tmp', '/dev/shm')]",
            "[open(f'{d}/f', 'wb').write(bytes(3 << 20)) for d in ('.', '/tmp', '/dev/shm')]",
        ),
        (
            "disk",
            "[open(f'/tmp/{i}', 'w') and 0 for i in range(500)]",
            "[open(f'/tmp/{i}', 'w') and 0 for i in range(5000)]",
        ),
        ("cpu", "sum(range(1000))", "[sum(range(10**6)) for _ in range(10**5)]"),
        ("output", "print('x' * (200 << 10))", "[print('x' * 1024) for _ in range(10**6)]"),
    ],
)
def test_a_limit_is_named(tight, name, within, beyond):
    assert tight.run(f"_ = {within}")["status"] == "ok"
    assert_limit(tight.run(f"print('before')\n_ = {beyond}"), name)


@pytest.mark.parametrize(
    "start",
    ["threading.Thread(target=time.sleep, args=(30,), daemon=True).start()", "os.fork() or time.sleep(30)"],
)
def test_processes_and_threads_are_counted(with_cgroups, start):
    code = f"import os, threading, time\nprint('before')\nfor _ in range(%d): {start}"
    assert with_cgroups.run(code % 7)["status"] == "ok"
    assert_limit(with_cgroups.run(code % 8), "processes")


def test_a_worker_killed_for_memory_does_not_leave_the_job_waiting(with_cgroups):
    code = (
        "from multiprocessing import Pool\nprint('before')\ndef f(n): b'x' * n\nPool(1).map(f, [128 << 20])"
    )
    assert_limit(with_cgroups.run(code), "memory")


def test_a_request_narrows_memory_for_itself_alone(tight):
    code = "print('before')\n_ = b'x' * (48 << 20)"
    assert_limit(tight.run(code, memory_mib=32), "memory")
    assert tight.run(code)["status"] == "ok"


def test_all_processes_share_the_cpu_quota(with_cgroups):
    code = "import os, time\nos.fork()\nend = time.monotonic() + 0.8\nwhile time.monotonic() < end: pass"
    usage = with_cgroups.run(code)["usage"]
    # The quota is per 100 ms, and a job can begin and end inside a period.
    assert 0 < usage["cpu_ms"] <= LIMITS["cpus"] * (usage["wall_ms"] + 300)


def test_peak_memory_is_measured(tight):
    small, large = (tight.run(f"_ = b'x' * {size}")["usage"]["peak_memory_kib"] for size in (1, 40 << 20))
    assert 35 << 10 < large - small < 50 << 10


def test_cut_output_gives_its_true_size_and_the_job_carries_on(tight):
    reply = tight.run("import sys\nprint('€' * 10000)\nprint('whole', file=sys.stderr)\n7")
    assert (reply["status"], reply["text"], reply["stderr"]) == ("ok", "7", "whole\n")
    assert reply["truncated"] == {"stdout": 30001}
    assert reply["stdout"] == "€" * ((16 << 10) // 3)


def test_a_long_last_value_is_cut_too(tight):
    reply = tight.run("'x' * 50000")
    assert (len(reply["text"]), reply["truncated"]) == (16 << 10, {"text": 50002})


@pytest.mark.parametrize(
    "code",
    [
        "while True:\n    try: time.sleep(9)\n    except BaseException: pass",
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\ntime.sleep(60)",
        "os.kill(os.getpid(), signal.SIGSTOP)",
        "os.closerange(0, 1024)\ntime.sleep(60)",
        "threading.Thread(target=time.sleep, args=(60,)).start()",
        "import socket, struct\na, b = socket.socketpair()\n"
        "a.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack('ll', 3, 0))\n"
        "os.fork() or os.sendfile(1, a.fileno(), None, 1)\ntime.sleep(2)",
    ],
)
def test_no_trick_outlasts_the_timeout(tight, code):
    reply = tight.run(f"import os, signal, threading, time\nprint('before')\n{code}", timeout=0.7)
    assert (reply["status"], reply["stdout"]) == ("timeout", "before\n")


def test_a_timeout_says_where_the_code_was_and_keeps_an_unfinished_line(tight):
    reply = tight.run(
        "import time\nprint('half', end='')\ndef slow():\n    time.sleep(60)\nslow()", timeout=0.7
    )
    assert reply["stdout"] == "half"
    assert "line 4, in slow" in reply["error"]["traceback"]


def test_without_cgroups_rlimits_stand_in_and_the_result_says_so(serve):
    service = serve("--no-gate", config={"limits": LIMITS, "profiles": {"default": {"disable": ["cgroups"]}}})
    reply = service.run("print('before')\n_ = b'x' * (128 << 20)")
    assert_limit(reply, "memory")
    assert "cgroups" in reply["sandbox"]["missing"]
    assert_limit(service.run("print('before')\nfor _ in range(10**10): pass"), "cpu")
    forks = service.run("import os, time\nfor _ in range(20): os.fork() or time.sleep(30)")
    assert forks["error"]["name"] == "BlockingIOError"
