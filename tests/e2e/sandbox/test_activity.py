"""What the executor tells the scheduler of jobs that wait, and of the host's memory."""

import contextlib
import json
import time
from pathlib import Path

import pytest
from harness import wait_until
from host import require_root
from lone_executor import LoneExecutor

SPIN = "import time\nend = time.process_time() + {}\nwhile time.process_time() < end: pass\n"


@pytest.fixture
def start(scratch):
    def start(config=None, **settings):
        (scratch / "config.yaml").write_text(json.dumps({"version": 1, **(config or {})}))
        return executor.start(scratch, "--config", scratch / "config.yaml", **settings)

    require_root("it needs cgroups")
    with LoneExecutor() as executor:
        yield start


def test_a_job_waits_while_it_sleeps_and_works_when_it_wakes(start):
    executor = start()
    executor.submit("import time\ntime.sleep(0.5)\n" + SPIN.format(0.5))
    assert executor.activity()[:2] == [True, False]


@pytest.mark.parametrize("place", ["work()", "t = threading.Thread(target=work); t.start(); t.join()"])
def test_a_job_that_is_starved_of_the_processor_does_not_count_as_waiting(start, place):
    executor = start({"limits": {"cpus": 0.1}})
    executor.submit(f"import threading\ndef work(): exec({SPIN.format(0.1)!r})\n{place}")
    assert executor.activity() == []


def test_a_job_that_flaps_causes_few_messages(start):
    executor = start()
    began = time.monotonic()
    executor.submit(
        f"import time\nfor _ in range(60):\n    time.sleep(0.02)\n    exec({SPIN.format(0.002)!r})"
    )
    assert len(executor.activity()) <= 20 + 10 * (time.monotonic() - began)


@pytest.mark.parametrize("disabled", [[], ["cgroups"]])
def test_a_job_waits_until_its_tool_call_is_answered(start, disabled):
    executor = start()
    executor.settings["profiles"]["default"]["disable"] = disabled
    executor.role.send_settings(executor.settings)
    assert executor.role.control.receive()["type"] == "reloaded"
    job = executor.submit("tool()\n" + SPIN.format(0.5), tools=["tool"])
    assert executor.receive("activity", "result")["waiting"]
    executor.link.send({"type": "tool_result", "job": job, "call": 1}, "{}")
    assert executor.activity() == [False]


def test_the_offer_has_max_running_and_memory_follows_it(start):
    executor = start(max_running=7)
    assert executor.offer["max_running"] == 7
    memory = executor.link.receive()
    host_mib = int(Path("/proc/meminfo").read_text().split()[1]) // 1024
    assert 0 < memory["available_mib"] < memory["total_mib"] <= host_mib


def weight_of(path, usual):
    idle = path.with_name("cpu.idle")
    return 0 if idle.exists() and idle.read_text() == "1\n" else int(path.read_text()) / usual


def weights(executor):
    """Of each sandbox's cgroup, as a part of the usual one, from the smallest. An idle one's is 0."""
    tree = f"**/lockgate-{executor.launcher.process.pid}-*/*"
    found = []
    for top, name, usual in (
        ("/sys/fs/cgroup/cpu", "cpu.shares", 1024),
        ("/sys/fs/cgroup", "cpu.weight", 100),
    ):
        with contextlib.suppress(OSError):  # one has just gone
            found = found or [weight_of(path, usual) for path in Path(top).glob(f"{tree}/{name}")]
    return sorted(found)


@pytest.mark.parametrize(("slots", "count", "weight"), [(2, 8, 1 / 32), (1, 9, 0)])
def test_a_tenants_waiting_jobs_together_weigh_an_eighth_of_the_slots_or_are_idle(
    start, slots, count, weight
):
    executor = start(slots=slots)
    executor.submit("", op="open", session=1)
    executor.receive("result")
    executor.submit("tool()", tools=["tool"], tenant="other")
    jobs = [executor.submit("tool()", tools=["tool"], session=session) for session in [1] + [0] * (count - 1)]
    wait_until(lambda: weights(executor)[: count + 1] == pytest.approx([weight] * count + [1], rel=0.05))
    for job in jobs:
        executor.link.send({"type": "cancel", "job": job})
    wait_until(lambda: set(weights(executor)) == {1})
