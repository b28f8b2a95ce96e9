"""One axis of a matplotlib plot: its scale, its ticks, and what a position on it stands for."""

from __future__ import annotations

import re
import sys
from bisect import bisect
from datetime import date
from typing import Any

_UNIT = re.compile(r"\s\(([^()]+)\)|\[([^\[\]]+)\]")  # "Time (s)" or "Time [s]"
_NUMBER = re.compile(r"[-+\u2212$]|\d")
_CHOSEN_TICKS = ("FixedLocator", "StrCategoryLocator")


class Axis:
    def __init__(self, axis: Any) -> None:
        self._axis = axis
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        self._converter = type(converter).__name__
        self._has_dates = "Date" in self._converter or "Period" in self._converter
        self._ticks = [float(tick) for tick in axis.get_majorticklocs()]
        self._labels = [str(label) for label in axis.get_major_formatter().format_ticks(self._ticks)]
        self._names = dict(zip(self._ticks, self._labels))
        self._sorted_ticks = sorted(self._names)

    def _date(self, position: float) -> Any:
        if "Period" in self._converter:  # pandas counts a regular series in periods, and not in days
            period = sys.modules["pandas"].Period(ordinal=round(position), freq=self._axis.axes.freq)
            return period.to_timestamp()
        return sys.modules["matplotlib.dates"].num2date(position)

    def value(self, position: float, plotted: object = None) -> str | float:
        """A number, a category, or a date in ISO 8601. `plotted` is what the position was made from."""
        if self._has_dates:
            when = plotted if isinstance(plotted, date) else self._date(position).replace(tzinfo=None)
            return str(when.isoformat())
        return self._names.get(position, position) if "Category" in self._converter else position

    def name(self, position: float) -> str:
        """Of a bar or a box. Those of a group stand around their tick."""
        if self._ticks and type(self._axis.get_major_locator()).__name__ in _CHOSEN_TICKS:
            after = bisect(self._sorted_ticks, position)
            neighbours = self._sorted_ticks[max(after - 1, 0) : after + 1]
            return self._names[min(neighbours, key=lambda tick: abs(tick - position))]
        value = self.value(position)
        return value if isinstance(value, str) else f"{value:.12g}"

    def _scale(self) -> str:
        if self._has_dates:
            return "datetime"
        are_words = [
            tick.is_integer() and not _NUMBER.match(name) for tick, name in self._names.items() if name
        ]
        if "Category" in self._converter or (are_words and all(are_words)):
            return "categorical"
        return str(self._axis.get_scale())

    def title(self, prefix: str) -> dict[str, Any]:
        label = self._axis.get_label_text()
        unit = _UNIT.search(label)
        return {f"{prefix}_label": label or None, f"{prefix}_unit": unit and (unit[1] or unit[2])}

    def ticks(self, prefix: str) -> dict[str, Any]:
        ticks = [self._date(tick).isoformat() for tick in self._ticks] if self._has_dates else self._ticks
        return {
            f"{prefix}_ticks": ticks,
            f"{prefix}_tick_labels": self._labels,
            f"{prefix}_scale": self._scale(),
        }
