"""The last expression, `display` and figures, as MIME bundles."""

import base64

import pytest

TABLE = "application/vnd.lockgate.table+json"
PLOT = "import matplotlib.pyplot as plt\n"


def bundles(reply):
    assert reply["status"] == "ok", reply
    return [result["data"] for result in reply.get("results", [])]


def pictures(reply):
    found = [base64.b64decode(data["image/png"]) for data in bundles(reply) if "image/png" in data]
    assert all(picture.startswith(b"\x89PNG") for picture in found)
    return found


@pytest.mark.parametrize(
    ("code", "text"),
    [("1 + 1", "2"), ("'a'", "'a'"), ("None", None), ("x = 1", None), ("if True:\n    1", None), ("0", "0")],
)
def test_text_is_the_repr_of_a_last_expression(service, code, text):
    assert service.run(code)["text"] == text


def test_a_data_frame_comes_as_html_and_as_data(service):
    frame = "pd.DataFrame({'k': ['<b>', '<b>', 'c'], 'v': [1.0, 2.0, None]}).groupby('k').mean()"
    (data,) = bundles(service.run(f"import pandas as pd\n{frame}"))
    assert data[TABLE] == {"k": ["<b>", "c"], "v": [1.5, None]}
    assert "&lt;b&gt;" in data["text/html"]


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("plt.plot([1, 2])", 1),
        ("plt.plot([1, 2]); plt.show(); plt.plot([2, 1]); plt.show()", 2),
        ("figure, axes = plt.subplots(); figure", 1),
        ("plt.plot([1, 2]); plt.close()", 0),
        ("_ = plt.figure()", 0),
    ],
)
def test_each_figure_is_shown_once(service, code, count):
    assert len(set(pictures(reply := service.run(PLOT + code)))) == len(pictures(reply)) == count


def test_savefig_after_show_still_saves_the_plot(service):
    reply = service.run(PLOT + "plt.plot([1, 2]); plt.savefig('a.png'); plt.show(); plt.savefig('b.png')")
    assert len(reply["frames"]) == 2
    assert reply["frames"][0] == reply["frames"][1]


def test_a_broken_repr_costs_only_its_own_form(service):
    code = """
class A:
    def _repr_html_(self): raise ValueError
    def _repr_markdown_(self): return "*a*"
    def _repr_json_(self): return {"big": 2**70, "nan": float("nan"), 1: (b"x",)}
display(A())
"""
    (data,) = bundles(service.run(code))
    assert sorted(data) == ["application/json", "text/markdown", "text/plain"]
    assert data["application/json"] == {"big": str(2**70), "nan": None, "1": ["eA=="]}


def test_results_beyond_the_limit_are_dropped_and_flagged(service):
    reply = service.run("for n in range(1200): display(n)")
    assert len(bundles(reply)) == 1000
    assert "results" in reply["truncated"]


def test_every_float_arrives_exactly(service):
    numbers = [1.7976931348623157e308, 0.1 + 0.2, 5e-324, 0.5]
    reply = service.run(f"class A:\n    def _repr_json_(self): return {numbers}\nA()")
    assert reply["results"][0]["data"]["application/json"] == numbers
