"""A sandbox's commands. Each is a process that lasts, with a task that fetches its output and its end.

Every request to the service is a recorded job, and a `wait` counts among the jobs that may run at once. So a
command has one long `wait` only while a caller reads its output, and only so many commands have one. The rest
are asked now and then.
"""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Callable

from .._async import AsyncProcess, AsyncSandbox
from .._errors import LockgateError, OperationFailed
from .._execution import OutputMessage
from . import output
from .bodies import bad_request
from .errors import outlasting_refusal, too_many
from .output import Reader

_MAX_READERS = 512
# Commands are listed as they were given, and the service knows up to 256 at once.
_MAX_LISTED_CHARACTERS = 64 << 10
_LONG_WAIT_SECONDS = 20
_GIVING_WAY_SECONDS = 600
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 1
_UNREAD_PAUSE_SECONDS = 60
# The service takes less than a request's JSON may hold, once control characters are escaped.
_INPUT_PIECE_CHARACTERS = 256 << 10


class LongWaits:
    """Those of all sandboxes. They may be half of the jobs that the service runs at once."""

    def __init__(self) -> None:
        self._limit = 0
        self._taken = 0
        self._none_until = 0.0

    def fit_to(self, status: dict[str, Any]) -> None:
        self._limit = status.get("max_running", status["slots"]) // 2

    def give_way(self) -> None:
        """The service does not tell its quotas, and waits that fill one would shut out even a kill."""
        self._none_until = time.monotonic() + _GIVING_WAY_SECONDS

    @property
    def has_room(self) -> bool:
        return self._taken < self._limit and time.monotonic() >= self._none_until

    @contextlib.contextmanager
    def taking_one(self) -> Iterator[None]:
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1


@dataclass
class Launch:
    """What a caller has asked to start."""

    program: str
    arguments: list[str]
    envs: dict[str, str]
    cwd: str | None
    tag: str | None
    has_input: bool
    timeout: float | None

    def describe(self) -> dict[str, Any]:
        return {"cmd": self.program, "args": self.arguments, "envs": self.envs, "cwd": self.cwd}

    def shorten(self) -> None:
        """Once it has started, to bound what is kept for listing it."""
        words = [self.program, *self.arguments, *self.envs, *self.envs.values()]
        if sum(len(word) + 1 for word in words) > _MAX_LISTED_CHARACTERS:
            self.program, self.envs = self.program[:_MAX_LISTED_CHARACTERS], {}
            self.arguments = [" ".join(self.arguments)[:_MAX_LISTED_CHARACTERS]]


