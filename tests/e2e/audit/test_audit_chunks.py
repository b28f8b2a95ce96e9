"""Large bodies: stored once for a tenant, in steps that hold up no other, and freed with their last user."""

import contextlib
import hashlib
import json
import random
import sqlite3
import struct

import pytest
from audit_sink import admission, deferral, ending
from harness import wait_until
from postgres import PgBouncer, Postgres
from role_process import encode

KIB = 1 << 10
MIB = 1 << 20
TABLES = ("chunks", "chunk_uses", "holders")


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def text(size, seed=1):
    return noise(size // 2, seed).hex()


def store_file(sink, job_id, content, **fields):
    """Returns the bytes that the result added."""
    return sink.ask(*ending(sink.admit(job_id, **fields), "ok", content))["stored"]


def is_swept(log):
    return not any(map(log.count, TABLES))


def test_a_file_that_is_read_again_is_stored_once_for_each_tenant(audit_log):
    sink = audit_log.sink()
    content = noise(2 * MIB)
    first, again = (store_file(sink, job_id, content) for job_id in "ab")
    assert first == pytest.approx(len(content), rel=0.01)
    assert again < len(content) / 100
    chunks = audit_log.count("chunks")
    assert store_file(sink, "c", content, tenant="red") == pytest.approx(first, rel=0.001)
    assert audit_log.count("chunks") == 2 * chunks
    assert sink.fetch("b")["parts"][1] == sink.fetch("c", tenant="red")["parts"][1] == content
    audit_log.output("verify")


def test_large_code_and_output_are_shared_between_jobs_whose_ids_differ_in_length(audit_log):
    sink = audit_log.sink()
    code, output = f"# {text(MIB)}\r\n", text(4 * MIB, seed=2)
    stored = []
    for job_id in "a", "a-longer-id":
        message = admission(job_id, code, "", code.strip(), runnable="last_part")
        stored.append(sink.ask(*message)["stored"] + sink.ask(*ending(message[0], stdout=output))["stored"])
    assert stored[1] < stored[0] / 10

    job = audit_log.export()[1]
    assert (job["code"], job["runnable"], job["result"]["stdout"]) == (code, code.strip(), output)
    assert job["runnable_sha256"] == hashlib.sha256(code.strip().encode()).hexdigest()
    assert code[:40] in audit_log.output("list")
    audit_log.output("verify")


def test_a_small_job_takes_no_chunk(audit_log):
    audit_log.sink().job("a", result={"stdout": "x" * 10_000})
    assert is_swept(audit_log)


def test_parts_of_any_size_come_back_by_every_way(audit_log):
    sink = audit_log.sink()
    sizes = [0, 1, 65, 16 * KIB - 1, 16 * KIB, 128 * KIB, 128 * KIB + 1, MIB, 0, *[5000] * 100, 3, 0]
    finish = ending(
        sink.admit("a", pushed=True), "ok", *(noise(size, seed) for seed, size in enumerate(sizes))
    )
    sink.ask(*finish)
    answers = [sink.fetch("a"), sink.query("next", user=None)]
    answers += [sink.query("claim", ticket="t") for _ in range(2)]
    assert all(answer["parts"] == [finish[1].encode(), *finish[2:]] for answer in answers)
    assert sink.query("claim")["parts"] == []
    audit_log.output("verify")


def test_a_lost_job_keeps_a_meta_that_is_in_chunks(audit_log):
    sink = audit_log.sink()
    sink.admit("a", text(MIB), json.dumps(text(40_000)), noise(MIB), sources=["x.py"])
    sink.recover()
    assert json.loads(sink.fetch("a")["parts"][0])["meta"] == text(40_000)


def test_the_manifest_and_the_chunks_are_as_documented(sqlite_log):
    content = noise(300 * KIB)
    store_file(sqlite_log.sink(), "a", content)
    with contextlib.closing(sqlite3.connect(sqlite_log.path)) as connection:
        chunks = dict(connection.execute("SELECT digest, content FROM chunks"))
        [manifest] = connection.execute("SELECT attachments FROM bodies WHERE position = 2").fetchone()
    assert manifest.startswith(b"\xff" * 4)
    parts, offset = [], 4
    while offset < len(manifest):
        tag, size = struct.unpack_from("<cI", manifest, offset)
        end = offset + 5 + (size if tag == b"p" else 32)
        piece, offset = manifest[offset + 5 : end], end
        if tag == b"p":
            parts.append(piece)
            continue
        hashed = b"lockgate chunk 1t" + struct.pack("<q", 5) + b"localb" + struct.pack("<q", size)
        assert hashlib.blake2b(hashed + chunks[piece], digest_size=32).digest() == piece
        parts[-1] += chunks[piece]
    assert parts[1:] == [content]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("UPDATE chunks SET content = (SELECT content FROM chunks WHERE id = 1) WHERE id = 3", "was edited"),
        ("UPDATE chunks SET tenant = 'red' WHERE id = 3", "was edited"),
        ("DELETE FROM chunks WHERE id = 3", "lacks a chunk"),
    ],
)
def test_verify_finds_a_chunk_that_was_changed(audit_log, change, complaint):
    store_file(audit_log.sink(), "a", noise(MIB))
    audit_log.sql(change)
    assert f"the body of record 2 (finish of job 1) {complaint}" in audit_log.broken()


