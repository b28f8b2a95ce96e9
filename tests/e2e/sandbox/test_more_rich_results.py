"""What a block with `rich` also gets: a figure's data, JSON, and PIL's images."""

import pytest
from workspace_session import WorkspaceSession

CHART = "application/vnd.lockgate.chart+json"
PLOT = "import matplotlib.pyplot as plt, numpy as np, pandas as pd, datetime\n"
PICTURE = "from PIL import Image\nimage = Image.new('RGB', (3, 2), 'red')\n"
SAMPLES = "[[1, 2, 3, 4, 5], [10, 11, 12, 13, 14, 15, 16, 40, 50], []]"


def bundles(reply):
    assert (reply["status"], reply["stderr"]) == ("ok", ""), reply
    return [result["data"] for result in reply["results"]]


@pytest.fixture
def chart_of(service):
    def chart_of(code):
        (data,) = bundles(service.run(f"{PLOT}{code}\nplt.show()", rich=True))
        assert data["image/png"]
        return data.get(CHART)

    return chart_of


def rows(chart, *keys):
    return [tuple(element[key] for key in keys) for element in chart["elements"]]


def test_a_line_chart(chart_of):
    chart = chart_of("""
plt.plot([1, 2, 3], [10, np.nan, 1000], label='a'); plt.plot([1, 2], [5, 5]); plt.axhline(7)
plt.yscale('log'); plt.title('T'); plt.xlabel('Time (s)'); plt.ylabel('f(x) [m]'); plt.xticks([1, 2])""")
    assert rows(chart, "label", "points") == [("a", [[1, 10], [3, 1000]]), ("Line 1", [[1, 5], [2, 5]])]
    expected = {"type": "line", "title": "T", "x_label": "Time (s)", "x_unit": "s", "y_unit": "m"}
    expected |= {"x_scale": "linear", "y_scale": "log", "x_ticks": [1, 2], "x_tick_labels": ["1", "2"]}
    assert {key: chart[key] for key in expected} == expected
    assert all(type(number) is float for number in (*chart["x_ticks"], *chart["elements"][0]["points"][0]))


@pytest.mark.parametrize(
    ("code", "kind", "scale", "first"),
    [
        ("plt.plot([datetime.date(2024, 1, d) for d in (1, 9)], [3, 4])", "line", "datetime", "2024-01-01"),
        (
            "pd.Series([3, 4, 5], pd.date_range('2024-01-01', periods=3)).plot()",
            "line",
            "datetime",
            "2024-01-01T00:00:00",
        ),
        ("plt.scatter(['x', 'y'], [3, 4]); plt.axvline(0)", "scatter", "categorical", "x"),
        ("pd.Series([3, 4], ['x', 'y']).plot()", "line", "categorical", 0),
        ("plt.errorbar([1, 2], [3, 4], yerr=1, capsize=2)", "line", "linear", 1),
        ("plt.colorbar(plt.scatter([1, 2], [3, 4], c=[0, 1]))", "scatter", "linear", 1),
    ],
)
def test_points_are_in_the_terms_of_their_axis(chart_of, code, kind, scale, first):
    chart = chart_of(code)
    (element,) = chart["elements"]
    assert (chart["type"], chart["x_scale"], element["points"][0]) == (kind, scale, [first, 3])


@pytest.mark.parametrize(
    ("code", "bars"),
    [
        ("plt.bar(['a', 'b'], [2, 2], yerr=1, label='g')", [("a", "g", 2), ("b", "g", 2)]),
        ("plt.barh([2020, 2021], [1, -2])", [("2020", "Group 0", 1), ("2021", "Group 0", -2)]),
        (
            "pd.DataFrame({'p': [1, 2], 'q': [3, 4]}, ['a', 'b']).plot.bar()",
            [("a", "p", 1), ("b", "p", 2), ("a", "q", 3), ("b", "q", 4)],
        ),
    ],
)
def test_a_bar_chart(chart_of, code, bars):
    chart = chart_of(code)
    assert (chart["type"], rows(chart, "label", "group", "value")) == ("bar", bars)


