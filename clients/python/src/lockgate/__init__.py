"""Run model-written Python through a lockgate service.

from lockgate import Sandbox

with Sandbox() as sandbox:
    print(sandbox.run_code("6 * 7").text)
"""

from ._async import AsyncClient, AsyncFiles, AsyncSandbox
from ._errors import (
    AuthenticationError,
    InvalidRequest,
    LockgateError,
    NotAdmitted,
    OperationFailed,
    ServiceUnavailable,
    SessionEnded,
    StopExecution,
)
from ._execution import Entry, Execution, ExecutionError, Finding, Logs, OutputMessage, Result, TraceStep
from ._sync import Client, Files, Sandbox

__all__ = [
    "AsyncClient",
    "AsyncFiles",
    "AsyncSandbox",
    "AuthenticationError",
    "Client",
    "Entry",
    "Execution",
    "ExecutionError",
    "Files",
    "Finding",
    "InvalidRequest",
    "LockgateError",
    "Logs",
    "NotAdmitted",
    "OperationFailed",
    "OutputMessage",
    "Result",
    "Sandbox",
    "ServiceUnavailable",
    "SessionEnded",
    "StopExecution",
    "TraceStep",
]
