"""Taking samples in turns, and printing them as Markdown tables."""

import statistics
import time
from dataclasses import dataclass


@dataclass
class Figure:
    samples: list[float]
    unit: str = "ms"

    @property
    def median(self):
        return statistics.median(self.samples)

    def percentile(self, rank):
        return statistics.quantiles(self.samples, n=100, method="inclusive")[rank - 1]

    def __str__(self):
        middle = f"{number(self.median)} {self.unit}"
        if len(self.samples) == 1:
            return middle
        return f"{middle} ({number(self.percentile(25))}-{number(self.percentile(75))})"


def number(value):
    size = abs(value)
    return f"{value:,.{0 if size >= 20 or size == 0 else 1 if size >= 1 else 2}f}"


def timed(action, *arguments, **options):
    began = time.monotonic()
    action(*arguments, **options)
    return (time.monotonic() - began) * 1000


def in_turns(rounds, *contenders, pause=0.0):
    """A figure for each contender, which is a function that returns milliseconds.

    They take turns, so that a busy moment of the machine hits all alike. The first round is not
    counted. `pause` lets the work that a contender leaves behind finish before the next starts.
    """
    figures = [Figure([]) for _ in contenders]
    for _ in range(rounds + 1):
        for contender, figure in zip(contenders, figures, strict=True):
            time.sleep(pause)
            figure.samples.append(contender())
    return [Figure(figure.samples[1:]) for figure in figures]


def print_heading(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def comparisons(title):
    """Starts a table for the rows below."""
    print_heading(title, "Work", "omni", "Peer", "Peer's figure", "Result")


def faster(work, ours, peer, theirs):
    print_row(work, ours, peer, theirs, f"{number(theirs.median / ours.median)}x")


def slower(work, ours, peer, theirs):
    print_row(work, ours, peer, theirs, f"{ours.median / theirs.median:.2f}x as long")


def added(work, ours, peer, theirs):
    print_row(work, ours, peer, theirs, f"{ours.median - theirs.median:+.1f} ms")


def plain(work, ours, peer="", theirs=""):
    print_row(work, ours, peer, theirs, "")