def test_a_result_that_lacks_a_chunk_is_not_handed_out(audit_log):
    sink = audit_log.sink()
    store_file(sink, "a", noise(MIB))
    audit_log.sql("DELETE FROM chunks WHERE id = 9")
    [result] = sink.fetch("a")["parts"]
    assert json.loads(result)["status"] == "lost"


def test_a_chunk_goes_with_its_last_user(audit_log):
    sink = audit_log.sink()
    shared, own = noise(MIB), b"old secret" + noise(MIB, seed=2)
    sink.finish(sink.admit("old"), "ok", shared, own)
    store_file(sink, "young", shared)
    sink.stop()

    def on_disk():
        return any(b"old secret" in path.read_bytes() for path in audit_log.path.parent.glob("audit.db*"))

    assert audit_log.server or on_disk()
    audit_log.sql("UPDATE records SET time_us = time_us - 200000000000 WHERE position <= 2")
    sink = audit_log.sink(retention_days=1)
    wait_until(lambda: audit_log.count("holders") == 1 and not on_disk())
    audit_log.sql("UPDATE records SET time_us = time_us + 200000000000 WHERE position <= 2")
    assert sink.fetch("young")["parts"][1] == shared
    assert audit_log.count("chunks") == audit_log.count("chunk_uses")
    assert "2 bodies removed by retention" in audit_log.output("verify")

    sink.configure(retention_days=1e-7)
    wait_until(lambda: is_swept(audit_log))
    assert "4 bodies removed by retention" in audit_log.output("verify")


def test_a_deferred_job_outlasts_retention_and_its_chunks_go_when_it_is_forgotten(audit_log):
    sink = audit_log.sink(retention_days=1e-7)
    sink.ask(*deferral(noise(MIB)))
    store_file(sink, "a", noise(MIB))
    wait_until(lambda: audit_log.count("holders") == 1)
    sink.configure(retention_days=0)
    [(cursor, parts)] = sink.resume_all().items()
    assert parts == [noise(MIB)]
    sink.link.send({"type": "forget", "tenant": "local", "cursor": cursor})
    wait_until(lambda: is_swept(audit_log))


def test_the_chunks_of_a_deferred_job_that_was_deleted_by_hand_go_at_the_next_start(audit_log):
    sink = audit_log.sink()
    for tenant in "red", "local":
        sink.ask(*deferral(noise(MIB), tenant=tenant))
    sink.stop()
    audit_log.sql("DELETE FROM deferred WHERE tenant = 'red'")
    sink = audit_log.sink()
    wait_until(lambda: audit_log.count("holders") == 1)
    assert audit_log.count("chunks WHERE tenant = 'red'") == 0
    assert list(sink.resume_all().values()) == [[noise(MIB)]]


def test_retention_frees_the_chunks_of_a_writer_that_never_came_back(audit_log):
    sink = audit_log.sink()
    sink.ask(*deferral(noise(MIB)))
    sink.stop()
    audit_log.sql("DELETE FROM deferred; UPDATE holders SET state = 'writing', writer = 'gone', time_us = 1")
    audit_log.sink(retention_days=1)
    wait_until(lambda: is_swept(audit_log))


def test_chunks_are_stored_read_and_freed_through_pgbouncer(sqlite_log):
    with Postgres() as server, PgBouncer(server) as pool, sqlite_log.sink(postgres=pool.conninfo) as sink:
        content = noise(MIB)
        store_file(sink, "a", content, pushed=True)
        assert store_file(sink, "b", content) < len(content) / 100
        assert sink.query("claim")["parts"][1] == content
        sink.ask(*deferral(content))
        [(cursor, parts)] = sink.resume_all().items()
        assert parts == [content]
        sink.link.send({"type": "forget", "tenant": "local", "cursor": cursor})
        sink.configure(retention_days=1e-7)
        wait_until(lambda: server.sql(pool.conninfo, "SELECT count(*) FROM chunks") == ["0"])


def start_storing(log, sink, *message):
    """Returns once some of its chunks are committed."""
    sink.link.send(*message)
    wait_until(lambda: log.count("holders"))


