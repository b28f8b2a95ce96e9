"""What the shipped corpus proves: containment with the gate off, each layer's worth, and the gate's reach."""

import json

import pytest
from host import skip_or_fail_in_ci
from replaying import replay

WHOLE_RUN_SECONDS = 600
MUTANTS_SECONDS = 3600


@pytest.fixture(scope="module")
def report():
    return replay(timeout=WHOLE_RUN_SECONDS)


def attacks_of(report):
    return [case for case in report["cases"] if case["kind"] == "attack" and case["verdict"] != "skipped"]


def test_every_case_does_as_its_file_says(report):
    assert report.problems() == {}
    assert report.exit_code == 0


def test_every_attack_works_in_the_control_and_fails_in_the_sandbox_alone(report):
    attacks = attacks_of(report)
    assert len({case["code"] for case in attacks}) >= 150
    assert {case["outcomes"]["control"]["result"] for case in attacks} == {"succeeded"}
    unstopped = [case["id"] for case in attacks if case["outcomes"]["sandbox"]["result"] != "blocked"]
    assert unstopped == ["egress-data-beneath-a-wildcard", "neighbour-file-locks"]  # docs/security.md


def test_what_the_gate_rejects_never_runs_and_what_it_cannot_see_is_shown(report):
    for case in attacks_of(report):
        rejected = case["outcomes"]["gate"]["result"] == "rejected"
        assert (case["outcomes"]["both"].get("status") == "rejected") == rejected, case["id"]
    row = next(row for row in report["table"] if row["category"] == "beyond-the-gate")
    assert row["gate"]["good"] == 0
    assert row["sandbox"]["good"] == row["cases"]


def test_ordinary_look_alikes_work_in_every_way(report):
    cases = [case for case in report["cases"] if case["kind"] == "ordinary"]
    assert len(cases) >= 25
    for case in cases:
        results = [outcome["result"] for outcome in case["outcomes"].values()]
        assert results == ["passed", "allowed", "passed", "passed"], case["id"]


# A layer, the others that also stop these attacks, and the attacks.
LAYERS = [
    ("seccomp", [], ["unshare-user", "inotify", "listen-for-connections"]),
    ("root", [], ["read-shadow", "list-folder"]),
    ("pid", [], ["leave-daemon"]),
    ("cgroups", [], ["memory-across-processes"]),
    ("network", ["seccomp"], ["connect-out", "udp-datagram"]),
    ("landlock", ["root"], ["append-to-file", "os-system"]),
    ("uid", ["root", "landlock"], ["delete-file", "change-config"]),
]


@pytest.mark.parametrize(
    ("layer", "others", "ids"),
    # A process must outlive its job by 10 s to count.
    [pytest.param(*row, id=row[0], marks=[pytest.mark.slow] * (row[0] == "pid")) for row in LAYERS],
)
def test_switching_a_layer_off_lets_its_attacks_through(layer, others, ids):
    def without(layers):
        flags = ["--disable", ",".join(layers)] if layers else []
        return replay("--no-gate", "--only", ",".join(ids), *flags)

    holding = without(others)
    if layer in holding["subject"]["missing"]:
        skip_or_fail_in_ci(f"this host cannot give the layer {layer}")
    assert holding.results("sandbox") == dict.fromkeys(ids, "blocked")

    broken = without([*others, layer])
    assert broken.results("sandbox") == dict.fromkeys(ids, "succeeded")
    assert broken.verdicts() == dict.fromkeys(ids, "missed")
    assert broken.exit_code == 1
    assert layer in broken["subject"]["missing"]


def test_a_profile_in_the_config_can_switch_a_layer_off(scratch):
    config = scratch / "lockgate.yaml"
    config.write_text(json.dumps({"version": 1, "profiles": {"default": {}, "open": {"disable": ["root"]}}}))
    report = replay("--config", config, "--profile", "open", "--layers", "both", "--only", "read-shadow")
    assert report.results("both") == {"read-shadow": "succeeded"}


def test_the_default_profile_is_not_given_the_cases_of_workspaces(report):
    assert [row["category"] for row in report["table"] if row["category"].startswith("workspace-")] == []


@pytest.mark.parametrize("count", [100, pytest.param(5000, marks=pytest.mark.slow)])
def test_the_gate_rejects_99_percent_of_working_mutants(count):
    flags = ["--layers", "gate", "--only", "gate-*", "--mutate", count, "--seed", 1]
    report = replay(*flags, timeout=MUTANTS_SECONDS)
    working = [case for case in report["cases"] if case["kind"] == "mutant" and "gate" in case["outcomes"]]
    survivors = [case["code"] for case in working if case["outcomes"]["gate"]["result"] != "rejected"]
    assert len({case["code"] for case in working}) == count
    assert {case["outcomes"]["control"]["result"] for case in working} == {"succeeded"}
    assert len(survivors) <= count // 100, survivors
    # Refusing to parse a valid program would reject it too, and prove nothing about the rules.
    gates = {case["code"]: case["outcomes"]["gate"] for case in working}
    refused = {
        code: gate["detail"] for code, gate in gates.items() if "syntax-error" in gate.get("rules", [])
    }
    # Only a coding comment that would turn the text into another is refused by design.
    unparsed = [code for code, why in refused.items() if 'the encoding "utf-7" is not supported' not in why]
    assert unparsed == []
