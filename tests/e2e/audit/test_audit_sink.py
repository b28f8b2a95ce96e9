"""The audit role's side of protocol/audit_messages.h, in both databases."""

import contextlib
import json
import random

import pytest
from audit_sink import StartFailed, admission, ending
from harness import wait_until
from role_process import encode

SECOND_IN_DAYS = 1 / 86400


def result_of(answer):
    return json.loads(answer["parts"][0])


def test_a_repeated_id_gets_the_stored_result_and_files_byte_for_byte(audit_log):
    sink = audit_log.sink()
    admit = sink.admit("a")
    files = [bytes(range(256)) * 20_000, b""]
    finish = ending(admit, "ok", *files, stdout="\0é")
    assert sink.ask(*admission("a"))["outcome"] == "running"
    assert sink.fetch("a")["outcome"] == "running"
    sink.ask(*finish)

    assert sink.ask(*admission("a")).items() >= {"outcome": "done", "parts": []}.items()
    assert sink.fetch("a").items() >= {"outcome": "done", "parts": [finish[1].encode(), *files]}.items()
    assert sink.ask(*admission("a", "print(2)"))["outcome"] == "conflict"
    assert audit_log.ids() == ["a"]


def test_ids_belong_to_one_tenant_and_user(audit_log):
    sink = audit_log.sink()
    sink.job("a", tenant="red", user="ann")
    for tenant, user in ("red", ""), ("red", "Ann"), ("blue", "ann"), ("red", "' OR ''='"):
        assert sink.fetch("a", tenant=tenant, user=user)["outcome"] == "unknown"
        sink.admit("a", tenant=tenant, user=user)
    assert sink.fetch("a", tenant="red", user="ann")["outcome"] == "done"


def test_each_request_can_be_repeated_without_harm(audit_log):
    sink = audit_log.sink()
    message = admission("a")
    assert [answer["outcome"] for answer in sink.together([message, message])] == ["new", "new"]
    assert sink.note(message[0], 1, "tool_call", {"name": "f"})
    assert sink.note(message[0], 1, "tool_call", {"name": "f"})
    sink.finish(message[0], "error")
    sink.finish(message[0], "ok")
    assert not sink.note(message[0], 2, "tool_call", {})

    [job] = audit_log.export()
    assert (job["status"], len(job["notes"])) == ("error", 1)
    assert "3 records of 1 job" in audit_log.output("verify")


@pytest.mark.parametrize("status", ["unavailable", "throttled"])
def test_a_job_that_never_ran_frees_its_id(audit_log, status):
    sink = audit_log.sink()
    digest = admission("a")[0]["request_digest"]
    sink.job("a", status=status)
    assert sink.fetch("a", request_digest=digest)["outcome"] == "unknown"
    sink.job("a", "print(2)")
    assert sink.fetch("a", request_digest=digest)["outcome"] == "conflict"
    assert result_of(sink.fetch("a"))["status"] == "ok"
    assert [job["status"] for job in audit_log.export()] == [status, "ok"]


def test_recovery_ends_forgotten_jobs_as_lost_and_keeps_their_meta(audit_log):
    sink = audit_log.sink()
    findings = [{"rule": "seen", "action": "warn"}, {"rule": "trial", "action": "log"}]
    sink.admit("forgotten", "print(1)", '{"stage": 1}', findings=findings, pushed=True)
    kept = sink.admit("kept")
    sink.kill()

    sink = audit_log.sink()
    sink.recover(kept["ticket"])
    lost = result_of(sink.fetch("forgotten"))
    assert (lost["status"], lost["meta"], lost["findings"]) == ("lost", {"stage": 1}, findings[:1])
    assert result_of(sink.query("claim")) == lost
    assert audit_log.ids("--status", "running") == ["kept"]


def test_a_result_is_done_only_if_the_log_holds_it(audit_log):
    sink = audit_log.sink()
    message = admission("a")
    assert sink.ask(*ending(message[0]))["outcome"] == "unknown"
    assert sink.ask(*message)["outcome"] == "new"
    assert [sink.ask(*ending(message[0]))["outcome"] for _ in range(2)] == ["done", "done"]
    assert sink.ask(*ending(admission("a")[0]))["outcome"] == "unknown"

    never_ran = sink.admit("b")
    sink.finish(never_ran, "unavailable")
    sink.job("b")
    assert sink.ask(*ending(never_ran, "unavailable"))["outcome"] == "done"


