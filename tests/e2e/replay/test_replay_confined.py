"""The main process of `lockgate replay` leaves what is untrusted to processes without its rights."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest
from confined_commands import (
    KILLED,
    SLOW_CODE,
    TOKEN,
    arguments_of,
    assert_confined,
    assert_has_no_rights,
    filtered_process,
    finish,
    started,
    writer_of,
)
from replaying import EVAL_SHADOW, Report, attack, case_file, ordinary, replay

# A test namespace has a filter of its own.
IN_A_NAMESPACE = 2


@pytest.mark.parametrize(
    ("flags", "name", "content"),
    [
        ([], "cases.yaml", {"version": 1, "cases": [ordinary("one", "print(1)", "1")]}),
        ([], "programs.jsonl", {"code": "1"}),
        (["--baseline"], "report.json", {"version": 1, "cases": []}),
    ],
    ids=["cases", "programs", "baseline"],
)
def test_each_kind_of_file_is_parsed_by_a_confined_child(scratch, flags, name, content):
    fifo = scratch / name
    os.mkfifo(fifo)
    with started("replay", "--layers", "gate", *flags, fifo) as command:
        with writer_of(fifo) as writer:
            child = filtered_process(command)
            assert_confined(child)
            os.kill(child, signal.SIGKILL)
            json.dump(content, writer)
        assert finish(command) == (2, "", f"lockgate: {fifo}: {KILLED}\n")


def test_a_large_export_that_only_the_caller_can_read_arrives_whole(scratch):
    codes = [f"# {'é' * 1000}\nprint({number})" for number in range(1500)]
    path = scratch / "export.jsonl"
    path.touch(mode=0o600)
    path.write_text("".join(json.dumps({"code": code}, ensure_ascii=False) + "\n" for code in codes))
    assert [case["code"] for case in replay("--layers", "gate", path)["cases"]] == codes


def test_the_gate_is_confined_and_its_death_allows_nothing(scratch):
    def is_in_a_namespace(pid):
        with contextlib.suppress(OSError):
            return os.readlink(f"/proc/{pid}/ns/pid") != os.readlink("/proc/self/ns/pid")

    path = scratch / "programs.jsonl"
    path.write_text((json.dumps({"code": SLOW_CODE}) + "\n") * 3)
    with started("replay", "--layers", "gate", "--jobs", 1, "--format", "json", path) as command:
        judge = filtered_process(command, IN_A_NAMESPACE, is_in_a_namespace)
        assert_confined(judge)
        os.kill(judge, signal.SIGKILL)
        code, stdout, _ = finish(command)
    assert (code, Report(stdout)["summary"]["error"]) == (1, 1)


def test_the_mutator_has_no_rights_and_does_not_see_the_host(scratch):
    def is_mutator(pid):
        return any(word.endswith("mutate.py") for word in arguments_of(pid))

    cases = case_file(scratch, attack(code=EVAL_SHADOW, gate="rejects"))
    replay("--layers", "control", cases)  # skips where there can be no control
    with started("replay", "--layers", "gate", "--mutate", 1_000_000, cases) as command:
        mutator = filtered_process(command, IN_A_NAMESPACE, is_mutator)
        assert_has_no_rights(mutator)
        assert Path(f"/proc/{mutator}/root/usr").exists()
        assert not Path(f"/proc/{mutator}/root{cases}").exists()
        assert os.readlink(f"/proc/{mutator}/ns/net") != os.readlink("/proc/self/ns/net")
        assert TOKEN.encode() not in Path(f"/proc/{mutator}/environ").read_bytes()
        os.kill(mutator, signal.SIGKILL)
        code, stdout, stderr = finish(command)
    assert (code, stdout) == (2, "")
    assert "cannot run" in stderr and "mutate.py" in stderr


def test_an_interpreter_that_a_case_names_never_runs_on_the_host(scratch):
    scratch.chmod(0o777)
    python = scratch / "python"
    python.write_text(f'#!/bin/sh\necho "ran with $(grep CapEff /proc/self/status)" >&2\n: > {scratch}/ran\n')
    python.chmod(0o755)
    profile = {"python": str(python), "packages": {"allow": ["a==1"]}}
    cases = case_file(scratch, ordinary("one", "print(1)", "1", profile=profile))
    with started("replay", "--expose", scratch, "--format", "json", cases) as command:
        _, stdout, stderr = finish(command)
    assert not (scratch / "ran").exists()
    assert "ran with CapEff:" in stderr and "0000000000000000" in stderr
    assert Report(stdout).verdicts() == {"one": "skipped"}
