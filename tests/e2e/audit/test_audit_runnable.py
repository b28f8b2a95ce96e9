"""The log names the text that ran, and shows it where it is not the code as submitted."""

import hashlib
import json

import pytest
from harness import wait_until

PRINT_OWN_TEXT = "import sys; sys.stdout.write(open(__file__, newline='').read())"
WRAPPED = f"\ufeff```python\r\n    # é\r\n    {PRINT_OWN_TEXT}\r\n```\r\n"


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("flags", [(), ("--no-gate",)], ids=["gate on", "gate off"])
def test_the_record_holds_the_text_that_the_sandbox_ran(sqlite_log, serve, flags):
    service = serve("--slots=1", *flags, state=sqlite_log.state)
    ran = service.run(WRAPPED, id="wrapped")["stdout"]
    assert ran == f"\n# é\n{PRINT_OWN_TEXT}\n"
    assert service.run(PRINT_OWN_TEXT, id="plain")["stdout"] == PRINT_OWN_TEXT
    assert service.run("```", id="empty")["status"] == "ok"

    wrapped, plain, empty = sqlite_log.export()
    assert (wrapped["code"], wrapped["runnable"], wrapped["runnable_sha256"]) == (WRAPPED, ran, sha256(ran))
    assert (plain["runnable_sha256"], "runnable" in plain) == (sha256(PRINT_OWN_TEXT), False)
    assert (empty["runnable"], empty["runnable_sha256"]) == ("", sha256(""))

    shown = sqlite_log.output("show", "wrapped")
    assert f"\nRunnable  sha256={sha256(ran)}\n" in shown
    assert f"\nRunnable text\n   1 | \n   2 | # é\n   3 | {PRINT_OWN_TEXT}\n" in shown
    assert "Runnable text" not in sqlite_log.output("show", "plain")
    assert sqlite_log.output("verify").startswith("ok: 8 records of 3 jobs")


def test_a_job_that_runs_no_block_names_no_text(sqlite_log, serve):
    service = serve("--slots=1", state=sqlite_log.state)
    assert service.run("```\nimport subprocess\n```")["status"] == "rejected"
    session = service.request({"op": "open"})["session"]["id"]
    write = {"op": "write", "session": session, "files": [{"name": "a.py", "size": 7}]}
    assert service.request(write, b"x = 1\r\n")["status"] == "ok"
    assert [job.keys() & {"runnable", "runnable_sha256"} for job in sqlite_log.export()] == [set()] * 3


def test_the_runnable_text_is_not_taken_for_an_upload(sqlite_log, serve, lockgate):
    """Read as a file, whose coding comment counts, this text would be rejected."""
    text = "# coding: latin-1\né = 1"
    service = serve("--slots=1", state=sqlite_log.state)
    request = {"code": text.replace("\n", "\r\n"), "meta": {"k": 1}, "files": [{"name": "a.py", "size": 5}]}
    assert service.request(request, b"x = 1")["status"] == "ok"
    (job,) = sqlite_log.export()
    assert (job["runnable"], job["meta"], job["notes"]) == (text, {"k": 1}, [])
    assert job["sources"] == [{"name": "a.py", "code": "x = 1"}]
    diff = lockgate("rules", "diff", "--rules", "default", "--state", sqlite_log.state)
    assert "0 of 1 verdicts would change" in diff.stdout + diff.stderr


def test_retention_erases_the_text_and_keeps_its_digest(audit_log):
    sink = audit_log.sink()
    sink.job("a", "  old_secret", "", "old_secret", runnable="last_part")
    assert audit_log.export()[0]["runnable"] == "old_secret"
    sink.configure(retention_days=1e-7)
    wait_until(lambda: "3 bodies removed by retention" in audit_log.output("verify"))
    (job,) = audit_log.export()
    assert (job["runnable"], job["runnable_sha256"], job["pruned"]) == (None, sha256("old_secret"), True)
    assert "old_secret" not in json.dumps(job) + audit_log.output("show", "a")


def test_a_change_to_the_text_or_its_digest_is_found(sqlite_log):
    sink = sqlite_log.sink()
    sink.job("a", "  f()", "", "f()", runnable="last_part")
    sink.stop()
    sqlite_log.sql("UPDATE bodies SET content = CAST('g()' AS BLOB) WHERE position = 2")
    assert "the body of record 2 (runnable of job 1) was edited" in sqlite_log.broken()
    sqlite_log.sql(f"UPDATE records SET details = replace(details, '{sha256('f()')}', '{sha256('g()')}')")
    assert "record 1 (admit of job 1) was edited" in sqlite_log.broken()
