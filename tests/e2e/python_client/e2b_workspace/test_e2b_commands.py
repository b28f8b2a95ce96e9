"""E2B's commands and terminals, and the Connect protocol beneath them."""

import asyncio
import base64

import pytest
from client_support import audited, require
from e2b_support import (
    FOR_EVER,
    MAX_RUNNING,
    OTHER_KEY,
    STREAM_TYPE,
    frame,
    headers_of,
    in_async_sandbox,
    unframe,
)
from harness import wait_until

Sandbox = require("e2b_code_interpreter").Sandbox
e2b = require("e2b")
httpx = require("httpx")


def test_a_command_has_output_an_exit_code_a_folder_and_variables():
    with Sandbox.create(envs={"A": "a"}) as sandbox:
        run = sandbox.commands.run
        sandbox.files.make_dir("sub")
        assert (
            run('echo "$A$B é" "$PWD"; cat', envs={"B": "b"}, cwd="~/sub").stdout == "ab é /home/user/sub\n"
        )
        assert run('echo "$A$B" "$PWD"', cwd="/usr", user="root").stdout == "a /usr\n"
        assert run("").exit_code == 0
        assert run("print('it''s $HOME')", shell=["python3", "-c"]).stdout == "its $HOME\n"
        with pytest.raises(e2b.CommandExitException) as failure:
            run("echo out; echo err >&2; exit 3")
        assert (failure.value.exit_code, failure.value.stdout, failure.value.stderr) == (3, "out\n", "err\n")
        with pytest.raises(e2b.InvalidArgumentException, match="absent"):
            run("true", cwd="absent")
        with pytest.raises(e2b.AuthenticationException, match="unknown user"):
            run("true", user="eve")


def test_the_gate_and_the_log_get_the_callers_own_text(service, sandbox):
    text = "touch ran # by E2B\nunshare --user id"
    for background in (False, True):
        with pytest.raises(e2b.InvalidArgumentException, match=r"line 2: .*mounts-and-namespaces"):
            sandbox.commands.run(text, background=background)
    with pytest.raises(e2b.InvalidArgumentException, match="mounts-and-namespaces"):
        sandbox.commands.run(text, shell=["/bin/sh", "-c"])
    with pytest.raises(e2b.CommandExitException, match="line 2") as failure:
        sandbox.commands.run("touch ran\nif")
    assert failure.value.exit_code == 2
    assert not sandbox.files.exists("ran")
    records = [(job["status"], job["user"]) for job in audited(service) if job["code"] == text]
    assert records == [("rejected", "ada")] * 2


def test_a_timeout_kills_a_command_even_with_no_caller_attached(sandbox):
    detached = sandbox.commands.run(FOR_EVER, background=True, timeout=2)
    detached.disconnect()
    with pytest.raises(e2b.TimeoutException):
        sandbox.commands.run(FOR_EVER, timeout=0.3)
    wait_until(lambda: not sandbox.commands.list())
    with pytest.raises(e2b.CommandExitException):
        sandbox.commands.run(f"kill -0 {detached.pid}")


def test_a_command_outlasts_its_caller_and_takes_input_from_the_next(sandbox):
    first = sandbox.commands.run("cat", background=True, stdin=True, envs={"A": "a"})
    first.disconnect()
    (listed,) = sandbox.commands.list()
    assert (listed.pid, listed.args[-1], listed.envs) == (first.pid, "cat", {"A": "a"})
    second = Sandbox.connect(sandbox.sandbox_id).commands.connect(first.pid)
    second.send_stdin("é".encode()[:1])
    second.send_stdin("é".encode()[1:] + b"\0")
    with pytest.raises(e2b.InvalidArgumentException, match="not UTF-8"):
        second.send_stdin(b"\xff")
    sandbox.commands.stream_input(first.pid, ["a", b"b", "\1" * 1_000_000])
    second.close_stdin()
    assert second.wait().stdout == "é\0ab" + "\1" * 1_000_000
    assert not second.kill()
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.connect(first.pid)


def test_a_command_that_has_ended_unseen_is_not_listed(sandbox):
    command = sandbox.commands.run("cat", background=True, stdin=True)
    command.disconnect()
    sandbox.commands.run(f"kill {command.pid}")
    wait_until(lambda: not sandbox.commands.list())


def test_output_that_is_lost_is_never_lost_quietly():
    size = 20_000_000
    with Sandbox.create("small") as sandbox:
        done = sandbox.commands.run(f"head -c {size} /dev/zero; echo end")
    assert done.stdout.endswith("end\n")
    assert len(done.stdout) == size + len("end\n") or "stdout was cut" in done.stderr


def test_more_commands_than_the_service_runs_jobs_starve_nothing():
    async def use(sandbox):
        commands = [
            await sandbox.commands.run("cat", background=True, stdin=True) for _ in range(2 * MAX_RUNNING)
        ]
        assert (await sandbox.commands.run("echo free")).stdout == "free\n"
        for number, command in enumerate(commands):
            async with sandbox.commands.stream_input(command.pid) as stream:
                await stream.send(str(number))
            await command.close_stdin()
        assert [(await each.wait()).stdout for each in commands] == list(map(str, range(len(commands))))

    in_async_sandbox(use)


def test_every_attached_caller_gets_the_output_and_the_kill():
    async def use(sandbox):
        heard = asyncio.Queue()
        first = await sandbox.commands.run("cat", background=True, stdin=True, on_stdout=heard.put)
        second = await sandbox.commands.connect(first.pid, on_stdout=heard.put)
        await first.send_stdin("hi")
        assert [await heard.get(), await heard.get()] == ["hi", "hi"]
        assert await second.kill() and await sandbox.commands.list() == []
        for handle in (first, second):
            with pytest.raises(e2b.CommandExitException) as failure:
                await handle.wait()
            assert (failure.value.exit_code, failure.value.error) == (-1, "signal: killed")

    in_async_sandbox(use)


