"""A DataFrame's first rows by column, and the labels that keys of text cannot hold."""

from __future__ import annotations

from typing import Any

TABLE = "application/vnd.lockgate.table+json"
LABELS = "application/vnd.lockgate.table-labels+json"

_MAX_ROWS = 10_000
_MAX_CELLS = 50_000


def key_text(key: object) -> str:
    """What the key of a JSON object can hold of any value."""
    return str(key).encode("utf-8", "replace").decode().replace("\0", "?")


def _distinct_keys(labels: list[Any]) -> list[str]:
    """A repeat gets .1, .2 and so on, as from read_csv, but never another label's own text."""
    texts = [key_text(label) for label in labels]
    taken = set(texts)
    repeats: dict[str, int] = {}
    keys = []
    for text in texts:
        key = text
        while text in repeats and key in taken:
            repeats[text] += 1
            key = f"{text}.{repeats[text]}"
        repeats.setdefault(text, 0)
        taken.add(key)
        keys.append(key)
    return keys


def _is_numbered(index: Any) -> bool:
    """Unnamed integers are only where the rows were, as after a filter or a sort."""
    return list(index.names) == [None] and (index.inferred_type == "integer" or not len(index))


def _label_columns(frame: Any, columns: list[tuple[Any, list[Any]]]) -> list[tuple[Any, list[Any]]]:
    """Each level of the index that is not a column already, under the label that reset_index gives it."""
    index, depth = frame.index, frame.columns.nlevels
    rows = index.tolist()
    found = []
    for level, name in enumerate([] if _is_numbered(index) else index.names):
        label = name if name is not None else "index" if index.nlevels == 1 else f"level_{level}"
        if depth > 1 and not isinstance(label, tuple):
            label = (label, *[""] * (depth - 1))
        # Not get_level_values, which takes a number for a level's name if there is one.
        values = [row[level] for row in rows] if hasattr(index, "levels") else rows
        # By their text, since NaN differs from itself and pandas' NA cannot be compared.
        if not any(str(other) == str(label) and str(cells) == str(values) for other, cells in columns):
            found.append((label, values))
    return found


def table_forms(frame: Any) -> dict[str, Any]:
    frame = frame.head(min(_MAX_ROWS, _MAX_CELLS // max(frame.shape[1], 1)))
    labels, index = frame.columns.tolist(), frame.index.tolist()
    columns = [(label, frame.iloc[:, place].tolist()) for place, label in enumerate(labels)]
    # The frame's own columns have the first claim to a key, though row labels come before them.
    everything = [*columns, *_label_columns(frame, columns)]
    keys = _distinct_keys([label for label, _ in everything])
    keyed = [(key, cells) for key, (_, cells) in zip(keys, everything)]
    table = dict(keyed[len(columns) :] + keyed[: len(columns)])
    has_plain_rows = _is_numbered(frame.index) and index == list(range(len(index)))
    has_plain_columns = all(isinstance(label, str) for label in labels) and labels == keys
    if labels and has_plain_rows and has_plain_columns and list(frame.columns.names) == [None]:
        return {TABLE: table}
    described = {
        "columns": labels,
        "keys": keys[: len(columns)],
        "index": index,
        "column_names": list(frame.columns.names),
        "index_names": list(frame.index.names),
    }
    return {TABLE: table, LABELS: described}
