"""What only the shared store has: several writers, and a server that goes away."""

import concurrent.futures
import contextlib
import json
import select
import socket
import threading

import pytest
import tracing
from audit_sink import StartFailed, admission, ending
from harness import run_lockgate, wait_until
from host import require_root
from postgres import Postgres


@pytest.fixture
def pair(postgres_log, scratch):
    return postgres_log.sink(writer="east"), postgres_log.sink(scratch / "west", writer="west")


def in_parallel(*functions):
    with concurrent.futures.ThreadPoolExecutor(len(functions)) as pool:
        return [future.result() for future in [pool.submit(function) for function in functions]]


def admit_when_possible(sink, job_id):
    message = admission(job_id)
    wait_until(lambda: sink.ask(*message)["outcome"] == "new")
    return message[0]


def test_writers_that_race_for_an_id_run_it_once(postgres_log, pair):
    def race(sink):
        won = []
        for number in range(150):
            message = admission(str(number))
            outcome = sink.ask(*message)["outcome"]
            assert outcome in ("new", "running", "done")
            if outcome == "new":
                sink.finish(message[0])
                won.append(number)
        return won

    east, west = in_parallel(lambda: race(pair[0]), lambda: race(pair[1]))
    assert sorted(east + west) == list(range(150))
    assert len(postgres_log.export()) == 150
    assert pair[1].ask(*admission("0", "print(2)"))["outcome"] == "conflict"
    postgres_log.output("verify")


def test_each_writer_has_its_own_chain_and_recovers_only_its_own_jobs(postgres_log, pair, scratch):
    east, west = pair
    east.job("a")
    west.admit("b")
    east.recover()
    assert east.fetch("b")["outcome"] == "running"

    west.kill()
    postgres_log.sink(scratch / "another host", writer="west").recover()
    assert json.loads(east.fetch("b")["parts"][0])["status"] == "lost"
    postgres_log.sql("UPDATE records SET label = 'ok' WHERE label = 'lost'")
    sound, broken = postgres_log.broken().splitlines()
    assert sound.startswith("ok: writer east: 2 records")
    assert broken.startswith("BROKEN: writer west: record 2 (finish of job 3) was edited")


def test_a_chain_that_was_removed_whole_is_missed_by_its_head(postgres_log, pair, scratch):
    pair[1].job("a")
    pair[1].stop()
    (scratch / "kept").write_text(run_lockgate("audit", "head", "--state", scratch / "west").stdout)
    postgres_log.sql("DELETE FROM records WHERE writer = 'west'")
    assert "writer west: records 1 to 2 were removed" in postgres_log.broken("--heads", scratch / "kept")


def test_readers_of_pushed_results_miss_none_while_two_writers_finish_jobs(postgres_log, pair, scratch):
    reader = postgres_log.sink(scratch / "reader")
    wanted = sorted(f"{side}{number}" for side in "ab" for number in range(100))

    def write(sink, side):
        claimed = []
        for number in range(100):
            sink.job(f"{side}{number}", pushed=True)
            claimed += sink.query("claim")["parts"]
        return claimed

    def read():
        seen, cursor = [], 0

        def step():
            nonlocal cursor
            while (answer := reader.query("next", user=None, cursor=cursor))["parts"]:
                cursor = answer["cursor"]
                seen.extend(answer["parts"])
            return len(seen) >= len(wanted)

        wait_until(step)
        return seen

    east, west, seen = in_parallel(lambda: write(pair[0], "a"), lambda: write(pair[1], "b"), read)
    while parts := reader.query("claim")["parts"]:
        east += parts
    for results in east + west, seen:
        assert sorted(json.loads(result)["id"] for result in results) == wanted


def test_two_services_cannot_write_under_one_name(postgres_log, scratch):
    postgres_log.sink(writer="east")
    with pytest.raises(StartFailed, match='another lockgate is writing as "east"'):
        postgres_log.sink(scratch / "other", writer="east")


