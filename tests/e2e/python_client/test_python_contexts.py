"""`context`, `concurrent` and `network`, and the order in which a session's requests take effect."""

import asyncio
import io

import pytest
from lockgate import AsyncSandbox, Client, InvalidRequest, Sandbox

# Only a deadlock lasts this long.
TIMEOUT = 20
AWAIT_FILE = "import os, time\nwhile not os.path.exists({!r}): time.sleep(0.005)"


def test_a_context_has_its_own_variables_until_it_is_dropped(reached):
    with Sandbox(reached.endpoint) as sandbox:
        for context in (None, "a", "b"):
            sandbox.run_code(f"x = {context!r}", context=context)
        sandbox.restart(context="a")
        assert sandbox.run_code("x", context="a").error.name == "NameError"
        assert sandbox.run_code("x", context="b").text == "'b'"
        asyncio.run(AsyncSandbox.of(sandbox).restart(context="b"))
        assert sandbox.run_code("x", context="b").error.name == "NameError"
        assert sandbox.run_code("x").ok


def test_network_reaches_the_service(reached):
    client = Client(reached.endpoint)
    assert client.run_code("1", network=False).ok
    assert client.map(["1"], network=True)[0].status == "invalid"
    with pytest.raises(InvalidRequest, match="network"):
        Sandbox(reached.endpoint, network=True)


def test_requests_that_are_sent_together_take_effect_in_that_order(reached):
    async def main():
        async with AsyncSandbox(reached.endpoint, profile="coding") as sandbox:
            steps = [sandbox.files.write("large", bytes(4 << 20)), sandbox.files.rename("large", "moved")]
            steps += [sandbox.run_code("seen = [len(open('moved').read())]")]
            steps += [sandbox.run_code(f"seen.append({n})") for n in range(20)]
            await asyncio.gather(*steps)
            process = await sandbox.start("cat")
            await asyncio.gather(*(process.send_input(f"{n},") for n in range(20)), process.close_input())
            return (await sandbox.run_code("seen")).text, (await process.wait()).stdout

    assert asyncio.run(main()) == (repr([4 << 20, *range(20)]), "".join(f"{n}," for n in range(20)))


def test_concurrent_calls_and_other_contexts_pass_a_running_block_and_a_waiting_one_can_be_cancelled(
    reached,
):
    async def main():
        async with AsyncSandbox(reached.endpoint, profile="coding") as sandbox:
            running = asyncio.create_task(sandbox.run_code(AWAIT_FILE.format("go"), timeout=TIMEOUT))
            waiting = asyncio.create_task(sandbox.run_code("open('ran', 'w')", id=sandbox.sandbox_id))
            await asyncio.sleep(0)
            assert (await sandbox.run_code("1", context="other")).ok
            cancelled = await asyncio.to_thread(Client(reached.endpoint).cancel, sandbox.sandbox_id)
            assert cancelled.status == (await waiting).status == "cancelled"
            await sandbox.files.write("note", "hi", concurrent=True)
            assert await sandbox.files.read("note", concurrent=True) == "hi" and not running.done()
            await sandbox.start("touch go", concurrent=True)
            assert (await running).ok and not await sandbox.files.exists("ran")

    asyncio.run(main())


def test_a_tool_can_use_its_own_workspace_beside_its_block(reached):
    def use():
        files, archive, beside = sandbox.files, io.BytesIO(), {"concurrent": True}
        files.mkdir("a", **beside)
        files.write_files({"a/b": "text"}, **beside)
        files.chmod("a/b", 0o600, **beside)
        files.symlink("a/c", "b", **beside)
        files.export_tar(archive, "a", **beside)
        files.remove("a", **beside)
        files.import_tar(io.BytesIO(archive.getvalue()), **beside)
        files.rename("c", "d", **beside)
        assert files.exists("d", **beside) and files.stat("b", **beside).mode == 0o600
        return [entry.name for entry in files.list(**beside)], sandbox.run_code("1", context="other").text

    with Sandbox(reached.endpoint, profile="coding") as sandbox:
        execution = sandbox.run_code("use()", tools={"use": use}, timeout=TIMEOUT)
        assert execution.text == "[['b', 'd'], '1']", execution.feedback()
        refused = sandbox.run_code("use()", tools={"use": sandbox.files.list}, context="a", timeout=TIMEOUT)
        assert "own session" in refused.error.value


def test_outside_a_workspace_a_tool_is_told_what_would_wait(reached):
    with Sandbox(reached.endpoint) as sandbox:
        tools = {"f": lambda: sandbox.files.write("a.txt", "hi", concurrent=True)}
        assert sandbox.run_code("f(); open('a.txt').read()", tools=tools, timeout=TIMEOUT).text == "'hi'"
        for tool in (
            lambda: sandbox.files.write("a.py", "", concurrent=True),
            lambda: sandbox.run_code("1", context="a"),
        ):
            assert "own session" in sandbox.run_code("f()", tools={"f": tool}, timeout=TIMEOUT).error.value
