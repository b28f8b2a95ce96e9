"""Python values as JSON and back, for the smolagents executor.

This file runs on both sides: the executor imports it, and runs its text in the sandbox, where it passes the
gate like any other block. So it imports nothing from its package. What the sandbox sends is untrusted:
decoding builds only the types listed here, never unpickles, and takes memory in proportion to its input.
"""

from __future__ import annotations

import base64
import dataclasses
import datetime
import decimal
import fractions
import io
import json
import math
import os
import re
from collections.abc import Mapping, Sequence, Set, ValuesView
from typing import Any, Callable

_TAG = "$type"
_INT64 = range(-(2**63), 2**63)
# Numbers only: a string or record type's width would let the sender size an allocation.
_NUMBER_DTYPE = re.compile(r"bool|(u?int|float|complex)[0-9]+")
# Python's own bound on the digits of an int that is read from text.
_MAX_DECIMAL_EXPONENT = 4300
# These would unpack an image, which is otherwise left compressed until it is used.
_CONTAINERS_OF_NUMBERS = ("array", "table", "series")


def _library(value: object) -> set[str]:
    """Names such as "numpy.ndarray" for the value's classes, found without importing anything."""
    return {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).mro()}


def _base64(data: bytes | bytearray | memoryview) -> str:
    return base64.b64encode(data).decode()


def _png(save: Callable[..., Any]) -> str:
    buffer = io.BytesIO()
    save(buffer, format="png")
    return _base64(buffer.getvalue())


def _numpy_item(value: Any) -> Any:
    """`item` gives a long double back as it is, and a bare count for nanoseconds."""
    kind, item = value.dtype.kind, value.item()
    if value.dtype.names:
        return tuple(value[name] for name in value.dtype.names)
    if kind in "mM" and value.dtype.name.endswith(("[ns]", "[ps]", "[fs]", "[as]")):
        item = value.astype(f"{kind}8[us]").item()
    if kind in "mM" and isinstance(item, int):
        return str(value)
    return float(value) if kind == "f" else complex(value) if kind == "c" else item


def _numpy_items(array: Any) -> list[Any]:
    """With their type. A masked item is None, which no array of numbers can hold."""
    if array.dtype.kind in "mMV":
        return [list(array) if array.ndim else array[()], "object"]
    return [array.tolist(), "object" if "numpy.MaskedArray" in _library(array) else array.dtype.name]


def _take_apart_library_value(value: Any) -> tuple[str, Any] | None:
    kinds = _library(value)
    if "PIL.Image" in kinds:
        image = value.to_raw() if hasattr(value, "to_raw") else value
        return "image", _png((image.convert("RGB") if image.mode in ("CMYK", "YCbCr", "F") else image).save)
    if "matplotlib.Figure" in kinds:
        return "image", _png(value.savefig)
    if "numpy.ndarray" in kinds:
        return ("plain", None) if "numpy.MaskedConstant" in kinds else ("array", _numpy_items(value))
    if "numpy.generic" in kinds:
        return "plain", _numpy_item(value)
    if "pandas.DataFrame" in kinds:
        rows = [list(row[1:]) for row in value.itertuples(name=None)]
        return "table", {"index": value.index.tolist(), "columns": value.columns.tolist(), "data": rows}
    if "pandas.Series" in kinds:
        return "series", {"data": value.tolist(), "index": value.index.tolist(), "name": value.name}
    if kinds & {"pandas.NAType", "pandas.NaTType"}:
        return "plain", None
    if "pydantic.BaseModel" in kinds:
        return "plain", value.model_dump()
    if kinds & {"pandas.Period", "pandas.Interval", "uuid.UUID"}:
        return "plain", str(value)
    if "enum.Enum" in kinds:
        return "plain", value.value
    return None