def test_services_that_start_together_make_the_tables_once(postgres_log, scratch):
    sinks = in_parallel(*(lambda name=name: postgres_log.sink(scratch / name) for name in "abc"))
    for number, sink in enumerate(sinks):
        sink.job(str(number))
    done = run_lockgate("audit", "verify", "--postgres", postgres_log.conninfo, "--state", scratch / "none")
    assert (done.returncode, done.stdout.count("2 records of 1 job")) == (0, 3)


def test_a_database_restart_refuses_new_jobs_and_loses_none(postgres_log):
    sink = postgres_log.sink()
    sink.job("before")
    running = sink.admit("running")
    postgres_log.server.stop()
    try:
        refusal = sink.ask(*admission("during"))
        sink.link.send(*ending(running))
        assert sink.control.ask({"type": "ping"})["type"] == "pong"
    finally:
        postgres_log.server.start()

    assert refusal["outcome"] == "unavailable"
    assert refusal["message"].startswith("PostgreSQL: ")
    assert sink.link.receive()["ticket"] == running["ticket"]
    sink.finish(admit_when_possible(sink, "during"))
    assert postgres_log.ids("--status", "ok") == ["before", "running", "during"]
    postgres_log.output("verify")


@pytest.mark.parametrize("method", ["peer map=roots", "scram-sha-256"])
def test_a_login_that_only_root_has_still_works_after_a_database_restart(serve, scratch, method):
    require_root("only root leaves its credentials behind")
    with Postgres() as server:
        conninfo = server.database()
        server.sql(conninfo, "ALTER ROLE lockgate PASSWORD 'only-roots'")
        (scratch / ".pgpass").write_text("*:*:*:lockgate:only-roots\n")
        (scratch / ".pgpass").chmod(0o600)
        (server.folder / "data/pg_hba.conf").write_text(f"local all all {method}\n")
        (server.folder / "data/pg_ident.conf").write_text("roots root lockgate\n")
        server.stop()
        server.start()
        home = {"HOME": str(scratch)}
        service = serve(config={"audit": {"postgres": conninfo}}, env=home)
        assert service.run("1", id="before")["status"] == "ok"

        server.stop()
        assert service.run("1", id="during")["status"] == "unavailable"
        server.start()
        wait_until(lambda: service.run("1", id="after")["status"] == "ok")
        assert service.stop() == 0
        done = run_lockgate("audit", "verify", "--state", service.state, env=home)
        assert (done.returncode, done.stdout.count("of 2 jobs")) == (0, 1), done


def test_a_server_that_cannot_be_reached_is_a_clear_error(sqlite_log, scratch):
    with pytest.raises(StartFailed, match=r"PostgreSQL: connection to server on socket .* failed"):
        sqlite_log.sink(postgres=f"host={scratch} password=hunter2")
    assert not sqlite_log.path.exists()


class Wire:
    """Carries connections to the server's socket, and can spoil them. Without a folder it listens on TCP."""

    def __init__(self, folder, server):
        self.fault = None  # "cut" or "silence": what happens in place of the answer to the next commit
        self.refusing = False  # closes new connections at once
        self._abandoned = ()
        self._target = str(server.folder / ".s.PGSQL.5432")
        if folder:
            self._listener = socket.create_server(str(folder / ".s.PGSQL.5432"), family=socket.AF_UNIX)
            # Open to all, as the server's own socket is: the audit role connects again as a user of its own.
            folder.chmod(0o711)
            (folder / ".s.PGSQL.5432").chmod(0o777)
        else:
            self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = self._listener.getsockname()
        self._peers = {}
        self._running = True
        self._thread = threading.Thread(target=self._carry)
        self._thread.start()

    def _accept(self):
        client = self._listener.accept()[0]
        if self.refusing:
            client.close()
            return
        server = socket.socket(socket.AF_UNIX)
        server.connect(self._target)
        self._peers.update({client: server, server: client})

    def _pass_on(self, source):
        data = source.recv(1 << 16)
        if data and not (self.fault and b"COMMIT\0" in data and source.getpeername() == self._target):
            self._peers[source].sendall(data)
            return
        fault, self.fault = (self.fault, None) if data else ("cut", self.fault)
        other = self._peers.pop(source)
        del self._peers[other]
        if fault == "cut":
            source.close()
            other.close()
        else:
            self._abandoned = source, other

    def _carry(self):
        while self._running:
            for source in select.select([self._listener, *self._peers], [], [], 0.05)[0][:1]:
                if source is self._listener:
                    self._accept()
                else:
                    self._pass_on(source)

    def close(self):
        self._running = False
        self._thread.join()
        for each in self._listener, *self._peers, *self._abandoned:
            each.close()


