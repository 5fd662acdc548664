"""Draws docs/chat.svg from the real chat on Claude Code: python -m scripts.draw_chat

The model is scripted, and says what `turns` returns.
"""

from html import escape
from itertools import groupby
from unittest.mock import patch

from omni_daemon.mock_model import ModelServer, server
from omni_daemon.mock_model.network import leave_network
from omni_daemon.mock_model.script import Call, Reply, Say
from tests.support.engines import ROOT, seal
from tests.support.omni import PROGRAM, Omni
from tests.support.repository import Repository
from tests.support.terminal import ENTER, ESC, UP, Terminal

COLUMNS, CELL, LINE, MARGIN = 104, 8.4, 19, 18
CAPTION = "Esc Esc in the chat, on Claude Code with a scripted model"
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
TEST = """\
from cart import total


def test_large_discount():
    assert total([5, 10], discount=20) == 0
"""
SUBTRACT, CLAMP = "    return sum(prices) - discount", "    return max(sum(prices) - discount, 0)"
ROUND = "    return round(max(sum(prices) - discount, 0))"


def turns(folder):
    """Returns each prompt with the model's replies to it."""
    cart = {"file_path": str(folder / "cart.py")}
    return {
        "A large discount makes the total negative. Fix it.": [
            Call("Read", cart),
            Call("Edit", {**cart, "old_string": SUBTRACT, "new_string": CLAMP}),
            Say(["`total` now stops at zero."]),
        ],
        "Add a test for that.": [
            Call("Write", {"file_path": str(folder / "test_cart.py"), "content": TEST}),
            Say(["I added `test_large_discount`."]),
        ],
        "Round the total.": [
            Call("Edit", {**cart, "old_string": CLAMP, "new_string": ROUND}),
            Say(["The total is now rounded to a whole number."]),
        ],
        "Why did the cents disappear?": [
            Say(["`round` with no second argument returns an **integer**."]),
        ],
    }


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
    """Draws the screen from the third prompt on."""
    lines = [terminal.screen.text_of(y) for y in range(terminal.screen.lines)]
    first = lines.index("> Round the total.")
    count = len("\n".join(lines[first:]).rstrip().split("\n"))
    width, height = round(COLUMNS * CELL) + 2 * MARGIN, (count + 1) * LINE + 2 * MARGIN
    buffer = terminal.screen.buffer
    rows = (
        f'<text y="{MARGIN + (y + 1.5) * LINE}">{"".join(spans(buffer[first + y]))}</text>'
        for y in range(count)
        if lines[first + y]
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
    shop = omni.sealed.home / "shop"
    shop.mkdir()
    repository = Repository(shop, omni.sealed.home).init()
    repository.write({"cart.py": SOURCE})
    repository.commit()
    script, usual = [], server.reply_to

    def reply_to(request, *others):
        if request.purpose != "conversation" or not script:
            return usual(request, *others)
        return Reply([script.pop(0)], len(request.raw) // 4)

    command = [PROGRAM, "attach", "-e", "claude", "--permissions", "edits", "--name", "cart"]
    with (
        Terminal(command, omni.env, shop, columns=COLUMNS, lines=80) as terminal,
        patch.object(server, "reply_to", reply_to),
    ):
        terminal.see("? for help")
        for prompt, replies in turns(shop).items():
            script.extend(replies)
            terminal.type(prompt, ENTER)
            terminal.until(lambda: not script)
            omni("wait", "cart")
        terminal.see("integer")
        terminal.see_no("Esc interrupts")
        terminal.type(ESC, ESC)
        terminal.see("Time machine")
        terminal.type(UP)
        terminal.see("Going back to before turn 3")
        terminal.see("The total is now rounded", times=2)
        return picture(terminal)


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
