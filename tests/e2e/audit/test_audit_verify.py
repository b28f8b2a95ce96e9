"""`audit verify` against each way of tampering, and the formats that must last."""

import contextlib
import hashlib
import json
import os
import shutil
import sqlite3
import struct

import pytest
from audit_sink import admission, refusal
from harness import FIXTURES, wait_until

FIXTURE = FIXTURES / "audit-format-1"
SWAP = """UPDATE records SET position = 99 WHERE position = 3;
UPDATE records SET position = 3 WHERE position = 5;
          UPDATE records SET position = 5 WHERE position = 99"""


def five_jobs(log):
    sink = log.sink()
    for name in "abcde":
        sink.job(name)
    sink.stop()


def documented_hash(domain, values):
    """Written from docs/audit.md, not from the C."""
    digest = hashlib.blake2b(domain, digest_size=32)
    for value in values:
        if isinstance(value, int):
            digest.update(b"i" + struct.pack("<q", value))
        else:
            tag, data = (b"t", value.encode()) if isinstance(value, str) else (b"b", value)
            digest.update(tag + struct.pack("<q", len(data)) + data)
    return digest.digest()


def rehash(log, first, last):
    """Makes the hashes of these records fit their content again, as an intruder would."""
    with contextlib.closing(sqlite3.connect(log.path)) as connection, connection:
        previous = b""
        for *row, stored in connection.execute("SELECT * FROM records ORDER BY position").fetchall():
            if first <= row[0] <= last:
                stored = documented_hash(b"lockgate record 1", [*row[:-1], previous])
                update = "UPDATE records SET previous = ?, hash = ? WHERE position = ?"
                connection.execute(update, (previous, stored, row[0]))
            previous = stored


@pytest.mark.parametrize(
    ("statements", "finding"),
    [
        (
            "UPDATE records SET label = 'error' WHERE position IN (4, 8)",
            "record 4 (finish of job 3) was edited",
        ),
        (
            "UPDATE bodies SET content = 'print(2)' WHERE position = 3",
            "body of record 3 (admit of job 3) was edited",
        ),
        (
            "UPDATE bodies SET attachments = 'x' WHERE position = 2",
            "body of record 2 (finish of job 1) was edited",
        ),
        ("DELETE FROM bodies WHERE position = 1", "body of record 1 (admit of job 1) was removed"),
        ("DELETE FROM records WHERE position = 1", "record 1 was removed"),
        ("DELETE FROM records WHERE position IN (5, 6, 9)", "records 5 to 6 were removed"),
        (
            "DELETE FROM records WHERE position > 8",
            "records 9 to 10 were removed: the log ends before a signed head",
        ),
        ("DELETE FROM records", "records 1 to 10 were removed"),
        (SWAP, "record 3 was reordered"),
    ],
)
def test_verify_names_the_first_damage(audit_log, statements, finding):
    five_jobs(audit_log)
    assert "10 records of 5 jobs; signed up to record 10" in audit_log.output("verify")
    audit_log.sql(statements)
    assert finding in audit_log.broken()


@pytest.mark.parametrize(
    ("kind", "job", "number", "finding"),
    [
        ("finish", 1, -1, "record 11 (finish of job 1) was added to a job that had ended"),
        ("note", 1, 1, "record 11 (note of job 1) was added to a job that had ended"),
        ("admit", 0, 2, "takes the id of a job that ran"),
        ("admit", 0, -1, "record 11 (admit of job 11) is numbered as a refusal, and is not one"),
        ("admit", 0, 0, "record 11 (admit of job 11) is numbered as a refusal, and is not one"),
        ("finish", 0, 0, "record 11 (finish) is not a result that its job can have"),
        ("finish", 2, 0, "record 11 (finish of job 2) is not a result that its job can have"),
        ("prune", 0, 2**62, "record 11 (prune) is not retention's"),
        ("prune", 0, 3, "record 11 (prune) is not retention's"),
    ],
)
def test_an_appended_record_cannot_change_a_signed_job(sqlite_log, kind, job, number, finding):
    five_jobs(sqlite_log)
    sqlite_log.sql(
        f"INSERT INTO records SELECT 11, writer, 11, time_us, '{kind}', {job}, {number}, tenant, username,"
        " id, pushed, 'ok', '', x'', previous, hash FROM records WHERE position = 1"
    )
    rehash(sqlite_log, 11, 11)
    assert finding in sqlite_log.broken()


