"""The shared store as it is deployed: a primary, a streaming replica, and PgBouncer in transaction mode."""

import contextlib
import json

import pytest
from audit_log import Log
from audit_sink import StartFailed, admission, ending
from harness import run_lockgate, wait_until
from host import require_root
from postgres import PgBouncer, Postgres
from wire import Dealer, audit_jobs

NAME_HOLDERS = "FROM pg_stat_activity WHERE state = 'idle in transaction'"


@pytest.fixture
def primary():
    with Postgres() as server:
        yield server


@pytest.fixture
def replica(primary):
    with Postgres(primary=primary) as server:
        yield server


@pytest.fixture
def log(scratch, primary, replica):
    """Its connection string names both servers."""
    with contextlib.closing(Log(scratch / "state")) as made:
        made.conninfo = hosts(primary, replica)
        yield made


@pytest.fixture
def pooled(scratch, primary):
    """A log behind `pooled.pool`, which has one server connection for all but the holder of a name."""
    with PgBouncer(primary, default_pool_size=2) as pool, contextlib.closing(Log(scratch / "state")) as made:
        made.pool, made.conninfo = pool, pool.conninfo
        yield made


def hosts(*servers):
    return servers[0].conninfo("postgres", ",".join(str(server.folder) for server in servers))


def job_when_possible(sink, job_id, **fields):
    message = admission(job_id, **fields)
    wait_until(lambda: sink.ask(*message)["outcome"] == "new")
    sink.finish(message[0])


def finished(server):
    return server.ask("SELECT id FROM records WHERE kind = 'finish' AND label = 'ok' ORDER BY position")


def fail_over(primary, replica):
    primary.stop()
    replica.promote()


def test_a_writer_passes_over_a_standby_and_a_reader_can_use_one(log, primary, replica):
    log.sink(postgres=hosts(replica, primary)).job("a")
    replica.catch_up()
    primary.stop()
    assert log.ids() == ["a"]


def test_a_writer_with_only_a_standby_says_so(log, primary, replica):
    for conninfo in hosts(replica), f"{hosts(primary, replica)} target_session_attrs=standby":
        with pytest.raises(StartFailed, match="is a standby"):
            log.sink(postgres=conninfo)


@pytest.mark.parametrize("fate", ["crashes", "becomes a standby", "becomes read-only", "hangs"])
def test_a_writer_follows_a_failover(log, primary, replica, fate):
    sink = log.sink()
    sink.job("before")
    running = sink.admit("running")
    replica.fall_behind()
    with contextlib.ExitStack() as stack:
        if fate == "crashes":
            primary.stop()
        elif fate == "becomes a standby":
            primary.demote()
        elif fate == "becomes read-only":
            primary.configure("default_transaction_read_only", "on")
        else:
            stack.enter_context(primary.frozen())
        assert sink.ask(*admission("during"))["outcome"] == "unavailable"
        replica.promote()
        sink.finish(running)
        job_when_possible(sink, "after")
    assert finished(replica) == ["before", "running", "after"]
    assert "6 records of 3 jobs" in log.output("verify", "--postgres", hosts(replica))


def test_the_role_waits_for_a_promotion_where_the_connection_string_refuses_standbys(log, primary, replica):
    require_root("only root leaves its credentials behind")
    sink = log.sink(postgres=f"{log.conninfo} target_session_attrs=read-write")
    replica.catch_up()
    primary.stop()
    assert sink.ask(*admission("during"))["outcome"] == "unavailable"
    replica.promote()
    job_when_possible(sink, "after")


def test_a_cursor_from_before_a_failover_skips_no_later_result(log, primary, replica, scratch):
    """The writer that goes on has never seen the positions that were lost."""
    east, west = log.sink(writer="east"), log.sink(scratch / "west", writer="west")
    replica.fall_behind()
    for number in range(40):
        east.job(f"lost{number}", pushed=True)
    (cursor,) = map(int, primary.ask("SELECT max(position) FROM records"))
    fail_over(primary, replica)
    job_when_possible(west, "after", pushed=True)
    (result,) = west.query("next", user=None, cursor=cursor)["parts"]
    assert json.loads(result)["id"] == "after"


def test_a_sequence_that_is_behind_the_records_catches_up(postgres_log):
    sink = postgres_log.sink()
    sink.job("before")
    postgres_log.sql("ALTER SEQUENCE positions RESTART")
    postgres_log.server.stop()
    postgres_log.server.start()
    message = admission("after")

    def answer_once_connected():
        """If the writer tried while the server was down, it pauses before the next try."""
        answer = sink.ask(*message)
        return answer if "connection" not in (answer.get("message") or "") else None

    assert wait_until(answer_once_connected)["outcome"] == "new"
    sink.finish(message[0])
    assert postgres_log.ids() == ["before", "after"]


