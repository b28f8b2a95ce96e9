"""What a block gets as `IPython.display` where IPython is not installed."""

from __future__ import annotations

from os import PathLike
from os.path import isfile
from typing import Any

from .rich import display

__all__ = [
    "HTML",
    "JSON",
    "SVG",
    "Image",
    "Javascript",
    "Latex",
    "Markdown",
    "Math",
    "clear_output",
    "display",
]

_JPEG_START = b"\xff\xd8"


def clear_output(wait: bool = False) -> None:
    """What has been sent cannot be taken back."""


class _Shown:
    """Takes its data, or the name of a file that holds it."""

    mime = ""

    def __init__(self, data: Any = None, url: object = None, filename: Any = None, **layout: object) -> None:
        if url is not None:
            raise ValueError("A URL cannot be displayed: give the data, or a file's name")
        if filename is None and isinstance(data, (str, PathLike)) and isfile(data):
            filename = data
        if filename is not None:
            with open(filename, "rb") as file:
                data = file.read()
        self.data = data

    def __repr__(self) -> str:
        return f"<IPython.core.display.{type(self).__name__} object>"

    def _form(self) -> Any:
        return self.data.decode("utf-8-sig", "replace") if isinstance(self.data, bytes) else self.data

    def _repr_mimebundle_(self, **options: object) -> dict[str, Any]:
        return {self.mime: self._form()}


class HTML(_Shown):
    mime = "text/html"


class Markdown(_Shown):
    mime = "text/markdown"


class Latex(_Shown):
    mime = "text/latex"


class Math(Latex):
    def _form(self) -> str:
        return f"$\\displaystyle {super()._form().strip('$')}$"


class SVG(_Shown):
    mime = "image/svg+xml"


class Javascript(_Shown):
    mime = "application/javascript"


class JSON(_Shown):
    mime = "application/json"

    def _form(self) -> Any:
        from json import loads

        return loads(self.data) if isinstance(self.data, (str, bytes)) else self.data


class Image(_Shown):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if not isinstance(self.data, bytes):
            raise FileNotFoundError(f"No such image: {self.data!r}")
        self.mime = "image/jpeg" if self.data.startswith(_JPEG_START) else "image/png"

    def _form(self) -> Any:
        return self.data