@pytest.mark.parametrize(
    "change", ["number = 'x'", "number = x'01'", "id = CAST(id AS BLOB)", "label = 'none' || char(0)"]
)
def test_an_appended_record_cannot_read_differently_in_sql(sqlite_log, change):
    five_jobs(sqlite_log)
    sqlite_log.sql(
        "INSERT INTO records SELECT 11, writer, 11, time_us, kind, job, 1, tenant, username, 'f', pushed,"
        " 'none', '', x'', previous, hash FROM records WHERE position = 1"
    )
    rehash(sqlite_log, 11, 11)
    sqlite_log.output("verify")
    sqlite_log.sql(f"UPDATE records SET {change} WHERE position = 11")
    rehash(sqlite_log, 11, 11)
    assert "record 11 (admit of job 11) has a value of the wrong type" in sqlite_log.broken()


def test_a_job_cannot_hide_among_the_refusals_of_its_id(sqlite_log):
    sink = sqlite_log.sink()
    sink.job("a")
    for _ in range(2):
        sink.ask(*refusal("a"))
    sink.stop()
    (sqlite_log.path.parent / "head.json").unlink()
    sqlite_log.output("verify")
    sqlite_log.sql("UPDATE records SET label = iif(kind = 'admit', 'allow', 'ok') WHERE position IN (6, 8)")
    rehash(sqlite_log, 6, 8)
    assert "record 6 (admit of job 6) is numbered as a refusal" in sqlite_log.broken()


def test_a_refusal_cannot_carry_a_result_for_a_job_that_ran(audit_log):
    sink = audit_log.sink()
    sink.job("a")
    assert sink.ask(*refusal("a", "ok"))["ok"]
    assert "record 5 (finish of job 3) is not a result that its job can have" in audit_log.broken()


def test_the_hash_covers_every_column(sqlite_log):
    five_jobs(sqlite_log)
    sound = sqlite_log.path.read_bytes()
    with contextlib.closing(sqlite3.connect(sqlite_log.path)) as connection:
        columns = connection.execute("SELECT name, type FROM pragma_table_info('records')").fetchall()
    assert len(columns) == 16
    for name, kind in columns:
        sqlite_log.path.write_bytes(sound)
        change = f"{name} + 100" if kind == "INTEGER" else f"{name} || char(0)"
        sqlite_log.sql(f"UPDATE records SET {name} = {change} WHERE position = 9")
        assert "record 9 " in sqlite_log.broken(), name


def test_hashes_are_as_documented(sqlite_log):
    five_jobs(sqlite_log)
    rehash(sqlite_log, 1, 10)
    assert "signed up to record 10" in sqlite_log.output("verify")
    with contextlib.closing(sqlite3.connect(sqlite_log.path)) as connection:
        query = "SELECT body_digest, content, attachments FROM records JOIN bodies USING (position)"
        digest, *body = connection.execute(query).fetchone()
    assert digest == documented_hash(b"lockgate body 1", body)


def test_a_record_with_a_fitting_hash_is_given_away_by_the_next(sqlite_log):
    five_jobs(sqlite_log)
    sqlite_log.sql("UPDATE records SET username = 'bob' WHERE position = 3")
    rehash(sqlite_log, 3, 3)
    assert "record 3, or one before it, was rewritten" in sqlite_log.broken()


@pytest.mark.parametrize("rewrite", [False, True])
def test_only_a_kept_head_shows_what_an_intruder_with_the_folder_did(sqlite_log, scratch, rewrite):
    five_jobs(sqlite_log)
    head = sqlite_log.output("head")
    (scratch / "kept").write_text(f"\ufeff{head}\n".replace("\n", "\r\n"))
    sqlite_log.output("verify", "--heads", scratch / "kept", "--key", json.loads(head)["key"].upper())

    sqlite_log.sql(
        "UPDATE records SET username = 'bob'" if rewrite else "DELETE FROM records WHERE position > 6"
    )
    rehash(sqlite_log, 1, 10)
    (sqlite_log.path.parent / "head.json").unlink()
    assert "no signed head" in sqlite_log.output("verify")
    assert "no signed head" in sqlite_log.broken("--key", json.loads(head)["key"])
    expected = "rewritten between records 1 and 10" if rewrite else "records 7 to 10 were removed"
    assert expected in sqlite_log.broken("--heads", scratch / "kept")


def test_new_jobs_do_not_cover_a_cut(audit_log):
    five_jobs(audit_log)
    audit_log.sql("DELETE FROM records WHERE position > 8; DELETE FROM bodies WHERE position > 8")
    sink = audit_log.sink()
    sink.job("f")
    sink.job("g")
    assert "ends at record 8, but 10 were written" in sink.log()
    sink.stop()
    assert "records 9 to 10 were removed" in audit_log.broken()


