"""A real PostgreSQL server for a test, in a folder of its own."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import DEADLINE_SECONDS, scratch_folder, wait_until


def programs():
    """The folder of the server's programs. Skips the test without one."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not any(found):
        pytest.skip("needs the PostgreSQL server (Debian package postgresql)")
    return Path(next(filter(None, found))).resolve().parent


class Postgres:
    """Listens on a Unix socket, and on the address `listen`. `wrapper` goes before the server's command."""

    def __init__(self, listen="", wrapper=()):
        self.programs = programs()
        self.folder = scratch_folder()
        self.listen = listen
        self.process = None
        self._wrapper = list(wrapper)
        self._numbers = itertools.count()
        self._as_owner = []
        self.folder.chmod(0o755)
        if os.geteuid() == 0:  # the server refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as_owner = [
                "setpriv",
                f"--reuid={nobody.pw_uid}",
                f"--regid={nobody.pw_gid}",
                "--clear-groups",
            ]

    def __enter__(self):
        try:
            options = ["--auth=trust", "--username=lockgate", "--no-sync", "--no-locale", "--encoding=UTF8"]
            command = [*self._as_owner, self.programs / "initdb", *options, "data"]
            subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
            with (self.folder / "data" / "pg_hba.conf").open("a") as rules:
                rules.write("host all all samenet trust\n")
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

    def database(self, host=None):
        """The connection string of an empty place for a log: a schema, quicker to make than a database."""
        name = f"log{next(self._numbers)}"
        self.sql(self.conninfo("postgres"), f"CREATE SCHEMA {name}")
        return f"{self.conninfo('postgres', host)} options=-csearch_path={name}"
