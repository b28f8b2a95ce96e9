"""What host tools take and return beyond JSON's own types, and the labels of a table result."""

import array
import asyncio
import datetime
import decimal
import json
import math
import uuid

import pytest
from client_support import audited
from lockgate import AsyncClient, Client, Sandbox, Table, _exchange
from wire import Dealer

NAN, INF = math.nan, math.inf
NOON = datetime.datetime(2025, 1, 2, 12, 0, 0, 123456)
IMPORTS = (
    "import collections, dataclasses, datetime, decimal, enum, fractions, pathlib, uuid\n"
    "import numpy as np, pandas as pd\n"
    "nan, inf = float('nan'), float('inf')"
)

# What a block passes, and what the tool gets.
ARGUMENTS = {
    "[nan, inf, -inf, -0.0, 'NaN', None]": [NAN, INF, -INF, -0.0, "NaN", None],
    "{'a': [{'b': (1, nan)}], 'types': {'args': 'float'}}": {
        "a": [{"b": [1, NAN]}],
        "types": {"args": "float"},
    },
    "[np.int8(-1), np.uint64(2**64 - 1), np.bool_(True), np.str_('é')]": [-1, 2**64 - 1, True, "é"],
    "[np.float16(0.5), np.float32('nan'), np.float64('-inf'), np.longdouble(1.5)]": [0.5, NAN, -INF, 1.5],
    "[np.complex64(1 + 2j), np.clongdouble(2j), complex(nan, inf)]": [1 + 2j, 2j, complex(NAN, INF)],
    "[np.bytes_(b'a'), np.void(b'b'), bytearray(b'c'), memoryview(b'\\xff')]": [b"a", b"b", b"c", b"\xff"],
    "np.array([[1, nan], [inf, 4]])": [[1.0, NAN], [INF, 4.0]],
    "[np.array(3), np.zeros((2, 0)), np.matrix([[1]]), np.array(['a'])]": [3, [[], []], [[1]], ["a"]],
    "np.array([np.int32(1), {'a': np.arange(2)}], dtype=object)": [1, {"a": [0, 1]}],
    "[np.ma.array([1, 2], mask=[0, 1]), np.ma.masked]": [[1, None], None],
    "np.array(['2025-01-02T12:00:00.123456789', 'NaT'], 'M8[ns]')": [NOON, None],
    "[np.datetime64('2025-01-02'), np.datetime64('20000-01-01')]": [NOON.date(), "20000-01-01"],
    "[np.timedelta64(1500, 'ns'), np.timedelta64(2, 'M')]": [datetime.timedelta(0, 0, 1), "2 months"],
    "np.array([(1, '2025-01-02')], [('n', 'i4'), ('day', 'M8[ns]')])": [[1, datetime.datetime(2025, 1, 2)]],
    "{np.int64(1): 1, np.bool_(False): 2, np.float32(0.5): 3, nan: 4, None: 5}": {
        "1": 1,
        "false": 2,
        "0.5": 3,
        "NaN": 4,
        "null": 5,
    },
    "{('a', np.int8(1)): inf, datetime.date(2025, 1, 2): 0}": {'["a", 1]': INF, "2025-01-02": 0},
    "[{1: nan, '1': 'NaN'}, {'1': 'NaN', 1: nan}]": [{"1": "NaN"}, {"1": NAN}],
    "[pd.NA, pd.NaT, pd.Timestamp('2025-01-02 12:00:00.123456789')]": [None, None, NOON],
    "[pd.Timedelta('1D'), pd.Period('2025-01'), pd.Interval(0, 1)]": [
        datetime.timedelta(1),
        "2025-01",
        "(0, 1]",
    ],
    "[pd.Series([1, None]), pd.Index(['a']), pd.Categorical(['b'])]": [[1.0, NAN], ["a"], ["b"]],
    "pd.DataFrame({'k': ['a', 'a'], 'v': [1, 2]}).groupby('k').sum()": {"k": ["a"], "v": [3]},
    "pd.DataFrame({'v': [1, 3]}).agg(['min', 'max'])": {"index": ["min", "max"], "v": [1, 3]},
    "[pd.DataFrame({'v': [2, 1]}).sort_values('v'), pd.DataFrame()]": [{"v": [1, 2]}, {}],
    "np.ma.array(np.ones(1, 'i4,f8'), mask=[(0, 1)])": [[1, None]],
    "[{1}, range(2), collections.deque([3]), {'a': 4}.values()]": [[1], [0, 1], [3], [4]],
    "[decimal.Decimal('1.10'), fractions.Fraction(1, 2)]": [decimal.Decimal("1.10"), 0.5],
    "[pathlib.Path('a/b'), enum.Enum('E', 'x').x, uuid.UUID(int=0)]": ["a/b", 1, str(uuid.UUID(int=0))],
    "dataclasses.make_dataclass('Point', ['x'])(datetime.time(1, 2))": {"x": datetime.time(1, 2)},
}


