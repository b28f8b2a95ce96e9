"""A job that waits holds no slot. These tests count jobs under way; `./dev bench isolation` has the times."""

from wire import Dealer, dealers

SLEEP = "import time\ntime.sleep(60)"
SPIN = "import time\nend = time.monotonic() + 60\nwhile time.monotonic() < end:\n    pass"


def start(serve, **config):
    return serve(config={"drain_timeout": 0, "limits": {"timeout": 80}, **config})


def test_sleeping_jobs_run_side_by_side_up_to_max_running(serve):
    dealer = Dealer(start(serve, slots=1, max_running=12))
    for _ in range(15):
        dealer.send(code=SLEEP)
    dealer.await_load(running=12, queued=3)


def test_a_host_tool_can_run_code_on_a_service_with_one_slot(serve):
    dealer = Dealer(start(serve, slots=1))
    dealer.hold("outer", "print(pause())")
    inner = dealer.ask(code="6 * 7", timeout=5)
    assert dealer.release("outer", value=inner["text"])["stdout"] == "42\n"


def test_jobs_that_compute_keep_their_slots(serve):
    dealer = Dealer(start(serve, slots=1))
    dealer.send(id="first", code=SPIN, timeout=1)
    dealer.send(id="second", code="1")
    assert dealer.receive(type="result")["id"] == "first"


def test_long_jobs_in_every_slot_do_not_keep_another_tenant_out(serve):
    loud, quiet = dealers(start(serve, slots=1, tenants={"loud": {}, "quiet": {}}), "loud", "quiet")
    loud.send(code=SPIN)
    loud.await_load(running=1)
    assert quiet.ask(code="1")["status"] == "ok"
    assert not loud.has_unread()


def test_one_tenants_waiting_jobs_leave_room_for_anothers(serve):
    service = start(serve, slots=1, max_running=4, tenants={"loud": {}, "quiet": {}})
    loud, quiet = dealers(service, "loud", "quiet")
    for number in range(3):
        loud.hold(str(number))
    loud.send(code=SLEEP)
    loud.await_load(running=3, queued=1)
    assert quiet.ask(code="1")["status"] == "ok"
    assert loud.status()["load"]["queued"] == 1
