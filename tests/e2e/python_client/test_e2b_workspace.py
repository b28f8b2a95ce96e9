"""`lockgate-e2b` on a workspace, through E2B's official SDK: commands, files, watching and pausing."""

import asyncio
import base64
import gzip
import hashlib
import io

import pytest
from client_support import ENDLESS, audited, examples, require
from e2b_support import KEY, OTHER_KEY, STREAM_TYPE, frame, headers_of, point_sdk_at, server, unframe
from harness import DEADLINE_SECONDS, Service, free_port, wait_until

interpreter = require("e2b_code_interpreter")
e2b = require("e2b")
httpx = require("httpx")
Sandbox, AsyncSandbox = interpreter.Sandbox, interpreter.AsyncSandbox

FOR_EVER = "sleep 280"
PAUSED_MIB = 4
# So few that the tests also meet commands which have to do without a long `wait`.
MAX_RUNNING = 6


@pytest.fixture(scope="module")
def service():
    profiles = {
        "default": {"workspace": True},
        "small": {"workspace": True, "limits": {"disk_mib": 4, "output_kib": 64}},
    }
    with Service(config={"slots": 2, "max_running": MAX_RUNNING, "profiles": profiles}) as started:
        yield started


@pytest.fixture(scope="module")
def shared_url(service, tmp_path_factory):
    keys = tmp_path_factory.mktemp("e2b") / "keys"
    keys.write_text(f"{KEY}: ada\n{OTHER_KEY}: bob\n")
    with server(service, "--keys", keys, "--paused-mib", PAUSED_MIB) as url:
        yield url


@pytest.fixture(autouse=True)
def url(shared_url, monkeypatch):
    point_sdk_at(monkeypatch, shared_url)
    return shared_url


@pytest.fixture
def sandbox():
    with Sandbox.create() as sandbox:
        yield sandbox


def in_async_sandbox(use):
    async def main():
        async with await AsyncSandbox.create() as sandbox:
            await asyncio.wait_for(use(sandbox), DEADLINE_SECONDS)

    asyncio.run(main())


def kinds(events):
    return [(event.type.value, event.name) for event in events]


def test_the_manual_on_a_private_service(monkeypatch, capsys):
    with server(None, "--workspace", E2B_API_KEY=KEY) as url:
        point_sdk_at(monkeypatch, url)
        names = {}
        for block in examples("docs/e2b.md"):
            exec(block, names)
    printed = capsys.readouterr().out
    assert printed.startswith("42\n2\n") and "mounts-and-namespaces" in printed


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


def test_files_and_commands_do_not_wait_for_running_code():
    async def use(sandbox):
        started = asyncio.Event()
        block = asyncio.ensure_future(sandbox.run_code(ENDLESS, on_stdout=lambda _: started.set()))
        await started.wait()
        await sandbox.files.make_dir("d")
        await sandbox.files.write("d/a", "a")
        await sandbox.files.rename("d/a", "d/b")
        assert [entry.name for entry in await sandbox.files.list("d")] == ["b"]
        assert await sandbox.files.read("d/b") == (await sandbox.commands.run("cat d/b")).stdout == "a"
        await sandbox.files.remove("d")
        assert not block.done()
        assert await sandbox.pause()
        await asyncio.gather(block, return_exceptions=True)

    in_async_sandbox(use)