@pytest.fixture(scope="module")
def sandbox(service):
    with Sandbox(service.endpoint) as sandbox:
        assert sandbox.run_code(IMPORTS).ok
        yield sandbox


def strictly(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.mark.parametrize("code", ARGUMENTS)
def test_a_tool_gets_a_value_and_can_give_it_back(sandbox, code):
    got = []

    def echo(value, *, again):
        got.extend([value, again])
        return value

    execution = sandbox.run_code(f"[echo({code}, again={code})]", tools={"echo": echo})
    assert execution.text == repr([ARGUMENTS[code]]), execution.feedback()
    assert repr(got) == repr([ARGUMENTS[code]] * 2)


def test_asyncio_tools_get_and_return_them_too(reached):
    async def negate(number):
        return array.array("d", [-number])

    tools = {"negate": negate, "is_nan": math.isnan}
    code = "negate(float('inf')), is_nan(float('nan'))"
    assert asyncio.run(AsyncClient(reached.endpoint).run_code(code, tools=tools)).text == "([-inf], True)"


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("tool([nan, object()])", "TypeError", "type object"),
        ("tool(n for n in [1])", "TypeError", "type generator"),
        ("tool(np.ndarray)", "TypeError", "type type"),
        ("loop = [nan]; loop += [loop, loop]; tool(loop)", "ValueError", "holds itself"),
        ("tool(range(10**12))", "ValueError", "too large"),
        ("tool(np.broadcast_to(0, (10**6, 10**6)))", "ValueError", "too large"),
        ("tool(np.zeros((1, 10**9, 0)))", "ValueError", "too large"),
        ("tool(np.full(150_000, nan))", "ValueError", "too large"),
        ("tool(pd.DataFrame([[1, 2]], columns=['a', 'a']))", "ValueError", "duplicate"),
        ("tool(decimal.Decimal('1e999999'))", "ToolError", "exponent"),
    ],
)
def test_what_cannot_travel_raises_in_the_block(sandbox, code, error, words):
    execution = sandbox.run_code(code, tools={"tool": lambda _: None})
    assert execution.error.name == error and words in execution.error.value
    assert not execution.session_ended


def test_a_client_that_knows_no_types_gets_strict_json_and_ordinary_calls_as_they_were(service):
    dealer = Dealer(service)
    code = "tool(1.5, ('NaN',), k={1: None}), tool([1.5, float('nan')], k=-1e999), tool()"
    dealer.send(id="strict", code=code, tools=["tool"])
    calls = []
    for answer in ({"value": "NaN"}, {"value": ["NaN"], "types": {"value": {"0": "float"}}}, {"value": 0}):
        calls.append(strictly(dealer.socket.recv()))
        dealer.send(op="tool_result", id="strict", call=len(calls), **answer)
    heading = {"type": "tool_call", "id": "strict", "name": "tool"}
    assert calls[0] == {**heading, "call": 1, "args": [1.5, ["NaN"]], "kwargs": {"k": {"1": None}}}
    assert calls[1] == {
        **heading,
        "call": 2,
        "args": [[1.5, "NaN"]],
        "kwargs": {"k": "-Infinity"},
        "types": {"args": {"0": {"1": "float"}}, "kwargs": {"k": "float"}},
    }
    assert dealer.result("strict")["text"] == "('NaN', [nan], 0)"
    (record,) = [job for job in audited(service) if job["id"] == "strict"]
    assert "-Infinity" in json.dumps(record)


def test_an_answer_whose_types_do_not_fit_raises_in_the_block(service):
    dealer = Dealer(service)
    dealer.hold("misfit")
    error = dealer.release("misfit", value=[], types={"value": {"3": "float"}})["error"]
    assert error["name"] == "ToolError" and "`types` does not fit" in error["value"]


@pytest.mark.parametrize(
    "types", [{"call": "float"}, {"args": {"1": "float"}}, {"args": {"0": 1}}, {"args": {"0": "date"}}, [1]]
)
def test_forged_types_change_nothing_but_raise(types):
    call = {"call": 1, "args": ["x"], "kwargs": {}, "types": types}
    with pytest.raises(ValueError, match="does not fit"):
        _exchange.arguments_of(call)
    assert repr(call["call"]) == "1"


