"""The events of E2B's `/execute`, made from lockgate's results."""

from __future__ import annotations

from typing import Any

from .._execution import Execution, OutputMessage, Result

_OWN_TYPES = "application/vnd.lockgate."
_CHART = f"{_OWN_TYPES}chart+json"

Event = dict[str, Any]


def output(message: OutputMessage) -> Event:
    return {"type": "stderr" if message.error else "stdout", "text": message, "timestamp": message.timestamp}


def note(text: str) -> Event:
    return output(OutputMessage(f"[{text}]\n", error=True))


def notes(execution: Execution) -> list[Event]:
    cuts = {part: size for part, size in execution.truncated.items() if part != "programs"}
    texts = [f"{part} was cut; it had {size} bytes" for part, size in cuts.items()]
    return [note(text) for text in (*texts, *execution.notices())]


def _unquoted(text: str) -> str:
    """As E2B gives a string: its repr without the quotes, so with its escapes."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text


def result(shown: Result) -> Event:
    extra = shown.extra or {}
    event = {name: getattr(shown, name) for name in shown.formats()}
    if isinstance(shown.text, str):
        event["text"] = _unquoted(shown.text)
    if _CHART in extra:
        event["chart"] = extra[_CHART]
    others = {mime: form for mime, form in extra.items() if not mime.startswith(_OWN_TYPES)}
    return {"type": "result", "is_main_result": shown.is_main_result, "extra": others, **event}


def error(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": traceback or f"{name}: {value}"}


def failure(execution: Execution) -> Event:
    """Programs show a model either `value` or `traceback`, so a rejection's hint goes in both."""
    assert execution.error
    name, explanation = execution.error.name, execution.explain()
    value = execution.error.value if execution.status == "error" else explanation.removeprefix(f"{name}: ")
    return error(name, value, explanation)