def test_the_service_does_not_sign_off_a_rewritten_and_lengthened_chain(sqlite_log):
    five_jobs(sqlite_log)
    head_path = sqlite_log.path.parent / "head.json"
    head = head_path.read_text()
    sink = sqlite_log.sink()
    sink.job("f")
    sink.stop()
    head_path.write_text(head)
    sqlite_log.sql("UPDATE records SET username = 'bob'")
    rehash(sqlite_log, 1, 12)

    sink = sqlite_log.sink()
    sink.job("g")
    sink.stop()
    assert "record 12, or one before it, was rewritten" in sqlite_log.broken()


def test_forged_and_foreign_heads_are_refused(sqlite_log, scratch):
    five_jobs(sqlite_log)
    head = json.loads(sqlite_log.output("head"))
    assert "signed by another key" in sqlite_log.broken("--key", "ab" * 32)
    sqlite_log.output("verify", "--key", f"{'ab' * 32},{head['key']}")
    for change in (
        {"sequence": 9},
        {"writer": "other"},
        {"time_us": 1},
        {"hash": "0" * 64},
        {"key": "ab" * 32},
    ):
        (scratch / "kept").write_text(json.dumps({**head, **change}))
        assert "kept:1: the head's signature does not match" in sqlite_log.broken("--heads", scratch / "kept")

    (scratch / "empty").touch()
    for flags in ("--heads", scratch / "empty"), ("--heads", scratch / "missing"), ("--key", "abc"):
        assert sqlite_log.audit("verify", *flags).returncode == 2


def test_heads_are_published_while_the_service_runs(audit_log, scratch):
    kept = scratch / "heads"
    sink = audit_log.sink(heads_file=str(kept), head_interval=0.01)
    for count, name in enumerate("ab", 1):
        sink.job(name)
        wait_until(lambda count=count: f'"sequence":{2 * count},' in kept.read_text())
    audit_log.output("verify", "--heads", kept)


def test_a_log_shipper_that_does_not_read_stops_nothing(sqlite_log, scratch):
    os.mkfifo(scratch / "pipe")
    with open(os.open(scratch / "pipe", os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as pipe:
        pipe.write(b"\n" * (1 << 20))
        sink = sqlite_log.sink(heads_file=str(scratch / "pipe"))
        sink.job("a")
        wait_until(lambda: "cannot keep a signed head" in sink.log())
        sink.job("b")
        assert wait_until(lambda: (pipe.read() or b"").strip()).startswith(b'{"writer":"local"')


def test_a_damaged_or_missing_file_is_a_broken_log(sqlite_log):
    five_jobs(sqlite_log)
    sound = sqlite_log.path.read_bytes()
    for damaged in sound[: len(sound) // 2], b"junk" * 2000, b"":
        sqlite_log.path.write_bytes(damaged)
        assert sqlite_log.broken().startswith("BROKEN")
    sqlite_log.path.unlink()
    assert "the audit log was removed" in sqlite_log.broken()


def test_an_index_that_hides_jobs_is_noticed(sqlite_log):
    five_jobs(sqlite_log)
    sqlite_log.sql(
        """DROP INDEX by_tenant;
        CREATE INDEX by_tenant ON records (tenant, position) WHERE kind = 'admit' AND id <> 'c';
        PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = replace(sql, ' AND id <> ''c''', '') WHERE name = 'by_tenant'"""
    )
    assert sqlite_log.ids("--tenant", "local") == list("abde")
    assert "by_tenant" in sqlite_log.broken()


def test_a_log_of_format_1_is_read_verified_and_carried_on(sqlite_log):
    """The fixture was written by the first release, and never changes."""
    sqlite_log.path.parent.mkdir(parents=True)
    sqlite_log.sql((FIXTURE / "audit.sql").read_text())
    shutil.copy(FIXTURE / "head.json", sqlite_log.path.parent)
    (sqlite_log.path.parent / "signing.key").write_bytes(bytes(range(32)))
    expected = [json.loads(line) for line in (FIXTURE / "export.jsonl").read_text().splitlines()]

    def exported():
        return [
            {key: job[key] for key in old} for job, old in zip(sqlite_log.export(), expected, strict=False)
        ]

    assert exported() == expected
    sink = sqlite_log.sink()
    assert sink.ask(*admission("plain"))["outcome"] == "done"
    assert json.loads(sink.query("claim")["parts"][0])["id"] == "waiting"
    sink.job("new")
    sink.stop()
    assert exported() == expected
    key = json.loads((FIXTURE / "head.json").read_text())["key"]
    assert "of 6 jobs" in sqlite_log.output("verify", "--heads", FIXTURE / "head.json", "--key", key)
