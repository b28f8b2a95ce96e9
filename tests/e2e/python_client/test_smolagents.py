"""The executor under a real `CodeAgent`, with a scripted model."""

import datetime
import decimal
import fractions
import json
import os

import pytest
from client_support import RED_PLOT, REJECTED, assert_red_plot, require, run_example
from lockgate import ServiceUnavailable, _values

smolagents = require("smolagents")
LockgateExecutor = require("lockgate.smolagents").LockgateExecutor

VALUES = {
    "plain": [None, True, 1.5, "é\0", {"a": [1]}],
    "numbers": (2**80, float("inf"), 1 + 2j, decimal.Decimal("1.10"), fractions.Fraction(1, 3)),
    "collections": {(1, 2): {3}, 4: frozenset({b"\xff"}), "$type": "not a tag"},
    "times": [datetime.datetime(2025, 1, 2, 3, 4), datetime.date(2025, 1, 2), datetime.timedelta(1, 2, 3)],
}


class ScriptedModel(smolagents.Model):
    def __init__(self, *blocks):
        super().__init__(model_id="scripted")
        self.blocks = list(blocks)
        self.read = []

    def generate(self, messages, **options):
        self.read.append("".join(part.get("text", "") for part in messages[-1].content))
        return smolagents.ChatMessage(role="assistant", content=f"<code>\n{self.blocks.pop(0)}\n</code>")


@pytest.fixture
def agent_for(service):
    executors = []

    def make(*blocks, tools=(), endpoint=service.endpoint, **options):
        executors.append(executor := LockgateExecutor(endpoint, timeout=60))
        return smolagents.CodeAgent(
            list(tools),
            ScriptedModel(*blocks),
            executor=executor,
            step_callbacks=[executor.show_images],
            verbosity_level=smolagents.LogLevel.OFF,
            **options,
        )

    yield make
    for executor in executors:
        executor.cleanup()


def test_the_documented_example_with_a_rejected_block_then_a_corrected_one(
    service, monkeypatch, assert_explains_rejection
):
    monkeypatch.setenv("LOCKGATE_ENDPOINT", service.endpoint)
    model = ScriptedModel(
        REJECTED, "total = sum(price(item) for item in items)\nprint(total)", "final_answer(total)"
    )
    assert run_example("smolagents", model=model)["answer"] == 7.0
    assert_explains_rejection(model.read[1])
    assert "7.0" in model.read[2]


@pytest.mark.parametrize("handler", ["except Exception", "except BaseException", "except"])
def test_no_except_swallows_the_final_answer(agent_for, handler):
    agent = agent_for(
        f"for n in (42, 43):\n    try:\n        final_answer(answer=n)\n    {handler}: print('caught')"
    )
    assert agent.run("task") == 42
    # A handler for everything does run, as Python has it, but the first answer stands.
    assert ("caught" in agent.memory.steps[-1].observations) == (handler != "except Exception")


def test_an_agent_keeps_its_variables_for_the_next_task(agent_for):
    agent = agent_for("x = 20\nfinal_answer(x)", "final_answer(x + y)")
    assert agent.run("first") == 20
    assert agent.run("second", reset=False, additional_args={"y": 22}) == 42


def test_a_tool_runs_in_this_process_and_its_failure_reaches_the_model(agent_for):
    @smolagents.tool
    def host_pid(fail: bool) -> int:
        """Gives a process id.

        Args:
            fail: Whether to raise instead.
        """
        if fail:
            raise LookupError("no such luck")
        return os.getpid()

    agent = agent_for(
        "print('so far')\nhost_pid(True)", "final_answer(host_pid(fail=False))", tools=[host_pid]
    )
    assert agent.run("task") == os.getpid()
    assert "no such luck" in agent.model.read[1]
    assert "so far" in agent.memory.steps[1].observations


def test_a_managed_agent_is_called_like_a_tool(agent_for):
    helper = agent_for("final_answer('forty-two')", name="helper", description="Knows things.")
    assert "forty-two" in agent_for("final_answer(helper(task='Tell me'))", managed_agents=[helper]).run(
        "task"
    )