def shown(sandbox, code):
    execution = sandbox.run_code(code)
    assert execution.ok and not execution.stderr, execution.feedback()
    return execution.results[0]


PAIRS = "pd.MultiIndex.from_tuples([('a', 1), ('a', 2)]"


@pytest.mark.parametrize(
    ("code", "data"),
    [
        ("pd.DataFrame([[1, 2, 3]], columns=['a', 'a', 'a.1'])", {"a": [1], "a.2": [2], "a.1": [3]}),
        ("pd.DataFrame([[1, 2]], columns=[1, '1'])", {"1": [1], "1.1": [2]}),
        ("pd.DataFrame([[1, 2]], columns=['\\0', '?'])", {"?": [1], "?.1": [2]}),
        ("pd.DataFrame({'v': [1, 3]}).agg(['min', 'max'])", {"index": ["min", "max"], "v": [1, 3]}),
        ("pd.DataFrame({'index': [1]}, index=['r'])", {"index.1": ["r"], "index": [1]}),
        ("pd.DataFrame({'k': [1]}, index=pd.Index([2], name='k'))", {"k.1": [2], "k": [1]}),
        ("pd.DataFrame({'k': [nan]}).set_index('k', drop=False)", {"k": [None]}),
        ("pd.DataFrame({'v': [2, 1]}).sort_values('v')", {"v": [1, 2]}),
        ("pd.DataFrame({'v': []})", {"v": []}),
        (f"pd.DataFrame(index={PAIRS}, names=[1, 0]))", {"1": ["a", "a"], "0": [1, 2]}),
        (
            f"pd.DataFrame({{'v': [3, 4]}}, index={PAIRS}, names=['v', None]))",
            {"v.1": ["a", "a"], "level_1": [1, 2], "v": [3, 4]},
        ),
        (
            "pd.DataFrame({'k': ['a'], 'v': [1]}).groupby('k').agg(['min'])",
            {"('k', '')": ["a"], "('v', 'min')": [1]},
        ),
    ],
)
def test_a_tables_data_loses_no_column_and_no_row_label(sandbox, code, data):
    assert list(shown(sandbox, code).data.items()) == list(data.items())


@pytest.mark.parametrize(
    ("code", "table"),
    [
        ("pd.DataFrame({'a': [1, 2]})", Table(["a"], [0, 1], [[1], [2]], ["a"], [None], [None])),
        (
            "pd.DataFrame([[1, 2, 3], [4, 5, 6]], columns=[1, '1', 1], index=[7, 7])",
            Table([1, "1", 1], [7, 7], [[1, 2, 3], [4, 5, 6]], ["1", "1.1", "1.2"], [None], [None]),
        ),
        (
            f"pd.DataFrame([[1, 2], [3, 4]], {PAIRS}, names=['k', None]), {PAIRS}, names=[None, 0]))",
            Table(
                [("a", 1), ("a", 2)],
                [("a", 1), ("a", 2)],
                [[1, 2], [3, 4]],
                ["('a', 1)", "('a', 2)"],
                [None, 0],
                ["k", None],
            ),
        ),
        (
            "pd.DataFrame([[1, 2]], pd.to_datetime(['2025-01-02']), [nan, 0.5])",
            Table([None, 0.5], ["2025-01-02 00:00:00"], [[1, 2]], ["nan", "0.5"], [None], [None]),
        ),
        ("pd.DataFrame(index=range(2))", Table([], [0, 1], [[], []], [], [None], [None])),
    ],
)
def test_a_table_has_the_frames_own_labels(sandbox, code, table):
    assert shown(sandbox, code).table == table


def test_an_ordinary_table_has_no_new_form_and_a_long_one_keeps_the_labels_of_its_first_rows(sandbox):
    assert shown(sandbox, "pd.DataFrame({'a': [1]})").extra is None
    table = shown(sandbox, "pd.DataFrame(0, [f'r{n}' for n in range(20_000)], ['a'] * 5)").table
    assert (len(table.rows), table.index[-1], table.columns) == (10_000, "r9999", ["a"] * 5)


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        (1, None),
        ({"a": 1}, None),
        ({"a": [1]}, []),
        ({"a": [1]}, {"columns": [1, 2], "keys": "aa", "index": [0]}),
    ],
)
def test_an_object_that_only_claims_to_be_a_table_has_none(service, data, labels):
    bundle = {
        "application/vnd.lockgate.table+json": data,
        "application/vnd.lockgate.table-labels+json": labels,
    }
    code = f"class A:\n    def _repr_mimebundle_(self, **_): return {bundle}\nA()"
    (result,) = Client(service.endpoint).run_code(code).results
    assert result.data == data and result.table is None
