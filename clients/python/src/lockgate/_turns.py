"""Which of a session's requests wait for which, by the rules of a workspace. No I/O."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Hashable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

_Item = TypeVar("_Item", bound=Hashable)

_OUT_OF_TURN = ("extend", "close", "wait", "signal", "processes")
_IN_A_CONTEXT = ("run", "restart")


class Turn(NamedTuple):
    queue: tuple[str, ...]
    """Requests in different queues do not wait for each other."""
    context: str | None = None
    """With one, a request does not wait for those of other contexts."""
    passes_anywhere: bool = False
    """Whether it passes a running block outside a workspace too. A module must wait there, for the gate."""

    def waits_for(self, earlier: Turn) -> bool:
        is_apart = None not in (self.context, earlier.context) and self.context != earlier.context
        return self.queue == earlier.queue and not is_apart


def turn_of(op: str, fields: Mapping[str, Any]) -> Turn | None:
    if "session" not in fields or op in _OUT_OF_TURN:
        return None
    session = (str(fields.get("user", "")), str(fields["session"]))
    if op == "input":
        return Turn((*session, op, str(fields.get("process"))), passes_anywhere=True)
    if fields.get("concurrent"):
        has_module = op == "write" and any(
            str(file["name"]).endswith(".py") for file in fields.get("files", ())
        )
        return Turn((*session, "module" if has_module else "concurrent"), passes_anywhere=not has_module)
    return Turn(session, str(fields.get("context", "")) if op in _IN_A_CONTEXT else None)


class TurnQueue(Generic[_Item]):
    """The items of one queue, in stages. In the first stage, the first item of each context may go."""

    def __init__(self) -> None:
        self._stages: deque[dict[str | None, OrderedDict[_Item, None]]] = deque()
        self._stage_of: dict[_Item, dict[str | None, OrderedDict[_Item, None]]] = {}

    def __len__(self) -> int:
        return len(self._stage_of)

    def __contains__(self, item: _Item) -> bool:
        return item in self._stage_of

    def add(self, item: _Item, context: str | None) -> bool:
        """True if it may go at once."""
        if not self._stages or (None in self._stages[-1]) != (context is None):
            self._stages.append({})
        stage = self._stage_of[item] = self._stages[-1]
        stage.setdefault(context, OrderedDict())[item] = None
        return stage is self._stages[0] and len(stage[context]) == 1

    def remove(self, item: _Item, context: str | None) -> list[_Item]:
        """Returns those whose turn has now come."""
        stage = self._stage_of.pop(item)
        had_turn = stage is self._stages[0] and next(iter(stage[context])) is item
        del stage[context][item]
        if stage[context]:
            return [next(iter(stage[context]))] if had_turn else []
        del stage[context]
        if self._stages[0]:
            return []
        while self._stages and not self._stages[0]:
            self._stages.popleft()
        return [next(iter(items)) for items in self._stages[0].values()] if self._stages else []
