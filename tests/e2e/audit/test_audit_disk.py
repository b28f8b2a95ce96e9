"""The audit log on a small disk that really fills."""

import contextlib
import errno
import json
import secrets
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import zmq
from audit_sink import admission, deferral, ending, refusal
from harness import free_port, http_get, wait_until
from host import require_root
from wire import Dealer, follow_results, push

MIB = 1 << 20
# As a backup does. No checkpoint gets past it.
HOLD_A_SNAPSHOT = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.execute("BEGIN")
db.execute("SELECT count(*) FROM records").fetchall()
print("reading", flush=True)
sys.stdin.read()
"""


class Disk:
    """A 16 MiB tmpfs over the state folder, in a mount namespace of its own."""

    def __init__(self, log, holder):
        self.log = log
        self.root = Path(f"/proc/{holder.pid}/root{log.state}")
        self.wrapper = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]

    def fill(self):
        with pytest.raises(OSError) as full, (self.root / "filler").open("ab", buffering=0) as filler:
            for _ in range(17):
                filler.write(bytes(MIB))
        assert full.value.errno == errno.ENOSPC

    def free(self):
        (self.root / "filler").unlink()

    @contextlib.contextmanager
    def slow_reader(self):
        command = [*self.wrapper, sys.executable, "-c", HOLD_A_SNAPSHOT, self.log.state / "audit/audit.db"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
            assert reader.stdout.readline() == b"reading\n"
            yield

    def copy_out(self, sink):
        sink.stop()
        shutil.copytree(self.root / "audit", self.log.state / "audit")


@pytest.fixture
def disk(sqlite_log):
    sqlite_log.state.mkdir()
    script = 'mount -t tmpfs -o size=16m tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sqlite_log.state]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("cannot mount a tmpfs in a user namespace")
        yield Disk(sqlite_log, holder)


def unique_text(size):
    """The log stores what repeats only once."""
    return secrets.token_hex(size // 2)


def admits(sink, job_id):
    message = admission(job_id)
    return sink.ask(*message)["outcome"] == "new" and message[0]


def test_a_full_disk_refuses_new_jobs_but_records_those_under_way(sqlite_log, disk):
    sink = sqlite_log.sink(wrapper=disk.wrapper)
    running = sink.admit("running")
    disk.fill()

    for _ in range(3):
        answer = sink.ask(*admission("refused"))
        assert (answer["outcome"], answer["message"]) == ("unavailable", "the audit log's disk is full")
    sink.finish(running, stdout=unique_text(500_000))
    assert sink.fetch("running")["outcome"] == "done"
    assert sink.ask(*admission("running"))["outcome"] == "done"

    disk.free()
    sink.finish(wait_until(lambda: admits(sink, "refused")))
    assert sink.log().count("cannot record new jobs") == sink.log().count("recording jobs again") == 1
    disk.copy_out(sink)
    assert "4 records of 2 jobs" in sqlite_log.output("verify")


def test_a_checkpoint_that_failed_on_a_full_disk_is_tried_again(sqlite_log, disk):
    """The disk is freed at several moments between two probes, so some fall just after a checkpoint."""
    sink = sqlite_log.sink(wrapper=disk.wrapper)
    for turn in range(5):
        running = sink.admit(f"running{turn}")
        disk.fill()
        sink.finish(running, stdout=unique_text(50_000))
        assert not admits(sink, f"next{turn}")
        time.sleep(0.3 + turn * 0.05)
        disk.free()
        sink.finish(wait_until(partial(admits, sink, f"next{turn}")))


def test_a_full_disk_and_its_end_are_reported_with_no_job_coming(sqlite_log, disk):
    sink = sqlite_log.sink(wrapper=disk.wrapper)
    sink.recover()
    assert sink.link.next_health() is None
    disk.fill()
    assert sink.link.next_health() == "the audit log's disk is full"
    sink.attach()
    sink.recover()
    assert sink.link.next_health() == "the audit log's disk is full"
    disk.free()
    assert sink.link.next_health() is None


def test_with_a_full_disk_the_service_is_not_ready_but_closes_sessions_and_keeps_pushed_jobs(serve, scratch):
    require_root("the service needs its own users, so its disk cannot be in a user namespace")
    port, folder = free_port(), scratch / "state/audit"
    folder.parent.mkdir(mode=0o700)
    folder.mkdir()
    script = 'mount -t tmpfs -o size=16m,mode=700 tmpfs "$0" && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", script, folder]
    service = serve(state=folder.parent, wrapper=wrapper, config={"metrics": f"127.0.0.1:{port}"})
    disk = Disk(SimpleNamespace(state=folder), service.process)
    dealer = Dealer(service)
    session = dealer.open()
    assert http_get(port, "/readyz")[0] == 200

    disk.fill()
    wait_until(lambda: http_get(port, "/readyz")[0] == 503)
    assert service.status()["stats"]["refusal"] == "the audit log's disk is full"
    assert dealer.ask(code="1", session=session)["status"] == "unavailable"
    assert dealer.ask(op="close", session=session)["status"] == "ok"
    dealer.await_load(sessions=0)
    source = service.socket(zmq.PUSH)
    for number in range(100):
        push(source, code="1", meta=number)
    time.sleep(0.5)

    disk.free()
    wait_until(lambda: http_get(port, "/readyz")[0] == 200)
    assert sorted((result["meta"], result["status"]) for result in follow_results(dealer, 100)) == [
        (number, "ok") for number in range(100)
    ]


def test_the_reserve_takes_a_close_and_a_deferred_job_but_no_refusal(sqlite_log, disk):
    sink = sqlite_log.sink(wrapper=disk.wrapper)
    disk.fill()
    assert not sink.ask(*refusal("refused"))["ok"]
    sink.job("closing", "", op="close", session="s")
    sink.ask(*deferral("later"))
    assert list(sink.resume_all().values()) == [[b"later"]]
    assert sink.link.health == ["the audit log's disk is full"]
    disk.copy_out(sink)
    assert sqlite_log.ids() == ["closing"]


def test_a_result_too_large_for_the_reserve_waits_for_room(sqlite_log, disk):
    sink = sqlite_log.sink(wrapper=disk.wrapper)
    large, small = sink.admit("large"), sink.admit("small")
    disk.fill()

    sink.link.send(*ending(large, stdout=unique_text(3 * MIB)))
    wait_until(lambda: "cannot record new jobs" in sink.log())
    assert sink.ask(*ending(small, stdout=unique_text(500_000)))["ticket"] == small["ticket"]
    assert sink.fetch("large")["outcome"] == "running"
    disk.free()
    answer = sink.link.receive()
    assert (answer["ticket"], answer["outcome"]) == (large["ticket"], "done")
    assert len(json.loads(sink.fetch("large")["parts"][0])["stdout"]) == 3 * MIB
    sink.finish(wait_until(lambda: admits(sink, "later")))
    disk.copy_out(sink)
    assert "6 records of 3 jobs" in sqlite_log.output("verify")


def fill_with_jobs(sink, prefix="job"):
    count = 0
    while count < 1000 and (admit := admits(sink, f"{prefix}-{count}")):
        sink.finish(admit, stdout=unique_text(40_000))
        count += 1
    assert count < 1000
    return count


def fill_for_good(sink):
    """The first refusal may only be for a checkpoint that lags."""
    count = 0
    for attempt in range(3):
        count += fill_with_jobs(sink, f"attempt-{attempt}")
        time.sleep(0.3)
    assert count > 100
    return count


def assert_recovers(sink, disk, jobs):
    """Takes more jobs than the write-ahead log could hold without starting over."""
    for number in range(50):
        sink.finish(wait_until(partial(admits, sink, f"later-{number}")), stdout=unique_text(40_000))
    disk.copy_out(sink)
    assert f"of {jobs + 50} jobs" in disk.log.output("verify")


@pytest.mark.parametrize("under_way", [0, 30])
def test_retention_makes_room_on_a_disk_that_the_log_itself_filled(sqlite_log, disk, under_way):
    sink = sqlite_log.sink(wrapper=disk.wrapper)
    running = [sink.admit(f"running-{number}") for number in range(under_way)]
    count = fill_for_good(sink)
    for admit in running:
        sink.finish(admit, stdout=unique_text(40_000))

    sink.configure(retention_days=1e-7)
    assert_recovers(sink, disk, under_way + count)


def test_retention_behind_a_slow_reader_leaves_room_for_the_checkpoint(sqlite_log, disk):
    sink = sqlite_log.sink(wrapper=disk.wrapper)
    running = sink.admit("running")
    count = fill_for_good(sink)
    with disk.slow_reader():
        sink.finish(running, stdout=unique_text(200_000))
        sink.configure(retention_days=1e-7)
        time.sleep(1)  # for retention to write all that it would
    assert_recovers(sink, disk, count + 1)


@pytest.mark.parametrize("then", ["goes on", "restarts", "leaves it to another"])
def test_a_log_that_filled_the_disk_behind_a_slow_reader_recovers(sqlite_log, disk, then):
    other = sqlite_log.sink(wrapper=disk.wrapper)
    other.job("first")
    sink = sqlite_log.sink(wrapper=disk.wrapper)
    with disk.slow_reader():
        count = fill_with_jobs(sink)
        assert count > 50
        if then != "goes on":
            sink.kill()
            sink = sqlite_log.sink(wrapper=disk.wrapper) if then == "restarts" else other
        assert not admits(sink, "too early")
    assert_recovers(sink, disk, count + 1)


def test_room_inside_the_log_does_not_stand_in_for_the_reserve(sqlite_log, disk):
    sink = sqlite_log.sink(wrapper=disk.wrapper)
    fill_for_good(sink)
    sink.configure(retention_days=1e-7)
    running = wait_until(lambda: admits(sink, "running"))
    time.sleep(1)  # for retention to free the rest
    sink.configure(retention_days=0)
    with disk.slow_reader():
        disk.fill()
        fill_with_jobs(sink)
        sink.finish(running, stdout=unique_text(500_000))
        assert sink.fetch("running")["outcome"] == "done"