def _take_apart(value: Any) -> tuple[str, Any] | None:
    """A tag and simpler content for a value that JSON lacks."""
    parts = _take_apart_library_value(value)
    if parts:
        return parts
    plain: list[tuple[Any, str, Callable[[Any], Any]]] = [
        (int, "int", hex),
        (float, "float", str),
        (complex, "complex", str),
        ((bytes, bytearray, memoryview), "bytes", _base64),
        (tuple, "tuple", list),
        (set, "set", list),
        (frozenset, "frozenset", list),
        (range, "plain", list),
        (Mapping, "pairs", lambda mapping: [list(pair) for pair in mapping.items()]),
        (datetime.datetime, "datetime", datetime.datetime.isoformat),
        (datetime.date, "date", datetime.date.isoformat),
        (datetime.time, "time", datetime.time.isoformat),
        (datetime.timedelta, "timedelta", lambda span: [span.days, span.seconds, span.microseconds]),
        (decimal.Decimal, "decimal", str),
        (fractions.Fraction, "fraction", lambda ratio: [ratio.numerator, ratio.denominator]),
        (os.PathLike, "plain", os.fspath),
    ]
    for kind, tag, simplify in plain:
        if isinstance(value, kind):
            return tag, simplify(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return "plain", dataclasses.asdict(value)
    if hasattr(value, "tolist"):
        return "plain", value.tolist()
    return ("plain", list(value)) if isinstance(value, (Sequence, Set, ValuesView)) else None


def encode(value: Any, fallback: Callable[[Any], str] | None = None) -> Any:
    """`fallback` makes text of a value of any other type; without it, that is a TypeError."""
    if value is None or isinstance(value, (bool, str)):
        return value
    if (isinstance(value, int) and int(value) in _INT64) or (
        isinstance(value, float) and math.isfinite(value)
    ):
        return value
    if isinstance(value, list):
        return [encode(item, fallback) for item in value]
    if isinstance(value, dict) and _TAG not in value and all(isinstance(key, str) for key in value):
        return {key: encode(item, fallback) for key, item in value.items()}
    parts = None if isinstance(value, type) else _take_apart(value)
    if parts:
        return {_TAG: parts[0], "content": encode(parts[1], fallback)}
    if fallback:
        return fallback(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot cross the sandbox's wall; use plain data")


def open_image(data: str) -> Any:
    import PIL.Image

    return PIL.Image.open(io.BytesIO(base64.b64decode(data)), formats=["PNG", "JPEG"])


def _array(content: list[Any]) -> Any:
    import numpy

    items, dtype = content
    return numpy.array(items, dtype=dtype if _NUMBER_DTYPE.fullmatch(dtype) else "object")


def _labels(labels: list[Any]) -> Any:
    """Tuples of one length make a MultiIndex. pandas would pad ragged ones, each to the longest."""
    import pandas

    lengths = {len(label) if isinstance(label, tuple) else 0 for label in labels}
    return pandas.Index(labels, tupleize_cols=len(lengths) == 1)


def _table(content: dict[str, Any]) -> Any:
    rows, index, columns = content["data"], content["index"], content["columns"]
    # pandas would repeat a lone value over every row and column.
    if len(rows) != len(index) or not all(isinstance(row, list) and len(row) == len(columns) for row in rows):
        raise ValueError("a table's rows must match its index and its columns")
    import pandas

    return pandas.DataFrame(rows, index=_labels(index), columns=_labels(columns))


def _series(content: dict[str, Any]) -> Any:
    import pandas

    return pandas.Series(content["data"], index=_labels(content["index"]), name=content["name"])


def _decimal(text: str) -> decimal.Decimal:
    number = decimal.Decimal(text)
    if abs(number.adjusted()) > _MAX_DECIMAL_EXPONENT:
        raise ValueError(f"a Decimal's exponent may be at most {_MAX_DECIMAL_EXPONENT}")
    return number


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "plain": lambda content: content,
    "int": lambda digits: int(digits, 16),
    "float": float,
    "complex": complex,
    "bytes": base64.b64decode,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "pairs": dict,
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    "decimal": _decimal,
    "fraction": lambda parts: fractions.Fraction(*map(int, parts)),
    "image": open_image,
    "array": _array,
    "table": _table,
    "series": _series,
}


def decode(value: Any, images: bool = True) -> Any:
    if isinstance(value, list):
        return [decode(item, images) for item in value]
    if not isinstance(value, dict):
        return value
    if _TAG not in value:
        return {key: decode(item, images) for key, item in value.items()}
    if value[_TAG] not in _BUILDERS:
        raise ValueError("a value is of an unknown type")
    if value[_TAG] == "image" and not images:
        raise ValueError("an array or a table cannot hold images")
    content = decode(value["content"], images and value[_TAG] not in _CONTAINERS_OF_NUMBERS)
    try:
        return _BUILDERS[value[_TAG]](content)
    except ImportError:  # this side lacks the library, so it gets the plain data
        return content[0] if value[_TAG] == "array" else content


# The rest is called in the sandbox.


def proxy(host_tool: Callable[..., Any], is_final: bool) -> Callable[..., Any]:
    """An answer is better given as text than refused; a tool's argument is not."""
    fallback = str if is_final else None

    def call(*args: Any, **kwargs: Any) -> Any:
        encoded = {name: encode(value, fallback) for name, value in kwargs.items()}
        return decode(host_tool(*encode(list(args), fallback), **encoded))

    return call


def take(path: str) -> Any:
    """The value in an uploaded file, which is then removed."""
    with open(path, encoding="utf-8") as file:
        value = decode(json.load(file))
    os.remove(path)
    return value
