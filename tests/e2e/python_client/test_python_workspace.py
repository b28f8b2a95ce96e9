"""Shell blocks, processes and files in a workspace. Each test runs on `Sandbox`, `AsyncSandbox` and HTTP."""

import asyncio
import inspect
import io
import os
import random
import signal
import tarfile
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import pytest
from client_support import audited
from harness import DEADLINE_SECONDS, wait_until
from http_service import HttpService
from lockgate import (
    AsyncFiles,
    AsyncProcess,
    AsyncSandbox,
    Client,
    InvalidRequest,
    OperationFailed,
    Sandbox,
    _requests,
)

MIB = 1 << 20
LONG = 200  # seconds; far more than any test waits


class Blocking:
    """An object of the asyncio interface, whose calls run to their end in another thread's loop."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def _wrap(self, value):
        async def drain():
            return [item async for item in value]

        if inspect.isasyncgen(value):
            return iter(self._wrap(drain()))
        if inspect.iscoroutine(value):
            return self._wrap(asyncio.run_coroutine_threadsafe(value, self._loop).result())
        if isinstance(value, list):
            return [self._wrap(item) for item in value]
        if inspect.ismethod(value):
            return lambda *arguments, **options: self._wrap(value(*arguments, **options))
        return Blocking(value, self._loop) if isinstance(value, (AsyncFiles, AsyncProcess)) else value

    def __getattr__(self, name):
        return self._wrap(getattr(self._target, name))


@pytest.fixture(scope="module")
def loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(scope="module")
def mixed():
    """Its default profile is no workspace, and one request holds 1 MiB of files."""
    config = {"limits": {"files_mib": 1}, "profiles": {"default": {}, "coding": {"workspace": True}}}
    with HttpService(config=config) as service:
        yield service


@pytest.fixture(params=["blocking", "asyncio", "http"])
def sandbox(request, mixed, loop):
    endpoint = mixed.url if request.param == "http" else mixed.endpoint
    with Sandbox(endpoint, profile="coding", workspace=True) as opened:
        yield Blocking(AsyncSandbox.of(opened), loop) if request.param == "asyncio" else opened


# For a test that says nothing about the transport.
not_over_http = pytest.mark.parametrize("sandbox", ["blocking", "asyncio"], indirect=True)


def bash(sandbox, code, **options):
    return sandbox.run_code(code, language="bash", **options)


@not_over_http
def test_a_shell_block_has_a_folder_input_an_exit_code_and_programs(sandbox):
    sandbox.files.mkdir("a/b")
    pieces = []
    code = "pwd; sort -r; echo $WHO; exit 3"
    ran = bash(
        sandbox, code, cwd=PurePosixPath("a/b"), stdin="1\n2\n", envs={"WHO": "é"}, on_stdout=pieces.append
    )
    assert (ran.status, ran.exit_code, ran.stdout) == ("error", 3, "/home/user/a/b\n2\n1\né\n")
    assert "".join(pieces) == ran.stdout
    assert [(program.argv, program.count) for program in ran.programs] == [(["sort", "-r"], 1)]
    assert ran.explain() == "The exit code was 3." and not ran.restarted


def test_a_shell_block_streams_and_is_cancelled(sandbox):
    started = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(
            bash, sandbox, f"echo up; sleep {LONG}", timeout=LONG, on_stdout=lambda _: started.set()
        )
        assert started.wait(DEADLINE_SECONDS)
        sandbox.cancel()
        assert (running.result().status, running.result().stdout) == ("cancelled", "up\n")
    assert bash(sandbox, "true").ok


def test_a_process_takes_input_and_its_output_comes_once(sandbox):
    process = sandbox.start("echo $WHO >&2; cat; exit 4", stdin="one\n", envs={"WHO": "me"})
    process.send_input("two\n")
    first = process.wait(0)
    assert (first.running, first.exit_code) == (True, None)
    process.close_input()
    streamed = []
    last = process.wait(DEADLINE_SECONDS, on_stdout=streamed.append)
    assert (first.stdout + last.stdout, first.stderr + last.stderr) == ("one\ntwo\n", "me\n")
    assert "".join(streamed) == last.stdout
    assert (last.running, last.exit_code, process.running, process.exit_code) == (False, 4, False, 4)
    assert process.wait().feedback() == "There is no new output.\nThe process exited with code 4."
    with pytest.raises(BrokenPipeError):
        process.send_input("late\n")


def test_a_wait_holds_nothing_up_and_a_signal_ends_it(sandbox, mixed):
    sandbox.start("exit 2").wait()
    process = sandbox.start(f"echo up; sleep {LONG}")
    assert process.wait(until="output").stdout == "up\n"
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(process.wait, LONG)
        wait_until(lambda: any(job["status"] == "running" for job in audited(mixed, sandbox.sandbox_id)))
        assert sandbox.run_code("6 * 7").text == "42"
        sandbox.files.write("meanwhile", "")
        sandbox.cancel()  # only blocks
        ended, running = sandbox.processes()
        assert (ended.running, ended.exit_code, ended.code) == (False, 2, "exit 2")
        assert (running.id, running.pid, running.running) == (process.id, process.pid, True)
        assert not waiting.done()
        running.signal(signal.SIGKILL)
        assert waiting.result().exit_code == 128 + signal.SIGKILL


def test_what_cannot_start_or_is_not_there_raises(sandbox):
    with pytest.raises(OperationFailed) as rejected:
        sandbox.start("if true; then")
    assert rejected.value.status == "rejected"
    with pytest.raises(TypeError, match="did you mean 'envs'"):
        sandbox.start("true", env={})
    process = sandbox.start("true")
    with pytest.raises(InvalidRequest, match="SIGTERM"):
        process.signal("SIGNONE")
    getattr(process, "_target", process).id = 99
    with pytest.raises(ProcessLookupError):
        process.wait(0)


def test_a_cancelled_wait_leaves_the_process_and_its_output(mixed):
    async def main():
        async with AsyncSandbox(mixed.endpoint, profile="coding") as sandbox:

            async def await_wait(status):
                while audited(mixed, sandbox.sandbox_id)[-1]["status"] != status:
                    await asyncio.sleep(0.01)

            process = await sandbox.start("echo early; touch printed; cat")
            await sandbox.run_code("until [ -e printed ]; do sleep 0.01; done", language="bash")
            waiting = asyncio.ensure_future(process.wait(LONG))
            await await_wait("running")
            waiting.cancel()
            await await_wait("cancelled")
            return await process.wait(0)

    output = asyncio.run(asyncio.wait_for(main(), DEADLINE_SECONDS))
    assert (output.stdout, output.running) == ("early\n", True)


@not_over_http
def test_a_restart_drops_variables_and_a_model_is_told_of_one_once(sandbox):
    sandbox.run_code("x = 1; open('kept', 'w').write('yes')")
    sandbox.restart()
    assert sandbox.run_code("x").error.name == "NameError"
    lost = sandbox.run_code("import os; os._exit(3)")
    assert (lost.restarted, lost.session_ended, lost.feedback().count("was restarted")) == (True, False, 1)
    sandbox.run_code("import os; open('pid', 'w').write(str(os.getpid()))")
    bash(sandbox, "kill -9 $(cat pid); while [ -e /proc/$(cat pid) ]; do sleep 0.01; done")
    after = sandbox.run_code("open('kept').read()")
    assert (after.ok, after.restarted) == (True, True)
    assert after.feedback().startswith("'yes'\nThe interpreter was restarted")


@not_over_http
def test_files_can_be_renamed_linked_and_made_executable(sandbox):
    files = sandbox.files
    files.write("/tmp/draft", "#!/bin/sh\necho ran")
    (draft,) = files.list("/tmp")
    assert draft.path == files.stat(draft.path).path == "/tmp/draft"
    assert list(files.iterate("/tmp", after=draft.path)) == []
    files.mkdir("bin")
    files.rename("/tmp/draft", PurePosixPath("bin/tool"))
    files.chmod("/home/user/bin/tool", 0o750)
    files.symlink("tool", "bin/tool")
    files.symlink("dangling", "nowhere")
    assert bash(sandbox, "./tool").stdout == "ran\n"
    assert (files.stat("bin/tool").mode, files.stat("bin/tool").name) == (0o750, "tool")
    assert (files.stat("tool").type, files.stat("tool").target) == ("link", "bin/tool")
    assert files.exists("dangling") and files.exists("/tmp") and not files.exists("/tmp/draft")
    with pytest.raises(FileNotFoundError):
        files.rename("absent", "other")
    with pytest.raises(FileExistsError):
        files.symlink("tool", "other")


@not_over_http
def test_more_files_than_a_request_or_a_page_holds(sandbox, mixed):
    names = [f"many/{number:05}" for number in range(10_010)]
    large = {f"large/{number}": bytes([number]) * (MIB // 2 + 1) for number in range(3)}
    sandbox.files.write_files({**dict.fromkeys(names, ""), **large})
    assert [entry.path for entry in sandbox.files.list("many")] == names
    assert [entry.path for entry in sandbox.files.iterate("many", after=names[-3])] == names[-2:]
    assert {name: sandbox.files.read(name, "bytes") for name in large} == large
    assert [job["op"] for job in audited(mixed, sandbox.sandbox_id)].count("list") > 2


class Dribbling(io.RawIOBase):
    """Moves at most a part of what it is asked to, as a pipe or a socket may."""

    def __init__(self, data=b""):
        self.data = io.BytesIO(data)

    def read(self, size):
        return self.data.read(min(size, 70_000))

    def write(self, data):
        return self.data.write(data[:700_000])


@not_over_http
def test_a_workspace_is_saved_and_restored_without_being_held_in_memory(sandbox, scratch):
    size = 16 * MIB
    made = bash(sandbox, f"head -c {size} /dev/zero > big; chmod 700 big; ln -s big link; mkfifo pipe")
    assert made.ok
    tracemalloc.start()
    try:
        omitted = sandbox.files.export_tar(scratch / "saved.tar")
        sandbox.files.import_tar(str(scratch / "saved.tar"), "copy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size // 2
    assert list(omitted) == ["pipe"]
    with tarfile.open(scratch / "saved.tar") as archive:
        assert archive.getmember("big").size == size
    assert bash(sandbox, "cmp big copy/link && stat -c %a copy/big").stdout == "700\n"


def test_an_archive_can_be_a_file_object_that_moves_a_little_at_a_time(sandbox):
    content = random.Random(1).randbytes(MIB)
    sandbox.files.write("from/data", content)
    saved = Dribbling()
    sandbox.files.export_tar(saved, "from")
    whole_pieces = saved.data.getvalue().ljust(2 * MIB, b"\0")
    sandbox.files.import_tar(Dribbling(whole_pieces), "to")
    assert sandbox.files.read("to/data", "bytes") == content


@not_over_http
def test_two_exports_at_once_are_both_whole(sandbox):
    bash(sandbox, "for name in a b; do mkdir $name; yes $name | head -c 3000000 > $name/data; done")
    saved = {"a": io.BytesIO(), "b": io.BytesIO()}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(sandbox.files.export_tar, saved.values(), saved))
    for name, stream in saved.items():
        with tarfile.open(fileobj=io.BytesIO(stream.getvalue())) as archive:
            assert archive.extractfile("data").read() == f"{name}\n".encode() * 1_500_000


def test_a_failed_transfer_says_why_and_leaves_the_earlier_archive(sandbox, scratch):
    (scratch / "saved.tar").write_text("earlier")
    with pytest.raises(FileNotFoundError):
        sandbox.files.export_tar(scratch / "saved.tar", "absent")
    assert (os.listdir(scratch), (scratch / "saved.tar").read_text()) == (["saved.tar"], "earlier")
    with pytest.raises(OperationFailed, match="ArchiveError"):
        sandbox.files.import_tar(scratch / "saved.tar")
    for transfer in (sandbox.files.export_tar, sandbox.files.import_tar):
        with pytest.raises(InvalidRequest, match="timeout"):
            transfer(scratch / "saved.tar", timeout=10**6)
    for wrong in (io.StringIO(), b"content"):
        with pytest.raises(TypeError, match="binary mode"):
            sandbox.files.import_tar(wrong)


def test_where_a_workspace_is_wanted_no_other_profile_is_used(mixed, service):
    with pytest.raises(
        InvalidRequest, match="'default' is not a workspace; name one as the profile: 'coding'"
    ):
        Sandbox(mixed.endpoint, workspace=True)
    with pytest.raises(InvalidRequest, match="serve --workspace"):
        asyncio.run(AsyncSandbox.create(service.endpoint, workspace=True))
    client = Client(mixed.endpoint, workspace=True)
    results = client.map(["1", {"code": "echo 2", "language": "bash", "profile": "coding"}])
    assert [(result.status, result.stdout) for result in results] == [("invalid", ""), ("ok", "2\n")]


def test_any_session_restarts_but_only_a_workspace_has_a_shell(service):
    with Sandbox(service.endpoint) as sandbox:
        sandbox.run_code("x = 1; open('kept', 'w').close()")
        sandbox.restart()
        assert sandbox.run_code("x").error.name == "NameError" and sandbox.files.exists("kept")
        with pytest.raises(InvalidRequest, match="workspace"):
            bash(sandbox, "true")
        with pytest.raises(InvalidRequest, match="workspace"):
            sandbox.start("true")


@not_over_http
def test_exists_works_with_a_service_that_has_no_stat(sandbox, monkeypatch):
    encode = _requests.encode
    monkeypatch.setattr(_requests, "encode", lambda header: encode(header).replace(b'"stat"', b'"unknown"'))
    sandbox.files.write("a/b", "")
    assert [sandbox.files.exists(path) for path in ("", "a", "a/b", "a/c", "a/b/c")] == [True] * 3 + [
        False
    ] * 2
    with pytest.raises(InvalidRequest, match="outside"):
        sandbox.files.exists("/etc")


@not_over_http
def test_an_archive_that_cannot_be_made_is_named_in_the_error(sandbox, scratch):
    with pytest.raises(FileNotFoundError, match="absent/saved"):
        sandbox.files.export_tar(scratch / "absent" / "saved.tar")
