"""The arguments and results of host tools, as strict JSON and back.

A value that JSON lacks travels as a stand-in, such as "NaN", that any client can read. The message's `types`
says where those are, so no ordinary value is ever taken for one. Containers and numpy's values become plain.

Both sides use this file: the sandbox's runner has a link to it. So it needs the standard library alone, and
knows other types by their names, without importing them. What it restores may come from hostile code.
"""

from __future__ import annotations

from binascii import a2b_base64, b2a_base64
from collections.abc import Collection, Mapping
from itertools import accumulate
from json import JSONEncoder
from math import isfinite
from operator import mul
from os import PathLike, fspath
from typing import Any, Callable

_NON_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_json_text = JSONEncoder(ensure_ascii=False).encode
# Python's own bound on the digits of an int that is read from text.
_MAX_DECIMAL_EXPONENT = 4300


def _class_names(value: object) -> set[str]:
    """Such as "numpy.ndarray", for each of the value's classes."""
    return {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}


def _numpy_time(value: Any) -> Any:
    """`item` gives a bare count for nanoseconds, and for what Python's own types cannot hold."""
    item = value.item()
    if isinstance(item, int) and value.dtype.name.endswith(("[ns]", "[ps]", "[fs]", "[as]")):
        item = value.astype(f"{value.dtype.kind}8[us]").item()
    return str(value) if isinstance(item, int) else item


def _numpy_scalar(value: Any) -> Any:
    kind = value.dtype.kind
    if kind in "mM":
        return _numpy_time(value)
    if value.dtype.names:
        return [value[name] for name in value.dtype.names]
    # A long double's `item` is itself.
    return float(value) if kind == "f" else complex(value) if kind == "c" else value.item()


def _numpy_array(array: Any) -> Any:
    if array.dtype.kind not in "mMV":
        return array.tolist()
    if array.ndim:
        return list(array)
    # By its fields, or a record with one masked field would be masked as a whole.
    return [array[name] for name in array.dtype.names] if array.dtype.names else array[()]


def _columns(frame: Any) -> dict[Any, Any]:
    """Row labels are a column too, unless they are unnamed integers, or their name is a column's."""
    is_numbered = frame.index.inferred_type in ("integer", "empty")
    if any(not is_numbered if name is None else name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if not frame.columns.is_unique:
        raise ValueError("a DataFrame with duplicate column names cannot be sent by column")
    return dict(frame.items())


# By the name of a class: what to send in its place. The first that fits is used.
_SIMPLER: dict[str, Callable[[Any], Any]] = {
    "numpy.generic": _numpy_scalar,
    "numpy.ndarray": _numpy_array,
    "pandas.NAType": lambda _: None,
    "pandas.NaTType": lambda _: None,
    "pandas.Timestamp": lambda moment: moment.to_pydatetime(warn=False),
    "pandas.DataFrame": _columns,
    "pandas.Period": str,
    "pandas.Interval": str,
    "pydantic.BaseModel": lambda model: model.model_dump(),
    "enum.Enum": lambda member: member.value,
    "fractions.Fraction": float,
    "uuid.UUID": str,
}
# By the name of a class: its name in `types`, and its stand-in.
_STAND_INS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "builtins.complex": ("complex", str),
    "builtins.bytes": ("bytes", lambda data: b2a_base64(data, newline=False).decode()),
    "datetime.datetime": ("datetime", lambda moment: moment.isoformat()),
    "datetime.date": ("date", lambda day: day.isoformat()),
    "datetime.time": ("time", lambda time: time.isoformat()),
    "datetime.timedelta": ("timedelta", lambda span: span.total_seconds()),
    "decimal.Decimal": ("decimal", str),
}


