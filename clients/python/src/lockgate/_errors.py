"""Exceptions. What a block itself does wrong is never one of these: see `Execution.error`."""

from __future__ import annotations


class LockgateError(Exception):
    """The base of every error that this package raises about the service."""


class ServiceUnavailable(LockgateError, ConnectionError):
    """The service is down, went away or stopped answering. A job that was under way may have run."""


class AuthenticationError(ServiceUnavailable):
    """The service refused this client's key or token, or its lack of one; or its certificate is not valid."""


class InvalidRequest(LockgateError, ValueError):
    """The request was malformed, or asked for more than the operator allows. Nothing ran."""


class SessionEnded(LockgateError):
    """The sandbox was closed, expired or died. Its variables and files are gone."""


class NotAdmitted(LockgateError):
    """A quota is used up, or the service is full. Nothing ran; try again in `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class OperationFailed(LockgateError):
    """An operation other than a block ended with `status`, such as `rejected` for a `.py` upload."""

    def __init__(self, message: str, status: str = "error") -> None:
        super().__init__(message)
        self.status = status


class StopExecution(Exception):
    """Raised by a host tool to end the calling block at once, as a success. The block cannot catch it."""
