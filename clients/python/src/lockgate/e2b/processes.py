"""The routes of E2B's process service. The caller shows the sandbox's token."""

from __future__ import annotations

import base64
import shlex
import signal
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._errors import OperationFailed, SessionEnded
from . import connect, terminals
from .bodies import Fields, bad_request
from .commands import Command, Commands, Launch
from .output import Reader
from .registry import Registry
from .sandboxes import HostedSandbox
from .streams import Emit, Message

_BASH = ("bash", "/bin/bash", "/usr/bin/bash")
_TEXT_FOLLOWS = (["-l", "-c"], ["--login", "-c"], ["-lc"], ["-c"])
_KEEPALIVE: Message = {"event": {"keepalive": {}}}
_MAX_TAG_CHARACTERS = 256
_SIGNALS = {"SIGNAL_SIGKILL": signal.SIGKILL, "SIGNAL_SIGTERM": signal.SIGTERM}
_SIGNAL_WORDS = {"SIGKILL": "killed", "SIGTERM": "terminated"}
_EXIT_BY_SIGNAL = 128
_EXIT_SYNTAX_ERROR = 2
# Above the kernel's largest, for a command that never was a process.
_NO_PID = (1 << 22) + 1


def _shell_text(launch: Launch) -> str:
    """The SDK's own `bash -l -c` is taken off, so that findings and the audit log show the caller's text."""
    if launch.program in _BASH and launch.arguments[:-1] in _TEXT_FOLLOWS:
        return launch.arguments[-1]
    return shlex.join([launch.program, *launch.arguments])


def _launch(fields: Fields, timeout: float | None) -> Launch:
    process, tag = fields.nested("process"), fields.get("tag", str)
    if len(tag or "") > _MAX_TAG_CHARACTERS:
        raise bad_request(f"a tag has at most {_MAX_TAG_CHARACTERS} characters")
    has_input = fields.get("stdin", bool) is not False or fields.get("pty", dict) is not None
    program, cwd = process.require("cmd", str), process.get("cwd", str)
    return Launch(program, process.words("args"), process.texts("envs"), cwd, tag, has_input, timeout)


def _event(kind: str, **fields: Any) -> Message:
    return {"event": {kind: fields}}


def _data(stream: str, text: str) -> Message:
    return _event("data", **{stream: base64.b64encode(text.encode(errors="replace")).decode()})


def _end(exit_code: int | None, sent_signal: str | None = None) -> Message:
    if sent_signal and exit_code == _EXIT_BY_SIGNAL + signal.Signals[sent_signal]:
        status = f"signal: {_SIGNAL_WORDS[sent_signal]}"
        return _event("end", exitCode=-1, exited=False, status=status, error=status)
    status = f"exit status {exit_code}"
    return _event("end", exitCode=exit_code, exited=True, status=status, error=status if exit_code else None)


async def _relay(command: Command, reader: Reader, emit: Emit, first_output: str = "") -> None:
    await emit(_event("start", pid=command.pid))
    if first_output:
        await emit(_data("pty", first_output))
    while piece := await reader.read():
        await emit(_data("pty" if command.terminal else piece[0], piece[1]))
    if command.failure:
        raise command.failure
    if command.process.running:
        raise SessionEnded("the sandbox has stopped")
    await emit(_end(command.process.exit_code, command.signal))


async def _report_syntax_error(explanation: str, emit: Emit) -> None:
    """Callers expect of it what bash does: a command that fails."""
    for event in (
        _event("start", pid=_NO_PID),
        _data("stderr", f"{explanation}\n"),
        _end(_EXIT_SYNTAX_ERROR),
    ):
        await emit(event)


def _sandbox(request: Request) -> HostedSandbox:
    sandbox = Registry.of(request).by_token(request)
    sandbox.require_workspace("Running a command")
    return sandbox


