"""A turn's tokens as a bar, by prompt, reply and tool output."""

from collections.abc import Sequence

from omni_client.render.words import clipped
from omni_client.terminal import Style, out, visible
from omni_protocol.requests.show import ShownTurn
from omni_protocol.views import TurnSize

# Each kind has its own shade, so that a bar can be read without colour.
_KINDS: tuple[tuple[str, str, Style], ...] = (
    ("█", "prompt", "cyan"),
    ("▒", "reply", "green"),
    ("░", "tool output", "magenta"),
)
_BAR_CELLS = 30


def short(tokens: int) -> str:
    """Writes a number of tokens in at most four cells."""
    for size, unit in ((1_000_000, "M"), (1000, "k")):
        if tokens >= size * 0.9995:
            return f"{tokens / size:.{1 if tokens < size * 9.95 else 0}f}{unit}"
    return str(tokens)


def by_kind(turn: TurnSize | ShownTurn) -> tuple[int, int, int]:
    return turn.prompt_tokens, turn.reply_tokens, turn.tool_tokens


def bar(sizes: Sequence[int], most: int, cells: int, rest: str = " ") -> list[tuple[str, Style]]:
    """Draws `most` tokens as all the cells. A turn that is not empty gets at least one."""
    total = sum(sizes)
    length = max(1, round(cells * total / max(most, total))) if total else 0
    shares = [length * size / (total or 1) for size in sizes]
    counts = [int(share) for share in shares]
    by_remainder = sorted(range(len(sizes)), key=lambda at: counts[at] - shares[at])
    for at in by_remainder[: length - sum(counts)]:
        counts[at] += 1
    drawn = [(shade * n, style) for (shade, _, style), n in zip(_KINDS, counts, strict=True)]
    return [*drawn, (rest * (cells - length), "dim")]


def totals(turns: Sequence[TurnSize]) -> list[int]:
    return [sum(by_kind(turn)[at] for turn in turns) for at in range(len(_KINDS))]


def legend(turns: Sequence[TurnSize]) -> list[tuple[str, Style]]:
    return [
        (f"{shade} {name} {short(total)}  ", style)
        for (shade, name, style), total in zip(_KINDS, totals(turns), strict=True)
    ]


def picture(turns: Sequence[TurnSize]) -> str:
    """Returns a line for each turn, with its messages, bar, size and prompt, and then a legend."""
    most = max((turn.tokens for turn in turns), default=0)
    indent = max((len(turn.messages) for turn in turns), default=0)
    cells = min(_BAR_CELLS, out.size.columns // 3)
    room = max(10, out.size.columns - indent - cells - 9)
    lines: list[list[tuple[str, Style]]] = [
        [
            (f"{turn.messages:>{indent}} ", "dim"),
            *bar(by_kind(turn), most, cells),
            (f" {short(turn.tokens):>4}  ", "bold"),
            (clipped(visible(turn.prompt), room), "dim"),
        ]
        for turn in turns
    ]
    painted = ("".join(out.text(*piece) for piece in line) for line in (*lines, legend(turns)))
    return "".join(f"{line.rstrip()}\n" for line in painted) if turns else ""