def test_a_result_for_a_job_that_ended_as_lost_gets_the_one_that_stands(audit_log):
    sink = audit_log.sink()
    admit = sink.admit("a")
    sink.recover()
    answer = sink.ask(*ending(admit))
    assert (answer["outcome"], result_of(answer)["status"]) == ("conflict", "lost")


def test_answers_count_the_bytes_that_were_added(sqlite_log):
    sink = sqlite_log.sink()
    admits = [admission(str(number), f"print({number})") for number in range(1000)]
    stored = 0
    for messages in admits, [ending(admit[0]) for admit in admits]:
        for first in range(0, len(messages), 50):
            stored += sum(answer["stored"] for answer in sink.together(messages[first : first + 50]))
    assert sink.ask(*admits[0])["stored"] == sink.ask(*ending(admits[0][0]))["stored"] == 0
    sink.stop()
    assert stored == pytest.approx(sqlite_log.path.stat().st_size, rel=0.25)


def test_a_database_that_goes_and_comes_back_is_reported_with_no_job_coming(postgres_log):
    sink = postgres_log.sink()
    sink.recover()
    assert sink.link.next_health() is None
    postgres_log.server.stop()
    try:
        assert sink.link.next_health().startswith("PostgreSQL: ")
    finally:
        postgres_log.server.start()
    wait_until(lambda: sink.link.next_health() is None)


def test_a_pushed_result_is_handed_over_once_also_across_a_restart(audit_log):
    sink = audit_log.sink()
    for job_id, tenant, pushed in (
        ("a", "local", True),
        ("b", "local", False),
        ("c", "red", True),
        ("d", "local", True),
    ):
        sink.job(job_id, tenant=tenant, pushed=pushed)
    first = sink.query("claim", ticket="t1")
    assert sink.query("claim", ticket="t1") == first
    for _ in range(2):
        sink.link.send({"type": "unclaim", "tenant": "local", "cursor": first["cursor"]})
    assert result_of(sink.query("claim"))["id"] == "a"
    sink.kill()

    sink = audit_log.sink()
    assert result_of(sink.query("claim"))["id"] == "d"
    assert sink.query("claim")["parts"] == []
    audit_log.output("verify")


def test_a_cursor_reads_pushed_results_in_the_order_they_finished(audit_log):
    sink = audit_log.sink()
    slow = sink.admit("slow", user="ann", pushed=True)
    sink.job("quick", pushed=True)
    sink.job("other", tenant="red", user="ann", pushed=True)
    sink.finish(slow)
    sink.query("claim")

    def read(user):
        cursor = 0
        while (answer := sink.query("next", user=user, cursor=cursor))["parts"]:
            cursor = answer["cursor"]
            yield result_of(answer)["id"]

    assert [list(read(user)) for user in (None, "ann", "", "bob")] == [
        ["quick", "slow"],
        ["slow"],
        ["quick"],
        [],
    ]


def test_whatever_was_answered_survives_a_kill_at_any_moment(audit_log):
    chance = random.Random(7)
    finished = set()
    for turn in range(6):
        sink = audit_log.sink()
        sink.recover()
        admits = [admission(f"{turn}-{number}", "x" * chance.randrange(3000)) for number in range(40)]
        sink.together(admits)
        sink.link.socket.sendall(
            b"".join(encode(h, parts) for h, *parts in (ending(a[0]) for a in admits[:20]))
        )
        sink.link.receive()
        for header, *_ in admits[20:]:
            sink.link.send(*ending(header))
        finished |= {header["id"] for header, *_ in admits[:1]}
        names = {header["ticket"]: header["id"] for header, *_ in admits}
        finished |= {names[sink.link.receive()["ticket"]] for _ in range(chance.randrange(39))}
        sink.kill()
    audit_log.sink().recover()

    jobs = audit_log.export()
    assert len(jobs) == len({job["id"] for job in jobs}) == 240
    assert {job["status"] for job in jobs} <= {"ok", "lost"}
    assert finished <= {job["id"] for job in jobs if job["status"] == "ok"}
    audit_log.output("verify")