async def _selected(commands: Commands, fields: Fields) -> Command:
    selector = fields.nested("process")
    pid, tag = selector.count("pid"), selector.get("tag", str)
    if pid is None and not tag:
        raise bad_request("process must have a pid or a tag")
    return await commands.find(pid, tag)


async def start(request: Request) -> Response:
    sandbox = _sandbox(request)
    fields = await connect.only_message(request)
    launch, commands = _launch(fields, connect.timeout_of(request)), sandbox.commands
    has_terminal = fields.get("pty", dict) is not None
    words = [launch.program, *launch.arguments]
    text = terminals.around(words, fields.nested("pty")) if has_terminal else _shell_text(launch)

    async def produce(emit: Emit) -> None:
        try:
            command, reader = await commands.start(text, launch)
        except OperationFailed as error:
            if error.status != "rejected" or not str(error).startswith("SyntaxError"):
                raise
            await _report_syntax_error(str(error), emit)
            return
        try:
            first_output = await terminals.read_name(command, reader) if has_terminal else ""
            await _relay(command, reader, emit, first_output)
        finally:
            commands.detach(command, reader)

    return connect.Stream(request, produce, _KEEPALIVE)


async def attach(request: Request) -> Response:
    sandbox = _sandbox(request)
    fields, commands = await connect.only_message(request), sandbox.commands

    async def produce(emit: Emit) -> None:
        command = await _selected(commands, fields)
        reader = commands.attach(command)
        try:
            await _relay(command, reader, emit)
        finally:
            commands.detach(command, reader)

    return connect.Stream(request, produce, _KEEPALIVE)


async def list_commands(request: Request) -> Response:
    running = await _sandbox(request).commands.running()
    described = [
        {"pid": each.pid, "tag": each.launch.tag, "config": each.launch.describe()} for each in running
    ]
    return JSONResponse({"processes": described})


async def _target(request: Request) -> tuple[Command, Fields]:
    commands = _sandbox(request).commands
    fields = await connect.message(request)
    return await _selected(commands, fields), fields


def _input(fields: Fields) -> bytes:
    return fields.nested("input").binary("stdin") or fields.nested("input").binary("pty")


async def send_input(request: Request) -> Response:
    command, fields = await _target(request)
    await command.send_input(_input(fields))
    return JSONResponse({})


async def stream_input(request: Request) -> Response:
    commands = _sandbox(request).commands
    command = None
    async for fields in connect.messages(request):
        if fields.get("start", dict) is not None:
            command = await _selected(commands, fields.nested("start"))
        elif fields.get("data", dict) is not None:
            if command is None:
                raise bad_request("the stream must name its process before any data")
            await command.send_input(_input(fields.nested("data")))
    return connect.end_of_input()


async def close_input(request: Request) -> Response:
    command, _ = await _target(request)
    if command.terminal:
        raise bad_request("a terminal's input cannot be closed: send Ctrl-D (byte 4) instead")
    await command.close_input()
    return JSONResponse({})


async def send_signal(request: Request) -> Response:
    command, fields = await _target(request)
    wanted = fields.members.get("signal")
    found = next((each for name, each in _SIGNALS.items() if wanted in (name, each)), None)
    if found is None:
        raise bad_request(f"signal must be {' or '.join(_SIGNALS)}")
    await command.send_signal(found.name)
    return JSONResponse({})


async def update(request: Request) -> Response:
    command, fields = await _target(request)
    if fields.get("pty", dict) is not None:
        await terminals.resize(_sandbox(request).session, command, fields.nested("pty"))
    return JSONResponse({})


ROUTES = [
    Route(f"/process.Process/{method}", handler, methods=["POST"])
    for method, handler in [
        ("Start", start),
        ("Connect", attach),
        ("List", list_commands),
        ("SendInput", send_input),
        ("StreamInput", stream_input),
        ("CloseStdin", close_input),
        ("SendSignal", send_signal),
        ("Update", update),
    ]
]
