"""The matplotlib back end for jobs: it draws with Agg, and `show` adds figures to the results."""

import sys
from typing import Any

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from .rich import display


class FigureManager(FigureManagerBase):  # type: ignore[misc,unused-ignore]
    def show(self) -> None:
        display(self.canvas.figure)


class FigureCanvas(FigureCanvasAgg):  # type: ignore[misc,unused-ignore]
    manager_class = FigureManager  # type: ignore[assignment,unused-ignore]


def show(*args: object, **kwargs: object) -> None:
    """Closes the figures, as a notebook does; yet `savefig` after it works, as in a script without a screen."""
    pyplot: Any = sys.modules["matplotlib.pyplot"]
    if not pyplot.get_fignums():
        return
    last = pyplot.gcf()
    save_current = getattr(pyplot.savefig, "unpatched", pyplot.savefig)
    display.results.add_figures()

    def savefig(*args: object, **kwargs: object) -> object:
        return (save_current if pyplot.get_fignums() else last.savefig)(*args, **kwargs)

    pyplot.savefig = savefig
    pyplot.savefig.unpatched = save_current
