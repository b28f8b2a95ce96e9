"""An executor for smolagents' `CodeAgent`. Needs the extra `smolagents`.

The agent's tools stay in this process, and the sandbox calls them as host tools. The few lines that set this
up pass the gate like the model's own code, so there is no exemption for a model to borrow.
"""

from __future__ import annotations

import importlib.resources
import json
import keyword
import textwrap
from typing import TYPE_CHECKING, Any, Callable

from smolagents.local_python_executor import CodeOutput, InterpreterError, PythonExecutor

from . import _values
from ._conversation import Conversation
from ._errors import OperationFailed, StopExecution
from ._execution import Execution, shorten
from ._requests import SessionOptions
from ._sync import Sandbox

if TYPE_CHECKING:
    from smolagents.memory import ActionStep
    from typing_extensions import Unpack

_VARIABLES_FILE = "/workspace/.lockgate-variables.json"
# In the sandbox a tool's own name belongs to its proxy, which encodes values for the host tool of this name.
_HOST_PREFIX = "_host_"
_FINAL_ANSWER = "final_answer"
_LOG_CHARACTERS = 50_000


def _is_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


class LockgateExecutor(PythonExecutor):  # type: ignore[misc]  # smolagents ships no type information
    """Pass it as `CodeAgent(executor=...)`. `timeout` bounds each step, with the time that its tools take."""

    def __init__(
        self, endpoint: str | None = None, *, timeout: float | None = None, **options: Unpack[SessionOptions]
    ) -> None:
        self._conversation = Conversation(endpoint, options, self._prepare)
        self._timeout = timeout
        self._tools: dict[str, Callable[..., Any]] = {}
        self._variables: dict[str, Any] = {}
        self._answers: list[Any] = []
        self.images: list[Any] = []
        """The figures of the last step, as PIL images."""
        self.state: dict[str, Any] = {"_print_outputs": ""}
        """Where CodeAgent looks for what a failed step printed."""

    @property
    def sandbox(self) -> Sandbox:
        """The session, to move files in and out."""
        return self._conversation.sandbox()

    def send_variables(self, variables: dict[str, Any]) -> None:
        encoded = {}
        for name, value in variables.items():
            if not _is_name(name):
                raise ValueError(f"{name!r} is not a valid name for a variable")
            try:
                encoded[name] = _values.encode(value)
            except TypeError as error:
                raise TypeError(f"variable {name!r}: {error}") from None
        self._variables.update(encoded)
        if self._is_live():
            self._define_variables(self.sandbox, encoded)

    def send_tools(self, tools: dict[str, Any]) -> None:
        for name in tools:
            if not _is_name(name):
                raise ValueError(f"{name!r} is not a valid name for a tool")
        self._tools = dict(tools)
        if self._is_live():
            self._define_tools(self.sandbox)
        else:
            # Open it now, so that a service that is down stops the run instead of failing every step.
            self._conversation.close()
            self._conversation.sandbox()

    def _is_live(self) -> bool:
        return self._conversation.is_open and self.sandbox.is_running()

    def __call__(self, code_action: str) -> CodeOutput:
        self._answers, self.images = [], []
        self.state["_print_outputs"] = ""
        execution = self._conversation.run(code_action, timeout=self._timeout, tools=self._host_tools())
        logs = self.state["_print_outputs"] = shorten(execution.printed, _LOG_CHARACTERS)
        self.images = [_values.open_image(data) for _, data in execution.images]
        if self._answers:
            return CodeOutput(output=self._answers[0], logs=logs, is_final_answer=True)
        if not execution.ok:
            raise InterpreterError(shorten(execution.explain(), _LOG_CHARACTERS))
        return CodeOutput(output=_output_of(execution), logs=logs, is_final_answer=False)

    def show_images(self, step: ActionStep) -> None:
        """A step callback that puts the step's figures before a model that can see."""
        if self.images:
            step.observations_images = [*(step.observations_images or []), *self.images]
        self.images = []

    def cleanup(self) -> None:
        self._conversation.close()

    def _host_tools(self) -> dict[str, Callable[..., Any]]:
        return {_HOST_PREFIX + name: self._host_tool(name) for name in self._tools}

    def _host_tool(self, name: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            decoded = {key: _values.decode(value) for key, value in kwargs.items()}
            value = self._tools[name](*_values.decode(list(args)), **decoded)
            if name != _FINAL_ANSWER:
                return _values.encode(value)
            self._answers.append(value)
            raise StopExecution

        return call

    def _prepare(self, sandbox: Sandbox) -> None:
        _set_up(sandbox, _codec_block())
        self._define_variables(sandbox, self._variables)
        self._define_tools(sandbox)

    def _define_variables(self, sandbox: Sandbox, variables: dict[str, Any]) -> None:
        if variables:
            code = f"[{', '.join(variables)}] = _lockgate_take({_VARIABLES_FILE!r})"
            _set_up(sandbox, code, files={_VARIABLES_FILE: json.dumps(list(variables.values()))})

    def _define_tools(self, sandbox: Sandbox) -> None:
        lines = []
        for name in self._tools:
            # The lambda finds the host tool when it is called: each block is given its own.
            host_tool = f"lambda *args, **kwargs: {_HOST_PREFIX}{name}(*args, **kwargs)"
            lines.append(f"{name} = _lockgate_proxy({host_tool}, {name == _FINAL_ANSWER})")
        if lines:
            _set_up(sandbox, "\n".join(lines))


def _codec_block() -> str:
    """`_values` as the body of a function, whose names the model's own cannot clash with.

    An uploaded module would do as well, but a profile can forbid importing one.
    """
    future = "from __future__ import annotations\n"
    source = importlib.resources.files("lockgate").joinpath("_values.py").read_text(encoding="utf-8")
    body = textwrap.indent(f"{source.replace(future, '')}return proxy, take\n", "    ")
    return f"{future}def _lockgate_codec():\n{body}_lockgate_proxy, _lockgate_take = _lockgate_codec()\n"


def _set_up(sandbox: Sandbox, code: str, files: dict[str, Any] | None = None) -> None:
    execution = sandbox.run_code(code, files=files, collect=False)
    if not execution.ok:
        raise OperationFailed(
            f"cannot set the sandbox up for smolagents: {execution.explain()}", execution.status
        )


def _output_of(execution: Execution) -> Any:
    for result in execution.results:
        if result.is_main_result and (data := result.png or result.jpeg):
            return _values.open_image(data)
    return execution.text
