"""A caller that gives up leaves no session behind, wherever it was waiting. A fixture checks that."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from client_support import audited, command, package_env, require
from harness import DEADLINE_SECONDS, wait_until
from lockgate import AsyncSandbox, Client


@pytest.fixture
def service(serve):
    """Each test counts its sessions, and may stall it."""
    return serve()


@contextlib.contextmanager
def stalled(service):
    """No job is admitted meanwhile, and none ends."""
    pid = service.suspend_role("audit")
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def sessions(service):
    """It counts those that are still opening."""
    return Client(service.endpoint).status()["load"]["sessions"]


def await_sessions(service, count):
    # Far less than a session's idle timeout.
    wait_until(lambda: sessions(service) == count, 20, f"there were never {count} sessions")


@pytest.fixture(autouse=True)
def no_session_is_left(service):
    yield
    await_sessions(service, 0)


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def cancel_while_it_opens(service, coroutine, count=1):
    task = asyncio.ensure_future(coroutine)
    await asyncio.to_thread(await_sessions, service, count)
    await cancel(task)


def test_an_open_that_is_cancelled_before_it_is_admitted_leaves_no_session(service):
    with stalled(service):
        asyncio.run(cancel_while_it_opens(service, AsyncSandbox.create(service.endpoint)))


def test_an_open_that_is_cancelled_when_its_answer_has_come_leaves_no_session(service):
    async def main():
        task = asyncio.ensure_future(AsyncSandbox.create(service.endpoint, user="late"))
        await asyncio.sleep(0)
        # These block the loop, so the task cannot take its answer.
        wait_until(
            lambda: [job for job in audited(service) if (job["user"], job["status"]) == ("late", "ok")]
        )
        assert sessions(service) == 1
        await cancel(task)

    asyncio.run(main())


def test_a_timeout_at_any_moment_of_a_sessions_life_leaves_no_session(service):
    async def use():
        async with AsyncSandbox(service.endpoint) as sandbox:
            await sandbox.run_code("1")

    async def main():
        for step in range(80):
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(use(), 0.0002 * 1.1**step)

    asyncio.run(main())


INTERRUPTED = """
import asyncio, signal, sys
from lockgate import AsyncSandbox, Sandbox
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    {}
finally:
    print("interrupted", flush=True)
"""


@pytest.mark.parametrize("code", ["Sandbox()", "asyncio.run(AsyncSandbox.create())"])
def test_ctrl_c_during_an_open_leaves_no_session(service, code):
    arguments = [sys.executable, "-c", INTERRUPTED.format(code)]
    env = package_env(LOCKGATE_ENDPOINT=service.endpoint)
    with contextlib.ExitStack() as stack:
        with stalled(service):
            process = stack.enter_context(subprocess.Popen(arguments, env=env, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            await_sessions(service, 1)
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == b"interrupted\n"
        process.wait(DEADLINE_SECONDS)


CLOSE_AND_EXIT = """
import asyncio, sys
from lockgate import AsyncSandbox

async def main():
    sandbox = await AsyncSandbox.create()
    sys.setswitchinterval(60)  # the connection's thread gets a turn only if the program waits for it
    closing = sandbox.close()
    closing.send(None)
    closing.close()
    raise SystemExit

asyncio.run(main())
"""


def test_a_close_that_is_given_up_as_the_program_ends_still_closes(service):
    env = package_env(LOCKGATE_ENDPOINT=service.endpoint)
    subprocess.run([sys.executable, "-c", CLOSE_AND_EXIT], env=env, check=True, timeout=DEADLINE_SECONDS)


def test_autogen_leaves_no_session_when_its_start_is_cancelled(service):
    require("autogen_core")
    executor = require("lockgate.autogen").LockgateCodeExecutor(service.endpoint)

    async def main():
        with stalled(service):
            await cancel_while_it_opens(service, executor.__aenter__())

    asyncio.run(main())


def test_autogen_leaves_no_session_when_its_stop_is_cancelled(service):
    require("autogen_core")
    executor = require("lockgate.autogen").LockgateCodeExecutor(service.endpoint)

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        await executor.start()
        loop.run_in_executor(None, time.sleep, 0.2)  # work for a thread would have to wait
        stopping = asyncio.ensure_future(executor.stop())
        await asyncio.sleep(0)
        await cancel(stopping)

    asyncio.run(main())


def test_langchain_leaves_no_session_when_it_is_closed_while_one_waits_to_open(service):
    require("langchain_core")
    tool = require("lockgate.langchain").LockgateTool(service.endpoint)

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, time.sleep, 0.2)
        running = asyncio.ensure_future(tool._arun("1", {}))
        await asyncio.sleep(0)
        tool.close()
        await asyncio.gather(running, return_exceptions=True)

    asyncio.run(main())


def test_mcp_leaves_no_session_when_a_reset_is_cancelled(service):
    require("mcp")
    anyio = require("anyio")
    tools = require("lockgate.mcp")._Tools(service.endpoint, {})

    async def main():
        await tools.run_python("1")
        with anyio.CancelScope() as scope:  # as the SDK cancels a call
            scope.cancel()
            await tools.reset_session()

    asyncio.run(main())


@pytest.fixture
def e2b(service):
    """An HTTP client of `lockgate-e2b`."""
    require("starlette")
    httpx = require("httpx")
    arguments, key = command("e2b", "--connect", service.endpoint, "--port", 0), "e2b_" + "a" * 40
    with subprocess.Popen(arguments, env=package_env(E2B_API_KEY=key), stdout=subprocess.PIPE) as process:
        try:
            url = process.stdout.readline().split()[1].decode()
            client = httpx.AsyncClient(base_url=url, headers={"X-API-Key": key}, timeout=DEADLINE_SECONDS)
            client.process = process
            yield client
        finally:
            process.terminate()
            process.wait(DEADLINE_SECONDS)


def test_e2b_leaves_no_session_to_a_caller_that_has_hung_up(service, e2b):
    async def main():
        async with e2b:
            with stalled(service):
                await cancel_while_it_opens(service, e2b.post("/sandboxes", json={}))
                assert (await e2b.get("/sandboxes")).json() == []  # by now it has seen the hang-up

    asyncio.run(main())
    await_sessions(service, 0)


def test_e2b_leaves_no_session_when_it_stops_while_one_opens(service, e2b):
    async def main():
        async with e2b:
            with stalled(service):
                creating = asyncio.ensure_future(e2b.post("/sandboxes", json={}))
                await asyncio.to_thread(await_sessions, service, 1)
                e2b.process.terminate()
                await asyncio.gather(creating, return_exceptions=True)

    asyncio.run(main())


def test_e2b_leaves_no_session_when_a_kill_is_cancelled(service):
    require("starlette")
    registry = require("lockgate.e2b.registry").Registry(service.endpoint, {}, None)

    async def main():
        sandbox = await registry.create("ada", None)
        killing = asyncio.ensure_future(sandbox.kill())
        await asyncio.sleep(0)
        await cancel(killing)

    asyncio.run(main())
