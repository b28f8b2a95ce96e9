"""Timing, summaries, and the tables and targets that a run prints."""

import math
import time
from statistics import median


def timed_ms(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - start) * 1000


def p99(samples):
    """By nearest rank, so it is the largest of fewer than 100."""
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


def spread(samples):
    return len(samples), median(samples), p99(samples)


def show(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Sheet:
    def __init__(self):
        self.missed = []

    def table(self, heads, rows):
        cells = [list(map(show, row)) for row in (heads, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        print()
        for row in cells:
            print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)
        print()

    def target(self, what, value, *, at_least=-math.inf, at_most=math.inf):
        met = at_least <= value <= at_most
        bound = f"at least {at_least}" if at_most == math.inf else f"at most {at_most}"
        print(f"{'met   ' if met else 'MISSED'} {what}: {show(float(value))} ({bound})", flush=True)
        if not met:
            self.missed.append(what)
