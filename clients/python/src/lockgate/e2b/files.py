"""The routes under E2B_SANDBOX_URL that move files. The caller shows the sandbox's token.

Content goes by plain HTTP; the rest is Connect RPC in its JSON form.
"""

from __future__ import annotations

import datetime
import posixpath
import stat
from http import HTTPStatus
from typing import Any

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._async import AsyncSandbox
from .._exchange import WORKSPACE
from .._execution import Entry
from . import bodies, paths
from .bodies import Fields, bad_request, not_supported
from .sandboxes import HostedSandbox, Registry

_MULTIPART_OVERHEAD_BYTES = 1 << 20
_TYPES = {
    "file": ("FILE_TYPE_FILE", stat.S_IFREG),
    "dir": ("FILE_TYPE_DIRECTORY", stat.S_IFDIR),
    "link": ("FILE_TYPE_SYMLINK", stat.S_IFLNK),
    "other": ("FILE_TYPE_UNSPECIFIED", 0),
}


def _describe(entry: Entry) -> dict[str, Any]:
    type_name, type_bits = _TYPES[entry.type]
    mode = stat.S_IMODE(entry.mode)
    try:
        modified = datetime.datetime.fromtimestamp(entry.modified, datetime.timezone.utc).isoformat()
    except (OverflowError, ValueError, OSError):  # a block can set any time
        modified = None
    return {
        "name": entry.name,
        "type": type_name,
        "path": paths.to_home(entry.path),
        "size": str(entry.size),
        "mode": mode,
        "permissions": stat.filemode(type_bits | mode),
        "owner": "user",
        "group": "user",
        "modifiedTime": modified,
    }


def _sandbox_for_content(request: Request) -> HostedSandbox:
    if "signature" in request.query_params:
        raise not_supported("A signed URL")
    return Registry.of(request).by_token(request)


async def download(request: Request) -> Response:
    session = _sandbox_for_content(request).session
    data = await session.files.read(paths.to_workspace(request.query_params.get("path", "")), "bytes")
    return Response(
        data, media_type="application/octet-stream", headers={"X-Content-Type-Options": "nosniff"}
    )


async def _read_form(request: Request, limit: int) -> list[tuple[str, bytes]]:
    try:
        form = await MultiPartParser(request.headers, bodies.chunks(request, limit)).parse()
    except (MultiPartException, ValueError) as error:
        raise bad_request(f"the upload is malformed: {error}") from None
    try:
        parts = [part for part in form.getlist("file") if isinstance(part, UploadFile)]
        return [(part.filename or "", await part.read()) for part in parts]
    finally:
        await form.close()


async def upload(request: Request) -> Response:
    sandbox = _sandbox_for_content(request)
    limit = int(sandbox.limits["files_mib"] * 2**20)
    path = request.query_params.get("path", "")
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        parts = await _read_form(request, limit + _MULTIPART_OVERHEAD_BYTES)
        if path and len(parts) == 1:
            parts = [(path, parts[0][1])]
    else:
        parts = [(path, await bodies.read(request, limit))]
    files = {paths.to_workspace(name): data for name, data in parts}
    if not files or WORKSPACE in files:
        raise bad_request("an upload needs a file and its path")
    await sandbox.session.files.write_files(files)
    names = [paths.to_home(name) for name in files]
    return JSONResponse([{"name": posixpath.basename(name), "type": "file", "path": name} for name in names])


async def _target(request: Request) -> tuple[AsyncSandbox, str, Fields]:
    session = Registry.of(request).by_token(request).session
    fields = await Fields.of(request)
    return session, paths.to_workspace(fields.get("path", str) or ""), fields


async def _find(session: AsyncSandbox, path: str) -> Entry | None:
    if path == WORKSPACE:
        return Entry("user", path, "dir", 0, 0o755, 0)
    folder, name = posixpath.split(path)
    try:
        return next((entry for entry in await session.files.list(folder) if entry.name == name), None)
    except (FileNotFoundError, NotADirectoryError):
        return None


async def _entry_response(session: AsyncSandbox, path: str) -> Response:
    entry = await _find(session, path)
    if entry is None:
        raise FileNotFoundError(f"{paths.to_home(path)} does not exist")
    return JSONResponse({"entry": _describe(entry)})


async def list_folder(request: Request) -> Response:
    session, path, fields = await _target(request)
    entries = await session.files.list(path, fields.count("depth") or 1)
    return JSONResponse({"entries": [_describe(entry) for entry in sorted(entries, key=lambda e: e.path)]})


async def stat_path(request: Request) -> Response:
    session, path, _ = await _target(request)
    return await _entry_response(session, path)


async def make_dir(request: Request) -> Response:
    session, path, _ = await _target(request)
    existing = await _find(session, path)
    if existing and existing.type == "dir":
        raise HTTPException(HTTPStatus.CONFLICT, f"{paths.to_home(path)} exists already")
    await session.files.mkdir(path)
    return await _entry_response(session, path)


async def remove(request: Request) -> Response:
    session, path, _ = await _target(request)
    if await _find(session, path):  # as with E2B, removing what is not there succeeds
        await session.files.remove(path)
    return JSONResponse({})


ROUTES = [
    Route("/files", download, methods=["GET"]),
    Route("/files", upload, methods=["POST"]),
    Route("/filesystem.Filesystem/ListDir", list_folder, methods=["POST"]),
    Route("/filesystem.Filesystem/Stat", stat_path, methods=["POST"]),
    Route("/filesystem.Filesystem/MakeDir", make_dir, methods=["POST"]),
    Route("/filesystem.Filesystem/Remove", remove, methods=["POST"]),
]
