"""Reads the statistics of a box plot back from its lines, since matplotlib keeps nothing else of them.

Each box is drawn as two whiskers that start at its quartiles, two caps, the median, the mean and the
outliers, in that order. All but the whiskers and the median can be turned off.
"""

from __future__ import annotations

from math import isclose
from typing import Any, NamedTuple

_CAPS = 2
_OUTLINE_POINTS = (5, 11)  # plain and notched


class _Line(NamedTuple):
    positions: list[float]
    values: list[float]
    is_markers: bool

    @property
    def is_segment(self) -> bool:
        return len(self.values) == 2 and not self.is_markers

    @property
    def is_whisker(self) -> bool:
        return self.is_segment and self.positions[0] == self.positions[1]

    def crosses(self, position: float) -> bool:
        is_level = self.is_segment and self.values[0] == self.values[1]
        return is_level and min(self.positions) < position < max(self.positions)


def _is_outline(line: Any) -> bool:
    points = line.get_xydata().tolist()
    return len(points) in _OUTLINE_POINTS and points[0] == points[-1]


def _box(lines: list[_Line]) -> dict[str, Any] | None:
    low, high, *rest = lines
    position = low.positions[0]
    (first_quartile, least), (third_quartile, most) = low.values, high.values
    levels = [line.values[0] for line in rest if line.crosses(position)]
    if not levels:
        return None
    markers = [line.values for line in rest if line.is_markers] or [[]]
    return {
        "position": position,
        "min": least,
        "first_quartile": first_quartile,
        "median": levels[_CAPS if len(levels) > _CAPS else 0],
        "third_quartile": third_quartile,
        "max": most,
        "outliers": [value for value in markers[-1] if not least <= value <= most],
    }


def find_boxes(axes: Any, across: int) -> list[dict[str, Any]]:
    """`across` is the coordinate in which the boxes stand side by side: 0 for x. Empty for any other plot."""
    outlines = sum(map(_is_outline, axes.lines)) + len(axes.patches)
    if not outlines:
        return []
    lines = [
        _Line(points[:, across].tolist(), points[:, 1 - across].tolist(), line.get_linestyle() == "None")
        for line in axes.lines
        for points in [line.get_xydata()]
        if len(points) and (points == points).all()  # the lines of a box without data are empty or NaN
    ]
    starts: list[int] = []
    for index, (low, high) in enumerate(zip(lines, lines[1:])):
        is_pair = low.is_whisker and high.is_whisker and isclose(low.positions[0], high.positions[0])
        if is_pair and index - 1 not in starts[-1:]:
            starts.append(index)
    boxes = [_box(lines[start:end]) for start, end in zip(starts, [*starts[1:], len(lines)])]
    return [box for box in boxes if box] if all(boxes) and len(boxes) <= outlines else []
