"""Pushed jobs that did not run: those that were refused, and those that wait for the next start."""

import json
import random

import pytest
from audit_sink import admission, deferral, refusal


def status_of(answer):
    return json.loads(answer["parts"][0])["status"]


@pytest.mark.parametrize("status", ["throttled", "unavailable", "invalid"])
def test_a_refusal_is_a_result_once_and_leaves_its_id_free(audit_log, status):
    sink = audit_log.sink()
    message = refusal("a", status)
    first = sink.ask(*message)
    assert first["ok"] and first["stored"] > len(message[1])
    assert status_of(sink.fetch("a")) == status
    sink.job("a")
    again = sink.ask(*message)
    assert (again["ok"], again["stored"]) == (True, 0)

    assert sink.query("next", user=None)["parts"] == [message[1].encode()]
    assert [sink.query("claim")["parts"] for _ in range(2)] == [[message[1].encode()], []]
    refused, ran = audit_log.export()
    assert [refused[key] for key in ("status", "verdict", "code", "meta")] == [status, "none", None, 7]
    assert (refused["pruned"], ran["status"]) == (False, "ok")
    assert "(refused)" in audit_log.output("list", "--status", status)
    assert f"Status    {status}" in audit_log.output("show", "a")
    assert "of 2 jobs" in audit_log.output("verify")


def test_a_refusal_hides_no_job_that_has_its_id(audit_log):
    sink = audit_log.sink()
    admit = sink.admit("a")
    assert sink.ask(*refusal("a", "invalid"))["ok"]
    assert sink.fetch("a")["outcome"] == sink.ask(*admission("a"))["outcome"] == "running"
    sink.finish(admit)
    assert sink.ask(*refusal("a"))["ok"]

    assert (status_of(sink.fetch("a")), sink.ask(*admission("a"))["outcome"]) == ("ok", "done")
    assert [status_of(sink.query("claim")) for _ in range(2)] == ["invalid", "throttled"]
    assert audit_log.output("show", "a", "--code") == "print(1)"
    assert "of 3 jobs" in audit_log.output("verify")


def test_deferred_jobs_come_back_once_in_order_until_they_are_forgotten(audit_log):
    sink = audit_log.sink()
    jobs = [[b"first", b""], [b"second", random.Random(1).randbytes(3_000_000), b"x"], [b"third"]]
    messages = [deferral(*parts) for parts in jobs]
    for message in *messages, deferral("other", tenant="red"), *messages:
        assert sink.ask(*message)["type"] == "deferred"
    sink.kill()

    sink = audit_log.sink()
    kept = sink.resume_all()
    assert list(kept.values()) == jobs
    first, second, third = kept
    for tenant, cursor in ("red", first), ("local", second), ("local", third):
        sink.link.send({"type": "forget", "tenant": tenant, "cursor": cursor})
    sink.ask(*deferral("fourth"))
    sink.link.send({"type": "forget", "tenant": "local", "cursor": third})
    assert list(sink.resume_all().values()) == [jobs[0], [b"fourth"]]
    assert list(sink.resume_all(tenant="red").values()) == [[b"other"]]


def test_deferring_an_admitted_job_frees_its_id_and_gives_consumers_nothing(audit_log):
    sink = audit_log.sink()
    sink.ask(*deferral("request", ticket=sink.admit("a", pushed=True)["ticket"]))
    sink.recover()
    assert sink.query("claim")["parts"] == []
    sink.job("a", pushed=True)
    assert [job["status"] for job in audit_log.export()] == ["unavailable", "ok"]
    audit_log.output("verify")


def test_a_deferred_job_is_not_on_disk_in_the_clear(sqlite_log):
    sink = sqlite_log.sink()
    sink.ask(*deferral("hunter2", "hunter2" * 100_000, tenant="marker"))
    sink.stop()
    stored = sqlite_log.path.read_bytes()
    assert b"marker" in stored
    assert b"hunter2" not in stored


def test_a_deferred_job_that_was_moved_to_another_tenant_is_skipped(audit_log):
    sink = audit_log.sink()
    sink.ask(*deferral("secret", tenant="red"))
    sink.ask(*deferral("own"))
    audit_log.sql("UPDATE deferred SET tenant = 'local'")
    assert list(sink.resume_all().values()) == [[b"own"]]
    assert "cannot be decrypted" in sink.log()


def test_only_the_writer_that_deferred_a_job_can_resume_it(postgres_log, scratch):
    east, west = postgres_log.sink(writer="east"), postgres_log.sink(scratch / "west", writer="west")
    east.ask(*deferral("secret"))
    assert west.resume_all() == {}
    assert "cannot be decrypted" not in west.log()
    postgres_log.sql("UPDATE deferred SET writer = 'west'")
    assert west.resume_all() == {}
    assert "cannot be decrypted" in west.log()


def test_a_renamed_writer_names_the_deferred_jobs_that_it_left_and_can_be_given_them(postgres_log):
    sink = postgres_log.sink(writer="east")
    sink.ask(*deferral("kept"))
    sink.stop()
    sink = postgres_log.sink(writer="east2")
    assert "deferred jobs that wait for the writer east: 1" in sink.log()
    sink.stop()

    postgres_log.sql("UPDATE deferred SET writer = 'east2' WHERE writer = 'east'")
    sink = postgres_log.sink(writer="east2")
    assert list(sink.resume_all().values()) == [[b"kept"]]
    assert "deferred jobs" not in sink.log()
