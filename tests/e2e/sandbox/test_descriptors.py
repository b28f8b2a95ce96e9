"""A low RLIMIT_NOFILE."""

import pytest
from harness import Service
from lone_executor import LoneExecutor
from wire import dealers
from workers import Workers


def limited_to(count):
    return ["prlimit", f"--nofile={count}:{count}"]


def tenants(count):
    return {"tenants": {f"t{number}": {} for number in range(count)}}


@pytest.mark.parametrize("limit", [16, 64, 255])
@pytest.mark.parametrize("command", ["serve", "run", "worker"])
def test_too_low_a_limit_is_refused_with_the_need_and_the_fix(lockgate, scratch, command, limit):
    flags = {
        "serve": [],
        "run": ["-c", "1"],
        "worker": Workers(scratch).flags(f"ipc://{scratch}/absent.sock"),
    }[command]
    done = lockgate(command, *flags, wrapper=limited_to(limit))
    assert done.returncode > 0
    assert f"(RLIMIT_NOFILE) is {limit}, and these settings need at least 256" in done.stderr
    assert "ulimit -n" in done.stderr


def test_a_reload_that_needs_more_is_refused(serve):
    service = serve(config={}, wrapper=limited_to(256))
    assert not service.reload(tenants(30))
    assert "(RLIMIT_NOFILE) is 256" in service.log()
    assert service.run("1")["status"] == "ok"


@pytest.mark.parametrize("limit", [256, 512])
def test_one_tenants_sessions_leave_enough_for_the_jobs_of_others(limit):
    with Service(config=tenants(5), wrapper=limited_to(limit)) as service:
        greedy, *others = dealers(service, *tenants(5)["tenants"])
        replies = [greedy.ask(op="open") for _ in range(40)]
        assert (replies[0]["status"], replies[-1]["status"]) == ("ok", "unavailable")
        assert "RLIMIT_NOFILE" in replies[-1]["error"]["value"]
        for dealer in others:
            for number in range(8):
                dealer.send(id=str(number), code="import time\ntime.sleep(0.05)")
        assert {dealer.result(str(number))["status"] for dealer in others for number in range(8)} == {"ok"}
        assert greedy.ask(op="close", session=replies[0]["session"]["id"])["status"] == "ok"
        greedy.open()
        assert "restarted" not in service.log()


def test_the_offer_is_lowered_to_what_the_descriptors_allow(scratch):
    with LoneExecutor() as executor:
        offer = executor.start(scratch, wrapper=limited_to(256), slots=8, max_running=100).offer
    assert (offer["count"], offer["max_running"]) == (3, 3)


@pytest.mark.parametrize(
    ("names", "counts"),
    [(["a"], [7]), (["a", "b", "c"], [5, 1, 1]), ([], [6, 1])],
    ids=["alone", "named", "worker"],
)
def test_a_part_of_the_hosts_sessions_is_kept_for_each_tenant(scratch, names, counts):
    with LoneExecutor() as executor:
        executor.start(scratch, wrapper=limited_to(256), max_running=3, tenant_names=names)
        numbers = iter(range(1, 100))

        def opens(tenant):
            executor.submit("", op="open", session=next(numbers), tenant=tenant)
            return executor.receive("result")["result"]["status"] == "ok"

        assert [sum(opens(tenant) for _ in range(8)) for tenant in "abc"[: len(counts)]] == counts
        executor.link.send({"type": "close", "session": 8 * (len(counts) - 1) + 1})
        assert opens("abc"[len(counts) - 1])