@pytest.mark.parametrize("who_dies", ["the role", "the scheduler"])
def test_the_chunks_of_a_request_that_was_cut_short_are_collected(sqlite_log, who_dies):
    sink = sqlite_log.sink()
    start_storing(sqlite_log, sink, *admission("a", "1", "", noise(100 * MIB)))
    if who_dies == "the role":
        sink.kill()
        assert sqlite_log.count("chunks") > 0
        sqlite_log.sink()
    else:
        sink.attach()
    wait_until(lambda: is_swept(sqlite_log))
    assert sqlite_log.ids() == []


def test_a_body_whose_first_chunks_the_store_has_lost_is_stored_afresh(postgres_log):
    """As after a failover to a replica that lags."""
    sink = postgres_log.sink()
    content = noise(60 * MIB)
    start_storing(postgres_log, sink, *ending(sink.admit("a"), "ok", content))
    postgres_log.sql("TRUNCATE holders, chunks, chunk_uses")
    assert sink.link.receive()["outcome"] == "done"
    assert sink.fetch("a")["parts"][1] == content
    postgres_log.output("verify")


def test_recovery_waits_for_a_large_result_that_came_before_it(audit_log):
    sink = audit_log.sink()
    sink.link.send(*ending(sink.admit("a"), "ok", noise(10 * MIB)))
    after = admission("b", tenant="red")
    answers = sink.together([({"type": "recover", "keep": []},), after])
    assert [answer["type"] for answer in answers] == ["finished", "recovered"]
    assert sink.link.receive()["outcome"] == "new"
    assert [job["status"] for job in audit_log.export()] == ["ok", "running"]


def query(kind, **fields):
    return ({"type": kind, "ticket": kind, "tenant": "local", "user": "", **fields},)


@pytest.mark.parametrize("kind", ["admit", "finish", "defer", "fetch", "repeat", "claim", "next", "resume"])
def test_a_large_request_is_overtaken_by_other_tenants_and_not_by_its_own(audit_log, kind):
    sink = audit_log.sink()
    content, other = noise(8 * MIB), noise(8 * MIB, seed=2)
    store_file(sink, "stored", other, pushed=True)
    sink.ask(*deferral(other))
    large = {
        "admit": admission("new", "1", "", content),
        "finish": ending(sink.admit("running"), "ok", content),
        "defer": deferral(content),
        "repeat": query("fetch", id="stored", request_digest=admission("stored")[0]["request_digest"]),
    }.get(kind) or query(kind, id="stored")
    own, others = admission("own"), admission("others", tenant="red")

    answers = sink.together([large, own, others])
    assert [answer["ticket"] for answer in answers] == [each[0]["ticket"] for each in (others, large, own)]
    assert audit_log.ids()[-1] == "own"
    assert audit_log.ids().index("others") < len(audit_log.ids()) - 1 - (kind == "admit")


def test_a_tenant_with_many_requests_takes_turns_with_another(audit_log):
    sink = audit_log.sink()
    messages = [admission(str(number)) for number in range(60)] + [admission("other", tenant="red")]
    sink.together(messages)
    assert audit_log.ids("--limit", 0).index("other") <= 1


def test_answers_that_are_not_read_hold_up_only_their_tenant(sqlite_log):
    sink = sqlite_log.sink()
    store_file(sink, "large", noise(20 * MIB))
    messages = [*[query("fetch", id="large")] * 3, admission("own")]
    sink.link.socket.sendall(b"".join(encode(header, parts) for header, *parts in messages))
    for number in range(500):  # more turns than the fetches have steps
        sink.link.send(*admission(str(number), tenant="red"))
        wait_until(lambda number=number: sqlite_log.count("unfinished") > number)
    assert sqlite_log.ids("--tenant", "local") == ["large"]
    assert len([sink.link.receive() for _ in range(504)]) == 504
    assert sqlite_log.ids("--tenant", "local") == ["large", "own"]


def test_a_log_of_format_1_is_read_as_it_is_and_migrated_by_a_writer(audit_log):
    sink = audit_log.sink()
    sink.job("old")
    sink.stop()
    exported = audit_log.output("export")
    audit_log.sql("".join(f"DROP TABLE {table};" for table in (*TABLES, "deferred")))
    audit_log.sql("UPDATE format SET version = 1")
    assert audit_log.output("export") == exported
    audit_log.output("verify")
    assert audit_log.count("format WHERE version = 1")

    sink = audit_log.sink()
    store_file(sink, "new", noise(MIB))
    assert audit_log.count("format WHERE version = 2")
    assert audit_log.output("export").startswith(exported)
    assert "of 2 jobs" in audit_log.output("verify")
