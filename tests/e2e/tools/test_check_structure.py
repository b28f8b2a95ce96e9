"""`./dev lint structure`, on tiny C trees that are really compiled."""

import json
import shlex
import subprocess
import sys

import pytest
from harness import ROOT


def calling(name, *others):
    """C that defines the function `name`, which calls the others."""
    declarations = "".join(f"void {other}(void);\n" for other in others)
    return f"{declarations}void {name}(void) {{ {' '.join(f'{other}();' for other in others)} }}\n"


def many(folder, count, *calls):
    stem = folder.replace("/", "_")
    return {f"{folder}/f{number}.c": calling(f"{stem}_{number}", *calls) for number in range(count)}


@pytest.fixture
def faults(tmp_path):
    """Builds a tree, given as texts by path, and returns the lines that the check prints."""

    def check(files):
        build = tmp_path / "build"
        build.mkdir()
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        units = []
        for number, source in enumerate(tmp_path / name for name in files if name.endswith(".c")):
            command = ["cc", f"-I{tmp_path}", "-o", f"{number}.o", "-c", str(source)]
            subprocess.run(command, cwd=build, check=True)
            units.append({"directory": str(build), "command": shlex.join(command), "file": str(source)})
        (build / "compile_commands.json").write_text(json.dumps(units))
        done = subprocess.run(
            [sys.executable, ROOT / "tools/check_structure.py", tmp_path, build],
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (1 if done.stdout else 0, "")
        return done.stdout.splitlines()

    return check


def steps_of(fault):
    """Each file of a cycle with the symbol that it uses, whichever file comes first."""
    *steps, last = fault.removeprefix("a cycle of calls: ").split(" -> ")
    assert steps[0].startswith(f"{last} ")
    return set(steps)


def test_a_clean_tree_passes(faults):
    files = {
        "common/log.h": "#include <stdio.h>\n",
        "common/log.c": '#include "common/log.h"\n' + calling("log_line"),
        "broker/scheduler/job.c": "#include <common/log.h>\n" + calling("job_step", "log_line"),
        "broker/role.c": calling("broker_main", "job_step", "log_line"),
        "analyzer/walk.c": calling("walk_left", "walk_right") + calling("walk_right", "walk_left"),
        "cli/main.c": calling("start", "broker_main", "walk_left"),
    }
    assert faults(files) == []


def test_a_callback_that_was_passed_in_is_no_cycle(faults):
    files = {
        "broker/low.c": "void low(void (*done)(void)) { done(); }",
        "broker/high.c": "void low(void (*)(void));\nvoid done(void) {}\nvoid high(void) { low(done); }",
    }
    assert faults(files) == []


def test_a_cycle_of_two_files_is_reported(faults):
    (fault,) = faults({"broker/a.c": calling("a", "b"), "broker/b.c": calling("b", "a")})
    assert steps_of(fault) == {"broker/a.c (b)", "broker/b.c (a)"}


def test_a_cycle_of_three_files_is_reported_without_those_that_only_use_it(faults):
    calls = {"a": "b", "b": "c", "c": "a", "user": "a"}
    (fault,) = faults({f"broker/{name}.c": calling(name, other) for name, other in calls.items()})
    assert steps_of(fault) == {"broker/a.c (b)", "broker/b.c (c)", "broker/c.c (a)"}


def test_files_are_in_a_cycle_even_if_no_function_is_recursive(faults):
    files = {
        "broker/a.c": calling("top", "middle") + calling("bottom"),
        "broker/b.c": calling("middle", "bottom"),
    }
    (fault,) = faults(files)
    assert steps_of(fault) == {"broker/a.c (middle)", "broker/b.c (bottom)"}


def test_a_cycle_through_a_table_is_reported(faults):
    files = {
        "broker/table.c": "void handle(void);\nvoid (*const handlers[])(void) = {handle};",
        "broker/handle.c": "extern void (*const handlers[])(void);\nvoid handle(void) { handlers[0](); }",
    }
    (fault,) = faults(files)
    assert steps_of(fault) == {"broker/table.c (handle)", "broker/handle.c (handlers)"}


def test_each_of_two_cycles_is_reported(faults):
    calls = {"a": "b", "b": "a", "c": "d", "d": "c"}
    assert len(faults({f"audit/{name}.c": calling(name, other) for name, other in calls.items()})) == 2


def test_a_cycle_is_reported_though_another_program_has_a_function_of_the_same_name(faults):
    files = {
        "executor/a.c": calling("a", "b"),
        "executor/b.c": calling("b", "a"),
        "executor/guest/other.c": calling("b"),
    }
    (fault,) = faults(files)
    assert steps_of(fault) == {"executor/a.c (b)", "executor/b.c (a)"}


@pytest.mark.parametrize(
    ("user", "used"),
    [("common", "protocol"), ("config", "service"), ("broker", "audit"), ("audit", "broker")],
)
def test_a_use_of_a_later_folder_or_of_another_role_is_reported(faults, user, used):
    files = {f"{user}/deep/a.c": calling("a", "b"), f"{used}/b.c": calling("b")}
    assert faults(files) == [f"{user}/deep/a.c uses b, but {user}/ may not use {used}/"]


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("common/a.c", '"cli/b.h"'),
        ("common/a.c", "<cli/b.h>"),
        ("common/a.c", '"common/../cli/b.h"'),
        ("common/a.h", '"cli/b.h"'),
        ("executor/job/a.c", '"broker/b.h"'),
    ],
)
def test_an_include_of_a_later_folder_or_of_another_role_is_reported(faults, path, header):
    files = {"cli/b.h": "", "broker/b.h": "", "cli/main.c": calling("start"), path: f"#include {header}\n"}
    assert faults(files) == [f"{path} includes {header[1:-1]}, which {path.split('/')[0]}/ may not use"]