@pytest.mark.parametrize(
    ("stop", "words"),
    [
        (lambda sandbox: sandbox.kill(), "was killed"),
        (lambda sandbox: sandbox.set_timeout(1), "end of life"),
        (lambda sandbox: sandbox.pause(), "is paused"),
    ],
    ids=["kill", "expiry", "pause"],
)
def test_running_calls_learn_why_their_sandbox_stops(stop, words):
    async def use(sandbox):
        exits = asyncio.Queue()
        await sandbox.files.watch_dir("~", lambda _: None, on_exit=exits.put)
        command = await sandbox.commands.run(FOR_EVER, background=True)
        await stop(sandbox)
        with pytest.raises(e2b.TimeoutException, match=words):
            await command.wait()
        assert words in str(await exits.get())
        with pytest.raises(e2b.TimeoutException, match=words):
            await sandbox.files.read("a")

    in_async_sandbox(use)


def test_a_terminal(sandbox):
    terminal = sandbox.pty.create(e2b.PtySize(rows=24, cols=80), envs={"A": "4", "SHELL": "/bin/false"})
    sandbox.pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=100))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; echo ${A}2; exit 7\n")
    shown = []
    with pytest.raises(e2b.CommandExitException) as failure:
        terminal.wait(on_pty=shown.append)
    assert failure.value.exit_code == 7 and b"30 100\r\n42\r\n" in b"".join(shown)


def test_git(sandbox):
    sandbox.git.init("project")
    sandbox.files.write("project/a", "a")
    sandbox.git.add("project")
    assert not sandbox.git.status("project").is_clean
    sandbox.git.commit("project", "it's the first")
    assert sandbox.git.status("project").is_clean


def test_no_route_into_a_sandbox_opens_without_its_token(url, sandbox):
    modules = [require(f"lockgate.e2b.{name}") for name in ("execute", "files", "filesystem", "processes")]
    routes = [(min(route.methods), route.path) for module in modules for route in module.ROUTES]
    with Sandbox.create(api_key=OTHER_KEY) as other, httpx.Client(base_url=url) as web:
        for token in ("", other.traffic_access_token):
            headers = {**headers_of(sandbox), "X-Access-Token": token}
            statuses = {web.request(*route, headers=headers).status_code for route in routes}
            assert statuses == {401}
        watcher = {"watcherId": sandbox.files.watch_dir("~")._watcher_id}
        theirs = web.post("/filesystem.Filesystem/GetWatcherEvents", json=watcher, headers=headers_of(other))
        assert theirs.status_code == 404
        assert not other.commands.kill(sandbox.commands.run(FOR_EVER, background=True).pid)
    with pytest.raises(e2b.NotFoundException):
        Sandbox.pause(sandbox.sandbox_id, api_key=OTHER_KEY)


@pytest.mark.parametrize(
    ("method", "message", "code"),
    [
        ("filesystem.Filesystem/Stat", {"path": "absent"}, "not_found"),
        ("filesystem.Filesystem/MakeDir", {"path": "~"}, "already_exists"),
        ("filesystem.Filesystem/ListDir", {"depth": "\ud800"}, "invalid_argument"),
        ("filesystem.Filesystem/Stat", {"path": "/\ud800"}, "invalid_argument"),
        ("filesystem.Filesystem/RemoveWatcher", {"watcher_id": "x"}, "not_found"),
        ("process.Process/SendSignal", {"process": {"tag": "x"}, "signal": 9}, "not_found"),
        ("process.Process/Other", {}, "unimplemented"),
    ],
)
def test_connect_errors_have_names(url, sandbox, method, message, code):
    body = frame(message)[5:]
    assert httpx.post(f"{url}/{method}", content=body, headers=headers_of(sandbox)).json()["code"] == code


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", "invalid_argument"),
        (frame({"process": {"cmd": "true"}})[:-1], "invalid_argument"),
        (frame({"process": {"cmd": "true"}}) * 2, "invalid_argument"),
        (frame({"process": {"cmd": "true", "args": [1]}}), "invalid_argument"),
        (frame({"process": {"cmd": "a\0\ud800"}}), "invalid_argument"),
        (frame({"process": {"cmd": "true", "envs": {"BASH_ENV": "x"}}}), "invalid_argument"),
        (b"\0\xff\xff\xff\xff", "resource_exhausted"),
    ],
    ids=range(7),
)
def test_a_malformed_stream_ends_with_a_named_error(url, sandbox, body, code):
    response = httpx.post(
        f"{url}/process.Process/Start", content=body, headers=headers_of(sandbox) | STREAM_TYPE
    )
    (end,) = unframe(response.content)
    assert (response.status_code, end["error"]["code"]) == (200, code)


def test_a_program_with_arguments_and_a_tag_gets_a_signal(url, sandbox):
    start = frame(
        {"process": {"cmd": "sh", "args": ["-c", f'echo "$0"; exec {FOR_EVER}', "a 'b"]}, "tag": "t"}
    )
    web = httpx.Client(base_url=f"{url}/process.Process", headers=headers_of(sandbox))
    with web, web.stream("POST", "/Start", content=start, headers=STREAM_TYPE) as response:
        chunks, received = response.iter_bytes(), b""
        while base64.b64encode(b"a 'b\n") not in received:
            received += next(chunks)
        web.post("/SendSignal", json={"process": {"tag": "t"}, "signal": "SIGNAL_SIGTERM"})
        *_, end, last = unframe(received + b"".join(chunks))
    assert (end["event"]["end"]["status"], last) == ("signal: terminated", {})
