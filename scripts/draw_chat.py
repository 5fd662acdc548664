"""Draws docs/chat.svg from the real chat on Claude Code: python -m scripts.draw_chat

The model is scripted, and says what `replies` returns.
"""

from html import escape
from itertools import groupby
from unittest.mock import patch

from omni_daemon.mock_model import ModelServer, server
from omni_daemon.mock_model.network import leave_network
from omni_daemon.mock_model.script import Call, Reply, Say
from tests.support.engines import ROOT, seal
from tests.support.omni import PROGRAM, Omni
from tests.support.terminal import ENTER, Terminal

COLUMNS, CELL, LINE, MARGIN = 92, 8.4, 19, 18
CAPTION = "omni attach, on Claude Code with a scripted model"
SOURCE = "def total(prices, discount=0):\n    return sum(prices) - discount\n"
COLOURS = {
    "default": "#e6edf3",
    "brightblack": "#8b949e",
    "red": "#ff7b72",
    "green": "#7ee787",
    "brown": "#e3b341",
    "blue": "#79c0ff",
    "magenta": "#d2a8ff",
    "cyan": "#56d4dd",
}
EXPLANATION = """\
`total` now stops at **zero**. This test would hold it there:

```python
def test_large_discount():
    assert total([5, 10], discount=20) == 0
```"""


def replies(path):
    old, new = "    return sum(prices) - discount", "    return max(sum(prices) - discount, 0)"
    return [
        [Call("Read", {"file_path": path})],
        [Call("Edit", {"file_path": path, "old_string": old, "new_string": new})],
        [Say([EXPLANATION])],
        [Call("Bash", {"command": "git commit -am 'Never go below zero'"})],
    ]


def spans(line):
    cells = [line[x] for x in range(COLUMNS)]
    at = 0
    for (colour, bold), run in groupby(cells, lambda cell: (cell.fg, cell.bold)):
        text = "".join(cell.data for cell in run)
        if text.strip():
            fill = COLOURS.get(colour) or COLOURS[colour.removeprefix("bright")]
            weight = ' font-weight="bold"' * bold
            # Each character is placed, so that columns hold in any font.
            places = " ".join(f"{MARGIN + (at + n) * CELL:.0f}" for n in range(len(text.rstrip())))
            shown = escape(text.rstrip()).replace(" ", "\u00a0")
            yield f'<tspan x="{places}" fill="{fill}"{weight}>{shown}</tspan>'
        at += len(text)


def picture(terminal):
    count = len(terminal.text.split("\n"))
    width, height = round(COLUMNS * CELL) + 2 * MARGIN, (count + 1) * LINE + 2 * MARGIN
    rows = (
        f'<text y="{MARGIN + (y + 1.5) * LINE}">{"".join(spans(terminal.screen.buffer[y]))}</text>'
        for y in range(count)
        if terminal.screen.text_of(y)
    )
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            f' viewBox="0 0 {width} {height}" font-size="14"'
            ' font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace">',
            f'<rect width="{width}" height="{height}" rx="8" fill="#0d1117"/>',
            f'<text x="{width // 2}" y="{MARGIN + 6}" text-anchor="middle" font-size="12"'
            f' fill="{COLOURS["brightblack"]}">{CAPTION}</text>',
            *rows,
            "</svg>\n",
        ]
    )


def converse(omni):
    path = omni.sealed.home / "shop/cart.py"
    path.parent.mkdir()
    path.write_text(SOURCE)
    script, usual = replies(str(path)), server.reply_to

    def reply_to(request, *others):
        if request.purpose != "conversation" or not script:
            return usual(request, *others)
        return Reply(script.pop(0), len(request.raw) // 4)

    words = ["attach", "-e", "claude", "--permissions", "edits", "--name", "cart"]
    terminal = Terminal([PROGRAM, *words], omni.env, path.parent, COLUMNS, 50)
    try:
        with patch.object(server, "reply_to", reply_to):
            terminal.see("? for help")
            terminal.type("A large discount makes the total negative. Fix it.", ENTER)
            terminal.see("discount=20")
            terminal.see_no("Esc interrupts")
            terminal.type("Commit the fix.", ENTER, "Then add that test.", ENTER)
            terminal.see("Allow?")
            return picture(terminal)
    finally:
        terminal.kill()


def main():
    leave_network()
    with ModelServer() as model, seal(model.url) as place:
        omni = Omni(place, model)
        try:
            (ROOT / "docs/chat.svg").write_text(converse(omni))
        finally:
            omni.close()


if __name__ == "__main__":
    main()
