"""A real PostgreSQL server for a test, a replica of it, and a PgBouncer, each in a folder of its own."""

import contextlib
import itertools
import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import DEADLINE_SECONDS, children, free_port, scratch_folder, wait_until


def programs():
    """The folder of the server's programs. Skips the test without one."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not any(found):
        pytest.skip("needs the PostgreSQL server (Debian package postgresql)")
    return Path(next(filter(None, found))).resolve().parent


def give_away(folder):
    """Both servers refuse to run as root. Returns what goes before a command to run it as the new owner."""
    folder.chmod(0o755)
    if os.geteuid() != 0:
        return []
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]


class Postgres:
    """Listens on a Unix socket, and on the address `listen`. `wrapper` goes before the server's command.

    With a `primary`, it is a streaming replica of that.
    """

    def __init__(self, listen="", wrapper=(), primary=None):
        self.programs = programs()
        self.folder = scratch_folder()
        self.listen = listen
        self.process = None
        self._wrapper = list(wrapper)
        self._numbers = itertools.count()
        self._primary = primary
        self._as_owner = give_away(self.folder)

    def _run(self, program, *options):
        command = [*self._as_owner, self.programs / program, "--no-sync", "--pgdata=data", *options]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        try:
            if self._primary:
                source = self._primary.conninfo("postgres")
                self._run("pg_basebackup", "--checkpoint=fast", "--write-recovery-conf", "-d", source)
            else:
                options = ["--auth=trust", "--username=lockgate", "--no-locale", "--encoding=UTF8"]
                self._run("initdb", *options, "--wal-segsize=1")
                with (self.folder / "data" / "pg_hba.conf").open("a") as rules:
                    rules.write("host all all samenet trust\n")
                with (self.folder / "data" / "postgresql.conf").open("a") as settings:
                    settings.write("wal_keep_size = 32MB\n")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        options = ["-D", "data", "-k", self.folder, "-h", self.listen, "-c", "shared_buffers=32MB"]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self._wrapper, *self._as_owner, self.programs / "postgres", *options],
                cwd=self.folder,
                stderr=log,
            )

        def ready():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            probe = [self.programs / "pg_isready", "-q", "-d", self.conninfo("postgres")]
            return subprocess.run(probe).returncode == 0

        wait_until(ready)

    def stop(self):
        """Without a checkpoint or a goodbye, as in a crash."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(DEADLINE_SECONDS)

    def conninfo(self, name, host=None):
        return f"host={host or self.folder} user=lockgate dbname={name}"

    def sql(self, conninfo, statements):
        """The lines that the statements print."""
        command = [self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", conninfo]
        done = subprocess.run(command, input=statements, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def ask(self, statements):
        return self.sql(self.conninfo("postgres"), statements)

    def configure(self, name, value):
        self.ask(f"ALTER SYSTEM SET {name} = '{value}'; SELECT pg_reload_conf()")
        wait_until(lambda: self.ask(f"SHOW {name}") == [value])

    def catch_up(self):
        (written,) = self._primary.ask("SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: self.ask(f"SELECT pg_last_wal_replay_lsn() >= '{written}'") == ["t"])

    def fall_behind(self):
        """A replica gets all that was committed so far, and nothing more."""
        self.catch_up()
        self.configure("primary_conninfo", "")
        wait_until(lambda: not self.ask("SELECT pid FROM pg_stat_wal_receiver"))

    def promote(self):
        assert self.ask("SELECT pg_promote()") == ["t"]

    def demote(self):
        """It comes back as a standby."""
        self.stop()
        (self.folder / "data" / "standby.signal").touch()
        self.start()

    @contextlib.contextmanager
    def frozen(self):
        """It closes no connection, and answers none."""
        self.process.send_signal(signal.SIGSTOP)
        stopped = [*children(self.process.pid), self.process.pid]
        try:
            for pid in stopped:
                os.kill(pid, signal.SIGSTOP)
            yield
        finally:
            for pid in stopped:
                os.kill(pid, signal.SIGCONT)

    def database(self, host=None):
        """The connection string of an empty place for a log: a schema, quicker to make than a database."""
        name = f"log{next(self._numbers)}"
        self.sql(self.conninfo("postgres"), f"CREATE SCHEMA {name}")
        return f"{self.conninfo('postgres', host)} options=-csearch_path={name}"


class PgBouncer:
    """In transaction mode, on loopback. Clients take turns at its server connections."""

    def __init__(self, server, **settings):
        self._program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            pytest.skip("needs PgBouncer (Debian package pgbouncer)")
        self.folder = scratch_folder()
        self.port = free_port()
        self.conninfo = f"host=127.0.0.1 port={self.port} user=lockgate dbname=postgres"
        self.process = None
        self._server = server
        self._settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "any",
            "admin_users": "lockgate",
            "pool_mode": "transaction",
            "server_round_robin": 1,
            "server_login_retry": 0,
            **settings,
        }

    def _write_settings(self):
        lines = ["[databases]", f"postgres = {self._server.conninfo('postgres')}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in self._settings.items()]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self.folder / "pgbouncer.ini").chmod(0o644)

    def __enter__(self):
        def ready():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return "process up" in (self.folder / "log").read_text()

        try:
            self._write_settings()
            with (self.folder / "log").open("ab") as log:
                command = [*give_away(self.folder), self._program, "pgbouncer.ini"]
                self.process = subprocess.Popen(command, cwd=self.folder, stderr=log)
            wait_until(ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        if self.process:
            self.process.kill()
            self.process.wait(DEADLINE_SECONDS)
        shutil.rmtree(self.folder, ignore_errors=True)

    def ask(self, statements):
        return self._server.sql(self.conninfo, statements)

    def lead_to(self, server):
        """Its clients stay connected."""
        self._server = server
        self._write_settings()
        server.sql(f"{self.conninfo} dbname=pgbouncer", "RELOAD")
