"""`lockgate serve` as a supervisor: start, restart, reload and stop."""

import grp
import json
import os
import re
import signal
import socket
import stat
from pathlib import Path

import pytest
import zmq
from confined_commands import writer_of
from harness import ROLES, descendants, free_port, is_alive, receive, wait_until

LOG_LINE = re.compile(r'time=[\d-]+T[\d:.]+Z level=(info|warning|error) role=\w+ message="([^"\\]|\\.)*"')
RULES = """
version: 1
rules:
  - {{id: banned, action: reject, message: Banned., hint: Leave it out., names: [builtins.{0}],
     tests: {{match: ["{0}([])"], pass: ["1"]}}}}
"""


def start_job(service, code):
    """Returns the socket on which its result will come, once the job is running."""
    dealer = service.socket(zmq.DEALER)
    dealer.send_json({"code": f"print('started', flush=True)\n{code}", "stream": True})
    assert receive(dealer)["type"] == "output"
    return dealer


def result_from(dealer):
    while (message := receive(dealer))["type"] != "result":
        pass
    return message


def cgroups_of(pids):
    """The folders of these processes' cgroups, but for those that this process is in."""

    def listed(pid):
        try:
            return set(Path(f"/proc/{pid}/cgroup").read_text().splitlines())
        except OSError:
            return set()

    lines = set().union(*map(listed, pids)) - listed("self")
    return [
        Path(f"/sys/fs/cgroup/{names}{path}") for _, names, path in (line.split(":", 2) for line in lines)
    ]


def wait_for_replacement(service, role, old_pid):
    def replaced():
        report = service.status()["service"]["roles"][role]
        return report["ready"] and report["pid"] != old_pid and report

    return wait_until(replaced)


def test_stdout_is_one_ready_line_and_the_log_is_structured(serve):
    service = serve()
    assert service.ready_line == f"ready {service.endpoint}\n"
    assert service.run("print(1)")["stdout"] == "1\n"
    assert stat.S_IMODE(service.state.stat().st_mode) == 0o700
    assert service.stop() == 0
    assert service.process.stdout.read() == b""
    lines = service.log().splitlines()
    assert [line for line in lines if not LOG_LINE.fullmatch(line)] == []
    assert lines[-1].endswith('role=serve message="stopped"')


def test_a_second_service_cannot_take_the_folder(lockgate, service):
    done = lockgate("serve", "--state", service.state)
    assert (done.returncode, done.stdout) == (1, "")
    assert "already running" in done.stderr
    assert service.run("1")["text"] == "1"


def test_nor_can_it_take_a_socket(lockgate, service, scratch):
    (scratch / "thief.yaml").write_text(f"tenants: {{thief: {{jobs: '{service.endpoint}'}}}}")
    done = lockgate("serve", "--config", scratch / "thief.yaml")
    assert (done.returncode, done.stdout) == (1, "")
    assert "in use" in done.stderr
    assert not list(scratch.rglob("*.sock"))
    assert service.run("1")["text"] == "1"


def test_a_file_in_a_sockets_place_is_kept(lockgate, scratch):
    (scratch / "jobs.sock").write_text("precious")
    done = lockgate("serve", "--state", scratch)
    assert done.returncode == 2
    assert "is not a socket" in done.stderr
    assert (scratch / "jobs.sock").read_text() == "precious"


def test_a_shared_folder_is_not_made_private(lockgate, scratch):
    (scratch / "shared/other").mkdir(parents=True)
    (scratch / "shared").chmod(0o755)
    assert lockgate("serve", "--state", scratch / "shared").returncode == 1
    assert stat.S_IMODE((scratch / "shared").stat().st_mode) == 0o755


@pytest.mark.parametrize(
    ("flags", "exit_code", "words"),
    [(["--rules", "/no/rules.yaml"], 2, "/no/rules.yaml"), (["--python", "/bin/false"], 1, "executor")],
)
def test_a_failed_start_says_why_and_leaves_nothing(lockgate, scratch, flags, exit_code, words):
    done = lockgate("serve", *flags)
    assert (done.returncode, done.stdout) == (exit_code, "")
    assert words in done.stderr
    assert not list(scratch.rglob("*.sock"))


def test_each_role_is_replaced_when_it_dies(serve):
    service = serve()
    for role in (*ROLES, "monitor"):
        pid = service.role_pid(role)
        os.kill(pid, signal.SIGKILL)
        assert wait_for_replacement(service, role, pid)["restarts"] == 1
        assert service.run("1")["text"] == "1", role
        assert f"the {role} role ended" in service.log()


def test_a_hung_role_is_replaced(serve):
    service = serve(config={"role_timeout": 3})
    pid = service.suspend_role("analyzer")
    wait_for_replacement(service, "analyzer", pid)
    assert not is_alive(pid)
    assert "stopped answering" in service.log()
    assert service.run("1")["text"] == "1"


