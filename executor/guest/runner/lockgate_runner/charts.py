"""The data behind a matplotlib figure, in the form of E2B's `chart`. docs/sandbox.md describes it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from itertools import repeat
from math import isfinite
from typing import Any

from .chart_axis import Axis
from .chart_boxes import find_boxes

_MAX_POINTS = 20_000
_MAX_PLOTS = 100
_ANGLE_DIGITS = 4  # matplotlib may work a pie out in single precision

Chart = dict[str, Any]


def _is_a(artist: object, kind: str) -> bool:
    """By name, because matplotlib is the job's dependency and not the runner's."""
    return any(base.__name__ == kind for base in type(artist).__mro__)


def _label(artist: Any, default: str) -> str:
    """matplotlib's own labels start with an underscore."""
    label = str(artist.get_label() or "_")
    return default if label.startswith("_") else label


def _is_straight(line: Any) -> bool:
    """Such a line beside bars or dots marks a level or an error."""
    points = line.get_xydata()
    return len(points) == 2 and bool((points[0] == points[1]).any())


def _points(x: Axis, y: Axis, positions: Any, plotted: Iterable[Any] = repeat((None, None))) -> list[Any]:
    return [
        [x.value(across, plotted_x), y.value(up, plotted_y)]
        for (across, up), (plotted_x, plotted_y) in zip(positions.tolist(), plotted)
        if across is not None and up is not None and isfinite(across) and isfinite(up)  # None is masked
    ]


def _line_points(x: Axis, y: Axis, line: Any) -> list[Any]:
    positions, plotted = line.get_xydata(), line.get_data()
    if all(hasattr(values, "__len__") and len(values) == len(positions) for values in plotted):
        return _points(x, y, positions, zip(*plotted))
    return _points(x, y, positions)


def _point_chart(kind: str, x: Axis, y: Axis, elements: list[Chart]) -> Chart:
    return {
        "type": kind,
        **x.title("x"),
        **y.title("y"),
        **x.ticks("x"),
        **y.ticks("y"),
        "elements": elements,
    }


def _line_chart(x: Axis, y: Axis, lines: list[Any]) -> Chart:
    elements = [
        {"label": _label(line, f"Line {number}"), "points": _line_points(x, y, line)}
        for number, line in enumerate(lines)
    ]
    return _point_chart("line", x, y, elements)


def _scatter_chart(x: Axis, y: Axis, groups: list[Any]) -> Chart:
    elements = [
        {"label": _label(group, f"Group {number}"), "points": _points(x, y, group.get_offsets())}
        for number, group in enumerate(groups)
    ]
    return _point_chart("scatter", x, y, elements)


def _bar_chart(x: Axis, y: Axis, groups: list[Any]) -> Chart:
    """Whichever way the bars point, `x_label` is about their names and `y_label` about their values."""
    is_horizontal = getattr(groups[0], "orientation", None) == "horizontal"
    names, values = (y, x) if is_horizontal else (x, y)
    elements = []
    for number, group in enumerate(groups):
        group_label = _label(group, f"Group {number}")
        for bar in group:
            if is_horizontal:
                middle, value = bar.get_y() + bar.get_height() / 2, bar.get_width()
            else:
                middle, value = bar.get_x() + bar.get_width() / 2, bar.get_height()
            if isfinite(value):
                elements.append({"label": names.name(middle), "group": group_label, "value": float(value)})
    return {"type": "bar", **names.title("x"), **values.title("y"), "elements": elements}


def _pie_chart(wedges: list[Any]) -> Chart:
    elements = [
        {
            "label": _label(wedge, ""),
            "angle": round(abs(float(wedge.theta2) - float(wedge.theta1)), _ANGLE_DIGITS),
            "radius": float(wedge.r),
        }
        for wedge in wedges
    ]
    return {"type": "pie", "elements": elements}


def _box_chart(axes: Any, x: Axis, y: Axis) -> Chart | None:
    for across, (names, values) in enumerate([(x, y), (y, x)]):
        if boxes := find_boxes(axes, across):
            elements = [{"label": names.name(box.pop("position")), **box} for box in boxes]
            return {"type": "box_and_whisker", **names.title("x"), **values.title("y"), "elements": elements}
    return None


def _recognise(axes: Any) -> Chart | None:
    """None for a plot of another kind, or of several kinds at once."""
    if axes.name != "rectilinear" or axes.images:
        return None
    errors = [group for group in axes.containers if _is_a(group, "ErrorbarContainer")]
    error_bars = {part for group in errors for parts in group.lines[1:] for part in parts}
    # A line across the whole plot, as from `axhline`, has other coordinates.
    lines = [line for line in axes.lines if line.get_transform() is axes.transData and line not in error_bars]
    lines = [line for line in lines if len(line.get_xydata())]
    collections = [collection for collection in axes.collections if collection not in error_bars]
    dots = [collection for collection in collections if _is_a(collection, "PathCollection")]
    bars = [group for group in axes.containers if _is_a(group, "BarContainer")]
    wedges = [patch for patch in axes.patches if _is_a(patch, "Wedge")]
    has_curves = not all(map(_is_straight, lines))

    x, y = Axis(axes.xaxis), Axis(axes.yaxis)
    if wedges:
        return None if bars or collections or has_curves else _pie_chart(wedges)
    if bars:
        return None if collections or has_curves else _bar_chart(x, y, bars)
    if box_chart := _box_chart(axes, x, y):
        return box_chart
    if dots:
        filled = [group for group in dots if len(group.get_offsets())]
        return None if has_curves or len(dots) < len(collections) else _scatter_chart(x, y, filled)
    has_only_bands = all(_is_a(collection, "PolyCollection") for collection in collections)
    return _line_chart(x, y, lines) if lines and has_only_bands else None


def _point_count(axes: Any) -> int:
    in_lines = sum(len(line.get_xydata()) for line in axes.lines)
    return in_lines + sum(len(group.get_offsets()) for group in axes.collections) + len(axes.patches)


def _plot_chart(axes: Any, with_data: bool) -> Chart:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    try:
        chart = _recognise(axes) if with_data else None
    except Exception:  # a library has drawn it in a way of its own
        chart = None
    return {"type": "unknown", "title": title, "elements": [], **(chart or {})}


def describe(figure: Any) -> Chart | None:
    """None for a figure without data. It must have been drawn, which settles its ticks."""
    plots = [axes for axes in figure.axes if axes.get_visible() and axes.get_label() != "<colorbar>"]
    if len(plots) > _MAX_PLOTS or not any(axes.has_data() for axes in plots):
        return None
    with_data = sum(map(_point_count, plots)) <= _MAX_POINTS
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        charts = [_plot_chart(axes, with_data) for axes in plots]
    heading = getattr(figure, "_suptitle", None)  # `get_suptitle` needs matplotlib 3.8
    title = heading.get_text() if heading else None
    if len(charts) == 1:
        return {**charts[0], "title": charts[0]["title"] or title}
    return {"type": "superchart", "title": title, "elements": charts}