class Command:
    def __init__(self, process: AsyncProcess, launch: Launch, commands: Commands) -> None:
        self.pid = process.pid or 0
        self.process = process
        self.launch = launch
        self.terminal: str | None = None
        """The device of its pseudo-terminal."""
        self.signal: str | None = None
        """The last one that it was sent."""
        self.failure: Exception | None = None
        """Why its end will never be known."""
        self.is_watched = False
        """True during a long wait, which would tell at once of its end."""
        self.readers: set[Reader] = set()
        self._commands = commands
        self._woken = asyncio.Event()
        self._input_turn = asyncio.Lock()
        self._decoder = codecs.getincrementaldecoder("utf-8")()

    def wake(self) -> None:
        self._woken.set()

    async def send_input(self, data: bytes) -> None:
        if not self.launch.has_input:
            raise bad_request("the command's input is closed: start it with stdin=True")
        async with self._input_turn:
            try:
                text = self._decoder.decode(data)
            except UnicodeDecodeError:
                raise bad_request("input that is not UTF-8 is not supported: write it to a file") from None
            for start in range(0, len(text), _INPUT_PIECE_CHARACTERS):
                await self.process.send_input(text[start : start + _INPUT_PIECE_CHARACTERS])
        self.wake()

    async def close_input(self) -> None:
        async with self._input_turn:
            await self.process.close_input()
        self.wake()

    async def send_signal(self, name: str) -> None:
        self.signal = name  # first, since its end may be known before the answer to this
        try:
            await self.process.signal(name)
        except BaseException:
            self.signal = None
            raise
        self.wake()

    def _pass_on(self, message: OutputMessage) -> None:
        for reader in self.readers:
            reader.add("stderr" if message.error else "stdout", str(message))
        output.keep_within_bounds(self._commands.readers)

    async def _fetch(self, seconds: float) -> bool:
        """Whether there was output."""
        waited = await self.process.wait(seconds, on_stdout=self._pass_on, on_stderr=self._pass_on)
        for stream in ("stdout", "stderr"):
            if size := waited.execution.truncated.get(stream):
                self._pass_on(OutputMessage(f"[{stream} was cut; it had {size} bytes]\n", error=True))
        return bool(waited.stdout or waited.stderr)

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._woken.wait(), seconds)

    async def _follow_once(self, pause: float) -> float:
        """Takes and returns the time between short waits, which grows while the command is quiet."""
        self._woken.clear()
        long_waits = self._commands.long_waits
        if all(reader.is_behind for reader in self.readers):  # the sandbox keeps the output meanwhile
            await self._pause(_UNREAD_PAUSE_SECONDS)
            if not self.readers:
                await self._fetch(0)
        elif long_waits.has_room:
            with long_waits.taking_one():
                self.is_watched = True
                try:
                    await self._fetch(min(_LONG_WAIT_SECONDS, self._commands.max_wait_seconds))
                finally:
                    self.is_watched = False
        elif not await self._fetch(0) and self.process.running:
            await self._pause(pause)
            if not self._woken.is_set():
                return min(pause * 2, _LONGEST_PAUSE_SECONDS)
        elif self.process.running:
            await asyncio.sleep(_FIRST_PAUSE_SECONDS)
        return _FIRST_PAUSE_SECONDS

    async def _kill_when_due(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        with contextlib.suppress(LockgateError, OSError):  # it has ended, or its sandbox has
            while self.signal != "SIGKILL":
                async with outlasting_refusal():
                    await self.send_signal("SIGKILL")

    async def follow(self) -> None:
        """Until its end. A timeout counts whether or not a caller is still attached."""
        timeout = self.launch.timeout
        timer = asyncio.ensure_future(self._kill_when_due(timeout)) if timeout else None
        pause, must_close_input = _FIRST_PAUSE_SECONDS, not self.launch.has_input
        try:
            while self.process.running:
                async with outlasting_refusal():
                    if must_close_input:
                        await self.process.close_input()
                        must_close_input = False
                    pause = await self._follow_once(pause)
        except (LockgateError, OSError) as error:
            self.failure = error
            if isinstance(error, OperationFailed):  # nobody could list or kill it after this
                with contextlib.suppress(LockgateError, OSError):
                    await self.process.signal("SIGKILL")
        finally:
            if timer:
                timer.cancel()
            for reader in self.readers:
                reader.end()


class Commands:
    """They last until the sandbox is paused or killed. `on_end` is called as each one ends."""

    def __init__(
        self,
        session: AsyncSandbox,
        long_waits: LongWaits,
        max_wait_seconds: float,
        on_end: Callable[[], None],
    ) -> None:
        self.long_waits = long_waits
        self.max_wait_seconds = max_wait_seconds
        self.readers: set[Reader] = set()
        self._session = session
        self._on_end = on_end
        self._followed: dict[Command, asyncio.Future[None]] = {}

    def _check_room(self) -> None:
        if len(self.readers) >= _MAX_READERS:
            raise too_many(f"{_MAX_READERS} callers are attached to this sandbox's commands")

    async def start(self, text: str, launch: Launch) -> tuple[Command, Reader]:
        """The caller must detach the reader. If it is cancelled, the command is still listed and timed."""

        def detach_if_started(_: object) -> None:
            if not starting.cancelled() and not starting.exception():
                self.detach(*starting.result())

        self._check_room()
        starting = asyncio.ensure_future(self._start(text, launch))
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            starting.add_done_callback(detach_if_started)
            raise

    async def _start(self, text: str, launch: Launch) -> tuple[Command, Reader]:
        cwd = launch.cwd or None
        try:
            process = await self._session.start(text, cwd=cwd, envs=launch.envs or None, concurrent=True)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise bad_request(f"the command cannot start: {error}") from None
        except BlockingIOError:
            await self.running()  # this makes room, if some have ended unseen
            raise
        launch.shorten()
        command = Command(process, launch, self)
        self._followed[command] = asyncio.ensure_future(command.follow())
        self._followed[command].add_done_callback(lambda _: self._forget(command))
        return command, self._add_reader(command)

    def _forget(self, command: Command) -> None:
        del self._followed[command]
        self._on_end()

    def _add_reader(self, command: Command) -> Reader:
        reader = Reader(command.wake)
        self.readers.add(reader)
        command.readers.add(reader)
        command.wake()
        if command not in self._followed or self._followed[command].done():
            reader.end()
        return reader

    def attach(self, command: Command) -> Reader:
        self._check_room()
        return self._add_reader(command)

    def detach(self, command: Command, reader: Reader) -> None:
        self.readers.discard(reader)
        command.readers.discard(reader)

    async def _still_running(self, commands: list[Command]) -> list[Command]:
        commands = [each for each in commands if each.process.running and each.signal != "SIGKILL"]
        if all(command.is_watched for command in commands):
            return commands
        ids = {process.id for process in await self._session.processes() if process.running}
        for command in commands:
            if command.process.id not in ids:
                command.wake()
        return [command for command in commands if command.process.id in ids]

    async def running(self) -> list[Command]:
        return await self._still_running(list(self._followed))

    async def find(self, pid: int | None, tag: str | None) -> Command:
        named = [each for each in self._followed if each.pid == pid or (tag and each.launch.tag == tag)]
        if found := await self._still_running(named):
            return found[0]
        raise ProcessLookupError(f"process with {f'tag {tag}' if tag else f'pid {pid}'} not found")

    async def signal_all(self, name: str) -> None:
        for command in list(self._followed):
            with contextlib.suppress(ProcessLookupError):
                await command.process.signal(name)

    def close(self) -> None:
        for following in self._followed.values():
            following.cancel()
