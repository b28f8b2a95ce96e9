"""Rich results: values as MIME bundles, kept within what one reply may hold."""

from __future__ import annotations

import sys
from binascii import b2a_base64
from collections.abc import Mapping
from io import BytesIO
from math import isfinite
from typing import Any

from .channel import encode_json
from .tables import TABLE, key_text, table_forms

_METHODS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_pdf_": "application/pdf",
    "_repr_json_": "application/json",
    "_repr_javascript_": "application/javascript",
}
# Within the bounds of common/json.c and executor/sandbox/job_limits.h.
_MAX_RESULTS = 1000
_MAX_VALUES = 200_000
_MAX_DEPTH = 40
_INT64 = range(-(2**63), 2**63)


def plain(value: Any, depth: int = 0) -> Any:
    """What strict JSON can hold of a value. Anything else becomes its text."""
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, int):
        return int(value) if int(value) in _INT64 else str(value)
    if isinstance(value, float):
        return float(value) if isfinite(value) else None
    if isinstance(value, (bytes, bytearray)):
        return b2a_base64(value, newline=False).decode()
    if depth < _MAX_DEPTH and isinstance(value, Mapping):
        return {key_text(key): plain(item, depth + 1) for key, item in value.items()}
    if depth < _MAX_DEPTH and isinstance(value, (list, tuple)):
        return [plain(item, depth + 1) for item in value]
    if depth < _MAX_DEPTH and type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return plain(value.tolist(), depth + 1)
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)


def _value_count(value: object) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 2 + sum(_value_count(item) if isinstance(item, (dict, list)) else 1 for item in items)


def _is_instance(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def _png(figure: Any) -> bytes:
    picture = BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    return picture.getvalue()


def _ask(value: object, method: str, **options: object) -> Any:
    """A method may return its data with metadata. One that fails costs only its own form."""
    try:
        data = getattr(value, method)(**options) if hasattr(type(value), method) else None
    except Exception:
        return None
    return data[0] if isinstance(data, tuple) and data else data


def _forms(value: Any) -> dict[str, Any]:
    if _is_instance(value, "matplotlib.figure", "Figure"):
        return {"image/png": _png(value)}
    offered = _ask(value, "_repr_mimebundle_", include=None, exclude=None)
    forms = dict(offered) if isinstance(offered, Mapping) else {}
    for method, mime in _METHODS.items():
        if mime not in forms:
            forms[mime] = _ask(value, method)
    if _is_instance(value, "pandas", "DataFrame"):
        forms.update(table_forms(value))
    return {mime: data for mime, data in forms.items() if data is not None}


def _with_iso_dates(forms: dict[str, Any]) -> dict[str, Any]:
    def cell(value: Any) -> Any:
        return value.isoformat() if type(value).__name__ in ("Timestamp", "datetime") else value

    if TABLE in forms:
        forms[TABLE] = {key: list(map(cell, column)) for key, column in forms[TABLE].items()}
    return forms


def _text(value: object) -> str:
    try:
        return repr(value)
    except Exception:  # a script would never have called it, so it is no reason to fail
        return object.__repr__(value)


class Results:
    """The rich results of one block."""

    def __init__(self, text_bytes: int, total_bytes: int, is_rich: bool = False) -> None:
        self.text: str | None = None
        self.is_rich = is_rich
        self._items: list[dict[str, Any]] = []
        self.truncated: dict[str, int] = {}
        self._text_bytes = text_bytes
        self._bytes_left = total_bytes
        self._values_left = _MAX_VALUES
        self._offered_bytes = 0
        self._shown_figures: list[object] = []
        self._extras: list[tuple[dict[str, Any], dict[str, Any]]] = []  # a result's data, and more for it
        self._extra_bytes = 0
        if is_rich:
            from .display_hooks import install  # other blocks need not load it

            install()

    @property
    def is_cut(self) -> bool:
        return "results" in self.truncated

    @property
    def items(self) -> list[dict[str, Any]]:
        """For the block's end. Extra forms get only the room that is left, so they displace nothing."""
        for data, forms in self._extras:
            if self._fits(forms):
                data.update(forms)
        self._extras.clear()
        return self._items

    def _fits(self, data: object) -> bool:
        size = len(encode_json(data))
        count = _value_count(data)
        self._offered_bytes += size
        if size > self._bytes_left or count > self._values_left or len(self._items) == _MAX_RESULTS:
            self.truncated["results"] = self._offered_bytes
            return False
        self._bytes_left -= size
        self._values_left -= count
        return True

    def _cut(self, text: str, field: str) -> str:
        encoded = text.encode("utf-8", "replace")
        if len(encoded) > self._text_bytes:
            self.truncated[field] = len(encoded)
        return encoded[: self._text_bytes].decode("utf-8", "ignore")

    def add(self, value: object, main: bool = False) -> None:
        whole_text = _text(value)
        text = self._cut(whole_text, "text" if main else "results")
        if main and self._fits(text):
            self.text = text
        try:
            forms = plain(_with_iso_dates(_forms(value)) if self.is_rich else _forms(value))
        except Exception as error:
            print(f"Cannot display a {type(value).__name__}: {error}", file=sys.stderr)
            forms = {}
        if "image/png" in forms:
            self._shown_figures.append(value)
        data = self.add_forms({"text/plain": text, **forms}, main)
        if data and self.is_rich and len(text) == len(whole_text):
            self._offer_extras(value, data)

    def add_forms(self, forms: dict[str, Any], main: bool = False) -> dict[str, Any]:
        """Returns those that fit."""
        data = {mime: form for mime, form in forms.items() if self._fits({mime: form})}
        if data:
            self._items.append({"main": main, "data": data})
        return data

    def _offer_extras(self, value: object, data: dict[str, Any]) -> None:
        if self._extra_bytes > self._bytes_left:
            return
        try:
            from .extra_forms import extra_forms

            forms = {mime: plain(form) for mime, form in extra_forms(value).items() if mime not in data}
        except Exception:  # the value has been shown, and nobody asked for this form by name
            return
        if forms:
            self._extras.append((data, forms))
            self._extra_bytes += len(encode_json(forms))

    def add_figures(self) -> None:
        """Shows and closes pyplot's open figures, as a notebook does."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if not hasattr(pyplot, "get_fignums"):
            return
        assert pyplot
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)
            drawn = figure.axes or figure.images or figure.texts or figure.artists or figure.lines
            if drawn and not any(figure is shown for shown in self._shown_figures):
                self.add(figure)
        self._shown_figures.clear()
        pyplot.close("all")


class Display:
    """The `display` that blocks can call."""

    def __init__(self) -> None:
        self.results = Results(0, 0)

    def __call__(self, *values: object, raw: bool = False, **notebook_options: object) -> None:
        for value in values:
            if raw and self.results.is_rich and isinstance(value, Mapping):
                self.results.add_forms(plain(value))
            else:
                self.results.add(value)


display = Display()
