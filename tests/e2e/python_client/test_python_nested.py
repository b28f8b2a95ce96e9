"""Host tools that themselves run code."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from lockgate import AsyncClient, AsyncSandbox, Client, Sandbox

# Only a deadlock lasts this long.
TIMEOUT = 20


@pytest.fixture
def service(serve):
    return serve("--slots=1")


def test_a_tool_can_run_code_on_the_client_that_runs_its_block(service):
    client = Client(service.endpoint)

    def factorial(n):
        code = f"{n} * factorial({n - 1})" if n else "1"
        return int(client.run_code(code, tools={"factorial": factorial}, timeout=TIMEOUT).text)

    async_client = AsyncClient(service.endpoint)

    async def async_factorial(n):
        code = f"{n} * factorial({n - 1})" if n else "1"
        execution = await async_client.run_code(code, tools={"factorial": async_factorial}, timeout=TIMEOUT)
        return int(execution.text)

    assert factorial(4) == asyncio.run(async_factorial(4)) == 24


def test_plain_tools_that_wait_for_other_tools_do_not_run_out_of_threads(service):
    client = AsyncClient(service.endpoint)
    all_are_waiting = threading.Barrier(3, timeout=TIMEOUT)

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(3))

        def outer():
            all_are_waiting.wait()
            block = client.run_code("inner()", tools={"inner": lambda: 42}, timeout=TIMEOUT)
            return asyncio.run_coroutine_threadsafe(block, loop).result().text

        blocks = [client.run_code("outer()", tools={"outer": outer}, timeout=TIMEOUT) for _ in range(3)]
        return [execution.text for execution in await asyncio.gather(*blocks)]

    assert asyncio.run(main()) == ["'42'"] * 3


def test_a_tool_that_would_wait_for_its_own_session_is_told_so(service):
    with Sandbox(service.endpoint) as sandbox, Sandbox(service.endpoint) as other:
        twin = AsyncSandbox.of(sandbox)

        async def async_tool():
            await twin.run_code("1")

        for tool in lambda: sandbox.run_code("1"), lambda: sandbox.files.list():
            assert "own session" in sandbox.run_code("f()", tools={"f": tool}, timeout=TIMEOUT).error.value
        for tool in async_tool, lambda: sandbox.run_code("1"):
            execution = asyncio.run(twin.run_code("f()", tools={"f": tool}, timeout=TIMEOUT))
            assert "own session" in execution.error.value

        tools = {"f": lambda: sandbox.is_running() and other.run_code("6 * 7").text}
        assert sandbox.run_code("f()", tools=tools, timeout=TIMEOUT).text == "'42'"
        assert sandbox.run_code("1").ok


def test_a_tool_can_queue_a_block_for_its_own_session_if_it_does_not_wait(service):
    async def main():
        queued = []

        async def later():
            queued.append(asyncio.create_task(sandbox.run_code("x")))
            await asyncio.sleep(0)

        async with AsyncSandbox(service.endpoint) as sandbox:
            await sandbox.run_code("later()\nx = 42", tools={"later": later})
            return (await queued[0]).text

    assert asyncio.run(main()) == "42"
