"""The table of `omni usage`, with a bar for each row."""

import os
from collections.abc import Callable

from omni_client.render.words import clipped, width_of
from omni_client.terminal import Style, visible
from omni_protocol.requests.usage import Grouping, UsageReport, UsageRow

_HEADER = ("INPUT", "CACHED", "OUTPUT", "COST")
_EIGHTHS = " ▏▎▍▌▋▊▉"
_SHORTEST_BAR, _LONGEST_BAR = 8, 40
_NARROW = 80
_MOST_NAMED = 5


def usage_table(
    report: UsageReport, by: Grouping, width: int | None, style: Callable[[str, Style], str]
) -> str:
    """With a `width`, it has bars and short numbers. With none, nothing is rounded off or cut."""
    rows = [*report.rows, report.total]
    labels = [by.upper(), *(_label(row, by, bool(width)) for row in report.rows), "Total"]
    figures = [_HEADER, *(_figures(row, _short if width else "{:,}".format) for row in rows)]
    if width and width < _NARROW and by not in ("day", "engine"):
        figures = [(given, *rest) for given, _, *rest in figures]  # The names need the room more.
    sizes = [max(map(len, column)) for column in zip(*figures, strict=True)]
    label_size, bar_size = max(map(width_of, labels)), 0
    if width:
        room = width - sum(sizes) - 2 * len(sizes)
        label_size = min(label_size, max(room - 2 - max(_SHORTEST_BAR, room // 4), 10))
        bar_size = min(room - 2 - label_size, _LONGEST_BAR)
    bars = _bars(report, bar_size) if bar_size >= _SHORTEST_BAR else [""] * len(labels)
    lines = []
    for place, (label, cells, bar) in enumerate(zip(labels, figures, bars, strict=True)):
        # A directory is known by its end.
        step = -1 if by == "directory" and label[0] != "(" else 1
        text = clipped(label[::step], label_size)[::step]
        text += " " * (label_size - width_of(text))
        text += "".join(f"  {cell:>{size}}" for cell, size in zip(cells, sizes, strict=True))
        is_row = 0 < place < len(rows)
        text = text if is_row else style(text, "bold")
        lines.append(f"{text}  {style(bar, 'cyan' if is_row else 'dim')}" if bar else text)
    return "\n".join(lines) + "\n"


def unknown_prices(report: UsageReport) -> list[str]:
    if not (models := report.unpriced_models):
        return []
    named = ", ".join(models[:_MOST_NAMED]) + (" and more" if models[_MOST_NAMED:] else "")
    tokens = _short(report.total.unpriced_tokens)
    return [f"The cost leaves out {tokens} tokens whose price is unknown: {named}."]


def _label(row: UsageRow, by: Grouping, is_short: bool) -> str:
    if row.key is None:
        return "(removed, chat files)" if by in ("session", "directory") else "(unknown)"
    label, home = f"{row.key} {row.name or row.title or ''}", os.path.expanduser("~")
    if is_short and by == "directory" and f"{row.key}/".startswith(f"{home}/"):
        label = "~" + label.removeprefix(home)
    return " ".join(visible(label).split()) or "(unknown)"


def _figures(row: UsageRow, number: Callable[[int], str]) -> tuple[str, ...]:
    cost = "<$0.01" if 0 < row.known_cost < 0.005 else f"${row.known_cost:,.2f}"
    if row.cost is None:
        cost = f"{cost}+?" if row.known_cost else "unknown"
    return (*map(number, (row.input_tokens, row.cached_tokens, row.output_tokens)), cost)


def _short(tokens: int) -> str:
    rounded = float(f"{tokens:.3g}")
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if rounded >= size:
            return f"{rounded / size:g}{unit}"
    return str(tokens)


def _bars(report: UsageReport, size: int) -> list[str]:
    """Returns one for each line. They show the cost, unless too much of that is unknown."""
    total = report.total
    by_cost = total.known_cost and total.unpriced_tokens * 10 < total.input_tokens
    values = [
        row.known_cost if by_cost else row.input_tokens + row.output_tokens for row in report.rows
    ]
    most = max(values)
    eighths = (value and max(round(value / most * size * 8), 1) for value in values)
    bars = (("█" * int(each // 8) + _EIGHTHS[int(each % 8)]).rstrip() for each in eighths)
    return ["" if by_cost else "tokens", *bars, ""]