class _Simplifier:
    def __init__(self, max_values: int, max_depth: int) -> None:
        self._max_values = self._values_left = max_values
        self._max_depth = max_depth

    def simplify(self, value: Any, depth: int) -> tuple[Any, Any]:
        """The value as JSON's own types, and its part of `types`, which is empty if it has no stand-in."""
        if depth > self._max_depth:
            raise ValueError(f"a value is nested more than {self._max_depth} deep, or holds itself")
        if value is None or isinstance(value, (str, int)):
            return value, None
        if isinstance(value, float):
            return (value, None) if isfinite(value) else (_NON_FINITE[float.__repr__(value)], "float")
        if isinstance(value, Mapping):
            return self._object(value, depth)
        if isinstance(value, (list, tuple)):
            return self._array(value, depth)
        return self._other(value, depth)

    def _other(self, value: Any, depth: int) -> tuple[Any, Any]:
        names = _class_names(value)
        if names & {"numpy.ndarray", "pandas.DataFrame"}:  # not `size`: an empty one can have many rows
            self._require_room(max(accumulate(value.shape, mul), default=1))
        for name, simpler in _SIMPLER.items():
            if name in names:
                return self.simplify(simpler(value), depth + 1)
        for name, (kind, stand_in) in _STAND_INS.items():
            if name in names:
                return stand_in(value), kind
        if isinstance(value, (bytearray, memoryview)):
            return self.simplify(bytes(value), depth)
        if isinstance(value, PathLike):
            return self.simplify(fspath(value), depth)
        if hasattr(type(value), "__dataclass_fields__"):
            from dataclasses import fields

            return self._object({field.name: getattr(value, field.name) for field in fields(value)}, depth)
        if hasattr(type(value), "tolist"):
            return self.simplify(value.tolist(), depth + 1)
        if isinstance(value, Collection):
            return self._array(value, depth)
        raise TypeError(f"a value of type {type(value).__name__} cannot be sent as JSON; use plain data")

    def _require_room(self, count: int) -> None:
        if count > self._values_left:
            raise ValueError(f"the data is too large: it has more than {self._max_values} values")

    def _take_room(self, container: Collection[Any]) -> None:
        self._require_room(len(container))
        self._values_left -= len(container)

    def _array(self, items: Collection[Any], depth: int) -> tuple[Any, Any]:
        self._take_room(items)
        parts = [self.simplify(item, depth + 1) for item in items]
        types = {str(place): kind for place, (_, kind) in enumerate(parts) if kind}
        return [item for item, _ in parts], types

    def _object(self, members: Mapping[Any, Any], depth: int) -> tuple[Any, Any]:
        self._take_room(members)
        parts = {
            _key_text(self.simplify(key, depth + 1)[0]): self.simplify(item, depth + 1)
            for key, item in members.items()
        }
        types = {key: kind for key, (_, kind) in parts.items() if kind}
        return {key: item for key, (item, _) in parts.items()}, types


def _key_text(key: Any) -> str:
    """As `json` writes a key. One of several parts, such as a tuple, is its JSON text."""
    return key if isinstance(key, str) else _json_text(key)


def simplify(message: dict[str, Any], max_values: int, max_depth: int) -> dict[str, Any]:
    """The message in strict JSON's types, with `types` if it needs that. Raises TypeError or ValueError."""
    plain, types = _Simplifier(max_values, max_depth).simplify(message, 0)
    return {**plain, "types": types} if types else dict(plain)


def _decimal(text: str) -> Any:
    from decimal import Decimal

    number = Decimal(text)
    if abs(number.adjusted()) > _MAX_DECIMAL_EXPONENT:
        raise ValueError(f"a Decimal's exponent may be at most {_MAX_DECIMAL_EXPONENT}")
    return number


def _time(kind: str, stand_in: Any) -> Any:
    import datetime

    if kind == "timedelta":
        return datetime.timedelta(seconds=stand_in)
    return getattr(datetime, kind).fromisoformat(stand_in)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "complex": complex,
    "bytes": a2b_base64,
    "decimal": _decimal,
}


def _restore(value: Any, types: Any) -> Any:
    if types in ("datetime", "date", "time", "timedelta"):
        return _time(types, value)
    if isinstance(types, str):  # of a type that a later version adds, the stand-in will do
        return _BUILDERS[types](value) if types in _BUILDERS else value
    for key, inner in types.items():
        place = int(key) if isinstance(value, list) else key
        value[place] = _restore(value[place], inner)
    return value


def restore(message: dict[str, Any]) -> dict[str, Any]:
    """Puts the values back in the place of their stand-ins. Raises ValueError."""
    try:
        return dict(_restore(message, message.pop("types", None) or {}))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"`types` does not fit the values: {error!r}") from None