def test_a_result_that_arrived_is_kept_when_its_scheduler_dies(audit_log):
    sink = audit_log.sink()
    sink.link.send(*ending(sink.admit("a")))
    sink.link.close()
    wait_until(lambda: audit_log.ids("--status", "ok"))
    sink.attach()
    sink.recover()
    assert result_of(sink.fetch("a"))["status"] == "ok"


def test_the_digest_of_a_request_is_not_stored(sqlite_log):
    """It covers the values of `env`, so it would confirm a guess at one."""
    sink = sqlite_log.sink()
    sink.job("a", "print('marker')", request_digest="5ec2e7" * 8)
    sink.stop()
    stored = sqlite_log.path.read_bytes()
    assert b"marker" in stored
    assert b"5ec2e7" not in stored


def test_retention_removes_bodies_and_leaves_the_chain_sound(audit_log):
    sink = audit_log.sink()
    admits = [admission(str(number), "print('old secret')") for number in range(250)]
    sink.together(admits)
    sink.note(admits[0][0], 1, "tool_call", ["old secret"])
    sink.together([ending(admit[0], stdout="old secret") for admit in admits])

    def on_disk():
        return any(b"old secret" in path.read_bytes() for path in audit_log.path.parent.glob("audit.db*"))

    assert audit_log.server or on_disk()
    assert sink.configure(retention_days=SECOND_IN_DAYS / 100)["type"] == "reloaded"
    wait_until(lambda: "501 bodies removed by retention" in audit_log.output("verify"))
    wait_until(lambda: not on_disk())
    sink.configure(retention_days=1)
    sink.job("new")

    *old, new = audit_log.export()
    assert {(job["status"], job["code"], job["result"], job["pruned"]) for job in old} == {
        ("ok", None, None, True)
    }
    assert (new["code"], new["pruned"]) == ("print(1)", False)
    assert sink.ask(*admits[0])["outcome"] == "done"
    assert result_of(sink.fetch("0"))["status"] == "lost"
    assert "removed by retention" in audit_log.output("show", "0")
    audit_log.sql("DELETE FROM bodies")
    assert "removed, and not by retention" in audit_log.broken()


def test_retention_spares_what_is_young(audit_log):
    sink = audit_log.sink()
    sink.job("a")
    sink.stop()
    audit_log.sink(retention_days=1).job("b")
    assert [job["pruned"] for job in audit_log.export()] == [False, False]


def test_a_reload_cannot_move_the_log(sqlite_log):
    answer = sqlite_log.sink().configure(postgres="dbname=other")
    assert (answer["type"], answer["message"]) == (
        "reload_failed",
        "a change to audit.postgres needs a restart",
    )


def test_a_log_from_a_later_release_is_refused(audit_log):
    audit_log.sink().stop()
    audit_log.sql("UPDATE format SET version = 99")
    with pytest.raises(StartFailed, match=r"format 99.*upgrade lockgate"):
        audit_log.sink()
    done = audit_log.audit("list")
    assert done.returncode == 2
    assert "upgrade lockgate" in done.stderr


def test_a_file_that_is_no_log_is_left_alone(sqlite_log):
    sqlite_log.path.parent.mkdir(parents=True)
    sqlite_log.path.write_text("precious notes\n" * 100)
    with pytest.raises(StartFailed, match="not a database"):
        sqlite_log.sink()
    assert sqlite_log.path.read_text() == "precious notes\n" * 100


def test_the_folder_is_private_and_the_role_is_confined(audit_log):
    sink = audit_log.sink()
    sink.job("a")
    with open(f"/proc/{sink.process.pid}/status") as lines:
        status = dict(line.split(":", 1) for line in lines)
    assert [int(status[key], 16) for key in ("CapEff", "NoNewPrivs", "Seccomp")] == [0, 1, 2]
    with contextlib.suppress(PermissionError), open(f"/proc/{sink.process.pid}/maps") as maps:
        assert ("libpq" in maps.read()) == bool(audit_log.server)
    sink.stop()
    folder = audit_log.path.parent
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}
