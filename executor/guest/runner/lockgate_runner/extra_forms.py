"""The forms of a value that only a block with `rich` gets."""

from __future__ import annotations

import json
import sys
from datetime import date, time
from typing import Any

from . import charts

CHART = "application/vnd.lockgate.chart+json"

_MAX_ARRAY_ITEMS = 100_000


def _as_json(value: object, items_left: int = _MAX_ARRAY_ITEMS) -> Any:
    """An array's text is abridged, so the limit on a value's text does not bound its arrays."""

    def convert(item: Any) -> Any:
        nonlocal items_left
        if isinstance(item, (date, time)):
            return item.isoformat()
        if type(item).__module__ != "numpy" or (items_left := items_left - max(item.size, 1)) < 0:
            raise TypeError(type(item).__name__)
        return item.tolist()

    return json.loads(json.dumps(value, default=convert))


def extra_forms(value: object) -> dict[str, Any]:
    """Raises if the value has such a form in part only."""
    if isinstance(value, (list, dict)):
        return {"application/json": _as_json(value)}
    is_figure = isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ()))
    chart = charts.describe(value) if is_figure else None
    return {CHART: chart} if chart else {}
