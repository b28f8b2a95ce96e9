"""What the adapters for shell-based frameworks share: commands and files past the limits of one request."""

import asyncio
import gc
import hashlib
import random
import time

import pytest
from client_support import assert_names_rule, require
from harness import DEADLINE_SECONDS, free_port
from lockgate import InvalidRequest
from lockgate._workspace import Workspace, command_of

require("pytest_asyncio")

MIB = 1 << 20
TOKEN = "a-token-for-this-test-only"
LARGE = random.Random(1).randbytes(2 * MIB + 5)


@pytest.fixture
async def small(team_service):
    workspace = await Workspace.open(team_service.endpoint, {"profile": "small"})
    yield workspace
    await workspace.close()


async def await_no_process(workspace):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while any(process.running for process in await workspace.sandbox.processes()):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)


async def test_a_command_may_outlast_the_profiles_max_timeout(small):
    output = await small.run("echo a; sleep 1.2; echo b", timeout=600)
    assert (output.stdout, output.exit_code) == ("a\nb\n", 0)


async def test_a_timeout_keeps_the_output_and_kills_what_was_started(small):
    output = await small.run("echo a; sleep 100 & sleep 100", timeout=0.5)
    assert (output.stdout, output.exit_code) == ("a\n", None)
    assert (await small.run("pgrep -c sleep")).stdout == "0\n"


async def test_what_a_command_leaves_in_the_background_runs_on(small):
    assert (await small.run("sleep 100 &")).exit_code == 0
    assert (await small.run("pgrep -c sleep")).stdout == "1\n"


@pytest.mark.parametrize("seconds", [0, 0.2])
async def test_a_cancelled_command_is_killed(small, seconds):
    task = asyncio.create_task(small.run("sleep 100"))
    await asyncio.sleep(seconds)
    task.cancel()
    await asyncio.wait([task])
    await small.run("true")
    assert len(await small.sandbox.processes()) == 2
    await await_no_process(small)


async def test_commands_and_file_calls_run_side_by_side(small):
    waiting = asyncio.create_task(small.run("until [ -e go ]; do sleep 0.01; done; cat go", timeout=60))
    await asyncio.sleep(0)
    await small.write("ready", b"set")
    await small.run("mv ready go")
    assert (await waiting).stdout == "set"


async def test_more_commands_than_a_session_remembers(small):
    for _ in range(17):
        outputs = await asyncio.gather(*(small.run(f"echo {number}") for number in range(16)))
        assert [int(output.stdout) for output in outputs] == list(range(16))


async def test_long_output_keeps_its_end(small):
    output = await small.run("seq 400000")
    assert output.truncated and output.exit_code == 0
    assert output.stdout.endswith("\n400000\n") and len(output.stdout) == 64 * 1024


@pytest.mark.parametrize(
    "stdin", [LARGE, "é" * MIB, b"\xff\0", "a\0b"], ids=["large", "text", "binary", "NUL"]
)
async def test_any_input_arrives_whole(small, stdin):
    data = stdin.encode() if isinstance(stdin, str) else stdin
    assert (await small.run("sha256sum", stdin=stdin)).stdout.split()[0] == hashlib.sha256(data).hexdigest()
    assert (await small.run("ls -A /tmp")).stdout == ""


async def test_a_command_over_code_kib_runs_and_is_still_gated(small):
    padding = ": " + "x" * 20_000
    assert (await small.run(f"{padding}; cat; echo done")).stdout == "done\n"
    rejected = await small.run(f"{padding}; whoami")
    assert (rejected.exit_code, rejected.stdout) == (126, "")
    assert_names_rule(rejected.stderr)


async def test_what_cannot_start_is_a_failed_command(small):
    for command, options, words in [
        ("true", {"cwd": "/nowhere"}, "/nowhere"),
        ("true", {"envs": {"BASH_ENV": "x"}}, "BASH_ENV"),
        ("echo \ud800", {}, "UTF-8"),
        ("echo '", {}, "syntax-error"),
    ]:
        output = await small.run(command, **options)
        assert output.exit_code in (125, 126) and words in output.stderr
    assert (await small.run(command_of(["A=b", "true"]))).exit_code == 127


@pytest.mark.parametrize("path", ["-a/b", "/var/tmp/../tmp/it's"])
@pytest.mark.parametrize("data", [b"", LARGE], ids=["empty", "large"])
async def test_a_file_of_any_size_goes_in_and_out(small, path, data):
    await small.write(path, b"old")
    await small.write(path, data)
    assert await small.read(path) == data
    assert await small.read(path, 3) == data[:3]


async def test_files_outside_the_working_folder_can_be_read_and_not_written(small):
    await small.run("ln -s /etc/hostname link")
    assert await small.read("/etc/hostname") == await small.read("link") == b"sandbox\n"
    for path in ("/app/main.py", "/etc/hostname", "link"):
        with pytest.raises(PermissionError, match="Only /home/user and /tmp can be written"):
            await small.write(path, b"x")
    with pytest.raises(FileNotFoundError, match="/etc/nothing"):
        await small.read("/etc/nothing")


async def test_a_file_without_an_end_is_an_error(small):
    with pytest.raises(OSError, match="too large"):
        await small.read("/dev/zero")


async def test_joining_does_not_drop_an_option_silently(small, team_service):
    async def join(**options):
        return await Workspace.open(team_service.endpoint, options, small.sandbox.sandbox_id)

    assert (await (await join(profile="small")).run("echo joined")).stdout == "joined\n"
    with pytest.raises(InvalidRequest, match='"network" is fixed when a session opens'):
        await join(profile="small", network=False)


async def test_it_works_over_http_with_a_token(serve):
    port, digest = free_port(), hashlib.sha256(TOKEN.encode()).hexdigest()
    tenant = {"http": f"127.0.0.1:{port}", "http_tokens": [f"sha256:{digest}"]}
    serve("--workspace", config={"tenants": {"local": tenant}})
    workspace = await Workspace.open(f"http://127.0.0.1:{port}", {"token": TOKEN, "network": False})
    await workspace.write("a", b"\xff")
    assert (await workspace.run("cat a - | wc -c", stdin=b"\xfe")).stdout == "2\n"
    assert (await workspace.run("sleep 100", timeout=0.1)).exit_code is None
    await workspace.close()


async def test_a_session_outlasts_its_idle_timeout_while_it_is_held(serve):
    service = serve("--workspace", config={"sessions": {"idle_timeout": 4, "max_idle_timeout": 4}})
    held, dropped = [await Workspace.open(service.endpoint, {}) for _ in range(2)]
    chosen = await Workspace.open(service.endpoint, {"idle_timeout": 4})
    del dropped
    gc.collect()
    await asyncio.to_thread(service.wait_for_load, sessions=1)
    assert not await chosen.sandbox.is_running()
    assert (await held.run("echo here")).stdout == "here\n"
    await held.close()
