"""The routes that move a file's content. The caller shows the sandbox's token, or a signed URL."""

from __future__ import annotations

import asyncio
import gzip
import posixpath
import re
import urllib.parse
from collections.abc import AsyncGenerator
from http import HTTPStatus

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from .._errors import OperationFailed
from . import bodies, metadata, paths
from .bodies import bad_request
from .registry import Registry
from .sandboxes import HostedSandbox
from .transfers import hold

_MULTIPART_OVERHEAD_BYTES = 1 << 20
_MAX_PARTS = 10_000
_GZIP_LEVEL = 1
_PIECE_BYTES = 1 << 20


def _wants_gzip(request: Request) -> bool:
    """HTTP libraries offer it unasked, among others. It is used where the caller names nothing else."""
    accepted = {}
    for item in request.headers.get("accept-encoding", "").lower().split(","):
        name, _, weight = item.partition(";")
        accepted[name.strip()] = not re.fullmatch(r"\s*q=0(\.0*)?\s*", weight)
    takes_plain, takes_gzip = (accepted.get(name, accepted.get("*")) for name in ("identity", "gzip"))
    if takes_plain is False and not takes_gzip:
        raise HTTPException(HTTPStatus.NOT_ACCEPTABLE, "the encodings on offer are identity and gzip")
    return takes_plain is False or accepted == {"gzip": True}


class _Download(Response):
    """Sent as fast as the caller reads, so that the connection's buffer holds no second copy."""

    media_type = "application/octet-stream"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": HTTPStatus.OK, "headers": self.raw_headers})
        for start in range(0, len(self.body), _PIECE_BYTES):
            piece = self.body[start : start + _PIECE_BYTES]
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body", "body": b""})


async def download(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    path, wants_gzip = paths.reachable(request.query_params.get("path", "")), _wants_gzip(request)
    try:
        data = await sandbox.session.files.read(path, "bytes", concurrent=True)
    except NotADirectoryError:
        raise FileNotFoundError(f"{path} does not exist") from None
    hold(request, len(data))
    # A browser must not show the file: all sandboxes share this server's origin.
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{urllib.parse.quote(posixpath.basename(path))}",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    if wants_gzip:
        data = await asyncio.to_thread(gzip.compress, data, _GZIP_LEVEL)
        headers["Content-Encoding"] = "gzip"
    return _Download(data, headers=headers)


async def _read_form(request: Request, body: AsyncGenerator[bytes, None]) -> list[tuple[str, bytes]]:
    try:
        form = await MultiPartParser(request.headers, body, max_files=_MAX_PARTS).parse()
    except (MultiPartException, ValueError) as error:
        raise bad_request(f"the upload is malformed: {error}") from None
    try:
        parts = [part for part in form.getlist("file") if isinstance(part, UploadFile)]
        return [(part.filename or "", await part.read()) for part in parts]
    finally:
        await form.close()


async def _read_upload(request: Request, limit: int) -> dict[str, bytes]:
    path = request.query_params.get("path", "")
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        parts = [(path, await bodies.read(request, limit))]
    else:
        parts = await _read_form(request, bodies.chunks(request, limit + _MULTIPART_OVERHEAD_BYTES))
        if path and len(parts) > 1:  # a signature covers only that path
            raise bad_request("an upload with a path takes one file")
    files = {paths.reachable(path or name): data for name, data in parts}
    if not files or paths.HOME in files:
        raise bad_request("an upload needs a file and its path")
    return files


async def _write(sandbox: HostedSandbox, files: dict[str, bytes], noted: dict[str, str]) -> None:
    if noted:
        sandbox.file_metadata.check_room(list(files))
    async with sandbox.changing_files(*files) as change:
        try:
            await sandbox.session.files.write_files(files, concurrent=True)
        except OperationFailed as error:
            if error.status != "limit":
                raise
            raise HTTPException(HTTPStatus.INSUFFICIENT_STORAGE, str(error)) from None
        for path, data in files.items():
            sandbox.file_metadata.replace(path, noted)
            change.wrote(path, len(data))


async def upload(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    noted = metadata.of_upload(request.headers)
    async with sandbox.uploads:
        files = await _read_upload(request, int(sandbox.limits["files_mib"] * 2**20))
        await _write(sandbox, files, noted)
    common = {"type": "file", "metadata": noted} if noted else {"type": "file"}
    return JSONResponse([{"name": posixpath.basename(path), "path": path, **common} for path in files])


ROUTES = [
    Route("/files", download, methods=["GET"]),
    Route("/files", upload, methods=["POST"]),
]
