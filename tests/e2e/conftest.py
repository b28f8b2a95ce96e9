import contextlib
import gc
import shutil

import pytest
from audit_log import audit_log, postgres_log, postgres_server, sqlite_log  # noqa: F401
from harness import Service, run_lockgate, scratch_folder
from http_service import HttpService
from workspace_session import WorkspaceSession


def pytest_collection_finish():
    """A garbage collection stops every thread, and would walk all that the agent frameworks import."""
    gc.freeze()


@pytest.fixture
def scratch():
    """A folder whose path is short enough for sockets."""
    folder = scratch_folder()
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def lockgate(scratch):
    """Runs the binary. Without --state, its state folder is `scratch / "lockgate"`."""

    def run(*args, env=None, **options):
        return run_lockgate(*args, env={"XDG_STATE_HOME": str(scratch), **(env or {})}, **options)

    return run


@pytest.fixture
def serve():
    """Starts services that are stopped after the test. Takes the arguments of Service."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Service(*flags, **options))


@pytest.fixture(scope="session")
def service():
    """A service with default settings, shared by all tests."""
    with Service() as started:
        yield started


@pytest.fixture(scope="session")
def ungated():
    """The same with --no-gate."""
    with Service("--no-gate") as started:
        yield started


@pytest.fixture(scope="session")
def workspace_service():
    """The same with --workspace."""
    with Service("--workspace") as started:
        yield started


@pytest.fixture
def workspace(workspace_service):
    """An open session of that service."""
    with WorkspaceSession(workspace_service) as session:
        yield session


@pytest.fixture
def serve_http():
    """As `serve`, with the arguments of HttpService."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(HttpService(*flags, **options))


@pytest.fixture(scope="session")
def http_service():
    """A shared service on HTTP, with the profiles `default` and `coding`, which is a workspace."""
    with HttpService(config={"profiles": {"default": {}, "coding": {"workspace": True}}}) as started:
        yield started
