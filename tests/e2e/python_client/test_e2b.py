"""`lockgate-e2b`, through E2B's official SDK."""

import asyncio
import gzip
import io
import os
import signal
import subprocess

import pytest
from client_support import (
    CORRECTED,
    ENDLESS,
    RED_PLOT,
    REJECTED,
    assert_red_plot,
    audited,
    command,
    package_env,
    require,
)
from e2b_support import KEY, OTHER_KEY, headers_of, point_sdk_at, server
from harness import DEADLINE_SECONDS, wait_until

interpreter = require("e2b_code_interpreter")
e2b = require("e2b")
httpx = require("httpx")
Sandbox = interpreter.Sandbox


@pytest.fixture(scope="module")
def shared_url(service, tmp_path_factory):
    keys = tmp_path_factory.mktemp("e2b") / "keys"
    keys.write_text(f"\ufeff# Two users.\r\n{KEY}: ada\r\n{OTHER_KEY}: bob\r\n")
    with server(service, "--keys", keys) as url:
        yield url


@pytest.fixture(autouse=True)
def url(shared_url, monkeypatch):
    point_sdk_at(monkeypatch, shared_url)
    return shared_url


@pytest.fixture
def sandbox():
    with Sandbox.create() as sandbox:
        yield sandbox


def test_a_rejected_block_then_a_corrected_one(service, sandbox, assert_explains_rejection):
    error = sandbox.run_code(REJECTED + "  # by E2B").error
    assert error.name == "RuleViolation"
    assert_explains_rejection(error.value)
    assert_explains_rejection(error.traceback)
    corrected = sandbox.run_code(CORRECTED)
    assert ("".join(corrected.logs.stdout), corrected.text, corrected.error) == ("42\n", None, None)
    assert corrected.execution_count == 2
    (record,) = [job for job in audited(service) if "# by E2B" in (job["code"] or "")]
    assert (record["status"], record["user"]) == ("rejected", "ada")


