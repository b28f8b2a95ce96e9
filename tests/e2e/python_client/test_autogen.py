"""The executor under a real `CodeExecutorAgent`, with a scripted model."""

import asyncio
import json

import pytest
from client_support import (
    CORRECTED,
    ENDLESS,
    ENDLESS_TIMEOUT,
    RED_PLOT,
    REJECTED,
    assert_red_plot,
    require,
    run_example,
)
from harness import DEADLINE_SECONDS

require("autogen_agentchat")
core = require("autogen_core")
models = require("autogen_core.models")
executors = require("autogen_core.code_executor")
LockgateCodeExecutor = require("lockgate.autogen").LockgateCodeExecutor

USAGE = models.RequestUsage(prompt_tokens=0, completion_tokens=0)


class ScriptedModel:
    """As much of a ChatCompletionClient as the agent uses."""

    def __init__(self, *replies):
        self.model_info = {"structured_output": True, "vision": False}
        self.replies = list(replies)
        self.read = []

    async def create(self, messages, **options):
        self.read.append([message.content for message in messages])
        return models.CreateResult(
            finish_reason="stop", content=self.replies.pop(0), usage=USAGE, cached=False
        )


def execute(executor, *blocks, language="python", token=None):
    blocks = [executors.CodeBlock(code, language) for code in blocks]
    return executor.execute_code_blocks(blocks, token or core.CancellationToken())


@pytest.fixture
def executor(service):
    executor = LockgateCodeExecutor(service.endpoint, timeout=ENDLESS_TIMEOUT)
    yield executor
    asyncio.run(executor.stop())


@pytest.mark.filterwarnings("ignore:No approval function")
def test_the_documented_example_with_a_rejected_block_then_a_corrected_one(
    service, monkeypatch, assert_explains_rejection
):
    monkeypatch.setenv("LOCKGATE_ENDPOINT", service.endpoint)
    retry = json.dumps({"retry": True, "reason": "Use no shell."})
    model = ScriptedModel(f"```python\n{REJECTED}\n```", retry, f"```python\n{CORRECTED}\n```", "It is 42.")
    result = run_example("AutoGen", model=model)["result"]
    assert_explains_rejection(next(text for text in model.read[2] if "start-process" in text))
    assert model.read[3][-1] == "42"
    assert json.loads(result.model_dump_json())["messages"][-1]["content"] == "It is 42."


def test_blocks_share_a_session_until_a_restart_and_stop_at_a_failure(executor):
    result = asyncio.run(execute(executor, "x = 1", "print(x)\nraise SystemExit(3)", "x = 2"))
    assert result.exit_code == 3
    assert asyncio.run(execute(executor, "x")).output == "1"
    asyncio.run(executor.restart())
    assert "NameError" in asyncio.run(execute(executor, "x")).output


def test_another_language_gets_advice(executor):
    result = asyncio.run(execute(executor, "ls", language="sh"))
    assert result.exit_code == 126 and "Only Python" in result.output


def test_a_plot_comes_back(executor):
    (data,) = asyncio.run(execute(executor, RED_PLOT)).images
    assert_red_plot(core.Image.from_base64(data).image)


def test_a_token_cancels_the_block(executor):
    async def main():
        await execute(executor, "x = 42")
        token = core.CancellationToken()
        asyncio.get_running_loop().call_later(0.2, token.cancel)
        assert (await execute(executor, ENDLESS, token=token)).exit_code == 130
        assert (await execute(executor, "x = 0", token=token)).exit_code == 130
        return await asyncio.wait_for(execute(executor, "x"), DEADLINE_SECONDS)

    assert asyncio.run(main()).output == "42"


def test_a_saved_component_works_and_holds_no_secret(service):
    saved = LockgateCodeExecutor(service.endpoint, user="ada", envs={"TOKEN": "hunter2"}).dump_component()
    assert "hunter2" not in saved.model_dump_json()

    async def main():
        async with executors.CodeExecutor.load_component(json.loads(saved.model_dump_json())) as loaded:
            return await execute(loaded, CORRECTED)

    assert asyncio.run(main()).output == "42"


def test_a_saved_component_holds_no_token():
    for options in ({"endpoint": "https://:hunter2@localhost"}, {"token": "hunter2"}):
        assert "hunter2" not in LockgateCodeExecutor(**options).dump_component().model_dump_json()


@pytest.mark.filterwarnings("ignore:No approval function")
def test_in_a_workspace_an_agent_runs_shell_beside_python(workspace_service, monkeypatch):
    monkeypatch.setenv("LOCKGATE_ENDPOINT", workspace_service.endpoint)
    blocks = "```sh\necho 6 > n\n```\n```python\nprint(int(open('n').read()) * 7)\n```"
    model = ScriptedModel(blocks, "It is 42.")
    run_example("AutoGen", model=model)
    assert model.read[1][-1].endswith("\n42")


def test_each_shell_label_runs_and_a_restart_leaves_nothing(workspace_service):
    async def main():
        async with LockgateCodeExecutor(workspace_service.endpoint) as executor:
            for label in ("bash", "sh", " Shell"):
                result = await execute(executor, "echo x >> log; exit 5", language=label)
                assert result.exit_code == 5
            assert (await execute(executor, "wc -l < log", language="sh")).output == "3"
            assert "Python and shell" in (await execute(executor, "1", language="ruby")).output
            assert "was restarted" in (await execute(executor, "import os; os._exit(1)")).output
            await executor.restart()
            assert await (await executor.sandbox()).files.list() == []

    asyncio.run(main())