def test_sigterm_finishes_the_job_in_hand_and_leaves_nothing(serve):
    service = serve(config={"drain_timeout": 60})
    dealer = start_job(service, "import time; time.sleep(0.5); print('finished')")
    processes = descendants(service.process.pid)
    cgroups = cgroups_of(processes)
    service.process.terminate()
    result = result_from(dealer)
    assert (result["status"], result["stdout"]) == ("ok", "started\nfinished\n")
    assert cgroups or "cgroups" in str(result["sandbox"]["missing"])
    assert service.stop() == 0
    assert not any(map(is_alive, processes))
    assert [folder for folder in cgroups if folder.exists()] == []
    assert str(service.state) not in Path("/proc/self/mountinfo").read_text()
    assert not list(service.state.rglob("*.sock"))
    assert list((service.state / "instances").iterdir()) == []


def test_a_job_that_outlasts_the_drain_is_cancelled_and_recorded(lockgate, serve):
    service = serve(config={"drain_timeout": 0.1})
    dealer = start_job(service, "while True: pass")
    assert service.stop() == 0
    assert result_from(dealer)["status"] == "cancelled"
    assert json.loads(lockgate("audit", "export", "--state", service.state).stdout)["status"] == "cancelled"


def test_nothing_outlives_a_killed_service_and_the_next_one_clears_up(serve):
    service = serve()
    start_job(service, "while True: pass")
    processes = descendants(service.process.pid)
    cgroups = cgroups_of(processes)
    service.process.kill()
    wait_until(lambda: not any(map(is_alive, [service.process.pid, *processes])))
    again = serve(state=service.state)
    assert again.run("1")["text"] == "1"
    wait_until(lambda: not any(folder.exists() for folder in cgroups))
    assert len(list((service.state / "instances").iterdir())) == 1


def test_sighup_applies_new_rules_limits_and_tenants(serve, scratch):
    rules = scratch / "rules.yaml"
    rules.write_text(RULES.format("sum"))
    service = serve(config={"rules": rules, "tenants": {"local": {}, "old": {}}})
    assert [service.run(code)["status"] for code in ("sum([])", "len([])")] == ["rejected", "ok"]
    running = start_job(service, "import time; time.sleep(0.3)")

    rules.write_text(RULES.format("len"))
    assert service.reload({"rules": rules, "limits": {"output_kib": 1}, "tenants": {"local": {}, "new": {}}})
    assert result_from(running)["status"] == "ok"
    assert [service.run(code)["status"] for code in ("sum([])", "len([])")] == ["ok", "rejected"]
    assert service.run("print('x' * 2000)")["truncated"] == {"stdout": 2001}
    assert service.request({"code": "1"}, endpoint=f"ipc://{service.state}/new/jobs.sock")["text"] == "1"
    service.stop()
    assert not list(service.state.rglob("*.sock"))


def test_jobs_run_while_a_reload_asks_about_a_profiles_packages(serve, scratch):
    os.mkfifo(fifo := scratch / "held")
    wrapper = scratch / "python"
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *find_package_source*) cat {fifo} ;; esac\nexec /usr/bin/python3 "$@"\n'
    )
    wrapper.chmod(0o755)
    packages = {"allow": ["plain"], "index": "https://index.test/simple"}
    service = serve(config={})
    service.write_config({"profiles": {"default": {}, "stocked": {"python": wrapper, "packages": packages}}})
    service.process.send_signal(signal.SIGHUP)
    with writer_of(fifo):
        assert [service.run("6 * 7")["text"] for _ in range(20)] == ["42"] * 20
        assert service.run("1", profile="stocked")["status"] == "invalid"
    service.wait_for_log('message="reloaded')
    assert service.run("1", profile="stocked")["status"] == "ok"


def test_a_bad_reload_changes_nothing(serve):
    service = serve(config={})
    assert not service.reload("slots: many")
    assert "lockgate.yaml:1:8" in service.log()

    # The broker takes this one before the monitor refuses it, and has to go back.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert not service.reload(
            {"tenants": {"other": {}}, "metrics": f"127.0.0.1:{taken.getsockname()[1]}"}
        )
    assert service.run("1")["text"] == "1"
    report = service.status()["service"]
    assert (list(report["tenants"]), report["failed_reloads"], report["reloads"]) == (["local"], 2, 0)
    assert service.reload({"metrics": f"127.0.0.1:{free_port()}"})


def test_a_socket_group_is_let_in_until_it_is_taken_away(serve):
    group = grp.getgrgid(os.getgid()).gr_name
    service = serve(config={"tenants": {"local": {"socket_group": group}}})
    path = service.state / "jobs.sock"
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    assert service.reload({})
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_systemd_is_told_when_jobs_can_run(serve, scratch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(scratch / "notify"))
        serve(env={"NOTIFY_SOCKET": str(scratch / "notify")})
        assert manager.recv(100, socket.MSG_DONTWAIT) == b"READY=1"
