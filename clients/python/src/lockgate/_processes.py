"""What the blocking and the asyncio handles of a started process share."""

from __future__ import annotations

import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ._execution import FEEDBACK_CHARACTERS, Execution, Program, shorten


@dataclass(frozen=True)
class ProcessOutput:
    """What a process has printed since the last wait, and whether it has ended."""

    stdout: str
    stderr: str
    running: bool
    exit_code: int | None
    """None while it runs."""
    execution: Execution = field(repr=False)
    """The wait itself, for `truncated`, `denials` and the rest."""

    @property
    def programs(self) -> list[Program]:
        return self.execution.programs

    def feedback(self, limit: int = FEEDBACK_CHARACTERS) -> str:
        """The output and the state as one text for a model."""
        printed = shorten(self.execution.printed.rstrip("\n"), limit) or "There is no new output."
        state = "is still running" if self.running else f"exited with code {self.exit_code}"
        return "\n".join([printed, f"The process {state}.", *self.execution.notices()])


class ProcessState:
    """As of the last reply that named the process."""

    def __init__(self, described: Mapping[str, Any]) -> None:
        self.id: int = described["id"]
        self.pid: int | None = described.get("pid")
        self.code: str = described.get("code", "")
        self.running: bool = described.get("state") != "exited"
        self.exit_code: int | None = described.get("exit_code")

    def _take(self, waited: Execution) -> ProcessOutput:
        now = ProcessState(waited.raw["process"])
        if not now.running:  # replies to several threads can be taken in any order
            self.running, self.exit_code = False, now.exit_code
        return ProcessOutput(waited.stdout, waited.stderr, now.running, now.exit_code, waited)

    def __repr__(self) -> str:
        state = "running" if self.running else f"exit_code={self.exit_code}"
        return f"{type(self).__name__}(id={self.id}, {state}, code={self.code!r})"


def signal_name(which: str | int) -> str:
    """The wire has names, since a worker's numbers may differ from this host's."""
    return which if isinstance(which, str) else signal.Signals(which).name
