"""The tool under a real LangChain agent, with a scripted model."""

import asyncio

import pytest
from client_support import CORRECTED, RED_PLOT, REJECTED, assert_red_plot, examples, require, run_example
from lockgate import ServiceUnavailable

agents = require("langchain.agents")
messages = require("langchain_core.messages")
fakes = require("langchain_core.language_models.fake_chat_models")
LockgateTool = require("lockgate.langchain").LockgateTool


class ScriptedModel(fakes.FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def call(code, number=0):
    return {"type": "tool_call", "name": "python", "args": {"code": code}, "id": f"call-{number}"}


def model_that_runs(*blocks):
    turns = [messages.AIMessage("", tool_calls=[call(code, number)]) for number, code in enumerate(blocks)]
    return ScriptedModel(responses=[*turns, messages.AIMessage("Done.")])


def tool_messages(state):
    return [message for message in state["messages"] if message.type == "tool"]


@pytest.fixture
def tool(service):
    with LockgateTool(service.endpoint, timeout=60, tools={"double": lambda n: n * 2}) as tool:
        yield tool


def test_the_documented_example_with_a_rejected_block_then_a_corrected_one(
    service, monkeypatch, assert_explains_rejection
):
    monkeypatch.setenv("LOCKGATE_ENDPOINT", service.endpoint)
    state = run_example("LangChain", model=model_that_runs(REJECTED, CORRECTED))["state"]
    rejected, corrected = tool_messages(state)
    assert (rejected.status, corrected.status, corrected.content) == ("error", "success", "42")
    assert_explains_rejection(rejected.content)
    assert examples("docs/integrations.md", language="text") == [f"{rejected.content}\n"]


def test_an_asyncio_agent_gets_text_and_the_plot_is_an_artifact(tool):
    agent = agents.create_agent(model_that_runs("x = double(21)", RED_PLOT + "\nx"), tools=[tool])
    quiet, plotted = tool_messages(asyncio.run(agent.ainvoke({"messages": [("user", "Plot.")]})))
    assert quiet.content == "The code ran and printed nothing."
    assert "[image" in plotted.content and plotted.content.endswith("42") and len(plotted.content) < 200
    (image,) = plotted.artifact["images"]
    assert image["mime_type"] == "image/png"
    assert_red_plot(image["base64"])


def test_the_model_is_offered_one_argument(tool):
    schema = require("langchain_core.utils.function_calling").convert_to_openai_tool(tool)["function"]
    assert (schema["name"], list(schema["parameters"]["properties"])) == ("python", ["code"])


def test_each_thread_has_its_own_session(tool):
    def run(code, thread):
        agent = agents.create_agent(model_that_runs(code), tools=[tool])
        state = agent.invoke({"messages": [("user", "Go.")]}, {"configurable": {"thread_id": thread}})
        return tool_messages(state)[0].content

    tool.sandbox("a").files.write("note", "for a")
    run("x = open('note').read()", "a")
    assert run("x", "a") == "'for a'"
    assert "NameError" in run("x", "b")
    tool.reset("a")
    assert "NameError" in run("x", "a")


def test_the_model_is_told_of_an_ended_session_before_it_gets_a_new_one(tool):
    tool.sandbox().close()
    told = tool.invoke(call("1"))
    assert told.status == "error" and "variables and files are gone" in told.content
    assert tool.invoke(call("1")).content == "1"


def test_a_service_that_is_down_is_the_applications_problem(scratch):
    with pytest.raises(ServiceUnavailable):
        LockgateTool(f"ipc://{scratch}/absent", connect_timeout=0.1).invoke(call("1"))


def test_outside_a_workspace_the_tools_are_python_and_files(tool):
    assert [each.name for each in tool.get_tools()] == ["python", "write_file", "read_file", "list_files"]
    assert "no shell" in tool.description


def test_the_documented_workspace_example(workspace_service, monkeypatch):
    monkeypatch.setenv("LOCKGATE_ENDPOINT", workspace_service.endpoint)
    steps = [
        ("write_file", {"path": "greet.sh", "content": "read -r name; echo hello $name"}),
        ("run_shell", {"command": "./greet.sh"}),
        ("start_process", {"command": "bash greet.sh"}),
        ("send_input", {"process": 1, "text": "you\n"}),
        ("wait_process", {"process": 1}),
        ("read_file", {"path": "absent"}),
        ("restart_python", {}),
    ]
    calls = [{"name": name, "args": arguments, "id": name} for name, arguments in steps]
    turns = [messages.AIMessage("", tool_calls=[each]) for each in calls]
    model = ScriptedModel(responses=[*turns, messages.AIMessage("Done.")])
    state = run_example("LangChain in a workspace", model=model)["state"]
    told = {message.name: message for message in tool_messages(state)}
    assert [name for name in told if told[name].status == "error"] == ["run_shell", "read_file"]
    assert "Permission denied" in told["run_shell"].content
    assert told["wait_process"].content == "hello you\nThe process exited with code 0."
    assert "was restarted" in told["restart_python"].content


def test_workspace_tools_share_each_threads_session_in_or_out_of_a_loop(workspace_service):
    async def main(tools):
        mine, other = ({"configurable": {"thread_id": name}} for name in "ab")
        await tools["run_shell"].ainvoke({"command": "echo 42 > n"}, mine)
        assert tools["python"].invoke({"code": "open('n').read()"}, mine) == "'42\\n'"
        assert tools["list_files"].invoke({}, mine) == "n (3 bytes)"
        assert tools["read_file"].invoke({"path": "~/n"}, mine) == "42\n"
        assert tools["list_files"].invoke({}, other) == "The folder is empty."

    with LockgateTool(workspace_service.endpoint) as python:
        tools = {each.name: each for each in python.get_tools()}
        assert "no shell" not in python.description
        assert list(tools["run_shell"].args) == ["command", "cwd", "stdin", "timeout"]
        asyncio.run(main(tools))


def test_the_adapters_timeout_holds_for_shell_and_a_lost_service_raises(serve):
    service = serve("--workspace")
    with LockgateTool(service.endpoint, timeout=0.1, connect_timeout=0.5) as python:
        (shell,) = [each for each in python.get_tools() if each.name == "run_shell"]
        assert "0.1 s" in shell.invoke({"command": "sleep 200"})
        service.stop()
        with pytest.raises(ServiceUnavailable):
            shell.invoke({"command": "true"})
