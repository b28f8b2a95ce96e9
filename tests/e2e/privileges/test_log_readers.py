"""An audit role that was taken over can fill its folder. That must give it nothing of the log's readers."""

import socket
import subprocess

import pytest
from confined_commands import AUDIT_UID, started, status_of
from host import require_root


@pytest.mark.parametrize(
    "command", [("audit", "list"), ("audit", "verify"), ("rules", "diff", "--rules", "default")]
)
def test_a_connection_string_in_the_roles_folder_is_not_used(lockgate, sqlite_log, scratch, command):
    sqlite_log.sink().job("one")
    (sqlite_log.state / "audit/postgres").write_text(f"host={scratch} connect_timeout=2")
    with socket.create_server(str(scratch / ".s.PGSQL.5432"), family=socket.AF_UNIX) as canary:
        canary.setblocking(False)
        assert lockgate(*command, "--state", sqlite_log.state).returncode == 0
        with pytest.raises(BlockingIOError):
            canary.accept()


def test_a_folder_of_the_first_release_still_leads_to_its_postgres_log(postgres_log):
    sink = postgres_log.sink()
    sink.job("old")
    sink.stop()
    state = postgres_log.state
    (state / "audit.location").rename(state / "audit/postgres")
    subprocess.run(["chown", "-R", f"--reference={state}", state], check=True)
    assert postgres_log.ids() == ["old"]

    postgres_log.sink().job("new")
    assert postgres_log.ids() == ["old", "new"]
    assert not (state / "audit/postgres").exists()


def test_root_reads_the_log_as_the_audit_roles_user(audit_log):
    require_root("only root can become that user")
    audit_log.sink().job("one")
    with started("audit", "list", "--follow", "--json", "--state", audit_log.state) as command:
        assert '"one"' in command.stdout.readline()
        status = status_of(command.pid)
        assert (status["Uid"], status["Groups"], int(status["CapPrm"][0], 16)) == (
            [str(AUDIT_UID)] * 4,
            [],
            0,
        )


def test_the_callers_own_files_are_still_within_reach(sqlite_log, scratch):
    sink = sqlite_log.sink()
    sink.job("one")
    sink.stop()
    heads, page = scratch / "heads.jsonl", scratch / "page.html"
    heads.write_text(sqlite_log.output("head"))
    page.write_text("longer than the report " * 10_000)
    assert sqlite_log.output("verify", "--heads", heads).startswith("ok")
    sqlite_log.output("report", "--output", page)
    assert page.read_text().startswith("<!doctype html>")
    assert "longer than the report" not in page.read_text()
