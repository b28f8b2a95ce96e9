"""A state folder that root owns, as an earlier release or a backup leaves it, goes to the roles' users."""

import errno
import json
import os
import re
import stat
import subprocess

import pytest
from confined_commands import (
    AUDIT_UID,
    EXECUTOR_UID,
    arguments_of,
    files_of,
    filtered_process,
    started,
    writer_of,
)
from harness import ROOT, Service, suspend
from host import require_root, without_syscall
from wire import assert_sound_chain, audit_jobs

UNIT = (ROOT / "packaging/systemd/hardening.conf").read_text()
UNIT_CAPABILITIES = re.findall(r"CAP_(\w+)", re.search("CapabilityBoundingSet=.*", UNIT)[0])
AS_THE_UNIT = [
    *without_syscall("openat2", errno.ENOSYS),  # by RestrictSUIDSGID
    "setpriv",
    "--no-new-privs",
    f"--bounding-set=-all,+{',+'.join(UNIT_CAPABILITIES).lower()}",
]


def owners(folder):
    return {path.lstat().st_uid for path in (folder, *folder.rglob("*"))}


def give_to_root(path):
    subprocess.run(["chown", "-R", "0:0", path], check=True)


@pytest.fixture
def state(scratch):
    """Its service was killed, so the job "old" is still in SQLite's write-ahead log."""
    require_root("only a service of root's has users to give")
    with Service(state=scratch / "state") as service:
        assert service.run("6 * 7", id="old")["text"] == "42"
        suspend(service.process.pid)  # or it would start a new writer
        service.kill_role("audit")
        service.process.kill()
    give_to_root(service.state)
    return service.state


def assert_keeps_the_log(service):
    assert service.run("1", id="new")["status"] == "ok"
    assert service.request({"op": "fetch", "id": "old"})["text"] == "42"
    assert [job["id"] for job in audit_jobs(service)] == ["old", "new"]


@pytest.mark.parametrize("wrapper", [[], AS_THE_UNIT], ids=["all capabilities", "the unit's"])
def test_each_role_gets_its_own_files_and_nothing_is_lost(serve, state, wrapper):
    key = (state / "audit/signing.key").read_bytes()
    cached = state / "packages.cache/default/trees/deep/module.py"
    cached.parent.mkdir(parents=True)
    cached.write_text("kept")
    (state / "notes.txt").write_text("the operator's")
    assert (state / "audit/audit.db-wal").stat().st_size > 0

    service = serve(state=state, wrapper=wrapper)
    service.wrapper = ()
    assert_keeps_the_log(service)
    assert_sound_chain(service)
    assert owners(state / "audit") == {AUDIT_UID}
    assert owners(state / "packages.cache") == {EXECUTOR_UID}
    others = [path for path in state.iterdir() if path.name not in ("audit", "packages.cache")]
    assert {owner for path in others for owner in owners(path)} == {0}
    assert (state.stat().st_uid, stat.S_IMODE(state.stat().st_mode)) == (0, 0o700)
    assert ((state / "audit/signing.key").read_bytes(), cached.read_text()) == (key, "kept")


def test_run_adopts_it_too_and_the_audit_commands_read_it_before_and_after(lockgate, state):
    def listed():
        return [
            json.loads(line)["status"]
            for line in lockgate("audit", "list", "--json", "--state", state).stdout.splitlines()
        ]

    assert listed() == ["ok"]
    for count in (2, 3):
        assert lockgate("run", "--state", state, "-c", "print(1)").stdout == "1\n"
        assert listed() == ["ok"] * count
        assert lockgate("audit", "verify", "--state", state).returncode == 0
        assert owners(state / "audit") == {AUDIT_UID}


@pytest.mark.parametrize("name", ["audit.db", "signing.key", "head.json"])
def test_a_file_that_root_has_restored_is_adopted_at_the_next_start(serve, state, name):
    assert serve(state=state).stop() == 0
    give_to_root(state / "audit" / name)
    assert_keeps_the_log(serve(state=state, wrapper=AS_THE_UNIT))
    assert owners(state / "audit") == {AUDIT_UID}


def test_an_adoption_that_was_cut_short_is_finished(serve, state):
    os.chown(state / "audit/audit.db", AUDIT_UID, AUDIT_UID)
    assert_keeps_the_log(serve(state=state))
    assert owners(state / "audit") == {AUDIT_UID}


@pytest.mark.parametrize("folder", ["audit", "packages.cache"])
def test_a_link_that_a_role_has_left_gives_it_nothing(lockgate, serve, state, scratch, folder):
    assert serve(state=state).stop() == 0
    canary = scratch / "precious/canary"
    canary.parent.mkdir()
    canary.touch()
    (state / folder / "to-file").symlink_to(canary)
    (state / folder / "to-folder").symlink_to(canary.parent)
    assert serve(state=state).stop() == 0

    (state / folder / "hard").hardlink_to(canary)
    done = lockgate("serve", "--state", state)
    assert done.returncode == 1
    assert "hard: it is a hard link" in done.stderr
    assert owners(canary.parent) == {0}


@pytest.mark.parametrize("place", ["heads.jsonl", "audit/heads.jsonl"])
def test_a_file_of_heads_is_added_to_wherever_it_is(serve, state, place):
    assert serve(state=state).stop() == 0
    (state / place).write_bytes(before := (state / "audit/head.json").read_bytes())
    service = serve(state=state, config={"audit": {"heads_file": state / place}})
    assert_keeps_the_log(service)
    assert service.stop() == 0
    assert (state / place).read_bytes().removeprefix(before).count(b"\n") >= 1
    assert_sound_chain(service, "--heads", state / place)


def test_an_audit_folder_on_another_disk_is_adopted_through_the_operators_link(serve, state, scratch):
    (state / "audit").symlink_to((state / "audit").rename(scratch / "disk"))
    assert_keeps_the_log(serve(state=state))
    assert owners(scratch / "disk") == {AUDIT_UID}


def test_a_database_behind_a_link_that_the_role_cannot_follow_is_never_replaced(lockgate, state, scratch):
    database = state / "audit/audit.db"
    database.symlink_to(database.rename(scratch / "elsewhere.db"))
    done = lockgate("serve", "--state", state)
    assert done.returncode == 1
    assert "link the whole folder instead" in done.stderr
    assert database.is_symlink()


def test_the_database_and_the_key_may_be_links_that_the_role_can_follow(serve, state, scratch):
    assert serve(state=state).stop() == 0
    scratch.chmod(0o711)
    for name in ("audit.db", "signing.key"):
        (folder := scratch / f"for-{name}").mkdir()
        os.chown(folder, AUDIT_UID, AUDIT_UID)
        (state / "audit" / name).symlink_to((state / "audit" / name).rename(folder / name))
    assert_keeps_the_log(serve(state=state))


def test_the_audit_role_is_confined_before_it_reads_its_folder(state):
    (state / "audit/signing.key").unlink()
    os.mkfifo(state / "audit/signing.key")
    with started("serve", "--state", state) as command, writer_of(state / "audit/signing.key"):
        audit = filtered_process(command, having=lambda pid: "audit" in arguments_of(pid))
        assert not [name for name in files_of(audit).values() if "audit.db" in name]


def test_a_tenant_may_still_be_named_audit(serve, state):
    for _ in range(2):
        service = serve(state=state, wrapper=AS_THE_UNIT, config={"tenants": {"audit": {}}})
        service.kill_role("broker")
        assert service.request({"code": "1"}, endpoint=f"ipc://{state}/audit/jobs.sock")["text"] == "1"
        assert service.stop() == 0