def test_tmp_links_and_what_is_no_folder(sandbox):
    files = sandbox.files
    assert files.write("/tmp/d/a", "a").path == "/tmp/d/a"
    assert files.rename("/tmp/d/a", "/tmp/d/b").path == "/tmp/d/b"
    assert files.rename("/tmp/d/b", "tmp/c").path == "/home/user/tmp/c"
    sandbox.commands.run("ln -s tmp/c one; ln -s one two; ln -s /tmp/d dir; ln -s loop loop; ln -s /usr out")
    assert [(entry.name, entry.type.value, entry.symlink_target) for entry in files.list("~")] == [
        ("dir", "dir", "/tmp/d"),
        ("loop", "symlink", "/home/user/loop"),
        ("one", "file", "/home/user/tmp/c"),
        ("out", "symlink", "/usr"),
        ("tmp", "dir", None),
        ("two", "file", "/home/user/tmp/c"),
    ]
    files.write("/tmp/d/e", "")
    assert [entry.path for entry in files.list("dir")] == ["/home/user/dir/e"]
    assert not files.make_dir("dir") and not files.make_dir("/tmp") and not files.exists("tmp/c/d")
    for use, path in (
        (files.list, "tmp/c"),
        (files.list, "one"),
        (files.make_dir, "tmp/c"),
        (files.read, "tmp"),
    ):
        with pytest.raises(e2b.InvalidArgumentException, match="directory"):
            use(path)


def test_a_full_disk_is_named():
    with Sandbox.create("small") as sandbox, pytest.raises(e2b.NotEnoughSpaceException):
        sandbox.files.write("big", b"x" * (5 << 20))


def test_metadata_follows_its_file(url, sandbox):
    files, noted = sandbox.files, {"author": "ada"}
    assert files.write("d/a", io.BytesIO(b"a"), metadata={"Author": "ada"}).metadata == noted
    files.write("dd", "", metadata=noted)
    files.rename("d", "e")
    assert [entry.metadata for entry in files.list("e")] == [files.get_info("dd").metadata] == [noted]
    files.remove("e")
    sandbox.commands.run("mkdir e; touch e/a")
    assert files.get_info("e/a").metadata is files.write("dd", "").metadata is None
    for too_long in ({"k" * 247: ""}, {"k": "v" * 4096}):
        with pytest.raises(e2b.InvalidArgumentException, match="bytes"):
            files.write("f", "", metadata=too_long)
    assert not files.exists("f")


@pytest.mark.parametrize(
    ("accepted", "status", "encoding"),
    [
        ("gzip", 200, "gzip"),
        ("gzip, deflate", 200, None),
        ("br, *;q=0.5, identity;q=0", 200, "gzip"),
        ("gzip;q=0", 200, None),
        ("br, identity;q=0", 406, None),
    ],
)
def test_a_download_is_encoded_as_asked(url, sandbox, accepted, status, encoding):
    text = "text" * 600_000
    sandbox.files.write("a", text, gzip=True)
    response = httpx.get(f"{url}/files?path=a", headers={**headers_of(sandbox), "Accept-Encoding": accepted})
    assert (response.status_code, response.headers.get("content-encoding")) == (status, encoding)
    assert status != 200 or response.text == text


def test_an_upload_that_unpacks_past_the_limit_is_refused(url, sandbox):
    headers = {**headers_of(sandbox), "Content-Encoding": "gzip"}
    response = httpx.post(f"{url}/files?path=a", content=gzip.compress(bytes(65 << 20), 1), headers=headers)
    assert response.status_code == 413


def test_a_signed_url_opens_one_file_of_one_sandbox_one_way_for_a_time(sandbox):
    def changed(url, **query):
        return httpx.URL(url).copy_merge_params(query)

    name = "a b+é&.html"
    with Sandbox.create(api_key=OTHER_KEY) as other, httpx.Client() as web:
        other.files.write(name, "theirs")
        upload, download = sandbox.upload_url(name), sandbox.download_url(name, "user", 600)
        assert web.post(upload, files={"file": ("ignored", b"ours")}).status_code == 200
        assert (web.get(download).text, web.get(other.download_url(name)).text) == ("ours", "theirs")
        assert web.get(download).headers["content-disposition"].startswith("attachment")
        assert web.post(upload, files=[("file", ("x", b"")), ("file", ("y", b""))]).status_code == 400
        assert [entry.name for entry in sandbox.files.list("~")] == [name]

        refused = [
            web.get(upload),
            web.post(download, content=b""),
            web.get(changed(download, path="other")),
            web.get(changed(download, signature_expiration=10**12)),
            web.get(changed(download, signature="é")),
            web.get(changed(sandbox.download_url("a", use_signature_expiration=-5), signature_expiration="")),
            web.post(
                changed(sandbox.download_url("a:write:x"), path="a", username="x:read:"), auth=("user", "")
            ),
            web.post(download.replace("/files", "/filesystem.Filesystem/Stat"), json={"path": name}),
        ]
        assert [response.status_code for response in refused] == [401] * len(refused)
        expired = web.get(sandbox.download_url(name, use_signature_expiration=-5))
        assert expired.json() == {"code": 401, "message": "signature is already expired"}
        sandbox.kill()
        assert web.get(download).status_code == 401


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