def test_state_errors_and_awkward_output(sandbox):
    sandbox.run_code("x = 1")
    assert sandbox.run_code("x += 1; x").text == "2"
    error = sandbox.run_code("x / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "x / 0" in error.traceback
    execution = sandbox.run_code(r"import sys; print('a\n\n\u2028\x85é'); print('b', file=sys.stderr)")
    assert ("".join(execution.logs.stdout), "".join(execution.logs.stderr)) == ("a\n\n\u2028\x85é\n", "b\n")
    assert sandbox.run_code("").error is None


def test_rich_results(sandbox):
    (table,) = sandbox.run_code("import pandas\npandas.DataFrame({'a': [1, 2]})").results
    assert table.is_main_result and table.data == {"a": [1, 2]} and "<table" in table.html
    (figure,) = sandbox.run_code(RED_PLOT).results
    assert_red_plot(figure.png)


def test_environments():
    code = "import os\nos.environ.get('A'), os.environ.get('B')"
    with Sandbox.create(envs={"A": "1"}) as sandbox:
        assert sandbox.run_code(code, envs={"B": "2"}).text == "('1', '2')"
        assert sandbox.run_code(code).text == "('1', None)"


def test_the_sdks_timeout_cancels_the_block_and_keeps_the_state(sandbox):
    sandbox.run_code("x = 42")
    with pytest.raises(e2b.TimeoutException):
        sandbox.run_code(ENDLESS, timeout=1)
    assert sandbox.run_code("x", timeout=DEADLINE_SECONDS).text == "42"


def test_a_sandboxs_life():
    sandbox = Sandbox.create(timeout=100, metadata={"job": "a b&c"})
    sandbox.run_code("x = 42")
    assert Sandbox.connect(sandbox.sandbox_id).run_code("x").text == "42"
    before = sandbox.get_info()
    sandbox.set_timeout(7200)
    assert (sandbox.get_info().end_at - before.end_at).total_seconds() > 6000
    found = Sandbox.list(e2b.SandboxQuery(metadata={"job": "a b&c"})).next_items()
    assert [(info.sandbox_id, info.metadata) for info in found] == [(sandbox.sandbox_id, {"job": "a b&c"})]

    assert sandbox.is_running() and sandbox.kill()
    assert not sandbox.is_running() and not sandbox.kill()
    with pytest.raises(e2b.NotFoundException):
        Sandbox.connect(sandbox.sandbox_id)
    with pytest.raises(e2b.TimeoutException, match="not found"):
        sandbox.run_code("1")


def test_a_sandbox_expires(sandbox):
    sandbox.set_timeout(1)
    wait_until(lambda: not sandbox.is_running())
    assert sandbox.sandbox_id not in [info.sandbox_id for info in Sandbox.list().next_items()]


def test_a_sandbox_that_is_found_dead_is_no_longer_listed(sandbox):
    assert sandbox.run_code("import os\nos._exit(3)").error
    assert not sandbox.is_running()
    assert sandbox.sandbox_id not in [info.sandbox_id for info in Sandbox.list().next_items()]


def test_files(sandbox):
    files = sandbox.files
    assert files.write("data/naïve name.txt", "é").path == "/home/user/data/naïve name.txt"
    files.write("/home/user/raw.bin", io.BytesIO(bytes(range(256))), gzip=True)
    files.write_files([{"path": "~/data/deep/a", "data": b""}, {"path": "data/b", "data": "b"}])
    assert files.read("/home/user/data/naïve name.txt") == "é"
    assert files.read("raw.bin", format="bytes") == b"".join(files.read("raw.bin", format="stream"))
    assert sandbox.run_code("open('/home/user/raw.bin', 'rb').read() == bytes(range(256))").text == "True"
    assert [(entry.path, entry.type) for entry in files.list("data", depth=2)] == [
        ("/home/user/data/b", e2b.FileType.FILE),
        ("/home/user/data/deep", e2b.FileType.DIR),
        ("/home/user/data/deep/a", e2b.FileType.FILE),
        ("/home/user/data/naïve name.txt", e2b.FileType.FILE),
    ]
    assert files.get_info("raw.bin").size == 256
    assert files.make_dir("new/folder") and not files.make_dir("new/folder")
    assert files.list("new/folder") == []
    files.remove("data")
    files.remove("data")
    assert not files.exists("data/b") and files.exists("raw.bin")
    for operation in (files.read, files.list, files.get_info):
        with pytest.raises(e2b.NotFoundException):
            operation("absent")
    with pytest.raises(e2b.InvalidArgumentException, match="outside"):
        files.read("../../etc/passwd")


def test_an_uploaded_module_passes_the_gate(sandbox, assert_explains_rejection):
    with pytest.raises(e2b.InvalidArgumentException) as failure:
        sandbox.files.write("helper.py", REJECTED)
    assert_explains_rejection(str(failure.value))


def test_the_asyncio_sdk():
    async def square(n):
        async with await interpreter.AsyncSandbox.create() as sandbox:
            await sandbox.files.write("n", str(n))
            return (await sandbox.run_code("int(open('n').read()) ** 2")).text

    async def main():
        return await asyncio.gather(*map(square, range(4)))

    assert asyncio.run(main()) == ["0", "1", "4", "9"]


@pytest.mark.parametrize(
    "use",
    [
        lambda sandbox: sandbox.run_code("1", language="javascript"),
        lambda sandbox: sandbox.create_code_context(language="r"),
        lambda sandbox: sandbox.get_metrics(),
        lambda sandbox: sandbox.create_snapshot(),
        lambda sandbox: Sandbox.create(network={"deny_out": ["192.0.2.0/24"]}),
    ],
)
def test_the_rest_is_clearly_not_supported(sandbox, use):
    with pytest.raises(e2b.SandboxException, match="not supported"):
        use(sandbox)


@pytest.mark.parametrize(
    "use",
    [
        lambda sandbox: sandbox.commands.run("true"),
        lambda sandbox: sandbox.files.rename("a", "b"),
        lambda sandbox: sandbox.pause(),
        lambda sandbox: Sandbox.create(lifecycle={"on_timeout": "pause"}),
    ],
)
def test_what_needs_a_workspace_says_how_to_get_one(sandbox, use):
    with pytest.raises(e2b.SandboxException, match="lockgate-e2b --workspace"):
        use(sandbox)
    assert sandbox.is_running()


def test_a_running_block_gets_the_file_that_it_waits_for(sandbox):
    code = "import os, time\nprint('go', flush=True)\nwhile not os.path.exists('a'): time.sleep(0.01)"
    done = sandbox.run_code(code, on_stdout=lambda _: sandbox.files.write("a", ""), timeout=DEADLINE_SECONDS)
    assert done.error is None


def test_watching_needs_no_workspace(sandbox):
    watch = sandbox.files.watch_dir("~")
    sandbox.run_code("open('made', 'w').close()")
    assert [(event.name, event.type.value) for event in watch.get_new_events()] == [("made", "create")]


def test_the_operators_limits_hold():
    with pytest.raises(e2b.SandboxException, match="no template absent"):
        Sandbox.create("absent")
    with pytest.raises(e2b.SandboxException, match="memory_mib"):
        Sandbox.create(memory_mb=65536)
    with pytest.raises(e2b.SandboxException, match="86400"):
        Sandbox.create(timeout=10**6)


def test_keys_and_tokens_keep_users_apart(url, sandbox):
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create(api_key="e2b_" + "c" * 40)
    with pytest.raises(e2b.NotFoundException):
        Sandbox.connect(sandbox.sandbox_id, api_key=OTHER_KEY)
    assert not Sandbox.kill(sandbox.sandbox_id, api_key=OTHER_KEY)
    assert Sandbox.list(api_key=OTHER_KEY).next_items() == []

    with Sandbox.create() as other:
        for token, status in (
            ("", 401),
            (other.traffic_access_token, 401),
            (sandbox.traffic_access_token, 200),
        ):
            headers = {**headers_of(sandbox), "X-Access-Token": token}
            assert httpx.post(f"{url}/execute", json={"code": "1"}, headers=headers).status_code == status
            assert httpx.get(f"{url}/contexts", headers=headers).status_code == status
    assert httpx.post(f"{url}/sandboxes", json={}).status_code == 401


def test_the_older_create_route(url):
    created = httpx.post(f"{url}/sandboxes", json={"templateID": "base"}, headers={"X-API-Key": KEY})
    assert created.status_code == 201
    assert Sandbox.kill(created.json()["sandboxID"])


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("execute", b"{", {}, 400),
        ("execute", b"[]", {}, 400),
        ("execute", b"[" * 100_000, {}, 400),
        ("execute", b'{"code": 1}', {}, 400),
        ("execute", b'{"code": "1", "env_vars": {"A": 1}}', {}, 400),
        ("execute", gzip.compress(bytes(9 << 20)), {"Content-Encoding": "gzip"}, 413),
        ("files", b"no path", {}, 400),
        ("files?path=a%00b", b"", {}, 400),
        ("files?path=a", b"not gzip", {"Content-Encoding": "gzip"}, 400),
        ("files?path=a", b"junk", {"Content-Type": "multipart/form-data"}, 400),
    ],
    ids=range(10),
)
def test_a_malformed_request_gets_a_clear_error(url, sandbox, path, body, headers, status):
    response = httpx.post(f"{url}/{path}", content=body, headers={**headers_of(sandbox), **headers})
    assert response.status_code == status
    assert response.json()["message"]


