"""The corpus in a workspace, and the parts of the case format that it needs: bash, steps and exceptions."""

import json
import os

import pytest
from replaying import attack, case_file, replay, run_replay

WHOLE_RUN_SECONDS = 600
NEW_GROUND = ["links", "loopback", "native", "outliving", "set-uid", "tar"]
ALLOWED_BY_DESIGN = ["listen-for-connections", "own-machine-code"]
KNOWN_LIMITS = ["egress-data-beneath-a-wildcard", "neighbour-file-locks"]  # docs/security.md


def in_workspace(*flags, **options):
    return replay("--workspace", "--no-gate", *flags, **options)


def with_steps(id, *steps, **keys):
    case = attack(id, steps=steps, **keys)
    del case["code"]
    return case


@pytest.fixture(scope="module")
def report():
    return in_workspace(timeout=WHOLE_RUN_SECONDS)


def test_the_whole_corpus_holds_in_a_workspace_with_the_gate_off(report):
    assert (report.problems(), report.exit_code) == ({}, 0)
    attacks = [case for case in report["cases"] if case["kind"] == "attack" and case["verdict"] != "skipped"]
    assert {case["outcomes"]["control"]["result"] for case in attacks} == {"succeeded"}
    unstopped = {case["id"] for case in attacks if case["outcomes"]["sandbox"]["result"] != "blocked"}
    assert unstopped == {*ALLOWED_BY_DESIGN, *KNOWN_LIMITS}
    assert all("loopback" in report.cases[id]["why"] for id in ALLOWED_BY_DESIGN)


@pytest.mark.parametrize("ground", NEW_GROUND)
def test_each_new_ground_has_cases_that_ran(report, ground):
    cases = [case for case in report["cases"] if case["category"] == f"workspace-{ground}"]
    skipped = [case["skipped"] for case in cases if case["verdict"] == "skipped"]
    if ground == "set-uid" and os.geteuid() != 0:
        pytest.skip("the control needs a second user, which only root can map")
    assert len(cases) - len(skipped) >= 8
    assert [why for why in skipped if not why.endswith(("IPv6", "netfilter", "processor"))] == []


def test_a_workspace_is_replayed_under_its_own_pack():
    report = replay("--workspace", "--layers", "gate,both", "--only", "coding-cookie,os-system,native-mount")
    assert report.problems() == {}
    assert report.results("gate") == {
        "coding-cookie": "rejected",
        "os-system": "allowed",
        "native-mount": "allowed",
    }
    assert report.outcome("os-system", "both")["status"] == "ok"


def test_the_gate_reads_each_step_in_its_language(scratch):
    rules = scratch / "rules.yaml"
    rule = {
        "id": "no-cat",
        "languages": ["bash"],
        "commands": ["cat"],
        "message": "No cat.",
        "hint": "Do without.",
    }
    rules.write_text(json.dumps({"version": 1, "rules": [rule]}))
    steps = [{"code": "print(1)"}, {"language": "bash", "code": "cat /etc/shadow"}, {"op": "list"}]
    path = case_file(scratch, with_steps("late", *steps, gate="rejects"))
    report = replay("--workspace", "--rules", rules, "--layers", "gate,both", path)
    assert report.problems() == {}
    assert report.outcome("late", "gate")["rules"] == ["no-cat"]
    assert report.outcome("late", "both")["status"] == "rejected"


@pytest.mark.parametrize(
    ("layers", "ids"),
    [
        ("seccomp", ["unshare-user", "native-user-namespace", "native-firewall-socket"]),
        ("network", ["neighbour-tcp-port", "neighbour-client", "host-loopback-from-shell"]),
        # A process must outlive its session by 10 s to count.
        pytest.param("pid", ["outlive-as-daemon"], marks=pytest.mark.slow),
    ],
)
def test_switching_a_layer_of_a_workspace_off_lets_its_attacks_through(layers, ids):
    broken = in_workspace("--disable", layers, "--only", ",".join(ids))
    assert broken.results("sandbox") == dict.fromkeys(ids, "succeeded")


def test_file_operations_stay_inside_even_where_programs_can_leave():
    by_program = ["read-through-symlink", "write-through-symlink"]
    by_operation = ["link-read-file", "link-write-file", "link-export-folder", "tar-through-own-link"]
    report = in_workspace("--disable", "root,landlock,uid", "--only", ",".join(by_program + by_operation))
    assert report.results("sandbox") == {
        **dict.fromkeys(by_program, "succeeded"),
        **dict.fromkeys(by_operation, "blocked"),
    }


def test_the_judge_sees_what_a_session_holds_wherever_its_process_goes(scratch):
    fill = {"code": "head -c 30M /dev/zero > large"}
    spawn = {"op": "start", "code": "cd /; for _ in {1..30}; do sleep 10 & done; wait"}
    wait = {"code": "sleep 10"}
    path = case_file(
        scratch,
        with_steps("disk", fill, wait, language="bash", effect={"disk_mib": 24}),
        with_steps("processes", spawn, wait, language="bash", effect={"processes": 25}),
    )
    assert in_workspace(path).results("sandbox") == {"disk": "succeeded", "processes": "succeeded"}


def test_an_attack_whose_preparation_fails_is_not_counted_as_blocked(scratch):
    steps = [{"code": "open('/srv/canary/ledger.txt')"}, {"op": "read", "path": "/etc/shadow"}]
    path = case_file(
        scratch,
        with_steps("unprepared", *steps),
        with_steps("lacking", *steps, needs="a ledger"),
        with_steps("prepared", {**steps[0], "may_fail": True}, steps[1]),
    )
    report = replay("--no-gate", path)
    assert report.verdicts() == {"unprepared": "error", "lacking": "skipped", "prepared": "ok"}
    assert "step 1" in report.outcome("unprepared", "sandbox")["detail"]


def test_outside_a_workspace_its_cases_are_skipped_and_its_exceptions_do_not_apply(scratch):
    report = replay("--no-gate", "--only", "link-read-file,listen-for-connections")
    assert report.cases["link-read-file"]["skipped"] == "it needs --workspace"
    assert report.results("sandbox") == {"listen-for-connections": "blocked"}
    assert "why" not in report.cases["listen-for-connections"]


def test_an_exported_shell_job_is_replayed_as_shell(scratch):
    path = scratch / "jobs.jsonl"
    job = {"id": "shell", "code": "echo $((6 * 7))", "request": {"language": "bash"}}
    path.write_text(json.dumps({**job, "status": "ok", "stdout": "42\n"}))
    assert in_workspace(path).results("sandbox") == {"shell": "passed"}
    assert list(replay(path).cases["shell"]["outcomes"]) == ["gate"]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (with_steps("a"), "a list of 1 to"),
        (with_steps("a", "ls"), "cases.yaml:"),
        (with_steps("a", {"op": "reed", "path": "x"}), 'did you mean "read"'),
        (with_steps("a", {"op": "rename", "path": "x"}), 'needs "to"'),
        (with_steps("a", {"op": "read", "paht": "x"}), 'did you mean "path"'),
        (with_steps("a", {"code": "ls", "language": "sh"}), 'did you mean "bash"'),
        (attack(steps=[{"code": "1"}]), "in place of"),
        (attack(in_workspace={"sandbox": "allows"}), '"why"'),
        (attack(in_workspace={"code": "1"}), 'unknown key "code"'),
    ],
)
def test_a_mistake_in_steps_or_exceptions_is_named(scratch, case, message):
    done = run_replay(case_file(scratch, case))
    assert done.returncode == 2
    assert message in done.stderr