def test_a_watcher_has_every_change_by_a_file_call_once(sandbox):
    files = sandbox.files
    files.make_dir("w")
    deep, flat = files.watch_dir("w", recursive=True), files.watch_dir("w")
    files.write("w/d/a", "a")
    files.write("wx", "")
    files.rename("w/d", "w/e")
    files.remove("w/e")
    assert kinds(deep.get_new_events()) == [
        *[("create", "d"), ("create", "d/a"), ("chmod", "d/a"), ("write", "d/a")],
        *[("rename", "d"), ("create", "e"), ("remove", "e/a"), ("remove", "e")],
    ]
    assert kinds(flat.get_new_events()) == [
        ("create", "d"),
        ("rename", "d"),
        ("create", "e"),
        ("remove", "e"),
    ]
    assert deep.get_new_events() == []


def test_a_watcher_has_what_programs_change(sandbox):
    sandbox.commands.run("mkdir w; cd w; echo 1 > grows; echo 22 > moves; touch goes mode becomes")
    watch = sandbox.files.watch_dir("w", recursive=True, include_entry=True)
    changes = (
        "echo >> grows; mv moves moved; rm goes becomes; chmod 600 mode; mkdir becomes; echo > becomes/new"
    )
    sandbox.commands.run(changes, cwd="w")
    events = watch.get_new_events()
    assert kinds(events) == [
        *[("rename", "moves"), ("remove", "goes"), ("remove", "becomes"), ("create", "becomes")],
        *[("create", "becomes/new"), ("write", "becomes/new"), ("write", "grows"), ("chmod", "mode")],
        ("create", "moved"),
    ]
    assert (events[0].entry, events[-1].entry.path) == (None, "/home/user/w/moved")
    sandbox.commands.run("rm -r w")
    assert {kind for kind, _ in kinds(watch.get_new_events())} == {"remove"}


def test_a_streamed_watch():
    async def use(sandbox):
        events, exits = asyncio.Queue(), asyncio.Queue()
        await sandbox.files.write("w/a", "a")
        watch = await sandbox.files.watch_dir("w", events.put, recursive=True, include_entry=True)
        await sandbox.files.write("w/a", "b")
        assert kinds([await events.get(), await events.get()]) == [("chmod", "a"), ("write", "a")]
        await sandbox.commands.run("sleep 0.2; mkdir -p w/d/e", background=True)
        assert kinds([await events.get(), deepest := await events.get()]) == [
            ("create", "d"),
            ("create", "d/e"),
        ]
        assert deepest.entry.type == e2b.FileType.DIR
        await watch.stop()
        await sandbox.files.watch_dir("w", events.put, on_exit=exits.put, timeout=1.5)
        assert isinstance(await exits.get(), e2b.TimeoutException)
        with pytest.raises(e2b.FileNotFoundException):
            await sandbox.files.watch_dir("absent", events.put)
        with pytest.raises(e2b.InvalidArgumentException, match="not a directory"):
            await sandbox.files.watch_dir("w/a", events.put)

    in_async_sandbox(use)


def test_watchers_are_bounded(sandbox):
    watches = [sandbox.files.watch_dir("~") for _ in range(64)]
    with pytest.raises(e2b.RateLimitException, match="64 watchers"):
        sandbox.files.watch_dir("~")
    watches[0].stop()
    sandbox.files.watch_dir("~")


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
