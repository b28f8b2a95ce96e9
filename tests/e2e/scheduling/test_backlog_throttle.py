"""A tenant with a backlog is throttled while another is quiet. `./dev bench fairness` measures the gain."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from replaying import cgroups_made_by
from wire import audit_jobs, dealers

ONE_PROCESS = {"cpu.shares": 1024, "cpu.weight": 100}


def start(serve, slots):
    tenants = {"loud": {}, "quiet": {}, "steady": {}}
    service = serve(config={"slots": slots, "max_running": slots, "drain_timeout": 0, "tenants": tenants})
    return service, *dealers(service, "loud", "quiet")


def pile_up(service, loud, count):
    """Jobs that keep a slot until they are released."""
    for n in range(count):
        loud.send(id=str(n), code="pause()", tools=["pause"], timeout=300)
    wait_until(lambda: sum(job["id"].isdigit() for job in audit_jobs(service)) == count)


def next_running(loud):
    return loud.receive(type="tool_call")["id"]


def stay_quiet(quiet):
    """Sends a job that needs no slot."""
    reply = quiet.ask(code="eval('1')")
    assert reply["status"] == "rejected"
    return reply


def weight_file(service):
    for folder in cgroups_made_by(service.role_pid("launcher")):
        for name in ONE_PROCESS:
            if (folder / name).exists():
                return folder / name
    pytest.skip("this host gives no cpu cgroup")


def test_a_backlog_leaves_a_slot_free_only_while_another_tenant_is_quiet(serve):
    service, loud, quiet = start(serve, slots=2)
    pile_up(service, loud, 8)
    first, _ = next_running(loud), next_running(loud)
    stay_quiet(quiet)
    loud.release(first)
    assert loud.status()["load"]["running"] == 1
    quiet.hold("held")
    assert loud.status()["load"]["running"] == 1
    stay_quiet(quiet)
    assert quiet.release("held")["status"] == "ok"
    assert loud.status()["load"]["running"] == 1
    next_running(loud)  # with no request to wake the scheduler
    assert loud.status()["load"]["running"] == 2


def test_no_slot_is_kept_from_a_tenant_without_a_backlog(serve):
    service, loud, quiet = start(serve, slots=2)
    assert quiet.ask(code="1")["status"] == "ok"
    pile_up(service, loud, 2)
    wait_until(lambda: stay_quiet(quiet) and loud.status()["load"]["running"] == 2)


def test_a_backlog_loses_no_slot_to_a_tenant_that_has_more(serve):
    service, loud, quiet = start(serve, slots=4)
    (steady,) = dealers(service, "steady")
    steady.hold("first")
    steady.hold("second")
    loud.hold("kept")
    loud.hold("replaced")
    pile_up(service, loud, 12)
    running = "replaced"
    steady.send(id="third", code="1")
    wait_until(lambda: len(audit_jobs(service, "--tenant", "steady")) == 3)
    for _ in range(4):
        stay_quiet(quiet)
        loud.release(running)
        running = next_running(loud)
        assert steady.status()["load"]["queued"] == 1


def test_a_quiet_tenant_cannot_keep_the_only_slot(serve):
    service, loud, quiet = start(serve, slots=1)
    pile_up(service, loud, 8)
    stay_quiet(quiet)
    loud.release(next_running(loud))
    wait_until(lambda: stay_quiet(quiet) and loud.status()["load"]["running"] == 1)


def test_sandboxes_yield_the_processor_only_while_their_jobs_are_young(serve):
    service, loud, quiet = start(serve, slots=1)
    pile_up(service, loud, 50)
    running = next_running(loud)
    file = weight_file(service)

    def weight():
        return int(file.read_text()) / ONE_PROCESS[file.name]

    assert weight() == 1
    with ThreadPoolExecutor(1) as watcher:
        stepped_back = watcher.submit(wait_until, lambda: weight() < 1)
        for _ in range(40):
            stay_quiet(quiet)
            loud.release(running)
            running = next_running(loud)
            if stepped_back.done():
                break
        assert stepped_back.result()
    wait_until(lambda: weight() == 1)