def test_variables_keep_their_types_both_ways(agent_for):
    names = ", ".join(VALUES)
    agent = agent_for(f"import json as os, re as io\nfinal_answer([{names}])")
    assert repr(agent.run("task", additional_args=VALUES)) == repr(list(VALUES.values()))


def test_a_variable_that_cannot_travel_is_named(agent_for):
    with pytest.raises(TypeError, match="'handle'"):
        agent_for().run("task", additional_args={"handle": object()})


def test_images_go_in_reach_the_model_and_come_out(agent_for):
    logo = require("PIL.Image").new("RGB", (3, 2), "blue")
    agent = agent_for(RED_PLOT, "final_answer(logo.rotate(90, expand=True))")
    answer = agent.run("task", additional_args={"logo": logo})
    assert (answer.to_raw().size, answer.to_raw().getpixel((0, 0))) == ((2, 3), (0, 0, 255))
    (figure,) = agent.memory.steps[1].observations_images
    assert_red_plot(figure)


def test_library_values_come_out(agent_for):
    code = (
        "import numpy, pandas\n"
        "table = pandas.DataFrame({'a': [1, 2]})\n"
        "final_answer([table.a.sum(), numpy.arange(3), table, ValueError('odd')])"
    )
    total, array, table, odd = agent_for(code).run("task")
    assert (total, list(array), odd) == (3, [0, 1, 2], "odd")
    # Without pandas in this process, a table is its plain data.
    plain = table if isinstance(table, dict) else table.to_dict("split")
    assert plain == {"index": [0, 1], "columns": ["a"], "data": [[1], [2]]}


def test_a_tool_takes_and_returns_numbers_that_json_lacks_and_numpys_values(agent_for):
    got = []

    @smolagents.tool
    def note(values: list) -> float:
        """Takes anything.

        Args:
            values: Any values.
        """
        got.extend(values)
        return float("-inf")

    code = (
        "import collections, numpy as np, pandas as pd\n"
        "day = np.datetime64('2025-01-02', 'ns')\n"
        "scalars = [np.float32('nan'), np.longdouble(2), day, np.timedelta64(10**9, 'ns'), {np.int8(1): 2}]\n"
        "lists = [np.array([day]), np.ma.array([1, 2], mask=[0, 1]), pd.Index([3]), collections.deque([4])]\n"
        "final_answer(repr(note(scalars + lists)))"
    )
    assert agent_for(code, tools=[note]).run("task") == "-inf"
    day = datetime.datetime(2025, 1, 2)
    assert repr(got[:5]) == repr([float("nan"), 2.0, day, datetime.timedelta(seconds=1), {1: 2}])
    assert list(map(list, got[5:])) == [[day], [1, None], [3], [4]]


def test_after_a_session_dies_the_model_is_told_and_gets_its_tools_and_arguments_back(agent_for):
    agent = agent_for("import os\nos._exit(1)", "final_answer(given)")
    assert agent.run("task", additional_args={"given": 42}) == 42
    assert "variables and files are gone" in agent.model.read[1]


def test_it_works_where_the_workspace_cannot_be_imported_from(serve, agent_for):
    strict = serve(config={"profiles": {"default": {"workspace_imports": False}}})
    assert agent_for("final_answer(n)", endpoint=strict.endpoint).run("task", additional_args={"n": 42}) == 42


def test_a_service_that_is_down_stops_the_run(scratch):
    executor = LockgateExecutor(f"ipc://{scratch}/absent", connect_timeout=0.1)
    with pytest.raises(ServiceUnavailable):
        smolagents.CodeAgent([], ScriptedModel(), executor=executor).run("task")


def test_values_survive_json():
    assert repr(_values.decode(json.loads(json.dumps(_values.encode(VALUES), allow_nan=False)))) == repr(
        VALUES
    )


@pytest.mark.parametrize(
    "value",
    [
        {"$type": "pickle", "content": "gAQu"},
        {"$type": "decimal", "content": "1e5000"},
        {"$type": "array", "content": [[{"$type": "image", "content": ""}], "uint8"]},
        {"$type": "table", "content": {"data": [], "index": [1, 2], "columns": ["a", "b"]}},
    ],
)
def test_a_value_that_would_run_code_or_swell_is_refused(value):
    with pytest.raises(ValueError, match=r"unknown|exponent|images|rows"):
        _values.decode(value)