def test_a_folder_without_a_layer_is_reported(faults):
    (fault,) = faults({"extra/a.c": calling("a")})
    assert fault.startswith("extra/a.c: its folder has no layer")


def test_a_folder_may_hold_20_c_files_beside_its_subfolders(faults):
    files = {**many("broker", 20), **many("broker/remote", 1), "broker/a.h": "", **many("cli", 21)}
    assert faults(files) == ["cli/ holds 21 C files, and the most is 20: split it"]


FIVE_WITH_KEYS = {
    **many("broker/scheduler", 1, "json_object_get"),
    **many("executor/job", 1, "json_pack"),
    **many("audit", 1, "json_object_set_new"),
    **many("audit/store", 1, "json_unpack"),
    **many("service", 1, "json_get_string"),
}


def test_five_files_may_use_json_keys_beside_those_of_other_folders(faults):
    others = {
        **many("executor/backends/container", 1, "json_pack"),
        **many("cli", 1, "json_pack"),
        **many("executor/pool", 1, "json_delete"),
    }
    assert faults({**FIVE_WITH_KEYS, **others}) == []


def test_a_sixth_file_with_json_keys_is_reported_with_the_rest(faults):
    files = {**FIVE_WITH_KEYS, **many("executor/pool", 1, "json_object_get")}
    (fault,) = faults(files)
    assert fault.startswith("6 files read or write JSON by key")
    assert fault.endswith(" ".join(sorted(files)))


def test_tests_and_fetched_code_are_not_checked(faults):
    files = {
        "tests/a.c": calling("a", "b"),
        "build/fetched/b.c": calling("b", "a"),
        "cli/c.c": calling("c", "b"),
    }
    assert faults(files) == []


def test_a_build_that_compiled_nothing_does_not_pass(faults):
    (fault,) = faults({})
    assert "has compiled none of" in fault


@pytest.mark.parametrize("name", ["link_send", "clock_monotonic_us", "write", "dispatch"])
def test_the_schedulers_core_may_do_no_io(faults, name):
    files = {
        "broker/scheduler/core/step.c": calling("job_step", "fair_push", name),
        "broker/scheduler/core/fair.c": calling("fair_push"),
        "broker/scheduler/dispatch.c": calling("dispatch", "link_send"),
    }
    [fault] = faults(files)
    assert fault.startswith(f"broker/scheduler/core/step.c uses {name}, but")


@pytest.mark.parametrize(("lines", "count"), [(3499, 0), (3500, 1)])
def test_the_launcher_may_have_3500_lines_with_its_headers_and_subfolders(faults, lines, count):
    found = faults({"executor/launcher/a.c": calling("a"), "executor/launcher/deep/b.h": "\n" * lines})
    assert found == ["executor/launcher/ has 3501 lines, and the most is 3500: it runs as root"] * count


def test_the_launcher_may_use_only_the_listed_files_of_the_executor(faults):
    files = {
        "executor/launcher/a.c": calling("a", "limits", "parse"),
        "executor/sandbox/job_limits.c": calling("limits", "parse"),
        "executor/sandbox/runner_reply.c": calling("parse"),
    }
    assert sorted(faults(files)) == [
        f"executor/{user} runs as root, so it may not use parse of executor/sandbox/runner_reply.c"
        for user in ("launcher/a.c", "sandbox/job_limits.c")
    ]
