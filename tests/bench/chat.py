"""Times the chat in a pseudo-terminal."""

import json
import re
import subprocess
import time
from functools import partial
from statistics import median
from unittest.mock import patch

from omni_daemon.mock_model import script
from omni_daemon.mock_model.network import leave_network
from tests.support.engines import seal
from tests.support.model import ControlledModel
from tests.support.omni import PROGRAM, Omni
from tests.support.terminal import ENTER, ESC, Terminal, ctrl

SIZE, DELTA, SECONDS = 100_000, 20, 5
ERASURE = rb"\x1b\[[0-9]*[JK]"
SENTENCE = "Some **bold** words, `code` and a [link](http://example.com) among plain ones. "
CODE = 'def total(items, rate=0.2):  # with tax\n    return sum(i["price"] for i in items)\n'


def filled(unit):
    return unit * (SIZE // len(unit) + 1)


REPLIES = {
    "mixed Markdown": filled(f"## Part\n\n{SENTENCE * 4}\n\n- a\n- b\n\n```python\n{CODE}```\n\n"),
    "one paragraph": filled(SENTENCE),
    "one code block": f"```python\n{filled(CODE)}```\n",
}


class Undrawn(Terminal):
    """Emulating the screen would take longer than what is measured."""

    def draw(self, data):
        pass

    def arrival(self, text, after=0):
        self.until(lambda: self.output.find(text.encode(), after) >= 0, text)
        return time.perf_counter()


def attach(omni, *words):
    started = time.perf_counter()
    opened = Undrawn([PROGRAM, "attach", *words], omni.env, omni.project, columns=120, lines=40)
    return opened, opened.arrival("? for help") - started


def time_attaching(omni):
    times = {}
    for count in (40, 10_000):
        roles = ("user", "assistant")
        messages = [{"role": roles[n % 2], "content": f"{n} {SENTENCE * 3}"} for n in range(count)]
        (omni.project / f"{count}.json").write_text(json.dumps(messages))
        times[count, omni("import", f"{count}.json")] = []
    for _ in range(7):
        for (_, session), runs in times.items():
            opened, seconds = attach(omni, session)
            runs.append(seconds)
            opened.kill()
    for (count, _), runs in times.items():
        print(f"attach, {count:,} messages: {median(runs) * 1000:.0f} ms (median of {len(runs)})")
    for count, session in times:
        time_travelling(omni, count, session)


def time_travelling(omni, count, session):
    """The first frame has the newest turns. A search must wait for all of them."""
    opened, _ = attach(omni, session)
    opening, finding = [], []
    for _ in range(7):
        seen = len(opened.output)
        opened.type(ESC)
        opened.arrival("Esc again", seen)
        pressed = time.perf_counter()
        opened.type(ESC)
        opening.append(opened.arrival("Time machine", seen) - pressed)
        pressed, seen = time.perf_counter(), len(opened.output)
        opened.type("Ω")
        finding.append(opened.arrival("No turn has", seen) - pressed)
        opened.type(ESC)
        opened.arrival("? for help", seen)
        time.sleep(0.5)
    opened.kill()
    print(
        f"time machine, {count:,} messages: opens in {median(opening) * 1000:.0f} ms,"
        f" and a search at once takes {median(finding) * 1000:.0f} ms (medians of {len(opening)})"
    )


def time_streaming(omni, name, text):
    ended = []

    def deltas(count, pause):
        started = time.perf_counter()
        for at in range(0, len(text), DELTA):
            time.sleep(max(0, started + SECONDS * at / len(text) - time.perf_counter()))
            yield text[at : at + DELTA]
        ended.append(time.perf_counter())
        yield "FINISHED"

    opened, _ = attach(omni, "--new")
    process = opened.command
    before, echoes = sum(process.cpu_times()[:2]), []
    with patch.object(script, "_words", deltas):
        opened.type("FAST 1", ENTER)
        opened.arrival("Esc interrupts")
        for key in "αβγδεζηθικλμνξοπρστυ":
            time.sleep(SECONDS / 40)
            pressed, seen = time.perf_counter(), len(opened.output)
            opened.type(key)
            echoes.append(opened.arrival(key, seen) - pressed)
        lag = opened.arrival("FINISHED") - ended[0]
    busy = sum(process.cpu_times()[:2]) - before
    # A terminal can flicker only if something is erased outside a frame.
    between_frames = re.sub(rb"(?s)\x1b\[\?2026h.*?\x1b\[\?2026l", b"", opened.output)
    print(
        f"{name}: last word after {lag * 1000:.0f} ms, key echo {median(echoes) * 1000:.0f} ms"
        f" (worst {max(echoes) * 1000:.0f}), {busy:.1f} s of CPU,"
        f" {len(opened.output) // 1000} kB written,"
        f" {len(re.findall(ERASURE, between_frames))} erasures outside a frame"
    )
    opened.type(ctrl("c"), ctrl("d"))
    opened.wait()
    opened.kill()


def time_pasting(omni):
    for name, text in (("lines", filled(CODE)), ("one line", filled(SENTENCE))):
        opened, _ = attach(omni, "--new")
        started = time.perf_counter()
        opened.paste(text)
        shown = opened.arrival("[Pasted")
        opened.type("Ψ")
        echo = opened.arrival("Ψ") - shown
        print(f"paste, {name}: {(shown - started) * 1000:.0f} ms, next key {echo * 1000:.0f} ms")
        opened.kill()


def time_file_menu(omni, count=100_000):
    """The files are only in git's index, which is where the menu reads them."""
    git = partial(subprocess.run, cwd=omni.project, env=omni.env, text=True, check=True)
    git(["git", "init", "-q"])
    blob = git(["git", "hash-object", "-w", "--stdin"], input="", capture_output=True).stdout
    paths = (f"packages/part{n // 100}/src/module_{n}.py" for n in range(count))
    entries = "".join(f"100644 {blob.strip()}\t{path}\n" for path in paths)
    git(["git", "update-index", "--index-info"], input=entries)
    opened, _ = attach(omni, "--new")
    started = time.perf_counter()
    opened.type("@module")
    listed, echoes = opened.arrival("module_0.py") - started, []
    for key in "αβγδεζηθικ":  # Nothing matches these, so each makes both searches in full.
        time.sleep(0.1)
        pressed, seen = time.perf_counter(), len(opened.output)
        opened.type(key)
        echoes.append(opened.arrival(key, seen) - pressed)
    print(
        f"@ menu, {count:,} files: opens in {listed * 1000:.0f} ms,"
        f" key echo {median(echoes) * 1000:.0f} ms"
    )
    opened.kill()


def main():
    leave_network()
    with ControlledModel() as model, seal(model.url) as place:
        omni = Omni(place, model)
        try:
            time_attaching(omni)
            for name, text in REPLIES.items():
                time_streaming(omni, name, text)
            time_pasting(omni)
            time_file_menu(omni)
        finally:
            omni.close()
