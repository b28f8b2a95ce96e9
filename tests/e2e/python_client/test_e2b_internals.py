"""`lockgate-e2b` in this process, for bounds and races that the SDK would take long to reach."""

import asyncio
import contextlib

import pytest
from client_support import require
from e2b_support import KEY, STREAM_TYPE, frame, unframe
from harness import DEADLINE_SECONDS

httpx = require("httpx")
require("starlette")

from lockgate import OperationFailed  # noqa: E402
from lockgate.e2b import commands, errors, keys, metadata, output, registry, server, transfers, watchers  # noqa: E402

PAUSED_MIB = 4


def run(service, use, **options):
    """Calls `use` with a sandbox, and an HTTP client that has its token."""

    async def main():
        sandboxes = registry.Registry(service.endpoint, options, keys.ApiKeys({KEY: "ada"}), PAUSED_MIB)
        sandbox = await sandboxes.create("ada", None)
        headers = {"X-API-Key": KEY, "E2b-Sandbox-Id": sandbox.id, "X-Access-Token": sandbox.token}
        transport = httpx.ASGITransport(server.create_app(sandboxes))
        web = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers)
        async with web, contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(sandboxes.close)
            await asyncio.wait_for(use(sandbox, web), DEADLINE_SECONDS)

    asyncio.run(main())


async def start(web, *words):
    """Returns the messages of its stream."""
    message = frame({"process": {"cmd": words[0], "args": words[1:]}})
    return unframe((await web.post("/process.Process/Start", content=message, headers=STREAM_TYPE)).content)


async def until_watched(sandbox):
    while not any(command.is_watched for command in sandbox.commands._followed):
        await asyncio.sleep(0.01)


def test_readers_that_stall_hold_bounded_memory():
    async def main():
        stalled, reading = output.Reader(lambda: None), output.Reader(lambda: None)
        for _ in range(40):
            stalled.add("stdout", "x" * 2**20)
            output.keep_within_bounds({stalled, reading})
        reading.add("stdout", "kept")
        assert stalled.unread <= 32 * 2**20
        assert "were dropped" in (await stalled.read())[1]
        assert await reading.read() == ("stdout", "kept")

    asyncio.run(main())


def test_unfinished_transfers_are_bounded_for_each_user():
    held = transfers.Transfers()
    with held.holding("ada") as first, held.holding("ada") as second, held.holding("bob") as bob:
        first(1 << 30)
        bob(1 << 30)
        with pytest.raises(Exception, match="1024 MiB"):
            second(1)
    with held.holding("ada") as first, held.holding("ada") as second:
        first(1)
        second(1)


def test_every_body_counts_against_its_user_until_its_call_ends(workspace_service, monkeypatch):
    monkeypatch.setattr(transfers, "_MAX_MIB_PER_USER", 1)

    async def use(sandbox, web):
        is_held, may_end = asyncio.Event(), asyncio.Event()

        async def slow_body():
            yield b" " * (2 << 20)
            is_held.set()
            await may_end.wait()
            yield b'{"code": ""}'

        await sandbox.session.files.write("a", "a")
        slow = asyncio.ensure_future(web.post("/execute", content=slow_body()))
        await is_held.wait()
        refused = [
            await web.post("/execute", json={"code": ""}),
            await web.post("/sandboxes", json={}),
            await web.post("/files?path=b", content=b"b"),
            await web.get("/files?path=a"),
            await web.post("/filesystem.Filesystem/ListDir"),
        ]
        assert [response.status_code for response in refused] == [429] * len(refused)
        assert (await start(web, "true"))[-1]["error"]["code"] == "resource_exhausted"
        assert (await web.get(f"/sandboxes/{sandbox.id}")).status_code == 200
        may_end.set()
        assert (await slow).status_code == 200
        assert (await web.get("/files?path=a")).text == "a"
        assert (await web.post("/execute", json={"code": "", "more": [[[]] * 5000] * 2})).status_code == 413

    run(workspace_service, use)


def test_renames_cannot_make_the_paths_that_are_kept_grow_without_end():
    noted, watcher = metadata.Metadata(), watchers.Watcher("/tmp", is_recursive=True, includes_entries=False)
    path, lengths = "/tmp/a/file", []
    noted.replace(path, {"k": "v"})
    watcher.note_written(path, 0)
    for source, outer in [("/tmp/a", "/tmp/b"), ("/tmp/b", "/tmp/a")] * 5:
        destination = outer + "/folder" * 100
        noted.move(source, destination)
        watcher.note_moved(source, destination)
        path = destination + path.removeprefix(source)
        lengths += [len(path)] if noted.get(path) else []
    assert 0 < max(lengths) <= 2048 and max(map(len, watcher.states)) <= 2048


def test_a_pause_waits_for_a_write_that_has_begun(workspace_service):
    async def use(sandbox, _):
        async with sandbox.changing_files("/home/user/late"):
            pausing = asyncio.ensure_future(sandbox.pause())
            await asyncio.wait([pausing], timeout=0.5)
            await sandbox.session.files.write("late", "kept")
        assert await pausing and await sandbox.resume(DEADLINE_SECONDS)
        assert await sandbox.session.files.read("late") == "kept"

    run(workspace_service, use)


def test_a_timer_that_is_due_as_a_pause_ends_leaves_the_files(workspace_service):
    async def use(sandbox, _):
        await sandbox.pause()
        await sandbox._expire()
        assert await sandbox.resume(DEADLINE_SECONDS)

    run(workspace_service, use)


@pytest.mark.parametrize(
    ("path", "body"), [("/execute", {"code": ""}), ("/filesystem.Filesystem/Stat", {"path": "a"})]
)
def test_a_sandbox_that_a_call_finds_gone_is_no_longer_listed(workspace_service, path, body):
    async def use(sandbox, web):
        await sandbox.session.close()
        with contextlib.suppress(AssertionError):  # how this transport reports a stream that is broken off
            await web.post(path, json=body)
        assert (await web.get("/sandboxes")).json() == []

    run(workspace_service, use)


def test_commands_give_way_to_a_quota_of_concurrency(serve, monkeypatch):
    monkeypatch.setattr(commands, "_LONG_WAIT_SECONDS", 1)
    service = serve("--workspace", config={"tenants": {"local": {"quota": {"concurrency": 1}}}})

    async def use(sandbox, web):
        async def can_write():
            return (await web.post("/files?path=a", content=b"")).status_code == 200

        attached = asyncio.ensure_future(start(web, "sleep", "280"))
        await until_watched(sandbox)
        while await can_write():  # between two waits
            await until_watched(sandbox)
        assert not sandbox.commands.long_waits.has_room
        while not await can_write():
            continue
        assert not attached.done()
        attached.cancel()

    run(service, use, retry_timeout=0.3)


@pytest.mark.parametrize(("status", "answer"), [("cancelled", 503), ("lost", 503), ("rejected", 400)])
def test_a_job_that_the_service_drops_is_not_blamed_on_the_caller(status, answer):
    assert errors.for_http(OperationFailed("", status)).status_code == answer