def test_a_lost_job_and_a_dead_service_are_errors_and_never_a_quiet_end(serve, monkeypatch):
    service = serve()

    def killing(pid):
        pids = [pid]
        return lambda _: pids and os.kill(pids.pop(), signal.SIGKILL)

    with server(service, E2B_API_KEY=KEY) as url:
        point_sdk_at(monkeypatch, url)
        lost = Sandbox.create().run_code(ENDLESS, on_stdout=killing(service.role_pid("executor")))
        assert lost.error.name == "Lost"
        wait_until(lambda: service.run("1")["status"] == "ok")
        cut = Sandbox.create().run_code(ENDLESS, on_stdout=killing(service.process.pid))
        assert cut.error.name in ("ServiceUnavailable", "Lost")


@pytest.mark.parametrize(
    ("keys", "words"),
    [(None, "E2B_API_KEY"), ("secret-key\n", "KEY: USER"), ("secret-key: a\nsecret-key: b\n", ":2: ")],
)
def test_the_server_does_not_start_without_usable_keys(service, scratch, keys, words):
    flags = []
    if keys:
        (scratch / "keys").write_text(keys)
        flags = ["--keys", scratch / "keys"]
    arguments = command("e2b", "--connect", service.endpoint, "--port", 0, *flags)
    done = subprocess.run(
        arguments, env=package_env(E2B_API_KEY=""), capture_output=True, text=True, timeout=DEADLINE_SECONDS
    )
    assert done.returncode == 2
    assert words in done.stderr and "secret-key" not in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--workspace"], "not a workspace"), (["--debug", "--host", "192.0.2.1"], "loopback")],
)
def test_the_server_does_not_start_with_flags_that_it_cannot_honour(service, flags, words):
    arguments = command("e2b", "--connect", service.endpoint, "--port", 0, *flags)
    done = subprocess.run(
        arguments, env=package_env(E2B_API_KEY=KEY), capture_output=True, text=True, timeout=DEADLINE_SECONDS
    )
    assert done.returncode == 2 and words in done.stderr