def test_a_service_goes_on_with_a_replica_that_never_got_the_tables(serve, primary, replica):
    replica.fall_behind()
    service = serve(config={"audit": {"postgres": hosts(primary, replica)}})
    assert service.run("1", id="before")["status"] == "ok"
    fail_over(primary, replica)
    wait_until(lambda: service.run("1", id="after")["status"] == "ok")
    assert finished(replica) == ["after"]


@pytest.mark.parametrize("route", ["direct", "pooled"])
def test_with_a_synchronous_standby_nothing_is_answered_before_that_has_it(log, primary, replica, route):
    """A writer that gives up on a slow commit finds its record when it comes back, on the primary alone."""
    with PgBouncer(primary) as pool:
        sink = log.sink(postgres=pool.conninfo if route == "pooled" else hosts(primary))
        running = sink.admit("running")
        primary.configure("synchronous_standby_names", "*")
        replica.stop()
        sink.link.send(*ending(running))
        waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        wait_until(lambda: primary.ask(f"SELECT pg_terminate_backend(pid) {waiting}"))
        wait_until(lambda: finished(primary))
        sink.link.send(*admission("probe"))
        assert sink.link.receive()["type"] == "admitted"  # and not `finished`, which came first
        replica.start()
        assert sink.link.receive()["type"] == "finished"


@pytest.mark.parametrize("kind", ["fetch", "next"])
def test_another_writers_result_is_not_answered_before_the_standby_has_it(
    log, primary, replica, scratch, kind
):
    east, west = log.sink(writer="east"), log.sink(scratch / "west", writer="west")
    running = east.admit("running", pushed=True)
    primary.configure("synchronous_standby_names", "*")
    replica.stop()
    east.link.send(*ending(running))
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    wait_until(lambda: primary.ask(f"SELECT pid {waiting}"))
    east.kill()
    primary.ask(f"SELECT pg_terminate_backend(pid) {waiting}")
    wait_until(lambda: finished(primary))

    west.link.send({"type": kind, "ticket": "query", "tenant": "local", "user": "", "id": "running"})
    wait_until(lambda: primary.ask(f"SELECT pid {waiting}"))
    replica.start()
    assert json.loads(west.link.receive()["parts"][0])["id"] == "running"


def test_a_result_is_delivered_with_its_record_though_a_failover_lost_its_admission(serve, primary, replica):
    service = serve(config={"audit": {"postgres": hosts(primary, replica), "writer": "east"}})
    dealer = Dealer(service)
    assert dealer.ask(id="kept", code="1")["status"] == "ok"
    replica.fall_behind()
    assert dealer.ask(id="gone", code="1")["status"] == "ok"
    # The tool's answer cannot be recorded without the admission, so the job does not get it.
    code = "try:\n    pause()\nexcept RuntimeError:\n    pass\n6 * 7"
    dealer.hold("across", code)
    fail_over(primary, replica)

    assert dealer.release("across")["text"] == "42"
    assert [(job["id"], job["status"]) for job in audit_jobs(service)] == [("kept", "ok"), ("across", "ok")]
    assert audit_jobs(service)[1]["code"] == code
    assert dealer.ask(op="fetch", id="across")["text"] == "42"
    assert dealer.ask(id="after", code="1")["status"] == "ok"
    assert dealer.ask(op="fetch", id="gone")["status"] == "invalid"
    verified = run_lockgate("audit", "verify", "--state", service.state)
    assert (verified.returncode, verified.stdout) == (1, "BROKEN: writer east: records 3 to 6 were removed\n")


def test_a_job_whose_result_a_failover_lost_ends_as_lost_and_does_not_run_again(serve, primary, replica):
    audit = {"postgres": hosts(primary, replica), "writer": "east"}
    service = serve(config={"audit": audit})
    dealer = Dealer(service)
    dealer.hold("answered")
    replica.fall_behind()
    assert dealer.release("answered")["status"] == "ok"
    fail_over(primary, replica)
    assert [job["status"] for job in audit_jobs(service)] == ["running"]
    service.stop()
    service.start()
    assert (
        Dealer(service).ask(id="answered", code="pause()", tools=["pause"], timeout=300)["status"] == "lost"
    )

    service.stop()
    service.write_config({"audit": {**audit, "writer": "east2"}})
    assert service.start().run("1")["status"] == "ok"
    broken, sound = run_lockgate("audit", "verify", "--state", service.state).stdout.splitlines()
    assert broken.startswith("BROKEN: writer east: records 3 to 4 were removed")
    assert sound.startswith("ok: writer east2: 2 records of 1 job")


