"""E2B's sandboxes on workspaces: pausing, listing, and the ways to reach the server."""

import asyncio
import hashlib

import pytest
from client_support import examples, require
from e2b_support import (
    KEY,
    OTHER_KEY,
    PAUSED_MIB,
    in_async_sandbox,
    point_sdk_at,
    server,
)
from harness import free_port, wait_until

Sandbox = require("e2b_code_interpreter").Sandbox
e2b = require("e2b")
httpx = require("httpx")


def test_the_manual_on_a_private_service(monkeypatch, capsys):
    with server(None, "--workspace", E2B_API_KEY=KEY) as url:
        point_sdk_at(monkeypatch, url)
        names = {}
        for block in examples("docs/e2b.md"):
            exec(block, names)
    printed = capsys.readouterr().out
    assert printed.startswith("42\n2\n") and "mounts-and-namespaces" in printed


def test_a_pause_keeps_the_files_and_frees_the_session(service):
    with Sandbox.create(envs={"A": "a"}) as sandbox:
        sandbox.files.write("/tmp/t", "t", metadata={"k": "v"})
        sandbox.commands.run("printf 'echo $A' > run; chmod 700 run; ln -s run link; mkdir empty")
        before = sandbox.files.list("~")
        sandbox.run_code("x = 1")
        for _ in range(2):
            assert sandbox.pause() and not sandbox.pause() and not sandbox.is_running()
            assert sandbox.get_info().state == e2b.SandboxState.PAUSED
            service.wait_for_load(sessions=0)
            sandbox.connect()
        assert sandbox.files.list("~") == before
        assert sandbox.commands.run("./link; cat /tmp/t").stdout == "a\nt"
        assert sandbox.files.get_info("/tmp/t").metadata == {"k": "v"}
        assert sandbox.run_code("x").error.name == "NameError"


def test_a_pause_past_the_users_room_fails_and_the_sandbox_runs_on():
    data = b"x" * ((PAUSED_MIB << 20) * 2 // 3)
    with Sandbox.create() as first, Sandbox.create() as second, Sandbox.create(api_key=OTHER_KEY) as theirs:
        for sandbox in (first, second, theirs):
            sandbox.files.write("data", data)
        command = second.commands.run("cat", background=True, stdin=True)
        assert first.pause() and theirs.pause()
        with pytest.raises(e2b.SandboxException, match=f"{PAUSED_MIB} MiB"):
            second.pause()
        command.close_stdin()
        assert command.wait().exit_code == 0
        assert first.kill() and second.pause()


def test_a_write_during_a_pause_is_kept_or_refused():
    async def use(sandbox):
        async def write(number):
            await asyncio.sleep(number / 500)
            return await sandbox.files.write(f"{'/tmp/' * (number % 2)}{number}", "")

        await sandbox.files.watch_dir("~", lambda _: None)
        paused, *written = await asyncio.gather(
            sandbox.pause(), *map(write, range(30)), return_exceptions=True
        )
        assert paused is True
        await asyncio.gather(sandbox.connect(), sandbox.connect())
        for outcome in written:
            assert isinstance(outcome, e2b.TimeoutException) or await sandbox.files.exists(outcome.path)

    in_async_sandbox(use)


def test_a_sandbox_pauses_when_its_time_is_up_resumes_on_a_call_and_is_dropped_in_the_end():
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
        sandbox.files.write("a", "kept")
        sandbox.set_timeout(1)
        wait_until(lambda: not sandbox.is_running())
        assert sandbox.files.read("a") == "kept"
        sandbox.set_timeout(0)
        paused = e2b.SandboxQuery(state=[e2b.SandboxState.PAUSED])
        assert [info.sandbox_id for info in Sandbox.list(paused).next_items()] == [sandbox.sandbox_id]
        url = f"{sandbox.connection_config.api_url}/sandboxes/{sandbox.sandbox_id}/paused-retention"
        httpx.put(url, json={"pausedRetentionSeconds": 1}, headers={"X-API-Key": KEY}).raise_for_status()
        wait_until(lambda: not Sandbox.list(paused).next_items())


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_listing_skips_and_repeats_nothing_while_sandboxes_come_and_go(order):
    made = [Sandbox.create(metadata={"page": order}).sandbox_id for _ in range(5)]
    pages, seen = Sandbox.list(e2b.SandboxQuery(metadata={"page": order}), limit=2, order=order), []
    while pages.has_next:
        for info in pages.next_items():
            seen.append(info.sandbox_id)
            assert Sandbox.kill(info.sandbox_id)
    assert seen == (made if order == "asc" else made[::-1])


def test_the_sdks_debug_mode_needs_the_flag_and_reaches_no_other_sandbox(service, monkeypatch):
    with pytest.raises(e2b.AuthenticationException, match="--debug"):
        Sandbox.create(debug=True).commands.run("true")
    with server(service, "--debug", E2B_API_KEY=KEY) as url:
        point_sdk_at(monkeypatch, url)
        Sandbox.create(debug=True).commands.run("echo 42 > a")
        sandbox = Sandbox.create(debug=True)
        assert sandbox.run_code("int(open('a').read())").text == "42"
        download = sandbox.download_url("a")
        assert httpx.get(download).text == "42\n"
        for headers in (
            {"Origin": "http://page.test"},
            {"Host": "page.test"},
            {"Sec-Fetch-Site": "cross-site"},
            {"X-Forwarded-For": "192.0.2.1"},
        ):
            assert httpx.get(download, headers=headers).status_code == 403
        with Sandbox.create() as private, pytest.raises(e2b.AuthenticationException):
            Sandbox.connect(private.sandbox_id, debug=True).files.list("~")


def test_the_service_may_be_reached_over_http_with_a_token(serve, monkeypatch):
    token, address = "t" * 40, f"127.0.0.1:{free_port()}"
    digest = hashlib.sha256(token.encode()).hexdigest()
    serve(
        "--workspace", config={"tenants": {"local": {"http": address, "http_tokens": [f"sha256:{digest}"]}}}
    )
    with server(None, "--connect", f"http://:{token}@{address}", E2B_API_KEY=KEY) as url:
        point_sdk_at(monkeypatch, url)
        with Sandbox.create() as sandbox:
            sandbox.files.write("a", "kept")
            sandbox.pause()
            assert sandbox.connect().commands.run("cat a").stdout == "kept"
