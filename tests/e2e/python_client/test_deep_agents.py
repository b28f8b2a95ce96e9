"""The back end under a real deep agent with a scripted model, and LangChain's own checks."""

import pytest
from client_support import assert_names_rule, require, run_example
from lockgate import InvalidRequest, ServiceUnavailable

deepagents = require("deepagents")
messages = require("langchain_core.messages")
fakes = require("langchain_core.language_models.fake_chat_models")
standard = require("langchain_tests.integration_tests.sandboxes")
LockgateSandbox = require("lockgate.deep_agents").LockgateSandbox


class ScriptedModel(fakes.FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def model_that_calls(*turns):
    """Each turn is a list of calls that run side by side."""
    replies = [
        messages.AIMessage(
            "", tool_calls=[{"name": n, "args": a, "id": f"{t}-{i}"} for i, (n, a) in enumerate(turn)]
        )
        for t, turn in enumerate(turns)
    ]
    return ScriptedModel(responses=[*replies, messages.AIMessage("Done.")])


def tool_texts(state):
    return [message.text for message in state["messages"] if message.type == "tool"]


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture
def backend(team_service):
    with LockgateSandbox(team_service.endpoint) as backend:
        yield backend


# These checks ask for the opposite of deepagents' own BackendProtocol, which the back end follows.
RELATIVE_PATHS = "wants relative paths from glob, which deepagents' deny rules would not match"
OUTDATED = {
    "test_glob": RELATIVE_PATHS,
    "test_glob_basic_pattern": RELATIVE_PATHS,
    "test_glob_hidden_files_explicitly": RELATIVE_PATHS,
    "test_glob_with_character_class": RELATIVE_PATHS,
    "test_glob_with_question_mark": RELATIVE_PATHS,
    "test_glob_with_directories": "wants folders from glob, which is to return only files",
    "test_write_existing_file_fails": "wants write to refuse a file that exists, which it is to overwrite",
}


@pytest.mark.filterwarnings("ignore:Class-scoped fixtures defined as instance methods")
class TestLangChainsOwnChecks(standard.SandboxIntegrationTests):
    @pytest.fixture(autouse=True)
    def expect_outdated_checks_to_fail(self, request):
        if reason := OUTDATED.get(request.node.name):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, workspace_service):
        with LockgateSandbox(workspace_service.endpoint) as backend:
            yield backend


def test_what_the_outdated_checks_cover_follows_the_protocol(backend):
    backend.execute("mkdir folder; touch .hidden a1 a2 a10")
    for pattern, names in {"*": "a1 a10 a2", ".*": ".hidden", "a[1]": "a1", "a?": "a1 a2"}.items():
        paths = sorted(match["path"] for match in backend.glob(pattern, "/home/user").matches)
        assert paths == [f"/home/user/{name}" for name in names.split()]
    assert backend.write("/home/user/a1", "new").error is None
    assert backend.execute("cat a1").output == "new"


def test_the_documented_example_with_rejected_calls_then_corrected_ones(team_service, monkeypatch, scratch):
    monkeypatch.setenv("LOCKGATE_ENDPOINT", team_service.endpoint)
    monkeypatch.chdir(scratch)
    model = model_that_calls(
        [("execute", {"command": "whoami"})],
        [("write_file", {"file_path": "/sum.sh", "content": "expr"})],
        [("write_file", {"file_path": "/home/user/sum.sh", "content": "tr ' ' - <numbers.txt"})],
        [("edit_file", {"file_path": "/home/user/sum.sh", "old_string": "-", "new_string": "+"})],
        [("execute", {"command": "echo $(($(sh sum.sh))) | tee sum.txt"})],
        [("glob", {"pattern": "*.sh"})],
    )
    names = run_example("deepagents", page="docs/shell-agents.md", model=model)
    rejected, misplaced, _, _, summed, found = tool_texts(names["state"])
    assert_names_rule(rejected)
    assert "Only /home/user and /tmp can be written" in misplaced
    assert summed.startswith("42\n") and found == "['/home/user/sum.sh']"
    assert names["total"].content == b"42\n"
    assert (scratch / "task.tar").stat().st_size
    team_service.wait_for_load(sessions=0)


async def test_an_asyncio_agents_calls_run_side_by_side(backend):
    def meet(mine, other):
        return "execute", {
            "command": f"touch {mine}; until [ -e {other} ]; do sleep 0.01; done",
            "timeout": 60,
        }

    agent = deepagents.create_deep_agent(model_that_calls([meet("a", "b"), meet("b", "a")]), backend=backend)
    texts = tool_texts(await agent.ainvoke({"messages": [("user", "Go.")]}))
    assert ["exit code 0" in text for text in texts] == [True, True]
    assert backend.execute("ls").output == "a\nb\n"  # blocking, within a running loop


def test_a_long_result_is_saved_where_the_model_can_read_it(backend):
    model = model_that_calls([("execute", {"command": "seq 100000"})])
    state = deepagents.create_deep_agent(model, backend=backend).invoke({"messages": [("user", "Go.")]})
    (text,) = tool_texts(state)
    path = "/tmp/deepagents/large_tool_results/0-0"
    assert len(text) < 5000 and path in text
    assert backend.execute(f"sed -n 50000p {path}").output == "50000\n"


def test_a_timeout_tells_the_model_and_keeps_the_output(team_service):
    with LockgateSandbox(team_service.endpoint, timeout=0.5) as backend:
        late = backend.execute("echo a; sleep 100")
        assert late.exit_code == 124 and late.output.startswith(
            "a\nThe command was killed after 0.5 seconds."
        )
        assert backend.execute("sleep 0.6", timeout=0).exit_code == 0


def test_the_model_is_told_of_an_ended_session_and_gets_a_new_one(backend):
    backend.write("/home/user/a", "a")
    backend.sandbox.close()
    assert "files and processes are gone" in backend.execute("ls").output
    assert (backend.execute("ls").output, backend.execute("ls").exit_code) == ("", 0)
    backend.close()
    with pytest.raises(RuntimeError, match="closed"):
        backend.execute("ls")


def test_another_process_can_join_by_id(backend, team_service):
    backend.write("/home/user/a", "shared")
    assert LockgateSandbox(team_service.endpoint, sandbox_id=backend.id).execute("cat a").output == "shared"


def test_what_the_model_cannot_mend_raises(team_service, scratch):
    with pytest.raises(InvalidRequest, match="'plain' is not a workspace"):
        LockgateSandbox(team_service.endpoint, profile="plain")
    with pytest.raises(ServiceUnavailable):
        LockgateSandbox(f"ipc://{scratch}/none.sock", connect_timeout=0.1)