@pytest.mark.parametrize(
    "options", ["", "patch_artist=True, vert=False", "notch=True, showmeans=True, showcaps=False"]
)
def test_a_box_plot(chart_of, options):
    chart = chart_of(f"plt.boxplot({SAMPLES}, {options})")
    assert chart["type"] == "box_and_whisker"
    assert rows(chart, "label", "min", "first_quartile", "median", "third_quartile", "max", "outliers") == [
        ("1", 1, 2, 3, 4, 5, []),
        ("2", 10, 12, 14, 16, 16, [40, 50]),
    ]


def test_several_plots_are_a_superchart_and_other_kinds_are_unknown(chart_of):
    chart = chart_of("""
figure, (a, b, c) = plt.subplots(1, 3); figure.suptitle('All')
a.pie([9, 1], labels=['x', 'y'], shadow=True)
b.imshow([[1]]); b.set_title('B')
c.bar([1], [1]); c.plot([1, 2, 3])""")
    assert (chart["type"], chart["title"]) == ("superchart", "All")
    assert rows(chart, "type", "title") == [("pie", None), ("unknown", "B"), ("unknown", None)]
    assert rows(chart["elements"][0], "label", "angle", "radius") == [("x", 324, 1), ("y", 36, 1)]


def test_a_figure_with_too_many_points_keeps_its_picture_and_title(chart_of):
    assert chart_of("plt.plot(range(20_001)); plt.title('T')") == {
        "type": "unknown",
        "title": "T",
        "elements": [],
    }
    assert len(chart_of("plt.plot(range(20_000))")["elements"][0]["points"]) == 20_000


def test_a_figure_whose_data_cannot_be_read_is_still_shown(chart_of):
    assert chart_of("plt.plot([1, 2]); plt.gca().has_data = None") is None


def test_lists_and_dicts_are_also_json_if_all_of_them_is(service):
    code = """import numpy
loop = []; loop += [loop, loop]
display({1: numpy.arange(2), 'a': [float('nan')]}, [object()], loop, [numpy.zeros(10**6)], (1,))"""
    forms = [data.get("application/json") for data in bundles(service.run(code, rich=True))]
    assert forms == [{"1": [0, 1], "a": [None]}, None, None, None, None]


def test_extra_forms_displace_no_other_result(service):
    reply = service.run("for _ in range(3): display([0] * 99_000)\ndisplay('last')", rich=True)
    assert ["application/json" in data for data in bundles(reply)] == [True, True, False, False]
    assert "results" in reply["truncated"]


def test_only_a_block_that_asks_gets_more(workspace_service):
    code = f"{PICTURE}image.save('a.png'); display([1])\n{PLOT}plt.plot([1]); plt.show()"
    with WorkspaceSession(workspace_service) as session:
        asked, other = (bundles(session.python(code, rich=rich)) for rich in (True, False))
    assert [data.keys() - {"text/plain", "image/jpeg"} for data in asked] == [
        {"image/png"},
        {"application/json"},
        {"image/png", CHART},
    ]
    assert [data.keys() - {"text/plain"} for data in other] == [set(), {"image/png"}]


def test_an_image_is_a_result_when_shown_or_saved_under_a_name(service):
    code = f"{PICTURE}import io\nimage.show(); image.save('a.jpg'); image.save(io.BytesIO(), 'PNG')"
    reply = service.run(code, rich=True)
    assert ["image/png" in data for data in bundles(reply)] == [True, True]
    assert [file["name"] for file in reply["files"]] == ["a.jpg"]


def test_ipythons_display_works_with_or_without_ipython(service):
    code = f"""from IPython.display import display, HTML, Image as Shown
display({{'text/latex': 'x'}}, raw=True); display(HTML('<b>'))
{PICTURE}with open('a.png', 'wb') as file: image.save(file, 'PNG')
Shown('a.png')"""
    raw, html, picture = bundles(service.run(code, rich=True))
    assert (raw, html["text/html"]) == ({"text/latex": "x"}, "<b>")
    assert picture["image/png"].startswith("iVBOR")
