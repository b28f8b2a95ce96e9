"""The routes of E2B's filesystem service: all but a file's content. The caller shows the sandbox's token."""

from __future__ import annotations

import contextlib
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from . import connect, entries, paths
from .bodies import Fields, bad_request
from .entries import Describer
from .errors import outlasting_refusal
from .registry import Registry
from .sandboxes import HostedSandbox
from .streams import Emit, Message
from .transfers import hold
from .watchers import Watcher

_MAX_LISTED_ENTRIES = 100_000


async def _call(request: Request) -> tuple[HostedSandbox, Fields]:
    return Registry.of(request).by_token(request), await connect.message(request)


def _path(fields: Fields) -> str:
    return paths.reachable(fields.get("path", str) or "")


async def _describe(sandbox: HostedSandbox, path: str) -> Message:
    entry = await entries.find(sandbox.session, path)
    if entry is None:
        sandbox.file_metadata.replace(path, {})
        raise FileNotFoundError(f"{path} does not exist")
    return await Describer(sandbox.session, sandbox.file_metadata, {}).describe(path, entry)


async def stat_path(request: Request) -> Response:
    sandbox, fields = await _call(request)
    return JSONResponse({"entry": await _describe(sandbox, _path(fields))})


async def list_folder(request: Request) -> Response:
    sandbox, fields = await _call(request)
    found = await entries.within(
        sandbox.session, _path(fields), fields.count("depth") or 1, _MAX_LISTED_ENTRIES
    )
    describer = Describer(sandbox.session, sandbox.file_metadata, found)
    response = JSONResponse({"entries": [await describer.describe(*each) for each in found.items()]})
    hold(request, len(response.body))
    return response


async def make_folder(request: Request) -> Response:
    sandbox, fields = await _call(request)
    path = _path(fields)
    with contextlib.suppress(FileNotFoundError):
        if (await _describe(sandbox, path))["type"] == "FILE_TYPE_DIRECTORY":
            raise HTTPException(HTTPStatus.CONFLICT, f"{path} exists already")
        raise bad_request(f"{path} exists already, and is not a directory")
    async with sandbox.changing_files(path) as change:
        await sandbox.session.files.mkdir(path, concurrent=True)
        change.made_folder(path)
    return JSONResponse({"entry": await _describe(sandbox, path)})


async def move(request: Request) -> Response:
    sandbox, fields = await _call(request)
    sandbox.require_workspace("Renaming")
    source, destination = (paths.reachable(fields.require(name, str)) for name in ("source", "destination"))
    async with sandbox.changing_files(source, destination) as change:
        await sandbox.session.files.rename(source, destination, concurrent=True)
        sandbox.file_metadata.move(source, destination)
        change.moved(source, destination)
    return JSONResponse({"entry": await _describe(sandbox, destination)})


async def remove(request: Request) -> Response:
    sandbox, fields = await _call(request)
    path = _path(fields)
    async with sandbox.changing_files(path) as change:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # as with E2B, that succeeds
            await sandbox.session.files.remove(path, concurrent=True)
        sandbox.file_metadata.remove(path)
        change.removed(path)
    return JSONResponse({})


def _watcher(fields: Fields) -> Watcher:
    is_recursive, includes_entries = (bool(fields.get(name, bool)) for name in ("recursive", "includeEntry"))
    return Watcher(_path(fields), is_recursive=is_recursive, includes_entries=includes_entries)


async def _new_events(sandbox: HostedSandbox, watcher: Watcher) -> list[Message]:
    events, found = await sandbox.watchers.take_events(watcher)
    describer = Describer(sandbox.session, sandbox.file_metadata, found)
    described = []
    for kind, path in events:
        event: Message = {"name": path[len(watcher.folder) + 1 :], "type": f"EVENT_TYPE_{kind}"}
        if watcher.includes_entries and path in found and kind not in ("REMOVE", "RENAME"):
            event["entry"] = await describer.describe(path, found[path])
        described.append(event)
    return described


async def watch(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    watcher, watchers = _watcher(await connect.only_message(request)), sandbox.watchers

    async def produce(emit: Emit) -> None:
        await watchers.add(watcher)
        try:
            await emit({"start": {}})
            while True:
                await watchers.pause(watcher)
                async with outlasting_refusal():
                    events = await _new_events(sandbox, watcher)
                    if events:
                        watchers.stir()
                    for event in events:
                        await emit({"filesystem": event})
        finally:
            watchers.remove(watcher)

    return connect.Stream(request, produce, {"keepalive": {}})


async def create_watcher(request: Request) -> Response:
    sandbox, fields = await _call(request)
    watcher = _watcher(fields)
    await sandbox.watchers.add(watcher)
    return JSONResponse({"watcherId": watcher.id})


async def get_watcher_events(request: Request) -> Response:
    sandbox, fields = await _call(request)
    watcher = sandbox.watchers.find(fields.require("watcherId", str))
    return JSONResponse({"events": await _new_events(sandbox, watcher)})


async def remove_watcher(request: Request) -> Response:
    sandbox, fields = await _call(request)
    sandbox.watchers.remove(sandbox.watchers.find(fields.require("watcherId", str)))
    return JSONResponse({})


ROUTES = [
    Route(f"/filesystem.Filesystem/{method}", handler, methods=["POST"])
    for method, handler in [
        ("Stat", stat_path),
        ("ListDir", list_folder),
        ("MakeDir", make_folder),
        ("Move", move),
        ("Remove", remove),
        ("WatchDir", watch),
        ("CreateWatcher", create_watcher),
        ("GetWatcherEvents", get_watcher_events),
        ("RemoveWatcher", remove_watcher),
    ]
]