@pytest.mark.parametrize("fault", ["cut", "silence"])
def test_a_commit_whose_answer_is_lost_counts_once(postgres_log, scratch, fault):
    """After silence, the server still holds the old connection, and with it the writer's name."""
    with contextlib.closing(Wire(scratch, postgres_log.server)) as wire:
        sink = postgres_log.sink(postgres=f"{postgres_log.conninfo} host={scratch}")
        wire.fault = fault
        admit = sink.admit("a")
        assert wire.fault is None
        wire.fault = "cut"
        sink.finish(admit)
        sink.stop()
        assert "2 records of 1 job; signed up to record 2" in postgres_log.output("verify")


def test_a_writer_that_uses_tcp_connects_again_and_can_make_no_unix_socket(postgres_log):
    require_root("it takes root to trace the role")
    with contextlib.closing(Wire(None, postgres_log.server)) as wire:
        sink = postgres_log.sink(postgres=f"{postgres_log.conninfo} host=localhost port={wire.address[1]}")
        wire.fault = "cut"
        sink.job("a")
        assert wire.fault is None
        with tracing.traced(sink.process.pid) as role:
            assert role.call(tracing.SOCKET, socket.AF_UNIX, socket.SOCK_STREAM) == "EPERM"
        sink.stop()


def test_a_job_that_has_run_is_not_withdrawn_when_its_new_admission_is_in_doubt(postgres_log, scratch):
    with contextlib.closing(Wire(scratch, postgres_log.server)) as wire:
        sink = postgres_log.sink(postgres=f"{postgres_log.conninfo} host={scratch}")
        wire.fault, wire.refusing = "cut", True
        message = admission("a", has_ended=True)
        assert sink.ask(*message)["outcome"] == "unavailable"
        wire.refusing = False
        wait_until(lambda: sink.ask(*message)["outcome"] == "new")
        sink.finish(message[0])
        sink.stop()
        assert [job["status"] for job in postgres_log.export()] == ["ok"]


def test_a_refused_job_that_an_earlier_process_had_committed_frees_its_id(postgres_log, scratch):
    with contextlib.closing(Wire(scratch, postgres_log.server)) as wire:
        sink = postgres_log.sink(postgres=f"{postgres_log.conninfo} host={scratch}")
        message = admission("a", resent=True)
        assert sink.ask(*message)["outcome"] == "new"
        wire.refusing = True
        postgres_log.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert sink.ask(*message)["outcome"] == "unavailable"
        wire.refusing = False
        sink.finish(admit_when_possible(sink, "a"))
        sink.stop()
        assert [job["status"] for job in postgres_log.export()] == ["unavailable", "ok"]


def test_a_job_that_was_refused_but_committed_after_all_frees_its_id(postgres_log, scratch):
    with contextlib.closing(Wire(scratch, postgres_log.server)) as wire:
        sink = postgres_log.sink(postgres=f"{postgres_log.conninfo} host={scratch}")
        wire.fault, wire.refusing = "cut", True
        assert sink.ask(*admission("a", pushed=True))["outcome"] == "unavailable"
        wire.refusing = False
        sink.finish(admit_when_possible(sink, "a"))
        assert sink.query("claim")["parts"] == []
        sink.stop()
        assert [job["status"] for job in postgres_log.export()] == ["unavailable", "ok"]
