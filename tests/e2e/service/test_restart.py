"""A pushed job gets one recorded answer, even across a graceful restart or as a refusal."""

import collections
import threading
import time

import pytest
import zmq
from harness import receive
from wire import Dealer, assert_sound_chain, audit_jobs, follow_results, push


def restart(service):
    assert service.stop() == 0
    service.process.stdout.close()
    service.start()


@pytest.mark.parametrize("consumer", [False, True], ids=["no consumer", "a consumer"])
def test_every_pushed_job_runs_across_a_graceful_restart(serve, consumer):
    service = serve()
    sink = service.socket(zmq.PULL) if consumer else None
    source, dealer = service.socket(zmq.PUSH), Dealer(service)

    def stage():
        for number in range(200):
            push(source, id=str(number), code=f"print({number})")
            time.sleep(0.015)

    dealer.send(id="long", code="import time\ntime.sleep(2)")
    dealer.await_load(running=1)
    pushing = threading.Thread(target=stage)
    pushing.start()
    time.sleep(0.3)
    restart(service)
    pushing.join()
    expected = sorted((str(number), "ok", f"{number}\n") for number in range(200))
    for results in [
        follow_results(Dealer(service), 200),
        *([[receive(sink) for _ in range(200)]] if sink else []),
    ]:
        assert sorted((result["id"], result["status"], result["stdout"]) for result in results) == expected
    assert dealer.result("long")["status"] == "ok"
    assert_sound_chain(service)


def test_queued_pushed_jobs_run_after_the_restart_with_all_that_they_brought(serve):
    quota = {"quota": {"rate": 0.001, "burst": 100}}
    service = serve(config={"slots": 1, "max_running": 1, "drain_timeout": 0.2, "tenants": {"local": quota}})
    dealer, source = Dealer(service), service.socket(zmq.PUSH)
    dealer.hold("held")
    code = "import os\nprint(os.environ['TOKEN'] == 'hunter' + '2', input(), len(open('f').read()))"
    for number in range(50):
        fields = {"env": {"TOKEN": "hunter2"}, "stdin": "in", "files": [{"name": "f", "size": 100_000}]}
        push(source, b"x" * 100_000, code=code, meta=number, user="ann", **fields)
    service.wait_past_stage("admit", 51)
    assert service.stop() == 0
    assert not any(b"hunter2" in path.read_bytes() for path in (service.state / "audit").iterdir())

    # The tenant's burst is now too small for them, but they had passed it.
    service.write_config({"tenants": {"local": {"quota": {"rate": 0.001, "burst": 1}}}})
    service.start()
    results = follow_results(Dealer(service), 50)
    assert sorted((result["meta"], result["stdout"]) for result in results) == [
        (number, "True in 100000\n") for number in range(50)
    ]
    restart(service)
    assert Dealer(service).ask(op="results", cursor=results[-1]["cursor"], timeout=0.3)["end"]
    statuses = collections.Counter(job["status"] for job in audit_jobs(service))
    assert statuses == {"cancelled": 1, "unavailable": 50, "ok": 50}
    assert_sound_chain(service)


def test_a_sender_that_is_blocked_at_the_stop_loses_nothing(serve):
    service = serve(config={"slots": 1, "max_running": 1, "drain_timeout": 0.2, "queue": {"jobs": 8}})
    dealer, source = Dealer(service), service.socket(zmq.PUSH, sndhwm=0)
    dealer.hold("held")
    for number in range(600):
        push(source, code="eval('1')" if number > 40 else "1", meta=[number, "x" * 2000])
    dealer.await_load(queued=32)
    restart(service)
    assert sorted(result["meta"][0] for result in follow_results(Dealer(service), 600)) == list(range(600))


def test_a_command_that_runs_alone_leaves_deferred_jobs_to_the_service(serve, lockgate):
    service = serve(config={"slots": 1, "max_running": 1, "drain_timeout": 0.2})
    dealer = Dealer(service)
    dealer.hold("held")
    push(service.socket(zmq.PUSH), id="kept", code="1")
    service.wait_past_stage("admit", 2)
    service.stop()
    assert lockgate("run", "--state", service.state, "-c", "import time; time.sleep(0.2)").returncode == 0
    assert [job["status"] for job in audit_jobs(service) if job["id"] == "kept"] == ["unavailable"]
    service.start()
    assert follow_results(Dealer(service), 1)[0]["status"] == "ok"


def test_a_pushed_block_of_a_session_that_ends_with_the_service_is_answered(serve):
    service = serve(config={"drain_timeout": 0.2})
    dealer = Dealer(service)
    session = dealer.open()
    dealer.hold("held", session=session)
    push(service.socket(zmq.PUSH), id="next", code="1", session=session)
    dealer.await_load(queued=1)
    restart(service)
    assert follow_results(Dealer(service), 1)[0].items() >= {"id": "next", "status": "unavailable"}.items()


def test_refusals_of_pushed_jobs_are_recorded_and_leave_their_ids_free(serve):
    service = serve(config={"tenants": {"local": {"user_quota": {"rate": 0.001, "burst": 1}}}})
    source = service.socket(zmq.PUSH)
    push(source, id="first", code="print(1)")
    follow_results(Dealer(service), 1)
    push(source, id="over", code="1", meta="m")
    push(source, id="first", code="another")
    push(source, id="typo", cod="1")
    push(source, id="greedy", code="1", timeout=10**6)
    source.send(b"junk")
    follow_results(Dealer(service), 6)
    restart(service)

    dealer, sink = Dealer(service), service.socket(zmq.PULL)
    results = follow_results(dealer, 6)
    assert sorted(result["status"] for result in results) == [*["invalid"] * 4, "ok", "throttled"]
    assert [result["meta"] for result in results if result["id"] == "over"] == ["m"]
    assert sorted(receive(sink)["id"] for _ in range(6)) == sorted(result["id"] for result in results)
    assert len(audit_jobs(service)) == 6
    assert dealer.ask(op="fetch", id="first")["stdout"] == "1\n"
    assert dealer.ask(id="over", code="1", meta="m")["status"] == "ok"
    assert_sound_chain(service)


def test_a_refusal_that_waits_for_the_fetch_quota_is_recorded_at_the_stop(serve):
    service = serve(config={"drain_timeout": 0.2, "tenants": {"local": {"quota": {"fetch_mib": 0.000001}}}})
    dealer = Dealer(service)
    dealer.ask(id="done", code="1")
    dealer.ask(op="fetch", id="done")
    push(service.socket(zmq.PUSH), id="greedy", code="1", timeout=10**6)
    assert not service.socket(zmq.PULL).poll(300)
    assert service.stop() == 0
    assert {job["id"]: job["status"] for job in audit_jobs(service)} == {"done": "ok", "greedy": "invalid"}
