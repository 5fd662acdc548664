"""How long a delta takes from the model to those who watch."""

import re
import selectors
import time
from contextlib import ExitStack, closing

from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.new import New
from omni_protocol.requests.send import Send
from omni_protocol.requests.watch import Subscribe
from tests.bench import figures
from tests.bench.figures import Figure, number

COLUMNS = "Work", "Deltas read", "Median", "99th percentile", "Longest"

_WORD = re.compile(rb'"w(\d+) "')
_SECONDS_BETWEEN_DELTAS = 0.01


def delays(place, watchers, is_over):
    """For each delta and watcher, from the model's write to the watcher's read.

    The engine is `chat`, which runs inside the daemon, so all of that time is omni's.
    """
    model, daemon, heard = place.model, place.connect(), []
    session = daemon.call(New()).session.id
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for _ in range(watchers):
            watcher = stack.enter_context(closing(place.connect()))
            watcher.call(Subscribe(session=session))
            selector.register(watcher.socket, selectors.EVENT_READ)
        model.forget()
        model.seconds_between_pieces = _SECONDS_BETWEEN_DELTAS
        daemon.call(Send(text="FAST 1000000", session=session))
        model.wait(0)
        while not is_over():
            for key, _ in selector.select():
                heard.append((key.fileobj.recv(65536), time.monotonic()))
    daemon.call(Interrupt(session=session))
    model.seconds_between_pieces = 0
    written = {word: at for at, piece in model.written for word in _WORD.findall(piece.encode())}
    return Figure([(at - written[w]) * 1000 for data, at in heard for w in _WORD.findall(data)])


def _for_seconds(seconds):
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def print_delays(work, figure):
    spread = (figure.median, figure.percentile(99), max(figure.samples))
    figures.print_row(work, f"{len(figure.samples):,}", *(f"{number(x)} ms" for x in spread))


def measure(place):
    figures.print_heading("A delta, from the model's write to a watcher's read", *COLUMNS)
    print_delays("One watcher", delays(place, 1, _for_seconds(5)))
    many = delays(place, 100, _for_seconds(10))
    print_delays("100 watchers", many)
