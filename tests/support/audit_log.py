"""Fixtures that give a test an audit log, once in each kind of database."""

import contextlib
import json
import sqlite3

import pytest
from audit_sink import Sink
from harness import run_lockgate
from postgres import Postgres


class Log:
    def __init__(self, state, server=None):
        self.state = state
        self.server = server
        self.conninfo = server.database() if server else None
        self.path = state / "audit" / "audit.db"
        self._sinks = []

    def sink(self, state=None, **settings):
        sink = Sink(state or self.state, **{"postgres": self.conninfo, **settings})
        self._sinks.append(sink)
        return sink

    def audit(self, *arguments, **options):
        return run_lockgate("audit", *arguments, "--state", self.state, **options)

    def output(self, *arguments):
        done = self.audit(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def export(self, *flags):
        return [json.loads(line) for line in self.output("export", *flags).splitlines()]

    def ids(self, *flags):
        return [json.loads(line)["id"] for line in self.output("list", "--json", *flags).splitlines()]

    def broken(self, *flags):
        """What `verify` says of a log that it must find broken."""
        done = self.audit("verify", *flags)
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stdout

    def sql(self, statements):
        """Changes the database behind lockgate's back."""
        if self.server:
            self.server.sql(self.conninfo, statements)
        else:
            with contextlib.closing(sqlite3.connect(self.path)) as connection:
                connection.executescript(statements)

    def count(self, table):
        statement = f"SELECT count(*) FROM {table}"
        if self.server:
            return int(self.server.sql(self.conninfo, statement)[0])
        with contextlib.closing(sqlite3.connect(f"file:{self.path}?mode=ro", uri=True)) as connection:
            return connection.execute(statement).fetchone()[0]

    def close(self):
        for sink in self._sinks:
            sink.stop()


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def sqlite_log(scratch):
    with contextlib.closing(Log(scratch / "state")) as made:
        yield made


@pytest.fixture
def postgres_log(scratch, postgres_server):
    with contextlib.closing(Log(scratch / "state", postgres_server)) as made:
        yield made


@pytest.fixture(params=["sqlite", "postgres"])
def audit_log(request):
    return request.getfixturevalue(f"{request.param}_log")