def test_through_a_pool_neither_reader_nor_writer_leaves_anything_behind(pooled):
    state = (
        "SELECT name, setting FROM pg_settings WHERE source = 'session' AND name <> 'application_name';"
        "SELECT name FROM pg_prepared_statements;"
        "SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    )
    sink = pooled.sink()
    sink.job("a", pushed=True)
    assert pooled.ids() == ["a"]
    sink.job("b", "#" * 3_000_000)
    assert "4 records of 2 jobs" in pooled.output("verify")
    assert pooled.pool.ask(state) == []
    sink.stop()
    assert pooled.pool.ask(f"{state}; {state}") == []


def test_through_a_pool_what_others_leave_behind_does_not_weaken_the_writer(pooled, primary):
    sink = pooled.sink()
    primary.ask("""
        CREATE TABLE seen (settings TEXT);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (concat_ws(', ', current_setting('synchronous_commit'),
                current_setting('transaction_isolation'), current_setting('lock_timeout')));
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON records INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note()""")
    pooled.pool.ask(
        "SET default_transaction_read_only = on; SET default_transaction_isolation = serializable"
    )
    for weak in "off", "local":
        pooled.pool.ask(f"SET synchronous_commit = {weak}")
        sink.job(weak)
    primary.configure("synchronous_commit", "off")
    sink.job("off by default")
    assert primary.ask("SELECT DISTINCT settings FROM seen") == ["on, read committed, 3s"]

    primary.configure("default_transaction_read_only", "on")
    assert sink.ask(*admission("read-only"))["outcome"] == "unavailable"


def test_through_a_pool_a_reader_cannot_write(pooled, primary):
    pooled.sink().stop()
    primary.ask("""
        CREATE FUNCTION scribble() RETURNS BIGINT LANGUAGE sql AS 'DELETE FROM outbox; SELECT 1::BIGINT';
        ALTER TABLE records RENAME TO hidden;
        CREATE VIEW records AS SELECT * FROM hidden WHERE (SELECT scribble()) = 1""")
    assert "read-only transaction" in pooled.audit("verify").stderr


def test_through_a_pool_a_name_has_one_writer_until_that_dies(log, primary, scratch):
    with PgBouncer(primary) as pool:
        first = log.sink(postgres=pool.conninfo, writer="east")
        assert primary.ask(f"SELECT backend_xmin, backend_xid {NAME_HOLDERS}") == ["|"]  # vacuum is free
        for conninfo in pool.conninfo, hosts(primary):
            with pytest.raises(StartFailed, match='another lockgate is writing as "east"'):
                log.sink(scratch / "second", postgres=conninfo, writer="east")
        first.job("a")
        first.kill()
        log.sink(scratch / "second", postgres=pool.conninfo, writer="east").job("b")
    assert "4 records of 2 jobs" in log.output("verify", "--postgres", hosts(primary))


def test_through_a_pool_a_writer_that_has_lost_its_name_writes_nothing(log, primary, scratch):
    with PgBouncer(primary) as pool:
        first = log.sink(postgres=pool.conninfo, writer="east")
        assert primary.ask(f"SELECT pg_terminate_backend(pid) {NAME_HOLDERS}") == ["t"]
        second = log.sink(scratch / "second", postgres=pool.conninfo, writer="east")
        assert "another lockgate is writing" in first.ask(*admission("a"))["message"]
        second.job("b")
        second.stop()
        job_when_possible(first, "c")
    assert finished(primary) == ["b", "c"]


def test_a_pool_that_is_too_small_is_a_clear_error(sqlite_log, primary):
    with PgBouncer(primary, default_pool_size=1) as pool, pytest.raises(StartFailed, match="needs two"):
        sqlite_log.sink(postgres=pool.conninfo)


def test_a_writer_follows_a_pool_to_a_new_primary(pooled, primary, replica):
    sink = pooled.sink()
    running = sink.admit("running")
    replica.fall_behind()
    pooled.pool.lead_to(replica)
    assert sink.ask(*admission("during"))["outcome"] == "unavailable"
    fail_over(primary, replica)
    sink.finish(running)
    assert finished(replica) == ["running"]


def test_a_writer_finds_the_primary_among_servers_that_each_have_a_pool(log, primary, replica):
    with PgBouncer(primary) as one, PgBouncer(replica) as other:
        sink = log.sink(
            postgres=f"postgresql://lockgate@127.0.0.1:{other.port},127.0.0.1:{one.port}/postgres"
        )
        sink.job("before")
        replica.catch_up()
        fail_over(primary, replica)
        job_when_possible(sink, "after")
    assert finished(replica) == ["before", "after"]
